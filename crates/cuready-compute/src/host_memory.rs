//! Allocations whose size depends on the user's data. Running out of memory must then be an error,
//! and never an abort.
//!
//! Rust aborts when an ordinary allocation fails, and a job makes many small ones. So it is not
//! enough for the large ones to be fallible: under `ulimit -v` or `ulimit -d` they must also stop
//! short of the limit, and leave some memory for the small ones.

use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::process::{Resource, getrlimit};

use crate::sync::LongLock;
use crate::{Error, Result};

/// What is left under a limit for the small allocations, and for reporting the error.
const HEADROOM: usize = 8 << 20;
/// The limits are checked again each time this many bytes have been allocated.
const CHECK_EVERY: usize = 1 << 20;
/// Roughly the bytes of bookkeeping, such as list entries and names, that go with each allocation.
const OVERHEAD: usize = 256;
/// A thread's stack, and the buffers that it computes in.
const THREAD_SIZE: usize = 8 << 20;
/// Each limit, and the field of `/proc/self/statm` that counts the pages against it.
const LIMITS: [(Resource, usize); 2] = [(Resource::As, 0), (Resource::Data, 5)];

pub fn is_limited() -> bool {
    LIMITS.iter().any(|limit| getrlimit(limit.0).current.is_some())
}

/// How many more bytes the process may allocate, or `None` if it has no limit.
fn spare() -> Option<usize> {
    let under = |(resource, field): (Resource, usize)| {
        let limit = usize::try_from(getrlimit(resource).current?).ok()?;
        let counts = fs::read_to_string("/proc/self/statm").ok()?;
        let pages: usize = counts.split(' ').nth(field)?.parse().ok()?;
        Some(limit.saturating_sub(pages * rustix::param::page_size()))
    };
    LIMITS.into_iter().filter_map(under).min()
}

/// The bytes that were freed and that glibc keeps for reuse. They still count against a limit.
#[cfg(target_env = "gnu")]
#[allow(unsafe_code)]
fn reusable() -> usize {
    // SAFETY: the call takes no arguments and only reads the allocator's own state.
    unsafe { libc::mallinfo() }.fordblks.cast_unsigned() as usize
}

#[cfg(not(target_env = "gnu"))]
fn reusable() -> usize {
    0
}

/// Whether an allocation leaves enough headroom. A job that ran out of memory leaves the process
/// near its limit even after it has freed everything. The next job can reuse that memory, so it
/// needs less headroom.
fn fits(size: usize) -> bool {
    let Some(left) = spare().map(|spare| spare.saturating_sub(size)) else { return true };
    left > HEADROOM || left > HEADROOM / 2 && reusable() > HEADROOM
}

/// Runs `attempt`, which allocates about `size` bytes or returns `None`, unless that would come too
/// near a limit.
pub fn allocate<T>(size: usize, attempt: impl FnOnce() -> Option<T>) -> Result<T> {
    static UNCHECKED: AtomicUsize = AtomicUsize::new(0);
    static CHECKING: LongLock = LongLock::new();
    let counted = size.min(CHECK_EVERY) + OVERHEAD;
    let allocated = if UNCHECKED.fetch_add(counted, Ordering::Relaxed) + counted < CHECK_EVERY {
        attempt()
    } else {
        // Two threads must not both be given the last of the memory. Without a limit, no lock is
        // taken.
        let is_limited = is_limited();
        let _lock = is_limited.then(|| CHECKING.lock());
        if is_limited && !fits(size) {
            return Err(Error::HostMemory(size));
        }
        UNCHECKED.store(0, Ordering::Relaxed);
        attempt()
    };
    allocated.ok_or(Error::HostMemory(size))
}

/// An empty vector that can hold this many values.
pub fn vector<T>(capacity: usize) -> Result<Vec<T>> {
    allocate(capacity.saturating_mul(size_of::<T>()), || {
        let mut values = Vec::new();
        values.try_reserve_exact(capacity).ok().map(|()| values)
    })
}

/// Collects `count` values into a vector.
pub fn collect<T>(count: usize, values: impl IntoIterator<Item = T>) -> Result<Vec<T>> {
    let mut all = vector(count)?;
    all.extend(values);
    Ok(all)
}

/// Checks that `size` bytes could be allocated. Call this before code that would abort without
/// them, such as another library's.
pub fn ensure_available(size: usize) -> Result<()> {
    match size < CHECK_EVERY {
        true => allocate(size, || Some(())),
        false => vector::<u8>(size).map(|trial| drop(std::hint::black_box(trial))),
    }
}

/// How many of the wanted threads can be started within the limits.
pub fn affordable_threads(wanted: usize) -> usize {
    let most = |spare: usize| spare.saturating_sub(HEADROOM) / THREAD_SIZE;
    if wanted == 0 { 0 } else { spare().map_or(wanted, |spare| wanted.min(most(spare))) }
}
