//! Functions whose kernels are recorded once and replayed with one call.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use smallvec::smallvec;

use super::layout::shown;
use super::memory::Memory;
use super::node::{Node, Op, Term};
use super::session::{Session, Step, TRACE};
use super::{Array, Generator, Operand};
use crate::cuda::Replay;
use crate::error::refuse;
use crate::{DType, Result, Runtime};

/// What a function has done so far. Nothing of it has run.
pub struct Trace {
    pub id: u64,
    pub runtime: Runtime,
    steps: Vec<Step>,
    /// The memory of its own arrays, which no other work may have.
    pub own: Vec<Arc<Memory>>,
    /// That of its arguments, and of the arrays from outside that it uses.
    others: Vec<Arc<Memory>>,
    written: Vec<Arc<Node>>,
    /// For each generator, the array that a replay fills with its state, and the numbers drawn.
    draws: Vec<(Generator, Array, usize)>,
}

fn has<T>(list: &[Arc<T>], item: &Arc<T>) -> bool {
    list.iter().any(|it| Arc::ptr_eq(it, item))
}

fn meet<T: Ord>(a: &Range<T>, b: &Range<T>) -> bool {
    a.start < b.end && b.start < a.end
}

impl Array {
    /// The addresses from its first value to past its last, if it has any in memory.
    fn bytes(&self) -> Option<Range<u64>> {
        let (start, span) = (self.node().memory()?.address, self.layout.span());
        let at = |it: isize| start.wrapping_add_signed((it * self.dtype().size() as isize) as i64);
        (self.size() > 0).then(|| at(span.start)..at(span.end))
    }

    /// Two arrays from another library can be the same memory, so addresses are compared.
    fn overlaps(&self, other: &Self) -> bool {
        match Arc::ptr_eq(&self.values, &other.values) {
            true => meet(&self.layout.span(), &other.layout.span()),
            false => self.bytes().zip(other.bytes()).is_some_and(|(a, b)| meet(&a, &b)),
        }
    }
}

impl Trace {
    /// Its own memory that it no longer uses, if some is of about this size.
    pub fn spare(&self, size: usize) -> Option<Arc<Memory>> {
        self.own
            .iter()
            .find(|it| Arc::strong_count(it) == 1 && (size..=2 * size).contains(&it.size))
            .cloned()
    }

    pub fn add(&mut self, step: Step, memories: Vec<Arc<Memory>>) {
        self.steps.push(step);
        for memory in memories {
            if !has(&self.own, &memory) && !has(&self.others, &memory) {
                self.others.push(memory);
            }
        }
    }

    pub fn note_write(&mut self, node: &Arc<Node>) {
        if node.memory().is_some_and(|it| !has(&self.own, it)) && !has(&self.written, node) {
            self.written.push(node.clone());
        }
    }
}

impl Session<'_> {
    /// An array of the capture's, which each replay fills before its first step.
    fn placeholder(&mut self, shape: &[usize], dtype: DType) -> Result<Array> {
        let array = self.untraced(|session| session.uninitialized(shape, dtype))?;
        let node = Node::ready(self.evaluate(&array.node())?, dtype, array.size(), self.trace_id());
        Ok(Array::of(self.runtime, node, array.layout.clone()))
    }

    /// During a capture, where a generator's state will be, and how many numbers came before these.
    pub(super) fn draw(
        &mut self,
        generator: &Generator,
        count: usize,
    ) -> Result<Option<(Array, usize)>> {
        let Some(trace) = &mut self.trace else { return Ok(None) };
        if let Some((_, state, drawn)) =
            trace.draws.iter_mut().find(|it| Arc::ptr_eq(&it.0.0, &generator.0))
        {
            return Ok(Some((state.clone(), std::mem::replace(drawn, *drawn + count))));
        }
        let state = self.placeholder(&[2], DType::I64)?;
        self.trace
            .iter_mut()
            .for_each(|trace| trace.draws.push((generator.clone(), state.clone(), count)));
        Ok(Some((state, 0)))
    }

    /// Stores into a placeholder, which no caller may touch.
    fn fill(&mut self, placeholder: &Array, value: Operand) -> Result<()> {
        let value = self.stored(value, placeholder.shape(), placeholder.dtype())?;
        if placeholder.size() == 0 {
            Ok(())
        } else {
            self.overwrite(placeholder, &placeholder.node(), value)
        }
    }
}

/// Ends this thread's capture, even if its function panics.
struct Tracing;

impl Drop for Tracing {
    fn drop(&mut self) {
        drop(TRACE.take());
    }
}

/// A function of arrays that has been traced. Calling it starts a CUDA graph, where the driver has
/// them, and otherwise its kernels one by one. Any number of threads can call it at once.
pub struct Captured {
    /// First, since it is dropped before the memory that it uses.
    replay: Option<Replay>,
    trace: Box<Trace>,
    arguments: Vec<Array>,
    results: Vec<Array>,
}

