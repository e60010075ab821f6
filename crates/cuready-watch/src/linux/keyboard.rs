//! Forwards key presses to a program that reads them from its output's terminal.
//!
//! A pager's input is the text that it shows, so it reads the keyboard through standard error,
//! which under cuready is the stand-in terminal. A key that has been taken from the real terminal
//! cannot be put back, so a key is moved only if a process is seen to wait for one on the stand-in.

use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;

use super::procfs;
use super::terminal::{Terminal, is_readable};

/// How often to check the stand-in's modes, and whether a key is still unread.
const PERIOD: Duration = Duration::from_millis(25);
/// How soon to check again after a key, since the rest of an escape sequence may follow.
const PERIOD_AFTER_KEY: Duration = Duration::from_millis(1);
/// A program that reads single keys from the real terminal takes each within this time. A key that
/// waits longer may be meant for a pager.
const UNREAD_KEY_TIMEOUT: Duration = Duration::from_millis(150);

pub struct Keyboard {
    /// The real terminal, opened anew so that a read need not block.
    real: Option<OwnedFd>,
    /// When the real terminal was first seen to hold an unread key.
    waiting_since: Option<Instant>,
    /// The cached answer of [`has_pager`]. It is cleared when the stand-in goes back to whole lines.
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

    /// The descriptor to poll for the next key; `None` while a key is already waiting.
    pub fn next_key(&self) -> Option<&OwnedFd> {
        self.real.as_ref().filter(|_| self.waiting_since.is_none())
    }

    /// Copies the stand-in's modes to the real terminal, and moves one key the other way if a process
    /// waits for it. Returns how soon to call this again.
    pub fn forward_key(&mut self, terminal: &Terminal) -> Duration {
        terminal.copy_modes();
        let wants_keys = terminal.wants_keys();
        self.has_pager = self.has_pager.filter(|_| wants_keys);
        let Some(real) = self.real.as_ref().filter(|real| is_readable(real)) else {
            self.waiting_since = None;
            return PERIOD;
        };
        let since = *self.waiting_since.get_or_insert_with(Instant::now);
        if wants_keys && self.has_pager.is_none() && since.elapsed() > UNREAD_KEY_TIMEOUT {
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
            PERIOD_AFTER_KEY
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
/// a process may wait in `poll`, which [`is_wanted`] cannot detect as it detects a blocked read.
fn has_pager(stand_in: &Path) -> bool {
    procfs::pids().into_iter().any(|pid| {
        let is_no_keyboard =
            |input: &Path| input == stand_in || input.to_string_lossy().starts_with("pipe:");
        procfs::link(pid, "fd/1").is_some_and(|output| output == stand_in)
            && procfs::link(pid, "fd/0").is_some_and(|input| is_no_keyboard(&input))
    })
}
