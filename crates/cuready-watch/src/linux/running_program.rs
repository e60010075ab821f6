//! Waits for the program, and mirrors its state. The shell or scheduler that started cuready sees
//! only cuready, so cuready stops when the program stops, and ends in the same way.

use std::fs::File;
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ExitStatus};
use std::time::Duration;
use std::{io, thread};

use rustix::event::{PollFd, PollFlags};
use rustix::fs::FileType;
use rustix::process::{self, DumpableBehavior, Pid, Resource, Rlimit, WaitOptions};
use rustix::termios::{tcgetpgrp, tcsetpgrp};

use super::signals::Signals;
use super::{poll, procfs, sys};

const PERIOD: Duration = Duration::from_millis(100);
/// Time for a program's last output to reach the screen, before the shell prints "Stopped".
const FLUSH_TIME: Duration = Duration::from_millis(40);

/// The running program.
pub struct RunningProgram {
    pub pid: Pid,
    /// Whether cuready leads its process group, as the program would have if started directly.
    is_leader: bool,
    /// The controlling terminal, unless the rest of a pipeline may need it too.
    terminal: Option<File>,
}

impl RunningProgram {
    pub fn of(child: &Child) -> Self {
        let output = rustix::fs::fstat(rustix::stdio::stdout());
        let is_piped = output.is_ok_and(|file| FileType::from_raw_mode(file.st_mode).is_fifo());
        Self {
            pid: Pid::from_child(child),
            is_leader: process::getpgrp() == process::getpid(),
            terminal: File::open("/dev/tty").ok().filter(|_| !is_piped),
        }
    }

    /// Waits for the program's end. `resize` is called when the window changes, and `periodically` at
    /// least every [`PERIOD`].
    pub fn wait(
        &self,
        signals: &mut Signals,
        resize: impl Fn(),
        mut periodically: impl FnMut(),
    ) -> io::Result<ExitStatus> {
        loop {
            // Every child is reaped, because as a container's first process cuready inherits orphans.
            while let Some((pid, status)) =
                process::wait(WaitOptions::NOHANG | WaitOptions::UNTRACED)?
            {
                match status.stopping_signal() {
                    _ if pid != self.pid => {}
                    Some(libc::SIGTTIN | libc::SIGTTOU) if self.lend_terminal() => {}
                    Some(signal) => self.stop_too(signals, signal, &resize),
                    None => {
                        self.move_terminal(self.pid, process::getpgrp());
                        return Ok(ExitStatus::from_raw(status.as_raw()));
                    }
                }
            }
            self.lend_terminal();
            periodically();
            poll(&mut [PollFd::from_borrowed_fd(signals.as_fd(), PollFlags::IN)], Some(PERIOD))?;
            signals.pass_on(self, &resize);
        }
    }

    fn stop_too(&self, signals: &mut Signals, signal: i32, resize: impl Fn()) {
        thread::sleep(FLUSH_TIME);
        signals.pass_on(self, resize);
        if procfs::is_stopped(self.pid.as_raw_pid()) {
            signals.stop(signal, self.pid);
        }
    }

    /// Whether the program has made a process group of its own, as `timeout` does, while cuready
    /// leads the original one. Started directly, the program would have led that group already, so
    /// it would still get the group's signals and terminal.
    fn has_left_our_group(&self) -> bool {
        self.is_leader && process::getpgid(Some(self.pid)) == Ok(self.pid)
    }

    /// Sends a signal that cuready's whole group received to the program's group too, if that differs.
    pub fn extend_broadcast(&self, signal: i32) {
        if self.has_left_our_group() {
            sys::kill(-self.pid.as_raw_pid(), signal);
        }
    }

    /// If the program has left cuready's group and that group is in the foreground, brings the
    /// program's group to the foreground instead. It is continued, since using the terminal from the
    /// background may have stopped it. Returns whether the terminal was handed over.
    fn lend_terminal(&self) -> bool {
        let is_lent = self.has_left_our_group() && self.move_terminal(process::getpgrp(), self.pid);
        if is_lent {
            sys::kill(-self.pid.as_raw_pid(), libc::SIGCONT);
        }
        is_lent
    }

    fn move_terminal(&self, from: Pid, to: Pid) -> bool {
        let terminal = self.terminal.as_ref().filter(|_| self.is_leader);
        terminal.is_some_and(|tty| tcgetpgrp(tty) == Ok(from) && tcsetpgrp(tty, to).is_ok())
    }
}

/// Dies of the signal that the program died of, or else returns the status to exit with.
pub fn end_like(status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else { return status.code().unwrap_or(0) as u8 };
    // A core dump of cuready would overwrite the program's.
    let _ = process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
    sys::set_ignored(signal, false);
    sys::raise(signal);
    128 + signal as u8
}
