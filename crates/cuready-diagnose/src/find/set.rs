//! Whether a set of packages runs together, and if not, which of them has to change.

use std::collections::{BTreeMap, HashSet};

use cuready_arch::{Capability, Gpu};
use cuready_catalogue::frameworks::{Framework, TORCH};
use cuready_catalogue::libraries::{LIBRARIES, Library};
use cuready_catalogue::releases::{is_among, next_series, release_numbers};
use cuready_catalogue::stack::limits::{UNDECLARED_LIMITS, companion_series};
use cuready_catalogue::stack::opened::{Opener, cuda_in_name};
use cuready_finding::{
    Action, Cause, Confidence, Finding, Install, Requirement, Severity, Subject,
};
use cuready_model::inventory::Inventory;
use cuready_model::target::{normalised_name, split_name};

use super::cuda::{CudaRange, cuda_ranges};
use super::goal::held_back;
use super::{Goal, JudgedRelease};
use crate::listed;
use crate::program::{Question, Verdict};

/// One package of a set.
#[derive(Clone)]
pub struct Member {
    /// Its normalised name.
    pub name: String,
    /// Its version.
    pub version: String,
    /// Whether the set fails where it does. If not, only some features need it.
    pub is_essential: bool,
    /// Whether it is wanted for the GPU, so that a build for the CPU will not do.
    pub needs_cuda: bool,
    /// What its wheel holds, if that was looked at.
    pub inventory: Option<Inventory>,
}

/// A reason why a package cannot stay in the set as it is.
#[derive(Clone)]
pub struct Fault {
    /// The package's normalised name.
    pub package: String,
    /// The version that is at fault.
    pub version: String,
    /// Whether the set fails because of it. If not, it runs in part.
    pub is_fatal: bool,
    /// Whether the package itself runs in part.
    pub is_partial: bool,
    /// The package that it gives way to, of which a newer release may mend it too.
    pub other: Option<String>,
    /// What would mend it.
    pub need: Need,
    /// What is wrong.
    pub finding: Finding,
}

/// What a faulty package must be replaced with.
#[derive(Clone, PartialEq)]
pub enum Need {
    /// Another release or build, whose code runs.
    OtherCode,
    /// A newer one. This one's code is all for older GPUs.
    NewerCode,
    /// One that suits these releases of CUDA.
    Cuda(CudaRange),
    /// A build with CUDA, in place of one for the CPU.
    CudaBuild,
    /// A release before this one.
    Below(String),
}

/// The judgement of a set.
pub struct JudgedSet {
    /// The members that hold GPU code or compile it, by name.
    pub members: BTreeMap<String, JudgedRelease>,
    /// The other members that were looked at.
    pub without_code: BTreeMap<String, JudgedRelease>,
    /// The set's verdict on each GPU.
    pub verdicts: BTreeMap<Capability, Verdict>,
    /// What stands in the way, the root causes first.
    pub faults: Vec<Fault>,
}

impl Member {
    /// Its `Requires-Dist` lines, if it was looked at.
    pub fn requirements(&self) -> impl Iterator<Item = &str> {
        let inventory = self.inventory.iter();
        let metadata = inventory.filter_map(|inventory| {
            inventory.metadata_of(inventory.distributions.iter().find(|own| own.name == self.name)?)
        });
        metadata.flat_map(|metadata| &metadata.requirements).map(String::as_str)
    }

    /// Whether it requires exactly one version of the package, with or without extras.
    pub fn pins(&self, package: &str) -> bool {
        self.requirements().any(|line| {
            let (requirement, marker) = line.split_once(';').unwrap_or((line, ""));
            let (name, versions) = split_name(requirement);
            let is_exact = versions.contains("==") && !versions.contains('*');
            normalised_name(name) == package && is_exact && !marker.contains("extra")
        })
    }

    fn fault(&self, need: Need, finding: Finding) -> Fault {
        let (package, version) = (self.name.clone(), self.version.clone());
        Fault {
            package,
            version,
            is_fatal: self.is_essential,
            is_partial: false,
            other: None,
            need,
            finding,
        }
    }

    fn finding(&self, cause: Cause, rest: &str) -> Finding {
        Finding::new(cause, format!("{} {} {rest}", self.name, self.version))
            .about(Subject::package(&self.name))
    }
}

