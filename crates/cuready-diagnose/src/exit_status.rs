//! Exit statuses: the one that cuready ends with, and what another command's status means.

use cuready_finding::{Finding, Severity};

const SIGHUP: i32 = 1;
const SIGINT: i32 = 2;
const SIGKILL: i32 = 9;
const SIGPIPE: i32 = 13;
const SIGTERM: i32 = 15;
/// How a program on Windows ends after Ctrl-C.
const CONTROL_C_EXIT: i32 = 0xc000_013a_u32.cast_signed();

/// cuready's own exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// Nothing is wrong. There may be warnings and notes.
    Success = 0,
    /// There is a finding of severity `error`.
    FoundError = 1,
    /// The question could not be answered, as when an input cannot be read.
    NoAnswer = 2,
}

impl Status {
    /// The status for these findings. An unreadable input outweighs them, since it could hide more.
    pub fn of<'a>(findings: impl IntoIterator<Item = &'a Finding>, is_all_read: bool) -> Self {
        match findings.into_iter().any(|finding| finding.severity == Severity::Error) {
            _ if !is_all_read => Self::NoAnswer,
            true => Self::FoundError,
            false => Self::Success,
        }
    }
}

/// Whether a command failed, given its exit code or else the signal that ended it.
///
/// The signals with which a user or a scheduler stops a program are no failure. Nor are the codes
/// with which a shell reports that Ctrl-C or `kill` has stopped its program.
pub fn is_failure(code: Option<i32>, signal: Option<i32>) -> bool {
    match code {
        Some(code) => ![0, 128 + SIGINT, 128 + SIGTERM, CONTROL_C_EXIT].contains(&code),
        None => !matches!(signal, Some(SIGHUP | SIGINT | SIGKILL | SIGPIPE | SIGTERM)),
    }
}

/// Whether Windows ended a program before it began, for a DLL that is missing, lacks a function,
/// or is damaged or for another processor. It prints nothing then.
pub fn is_refused_by_windows(code: i32) -> bool {
    [0xc000_0135, 0xc000_0139, 0xc000_007b, 0xc000_012f].contains(&code.cast_unsigned())
}
