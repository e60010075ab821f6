//! Where datasets and arrays run.

use std::collections::VecDeque;
use std::fmt;
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex, OnceLock};

use cuready_driver::ForkGuard;
use cuready_host::probe::Prober;

use crate::array::Space;
use crate::cuda::{self, Driver, Share};
use crate::error::refuse;
use crate::shelf::Shelf;
use crate::sync::{BriefLock, locked, once};
use crate::{Backend, Cause, Error, Finding, Options, Result, Severity};

/// The memory that a runtime holds, in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Usage {
    /// On all its GPUs, now.
    pub device: usize,
    /// The most that it has held on any one.
    pub device_peak: usize,
    /// In cached partitions, on the GPUs or the host.
    pub cached: usize,
    /// Pinned on the host for its GPUs, which all runtimes share.
    pub pinned: usize,
}

/// A back end with its memory and caches. Clones share them, and threads can too.
#[derive(Clone)]
pub struct Runtime(Arc<Inner>);

struct Inner {
    options: Options,
    /// Locked only in the process that started the driver.
    state: Mutex<State>,
    /// Why it has fallen back to the CPU.
    fallback: OnceLock<Finding>,
    /// All so far, and how many of them have been delivered.
    notices: BriefLock<(Vec<Finding>, usize)>,
    host_shelf: Shelf,
    space: OnceLock<Space>,
}

#[derive(Default)]
struct State {
    shares: Vec<Arc<Share>>,
    /// A context costs time and memory, so a GPU is opened only when there is work for it.
    unopened: VecDeque<usize>,
}

pub(crate) enum Engine {
    /// With the cause, unless it was asked for.
    Cpu(Option<Finding>),
    Cuda(Vec<Arc<Share>>),
}

impl Runtime {
    pub(crate) fn new(options: Options) -> Self {
        let (state, fallback, notices, space) = Default::default();
        let host_shelf = Shelf::new(usize::MAX);
        Self(Arc::new(Inner { options, state, fallback, notices, host_shelf, space }))
    }

    /// Starts to describe one.
    pub fn options() -> Options {
        Options::default()
    }

    /// The one that datasets use unless they are given another.
    pub fn shared() -> Self {
        static SHARED: OnceLock<Runtime> = OnceLock::new();
        once(&SHARED, || Runtime::options().build()).clone()
    }

    /// Starts it, and says which back end it uses.
    pub fn backend(&self) -> Result<Backend> {
        Ok(match self.engine(1)? {
            Engine::Cpu(_) => Backend::Cpu,
            Engine::Cuda(_) => Backend::Cuda,
        })
    }

    /// The memory that it holds.
    pub fn usage(&self) -> Usage {
        let mut usage = Usage { cached: self.0.host_shelf.size(), ..Usage::default() };
        for share in self.shares() {
            let (held, peak) = share.pool.usage();
            usage.device += held;
            usage.device_peak = usage.device_peak.max(peak);
            usage.cached += share.shelf.size();
            usage.pinned += share.gpu.pinned.load(Ordering::Relaxed);
        }
        usage
    }

    /// Gives the driver back the device memory that it keeps for later work.
    pub fn trim(&self) -> Result<()> {
        for share in self.shares() {
            share.heap.trim(self)?;
            share.pool.free_idle();
        }
        Ok(())
    }

    /// Where its arrays are: on the first of its GPUs, or on the host. That never changes.
    pub(crate) fn space(&self) -> Result<&Space> {
        if let Some(space) = self.0.space.get() {
            return Ok(space);
        }
        let share = match self.engine(1)? {
            Engine::Cpu(_) => None,
            Engine::Cuda(shares) => shares.into_iter().next(),
        };
        Ok(once(&self.0.space, || Space::new(share)))
    }

    pub(crate) fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    fn shares(&self) -> Vec<Arc<Share>> {
        if cuda::is_running() { locked(&self.0.state).shares.clone() } else { Vec::new() }
    }

    fn forced(&self) -> Result<Option<Backend>> {
        match std::env::var_os("CUREADY_BACKEND").filter(|it| !it.is_empty()) {
            Some(name) if self.0.options.backend.is_none() => {
                match name.to_string_lossy().parse() {
                    Ok(backend) => Ok(Some(backend)),
                    Err(error) => refuse!("CUREADY_BACKEND: {error}"),
                }
            }
            _ => Ok(self.0.options.backend),
        }
    }