impl Fault {
    /// The note for its package, once the search has settled on `version` of that.
    pub fn avoided_with(&self, version: &str) -> Finding {
        let is_older = release_numbers(version) < release_numbers(&self.version);
        if is_older && self.need != Need::CudaBuild {
            return held_back(&self.package, version, Some(&self.finding));
        }
        self.avoided_by(&format!("{} {version}", self.package))
    }

    /// The same, where another build or another package has taken its place.
    pub fn avoided_by(&self, replacement: &str) -> Finding {
        let Self { package, version, finding, .. } = self;
        Finding::new(finding.cause, format!("{replacement} takes the place of {package} {version}"))
            .about(Subject::package(package))
            .severity(Severity::Note)
            .evidence([&finding.summary])
    }
}

impl Goal<'_> {
    /// The goal for the release that is to meet a need.
    pub fn with(self, need: &Need) -> Self {
        Self { cuda: if let Need::Cuda(range) = need { Some(*range) } else { None }, ..self }
    }

    /// Judges each member by itself, and then how they fit each other.
    pub fn judge_set(&self, members: &[Member]) -> JudgedSet {
        let judge = |member: &Member| {
            // What the user requires of a package, its optional dependencies need not meet.
            let require = self.require.filter(|_| member.is_essential);
            let judged = Goal { require, ..*self }.judge(member.inventory.as_ref()?);
            Some((member.name.clone(), judged))
        };
        let (without_code, judged): (BTreeMap<_, _>, BTreeMap<_, _>) = members
            .iter()
            .filter_map(judge)
            .partition(|(_, own)| own.verdict == Verdict::NoGpuCode);
        let mut verdicts = BTreeMap::new();
        for member in members {
            for (gpu, verdict) in judged.get(&member.name).iter().flat_map(|own| &own.verdicts) {
                let effect = match *verdict {
                    verdict if member.is_essential => verdict,
                    Verdict::Partial | Verdict::Fails => Verdict::Partial,
                    _ => Verdict::NoGpuCode,
                };
                let worst = verdicts.entry(*gpu).or_insert(effect);
                *worst = effect.max(*worst);
            }
        }

        let mut faults: Vec<_> = (members.iter())
            .filter_map(|member| self.code_fault(member, judged.get(&member.name)?))
            .chain(members.iter().filter_map(|member| lacks_cuda(member, &judged)))
            .chain(members.iter().filter_map(|member| lost_its_code(member, &judged)))
            .collect();
        // The other rules compare versions, which will change anyway.
        if !faults.iter().any(|fault| fault.is_fatal) {
            faults.extend(mismatches(members, &self.gpus.gpus));
        }
        JudgedSet { members: judged, without_code, verdicts, faults }
    }

    fn code_fault(&self, member: &Member, judged: &JudgedRelease) -> Option<Fault> {
        judged.failure?;
        let finding = judged.findings.first()?.clone();
        // No other release would be better understood.
        if judged.verdict == Verdict::Unknown && finding.severity != Severity::Error {
            return None;
        }
        let need = if judged.is_too_old() { Need::NewerCode } else { Need::OtherCode };
        Some(Fault {
            is_partial: judged.verdict == Verdict::Partial,
            ..member.fault(need, finding)
        })
    }
}

/// The ways in which packages do not fit each other or the GPUs, although their own code may run.
fn mismatches(members: &[Member], gpus: &[Gpu]) -> Vec<Fault> {
    [other_cuda(members), limits(members, gpus)].concat()
}

/// The same for the packages that a file would install, each with the search that mends it.
pub fn mismatches_in_file(file: &str, members: &[Member], question: &Question) -> Vec<Finding> {
    let mut search = ["find", "-r", file].map(str::to_owned).to_vec();
    for gpu in question.gpus {
        search.extend(["--gpu".to_owned(), gpu.capability.to_string()]);
    }
    search.extend(
        question
            .driver
            .into_iter()
            .flat_map(|driver| ["--driver".to_owned(), driver.branch().to_string()]),
    );
    // These rules go by names and versions. Only an installed environment shows what fails to load.
    let finding = |Fault { finding, is_fatal, .. }| {
        let finding: Finding = if is_fatal { finding } else { finding.at_worst(Severity::Warning) };
        let text = "Find the versions that run together";
        finding.at_best(Confidence::Likely).action(text, Action::cuready(&search), &question.setup)
    };
    mismatches(members, question.gpus).into_iter().map(finding).collect()
}

