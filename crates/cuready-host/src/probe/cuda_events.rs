//! What the parent learns from the child that tries CUDA.

use std::path::PathBuf;

use cuready_arch::CudaVersion;
use cuready_driver::{Attribute, Device};
use cuready_loader::driver_version_of_dll;
use cuready_model::host::{CallError, Details, GpuReport, Identity, Interruption, Library, Probe};
use cuready_model::path::path_text;
use serde::{Deserialize, Serialize};

use super::Collector;

/// A result that the child reports. The first number of a variant is the index of its GPU.
#[derive(Serialize, Deserialize)]
pub(super) enum CudaEvent {
    LoadFailed(String),
    Loaded(Library),
    Cuda(CudaVersion),
    InitFailed(CallError),
    Counted(usize),
    Identified(usize, Identity),
    Described(usize, Details),
    Spared(usize),
    Finished(usize, Result<(), CallError>),
}

/// Asks the driver what a GPU is.
pub fn identify(device: Device) -> Result<Identity, CallError> {
    Ok(Identity {
        capability: device.capability()?,
        name: device.name()?,
        total_memory: device.total_memory().ok(),
        compute_mode: device.attribute(Attribute::COMPUTE_MODE).ok(),
        pci_id: device.pci_id().ok(),
        uuid: device.uuid().ok(),
    })
}

/// The libcuda that the loader found at this path.
pub fn loaded_libcuda(path: PathBuf) -> Library {
    let real_path = path.canonicalize().unwrap_or_else(|_| path.clone());
    Library {
        path: path_text(path),
        file_version: cfg!(windows).then(|| driver_version_of_dll(&real_path)).flatten(),
        real_path: path_text(real_path),
    }
}

fn update(probe: &mut Probe, index: usize, change: impl FnOnce(&mut GpuReport)) {
    if let Some(gpu) = probe.gpus.get_mut(index) {
        change(gpu);
    }
}

impl Collector for Probe {
    type Event = CudaEvent;

    fn on_call(&mut self, gpu: Option<usize>, call: String) {
        match gpu {
            Some(gpu) => update(self, gpu, |gpu| gpu.last_call = Some(call)),
            None => self.last_call = Some(call),
        }
    }

    fn on_event(&mut self, event: CudaEvent) {
        match event {
            CudaEvent::LoadFailed(message) => self.load_error = Some(message),
            CudaEvent::Loaded(library) => self.library = Some(library),
            CudaEvent::Cuda(cuda) => self.cuda = Some(cuda),
            CudaEvent::InitFailed(error) => self.init_error = Some(error),
            CudaEvent::Counted(count) => self.gpus.resize_with(count, GpuReport::default),
            CudaEvent::Identified(gpu, identity) => {
                update(self, gpu, |gpu| gpu.identity = Some(identity))
            }
            CudaEvent::Described(gpu, details) => update(self, gpu, |gpu| gpu.details = details),
            CudaEvent::Spared(gpu) => update(self, gpu, |gpu| gpu.is_spared = true),
            CudaEvent::Finished(gpu, outcome) => {
                update(self, gpu, |gpu| gpu.outcome = Some(outcome))
            }
        }
    }

    fn on_interruption(&mut self, interruption: Interruption) {
        self.interruption = Some(interruption);
        let unfinished = self.gpus.iter_mut().filter(|gpu| gpu.outcome.is_none());
        unfinished.for_each(|gpu| gpu.interruption = Some(interruption));
    }
}
