//! Gives keys to a program that looks for them on its output.
//!
//! A pager's input is the text that it shows, so it reads the keyboard through standard error,
//! which under cuready is the stand-in terminal. A key that has been taken from the real terminal
//! cannot be put back, so one is moved only for a program that is seen to wait for it there.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use crate::procfs;
use crate::terminal::{Terminal, is_readable};

/// How often to look at the stand-in's modes, and at keys that nobody has read.
const PERIOD: Duration = Duration::from_millis(25);
/// How soon to look again after a key, since the rest of an escape sequence may follow.
const NEXT_KEY: Duration = Duration::from_millis(1);
/// A program that reads the real terminal in single keys takes each within this time.
const UNCLAIMED: Duration = Duration::from_millis(150);

pub struct Keyboard {
    /// The real terminal, opened anew so that a read need not block.
    real: Option<OwnedFd>,
    /// Since when a key has lain unread there.
    waiting_since: Option<Instant>,
    /// Whether a pipeline's last program shows its input. It is found out once for each time that
    /// single keys are asked for.
    has_pager: Option<bool>,
    last_moved: Option<Instant>,
}

impl Keyboard {
    pub fn of(terminal: BorrowedFd) -> Self {
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let open = |path: &str| rustix::fs::open(path, flags, Mode::empty());
        // After `su` the terminal's own file belongs to another user.
        let real = open(&format!("/proc/self/fd/{}", terminal.as_raw_fd()));
        let real = real.or_else(|_| open("/dev/tty")).ok();
        Self { real, waiting_since: None, has_pager: None, last_moved: None }
    }

    /// What becomes readable with the next key; `None` while one is waiting already.
    pub fn next_key(&self) -> Option<&OwnedFd> {
        self.real.as_ref().filter(|_| self.waiting_since.is_none())
    }

    /// Copies the modes, and moves a key if one is wanted. Gives the time until the next call.
    pub fn forward_key(&mut self, terminal: &Terminal) -> Duration {
        terminal.copy_modes();
        let wants_keys = terminal.wants_keys();
        self.has_pager = self.has_pager.filter(|_| wants_keys);
        let Some(real) = self.real.as_ref().filter(|real| is_readable(real)) else {
            self.waiting_since = None;
            return PERIOD;
        };
        let since = *self.waiting_since.get_or_insert_with(Instant::now);
        if wants_keys && self.has_pager.is_none() && since.elapsed() > UNCLAIMED {
            self.has_pager = Some(has_pager(&terminal.path));
        }
        let mut key = [0];
        if terminal.is_in_foreground()
            && is_wanted(terminal, self.has_pager == Some(true))
            && rustix::io::read(real, &mut key) == Ok(1)
        {
            let _ = rustix::io::write(&terminal.master, &key);
            (self.waiting_since, self.last_moved) = (None, Some(Instant::now()));
        }
        if self.last_moved.is_some_and(|moved| moved.elapsed() < PERIOD) {
            NEXT_KEY
        } else {
            PERIOD
        }
    }
}

/// Whether the last key has been taken from the stand-in, and someone waits for another.
fn is_wanted(terminal: &Terminal, has_pager: bool) -> bool {
    let Ok(stand_in) = terminal.open(OFlags::NONBLOCK) else { return false };
    // Linux lets one process at a time read a terminal. So a read of no bytes fails exactly when
    // another is blocked in one.
    let has_reader = || rustix::io::read(&stand_in, &mut [0_u8; 0]) == Err(Errno::AGAIN);
    !is_readable(&stand_in) && (has_pager || has_reader())
}

/// Whether a process draws on the stand-in while its input is a pipe or the stand-in itself. Such
/// a one may wait in `poll`, which cannot be seen as a read can.
fn has_pager(stand_in: &Path) -> bool {
    procfs::pids().into_iter().any(|pid| {
        let is_no_keyboard =
            |input: &Path| input == stand_in || input.to_string_lossy().starts_with("pipe:");
        procfs::link(pid, "fd/1").is_some_and(|output| output == stand_in)
            && procfs::link(pid, "fd/0").is_some_and(|input| is_no_keyboard(&input))
    })
}
