//! The `WWW-Authenticate` header, in which a registry says how to log in.

/// How a registry wants a client to prove who it is.
#[derive(Debug, PartialEq)]
pub enum Challenge {
    /// With a user name and a password on every request.
    Basic,
    /// With a token from the server at `realm`.
    Bearer { realm: String, service: Option<String> },
}

impl Challenge {
    /// Reads a value such as `Bearer realm="https://auth.docker.io/token",service="registry.docker.io"`.
    pub fn parse(header: &str) -> Option<Self> {
        let (scheme, parameters) = header.trim().split_once(' ').unwrap_or((header.trim(), ""));
        match scheme.to_ascii_lowercase().as_str() {
            "basic" => Some(Self::Basic),
            "bearer" => Some(Self::Bearer {
                realm: parameter(parameters, "realm")?,
                service: parameter(parameters, "service"),
            }),
            _ => None,
        }
    }
}

/// A value in a list of `name="value"`. A quoted value can hold commas, as `pull,push` does.
fn parameter(mut list: &str, wanted: &str) -> Option<String> {
    loop {
        let (name, rest) = list.split_once('=')?;
        let (value, rest) = match rest.trim_start().strip_prefix('"') {
            Some(quoted) => quoted.split_once('"')?,
            None => rest.split_once(',').unwrap_or((rest, "")),
        };
        if name.trim_matches([',', ' ']).eq_ignore_ascii_case(wanted) {
            return Some(value.trim().to_owned());
        }
        list = rest;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parameters_come_in_any_order_with_or_without_quotes() {
        let header =
            r#"bearer scope="repository:a:pull,push", Service=hub,realm="https://a/t?x=1""#;
        let (realm, service) = ("https://a/t?x=1".to_owned(), Some("hub".to_owned()));
        assert_eq!(Challenge::parse(header), Some(Challenge::Bearer { realm, service }));
        assert_eq!(Challenge::parse(r#"Basic realm="x""#), Some(Challenge::Basic));
        for unusable in ["", "Negotiate", "Bearer", r#"Bearer realm="open"#] {
            assert_eq!(Challenge::parse(unusable), None);
        }
    }
}
