//! Whether a build serves any GPU worse than an earlier one, which is its baseline.

use std::collections::{BTreeMap, BTreeSet};

use cuready_arch::{Branch, Capability, Gpu};
use cuready_finding::{Cause, Finding, Scope, Severity, Subject};
use cuready_model::inventory::Inventory;
use indexmap::IndexSet;

use super::coverage::{Change, Coverage, badness, every_gpu};
use crate::conclusion::{Conclusion, Tone};
use crate::judge::Judge;
use crate::program::{Answer, Assessment, Part, Programs, Question, Standing, Verdict};
use crate::{grouped, listed};

/// How many libraries a finding names before it only counts them.
const MAX_NAMED: usize = 5;

/// An earlier build.
pub struct Baseline {
    /// What reports call it.
    pub name: String,
    /// How well it serves each GPU.
    pub coverage: Coverage,
    /// What each of its files is built for, such as `sm_70`, by the file's name.
    pub files: BTreeMap<String, IndexSet<String>>,
}

/// Why a baseline cannot be compared with.
#[derive(Debug, thiserror::Error)]
pub enum BaselineError {
    /// Every build would pass against it, so it is more likely the wrong file.
    #[error("it holds no GPU code, and is neither a Python package nor a program")]
    NotABuild,
    /// It was saved without this GPU.
    #[error("it has no verdict for {0}; save it again with that --gpu")]
    LacksGpu(Capability),
    /// It was saved with another `--driver`.
    #[error("it was judged under {}, and this scan is under {}; give both the same --driver", driver(.0), driver(.1))]
    OtherDriver(Option<Branch>, Option<Branch>),
}

fn driver(branch: &Option<Branch>) -> String {
    branch.map_or("the newest drivers".to_owned(), |branch| format!("driver {branch}"))
}

/// How a build differs from its baseline.
pub struct Comparison {
    /// The baseline's name.
    pub baseline: String,
    /// How many capabilities were compared.
    pub compared: usize,
    /// How many of those have the verdict `unknown` in both builds.
    pub unknown: usize,
    /// The GPUs that are served worse, each with the paths of the libraries that make it so.
    pub worse: Vec<(Change, Vec<String>)>,
    /// The GPUs that are served better.
    pub better: Vec<Change>,
    /// The GPUs that are served no worse but need a newer driver, with the one that they now need.
    pub newer_drivers: Vec<(Gpu, Branch)>,
}

impl Baseline {
    /// Judges an earlier build as `question` asks.
    pub fn of(inventory: &Inventory, question: &Question) -> Result<Self, BaselineError> {
        let programs = Programs::new(std::slice::from_ref(inventory));
        let gpus = every_gpu(question.gpus).into_iter().map(|gpu| gpu.capability);
        let is_build = !(inventory.binaries.is_empty()
            && inventory.distributions.is_empty()
            && inventory.loadable_files.is_empty());
        let baseline = Self {
            name: inventory.target.clone(),
            coverage: Coverage::of(&programs, gpus, question),
            files: targets_by_file(std::slice::from_ref(inventory)),
        };
        is_build.then_some(baseline).ok_or(BaselineError::NotABuild)
    }

    /// Checks that a baseline which was judged earlier answers the same question.
    pub fn check_answers(&self, question: &Question) -> Result<(), BaselineError> {
        let asked = question.driver.map(|driver| driver.branch());
        if self.coverage.driver != asked {
            return Err(BaselineError::OtherDriver(self.coverage.driver, asked));
        }
        let mut gpus = question.gpus.iter().map(|gpu| gpu.capability);
        match gpus.find(|gpu| !self.coverage.verdicts.contains_key(gpu)) {
            Some(gpu) => Err(BaselineError::LacksGpu(gpu)),
            None => Ok(()),
        }
    }

