//! Gathers the facts about a host into a [`Snapshot`]: what `/sys`, `/proc` and `/dev` show, and
//! what happens when child processes try the driver. It decides nothing.
//!
//! These types are stored in snapshot files. Never rename a field or a variant, and give each new
//! field a default.

mod gather;
mod kernel_log;
mod libraries;
pub mod passive;
pub mod probe;
mod services;
mod toolkit;

use serde::{Deserialize, Serialize};

pub use cuready_driver::{CallError, Fabric, Failure, Health};
pub use gather::Plan;
pub use libraries::{Libraries, Stray};
pub use passive::{Card, Passive};
pub use services::Services;
pub use toolkit::{HostCompiler, Nvcc, Toolkit, release_of};

use crate::probe::{Probe, Survey, Task};

/// The variables with which a user hides or orders the GPUs.
pub const DEVICE_VARIABLES: [&str; 2] = ["CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER"];
/// The variables that switch the driver's PTX compiler off.
pub const JIT_SWITCHES: [&str; 2] = ["CUDA_DISABLE_PTX_JIT", "CUDA_DISABLE_JIT"];

/// One of this process's variables, unless it is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Everything known about a host.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    /// What the probe was asked to do.
    pub task: Task,
    /// How long it was given, in milliseconds.
    pub timeout_ms: u64,
    /// What could be read without touching the driver.
    pub passive: Passive,
    /// Where the loader finds the driver's libraries.
    pub libraries: Libraries,
    /// What the driver did.
    pub probe: Probe,
    /// What it did without the [`DEVICE_VARIABLES`], if one is set and it listed no GPU.
    pub unmasked: Option<Probe>,
    /// What NVML and the driver's own files say.
    pub survey: Survey,
    /// The compilers.
    pub toolkit: Toolkit,
    /// The driver's messages since this boot. Not read where every GPU ran a kernel.
    pub kernel_log: Vec<String>,
    /// The driver's daemons. Not read either where every GPU ran a kernel.
    pub services: Services,
    /// What could not be read, and why.
    pub unread: Vec<String>,
}
