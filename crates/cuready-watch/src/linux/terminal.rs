//! A pseudo-terminal that stands in for the real one, so that the program keeps its colours and its line
//! buffering while its output is read.
//!
//! The real terminal stays the program's input and its controlling terminal. So typing, Ctrl-C and
//! Ctrl-Z reach it untouched, and what is typed ahead is left for the shell.

use std::ffi::OsString;
use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::fs::{Mode, OFlags};
use rustix::process::{self, Pid, Signal};
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{
    InputModes, LocalModes, OptionalActions, OutputModes, Termios, tcgetattr, tcgetpgrp,
    tcgetwinsize, tcsetattr, tcsetwinsize,
};

use super::poll;

pub struct Terminal {
    real: BorrowedFd<'static>,
    pub master: OwnedFd,
    /// The path of the side that the program writes to.
    pub path: PathBuf,
    program: OnceLock<Pid>,
    at_start: Termios,
    /// The stand-in's modes, as they were when they were last copied to the real terminal.
    copied: Mutex<Modes>,
}

type Modes = (InputModes, OutputModes, LocalModes);

fn modes(settings: &Termios) -> Modes {
    (settings.input_modes, settings.output_modes, settings.local_modes)
}

/// Whether a read would return at once.
pub fn is_readable(terminal: &OwnedFd) -> bool {
    poll(&mut [PollFd::new(terminal, PollFlags::IN)], Some(Duration::ZERO)).unwrap_or(false)
}

impl Terminal {
    /// Opens a pseudo-terminal with the real one's modes and size, and also returns the program's side.
    pub fn copy_of(real: BorrowedFd<'static>) -> io::Result<(Self, OwnedFd)> {
        let at_start = tcgetattr(real)?;
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        grantpt(&master).and_then(|()| unlockpt(&master))?;
        let path = OsString::from_vec(ptsname(&master, Vec::new())?.into_bytes()).into();
        tcsetattr(&master, OptionalActions::Now, &at_start)?;
        tcsetwinsize(&master, tcgetwinsize(real)?)?;
        let copied = Mutex::new(modes(&at_start));
        let terminal = Self { real, master, path, program: OnceLock::new(), at_start, copied };
        let stand_in = terminal.open(OFlags::empty())?;
        Ok((terminal, stand_in))
    }

    /// Opens the program's side.
    pub fn open(&self, flags: OFlags) -> io::Result<OwnedFd> {
        let flags = flags | OFlags::RDWR | OFlags::NOCTTY | OFlags::CLOEXEC;
        Ok(rustix::fs::open(&self.path, flags, Mode::empty())?)
    }

    pub fn set_program(&self, program: Pid) {
        let _ = self.program.set(program);
    }

    /// Whether this job is in the foreground. Otherwise the real terminal belongs to the shell, and
    /// must be neither changed nor read.
    pub fn is_in_foreground(&self) -> bool {
        tcgetpgrp(self.real)
            .map_or(true, |group| group == process::getpgrp() || Some(&group) == self.program.get())
    }

    /// Whether the program has asked the stand-in for single keys in place of whole lines.
    pub fn wants_keys(&self) -> bool {
        tcgetattr(&self.master).is_ok_and(|now| !now.local_modes.contains(LocalModes::ICANON))
    }

    /// Gives the stand-in the real terminal's size.
    pub fn resize(&self) {
        let (Ok(new), Ok(old)) = (tcgetwinsize(self.real), tcgetwinsize(&self.master)) else {
            return;
        };
        if (new.ws_row, new.ws_col) != (old.ws_row, old.ws_col) {
            let _ = tcsetwinsize(&self.master, new);
            // The kernel has told the program already, but it may have been quick and read the old size.
            if let Some(group) = tcgetpgrp(self.real).ok().filter(|_| self.is_in_foreground()) {
                let _ = process::kill_process_group(group, Signal::WINCH);
            }
        }
    }

    /// Curses and pagers set the keyboard's modes through their output, so any change to the stand-in's
    /// modes is copied to the real terminal.
    pub fn copy_modes(&self) {
        let Ok(settings) = tcgetattr(&self.master) else { return };
        let mut copied = self.copied.lock().unwrap_or_else(PoisonError::into_inner);
        if modes(&settings) != *copied && self.is_in_foreground() {
            *copied = modes(&settings);
            let _ = tcsetattr(self.real, OptionalActions::Drain, &settings);
        }
    }

    /// Reads what the program wrote, or returns 0 at the end. The stand-in has put a carriage return
    /// before each line feed. Those are taken out, because the real terminal adds its own.
    pub fn read(&self, buffer: &mut [u8]) -> usize {
        let spare = buffer.len().saturating_sub(1).max(1);
        let mut len = rustix::io::read(&self.master, &mut buffer[..spare]).unwrap_or(0);
        self.copy_modes();
        let converting = OutputModes::OPOST | OutputModes::ONLCR;
        if !tcgetattr(&self.master).is_ok_and(|now| now.output_modes.contains(converting)) {
            return len;
        }
        // A pair can be cut in two by the end of a read.
        while len < buffer.len() && buffer[..len].ends_with(b"\r") && is_readable(&self.master) {
            let Ok(1) = rustix::io::read(&self.master, &mut buffer[len..=len]) else { break };
            len += 1;
        }
        let mut kept = 0;
        for at in 0..len {
            if !buffer[at..len].starts_with(b"\r\n") {
                buffer[kept] = buffer[at];
                kept += 1;
            }
        }
        kept
    }

    /// Leaves the adding of carriage returns to the real terminal, since `cat` will not remove them.
    pub fn stop_converting(&self) {
        if let Ok(mut settings) = tcgetattr(&self.master) {
            settings.output_modes.remove(OutputModes::OPOST);
            let _ = tcsetattr(&self.master, OptionalActions::Now, &settings);
        }
    }
}

impl Drop for Terminal {
    /// A program that crashed may have left modes in which cuready's report would be unreadable.
    fn drop(&mut self) {
        let first = modes(&self.at_start);
        if self.copied.get_mut().is_ok_and(|copied| *copied != first) && self.is_in_foreground() {
            let _ = tcsetattr(self.real, OptionalActions::Drain, &self.at_start);
        }
    }
}
