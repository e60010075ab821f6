//! Enqueues array work on a GPU. Callers' own threads launch the kernels, because handing a launch
//! to a worker thread takes longer than the launch itself.

#![allow(unsafe_code)]

use std::thread;
use std::time::{Duration, Instant};

use cuready_driver::{CallError, Context, Event, Function, Graph, Launch, Stream};
use cuready_expr::ptx::{self, Generation, matmul, nest};

use super::array_stream::ArrayStream;
use super::blas::CublasProduct;
use super::gpu::Gpu;
use super::share::GpuShare;
use crate::client::Client;
use crate::command::Command;
use crate::error::bail;
use crate::sync::locked;
use crate::{Result, parallel};

/// A wait spins for this long before it starts to sleep, because waking up late would add much to a
/// short wait.
const SPIN: Duration = Duration::from_millis(20);
const SLEEP: Duration = Duration::from_micros(200);

/// The GPU that holds a runtime's arrays, with all that is needed to enqueue work there.
#[derive(Clone, Copy)]
pub struct ArrayDevice<'a> {
    pub share: &'a GpuShare,
    pub(super) gpu: &'static Gpu,
    pub(super) array_stream: &'static ArrayStream,
    pub(super) client: &'a Client,
}

/// Commands that have been recorded as a CUDA graph.
pub struct RecordedGraph(Option<Graph<'static>>, &'static Gpu);

impl Drop for RecordedGraph {
    fn drop(&mut self) {
        self.1.dispose_after_arrays(self.0.take());
    }
}

fn launch(blocks: [usize; 2], threads: [usize; 2]) -> Launch {
    let [grid, block] =
        [blocks, threads].map(|[x, y]| [x, y, 1].map(|size| size.try_into().unwrap_or(u32::MAX)));
    Launch { grid, block, shared: 0 }
}

impl<'a> ArrayDevice<'a> {
    pub fn new(share: &'a GpuShare, client: &'a Client) -> Result<Self> {
        let gpu = share.gpu;
        if gpu.array_stream.get().is_none() {
            // If two threads race here, the loser drops its stream while the context is current.
            gpu.call(client, |context| {
                ArrayStream::open(context).map(|opened| drop(gpu.array_stream.set(opened)))
            })?;
        }
        Ok(Self { share, gpu, array_stream: gpu.array_stream.wait(), client })
    }

    pub(super) fn check<T>(self, result: Result<T, CallError>) -> Result<T> {
        result.map_err(|error| self.gpu.explain(error, self.client))
    }

    /// Which instructions the GPU has.
    pub fn generation(self) -> Generation {
        if self.gpu.info.identity.capability.major() >= 7 {
            Generation::Volta
        } else {
            Generation::Kepler
        }
    }

