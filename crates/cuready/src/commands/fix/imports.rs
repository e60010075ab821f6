//! Whether the frameworks that a change replaces can still be imported. An old release often needs
//! something that it does not declare, and only Python shows that.

use std::time::{Duration, Instant};

use cuready_catalogue::frameworks::{Framework, TORCH};
use cuready_model::inventory::Package;
use cuready_model::job::{Ending, JobResult, PlannedJob};
use cuready_resolve::Plan;
use cuready_stack::jobs;

use super::State;

const IMPORT: &str = "import sys; __import__(sys.argv[1])";
/// An import that takes longer counts neither for the change nor against it.
const TIME_LIMIT: Duration = Duration::from_secs(60);

/// The imports that work before a change.
pub struct WorkingImports<'a> {
    python: &'a str,
    jobs: Vec<PlannedJob>,
}

impl<'a> WorkingImports<'a> {
    /// Imports each framework or companion of PyTorch that the plan changes. `None` without a Python.
    pub fn before(plan: &Plan, state: &'a State) -> Option<Self> {
        let python = &state.machine.stack.as_ref()?.python.as_ref()?.path;
        let changed = (state.machine.targets[0].distributions.iter())
            .filter(|package| plan.changes.iter().any(|change| change.name == package.name));
        let mut jobs: Vec<_> = changed
            .filter_map(|package| {
                let name = module_of(package)?.to_owned();
                let (package, arguments) = (package.clone(), vec![name.clone()]);
                Some(PlannedJob { name, package, source: IMPORT, arguments })
            })
            .collect();
        jobs.dedup_by(|one, other| one.name == other.name);
        let all = Self { python, jobs };
        let working = all.run().filter(|(_, result)| result.ending == Ending::Exit(0));
        Some(Self { python, jobs: working.map(|(job, _)| job.clone()).collect() })
    }

    /// A sentence for each of them that fails now.
    pub fn now_failing(&self) -> Vec<String> {
        let failing = self
            .run()
            .filter(|(_, result)| !matches!(result.ending, Ending::Exit(0) | Ending::Late));
        let sentence = |(job, result): (&PlannedJob, JobResult)| {
            let error = result.output.trim().lines().next_back().unwrap_or("it crashes");
            format!("`import {}` fails: {error}", job.name)
        };
        failing.map(sentence).collect()
    }

    /// Nothing is known of any import if Python does not start.
    fn run(&self) -> impl Iterator<Item = (&PlannedJob, JobResult)> {
        let deadline = Instant::now() + TIME_LIMIT;
        let results = jobs::run(self.python, &self.jobs, jobs::usual_width(), deadline);
        self.jobs.iter().zip(results.unwrap_or_default())
    }
}

fn module_of(package: &Package) -> Option<&str> {
    let companion = TORCH.companions.iter().copied().find(|name| *name == package.name);
    companion.or(Framework::of_distribution(&package.name).map(|framework| framework.module))
}
