//! Functions whose kernels are recorded once and replayed with one call.

use std::sync::Arc;

use smallvec::smallvec;

use super::overlap::intersect;
use super::session::{Session, TRACE};
use super::trace::{RandomState, Trace, contains_arc};
use super::{Array, Operand};
use crate::cuda::RecordedGraph;
use crate::error::bail;
use crate::graph::layout::format_shape;
use crate::graph::memory::Memory;
use crate::graph::node::{ArrayNode, Op, Term};
use crate::{DType, Result, Runtime};

impl Session<'_> {
    /// Makes an array that each replay fills before its first command, such as an argument.
    fn placeholder(&mut self, shape: &[usize], dtype: DType) -> Result<Array> {
        let array = self.outside_capture(|session| session.uninitialized(shape, dtype))?;
        let node =
            ArrayNode::ready(self.evaluate(&array.node())?, dtype, array.size(), self.trace_id());
        Ok(Array::from_node(self.runtime, node, array.layout.clone()))
    }

    /// Reserves `count` random numbers during a capture. It returns the array that will hold the
    /// generator's key and counter on each replay, and how many numbers the capture drew before
    /// these. Outside a capture it returns `None`.
    pub(super) fn draw(
        &mut self,
        generator: &Arc<RandomState>,
        count: usize,
    ) -> Result<Option<(Array, usize)>> {
        let Some(trace) = &mut self.trace else { return Ok(None) };
        if let Some((_, state, drawn)) =
            trace.draws.iter_mut().find(|(drawn_from, ..)| Arc::ptr_eq(drawn_from, generator))
        {
            return Ok(Some((state.clone(), std::mem::replace(drawn, *drawn + count))));
        }
        let state = self.placeholder(&[2], DType::I64)?;
        self.trace
            .iter_mut()
            .for_each(|trace| trace.draws.push((generator.clone(), state.clone(), count)));
        Ok(Some((state, 0)))
    }

    /// Stores a value into a placeholder.
    fn fill(&mut self, placeholder: &Array, value: Operand) -> Result<()> {
        let value = self.term_to_store(value, placeholder.shape(), placeholder.dtype())?;
        if placeholder.size() == 0 {
            Ok(())
        } else {
            self.overwrite(placeholder, &placeholder.node(), value)
        }
    }
}

/// Ends this thread's capture when it is dropped, even after an error or a panic.
struct CaptureGuard;

impl Drop for CaptureGuard {
    fn drop(&mut self) {
        drop(TRACE.take());
    }
}

/// A function of arrays whose kernels have been recorded. Calling it launches them as one CUDA
/// graph or, if the driver has no graphs, one by one. Any number of threads can call it at once.
pub struct Captured {
    /// This field comes first, so that the graph is dropped before the memory that it uses.
    graph: Option<RecordedGraph>,
    trace: Box<Trace>,
    arguments: Vec<Array>,
    results: Vec<Array>,
}

impl Captured {
    /// Records the function for arguments with the shapes and types of `examples`. None of its
    /// kernels run yet, so the function cannot read any array's values.
    ///
    /// Each later call reads the current values of its arguments and of the arrays that the
    /// function closes over, repeats the function's writes to them, and draws new random numbers.
    /// Everything else stays as it was during the recording.
    pub fn new(
        runtime: &Runtime,
        examples: &[Array],
        function: impl FnOnce(&[Array]) -> Result<Vec<Array>>,
    ) -> Result<Self> {
        if Self::is_tracing() {
            bail!("a function cannot be captured during another capture; call it directly instead");
        }
        // This is declared first so that it is dropped last: a session puts the trace back.
        let _guard;
        let arguments = {
            let mut session = Session::open(runtime)?;
            _guard = CaptureGuard;
            session.trace = Some(Box::new(Trace::new(runtime)));
            let placeholder =
                |example: &Array| session.placeholder(example.shape(), example.dtype());
            examples.iter().map(placeholder).collect::<Result<Vec<_>>>()?
        };
        let results = function(&arguments)?;

        let mut session = Session::open(runtime)?;
        // The last result is likely to depend on the others, so its kernel can store them on the
        // way.
        for result in results.iter().rev() {
            let node = session.node(result)?;
            session.evaluate(&node)?;
        }
        let trace = session.trace.take().expect("this thread is tracing");
        let graph = session
            .gpu
            .filter(|_| !trace.commands.is_empty())
            .map(|gpu| gpu.record(&trace.commands))
            .transpose()?
            .flatten();
        Ok(Self { graph, trace, arguments, results })
    }

