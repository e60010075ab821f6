//! An image's name, read by Docker's rules.

use url::Url;

use crate::digest::Digest;
use crate::{Error, Result};

const PREFIX: &str = "docker://";
/// The name by which people and saved logins know Docker Hub.
pub const DOCKER_HUB: &str = "docker.io";
/// The server that really is Docker Hub's registry.
const DOCKER_HUB_SERVER: &str = "registry-1.docker.io";
const MAX_TAG_LEN: usize = 128;

/// An image on a registry.
#[derive(Clone, Debug)]
pub struct Reference {
    /// The registry's name, perhaps with a port.
    pub host: String,
    /// Such as `library/ubuntu`.
    pub repository: String,
    pub tag: String,
    /// If there is one, it decides and the tag is only a remark.
    pub digest: Option<Digest>,
}

/// A `docker://` target as it may be shown. A valid one cannot hold a password.
pub fn redacted(target: &str) -> String {
    match target.contains(['@', '?']) && Reference::parse(target).is_err() {
        true => format!("{PREFIX}..."),
        false => target.to_owned(),
    }
}

/// A registry's name in the form in which names are compared.
pub fn canonical_host(host: &str) -> String {
    match host.to_ascii_lowercase() {
        host if host == "index.docker.io" || host == DOCKER_HUB_SERVER => DOCKER_HUB.to_owned(),
        host => host,
    }
}

impl Reference {
    pub fn parse(target: &str) -> Result<Self> {
        let bad = Error::BadReference;
        let split = target.split_at_checked(PREFIX.len());
        let (_, name) = split
            .filter(|(prefix, _)| prefix.eq_ignore_ascii_case(PREFIX))
            .ok_or(bad("docker: must be followed by two slashes"))?;
        let (name, digest) = match name.split_once('@') {
            Some((_, after)) if !after.starts_with("sha") || after.contains('/') => {
                return Err(bad(
                    "an image's name cannot hold a password, which `docker login` saves",
                ));
            }
            Some((name, digest)) => (name, Some(digest.to_owned().try_into().map_err(bad)?)),
            None => (name, None),
        };
        // The first part is a registry only if it cannot be a user of Docker Hub.
        let is_host =
            |part: &str| part.contains(['.', ':']) || part.eq_ignore_ascii_case("localhost");
        let (host, rest) =
            name.split_once('/').filter(|(first, _)| is_host(first)).unwrap_or((DOCKER_HUB, name));
        let (repository, tag) = rest.split_once(':').unwrap_or((rest, "latest"));
        if !is_valid_host(host) {
            return Err(bad("the registry's name or port is not valid"));
        }
        if !repository.split('/').all(is_valid_part) {
            return Err(bad(
                "an image's name has only lower-case letters, digits, and . _ - / between them",
            ));
        }
        if !is_valid_tag(tag) {
            return Err(bad("a tag has up to 128 letters, digits and . _ -"));
        }
        let host = canonical_host(host);
        let is_official = host == DOCKER_HUB && !repository.contains('/');
        let repository = format!("{}{repository}", if is_official { "library/" } else { "" });
        Ok(Self { host, repository, tag: tag.to_owned(), digest })
    }

    /// The host that requests go to, perhaps with a port.
    pub fn server(&self) -> &str {
        if self.host == DOCKER_HUB { DOCKER_HUB_SERVER } else { &self.host }
    }
}

fn is_valid_host(host: &str) -> bool {
    host.chars().all(|letter| letter.is_ascii_alphanumeric() || ".-:[]".contains(letter))
        && Url::parse(&format!("https://{host}/")).is_ok()
}

fn is_valid_part(part: &str) -> bool {
    let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
    part.starts_with(is_plain)
        && part.ends_with(is_plain)
        && part.chars().all(|letter| is_plain(letter) || "._-".contains(letter))
}

fn is_valid_tag(tag: &str) -> bool {
    (1..=MAX_TAG_LEN).contains(&tag.len())
        && !tag.starts_with(['.', '-'])
        && tag.chars().all(|letter| letter.is_ascii_alphanumeric() || "._-".contains(letter))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn short_names_are_completed_as_docker_does() {
        for (name, expected) in [
            ("ubuntu", "registry-1.docker.io library/ubuntu latest"),
            ("ubuntu:24.04", "registry-1.docker.io library/ubuntu 24.04"),
            ("vllm/vllm-openai:v0.11.0", "registry-1.docker.io vllm/vllm-openai v0.11.0"),
            ("index.docker.io/ubuntu", "registry-1.docker.io library/ubuntu latest"),
            ("nvcr.io/nvidia/pytorch:25.01-py3", "nvcr.io nvidia/pytorch 25.01-py3"),
            ("localhost/kit", "localhost kit latest"),
            ("[::1]:5000/a/b/c:1", "[::1]:5000 a/b/c 1"),
        ] {
            let image = Reference::parse(&format!("docker://{name}")).unwrap();
            assert_eq!(format!("{} {} {}", image.server(), image.repository, image.tag), expected);
        }
        let digest = Digest::of(b"");
        let pinned = Reference::parse(&format!("docker://kit:1@{digest}")).unwrap();
        assert_eq!((&*pinned.repository, pinned.digest), ("library/kit", Some(digest)));
    }

    #[test]
    fn a_bad_name_is_refused_with_the_reason() {
        for (target, reason) in [
            ("docker:ubuntu", "two slashes"),
            ("docker://", "lower-case"),
            ("docker://Ubuntu", "lower-case"),
            ("docker://example.org/a/../b", "lower-case"),
            ("docker://example.org:port/kit", "port"),
            ("docker://kit:", "a tag"),
            ("docker://kit@sha256:abc", "64 hexadecimal"),
            ("docker://bob:secret@example.org/kit", "password"),
            ("docker://bob:secret@shared.example.org/kit", "password"),
        ] {
            let error = Reference::parse(target).unwrap_err().to_string();
            assert!(error.contains(reason), "{target}: {error}");
            assert!(!(error + &redacted(target)).contains("secret"));
        }
    }
}
