//! What kind of system a host is, which decides the commands in its fixes.

use serde::{Deserialize, Serialize};

/// Where cuready runs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    /// The operating system.
    #[serde(skip_serializing_if = "OperatingSystem::is_linux")]
    pub os: OperatingSystem,
    /// The distribution's id, then the ids of those that it is like.
    pub distribution: Vec<String>,
    /// Its version.
    pub distribution_version: Option<String>,
    /// The kernel's release.
    pub kernel: Option<String>,
    /// The container's runtime: `docker`, `podman`, `apptainer`, `kubernetes` or `lxc`.
    pub container: Option<String>,
    /// Whether this is WSL, where the GPU is not on the bus.
    pub is_wsl: bool,
    /// Whether this is a Jetson, where the GPU is not on the bus either.
    pub is_tegra: bool,
    /// Whether this is a Slurm job.
    pub is_slurm: bool,
    /// Whether a conda environment is active.
    pub is_conda: bool,
}

/// The operating system of a host.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum OperatingSystem {
    /// Linux, including WSL. A snapshot that names no system is from Linux.
    #[default]
    Linux,
    /// Windows itself.
    Windows,
}

impl OperatingSystem {
    /// The system that this program runs on. A web page gives the advice for Linux.
    pub const HERE: Self = if cfg!(windows) { Self::Windows } else { Self::Linux };

    /// The variable with the folders in which the loader looks for libraries.
    pub fn library_path(self) -> &'static str {
        if self.is_linux() { "LD_LIBRARY_PATH" } else { "PATH" }
    }

    /// What separates the folders in such a variable.
    pub fn list_separator(self) -> &'static str {
        if self.is_linux() { ":" } else { ";" }
    }

    /// Whether the rules about kernel modules, device nodes and glibc's loader apply.
    pub fn is_linux(&self) -> bool {
        *self == Self::Linux
    }
}
