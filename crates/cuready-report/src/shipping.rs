//! What only `scan` reports, and the part of that which `--baseline` reads back.

use std::collections::BTreeMap;

use cuready_arch::{Branch, Capability, Gpu};
use cuready_diagnose::judge::Judge;
use cuready_diagnose::program::Verdict;
use cuready_diagnose::shipping::{self, Baseline, Comparison, Ignored, Sizes};
use cuready_model::path::innermost_name;
use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};

use super::by_gpu;

#[derive(Default, Serialize, JsonSchema)]
pub struct Shipping {
    /// What each `--ignore` left out of the rest of the report (`scan`).
    #[serde(skip_serializing_if = "Option::is_none")]
    ignored: Option<Vec<Ignored>>,
    /// The size of each TARGET's GPU code (`scan --sizes`).
    #[serde(skip_serializing_if = "Option::is_none")]
    sizes: Option<Vec<CodeSize>>,
    /// How the targets differ from an earlier build (`scan --baseline`).
    #[serde(skip_serializing_if = "Option::is_none")]
    baseline: Option<BaselineComparison>,
    /// All targets together on every known GPU, which lets this report be a later `--baseline` (`scan`).
    #[serde(skip_serializing_if = "Option::is_none")]
    coverage: Option<Coverage>,
}

/// How well all targets together serve every known GPU.
#[derive(Serialize, JsonSchema)]
struct Coverage {
    /// The branch of `--driver`; null for the newest for each GPU.
    driver: Option<u32>,
    /// The verdict, by GPU. Empty if `errors` is not.
    verdicts: IndexMap<String, Verdict>,
    /// The oldest driver branch that keeps the verdict, for each GPU that they run on.
    min_drivers: IndexMap<String, u32>,
}

/// The size of one TARGET's GPU code, as its files store it.
#[derive(Serialize, JsonSchema)]
struct CodeSize {
    /// The TARGET.
    target: String,
    /// The bytes of all its GPU code.
    total: u64,
    /// The bytes by GPU target, such as `sm_90a`, which dropping that target would save.
    bytes: IndexMap<String, u64>,
    /// By GPU target, the GPUs that dropping it would serve worse.
    if_dropped: IndexMap<String, Vec<VerdictChange>>,
}

/// How the targets differ from an earlier build.
#[derive(Serialize, JsonSchema)]
struct BaselineComparison {
    /// The earlier build, as it was given.
    target: String,
    /// The GPUs that are served worse. The exit status is 1 if there are any.
    worse: Vec<VerdictChange>,
    /// The GPUs that are served better.
    better: Vec<VerdictChange>,
    /// The GPUs that are served no worse but need a newer driver, with the branch that they now need.
    newer_drivers: IndexMap<String, u32>,
}

/// A GPU's verdict before and after a change.
#[derive(Serialize, JsonSchema)]
struct VerdictChange {
    /// The GPU, such as `sm_70`.
    gpu: String,
    /// Its verdict before.
    was: Verdict,
    /// Its verdict after.
    now: Verdict,
    /// The paths of the libraries that make it worse than the baseline.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    files: Vec<String>,
}

impl VerdictChange {
    fn of(shipping::Change { gpu, was, now }: &shipping::Change) -> Self {
        Self { gpu: gpu.capability.to_string(), was: *was, now: *now, files: Vec::new() }
    }
}

impl CodeSize {
    fn of(sizes: &Sizes) -> Self {
        let targets = || sizes.targets.iter().map(|target| (target.name.clone(), target));
        Self {
            target: sizes.name.to_owned(),
            total: sizes.total(),
            bytes: targets().map(|(name, target)| (name, target.bytes)).collect(),
            if_dropped: targets()
                .map(|(name, target)| (name, target.losses.iter().map(VerdictChange::of).collect()))
                .collect(),
        }
    }
}

impl BaselineComparison {
    fn of(comparison: &Comparison) -> Self {
        let worse = comparison.worse.iter().map(|(change, files)| VerdictChange {
            files: files.clone(),
            ..VerdictChange::of(change)
        });
        let drivers = comparison.newer_drivers.iter();
        Self {
            target: comparison.baseline.clone(),
            worse: worse.collect(),
            better: comparison.better.iter().map(VerdictChange::of).collect(),
            newer_drivers: by_gpu(drivers.map(|(gpu, driver)| (gpu.capability, driver.0))),
        }
    }
}

