//! Manifests and indexes, in OCI's and Docker's forms, and the choice of an image among them.

use std::collections::BTreeSet;
use std::fmt;

use cuready_index::System;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::digest::Digest;
use crate::reference::Reference;
use crate::repository::Repository;
use crate::{Error, Result};

/// An index can list other indexes.
const MAX_INDEX_DEPTH: usize = 4;
const IMAGE_CONFIGURATIONS: [&str; 2] =
    ["application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json"];

/// One platform's image.
pub struct Image {
    /// The digest of its manifest.
    pub digest: Digest,
    pub platform: Platform,
    /// The layers that hold files, oldest first.
    pub layers: Vec<Descriptor>,
}

/// A system, in Docker's words.
#[derive(Clone, PartialEq, Deserialize)]
pub struct Platform {
    os: String,
    architecture: String,
}

/// A pointer to other content.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Descriptor {
    pub digest: Digest,
    pub size: u64,
    media_type: Option<String>,
    platform: Option<Platform>,
    artifact_type: Option<String>,
}

/// An index has `manifests`, and a manifest has the other two.
#[derive(Deserialize)]
struct Document {
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

impl Platform {
    pub fn of(system: &System) -> Self {
        Self::new(if system.is_windows() { "windows" } else { "linux" }, system.machine())
    }

    /// Containers are for Linux even where the host runs another system.
    fn here() -> Self {
        Self::new("linux", std::env::consts::ARCH)
    }

    fn new(os: &str, machine: &str) -> Self {
        let architecture = match machine {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            "powerpc64" => "ppc64le",
            same => same,
        };
        Self { os: os.to_owned(), architecture: architecture.to_owned() }
    }

    fn missing_from<'a>(&self, offered: impl IntoIterator<Item = &'a Self>) -> Error {
        let offered: BTreeSet<_> = offered.into_iter().map(Self::to_string).collect();
        Error::NoPlatform { wanted: self.to_string(), offered: Vec::from_iter(offered).join(", ") }
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.os.escape_debug(), self.architecture.escape_debug())
    }
}

impl Descriptor {
    /// BuildKit lists attestations in an index under the platform `unknown/unknown`, and other
    /// tools give signatures and SBOMs an artifact type.
    fn is_attachment(&self) -> bool {
        self.platform.as_ref().is_some_and(|platform| platform.os == "unknown")
            || self
                .artifact_type
                .as_deref()
                .is_some_and(|kind| !IMAGE_CONFIGURATIONS.contains(&kind))
    }
}

fn parse<T: DeserializeOwned>(json: &[u8], what: &'static str) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|error| Error::BadDocument { what, reason: error.to_string() })
}

/// Whether this is a manifest of the kind that Docker wrote until 2016.
pub fn is_schema_1(json: &[u8]) -> bool {
    serde_json::from_slice::<serde_json::Value>(json).is_ok_and(|value| value["schemaVersion"] == 1)
}

/// The image for the platform that was asked for. If none was, it is this system's or the only one.
pub fn choose(
    repository: &Repository,
    reference: &Reference,
    asked: Option<Platform>,
) -> Result<Image> {
    let (mut json, mut digest) = match &reference.digest {
        Some(digest) => (repository.manifest(digest)?, digest.clone()),
        None => repository.tagged_manifest(&reference.tag)?,
    };
    for _ in 0..=MAX_INDEX_DEPTH {
        match parse(&json, "a manifest")? {
            Document { manifests: Some(entries), .. } => {
                digest = choose_entry(&entries, asked.as_ref())?.digest.clone();
                json = repository.manifest(&digest)?;
            }
            Document { config: Some(config), layers, .. } => {
                let layers = file_systems(&config, layers.unwrap_or_default())?;
                let platform =
                    parse(&repository.configuration(&config.digest)?, "a configuration")?;
                return match asked.filter(|asked| *asked != platform) {
                    Some(asked) => Err(asked.missing_from([&platform])),
                    None => Ok(Image { digest, platform, layers }),
                };
            }
            _ => return Err(Error::NotAnImage("its manifest lists no image and no layers".into())),
        }
    }
    Err(Error::NotAnImage(format!("its indexes are nested more than {MAX_INDEX_DEPTH} deep")))
}

fn choose_entry<'a>(entries: &'a [Descriptor], asked: Option<&Platform>) -> Result<&'a Descriptor> {
    let images: Vec<_> = entries.iter().filter(|entry| !entry.is_attachment()).collect();
    let wanted = asked.cloned().unwrap_or_else(Platform::here);
    let with_platform = |platform| images.iter().find(|entry| entry.platform.as_ref() == platform);
    // An entry without a platform is another index, or an image whose configuration will tell.
    match (with_platform(Some(&wanted)).or_else(|| with_platform(None)), &images[..]) {
        (Some(entry), _) => Ok(entry),
        (None, [only]) if asked.is_none() => Ok(only),
        (None, []) => Err(Error::NotAnImage("its index lists no image".into())),
        (None, _) => Err(wanted.missing_from(images.iter().flat_map(|entry| &entry.platform))),
    }
}

/// The layers that hold files. A registry also stores charts, models and signatures, and calling one
/// of those an image without GPU code would be a wrong answer.
fn file_systems(config: &Descriptor, mut layers: Vec<Descriptor>) -> Result<Vec<Descriptor>> {
    let artifact = |kind: &str| {
        Error::NotAnImage(format!("it is no container image, but holds {}", kind.escape_debug()))
    };
    if let Some(kind) =
        config.media_type.as_deref().filter(|kind| !IMAGE_CONFIGURATIONS.contains(kind))
    {
        return Err(artifact(kind));
    }
    if layers.iter().flat_map(|layer| &layer.media_type).any(|kind| kind.ends_with("+encrypted")) {
        return Err(Error::NotAnImage("its layers are encrypted".into()));
    }
    let first_kind = layers.first().and_then(|layer| layer.media_type.clone());
    layers.retain(|layer| layer.media_type.as_deref().is_none_or(cuready_scan::is_file_system));
    first_kind.filter(|_| layers.is_empty()).map_or(Ok(layers), |kind| Err(artifact(&kind)))
}
