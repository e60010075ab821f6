//! The file that `cuready snapshot` writes. A file from one release must open in every later one.

use cuready_arch::Capability;
use serde::{Deserialize, Serialize};

use crate::host::Snapshot;
use crate::inventory::Inventory;
use crate::stack::Stack;

/// In a redacted file each private word is replaced by this prefix and some letters, as in `anon_b`.
/// It has no digits, which rules would read as a GPU or a toolkit, and is in lower case like a package's name.
pub const STAND_IN: &str = "anon_";

/// The format's version. It goes up only for a change that an older release would misread, which a
/// new field is not.
const FORMAT: u64 = 1;
/// The most bytes to read. A snapshot of a whole environment of frameworks takes 1 MB.
pub const MAX_LEN: u64 = 256 << 20;
/// Longer than any real list of GPUs or log lines. Some rules compare every pair in a list.
const MAX_LIST_LEN: usize = 4096;
const MAX_CONTAINERS: u64 = 1 << 32;

/// The facts about a host and about the targets that were scanned on it.
#[derive(Serialize, Deserialize)]
pub struct SnapshotFile {
    format: u64,
    /// The release of cuready that wrote the file.
    cuready: String,
    /// Whether private names have been replaced.
    pub redacted: bool,
    /// The host.
    pub host: Snapshot,
    /// The targets, in the order of the command line.
    pub targets: Vec<Inventory>,
    /// The repairs that would work. They are stored because trying one needs the target's files.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub repairs: Vec<RepairTrial>,
    /// The Python environment, if a target is an installed package or the whole environment.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stack: Option<Stack>,
}

/// A dry run of `cuready repair` that succeeded.
#[derive(Serialize, Deserialize)]
pub struct RepairTrial {
    /// The target's index among the targets.
    pub target: usize,
    /// The GPU that the repair was for.
    pub gpu: Capability,
    /// The paths of the files to repair.
    pub files: Vec<String>,
}

/// Why a text cannot be read as a snapshot file.
#[derive(Debug, thiserror::Error)]
pub enum ParseError {
    /// The text ends in the middle of the JSON.
    #[error("truncated or empty, so it cannot be read as a snapshot")]
    Truncated,
    /// The text is not a JSON object.
    #[error("this is not a snapshot, since it cannot be read as one JSON object: {0}")]
    NotJson(serde_json::Error),
    /// The text is JSON of another kind, such as the output of `cuready check --json`.
    #[error("this is not a snapshot, but some other JSON")]
    OtherJson,
    /// The file has a format that this release does not know.
    #[error("this snapshot has format {0}, which is newer than this cuready can read")]
    NewerFormat(u64),
    /// A field is missing or has the wrong type.
    #[error("this snapshot is damaged: {0}")]
    Damaged(serde_json::Error),
    /// A list or a count is out of all proportion.
    #[error("this snapshot is damaged: it holds counts that no real machine has")]
    Implausible,
}

impl SnapshotFile {
    /// A file of the current format that is not redacted.
    pub fn new(host: Snapshot, targets: Vec<Inventory>) -> Self {
        let cuready = env!("CARGO_PKG_VERSION").to_owned();
        let repairs = Vec::new();
        Self { format: FORMAT, cuready, redacted: false, host, targets, repairs, stack: None }
    }

    /// Reads a file's text.
    pub fn parse(text: &str) -> Result<Self, ParseError> {
        #[derive(Deserialize)]
        struct Header {
            format: Option<u64>,
        }
        let file = serde_json::from_str::<Self>(text);
        let format = match &file {
            Ok(file) => Some(file.format),
            Err(_) => match serde_json::from_str::<Header>(text) {
                Ok(header) => header.format,
                Err(error) if error.is_eof() => return Err(ParseError::Truncated),
                Err(error) => return Err(ParseError::NotJson(error)),
            },
        };
        match format {
            None | Some(0) => Err(ParseError::OtherJson),
            Some(FORMAT) => {
                let file = file.map_err(ParseError::Damaged)?;
                file.is_plausible().then_some(file).ok_or(ParseError::Implausible)
            }
            Some(newer) => Err(ParseError::NewerFormat(newer)),
        }
    }

    fn is_plausible(&self) -> bool {
        let Snapshot { passive, probe, nvml, kernel_log, .. } = &self.host;
        let lens = [passive.cards().len(), probe.gpus.len(), nvml.gpus.len(), kernel_log.len()];
        let binaries = self.targets.iter().flat_map(|target| &target.binaries);
        let mut groups =
            binaries.flat_map(|binary| binary.code.all().chain(&binary.code.link_inputs));
        lens.iter().chain([&self.repairs.len()]).all(|len| *len <= MAX_LIST_LEN)
            && groups.all(|group| (1..MAX_CONTAINERS).contains(&group.count))
    }
}