    /// Compares the judge's targets with the baseline, and makes each loss an error in `answer`.
    /// `None` if a target could not be read in full.
    pub fn compare(&self, judge: &Judge, answer: &mut Answer) -> Option<Comparison> {
        let (question, old) = (judge.question(), &self.coverage);
        let mut gpus = every_gpu(question.gpus);
        gpus.retain(|gpu| old.verdicts.contains_key(&gpu.capability));
        let new = Coverage::of(&judge.programs, gpus.iter().map(|gpu| gpu.capability), &question);
        if new.verdicts.is_empty() {
            return None;
        }
        let (worse, better): (Vec<_>, _) =
            new.changes_from(old, &gpus).into_iter().partition(Change::is_worse);
        let newer_driver = |gpu: &Gpu| {
            let was = *old.oldest_drivers.get(&gpu.capability)?;
            let now = *new.oldest_drivers.get(&gpu.capability)?;
            let is_worse = worse.iter().any(|change| change.gpu == *gpu);
            (now > was && !is_worse).then(|| (gpu.clone(), now))
        };
        let newer_drivers = gpus.iter().filter_map(newer_driver).collect();

        let is_unknown_in_both = |(gpu, now): &(&Capability, &Verdict)| {
            **now == Verdict::Unknown && old.verdicts[gpu] == Verdict::Unknown
        };

        if question.require.is_none() {
            self.excuse_old_failures(&mut answer.findings);
        }
        let files = targets_by_file(judge.targets);
        let losses: Vec<_> = worse.iter().map(|change| self.loss(change, judge, &files)).collect();
        let alike = grouped(losses.iter().zip(worse.iter().map(|change| &change.gpu)));
        answer.findings.splice(0..0, alike.iter().map(|(loss, gpus)| self.finding(loss, gpus)));
        answer.findings.sort_by_key(|finding| finding.severity);
        Some(Comparison {
            baseline: self.name.clone(),
            compared: gpus.len(),
            unknown: new.verdicts.iter().filter(is_unknown_in_both).count(),
            worse: worse.into_iter().zip(losses.into_iter().map(|loss| loss.paths)).collect(),
            better,
            newer_drivers,
        })
    }

    /// A GPU that the baseline did not serve either is nothing new, so it is only a warning.
    fn excuse_old_failures(&self, findings: &mut [Finding]) {
        let verdicts = self.coverage.verdicts.iter();
        let unserved = verdicts.filter(|(_, verdict)| badness(**verdict) == Verdict::Fails);
        let unserved: BTreeSet<_> = unserved.map(|(gpu, _)| gpu.to_string()).collect();
        for finding in findings.iter_mut().filter(|finding| finding.severity == Severity::Error) {
            let gpus = &finding.subject.gpus;
            if !gpus.is_empty() && gpus.iter().all(|gpu| unserved.contains(gpu)) {
                finding.severity = Severity::Warning;
                finding.evidence.push(format!("{} does not run there either", self.name));
            }
        }
    }

    /// Finds the libraries through which a GPU is served worse.
    fn loss(
        &self,
        change: &Change,
        judge: &Judge,
        files: &BTreeMap<String, IndexSet<String>>,
    ) -> Loss {
        let machine = judge.question().machine(change.gpu.capability);
        let assessments = judge.programs.assess(machine);
        let counts = |part: &&Part| match part.standing {
            Standing::Deciding => part.fitting.verdict > change.was,
            Standing::Supporting => part.fitting.verdict >= Verdict::Partial,
            _ => false,
        };
        let mut parts: Vec<_> =
            assessments.iter().flat_map(Assessment::parts).filter(counts).collect();
        parts.sort_by_key(|part| std::cmp::Reverse(part.fitting.verdict));
        let needs_driver = |part: &Part| {
            machine.branch().is_some_and(|has| has < part.fitting.driver)
                && machine.driver.is_some()
        };
        let lost_targets = |part: &Part| {
            let name = part.unit.name();
            Some(listed(self.files.get(name)?.difference(files.get(name)?)))
        };
        // A library that has all its old targets probably did no better before.
        let has_changed = |part: &&Part| {
            needs_driver(part) || lost_targets(part).is_none_or(|lost| !lost.is_empty())
        };
        if change.was == Verdict::Partial && parts.iter().any(has_changed) {
            parts.retain(has_changed);
        }
        let describe = |part: &&Part| {
            let why = match lost_targets(part) {
                _ if needs_driver(part) => {
                    format!(", and needs {}", part.fitting.driver.or_newer())
                }
                Some(lost) if !lost.is_empty() => format!(", and no longer has {lost}"),
                _ => String::new(),
            };
            format!("{} {}{why}", part.unit.name(), predicate(part.fitting.verdict))
        };
        let compilations = assessments.iter().flat_map(Assessment::compilations);
        let compilations = compilations.filter(|(_, verdict)| *verdict > change.was);
        let mut evidence: Vec<_> = parts.iter().map(describe).collect();
        evidence.extend(compilations.map(|(name, verdict)| {
            format!("what {name} compiles at run time {}", predicate(verdict))
        }));
        let cause = match change.now {
            Verdict::NoGpuCode => {
                evidence.extend(self.files.keys().map(|name| format!("{name} had GPU code")));
                Cause::CpuOnlyBuild
            }
            Verdict::Unknown => Cause::Unknown,
            _ if parts.first().is_some_and(|part| needs_driver(part)) => Cause::DriverTooOld,
            _ => Cause::NoKernelImage,
        };
        let paths = parts.iter().map(|part| part.unit.path.to_owned()).collect();
        Loss { was: change.was, now: change.now, cause, paths, evidence }
    }

