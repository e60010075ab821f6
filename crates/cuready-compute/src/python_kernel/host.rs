//! Spreads a kernel's blocks over the host's cores.

#![allow(unsafe_code)]

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use cuready_jit::{HostKernel, HostLaunch, Stop};

use super::{Code, Compiled};
use crate::error::bail;
use crate::parallel::{self, POLL_INTERVAL, Poll};
use crate::{Error, Launch, Result, host_memory};

/// Fewer instructions than this take less time than it does to start a thread.
const SMALL_TASK: u64 = 400_000;
/// Blocks can differ much in their work, so each core gets many tasks.
const TASKS_PER_CORE: u64 = 32;
/// A grid that synchronises keeps the state of all its threads at once. No GPU runs as many.
pub const MAX_COOPERATIVE_THREADS: u32 = 1 << 20;

impl Compiled {
    /// Runs a launch on the CPU, and reports what it logs.
    ///
    /// # Safety
    /// The conditions of [`HostKernel::run`] apply, but `arguments` do not include the log.
    pub unsafe fn run_on_host(&self, sizes: Launch, arguments: &[u64], poll: Poll) -> Result<()> {
        let Code::Host(kernel) = &self.code else {
            unreachable!("the kernel was compiled for the CPU")
        };
        let Launch { grid, block, shared } = sizes;
        let [blocks, threads] =
            [grid, block].map(|sizes| sizes.map(u64::from).iter().product::<u64>());
        if self.is_cooperative && blocks.saturating_mul(threads) > MAX_COOPERATIVE_THREADS.into() {
            bail!(
                "{} synchronises its grid, which can then have at most {MAX_COOPERATIVE_THREADS} threads",
                self.label
            );
        }
        let len = self.reader.as_ref().map_or(0, |reader| reader.messages.log_len());
        let mut log = host_memory::allocate(8 * len, || bytemuck::try_zeroed_vec::<u64>(len).ok())?;
        let address = self.reader.as_ref().map(|_| log.as_mut_ptr().expose_provenance() as u64);
        let (words, is_stopped) =
            (Vec::from_iter(arguments.iter().copied().chain(address)), &AtomicBool::new(false));
        let launch = HostLaunch { grid, block, shared, words: &words, is_stopped };

        let work =
            kernel.cost.map_or(u64::MAX, |cost| blocks.saturating_mul(threads * (cost as u64 + 4)));
        let most = if kernel.is_serial { 1 } else { parallel::cores() as u64 * TASKS_PER_CORE };
        let tasks = work.div_ceil(SMALL_TASK).min(most).min(blocks);
        // SAFETY: the caller guarantees the arguments, and the log has the length that is needed.
        let run = |poll: Poll| unsafe { self.run_tasks(kernel, launch, [blocks, tasks], poll) };
        let outcome =
            if work < 1000 * SMALL_TASK { run(poll) } else { watched(poll, is_stopped, run) };
        self.reader.iter().try_for_each(|reader| reader.read(&log)).and(outcome)
    }

    /// # Safety
    /// The conditions of [`HostKernel::run`] apply.
    unsafe fn run_tasks(
        &self,
        kernel: &HostKernel,
        launch: HostLaunch,
        [blocks, tasks]: [u64; 2],
        poll: Poll,
    ) -> Result<()> {
        let start = |task: usize| (u128::from(blocks) * task as u128 / u128::from(tasks)) as u64;
        let task = |task| {
            // SAFETY: the caller guarantees the launch.
            let outcome = unsafe { kernel.run(launch, start(task)..start(task + 1)) };
            match outcome.inspect_err(|_| launch.is_stopped.store(true, Ordering::Relaxed)) {
                // The log or the watcher says why.
                Ok(()) | Err(Stop::Failed) => Ok(()),
                Err(Stop::Deadlock(places)) => {
                    Err(Error::Callback(Box::new(cuready_jit::log::Failure {
                        class: "RuntimeError".to_owned(),
                        text: format!(
                            "the threads of {} wait for each other for ever, at these lines:\n{places}",
                            self.label
                        ),
                    })))
                }
                Err(Stop::OutOfMemory(size)) => Err(Error::HostMemory(size)),
            }
        };
        parallel::on_host(poll, tasks as usize, task).map(drop)
    }
}

/// Runs work that may be long on another thread, so that this one can stop it after Ctrl-C.
fn watched(
    poll: Poll,
    is_stopped: &AtomicBool,
    work: impl Fn(Poll) -> Result<()> + Sync,
) -> Result<()> {
    thread::scope(|scope| {
        let ((sender, receiver), work) = (mpsc::channel(), &work);
        if thread::Builder::new()
            .spawn_scoped(scope, move || sender.send(work(&|| Ok(()))))
            .is_err()
        {
            return work(poll);
        }
        loop {
            match receiver.recv_timeout(POLL_INTERVAL) {
                Ok(outcome) => return outcome,
                Err(RecvTimeoutError::Timeout) => {
                    poll().inspect_err(|_| is_stopped.store(true, Ordering::Relaxed))?
                }
                // The work has panicked, which the scope passes on.
                Err(RecvTimeoutError::Disconnected) => return Ok(()),
            }
        }
    })
}
