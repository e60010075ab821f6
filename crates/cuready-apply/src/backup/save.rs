//! Makes a backup.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use super::RESERVE;
use super::contents::ContentWriter;
use super::manifest::{Entry, Kind, Manifest, StoredPath};
use super::scope::Scope;
use crate::error::{Context, Result};
use crate::layout::{children, inspect};
use crate::signals::SignalGuard;

/// A restore may make each folder twice, once in its place and once among the files set aside.
const RESERVE_PER_FOLDER: u64 = 2 * 4096;
const LEAST_RESERVE: u64 = 2 << 20;

/// Saves the environment at `prefix` into the empty folder `backup`.
pub fn save(prefix: &Path, backup: &Path, signals: &SignalGuard) -> Result<()> {
    let scope = Scope::of(prefix)?;
    let contents = ContentWriter::create(backup)?;
    let mut saver = Saver { prefix, signals, contents, manifest: Manifest::default() };
    for root in scope.roots.iter().chain(&scope.exposed) {
        saver.add_tree(root)?;
    }
    // A restore makes these folders again if they are gone, and removes only those that are new.
    let above = scope.roots.iter().flat_map(|root| root.ancestors().skip(1));
    for folder in above.filter(|folder| folder.file_name().is_some()) {
        saver.add(folder)?;
    }
    for path in children(prefix)?.iter().filter(|path| path.is_dir()) {
        saver.add(path.strip_prefix(prefix).unwrap_or(path))?;
    }
    saver.contents.finish()?;

    let manifest = Manifest { roots: scope.roots, ..saver.manifest };
    let folders = manifest.entries.values().filter(|entry| matches!(entry.kind, Kind::Folder));
    let path = backup.join(RESERVE);
    reserve(&path, LEAST_RESERVE + RESERVE_PER_FOLDER * folders.count() as u64)
        .cannot("write", &path)?;
    manifest.write(backup)
}

fn reserve(path: &Path, size: u64) -> io::Result<()> {
    let mut file = File::create(path)?;
    #[cfg(unix)]
    let allocated = rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, size);
    // NTFS has no holes unless it is asked for them.
    #[cfg(windows)]
    let allocated = file.set_len(size);
    allocated.or_else(|_| io::copy(&mut io::repeat(0).take(size), &mut file).map(drop))
}

struct Saver<'a> {
    prefix: &'a Path,
    signals: &'a SignalGuard,
    contents: ContentWriter,
    manifest: Manifest,
}

impl Saver<'_> {
    fn add_tree(&mut self, relative: &Path) -> Result<()> {
        if self.add(relative)? {
            for child in children(&self.prefix.join(relative))? {
                self.add_tree(&relative.join(child.file_name().unwrap_or_default()))?;
            }
        }
        Ok(())
    }

    /// Returns whether it added a folder.
    fn add(&mut self, relative: &Path) -> Result<bool> {
        self.signals.check()?;
        let path = self.prefix.join(relative);
        if self.manifest.entries.contains_key(relative) {
            return Ok(false);
        }
        let Some(metadata) = inspect(&path)? else { return Ok(false) };
        let kind = if metadata.is_dir() {
            Kind::Folder
        } else if metadata.is_symlink() {
            Kind::Symlink(StoredPath::new(&fs::read_link(&path).cannot("read", &path)?))
        } else if metadata.is_file() {
            match self.contents.add(&path, &metadata) {
                // A program that runs from the environment has just removed a file of its own.
                Err(_) if inspect(&path)?.is_none() => return Ok(false),
                content => Kind::File(content?),
            }
        } else {
            // Sockets and pipes are no installer's, and a restore leaves them alone.
            return Ok(false);
        };
        self.manifest.entries.insert(relative.to_owned(), Entry::new(kind, &metadata));
        Ok(metadata.is_dir())
    }
}
