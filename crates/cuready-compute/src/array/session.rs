//! One thread's turn with a runtime's arrays: recording recipes, and evaluating them.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::sync::atomic::Ordering;
use std::sync::{Arc, MutexGuard, Weak};

use cuready_expr::Call;
use cuready_expr::ptx::matmul::Product;
use cuready_expr::ptx::nest::Grid;

use super::capture::Trace;
use super::layout::{self, Layout};
use super::memory::Memory;
use super::node::{Node, Op, Recipe, Term, Terms};
use super::plan::{self, Job, Target};
use super::{Array, cpu};
use crate::cuda::{self, Share, Visitor};
use crate::error::refuse;
use crate::sync::{BriefLock, Turn};
use crate::{Cause, DType, Result, Runtime};

/// The most that one kernel computes, which bounds a loop's recipes and the time to compile.
const MAX_WEIGHT: usize = 512;
/// Memory that only recipes hold is freed by evaluating them, once there are more pieces than the
/// first, or more than the second and more bytes than the third or an eighth of the device's.
const MAX_ORPHANS: (usize, usize, usize) = (128, 3, 256 << 20);

/// Work that can be started. A nest comes with the address of its scratch memory.
pub enum Step {
    Nest(Call, u64),
    Product(Product),
}

/// What a runtime has for its arrays.
pub struct Space {
    pub share: Option<Arc<Share>>,
    turn: Turn,
    /// Values in memory that only recipes have, oldest first.
    orphans: BriefLock<VecDeque<Weak<Node>>>,
}

thread_local! {
    pub(super) static TRACE: RefCell<Option<Box<Trace>>> = const { RefCell::new(None) };
    static IS_IN_SESSION: Cell<bool> = const { Cell::new(false) };
    static IS_IN_COMPOSITE: Cell<bool> = const { Cell::new(false) };
}

impl Space {
    pub fn new(share: Option<Arc<Share>>) -> Self {
        Self { share, turn: Turn::new(), orphans: BriefLock::default() }
    }

    pub(super) fn adopt(&self, orphan: &Arc<Node>) {
        if orphan.trace == 0 && orphan.memory().is_some() && orphan.may_have_readers() {
            self.orphans.lock().push_back(Arc::downgrade(orphan));
        }
    }

    fn surplus_orphan(&self, is_short: bool) -> Option<Arc<Node>> {
        let (mut orphans, (most, few, bytes)) = (self.orphans.lock(), MAX_ORPHANS);
        let bytes = self.share.as_ref().map_or(bytes, |share| bytes.min(share.capacity / 8));
        orphans.retain(|it| it.strong_count() > 0);
        let size = |it: Arc<Node>| it.len * it.dtype.size();
        let are_large =
            || orphans.iter().filter_map(Weak::upgrade).map(size).sum::<usize>() > bytes;
        let is_over = is_short || orphans.len() > most || orphans.len() > few && are_large();
        is_over.then(|| orphans.pop_front()?.upgrade()).flatten()
    }
}

/// Records several operations as one, of which `work` must store the last. Memory that another
/// library can write is read only then, so they still fuse.
pub fn composite<T>(work: impl FnOnce() -> T) -> T {
    let was_inside = IS_IN_COMPOSITE.replace(true);
    let done = work();
    IS_IN_COMPOSITE.set(was_inside);
    done
}

/// The same for operations that give an array.
pub fn fused(work: impl FnOnce() -> Result<Array>) -> Result<Array> {
    let array = composite(work)?;
    if !IS_IN_COMPOSITE.get() && array.node().recipe().is_some_and(|it| it.is_volatile) {
        Session::open(array.runtime())?.evaluate(&array.node())?;
    }
    Ok(array)
}

pub struct Session<'a> {
    pub runtime: &'a Runtime,
    space: &'a Space,
    pub gpu: Option<Visitor<'a>>,
    /// Takes the steps, instead of their being started.
    pub trace: Option<Box<Trace>>,
    _turn: MutexGuard<'a, ()>,
}

impl Drop for Session<'_> {
    fn drop(&mut self) {
        TRACE.set(self.trace.take());
        IS_IN_SESSION.set(false);
    }
}

