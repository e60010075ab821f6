//! The packages with GPU code that a wheel requires. This is not a resolver: each package is chosen
//! once, and that choice is never revised.

use std::collections::{BTreeMap, BTreeSet};

use cuready_model::inventory::{Inventory, Unopened};
use cuready_model::target::normalised_name;
use pep508_rs::pep440_rs::VersionSpecifiers;
use pep508_rs::{ExtraName, Requirement, VersionOrUrl};
use rayon::prelude::*;

use crate::holders::{Reach, is_for_cuda, may_hold_code};
use crate::{Error, Index, Release, Result, Wanted};

/// torch needs some 20.
const MAX_PACKAGES: usize = 200;

/// Several packages' requirements of one name, as one.
fn joined(first: Requirement, second: Requirement) -> Requirement {
    let versions = [&first, &second].map(|requirement| Wanted(requirement.clone()).versions());
    let versions: VersionSpecifiers = versions.into_iter().flatten().collect();
    let extras = [first.extras, second.extras].concat();
    Requirement { extras, version_or_url: Some(VersionOrUrl::VersionSpecifier(versions)), ..first }
}

/// The normalised name of a scanned wheel's project.
fn project(wheel: &Inventory) -> String {
    normalised_name(wheel.target.split('-').next().unwrap_or_default())
}

impl Index {
    /// The requirements among these lines that hold on the platform, with these extras.
    fn required(&self, lines: &[String], extras: &[ExtraName]) -> Vec<Requirement> {
        let markers = self.platform().markers();
        let all = lines.iter().filter_map(|line| Some(Wanted::parse(line).ok()?.0));
        all.filter(|requirement| requirement.evaluate_markers(&markers, extras)).collect()
    }

    /// How far to look for the GPU code of a wheel that has none. `None` if it seems to use no GPU.
    pub(crate) fn reach_for_code(&self, wheel: &Inventory, wanted: &Wanted) -> Option<Reach> {
        if !wheel.binaries.is_empty() {
            return None;
        }
        let required = self.required(wheel.wheel_requirements(), &wanted.0.extras);
        let names = || required.iter().map(|requirement| requirement.name.as_ref());
        let leads_to = |reach: Reach| names().any(|name| reach.includes(name, wanted.name()));
        let reach =
            match [Reach::OwnCode, Reach::Frameworks].into_iter().find(|reach| leads_to(*reach)) {
                Some(reach) if names().chain([wanted.name()]).any(may_hold_code) => reach,
                _ if names().any(is_for_cuda) => Reach::Everything,
                _ => return None,
            };
        // A compiled wheel may be a build for the CPU, which its framework's code must not hide.
        (reach == Reach::OwnCode || wheel.target.ends_with("-any.whl")).then_some(reach)
    }

    /// Whether a scanned wheel leaves its GPU code to packages that are named after it.
    pub fn has_code_elsewhere(&self, wheel: &Inventory, wanted: &Wanted) -> bool {
        self.reach_for_code(wheel, wanted) == Some(Reach::OwnCode)
    }

    /// A scanned wheel with the frameworks that it is built on, and the packages that hold its code.
    /// Each is in its newest allowed release, except for the one that `pin` names.
    pub fn with_frameworks(
        &self,
        wheel: &Inventory,
        wanted: &Wanted,
        pin: Option<(&str, &Release)>,
    ) -> Result<Inventory> {
        let mut inventory = wheel.clone();
        self.add_dependencies(&mut inventory, &wanted.0.extras, Reach::Frameworks, pin)?;
        Ok(inventory)
    }

    /// The releases of a framework that a scanned wheel allows, newest first. Of each minor version
    /// only the last is given, since a patch is built for the same GPUs.
    pub fn allowed_releases(
        &self,
        wheel: &Inventory,
        wanted: &Wanted,
        framework: &str,
    ) -> Result<Vec<Release>> {
        let required = self.required(wheel.wheel_requirements(), &wanted.0.extras).into_iter();
        let of_framework = required.filter(|requirement| requirement.name.as_ref() == framework);
        let Some(requirement) = of_framework.reduce(joined) else { return Ok(Vec::new()) };
        let mut releases = self.releases(&Wanted(requirement))?;
        releases.retain(|release| release.wheel().is_some() && release.yanked().is_none());
        releases.dedup_by_key(|release| {
            release.version.release().iter().copied().take(2).collect::<Vec<_>>()
        });
        Ok(releases)
    }

    /// Adds to a wheel's inventory those of the packages within `reach` that it needs with these extras.
    pub(crate) fn add_dependencies(
        &self,
        inventory: &mut Inventory,
        extras: &[ExtraName],
        reach: Reach,
        pin: Option<(&str, &Release)>,
    ) -> Result<()> {
        let (root, of_wheel) = (project(inventory), inventory.wheel_requirements().to_vec());
        let own =
            inventory.distributions.iter().map(|package| (package.name.clone(), of_wheel.clone()));
        let mut requirements: BTreeMap<_, _> = own.collect();
        let mut waiting = vec![(of_wheel, extras.to_vec())];
        let mut followed = BTreeSet::new();
        while !waiting.is_empty() && requirements.len() < MAX_PACKAGES {
            let mut level: BTreeMap<String, Requirement> = BTreeMap::new();
            for (lines, extras) in waiting.drain(..) {
                for requirement in self.required(&lines, &extras) {
                    let name = requirement.name.to_string();
                    if reach.includes(&name, &root) {
                        let requirement = level.remove(&name).into_iter().fold(requirement, joined);
                        level.insert(name, requirement);
                    }
                }
            }
            let scan = |(name, requirement): (&String, &Requirement)| {
                let found = match pin.filter(|(pinned, _)| pinned == name) {
                    Some((_, release)) => self.scan_wheel(release),
                    None => self.scan_dependency(&Wanted(requirement.clone())),
                };
                Ok((name.clone(), found?))
            };
            let new = level.par_iter().filter(|(name, _)| !requirements.contains_key(*name));
            for (name, found) in new.map(scan).collect::<Result<Vec<_>>>()? {
                requirements.insert(name, found.wheel_requirements().to_vec());
                inventory.absorb(found);
            }
            let is_new = |(name, requirement): &(String, Requirement)| {
                followed.insert((name.clone(), requirement.extras.clone()))
            };
            waiting.extend(
                level
                    .into_iter()
                    .filter(is_new)
                    .map(|(name, requirement)| (requirements[&name].clone(), requirement.extras)),
            );
        }
        Ok(())
    }

    /// Scans a required package. If that fails, it is an error only for a CUDA library that the user
    /// asked for. Any other package may well hold no GPU code, so the inventory lists it as unopened.
    fn scan_dependency(&self, wanted: &Wanted) -> Result<Inventory> {
        let shown = format!("{}{}", wanted.name(), wanted.versions());
        match self.newest(wanted).and_then(|release| self.scan_wheel(&release)) {
            Err(Error::Failed(why))
                if self.options.with_dependencies && is_for_cuda(wanted.name()) =>
            {
                Err(Error::Failed(format!("it requires {shown}: {why}")))
            }
            Err(Error::Failed(why)) => {
                let form = format!("a required package that was not scanned: {why}");
                Ok(Inventory {
                    unopened: vec![Unopened { path: shown, form }],
                    ..Inventory::default()
                })
            }
            other => other,
        }
    }
}
