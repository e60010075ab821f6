//! What the probe, a child process that tries CUDA, saw of the driver and the GPUs.

use std::collections::BTreeMap;

use cuready_arch::{Capability, CudaVersion, Driver, DriverVersion};
use serde::{Deserialize, Serialize};

use super::CallError;

/// How far the probe goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Task {
    /// Start the driver and count the GPUs.
    Count,
    /// Ask each GPU what it is, opening no context.
    Identify,
    /// Run a kernel on each GPU.
    Launch,
    /// Read each GPU's properties.
    Describe,
}

/// What the probe saw.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Probe {
    /// The libcuda that was loaded.
    pub library: Option<Library>,
    /// The loader's message, if none could be.
    pub load_error: Option<String>,
    /// The newest CUDA release that the driver supports.
    pub cuda: Option<CudaVersion>,
    /// Why the driver did not start.
    pub init_error: Option<CallError>,
    /// The visible GPUs, by index. If there is also an `init_error`, each GPU was tried in a process
    /// of its own, with the others hidden.
    pub gpus: Vec<GpuReport>,
    /// Why the probe stopped before it was done.
    pub interruption: Option<Interruption>,
    /// The last call made outside any one GPU's work.
    pub last_call: Option<String>,
}

/// A loaded libcuda.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Library {
    /// Where the loader found it.
    pub path: String,
    /// The file behind that name, which carries the driver's version.
    pub real_path: String,
    /// The driver's version as a DLL records it, since its name has none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file_version: Option<DriverVersion>,
}

/// What stopped a probe.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Interruption {
    /// The deadline passed.
    Hung,
    /// This signal killed it.
    Signal(i32),
    /// It exited with this status. On Windows that is also how a crash shows, as `0xC0000005`.
    Exit(i32),
}

/// What the probe saw of one GPU.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct GpuReport {
    /// What it is, if the driver could say.
    pub identity: Option<Identity>,
    /// The rest of its properties, for [`super::Task::Describe`].
    pub details: Details,
    /// How the probe's task ended on this GPU; `None` if the probe was interrupted first.
    pub outcome: Option<Result<(), CallError>>,
    /// The last call made for it.
    pub last_call: Option<String>,
    /// What stopped the process before this GPU was done.
    pub interruption: Option<Interruption>,
    /// Whether the probe opened no context on the GPU, because a job may be using it.
    pub is_spared: bool,
}

/// What a GPU is. The optional parts are those that a driver may not tell.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    /// Its product name.
    pub name: String,
    /// Its compute capability.
    pub capability: Capability,
    /// Its memory in bytes.
    pub total_memory: Option<u64>,
    /// Its `CUcomputemode`.
    pub compute_mode: Option<i32>,
    /// Its address on the bus.
    pub pci_id: Option<String>,
    /// Its UUID.
    pub uuid: Option<String>,
}

/// The rest of a GPU's properties.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Details {
    /// The values of the `CUdevice_attribute`s that the driver knows.
    pub attributes: BTreeMap<u32, i32>,
    /// Whether it can access each visible GPU's memory; `None` for itself, or if the driver cannot say.
    pub peers: Vec<Option<bool>>,
    /// Its free memory in bytes, which takes a context to learn.
    pub free_memory: Option<u64>,
}

impl Identity {
    /// The compute mode's name in reports, such as `exclusive-process`.
    pub fn compute_mode_name(&self) -> Option<String> {
        let names = ["default", "exclusive-thread", "prohibited", "exclusive-process"];
        let mode = self.compute_mode?;
        Some(names.get(mode as usize).map_or(format!("mode {mode}"), ToString::to_string))
    }
}

impl GpuReport {
    /// Whether its task was done.
    pub fn has_succeeded(&self) -> bool {
        matches!(self.outcome, Some(Ok(())))
    }
}

impl Library {
    /// The driver's version, such as `580.65.06`. On WSL and Jetson the name has none.
    pub fn version(&self) -> Option<DriverVersion> {
        self.file_version.clone().or_else(|| crate::path::driver_version(&self.real_path))
    }
}

impl Probe {
    /// The driver, if it said what it supports.
    pub fn driver(&self) -> Option<Driver> {
        let version = self.library.as_ref().and_then(Library::version);
        self.cuda.map(|cuda| Driver::reporting(cuda, version))
    }

    /// Whether the driver listed GPUs, and the task was done on each.
    pub fn has_succeeded(&self) -> bool {
        self.init_error.is_none()
            && self.interruption.is_none()
            && !self.gpus.is_empty()
            && self.gpus.iter().all(GpuReport::has_succeeded)
    }
}
