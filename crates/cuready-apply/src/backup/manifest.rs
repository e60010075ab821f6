//! The list of what was saved. A later release must still be able to restore from it.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs::{self, Metadata};
#[cfg(unix)]
use std::os::unix::ffi::OsStringExt;
#[cfg(windows)]
use std::os::windows::ffi::OsStringExt;
use std::path::{Component, Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::attributes::{modified, owner};
use crate::error::{Context, Error, Result};
use crate::store::sync;

const NAME: &str = "manifest.json";
const FORMAT: u32 = 1;

/// All paths are relative to the environment, which may be moved before it is restored.
#[derive(Default)]
pub struct Manifest {
    /// The files and whole folders to restore. Some may not have existed.
    pub roots: BTreeSet<PathBuf>,
    /// What was in the roots and above them, and some of the user's files beside them.
    /// A folder sorts before its contents.
    pub entries: BTreeMap<PathBuf, Entry>,
}

#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub kind: Kind,
    pub mode: u32,
    /// The user and the group.
    pub owner: (u32, u32),
    /// Seconds and nanoseconds.
    pub modified: (i64, i64),
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Folder,
    Symlink(StoredPath),
    File(Content),
}

/// Where a file's content is kept. It has a link, a copy or both.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Content {
    pub size: u64,
    /// Its name in `links`.
    pub link: Option<u64>,
    /// Its offset in `copies`.
    pub copy: Option<u64>,
}

/// JSON's strings cannot hold a name that is not UTF-8.
#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum StoredPath {
    Text(String),
    #[cfg(unix)]
    Bytes(Vec<u8>),
    #[cfg(windows)]
    Units(Vec<u16>),
}

#[derive(Serialize, Deserialize)]
struct Stored<E> {
    format: u32,
    roots: Vec<StoredPath>,
    entries: Vec<(StoredPath, E)>,
}

impl StoredPath {
    pub fn new(path: &Path) -> Self {
        match path.to_str() {
            Some(text) => Self::Text(text.to_owned()),
            #[cfg(unix)]
            None => Self::Bytes(path.as_os_str().as_encoded_bytes().to_vec()),
            #[cfg(windows)]
            None => Self::Units(
                std::os::windows::ffi::OsStrExt::encode_wide(path.as_os_str()).collect(),
            ),
        }
    }

    pub fn to_path(&self) -> PathBuf {
        match self {
            Self::Text(text) => text.into(),
            #[cfg(unix)]
            Self::Bytes(bytes) => OsString::from_vec(bytes.clone()).into(),
            #[cfg(windows)]
            Self::Units(units) => OsString::from_wide(units).into(),
        }
    }
}

impl Entry {
    pub fn new(kind: Kind, metadata: &Metadata) -> Self {
        Self {
            kind,
            mode: cuready_os::file::mode(metadata),
            owner: owner(metadata),
            modified: modified(metadata),
        }
    }

    pub fn has_time_of(&self, metadata: &Metadata) -> bool {
        self.modified == modified(metadata)
    }
}

impl Manifest {
    pub fn write(&self, backup: &Path) -> Result<()> {
        let stored = Stored {
            format: FORMAT,
            roots: self.roots.iter().map(|root| StoredPath::new(root)).collect(),
            entries: self.entries.iter().map(|(at, entry)| (StoredPath::new(at), entry)).collect(),
        };
        let path = backup.join(NAME);
        let json = serde_json::to_vec(&stored).cannot("write", &path)?;
        fs::write(&path, json).cannot("write", &path)?;
        sync(&path)
    }

    pub fn read(backup: &Path) -> Result<Self> {
        let path = backup.join(NAME);
        let bad = |reason| Error::BadManifest { path: path.clone(), reason };
        let json = fs::read(&path).cannot("read", &path)?;
        let stored: Stored<Entry> =
            serde_json::from_slice(&json).map_err(|error| bad(error.to_string()))?;
        if stored.format != FORMAT {
            return Err(bad("a later release of cuready wrote it".to_owned()));
        }
        let manifest = Self {
            roots: stored.roots.iter().map(StoredPath::to_path).collect(),
            entries: stored.entries.into_iter().map(|(at, entry)| (at.to_path(), entry)).collect(),
        };
        let is_inside = |path: &Path| {
            path.file_name().is_some()
                && path.components().all(|part| matches!(part, Component::Normal(_)))
        };
        match manifest.roots.iter().chain(manifest.entries.keys()).find(|path| !is_inside(path)) {
            Some(path) => Err(bad(format!("{path:?} is not inside the environment"))),
            None => Ok(manifest),
        }
    }

    /// Whether the path is a root or is inside one.
    pub fn covers(&self, path: &Path) -> bool {
        path.ancestors().any(|ancestor| self.roots.contains(ancestor))
    }
}

/// When the backup in this folder was made.
pub fn saved_at(backup: &Path) -> Result<SystemTime> {
    let path = backup.join(NAME);
    fs::metadata(&path).and_then(|metadata| metadata.modified()).cannot("read", &path)
}
