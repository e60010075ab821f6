//! Questions about open files and pipes.

use std::fs::File;
use std::os::windows::fs::OpenOptionsExt;
use std::os::windows::io::AsRawHandle;
use std::path::{Path, PathBuf};
use std::{io, ptr};

use windows_sys::Win32::Storage::FileSystem::{
    BY_HANDLE_FILE_INFORMATION, FILE_ADD_FILE, FILE_FLAG_BACKUP_SEMANTICS,
    FILE_FLAG_OPEN_REPARSE_POINT, FILE_TYPE_DISK, FILE_WRITE_ATTRIBUTES,
    GetFileInformationByHandle, GetFileType, GetFinalPathNameByHandleW,
};
use windows_sys::Win32::System::Pipes::PeekNamedPipe;

use super::{check, wide_text};
use crate::file::Identity;

/// The longest path that Windows has.
const MAX_PATH: usize = 1 << 15;

/// Opens a file or a folder without the right to read it, which works even while it is in use.
fn open(path: &Path, access: u32, follows_link: bool) -> io::Result<File> {
    let link = if follows_link { 0 } else { FILE_FLAG_OPEN_REPARSE_POINT };
    File::options().access_mode(access).custom_flags(FILE_FLAG_BACKUP_SEMANTICS | link).open(path)
}

pub(crate) fn identity_at(path: &Path, follows_link: bool) -> io::Result<Identity> {
    let (file, mut found) = (open(path, 0, follows_link)?, BY_HANDLE_FILE_INFORMATION::default());
    // SAFETY: the handle is open, and the pointer is to a live value.
    check(unsafe { GetFileInformationByHandle(file.as_raw_handle(), &mut found) })?;
    let index = u64::from(found.nFileIndexHigh) << 32 | u64::from(found.nFileIndexLow);
    Ok((found.dwVolumeSerialNumber.into(), index))
}

/// Opens a file, a folder or a link itself, for setting its times.
pub fn open_for_attributes(path: &Path) -> io::Result<File> {
    open(path, FILE_WRITE_ATTRIBUTES, false)
}

/// Whether this user may make files in a folder.
pub fn may_add_files(folder: &Path) -> bool {
    open(folder, FILE_ADD_FILE, true).is_ok()
}

/// The path of an open file, unless it is a pipe or a device.
pub fn path_of(file: &impl AsRawHandle) -> Option<PathBuf> {
    let (handle, mut path) = (file.as_raw_handle(), vec![0; MAX_PATH]);
    // SAFETY: a handle that is not open only fails the calls, and the buffer has that length.
    let has_path = unsafe {
        GetFileType(handle) == FILE_TYPE_DISK
            && GetFinalPathNameByHandleW(handle, path.as_mut_ptr(), MAX_PATH as u32, 0) != 0
    };
    has_path.then(|| wide_text(&path).into())
}

/// How much can be read from a pipe at once. An empty pipe that is closed gives an error.
pub(crate) fn bytes_in_pipe(pipe: &impl AsRawHandle) -> io::Result<u32> {
    let (mut count, none) = (0, ptr::null_mut());
    // SAFETY: the handle is open, and each pointer is null or to a live integer.
    check(unsafe {
        PeekNamedPipe(pipe.as_raw_handle(), ptr::null_mut(), 0, none, &mut count, none)
    })?;
    Ok(count)
}
