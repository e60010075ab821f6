//! The least change to an environment that makes it run.

mod changes;
mod installed;
mod with_conda;

use std::collections::BTreeSet;

use cuready_catalogue::frameworks::{Framework, TORCH};
use cuready_diagnose::find::Goal;
use cuready_diagnose::fix::Mendable;
use cuready_finding::{Cause, Finding, Installer, spelled};
use cuready_index::Wanted;
use cuready_index::holders::is_nvidias;
use cuready_model::inventory::Inventory;
use cuready_model::stack::Stack;

pub use self::changes::{Change, Plan};
use self::installed::Installed;
pub use self::with_conda::mend_with_conda;
use crate::search::Path;
use crate::{Request, Result, Search, Source, builds};

/// An environment, and what is wrong with it.
#[derive(Clone, Copy)]
pub struct Broken<'a> {
    /// The scan of all its packages.
    pub inventory: &'a Inventory,
    /// How they fit each other.
    pub stack: &'a Stack,
    /// The findings to mend. There is at least one.
    pub faults: &'a [Mendable<'a>],
    /// The changes whose new version was installed, and turned out to be faulty too.
    pub in_vain: &'a [Change],
}

impl Search<'_> {
    /// Plans the change, on the current rayon pool. Without a plan, the findings say why there is none.
    pub fn mend(&mut self, broken: Broken, goal: &Goal) -> Result<(Option<Plan>, Vec<Finding>)> {
        let installed = Installed::new(broken, &self.index().platform().markers());
        for (name, package) in &installed.packages {
            self.resolver.add_stand_in(
                name,
                &package.version,
                &package.lines,
                Source::Installed,
            )?;
            self.contents.installed.insert(name.clone(), package.inventory.clone());
        }

        let (mut beyond_help, mut findings) = (BTreeSet::new(), Vec::new());
        loop {
            let Some(free) = request(broken, &installed, &beyond_help) else {
                return Ok((None, findings));
            };
            // Another build of the installed release is a lesser change than another release.
            let mut outcome =
                self.explore(Path::new(keeping_frameworks(&free, &installed)), goal)?;
            if outcome.is_err() {
                outcome = self.explore(Path::new(free), goal)?;
            }
            let conflict = match outcome {
                Ok(set) => {
                    let unbuilt =
                        set.packages.iter().filter(|own| matches!(own.source, Source::Code));
                    // Nothing is ever built, so a package whose other releases are source code stays.
                    let asked = unbuilt
                        .map(|own| own.name.clone())
                        .filter(|name| set.path.request.asks_for(name));
                    if asked.fold(false, |is_new, name| beyond_help.insert(name) | is_new) {
                        continue;
                    }
                    findings.extend(self.doubts(&set, goal));
                    let faulty = broken.faults.iter().map(|fault| fault.package.to_owned());
                    let mends = faulty.filter(|name| is_helped(name, &beyond_help)).collect();
                    let plan = Plan::of_set(
                        &set,
                        &installed,
                        mends,
                        self.index(),
                        goal.setup.python_installer,
                    );
                    return Ok((plan, findings));
                }
                Err(conflict) => conflict,
            };
            findings.push(conflict.finding(goal));
            // The other packages can still be mended.
            let blamed = conflict.faults.last().map(|fault| fault.package.clone());
            if !blamed.is_some_and(|name| beyond_help.insert(name)) {
                findings.dedup();
                findings.extend(self.unreachable.values().map(|(_, warning)| warning.clone()));
                return Ok((None, findings));
            }
        }
    }
}

/// Whether a package can still be mended. It cannot if its framework is beyond help.
fn is_helped(name: &str, beyond_help: &BTreeSet<String>) -> bool {
    let is_its_framework =
        |lost: &str| builds::family(name).is_some_and(|own| own.has_distribution(lost));
    !beyond_help.iter().any(|lost| lost == name || is_its_framework(lost))
}

