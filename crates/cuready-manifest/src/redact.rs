//! Makes text from a file safe to print.

const HIDDEN: &str = "****";
const LONGEST_TEXT: usize = 400;
const LONGEST_QUOTE: usize = 120;

/// The text on one line of moderate length, without the credentials and queries of its URLs.
pub fn printable(text: &str) -> String {
    shortened(&without_secrets(text), LONGEST_TEXT)
}

/// A piece of a file, to be put in a message.
pub fn quoted(text: &str) -> String {
    format!("`{}`", shortened(&without_secrets(text), LONGEST_QUOTE))
}

fn shortened(text: &str, limit: usize) -> String {
    let mut characters = text.chars().map(|c| if c.is_control() { ' ' } else { c });
    let start: String = characters.by_ref().take(limit).collect();
    if characters.next().is_some() { start + "..." } else { start }
}

/// Works on text and not on parsed URLs, since errors are about those that do not parse.
fn without_secrets(text: &str) -> String {
    let mut parts = text.split("://");
    let words = parts.next().unwrap_or_default().split_inclusive([' ', '`']);
    let mut shown: String = words.map(without_password).collect();
    for mut rest in parts {
        shown.push_str("://");
        if let Some(end) = end_of_credentials(rest) {
            shown.push_str(HIDDEN);
            rest = &rest[end..];
        }
        let (address, after) = rest.split_at(rest.find([' ', '`']).unwrap_or(rest.len()));
        let (path, query) = address.split_once('?').unzip();
        let mut segments: Vec<_> = path.unwrap_or(address).split('/').collect();
        // Conda's servers take a token as `host/t/TOKEN/channel`.
        if let [_, "t", token, ..] = &mut segments[..] {
            *token = HIDDEN;
        }
        shown.push_str(&segments.join("/"));
        if query.is_some() {
            shown.push('?');
            shown.push_str(HIDDEN);
        }
        shown.push_str(after);
    }
    shown
}

/// For `user:password@host`, in a URL whose `://` is missing or mistyped.
fn without_password(word: &str) -> String {
    match word.find(':').zip(word.rfind('@')) {
        // Not `git@host:repository@revision`.
        Some((colon, at)) if !word[..colon].contains('@') => format!("{HIDDEN}{}", &word[at..]),
        _ => word.to_owned(),
    }
}

/// The offset of the `@` that ends the credentials, in what follows a URL's `://`.
///
/// People paste passwords that hold `/` and `@` unescaped, and a later `@` may start a Git
/// revision. So the credentials end at the first `@` that a host's name follows.
fn end_of_credentials(rest: &str) -> Option<usize> {
    let authority = rest.split('/').next()?;
    if !authority.contains([':', '@']) {
        return None;
    }
    let starts_host = |&offset: &usize| {
        let host = rest[offset + 1..].split('/').next().unwrap_or_default();
        host.contains('.') && !host.contains('@')
    };
    rest.match_indices('@').map(|(offset, _)| offset).take(16).find(starts_host).or(rest.rfind('@'))
}

#[cfg(test)]
mod tests {
    use super::printable;

    #[test]
    fn secrets_are_hidden_and_the_rest_is_kept() {
        for (text, shown) in [
            ("git+https://tok@a.org/b.git@v1#egg=b", "git+https://****@a.org/b.git@v1#egg=b"),
            ("git+https://a.org/b.git@v1.2", "git+https://a.org/b.git@v1.2"),
            ("https://me:p/a@s s#@a.org/b", "https://****@a.org/b"),
            ("https://me:p@ss@localhost/b", "https://****@localhost/b"),
            ("https://a.org/b.zip?token=x ; os_name", "https://a.org/b.zip?**** ; os_name"),
            ("https://a.org/t/tok/main", "https://a.org/t/****/main"),
            ("`http://a:b@c.d` and `http://e:f@g.h`", "`http://****@c.d` and `http://****@g.h`"),
            ("`https:/me:pw@a.org` or me:pw@a.org", "`****@a.org` or ****@a.org"),
            ("git+git@a.org:b/c.git@v1", "git+git@a.org:b/c.git@v1"),
            ("a\u{1b}[2J\nb", "a [2J b"),
        ] {
            assert_eq!(printable(text), shown);
        }
    }
}
