//! Spreads a job's tasks over cores or GPUs, and gives their results in order.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crate::cpu::Core;
use crate::cuda::Share;
use crate::error::refuse;
use crate::runtime::Engine;
use crate::sync::{locked, once};
use crate::worker::Worker;
use crate::{Error, Finding, Result, Runtime, room};

pub const POLL: Duration = Duration::from_millis(50);

pub fn cores() -> usize {
    // Asking reads several files.
    static CORES: OnceLock<usize> = OnceLock::new();
    *once(&CORES, || thread::available_parallelism().map_or(1, usize::from))
}

pub trait Task<T>: Fn(usize, &mut dyn Worker) -> Result<T> + Sync {}
impl<T, F: Fn(usize, &mut dyn Worker) -> Result<T> + Sync> Task<T> for F {}

struct Job<'a, T> {
    runtime: &'a Runtime,
    task: &'a dyn Task<T>,
    results: Vec<OnceLock<T>>,
    failure: Mutex<Option<Error>>,
}

pub fn run<T: Send + Sync>(
    runtime: &Runtime,
    engine: &Engine,
    count: usize,
    task: impl Task<T>,
) -> Result<Vec<T>> {
    let results = room::collect(count, (0..count).map(|_| OnceLock::new()))?;
    let job = Job { runtime, task: &task, results, failure: Mutex::default() };
    match engine {
        Engine::Cpu(cause) => job.on_cores(cause.as_ref()),
        Engine::Cuda(shares) => {
            if shares.iter().any(|share| share.gpu.threads.current_thread_index().is_some()) {
                refuse!("a function that a job calls cannot start another job on the same GPU");
            }
            job.on_gpus(shares, 0, mpsc::channel());
            shares.iter().for_each(|share| share.pool.end_job());
        }
    }
    let failure = locked(&job.failure).take();
    let results = job.results.into_iter().filter_map(OnceLock::into_inner);
    failure.map_or_else(|| room::collect(count, results), Err)
}

/// Does tasks on the host's cores.
pub fn on_host<T: Send + Sync>(
    runtime: &Runtime,
    count: usize,
    task: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    match count {
        1 => Ok(vec![task(0)?]),
        _ => run(runtime, &Engine::Cpu(None), count, |index, _: &mut dyn Worker| task(index)),
    }
}

impl<T: Send + Sync> Job<'_, T> {
    fn is_wanted(&self, index: usize) -> bool {
        index < self.results.len() && locked(&self.failure).is_none()
    }

    fn check<V>(&self, result: Result<V>) -> Option<V> {
        result.map_err(|error| _ = locked(&self.failure).get_or_insert(error)).ok()
    }

    fn record(&self, index: usize, result: Result<T>) {
        self.check(result).map(|value| self.results[index].set(value));
    }

    /// The threads are the job's own, so a forked child can compute too.
    fn on_cores(&self, cause: Option<&Finding>) {
        let next = AtomicUsize::new(0);
        let work = |is_caller: bool| {
            let mut core = Core { shelf: self.runtime.host_shelf(), cause };
            let mut polled = Instant::now();
            let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for index in taken.take_while(|&index| self.is_wanted(index)) {
                self.record(index, (self.task)(index, &mut core));
                if is_caller && polled.elapsed() > POLL {
                    self.check(self.runtime.poll());
                    polled = Instant::now();
                }
            }
        };
        thread::scope(|scope| {
            for _ in 0..room::for_threads(cores().min(self.results.len()).saturating_sub(1)) {
                // Where threads are rationed, fewer do the work.
                let _ = thread::Builder::new().spawn_scoped(scope, || work(false));
            }
            work(true);
        });
    }

    /// Starts the lanes of each GPU from `place` on, and waits until all have dropped their sender.
    /// A task always goes to the same GPU, where its partition may be cached.
    fn on_gpus(
        &self,
        shares: &[Arc<Share>],
        place: usize,
        (alive, ended): (mpsc::Sender<()>, mpsc::Receiver<()>),
    ) {
        let Some(share) = shares.get(place) else {
            drop(alive);
            while ended.recv_timeout(POLL) == Err(RecvTimeoutError::Timeout) {
                self.check(self.runtime.poll());
            }
            return;
        };
        let tasks = self.results.len().saturating_sub(place).div_ceil(shares.len());
        let lanes = share.gpu.threads.current_num_threads().min(tasks);
        let (next, working) = (AtomicUsize::new(place), AtomicUsize::new(lanes));
        let work = || {
            let taken = std::iter::repeat_with(|| next.fetch_add(shares.len(), Ordering::Relaxed));
            for index in taken.take_while(|&index| self.is_wanted(index)) {
                let (result, was_crowded) =
                    share.run(self.runtime, |lane| (self.task)(index, lane));
                self.record(index, result);
                let one_fewer = |lanes| (lanes > 1).then(|| lanes - 1);
                if was_crowded
                    && working.fetch_update(Ordering::Relaxed, Ordering::Relaxed, one_fewer).is_ok()
                {
                    return;
                }
            }
        };
        share.gpu.threads.in_place_scope(|scope| {
            for alive in std::iter::repeat_n(alive.clone(), lanes) {
                scope.spawn(|_| {
                    let _alive = alive;
                    work();
                });
            }
            self.on_gpus(shares, place + 1, (alive, ended));
        });
    }
}
