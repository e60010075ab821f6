//! What `repair` did, or would do.

use cuready_diagnose::program::Verdict;
use cuready_diagnose::repair::ChangeKind;
use schemars::JsonSchema;
use serde::Serialize;

/// The repair of one target.
#[derive(Serialize, JsonSchema)]
pub struct Repair {
    /// As it was given.
    pub target: String,
    /// The GPU's target.
    pub gpu: String,
    /// The driver's branch; null where the newest for the GPU is assumed.
    pub driver: Option<u32>,
    /// The target's verdict.
    pub before: Verdict,
    /// The copy's verdict; null if the repair is refused.
    pub after: Option<Verdict>,
    /// The file that was written; null for a refusal or a dry run.
    pub output: Option<String>,
    /// Whether an assembler accepted every image whose code was changed.
    pub verified: bool,
    /// Empty if the target runs as it is, or the repair is refused.
    pub changes: Vec<RepairChange>,
}

/// The same change to some images of one file.
#[derive(Serialize, JsonSchema)]
#[schemars(rename = "Change")]
pub struct RepairChange {
    /// The file, where `!` steps into an archive.
    pub path: String,
    /// What kind of change it is.
    pub action: ChangeKind,
    /// How many images get it.
    pub images: u64,
    /// The image or its encoding before.
    pub from: String,
    /// The same after; null for what is removed.
    pub to: Option<String>,
    /// Whether an assembler accepted the result, or the code itself is as it was.
    pub verified: bool,
    /// That assembler.
    pub checked_by: Option<String>,
}
