//! A runtime chooses the back end for datasets and arrays, and owns their memory.

use std::collections::VecDeque;
use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};

use crate::client::Client;
use crate::cuda::{self, GpuRegistry};
use crate::error::bail;
use crate::graph::ArrayState;
use crate::sync::{locked, once};
use crate::worker::{Engine, GpuExecutor, PartitionCache};
use crate::{Backend, Cause, Error, Finding, Options, Result, Severity};

/// The memory that a runtime holds, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// The device memory that it holds now, on all its GPUs together.
    pub device: usize,
    /// The most device memory that it has held on any one GPU.
    pub device_peak: usize,
    /// The memory of its cached partitions, on the GPUs or the host.
    pub cached: usize,
    /// The pinned host memory for copies to and from its GPUs, which all runtimes share.
    pub pinned: usize,
}

/// A back end with its memory and caches. Clones share the same state, and any thread can use one.
#[derive(Clone)]
pub struct Runtime(Arc<RuntimeState>);

struct RuntimeState {
    client: Client,
    /// This is locked only in the process that started the driver, and never in a forked child.
    gpus: Mutex<RuntimeGpus>,
    /// Why the runtime has fallen back to the CPU, if it has.
    fallback: OnceLock<Finding>,
    host_cache: PartitionCache,
    arrays: OnceLock<ArrayState>,
}

#[derive(Default)]
struct RuntimeGpus {
    open: Vec<Arc<GpuExecutor>>,
    /// A context costs time and memory, so a GPU is opened only when there is work for it.
    unopened: VecDeque<usize>,
}

impl Options {
    /// Makes the runtime. The driver is not touched until a job needs it.
    pub fn build(self) -> Runtime {
        let (gpus, fallback, arrays) = Default::default();
        let (client, host_cache) = (Client::new(self), PartitionCache::new(usize::MAX));
        Runtime(Arc::new(RuntimeState { client, gpus, fallback, host_cache, arrays }))
    }
}

impl Runtime {
    /// The default options, to change and then [build](Options::build) a runtime from.
    pub fn options() -> Options {
        Options::default()
    }

    /// The runtime that datasets use unless they are given another.
    pub fn shared() -> Self {
        static SHARED: OnceLock<Runtime> = OnceLock::new();
        once(&SHARED, || Runtime::options().build()).clone()
    }

    /// Starts the runtime if need be, and returns the back end that it uses.
    pub fn backend(&self) -> Result<Backend> {
        Ok(match self.engine(1)? {
            Engine::Cpu(_) => Backend::Cpu,
            Engine::Cuda(_) => Backend::Cuda,
        })
    }

