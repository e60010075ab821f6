//! Poetry's ranges of versions, such as `^2.1`, as standard ones.

use pep508_rs::pep440_rs::{Version, VersionSpecifiers};

/// The ranges that `||` separates, of which there is at least one. `None` if the text is invalid.
pub fn alternatives(text: &str) -> Option<Vec<VersionSpecifiers>> {
    text.replace("||", "|").split('|').map(range).collect()
}

/// Its terms are separated by commas or spaces, and a space may also follow an operator.
fn range(text: &str) -> Option<VersionSpecifiers> {
    let is_separator = |c: char| c == ',' || c.is_whitespace();
    let (mut terms, mut rest) = (Vec::new(), text.trim_matches(is_separator));
    while !rest.is_empty() {
        let (operator, after) = rest.split_at(rest.find(|c| !"^~<>=!".contains(c))?);
        let after = after.trim_start();
        let (version, after) = after.split_once(is_separator).unwrap_or((after, ""));
        rest = after.trim_start_matches(is_separator);
        if version != "*" {
            terms.push(term(operator, version)?);
        }
    }
    terms.join(",").parse().ok()
}

fn term(operator: &str, version: &str) -> Option<String> {
    let (start, is_wildcard) = match version.strip_suffix(".*").or(version.strip_suffix(".x")) {
        Some(start) => (start.trim_end_matches(".*"), true),
        None => (version, false),
    };
    let star = if is_wildcard { ".*" } else { "" };
    let parsed: Version = start.parse().ok()?;
    let release = parsed.release();
    // The standard allows a local part, such as `+cu118`, only after `==` and `!=`.
    let public = parsed.clone().without_local();
    let below_next = |place: usize| {
        let next = release[..place].iter().copied().chain([release[place].checked_add(1)?]);
        Some(format!(">={public},<{}", Version::new(next).with_epoch(parsed.epoch())))
    };
    match operator {
        "" | "=" | "==" => Some(format!("=={parsed}{star}")),
        "!=" => Some(format!("!={parsed}{star}")),
        "^" => below_next(release.iter().position(|&part| part != 0).unwrap_or(release.len() - 1)),
        "~" => below_next(1.min(release.len() - 1)),
        "~=" => below_next(release.len().saturating_sub(2)),
        _ => Some(format!("{operator}{public}")),
    }
}

#[cfg(test)]
mod tests {
    use super::alternatives;

    #[test]
    fn ranges_mean_what_they_do_in_poetry() {
        for (poetry, standard) in [
            ("^1.2.3", ">=1.2.3, <2"),
            ("^0.2.3", ">=0.2.3, <0.3"),
            ("^0.0.3", ">=0.0.3, <0.0.4"),
            ("^0.0", ">=0.0, <0.1"),
            ("^0", ">=0, <1"),
            ("~1.2.3", ">=1.2.3, <1.3"),
            ("~1", ">=1, <2"),
            ("~=1.2", ">=1.2, <2"),
            ("*", ""),
            ("1.2.*", "==1.2.*"),
            ("2.1.0+cu118", "==2.1.0+cu118"),
            ("^2.1.0+cu118", ">=2.1.0, <3"),
            (">= 1.2 < 1.5, != 1.3", ">=1.2, !=1.3, <1.5"),
            ("~2.7 || ^3.6", ">=2.7, <2.8 | >=3.6, <4"),
        ] {
            let ranges = alternatives(poetry).unwrap();
            assert_eq!(
                ranges.iter().map(ToString::to_string).collect::<Vec<_>>().join(" | "),
                standard
            );
        }
        for invalid in ["^", "latest", "=>1", "^18446744073709551615"] {
            assert_eq!(alternatives(invalid), None, "{invalid}");
        }
    }
}
