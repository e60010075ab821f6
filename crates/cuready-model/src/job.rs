//! The jobs that `check --prove` and `fix --apply` run, and how they end. A snapshot holds none of this.

use std::sync::Arc;

use crate::inventory::Package;

/// A Python script to run for a package.
#[derive(Clone, Debug)]
pub struct PlannedJob {
    /// What it tries, such as `torch.compile`.
    pub name: String,
    /// The package that it tries.
    pub package: Arc<Package>,
    /// The script.
    pub source: &'static str,
    /// The script's arguments.
    pub arguments: Vec<String>,
}

/// What a job did.
#[derive(Clone, Debug)]
pub struct JobResult {
    /// How it ended.
    pub ending: Ending,
    /// The end of what it printed, on both outputs.
    pub output: String,
    /// How long it ran.
    pub seconds: f64,
}

/// How a job ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// With this status.
    Exit(i32),
    /// By this signal.
    Signal(i32),
    /// It had not ended by the deadline.
    Late,
}
