//! The folder for files that a restore takes out of the environment and does not dare to delete.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use super::attributes::symlink;

/// The start of the folder's name.
pub const NAME: &str = "cuready-set-aside-";

pub struct SetAside {
    /// The same for every attempt to restore one backup.
    folder: PathBuf,
    /// A new folder in that for this attempt, so that no earlier file is overwritten.
    attempt: PathBuf,
}

impl SetAside {
    /// Nothing is created until a file is set aside.
    pub fn new(prefix: &Path, saved_at: SystemTime) -> Self {
        let seconds = saved_at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
        let folder = prefix.join(format!("{NAME}{seconds}"));
        let mut attempts = (1..=u32::MAX).map(|number| folder.join(number.to_string()));
        let attempt = attempts.find(|attempt| !attempt.exists()).unwrap_or_default();
        Self { folder, attempt }
    }

    /// The folder, if this attempt or an earlier one has put something there.
    pub fn folder(self) -> Option<PathBuf> {
        self.folder.exists().then_some(self.folder)
    }

    /// The path at which to keep a file. Its folder is made.
    pub fn place_for(&self, relative: &Path) -> io::Result<PathBuf> {
        let path = self.attempt.join(relative);
        let folder = path.parent().unwrap_or(&self.attempt);
        cuready_os::file::private_folders().recursive(true).create(folder)?;
        Ok(path)
    }

    /// Moves a file or a symbolic link here.
    pub fn take(&self, path: &Path, relative: &Path) -> io::Result<()> {
        let place = self.place_for(relative)?;
        match fs::rename(path, &place) {
            Err(error) if error.kind() == ErrorKind::CrossesDevices => {
                if path.is_symlink() {
                    symlink(fs::read_link(path)?, &place)?;
                } else {
                    fs::copy(path, &place)?;
                    fs::File::options().read(true).write(cfg!(windows)).open(&place)?.sync_all()?;
                }
                fs::remove_file(path)
            }
            result => result,
        }
    }
}
