//! Passes on the signals that were sent to cuready alone, so that the program gets each one once.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};
use std::{io, iter, thread};

use libc::signalfd_siginfo;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{self, Pid};

use super::running_program::RunningProgram;
use super::sys;
use super::witness::{SentSignal, Witness};

/// Slurm, systemd and `pkill` signal one process after another. cuready waits this long for them
/// to reach the witness.
const BROADCAST_TIME: Duration = Duration::from_millis(40);
/// If the witness got a signal and cuready has not got the same one after this long, it is forgotten.
const REPORT_LIFETIME: Duration = Duration::from_secs(1);

/// While this value lives, every signal is blocked, and is read from a descriptor instead.
pub struct Signals {
    waiting: SignalFd,
    former_mask: SigSet,
    witness: Witness,
    /// What the witness has received, and when it reported each.
    witnessed: Vec<(SentSignal, Instant)>,
}

impl Signals {
    /// Blocks all signals. Unlike handlers, that lets the program inherit which ones are ignored, as
    /// SIGHUP is under `nohup`. `command_len` is the number of words in the program's command line.
    pub fn block(command_len: usize) -> io::Result<Self> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let waiting = SignalFd::with_flags(&SigSet::all(), flags)?;
        let former_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let witness = Witness::start(&waiting, command_len).inspect_err(|_| {
            let _ = former_mask.thread_set_mask();
        })?;
        Ok(Self { waiting, former_mask, witness, witnessed: Vec::new() })
    }

    pub fn former_mask(&self) -> SigSet {
        self.former_mask
    }

    /// See [`Witness::discard_early_signals`].
    pub fn discard_early_signals(&self) -> io::Result<impl Fn() + use<>> {
        self.witness.discard_early_signals()
    }

    pub fn as_fd(&self) -> BorrowedFd<'_> {
        self.waiting.as_fd()
    }

    /// Stops this process with the signal, until it or the program is continued.
    pub fn stop(&self, signal: i32, program: Pid) {
        self.witness.while_stopped(program, || sys::raise(signal));
    }

    /// Forwards the pending signals that the program did not get itself.
    /// `resize` is called at once for a new window size.
    pub fn pass_on(&mut self, program: &RunningProgram, resize: impl Fn()) {
        let mut received = self.receive(&resize);
        if !received.is_empty() {
            thread::sleep(BROADCAST_TIME);
            received.extend(self.receive(&resize));
        }
        let reports = self.witness.reports(!received.is_empty());
        self.witnessed.extend(reports.into_iter().map(|sent| (sent, Instant::now())));
        let mut handled = Vec::new();
        for info in received {
            let sent = SentSignal::of(&info);
            // The kernel merges copies of an ordinary signal that come together, as they do from
            // `timeout`, which signals first its child and then the group.
            let is_copy = sent.signal < libc::SIGRTMIN() && handled.contains(&sent);
            handled.push(sent);
            if self.was_broadcast(&info) {
                program.extend_broadcast(sent.signal);
            } else if !is_copy {
                forward(&info, program.pid);
            }
        }
        self.witnessed.retain(|(sent, when)| {
            when.elapsed() < REPORT_LIFETIME
                && (sent.signal >= libc::SIGRTMIN() || !handled.contains(sent))
        });
    }

    /// The pending signals, except those that cuready or the witness sent, and the kernel's SIGCHLD.
    fn receive(&self, resize: impl Fn()) -> Vec<signalfd_siginfo> {
        let own = [process::getpid(), self.witness.pid];
        let is_foreign = |info: &signalfd_siginfo| {
            let SentSignal { signal, sender } = SentSignal::of(info);
            let is_child_status = signal == libc::SIGCHLD && info.ssi_code > 0;
            !is_child_status && !own.iter().any(|pid| pid.as_raw_pid() == sender)
        };
        let all = iter::from_fn(|| self.waiting.read_signal().ok().flatten());
        let received: Vec<_> = all.filter(is_foreign).collect();
        if received.iter().any(|info| SentSignal::of(info).signal == libc::SIGWINCH) {
            resize();
        }
        received
    }

    fn was_broadcast(&mut self, info: &signalfd_siginfo) -> bool {
        let found = self.witnessed.iter().position(|(sent, _)| *sent == SentSignal::of(info));
        found.map(|at| self.witnessed.remove(at)).is_some()
    }
}

fn forward(info: &signalfd_siginfo, program: Pid) {
    let SentSignal { signal, sender } = SentSignal::of(info);
    // A program that signals its parent, say to report that it is ready, means whoever started it.
    let target = if sender == program.as_raw_pid() { process::getppid() } else { Some(program) };
    match target {
        Some(target) if info.ssi_code == libc::SI_QUEUE => sys::queue(target, signal, info.ssi_ptr),
        Some(target) => sys::kill(target.as_raw_pid(), signal),
        None => {}
    }
}

impl Drop for Signals {
    fn drop(&mut self) {
        self.witness.kill();
        // Signals that were meant for the program are dropped, so that they cannot kill cuready now.
        while let Ok(Some(_)) = self.waiting.read_signal() {}
        let _ = self.former_mask.thread_set_mask();
    }
}
