//! The least change to packages that conda has installed.

use cuready_diagnose::find::Goal;
use cuready_diagnose::fix::Mendable;
use cuready_finding::{Action, Finding, Installer};
use cuready_index::Index;

use super::{Broken, Change, Plan};
use crate::{Result, conda};

/// Has conda's solver find builds of the faulty packages that run, on the current rayon pool. It is
/// not asked where the findings' own fixes are conda's commands already.
pub fn mend_with_conda(
    broken: Broken,
    goal: &Goal,
    index: &Index,
) -> Result<(Option<Plan>, Vec<Finding>)> {
    let Broken { inventory, faults, .. } = broken;
    let has_conda_fix = |fault: &Mendable| {
        fault.install.is_some_and(|install| install.installer == Some(Installer::Conda))
    };
    if faults.iter().all(|fault| has_conda_fix(fault) || fault.is_settled_by_its_fix()) {
        return Ok((Plan::of_fixes(broken), Vec::new()));
    }
    let is_faulty = |name: &str| faults.iter().any(|fault| fault.package == name);
    let faulty: Vec<_> =
        inventory.distributions.iter().filter(|own| is_faulty(&own.name)).collect();
    let find = |keeps_releases: bool| {
        let specs = faulty.iter().map(|package| {
            // conda's channels have PyTorch under its full name.
            let name = if package.name == "torch" { "pytorch" } else { &package.name };
            let version = package.version.as_ref().filter(|_| keeps_releases);
            version.map_or(name.to_owned(), |version| format!("{name}={version}"))
        });
        conda::find(
            cuready_conda::Request::new(specs.collect(), index.options(), None),
            goal,
            index,
        )
    };
    let (set, findings) = match find(true)? {
        (None, _) => find(false)?,
        found => found,
    };
    let Some(set) = set else { return Ok((None, findings)) };

    let mut install = set.install();
    // The environment's Python was named only so that the builds would suit it.
    install.packages.retain(|package| package.name != "python");
    let changes = faulty.iter().map(|package| {
        let new = set.members.iter().find(|member| member.name == package.name);
        Change {
            name: package.name.clone(),
            from: package.version.clone(),
            to: new.map(|new| new.version.clone()),
        }
    });
    let plan = Plan {
        mends: faulty.iter().map(|package| package.name.clone()).collect(),
        changes: changes.collect(),
        requirements: install.packages.iter().map(|own| (own.clone(), None)).collect(),
        steps: vec![Action::Install(install.clone())],
        exact_steps: vec![Action::Install(install)],
    };
    Ok((Some(plan), Vec::new()))
}
