//! The owners, modes and times of files.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::path::Path;

use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT, utimensat};

use super::manifest::Entry;

/// Adds or removes `path`, even if the user has made its folder read-only.
pub fn in_writable_folder(path: &Path, change: impl Fn() -> io::Result<()>) -> io::Result<()> {
    match (change(), path.parent()) {
        (Err(error), Some(folder)) if error.kind() == ErrorKind::PermissionDenied => {
            make_accessible(folder).map_err(|_| error).and_then(|()| change())
        }
        (result, _) => result,
    }
}

pub fn make_accessible(folder: &Path) -> io::Result<()> {
    fs::set_permissions(folder, Permissions::from_mode(fs::metadata(folder)?.mode() | 0o700))
}

/// Sets what differs of the owner, the mode and the time. Only root can give a file away, and only
/// its owner can set the others, so a refusal is no error.
pub fn set_attributes(path: &Path, entry: &Entry) -> io::Result<()> {
    let if_permitted = |result: io::Result<()>| match result {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        result => result,
    };
    let found = fs::symlink_metadata(path)?;
    let (user, group) = entry.owner;
    if (found.uid(), found.gid()) != entry.owner {
        let _ = lchown(path, Some(user), Some(group)).or_else(|_| lchown(path, None, Some(group)));
    }
    if !found.is_symlink() && found.mode() & 0o7777 != entry.mode {
        if_permitted(fs::set_permissions(path, Permissions::from_mode(entry.mode)))?;
    }
    if !entry.has_time_of(&found) {
        let times = Timestamps {
            last_access: Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT },
            last_modification: Timespec { tv_sec: entry.modified.0, tv_nsec: entry.modified.1 },
        };
        if_permitted(utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW).map_err(Into::into))?;
    }
    Ok(())
}
