//! The results of the NVML probe: a child process that asks NVML, the library behind nvidia-smi, and
//! opens the driver's files in `/dev` and `/proc`.

use std::collections::BTreeMap;

use cuready_arch::DriverVersion;
use serde::{Deserialize, Serialize};

use super::{CallError, Interruption};

/// What NVML and the driver's files say.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NvmlProbe {
    /// The `errno` of `nvidiactl` and of `nvidia-uvm`, if that device node exists and would not open.
    #[serde(rename = "unopened")]
    pub open_errors: BTreeMap<String, i32>,
    /// The loader's message, if NVML could not be loaded.
    pub load_error: Option<String>,
    /// Why NVML did not start.
    pub init_error: Option<CallError>,
    /// The version of the kernel's driver.
    pub version: Option<DriverVersion>,
    /// Whether NVML counted the GPUs.
    pub has_counted: bool,
    /// The GPUs, in the order of the bus.
    pub gpus: Vec<NvmlGpu>,
    /// The GPUs that the kernel module lists. They are read only if NVML lists fewer.
    #[serde(rename = "known")]
    pub module_gpus: Vec<ModuleGpu>,
    /// Why the probe stopped before it was done.
    pub interruption: Option<Interruption>,
    /// The last call made outside any one GPU's work.
    pub last_call: Option<String>,
}

/// One GPU in NVML's list.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NvmlGpu {
    /// What NVML said.
    pub health: Health,
    /// The call that had not returned when the probe stopped.
    pub pending_call: Option<String>,
}

/// One GPU in the kernel module's list.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ModuleGpu {
    /// Its address on the bus.
    pub address: String,
    /// Its product name.
    pub name: Option<String>,
    /// Whether a module option keeps it out of use.
    pub is_excluded: bool,
}

/// What NVML says of one GPU. A value that NVML did not give is `None`.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// The first error that means that NVML cannot reach the GPU.
    pub error: Option<CallError>,
    /// Its address on the bus.
    pub pci_id: Option<String>,
    /// Its product name.
    pub name: Option<String>,
    /// Its UUID.
    pub uuid: Option<String>,
    /// Its board's serial number.
    pub serial: Option<String>,
    /// Its free memory in bytes.
    pub free_memory: Option<u64>,
    /// The bytes of its memory that processes hold, without what the driver keeps for itself.
    pub used_memory: Option<u64>,
    /// The percentage of the last moment in which it ran a kernel or drew.
    pub utilization: Option<u32>,
    /// Whether a display is set up on it.
    pub has_display: bool,
    /// How many processes have a context on it.
    pub processes: Option<u32>,
    /// How many MIG instances it has, if MIG is on.
    pub mig_instances: Option<u32>,
    /// Its uncorrectable memory errors since the driver last started it.
    pub uncorrected_errors: Option<u64>,
    /// Whether bad memory waits for a reset to be taken out of use.
    pub is_repair_pending: bool,
    /// Whether bad memory could not be taken out of use.
    pub has_repair_failed: bool,
    /// How many pages of its memory have been taken out of use.
    pub retired_pages: Option<u32>,
    /// Whether its on-chip memory has had more errors than NVIDIA allows.
    pub has_too_many_sram_errors: bool,
    /// Its `nvmlDeviceGpuRecoveryAction_t`, where 0 is none.
    pub recovery_action: Option<u32>,
    /// Its registration with an NVLink fabric.
    pub fabric: Option<Fabric>,
    /// Its link to the PCIe bus.
    pub pcie: Option<PcieLink>,
    /// Its NVLinks, if it has any.
    pub nvlinks: Option<NvLinks>,
    /// Why its clocks are low: the bits of `nvmlClocksEventReasons`.
    pub slowdown_reasons: u64,
    /// Its temperature in degrees Celsius.
    pub temperature: Option<u32>,
    /// The power that it may draw, in watts.
    pub power_limit: Option<u32>,
    /// The version of its VBIOS.
    pub vbios_version: Option<String>,
    /// The version of its InfoROM's image.
    pub inforom_version: Option<String>,
    /// On Windows, its driver model now, and after the next restart.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub driver_models: Option<(DriverModel, DriverModel)>,
}

/// A GPU's NVLinks.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct NvLinks {
    /// How many are up.
    pub up: u32,
    /// The numbers of those that are not. A link that nothing is wired to is among them.
    pub down: Vec<u32>,
    /// How often they have had to be retrained since the last reset.
    pub recoveries: u64,
    /// How many packets they have had to send again, or have received damaged.
    pub retries: u64,
}

/// A GPU's PCIe link.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PcieLink {
    /// Its generation now. An idle GPU lowers this to save power.
    pub generation: u32,
    /// The highest generation that both the GPU and its slot have.
    pub max_generation: u32,
    /// Its lanes now.
    pub width: u32,
    /// The most lanes that it can have. The slot may have fewer.
    pub max_width: u32,
}

impl Health {
    /// Whether its table of retired pages is nearly full. NVIDIA replaces a GPU that has retired 60.
    pub fn has_too_many_retired_pages(&self) -> bool {
        self.retired_pages >= Some(60)
    }

    /// Whether its memory is so bad that a reset will not help.
    pub fn is_beyond_repair(&self) -> bool {
        self.has_repair_failed || self.has_too_many_sram_errors || self.has_too_many_retired_pages()
    }
}

/// A GPU's registration with Fabric Manager.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Fabric {
    /// One of the constants below.
    pub state: u8,
    /// The `nvmlReturn_t` with which it finished.
    pub status: u32,
    /// Whether the fabric has a cluster's id, as one that spans several machines does.
    #[serde(default)]
    pub has_cluster: bool,
}

impl Fabric {
    /// Fabric Manager has not yet been asked.
    pub const NOT_STARTED: u8 = 1;
    /// The GPU waits for Fabric Manager.
    pub const IN_PROGRESS: u8 = 2;
    /// The registration has ended, well or badly.
    pub const FINISHED: u8 = 3;
}

/// How Windows drives a GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum DriverModel {
    /// As a display adapter, which it shares with the desktop.
    Wddm,
    /// As a plain device, for computing alone.
    Tcc,
    /// As a display adapter that has no display.
    Mcdm,
}

impl DriverModel {
    /// Its name as nvidia-smi prints it.
    pub fn name(self) -> &'static str {
        match self {
            Self::Wddm => "WDDM",
            Self::Tcc => "TCC",
            Self::Mcdm => "MCDM",
        }
    }
}
