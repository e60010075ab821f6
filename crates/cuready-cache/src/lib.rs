//! A cache on disk, shared between processes. Failures are ignored, since they only mean that some
//! work is done again.
//!
//! An entry's file is named by its key, which is a digest of all the inputs. The file is written
//! under another name and then renamed, so a reader never sees half of it. It ends in a checksum of
//! the key and the content, which catches what a crash of the machine leaves behind.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use sha2::{Digest as _, Sha256};

const CAPACITY: u64 = 256 << 20;
const UNFINISHED: &str = "unfinished-";
/// A temporary file that is older than this was left by a writer that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);

/// A SHA-256 digest, which is the key of an entry.
pub type Digest = [u8; 32];

/// One folder of the cache, by its name. Each has its own capacity.
#[derive(Clone, Copy)]
pub struct Cache(&'static str);

/// Compiled GPU code.
pub const KERNELS: Cache = Cache("kernels");
/// The results of scanning files on a package index.
pub const INVENTORIES: Cache = Cache("inventories");

/// The key for a result that depends on exactly these inputs.
pub fn digest(parts: &[&[u8]]) -> Digest {
    let mut hash = Sha256::new();
    for part in parts {
        hash.update(part.len().to_le_bytes());
        hash.update(part);
    }
    hash.finalize().into()
}

fn file_name(key: &Digest) -> String {
    key.iter().map(|byte| format!("{byte:02x}")).collect()
}

impl Cache {
    fn folder(self) -> Option<PathBuf> {
        let variable =
            |name| env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let cache_home = || match cfg!(windows) {
            true => variable("LOCALAPPDATA"),
            false => variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache"))),
        };
        Some(
            variable("CUREADY_CACHE_DIR")
                .or_else(|| Some(cache_home()?.join("cuready")))?
                .join(self.0),
        )
    }

    /// The content that was stored under this key, unless it is missing or damaged.
    pub fn get(self, key: &Digest) -> Option<Vec<u8>> {
        let path = Some(self.folder()?.join(file_name(key))).filter(|path| path.is_file())?;
        let mut content = fs::read(path).ok()?;
        let checksum = content.split_off(content.len().checked_sub(size_of::<Digest>())?);
        (checksum == digest(&[key, &content])).then_some(content)
    }

    /// Stores the content under this key. A failure is ignored.
    pub fn put(self, key: &Digest, content: &[u8]) {
        let write = |folder: PathBuf| {
            cuready_os::file::private_folders().recursive(true).create(&folder)?;
            let mut file = tempfile::Builder::new().prefix(UNFINISHED).tempfile_in(&folder)?;
            file.write_all(&[content, &digest(&[key, content])].concat())?;
            file.persist(folder.join(file_name(key)))?;
            prune(&folder, CAPACITY)
        };
        self.folder().map(write);
    }
}

/// Removes what killed writers left, and the oldest files beyond the capacity.
fn prune(folder: &Path, capacity: u64) -> io::Result<()> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)?.flatten() {
        let (Ok(metadata), Ok(name)) = (entry.metadata(), entry.file_name().into_string()) else {
            continue;
        };
        let age = metadata.modified()?.elapsed().unwrap_or_default();
        if name.starts_with(UNFINISHED) && age > ABANDONED {
            let _ = fs::remove_file(entry.path());
        } else if name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            files.push((age, metadata.len(), entry.path()));
        }
    }
    files.sort();
    let mut total = 0;
    for (_, size, path) in files {
        total += size;
        if total > capacity {
            let _ = fs::remove_file(path);
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn pruning_takes_the_oldest_and_the_abandoned_and_nothing_foreign() {
        let folder = tempfile::tempdir().unwrap();
        let (new, old) = (file_name(&[1; 32]), file_name(&[2; 32]));
        let hours =
            [(&*new, 1), (&*old, 2), ("notes", 9), ("unfinished-a", 2), ("unfinished-b", 0)];
        for (name, hours) in hours {
            let mut file = fs::File::create(folder.path().join(name)).unwrap();
            file.write_all(&[0; 10]).unwrap();
            file.set_modified(SystemTime::now() - ABANDONED * hours).unwrap();
        }
        prune(folder.path(), 15).unwrap();
        assert_eq!(
            hours.map(|(name, _)| folder.path().join(name).exists()),
            [true, false, true, false, true]
        );
    }
}