/// The results of `--ignore`, `--sizes` and `--baseline`.
#[derive(Clone, Copy, Default)]
pub struct ScanExtras<'a> {
    pub ignored: &'a [Ignored],
    pub sizes: Option<&'a [Sizes<'a>]>,
    pub comparison: Option<&'a Comparison>,
}

impl Shipping {
    pub fn new(judge: &Judge, ScanExtras { ignored, sizes, comparison }: ScanExtras) -> Self {
        let question = judge.question();
        let every_gpu = Capability::known().chain(question.gpus.iter().map(|gpu| gpu.capability));
        let coverage = shipping::Coverage::of(&judge.programs, every_gpu, &question);
        let drivers = coverage.oldest_drivers.iter().map(|(gpu, driver)| (*gpu, driver.0));
        Self {
            ignored: Some(ignored.to_vec()).filter(|ignored| !ignored.is_empty()),
            sizes: sizes.map(|sizes| sizes.iter().map(CodeSize::of).collect()),
            baseline: comparison.map(BaselineComparison::of),
            coverage: Some(Coverage {
                driver: coverage.driver.map(|driver| driver.0),
                verdicts: by_gpu(coverage.verdicts.clone()),
                min_drivers: by_gpu(drivers),
            }),
        }
    }
}

/// The output of an earlier `scan --json`, as far as a baseline needs it.
#[derive(Deserialize)]
pub struct SavedScan {
    coverage: Option<SavedCoverage>,
    #[serde(default)]
    files: Vec<SavedFile>,
}

#[derive(Deserialize)]
struct SavedCoverage {
    driver: Option<u32>,
    verdicts: BTreeMap<String, String>,
    min_drivers: BTreeMap<String, u32>,
}

#[derive(Deserialize)]
struct SavedFile {
    path: String,
    bytes: Option<IndexMap<String, IgnoredAny>>,
}

/// Why a file is not a usable report.
#[derive(Debug, thiserror::Error)]
pub enum SavedScanError {
    #[error("it is not the whole output of `cuready scan --json`: {0}")]
    Damaged(#[from] serde_json::Error),
    #[error("it has no `coverage`; save it with this release's `cuready scan --json`")]
    NoCoverage,
    #[error("the scan that it was saved from could not read its targets")]
    NoVerdicts,
    #[error("it has {0:?} where a GPU or a verdict is expected")]
    UnknownWord(String),
}

impl SavedScan {
    pub fn parse(text: &str) -> Result<Self, SavedScanError> {
        Ok(serde_json::from_str(text)?)
    }

    pub fn into_baseline(self, name: &str) -> Result<Baseline, SavedScanError> {
        let saved = self.coverage.ok_or(SavedScanError::NoCoverage)?;
        if saved.verdicts.is_empty() {
            return Err(SavedScanError::NoVerdicts);
        }
        let mut coverage =
            shipping::Coverage { driver: saved.driver.map(Branch), ..Default::default() };
        for (gpu, word) in saved.verdicts {
            let oldest = saved.min_drivers.get(&gpu).copied().map(Branch);
            let gpu = capability(gpu)?;
            coverage.verdicts.insert(gpu, verdict(word)?);
            coverage.oldest_drivers.extend(oldest.map(|driver| (gpu, driver)));
        }
        let mut files: BTreeMap<_, IndexSet<_>> = BTreeMap::new();
        for SavedFile { path, bytes } in self.files {
            let targets = bytes.unwrap_or_default().into_keys();
            files.entry(innermost_name(&path).to_owned()).or_default().extend(targets);
        }
        Ok(Baseline { name: name.to_owned(), coverage, files })
    }
}

fn capability(word: String) -> Result<Capability, SavedScanError> {
    word.parse::<Gpu>().map(|gpu| gpu.capability).map_err(|_| SavedScanError::UnknownWord(word))
}

fn verdict(word: String) -> Result<Verdict, SavedScanError> {
    use Verdict::{Fails, Jit, Native, NoGpuCode, Partial, Unknown};
    let mut all = [NoGpuCode, Native, Jit, Unknown, Partial, Fails].into_iter();
    all.find(|verdict| verdict.word() == word).ok_or(SavedScanError::UnknownWord(word))
}
