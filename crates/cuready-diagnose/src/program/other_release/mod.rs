//! The fix that installs another release of a package, which the table of releases shows to run.
//!
//! The table is unpacked only for a package that has an error, so a healthy check never reads it.

mod companions;
mod installed;
mod requirement;
mod search;

use std::collections::BTreeSet;

use cuready_catalogue::frameworks::{Framework, TORCH};
use cuready_catalogue::releases::is_among;
use cuready_catalogue::stack::limits::UndeclaredLimit;
use cuready_finding::{Action, Cause, Finding, Fix, Install, Requirement, Setup, Severity};
use cuready_model::inventory::Package;

pub use self::companions::{companion, kept_companion, looks_met};
pub use self::installed::{Installed, labelled_build, required_cuda};
use self::installed::{python_of, release_of};
use self::requirement::Allowed;
pub use self::search::named_cuda;
use self::search::{Found, Search, cuda_major};
use super::{Answer, Question, Verdict, remedy};
use crate::listed;

/// The causes that lie in a package's GPU code, which another release may not share.
const CAUSES: [Cause; 4] =
    [Cause::NoKernelImage, Cause::DriverTooOld, Cause::PtxTooNew, Cause::GpuLacksFeature];

/// The Python whose wheels the table was made from, as the 12 of 3.12.
const TABLED_PYTHON: u32 = 12;

/// Puts the exact install first in each error about a package of the table.
pub(super) fn add_fixes(answer: &mut Answer, installed: Installed, question: &Question) {
    let Answer { findings, targets, .. } = answer;
    let names: BTreeSet<_> = findings.iter().filter_map(failing_package).collect();
    let mut names: Vec<_> = names.into_iter().map(str::to_owned).collect();
    // A package that is built on PyTorch decides the versions of it and its companions, so it comes first.
    names.sort_by_key(|name| (name == TORCH.module, TORCH.companions.contains(&name.as_str())));
    let assessments = targets.iter().flat_map(|on_gpus| on_gpus.values());
    let torch_fails = assessments.flat_map(|assessment| &assessment.outcomes).any(|outcome| {
        outcome.precompiled == Verdict::Fails
            && outcome.bundle.package.is_some_and(|package| package.name == TORCH.module)
    });
    let working_torch = installed.package(TORCH.module).filter(|_| !torch_fails);

    let mut settled: Vec<String> = Vec::new();
    for name in &names {
        let package = installed.package(name).filter(|_| !settled.contains(name));
        let Some(search) = package.and_then(|package| Search::new(package, installed, question))
        else {
            continue;
        };
        let Some(fix) = fix_for(&search, working_torch, findings) else {
            say_if_none_runs(&search, findings);
            continue;
        };
        // One command can mend several packages, and their own fixes would each undo a part of it.
        let is_mended = |other: &&String| *other == name || (torch_fails && installs(&fix, other));
        let mended: Vec<_> = names
            .iter()
            .filter(is_mended)
            .filter(|other| !settled.contains(other))
            .cloned()
            .collect();
        for name in &mended {
            errors_about(findings, name).for_each(|finding| put_first(finding, &fix));
        }
        settled.extend(mended);
    }
}

/// The version of a package that is built for the installed PyTorch and runs, if the table has one.
pub(crate) fn version_beside(
    package: &Package,
    torch: &Package,
    installed: Installed,
    question: &Question,
) -> Option<&'static str> {
    let found = Search::new(package, installed, question)?.beside(torch)?;
    Some(&found.release.version)
}

fn failing_package(finding: &Finding) -> Option<&str> {
    let is_in_code = finding.severity == Severity::Error && CAUSES.contains(&finding.cause);
    finding.subject.package.as_deref().filter(|_| is_in_code)
}

fn errors_about<'a>(
    findings: &'a mut [Finding],
    name: &'a str,
) -> impl Iterator<Item = &'a mut Finding> {
    findings.iter_mut().filter(move |finding| failing_package(finding) == Some(name))
}

