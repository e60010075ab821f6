//! What this process was started with, which the program must get just as it was.

use std::convert::Infallible;
use std::ffi::{CString, OsString};
use std::fs::{self, File};
use std::io;
use std::os::fd::{IntoRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::process::Command;

use nix::sys::signal::SigSet;
use rustix::fs::{Mode, OFlags};

use super::{procfs, sys};

/// The settings that cuready has to change for its own sake, as they were at its start.
#[derive(Clone, Copy)]
pub struct Inherited {
    ignores_sigpipe: bool,
    ignores_sigchld: bool,
    /// For standard input, output and error.
    pub(crate) is_closed: [bool; 3],
}

impl Inherited {
    /// Notes the settings, and changes them. Call this before any file is opened.
    pub fn take() -> Self {
        // The first file to be opened would otherwise become standard output.
        let fill = |descriptor| {
            let is_closed = !sys::is_inheritable(descriptor);
            if is_closed {
                let null = rustix::fs::open("/dev/null", OFlags::RDWR, Mode::empty());
                let _ = null.map(IntoRawFd::into_raw_fd);
            }
            is_closed
        };
        Self {
            // A write to a closed pipe should return an error, and not kill cuready.
            ignores_sigpipe: sys::set_ignored(libc::SIGPIPE, true),
            // While SIGCHLD is ignored, the kernel throws away the status of each child.
            ignores_sigchld: sys::set_ignored(libc::SIGCHLD, false),
            is_closed: [0, 1, 2].map(fill),
        }
    }

    /// A command that starts the program with these settings, variables and blocked signals.
    /// `prepare` is called first in its process, and must take no lock.
    #[allow(unsafe_code)]
    pub(crate) fn command(
        self,
        words: &[OsString],
        environment: EnvironmentBlock,
        mask: SigSet,
        prepare: impl Fn() + Send + Sync + 'static,
    ) -> io::Result<Command> {
        let arguments = words.iter().map(|word| CString::new(word.as_bytes()));
        let arguments = arguments.collect::<Result<Vec<_>, _>>()?;
        let variables = environment.0.into_iter().map(CString::new);
        let variables = variables.collect::<Result<Vec<_>, _>>()?;
        let execute = move || -> io::Result<Infallible> {
            prepare();
            sys::set_ignored(libc::SIGPIPE, self.ignores_sigpipe);
            sys::set_ignored(libc::SIGCHLD, self.ignores_sigchld);
            for (descriptor, _) in (0..).zip(self.is_closed).filter(|(_, is_closed)| *is_closed) {
                // SAFETY: this process is about to become the program, or to exit.
                unsafe { sys::close(descriptor) };
            }
            mask.thread_set_mask()?;
            // `Command` would sort the variables by name.
            Ok(nix::unistd::execvpe(&arguments[0], &arguments, &variables)?)
        };
        let mut command = Command::new(&words[0]);
        // SAFETY: `execute` makes system calls and allocates, but takes no other lock.
        unsafe { sys::start_with(&mut command, move || execute().unwrap_err()) };
        Ok(command)
    }
}

/// Variables as `NAME=value`, in their order.
pub struct EnvironmentBlock(pub Vec<Vec<u8>>);

/// The variables that this process started with. When Python starts cuready, it has added some since.
pub fn environment() -> EnvironmentBlock {
    let Ok(bytes) = fs::read("/proc/self/environ") else {
        let entry =
            |(name, value): (OsString, OsString)| [name.as_bytes(), value.as_bytes()].join(&b'=');
        return EnvironmentBlock(std::env::vars_os().map(entry).collect());
    };
    EnvironmentBlock::parse(&bytes)
}

impl EnvironmentBlock {
    pub fn parse(bytes: &[u8]) -> Self {
        let entries = bytes.split(|byte| *byte == 0).filter(|entry| !entry.is_empty());
        Self(entries.map(<[u8]>::to_vec).collect())
    }

    /// Each name with its value.
    pub fn pairs(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().filter_map(|entry| {
            let entry = String::from_utf8_lossy(entry);
            entry.split_once('=').map(|(name, value)| (name.to_owned(), value.to_owned()))
        })
    }
}

/// The descriptors above standard error that are open only for the program to inherit.
pub fn inheritable_descriptors() -> Vec<RawFd> {
    let mut descriptors = procfs::own_descriptors();
    descriptors.retain(|descriptor| *descriptor > 2 && sys::is_inheritable(*descriptor));
    descriptors
}

/// Closes cuready's copies of [`inheritable_descriptors`] and of standard input.
/// Otherwise a lock that the program drops would
/// stay held, and a pipe that it closes would stay open.
#[allow(unsafe_code)]
pub fn release(descriptors: &[RawFd]) {
    let _ = File::open("/dev/null").map(rustix::stdio::dup2_stdin);
    for descriptor in descriptors {
        // SAFETY: whatever this process opens is closed on exec, so no object here owns this one.
        unsafe { sys::close(*descriptor) };
    }
}
