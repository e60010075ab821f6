//! Scans a container image straight from its registry. Layers are streamed and never stored.
//!
//! A `Reference` names a `Repository` and a tag or a digest in it. The repository's client logs in
//! when it is asked to. `manifest` chooses the image for a platform, and `layers` scans it. All
//! that is read is checked against its `Digest`. The protocol is the OCI distribution specification.

mod challenge;
mod digest;
mod layers;
mod login;
mod manifest;
mod reference;
mod repository;
mod saved_login;

use std::sync::{Arc, Mutex, PoisonError};

use cuready_cache::INVENTORIES;
use cuready_http::Client;
use cuready_index::{SCANNER, System};
use cuready_model::inventory::Inventory;

use crate::manifest::Platform;
use crate::reference::Reference;
pub use crate::reference::redacted;
use crate::repository::Repository;

type Result<T> = std::result::Result<T, Error>;

/// Why an image could not be scanned. No message holds a credential.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The target is not an image's name, for this reason.
    #[error(
        "{0}; expected docker://[HOST/]NAME[:TAG][@DIGEST], as in docker://vllm/vllm-openai:v0.11.0"
    )]
    BadReference(&'static str),
    /// The registry has no such repository, tag or digest.
    #[error("{host} has no image {image}; check its name and its tag")]
    NotFound {
        /// The registry.
        host: String,
        /// The repository, with the tag or the digest.
        image: String,
    },
    /// The registry refused. Many give the same answer for an image that does not exist.
    #[error(
        "{host} refused access to {repository}, which is private or does not exist; {login}; \
         to log in: docker login {host}"
    )]
    Denied {
        /// The registry.
        host: String,
        /// The repository.
        repository: String,
        /// Which saved login was tried, or why none was.
        login: String,
    },
    /// The image is not published for the platform.
    #[error("it has no image for {wanted}, only for {offered} (see --platform)")]
    NoPlatform {
        /// Such as `linux/amd64`.
        wanted: String,
        /// The platforms that it is published for.
        offered: String,
    },
    /// The name stands for something that has no file system to read, for this reason.
    #[error("it cannot be scanned: {0}")]
    NotAnImage(String),
    /// A manifest or a configuration is not valid.
    #[error("the registry sent {what} that cannot be read: {reason}")]
    BadDocument {
        /// What it should be.
        what: &'static str,
        /// What is wrong with it.
        reason: String,
    },
    /// Some content is not what its digest stands for.
    #[error("the registry sent damaged content for {expected}: {found}")]
    Damaged {
        /// The digest that was asked for.
        expected: String,
        /// How the content differs.
        found: String,
    },
    /// A request failed.
    #[error(transparent)]
    Http(#[from] cuready_http::Error),
}

/// An image that was chosen and scanned.
pub struct ScannedImage {
    /// What it holds.
    pub inventory: Inventory,
    /// The digest of its own manifest, and not of the index that led to it.
    pub digest: String,
    /// The system that it is for, such as `linux/amd64`.
    pub platform: String,
}

/// Scans images, and counts their downloads. It can be shared between threads.
#[derive(Default)]
pub struct Registries {
    /// The client of each image that is downloaded, and the size of that image's layers.
    downloads: Mutex<Vec<(Arc<Client>, u64)>>,
}

impl Registries {
    /// Scans the image that a target such as `docker://ubuntu:24.04` names, on the current rayon pool.
    /// Without a `system`, it is this one's image, or the only one that there is.
    pub fn scan(&self, target: &str, system: Option<&System>) -> Result<ScannedImage> {
        let reference = Reference::parse(target)?;
        let repository = Repository::connect(&reference)?;
        let image = manifest::choose(&repository, &reference, system.map(Platform::of))?;
        let digest = image.digest.to_string();
        // Every path in the inventory starts with the target.
        let key = cuready_cache::digest(&[SCANNER, target, &digest].map(str::as_bytes));
        let cached = INVENTORIES.get(&key).and_then(|json| serde_json::from_slice(&json).ok());
        let inventory = match cached {
            Some(inventory) => inventory,
            None => {
                let download = (Arc::clone(&repository.client), layers::size(&image.layers));
                self.downloads.lock().unwrap_or_else(PoisonError::into_inner).push(download);
                let inventory = layers::scan(&repository, target, &image.layers)?;
                if let (Ok(json), []) = (serde_json::to_vec(&inventory), &inventory.problems[..]) {
                    INVENTORIES.put(&key, &json);
                }
                inventory
            }
        };
        Ok(ScannedImage { inventory, digest, platform: image.platform.to_string() })
    }

    /// The bytes of layers downloaded so far, and the size of all that will be.
    pub fn bytes(&self) -> (u64, u64) {
        let downloads = self.downloads.lock().unwrap_or_else(PoisonError::into_inner);
        downloads.iter().fold((0, 0), |(done, total), (client, size)| {
            (done + client.downloaded(), total.saturating_add(*size))
        })
    }
}
