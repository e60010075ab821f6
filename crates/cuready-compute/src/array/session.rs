//! A session is one thread's exclusive use of a runtime's arrays, to record recipes and evaluate
//! them.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering;
use std::sync::{Arc, MutexGuard};

use cuready_expr::ptx::nest::Grid;

use super::Array;
use super::trace::Trace;
use crate::command::Command;
use crate::cuda::{self, ArrayDevice, GpuShare};
use crate::error::bail;
use crate::graph::assignment::{Assignment, Destination};
use crate::graph::layout::{self, Layout};
use crate::graph::memory::Memory;
use crate::graph::node::{ArrayNode, Op, Recipe, Term, Terms};
use crate::graph::{ArrayState, cpu, eager, plan, strided};
use crate::{Cause, DType, Result, Runtime};

/// The greatest weight that one kernel computes. This bounds the time to compile it, and the
/// recipes that a user's loop can pile up.
const MAX_WEIGHT: usize = 512;

thread_local! {
    /// The capture that this thread is recording, while no session holds it.
    pub(super) static TRACE: RefCell<Option<Box<Trace>>> = const { RefCell::new(None) };
    static IS_IN_SESSION: Cell<bool> = const { Cell::new(false) };
    static IS_IN_COMPOSITE: Cell<bool> = const { Cell::new(false) };
}

/// Records several operations as if they were one, such as the steps of softmax.
///
/// An operation that reads memory shared with another library is normally evaluated at once. Inside
/// `work` it is deferred, so that the operations still fuse. `work` must therefore store or
/// evaluate its final result.
pub fn composite<T>(work: impl FnOnce() -> T) -> T {
    /// Restores the flag even if `work` panics. A flag that stayed set would make this thread defer
    /// reads of shared memory for ever after.
    struct Restore(bool);
    impl Drop for Restore {
        fn drop(&mut self) {
            IS_IN_COMPOSITE.set(self.0);
        }
    }
    let _restore = Restore(IS_IN_COMPOSITE.replace(true));
    work()
}

/// Like [`composite`], for work that returns its result. That is evaluated here if it reads shared
/// memory.
pub fn fused(work: impl FnOnce() -> Result<Array>) -> Result<Array> {
    let array = composite(work)?;
    if !IS_IN_COMPOSITE.get()
        && array.node().recipe().is_some_and(|recipe| recipe.reads_shared_memory)
    {
        Session::open(array.runtime())?.evaluate(&array.node())?;
    }
    Ok(array)
}

pub struct Session<'a> {
    pub runtime: &'a Runtime,
    state: &'a ArrayState,
    pub gpu: Option<ArrayDevice<'a>>,
    /// The capture that is being recorded. Commands go there instead of being executed.
    pub trace: Option<Box<Trace>>,
    _lock: MutexGuard<'a, ()>,
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        TRACE.set(self.trace.take());
        IS_IN_SESSION.set(false);
    }
}

