//! Why an environment is not changed, or a change fails.

use std::io;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

/// The result of this crate's operations.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why cuready will not change a Python's packages.
#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    /// The Python is in neither a virtual environment nor a conda environment.
    #[error("{python} is not in a virtual or conda environment, and other programs may rely on it")]
    SystemPython {
        /// The interpreter.
        python: PathBuf,
    },
    /// The user may not write to the environment.
    #[error("you cannot write to {folder}")]
    NotWritable {
        /// The first folder that was found to be read-only.
        folder: PathBuf,
    },
}

/// Why saving, installing or restoring failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// An operation on a file failed.
    #[error("cannot {verb} {path}: {cause}")]
    File {
        /// What was tried, such as `read`.
        verb: &'static str,
        /// The file or folder.
        path: PathBuf,
        /// The system's reason.
        cause: io::Error,
    },
    /// Another cuready, or an installer that it started, is still running.
    #[error("another cuready, or an installer that it started, is still changing {prefix}")]
    InProgress {
        /// The environment.
        prefix: PathBuf,
    },
    /// An earlier change must be restored or discarded first.
    #[error("an earlier change to {prefix} was interrupted, and has not been undone or kept")]
    Unfinished {
        /// The environment.
        prefix: PathBuf,
    },
    /// The list of saved files is damaged, or is from a later release of cuready.
    #[error("cannot understand the list of saved files in {path}: {reason}")]
    BadManifest {
        /// The list.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
    },
    /// An installer would follow a symbolic link to files that are not saved.
    #[error("{folder} leads to {target}, outside the environment, where changes cannot be undone")]
    LeadsOutside {
        /// The folder, as the installer sees it.
        folder: PathBuf,
        /// Where it really is.
        target: PathBuf,
    },
    /// The environment's owner has forbidden pip and uv to change it.
    #[error("{marker} says that pip and uv must not change this environment")]
    ExternallyManaged {
        /// The file `EXTERNALLY-MANAGED`.
        marker: PathBuf,
    },
    /// No suitable installer was found.
    #[error("cannot find {wanted} to change {prefix} with")]
    NoInstaller {
        /// The programs that would do.
        wanted: &'static str,
        /// The environment.
        prefix: PathBuf,
    },
    /// The installer is set up to install into another folder, and no option overrides that.
    #[error("{tool}'s configuration sets `{setting}`, so it would install outside the environment")]
    Redirected {
        /// `pip` or `uv`.
        tool: &'static str,
        /// The setting's name.
        setting: &'static str,
    },
    /// The action is not one that can be taken safely.
    #[error("cuready does not {what}")]
    Unsupported {
        /// What was asked, such as `build packages from source`.
        what: String,
    },
    /// The installer ran and failed. It has said why on standard error.
    #[error("{tool} failed ({status})")]
    InstallerFailed {
        /// The installer's name.
        tool: String,
        /// How it ended.
        status: ExitStatus,
    },
    /// The handlers for Ctrl-C and the like could not be set.
    #[error("cannot prepare to handle signals: {0}")]
    Signals(io::Error),
    /// A signal, such as the one from Ctrl-C, asked this process to stop.
    #[error("stopped by {}", signal_hook::low_level::signal_name(*signal).unwrap_or("a signal"))]
    Stopped {
        /// The signal's number.
        signal: i32,
    },
}

/// Adds the operation and the path to a system error.
pub(crate) trait Context<T> {
    fn cannot(self, verb: &'static str, path: &Path) -> Result<T>;
}

impl<T, E: Into<io::Error>> Context<T> for Result<T, E> {
    fn cannot(self, verb: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| Error::File { verb, path: path.to_owned(), cause: cause.into() })
    }
}
