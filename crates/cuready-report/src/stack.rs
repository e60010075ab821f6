//! The Python environment that `check` judged.

use cuready_diagnose::proof::{Outcome, Trial, plan};
use cuready_model::stack::{self as model, Role};
use schemars::JsonSchema;
use serde::Serialize;

/// The Python packages that were judged together.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Stack {
    /// The environment's interpreter.
    pub python: Option<String>,
    /// The packages that use the GPU, or were asked for.
    pub packages: Vec<StackPackage>,
    /// The jobs that were run; left out without `--prove`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub jobs: Option<Vec<Job>>,
    /// Whether `--prove` would have a job to run.
    #[serde(skip)]
    pub has_jobs: bool,
    /// Whether the whole environment was asked about.
    #[serde(skip)]
    pub is_whole: bool,
}

/// One package of the environment.
#[derive(Clone, Serialize, JsonSchema)]
pub struct StackPackage {
    /// Its normalised name.
    pub name: String,
    /// Its version.
    pub version: Option<String>,
}

/// One job of `check --prove`.
#[derive(Clone, Serialize, JsonSchema)]
pub struct Job {
    /// What it tries.
    pub name: String,
    /// The package that it tries.
    package: String,
    /// How it went.
    pub outcome: Outcome,
    /// How long it ran.
    pub seconds: f64,
    /// Why it was skipped.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

impl Stack {
    pub fn of(stack: &model::Stack, trials: Option<&Vec<Trial>>) -> Self {
        let packages = stack.members.iter().map(|member| StackPackage {
            name: member.package.name.clone(),
            version: member.package.version.clone(),
        });
        Self {
            python: stack.python.as_ref().map(|python| python.path.clone()),
            packages: packages.collect(),
            jobs: trials.map(|trials| trials.iter().map(Job::of).collect()),
            has_jobs: !plan(stack).is_empty(),
            is_whole: stack.members.iter().any(|member| member.role == Role::Listed),
        }
    }
}

impl Job {
    fn of(trial: &Trial) -> Self {
        Self {
            name: trial.job.name.clone(),
            package: trial.job.package.name.clone(),
            outcome: trial.outcome(),
            seconds: (trial.result.seconds * 100.0).round() / 100.0,
            reason: trial.last_lines(1).pop().filter(|_| trial.outcome() == Outcome::Skipped),
        }
    }
}
