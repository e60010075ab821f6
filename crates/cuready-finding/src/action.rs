//! What a fix does, as data.

use cuready_arch::{Branch, Capability};
use cuready_catalogue::frameworks::BuildTool;
use schemars::JsonSchema;
use serde::Serialize;

use crate::Installer;

/// What a fix does. Later releases may add kinds and fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(tag = "kind", rename_all = "kebab-case")]
// In the released JSON schema, `Action` is the kind of a repair's change.
#[schemars(rename = "FixAction")]
pub enum Action {
    /// Install packages.
    Install(Install),
    /// Remove packages.
    Uninstall {
        /// The tool that removes them.
        installer: Installer,
        /// Their names.
        packages: Vec<String>,
    },
    /// Change an environment variable in the current shell.
    SetEnv {
        /// The variable.
        name: String,
        /// What happens to it.
        #[serde(flatten)]
        change: EnvChange,
    },
    /// Build a library again from its source.
    Rebuild {
        /// The GPU to build for: 86 is `sm_86`.
        #[schemars(with = "u32")]
        capability: Capability,
        /// How the library is built.
        #[serde(skip)]
        tool: BuildTool,
        /// What installs it, if it is a Python package.
        #[serde(skip)]
        installer: Installer,
    },
    /// Run the fix's command.
    Run {
        /// What the command does.
        #[serde(skip)]
        operation: Operation,
    },
    /// Do what the fix's text says. No one command does it.
    Advice,
}

/// Packages to install.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Install {
    /// The tool that installs them. Without one there is no command, and the names only describe
    /// what is needed, such as `nvidia-driver`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub installer: Option<Installer>,
    /// The packages.
    pub packages: Vec<Requirement>,
    /// The Python index that has them, if PyPI does not.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<String>,
    /// Further options that say where the installer is to look, such as `--extra-index-url=URL`.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub source_options: Vec<String>,
    /// A requirements file to install with the packages.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// A page of further wheels, for pip's `--find-links`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub links: Option<String>,
    /// The packages to remove first, because they own the same files.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub replaces: Vec<String>,
    /// Whether to install them even if they are installed already.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub reinstall: bool,
    /// Whether to leave out the packages that they require, which another step installs.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub no_deps: bool,
    /// Whether to build them from their source, against the packages that are installed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub from_source: bool,
    /// The name and value of each variable that a build from source needs.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub build_variables: Vec<(String, String)>,
}

/// A package, and the versions of it that will do.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
pub struct Requirement {
    /// Its name, with any extras: `jax[cuda12]`.
    pub name: String,
    /// The versions; any will do if this is left out.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub version: Option<Version>,
}

/// A set of versions.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Version {
    /// This one.
    Exactly(String),
    /// Those that start with these numbers: `8` stands for 8.9.7 and for 8.2.
    Series(String),
    /// This one and all later ones.
    AtLeast(String),
}

/// What happens to an environment variable.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, JsonSchema)]
#[serde(tag = "change", content = "value", rename_all = "kebab-case")]
pub enum EnvChange {
    /// It gets this value.
    Set(String),
    /// It gets the value of this other variable.
    CopyOf(String),
    /// It gets the path of a new, empty folder.
    EmptyFolder,
    /// It is removed.
    Unset,
    /// This folder is put at the front of its list of folders.
    Prepend(String),
    /// These words are added at its end.
    Append(String),
}

