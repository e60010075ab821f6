//! Conda packages to an inventory.

use std::sync::Arc;

use cuready_index::Index;
use cuready_model::inventory::{Inventory, Package};
use cuready_model::target::conda_name;
use cuready_scan::Progress;
use rayon::prelude::*;
use url::Url;

use crate::holders::Solution;
use crate::package::project;
use crate::{CondaPackage, Error, Request, Result, Solver, secrets};

/// Scans the build that the solver chooses for the request's first spec, with the packages that hold
/// its GPU code, on the current rayon pool. `with_dependencies` adds all that it requires that may
/// hold some, such as NVIDIA's libraries.
pub fn scan_spec(
    solver: &Solver,
    request: &Request,
    with_dependencies: bool,
    index: &Index,
) -> Result<(Inventory, CondaPackage)> {
    let name = conda_name(request.specs.first().ok_or(Error::BadSpec)?);
    let packages = solver.solve(request)?;
    let root = packages.iter().find(|package| package.name.eq_ignore_ascii_case(name));
    let root = root.ok_or(Error::BadSpec)?;
    let solution = Solution(&packages);
    let parts = solution.own_parts(root);
    let mut inventory = Inventory::default();
    add_packages(&mut inventory, &parts, index)?;
    let all = match with_dependencies {
        true => solution.with_dependencies(&parts),
        false if inventory.binaries.is_empty() => solution.stand_ins(&parts),
        false => Vec::new(),
    };
    let others: Vec<_> = all.into_iter().filter(|package| !parts.contains(package)).collect();
    add_packages(&mut inventory, &others, index)?;
    inventory.target = root.file_name().to_owned();
    inventory.origin.package = Some(root.project());
    Ok((inventory, root.clone()))
}

/// Scans these packages as if they were installed together, on the current rayon pool. Each file is
/// streamed, its hash is checked, and the result is cached. `index` supplies the connection.
///
/// Each package is a distribution of the inventory, under its [`CondaPackage::project`].
pub fn scan_packages(packages: &[&CondaPackage], index: &Index) -> Result<Inventory> {
    let mut inventory = Inventory::default();
    add_packages(&mut inventory, packages, index)?;
    Ok(inventory)
}

fn add_packages(
    inventory: &mut Inventory,
    packages: &[&CondaPackage],
    index: &Index,
) -> Result<()> {
    let scans = packages.par_iter().with_max_len(1).map(|package| scan_file(package, index));
    for (package, mut found) in packages.iter().zip(scans.collect::<Result<Vec<_>>>()?) {
        // The conda package takes the place of any Python distribution inside it.
        found.distributions.clear();
        found.metadata.clear();
        let owner = Some(declare(inventory, package));
        found.binaries.iter_mut().for_each(|binary| binary.package.clone_from(&owner));
        found.problems.iter_mut().for_each(|problem| problem.package.clone_from(&owner));
        inventory.absorb(found);
    }
    Ok(())
}

/// Lists the package among the inventory's distributions, or joins it to another part of its project.
fn declare(inventory: &mut Inventory, package: &CondaPackage) -> Arc<Package> {
    let (name, version) = (package.project(), Some(package.version.clone()));
    let is_same = |known: &&Arc<Package>| known.name == name && known.version == version;
    let owner = inventory.distributions.iter().find(is_same).cloned().unwrap_or_else(|| {
        let owner = Arc::new(Package { location: package.file_name().to_owned(), name, version });
        inventory.distributions.push(Arc::clone(&owner));
        owner
    });
    let metadata = inventory.metadata.entry(owner.location.clone()).or_default();
    metadata.installer = Some("conda".to_owned());
    // conda's version ranges are not Python's, so only the names are kept. A name that starts with
    // two underscores stands for a property of the system.
    for required in package.required_names().filter(|name| !name.starts_with("__")).map(project) {
        if required != owner.name && !metadata.requirements.contains(&required) {
            metadata.requirements.push(required);
        }
    }
    owner
}

fn scan_file(package: &CondaPackage, index: &Index) -> Result<Inventory> {
    let local = Url::parse(&package.url).ok().filter(|url| url.scheme() == "file");
    if let Some(path) = local.and_then(|url| url.to_file_path().ok()) {
        return Ok(cuready_scan::scan_path(&path, &Progress::default()));
    }
    let hashes = [("sha256", &package.sha256), ("md5", &package.md5)];
    let hash = hashes.into_iter().find_map(|(kind, value)| {
        value.as_ref().filter(|value| !value.is_empty()).map(|value| format!("#{kind}={value}"))
    });
    let address = package.url.split('#').next().unwrap_or_default();
    let scanned = index.scan_whole_file(&format!("{address}{}", hash.unwrap_or_default()));
    scanned.map_err(|error| match error {
        cuready_index::Error::OverBudget => Error::OverBudget,
        other => Error::Fetch {
            package: package.to_string(),
            reason: secrets::removed_from(&other.to_string()),
        },
    })
}