impl Captured {
    /// Traces the function, for arguments of the examples' shapes and types, and runs none of it.
    ///
    /// It cannot read values. Each call sees and makes changes in place, to its arguments and to the
    /// arrays that it closes over, and draws new random numbers. All else is as it was traced.
    pub fn new(
        runtime: &Runtime,
        examples: &[Array],
        function: impl FnOnce(&[Array]) -> Result<Vec<Array>>,
    ) -> Result<Self> {
        static LAST: AtomicU64 = AtomicU64::new(0);
        let mut session = Session::open(runtime)?;
        if session.trace.is_some() {
            refuse!("a function cannot be captured while another is; call it directly");
        }
        let (id, (steps, own, others, written, draws)) =
            (LAST.fetch_add(1, Ordering::Relaxed) + 1, Default::default());
        session.trace = Some(Box::new(Trace {
            id,
            runtime: runtime.clone(),
            steps,
            own,
            others,
            written,
            draws,
        }));
        let arguments = examples
            .iter()
            .map(|it| session.placeholder(it.shape(), it.dtype()))
            .collect::<Result<Vec<_>>>();
        drop(session);
        let (_tracing, arguments) = (Tracing, arguments?);
        let results = function(&arguments)?;

        let mut session = Session::open(runtime)?;
        // The last result is likely to need the others, which its kernel can then store.
        for result in results.iter().rev() {
            let node = session.node(result)?;
            session.evaluate(&node)?;
        }
        let trace = session.trace.take().expect("this thread is tracing");
        let replay = session
            .gpu
            .filter(|_| !trace.steps.is_empty())
            .map(|gpu| gpu.record(&trace.steps))
            .transpose()?
            .flatten();
        Ok(Self { replay, trace, arguments, results })
    }

    #[doc(hidden)]
    pub fn is_tracing() -> bool {
        TRACE.with_borrow(Option::is_some)
    }

    /// Zeros that count as an array from outside, even in a captured function.
    #[doc(hidden)]
    pub fn state(runtime: &Runtime, shape: &[usize], dtype: DType) -> Result<Array> {
        let zero = smallvec![Term::Scalar(0, dtype)];
        Session::open(runtime)?.untraced(|it| it.record((Op::Copy, dtype), zero, shape, dtype))
    }

    #[doc(hidden)]
    pub fn changed_arguments(&self) -> Vec<usize> {
        (0..self.arguments.len()).filter(|&it| self.writes(&self.arguments[it])).collect()
    }

    fn writes(&self, array: &Array) -> bool {
        has(&self.trace.written, &array.node())
    }

    /// It works on copies of the arguments, so it would miss a write through another name.
    fn check(&self, arguments: &[Array]) -> Result<()> {
        if arguments.len() != self.arguments.len() {
            refuse!(
                "the function was captured with {} arguments, and not {}",
                self.arguments.len(),
                arguments.len()
            );
        }
        for (index, (given, traced)) in arguments.iter().zip(&self.arguments).enumerate() {
            if (given.dtype(), given.shape()) != (traced.dtype(), traced.shape()) {
                let [given, traced] =
                    [given, traced].map(|it| format!("{} {}", it.dtype(), shown(it.shape())));
                refuse!(
                    "argument {index} is {given}, and was {traced} when the function was captured"
                );
            }
            if self.trace.written.is_empty() {
                continue;
            }
            let (bytes, is_written) = (given.bytes(), self.writes(traced));
            let is_in = |memory: &Arc<Memory>| {
                let all = memory.address..memory.address + memory.size as u64;
                bytes.as_ref().is_some_and(|it| meet(it, &all))
            };
            let overlaps = |(other, it): (usize, &Array)| other != index && given.overlaps(it);
            if self.trace.written.iter().filter_map(|it| it.memory()).any(is_in)
                || is_written
                    && (self.trace.others.iter().any(is_in)
                        || arguments.iter().enumerate().any(overlaps))
            {
                refuse!(
                    "the captured function writes to argument {index}, and also has it under another name"
                );
            }
            if is_written {
                given.check_writable()?;
                if given.node().memory().is_some_and(|it| !it.is_writable) {
                    refuse!("the captured function writes to argument {index}, which is read-only");
                }
            }
        }
        Ok(())
    }

    /// Starts it on copies of the arguments, and gives copies of its results.
    pub fn call(&self, arguments: &[Array]) -> Result<Vec<Array>> {
        self.check(arguments)?;
        let (mut session, trace) = (Session::open(&self.trace.runtime)?, &self.trace);
        if session.trace.is_some() {
            refuse!(
                "a captured function cannot be replayed while another is captured; call it directly"
            );
        }
        for (placeholder, argument) in self.arguments.iter().zip(arguments) {
            session.fill(placeholder, argument.into())?;
        }
        for (generator, state, count) in &trace.draws {
            for (index, word) in generator.reserve(*count).into_iter().enumerate() {
                session.fill(&state.narrow(0, index..index + 1), word.into())?;
            }
        }
        trace.written.iter().try_for_each(|node| session.evaluate_readers(node))?;
        match (session.gpu, &self.replay) {
            (Some(gpu), Some(replay)) => gpu.replay(replay)?,
            _ => trace
                .steps
                .iter()
                .try_for_each(|step| session.perform(step, trace.written.is_empty()))?,
        }
        let term = |array: &Array| Term::Node(array.node(), array.layout.clone());
        for (placeholder, argument) in
            self.arguments.iter().zip(arguments).filter(|it| self.writes(it.0))
        {
            session.overwrite(argument, &argument.node(), term(placeholder))?;
        }
        let copy = |result: &Array| {
            let copy = session.record(
                (Op::Copy, result.dtype()),
                smallvec![term(result)],
                result.shape(),
                result.dtype(),
            )?;
            session.evaluate(&copy.node()).map(|_| copy)
        };
        self.results.iter().map(copy).collect()
    }
}
