//! The driver and the GPUs of this machine.

use cuready_model::host::{GpuReport, Identity, Snapshot, Task};
use schemars::JsonSchema;
use serde::Serialize;

use super::deep::Deep;

/// The driver and the visible GPUs.
#[derive(Serialize, JsonSchema)]
pub struct Host {
    /// The libcuda file that was loaded, with links resolved.
    pub libcuda: Option<String>,
    /// The name under which the loader found it.
    pub libcuda_found_as: Option<String>,
    /// The driver's version, such as `580.65.06`.
    pub driver: Option<String>,
    /// The newest CUDA release that the driver supports, such as `13.0`.
    pub cuda: Option<String>,
    /// The GPUs, in the driver's order.
    pub gpus: Vec<Gpu>,
    /// The version of the driver's kernel module.
    pub module: Option<String>,
    /// Whether no context was to be opened.
    pub passive: bool,
    /// The sources of evidence that were wanted and could not be read, each with the reason.
    pub unread: Vec<String>,
}

/// A visible GPU. What the driver did not tell is null.
#[derive(Serialize, JsonSchema)]
pub struct Gpu {
    /// Its index, as CUDA programs here see it.
    pub index: usize,
    /// Its product name.
    pub name: Option<String>,
    /// Its target, such as `sm_90`.
    pub target: Option<String>,
    /// Its compute capability, such as `9.0`.
    pub compute_capability: Option<String>,
    /// Its memory in bytes.
    pub memory_total: Option<u64>,
    /// `default`, `exclusive-thread`, `prohibited` or `exclusive-process`.
    pub compute_mode: Option<String>,
    /// Its address on the PCI bus.
    pub pci_id: Option<String>,
    /// Its UUID.
    pub uuid: Option<String>,
    /// On Windows, `WDDM`, `TCC` or `MCDM`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver_model: Option<&'static str>,
    /// What became of the test kernel (`check`, unless it is passive).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel: Option<Kernel>,
    /// What became of the deep test (`check --deep`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub deep: Option<Deep>,
}

/// What became of the test kernel.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Kernel {
    /// It ran, and its result was right.
    Passed,
    /// A call failed, or its result was wrong.
    Failed,
    /// The driver hung or crashed first.
    Interrupted,
    /// It was not run, because a job may be using the GPU.
    Skipped,
}

impl Host {
    pub fn of(snapshot: &Snapshot) -> Self {
        let library = snapshot.probe.library.as_ref();
        Self {
            libcuda: library.map(|library| library.real_path.clone()),
            libcuda_found_as: library.map(|library| library.path.clone()),
            driver: library.and_then(|library| library.version()).map(String::from),
            cuda: snapshot.probe.cuda.map(|cuda| cuda.to_string()),
            module: snapshot.passive.module.version.clone().map(String::from),
            passive: snapshot.task == Task::Identify,
            unread: cuready_diagnose::host::unreadable_sources(snapshot),
            gpus: snapshot
                .probe
                .gpus
                .iter()
                .enumerate()
                .map(|(index, gpu)| Gpu {
                    deep: Deep::of(snapshot, index),
                    driver_model: driver_model(gpu, snapshot),
                    ..Gpu::of(index, gpu, snapshot.task)
                })
                .collect(),
        }
    }
}

fn driver_model(gpu: &GpuReport, snapshot: &Snapshot) -> Option<&'static str> {
    let address = gpu.identity.as_ref()?.pci_id.as_ref()?;
    let mut known = snapshot.nvml.gpus.iter().map(|gpu| &gpu.health);
    Some(known.find(|health| health.pci_id.as_ref() == Some(address))?.driver_models?.0.name())
}

impl Gpu {
    pub(super) fn of(index: usize, report: &GpuReport, task: Task) -> Self {
        let identity = report.identity.as_ref();
        Self {
            index,
            name: identity.map(|gpu| gpu.name.clone()),
            target: identity.map(|gpu| gpu.capability.to_string()),
            compute_capability: identity.map(|gpu| gpu.capability.dotted()),
            memory_total: identity.and_then(|gpu| gpu.total_memory),
            compute_mode: identity.and_then(Identity::compute_mode_name),
            pci_id: identity.and_then(|gpu| gpu.pci_id.clone()),
            uuid: identity.and_then(|gpu| gpu.uuid.clone()),
            kernel: (task == Task::Launch).then_some(match report.outcome {
                Some(Ok(())) if report.is_spared => Kernel::Skipped,
                Some(Ok(())) => Kernel::Passed,
                Some(Err(_)) => Kernel::Failed,
                None => Kernel::Interrupted,
            }),
            driver_model: None,
            deep: None,
        }
    }
}
