//! Whether programs run on a GPU. `docs/verdicts.md` gives the rules and the reasons for them.
//!
//! Each verdict is built from smaller ones: an image's ([`cuready_arch::fit`]), then a library's, a
//! package's and a target's.

mod compat;
mod compiler;
mod cpu_only;
mod describe;
pub(crate) mod dlls;
mod findings;
mod framework;
mod group;
mod least_capability;
mod library;
mod linkage;
mod missing;
pub(crate) mod other_release;
mod package;
mod remedy;
mod repeats;
mod role;
mod standing;
mod trace;
mod unit;

use std::collections::BTreeMap;

use cuready_arch::{Branch, Capability, Driver, Gpu};
use cuready_finding::{Finding, Setup};
use cuready_model::inventory::Inventory;
use schemars::JsonSchema;
use serde::Serialize;

pub(crate) use self::compat::CompatSite;
pub(crate) use self::framework::Replacement;
pub use self::framework::install_framework;
pub use self::library::{Fitting, Library};
pub use self::linkage::{Surroundings, of_file};
pub(crate) use self::other_release::{named_cuda, required_cuda};
pub use self::package::{Assessment, Part, Standing};
pub use self::remedy::is_search;
pub(crate) use self::remedy::{dropped, older_build, setup_for, toolkits, update_driver};
use self::unit::Program;
pub use self::unit::Unit;
pub(crate) use self::unit::is_nvidias;

/// Whether something runs on a GPU. The order is from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    /// It holds no GPU code. Never said of one file.
    NoGpuCode,
    /// It runs as it is.
    Native,
    /// It runs once the driver has compiled its PTX.
    Jit,
    /// What it holds does not settle the matter, as when it compiles its kernels at run time.
    Unknown,
    /// Some of its kernels will fail.
    Partial,
    /// No code fits, or the driver is too old for it.
    Fails,
}

impl Verdict {
    /// The word in reports.
    pub fn word(self) -> &'static str {
        match self {
            Self::NoGpuCode => "no-gpu-code",
            Self::Native => "native",
            Self::Jit => "jit",
            Self::Unknown => "unknown",
            Self::Partial => "partial",
            Self::Fails => "fails",
        }
    }
}

/// A GPU and its driver.
#[derive(Clone, Copy, Debug)]
pub struct Machine<'a> {
    /// The GPU.
    pub gpu: Capability,
    /// The driver; with none, the newest for the GPU is assumed.
    pub driver: Option<&'a Driver>,
    /// Whether this driver was seen to work with this GPU. If so, that counts for more than the tables.
    pub is_real: bool,
}

impl Machine<'_> {
    /// The driver's branch, or that of the GPU's last driver.
    pub fn branch(&self) -> Option<Branch> {
        self.driver.map(Driver::branch).or(self.gpu.last_driver())
    }

    /// Whether the driver and the GPU can work together at all.
    pub fn is_possible(&self) -> bool {
        let suits = |driver: &Driver| {
            !driver.has_dropped(self.gpu) && self.gpu.first_driver() <= Some(driver.branch())
        };
        self.is_real || self.driver.is_none_or(suits)
    }
}

/// Targets, sorted into libraries and packages and ready to be judged for any GPU.
pub struct Programs<'a> {
    programs: Vec<Program<'a>>,
}

/// What is asked of the targets.
#[derive(Clone, Copy, Debug, Default)]
pub struct Question<'a> {
    /// The GPUs. With none, only the driver is judged.
    pub gpus: &'a [Gpu],
    /// The driver, if one is known.
    pub driver: Option<&'a Driver>,
    /// Whether the GPUs and the driver are this host's.
    pub is_real: bool,
    /// The worst verdict that each target may get without an error.
    pub require: Option<Verdict>,
    /// Where the fixes will be pasted.
    pub setup: Setup,
}

impl<'a> Question<'a> {
    /// The machine made of this GPU and the question's driver.
    pub fn machine(&self, gpu: Capability) -> Machine<'a> {
        Machine { gpu, driver: self.driver, is_real: self.is_real }
    }
}