    /// What a job runs on that could keep this many GPUs busy.
    pub(crate) fn engine(&self, wanted: usize) -> Result<Engine> {
        let engine = match self.forced()? {
            Some(Backend::Cpu) => Engine::Cpu(None),
            // A child needs no driver for this, so it does not matter who started that.
            None if self.0.fallback.get().is_some() => Engine::Cpu(self.0.fallback.get().cloned()),
            _ => match self.open(wanted) {
                Err(error)
                    if !error.is(Cause::DeviceOrdinal) && !error.is(Cause::ForkedContext) =>
                {
                    self.fall_back(error)?
                }
                opened => opened?,
            },
        };
        self.deliver().map(|()| engine)
    }

    fn open(&self, wanted: usize) -> Result<Engine> {
        let driver = Driver::get(self)?;
        let (options, mut state, mut failures) =
            (&self.0.options, locked(&self.0.state), Vec::new());
        if let Some(cause) = self.0.fallback.get() {
            return Ok(Engine::Cpu(Some(cause.clone())));
        }
        state.shares.retain(|it| it.gpu.fault().map(|fault| failures.push(fault.into())).is_none());
        if state.shares.is_empty() && state.unopened.is_empty() {
            let names = options.gpus.clone();
            let names =
                names.unwrap_or_else(|| (0..driver.gpu_count()).map(|it| it.to_string()).collect());
            let indexes = names.iter().map(|name| driver.index_of(name));
            state.unopened =
                indexes.collect::<Result<indexmap::IndexSet<_>>>()?.into_iter().collect();
        }
        while state.shares.len() < wanted.max(1)
            && let Some(index) = state.unopened.pop_front()
        {
            match driver.gpu(index, self) {
                Ok(gpu) => state.shares.push(Arc::new(Share::new(gpu, options.memory_budget))),
                Err(error) => failures.push(error),
            }
        }
        if state.shares.is_empty() {
            let none = || Error::Invalid("the list of GPUs is empty".to_owned());
            return Err(failures.into_iter().next().unwrap_or_else(none));
        }
        for finding in failures.iter().filter_map(Error::finding) {
            self.warn("going on with the other GPUs", finding);
        }
        Ok(Engine::Cuda(state.shares.clone()))
    }

    /// Turns to the CPU for good, unless the GPU was asked for.
    pub(crate) fn fall_back(&self, error: Error) -> Result<Engine> {
        let (None, Some(finding)) = (self.forced()?, error.finding()) else { return Err(error) };
        self.warn("computing on the CPU", finding);
        Ok(Engine::Cpu(Some(once(&self.0.fallback, || finding.clone()).clone())))
    }

    fn warn(&self, consequence: &str, cause: &Finding) {
        let summary = format!("{consequence}, because {}", cause.summary);
        self.report(Finding { summary, ..cause.clone() }.severity(Severity::Warning));
    }

    /// Keeps a finding for the caller's thread, unless it is an old one.
    pub(crate) fn report(&self, finding: Finding) {
        let (notices, _) = &mut *self.0.notices.lock();
        if notices.iter().all(|old| old.summary != finding.summary) {
            notices.push(finding);
        }
    }

    pub(crate) fn deliver(&self) -> Result<()> {
        let mut notices = self.0.notices.lock();
        let new = notices.0[notices.1..].to_vec();
        notices.1 += new.len();
        drop(notices);
        new.iter().try_for_each(|finding| match &self.0.options.reporter {
            Some(report) => report(finding),
            None => {
                // Standard error has a lock of its own.
                let _fork = ForkGuard::take();
                let _ = writeln!(std::io::stderr(), "cuready: {finding}");
                Ok(())
            }
        })
    }

    pub(crate) fn poll(&self) -> Result<()> {
        self.0.options.poll.as_ref().map_or(Ok(()), |poll| poll())
    }

    /// Frees a cache's partitions.
    pub(crate) fn release(&self, cache: u64) {
        self.0.host_shelf.release(cache);
        for share in self.shares() {
            share.shelf.release(cache);
            share.pool.free_idle();
        }
    }

    pub(crate) fn host_shelf(&self) -> &Shelf {
        &self.0.host_shelf
    }

    pub(crate) fn memory_budget(&self) -> Option<usize> {
        self.0.options.memory_budget
    }

    pub(crate) fn prober(&self) -> Option<&Prober> {
        self.0.options.prober.as_ref()
    }

    pub(crate) fn library_folders(&self) -> &[PathBuf] {
        &self.0.options.library_folders
    }
}

impl fmt::Debug for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Runtime").field("backend", &self.0.options.backend).finish_non_exhaustive()
    }
}
