//! Runs a command as if it had been started directly, and notes what it prints, what the driver
//! logs and which files its processes load. No code is injected into the program, and
//! judging what was noted is left to `cuready-diagnose`.
//!
//! `docs/run.md` lists the few things by which a program can tell that it is watched.

mod captured;
#[cfg(unix)]
mod linux;
mod process;
#[cfg(windows)]
mod windows;

use std::io;
use std::process::ExitStatus;

use cuready_log::Log;

pub use crate::captured::CapturedOutput;
#[cfg(unix)]
pub use crate::linux::{Inherited, end_like, exited_with, run_unwatched, watch};
pub use crate::process::{Process, Processes, Suspicion};
#[cfg(windows)]
pub use crate::windows::{Inherited, end_like, exited_with, run_unwatched, watch};

/// What a command did.
#[derive(Default)]
pub struct Watched {
    /// The exit status, or the signal that killed the program.
    pub status: ExitStatus,
    /// The program's standard output and standard error.
    pub outputs: Vec<CapturedOutput>,
    /// The driver's own log of errors. A long log comes in two parts, its start and its end.
    pub driver_logs: Vec<Log>,
    /// The program and its descendants, with the files that they loaded.
    pub processes: Processes,
}

/// Why a command was not watched to its end.
pub enum Error {
    /// The program could not be started.
    Start(io::Error),
    /// A process, pipe or descriptor for watching could not be made. The program has not been started.
    Watch(io::Error),
    /// The program was started, but its end could not be waited for.
    Wait(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Watch(error)
    }
}
