//! The tools that the user has at hand, which decide how a command is written.

use cuready_model::host::{OperatingSystem, Place};
use schemars::JsonSchema;
use serde::Serialize;

/// Where a fix's command will be pasted. The default is this system's shell, with pip.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Setup {
    /// The shell.
    pub shell: Shell,
    /// The installer for Python packages, where a package does not say what installed it.
    pub python_installer: Installer,
    /// The operating system.
    pub os: OperatingSystem,
    /// What started the container that the program runs in, if it runs in one.
    pub container: Option<ContainerRuntime>,
    /// Whether the program runs in a Slurm job.
    pub is_slurm_job: bool,
}

/// A tool that starts containers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ContainerRuntime {
    /// Docker.
    Docker,
    /// Podman.
    Podman,
    /// Apptainer, formerly Singularity.
    Apptainer,
    /// Kubernetes, with any runtime below it.
    Kubernetes,
    /// LXC or LXD.
    Lxc,
    /// A tool whose commands this release does not know.
    Other,
}

/// A shell's syntax.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Shell {
    /// sh, bash, zsh and the like.
    #[default]
    Posix,
    /// Windows PowerShell 5.1, and PowerShell 7.
    PowerShell,
}

/// A tool that installs packages.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Installer {
    /// pip.
    #[default]
    Pip,
    /// uv, through `uv pip`.
    Uv,
    /// conda, with the conda-forge channel.
    Conda,
    /// apt, on Debian and Ubuntu.
    Apt,
    /// dnf, on Fedora and on Red Hat's systems.
    Dnf,
    /// pacman, on Arch.
    Pacman,
}

impl Default for Setup {
    fn default() -> Self {
        Self::of(&Place { os: OperatingSystem::HERE, ..Place::default() })
    }
}

impl Setup {
    /// The setup of a host.
    pub fn of(place: &Place) -> Self {
        Self {
            shell: match place.os {
                OperatingSystem::Linux => Shell::Posix,
                OperatingSystem::Windows => Shell::PowerShell,
            },
            python_installer: if place.is_conda { Installer::Conda } else { Installer::Pip },
            os: place.os,
            container: place.container.as_deref().map(|name| match name {
                "docker" => ContainerRuntime::Docker,
                "podman" => ContainerRuntime::Podman,
                "apptainer" => ContainerRuntime::Apptainer,
                "kubernetes" => ContainerRuntime::Kubernetes,
                "lxc" => ContainerRuntime::Lxc,
                _ => ContainerRuntime::Other,
            }),
            is_slurm_job: place.is_slurm,
        }
    }

    /// Whether the user has been given only a part of the machine, and cannot see who has the rest.
    pub fn shares_machine(&self) -> bool {
        self.container.is_some() || self.is_slurm_job
    }
}

impl Installer {
    /// The installer that wrote this name into a distribution's `INSTALLER` file.
    pub fn named(name: &str) -> Option<Self> {
        match name {
            "pip" => Some(Self::Pip),
            "uv" => Some(Self::Uv),
            "conda" => Some(Self::Conda),
            _ => None,
        }
    }

    /// The installer for a package that only PyPI has. In a conda environment that is pip.
    pub fn for_pypi(self) -> Self {
        if self == Self::Uv { Self::Uv } else { Self::Pip }
    }
}
