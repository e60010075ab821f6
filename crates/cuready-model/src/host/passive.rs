//! What the system shows without the driver being touched.

use std::collections::BTreeMap;

use cuready_arch::DriverVersion;
use serde::{Deserialize, Serialize};

use super::Place;

/// Facts from the environment, and from `/sys`, `/proc`, `/dev` and `/etc` or Device Manager.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Passive {
    /// What kind of system this is.
    pub place: Place,
    /// The NVIDIA GPUs on the PCI bus; `None` if the bus cannot be seen, as in some sandboxes.
    pub cards: Option<Vec<Card>>,
    /// How many NVSwitches there are.
    pub switches: usize,
    /// The driver's kernel module.
    pub module: Module,
    /// The driver's device nodes.
    pub nodes: Vec<Node>,
    /// This process's `ulimit -v`, in bytes.
    pub address_space_limit: Option<u64>,
    /// What restricts this process's system calls and files.
    pub sandbox: Sandbox,
    /// The same as phrases, which is how release 0.1.0 stored it. Gathering leaves this empty.
    #[serde(rename = "confinements")]
    pub sandbox_phrases: Vec<String>,
    /// Whether the machine has been suspended since it booted.
    pub was_suspended: bool,
    /// The environment variables that affect CUDA.
    pub variables: BTreeMap<String, String>,
}

impl Passive {
    /// The value of one of the variables that affect CUDA.
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// The device node with this name below `/dev`.
    pub fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name == name)
    }

    /// The GPUs on the bus, if it can be seen.
    pub fn cards(&self) -> &[Card] {
        self.cards.as_deref().unwrap_or_default()
    }
}

/// The security mechanisms that restrict a process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Sandbox {
    /// Whether a seccomp filter limits the process's system calls.
    pub has_seccomp_filter: bool,
    /// The name of the AppArmor profile that is enforced on the process.
    pub apparmor_profile: Option<String>,
}

/// An NVIDIA GPU on the PCI bus.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Card {
    /// Its address, such as `0000:3b:00.0`.
    pub address: String,
    /// Its PCI device id, which tells its generation.
    pub device: Option<u32>,
    /// The kernel driver that holds it. NVIDIA's is `nvidia` on Windows too.
    pub driver: Option<String>,
    /// Whether its PCI configuration reads as all ones, as that of a missing device does.
    #[serde(rename = "is_silent")]
    pub is_unresponsive: bool,
    /// On Windows, the code that Device Manager shows if the card does not work, such as 43.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub problem: Option<u32>,
}

/// The `nvidia` kernel module.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Module {
    /// Whether the module shows in `/proc/driver`, `/sys/module` or `/proc/modules`. A container can
    /// hide any of the three.
    pub is_loaded: bool,
    /// Its version, such as `580.65.06`.
    pub version: Option<DriverVersion>,
    /// Whether this is NVIDIA's open module, as opposed to the proprietary one.
    pub is_open: Option<bool>,
    /// Whether `nvidia_uvm` is loaded with heterogeneous memory management on.
    pub uses_hmm: bool,
    /// Whether the running kernel has it installed. Read only if it is not loaded.
    pub is_installed: Option<bool>,
    /// The file that forbids loading it. Read only if it is not loaded.
    pub blacklisted_in: Option<String>,
    /// Whether the firmware demands signed modules. Read only if it is not loaded.
    pub has_secure_boot: bool,
}

/// A file below `/dev`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Node {
    /// Its name, such as `nvidia0`.
    pub name: String,
    /// Its permission bits.
    pub mode: u32,
    /// Its group's name or number.
    pub group: String,
    /// What the kernel answers when asked for reading and writing.
    pub access: Access,
}

/// Whether a node may be opened.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    /// This process may open the node.
    Allowed,
    /// `EACCES`: the file's mode forbids it.
    Denied,
    /// `EPERM`: a device cgroup forbids it.
    Blocked,
}

impl Node {
    /// Whether the node is that of one GPU, and not one that all GPUs share.
    pub fn is_gpu(&self) -> bool {
        Self::is_gpu_name(&self.name)
    }

    /// Whether a name below `/dev` is that of one GPU's node, such as `nvidia0`.
    pub fn is_gpu_name(name: &str) -> bool {
        name.strip_prefix("nvidia").is_some_and(|number| number.parse::<u32>().is_ok())
    }
}
