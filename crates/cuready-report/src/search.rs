//! Releases on a package index.

use cuready_diagnose::find::{self, ReleaseSearch, ReleaseState};
use cuready_diagnose::program::Verdict;
use cuready_finding::Finding;
use schemars::JsonSchema;
use serde::Serialize;

/// The wheel that was chosen of one release.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Wheel {
    /// The release's version.
    pub version: String,
    /// The file name of the wheel, or of the conda package.
    pub wheel: String,
    /// The reason, which can be empty, if it is yanked.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub yanked: Option<String>,
}

/// The newest release that runs.
#[derive(Serialize, JsonSchema)]
pub struct Release {
    /// Its version.
    pub version: String,
    /// Its wheel's file name.
    pub wheel: String,
    /// The shell command that installs it.
    pub install: String,
    /// `unknown` where it also compiles kernels at run time, with a compiler that it does not bring,
    /// and `partial` where a lesser part of its kernels will fail.
    pub verdict: Verdict,
}

/// A search through a package's releases.
#[derive(Serialize, JsonSchema)]
pub struct Search {
    /// The package's normalised name.
    pub package: String,
    /// The Python and the system that wheels were chosen for.
    pub platform: String,
    /// The GPU's target.
    pub gpu: String,
    /// The driver's branch; null where the newest for the GPU is assumed.
    pub driver: Option<u32>,
    /// False if the budget or a release that could not be read left the answer open.
    pub complete: bool,
    /// The bytes of wheels that were downloaded.
    pub downloaded: u64,
    /// The bytes that were allowed.
    pub budget: u64,
    /// Every release, the newest first.
    pub releases: Vec<Candidate>,
}

/// One release in a search.
#[derive(Serialize, JsonSchema)]
pub struct Candidate {
    /// Its version.
    pub version: String,
    /// Whether it was scanned, or why not.
    pub status: Status,
    /// Its verdict, if it was scanned.
    pub verdict: Option<Verdict>,
    /// What keeps it from running, if it was scanned and does not.
    pub finding: Option<Finding>,
}

/// What a search did with a release.
#[derive(Clone, Copy, PartialEq, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Status {
    /// Its wheel was scanned.
    Scanned,
    /// The search skipped it.
    NotScanned,
    /// Its wheel is yanked.
    Yanked,
    /// It has no wheel for this Python and system.
    NoWheel,
    /// Its wheel could not be fetched or read.
    Unreadable,
}

impl Search {
    pub fn of(search: &ReleaseSearch, complete: bool, downloaded: u64) -> Self {
        Self {
            package: search.package.to_owned(),
            platform: search.platform.clone(),
            gpu: search.goal.gpus.gpus[0].capability.to_string(),
            driver: search.goal.gpus.driver.as_ref().map(|driver| driver.branch().0),
            complete,
            downloaded,
            budget: search.budget,
            releases: search.releases.iter().map(Candidate::of).collect(),
        }
    }
}

impl Candidate {
    fn of(release: &find::Release) -> Self {
        let judged = release.state.judged();
        let failed = judged.filter(|judged| judged.failure.is_some());
        Self {
            version: release.version.clone(),
            status: match release.state {
                ReleaseState::Scanned(_) => Status::Scanned,
                ReleaseState::NotScanned => Status::NotScanned,
                ReleaseState::Yanked => Status::Yanked,
                ReleaseState::NoWheel => Status::NoWheel,
                ReleaseState::Unreadable(_) => Status::Unreadable,
            },
            verdict: judged.map(|judged| judged.verdict),
            finding: failed.and_then(|judged| judged.findings.first().cloned()),
        }
    }
}