/// The limits on versions that the catalogue knows, and that no package declares.
fn limits(members: &[Member], gpus: &[Gpu]) -> Vec<Fault> {
    let named = |name: &str| members.iter().find(|member| member.name == name);
    let fatal = |fault| Fault { is_fatal: true, ..fault };
    let mut faults = Vec::new();
    for limit in UNDECLARED_LIMITS {
        if let Some((member, other)) = named(limit.distribution).zip(named(limit.other))
            && limit.is_broken_by(&member.version, &other.version)
        {
            let rest = format!("does not work with {} {}", other.name, other.version);
            let finding = member.finding(Cause::BuildVersionMismatch, &rest);
            let need = Need::Below(limit.breaks_at.to_owned());
            faults.push(fatal(other.fault(need, finding.evidence([limit.effect]))));
        }
    }
    for member in members {
        faults.extend(library_without_old_gpus(member, gpus).map(fatal));
        faults.extend(named(TORCH.module).and_then(|torch| too_new_for(torch, member)));
    }
    faults
}

/// NVIDIA's libraries are too large to scan, and the catalogue knows which have dropped GPUs.
fn library_without_old_gpus(member: &Member, gpus: &[Gpu]) -> Option<Fault> {
    let gpu = gpus.iter().find(|gpu| gpu.capability < Capability::TURING)?;
    let on_conda = || LIBRARIES.iter().find(|library| library.conda == Some(&member.name));
    let library = Library::of_pypi(&member.name).or_else(on_conda)?;
    let last = library.last_before_turing.filter(|last| !is_among(("", last), &member.version))?;
    let finding = member.finding(Cause::NoKernelImage, &format!("has no code for {gpu}"));
    Some(member.fault(Need::Below(next_series(last)), finding))
}

/// A companion that is made for a later PyTorch, and does not say so.
fn too_new_for(torch: &Member, member: &Member) -> Option<Fault> {
    let series = companion_series(&member.name, &torch.version)?;
    member.inventory.as_ref()?;
    let mut names = member.requirements().map(|line| split_name(line).0);
    // A package's own word counts, except where the catalogue singles out a patch as wrong about it.
    let is_other_series =
        release_numbers(&series).get(..2) != release_numbers(&member.version).get(..2);
    if (is_other_series && names.any(|name| name == TORCH.module))
        || is_among(("", &series), &member.version)
    {
        return None;
    }
    let rest = format!("is made for a later release than torch {}", torch.version);
    let finding = member.finding(Cause::BuildVersionMismatch, &rest);
    Some(Fault { is_fatal: true, ..member.fault(Need::Below(next_series(&series)), finding) })
}

/// A framework that is wanted for the GPU, and none of whose packages has GPU code.
fn lacks_cuda(member: &Member, judged: &BTreeMap<String, JudgedRelease>) -> Option<Fault> {
    let framework =
        Framework::of_distribution(&member.name).filter(|known| known.is_foundation())?;
    // CuPy counts as compiling its kernels even where all that is known of it is its name.
    let has_code = |(name, own): (&String, &JudgedRelease)| {
        framework.has_distribution(name) && !own.images.is_empty()
    };
    let is_lacking =
        member.needs_cuda && member.inventory.is_some() && !judged.iter().any(has_code);
    let finding = || member.finding(Cause::CpuOnlyBuild, "has no wheel with GPU code");
    is_lacking.then(|| Fault { is_fatal: true, ..member.fault(Need::CudaBuild, finding()) })
}

/// A release that has no GPU code although earlier ones had, and that gets none from what it requires.
/// xformers 0.0.36 needs kernels that PyPI does not have.
fn lost_its_code(member: &Member, judged: &BTreeMap<String, JudgedRelease>) -> Option<Fault> {
    let is_framework =
        |name: &str| Framework::of_distribution(name).is_some_and(Framework::is_foundation);
    let mut required = member.requirements().map(|line| normalised_name(split_name(line).0));
    let has_lost = member.inventory.is_some()
        && !judged.contains_key(&member.name)
        && !is_framework(&member.name)
        && !required.any(|name| judged.contains_key(&name) && !is_framework(&name))
        && cuready_releases::of(&member.name)
            .iter()
            .any(|release| !release.inventory().binaries.is_empty());
    let finding =
        || member.finding(Cause::CpuOnlyBuild, "has no GPU code, unlike its other releases");
    has_lost.then(|| member.fault(Need::OtherCode, finding()))
}

