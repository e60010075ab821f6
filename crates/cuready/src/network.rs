//! Targets on servers and package indexes. No setting is read until there is such a target.

use std::collections::{BTreeMap, HashMap};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock, PoisonError};

use cuready_arch::{Branch, CudaVersion, Driver, Gpu};
use cuready_conda::{Request, Solver};
use cuready_diagnose::find::{Member, mismatches_in_file};
use cuready_diagnose::program::Question;
use cuready_finding::Finding;
use cuready_index::{Error, Index, Options, Release, System, Wanted, redacted};
use cuready_model::host::Probe;
use cuready_model::inventory::{Inventory, Problem};
use cuready_model::target::{Medium, Origin, Target};
use cuready_registry::Registries;
use cuready_resolve::{Resolver, Uv};
use indexmap::IndexMap;

use crate::args::IndexArgs;
use crate::report::{self, Chosen, Image, Wheel};
use crate::{error, manifests};

/// Downloads and scans remote targets, and remembers which file or image each stood for.
pub struct Network {
    options: Options,
    index: OnceLock<Result<Index, Error>>,
    /// The newest CUDA release of the driver that is asked about. conda's solver chooses by it.
    cuda: OnceLock<CudaVersion>,
    registries: Registries,
    uv: Option<Uv>,
    needs_sizes: bool,
    /// The files that `-r` names, which list packages whatever they are called.
    manifests: Vec<PathBuf>,
    /// The packages that each such file would install, by the target's name in reports.
    members: Mutex<BTreeMap<String, Vec<Member>>>,
    /// What was chosen for each package and image, by the target's name in reports.
    chosen: Mutex<HashMap<String, Chosen>>,
}

/// A target's name in reports and errors, which leaves out any credentials.
pub fn shown(target: &Target) -> String {
    match target {
        Target::StandardInput => "-".to_owned(),
        Target::Path(path) => cuready_model::path::path_text(path),
        Target::Installed(package) => package.argument.clone(),
        Target::Pypi { prefix, requirement } => format!("{prefix}{}", redacted(requirement)),
        Target::Conda { prefix, spec } => format!("{prefix}{}", cuready_conda::redacted(spec)),
        Target::Image(text) => cuready_registry::redacted(text),
        Target::Url(url) => redacted(url),
    }
}

/// Fails if the argument is a remote target.
pub fn require_local(argument: &Path) -> error::Result<()> {
    let target = cuready_scan::parse_target(argument);
    match target.origin().medium {
        Medium::Network => Err(error::Error::RemoteTarget(shown(&target))),
        Medium::Disk | Medium::Pipe => Ok(()),
    }
}

/// The options for these GPUs. Unless the user named a system, GPUs that come only with an Arm
/// processor get the wheels for that.
pub fn options(args: &IndexArgs, gpus: &[Gpu]) -> Options {
    // On Arm this system's own wheels are the better choice, since its C library is known.
    let needs_arm =
        !cfg!(target_arch = "aarch64") && !gpus.is_empty() && gpus.iter().all(Gpu::is_arm_only);
    Options {
        index_url: args.index_url.clone(),
        python: args.python,
        system: args.platform.clone().or_else(|| needs_arm.then(System::arm)),
        with_dependencies: args.with_deps,
        ..Options::default()
    }
}

pub fn problem(path: &str, error: &impl Display) -> Problem {
    Problem { path: path.to_owned(), package: None, offset: None, message: error.to_string() }
}

impl Network {
    /// Chooses the packages that a machine with these GPUs would install. Without a driver, it has
    /// the newest that serves them all.
    pub fn for_machine(args: &IndexArgs, gpus: &[Gpu], driver: Option<&Driver>) -> Self {
        let last_branch = gpus.iter().filter_map(|gpu| gpu.capability.last_driver()).min();
        let cuda = driver.map(Driver::branch).or(last_branch).and_then(Branch::cuda);
        Self {
            options: options(args, gpus),
            index: OnceLock::new(),
            cuda: cuda.map_or_else(OnceLock::new, OnceLock::from),
            registries: Registries::default(),
            uv: None,
            needs_sizes: false,
            manifests: Vec::new(),
            members: Mutex::default(),
            chosen: Mutex::default(),
        }
    }

    /// Lets it resolve lists of packages, these files among them.
    pub fn with_manifests(self, manifests: &[PathBuf], uv: Option<Uv>) -> Self {
        Self { manifests: manifests.to_vec(), uv, ..self }
    }

    /// Whether a list's wheels are scanned even if the table of releases has them, which lacks their sizes.
    pub fn needing_sizes(self, needs_sizes: bool) -> Self {
        Self { needs_sizes, ..self }
    }

    /// Whether the argument is a file that lists packages.
    pub fn is_manifest(&self, argument: &Path) -> bool {
        self.manifests.iter().any(|path| path == argument)
            || (cuready_manifest::is_manifest(argument)
                && cuready_manifest::path_of(argument).is_file())
    }

    /// Whether what an argument stands for depends on the driver, so that it cannot be scanned
    /// before [`Self::set_driver`].
    pub fn depends_on_driver(&self, argument: &Path) -> bool {
        matches!(cuready_scan::parse_target(argument), Target::Conda { .. })
            || self.is_manifest(argument)
    }