impl<'a> Session<'a> {
    pub fn open(runtime: &'a Runtime) -> Result<Self> {
        let space = runtime.space()?;
        let visit = |share: &'a Arc<Share>| {
            cuda::refuse_forked().and_then(|()| Visitor::new(share, runtime))
        };
        let gpu = space.share.as_ref().map(visit).transpose()?;
        if IS_IN_SESSION.get() {
            refuse!(
                "arrays cannot be used by a signal handler or a destructor that interrupts their own work"
            );
        }
        if TRACE.with_borrow(|trace| trace.as_ref().is_some_and(|it| !it.runtime.is(runtime))) {
            refuse!("a captured function can use the arrays of only one runtime");
        }
        let _turn = space.turn.take();
        IS_IN_SESSION.set(true);
        Ok(Self { runtime, space, gpu, trace: TRACE.take(), _turn })
    }

    pub fn trace_id(&self) -> u64 {
        self.trace.as_ref().map_or(0, |it| it.id)
    }

    /// Does work now, even during a capture.
    pub fn untraced<T>(&mut self, work: impl FnOnce(&mut Self) -> T) -> T {
        let trace = self.trace.take();
        let done = work(self);
        self.trace = trace;
        done
    }

    /// The array's value, if it can be used here.
    pub fn node(&mut self, array: &Array) -> Result<Arc<Node>> {
        if !array.runtime().is(self.runtime) {
            refuse!("the arrays belong to different runtimes; copy one to the other's first");
        }
        let node = array.node();
        match (node.trace, self.trace_id()) {
            (own, here) if own == here => {}
            // Each replay reads what its memory holds then.
            (0, _) => drop(self.untraced(|session| session.evaluate(&node))?),
            _ => refuse!(
                "an array that was made in a captured function is used outside it; return it, or write it into an array from outside"
            ),
        }
        Ok(node)
    }

    pub fn term(&mut self, array: &Array, shape: &[usize]) -> Result<Term> {
        Ok(Term::Node(self.node(array)?, array.layout.broadcast_to(shape)?))
    }

    /// An array of this shape and type, whose values the operation will give.
    pub fn record(
        &mut self,
        (op, taken): (Op, DType),
        terms: Terms,
        shape: &[usize],
        dtype: DType,
    ) -> Result<Array> {
        let len = layout::checked(shape)?;
        if len == 0 {
            return self.uninitialized(shape, dtype);
        }
        let mut recipe = Recipe::new(op, taken, terms);
        // A fold's terms can be far more than any array of the caller's, so they are not cut off.
        let most = MAX_WEIGHT + if matches!(op, Op::Fold { .. }) { op.weight() } else { 0 };
        while recipe.weight > most {
            recipe.weight = recipe.exact_weight();
            let weight = |node: &&Arc<Node>| node.recipe().map(|it| it.weight);
            if let Some(node) =
                recipe.nodes().max_by_key(weight).filter(|_| recipe.weight > most).cloned()
            {
                self.evaluate(&node)?;
            }
        }
        let is_due = recipe.is_volatile && !IS_IN_COMPOSITE.get();
        let node = Node::pending(recipe, dtype, len, self.trace_id());
        if is_due {
            self.evaluate(&node)?;
        }
        Ok(Array::of(self.runtime, node, Layout::packed(shape)))
    }

    /// An array in memory, with whatever that held.
    pub fn uninitialized(&mut self, shape: &[usize], dtype: DType) -> Result<Array> {
        let len = layout::checked(shape)?;
        self.relieve(false)?;
        let memory = self.with_room(|session| session.allocate(len * dtype.size()));
        Ok(Array::of(
            self.runtime,
            Node::ready(memory?, dtype, len, self.trace_id()),
            Layout::packed(shape),
        ))
    }

    fn allocate(&mut self, size: usize) -> Result<Arc<Memory>> {
        if let Some(memory) = self.trace.as_ref().and_then(|trace| trace.spare(size)) {
            return Ok(memory);
        }
        let memory = Arc::new(match self.gpu {
            Some(gpu) => Memory::on_device(gpu.share.heap.allocate(size, self.runtime)?, size),
            None => Memory::on_host(size)?,
        });
        self.trace.iter_mut().for_each(|trace| trace.own.push(memory.clone()));
        Ok(memory)
    }

    /// Keeps a loop that never asks for its results from holding all its inputs.
    fn relieve(&mut self, is_short: bool) -> Result<()> {
        while let Some(orphan) =
            self.trace.is_none().then(|| self.space.surplus_orphan(is_short)).flatten()
        {
            self.evaluate_readers(&orphan)?;
        }
        Ok(())
    }

    /// Tries again if the device is full, without the memory that only recipes held.
    fn with_room<T>(&mut self, work: impl Fn(&mut Self) -> Result<T>) -> Result<T> {
        match work(self) {
            Err(error) if error.is(Cause::OutOfMemory) => {
                self.relieve(true).map_err(|_| error).and_then(|()| work(self))
            }
            done => done,
        }
    }

    /// Evaluates all that would change if the value did.
    pub fn evaluate_readers(&mut self, node: &Node) -> Result<()> {
        node.dependents(self.trace_id()).iter().try_for_each(|it| self.compute(it).map(drop))
    }

    /// Starts all that the value needs, and gives its memory.
    pub fn evaluate(&mut self, node: &Arc<Node>) -> Result<Arc<Memory>> {
        match node.memory() {
            Some(memory) => Ok(memory.clone()),
            None => self
                .with_room(|it| it.compute(node))
                .and_then(|memory| self.relieve(false).map(|()| memory)),
        }
    }

    fn compute(&mut self, node: &Arc<Node>) -> Result<Arc<Memory>> {
        if let Some(job) = Job::of(node) {
            self.run(job)?;
        }
        Ok(node.memory().expect("its job stores it").clone())
    }

    /// Does a job in one kernel, after those for whatever cannot be part of that.
    pub fn run(&mut self, mut job: Job) -> Result<()> {
        let mut plan = loop {
            match plan::lower(&job, self.gpu.is_some()) {
                Ok(plan) if plan.is_hazard => job = self.detach(job)?,
                Ok(plan) => break plan,
                Err(blocker) => drop(self.compute(&blocker)?),
            }
        };
        let mut stored = Vec::with_capacity(plan.stores.len());
        for (operand, node) in std::mem::take(&mut plan.stores) {
            let memory = self.allocate(node.len * node.dtype.size())?;
            plan.call.places[operand].start += memory.address;
            stored.push((node, memory));
        }
        let size = self.gpu.map_or(0, |_| Grid::of(&plan.call).scratch);
        let scratch = (size > 0).then(|| self.allocate(size)).transpose()?;
        let step = Step::Nest(plan.call, scratch.as_ref().map_or(0, |it| it.address));
        self.start(step, plan.memories, matches!(job.target, Target::Own(_)))?;
        plan.inlined.iter().for_each(|node| node.was_inlined.store(true, Ordering::Relaxed));
        for (node, memory) in stored {
            node.fulfil(memory);
            if !node.is_named() {
                self.space.adopt(&node);
            }
        }
        Ok(())
    }

    /// The same write, from copies of what it reads.
    fn detach(&mut self, mut job: Job) -> Result<Job> {
        let packed = Layout::packed(&job.shape);
        for (term, dtype) in job.terms() {
            let recipe = Recipe::new(Op::Copy, dtype, [term.clone()].into_iter().collect());
            let copy = Node::pending(recipe, dtype, packed.len(), self.trace_id());
            self.compute(&copy)?;
            *term = Term::Node(copy, packed.clone());
        }
        Ok(job)
    }

    /// `memories` are those that it uses and did not allocate.
    pub fn start(
        &mut self,
        step: Step,
        memories: Vec<Arc<Memory>>,
        is_interruptible: bool,
    ) -> Result<()> {
        match &mut self.trace {
            Some(trace) => trace.add(step, memories),
            None => self.perform(&step, is_interruptible)?,
        }
        Ok(())
    }

    pub fn perform(&self, step: &Step, is_interruptible: bool) -> Result<()> {
        match self.gpu {
            Some(gpu) => gpu.start(step),
            None => cpu::perform(step, is_interruptible.then_some(self.runtime)),
        }
    }
}
