//! The parts of the JSON report that are made from the results of the crates that do I/O.

use std::path::Path;

use cuready_diagnose::find::{ChosenRelease, JudgedSet};
use cuready_diagnose::program::Verdict;
use cuready_index::Index;
use cuready_loader::{LinkMap, Mapped, Process};
use cuready_model::loader::Lookup;
use cuready_repair::{ImageChange, RepairPlan, RepairRequest, Verification};
pub use cuready_report::*;
use cuready_resolve::{Set, Source, conda};
use indexmap::IndexMap;

fn verdicts(judged: &JudgedSet, name: &str) -> IndexMap<String, Verdict> {
    judged.members.get(name).map(|own| by_gpu(own.verdicts.clone())).unwrap_or_default()
}

/// The packages that installing the set brings.
pub fn packages_of(set: &Set, index: &Index) -> Vec<Package> {
    let usual = index.named_sources(index.installer()).index;
    let new = set.packages.iter().filter(|package| !matches!(package.source, Source::Installed));
    new.map(|package| Package {
        name: package.name.clone(),
        version: package.version.to_string(),
        index: package.index.clone().or(usual.clone()),
        verdicts: verdicts(&set.judged, &package.name),
    })
    .collect()
}

pub fn conda_packages_of(set: &conda::Set) -> Vec<Package> {
    let of_package = |package: &cuready_conda::CondaPackage| Package {
        name: package.name.clone(),
        version: package.version.clone(),
        index: Some(conda::channel_of(package)),
        verdicts: verdicts(&set.judged, &package.project()),
    };
    set.packages.iter().map(of_package).collect()
}

pub fn change_of(change: &cuready_resolve::Change) -> Change {
    let cuready_resolve::Change { name, from, to } = change.clone();
    Change { name, from, to }
}

pub fn release_of(chosen: &ChosenRelease, release: &cuready_index::Release) -> Release {
    Release {
        version: release.version.to_string(),
        wheel: release.wheel().unwrap_or_default().to_owned(),
        install: chosen.install.command.clone().unwrap_or_default(),
        verdict: chosen.verdict,
    }
}

pub fn wheel_of(release: &cuready_index::Release) -> Option<Wheel> {
    let (version, yanked) = (release.version.to_string(), release.yanked().map(Into::into));
    Some(Wheel { version, wheel: release.wheel()?.to_owned(), yanked })
}

pub fn repair_of(
    target: &str,
    request: &RepairRequest,
    plan: &RepairPlan,
    output: Option<&Path>,
) -> Repair {
    let change = |path: &String, step: &ImageChange, images: u64| RepairChange {
        path: path.clone(),
        action: step.action,
        images,
        from: step.from.clone(),
        to: Some(step.to.clone()).filter(|to| !to.is_empty()),
        verified: step.check.is_verified(),
        checked_by: if let Verification::Assembler(name) = &step.check {
            Some(name.clone())
        } else {
            None
        },
    };
    let changes = plan.changes.iter().flat_map(|(path, steps)| {
        steps.iter().map(move |(step, images)| change(path, step, *images))
    });
    let changes: Vec<_> = changes.collect();
    Repair {
        target: target.to_owned(),
        gpu: request.gpu.capability.to_string(),
        driver: request.question.driver.map(|driver| driver.branch().0),
        before: plan.before,
        after: plan.after,
        output: plan.after.and(output).map(|path| path.to_string_lossy().into_owned()),
        verified: plan.after.is_some() && changes.iter().all(|change| change.verified),
        changes,
    }
}

pub fn subject_of_map(map: &LinkMap) -> Subject {
    // A preloaded file shows under the name that it answers to, if that is asked for.
    let is_twin = |lookup: &&Lookup| {
        let is_same = |other: &Lookup| !other.name.contains('/') && other.winner == lookup.winner;
        lookup.name.contains('/') && map.cuda_lookups().any(is_same)
    };
    Subject::new(
        map.path(),
        map.cuda_lookups().filter(|lookup| !is_twin(lookup)).map(Library::of).collect(),
    )
}

pub fn subject_of_process(pid: u32, process: &Process) -> Subject {
    let variables = [("LD_LIBRARY_PATH", &process.library_path), ("LD_PRELOAD", &process.preload)];
    let variables = variables.into_iter().filter_map(|(name, value)| Some((name, value.clone()?)));
    let library = |Mapped { path, version, is_deleted, lookup }: &Mapped| {
        Library::of_loaded(path, version, *is_deleted, lookup)
    };
    let libraries = process.libraries.iter().map(library).collect();
    Subject {
        pid: Some(pid),
        variables: variables.collect(),
        ..Subject::new(Some(&process.program), libraries)
    }
}
