//! Remembers that an array's values are valid indexes, so that using them again needs no check. On a
//! GPU each check is a wait.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

/// A number that exceeds each of a node's values, none of which is negative. Use it in a session,
/// whose lock orders the accesses.
#[derive(Default)]
pub struct IndexBound {
    /// Zero if no bound is known.
    bound: AtomicU64,
    version: AtomicU64,
}

impl IndexBound {
    /// Whether the values are known to be from 0 up to, but not including, `size`.
    pub fn is_within(&self, size: usize) -> bool {
        (1..=size as u64).contains(&self.bound.load(Relaxed))
    }

    /// A number that changes whenever the values may have.
    pub fn version(&self) -> u64 {
        self.version.load(Relaxed)
    }

    /// Notes a bound that held for this version of the values.
    pub fn set(&self, bound: u64, version: u64) {
        if version == self.version() {
            self.bound.store(bound, Relaxed);
        }
    }

    /// Call this before the values change.
    pub fn forget(&self) {
        self.bound.store(0, Relaxed);
        self.version.store(self.version() + 1, Relaxed);
    }
}
