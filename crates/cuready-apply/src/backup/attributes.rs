//! The owners, modes and times of files.

use std::fs::{self, Metadata};
use std::io::{self, ErrorKind};
use std::path::Path;

use cuready_os::file::mode;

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
    set_mode(folder, mode(&fs::metadata(folder)?) | 0o700)
}

/// Sets what differs of the owner, the mode and the time. Only root can give a file away, and only
/// its owner can set the others, so a refusal is no error.
pub fn set_attributes(path: &Path, entry: &Entry) -> io::Result<()> {
    let if_permitted = |result: io::Result<()>| match result {
        Err(error) if error.kind() == ErrorKind::PermissionDenied => Ok(()),
        result => result,
    };
    let found = fs::symlink_metadata(path)?;
    if owner(&found) != entry.owner {
        set_owner(path, entry.owner);
    }
    if !found.is_symlink() && mode(&found) != entry.mode {
        if_permitted(set_mode(path, entry.mode))?;
    }
    if !entry.has_time_of(&found) {
        if_permitted(set_modified(path, entry.modified))?;
    }
    Ok(())
}

#[cfg(unix)]
pub use self::linux::*;
#[cfg(windows)]
pub use self::windows::*;

#[cfg(unix)]
mod linux {
    pub use std::os::unix::fs::symlink;
    use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};

    use rustix::fs::{AtFlags, CWD, Timespec, Timestamps, UTIME_OMIT, utimensat};

    use super::{Metadata, Path, fs, io};

    pub fn owner(file: &Metadata) -> (u32, u32) {
        (file.uid(), file.gid())
    }

    pub fn modified(file: &Metadata) -> (i64, i64) {
        (file.mtime(), file.mtime_nsec())
    }

    pub fn set_owner(path: &Path, (user, group): (u32, u32)) {
        let _ = lchown(path, Some(user), Some(group)).or_else(|_| lchown(path, None, Some(group)));
    }

    pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        fs::set_permissions(path, fs::Permissions::from_mode(mode))
    }

    pub fn set_modified(path: &Path, (tv_sec, tv_nsec): (i64, i64)) -> io::Result<()> {
        let last_access = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
        let times = Timestamps { last_access, last_modification: Timespec { tv_sec, tv_nsec } };
        Ok(utimensat(CWD, path, &times, AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

/// A file that comes back as a link keeps its access list. A copy gets that of its folder, as it
/// did from its installer.
#[cfg(windows)]
mod windows {
    use std::os::windows::fs::{symlink_dir, symlink_file};
    use std::time::{Duration, UNIX_EPOCH};

    use super::{Metadata, Path, fs, io};

    pub fn symlink(target: impl AsRef<Path>, path: impl AsRef<Path>) -> io::Result<()> {
        let is_folder = path.as_ref().with_file_name("").join(&target).is_dir();
        if is_folder { symlink_dir(target, path) } else { symlink_file(target, path) }
    }

    pub fn owner(_: &Metadata) -> (u32, u32) {
        (0, 0)
    }

    pub fn modified(file: &Metadata) -> (i64, i64) {
        let time = file.modified().ok().and_then(|time| time.duration_since(UNIX_EPOCH).ok());
        time.map_or((0, 0), |time| (time.as_secs().cast_signed(), time.subsec_nanos().into()))
    }

    pub fn set_owner(_: &Path, _: (u32, u32)) {}

    pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
        let mut permissions = fs::metadata(path)?.permissions();
        permissions.set_readonly(mode & 0o200 == 0);
        fs::set_permissions(path, permissions)
    }

    pub fn set_modified(path: &Path, (seconds, nanoseconds): (i64, i64)) -> io::Result<()> {
        let time = UNIX_EPOCH + Duration::new(seconds.unsigned_abs(), nanoseconds as u32);
        cuready_os::windows::files::open_for_attributes(path)?.set_modified(time)
    }
}
