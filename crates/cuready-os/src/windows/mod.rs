//! The calls of Windows that Rust's standard library lacks, behind safe functions.

#![allow(unsafe_code)]

mod console;
mod devices;
pub mod files;
mod job;
mod process;

use std::ffi::OsString;
use std::io;
use std::os::windows::ffi::OsStringExt;
use std::os::windows::io::{FromRawHandle, OwnedHandle};

use windows_sys::Win32::Foundation::{HANDLE, INVALID_HANDLE_VALUE};

pub use self::console::{ConsoleMark, leave_ctrl_c_to_children};
pub use self::devices::{PciDevice, pci_devices};
pub use self::job::Job;
pub use self::process::{file_at, loaded_files, prepare_to_load_driver};

/// The error of a call that returns 0 when it fails.
fn check(result: i32) -> io::Result<()> {
    if result == 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// # Safety
/// The handle must be the result of the last call, and belong to nothing else.
unsafe fn owned(handle: HANDLE) -> io::Result<OwnedHandle> {
    check((!handle.is_null() && handle != INVALID_HANDLE_VALUE).into())?;
    // SAFETY: the handle is valid, and the caller gives it away.
    Ok(unsafe { OwnedHandle::from_raw_handle(handle) })
}

/// The text before the first NUL.
fn wide_text(buffer: &[u16]) -> OsString {
    OsString::from_wide(buffer.split(|unit| *unit == 0).next().unwrap_or_default())
}
