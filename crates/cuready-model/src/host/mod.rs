//! The facts about one host.

mod call;
pub mod deep;
mod interconnect;
mod libraries;
mod nvml;
mod passive;
mod place;
mod platform;
mod probe;
mod services;
mod toolkit;

use serde::{Deserialize, Serialize};

pub use self::call::{CallError, Failure};
pub use self::interconnect::{Interconnect, Port, Slot};
pub use self::libraries::{Libraries, UnsearchedFolder};
pub use self::nvml::{
    DriverModel, Fabric, Health, ModuleGpu, NvLinks, NvmlGpu, NvmlProbe, PcieLink,
};
pub use self::passive::{Access, Card, Module, Node, Passive, Sandbox};
pub use self::place::{OperatingSystem, Place};
pub use self::platform::Platform;
pub use self::probe::{Details, GpuReport, Identity, Interruption, Library, Probe, Task};
pub use self::services::{Deb, Installation, Services};
pub use self::toolkit::{HostCompiler, Nvcc, Toolkit};

/// The variables with which a user hides or orders the GPUs.
pub const DEVICE_VARIABLES: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"];

/// The variables that switch the driver's PTX compiler off.
pub const JIT_SWITCHES: [&str; 2] = ["CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT"];

/// The variables with which a user names the toolkit's folder. The first one that is set counts.
pub const TOOLKIT_VARIABLES: [&str; 2] = ["CUDA_HOME", "CUDA_PATH"];

/// The variables that set up PyTorch's allocator. They are read with the host only on Windows, where
/// one of their settings depends on the driver model.
pub const ALLOCATOR_VARIABLES: [&str; 2] = ["PYTORCH_CUDA_ALLOC_CONF", "PYTORCH_ALLOC_CONF"];

/// The variables that choose, or turn off, the ways in which a job's ranks reach each other.
pub const NETWORK_VARIABLES: [&str; 7] = [
    "GLOO_SOCKET_IFNAME",
    "NCCL_IB_DISABLE",
    "NCCL_IB_HCA",
    "NCCL_MNNVL_ENABLE",
    "NCCL_P2P_DISABLE",
    "NCCL_SHM_DISABLE",
    "NCCL_SOCKET_IFNAME",
];

/// The variables in which torchrun, Open MPI and Slurm give the number of a job's ranks or hosts.
pub const JOB_SIZE_VARIABLES: [&str; 3] = ["WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "SLURM_NNODES"];

/// Everything known about a host.
///
/// The driver's answers (`probe` and `nvml`) have one shape on every operating system. Each of the
/// other parts is empty where it is left out, so a system that has no such thing need not fake it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// What the probe was asked to do.
    pub task: Task,
    /// How long the probe was given, in milliseconds.
    pub timeout_ms: u64,
    /// What could be read without touching the driver.
    #[serde(default)]
    pub passive: Passive,
    /// Where the loader finds the driver's libraries.
    #[serde(default)]
    pub libraries: Libraries,
    /// What happened when a child process tried CUDA.
    pub probe: Probe,
    /// A second probe, with the [`DEVICE_VARIABLES`] unset. It is run only if one of them is set and
    /// the first probe listed no GPU.
    pub unmasked: Option<Probe>,
    /// What NVML and the driver's own files say.
    #[serde(default, rename = "survey")]
    pub nvml: NvmlProbe,
    /// What `--deep` found, if it was asked for.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub deep: Option<deep::DeepTest>,
    /// The compilers.
    #[serde(default)]
    pub toolkit: Toolkit,
    /// What joins the GPUs to each other and to other hosts.
    #[serde(default)]
    pub interconnect: Interconnect,
    /// Firmware, and the options of the kernel.
    #[serde(default)]
    pub platform: Platform,
    /// The driver's messages since this boot. A plain check skips them if every GPU ran a kernel.
    #[serde(default)]
    pub kernel_log: Vec<String>,
    /// The driver's daemons and packages. A plain check skips them if every GPU ran a kernel.
    #[serde(default)]
    pub services: Services,
    /// The sources of evidence that were wanted and could not be read.
    #[serde(default)]
    pub unreadable: Vec<UnreadableSource>,
    /// The same as phrases, which is how release 0.1.0 stored them. Gathering leaves this empty.
    #[serde(default, rename = "unread")]
    pub unreadable_phrases: Vec<String>,
}

/// A source of evidence that could not be read.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum UnreadableSource {
    /// This user may not read `/dev/kmsg`, and neither `/var/log` nor the journal could be read instead.
    KernelLogDenied,
    /// There is no `/dev/kmsg`, and neither `/var/log` nor the journal could be read instead.
    KernelLogMissing,
    /// sysfs shows no PCI device at all.
    PciBus,
    /// NVML could not be loaded. [`NvmlProbe::load_error`] has the loader's message.
    Nvml,
}
