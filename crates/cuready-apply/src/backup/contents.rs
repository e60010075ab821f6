//! Keeps the contents of files, as hard links and as copies.

use std::collections::HashSet;
use std::fs::{self, File, Metadata};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use cuready_os::file::{FileExt, Identity, identity};

use super::is_bytecode_cache;
use super::manifest::{Content, Entry, Kind};
use crate::error::{Context, Result};
use crate::layout::inspect;
use crate::store::sync;

const LINKS: &str = "links";
/// One file for all copies is quicker to write, flush and delete than thousands.
const COPIES: &str = "copies";
/// Larger files are nearly all libraries, which nobody edits.
const LARGEST_COPY: u64 = 1 << 20;
const BLOCK: usize = 1 << 16;

/// Adds files to a new backup.
pub struct ContentWriter {
    backup: PathBuf,
    links: u64,
    copies: BufWriter<File>,
    /// On Windows, this very program: a link to one that runs may be impossible to delete.
    unlinkable: Option<PathBuf>,
    copied: u64,
}

impl ContentWriter {
    pub fn create(backup: &Path) -> Result<Self> {
        let (links, copies) = (backup.join(LINKS), backup.join(COPIES));
        fs::create_dir(&links).cannot("create", &links)?;
        let copies = File::create(&copies).cannot("create", &copies)?;
        let copies = BufWriter::with_capacity(LARGEST_COPY as usize, copies);
        let program = || std::env::current_exe().and_then(fs::canonicalize).ok();
        let unlinkable = cfg!(windows).then(program).flatten();
        Ok(Self { backup: backup.to_owned(), links: 0, copies, unlinkable, copied: 0 })
    }

    pub fn add(&mut self, path: &Path, metadata: &Metadata) -> Result<Content> {
        let mut content = Content { size: metadata.len(), link: None, copy: None };
        // This fails for another user's file, across mounts, and on some file systems.
        if self.unlinkable.as_deref() != Some(path)
            && fs::hard_link(path, link_path(&self.backup, self.links)).is_ok()
        {
            content.link = Some(self.links);
            self.links += 1;
        }
        if content.link.is_none() || (content.size <= LARGEST_COPY && !is_bytecode_cache(path)) {
            let mut file = File::open(path).cannot("save", path)?;
            content.size = self.copy(&mut file).cannot("save", path)?;
            content.copy = Some(self.copied);
            self.copied += content.size;
        }
        Ok(content)
    }

    fn copy(&mut self, file: &mut dyn Read) -> io::Result<u64> {
        // Given a `File`, `io::copy` would flush the buffer for each one.
        io::copy(file, &mut self.copies)
    }

    pub fn finish(mut self) -> Result<()> {
        let copies = self.backup.join(COPIES);
        self.copies.flush().cannot("write", &copies)?;
        sync(&copies)?;
        sync(&self.backup.join(LINKS))
    }
}

fn link_path(backup: &Path, number: u64) -> PathBuf {
    backup.join(LINKS).join(number.to_string())
}

/// Reads the files of a backup.
pub struct ContentReader {
    backup: PathBuf,
    copies: File,
    copied: u64,
}

/// Where a saved file can be had from.
pub enum Source {
    /// A link to the file itself, which has not changed.
    Link(PathBuf, Metadata),
    /// The copy at this offset.
    Copy(u64),
    /// A link to the file, which has been written to since it was saved.
    ChangedLink(PathBuf, Metadata),
    /// Someone has deleted this part of the backup.
    Missing,
}

impl ContentReader {
    pub fn open(backup: &Path) -> Result<Self> {
        let path = backup.join(COPIES);
        let copies = File::open(&path).cannot("read", &path)?;
        let copied = copies.metadata().cannot("read", &path)?.len();
        Ok(Self { backup: backup.to_owned(), copies, copied })
    }

    pub fn source(&self, entry: &Entry, content: Content) -> Result<Source> {
        let link = match content.link.map(|number| link_path(&self.backup, number)) {
            Some(path) => inspect(&path)?.map(|metadata| (path, metadata)),
            None => None,
        };
        let copy = content.copy.filter(|offset| offset.saturating_add(content.size) <= self.copied);
        Ok(match (link, copy) {
            (Some((path, link)), _) if link.len() == content.size && entry.has_time_of(&link) => {
                Source::Link(path, link)
            }
            (_, Some(offset)) => Source::Copy(offset),
            (Some((path, link)), None) => Source::ChangedLink(path, link),
            (None, None) => Source::Missing,
        })
    }

    /// The identity of each saved file whose link is unchanged.
    pub fn intact_files<'a>(&self, entries: impl Iterator<Item = &'a Entry>) -> HashSet<Identity> {
        let intact = |entry: &Entry| {
            let Kind::File(content) = entry.kind else { return None };
            let Ok(Source::Link(path, link)) = self.source(entry, content) else { return None };
            identity(&path, &link).ok()
        };
        entries.filter_map(intact).collect()
    }

    /// Whether the file at `path` is as good as what could be put there from the backup.
    pub fn matches(
        &self,
        entry: &Entry,
        content: Content,
        path: &Path,
        found: &Metadata,
    ) -> Result<bool> {
        let looks_same = found.len() == content.size && entry.has_time_of(found);
        Ok(match self.source(entry, content)? {
            Source::Link(saved, link) | Source::ChangedLink(saved, link) => {
                identity(&saved, &link).cannot("read", &saved)?
                    == identity(path, found).cannot("read", path)?
            }
            Source::Copy(offset) => {
                looks_same && self.equals_copy(offset, path).cannot("read", path)?
            }
            Source::Missing => true,
        })
    }

    fn equals_copy(&self, mut offset: u64, path: &Path) -> io::Result<bool> {
        let mut file = File::open(path)?;
        let (mut found, mut saved) = (vec![0; BLOCK], vec![0; BLOCK]);
        loop {
            let len = file.read(&mut found)?;
            self.copies.read_exact_at(&mut saved[..len], offset)?;
            if len == 0 || found[..len] != saved[..len] {
                return Ok(len == 0);
            }
            offset += len as u64;
        }
    }

    /// Writes a copy to a new file.
    pub fn extract(&self, offset: u64, size: u64, path: &Path) -> io::Result<()> {
        let mut options = File::options();
        #[cfg(unix)]
        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
        let mut file = options.write(true).create_new(true).open(path)?;
        let mut copies = &self.copies;
        copies.seek(SeekFrom::Start(offset))?;
        match io::copy(&mut copies.take(size), &mut file)? == size {
            true => Ok(()),
            false => Err(ErrorKind::UnexpectedEof.into()),
        }
    }
}