impl<'a> Session<'a> {
    pub fn open(runtime: &'a Runtime) -> Result<Self> {
        let state = runtime.array_state()?;
        let on_gpu = |share: &'a Arc<GpuShare>| {
            cuda::check_not_forked().and_then(|()| ArrayDevice::new(share, runtime.client()))
        };
        let gpu = state.share.as_ref().map(on_gpu).transpose()?;
        if IS_IN_SESSION.get() {
            bail!(
                "arrays cannot be used by a signal handler or a destructor that interrupts another array operation"
            );
        }
        if TRACE.with_borrow(|trace| trace.as_ref().is_some_and(|trace| !trace.runtime.is(runtime)))
        {
            bail!("a captured function can use the arrays of only one runtime");
        }
        let _lock = state.lock.lock();
        IS_IN_SESSION.set(true);
        Ok(Self { runtime, state, gpu, trace: TRACE.take(), _lock })
    }

    pub fn trace_id(&self) -> u64 {
        self.trace.as_ref().map_or(0, |trace| trace.id)
    }

    /// Whether small operations are computed at once.
    pub fn is_eager(&self) -> bool {
        self.gpu.is_none() && self.trace.is_none()
    }

    /// Runs `work` with any capture paused, so that its commands are executed and not recorded.
    pub fn outside_capture<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        /// Resumes the capture even if `work` panics.
        struct Paused<'s, 'a>(&'s mut Session<'a>, Option<Box<Trace>>);
        impl Drop for Paused<'_, '_> {
            fn drop(&mut self) {
                self.0.trace = self.1.take();
            }
        }
        let trace = self.trace.take();
        let paused = Paused(self, trace);
        work(paused.0)
    }

    /// The array's node, after checking that the array belongs to this runtime and to no other
    /// capture.
    pub fn node(&mut self, array: &Array) -> Result<Arc<ArrayNode>> {
        if !array.runtime().is(self.runtime) {
            bail!(
                "the arrays belong to different runtimes; copy one of them to the other's runtime first"
            );
        }
        let node = array.node();
        match (node.trace, self.trace_id()) {
            (own, here) if own == here => {}
            // An array from outside the capture is put in memory, so that each replay can read its
            // current values.
            (0, _) => drop(self.outside_capture(|session| session.evaluate(&node))?),
            _ => bail!(
                "an array that was made in a captured function is used outside it; return it, or write it into an array from outside"
            ),
        }
        Ok(node)
    }

    pub fn term(&mut self, array: &Array, shape: &[usize]) -> Result<Term> {
        Ok(array.term(self.node(array)?, array.layout.broadcast_to(shape)?))
    }

    /// Records an operation on operands of `operand_type`, and returns the array of its results.
    pub fn record(
        &mut self,
        (op, operand_type): (Op, DType),
        terms: Terms,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Array> {
        let len = layout::checked_len(shape)?;
        if len == 0 {
            return self.uninitialized(shape, dtype);
        }
        if self.is_eager() && eager::can_compute(op, operand_type, &terms, len) {
            let memory = Memory::on_host(len * dtype.size())?;
            // SAFETY: the terms are on the host, where the session keeps writers out. The memory is new.
            #[allow(unsafe_code)]
            unsafe {
                let out = strided::bytes_at_mut(memory.address(), memory.size());
                eager::compute((op, operand_type), &terms, dtype, out);
            }
            let node = ArrayNode::ready(Arc::new(memory), dtype, len, 0);
            return Ok(Array::from_node(self.runtime, node, Layout::packed(shape)));
        }
        let mut recipe = Recipe::new(op, operand_type, terms);
        // A fold gets an allowance for itself. Without it its terms might be stored, and they can
        // be far larger than any array of the user's.
        let most =
            MAX_WEIGHT + if matches!(op, Op::Fold { .. }) { op.weight(operand_type) } else { 0 };
        while recipe.is_heavier_than(most) {
            let weight = |node: &&Arc<ArrayNode>| node.recipe().map(|recipe| recipe.weight);
            let heaviest =
                recipe.nodes().max_by_key(weight).expect("one operation is lighter").clone();
            self.evaluate(&heaviest)?;
        }
        let must_evaluate = recipe.reads_shared_memory && !IS_IN_COMPOSITE.get();
        let node = ArrayNode::pending(recipe, dtype, len, self.trace_id());
        if must_evaluate {
            self.evaluate(&node)?;
        }
        Ok(Array::from_node(self.runtime, node, Layout::packed(shape)))
    }

    /// Allocates an array, whose values are whatever the memory held before.
    pub fn uninitialized(&mut self, shape: &[usize], dtype: DType) -> Result<Array> {
        let len = layout::checked_len(shape)?;
        self.release_orphans(false)?;
        let memory = self.retry_if_full(|session| session.allocate(len * dtype.size()));
        Ok(Array::from_node(
            self.runtime,
            ArrayNode::ready(memory?, dtype, len, self.trace_id()),
            Layout::packed(shape),
        ))
    }

    fn allocate(&mut self, size: usize) -> Result<Arc<Memory>> {
        if let Some(memory) = self.trace.as_ref().and_then(|trace| trace.spare(size)) {
            return Ok(memory);
        }
        let memory = Arc::new(match self.gpu {
            Some(gpu) => {
                Memory::on_device(gpu.share.heap.allocate(size, self.runtime.client())?, size)
            }
            None => Memory::on_host(size)?,
        });
        self.trace.iter_mut().for_each(|trace| trace.own.push(memory.clone()));
        Ok(memory)
    }

    /// Frees surplus orphans by evaluating the recipes that read them. Otherwise a loop that never
    /// asks for its results would hold all its inputs.
    fn release_orphans(&mut self, is_out_of_memory: bool) -> Result<()> {
        while let Some(orphan) =
            self.trace.is_none().then(|| self.state.surplus_orphan(is_out_of_memory)).flatten()
        {
            self.evaluate_readers(&orphan)?;
        }
        Ok(())
    }

    /// Runs `work`. If the device is out of memory, frees all the orphans and runs it again.
    fn retry_if_full<T>(&mut self, work: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        match work(self) {
            Err(error) if error.is(Cause::OutOfMemory) => {
                self.release_orphans(true).map_err(|_| error).and_then(|()| work(self))
            }
            done => done,
        }
    }

    /// Evaluates every recipe that reads the node, so that the node's values may then change.
    pub fn evaluate_readers(&mut self, node: &ArrayNode) -> Result<()> {
        node.index_bound.forget();
        node.dependents(self.trace_id())
            .iter()
            .try_for_each(|reader| self.compute(reader).map(drop))
    }

    /// Starts all the work that a node needs, and returns its memory.
    pub fn evaluate(&mut self, node: &Arc<ArrayNode>) -> Result<Arc<Memory>> {
        match node.memory() {
            Some(memory) => Ok(memory.clone()),
            None => self
                .retry_if_full(|session| session.compute(node))
                .and_then(|memory| self.release_orphans(false).map(|()| memory)),
        }
    }

    fn compute(&mut self, node: &Arc<ArrayNode>) -> Result<Arc<Memory>> {
        if let Some(assignment) = Assignment::of(node) {
            self.run(assignment)?;
        }
        Ok(node.memory().expect("the assignment has stored the node").clone())
    }

    /// Does an assignment in one kernel, after evaluating whatever cannot be fused into that
    /// kernel.
    pub fn run(&mut self, mut assignment: Assignment) -> Result<()> {
        let mut plan = loop {
            match plan::plan_kernel(&assignment, self.gpu.is_some()) {
                Ok(plan) if plan.has_overlap => assignment = self.copy_inputs(assignment)?,
                Ok(plan) => break plan,
                Err(blocker) => drop(self.compute(&blocker)?),
            }
        };
        let mut stored = Vec::with_capacity(plan.stores.len());
        for (operands, node) in std::mem::take(&mut plan.stores) {
            let memory = self.allocate(node.len * node.dtype.size())?;
            plan.call.places[operands].iter_mut().for_each(|place| place.start += memory.address());
            stored.push((node, memory));
        }
        let size = self.gpu.map_or(0, |_| Grid::of(&plan.call).scratch);
        let scratch = (size > 0).then(|| self.allocate(size)).transpose()?;
        let command =
            Command::Loops(plan.call, scratch.as_ref().map_or(0, |memory| memory.address()));
        let is_interruptible = matches!(assignment.destination, Destination::NewMemory(_));
        // SAFETY: the planner has checked each existing operand against its memory, and found no
        // overlap. The other outputs and the scratch memory were just allocated at their full size.
        #[allow(unsafe_code)]
        unsafe { self.submit(command, plan.memories, is_interruptible) }?;
        plan.inlined.iter().for_each(|node| node.was_inlined.store(true, Ordering::Relaxed));
        for (node, memory) in stored {
            node.set_memory(memory);
            if !node.has_array() {
                self.state.note_orphan(&node);
            }
        }
        Ok(())
    }

    /// Makes an assignment read from fresh copies, so that its inputs no longer overlap its output.
    fn copy_inputs(&mut self, mut assignment: Assignment) -> Result<Assignment> {
        let packed = Layout::packed(&assignment.shape);
        for (term, dtype) in assignment.terms() {
            let recipe = Recipe::new(Op::Copy, dtype, [term.clone()].into_iter().collect());
            let copy = ArrayNode::pending(recipe, dtype, packed.len(), self.trace_id());
            self.compute(&copy)?;
            *term = Term::Node(copy, packed.clone());
        }
        Ok(assignment)
    }

    /// Executes a command or, during a capture, records it.
    ///
    /// # Safety
    /// - The [`Command`] must be valid for this session's back end.
    /// - All the memory that it uses must be in `memories`, or have been allocated by this session.
    #[allow(unsafe_code)]
    pub unsafe fn submit(
        &mut self,
        command: Command,
        memories: Vec<Arc<Memory>>,
        is_interruptible: bool,
    ) -> Result<()> {
        match &mut self.trace {
            Some(trace) => trace.add(command, memories),
            // SAFETY: the caller guarantees the command.
            None => unsafe { self.execute(&command, is_interruptible) }?,
        }
        Ok(())
    }

    /// Enqueues a command on the GPU, or runs it on the CPU. Work in place must not be
    /// interruptible, since that would leave the user's array half written.
    ///
    /// # Safety
    /// The [`Command`] must be valid for this session's back end.
    #[allow(unsafe_code)]
    pub unsafe fn execute(&self, command: &Command, is_interruptible: bool) -> Result<()> {
        let client = self.runtime.client();
        let poll = || if is_interruptible { client.poll() } else { Ok(()) };
        // SAFETY: the caller guarantees the command.
        unsafe {
            match self.gpu {
                Some(gpu) => gpu.enqueue(command),
                None => cpu::run(command, &poll),
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;
    use crate::Backend;

    fn panics(work: impl FnOnce()) {
        catch_unwind(AssertUnwindSafe(work)).unwrap_err();
    }

    #[test]
    fn a_panic_ends_a_composite_operation() {
        panics(|| composite(|| panic!("on purpose")));
        assert!(!IS_IN_COMPOSITE.get());
    }

    #[test]
    fn a_panic_outside_a_capture_resumes_the_capture() {
        let runtime = Runtime::options().backend(Backend::Cpu).build();
        let mut session = Session::open(&runtime).unwrap();
        session.trace = Some(Box::new(Trace::new(&runtime)));
        panics(|| session.outside_capture(|_| panic!("on purpose")));
        assert!(session.trace.take().is_some());
    }

    #[test]
    #[should_panic(expected = "outside its array's memory")]
    fn a_view_beyond_its_memory_reaches_no_kernel() {
        let runtime = Runtime::options().backend(Backend::Cpu).build();
        let array = Array::from_slice(&runtime, &[1, 2, 3], &[3]).unwrap();
        let _ = array.with_layout(Layout::packed(&[4])).copy().unwrap().start();
    }
}
