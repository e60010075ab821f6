//! The JSON output. These types are a contract: add fields, and never rename or remove one.
//!
//! It opens no file, so the web page builds the same report as the command.

// Each doc comment is a description in the schema, where a constructor has no place.
#![allow(missing_docs)]

mod chosen;
pub mod deep;
mod device;
mod file;
mod host;
mod log;
mod packages;
mod repair;
mod search;
mod shipping;
mod stack;
mod which;

use std::collections::BTreeMap;

use cuready_arch::Capability;
use cuready_diagnose::compare::Group;
use cuready_diagnose::explain::Page;
use cuready_diagnose::judge::Judge;
use cuready_diagnose::program::{Answer, Verdict};
use cuready_finding::Finding;
use cuready_model::host::Snapshot;
use cuready_model::inventory::Problem;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

pub use self::chosen::{Chosen, Image};
pub use self::device::{Device, PROPERTIES, Unit, Value};
use self::file::File;
pub use self::host::{Gpu, Host, Kernel};
pub use self::log::{Command, Log};
pub use self::packages::{Applied, Change, Package};
pub use self::repair::{Repair, RepairChange};
pub use self::search::{Candidate, Release, Search, Status, Wheel};
use self::shipping::Shipping;
pub use self::shipping::{SavedScan, SavedScanError, ScanExtras};
pub use self::stack::{Job, Stack};
pub use self::which::{Library, Other, Subject};

/// What cuready prints with `--json`.
#[derive(Default, Serialize, JsonSchema)]
pub struct Report {
    /// The version of this format. Adding fields does not change it.
    schema: u32,
    /// What is wrong, the root cause first.
    pub findings: Vec<Finding>,
    /// The files that hold GPU code.
    files: Vec<File>,
    /// All targets together, by GPU. Empty if `errors` is not.
    pub verdicts: IndexMap<String, Verdict>,
    /// Each target by itself.
    pub targets: Vec<Target>,
    /// The files that could not be read in full. The exit status is 2 if there are any.
    pub errors: Vec<ReadError>,
    /// The driver and the GPUs, if they were looked at.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<Host>,
    /// The Python environment, if a target is one of its packages or all of it (`check`).
    #[serde(skip_serializing_if = "Option::is_none")]
    stack: Option<Stack>,
    /// Each GPU's properties (`devices`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub devices: Option<Vec<Device>>,
    /// The libraries of each thing that was asked about (`which`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub which: Option<Vec<Subject>>,
    /// The file that was written (`snapshot`).
    #[serde(skip_serializing_if = "Option::is_none")]
    snapshot: Option<String>,
    /// The snapshots that are alike, the largest group first (`diff`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub groups: Option<Vec<Group>>,
    /// The logs that were read (`explain` and `run`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub logs: Option<Vec<Log>>,
    /// The pages that were asked for (`explain`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub pages: Option<Vec<Page>>,
    /// The command that was run (`run`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub run: Option<Command>,
    /// What was changed, or would be (`repair`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub repair: Option<Repair>,
    /// The newest release that runs; null if none was found (`find`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub release: Option<Option<Release>>,
    /// How that release was looked for (`find`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub search: Option<Search>,
    /// The newest set of packages that runs; empty if none was found (`find`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub packages: Option<Vec<Package>>,
    /// The least change that makes the environment run (`fix`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub changes: Option<Vec<Change>>,
    /// The shell command that installs that set or makes that change; null if there is none (`find` and `fix`).
    #[serde(skip_serializing_if = "Option::is_none")]
    pub install: Option<Option<String>>,
    /// What became of that change (`fix --apply`). The findings are those after it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub applied: Option<Applied>,
    #[serde(flatten)]
    shipping: Shipping,
}

/// One TARGET of the command line.
#[derive(Serialize, JsonSchema)]
pub struct Target {
    /// As it was given, but for an address's credentials and query.
    pub target: String,
    /// What was chosen for `pypi:NAME` or `conda:NAME`.
    #[serde(skip_serializing_if = "Option::is_none")]
    release: Option<Wheel>,
    /// What was chosen for `docker://REF`.
    #[serde(skip_serializing_if = "Option::is_none")]
    image: Option<Image>,
    /// Its verdict, by GPU. Empty if some of it could not be read.
    pub verdicts: IndexMap<String, Verdict>,
    /// The oldest driver branch under which it runs on some GPU, if its code sets one.
    min_driver: Option<u32>,
    /// The oldest driver branch that keeps its verdict, for each GPU that it runs on.
    min_drivers: IndexMap<String, u32>,
}

/// A file that is unreadable, truncated, damaged or past a limit.
#[derive(Serialize, JsonSchema)]
pub struct ReadError {
    /// Its path, where `!` steps into an archive.
    pub path: String,
    /// Where in the file the fault is.
    offset: Option<u64>,
    /// What is wrong.
    pub message: String,
}

impl ReadError {
    fn of(Problem { path, offset, message, .. }: &Problem) -> Self {
        Self { path: path.clone(), offset: *offset, message: message.clone() }
    }
}

