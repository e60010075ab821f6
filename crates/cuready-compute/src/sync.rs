//! Locks that a forked child can use.
//!
//! A child has only the thread that forked, so a lock that another thread held would stay locked
//! there for good. Whatever the CPU back end can reach in a child uses one of these:
//!
//! - [`BriefLock`] and [`once`] make a fork wait, so the child finds them free and their data whole.
//! - [`Turn`] is held for a whole computation, so a fork cannot wait for it. The child gets a new one.
//!
//! A plain `Mutex`, taken with [`locked`], is for what belongs to one job or to a GPU. A child
//! reaches neither.

use std::ops::{Deref, DerefMut};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};

use cuready_driver::{ForkGuard, fork_generation, watch_forks};

/// Nothing here is left half changed by a panic in a caller's function.
pub fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A mutex whose holder neither waits for anything nor calls the user's code.
#[derive(Debug, Default)]
pub struct BriefLock<T>(Mutex<T>);

pub struct BriefGuard<'a, T> {
    /// First, so that it is unlocked before a fork can go ahead.
    value: MutexGuard<'a, T>,
    _fork: ForkGuard,
}

impl<T> BriefLock<T> {
    pub fn new(value: T) -> Self {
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

/// The cell's value. If it has none, `make` gives it one, and must be brief.
pub fn once<T>(cell: &OnceLock<T>, make: impl FnOnce() -> T) -> &T {
    cell.get().unwrap_or_else(|| {
        let _fork = ForkGuard::take();
        cell.get_or_init(make)
    })
}

/// Lets one thread of a process work at a time. It guards no data, because a child may find that
/// work half done.
pub struct Turn {
    generation: usize,
    mutex: Mutex<()>,
    /// The one that replaces it after a fork.
    next: OnceLock<Box<Turn>>,
}

impl Turn {
    pub const fn new() -> Self {
        Self { generation: 0, mutex: Mutex::new(()), next: OnceLock::new() }
    }

    pub fn take(&self) -> MutexGuard<'_, ()> {
        watch_forks();
        let (mut turn, generation) = (self, fork_generation());
        while turn.generation != generation {
            turn = once(&turn.next, || Box::new(Self { generation, ..Self::new() })).as_ref();
        }
        locked(&turn.mutex)
    }
}
