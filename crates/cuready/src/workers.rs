//! Runs long work on all cores, with a progress bar if it takes a while.

use std::io::{self, IsTerminal};
use std::sync::RwLock;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use rayon::{ThreadBuilder, ThreadPoolBuilder};

/// More threads than this add memory to a scan, and no speed.
pub const SCANNERS: usize = 32;
/// Each of these may run an assembler, which can take gigabytes.
pub const REPAIRERS: usize = 8;
/// Each of these starts threads of its own for a long log.
pub const LOG_READERS: usize = 8;
/// A thread that waits for one archive takes on other files, and archives nest.
const STACK_LEN: usize = 16 << 20;
const IDLE_STACK_LEN: usize = 64 << 10;
const BAR_DELAY: Duration = Duration::from_millis(400);
const BAR_PERIOD: Duration = Duration::from_millis(100);

/// How much of the work is done, how much there is, and the text for the progress bar.
pub type BarState = (u64, u64, String);

/// The progress of a repair.
pub fn modules(progress: &cuready_repair::RepairProgress) -> BarState {
    let (done, total) = (progress.done.load(Relaxed), progress.total.load(Relaxed));
    (done, total, format!("{done} of {total} modules"))
}

/// Does the work as [`in_pool`] does. `verb` labels the bar.
pub fn run<T: Send>(
    max_threads: usize,
    verb: &str,
    progress: impl Fn() -> BarState + Send,
    work: impl FnOnce() -> T + Send,
) -> T {
    let (running, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        // Under a limit on processes, the bar's thread must leave room for the work's child process.
        if io::stderr().is_terminal() && can_start(2) {
            let goes_on =
                move |delay| finished.recv_timeout(delay) == Err(RecvTimeoutError::Timeout);
            let _ =
                thread::Builder::new().spawn_scoped(scope, move || show(verb, progress, goes_on));
        }
        let result = in_pool(max_threads, work);
        drop(running);
        result
    })
}

/// How many threads a pool of at most `max_threads` gets.
pub fn count(max_threads: usize) -> usize {
    let chosen = std::env::var("RAYON_NUM_THREADS").ok().and_then(|count| count.parse().ok());
    let cores = || thread::available_parallelism().map_or(1, usize::from).min(max_threads);
    chosen.filter(|count| *count > 0).unwrap_or_else(cores)
}

/// Does the work in a rayon pool of at most so many threads or, where they cannot be started, on
/// this thread. All use of rayon must be inside it: the global pool panics without threads.
pub fn in_pool<T: Send>(max_threads: usize, work: impl FnOnce() -> T + Send) -> T {
    return_large_buffers();
    let mut work = Some(work);
    let mut do_work = || work.take().expect("the work is done once")();
    let pool = ThreadPoolBuilder::new().num_threads(count(max_threads)).stack_size(STACK_LEN);
    // The work may start Python or an assembler, so the pool must leave room for one.
    let done = pool
        .build_scoped(ThreadBuilder::run, |pool| can_start(1).then(|| pool.install(&mut do_work)));
    done.ok().flatten().unwrap_or_else(|| {
        // This makes the thread a pool of one for good. It fails only if that was done before.
        std::mem::forget(ThreadPoolBuilder::new().num_threads(1).use_current_thread().build());
        do_work()
    })
}

/// Whether so many more threads or processes can run at once. A user's limit, a container's and a
/// job's all count, so trying is the only way to know.
pub fn can_start(count: usize) -> bool {
    let gate = RwLock::new(());
    thread::scope(|scope| {
        let closed = gate.write();
        let start = |_| {
            let idle = thread::Builder::new().stack_size(IDLE_STACK_LEN);
            idle.spawn_scoped(scope, || drop(gate.read())).ok()
        };
        let started: Vec<_> = (0..count).map_while(start).collect();
        drop(closed);
        started.into_iter().filter_map(|thread| thread.join().ok()).count() == count
    })
}

/// Once a large buffer is freed, glibc raises its thresholds and keeps later ones, for each thread.
/// Over a long scan that triples the resident memory. Setting the thresholds turns that off.
#[allow(unsafe_code)]
fn return_large_buffers() {
    #[cfg(all(unix, target_env = "gnu"))]
    // SAFETY: mallopt takes two integers and no pointer, and may be called at any time.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 512 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 20);
    }
}

fn show(
    verb: &str,
    progress: impl Fn() -> BarState,
    still_running_after: impl Fn(Duration) -> bool,
) {
    if !still_running_after(BAR_DELAY) {
        return;
    }
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    let bar = ProgressBar::new(1).with_style(style).with_prefix(verb.to_owned());
    while still_running_after(BAR_PERIOD) {
        let (done, total, words) = progress();
        bar.update(|state| {
            state.set_len(total.max(1));
            state.set_pos(done);
        });
        bar.set_message(words);
    }
    bar.finish_and_clear();
}
