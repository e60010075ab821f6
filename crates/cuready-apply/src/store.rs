//! The hidden folder that holds an environment's lock and its backup.
//!
//! A backup is built as `saving`, counts only while it is named `saved`, and is deleted as
//! `deleting`. A rename is atomic, so a kill leaves either a whole backup or none.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use crate::error::{Context, Error, Result};
use crate::layout::inspect;

/// The store's name in the environment's folder.
pub const FOLDER: &str = ".cuready-undo";
const LOCK: &str = "lock";
const SAVING: &str = "saving";
const SAVED: &str = "saved";
const DELETING: &str = "deleting";

/// The locked store. Dropping it unlocks it, and removes the folder unless that holds a backup.
#[derive(Debug)]
pub struct Store {
    prefix: PathBuf,
    folder: PathBuf,
    lock: File,
}

impl Store {
    pub fn exists(prefix: &Path) -> Result<bool> {
        Ok(inspect(&prefix.join(FOLDER))?.is_some())
    }

    /// Fails with [`Error::InProgress`] if another process has the lock.
    pub fn lock(prefix: &Path) -> Result<Self> {
        let folder = prefix.join(FOLDER);
        let path = folder.join(LOCK);
        // The last holder removes the file and the folder, which can happen between any two steps.
        loop {
            match fs::create_dir(&folder) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                result => result.cannot("create", &folder)?,
            }
            if inspect(&folder)?.is_some_and(|found| !found.is_dir()) {
                return Err(io::Error::from(ErrorKind::NotADirectory)).cannot("use", &folder);
            }
            let lock = match open_locked(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => None,
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    return Err(Error::InProgress { prefix: prefix.into() });
                }
                result => result.cannot("lock", &path)?,
            };
            if let Some(lock) = lock {
                return Ok(Self { prefix: prefix.to_owned(), folder, lock });
            }
        }
    }

    pub fn prefix(&self) -> &Path {
        &self.prefix
    }

    /// Another handle on the lock, which holds it for as long as it is open in any process.
    pub fn share_lock(&self) -> Result<File> {
        self.lock.try_clone().cannot("open", &self.folder.join(LOCK))
    }

    /// Where the whole backup is, if there is one.
    pub fn saved(&self) -> PathBuf {
        self.folder.join(SAVED)
    }

    pub fn has_backup(&self) -> Result<bool> {
        Ok(inspect(&self.saved())?.is_some())
    }

    /// A place for an installer's files, on the environment's file system. It goes with the backup.
    pub fn scratch(&self) -> PathBuf {
        self.saved().join("scratch")
    }

    /// Has `fill` write a backup into an empty folder, and then makes that count.
    pub fn save(&self, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
        self.remove_remains()?;
        let saving = self.folder.join(SAVING);
        // Private, since the files are no longer guarded by the modes of their own folders.
        cuready_os::file::private_folders().create(&saving).cannot("create", &saving)?;
        // The environment can be a project's folder.
        let ignore = saving.join(".gitignore");
        fs::write(&ignore, "*\n").cannot("write", &ignore)?;
        fill(&saving)?;
        sync(&saving)?;
        fs::rename(&saving, self.saved()).cannot("rename", &saving)?;
        sync(&self.folder)?;
        sync(&self.prefix)
    }

    /// Gives up the backup, once the environment's present files would survive a power cut. On Windows
    /// only an administrator could wait for that.
    pub fn discard(&self) -> Result<()> {
        self.remove_remains()?;
        #[cfg(unix)]
        rustix::fs::syncfs(&self.lock).cannot("flush", &self.prefix)?;
        fs::rename(self.saved(), self.folder.join(DELETING)).cannot("rename", &self.saved())?;
        // The rename has settled the matter, so it is too late to report a failure.
        let _ = sync(&self.folder);
        Ok(())
    }

    fn remove_remains(&self) -> Result<()> {
        for path in [SAVING, DELETING].map(|name| self.folder.join(name)) {
            if inspect(&path)?.is_some() {
                fs::remove_dir_all(&path).cannot("remove", &path)?;
            }
        }
        Ok(())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // Whatever stays is tried again by the next process that takes the lock.
        let _ = self.remove_remains();
        let _ = fs::remove_file(self.folder.join(LOCK));
        let _ = fs::remove_dir(&self.folder);
    }
}

/// Opens the file and locks it. `None` if it was removed meanwhile.
#[cfg(unix)]
fn open_locked(path: &Path) -> io::Result<Option<File>> {
    use std::os::unix::fs::MetadataExt;
    let lock = File::options().read(true).append(true).create(true).open(path)?;
    rustix::fs::flock(&lock, rustix::fs::FlockOperation::NonBlockingLockExclusive)?;
    let locked = lock.metadata()?;
    Ok(fs::metadata(path).is_ok_and(|named| named.ino() == locked.ino()).then_some(lock))
}

/// On Windows the lock is a handle that lets nobody else open the file.
#[cfg(windows)]
fn open_locked(path: &Path) -> io::Result<Option<File>> {
    use std::os::windows::fs::OpenOptionsExt;
    const SHARE_DELETE: u32 = 4;
    const SHARING_VIOLATION: i32 = 32;
    match File::options().read(true).append(true).create(true).share_mode(SHARE_DELETE).open(path) {
        Err(error) if error.raw_os_error() == Some(SHARING_VIOLATION) => {
            Err(ErrorKind::WouldBlock.into())
        }
        opened => opened.map(Some),
    }
}

/// Waits until a file, or a folder's list of names, is on the disk.
pub fn sync(path: &Path) -> Result<()> {
    // Windows flushes only a file that is open for writing, and keeps folders in its journal.
    if cfg!(windows) && path.is_dir() {
        return Ok(());
    }
    let opened = File::options().read(true).write(cfg!(windows)).open(path);
    match opened.and_then(|file| file.sync_all()) {
        // Some network file systems cannot do this for a folder.
        Err(error) if error.kind() == ErrorKind::InvalidInput => Ok(()),
        result => result.cannot("flush", path),
    }
}
