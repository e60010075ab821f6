//! What a search accepts, and the judgement of one release by that.

use std::cmp::Ordering;
use std::collections::{BTreeMap, BTreeSet};
use std::slice;

use cuready_arch::{Capability, Driver, Image};
use cuready_catalogue::frameworks::{Build, Framework, Wanted};
use cuready_finding::{Cause, Finding, Requirement, Setup, Severity, Subject};
use cuready_model::inventory::Inventory;
use indexmap::IndexSet;
use tracing::debug;

use super::cuda::{CudaRange, cuda_ranges};
use crate::chosen_gpu::ChosenGpus;
use crate::listed;
use crate::program::{Assessment, Programs, Question, Standing, Verdict, is_search};

/// Where a package must run, and how well.
#[derive(Clone, Copy)]
pub struct Goal<'a> {
    /// The GPUs.
    pub gpus: &'a ChosenGpus,
    /// The worst verdict that is acceptable.
    pub require: Option<Verdict>,
    /// Whether a `partial` verdict will do however many kernels fail.
    pub accepts_any_part: bool,
    /// The releases of CUDA that PyTorch, or a package that is built on it, must suit.
    pub cuda: Option<CudaRange>,
    /// Where the install command will be pasted.
    pub setup: Setup,
}

/// A release that was scanned.
#[derive(Clone)]
pub struct JudgedRelease {
    /// Its worst verdict on the GPUs.
    pub verdict: Verdict,
    /// Its verdict on each.
    pub verdicts: BTreeMap<Capability, Verdict>,
    /// The findings behind those.
    pub findings: Vec<Finding>,
    /// How it fails, or `None` if it runs.
    pub failure: Option<FailureKind>,
    /// The GPU code of the libraries that decide its verdict.
    pub images: BTreeSet<Image>,
    /// The name of the framework that it brings with it, if that is what fails.
    pub failing_framework: Option<String>,
    /// The release of that framework with which it was judged, if an installer would take another.
    pub(super) pin: Option<Requirement>,
}

/// How a release fails. One that runs may lie between two releases that fail in different ways, as
/// between one that is too old for the GPU and one that has dropped it.
#[derive(Clone, Copy, PartialEq)]
pub struct FailureKind {
    verdict: Verdict,
    cause: Option<Cause>,
    /// `Less` if all its code is for older GPUs, `Greater` if all is for newer ones, else `Equal`.
    built_for: Ordering,
}

impl JudgedRelease {
    /// Records that it runs with this `version` of its framework, where `by_default` shows that it
    /// fails with the one that an installer would take.
    pub fn pin(&mut self, framework: &str, version: &str, by_default: &Self) {
        self.findings.push(held_back(framework, version, by_default.findings.first()));
        self.pin = Some(Requirement::exactly(framework, version));
    }

    /// Whether all its code is for older GPUs, so that older releases need not be tried.
    pub fn is_too_old(&self) -> bool {
        self.failure.is_some_and(FailureKind::is_too_old)
    }
}

impl FailureKind {
    fn is_too_old(self) -> bool {
        self.built_for == Ordering::Less && self.cause == Some(Cause::NoKernelImage)
    }
}

/// The note for a package that is not in its newest release. `why` is what is wrong with that one.
pub(super) fn held_back(package: &str, version: &str, why: Option<&Finding>) -> Finding {
    let summary = format!("{package} must be held to {version}, since its newer releases fail");
    Finding::new(why.map_or(Cause::NoKernelImage, |why| why.cause), summary)
        .about(Subject::package(package))
        .severity(Severity::Note)
        .evidence(why.map(|why| format!("in the newest that is allowed, {}", why.summary)))
}

impl<'a> Goal<'a> {
    /// The usual goal: it runs on these GPUs, at least for the most part.
    pub fn new(gpus: &'a ChosenGpus, require: Option<Verdict>, setup: Setup) -> Self {
        Self { gpus, require, accepts_any_part: false, cuda: None, setup }
    }

