//! Device memory for arrays. All their work is on one stream, so a freed block can be reused at
//! once. It goes back to the pool, and so to other streams, only after a wait.

use std::collections::BTreeMap;
use std::mem::take;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use cuready_driver::Context;

use super::pool::{Allocation, Pool, rounded, shown};
use super::{Gpu, diagnosis, is_forked};
use crate::sync::locked;
use crate::{Cause, Error, Result, Runtime};

/// Keeps the waste of a large array under 1%.
const MAX_STEP: usize = 1 << 20;
/// Idle blocks of sizes that no longer come up are kept up to this, and twice the most in use.
const SLACK: usize = 256 << 20;

pub struct Heap {
    gpu: &'static Gpu,
    pool: Arc<Pool>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    idle: BTreeMap<usize, Vec<Allocation>>,
    /// Freed, but perhaps still in use on another library's stream.
    returned: Vec<Allocation>,
    held: usize,
    in_use: usize,
    most_in_use: usize,
}

pub struct Block {
    allocation: Option<Allocation>,
    pub address: u64,
    pub has_left_stream: AtomicBool,
    heap: Arc<Heap>,
}

impl State {
    /// The smallest idle block that wastes less than a quarter.
    fn reuse(&mut self, size: usize) -> Option<Allocation> {
        self.idle
            .range_mut(size..=size.saturating_add(size / 4))
            .find_map(|(_, blocks)| blocks.pop())
    }
}

impl Heap {
    pub fn new(gpu: &'static Gpu, pool: Arc<Pool>) -> Arc<Self> {
        Arc::new(Self { gpu, pool, state: Mutex::default() })
    }

    pub fn allocate(self: &Arc<Self>, len: usize, runtime: &Runtime) -> Result<Block> {
        let size = rounded(len, MAX_STEP);
        let reused = locked(&self.state).reuse(size);
        let allocation = reused.map_or_else(|| self.obtain(size, runtime), Ok)?;
        let mut state = locked(&self.state);
        state.in_use += allocation.len();
        state.most_in_use = state.most_in_use.max(state.in_use);
        let (address, has_left_stream) = (allocation.buffer().address(), AtomicBool::new(false));
        Ok(Block { allocation: Some(allocation), address, has_left_stream, heap: self.clone() })
    }

    fn obtain(&self, size: usize, runtime: &Runtime) -> Result<Allocation> {
        self.take_back(runtime)?;
        let mut state = locked(&self.state);
        if let Some(allocation) = state.reuse(size) {
            return Ok(allocation);
        }
        let is_hoarding = state.held > 2 * state.most_in_use + SLACK;
        drop(state);
        let release = || self.trim(runtime).map(|()| self.pool.free_idle());
        if is_hoarding {
            release()?;
        }
        let grow = || {
            self.gpu.visit(runtime, |context| self.pool.allocate_in(size, size, context, runtime))
        };
        let grown = match grow() {
            Err(error) if error.is(Cause::OutOfMemory) => release().and_then(|()| grow()),
            grown => grown,
        };
        grown.inspect(|_| locked(&self.state).held += size).map_err(|error| match error {
            Error::Finding(it) if it.cause == Cause::OutOfMemory => {
                diagnosis::of_array(self.gpu, shown(size), *it).into()
            }
            other => other,
        })
    }

    fn take_back(&self, runtime: &Runtime) -> Result<()> {
        let returned = take(&mut locked(&self.state).returned);
        if !returned.is_empty() {
            self.gpu.call(runtime, Context::wait)?;
        }
        let mut state = locked(&self.state);
        returned.into_iter().for_each(|it| state.idle.entry(it.len()).or_default().push(it));
        Ok(())
    }

    /// Gives its idle blocks back to the pool.
    pub fn trim(&self, runtime: &Runtime) -> Result<()> {
        self.take_back(runtime)?;
        let mut state = locked(&self.state);
        let idle = take(&mut state.idle);
        state.held -= idle.values().flatten().map(Allocation::len).sum::<usize>();
        drop(state);
        match self.gpu.station.get().filter(|_| !idle.is_empty()) {
            Some(station) => self.gpu.call(runtime, |_| station.stream.wait()),
            None => Ok(()),
        }
    }
}

impl Drop for Heap {
    fn drop(&mut self) {
        let state = take(&mut *locked(&self.state));
        if state.held > 0 {
            self.gpu.dispose_after_arrays(state);
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        let Some(allocation) = self.allocation.take().filter(|_| !is_forked()) else { return };
        let mut state = locked(&self.heap.state);
        state.in_use -= allocation.len();
        match self.has_left_stream.load(Ordering::Relaxed) {
            true => state.returned.push(allocation),
            false => state.idle.entry(allocation.len()).or_default().push(allocation),
        }
    }
}
