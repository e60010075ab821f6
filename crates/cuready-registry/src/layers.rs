//! Streams an image's layers through the scanner, several at once.

use std::cmp::Reverse;
use std::io::{self, Read};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};

use cuready_http::{RemoteFile, read_ahead};
use cuready_model::inventory::Inventory;
use cuready_scan::ScannedLayer;
use rayon::prelude::*;

use crate::digest::{Digest, Hasher};
use crate::manifest::Descriptor;
use crate::repository::Repository;
use crate::{Error, Result};

/// One core inflates slower than a fast network delivers, so layers are read side by side. Each
/// takes a connection and some megabytes, and few images have more large layers than this.
const MAX_AT_ONCE: usize = 4;

/// The first failure of any layer, which stops the others.
type Failure = Arc<OnceLock<Error>>;

/// A layer as it arrives. Its end is reached only if all of it matches its digest.
struct Verified<R> {
    stream: R,
    remote: RemoteFile,
    digest: Digest,
    /// `None` once the digest has been checked.
    hasher: Option<Hasher>,
    /// The bytes that are still to come.
    left: u64,
    failure: Failure,
}

/// Each layer once, since an image can repeat one. The largest comes first, as it ends last.
fn distinct(layers: &[Descriptor]) -> Vec<&Descriptor> {
    let mut layers: Vec<_> = layers.iter().collect();
    layers.sort_by_key(|&layer| (Reverse(layer.size), &layer.digest));
    layers.dedup_by(|a, b| a.digest == b.digest);
    layers
}

/// How many bytes a scan of these layers downloads.
pub fn size(layers: &[Descriptor]) -> u64 {
    distinct(layers).iter().fold(0, |sum, layer| sum.saturating_add(layer.size))
}

/// Scans an image's layers, which are oldest first, on the current rayon pool. Reports call it `image`.
pub fn scan(repository: &Repository, image: &str, layers: &[Descriptor]) -> Result<Inventory> {
    let (queue, next, failure) = (distinct(layers), AtomicUsize::new(0), Failure::default());
    let work_off_queue = |_| {
        let mut scanned = Vec::new();
        while let (Some(layer), None) = (queue.get(next.fetch_add(1, Relaxed)), failure.get()) {
            match scan_layer(repository, image, layer, &failure) {
                Ok(layer) => scanned.push(layer),
                Err(error) => drop(failure.set(error)),
            }
        }
        scanned
    };
    let scanned =
        (0..MAX_AT_ONCE).into_par_iter().with_max_len(1).flat_map_iter(work_off_queue).collect();
    let order: Vec<_> = layers.iter().map(|layer| layer.digest.as_str()).collect();
    match failure.get() {
        Some(error) => Err(error.clone()),
        None => Ok(ScannedLayer::stack(image, &order, scanned)),
    }
}

fn scan_layer(
    repository: &Repository,
    image: &str,
    Descriptor { digest, size, .. }: &Descriptor,
    failure: &Failure,
) -> Result<ScannedLayer> {
    let url = repository.blob_url(digest);
    let (remote, stream) = RemoteFile::open_with_head(&repository.client, &url, *size)?;
    if let Some(served) = remote.size.filter(|served| served != size) {
        return Err(digest.damaged(format!("it has {served} bytes, and the manifest says {size}")));
    }
    // Receiving and hashing go on in another thread, while this one inflates and scans.
    let mut stream = read_ahead(Verified {
        stream,
        remote,
        digest: digest.clone(),
        hasher: Some(digest.hasher()),
        left: *size,
        failure: Arc::clone(failure),
    });
    let scanned = ScannedLayer::read(image, digest.as_str(), *size, &mut stream);
    // The scanner can stop early, and the digest covers every byte. An error here is in `failure`.
    let _ = io::copy(&mut stream, &mut io::sink());
    Ok(scanned)
}

impl<R: Read> Verified<R> {
    fn next(&mut self, out: &mut [u8]) -> Result<usize> {
        if let Some(error) = self.failure.get() {
            return Err(error.clone());
        }
        let Some(hasher) = self.hasher.as_mut().filter(|_| !out.is_empty()) else { return Ok(0) };
        // A server that does not say how much it sends is not read past the manifest's size.
        let read = (&mut self.stream).take(self.left).read(out);
        self.remote.check()?;
        let read = read.map_err(|error| self.digest.damaged(error.to_string()))?;
        hasher.update(&out[..read]);
        self.left -= read as u64;
        if let Some(hasher) = self.hasher.take_if(|_| read == 0) {
            self.digest.check(hasher)?;
        }
        Ok(read)
    }
}

impl<R: Read> Read for Verified<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.next(out).map_err(|error| io::Error::other(self.failure.get_or_init(|| error).clone()))
    }
}
