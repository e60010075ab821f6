//! Spreads a kernel's blocks over the host's cores.

#![allow(unsafe_code)]

use std::ops::Range;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;

use cuready_expr::{Binary, DType, cpu};
use cuready_jit::log::Failure;
use cuready_jit::{HostKernel, HostLaunch, Stop, Sum};

use super::{Code, Compiled};
use crate::bytes::{HostBuffer, pointer};
use crate::error::bail;
use crate::parallel::{self, POLL_INTERVAL, Poll};
use crate::{Error, Launch, Result, host_memory};

/// Fewer instructions than this take less time than it does to start a thread.
const SMALL_TASK: u64 = 400_000;
/// Blocks can differ much in their work, so each core takes its share in many pieces.
const PIECES_PER_CORE: u64 = 64;
/// Each core gets its own copy of an array that is only added to, if that has no more bytes.
const MAX_PRIVATE: u64 = 1 << 20;
/// A grid that synchronises keeps the state of all its threads at once. No GPU runs as many.
pub const MAX_COOPERATIVE_THREADS: u32 = 1 << 20;

/// The bytes from the lowest to the highest of an array's values.
pub struct Span {
    pub bytes: Range<u64>,
    pub is_packed: bool,
}

impl Compiled {
    /// Runs a launch on the CPU, and reports what it logs.
    ///
    /// # Safety
    /// The conditions of [`HostKernel::run`] apply, but `arguments` do not include the log. There
    /// must be a true span for each array among them.
    pub unsafe fn run_on_host(
        &self,
        sizes: Launch,
        arguments: &[u64],
        spans: &[Span],
        poll: Poll,
    ) -> Result<()> {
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
        let launch =
            HostLaunch { grid, block, shared, words: &words, private_arrays: 0, is_stopped };

        let work =
            kernel.cost.map_or(u64::MAX, |cost| blocks.saturating_mul(threads * (cost as u64 + 4)));
        let most = if kernel.is_serial { 1 } else { parallel::cores() as u64 };
        let workers = work.div_ceil(SMALL_TASK).clamp(1, most.min(blocks).max(1));
        let sums = if workers == 1 { Vec::new() } else { self.private_sums(spans) };
        // SAFETY: the caller guarantees the arguments and their spans, and the log has the length
        // that is needed.
        let run = || unsafe { self.run_workers(kernel, launch, [blocks, workers], &sums) };
        let outcome = if work < 1000 * SMALL_TASK { run() } else { watched(poll, is_stopped, run) };
        self.reader.iter().try_for_each(|reader| reader.read(&log)).and(outcome)
    }

    /// Has each worker take pieces of the blocks until none are left, and then adds up their copies
    /// of the `sums`.
    ///
    /// # Safety
    /// - The conditions of [`HostKernel::run`] apply.
    /// - Each sum's bytes must be those of its array, which is contiguous.
    unsafe fn run_workers(
        &self,
        kernel: &HostKernel,
        launch: HostLaunch,
        [blocks, workers]: [u64; 2],
        sums: &[(Sum, Range<u64>)],
    ) -> Result<()> {
        let (next, piece) = (AtomicU64::new(0), blocks.div_ceil(workers * PIECES_PER_CORE).max(1));
        let copied = sums.iter().fold(0, |bits, (sum, _)| bits | 1 << sum.array);
        let private_arrays = if workers == 1 { u64::MAX } else { copied };
        let worker = |_| {
            let (mut words, mut copies) = (launch.words.to_vec(), Vec::new());
            for (sum, bytes) in sums {
                let mut copy = HostBuffer::new((bytes.end - bytes.start) as usize)?;
                words[sum.word] = copy.as_mut().as_mut_ptr().expose_provenance() as u64;
                copies.push(copy);
            }
            let starts = std::iter::repeat_with(|| next.fetch_add(piece, Ordering::Relaxed));
            let pieces = starts
                .take_while(|&start| start < blocks)
                .map(|start| start..blocks.min(start + piece));
            let own = HostLaunch { words: &words, private_arrays, ..launch };
            // SAFETY: the caller guarantees the launch, and each copy is as long as its array.
            let outcome = unsafe { kernel.run(own, pieces) };
            launch.is_stopped.fetch_or(outcome.is_err(), Ordering::Relaxed);
            self.explain(outcome).map(|()| copies)
        };
        for copies in parallel::on_host(&|| Ok(()), workers as usize, worker)? {
            for ((sum, bytes), copy) in sums.iter().zip(copies) {
                let (start, len) = (pointer(bytes.start as isize), copy.as_ref().len());
                // SAFETY: the caller guarantees the bytes, and the workers have ended.
                let totals = unsafe { std::slice::from_raw_parts_mut(start, len) };
                add_to(totals, copy.as_ref(), sum.dtype)?;
            }
        }
        Ok(())
    }

    /// The arrays of which each core can have its own copy, and their bytes.
    fn private_sums(&self, spans: &[Span]) -> Vec<(Sum, Range<u64>)> {
        let is_possible = |sum: &Sum| {
            let Span { bytes, is_packed } = &spans[sum.array];
            let overlapping = spans
                .iter()
                .filter(|other| other.bytes.start < bytes.end && bytes.start < other.bytes.end);
            *is_packed && bytes.end - bytes.start <= MAX_PRIVATE && overlapping.count() == 1
        };
        self.lowered
            .sums
            .iter()
            .copied()
            .filter(is_possible)
            .map(|sum| (sum, spans[sum.array].bytes.clone()))
            .collect()
    }

    fn explain(&self, outcome: Result<(), Stop>) -> Result<()> {
        match outcome {
            // The log or the watcher says why.
            Ok(()) | Err(Stop::Failed) => Ok(()),
            Err(Stop::Deadlock(places)) => Err(Error::Callback(Box::new(Failure {
                class: "RuntimeError".to_owned(),
                text: format!(
                    "the threads of {} wait for each other for ever, at these lines:\n{places}",
                    self.label
                ),
            }))),
            Err(Stop::OutOfMemory(size)) => Err(Error::HostMemory(size)),
        }
    }
}

fn add_to(totals: &mut [u8], more: &[u8], dtype: DType) -> Result<()> {
    let mut sums = HostBuffer::new(totals.len())?;
    // Integers wrap alike with and without a sign.
    cpu::binary(
        Binary::Add,
        if dtype == DType::U32 { DType::I32 } else { dtype },
        totals,
        more,
        sums.as_mut(),
    );
    totals.copy_from_slice(sums.as_ref());
    Ok(())
}

/// Runs work that may be long on another thread, so that this one can stop it after Ctrl-C.
fn watched(
    poll: Poll,
    is_stopped: &AtomicBool,
    work: impl Fn() -> Result<()> + Sync,
) -> Result<()> {
    thread::scope(|scope| {
        let ((sender, receiver), work) = (mpsc::channel(), &work);
        if thread::Builder::new().spawn_scoped(scope, move || sender.send(work())).is_err() {
            return work();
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
