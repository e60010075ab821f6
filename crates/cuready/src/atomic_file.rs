//! Files that appear whole or not at all.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

const PREFIX: &str = ".cuready";

/// A file that is being written. If the file system allows, it has no name until it is
/// committed, so that a process that is killed leaves nothing behind.
pub struct AtomicFile {
    file: File,
    name: Option<TempPath>,
    path: PathBuf,
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// Removes the temporary file's name, which means nothing to the user, from an error of `tempfile`.
fn without_path(error: io::Error) -> io::Error {
    let message = error.to_string();
    io::Error::new(error.kind(), message.split(" at path ").next().unwrap_or_default())
}

impl AtomicFile {
    /// The umask applies to `mode`, which means nothing on Windows.
    #[cfg_attr(windows, allow(unused_variables))]
    pub fn create(path: &Path, mode: u32) -> io::Result<Self> {
        // Renaming over a link would replace the link.
        let (path, mode) = (path.canonicalize().unwrap_or_else(|_| path.to_owned()), mode & 0o777);
        let mut builder = tempfile::Builder::new();
        #[cfg(unix)]
        match unnamed::create(folder_of(&path), mode) {
            Some(file) => return Ok(Self { file, name: None, path }),
            None => builder.permissions(std::os::unix::fs::PermissionsExt::from_mode(mode)),
        };
        let (file, name) = builder
            .prefix(PREFIX)
            .tempfile_in(folder_of(&path))
            .map_err(without_path)?
            .into_parts();
        Ok(Self { file, name: Some(name), path })
    }

    pub fn file(&self) -> &File {
        &self.file
    }

    /// Gives the file its path, replacing any file that is there.
    pub fn commit(self) -> io::Result<()> {
        self.file.sync_all()?;
        let name = match self.name {
            Some(name) => name,
            #[cfg(unix)]
            None => tempfile::Builder::new()
                .prefix(PREFIX)
                .make_in(folder_of(&self.path), |name| unnamed::link(&self.file, name))
                .map_err(without_path)?
                .into_temp_path(),
            #[cfg(windows)]
            None => unreachable!("every file has a name on Windows"),
        };
        name.persist(&self.path).map_err(|error| error.error)
    }
}

#[cfg(unix)]
mod unnamed {
    use std::os::fd::AsRawFd;

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    use super::{File, Path, PathBuf, io};

    fn descriptor_path(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    /// `None` if the file could not be given a name later.
    pub fn create(folder: &Path, mode: u32) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(mode)).ok()?);
        descriptor_path(&file).exists().then_some(file)
    }

    pub fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, descriptor_path(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}
