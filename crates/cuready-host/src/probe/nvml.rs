//! The child that asks NVML and opens the driver's own files, any of which can hang with a GPU.

use std::fs::File;

use cuready_driver::Nvml;
use cuready_loader::Root;
use cuready_model::host::{CallError, Health, Interruption, ModuleGpu, NvmlGpu, NvmlProbe};
use serde::{Deserialize, Serialize};

use super::child::{calling, for_each_gpu, report};
use super::{Collector, MAX_GPUS};
use crate::field;

const GPUS: &str = "proc/driver/nvidia/gpus";

#[derive(Serialize, Deserialize)]
pub(super) enum NvmlEvent {
    OpenFailed(String, i32),
    LoadFailed(String),
    InitFailed(CallError),
    Version(String),
    Counted(usize),
    Health(usize, Box<Health>),
    ModuleGpu(ModuleGpu),
}

pub(super) fn serve(root: &Root) {
    if cfg!(windows) {
        ask_nvml();
        return;
    }
    for (name, call) in
        [("nvidiactl", "opening /dev/nvidiactl"), ("nvidia-uvm", "opening /dev/nvidia-uvm")]
    {
        let Ok(path) = root.locate(format!("dev/{name}")) else { continue };
        calling(call);
        let refusal = File::options().read(true).write(true).open(&path).err();
        if let Some(errno) =
            refusal.filter(|_| path.exists()).and_then(|error| error.raw_os_error())
        {
            report(NvmlEvent::OpenFailed(name.to_owned(), errno));
        }
    }
    let counted = ask_nvml().unwrap_or(0);
    let addresses = root.list(GPUS);
    for address in addresses.iter().filter(|_| counted < addresses.len()) {
        calling("reading /proc/driver/nvidia/gpus");
        let text = root.text(format!("{GPUS}/{address}/information")).unwrap_or_default();
        report(NvmlEvent::ModuleGpu(ModuleGpu {
            address: address.clone(),
            name: field(&text, "Model:").filter(|name| *name != "Unknown").map(str::to_owned),
            is_excluded: ["GPU Excluded:", "Blacklisted:"]
                .iter()
                .any(|key| field(&text, key) == Some("Yes")),
        }));
    }
}

/// Reports what NVML says of each GPU, and returns the number of GPUs.
fn ask_nvml() -> Option<usize> {
    calling(if cfg!(windows) { "loading nvml.dll" } else { "loading libnvidia-ml.so.1" });
    let nvml =
        Nvml::load(calling).map_err(|message| report(NvmlEvent::LoadFailed(message))).ok()?;
    let count =
        nvml.init().map_err(|error| report(NvmlEvent::InitFailed(error))).ok()?.min(MAX_GPUS);
    report(NvmlEvent::Counted(count as usize));
    if let Ok(version) = nvml.driver_version() {
        report(NvmlEvent::Version(version));
    }
    for_each_gpu(&(0..count).collect::<Vec<_>>(), |index| {
        let send =
            |health: &Health| report(NvmlEvent::Health(index as usize, Box::new(health.clone())));
        send(&nvml.health(index, send));
    });
    Some(count as usize)
}

impl Collector for NvmlProbe {
    type Event = NvmlEvent;

    fn on_call(&mut self, gpu: Option<usize>, call: String) {
        match gpu.and_then(|index| self.gpus.get_mut(index)) {
            Some(gpu) => gpu.pending_call = Some(call),
            None => self.last_call = Some(call),
        }
    }

    fn on_event(&mut self, event: NvmlEvent) {
        match event {
            NvmlEvent::OpenFailed(name, errno) => drop(self.open_errors.insert(name, errno)),
            NvmlEvent::LoadFailed(message) => self.load_error = Some(message),
            NvmlEvent::InitFailed(error) => self.init_error = Some(error),
            NvmlEvent::Version(version) => self.version = Some(version.into()),
            NvmlEvent::Counted(count) => {
                self.has_counted = true;
                self.gpus.resize_with(count, NvmlGpu::default);
            }
            NvmlEvent::Health(index, health) => {
                if let Some(gpu) = self.gpus.get_mut(index) {
                    *gpu = NvmlGpu { health: *health, pending_call: None };
                }
            }
            NvmlEvent::ModuleGpu(gpu) => self.module_gpus.push(gpu),
        }
    }

    fn on_interruption(&mut self, interruption: Interruption) {
        self.interruption = Some(interruption);
    }
}
