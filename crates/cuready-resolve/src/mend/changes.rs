//! What a plan changes, and the steps that make those changes.

use std::collections::{BTreeMap, BTreeSet};

use cuready_diagnose::fix::{Mendable, removed_by};
use cuready_finding::{Action, Install, Installer, Requirement, Version};
use cuready_index::Index;
use cuready_index::holders::is_nvidias;
use cuready_model::target::{normalised_name, split_name};

use super::Broken;
use super::installed::Installed;
use crate::install::from_usual_sources;
use crate::{Package, Set, Source, builds};

/// A change to one package.
#[derive(Clone, PartialEq)]
pub struct Change {
    /// Its normalised name.
    pub name: String,
    /// The version that is installed, if any is.
    pub from: Option<String>,
    /// The version to install, or `None` to remove it. `9.*` and `*` leave the choice to the installer.
    pub to: Option<String>,
}

/// A change to an environment.
pub struct Plan {
    /// The packages whose faults it is for.
    pub mends: Vec<String>,
    /// Each package that changes.
    pub changes: Vec<Change>,
    /// What a project has to require for it, each with the one index that it must come from.
    pub requirements: Vec<(Requirement, Option<String>)>,
    /// The steps for a user to take, which leave the installer to work out what it can.
    pub steps: Vec<Action>,
    /// The steps that make just those changes.
    pub exact_steps: Vec<Action>,
}

impl Plan {
    /// The plan that takes the first fix of each fault. It needs neither uv nor the network.
    pub fn of_fixes(Broken { inventory, faults, .. }: Broken) -> Option<Self> {
        let version = |name: &str| {
            inventory
                .distributions
                .iter()
                .find(|own| own.name == name)
                .and_then(|own| own.version.clone())
        };
        let (mut changes, mut steps, mut mends) = (Vec::<Change>::new(), Vec::new(), Vec::new());
        let mut requirements = Vec::new();
        for (Mendable { package, .. }, install) in
            faults.iter().filter_map(|own| Some((own, own.install?)))
        {
            let name_of = |own: &Requirement| normalised_name(split_name(&own.name).0);
            // This fix was worked out for versions that an earlier one replaces.
            let names = install.packages.iter().map(name_of).chain([(*package).to_owned()]);
            if names.into_iter().any(|name| changes.iter().any(|change| change.name == name)) {
                continue;
            }
            for requirement in &install.packages {
                let name = name_of(requirement);
                let to = match &requirement.version {
                    Some(Version::Exactly(version)) => version.clone(),
                    Some(Version::Series(start)) => format!("{start}.*"),
                    Some(Version::AtLeast(_)) | None => "*".to_owned(),
                };
                let (from, to) = (version(&name), Some(to));
                if from != to
                    || install.reinstall
                    || install.replaces.contains(&name)
                    || requirement.name.contains('[')
                {
                    changes.push(Change { name, from, to });
                }
            }
            changes.extend(removed_by(install).map(|name| Change {
                name: name.to_owned(),
                from: version(name),
                to: None,
            }));
            steps.push(Action::Install(install.clone()));
            requirements
                .extend(install.packages.iter().map(|own| (own.clone(), install.index.clone())));
            mends.push((*package).to_owned());
        }
        (!steps.is_empty()).then(|| Self {
            mends,
            changes,
            requirements,
            exact_steps: steps.clone(),
            steps,
        })
    }