/// An extension does not load beside a PyTorch that is built with a release of CUDA that it does not
/// suit. Each is the newest that is possible, so the one with the newer CUDA has to give way.
fn other_cuda(members: &[Member]) -> Vec<Fault> {
    let ranges = |member: &Member| member.inventory.as_ref().map(cuda_ranges).unwrap_or_default();
    let Some(torch) = members.iter().find(|member| member.name == TORCH.module) else {
        return Vec::new();
    };
    let Some(&of_torch) = ranges(torch).first() else { return Vec::new() };
    let fault = |member: &Member| {
        let own = ranges(member);
        let newest = *own.last().filter(|_| !own.iter().any(|range| range.overlaps(of_torch)))?;
        let rest =
            format!("is not built for the CUDA {} of torch {}", of_torch.last, torch.version);
        let finding = member.finding(Cause::BuildVersionMismatch, &rest);
        Some(match newest.last < of_torch.first && member.is_essential {
            true => Fault {
                other: Some(member.name.clone()),
                ..torch.fault(Need::Cuda(newest), finding)
            },
            false => member.fault(Need::Cuda(of_torch), finding),
        })
    };
    members.iter().filter_map(fault).collect()
}

impl JudgedSet {
    /// What to beware of in a set that has no fatal fault.
    pub fn findings(&self, members: &[Member], goal: &Goal) -> Vec<Finding> {
        let mut findings = Vec::new();
        for member in members {
            let own =
                self.members.get(&member.name).into_iter().flat_map(|judged| &judged.findings);
            // The verdicts say what the other notes would, but not that a file was left unread.
            let matters = |finding: &&Finding| match finding.severity {
                Severity::Note => {
                    finding.cause == Cause::Unknown && finding.subject.gpus.is_empty()
                }
                _ => member.is_essential,
            };
            findings.extend(own.filter(matters).cloned());
            findings
                .extend(lacking_libraries(member, members, goal).filter(|_| member.is_essential));
        }
        findings.extend(self.faults.iter().map(|fault| {
            let effect = format!("only the features that use {} are affected", fault.package);
            let finding = Finding { fixes: Vec::new(), ..fault.finding.clone() };
            finding.at_worst(Severity::Warning).evidence([effect])
        }));
        // NVIDIA's libraries are judged with each framework that calls them.
        let mut seen = HashSet::new();
        findings.retain(|finding| seen.insert(finding.identity()));
        findings
    }
}

/// The warning for a wheel that opens CUDA's libraries by name, where no package of the set brings them.
fn lacking_libraries(member: &Member, members: &[Member], goal: &Goal) -> Option<Finding> {
    let is_wheel = member.inventory.as_ref()?.target.ends_with(".whl");
    let opener = Opener::of(&member.name, &member.version).filter(|_| is_wheel)?;
    let cuda_major = opener.cuda.or(cuda_in_name(&member.name))?;
    let lacking = |stem: &&str| {
        let soname = opener.soname(stem, cuda_major, !goal.setup.os.is_linux())?;
        let supply =
            Library::of_file(&soname)?.supply(&soname, cuda_major, &goal.gpus.capabilities())?;
        let name = supply.pypi.filter(|name| !members.iter().any(|other| other.name == *name))?;
        Some((
            soname,
            supply
                .series
                .map_or(Requirement::any(&name), |series| Requirement::series(&name, series)),
        ))
    };
    let (sonames, packages): (Vec<_>, Vec<_>) = opener.required.iter().filter_map(lacking).unzip();
    let rest = format!("needs {}, which none of these packages brings", listed(&sonames));
    let finding = member.finding(Cause::LibraryMissing, &rest);
    let text = format!("Unless the machine has a CUDA {cuda_major} toolkit, add its libraries");
    let install = Action::Install(Install::new(goal.setup.python_installer, packages));
    let finding = finding.severity(Severity::Warning).confidence(Confidence::Possible).action(
        text,
        install,
        &goal.setup,
    );
    let finding = match opener.searches_packages {
        true => finding,
        false => {
            finding.fix("Then see how to put them on the loader's path", "cuready check --env")
        }
    };
    (!sonames.is_empty()).then_some(finding)
}
