//! Scans the targets, wherever each of them is.

use std::collections::HashSet;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use cuready_model::inventory::Inventory;
use cuready_model::path::is_shared_library;
use cuready_model::target::{Origin, Target};
use cuready_scan::{Environment, Progress};
use indicatif::DecimalBytes;
use rayon::prelude::*;

use crate::error::{Error, Result};
use crate::network::{self, Network};
use crate::{text, workers};

/// Scans each argument, in parallel, and a program with the libraries that it links. Without a `network`, a remote target is an error.
pub fn scan_all(
    arguments: &[PathBuf],
    python: &Environment,
    network: Option<&Network>,
) -> Result<Vec<Inventory>> {
    if arguments.is_empty() {
        return Ok(Vec::new());
    }
    let progress = Progress::default();
    let real_paths = LazyLock::new(|| {
        arguments.iter().filter_map(|argument| argument.canonicalize().ok()).collect::<HashSet<_>>()
    });
    let is_argument = |real_path: &Path| real_paths.contains(real_path);
    let scan_argument = |argument: &PathBuf| {
        if let Some(network) = network.filter(|network| network.is_manifest(argument)) {
            return Ok(network.scan_manifest(argument));
        }
        let target = cuready_scan::parse_target(argument);
        let mut inventory = scan(&target, python, network, &progress)?;
        // Many libraries at once are a build's output or a process's files, and complete already.
        if arguments.len() == 1 || !is_shared_library(&inventory.target) {
            cuready_scan::add_linked_code(&mut inventory, is_argument, &progress);
        }
        // A source may know the package by another name than was typed, as `torch` for conda's `pytorch`.
        let Origin { medium, package } = target.origin();
        inventory.origin = Origin { medium, package: inventory.origin.package.or(package) };
        Ok(inventory)
    };
    workers::run(
        workers::SCANNERS,
        "scanning",
        || bar_state(&progress, network),
        || arguments.par_iter().with_max_len(1).map(scan_argument).collect(),
    )
}

fn scan(
    target: &Target,
    python: &Environment,
    network: Option<&Network>,
    progress: &Progress,
) -> Result<Inventory> {
    let name = network::shown(target);
    let network = || network.ok_or_else(|| Error::RemoteTarget(network::shown(target)));
    Ok(match target {
        Target::StandardInput if io::stdin().is_terminal() => {
            return Err(Error::TerminalInput);
        }
        Target::StandardInput => cuready_scan::scan_stream(&name, &mut io::stdin()),
        Target::Path(path) => cuready_scan::scan_path(path, progress),
        Target::Installed(package) => cuready_scan::scan_installed(package, python, progress),
        Target::Pypi { requirement, .. } => network()?.scan_package(name, requirement),
        Target::Conda { spec, .. } => network()?.scan_conda(name, spec),
        Target::Image(text) => network()?.scan_image(name, text),
        Target::Url(url) => network()?.scan_url(name, url),
    })
}

/// The progress of a scan, in bytes. The total grows as files are found.
fn bar_state(progress: &Progress, network: Option<&Network>) -> workers::BarState {
    let (read, on_disk) = progress.bytes();
    let (downloaded, on_servers) = network.map_or((0, 0), Network::bytes);
    let (done, total) = (read + downloaded, on_disk + on_servers);
    let mut line = format!("{} of {}", DecimalBytes(done), DecimalBytes(total));
    if progress.files() > 0 {
        line += &format!(", {}", text::counted(progress.files(), "file", "files"));
    }
    (done, total, line)
}
