//! The system calls that have no safe wrapper, or none that takes real-time signals.

#![allow(unsafe_code)]

use std::io;
use std::os::fd::RawFd;
use std::os::unix::process::CommandExt;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;

use rustix::process::Pid;

/// Sends a signal to a process or, given a negative number, to a group.
pub fn kill(target: i32, signal: i32) {
    // SAFETY: `kill` takes two integers, and touches no memory.
    unsafe { libc::kill(target, signal) };
}

/// Sends a signal that carries a value.
pub fn queue(target: Pid, signal: i32, value: u64) {
    let value = libc::sigval { sival_ptr: std::ptr::without_provenance_mut(value as usize) };
    // SAFETY: the value is copied, and never read as a pointer.
    unsafe { libc::sigqueue(target.as_raw_pid(), signal, value) };
}

/// Ignores a signal, or gives it its default action. Returns whether it was ignored before.
pub fn set_ignored(signal: i32, is_ignored: bool) -> bool {
    let action = if is_ignored { libc::SIG_IGN } else { libc::SIG_DFL };
    // SAFETY: neither action is a handler, so no Rust code will run inside a signal handler.
    unsafe { libc::signal(signal, action) == libc::SIG_IGN }
}

/// Delivers a signal to this process now, even if it is blocked.
pub fn raise(signal: i32) {
    // SAFETY: a zeroed set is valid, and each pointer is to a local that outlives the call.
    unsafe {
        let (mut only, mut former) = (std::mem::zeroed(), std::mem::zeroed());
        libc::sigaddset(&mut only, signal);
        libc::pthread_sigmask(libc::SIG_UNBLOCK, &only, &mut former);
        libc::raise(signal);
        libc::pthread_sigmask(libc::SIG_SETMASK, &former, std::ptr::null_mut());
    }
}

/// Whether a descriptor is open, and stays so in a program that this one starts.
pub fn is_inheritable(descriptor: RawFd) -> bool {
    // SAFETY: this only reads the descriptor's flags, and fails for one that is closed.
    unsafe { libc::fcntl(descriptor, libc::F_GETFD) == 0 }
}

/// Closes a descriptor that no Rust value owns, or whose owner will never be dropped.
///
/// # Safety
/// Nothing in this process may use or close the descriptor afterwards.
pub unsafe fn close(descriptor: RawFd) {
    // SAFETY: the caller guarantees that the descriptor is not used again.
    unsafe { libc::close(descriptor) };
}

/// Runs `work` in a copy of this process, which then exits without running any destructor.
///
/// # Safety
/// `work` must take no lock that another thread may hold now. It may allocate, since the C
/// library keeps its allocator usable across a fork.
pub unsafe fn fork(work: impl FnOnce()) -> io::Result<Pid> {
    // SAFETY: the caller guarantees that `work` takes no lock, and the child never returns into the caller.
    unsafe {
        match libc::fork() {
            0 => libc::_exit(panic::catch_unwind(AssertUnwindSafe(work)).is_err().into()),
            pid => Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error),
        }
    }
}

/// Makes the command's new process run `work` instead of `Command`'s own `exec`. `work` returns only
/// if it fails.
///
/// # Safety
/// `work` runs after a fork, so it must take no lock that another thread may hold. It may allocate.
pub unsafe fn start_with(
    command: &mut Command,
    mut work: impl FnMut() -> io::Error + Send + Sync + 'static,
) {
    // SAFETY: the caller guarantees that `work` takes no lock.
    unsafe { command.pre_exec(move || Err(work())) };
}
