//! Reads and writes snapshot files.

mod redact;

use std::io::{self, Read, Write};
use std::path::Path;

use cuready_model::snapshot_file::{MAX_LEN, SnapshotFile};

pub use self::redact::{is_known_variable, redacted};
use crate::atomic_file::AtomicFile;
use crate::error::{Error, Result};
use crate::report::to_json;
use crate::{network, verbose};

/// Reads a file, or standard input for `-`.
pub fn read(path: &Path) -> Result<SnapshotFile> {
    network::require_local(path)?;
    let bytes = contents(path).map_err(Error::in_file(path))?;
    if bytes.len() as u64 > MAX_LEN {
        return Err(Error::HugeSnapshot(path.to_owned()));
    }
    // A Windows editor or PowerShell may have added a byte order mark, or saved it as UTF-16.
    let file = SnapshotFile::parse(&encoding_rs::UTF_8.decode(&bytes).0)
        .map_err(|source| Error::Snapshot { path: path.to_owned(), source })?;
    verbose::show_variables(&file.host.passive);
    Ok(file)
}

/// At most one byte more than [`MAX_LEN`].
fn contents(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if path == Path::new("-") {
        io::stdin().take(MAX_LEN + 1).read_to_end(&mut bytes)?;
    } else {
        let file = cuready_os::file::open_without_waiting(path)?;
        // A pipe that does have a writer is then read to its end.
        #[cfg(unix)]
        rustix::fs::fcntl_setfl(&file, rustix::fs::OFlags::empty())?;
        file.take(MAX_LEN + 1).read_to_end(&mut bytes)?;
    }
    Ok(bytes)
}

/// The file appears whole or not at all.
pub fn write(file: &SnapshotFile, path: &Path) -> Result<()> {
    let write = || {
        let json = to_json(file);
        // Renaming over /dev/stdout would replace the device.
        if path.metadata().is_ok_and(|old| !old.is_file()) {
            return std::fs::write(path, json);
        }
        let new = AtomicFile::create(
            path,
            path.metadata().map_or(0o666, |old| cuready_os::file::mode(&old)),
        )?;
        new.file().write_all(json.as_bytes())?;
        new.commit()
    };
    write().map_err(Error::writing(path))
}
