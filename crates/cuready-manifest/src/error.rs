//! The error of this crate.

use std::fmt::Display;
use std::path::{Path, PathBuf};

use crate::redact::printable;

pub(crate) type Result<T> = std::result::Result<T, Error>;

/// Why a file cannot be read. It prints as `FILE:LINE: cause`, and holds no credentials.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{}: {cause}", printable(&path.to_string_lossy()), line.map(|line| format!(":{line}")).unwrap_or_default())]
pub struct Error {
    path: PathBuf,
    /// `None` for a fault of the whole file.
    line: Option<usize>,
    cause: String,
}

impl Error {
    pub(crate) fn new(path: &Path, line: Option<usize>, cause: impl Display) -> Self {
        Self { path: path.to_owned(), line, cause: printable(&cause.to_string()) }
    }
}
