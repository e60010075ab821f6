//! Runs an installer so that nothing of it is still writing when a restore begins.

use std::io::{self, Read, Seek};
use std::path::PathBuf;
use std::process::{Command, ExitStatus};
use std::thread;
use std::time::{Duration, Instant};

use cuready_os::Group;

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
        // A file, unlike a pipe, need not be read while the command runs.
        let program = PathBuf::from(command.get_program());
        let mut file = cuready_os::file::unnamed().cannot("run", &program)?;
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
        let mut group = Group::spawn(command).cannot("run", &program)?;
        while group.is_running() && self.signals.check().is_ok() {
            thread::sleep(POLL_INTERVAL);
        }
        if group.is_running() {
            group.interrupt();
            let interrupted = Instant::now();
            while group.is_running() && interrupted.elapsed() < GRACE {
                thread::sleep(POLL_INTERVAL);
            }
        }
        group.kill();
        let status = group.child.wait().cannot("wait for", &program)?;
        self.signals.check().map(|()| status)
    }
}
