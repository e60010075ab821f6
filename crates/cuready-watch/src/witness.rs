//! A process that tells which signals were sent to the whole job, and not just to cuready.
//!
//! A signal does not say whom else it went to. Ctrl-C, `kill -- -GROUP`, `pkill -f train.py`, Slurm
//! and systemd all reach the program by themselves, and a second copy from us would interrupt the
//! checkpoint that the first one started. So an idle process stands beside the program, in the same
//! group and with the same words in its command line. What it receives, the program received too.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signalfd::SignalFd;
use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, Pid, Signal, WaitOptions};

use crate::procfs::{self, Stat};
use crate::{sys, wait};

/// Asks for a [`CAUGHT_UP`], after every signal so far has been reported.
const CATCH_UP: i32 = 0;
/// Says that cuready is running again. Before it stops, it sends the program's process number, so
/// that the witness wakes it when the program is continued.
const AWAKE: i32 = -1;
const CAUGHT_UP: Sent = Sent { signal: 0, sender: 0 };

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const WAKE_PERIOD: Duration = Duration::from_millis(50);

/// A signal, and the process that sent it (0 for the kernel).
#[derive(Clone, Copy, PartialEq)]
pub struct Sent {
    pub signal: i32,
    pub sender: i32,
}

impl Sent {
    pub fn of(info: &libc::signalfd_siginfo) -> Self {
        Self { signal: info.ssi_signo as i32, sender: info.ssi_pid as i32 }
    }

    fn write(self, mut socket: &UnixStream) -> io::Result<()> {
        socket.write_all([self.signal, self.sender].map(i32::to_ne_bytes).as_flattened())
    }

    fn read(mut socket: &UnixStream) -> io::Result<Self> {
        let mut words = [[0; 4]; 2];
        socket.read_exact(words.as_flattened_mut())?;
        let [signal, sender] = words.map(i32::from_ne_bytes);
        Ok(Self { signal, sender })
    }
}

pub struct Witness {
    pub pid: Pid,
    socket: UnixStream,
    unanswered: usize,
}

impl Witness {
    /// `signals` must take every signal, and all must be blocked. `words` is how many of our own
    /// arguments, counted from the end, are the program's command line.
    #[allow(unsafe_code)]
    pub fn start(signals: &SignalFd, words: usize) -> io::Result<Self> {
        let (socket, far_end) = UnixStream::pair()?;
        let kept = [far_end.as_raw_fd(), signals.as_raw_fd()];
        let work = || {
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
            take_programs_name(words);
            for descriptor in procfs::own_descriptors().iter().filter(|fd| !kept.contains(fd)) {
                // SAFETY: this copy of the process uses only the kept ones, and runs no destructor.
                unsafe { sys::close(*descriptor) };
            }
            let _ = serve(&far_end, signals);
        };
        // SAFETY: `work` makes system calls and allocates, but takes no other lock.
        let pid = unsafe { sys::fork(work) }?;
        Ok(Self { pid, socket, unanswered: 0 })
    }

    /// Work for the program's new process, before it becomes the program. A signal that the witness
    /// got before that process existed has not reached it, so the reports so far are thrown away.
    pub fn forget_earlier(&self) -> io::Result<impl Fn() + use<>> {
        let socket = self.socket.try_clone()?;
        Ok(move || {
            if tell(&socket, CATCH_UP) {
                while Sent::read(&socket).is_ok_and(|sent| sent != CAUGHT_UP) {}
            }
        })
    }

    /// The signals that it has reported since the last call. With `catches_up` that is all that it
    /// has received, however busy the machine is.
    pub fn reports(&mut self, catches_up: bool) -> Vec<Sent> {
        self.unanswered += usize::from(catches_up && tell(&self.socket, CATCH_UP));
        let mut reports = Vec::new();
        loop {
            let is_due = catches_up && self.unanswered > 0;
            let timeout = if is_due { ANSWER_TIMEOUT } else { Duration::ZERO };
            let is_ready = wait(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(timeout));
            match is_ready.unwrap_or(false).then(|| Sent::read(&self.socket)) {
                Some(Ok(CAUGHT_UP)) => self.unanswered -= 1,
                Some(Ok(sent)) => reports.push(sent),
                _ => return reports,
            }
        }
    }

    /// Calls `stop`, and sees to it that this process goes on when the program does. Someone may
    /// continue or kill the program alone, and its output and its status would then wait on us.
    pub fn guard(&self, program: Pid, stop: impl FnOnce()) {
        if tell(&self.socket, program.as_raw_pid()) {
            stop();
            tell(&self.socket, AWAKE);
        }
    }

    pub fn end(&self) {
        // Once it has been reaped, its number may be another process's.
        if matches!(process::waitpid(Some(self.pid), WaitOptions::NOHANG), Ok(None)) {
            let _ = process::kill_process(self.pid, Signal::KILL);
            let _ = process::waitpid(Some(self.pid), WaitOptions::empty());
        }
    }
}

fn tell(mut socket: &UnixStream, message: i32) -> bool {
    socket.write_all(&message.to_ne_bytes()).is_ok()
}

/// The witness's whole life, which ends when cuready closes the socket.
fn serve(mut socket: &UnixStream, signals: &SignalFd) -> io::Result<()> {
    let mut stopped_program = None;
    loop {
        let mut sources = [PollFd::new(socket, PollFlags::IN), PollFd::new(signals, PollFlags::IN)];
        wait(&mut sources, stopped_program.map(|_| WAKE_PERIOD))?;
        while let Some(info) = signals.read_signal()? {
            Sent::of(&info).write(socket)?;
        }
        if !sources[0].revents().is_empty() {
            let mut message = [0; 4];
            socket.read_exact(&mut message)?;
            match i32::from_ne_bytes(message) {
                CATCH_UP => CAUGHT_UP.write(socket)?,
                AWAKE => stopped_program = None,
                pid => stopped_program = Some(pid),
            }
        } else if stopped_program.is_some_and(|pid| !procfs::is_stopped(pid)) {
            process::getppid().map(|parent| process::kill_process(parent, Signal::CONT));
        }
    }
}

/// Replaces cuready's own words in the command line, so that `pkill cuready` passes the witness by
/// as it does the program.
fn take_programs_name(words: usize) -> Option<()> {
    rustix::thread::set_name(c"witness").ok()?;
    let line = fs::read("/proc/self/cmdline").ok()?;
    let all: Vec<_> = line.split_inclusive(|byte| *byte == 0).collect();
    let len: usize = all[..all.len().checked_sub(words)?].iter().map(|word| word.len()).sum();
    let title = format!("{:<width$.width$}\0", "witness of", width = len.checked_sub(1)?);
    let address = Stat::of(std::process::id() as i32)?.arguments_address();
    let memory = File::options().write(true).open("/proc/self/mem").ok()?;
    memory.write_all_at(title.as_bytes(), address).ok()
}