    /// Scans what installing from the file would bring.
    pub fn scan_manifest(&self, path: &Path) -> Inventory {
        let name = path.to_string_lossy().into_owned();
        let uses_table = !self.options.with_dependencies && !self.needs_sizes;
        let options = Options { uses_table, reads_local_wheels: true, ..self.options.clone() };
        let scanned = manifests::scan(path, options, self.cuda.get().copied(), self.uv.as_ref());
        let scanned = scanned.map(|(inventory, members)| {
            self.members
                .lock()
                .unwrap_or_else(PoisonError::into_inner)
                .insert(name.clone(), members);
            Inventory { origin: Origin { medium: Medium::Network, package: None }, ..inventory }
        });
        // A problem is shown after the file's name, which most of these errors start with.
        let reason = |error: error::Error| {
            let message = error.to_string();
            let message = match message.strip_prefix(&format!("{name}:")) {
                Some(rest) if rest.starts_with(' ') => rest.trim_start().to_owned(),
                _ => message,
            };
            error.hint().map_or(message.clone(), |hint| format!("{message}; {hint}"))
        };
        named(name.clone(), scanned.map_err(reason))
    }

    /// The findings for the packages of a list that do not fit each other or the GPUs.
    pub fn mismatches(&self, question: &Question) -> Vec<Finding> {
        let members = self.members.lock().unwrap_or_else(PoisonError::into_inner);
        members
            .iter()
            .flat_map(|(file, members)| mismatches_in_file(file, members, question))
            .collect()
    }

    /// Names the driver once a host has been asked for it.
    pub fn set_driver(&self, probe: &Probe) {
        if let Some(cuda) = probe.cuda {
            self.cuda.get_or_init(|| cuda);
        }
    }

    fn index(&self) -> Result<&Index, Error> {
        self.index.get_or_init(|| Index::new(self.options.clone())).as_ref().map_err(Clone::clone)
    }

    /// Scans the wheel that an installer would choose for the requirement. Reports call it `name`.
    pub fn scan_package(&self, name: String, requirement: &str) -> Inventory {
        let scanned = self.index().and_then(|index| {
            index.scan_package(requirement, self.installers_choice(index, requirement)?)
        });
        let wheel = scanned.as_ref().ok().and_then(|(_, release)| report::wheel_of(release));
        if let Some(wheel) = wheel {
            self.remember(&name, Chosen::File(wheel));
        }
        named(name, scanned.map(|(inventory, _)| inventory))
    }

    /// The release that uv names, where that depends on a setting which only an installer applies.
    fn installers_choice(
        &self,
        index: &Index,
        requirement: &str,
    ) -> Result<Option<Release>, Error> {
        let wanted = Wanted::parse(requirement)?;
        let Some(uv) = self.uv.clone().filter(|_| index.needs_installer(wanted.name())) else {
            return Ok(None);
        };
        let resolver = Resolver::new(uv, index, manifests::active_python());
        resolver
            .and_then(|mut resolver| resolver.release(&wanted))
            .map_err(|error| Error::Failed(error.to_string()))
    }

    /// Scans the build that conda would choose for the match spec. Reports call it `name`.
    pub fn scan_conda(&self, name: String, spec: &str) -> Inventory {
        let scan = || -> Result<_, Box<dyn std::error::Error>> {
            let cuda = self.cuda.get().copied();
            let request = Request::new(vec![spec.to_owned()], &self.options, cuda);
            let with_dependencies = self.options.with_dependencies;
            let (inventory, package) = cuready_conda::scan_spec(
                &Solver::find()?,
                &request,
                with_dependencies,
                self.index()?,
            )?;
            let wheel = package.file_name().to_owned();
            let file = Wheel { version: package.version, wheel, yanked: None };
            self.remember(&name, Chosen::File(file));
            Ok(inventory)
        };
        let scanned = scan();
        named(name, scanned)
    }

    /// Scans the image that `docker://REF` names. Reports call it `name`.
    pub fn scan_image(&self, name: String, target: &str) -> Inventory {
        let scanned = self.registries.scan(target, self.options.system.as_ref()).map(|image| {
            let chosen = Image { digest: image.digest, platform: image.platform };
            self.remember(&name, Chosen::Image(chosen));
            image.inventory
        });
        named(name, scanned)
    }

    fn remember(&self, name: &str, chosen: Chosen) {
        self.chosen.lock().unwrap_or_else(PoisonError::into_inner).insert(name.to_owned(), chosen);
    }

    /// Scans the file at a URL. Reports call it `name`.
    pub fn scan_url(&self, name: String, url: &str) -> Inventory {
        named(name, self.index().and_then(|index| index.scan_url(url)))
    }

    /// The bytes downloaded so far, and the size of the files that they are from.
    pub fn bytes(&self) -> (u64, u64) {
        let (downloaded, size) = self.registries.bytes();
        match self.index.get() {
            Some(Ok(index)) => (downloaded + index.downloaded(), size + index.opened()),
            _ => (downloaded, size),
        }
    }

    /// The wheels, conda packages and images that were chosen, by target and in the targets' order.
    pub fn wheels(&self, inventories: &[Inventory]) -> IndexMap<String, Chosen> {
        let chosen = self.chosen.lock().unwrap_or_else(PoisonError::into_inner);
        let targets = inventories.iter().map(|inventory| &inventory.target);
        targets.filter_map(|target| Some((target.clone(), chosen.get(target)?.clone()))).collect()
    }
}

/// The inventory under the target's name. If the scan failed, the inventory holds only the reason.
fn named(name: String, scanned: Result<Inventory, impl Display>) -> Inventory {
    let unread =
        |error| Inventory { problems: vec![problem(&name, &error)], ..Inventory::default() };
    let inventory = scanned.unwrap_or_else(unread);
    Inventory { target: name, ..inventory }
}