    /// The plan that leads from what is installed to a set. `None` if that is no change.
    pub(super) fn of_set(
        set: &Set,
        installed: &Installed,
        mends: Vec<String>,
        index: &Index,
        installer: Installer,
    ) -> Option<Self> {
        let mut gone = replaced_builds(set, installed);
        gone.extend(installed.to_remove.iter().cloned());
        let is_wanted = |package: &&Package| !gone.contains(&package.name);
        let wanted: Vec<_> = set.packages.iter().filter(is_wanted).collect();
        gone.extend(old_libraries(&wanted, installed));
        gone.retain(|name| installed.packages.contains_key(name));

        let is_changed = |package: &&Package| match package.source {
            Source::Wheel(_) => true,
            Source::Installed => installed.to_reinstall.contains(&package.name),
            Source::Code => false,
        };
        let changed: Vec<_> = wanted.into_iter().filter(is_changed).collect();
        let version = |name: &str| installed.packages.get(name).map(|own| own.version.to_string());
        let mut changes: Vec<_> =
            (changed.iter().map(|own| (&own.name, Some(own.version.to_string()))))
                .chain(gone.iter().map(|name| (name, None)))
                .map(|(name, to)| Change { name: name.clone(), from: version(name), to })
                .collect();
        changes.sort_by_key(|change| (is_nvidias(&change.name), change.from.is_none()));
        if changed.is_empty() {
            return None;
        }

        // An installer takes a version that is installed for done, so that one has to go first.
        let same = changes
            .iter()
            .filter(|change| change.from == change.to)
            .map(|change| change.name.clone());
        let removal =
            Action::Uninstall { installer, packages: gone.iter().cloned().chain(same).collect() };
        let removal = Some(removal)
            .filter(|_| changes.iter().any(|own| own.to.is_none() || own.from == own.to));

        let mut by_index: BTreeMap<_, Vec<_>> = BTreeMap::new();
        for package in &changed {
            let exactly = Requirement::exactly(&package.name, &package.version);
            by_index.entry(package.index.clone()).or_default().push(exactly);
        }
        let exact = by_index.into_iter().map(|(own_index, packages)| {
            let install = Install { no_deps: true, ..Install::new(installer, packages) };
            Action::Install(match own_index {
                Some(_) => Install { index: own_index, ..install },
                None => from_usual_sources(install, index),
            })
        });
        let exact_steps: Vec<_> = removal.clone().into_iter().chain(exact).collect();

        let named = to_name(set, &changed, installed);
        let requirements =
            named.iter().map(|own| (set.requirement(own), own.index.clone())).collect();
        // A package that requires the one for the CPU would bring that back.
        let would_come_back = set.packages.iter().any(|package| gone.contains(&package.name));
        let steps = match would_come_back {
            true => exact_steps.clone(),
            false => {
                let installs = set.steps(&named, index, installer);
                removal.into_iter().chain(installs).collect()
            }
        };
        Some(Self { mends, changes, requirements, steps, exact_steps })
    }
}

/// The changed packages that a command has to name. The others follow from their requirements.
fn to_name<'a>(set: &Set, changed: &[&'a Package], installed: &Installed) -> Vec<&'a Package> {
    let is_asked = |package: &Package| set.path.request.asks_for(&package.name);
    let brings_its_own = changed.iter().any(|package| {
        is_asked(package)
            && builds::family(&package.name).is_some_and(|own| own.has_distribution(&package.name))
    });
    let is_named = |package: &&Package| {
        let is_installed = installed.packages.contains_key(&package.name);
        let is_pinned = is_nvidias(&package.name)
            || set.members.iter().any(|member| member.pins(&package.name));
        let follows = brings_its_own && (is_pinned || !is_installed || package.name == "triton");
        is_asked(package) || package.index.is_some() || set.is_held(package) || !follows
    };
    let mut named: Vec<_> = changed.iter().copied().filter(is_named).collect();
    named.sort_by_key(|package| !is_asked(package));
    named
}

/// The installed packages of each framework whose place another of its builds takes.
fn replaced_builds(set: &Set, installed: &Installed) -> BTreeSet<String> {
    let is_replaced = |name: &&String| {
        set.path.builds.iter().any(|(framework, build)| {
            let is_another_name = framework.core.is_none() && *name != build.distribution();
            framework.has_distribution(name) && (is_another_name || set.package(name).is_none())
        })
    };
    installed.packages.keys().filter(is_replaced).cloned().collect()
}

/// NVIDIA's packages for two releases of CUDA own the same files, as `nvidia-cudnn-cu12` and `-cu13` do.
/// Returns the installed ones that a new one takes the place of.
fn old_libraries(wanted: &[&Package], installed: &Installed) -> Vec<String> {
    let base = |name: &'_ str| name.rsplit_once("-cu1").map_or(name, |(base, _)| base).to_owned();
    let is_wanted = |name: &str| wanted.iter().any(|package| package.name == name);
    let is_still_required = |library: &str| {
        let users =
            installed.packages.iter().filter(|(user, _)| !is_nvidias(user) && !is_wanted(user));
        users
            .flat_map(|(_, user)| &user.lines)
            .any(|line| normalised_name(split_name(line).0) == library)
    };
    let is_old = |name: &&String| is_nvidias(name) && !is_wanted(name) && !is_still_required(name);
    let has_successor = |old: &&String| {
        wanted.iter().any(|new| new.release().is_some() && base(&new.name) == base(old))
    };
    installed.packages.keys().filter(is_old).filter(has_successor).cloned().collect()
}
