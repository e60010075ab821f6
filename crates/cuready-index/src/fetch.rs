//! One remote file to its inventory: from the cache, by ranges, or as a stream.

use std::io::{self, Read};
use std::ops::Range;
use std::sync::Arc;

use cuready_cache::{Digest as Key, INVENTORIES, digest};
use cuready_http::address::{self, shown};
use cuready_http::{Client, HEAD_LEN, RemoteFile, read_ahead};
use cuready_model::inventory::Inventory;
use sha2::digest::DynDigest;

use crate::page::Link;
use crate::{Index, Result, fail, failure};

/// Stands for the scanner's code, so that a cached scan is used only by the scanner that made it.
/// `build.rs` computes it.
pub const SCANNER: &str = env!("SCANNER_DIGEST");

/// The strongest first.
pub const HASHES: [&str; 6] = ["sha256", "sha512", "sha384", "sha224", "sha1", "md5"];

fn hasher(name: &str) -> Box<dyn DynDigest> {
    match name {
        "sha512" => Box::new(sha2::Sha512::default()),
        "sha384" => Box::new(sha2::Sha384::default()),
        "sha224" => Box::new(sha2::Sha224::default()),
        "sha1" => Box::new(sha1::Sha1::default()),
        "md5" => Box::new(md5::Md5::default()),
        _ => Box::new(sha2::Sha256::default()),
    }
}

struct Hashing<R>(R, Box<dyn DynDigest>);

impl<R: Read> Read for Hashing<R> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        self.0.read(out).inspect(|read| self.1.update(&out[..*read]))
    }
}

/// A remote file, as the scanner reads one.
struct ByRanges<'a>(&'a RemoteFile);

impl cuready_scan::Ranges for ByRanges<'_> {
    fn size(&self) -> u64 {
        self.0.size.unwrap_or(0)
    }

    fn open(&self, span: Range<u64>) -> io::Result<Box<dyn Read + '_>> {
        Ok(self.0.range(span))
    }
}

impl Index {
    /// Scans the file at a URL from start to end, so that a hash in the URL is always checked. This
    /// suits an archive of which every member is needed, such as a conda package.
    pub fn scan_whole_file(&self, url: &str) -> Result<Inventory> {
        let url = self.client.take_credentials(address::read(url, "it")?);
        Link::at(url).fetch(&self.client, false)
    }
}

impl Link {
    /// The cache's key. If the hash was not checked against the whole file, the server may have lied
    /// about it, so the key then includes the server.
    fn key(&self, is_checked: bool) -> Option<Key> {
        let (kind, value) = self.hash.as_ref()?;
        let server = if is_checked && kind.starts_with("sha2") {
            String::new()
        } else {
            self.url.origin().ascii_serialization()
        };
        Some(digest(&[SCANNER, &self.name, kind, value, &server].map(str::as_bytes)))
    }

    pub fn cached(&self) -> Option<Inventory> {
        let json = [true, false]
            .into_iter()
            .find_map(|is_checked| INVENTORIES.get(&self.key(is_checked)?))?;
        serde_json::from_slice(&json).ok()
    }

    pub fn scan(&self, client: &Arc<Client>) -> Result<Inventory> {
        self.fetch(client, true)
    }

    fn fetch(&self, client: &Arc<Client>, may_skip_members: bool) -> Result<Inventory> {
        // A server's page can link to a local file too, so none is opened from here.
        if let ("file", Ok(path)) = (self.url.scheme(), self.url.to_file_path()) {
            return fail!(
                "the wheel to be installed is {}; name that file instead",
                path.display()
            );
        }
        if let Some(inventory) = self.cached() {
            return Ok(inventory);
        }
        let (remote, mut whole) = RemoteFile::open(client, &self.url)?;
        if let Some((listed, served)) =
            self.size.zip(remote.size).filter(|(listed, served)| listed != served)
        {
            return fail!(
                "{}: the server has {served} bytes, and the index says {listed}",
                shown(&self.url)
            );
        }
        let mut head = Vec::new();
        let read = (&mut whole).take(HEAD_LEN).read_to_end(&mut head);
        remote.check()?;
        read.map_err(|error| failure!("{error}"))?;
        let is_partial = may_skip_members
            && remote.serves_ranges
            && remote.size > Some(HEAD_LEN)
            && head.starts_with(b"PK\x03\x04");
        let inventory = match is_partial {
            true => cuready_scan::scan_remote_zip(&self.name, &ByRanges(&remote)),
            false => self.stream(&head, whole, &remote)?,
        };
        remote.check()?;
        let json = serde_json::to_vec(&inventory);
        if let (Some(key), Ok(json), []) = (self.key(!is_partial), json, &inventory.problems[..]) {
            INVENTORIES.put(&key, &json);
        }
        Ok(inventory)
    }

    fn stream(
        &self,
        head: &[u8],
        rest: impl Read + Send + 'static,
        remote: &RemoteFile,
    ) -> Result<Inventory> {
        let rest = read_ahead(rest);
        let mut stream =
            Hashing(head.chain(rest), hasher(self.hash.as_ref().map_or("", |(kind, _)| kind)));
        let inventory = match remote.size == Some(head.len() as u64) {
            true => cuready_scan::scan_bytes(&self.name, head),
            false => cuready_scan::scan_stream(&self.name, &mut stream),
        };
        let Some((kind, expected)) = &self.hash else { return Ok(inventory) };
        let drained = io::copy(&mut stream, &mut io::sink());
        remote.check()?;
        drained.map_err(|error| failure!("{error}"))?;
        let found: String = stream.1.finalize().iter().map(|byte| format!("{byte:02x}")).collect();
        if found != *expected {
            return fail!(
                "{}: its {kind} hash is {found}, and should be {expected}",
                shown(&self.url)
            );
        }
        Ok(inventory)
    }
}
