//! The installed packages, and which of them requires which.

use std::collections::{BTreeMap, BTreeSet};

use cuready_catalogue::frameworks::Framework;
use cuready_index::holders::{is_nvidias, may_hold_code};
use cuready_manifest::parse_requirement;
use cuready_model::inventory::{Inventory, Package};
use pep508_rs::pep440_rs::Version;
use pep508_rs::{MarkerEnvironment, MarkerTree, Requirement};

use super::Broken;
use crate::builds;
use crate::request::versions;

pub struct Installed {
    /// By their normalised names.
    pub packages: BTreeMap<String, InstalledPackage>,
    /// Those that have overwritten another package's files, and have to go.
    pub to_remove: BTreeSet<String>,
    /// Those that stay, and whose files have to be written again.
    pub to_reinstall: BTreeSet<String>,
}

pub struct InstalledPackage {
    pub version: Version,
    /// Its part of the environment's scan.
    pub inventory: Inventory,
    /// What uv is told that it requires.
    pub lines: Vec<String>,
    requirements: Vec<Requirement>,
}

impl Installed {
    pub fn new(broken: Broken, markers: &MarkerEnvironment) -> Self {
        let parsed = broken.inventory.distributions.iter().filter_map(|package| {
            Some((&*package.name, (&**package, package.version.as_ref()?.parse::<Version>().ok()?)))
        });
        let all: BTreeMap<_, _> = parsed.collect();
        let is_met = |requirement: &Requirement| {
            let (allowed, found) = (versions(requirement), all.get(requirement.name.as_ref()));
            found.is_some_and(|(_, own)| {
                allowed.contains(own) || allowed.contains(&own.only_release())
            })
        };
        let entry = |(package, version): &(&Package, Version)| {
            let is_faulty = broken.faults.iter().any(|fault| fault.package == package.name);
            let metadata = broken.inventory.metadata_of(package);
            let declared = metadata.iter().flat_map(|metadata| &metadata.requirements).cloned();
            let lines = declared.chain(undeclared_requirements(package, broken));
            let mut requirements: Vec<Requirement> =
                lines.filter_map(|line| parse_requirement(&line)).collect();
            // What has long been amiss between other packages is not for `fix` to change.
            requirements.retain(|own| {
                is_met(own)
                    || !own.evaluate_markers(markers, &[])
                    || (is_faulty && may_hold_code(own.name.as_ref()))
            });
            // No record says which extras were asked for, but a faulty library came by one of them.
            for own in requirements.iter_mut().filter(|own| is_met(own)) {
                let name = own.name.as_ref();
                if is_nvidias(name) && broken.faults.iter().any(|fault| fault.package == name) {
                    own.marker = MarkerTree::TRUE;
                }
            }
            let lines = requirements.iter().map(ToString::to_string).collect();
            requirements.retain(|own| own.evaluate_markers(markers, &[]));
            let inventory = part_of(broken.inventory, package);
            (
                package.name.clone(),
                InstalledPackage { version: version.clone(), inventory, lines, requirements },
            )
        };
        let packages: BTreeMap<_, _> = all.values().map(entry).collect();

        let (mut to_remove, mut to_reinstall) = (BTreeSet::new(), BTreeSet::new());
        let settled = broken.faults.iter().filter(|fault| fault.is_settled_by_its_fix());
        for install in settled.flat_map(|fault| fault.install) {
            let names =
                install.packages.iter().map(|own| cuready_model::target::split_name(&own.name).0);
            let kept: BTreeSet<_> =
                names.filter(|name| packages.contains_key(*name)).map(str::to_owned).collect();
            to_remove.extend(install.replaces.iter().filter(|name| !kept.contains(*name)).cloned());
            to_reinstall.extend(kept);
        }
        to_reinstall.retain(|name| !to_remove.contains(name));
        Self { packages, to_remove, to_reinstall }
    }

    /// The names that a package requires.
    pub fn required_by(&self, name: &str) -> impl Iterator<Item = &str> {
        let requirements = self.packages.get(name).into_iter().flat_map(|own| &own.requirements);
        requirements.map(|requirement| requirement.name.as_ref())
    }

