//! The findings for a search that has no answer, or that could not look at everything.

use bytesize::ByteSize;
use cuready_arch::Gpu;
use cuready_catalogue::frameworks::Build;
use cuready_finding::{Cause, Confidence, Finding, Scope, Severity, Subject};

use super::{Fault, Goal};
use crate::listed;

/// How many lines of a resolver's own explanation are quoted.
const MAX_QUOTED: usize = 12;

/// Why no set of packages runs.
#[derive(Clone, Default)]
pub struct Conflict {
    /// What ruled out the sets that were tried, the latest last. It is empty if the requirements
    /// contradict each other whatever the GPU.
    pub faults: Vec<Fault>,
    /// The requirements that hold the last faulty package to the releases that fail, such as
    /// `vllm 0.9.2 requires torch==2.7.0`.
    pub holders: Vec<String>,
    /// The oldest release that was tried of a package of which none runs.
    pub oldest_tried: Option<OldestTried>,
    /// The resolver's words, if it was the one to give up.
    pub resolver: Option<String>,
    /// Whether the search stopped at its limit of attempts, so that a set may exist.
    pub has_given_up: bool,
}

/// The release at which the search through a package's older releases ended.
#[derive(Clone)]
pub struct OldestTried {
    /// The package's normalised name.
    pub package: String,
    /// The release's version.
    pub version: String,
    /// What is wrong with it.
    pub findings: Vec<Finding>,
}

impl Conflict {
    /// The finding, without fixes.
    pub fn finding(&self, goal: &Goal) -> Finding {
        let quoted = self.resolver.iter().flat_map(|words| words.lines());
        let quoted = quoted.map(str::trim).filter(|line| !line.is_empty()).take(MAX_QUOTED);
        let Some(Fault { package, version, finding, .. }) = self.faults.last() else {
            let summary = "the requirements cannot be installed together, on any GPU";
            return Finding::new(Cause::Unknown, summary).scope(Scope::Program).evidence(quoted);
        };
        // One release can be too new for the first GPU, and an older one too old for the second.
        let oldest = self.oldest_tried.as_ref().filter(|oldest| oldest.package == *package);
        let oldest = oldest.and_then(|oldest| {
            let is_news = |older: &&Finding| {
                older.severity == Severity::Error && older.subject.gpus != finding.subject.gpus
            };
            Some((
                &oldest.version,
                oldest.findings.iter().find(is_news).or(oldest.findings.first())?,
            ))
        });
        let reasons: Vec<_> = [(version, finding)].into_iter().chain(oldest).collect();
        let is_blamed = |gpu: &&Gpu| {
            let mut blamed = reasons.iter().map(|(_, finding)| &finding.subject.gpus);
            blamed.any(|gpus| gpus.is_empty() || gpus.contains(&gpu.capability.to_string()))
        };
        let gpus: Vec<_> = goal.gpus.gpus.iter().filter(is_blamed).collect();
        let driver = goal.gpus.driver.iter().map(|driver| format!(" with {driver}"));
        let summary = format!(
            "no release of {package} that the requirements allow runs on {}{}",
            listed(&gpus),
            driver.collect::<String>()
        );
        Finding::new(finding.cause, summary)
            .about(Subject::package(package).on(gpus.iter().map(|gpu| gpu.capability)))
            .scope(Scope::Program)
            .confidence(if self.has_given_up { Confidence::Possible } else { Confidence::Likely })
            .evidence(&self.holders)
            .evidence(
                reasons
                    .iter()
                    .map(|(version, finding)| format!("in {version}, {}", finding.summary)),
            )
            .evidence(
                self.has_given_up.then_some("the search gave up before it had tried every set"),
            )
    }
}

fn doubt(summary: String) -> Finding {
    Finding::new(Cause::Unknown, summary).scope(Scope::Program).confidence(Confidence::Possible)
}

/// The finding for a search that would have had to download more than `budget` bytes.
pub fn over_budget(budget: u64) -> Finding {
    let budget = ByteSize(budget).display().si();
    doubt(format!("the search stopped at its budget of {budget:.2}"))
        .evidence(["the newest release that runs may be one that was not scanned"])
        .advice(
            "Run the search again, perhaps with a larger --budget. \
             The releases that were scanned are not downloaded again",
        )
}

/// The finding for requirements that were not judged. Each comes with its reason. It is a warning
/// if one of them is likely to hold GPU code.
pub fn not_built(skipped: &[String], may_hold_code: bool) -> Option<Finding> {
    let summary = match skipped.len() {
        0 => return None,
        1 => "a requirement was not judged, nor was what it requires".to_owned(),
        count => format!("{count} requirements were not judged, nor was what they require"),
    };
    let severity = if may_hold_code { Severity::Warning } else { Severity::Note };
    Some(doubt(summary).severity(severity).evidence(skipped))
}

/// The warning for a maker's index that may have a better answer.
pub fn unreachable_index(package: &str, release: &str, index: &str, why: &str) -> Finding {
    doubt(format!("{package} {release} should run too, but its index did not answer"))
        .about(Subject::package(package))
        .severity(Severity::Warning)
        .evidence([why])
        .advice(format!("For that release, ask again where {index} can be reached"))
}

/// The note for packages that were judged by the catalogue's list of their targets.
pub fn catalogue_only(packages: &[&str]) -> Option<Finding> {
    let summary = format!("the verdict on {} is from the makers' build scripts", listed(packages));
    let finding = doubt(summary).severity(Severity::Note).confidence(Confidence::Likely);
    (!packages.is_empty()).then(|| finding.advice("Add --with-deps to scan the wheels themselves"))
}

/// The warning for a build that brings no CUDA libraries.
pub fn needs_toolkit(build: &Build) -> Finding {
    let (package, major) = (build.distribution(), build.cuda.major);
    let summary = format!("this build of {package} needs an installed CUDA {major} toolkit");
    Finding::new(Cause::LibraryMissing, summary)
        .about(Subject::package(package))
        .severity(Severity::Warning)
        .confidence(Confidence::Possible)
        .fix("After the install, see whether any library is missing", "cuready check --env")
}

/// The warning for a set in which no GPU code was found. `extras` are those of the user's project.
pub fn nothing_to_judge(extras: impl Iterator<Item = impl ToString>) -> Finding {
    let summary = "no GPU code was found in these packages".to_owned();
    let finding = doubt(summary).severity(Severity::Warning);
    match listed(extras) {
        extras if extras.is_empty() => finding,
        extras => finding
            .advice(format!("If one of the extras {extras} brings it, choose that as FILE[EXTRA]")),
    }
}

/// The finding for an answer that no resolver has confirmed. `why` says what kept uv from that.
pub fn not_resolved(why: &str, severity: Severity) -> Finding {
    doubt("the packages that it requires were not resolved, so the install may fail".to_owned())
        .severity(severity)
        .evidence([why])
}
