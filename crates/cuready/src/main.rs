//! The `cuready` command.
//!
//! On Linux, Rust's usual start-up ignores SIGPIPE and opens the standard streams that were closed,
//! before `main` can see how they were. `cuready run` must hand both on unchanged, so there this is C's `main`.

#![cfg_attr(unix, no_main)]

use std::ffi::OsString;

/// # Safety
/// `words` must point to `count` C strings, which the C library guarantees.
#[cfg(unix)]
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
unsafe extern "C" fn main(count: std::ffi::c_int, words: *const *const std::ffi::c_char) -> ! {
    use std::ffi::{CStr, OsStr};
    use std::os::unix::ffi::OsStrExt;
    // SAFETY: the index is below `count`.
    let word = |index| unsafe { CStr::from_ptr(*words.add(index)) }.to_bytes();
    run((0..count as usize).map(|index| OsStr::from_bytes(word(index)).into()).collect())
}

#[cfg(windows)]
fn main() {
    run(std::env::args_os().collect())
}

fn run(args: Vec<OsString>) -> ! {
    // Unlike a return from C's `main`, this flushes Rust's standard output.
    std::process::exit(cuready::run(args).into())
}
