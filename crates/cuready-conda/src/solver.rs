//! Finds micromamba, mamba or conda, and runs its dry run.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Output, Stdio};

use cuready_arch::Branch;
use serde::Deserialize;

use crate::answer::{self, Failure, Link};
use crate::{CondaPackage, Error, Request, Result, secrets};

/// The quickest first. The variables are set by each program's shell hook, which defines a shell
/// function and may put nothing on `PATH`.
const PLACES: [(&str, &[&str]); 2] =
    [("MAMBA_EXE", &["micromamba", "mamba"]), ("CONDA_EXE", &["conda"])];
const CUDA_OVERRIDE: &str = "CONDA_OVERRIDE_CUDA";

/// The program that chooses conda packages: micromamba, mamba or conda.
#[derive(Clone, Debug)]
pub struct Solver {
    program: PathBuf,
}

impl Solver {
    /// The program that `MAMBA_EXE` or `CONDA_EXE` names, or else the first that is on `PATH`.
    pub fn find() -> Result<Self> {
        let named = PLACES.iter().filter_map(|(variable, _)| env::var_os(variable));
        let searched = PLACES.iter().flat_map(|(_, names)| {
            names.iter().copied().filter_map(cuready_os::programs::installed)
        });
        let mut programs = named.map(PathBuf::from).filter(|file| file.is_file()).chain(searched);
        programs.next().map(|program| Self { program }).ok_or(Error::NoSolver)
    }

    /// The path of the program.
    pub fn program(&self) -> &Path {
        &self.program
    }

    /// Every package of a new environment that meets the request. No environment is created and no
    /// package is downloaded, but the solver updates its own cache of the channels' lists.
    pub fn solve(&self, request: &Request) -> Result<Vec<CondaPackage>> {
        request.check()?;
        // The environment's folder must not exist, and a dry run does not create it.
        let parent = tempfile::tempdir().map_err(|error| {
            self.failed(&format!("there is no temporary folder for it: {error}"))
        })?;
        let output = self.run(&mut self.dry_run(request, &parent.path().join("environment")))?;
        let links = answer::read(&output).map_err(|failure| match failure {
            Failure::NoSolution(why) => Error::NoSolution(secrets::removed_from(&why)),
            Failure::Other(why) => self.failed(&why),
        })?;
        let is_any_cached = links.iter().any(|link| matches!(link, Link::Cached(_)));
        let caches = if is_any_cached { self.package_caches()? } else { Vec::new() };
        let complete = |link| match link {
            Link::Described(package) => Ok(package),
            Link::Cached(folder) => self.cached_package(&caches, &folder),
        };
        links.into_iter().map(complete).collect()
    }

    fn dry_run(&self, request: &Request, prefix: &Path) -> Command {
        let mut command = Command::new(&self.program);
        // With --quiet, mamba would leave out its explanation of a conflict.
        command.args(["create", "--dry-run", "--json", "--prefix"]).arg(prefix);
        for channel in &request.channels {
            match channel.as_str() {
                "nodefaults" => command.arg("--override-channels"),
                _ => command.arg(format!("--channel={channel}")),
            };
        }
        command.args(&request.specs);
        // Left alone, a solver on a machine without a driver would choose the builds for the CPU.
        let newest = Branch(Branch::FUTURE.0 - 1).cuda();
        let default = newest.filter(|_| env::var_os(CUDA_OVERRIDE).is_none());
        if let Some(cuda) = request.cuda.or(default) {
            command.env(CUDA_OVERRIDE, format!("{}.{}", cuda.major, cuda.minor));
        }
        if let Some(subdir) = &request.subdir {
            // Older releases of conda have no --platform. All three programs read this variable.
            command.env("CONDA_SUBDIR", subdir);
        }
        if let Some((major, minor)) = request.glibc {
            command.env("CONDA_OVERRIDE_GLIBC", format!("{major}.{minor}"));
        }
        tracing::debug!(
            program = %self.program.display(),
            cuda = ?request.cuda.or(default),
            subdir = request.subdir,
            "dry run for {}",
            secrets::removed_from(&request.specs.join(" "))
        );
        command
    }

    fn run(&self, command: &mut Command) -> Result<Output> {
        // With no input, a solver that asks a question fails instead of waiting.
        command.stdin(Stdio::null()).output().map_err(|error| self.failed(&error.to_string()))
    }

    fn failed(&self, reason: &str) -> Error {
        Error::Solver { program: self.program.clone(), reason: secrets::removed_from(reason) }
    }

    /// The folders in which conda keeps the packages that it has downloaded.
    fn package_caches(&self) -> Result<Vec<PathBuf>> {
        #[derive(Deserialize)]
        struct Info {
            pkgs_dirs: Vec<PathBuf>,
        }
        let output = self.run(Command::new(&self.program).args(["info", "--json"]))?;
        let info = serde_json::from_slice::<Info>(&output.stdout);
        let unlisted = |error| self.failed(&format!("`info` lists no package cache: {error}"));
        Ok(info.map_err(unlisted)?.pkgs_dirs)
    }

    fn cached_package(&self, caches: &[PathBuf], folder: &str) -> Result<CondaPackage> {
        let read = |cache: &PathBuf| {
            let record =
                std::fs::read(cache.join(folder).join("info/repodata_record.json")).ok()?;
            serde_json::from_slice(&record).ok()
        };
        caches.iter().find_map(read).ok_or_else(|| {
            self.failed(&format!(
                "it gave no address for {folder}, which is in its package cache without a record; \
                 `conda clean --tarballs --packages` removes such leftovers"
            ))
        })
    }
}
