//! Notices a fork without a system call, which in a sandbox can cost as much as a launch.

use std::sync::atomic::{AtomicBool, Ordering};

static HAS_FORKED: AtomicBool = AtomicBool::new(false);

/// Makes [`has_forked`] true in each child that is forked from now on.
pub fn watch_forks() {
    extern "C" fn in_child() {
        HAS_FORKED.store(true, Ordering::Relaxed);
    }
    // SAFETY: the handler only stores to an atomic, which is safe after a fork.
    if unsafe { libc::pthread_atfork(None, None, Some(in_child)) } != 0 {
        in_child();
    }
}

/// Whether this process may have been forked from one that called [`watch_forks`].
pub fn has_forked() -> bool {
    HAS_FORKED.load(Ordering::Relaxed)
}
