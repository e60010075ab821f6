//! A GPU's one stream for arrays, and the kernels that run on it. Callers' own threads start them,
//! because handing a launch to a lane takes longer than the launch.

use std::collections::VecDeque;
use std::sync::{Mutex, OnceLock};
use std::thread;
use std::time::{Duration, Instant};

use cuready_driver::{Buffer, CallError, Context, Event, Function, Graph, Launch, Mailbox, Stream};
use cuready_expr::Nest;
use cuready_expr::ptx::{self, matmul, nest};
use rustc_hash::FxHashMap;

use super::blas::Library;
use super::{Gpu, Share};
use crate::array::Step;
use crate::error::refuse;
use crate::sync::locked;
use crate::{DType, Module, Result, Runtime, schedule};

/// A wait spins for this long, since waking from a sleep can take a good part of it.
const SPIN: Duration = Duration::from_millis(20);
const NAP: Duration = Duration::from_micros(200);

pub struct Station {
    pub stream: Stream<'static>,
    /// Graphs are recorded on another stream, so that the first stays usable meanwhile.
    recorder: Mutex<Stream<'static>>,
    counters: Buffer<'static>,
    nests: Mutex<FxHashMap<Nest, Function<'static>>>,
    products: Mutex<FxHashMap<DType, [Function<'static>; 2]>>,
    /// The first is the likeliest to be free.
    pub(super) mailboxes: Mutex<VecDeque<Mailbox<'static>>>,
    pub(super) blas: OnceLock<Mutex<Library>>,
}

/// A runtime's use of its GPU's station.
#[derive(Clone, Copy)]
pub struct Visitor<'a> {
    pub share: &'a Share,
    pub(super) gpu: &'static Gpu,
    pub(super) station: &'static Station,
    pub(super) runtime: &'a Runtime,
}

/// Steps as a CUDA graph.
pub struct Replay(Option<Graph<'static>>, &'static Gpu);

impl Drop for Replay {
    fn drop(&mut self) {
        self.1.dispose_after_arrays(self.0.take());
    }
}

impl Station {
    fn open(context: &Context<'static>) -> Result<Self, CallError> {
        let (stream, recorder) = (Stream::ordered(context)?, Mutex::new(Stream::apart(context)?));
        let counters = context.allocate(nest::COUNTERS * size_of::<u32>())?;
        stream.clear(&counters)?;
        let (nests, products, mailboxes, blas) = Default::default();
        Ok(Self { stream, recorder, counters, nests, products, mailboxes, blas })
    }
}

fn launch(blocks: [usize; 2], threads: [usize; 2]) -> Launch {
    let [grid, block] =
        [blocks, threads].map(|[x, y]| [x, y, 1].map(|it| it.try_into().unwrap_or(u32::MAX)));
    Launch { grid, block, shared: 0 }
}

impl<'a> Visitor<'a> {
    pub fn new(share: &'a Share, runtime: &'a Runtime) -> Result<Self> {
        let gpu = share.gpu;
        if gpu.station.get().is_none() {
            // A thread that loses the race drops its own where the context is current.
            gpu.call(runtime, |context| {
                Station::open(context).map(|it| drop(gpu.station.set(it)))
            })?;
        }
        Ok(Self { share, gpu, station: gpu.station.wait(), runtime })
    }

    pub(super) fn check<T>(self, result: Result<T, CallError>) -> Result<T> {
        result.map_err(|error| self.gpu.explain(error, self.runtime))
    }

    /// The module stays loaded for good.
    fn load<const N: usize>(
        self,
        text: String,
        names: [&str; N],
        context: &Context<'static>,
    ) -> Result<[Function<'static>; N]> {
        let loaded = Module::from_bytes("a generated kernel", text)?.load(
            self.gpu,
            context,
            self.runtime,
        )?;
        let code = &Box::leak(Box::new(loaded)).code;
        let functions =
            names.iter().map(|name| self.check(code.function(name))).collect::<Result<Vec<_>>>()?;
        Ok(std::array::from_fn(|index| functions[index]))
    }

