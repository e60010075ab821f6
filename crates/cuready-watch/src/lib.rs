//! Runs a command as if it had been started directly, and notes what it prints, what the driver
//! logs and which files its processes load. No code is put into it, and nothing is decided.
//!
//! `docs/run.md` lists the few things by which a program can tell that it is watched.

mod descendants;
mod destination;
mod driver_log;
mod inherited;
mod job;
mod keyboard;
mod output;
mod printed;
mod process;
mod procfs;
mod relay;
mod shell;
mod signals;
mod sys;
mod terminal;
mod witness;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::ExitStatus;
use std::time::Duration;

use cuready_log::Log;
use nix::sys::signal::SigSet;
use rustix::event::PollFd;
use rustix::process::{Signal, set_parent_process_death_signal};

use crate::descendants::Descendants;
use crate::driver_log::DriverLog;
pub use crate::inherited::Inherited;
use crate::job::Job;
pub use crate::job::end_like;
use crate::output::Outputs;
pub use crate::printed::Printed;
pub use crate::process::{Process, Processes, Suspicion};
use crate::signals::Signals;

/// The errors of a start for which there were too few processes, descriptors or bytes of memory.
const SHORTAGES: [i32; 4] = [libc::EAGAIN, libc::EMFILE, libc::ENFILE, libc::ENOMEM];

/// What a command did.
#[derive(Default)]
pub struct Watched {
    /// How it ended.
    pub status: ExitStatus,
    /// What it printed.
    pub outputs: Vec<Printed>,
    /// What the driver logged in its processes. A long log comes as its start and its end.
    pub driver_logs: Vec<Log>,
    /// Its processes.
    pub processes: Processes,
}

/// Why a command was not watched to its end.
pub enum Error {
    /// The program could not be started.
    Start(io::Error),
    /// Something that watching needs could not be had, so the program has not been started.
    Watch(io::Error),
    /// The program was started, but its end could not be waited for.
    Wait(io::Error),
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        Self::Watch(error)
    }
}

/// Runs a program with its arguments. It must be called before this process has other threads.
pub fn watch(command: &[OsString], inherited: &Inherited) -> Result<Watched, Error> {
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut environment = inherited::environment();
    // Before the program starts, since it may rewrite or remove its own script.
    let named = shell::launches(&words, &environment);
    let mut signals = Signals::block(command.len())?;
    let mut driver_log = DriverLog::request(&mut environment);
    let forget_earlier = signals.forget_earlier()?;
    let mut start = inherited.command(command, environment, signals.former_mask(), move || {
        // SIGKILL is the one fatal signal that cannot be passed on.
        let _ = set_parent_process_death_signal(Some(Signal::KILL));
        forget_earlier();
    })?;
    let outputs = Outputs::open(&mut start, inherited, shell::is_interactive(&words))?;
    let others = procfs::pids();
    let handed_down = inherited::handed_down_descriptors();

    let child = match start.spawn() {
        Ok(child) => child,
        Err(error) if error.raw_os_error().is_some_and(|code| SHORTAGES.contains(&code)) => {
            // The relays would take the end of their input for the program's, and close our output.
            std::mem::forget(start);
            return Err(Error::Watch(error));
        }
        Err(error) => return Err(Error::Start(error)),
    };
    drop(start);
    inherited::release(&handed_down);
    let job = Job::of(&child);
    outputs.started(job.pid);
    let descendants = Descendants::follow(job.pid, others);

    let status =
        job.wait(&mut signals, || outputs.resize(), || driver_log.trim()).map_err(Error::Wait)?;
    drop(signals);
    let processes = Processes::new(descendants.finish(), named);
    Ok(Watched { status, outputs: outputs.finish(), driver_logs: driver_log.finish(), processes })
}

/// Replaces this process with the program, which needs no further process, thread or descriptor.
/// It returns only if the program cannot be started.
pub fn run_unwatched(command: &[OsString], inherited: &Inherited) -> io::Error {
    let start = SigSet::thread_get_mask()
        .map_err(io::Error::from)
        .and_then(|mask| inherited.command(command, inherited::environment(), mask, || ()));
    start.map_or_else(|error| error, |mut start| start.exec())
}

/// Whether any became ready in time.
fn wait(sources: &mut [PollFd], timeout: Option<Duration>) -> io::Result<bool> {
    let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
    Ok(rustix::io::retry_on_intr(|| rustix::event::poll(sources, timeout.as_ref()))? > 0)
}
