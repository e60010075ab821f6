//! Why a file could not be read.

use std::fmt::Display;
use std::io;

/// What is wrong with a file, and where. Whoever catches it adds the file's name.
#[derive(Clone, Debug)]
pub struct Fault {
    pub offset: Option<u64>,
    pub message: String,
}

pub type Result<T> = std::result::Result<T, Fault>;

impl Fault {
    pub fn new(message: impl Display) -> Self {
        Self { offset: None, message: message.to_string() }
    }

    pub fn at(offset: u64, message: impl Display) -> Self {
        Self { offset: Some(offset), message: message.to_string() }
    }

    /// The file ends at `offset`, inside `what`.
    pub fn truncated(offset: u64, what: impl Display) -> Self {
        Self::at(offset, format!("truncated: the file ends before the end of {what}"))
    }

    pub fn damaged(offset: u64, why: impl Display) -> Self {
        Self::at(offset, format!("damaged: {why}"))
    }
}

/// Whether the disk or the system failed, which says nothing of the file's content.
pub fn is_system_error(error: &io::Error) -> bool {
    error.raw_os_error().is_some() || error.kind() == io::ErrorKind::OutOfMemory
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        Self::new(error)
    }
}
