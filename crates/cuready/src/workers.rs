//! Runs long work on all cores, with a progress bar if it takes a while.

use std::io::{self, IsTerminal};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};

/// More threads than this add memory to a scan, and no speed.
pub const SCANNERS: usize = 32;
/// Each of these may run an assembler, which can take gigabytes.
pub const REPAIRERS: usize = 8;
/// A thread that waits for one archive takes on other files, and archives nest.
const STACK_LEN: usize = 16 << 20;
const BAR_DELAY: Duration = Duration::from_millis(400);
const BAR_PERIOD: Duration = Duration::from_millis(100);

/// How far the work is: done, total, and a few words on it.
pub type Stage = (u64, u64, String);

/// How far a repair is.
pub fn modules(progress: &cuready_repair::Progress) -> Stage {
    let (done, total) = (progress.done.load(Relaxed), progress.total.load(Relaxed));
    (done, total, format!("{done} of {total} modules"))
}

/// Does the work in a rayon pool of at most so many threads. `verb` labels the bar.
pub fn run<T: Send>(
    max_threads: usize,
    verb: &str,
    stage: impl Fn() -> Stage + Send,
    work: impl FnOnce() -> io::Result<T> + Send,
) -> io::Result<T> {
    return_large_buffers();
    // Given 0, rayon reads that variable itself.
    let threads = match std::env::var_os("RAYON_NUM_THREADS") {
        Some(_) => 0,
        None => thread::available_parallelism().map_or(1, usize::from).min(max_threads),
    };
    let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).stack_size(STACK_LEN).build();
    let pool = pool.map_err(|error| io::Error::other(format!("cannot start {verb}: {error}")))?;
    let (running, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        if io::stderr().is_terminal() {
            let goes_on =
                move |delay| finished.recv_timeout(delay) == Err(RecvTimeoutError::Timeout);
            scope.spawn(move || show(verb, stage, goes_on));
        }
        let result = pool.install(work);
        drop(running);
        result
    })
}

/// glibc learns from each large buffer to keep the next, for each thread. Over a long scan that
/// triples the resident memory. Fixed thresholds turn that off.
#[allow(unsafe_code)]
fn return_large_buffers() {
    #[cfg(target_env = "gnu")]
    // SAFETY: mallopt takes two integers and no pointer, and may be called at any time.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 512 << 10);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 1 << 20);
    }
}

fn show(verb: &str, stage: impl Fn() -> Stage, still_running_after: impl Fn(Duration) -> bool) {
    if !still_running_after(BAR_DELAY) {
        return;
    }
    let style = ProgressStyle::with_template("{prefix} [{bar:30}] {wide_msg}");
    let style = style.expect("the template is valid").progress_chars("=> ");
    let bar = ProgressBar::new(1).with_style(style).with_prefix(verb.to_owned());
    while still_running_after(BAR_PERIOD) {
        let (done, total, words) = stage();
        bar.update(|state| {
            state.set_len(total.max(1));
            state.set_pos(done);
        });
        bar.set_message(words);
    }
    bar.finish_and_clear();
}