    /// The faulty packages, the frameworks that they are built on with all their parts and
    /// companions, and the packages that require any of those.
    pub fn moving_with(&self, faulty: &BTreeSet<&str>) -> Vec<&str> {
        let names = || self.packages.keys().map(String::as_str);
        let users_of_libraries = names().filter(|name| {
            self.required_by(name).any(|library| is_nvidias(library) && faulty.contains(library))
        });
        let near = faulty
            .iter()
            .flat_map(|name| self.required_by(name).chain([*name]))
            .chain(users_of_libraries);
        let families: BTreeSet<_> =
            near.filter_map(|name| Some(builds::family(name)?.name)).collect();
        let is_core = |name: &str| {
            faulty.contains(name)
                || builds::family(name).is_some_and(|own| families.contains(own.name))
        };
        let is_user = |name: &str| !is_nvidias(name) && self.required_by(name).any(is_core);
        names().filter(|name| is_core(name) || is_user(name)).collect()
    }

    /// The limits that the packages which stay set on these, and on all that these require.
    pub fn limits_from_outside(&self, names: &[&str]) -> Vec<String> {
        let (mut reached, mut waiting) = (BTreeSet::new(), names.to_vec());
        while let Some(name) = waiting.pop() {
            if reached.insert(name) {
                waiting.extend(self.required_by(name));
            }
        }
        let is_outside = |name: &str| {
            !reached.contains(name) && !self.to_remove.contains(name) && !is_nvidias(name)
        };
        let outside = self.packages.iter().filter(|(name, _)| is_outside(name));
        let requirements = outside.flat_map(|(_, package)| &package.requirements);
        // A limit on a framework is that of a package which is beyond help, since the others move with it.
        let limits = requirements
            .filter(|own| !names.contains(&own.name.as_ref()) && !versions(own).is_empty());
        let plain = |own: &Requirement| Requirement {
            extras: Vec::new(),
            marker: MarkerTree::TRUE,
            ..own.clone()
        };
        limits.map(|own| plain(own).to_string()).collect()
    }
}

/// What a package needs of its framework and does not say, or says only for an extra.
fn undeclared_requirements(package: &Package, broken: Broken) -> BTreeSet<String> {
    let own_framework = Framework::of_distribution(&package.name);
    let unmet = broken.stack.unmet.iter().filter(|unmet| *unmet.package == *package);
    let unmet = unmet.map(|unmet| format!("{}{}", unmet.installed.name, unmet.wanted_version));
    let is_faulty = broken.faults.iter().any(|fault| fault.package == package.name);
    let extensions = broken.stack.extensions.iter().filter(|file| *file.package == *package);
    let linked = extensions.filter_map(|file| {
        let framework = file.framework.as_ref()?;
        if own_framework.is_some_and(|own| own.has_distribution(&framework.name)) {
            return None;
        }
        let numbers = cuready_catalogue::releases::release_numbers(framework.version.as_ref()?);
        Some(match numbers[..] {
            // A framework's C++ classes change with each minor release.
            [major, minor, ..] if file.uses_cxx_interface && !is_faulty => {
                format!("{}=={major}.{minor}.*", framework.name)
            }
            _ => framework.name.clone(),
        })
    });
    unmet.filter(|_| is_faulty).chain(linked).collect()
}

/// The files of one package, as if it had been scanned by itself.
fn part_of(environment: &Inventory, package: &Package) -> Inventory {
    let is_own = |other: &Package| other == package;
    let binaries =
        environment.binaries.iter().filter(|file| file.package.as_deref().is_some_and(is_own));
    let metadata =
        environment.metadata_of(package).map(|own| (package.location.clone(), own.clone()));
    Inventory {
        target: package.name.clone(),
        binaries: binaries.cloned().collect(),
        distributions: environment
            .distributions
            .iter()
            .filter(|own| is_own(own))
            .cloned()
            .collect(),
        metadata: metadata.into_iter().collect(),
        ..Inventory::default()
    }
}