/// What the command of an [`Action::Run`] does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Operation {
    /// A command line that is shown as it is. Whoever writes it quotes any text from the user.
    Shell(String),
    /// cuready itself, with these arguments.
    Cuready(Vec<String>),
    /// Show the driver's messages in the kernel log.
    ShowKernelLog,
    /// Reboot the machine.
    Reboot,
    /// Unload all of the driver's kernel modules, and load the driver again.
    ReloadDriverModules,
    /// Change the state of some GPUs with nvidia-smi.
    ChangeGpus {
        /// nvidia-smi's arguments for the change, such as `--gpu-reset`.
        arguments: &'static str,
        /// The value of `-i` for each call. Without `-i`, nvidia-smi would change every GPU.
        gpus: Vec<String>,
    },
    /// Have the scheduler keep new work off this node.
    AvoidNode,
    /// Run a job that asks the scheduler for a GPU.
    RequestGpuFromScheduler,
    /// Start the container with the GPU and the driver's libraries.
    StartContainerWithGpu,
    /// Start the container with the GPU, and without its seccomp filter and AppArmor profile.
    StartContainerUnconfined,
    /// Restart the container.
    RestartContainer,
    /// Make the user, or the container's process, a member of this group.
    JoinGroup(String),
    /// Have conda set this variable to its present value whenever it activates the environment.
    KeepInCondaEnvironment(&'static str),
    /// Put these folders below `site-packages` on the loader's path, wherever the shell's Python has that.
    ShowLoaderPackageFolders(Vec<String>),
    /// Have a Python on Windows search some folders for the DLLs of its modules, from its next start on.
    AddDllFolders {
        /// Its `site-packages`.
        site: String,
        /// The folders.
        folders: Vec<String>,
    },
    /// Take a folder off Windows' `PATH`, in the current shell.
    TakeOffPath(String),
    /// Give a file on Windows another name, so that it is no longer found.
    SetAside(String),
    /// Put the active conda environment's libraries on the loader's path.
    ShowLoaderCondaLibraries,
    /// Install a whole driver with `ubuntu-drivers`, which picks the packages itself.
    InstallUbuntuDriver {
        /// The driver's branch, if the recommended one will not do.
        branch: Option<Branch>,
        /// Whether to install the `-server` flavour.
        is_server: bool,
    },
    /// Install a whole driver from a dnf module stream of NVIDIA's repository: this branch with the
    /// proprietary kernel module, or else the newest driver with the open one.
    InstallDnfDriverStream(Option<Branch>),
}

impl From<Operation> for Action {
    fn from(operation: Operation) -> Self {
        Self::Run { operation }
    }
}

impl Action {
    /// Runs a command line that is the same on every setup.
    pub fn shell(command: impl Into<String>) -> Self {
        Self::Run { operation: Operation::Shell(command.into()) }
    }

    /// Runs cuready with these arguments.
    pub fn cuready(arguments: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::Run { operation: Operation::Cuready(arguments.into_iter().map(Into::into).collect()) }
    }

    /// Changes an environment variable.
    pub fn set_env(name: &str, change: EnvChange) -> Self {
        Self::SetEnv { name: name.to_owned(), change }
    }

    /// Installs something for which no package manager's command is known.
    pub fn obtain(requirement: Requirement) -> Self {
        Self::Install(Install { packages: vec![requirement], ..Install::default() })
    }
}

impl Install {
    /// Installs these packages from the installer's usual source.
    pub fn new(installer: Installer, packages: impl IntoIterator<Item = Requirement>) -> Self {
        Self {
            installer: Some(installer),
            packages: packages.into_iter().collect(),
            ..Self::default()
        }
    }
}

impl Requirement {
    /// Any version of the package.
    pub fn any(name: impl Into<String>) -> Self {
        Self { name: name.into(), version: None }
    }

    /// One version of the package.
    pub fn exactly(name: impl Into<String>, version: impl ToString) -> Self {
        Self { name: name.into(), version: Some(Version::Exactly(version.to_string())) }
    }

    /// The versions that start with these numbers.
    pub fn series(name: impl Into<String>, start: impl ToString) -> Self {
        Self { name: name.into(), version: Some(Version::Series(start.to_string())) }
    }

    /// This version or a later one.
    pub fn at_least(name: impl Into<String>, version: impl ToString) -> Self {
        Self { name: name.into(), version: Some(Version::AtLeast(version.to_string())) }
    }
}
