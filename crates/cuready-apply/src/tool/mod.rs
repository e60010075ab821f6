//! Finds an environment's installer, and makes the command for one step.

mod conda;
mod pip;
mod uv;

use std::path::{Path, PathBuf};
use std::process::Command;

use cuready_finding::{Action, Install, Installer, spelled};

use crate::layout::{self, name_of};
use crate::process::Runner;
use crate::{Environment, Error, Result};

/// The program that installs and removes an environment's packages.
#[derive(Clone, Debug)]
pub struct Tool {
    kind: Installer,
    program: PathBuf,
}

/// One run of an installer.
#[derive(Clone, Copy)]
pub enum Step<'a> {
    Install(&'a Install),
    Uninstall(&'a [String]),
}

impl<'a> Step<'a> {
    /// The installer that an action asks for, and its steps.
    pub fn all_of(action: &'a Action) -> Result<(Option<Installer>, Vec<Self>)> {
        let (installer, mut steps) = match action {
            Action::Install(install) if install.from_source => {
                return Err(unsupported("build packages from source"));
            }
            Action::Install(install) => (
                install.installer,
                vec![Self::Uninstall(&install.replaces), Self::Install(install)],
            ),
            Action::Uninstall { installer, packages } => {
                (Some(*installer), vec![Self::Uninstall(packages)])
            }
            _ => return Err(unsupported("change anything but an environment's packages")),
        };
        steps.retain(|step| !step.names().is_empty());
        match steps.iter().flat_map(Self::names).find(|name| !is_package_name(name)) {
            Some(name) => Err(unsupported(format!("take {name:?} as the name of a package"))),
            None => Ok((installer, steps)),
        }
    }

    fn names(&self) -> Vec<&'a str> {
        match self {
            Self::Install(install) => install.packages.iter().map(|one| &*one.name).collect(),
            Self::Uninstall(names) => names.iter().map(String::as_str).collect(),
        }
    }
}

/// Names come from installed files. An installer would take some others as an option, or as a path
/// or a URL to build from.
fn is_package_name(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && name.chars().all(|letter| letter.is_ascii_alphanumeric() || "-_.,[]".contains(letter))
}

fn unsupported(what: impl Into<String>) -> Error {
    Error::Unsupported { what: what.into() }
}

impl Tool {
    pub(crate) fn find(environment: &Environment, preferred: Option<Installer>) -> Result<Self> {
        let prefix = environment.prefix();
        let missing = |wanted| Error::NoInstaller { wanted, prefix: prefix.to_owned() };
        let prefers_uv = match preferred {
            None => layout::is_made_by_uv(prefix),
            Some(Installer::Pip) => false,
            Some(Installer::Uv) => true,
            Some(Installer::Conda) if environment.is_conda() => {
                let program = conda::find(prefix).ok_or_else(|| missing("conda or mamba"))?;
                return Ok(Self { kind: Installer::Conda, program });
            }
            Some(Installer::Conda) => {
                return Err(unsupported("run conda on a virtual environment"));
            }
            Some(Installer::Apt | Installer::Dnf | Installer::Pacman) => {
                return Err(unsupported("change the system's packages"));
            }
        };
        let sites = layout::site_packages(prefix);
        let mut markers = sites.iter().map(|site| site.with_file_name("EXTERNALLY-MANAGED"));
        if let Some(marker) = markers.find(|marker| marker.exists()) {
            return Err(Error::ExternallyManaged { marker });
        }
        let has_pip = sites.iter().any(|site| site.join("pip/__main__.py").is_file());
        let pip = has_pip.then(|| Self { kind: Installer::Pip, program: environment.python() });
        let uv = uv::find(environment).map(|program| Self { kind: Installer::Uv, program });
        if prefers_uv { uv.or(pip) } else { pip.or(uv) }.ok_or_else(|| missing("pip or uv"))
    }

    /// [`Installer::Pip`], [`Installer::Uv`] or [`Installer::Conda`].
    pub fn kind(&self) -> Installer {
        self.kind
    }

    /// The program that is run. For pip, that is the environment's Python.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// `pip`, `uv`, `conda`, `mamba` or `micromamba`.
    pub fn name(&self) -> &str {
        match self.kind {
            Installer::Pip => "pip",
            Installer::Uv => "uv",
            _ => name_of(&self.program),
        }
    }

    /// `runner` is for asking the installer about its settings first.
    pub(crate) fn command(
        &self,
        step: Step,
        environment: &Environment,
        runner: &Runner,
    ) -> Result<Command> {
        if let Step::Install(_) = step {
            refuse_linked_modules(&step.names(), environment.prefix())?;
        }
        let mut command = match self.kind {
            Installer::Pip => pip::command(&self.program, step, environment.prefix(), runner)?,
            Installer::Uv => uv::command(&self.program, step, environment, runner)?,
            _ => conda::command(&self.program, step, environment.prefix()),
        };
        match step {
            Step::Uninstall(names) => command.args(names),
            Step::Install(install) => command
                .args(install.no_deps.then_some("--no-deps"))
                .args(install.packages.iter().map(|package| spelled(package, self.kind))),
        };
        Ok(command)
    }
}

/// People link a checkout or a system's module into `site-packages` by hand, and an installer would
/// write through the link. A package's folder is known only once it is downloaded, so it is guessed
/// from the name: `onnxruntime-gpu` may fill `onnxruntime` or `onnxruntime_gpu`.
fn refuse_linked_modules(names: &[&str], prefix: &Path) -> Result<()> {
    let plain = |name: &str| name.to_lowercase().replace(['-', '.', '['], "_") + "_";
    let sites = layout::site_packages(prefix);
    for folder in sites.iter().flat_map(|site| layout::children(site)).flatten() {
        if names.iter().any(|name| plain(name).starts_with(&plain(name_of(&folder))))
            && let Ok(target) = folder.canonicalize()
            && target.is_dir()
            && !sites.iter().flat_map(|site| site.canonicalize()).any(|at| target.starts_with(at))
        {
            return Err(Error::LeadsOutside { folder, target });
        }
    }
    Ok(())
}

/// A command whose Python sees only its own environment's packages, and so removes no others.
fn isolated(program: &Path) -> Command {
    let mut command = Command::new(program);
    for name in ["PYTHONHOME", "PYTHONPATH", "PYTHONPLATLIBDIR", "PYTHONINSPECT", "VIRTUAL_ENV"] {
        command.env_remove(name);
    }
    command.env("PYTHONNOUSERSITE", "1");
    command
}

/// The options for the action's index and page of wheels, which pip and uv spell alike.
fn index_options(install: &Install) -> impl Iterator<Item = String> {
    let index = install.index.iter().map(|url| format!("--index-url={url}"));
    index
        .chain(install.links.iter().map(|url| format!("--find-links={url}")))
        .chain(install.source_options.iter().cloned())
}
