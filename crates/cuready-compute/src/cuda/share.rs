//! What one runtime has on one GPU, and how its tasks share the memory there.

use std::cell::RefCell;
use std::sync::atomic::Ordering;
use std::sync::{Arc, OnceLock, PoisonError, RwLock};

use cuready_driver::{Context, Queue};

use super::Gpu;
use super::heap::Heap;
use super::lane::Lane;
use super::pool::Pool;
use crate::shelf::Shelf;
use crate::worker::Worker;
use crate::{Cause, Result, Runtime};

/// The bus idles for a moment between copies, which shows with smaller ones.
const SLOT_SIZE: usize = 4 << 20;

thread_local! {
    static QUEUE: RefCell<Option<(Context<'static>, Queue<'static>)>> = const { RefCell::new(None) };
}

pub struct Share {
    pub gpu: &'static Gpu,
    /// The bytes that it can hope for.
    pub capacity: usize,
    pub shelf: Shelf,
    pub pool: Arc<Pool>,
    pub heap: Arc<Heap>,
    /// Whether its arrays may use cuBLAS.
    pub(super) wants_blas: OnceLock<bool>,
    /// Held for writing by a batch that needs all the memory.
    room: RwLock<()>,
}

impl Share {
    pub fn new(gpu: &'static Gpu, budget: Option<usize>) -> Self {
        let capacity = budget.unwrap_or(usize::MAX).min(gpu.memory);
        // The rest is to compute in.
        let shelf = Shelf::new(capacity / 4 * 3);
        let pool = Pool::new(gpu, budget);
        let heap = Heap::new(gpu, pool.clone());
        Self {
            gpu,
            capacity,
            shelf,
            pool,
            heap,
            wants_blas: OnceLock::new(),
            room: RwLock::default(),
        }
    }

    /// Does a task on this thread, which is one of the GPU's. If memory runs out it tries again alone,
    /// giving up cached partitions as it must, and also says that the GPU was crowded.
    pub fn run<T>(
        &self,
        runtime: &Runtime,
        task: impl Fn(&mut dyn Worker) -> Result<T>,
    ) -> (Result<T>, bool) {
        let is_short =
            |result: &Result<T>| result.as_ref().is_err_and(|it| it.is(Cause::OutOfMemory));
        let beside_others = self.room.read().unwrap_or_else(PoisonError::into_inner);
        let result = self.attempt(runtime, &task);
        drop(beside_others);
        if !is_short(&result) {
            return (result, false);
        }
        let _alone = self.room.write().unwrap_or_else(PoisonError::into_inner);
        if let Err(error) = self.heap.trim(runtime) {
            return (Err(error), true);
        }
        loop {
            let result = self.attempt(runtime, &task);
            if !is_short(&result) || !self.shelf.drop_oldest() {
                return (result, true);
            }
        }
    }

    fn attempt<T>(
        &self,
        runtime: &Runtime,
        task: impl Fn(&mut dyn Worker) -> Result<T>,
    ) -> Result<T> {
        self.on_lane(runtime, |context, queue| task(&mut Lane::new(self, runtime, context, queue)))
    }

    /// Lends the queue of this thread, which is one of the GPU's.
    pub(super) fn on_lane<T>(
        &self,
        runtime: &Runtime,
        work: impl FnOnce(&Context<'static>, &mut Queue<'static>) -> Result<T>,
    ) -> Result<T> {
        QUEUE.with_borrow_mut(|slot| {
            let open = || {
                let context = self.gpu.context.enter()?;
                let queue = Queue::new(&context, SLOT_SIZE)?;
                self.gpu.pinned.fetch_add(2 * SLOT_SIZE, Ordering::Relaxed);
                Ok((context, queue))
            };
            let (context, queue) = match slot {
                Some(opened) => opened,
                None => slot.insert(open().map_err(|error| self.gpu.explain(error, runtime))?),
            };
            work(context, queue)
        })
    }
}
