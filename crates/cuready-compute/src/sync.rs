//! Locks that a forked child can use.
//!
//! A forked child has only the thread that forked, so a lock that another thread held would stay
//! locked there for good. Everything that the CPU back end can reach in a child therefore uses one
//! of these:
//!
//! - [`BriefLock`] and [`once`] make a fork wait, so the child finds them free and their data
//!   consistent.
//! - [`LongLock`] is held for a whole computation, so a fork cannot wait for it. The child gets a
//!   new one.
//!
//! A plain `Mutex`, taken with [`locked`], is enough for what belongs to one job or to a GPU,
//! because a child can reach neither.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use cuready_driver::{ForkGuard, fork_generation, watch_forks};

/// Locks a mutex and ignores poisoning. A panic in a user's function leaves none of the crate's
/// data half changed.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A mutex that delays forks while it is held. Its holder must neither block nor call the user's
/// code.
#[derive(Debug, Default)]
pub struct BriefLock<T>(Mutex<T>);

pub struct BriefGuard<'a, T> {
    /// This field comes first, so that the mutex is unlocked before a fork can go ahead.
    value: MutexGuard<'a, T>,
    _fork: ForkGuard,
}

impl<T> BriefLock<T> {
    pub const fn new(value: T) -> Self {
        Self(Mutex::new(value))
    }

    pub fn lock(&self) -> BriefGuard<'_, T> {
        let _fork = ForkGuard::take();
        BriefGuard { value: locked(&self.0), _fork }
    }

    pub fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<T> Deref for BriefGuard<'_, T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

impl<T> DerefMut for BriefGuard<'_, T> {
    fn deref_mut(&mut self) -> &mut T {
        &mut self.value
    }
}

/// Like `OnceLock::get_or_init`, but safe against a fork. `make` must be brief.
pub fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let _fork = ForkGuard::take();
        cell.get_or_init(make)
    })
}

/// A lock that can be held for a long time. A forked child gets a fresh one. It guards no data,
/// because the child could find that data half changed.
pub struct LongLock {
    generation: usize,
    mutex: Mutex<()>,
    /// The lock that replaces this one after a fork.
    next: OnceLock<Box<LongLock>>,
}

impl LongLock {
    pub const fn new() -> Self {
        Self { generation: 0, mutex: Mutex::new(()), next: OnceLock::new() }
    }

    pub fn lock(&self) -> MutexGuard<'_, ()> {
        watch_forks();
        let (mut current, generation) = (self, fork_generation());
        while current.generation != generation {
            current = once(&current.next, || Box::new(Self { generation, ..Self::new() })).as_ref();
        }
        locked(&current.mutex)
    }
}