    fn finding(&self, loss: &Loss, gpus: &[&Gpu]) -> Finding {
        let summary = format!(
            "{} went from {} to {} since {}",
            listed(gpus),
            loss.was.word(),
            loss.now.word(),
            self.name
        );
        let more = loss.evidence.len().checked_sub(MAX_NAMED).filter(|more| *more > 0);
        let subject = loss.paths.first().map(Subject::file).unwrap_or_default();
        Finding::new(loss.cause, summary)
            .about(subject.on(gpus.iter().map(|gpu| gpu.capability)))
            .scope(Scope::Program)
            .evidence(loss.evidence.iter().take(MAX_NAMED))
            .evidence(more.map(|more| format!("and {more} more")))
            .advice("Build with the baseline's targets and toolkit or, if the change is meant, make this build the baseline")
    }
}

/// How and why a GPU is served worse. GPUs with equal losses share a finding.
#[derive(PartialEq)]
struct Loss {
    was: Verdict,
    now: Verdict,
    cause: Cause,
    paths: Vec<String>,
    evidence: Vec<String>,
}

/// A verdict as the end of a sentence about a library.
fn predicate(verdict: Verdict) -> &'static str {
    match verdict {
        Verdict::Native => "runs",
        Verdict::Jit => "runs only from PTX",
        Verdict::Unknown => "cannot be judged",
        Verdict::Partial => "fails in part",
        Verdict::Fails | Verdict::NoGpuCode => "fails",
    }
}

fn targets_by_file(inventories: &[Inventory]) -> BTreeMap<String, IndexSet<String>> {
    let mut files: BTreeMap<_, IndexSet<_>> = BTreeMap::new();
    let binaries = inventories.iter().flat_map(|inventory| &inventory.binaries);
    for binary in binaries.filter(|binary| !binary.code.is_empty()) {
        let images: BTreeSet<_> = binary.code.all().flat_map(|group| &group.images).collect();
        files
            .entry(binary.name().to_owned())
            .or_default()
            .extend(images.iter().map(ToString::to_string));
    }
    files
}

impl Comparison {
    /// The comparison in one line.
    pub fn conclusion(&self) -> Conclusion {
        let name = &self.baseline;
        if !self.worse.is_empty() {
            let gpus = listed(self.worse.iter().map(|(change, _)| &change.gpu));
            return Conclusion { tone: Tone::Bad, text: format!("worse than {name} on {gpus}") };
        }
        let noun = if self.compared == 1 { "capability" } else { "capabilities" };
        let text =
            format!("no GPU is served worse than by {name} ({} {noun} compared)", self.compared);
        match self.unknown {
            0 => Conclusion { tone: Tone::Good, text },
            count => Conclusion {
                tone: Tone::Doubtful,
                text: format!("{text}, but neither build could be judged on {count} of them"),
            },
        }
    }

    /// A line for each kind of change that is no error.
    pub fn remarks(&self) -> Vec<String> {
        let better =
            grouped(self.better.iter().map(|change| ((change.was, change.now), &change.gpu)));
        let better = better.into_iter().map(|((was, now), gpus)| {
            format!("{} improved from {} to {}", listed(gpus), was.word(), now.word())
        });
        let drivers = grouped(self.newer_drivers.iter().map(|(gpu, now)| (*now, gpu)));
        let drivers = drivers
            .into_iter()
            .map(|(now, gpus)| format!("the oldest driver rose to {now} on {}", listed(gpus)));
        better.chain(drivers).collect()
    }
}
