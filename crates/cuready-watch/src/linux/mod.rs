//! Watching on Linux, where signals, terminals and descriptors must all reach the program as they are.

mod descendants;
mod destination;
mod driver_log;
mod inherited;
mod keyboard;
mod output;
mod procfs;
mod relay;
mod running_program;
mod shell;
mod signals;
mod sys;
mod terminal;
mod witness;

use std::ffi::OsString;
use std::io;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::ExitStatus;
use std::time::Duration;

use nix::sys::signal::SigSet;
use rustix::event::PollFd;
use rustix::process::{Signal, set_parent_process_death_signal};

use self::descendants::Descendants;
use self::driver_log::DriverLog;
pub use self::inherited::Inherited;
use self::output::OutputCapture;
use self::running_program::RunningProgram;
pub use self::running_program::end_like;
use self::signals::Signals;
use crate::{Error, Processes, Watched};

/// The errors that mean too few processes, descriptors or bytes of memory. cuready's own use of
/// those may be to blame, so the program can still be started unwatched.
const SHORTAGES: [i32; 4] = [libc::EAGAIN, libc::EMFILE, libc::ENFILE, libc::ENOMEM];

/// Runs a program with its arguments. Call this before the process has other threads, since it forks.
pub fn watch(command: &[OsString], inherited: &Inherited) -> Result<Watched, Error> {
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy().into_owned()).collect();
    let mut environment = inherited::environment();
    // Scripts are read before the program starts, since it may rewrite or remove its own.
    let named = shell::named_programs(&words, &environment);
    let mut signals = Signals::block(command.len())?;
    let mut driver_log = DriverLog::request(&mut environment);
    let discard_early_signals = signals.discard_early_signals()?;
    let mut starter =
        inherited.command(command, environment, signals.former_mask(), move || {
            // cuready cannot forward SIGKILL, so the kernel is asked to kill the program with it.
            let _ = set_parent_process_death_signal(Some(Signal::KILL));
            discard_early_signals();
        })?;
    let outputs = OutputCapture::open(&mut starter, inherited, shell::is_interactive(&words))?;
    let earlier_pids = procfs::pids();
    let inheritable = inherited::inheritable_descriptors();

    let child = match starter.spawn() {
        Ok(child) => child,
        Err(error) if error.raw_os_error().is_some_and(|code| SHORTAGES.contains(&code)) => {
            // Dropping the command would close the relays' input. They would conclude that the
            // program has ended and close cuready's output, which the unwatched program needs.
            std::mem::forget(starter);
            return Err(Error::Watch(error));
        }
        Err(error) => return Err(Error::Start(error)),
    };
    drop(starter);
    inherited::release(&inheritable);
    let program = RunningProgram::of(&child);
    outputs.started(program.pid);
    let descendants = Descendants::follow(program.pid, earlier_pids);

    let status = program
        .wait(&mut signals, || outputs.resize(), || driver_log.trim())
        .map_err(Error::Wait)?;
    drop(signals);
    let processes = Processes::new(descendants.finish(), named);
    Ok(Watched { status, outputs: outputs.finish(), driver_logs: driver_log.finish(), processes })
}

/// Replaces this process with the program, which needs no further process, thread or descriptor.
/// Returns only if the program cannot be started.
pub fn run_unwatched(command: &[OsString], inherited: &Inherited) -> io::Error {
    let starter = SigSet::thread_get_mask()
        .map_err(io::Error::from)
        .and_then(|mask| inherited.command(command, inherited::environment(), mask, || ()));
    starter.map_or_else(|error| error, |mut starter| starter.exec())
}

/// Waits for any of the descriptors, and returns whether one became ready before the timeout.
fn poll(sources: &mut [PollFd], timeout: Option<Duration>) -> io::Result<bool> {
    let timeout = timeout.and_then(|timeout| timeout.try_into().ok());
    Ok(rustix::io::retry_on_intr(|| rustix::event::poll(sources, timeout.as_ref()))? > 0)
}

/// The status of a program that has exited with this code.
pub fn exited_with(code: u8) -> ExitStatus {
    ExitStatus::from_raw(i32::from(code) << 8)
}
