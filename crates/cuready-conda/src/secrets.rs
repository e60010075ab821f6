//! Takes credentials out of specs and of a solver's messages. A channel's address can hold a
//! password, and also a token in its path, as in `https://example.org/t/TOKEN/channel`.

/// A match spec as it may be shown.
pub fn redacted(spec: &str) -> String {
    match spec.rsplit_once("::") {
        Some((channel, rest)) if channel.contains("://") && !rest.contains(['@', '/']) => {
            format!("{}::{rest}", without_token(&cuready_index::redacted(channel)))
        }
        // There is no telling where a password ends in anything but an address.
        _ if spec.contains('@') => "...".to_owned(),
        _ => removed_from(spec),
    }
}

/// The text with each address in it as it may be shown.
pub fn removed_from(text: &str) -> String {
    let clean = |word: &str| {
        let Some((before, address)) = word.split_once("://") else { return without_token(word) };
        let from_host = address.rsplit_once('@').map_or(address, |(_, from_host)| from_host);
        format!("{before}://{}", without_token(from_host))
    };
    text.split_inclusive(char::is_whitespace).map(clean).collect()
}

fn without_token(address: &str) -> String {
    let Some((before, after)) = address.split_once("/t/") else { return address.to_owned() };
    let end = after.find(|letter: char| letter == '/' || letter.is_whitespace());
    format!("{before}/t/...{}", &after[end.unwrap_or(after.len())..])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn passwords_and_tokens_are_not_shown() {
        assert_eq!(redacted("conda-forge/linux-64::cupy=13.*"), "conda-forge/linux-64::cupy=13.*");
        assert_eq!(
            redacted("https://bob:secret@example.org/t/secret/main::cupy"),
            "https://example.org/t/.../main::cupy"
        );
        for spec in ["https://bob:secret/1@example.org/c::kit", "kit[channel=https://b:secret@h]"] {
            assert!(!redacted(spec).contains("secret"), "{spec}");
        }
        assert_eq!(
            removed_from("no answer [http://bob:secret@host/t/secret/c/repodata.json]\n again"),
            "no answer [http://host/t/.../c/repodata.json]\n again"
        );
    }
}