fn installs(fix: &Fix, name: &str) -> bool {
    matches!(&fix.action, Action::Install(install)
        if install.packages.iter().any(|requirement| requirement.name == name))
}

fn fix_for(search: &Search, working_torch: Option<&Package>, findings: &[Finding]) -> Option<Fix> {
    let Search { package, installed, .. } = search;
    // The catalogue chooses a framework's build, since it knows the other indexes and the extras too.
    if Framework::of_distribution(&package.name).is_some_and(Framework::is_foundation) {
        return None;
    }
    let setup = setup(search);
    if TORCH.companions.contains(&package.name.as_str()) {
        // Where PyTorch fails too, the fix that replaces it brings its companions along.
        let of_torch = findings.iter().filter(|other| failing_package(other) == Some(TORCH.module));
        let mut fixes = of_torch.filter_map(|finding| finding.fixes.first());
        if let Some(fix) = fixes.find(|fix| installs(fix, &package.name)) {
            return Some(fix.clone());
        }
        if let Some(fix) = working_torch.and_then(|torch| from_index_of(torch, package, &setup)) {
            return Some(fix);
        }
    }
    let found =
        working_torch.and_then(|torch| search.beside(torch)).or_else(|| search.with_any_torch());
    tracing::debug!(
        %package,
        chosen = found.as_ref().map(|found| &found.release.version),
        torch = found.as_ref().and_then(|found| found.torch.as_ref()),
        "looked in the table for a release that runs"
    );
    let found = found?;
    let mut packages = requirements(&found, *installed);
    let is_left_in_place = |requirement: &&Requirement| {
        installed.package(&requirement.name).is_some_and(|old| {
            let is_other_build = old == *package
                || release_of(old) != old.version.as_deref()
                || (old.name == TORCH.module && working_torch.is_none());
            is_other_build && is_on_disk(old) && looks_met(requirement, old)
        })
    };
    let replaces = packages.iter().filter(is_left_in_place).map(|old| old.name.clone()).collect();
    // The pin keeps an installer from taking a newer PyTorch, where the one in the scan is not installed.
    let kept = working_torch.filter(|torch| found.torch.is_none() && !is_on_disk(torch));
    packages.extend(
        kept.and_then(|torch| Some(Requirement::exactly(&torch.name, torch.version.as_ref()?))),
    );
    let install = Install { replaces, ..Install::new(setup.python_installer, packages) };
    Some(Fix::new(describe(search, &found), Action::Install(install), &setup))
}

/// Whether it is installed, and not inside a wheel.
fn is_on_disk(package: &Package) -> bool {
    !package.location.contains(".whl!")
}

fn setup(Search { package, installed, question }: &Search) -> Setup {
    let owner = installed.0.iter().find(|inventory| inventory.metadata_of(package).is_some());
    let setup =
        owner.map_or(question.setup, |own| remedy::setup_for(Some(package), own, &question.setup));
    Setup { python_installer: setup.python_installer.for_pypi(), ..setup }
}

/// The companion from the index that a PyTorch which runs came from. They are built for the same GPUs.
fn from_index_of(torch: &Package, package: &Package, setup: &Setup) -> Option<Fix> {
    let build = labelled_build(torch)?;
    let is_from_there = package.version.as_ref()?.ends_with(&format!("+{}", build.label()?));
    let wanted = companion(&package.name, release_of(torch)?, Some(build));
    let replaces = Vec::from_iter(looks_met(&wanted, package).then(|| package.name.clone()));
    let packages = [wanted, Requirement::exactly(&torch.name, torch.version.as_ref()?)];
    let install = Install {
        index: build.index(),
        replaces,
        ..Install::new(setup.python_installer, packages)
    };
    let text = format!("Install the {} that is built for {torch}", package.name);
    (!is_from_there).then(|| Fix::new(text, Action::Install(install), setup))
}