    /// Our own kernel for a step, with its launch and its words.
    fn prepare(
        self,
        step: &Step,
        context: &Context<'static>,
    ) -> Result<(Function<'static>, Launch, Vec<u64>)> {
        match step {
            Step::Nest(call, scratch) => {
                let mut known = locked(&self.station.nests);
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
                    refuse!("{:?} values are too many for one launch", call.dims);
                }
                let words = grid.words(call, *scratch, self.station.counters.address());
                Ok((function, launch(grid.blocks, grid.threads), words))
            }
            Step::Product(product) => {
                let (dtype, mut known) = (product.dtype, locked(&self.station.products));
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

    fn start_on(self, stream: &Stream, step: &Step, context: &Context<'static>) -> Result<()> {
        if let Step::Product(product) = step
            && self.multiply(product, stream, context)
        {
            return Ok(());
        }
        let (function, launch, words) = self.prepare(step, context)?;
        // SAFETY: the kernel was written for these words, whose addresses are all on the device.
        #[allow(unsafe_code)]
        self.check(unsafe { stream.launch(function, launch, &words) })
    }

    pub fn start(self, step: &Step) -> Result<()> {
        self.gpu.visit(self.runtime, |context| self.start_on(&self.station.stream, step, context))
    }

    /// `None` if the driver has no graphs, or will not make this one.
    pub fn record(self, steps: &[Step]) -> Result<Option<Replay>> {
        self.gpu.visit(self.runtime, |context| {
            // Loading code may wait for the device, which a capture forbids.
            for step in steps {
                if !matches!(step, Step::Product(product) if self.blas_for(product, context).is_some()) {
                    self.prepare(step, context)?;
                }
            }
            let stream = locked(&self.station.recorder);
            let all = || steps.iter().try_for_each(|step| self.start_on(&stream, step, context));
            let made = stream.capture(all).ok().filter(|(_, started)| started.is_ok());
            Ok(made.map(|(graph, _)| Replay(Some(graph), self.gpu)))
        })
    }

    pub fn replay(self, replay: &Replay) -> Result<()> {
        self.gpu.call(self.runtime, |_| {
            replay.0.iter().try_for_each(|it| self.station.stream.replay(it))
        })
    }

    /// Waits in a way that the caller can interrupt.
    pub(super) fn wait_for(self, event: &Event<'static>) -> Result<()> {
        let (start, mut polls) = (Instant::now(), 1);
        while !self.gpu.call(self.runtime, |_| event.has_happened())? {
            let waited = start.elapsed();
            if waited < SPIN {
                thread::yield_now()
            } else {
                thread::sleep(NAP)
            }
            if waited > polls * schedule::POLL {
                self.runtime.poll()?;
                polls += 1;
            }
        }
        Ok(())
    }

    /// Waits for all the arrays' work so far.
    pub fn wait(self) -> Result<()> {
        let event = self.gpu.call(self.runtime, |context| {
            Event::new(context).and_then(|event| self.station.stream.mark(&event).map(|()| event))
        })?;
        let waited = self.wait_for(&event);
        let destroyed = self.gpu.call(self.runtime, |_| {
            drop(event);
            Ok::<_, CallError>(())
        });
        destroyed.and(waited)
    }

    pub fn stream(self) -> usize {
        self.station.stream.id()
    }

    /// Makes what is started on one stream from now on wait for the work so far on another.
    ///
    /// # Safety
    /// Both must be live streams, or the numbers of default ones.
    #[allow(unsafe_code)]
    pub unsafe fn order(self, first: usize, then: usize) -> Result<()> {
        // SAFETY: the caller vouches for the streams.
        self.gpu.call(self.runtime, |context| unsafe { Event::new(context)?.order(first, then) })
    }
}
