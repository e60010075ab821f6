//! Runs numbered tasks on several threads, and returns their results in order.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use crate::sync::{locked, once};
use crate::{Error, Result, host_memory};

/// How often the caller's thread polls during a long job.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Asks whether a job should go on. An error ends the job, which is how Ctrl-C works in Python.
pub type Poll<'a> = &'a (dyn Fn() -> Result<()> + Sync);

pub fn cores() -> usize {
    // The answer is cached because finding it reads several files.
    static CORES: OnceLock<usize> = OnceLock::new();
    *once(&CORES, || thread::available_parallelism().map_or(1, usize::from))
}

/// Runs `count` tasks on the host's cores.
pub fn on_host<T: Send + Sync>(
    poll: Poll,
    count: usize,
    task: impl Fn(usize) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    if count == 1 {
        return Ok(vec![task(0)?]);
    }
    let results = TaskResults::new(count)?;
    results.run_on_cores(poll, &task);
    results.finish()
}

/// Runs a task for each piece, such as a part of a slice, on the host's cores.
pub fn for_each<P: Send, T: Send + Sync>(
    poll: Poll,
    pieces: impl IntoIterator<Item = P>,
    task: impl Fn(P) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let pieces = Vec::from_iter(pieces.into_iter().map(|piece| Mutex::new(Some(piece))));
    on_host(poll, pieces.len(), |index| {
        task(locked(&pieces[index]).take().expect("each task runs once"))
    })
}

/// The results of a set of tasks, which threads record as they finish them.
pub struct TaskResults<T> {
    values: Vec<OnceLock<T>>,
    /// The first error. No task starts after it.
    failure: Mutex<Option<Error>>,
}

impl<T: Send + Sync> TaskResults<T> {
    pub fn new(count: usize) -> Result<Self> {
        let values = host_memory::collect(count, (0..count).map(|_| OnceLock::new()))?;
        Ok(Self { values, failure: Mutex::default() })
    }

    pub fn count(&self) -> usize {
        self.values.len()
    }

    /// Whether the task exists and no task has failed.
    pub fn should_run(&self, index: usize) -> bool {
        index < self.count() && locked(&self.failure).is_none()
    }

    /// Returns the value, or records the error as the failure of the whole set.
    pub fn check<V>(&self, result: Result<V>) -> Option<V> {
        result.map_err(|error| _ = locked(&self.failure).get_or_insert(error)).ok()
    }

    pub fn record(&self, index: usize, result: Result<T>) {
        self.check(result).map(|value| self.values[index].set(value));
    }

    /// The threads are started for this call and are not from a pool, so this also works in a
    /// forked child.
    fn run_on_cores(&self, poll: Poll, task: &(dyn Fn(usize) -> Result<T> + Sync)) {
        let next = AtomicUsize::new(0);
        let work = |is_caller: bool| {
            let mut polled = Instant::now();
            let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
            for index in taken.take_while(|&index| self.should_run(index)) {
                self.record(index, task(index));
                if is_caller && polled.elapsed() > POLL_INTERVAL {
                    self.check(poll());
                    polled = Instant::now();
                }
            }
        };
        let helpers = host_memory::affordable_threads(cores().min(self.count()).saturating_sub(1));
        thread::scope(|scope| {
            for _ in 0..helpers {
                // If a thread cannot be started, the others do its share.
                let _ = thread::Builder::new().spawn_scoped(scope, || work(false));
            }
            work(true);
        });
    }

    pub fn finish(self) -> Result<Vec<T>> {
        let (count, failure) = (self.count(), locked(&self.failure).take());
        let values = self.values.into_iter().filter_map(OnceLock::into_inner);
        failure.map_or_else(|| host_memory::collect(count, values), Err)
    }
}
