//! Passes on the signals that were sent to cuready alone, so that the program gets each one once.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};
use std::{io, iter, thread};

use libc::signalfd_siginfo;
use nix::sys::signal::{SigSet, SigmaskHow};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use rustix::process::{self, Pid};

use crate::job::Job;
use crate::sys;
use crate::witness::{Sent, Witness};

/// Slurm, systemd and `pkill` signal one process after another. This is their time to reach the rest.
const BROADCAST_TIME: Duration = Duration::from_millis(40);
/// After this, a signal that the witness got and we did not was not meant for us.
const REPORT_LIFETIME: Duration = Duration::from_secs(1);

/// While this lives, all signals wait here and do not act on this process.
pub struct Signals {
    waiting: SignalFd,
    former_mask: SigSet,
    witness: Witness,
    /// What the witness has received, and when we learnt of it.
    witnessed: Vec<(Sent, Instant)>,
}

impl Signals {
    /// Blocking them leaves their handling as it was, for the program to inherit: `nohup` holds.
    /// `words` is the length of the program's command line.
    pub fn block(words: usize) -> io::Result<Self> {
        let flags = SfdFlags::SFD_CLOEXEC | SfdFlags::SFD_NONBLOCK;
        let waiting = SignalFd::with_flags(&SigSet::all(), flags)?;
        let former_mask = SigSet::all().thread_swap_mask(SigmaskHow::SIG_BLOCK)?;
        let witness = Witness::start(&waiting, words).inspect_err(|_| {
            let _ = former_mask.thread_set_mask();
        })?;
        Ok(Self { waiting, former_mask, witness, witnessed: Vec::new() })
    }

    pub fn former_mask(&self) -> SigSet {
        self.former_mask
    }

    /// See [`Witness::forget_earlier`].
    pub fn forget_earlier(&self) -> io::Result<impl Fn() + use<>> {
        self.witness.forget_earlier()
    }

    pub fn as_fd(&self) -> BorrowedFd<'_> {
        self.waiting.as_fd()
    }

    /// Stops this process with the signal, until it or the program is continued.
    pub fn stop(&self, signal: i32, program: Pid) {
        self.witness.guard(program, || sys::raise(signal));
    }

    /// Deals with the signals that have come. `resize` is called at once for a new window size.
    pub fn pass_on(&mut self, job: &Job, resize: impl Fn()) {
        let mut received = self.receive(&resize);
        if !received.is_empty() {
            thread::sleep(BROADCAST_TIME);
            received.extend(self.receive(&resize));
        }
        let reports = self.witness.reports(!received.is_empty());
        self.witnessed.extend(reports.into_iter().map(|sent| (sent, Instant::now())));
        let mut handled = Vec::new();
        for info in received {
            let sent = Sent::of(&info);
            // The kernel merges copies of an ordinary signal that come together, as they do from
            // `timeout`, which signals first its child and then the group.
            let is_copy = sent.signal < libc::SIGRTMIN() && handled.contains(&sent);
            handled.push(sent);
            if self.was_broadcast(&info) {
                job.complete_broadcast(sent.signal);
            } else if !is_copy {
                forward(&info, job.pid);
            }
        }
        self.witnessed.retain(|(sent, when)| {
            when.elapsed() < REPORT_LIFETIME
                && (sent.signal >= libc::SIGRTMIN() || !handled.contains(sent))
        });
    }

    /// The waiting signals, less those that come of cuready's own work.
    fn receive(&self, resize: impl Fn()) -> Vec<signalfd_siginfo> {
        let own = [process::getpid(), self.witness.pid];
        let is_foreign = |info: &signalfd_siginfo| {
            let Sent { signal, sender } = Sent::of(info);
            let is_childs_news = signal == libc::SIGCHLD && info.ssi_code > 0;
            !is_childs_news && !own.iter().any(|pid| pid.as_raw_pid() == sender)
        };
        let all = iter::from_fn(|| self.waiting.read_signal().ok().flatten());
        let received: Vec<_> = all.filter(is_foreign).collect();
        if received.iter().any(|info| Sent::of(info).signal == libc::SIGWINCH) {
            resize();
        }
        received
    }

    fn was_broadcast(&mut self, info: &signalfd_siginfo) -> bool {
        let found = self.witnessed.iter().position(|(sent, _)| *sent == Sent::of(info));
        found.map(|at| self.witnessed.remove(at)).is_some()
    }
}

fn forward(info: &signalfd_siginfo, program: Pid) {
    let Sent { signal, sender } = Sent::of(info);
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
        self.witness.end();
        // What was meant for a program that has ended must not end us.
        while let Ok(Some(_)) = self.waiting.read_signal() {}
        let _ = self.former_mask.thread_set_mask();
    }
}
