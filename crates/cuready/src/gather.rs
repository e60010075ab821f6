//! Gathers the facts about this host, and scans the targets meanwhile.

use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use cuready_arch::{Driver, Gpu};
use cuready_diagnose::chosen_gpu::ChosenGpus;
use cuready_host::GatherOptions;
use cuready_loader::{Loader, Root};
use cuready_model::host::Task;
use cuready_model::inventory::Inventory;
use cuready_model::path::path_text;
use cuready_model::snapshot_file::SnapshotFile;
use cuready_model::stack::Stack;
use cuready_model::target::{Medium, Origin};
use cuready_scan::{Environment, Progress};

use crate::args::{Format, HostArgs};
use crate::error::{Error, Result};
use crate::network::Network;
use crate::{Installation, scanning, verbose, workers};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(20);
/// node-problem-detector gives a plugin five seconds.
const MONITOR_TIMEOUT: Duration = Duration::from_secs(4);
/// `--deep` takes a few seconds for one GPU, but a driver starts and maps memory for one GPU at a time.
const DEEP_TIMEOUT: Duration = Duration::from_secs(120);
/// The threads and processes that the probe and the driver may need at once.
const PROBE_THREADS: usize = 16;

pub fn options(args: &HostArgs, task: Task, format: Format) -> Result<GatherOptions> {
    let root = match &args.root {
        None => Root::default(),
        Some(_) if cfg!(windows) => return Err(Error::RootOnWindows),
        Some(folder) if folder.is_dir() => Root::at(std::path::absolute(folder)?),
        Some(other) => return Err(Error::RootNotAFolder(other.clone())),
    };
    let usual = if format.is_monitor() { MONITOR_TIMEOUT } else { DEFAULT_TIMEOUT };
    Ok(GatherOptions {
        root,
        task,
        timeout: args.timeout.unwrap_or(usual),
        spares_jobs: format.is_fleet(),
        is_thorough: false,
        is_deep: false,
    })
}

/// The options for `--deep`, which runs kernels in every format.
pub fn deep_options(args: &HostArgs, format: Format) -> Result<GatherOptions> {
    let timeout = args.timeout.unwrap_or(DEEP_TIMEOUT);
    Ok(GatherOptions { timeout, is_deep: true, ..options(args, Task::Launch, format)? })
}

/// What to scan.
#[derive(Clone, Copy, Default)]
pub struct Wanted<'a> {
    pub targets: &'a [PathBuf],
    /// `--env`, with its path if it has one. Packages are looked up in it, and with no target it is one itself.
    pub environment: Option<Option<&'a Path>>,
    /// Without this, a remote target is an error.
    pub network: Option<&'a Network>,
}

impl Wanted<'_> {
    /// The environment in which packages are looked up.
    pub fn python(&self, installation: &Installation) -> Result<Environment> {
        match self.environment {
            Some(Some(path)) => Environment::at(path)
                .map_err(|source| Error::Environment { path: path.to_owned(), source }),
            Some(None) => Ok(Environment::likeliest(installation.site().as_deref())),
            None => Ok(installation.python()),
        }
    }

    fn is_whole_environment(&self) -> bool {
        self.environment.is_some() && self.targets.is_empty()
    }

    /// The targets' inventories, with the libraries that they load, and their Python environment.
    pub fn scan(
        &self,
        python: &Environment,
        root: &Root,
    ) -> Result<(Vec<Inventory>, Option<Stack>)> {
        let mut inventories = scanning::scan_all(self.targets, python, self.network)?;
        if self.is_whole_environment() {
            let name = path_text(python.location().ok_or(Error::NoEnvironment)?);
            let scan = || python.scan_everything(&name, &Progress::default());
            inventories.push(workers::in_pool(workers::SCANNERS, scan));
        }
        let (loader, sites) = (Loader::here(), python.consulted());
        inventories
            .iter_mut()
            .for_each(|inventory| cuready_scan::find_linked(inventory, &loader, &sites));
        let is_installed = |inventory: &&Inventory| {
            let Origin { medium, package } = &inventory.origin;
            self.is_whole_environment()
                || (*medium == Medium::Disk
                    && package.is_some()
                    && !inventory.distributions.is_empty())
        };
        let installed: Vec<_> = inventories.iter().filter(is_installed).collect();
        let stack = (!installed.is_empty())
            .then(|| cuready_stack::gather(python, &installed, &loader, root));
        Ok((inventories, stack))
    }
}

/// The host alone.
pub fn host(options: &GatherOptions, installation: &Installation) -> Result<SnapshotFile> {
    host_and_targets(options, Wanted::default(), installation)
}

pub fn host_and_targets(
    options: &GatherOptions,
    wanted: Wanted,
    installation: &Installation,
) -> Result<SnapshotFile> {
    let python = wanted.python(installation)?;
    let scan = || wanted.scan(&python, &options.root);
    // The driver takes a third of a second to start, which is time enough for most scans. But a
    // scan must not use up the threads that are allowed, or a healthy driver would fail to start.
    let scans_meanwhile = (!wanted.targets.is_empty() || wanted.is_whole_environment())
        && !wanted.network.is_some_and(|network| {
            wanted.targets.iter().any(|target| network.depends_on_driver(target))
        })
        && workers::can_start(workers::count(workers::SCANNERS) + PROBE_THREADS);
    thread::scope(|scope| {
        let scanning = scans_meanwhile.then(|| thread::Builder::new().spawn_scoped(scope, scan));
        let host = cuready_host::gather(options, &installation.prober()).map_err(Error::Probe);
        if let (Ok(host), Some(network)) = (&host, wanted.network) {
            network.set_driver(&host.probe);
        }
        let scanned = match scanning {
            Some(Ok(thread)) => {
                thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
            }
            _ => scan(),
        };
        let host = host?;
        verbose::show_variables(&host.passive);
        let (inventories, stack) = scanned?;
        let mut file = SnapshotFile::new(host, inventories);
        file.stack = stack;
        Ok(file)
    })
}

/// The GPUs and the driver that the user has named. What is left out is taken from this host.
pub fn chosen_gpus(
    gpus: Vec<Gpu>,
    driver: Option<Driver>,
    installation: &Installation,
) -> Result<ChosenGpus> {
    let probe = || installation.prober().identify(Instant::now() + DEFAULT_TIMEOUT).ok();
    Ok(ChosenGpus::new(gpus, driver, probe)?)
}
