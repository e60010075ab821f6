//! The witness: an idle process that shows whether a signal was sent to the whole job, or only to cuready.
//!
//! A process cannot see who else received a signal. Ctrl-C, `kill -- -GROUP`, `pkill -f train.py`,
//! Slurm and systemd all reach the program directly, and a second copy from cuready would interrupt
//! the checkpoint that the first one started. So the witness runs in the program's process group,
//! with the program's arguments in its command line. If it receives a signal, so did the program.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use nix::sys::signalfd::SignalFd;
use rustix::event::{PollFd, PollFlags};
use rustix::process::{self, Pid, Signal, WaitOptions};

use super::procfs::{self, Stat};
use super::{poll, sys};

/// A request to the witness: report every signal so far, and then answer [`CAUGHT_UP`].
const CATCH_UP: i32 = 0;
/// A request to the witness: cuready is running again, so there is no need to wake it. Any other
/// request is the pid of the stopped program; see [`Witness::while_stopped`].
const AWAKE: i32 = -1;
const CAUGHT_UP: SentSignal = SentSignal { signal: 0, sender: 0 };

const ANSWER_TIMEOUT: Duration = Duration::from_secs(2);
const WAKE_PERIOD: Duration = Duration::from_millis(50);

/// A signal, and the process that sent it (0 for the kernel).
#[derive(Clone, Copy, PartialEq)]
pub struct SentSignal {
    pub signal: i32,
    pub sender: i32,
}

impl SentSignal {
    pub fn of(info: &libc::signalfd_siginfo) -> Self {
        Self { signal: info.ssi_signo as i32, sender: info.ssi_pid as i32 }
    }

    fn write(self, mut socket: &UnixStream) -> io::Result<()> {
        socket.write_all([self.signal, self.sender].map(i32::to_ne_bytes).as_flattened())
    }

    fn read(mut socket: &UnixStream) -> io::Result<Self> {
        let mut command_len = [[0; 4]; 2];
        socket.read_exact(command_len.as_flattened_mut())?;
        let [signal, sender] = command_len.map(i32::from_ne_bytes);
        Ok(Self { signal, sender })
    }
}

pub struct Witness {
    pub pid: Pid,
    socket: UnixStream,
    unanswered: usize,
}

impl Witness {
    /// Forks the witness. `signals` must cover every signal, and all must be blocked. The last
    /// `command_len` of cuready's arguments are the program's command line.
    #[allow(unsafe_code)]
    pub fn start(signals: &SignalFd, command_len: usize) -> io::Result<Self> {
        let (socket, witness_end) = UnixStream::pair()?;
        let kept = [witness_end.as_raw_fd(), signals.as_raw_fd()];
        let work = || {
            let _ = process::set_parent_process_death_signal(Some(Signal::KILL));
            rename_process(command_len);
            for descriptor in procfs::own_descriptors().iter().filter(|fd| !kept.contains(fd)) {
                // SAFETY: the witness uses only the descriptors in `kept`, and runs no destructor.
                unsafe { sys::close(*descriptor) };
            }
            let _ = serve(&witness_end, signals);
        };
        // SAFETY: `work` makes system calls and allocates, but takes no other lock.
        let pid = unsafe { sys::fork(work) }?;
        Ok(Self { pid, socket, unanswered: 0 })
    }

    /// A function for the program's process to call between `fork` and `exec`. It discards the
    /// witness's reports so far, because those signals came too early to reach the program.
    pub fn discard_early_signals(&self) -> io::Result<impl Fn() + use<>> {
        let socket = self.socket.try_clone()?;
        Ok(move || {
            if send_request(&socket, CATCH_UP) {
                while SentSignal::read(&socket).is_ok_and(|sent| sent != CAUGHT_UP) {}
            }
        })
    }

    /// The signals that the witness has reported since the last call. With `waits_for_all`, this
    /// waits for the witness to report every signal that it has received, even on a busy machine.
    pub fn reports(&mut self, waits_for_all: bool) -> Vec<SentSignal> {
        self.unanswered += usize::from(waits_for_all && send_request(&self.socket, CATCH_UP));
        let mut reports = Vec::new();
        loop {
            let is_due = waits_for_all && self.unanswered > 0;
            let timeout = if is_due { ANSWER_TIMEOUT } else { Duration::ZERO };
            let is_ready = poll(&mut [PollFd::new(&self.socket, PollFlags::IN)], Some(timeout));
            match is_ready.unwrap_or(false).then(|| SentSignal::read(&self.socket)) {
                Some(Ok(CAUGHT_UP)) => self.unanswered -= 1,
                Some(Ok(sent)) => reports.push(sent),
                _ => return reports,
            }
        }
    }

    /// Calls `stop`, which stops cuready, and has the witness send cuready SIGCONT as soon as the
    /// program is no longer stopped. A user may continue or kill only the program, and a stopped
    /// cuready would then hold up its output and its exit status.
    pub fn while_stopped(&self, program: Pid, stop: impl FnOnce()) {
        if send_request(&self.socket, program.as_raw_pid()) {
            stop();
            send_request(&self.socket, AWAKE);
        }
    }

    pub fn kill(&self) {
        // Once the witness has been reaped, its pid may belong to another process.
        if matches!(process::waitpid(Some(self.pid), WaitOptions::NOHANG), Ok(None)) {
            let _ = process::kill_process(self.pid, Signal::KILL);
            let _ = process::waitpid(Some(self.pid), WaitOptions::empty());
        }
    }
}

fn send_request(mut socket: &UnixStream, message: i32) -> bool {
    socket.write_all(&message.to_ne_bytes()).is_ok()
}

/// The witness's main loop, which ends when cuready closes the socket.
fn serve(mut socket: &UnixStream, signals: &SignalFd) -> io::Result<()> {
    let mut stopped_program = None;
    loop {
        let mut sources = [PollFd::new(socket, PollFlags::IN), PollFd::new(signals, PollFlags::IN)];
        poll(&mut sources, stopped_program.map(|_| WAKE_PERIOD))?;
        while let Some(info) = signals.read_signal()? {
            SentSignal::of(&info).write(socket)?;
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

/// Overwrites cuready's own arguments in the witness's command line, and leaves the program's. So
/// `pkill cuready` misses the witness, just as it misses the program.
fn rename_process(command_len: usize) -> Option<()> {
    rustix::thread::set_name(c"witness").ok()?;
    let line = fs::read("/proc/self/cmdline").ok()?;
    let all: Vec<_> = line.split_inclusive(|byte| *byte == 0).collect();
    let len: usize = all[..all.len().checked_sub(command_len)?].iter().map(|word| word.len()).sum();
    let title = format!("{:<width$.width$}\0", "witness of", width = len.checked_sub(1)?);
    let address = Stat::of(std::process::id() as i32)?.arguments_address();
    let memory = File::options().write(true).open("/proc/self/mem").ok()?;
    memory.write_all_at(title.as_bytes(), address).ok()
}
