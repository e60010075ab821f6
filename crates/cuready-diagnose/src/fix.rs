//! The entry points for `fix`: which findings a change of packages can mend, and whether one has.

use std::collections::BTreeSet;

use cuready_catalogue::frameworks::Framework;
use cuready_catalogue::libraries::Library;
use cuready_finding::{Action, Cause, Confidence, Finding, Install, Installer, Scope, Severity};
use cuready_model::inventory::Inventory;
use cuready_model::target::{normalised_name, split_name};

/// A finding that a change of packages can mend.
#[derive(Clone, Copy)]
pub struct Mendable<'a> {
    /// The finding.
    pub finding: &'a Finding,
    /// The normalised name of the package at fault.
    pub package: &'a str,
    /// Its first fix, if that installs wheels or conda packages.
    pub install: Option<&'a Install>,
}

impl Mendable<'_> {
    /// Whether only its first fix says what to do, as which package to add or to remove. For the
    /// others, a search can find the versions that run.
    pub fn is_settled_by_its_fix(&self) -> bool {
        matches!(
            self.finding.cause,
            Cause::LibraryConflict | Cause::LibraryMissing | Cause::JitBuildToolsMissing
        )
    }
}

fn first_install(finding: &Finding) -> Option<&Install> {
    let Action::Install(install) = &finding.fixes.first()?.action else { return None };
    let is_python = matches!(install.installer?, Installer::Pip | Installer::Uv | Installer::Conda);
    (is_python && !install.from_source && install.build_variables.is_empty()).then_some(install)
}

/// The packages that an install removes and does not put back.
pub fn removed_by(install: &Install) -> impl Iterator<Item = &str> {
    let comes_back = |name: &str| {
        install.packages.iter().any(|own| normalised_name(split_name(&own.name).0) == name)
    };
    install.replaces.iter().map(String::as_str).filter(move |name| !comes_back(name))
}

/// The findings about an environment that `fix` acts on. Those about the host never are, nor those
/// that a setting mends.
pub fn mendable<'a>(findings: &'a [Finding], environment: &Inventory) -> Vec<Mendable<'a>> {
    let has_gpu_code = environment.binaries.iter().any(|binary| !binary.code.is_empty());
    let of_finding = |finding: &'a Finding| {
        let package =
            finding.subject.package.as_deref().filter(|_| finding.subject.setting.is_none())?;
        let install = first_install(finding);
        let (is_error, is_note) =
            (finding.severity == Severity::Error, finding.severity == Severity::Note);
        let is_needed = match finding.cause {
            Cause::NoKernelImage
            | Cause::DriverTooOld
            | Cause::PtxTooNew
            | Cause::GpuLacksFeature => {
                let has_older_series =
                    Library::of_pypi(package).is_some_and(|own| own.last_before_turing.is_some());
                is_error || (!is_note && has_older_series)
            }
            // Beside a framework with CUDA, one without is mostly there on purpose.
            Cause::CpuOnlyBuild => {
                let has_builds =
                    Framework::of_distribution(package).is_some_and(Framework::is_foundation);
                has_builds && (!is_note || !has_gpu_code)
            }
            Cause::BuildVersionMismatch => {
                install.is_some() && (is_error || finding.confidence != Confidence::Possible)
            }
            Cause::LibraryConflict | Cause::LibraryMissing | Cause::JitBuildToolsMissing => {
                install.is_some() && !is_note
            }
            _ => false,
        };
        is_needed.then_some(Mendable { finding, package, install })
    };
    let mut faults: Vec<_> = findings.iter().filter_map(of_finding).collect();

    // What a package lacks does not matter once a conflict's fix has removed it.
    let is_conflict = |fault: &Mendable| fault.finding.cause == Cause::LibraryConflict;
    let fixes = faults.iter().filter(|fault| is_conflict(fault)).filter_map(|fault| fault.install);
    let removed: Vec<_> = fixes.flat_map(removed_by).collect();
    faults.retain(|fault| is_conflict(fault) || !removed.contains(&fault.package));
    faults
}

/// What is wrong with an environment's packages, in a form that can be compared after a change.
pub struct Faults {
    mendable: BTreeSet<(String, &'static str)>,
    /// The packages that have an error of any kind.
    failing: BTreeSet<String>,
}

impl Faults {
    /// The faults among these findings about the environment.
    pub fn of(findings: &[Finding], environment: &Inventory) -> Self {
        // A framework can come back under another name, as `onnxruntime-gpu`.
        let key =
            |name: &str| Framework::of_distribution(name).map_or(name, |own| own.module).to_owned();
        let mendable = mendable(findings, environment).into_iter();
        let errors = findings.iter().filter(|finding| finding.severity == Severity::Error);
        let unread = environment.problems.iter().filter_map(|problem| problem.package.as_ref());
        Self {
            mendable: mendable.map(|own| (key(own.package), own.finding.cause.id())).collect(),
            failing: (errors.filter_map(|finding| finding.subject.package.as_deref()))
                .chain(unread.map(|package| &*package.name))
                .map(key)
                .collect(),
        }
    }

    /// Whether some fault is gone, and no package has been broken in exchange.
    pub fn are_fewer_than(&self, before: &Self) -> bool {
        let had_fault = |name: &String| {
            before.failing.contains(name) || before.mendable.iter().any(|(own, _)| own == name)
        };
        self.mendable.len() < before.mendable.len() && self.failing.iter().all(had_fault)
    }
}

/// The note for a change that is made of the findings' own fixes. `why` says what kept uv from resolving it.
pub fn not_resolved(why: &str) -> Finding {
    let summary = "no resolver has checked a change against the other packages";
    let finding = Finding::new(Cause::Unknown, summary).scope(Scope::Environment);
    finding.severity(Severity::Note).confidence(Confidence::Possible).evidence([why])
}

#[cfg(test)]
mod tests {
    use cuready_finding::{Requirement, Setup, Subject};

    use super::*;

    #[test]
    fn nothing_is_added_for_a_package_that_has_to_go() {
        let finding = |cause, package: &str, added: &str, replaces: &[&str]| {
            let replaces = replaces.iter().map(|name| (*name).to_owned()).collect();
            let install =
                Install { replaces, ..Install::new(Installer::Pip, [Requirement::any(added)]) };
            let finding = Finding::new(cause, "").about(Subject::package(package));
            finding.action("", Action::Install(install), &Setup::default())
        };
        let (old, new) = ("cupy-cuda11x", "cupy-cuda12x");
        let findings = [
            finding(Cause::LibraryConflict, old, new, &[old, new]),
            finding(Cause::LibraryMissing, old, "nvidia-cublas-cu11", &[]),
            finding(Cause::LibraryMissing, new, "nvidia-cublas-cu12", &[]),
        ];
        let faults = mendable(&findings, &Inventory::default());
        let added: Vec<_> =
            faults.iter().map(|own| &own.install.unwrap().packages[0].name).collect();
        assert_eq!(added, [new, "nvidia-cublas-cu12"]);
    }
}