    /// Loads generated PTX and finds its kernels. The module is never unloaded.
    fn load<const N: usize>(
        self,
        text: String,
        names: [&str; N],
        context: &Context<'static>,
    ) -> Result<[Function<'static>; N]> {
        let loaded = self.gpu.load_generated(text, context, self.client)?;
        let code = &Box::leak(Box::new(loaded)).code;
        let functions =
            names.iter().map(|name| self.check(code.function(name))).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| functions[index]))
    }

    /// Our own kernel for a command, with its launch sizes and its parameter.
    fn prepare(
        self,
        command: &Command,
        context: &Context<'static>,
    ) -> Result<(Function<'static>, Launch, Vec<u64>)> {
        match command {
            Command::Loops(call, scratch) => {
                let mut known = locked(&self.array_stream.loop_kernels);
                let function = match known.get(&call.nest) {
                    Some(&function) => function,
                    None => {
                        let [function] =
                            self.load(nest::text(&call.nest), [ptx::KERNEL], context)?;
                        *known.entry(call.nest.clone()).or_insert(function)
                    }
                };
                let grid = nest::Grid::of(call);
                if !grid.is_possible() {
                    bail!(
                        "an array with axes of {:?} is too large for one kernel launch; work on it in pieces",
                        call.dims
                    );
                }
                let words = grid.words(call, *scratch, self.array_stream.counters.address());
                Ok((function, launch(grid.blocks, grid.threads), words))
            }
            Command::Primitive(primitive) => {
                let mut known = locked(&self.array_stream.primitive_kernels);
                let function = match known.get(&primitive.kernel) {
                    Some(&function) => function,
                    None => {
                        let text = primitive.kernel.text(self.generation());
                        let [function] = self.load(text, [ptx::KERNEL], context)?;
                        *known.entry(primitive.kernel).or_insert(function)
                    }
                };
                if i32::try_from(primitive.blocks).is_err() {
                    bail!("the array is too large for one kernel launch; work on it in pieces");
                }
                Ok((
                    function,
                    launch([primitive.blocks, 1], [primitive.threads, 1]),
                    primitive.words.into(),
                ))
            }
            Command::User(_) | Command::Clear(..) | Command::OnHost(_) => {
                unreachable!("these are no kernels of ours")
            }
            Command::Product(product) if product.dtype.float_type().is_none() => {
                bail!(
                    "cuBLAS failed to multiply matrices of {}; try again, which will do without it",
                    product.dtype
                )
            }
            Command::Product(product) => {
                let (dtype, mut known) =
                    (product.dtype, locked(&self.array_stream.product_kernels));
                let functions = match known.get(&dtype) {
                    Some(&functions) => functions,
                    None => {
                        let names = matmul::kernels(dtype).map(|(name, _)| name);
                        *known.entry(dtype).or_insert(self.load(
                            matmul::text(dtype),
                            names,
                            context,
                        )?)
                    }
                };
                let (kernel, blocks, words) = product.launch();
                Ok((functions[kernel], launch([blocks, 1], [matmul::THREADS, 1]), words))
            }
        }
    }

    /// Whether this product would go to cuBLAS.
    pub fn has_cublas_for(self, product: &matmul::Product) -> Result<bool> {
        self.gpu.with_context(self.client, |context| {
            Ok(self.for_cublas(&Command::Product(*product), context).is_some())
        })
    }

    fn for_cublas(self, command: &Command, context: &Context) -> Option<CublasProduct<'a>> {
        let Command::Product(product) = command else { return None };
        CublasProduct::new(product, self.share, self.array_stream, context, self.client)
    }

    /// # Safety
    /// The [`Command`] must be valid for this GPU when the stream runs it.
    unsafe fn enqueue_on(
        self,
        stream: &Stream,
        command: &Command,
        context: &Context<'static>,
    ) -> Result<()> {
        if let &Command::Clear(address, size) = command {
            // SAFETY: the caller guarantees the memory.
            return self.check(unsafe { stream.clear(&context.borrow_buffer(address, size)) });
        }
        if let Command::User(launch) = command {
            // SAFETY: the caller guarantees the command.
            return unsafe { self.enqueue_user_kernel(stream, launch) };
        }
        if let Some(product) = self.for_cublas(command, context)
            // SAFETY: the caller guarantees the command.
            && unsafe { product.enqueue(stream, self.client) }
        {
            return Ok(());
        }
        let (function, launch, words) = self.prepare(command, context)?;
        // SAFETY: the kernel was written for these words, and the caller guarantees their
        // addresses.
        self.check(unsafe { stream.launch(function, launch, &words) })
    }

    /// Enqueues a command on the array stream.
    ///
    /// # Safety
    /// The [`Command`] must be valid for this GPU. A block of the heap counts as allocated until
    /// the work is done, even if it is dropped sooner, because it is reused only in stream order.
    pub unsafe fn enqueue(self, command: &Command) -> Result<()> {
        self.gpu.with_context(self.client, |context| {
            // SAFETY: the caller guarantees the command.
            unsafe { self.enqueue_on(&self.array_stream.stream, command, context) }
        })
    }

    /// Records the commands as a CUDA graph, and runs none of them. It returns `None` if the driver
    /// has no graphs, or refuses to make this one.
    pub fn record(self, commands: &[Command]) -> Result<Option<RecordedGraph>> {
        self.gpu.with_context(self.client, |context| {
            // Loading code may wait for the device, which a capture forbids.
            for command in commands {
                if !matches!(command, Command::Clear(..) | Command::User(_))
                    && self.for_cublas(command, context).is_none()
                {
                    self.prepare(command, context)?;
                }
            }
            let stream = locked(&self.array_stream.recorder);
            // SAFETY: a stream that is capturing runs nothing. The conditions fall on `replay`.
            let enqueue = |command| unsafe { self.enqueue_on(&stream, command, context) };
            let all = || commands.iter().try_for_each(enqueue);
            let made = stream.capture(all).ok().filter(|(_, started)| started.is_ok());
            Ok(made.map(|(graph, _)| RecordedGraph(Some(graph), self.gpu)))
        })
    }

    /// Enqueues a recorded graph on the array stream.
    ///
    /// # Safety
    /// The graph must have been recorded on this GPU, and each of its commands must meet the
    /// conditions of [`ArrayDevice::enqueue`].
    pub unsafe fn replay(self, recorded: &RecordedGraph) -> Result<()> {
        self.gpu.call(self.client, |_| {
            // SAFETY: the caller guarantees the memory, and generated modules are never unloaded.
            recorded
                .0
                .iter()
                .try_for_each(|graph| unsafe { self.array_stream.stream.replay(graph) })
        })
    }

    /// Waits for an event, and polls the client meanwhile so that Ctrl-C can end the wait.
    pub(super) fn wait_for(self, event: &Event<'static>) -> Result<()> {
        let (start, mut polls) = (Instant::now(), 1);
        while !self.gpu.call(self.client, |_| event.is_complete())? {
            let waited = start.elapsed();
            if waited < SPIN {
                thread::yield_now()
            } else {
                thread::sleep(SLEEP)
            }
            if waited > polls * parallel::POLL_INTERVAL {
                self.client.poll()?;
                polls += 1;
            }
        }
        Ok(())
    }

    /// Waits for all the arrays' work so far.
    pub fn wait(self) -> Result<()> {
        let event = self.gpu.call(self.client, |context| {
            Event::new(context)
                .and_then(|event| self.array_stream.stream.record(&event).map(|()| event))
        })?;
        let waited = self.wait_for(&event);
        let destroyed = self.gpu.call(self.client, |_| {
            drop(event);
            Ok::<_, CallError>(())
        });
        destroyed.and(waited)
    }

    pub fn stream(self) -> usize {
        self.array_stream.stream.id()
    }

    /// Makes all later work on the stream `then` wait for the work so far on the stream `first`.
    ///
    /// # Safety
    /// Each must be the handle of a live stream on this GPU, or the number of a default stream.
    pub unsafe fn order(self, first: usize, then: usize) -> Result<()> {
        // SAFETY: the caller guarantees the streams.
        self.gpu.call(self.client, |context| unsafe { Event::new(context)?.order(first, then) })
    }
}