    #[doc(hidden)]
    pub fn is_tracing() -> bool {
        TRACE.with_borrow(Option::is_some)
    }

    /// An array of zeros that outlives the current capture, as if it had been made before it.
    #[doc(hidden)]
    pub fn state(runtime: &Runtime, shape: &[usize], dtype: DType) -> Result<Array> {
        let zero = smallvec![Term::Scalar(0, dtype.part())];
        Session::open(runtime)?
            .outside_capture(|session| session.record((Op::Copy, dtype), zero, shape, dtype))
    }

    #[doc(hidden)]
    pub fn changed_arguments(&self) -> Vec<usize> {
        (0..self.arguments.len()).filter(|&index| self.writes(&self.arguments[index])).collect()
    }

    fn writes(&self, array: &Array) -> bool {
        contains_arc(&self.trace.written, &array.node())
    }

    /// Checks the arguments of a call. A replay works on copies of them, so it would miss a write
    /// that reaches an argument through another view. Such calls are refused.
    fn check(&self, arguments: &[Array]) -> Result<()> {
        if arguments.len() != self.arguments.len() {
            bail!(
                "the function was captured with {} arguments, but is called with {}",
                self.arguments.len(),
                arguments.len()
            );
        }
        for (index, (given, traced)) in arguments.iter().zip(&self.arguments).enumerate() {
            if (given.dtype(), given.shape()) != (traced.dtype(), traced.shape()) {
                let [given, traced] = [given, traced]
                    .map(|array| format!("{} {}", array.dtype(), format_shape(array.shape())));
                bail!(
                    "argument {index} is {given}, but it was {traced} when the function was captured"
                );
            }
            if self.trace.written.is_empty() {
                continue;
            }
            let (bytes, is_written) = (given.bytes(), self.writes(traced));
            let is_in = |memory: &Arc<Memory>| {
                let all = memory.address()..memory.address() + memory.size() as u64;
                bytes.as_ref().is_some_and(|bytes| intersect(bytes, &all))
            };
            let overlaps =
                |(position, other): (usize, &Array)| position != index && given.overlaps(other);
            if self.trace.written.iter().filter_map(|node| node.memory()).any(is_in)
                || is_written
                    && (self.trace.external.iter().any(is_in)
                        || arguments.iter().enumerate().any(overlaps))
            {
                bail!(
                    "the captured function also reaches argument {index} under another name, and writes to one of the two; pass a copy"
                );
            }
            if is_written {
                given.check_writable()?;
                if given.node().memory().is_some_and(|memory| !memory.is_writable) {
                    bail!("the captured function writes to argument {index}, which is read-only");
                }
            }
        }
        Ok(())
    }

    /// Runs the function on copies of the arguments, and returns copies of its results. Arguments
    /// that it writes to are copied back.
    pub fn call(&self, arguments: &[Array]) -> Result<Vec<Array>> {
        self.check(arguments)?;
        let (mut session, trace) = (Session::open(&self.trace.runtime)?, &self.trace);
        if session.trace.is_some() {
            bail!(
                "a captured function cannot be replayed during another capture; call the original function instead"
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
        // SAFETY: each command was valid when it was recorded, and the trace has kept all its
        // memory allocated. The session keeps other threads out.
        #[allow(unsafe_code)]
        unsafe {
            match (session.gpu, &self.graph) {
                (Some(gpu), Some(graph)) => gpu.replay(graph)?,
                (None, _) | (_, None) => trace
                    .commands
                    .iter()
                    .try_for_each(|command| session.execute(command, trace.written.is_empty()))?,
            }
        }
        let term = |array: &Array| array.term(array.node(), array.layout.clone());
        for (placeholder, argument) in
            self.arguments.iter().zip(arguments).filter(|(placeholder, _)| self.writes(placeholder))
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