pub fn by_gpu<T>(values: impl IntoIterator<Item = (Capability, T)>) -> IndexMap<String, T> {
    values.into_iter().map(|(gpu, value)| (gpu.to_string(), value)).collect()
}

impl Report {
    pub fn of_findings(findings: Vec<Finding>) -> Self {
        Self { schema: 1, findings, ..Self::default() }
    }

    pub fn of_targets(judge: &Judge, answer: &Answer) -> Self {
        let (inventories, question) = (judge.targets, &judge.question());
        let binaries = inventories.iter().flat_map(|inventory| &inventory.binaries);
        let problems = inventories.iter().flat_map(|inventory| &inventory.problems);
        let targets = inventories.iter().zip(&answer.targets).zip(judge.programs.oldest_drivers());
        let targets = targets.map(|((inventory, assessments), oldest)| Target {
            target: inventory.target.clone(),
            release: None,
            image: None,
            verdicts: by_gpu(
                assessments.iter().filter_map(|(gpu, on_gpu)| Some((*gpu, on_gpu.verdict?))),
            ),
            min_driver: oldest.map(|branch| branch.0),
            min_drivers: by_gpu(
                assessments.iter().filter_map(|(gpu, on_gpu)| Some((*gpu, on_gpu.driver?.0))),
            ),
        });
        Self {
            files: binaries
                .filter(|binary| !binary.code.is_empty())
                .map(|binary| File::of(binary, question))
                .collect(),
            verdicts: by_gpu(answer.verdicts.clone()),
            targets: targets.collect(),
            errors: problems.map(ReadError::of).collect(),
            ..Self::of_findings(answer.findings.clone())
        }
    }

    /// The report of `scan`, which also says how every known GPU is served.
    pub fn of_scan(judge: &Judge, answer: &Answer, extras: ScanExtras) -> Self {
        Self { shipping: Shipping::new(judge, extras), ..Self::of_targets(judge, answer) }
    }

    pub fn of_devices(snapshot: &Snapshot, findings: Vec<Finding>) -> Self {
        Self {
            devices: Some(Device::all(snapshot)),
            ..Self::of_findings(findings).with_host(snapshot)
        }
    }

    pub fn of_libraries(subjects: Vec<Subject>, findings: Vec<Finding>) -> Self {
        Self { which: Some(subjects), ..Self::of_findings(findings) }
    }

    pub fn of_snapshot(path: &str) -> Self {
        Self { snapshot: Some(path.to_owned()), ..Self::of_findings(Vec::new()) }
    }

    pub fn of_groups(groups: Vec<Group>) -> Self {
        Self { groups: Some(groups), ..Self::of_findings(Vec::new()) }
    }

    pub fn of_logs(logs: &[cuready_log::Log], findings: Vec<Finding>) -> Self {
        let error = |log: &cuready_log::Log| {
            Some(ReadError { path: log.name.clone(), offset: None, message: log.damage.clone()? })
        };
        Self {
            logs: Some(logs.iter().map(Log::of).collect()),
            errors: logs.iter().filter_map(error).collect(),
            ..Self::of_findings(findings)
        }
    }

    pub fn of_pages(pages: Vec<Page>) -> Self {
        Self { pages: Some(pages), ..Self::of_findings(Vec::new()) }
    }

    pub fn of_repair(repair: Option<Repair>, findings: Vec<Finding>) -> Self {
        Self { repair, ..Self::of_findings(findings) }
    }

    pub fn with_search(self, search: Search, release: Option<Release>) -> Self {
        Self { search: Some(search), release: Some(release), ..self }
    }

    pub fn with_set(
        self,
        packages: Vec<Package>,
        verdicts: &BTreeMap<Capability, Verdict>,
        install: Option<String>,
    ) -> Self {
        Self {
            packages: Some(packages),
            verdicts: by_gpu(verdicts.clone()),
            install: Some(install),
            ..self
        }
    }

    pub fn without_set(self) -> Self {
        self.with_set(Vec::new(), &BTreeMap::new(), None)
    }

    pub fn with_problems(self, problems: &[Problem]) -> Self {
        Self { errors: problems.iter().map(ReadError::of).collect(), ..self }
    }

    pub fn with_wheels(mut self, chosen: &IndexMap<String, Chosen>) -> Self {
        for target in &mut self.targets {
            match chosen.get(&target.target).cloned() {
                Some(Chosen::File(file)) => target.release = Some(file),
                Some(Chosen::Image(image)) => target.image = Some(image),
                None => {}
            }
        }
        self
    }

    pub fn with_stack(self, stack: Option<Stack>) -> Self {
        Self { stack, ..self }
    }

    pub fn with_host(self, snapshot: &Snapshot) -> Self {
        Self { host: Some(Host::of(snapshot)), ..self }
    }
}

/// Pretty JSON in which even the control characters that JSON allows are escaped.
pub fn to_json(value: &impl Serialize) -> String {
    let json = serde_json::to_string_pretty(value).expect("every key is a string");
    let mut safe = String::with_capacity(json.len() + 1);
    for c in json.chars().chain(['\n']) {
        match c != '\n' && cuready_finding::is_unsafe(c) {
            true => safe.push_str(&format!("\\u{:04x}", u32::from(c))),
            false => safe.push(c),
        }
    }
    safe
}
