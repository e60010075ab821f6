//! Turns the signals that would end this process into a request to stop.
//!
//! Handlers are used, and not a mask, because any of the process's threads may get a signal.

use std::io;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use signal_hook::consts::TERM_SIGNALS;
use signal_hook::flag;

use crate::{Error, Result};

/// A closed terminal, or on Windows Ctrl-Break or a closed console.
#[cfg(unix)]
const HANG_UP: i32 = signal_hook::consts::SIGHUP;
#[cfg(windows)]
const HANG_UP: i32 = signal_hook::consts::SIGBREAK;

/// Set once, and kept: `signal_hook` cannot take a handler away, only have it act as the default.
static HANDLERS: Mutex<Option<Handlers>> = Mutex::new(None);

struct Handlers {
    guards: usize,
    /// Whether the signals end the process, as they do without handlers.
    are_fatal: Arc<AtomicBool>,
    /// The last signal, or 0.
    received: Arc<AtomicUsize>,
}

impl Handlers {
    fn install() -> io::Result<Self> {
        let are_fatal = Arc::new(AtomicBool::new(true));
        let received = Arc::default();
        let status = (!cfg!(windows)).then(|| std::fs::read_to_string("/proc/self/status").ok());
        let status = status.flatten().unwrap_or_default();
        // An ignored signal stays ignored, as SIGHUP is under `nohup`.
        let signals = TERM_SIGNALS.iter().copied().chain([HANG_UP]);
        for signal in signals.filter(|signal| !is_listed(&status, "SigIgn:", *signal)) {
            // A handler that is there already is still called and decides.
            if cfg!(windows) {
                // `signal_hook` knows no default for Ctrl-Break. The C runtime's is this status.
                flag::register_conditional_shutdown(signal, 3, Arc::clone(&are_fatal))?;
            } else if !is_listed(&status, "SigCgt:", signal) {
                flag::register_conditional_default(signal, Arc::clone(&are_fatal))?;
            }
            flag::register_usize(signal, Arc::clone(&received), signal as usize)?;
        }
        Ok(Self { guards: 0, are_fatal, received })
    }
}

/// Whether the signal is in one of the masks of `/proc/self/status`.
fn is_listed(status: &str, field: &str, signal: i32) -> bool {
    let mask = status.lines().find_map(|line| line.strip_prefix(field));
    let mask = mask.and_then(|digits| u64::from_str_radix(digits.trim(), 16).ok());
    mask.is_some_and(|mask| (mask >> (signal - 1)) & 1 == 1)
}

fn handlers() -> MutexGuard<'static, Option<Handlers>> {
    HANDLERS.lock().unwrap_or_else(PoisonError::into_inner)
}

/// While this lives, SIGHUP, SIGINT, SIGQUIT and SIGTERM are only noted.
#[derive(Debug)]
pub struct SignalGuard {
    received: Arc<AtomicUsize>,
}

impl SignalGuard {
    pub fn new() -> Result<Self> {
        let mut slot = handlers();
        let installed = slot.take().map_or_else(Handlers::install, Ok).map_err(Error::Signals)?;
        let handlers = slot.insert(installed);
        if handlers.guards == 0 {
            handlers.received.store(0, Ordering::SeqCst);
            handlers.are_fatal.store(false, Ordering::SeqCst);
        }
        handlers.guards += 1;
        Ok(Self { received: Arc::clone(&handlers.received) })
    }

    /// Fails once a signal has come.
    pub fn check(&self) -> Result<()> {
        match self.received.load(Ordering::SeqCst) {
            0 => Ok(()),
            signal => Err(Error::Stopped { signal: signal as i32 }),
        }
    }
}

impl Drop for SignalGuard {
    fn drop(&mut self) {
        if let Some(handlers) = handlers().as_mut() {
            handlers.guards -= 1;
            handlers.are_fatal.store(handlers.guards == 0, Ordering::SeqCst);
        }
    }
}