/// Asks for the faulty packages and for all that has to move with them. Everything else sets limits.
/// `None` if all that is faulty is beyond help.
fn request(
    broken: Broken,
    installed: &Installed,
    beyond_help: &BTreeSet<String>,
) -> Option<Request> {
    let is_helped = |name: &str| is_helped(name, beyond_help);
    let faults: Vec<_> = broken.faults.iter().filter(|fault| is_helped(fault.package)).collect();
    let faulty: BTreeSet<_> = faults.iter().map(|fault| fault.package).collect();
    let mut names = installed.moving_with(&faulty);
    names.retain(|name| is_helped(name) && !installed.to_remove.contains(*name));
    // uv settles the packages in the order in which they are asked for.
    names.sort_by_key(|name| {
        (Framework::of_module(name).is_none(), Framework::of_distribution(name).is_none())
    });

    let mut request = Request {
        constraints: installed.limits_from_outside(&names),
        preferred: (installed.packages.iter())
            .map(|(name, package)| (name.clone(), package.version.clone()))
            .collect(),
        ..Request::default()
    };
    let added =
        faults.iter().filter(|fault| fault.is_settled_by_its_fix()).flat_map(|fault| fault.install);
    let added = added.flat_map(|install| &install.packages).map(|own| spelled(own, Installer::Pip));
    // Each build of PyTorch names the versions of NVIDIA's libraries that it needs.
    let has_torch = names.contains(&TORCH.module);
    let names = names.iter().filter(|name| !(has_torch && is_nvidias(name)));
    let lines = names.map(|name| (*name).to_owned()).chain(added);
    request.requirements =
        lines.filter_map(|line| Some(Wanted::parse(&line).ok()?.requirement().clone())).collect();

    // PyTorch's companions come from the index that it came from.
    let torch = installed.packages.get(TORCH.module).map(|torch| torch.version.to_string());
    let is_its_build = |build: &&cuready_catalogue::frameworks::Build| {
        torch
            .as_ref()
            .is_some_and(|version| build.label().is_some() && build.version_of(version) == *version)
    };
    let is_replaced = faults.iter().any(|fault| {
        fault.package == TORCH.module
            && fault.finding.cause != Cause::BuildVersionMismatch
            && !fault.is_settled_by_its_fix()
    });
    if let Some(index) =
        TORCH.builds.iter().find(is_its_build).and_then(builds::index_of).filter(|_| !is_replaced)
    {
        let has_to_come = |name: &&&str| faulty.contains(**name);
        request.indexes.extend(
            TORCH
                .companions
                .iter()
                .filter(has_to_come)
                .map(|name| ((*name).to_owned(), index.clone())),
        );
    }

    for Mendable { finding, package, .. } in &faults {
        match finding.cause {
            Cause::CpuOnlyBuild => request.for_gpu.extend(
                Framework::of_distribution(package)
                    .iter()
                    .flat_map(|own| [(*package).to_owned(), own.module.to_owned()]),
            ),
            // Only its files show the mismatch, so uv would keep it.
            Cause::BuildVersionMismatch
                if !broken.stack.unmet.iter().any(|unmet| unmet.package.name == *package)
                    && !request.indexes.contains_key(*package)
                    && builds::family(package).is_none_or(|own| !own.has_distribution(package)) =>
            {
                let version = &installed.packages.get(*package)?.version;
                request.limit(package, &format!("!={version}"));
            }
            _ => {}
        }
    }
    for Change { name, to, .. } in broken.in_vain {
        to.iter().for_each(|version| request.limit(name, &format!("!={version}")));
    }
    (!faults.is_empty()).then_some(request)
}

/// The same request, with each framework held to its installed release in any build.
fn keeping_frameworks(request: &Request, installed: &Installed) -> Request {
    let (mut request, mut seen) = (request.clone(), BTreeSet::new());
    for requirement in &mut request.requirements {
        let name = requirement.name.to_string();
        if let Some(framework) = Framework::of_distribution(&name).filter(|own| own.is_foundation())
            && let Some(package) = installed.packages.get(&name)
            && seen.insert(framework.name)
            && let Ok(same) =
                Wanted::parse(&format!("{name}=={}", package.version.clone().without_local()))
        {
            *requirement = same.requirement().clone();
        }
    }
    request
}
