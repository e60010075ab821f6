//! Results that are kept between processes. Any failure here only costs doing the work again.
//!
//! A file is named by a digest of all that went into it, and ends in a digest of that name and its
//! content. It appears by a rename, so a reader sees all of one writer's or nothing, and the second
//! digest catches what a crash of the machine leaves.

use std::io::Write;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{env, fs, io};

use sha2::{Digest as _, Sha256};

const CAPACITY: u64 = 256 << 20;
const UNFINISHED: &str = "unfinished-";
/// A writer that is still alive has finished by then.
const ABANDONED: Duration = Duration::from_secs(3600);

/// A key.
pub type Digest = [u8; 32];

/// One folder of the cache, by its name. Each has its own capacity.
#[derive(Clone, Copy)]
pub struct Cache(&'static str);

/// Compiled GPU code.
pub const KERNELS: Cache = Cache("kernels");
/// What files on a package index hold.
pub const INVENTORIES: Cache = Cache("inventories");

/// The key for all that goes into a result.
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
        let variable = |name| env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let usual =
            || variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
        Some(variable("CUREADY_CACHE_DIR").or_else(|| Some(usual()?.join("cuready")))?.join(self.0))
    }

    /// What was put under this key, if it is whole.
    pub fn get(self, key: &Digest) -> Option<Vec<u8>> {
        let path = Some(self.folder()?.join(file_name(key))).filter(|path| path.is_file())?;
        let mut content = fs::read(path).ok()?;
        let seal = content.split_off(content.len().checked_sub(size_of::<Digest>())?);
        (seal == digest(&[key, &content])).then_some(content)
    }

    /// Keeps the content, if it can.
    pub fn put(self, key: &Digest, content: &[u8]) {
        let write = |folder: PathBuf| {
            fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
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
        let (Ok(facts), Ok(name)) = (entry.metadata(), entry.file_name().into_string()) else {
            continue;
        };
        let age = facts.modified()?.elapsed().unwrap_or_default();
        if name.starts_with(UNFINISHED) && age > ABANDONED {
            let _ = fs::remove_file(entry.path());
        } else if name.len() == 64 && name.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            files.push((age, facts.len(), entry.path()));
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
            hours.map(|it| folder.path().join(it.0).exists()),
            [true, false, true, false, true]
        );
    }
}
