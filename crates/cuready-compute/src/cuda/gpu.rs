//! One GPU: its primary context, its worker threads, and the code that is loaded on it.

use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;

use cuready_diagnose::host::code::{CONTEXT_ALREADY_IN_USE, OUT_OF_MEMORY};
use cuready_driver::{CallError, Context, LoadedModule, Queue, SharedContext};
use cuready_expr::{Fold, Program};
use cuready_image::Signature;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::array_stream::ArrayStream;
use super::diagnosis;
use super::driver::{Driver, GpuInfo, forked_from, is_forked};
use crate::client::Client;
use crate::error::bail;
use crate::module::Digest;
use crate::sync::locked;
use crate::{Error, Finding, Result, parallel};

/// The status codes of a kernel's fault, after which the context cannot be used again.
const FAULTS: [i32; 9] = [700, 702, 710, 714, 715, 716, 717, 718, 719];
/// It takes several cores to copy as fast as the bus can, but more than this only compete.
const MAX_WORKERS: usize = 12;
/// Each worker pins 8 MiB, so their number is also limited across all GPUs.
const MAX_WORKERS_IN_ALL: usize = 24;

/// Compilers and users' callbacks run on the workers, and expect as much stack as a main thread
/// has.
const STACK_SIZE: usize = 8 << 20;

/// The key of a generated kernel: its program and, for a reduction, its folds.
type GeneratedKey = (Program, Option<Vec<Fold>>);

/// The size of each of a worker's two pinned slots. The bus idles for a moment between copies,
/// which costs noticeably with smaller ones.
const SLOT_SIZE: usize = 4 << 20;

thread_local! {
    /// A worker thread's context and queue, which are created for its first task.
    static QUEUE: RefCell<Option<(Context<'static>, Queue<'static>)>> = const { RefCell::new(None) };
}

pub struct Gpu {
    pub driver: &'static Driver,
    pub info: GpuInfo,
    pub context: SharedContext<'static>,
    /// The worker threads, which keep the context current.
    pub threads: ThreadPool,
    /// Whether the GPU is in exclusive-thread mode, where only its one worker may use the context.
    is_exclusive: bool,
    pub(super) array_stream: OnceLock<ArrayStream>,
    /// The bytes of memory that were free when the GPU was opened.
    pub memory: usize,
    /// The bytes of host memory that are pinned for it.
    pub pinned: AtomicUsize,
    /// The users' kernels that may be running, which are named if the GPU faults.
    running: Mutex<Vec<String>>,
    /// The same for the last that was launched on arrays, since nothing waits for that.
    pub(super) last_launched: Mutex<Option<Arc<str>>>,
    fault: OnceLock<Finding>,
    pub(super) modules: Mutex<HashMap<Digest, Arc<GpuModule>>>,
    pub(super) generated: Mutex<HashMap<GeneratedKey, Arc<GpuModule>>>,
}

/// A module that is loaded on one GPU.
pub struct GpuModule {
    pub code: LoadedModule<'static>,
    pub kernels: Vec<Signature>,
    /// A note for the user, if the module's PTX had to be lowered.
    pub note: Option<Finding>,
}

/// Lists a user's kernel as running until this is dropped.
pub struct RunningKernel<'a>(&'a Gpu, String);

impl Drop for RunningKernel<'_> {
    fn drop(&mut self) {
        let mut running = locked(&self.0.running);
        running.iter().position(|name| *name == self.1).map(|index| running.swap_remove(index));
    }
}

/// Fails in a process that was forked after the driver started, because CUDA does not work there.
pub fn check_not_forked() -> Result<()> {
    forked_from().map_or(Ok(()), |parent| Err(diagnosis::forked(parent).into()))
}

fn threads(gpu: usize, count: usize) -> Result<ThreadPool> {
    let builder = ThreadPoolBuilder::new().num_threads(count).stack_size(STACK_SIZE);
    match builder.thread_name(move |worker| format!("cuready-{gpu}-{worker}")).build() {
        Ok(threads) => Ok(threads),
        Err(error) => bail!("no thread can be started for GPU {gpu}: {error}"),
    }
}

impl Gpu {
    pub(super) fn open(driver: &'static Driver, index: usize, client: &Client) -> Result<Self> {
        let failed = |identity, error| diagnosis::of_gpu(driver, (index, identity), error, client);
        let device = driver.cuda.device(index as u32).map_err(|error| failed(None, error))?;
        let identity =
            cuready_host::probe::identify(device).map_err(|error| failed(None, error))?;
        let first = threads(index, 1)?;
        let opened = first.install(|| {
            let context = Context::open(device)?;
            Ok((context.shared(), context.free_memory()?))
        });
        let (context, memory) = opened.map_err(|error| failed(Some(identity.clone()), error))?;

        let gpus = driver.gpu_count();
        // Workers spin while they wait, so a quarter of the cores are left for everything else.
        let workers = (parallel::cores() * 3 / 4 / gpus).clamp(2, MAX_WORKERS);
        let workers = threads(index, workers.min(MAX_WORKERS_IN_ALL / gpus).max(1))?;
        // In exclusive-thread mode, only the thread that opened the context may use it.
        let (threads, is_exclusive) = match workers.install(|| context.make_current().map(drop)) {
            Ok(()) => (workers, false),
            Err(error) if error.code() == Some(CONTEXT_ALREADY_IN_USE) => (first, true),
            Err(error) => return Err(failed(Some(identity), error).into()),
        };
        let (pinned, running, last_launched, fault, modules, generated, array_stream) =
            Default::default();
        let memory = memory as usize;
        Ok(Self {
            driver,
            info: GpuInfo { index, identity },
            context,
            threads,
            is_exclusive,
            array_stream,
            memory,
            pinned,
            running,
            last_launched,
            fault,
            modules,
            generated,
        })
    }