/// The answer to a [`Question`].
pub struct Answer<'a> {
    /// For each target, its assessment on each GPU.
    pub targets: Vec<BTreeMap<Capability, Assessment<'a>>>,
    /// All targets together. Empty if any of them could not be read in full.
    pub verdicts: BTreeMap<Capability, Verdict>,
    /// Errors first.
    pub findings: Vec<Finding>,
}

impl Answer<'_> {
    /// Adds findings that the targets' files alone do not show.
    pub fn add(&mut self, findings: Vec<Finding>) {
        self.findings.extend(findings);
        self.findings.sort_by_key(|finding| finding.severity);
    }
}

impl<'a> Programs<'a> {
    /// Sorts the inventories' files into libraries and packages. A compiler that is found in one
    /// target is taken to be available to the others.
    pub fn new(inventories: &'a [Inventory]) -> Self {
        let shared = compiler::shared(inventories);
        Self {
            programs: inventories
                .iter()
                .map(|inventory| Program::new(inventory, &shared))
                .collect(),
        }
    }

    /// Each target's assessment on one machine.
    pub fn assess(&self, machine: Machine) -> Vec<Assessment<'_>> {
        self.programs.iter().map(|program| package::assess(program, machine)).collect()
    }

    /// Judges every target on every GPU, with a finding for each thing that does not run natively.
    pub fn answer(&self, question: &Question) -> Answer<'_> {
        let mut answer = self.answer_without_other_releases(question);
        let inventories: Vec<_> = self.programs.iter().map(|program| program.inventory).collect();
        other_release::add_fixes(&mut answer, other_release::Installed(&inventories), question);
        CompatSite::described(question).inspect(|site| site.offer(&mut answer.findings));
        answer
    }

    /// The same without a look for a release that runs, for a caller that does so itself.
    pub(crate) fn answer_without_other_releases(&self, question: &Question) -> Answer<'_> {
        let mut answer =
            Answer { targets: Vec::new(), verdicts: BTreeMap::new(), findings: Vec::new() };
        answer.targets.resize_with(self.programs.len(), BTreeMap::new);
        for (index, gpu) in question.gpus.iter().enumerate() {
            if question.gpus[..index].iter().any(|earlier| earlier.capability == gpu.capability) {
                continue;
            }
            let assessments = self.assess(question.machine(gpu.capability));
            assessments.iter().for_each(|assessment| trace::verdicts(assessment, gpu));
            answer.findings.extend(findings::on_gpu(&assessments, gpu, question));
            let verdicts: Option<Vec<_>> =
                assessments.iter().map(|assessment| assessment.verdict).collect();
            answer.verdicts.extend(
                verdicts.into_iter().flatten().max().map(|verdict| (gpu.capability, verdict)),
            );
            for (target, assessment) in answer.targets.iter_mut().zip(assessments) {
                target.insert(gpu.capability, assessment);
            }
        }
        for program in &self.programs {
            answer.findings.extend(findings::on_any_gpu(program, question));
            answer.findings.extend(findings::unopened(program, question));
        }
        answer.findings.sort_by_key(|finding| finding.severity);
        answer
    }

    /// The findings about CUDA libraries that will not load. On a machine with a GPU, also those
    /// about frameworks that were built without CUDA.
    pub(crate) fn library_findings(&self, around: Surroundings, has_gpu: bool) -> Vec<Finding> {
        let question = around.question();
        repeats::distinct(self.programs.iter().flat_map(|program| {
            let cpu_only =
                if has_gpu { cpu_only::findings(program, &question) } else { Vec::new() };
            // A framework that cannot be imported fails before its lack of CUDA can matter.
            let unloadable = dlls::of_program(program, around).into_iter();
            unloadable.chain(cpu_only).chain(linkage::of_program(program, around))
        }))
    }

    /// For each target, the oldest driver under which it runs on some GPU.
    pub fn oldest_drivers(&self) -> Vec<Option<Branch>> {
        self.programs.iter().map(package::oldest_driver).collect()
    }
}