    pub(super) fn question(&self) -> Question<'a> {
        Question { require: self.require, setup: self.setup, ..self.gpus.question() }
    }

    /// A finding for each GPU that the driver does not support. No package can help with that.
    pub fn wrong_driver(&self) -> Vec<Finding> {
        Programs::new(&[]).answer(&self.question()).findings
    }

    /// The framework's builds that the catalogue knows to run, in the order of preference.
    pub fn builds_of(&self, framework: &Framework) -> Vec<&'static Build> {
        let gpus = self.gpus.capabilities();
        let driver = self.gpus.driver.as_ref().map(Driver::branch);
        let builds = framework.builds_that_run(Wanted { gpus: &gpus, driver, ..Wanted::default() });
        builds
            .filter(|build| {
                self.cuda.is_none_or(|wanted| wanted.overlaps(CudaRange::only(build.cuda)))
            })
            .collect()
    }

    /// Judges the scan of one release, which must have no problems.
    pub fn judge(&self, inventory: &Inventory) -> JudgedRelease {
        let programs = Programs::new(slice::from_ref(inventory));
        let mut answer = programs.answer_without_other_releases(&self.question());
        // The search itself has done what these fixes would send the user to do.
        for finding in &mut answer.findings {
            finding.fixes.retain(|fix| !is_search(&fix.action));
        }
        let assessments = &answer.targets[0];
        let verdict = answer.verdicts.values().copied().max().unwrap_or(Verdict::Unknown);
        let parts = assessments.values().flat_map(Assessment::parts);
        let deciding = parts.filter(|part| part.standing == Standing::Deciding);
        let images: BTreeSet<_> = deciding.flat_map(|part| part.unit.library.images()).collect();

        let failing = assessments.iter().filter(|(_, assessment)| !self.accepts(assessment));
        let failures = failing.map(|(gpu, _)| {
            let sides = images.iter().map(|image| image.target.capability.cmp(gpu));
            let side = sides.reduce(|all, side| if all == side { all } else { Ordering::Equal });
            let is_about = |finding: &&Finding| finding.subject.gpus.contains(&gpu.to_string());
            let cause = answer
                .findings
                .iter()
                .find(is_about)
                .or(answer.findings.first())
                .map(|finding| finding.cause);
            FailureKind { verdict, cause, built_for: side.unwrap_or(Ordering::Equal) }
        });
        // A release that is too old for one GPU ends the search, whatever it does on the others.
        let failure = failures.min_by_key(|failure| !failure.is_too_old());
        let ranges = cuda_ranges(inventory);
        let is_for_other_cuda = self.cuda.is_some_and(|wanted| {
            !ranges.is_empty() && !ranges.iter().any(|own| own.overlaps(wanted))
        });
        let failure = failure.or(is_for_other_cuda.then_some(FailureKind {
            verdict,
            cause: Some(Cause::BuildVersionMismatch),
            built_for: Ordering::Equal,
        }));
        debug!(
            code = listed(images.iter().map(ToString::to_string).collect::<IndexSet<_>>()),
            verdict = verdict.word(),
            accepted = failure.is_none(),
            "judged the release"
        );
        let foundation = assessments.values().find_map(Assessment::failing_foundation);
        JudgedRelease {
            verdict,
            failure,
            images,
            failing_framework: foundation.map(|package| package.name.clone()),
            verdicts: answer.verdicts,
            findings: answer.findings,
            pin: None,
        }
    }

    fn accepts(&self, assessment: &Assessment) -> bool {
        match assessment.verdict {
            Some(verdict @ (Verdict::Native | Verdict::Jit)) => {
                self.require.is_none_or(|worst| verdict <= worst)
            }
            // It compiles its kernels at run time, with a compiler that is the user's to choose.
            Some(Verdict::Unknown) => {
                self.require.is_none() && assessment.compilations().next().is_some()
            }
            // An older release is seldom worth more than the few kernels that fail.
            Some(Verdict::Partial) => {
                self.accepts_any_part
                    || (self.require.is_none() && assessment.runs_for_the_most_part())
            }
            Some(Verdict::NoGpuCode | Verdict::Fails) | None => false,
        }
    }
}
