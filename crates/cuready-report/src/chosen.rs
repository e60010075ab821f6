//! What a remote target stood for when it was scanned.

use schemars::JsonSchema;
use serde::Serialize;

use super::Wheel;

/// The file of a package, or the image of a tag.
#[derive(Clone)]
pub enum Chosen {
    File(Wheel),
    Image(Image),
}

/// The container image that was chosen on a registry.
#[derive(Clone, Serialize, JsonSchema)]
#[schemars(rename = "ContainerImage")]
pub struct Image {
    /// The digest of its manifest, such as `sha256:` and 64 digits.
    pub digest: String,
    /// The system that it is for, such as `linux/amd64`.
    pub platform: String,
}
