//! Temporary files. Their failures say so, and are never taken for faults of the input.

use std::fmt::Display;
use std::fs::File;
use std::io;

/// A file without a name, so that an interrupted repair leaves nothing behind.
pub fn file() -> io::Result<File> {
    tempfile::tempfile().map_err(failure)
}

/// The error for a temporary file that could not be made or written.
pub fn failure(why: impl Display) -> io::Error {
    io::Error::other(format!(
        "cannot write a temporary file in {} (TMPDIR chooses that folder): {why}",
        std::env::temp_dir().display()
    ))
}

/// For a step that writes a temporary file. The system's errors are that file's, and others stay.
pub fn blame(error: io::Error) -> io::Error {
    if error.raw_os_error().is_some() { failure(error) } else { error }
}
