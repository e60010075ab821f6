//! Inputs that can be read at any offset.
//!
//! Files are read with `pread`, never mapped: a mapped file that shrinks kills the process, and
//! its pages count as resident memory.

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use cuready_os::file::{FileExt, open_without_waiting};
use rawzip::ReaderAt;

use crate::Progress;
use crate::fault::{Fault, Result};

const SHRANK: &str = "truncated: the file shrank while it was being read";

/// A span of a file or of memory.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    source: &'a (dyn ReaderAt + Sync),
    start: u64,
    len: u64,
}

impl<'a> Region<'a> {
    pub fn new(source: &'a (dyn ReaderAt + Sync), len: u64) -> Self {
        Self { source, start: 0, len }
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    /// `None` if the span does not lie inside this one.
    pub fn slice(&self, offset: u64, len: u64) -> Option<Self> {
        (offset.checked_add(len)? <= self.len).then(|| Self {
            start: self.start + offset,
            len,
            ..*self
        })
    }
}

impl ReaderAt for Region<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let wanted = self.len.saturating_sub(offset).min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        match self.source.read_at(&mut buffer[..wanted], self.start + offset)? {
            0 => Err(io::Error::other(SHRANK)),
            read => Ok(read),
        }
    }
}

/// An open regular file, which reports its reads as progress.
pub struct DiskFile<'a> {
    file: File,
    len: u64,
    unread: AtomicU64,
    progress: &'a Progress,
}

impl<'a> DiskFile<'a> {
    /// `None` if the path is not a regular file.
    pub fn open(path: &Path, progress: &'a Progress) -> io::Result<Option<Self>> {
        // The path may have become a FIFO since it was listed, and opening one would wait.
        let file = open_without_waiting(path)?;
        let metadata = file.metadata()?;
        Ok(metadata.is_file().then(|| {
            progress.open(metadata.len());
            Self { file, len: metadata.len(), unread: AtomicU64::new(metadata.len()), progress }
        }))
    }

    pub fn region(&self) -> Region<'_> {
        Region::new(self, self.len)
    }

    /// A scan skips most bytes, so a file can shrink without any read failing.
    pub fn check_whole(&self) -> Result<()> {
        match self.file.metadata()?.len() {
            len if len < self.len => Err(Fault::at(len, SHRANK)),
            _ => Ok(()),
        }
    }

    fn advance(&self, bytes: u64) {
        let before =
            self.unread.fetch_update(Relaxed, Relaxed, |unread| Some(unread.saturating_sub(bytes)));
        self.progress.advance(before.unwrap_or(0).min(bytes));
    }
}

impl ReaderAt for DiskFile<'_> {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, offset).inspect(|&read| self.advance(read as u64))
    }
}

impl Drop for DiskFile<'_> {
    fn drop(&mut self) {
        self.advance(self.len);
    }
}
