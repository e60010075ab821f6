//! The digests by which a registry names its content.

use std::fmt;

use serde::Deserialize;
use sha2::digest::DynDigest;

use crate::{Error, Result};

/// `sha256:` or `sha512:`, and then the hash in lower-case hexadecimal. Nothing else is accepted,
/// so a digest from a manifest is safe to put in an address.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Deserialize)]
#[serde(try_from = "String")]
pub struct Digest(String);

/// Computes the digest of some content.
pub struct Hasher {
    algorithm: &'static str,
    state: Box<dyn DynDigest + Send>,
}

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> std::result::Result<Self, Self::Error> {
        let is_hex = |hex: &str| hex.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        match text.split_once(':').map(|(algorithm, hex)| (algorithm, hex.len(), is_hex(hex))) {
            Some(("sha256", 64, true) | ("sha512", 128, true)) => Ok(Self(text)),
            _ => Err("a digest is sha256: and 64 hexadecimal digits, or sha512: and 128"),
        }
    }
}

impl Digest {
    /// The SHA-256 of some bytes, which is what registries use unless they say otherwise.
    pub fn of(bytes: &[u8]) -> Self {
        let mut hasher = Hasher::sha256();
        hasher.update(bytes);
        hasher.finish()
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// A hasher with this digest's algorithm.
    pub fn hasher(&self) -> Hasher {
        match self.0.starts_with("sha512") {
            true => Hasher { algorithm: "sha512", state: Box::new(sha2::Sha512::default()) },
            false => Hasher::sha256(),
        }
    }

    /// Fails unless the hasher was given the content that this digest stands for.
    pub fn check(&self, hasher: Hasher) -> Result<()> {
        match hasher.finish() {
            found if found == *self => Ok(()),
            found => Err(self.damaged(format!("its digest is {found}"))),
        }
    }

    pub fn damaged(&self, found: String) -> Error {
        Error::Damaged { expected: self.to_string(), found }
    }
}

impl Hasher {
    fn sha256() -> Self {
        Self { algorithm: "sha256", state: Box::new(sha2::Sha256::default()) }
    }

    pub fn update(&mut self, bytes: &[u8]) {
        self.state.update(bytes);
    }

    fn finish(self) -> Digest {
        let hex: String = self.state.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        Digest(format!("{}:{hex}", self.algorithm))
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
