//! The file in which the driver logs the errors that it returns.
//!
//! The file lives in cuready's memory, and the driver opens it through `/proc`. So it has no name in any
//! folder, and is gone however cuready ends. A driver that cannot open it, on another node or as
//! another user, silently logs nothing.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{Read, Seek};
use std::os::fd::AsRawFd;
use std::path::PathBuf;

use cuready_log::Log;
use rustix::fs::{MemfdFlags, SealFlags};
use rustix::process::{Resource, getrlimit};

use super::inherited::EnvironmentBlock;
use crate::captured::{CapturedOutput, end_of};

const VARIABLE: &str = "CUDA_LOG_FILE";
const NAME: &str = "the driver's log";
/// Some libraries cause an entry with every call, so only about this much is kept at each end.
const MAX_PART: u64 = 1 << 20;

pub enum DriverLog {
    InMemory {
        file: File,
        first: Vec<u8>,
        latest: Vec<u8>,
    },
    /// The file that the user named in `CUDA_LOG_FILE`, and its length before the program started.
    UserFile(PathBuf, u64),
    Absent,
}

impl DriverLog {
    /// Sets the variable, unless the user has.
    pub fn request(environment: &mut EnvironmentBlock) -> Self {
        if let Some((_, path)) = environment.pairs().find(|(name, _)| name == VARIABLE) {
            let len = fs::metadata(&path).map_or(0, |file| file.len());
            return Self::UserFile(path.into(), len);
        }
        let Some((file, path)) = create() else { return Self::Absent };
        environment.0.push(format!("{VARIABLE}={path}").into_bytes());
        Self::InMemory { file, first: Vec::new(), latest: Vec::new() }
    }

    /// Empties a log that has grown long, keeping its first part and its latest.
    pub fn trim(&mut self) {
        if let Self::InMemory { file, first, latest } = self
            && file.metadata().is_ok_and(|file| file.len() > MAX_PART)
        {
            *(if first.is_empty() { first } else { latest }) = contents(file);
            // The driver appends, so it goes on at the new end.
            let _ = file.set_len(0);
        }
    }

    /// What was logged, if anything.
    pub fn finish(self) -> Vec<Log> {
        let mut logs = match self {
            Self::InMemory { file, first, latest } => {
                // A process that outlives cuready must not be able to fill the memory with entries.
                let _ = rustix::fs::fcntl_add_seals(&file, SealFlags::GROW);
                let rest = contents(&file);
                let read =
                    |name: &str, earlier: &[u8]| Log::read_plain(name, earlier.chain(&*rest));
                match latest.is_empty() {
                    true => vec![read(NAME, &first)],
                    false => vec![Log::read_plain(NAME, &*first), read(&end_of(NAME), &latest)],
                }
            }
            // Opening a pipe would wait for a writer, and `stderr` is read with the other messages.
            Self::UserFile(path, start) if path.is_file() => {
                let parts =
                    File::open(path).map(|file| CapturedOutput::read_from(NAME, &file, start));
                parts.unwrap_or_default().into_iter().map(|part| part.log).collect()
            }
            _ => Vec::new(),
        };
        logs.retain(|log| log.lines > 0);
        logs
    }
}

fn create() -> Option<(File, String)> {
    // The driver's write beyond `ulimit -f` would kill the program.
    if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < 64 * MAX_PART) {
        return None;
    }
    let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
    let memory = rustix::fs::memfd_create("driver-log", flags).ok()?;
    // On another node, or after cuready has exited, its pid can belong to another process. A high,
    // random descriptor number keeps the path from leading to one of that process's files.
    let number = 512 + RandomState::new().hash_one(()) % 500;
    let file = File::from(rustix::io::fcntl_dupfd_cloexec(memory, number as i32).ok()?);
    let pid = fs::read_link("/proc/self").ok()?;
    let path = format!("/proc/{}/fd/{}", pid.display(), file.as_raw_fd());
    Some((file, path))
}

fn contents(mut file: &File) -> Vec<u8> {
    let mut bytes = Vec::new();
    let _ = file.rewind().and_then(|()| file.read_to_end(&mut bytes));
    bytes
}
