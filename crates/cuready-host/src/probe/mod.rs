//! Tries the driver in child processes, so that a hang or a crash cannot take this process with it.
//!
//! A child is a freshly executed program, because CUDA does not survive a `fork`. It reports each
//! call before making it, so the last report shows where it stopped.

mod child;
mod compile;
mod cuda;
mod cuda_events;
mod deep;
mod deep_events;
pub(crate) mod isolate;
mod nvml;
mod parent;
mod reports;

use std::ffi::OsString;

use cuready_model::host::{Interruption, Task};
use serde::{Deserialize, Serialize};

pub use self::child::serve;
pub use self::compile::Compiled;
pub use self::cuda_events::{identify, loaded_libcuda};
pub(crate) use self::deep::{DeepRequest, GpuToTest};
pub use self::parent::Prober;

/// The argument that makes the program a probe, and the name of that process.
pub const COMMAND: &str = "__probe";
/// Starts each report, to tell it from whatever the driver prints.
const MARKER: &str = "@cuready-probe ";
/// The most GPUs that are believed. A larger count can only come from a broken driver.
pub const MAX_GPUS: u32 = 256;

/// What one probe of CUDA is to do.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct CudaRequest {
    pub task: Task,
    /// The one GPU to try.
    pub only: Option<usize>,
    /// The GPUs to open no context on. With `None`, every GPU gets one.
    pub skip: Option<BusyGpus>,
    /// The libcuda to load, if not the one that the loader finds.
    pub library: Option<String>,
    /// Variables to set or to unset for it.
    #[serde(skip)]
    pub variables: Vec<(&'static str, Option<String>)>,
}

/// The GPUs that other jobs may be using.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct BusyGpus {
    /// Their addresses and UUIDs.
    pub ids: Vec<String>,
    /// Whether every GPU in an exclusive compute mode counts as one.
    pub includes_exclusive: bool,
}

impl BusyGpus {
    /// These, and each GPU in an exclusive compute mode, where the probe's context could lock a job out.
    pub fn or_exclusive(ids: Vec<String>) -> Self {
        Self { ids, includes_exclusive: true }
    }
}

/// The work that a child is to do. The parent passes this as the child's argument.
#[derive(Serialize, Deserialize)]
enum Job {
    Cuda(CudaRequest),
    /// Ask NVML, and open the driver's files under the root that has this path.
    Nvml(OsString),
    /// Compile PTX for the GPU with this index.
    Compile(u32),
    Deep(DeepRequest),
}

/// One line from a child to the parent.
#[derive(Serialize, Deserialize)]
enum Report<Event> {
    /// The child is about to make this call, for the GPU with this index if there is one.
    Calling(Option<usize>, String),
    Event(Event),
    Done,
}

/// Builds a child's result in the parent, from the child's reports as they arrive.
trait Collector: Default {
    type Event: serde::de::DeserializeOwned + Send + 'static;

    fn on_call(&mut self, gpu: Option<usize>, call: String);
    fn on_event(&mut self, event: Self::Event);
    fn on_interruption(&mut self, interruption: Interruption);
}

impl CudaRequest {
    pub fn new(task: Task) -> Self {
        Self { task, only: None, skip: None, library: None, variables: Vec::new() }
    }
}
