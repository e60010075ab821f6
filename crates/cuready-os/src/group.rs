//! A child process that is ended together with all that it has started.

use std::io::{self, Read, Seek, SeekFrom};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

/// A process that is stuck inside a driver cannot be killed, and is left behind after this.
const KILL_GRACE: Duration = Duration::from_millis(500);
const POLL: Duration = Duration::from_micros(500);
/// A program that prints more than this is stopped.
const MAX_OUTPUT: u64 = 64 << 20;

/// A child in a process group of its own, or on Windows in a job object.
pub struct Group {
    /// The process that was started.
    pub child: Child,
    /// Closing it ends its processes, so they do not outlive even a parent that is killed.
    #[cfg(windows)]
    job: crate::windows::Job,
}

impl Group {
    /// Starts the command.
    #[cfg(not(windows))]
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        #[cfg(unix)]
        std::os::unix::process::CommandExt::process_group(command, 0);
        Ok(Self { child: command.spawn()? })
    }

    /// Starts the command.
    #[cfg(windows)]
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        let job = crate::windows::Job::ending_with_us()?;
        Ok(Self { child: job.spawn(command)?, job })
    }

    /// Whether the child still runs. It is not reaped, so that no other process can be given its
    /// group's number before [`Self::kill`].
    pub fn is_running(&mut self) -> bool {
        #[cfg(unix)]
        {
            use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
            let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
            matches!(waitid(WaitId::Pid(Pid::from_child(&self.child)), options), Ok(None))
        }
        #[cfg(not(unix))]
        matches!(self.child.try_wait(), Ok(None))
    }

    /// Passes Ctrl-C on to the group. On Windows the console has sent it there already.
    pub fn interrupt(&self) {
        #[cfg(unix)]
        self.signal(rustix::process::Signal::INT);
    }

    #[cfg(unix)]
    fn signal(&self, signal: rustix::process::Signal) {
        let _ = rustix::process::kill_process_group(
            rustix::process::Pid::from_child(&self.child),
            signal,
        );
    }

    /// Kills every process of the group.
    pub fn kill(&self) {
        #[cfg(unix)]
        self.signal(rustix::process::Signal::KILL);
        #[cfg(windows)]
        self.job.terminate();
    }

    /// Kills the group, and waits for the child until the deadline, or for a moment.
    pub fn end(mut self, deadline: Instant) {
        self.kill();
        let _ = wait_until(&mut self.child, deadline.max(Instant::now() + KILL_GRACE));
    }
}

/// The child's status, or `None` if it still runs at the deadline.
pub fn wait_until(child: &mut Child, deadline: Instant) -> io::Result<Option<ExitStatus>> {
    loop {
        match child.try_wait()? {
            None if Instant::now() < deadline => thread::sleep(POLL),
            status => return Ok(status),
        }
    }
}

/// How a program ended and what it printed, if it ended in time.
pub fn output_within(command: &mut Command, deadline: Instant) -> Option<(ExitStatus, String)> {
    // Unlike a pipe, a file never fills, and a daemon that the program starts cannot hold it open.
    let mut output = crate::file::unnamed().ok()?;
    command.stdin(Stdio::null()).stderr(Stdio::null()).stdout(output.try_clone().ok()?);
    let mut group = Group::spawn(command).ok()?;
    let is_short = || output.metadata().is_ok_and(|file| file.len() <= MAX_OUTPUT);
    let mut status = None;
    while status.is_none() && Instant::now() < deadline && is_short() {
        status = wait_until(&mut group.child, Instant::now() + POLL).ok()?;
    }
    group.end(Instant::now());
    let (status, mut bytes) = (status?, Vec::new());
    output.seek(SeekFrom::Start(0)).ok()?;
    output.take(MAX_OUTPUT).read_to_end(&mut bytes).ok()?;
    Some((status, String::from_utf8_lossy(&bytes).into_owned()))
}

/// The signal that ended a process. Windows has none: there a crash is a status such as `0xC0000005`.
#[cfg_attr(not(unix), allow(unused_variables))]
pub fn signal_of(status: ExitStatus) -> Option<i32> {
    #[cfg(unix)]
    return std::os::unix::process::ExitStatusExt::signal(&status);
    #[cfg(not(unix))]
    None
}
