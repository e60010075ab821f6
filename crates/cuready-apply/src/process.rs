//! Runs an installer so that nothing of it is still writing when a restore begins.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use rustix::fs::{MemfdFlags, memfd_create};
use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use crate::error::{Context, Result};
use crate::signals::SignalGuard;
use crate::store::Store;

const POLL_INTERVAL: Duration = Duration::from_millis(10);
/// How long an interrupted installer has to remove its downloads and unlock its cache.
const GRACE: Duration = Duration::from_secs(5);

/// Runs commands to their end, or until a signal asks this process to stop.
pub struct Runner<'a> {
    pub store: &'a Store,
    pub signals: &'a SignalGuard,
}

impl Runner<'_> {
    /// Runs a command whose output is for the user.
    pub fn run(&self, command: &mut Command) -> Result<ExitStatus> {
        self.wait_for(command.stdout(io::stderr()))
    }

    /// Runs a command, and returns its standard output.
    pub fn output(&self, command: &mut Command) -> Result<(ExitStatus, String)> {
        // A file in memory, unlike a pipe, need not be read while the command runs.
        let program = PathBuf::from(command.get_program());
        let memory = memfd_create("output", MemfdFlags::CLOEXEC).cannot("run", &program)?;
        let mut file = File::from(memory);
        let status = self.wait_for(command.stdout(file.try_clone().cannot("run", &program)?))?;
        let mut bytes = Vec::new();
        file.rewind().and_then(|()| file.read_to_end(&mut bytes)).cannot("run", &program)?;
        Ok((status, String::from_utf8_lossy(&bytes).into_owned()))
    }

    fn wait_for(&self, command: &mut Command) -> Result<ExitStatus> {
        self.signals.check()?;
        let program = PathBuf::from(command.get_program());
        tracing::debug!(?program, "running the installer");
        // The lock, an empty file, is its standard input. So it cannot wait for an answer, and if
        // this process is killed, the environment stays locked for as long as the installer runs.
        command.stdin(self.store.share_lock()?);
        // A group of its own lets its helpers be stopped with it.
        let mut child = command.process_group(0).spawn().cannot("run", &program)?;
        let group = Pid::from_child(&child);
        while is_running(group) && self.signals.check().is_ok() {
            thread::sleep(POLL_INTERVAL);
        }
        if is_running(group) {
            let _ = kill_process_group(group, Signal::INT);
            let interrupted = Instant::now();
            while is_running(group) && interrupted.elapsed() < GRACE {
                thread::sleep(POLL_INTERVAL);
            }
        }
        let _ = kill_process_group(group, Signal::KILL);
        let status = child.wait().cannot("wait for", &program)?;
        self.signals.check().map(|()| status)
    }
}

/// The child is not reaped, so that no other process can be given its group's number meanwhile.
fn is_running(child: Pid) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
    matches!(waitid(WaitId::Pid(child), options), Ok(None))
}
