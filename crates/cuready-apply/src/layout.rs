//! Where things are in an environment.

use std::fs::{self, Metadata};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use cuready_os::python;
pub use cuready_os::python::site_packages;

use crate::error::{Context, Result};

/// The folder of the environment that `python` is in, with its links resolved. The interpreter
/// itself is not followed, since in a virtual environment it is a link to the system's. Nor need it
/// exist, since a killed conda may have removed it.
pub fn prefix_of(python: &Path) -> Option<PathBuf> {
    let path = std::path::absolute(python).ok()?;
    let prefix = match path.is_dir() {
        true => path,
        false => python::prefix_of_program(&path)?.to_owned(),
    };
    let is_private = |prefix: &PathBuf| is_venv(prefix) || is_conda(prefix) || is_portable(prefix);
    prefix.canonicalize().ok().filter(is_private)
}

fn is_portable(prefix: &Path) -> bool {
    python::portable_path_file(prefix).is_some()
}

#[cfg(unix)]
pub fn is_writable(folder: &Path) -> bool {
    rustix::fs::access(folder, rustix::fs::Access::WRITE_OK).is_ok()
}

#[cfg(windows)]
pub fn is_writable(folder: &Path) -> bool {
    cuready_os::windows::files::may_add_files(folder)
}

pub fn is_venv(prefix: &Path) -> bool {
    prefix.join("pyvenv.cfg").is_file()
}

pub fn is_conda(prefix: &Path) -> bool {
    prefix.join("conda-meta").is_dir()
}

pub fn is_made_by_uv(prefix: &Path) -> bool {
    python::venv_setting(prefix, "uv").is_some()
}

/// The paths in a folder, sorted.
pub fn children(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = fs::read_dir(folder).cannot("read", folder)?;
    let paths = entries.map(|entry| entry.map(|entry| entry.path()).cannot("read", folder));
    let mut paths = paths.collect::<Result<Vec<_>>>()?;
    paths.sort_by(|left, right| left.as_os_str().cmp(right.as_os_str()));
    Ok(paths)
}

/// What is at the path, without following a link there. Only absence gives `None`: an error that
/// was taken for absence could lead to a file not being saved.
pub fn inspect(path: &Path) -> Result<Option<Metadata>> {
    match fs::symlink_metadata(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            Ok(None)
        }
        result => result.map(Some).cannot("read", path),
    }
}

/// The last part of a path, or nothing if that is not UTF-8.
pub fn name_of(path: &Path) -> &str {
    path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
}
