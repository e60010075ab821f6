//! Files: reading at an offset, telling two apart, and opening one without waiting.

use std::fs::{DirBuilder, File, Metadata};
use std::io;
#[cfg(unix)]
pub use std::os::unix::fs::FileExt;
#[cfg(unix)]
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::Path;

/// The file that is always empty.
pub const NULL_DEVICE: &str = if cfg!(windows) { "nul" } else { "/dev/null" };

/// The methods of the trait that has this name on Unix.
#[cfg(not(unix))]
pub trait FileExt {
    /// Reads some bytes at an offset. Unlike the other methods, this moves the file's cursor.
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize>;
    /// Fills the buffer from an offset.
    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    /// Writes all the bytes at an offset. No other thread may use the file meanwhile.
    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
}

#[cfg(not(unix))]
impl FileExt for File {
    #[cfg(windows)]
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        std::os::windows::fs::FileExt::seek_read(self, buffer, offset)
    }

    #[cfg(not(windows))]
    fn read_at(&self, _: &mut [u8], _: u64) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn read_exact_at(&self, buffer: &mut [u8], mut offset: u64) -> io::Result<()> {
        keeping_cursor(self, |file| {
            let mut done = 0;
            while done < buffer.len() {
                let len = file.read_at(&mut buffer[done..], offset)?;
                if len == 0 {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                (done, offset) = (done + len, offset + len as u64);
            }
            Ok(())
        })
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        use io::{Seek, Write};
        keeping_cursor(self, |mut file| {
            file.seek(io::SeekFrom::Start(offset)).and_then(|_| file.write_all(bytes))
        })
    }
}

#[cfg(not(unix))]
fn keeping_cursor(mut file: &File, work: impl FnOnce(&File) -> io::Result<()>) -> io::Result<()> {
    use io::Seek;
    let cursor = file.stream_position()?;
    work(file).and(file.seek(io::SeekFrom::Start(cursor)).map(drop))
}

/// Opens a file for reading. A named pipe that has no writer reads as empty, where it would block.
pub fn open_without_waiting(path: &Path) -> io::Result<File> {
    #[cfg(unix)]
    {
        use rustix::fs::{Mode, OFlags};
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        Ok(rustix::fs::open(path, flags, Mode::empty())?.into())
    }
    #[cfg(not(unix))]
    File::open(path)
}

/// A file that has no name, and is gone once it is closed.
pub fn unnamed() -> io::Result<File> {
    #[cfg(unix)]
    return Ok(rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC)?.into());
    #[cfg(windows)]
    return tempfile::tempfile();
    #[cfg(not(any(unix, windows)))]
    Err(io::ErrorKind::Unsupported.into())
}

/// What all hard links to one file share. A reboot or a copy can change it.
pub type Identity = (u64, u64);

/// The identity of the file at a path, given its metadata.
#[cfg(unix)]
pub fn identity(_: &Path, metadata: &Metadata) -> io::Result<Identity> {
    Ok((metadata.dev(), metadata.ino()))
}

/// The identity of the file at a path, given its metadata.
#[cfg(windows)]
pub fn identity(path: &Path, metadata: &Metadata) -> io::Result<Identity> {
    crate::windows::files::identity_at(path, !metadata.is_symlink())
}

/// A file's permission bits. Windows has only one, which stands for the owner's right to write.
pub fn mode(metadata: &Metadata) -> u32 {
    #[cfg(unix)]
    return metadata.mode() & 0o7777;
    #[cfg(not(unix))]
    if metadata.permissions().readonly() { 0o555 } else { 0o755 }
}

/// Makes folders that only this user can read. On Windows they get the rights of their parent.
pub fn private_folders() -> DirBuilder {
    #[cfg_attr(not(unix), allow(unused_mut))]
    let mut builder = DirBuilder::new();
    #[cfg(unix)]
    builder.mode(0o700);
    builder
}

/// Another handle on a standard stream, as a file.
#[cfg(unix)]
pub fn of_stream(stream: impl std::os::fd::AsFd) -> io::Result<File> {
    Ok(stream.as_fd().try_clone_to_owned()?.into())
}

/// Another handle on a standard stream, as a file.
#[cfg(windows)]
pub fn of_stream(stream: impl std::os::windows::io::AsHandle) -> io::Result<File> {
    Ok(stream.as_handle().try_clone_to_owned()?.into())
}