    /// The fault that has made this GPU unusable, if there was one.
    pub fn fault(&self) -> Option<Finding> {
        self.fault.get().cloned()
    }

    /// Turns a failed driver call into a finding, and remembers it if it is a fault.
    pub fn explain(&self, error: CallError, client: &Client) -> Error {
        Error::from(match error.code() {
            Some(code) if FAULTS.contains(&code) => self
                .fault
                .get_or_init(|| {
                    diagnosis::fault(
                        &self.info,
                        &error,
                        &locked(&self.running),
                        locked(&self.last_launched).as_deref(),
                    )
                })
                .clone(),
            Some(OUT_OF_MEMORY) if error.call == "cuMemHostAlloc" => diagnosis::not_pinned(&error),
            Some(OUT_OF_MEMORY) => diagnosis::out_of_memory(&self.info, [error.to_string()]),
            _ => diagnosis::of_gpu(
                self.driver,
                (self.info.index, Some(self.info.identity.clone())),
                error,
                client,
            ),
        })
    }

    /// Runs short work with the context current. That is on this thread, except in exclusive-thread
    /// mode.
    pub fn with_context<T: Send>(
        &self,
        client: &Client,
        work: impl FnOnce(&Context<'static>) -> Result<T> + Send,
    ) -> Result<T> {
        check_not_forked()?;
        let done = match self.is_exclusive {
            true => {
                self.threads.install(|| self.context.make_current().map(|context| work(&context)))
            }
            false => self.context.with_current(work),
        };
        done.map_err(|error| self.explain(error, client))?
    }

    /// Like [`Gpu::with_context`], for work whose only errors are the driver's.
    pub fn call<T: Send>(
        &self,
        client: &Client,
        work: impl FnOnce(&Context<'static>) -> Result<T, CallError> + Send,
    ) -> Result<T> {
        self.with_context(client, |context| {
            work(context).map_err(|error| self.explain(error, client))
        })
    }

    /// Runs `work` with the queue of the current thread, which must be one of this GPU's workers.
    pub fn with_worker_queue<T>(
        &self,
        client: &Client,
        work: impl FnOnce(&Context<'static>, &mut Queue<'static>) -> Result<T>,
    ) -> Result<T> {
        QUEUE.with_borrow_mut(|slot| {
            let open = || {
                let context = self.context.make_current()?;
                let queue = Queue::new(&context, SLOT_SIZE)?;
                self.pinned.fetch_add(2 * SLOT_SIZE, Ordering::Relaxed);
                Ok((context, queue))
            };
            let (context, queue) = match slot {
                Some(opened) => opened,
                None => slot.insert(open().map_err(|error| self.explain(error, client))?),
            };
            work(context, queue)
        })
    }

    pub fn note_running(&self, kernel: String) -> RunningKernel<'_> {
        locked(&self.running).push(kernel.clone());
        RunningKernel(self, kernel)
    }

    /// Drops a resource on a worker, where the context is current. It waits at most a second for
    /// that, because the caller may hold a lock, such as Python's, that a busy worker is waiting
    /// for.
    pub fn dispose(&'static self, resource: impl Send + 'static) {
        if is_forked() {
            return std::mem::forget(resource);
        }
        let (done, wait) = mpsc::channel::<()>();
        let work = move || drop((self.context.make_current(), resource, done));
        if self.threads.current_thread_index().is_some() {
            return work();
        }
        self.threads.spawn(work);
        let _ = wait.recv_timeout(Duration::from_secs(1));
    }

    /// Drops a resource that enqueued array work may still use. If there is such work, a worker
    /// drops the resource after it, and this call does not wait.
    pub fn dispose_after_arrays(&'static self, resource: impl Send + 'static) {
        if is_forked() {
            return std::mem::forget(resource);
        }
        let mut resource = Some(resource);
        let is_idle =
            || self.array_stream.get().is_none_or(|arrays| arrays.stream.is_done() != Ok(false));
        if self.context.with_current(|_| resource.take_if(|_| is_idle()).is_some()) == Ok(true) {
            return;
        }
        self.threads.spawn(move || {
            let _ = self.context.make_current();
            self.array_stream.get().map(|array_stream| array_stream.stream.wait());
            drop(resource);
        });
    }
}