/// The release, and whatever must change with it.
fn requirements(Found { release, torch }: &Found, installed: Installed) -> Vec<Requirement> {
    let mut packages = vec![Requirement::exactly(&release.name, &release.version)];
    let Some(torch) = torch else { return packages };
    packages.push(Requirement::exactly(TORCH.module, torch));
    for name in TORCH.companions.iter().filter(|name| **name != release.name) {
        let pinned = Allowed::of(&release.requirements, name).and_then(|allowed| allowed.only());
        packages.extend(installed.package(name).map(|_| match pinned {
            Some(version) => Requirement::exactly(*name, version),
            None => companion(name, torch, None),
        }));
    }
    let numpy = UndeclaredLimit::of(TORCH.module, "numpy");
    let numpy = numpy.filter(|limit| is_among(limit.releases, torch));
    packages.extend(numpy.map(|limit| Requirement::series(limit.other, limit.last_series)));
    packages
}

fn describe(
    Search { package, installed, .. }: &Search,
    Found { release, torch }: &Found,
) -> String {
    let mut text = match release_of(package) == Some(&release.version) {
        true => "Install PyPI's build of the same release, which runs here".to_owned(),
        false => format!("Install {} {}, which runs here", release.name, release.version),
    };
    if let Some(torch) = torch {
        text += &format!(", with {} {torch}", TORCH.name);
        let is_replaced = |other: &&Package| {
            other.name == release.name
                || TORCH.companions.contains(&other.name.as_str())
                || Allowed::of(&release.requirements, &other.name).is_some()
        };
        let others = installed.objectors(TORCH.module, torch).filter(|other| !is_replaced(other));
        let others: BTreeSet<_> = others.map(|other| &other.name).collect();
        if !others.is_empty() {
            text += &format!("; you will then need another release of {} too", listed(others));
        }
    } else if Allowed::of(&release.requirements, TORCH.module).is_none() {
        let new = cuda_major(&release.inventory().binaries);
        if let Some(new) = new.filter(|_| new != cuda_major(installed.binaries(package))) {
            text += &format!("; it needs the libraries of CUDA {new}");
        }
    }
    let is_for_one_python = release.wheel.contains(&format!("-cp3{TABLED_PYTHON}-cp3"));
    if let Some(minor) =
        python_of(package).filter(|minor| is_for_one_python && *minor > TABLED_PYTHON)
    {
        text += &format!("; if it has no wheel for Python 3.{minor}, use Python 3.{TABLED_PYTHON}");
    }
    text
}

/// Makes `fix` the first, in place of the search that it makes needless.
fn put_first(finding: &mut Finding, fix: &Fix) {
    finding.fixes.retain(|other| !remedy::is_search(&other.action) && other.action != fix.action);
    if let Some(former) = finding.fixes.first_mut().filter(|former| !former.text.starts_with("Or"))
    {
        let mut letters = former.text.chars();
        let initial: String = letters.next().into_iter().flat_map(char::to_lowercase).collect();
        former.text = format!("Or {initial}{}", letters.as_str());
    }
    finding.fixes.insert(0, fix.clone());
}

/// Replaces the advice to search with what the search would show, where the table knows that.
fn say_if_none_runs(search: &Search, findings: &mut [Finding]) {
    let name = &search.package.name;
    let is_search = |fix: &Fix| remedy::is_search(&fix.action);
    let has_install =
        |fix: &Fix| matches!(&fix.action, Action::Install(install) if install.installer.is_some());
    let only_searches = |finding: &&mut Finding| {
        finding.fixes.iter().any(is_search) && !finding.fixes.iter().any(has_install)
    };
    let open: Vec<_> = errors_about(findings, name).filter(only_searches).collect();
    if open.is_empty() {
        return;
    }
    let [newest, .., oldest] = search.releases() else { return };
    // Outside the table's range there are releases that it knows nothing of.
    let is_covered = release_of(search.package)
        .is_some_and(|own| is_among((&oldest.version, &newest.version), own));
    if !is_covered || !search.all_fail() {
        return;
    }
    for finding in open {
        finding.fixes.retain(|fix| !is_search(fix));
        finding.evidence.push(format!(
            "none of the releases of {name} on PyPI that cuready knows, from {} to {}, runs here",
            oldest.version, newest.version
        ));
    }
}