    /// The memory that the runtime holds.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage { cached: self.0.host_cache.size(), ..Usage::default() };
        for executor in self.executors() {
            let (held, peak) = executor.share.pool.usage();
            usage.device += held;
            usage.device_peak = usage.device_peak.max(peak);
            usage.cached += executor.cache.size();
            usage.pinned += executor.share.gpu.pinned.load(Ordering::Relaxed);
        }
        usage
    }

    /// Frees the idle memory that the runtime keeps for later work.
    pub fn trim(&self) -> Result<()> {
        crate::graph::spare::release();
        for executor in self.executors() {
            executor.share.heap.trim(self.client())?;
            executor.share.pool.free_idle();
        }
        Ok(())
    }

    /// The state of the runtime's arrays. They are on its first GPU or on the host, and that never
    /// changes once it has been chosen.
    pub(crate) fn array_state(&self) -> Result<&ArrayState> {
        if let Some(state) = self.0.arrays.get() {
            return Ok(state);
        }
        let share = match self.engine(1)? {
            Engine::Cpu(_) => None,
            Engine::Cuda(executors) => executors.first().map(|first| first.share.clone()),
        };
        Ok(once(&self.0.arrays, || ArrayState::new(share)))
    }

    /// Why no GPU is used, if the runtime has fallen back to the CPU.
    pub(crate) fn fallback_cause(&self) -> Option<Finding> {
        self.0.fallback.get().cloned()
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn executors(&self) -> Vec<Arc<GpuExecutor>> {
        if cuda::is_running() { locked(&self.0.gpus).open.clone() } else { Vec::new() }
    }

    fn forced_backend(&self) -> Result<Option<Backend>> {
        match std::env::var_os("CUREADY_BACKEND").filter(|value| !value.is_empty()) {
            Some(name) if self.0.client.options.backend.is_none() => {
                match name.to_string_lossy().parse() {
                    Ok(backend) => Ok(Some(backend)),
                    Err(error) => bail!("CUREADY_BACKEND: {error}"),
                }
            }
            _ => Ok(self.0.client.options.backend),
        }
    }

    /// Chooses the engine for a job that could keep `wanted` GPUs busy, opening GPUs as needed.
    pub(crate) fn engine(&self, wanted: usize) -> Result<Engine> {
        let engine = match self.forced_backend()? {
            Some(Backend::Cpu) => Engine::Cpu(None),
            // The driver is not touched here, so this also works in a forked child.
            None if self.0.fallback.get().is_some() => Engine::Cpu(self.0.fallback.get().cloned()),
            _ => match self.open_gpus(wanted) {
                Err(error)
                    if !error.is(Cause::DeviceOrdinal) && !error.is(Cause::ForkedContext) =>
                {
                    self.fall_back(error)?
                }
                opened => opened?,
            },
        };
        self.client().deliver().map(|()| engine)
    }

    fn open_gpus(&self, wanted: usize) -> Result<Engine> {
        let (client, options) = (self.client(), &self.client().options);
        let registry = GpuRegistry::get(client)?;
        let (mut gpus, mut failures) = (locked(&self.0.gpus), Vec::new());
        if let Some(cause) = self.0.fallback.get() {
            return Ok(Engine::Cpu(Some(cause.clone())));
        }
        gpus.open.retain(|open| {
            open.share.gpu.fault().map(|fault| failures.push(fault.into())).is_none()
        });
        if gpus.open.is_empty() && gpus.unopened.is_empty() {
            let names = options.gpus.clone();
            let names = names.unwrap_or_else(|| {
                (0..registry.gpu_count()).map(|index| index.to_string()).collect()
            });
            let indexes = names.iter().map(|name| registry.index_of(name));
            gpus.unopened =
                indexes.collect::<Result<indexmap::IndexSet<_>>>()?.into_iter().collect();
        }
        while gpus.open.len() < wanted.max(1)
            && let Some(index) = gpus.unopened.pop_front()
        {
            match registry.gpu(index, client) {
                Ok(gpu) => gpus.open.push(Arc::new(GpuExecutor::new(gpu, options.memory_budget))),
                Err(error) => failures.push(error),
            }
        }
        if gpus.open.is_empty() {
            let none = || {
                Error::Invalid(
                    "the `gpus` option is an empty list; name at least one GPU".to_owned(),
                )
            };
            return Err(failures.into_iter().next().unwrap_or_else(none));
        }
        for finding in failures.iter().filter_map(Error::finding) {
            self.warn("going on with the other GPUs", finding);
        }
        Ok(Engine::Cuda(gpus.open.clone()))
    }

    /// Switches to the CPU permanently because of this error. If the GPU was asked for, the error
    /// is returned instead.
    pub(crate) fn fall_back(&self, error: Error) -> Result<Engine> {
        let (None, Some(finding)) = (self.forced_backend()?, error.finding()) else {
            return Err(error);
        };
        self.warn("computing on the CPU", finding);
        Ok(Engine::Cpu(Some(once(&self.0.fallback, || finding.clone()).clone())))
    }

    fn warn(&self, consequence: &str, cause: &Finding) {
        let summary = format!("{consequence}, because {}", cause.summary);
        self.client().report(Finding { summary, ..cause.clone() }.severity(Severity::Warning));
    }

    /// Frees the partitions that are cached under this id, on every device.
    pub(crate) fn release_cache(&self, cache: u64) {
        self.0.host_cache.release(cache);
        for executor in self.executors() {
            executor.cache.release(cache);
            executor.share.pool.free_idle();
        }
    }

    pub(crate) fn host_cache(&self) -> &PartitionCache {
        &self.0.host_cache
    }

    pub(crate) fn client(&self) -> &Client {
        &self.0.client
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime")
            .field("backend", &self.0.client.options.backend)
            .finish_non_exhaustive()
    }
}
