//! `cuready fix`: the least change that makes a Python environment run.

mod apply;
mod imports;
mod project;

use std::path::{Path, PathBuf};

use cuready_apply::LockedProject;
use cuready_diagnose::chosen_gpu::ChosenGpus;
use cuready_diagnose::exit_status::Status;
use cuready_diagnose::find::{Goal, over_budget};
use cuready_diagnose::fix::{self, Faults, Mendable};
use cuready_diagnose::judge::Judge;
use cuready_diagnose::program::Verdict;
use cuready_finding::{Finding, Fix, Installer, Setup};
use cuready_index::{Index, Options};
use cuready_model::host::Task;
use cuready_model::snapshot_file::SnapshotFile;
use cuready_resolve::{Broken, Error as ResolveError, Plan, Resolver, Search, Uv, mend_with_conda};

use super::find::with_progress;
use crate::args::{FixArgs, FleetArgs, Format, HostArgs};
use crate::error::{Error, INSTALL_UV, Result};
use crate::output::{Exit, Output, formatted};
use crate::report::{Applied, Report, change_of};
use crate::{Installation, gather, text};

/// How many changes `--apply` tries, each after the last was undone.
const MAX_ATTEMPTS: usize = 3;

/// The command, and the environment that it is about.
struct Command<'a> {
    args: &'a FixArgs,
    installation: &'a Installation,
    /// The environment's folder.
    place: PathBuf,
}

/// The environment at one moment, as `check --env` judges it.
struct State {
    machine: SnapshotFile,
    /// `None` if no GPU answers and the user has named none.
    gpus: Option<ChosenGpus>,
    report: Report,
}

pub fn fix(args: &FixArgs, format: Format, installation: &Installation) -> Result<Output> {
    let environment = wanted(args).python(installation)?;
    let place = environment.location().ok_or(Error::NoEnvironment)?.to_owned();
    let command = Command { args, installation, place };
    let unfinished = apply::finish_earlier_change(&command)?;

    let mut state = command.judge()?;
    let (mut plan, mut doubts) = match unfinished {
        Some(finding) => (None, vec![finding]),
        None => command.plan(&state, &[]),
    };
    let project = LockedProject::of(&command.place, &std::env::current_dir().unwrap_or_default());
    let mut applied = args.apply.then_some(Applied::Nothing);
    let (mut planned, mut after) = (String::new(), None);
    let mut install = None;
    match (&mut plan, &project) {
        (Some(plan), None) if args.apply => {
            let outcome = command.apply(&state, plan, &doubts)?;
            (applied, doubts, after) = (Some(outcome.applied), outcome.findings, outcome.state);
            install = state.command_for(plan);
        }
        (Some(plan), None) => {
            (planned, install) = (command.describe(&state, plan), state.command_for(plan))
        }
        (Some(plan), Some(project)) => {
            let edit = project::edit(project, plan);
            (planned, install) = (command.describe(&state, plan), edit.command);
            doubts.push(edit.finding);
        }
        (None, _) => {}
    }
    let mended = plan.as_ref().map(|plan| state.mended_by(plan)).unwrap_or_default();
    let changes: Vec<_> = plan.iter().flat_map(|plan| &plan.changes).map(change_of).collect();
    state = after.unwrap_or(state);

    let is_pending = plan.is_some() && applied != Some(Applied::Kept);
    let State { machine, mut report, .. } = state;
    report.findings.extend(doubts);
    report.findings.sort_by_key(|finding| finding.severity);
    (report.changes, report.install, report.applied) = (Some(changes), Some(install), applied);
    let in_plan = if is_pending { &mended[..] } else { &[] };
    let can_apply = project.is_none() && cuready_apply::Environment::of(&command.place).is_ok();
    let stdout =
        formatted(&report, format, |report| text::fix(report, in_plan, planned, can_apply));
    let mut output = Output::of_targets(stdout, &report.findings, &machine.targets);
    // A fault that is only a warning is still wrong while its change has not been made.
    if is_pending && output.stderr.is_empty() {
        output.exit = Exit::Own(Status::FoundError);
    }
    Ok(output)
}

fn wanted(args: &FixArgs) -> gather::Wanted<'_> {
    let environment = Some(args.env.as_ref().and_then(Option::as_deref));
    gather::Wanted { environment, ..gather::Wanted::default() }
}

impl State {
    fn mendable(&self) -> Vec<Mendable<'_>> {
        fix::mendable(&self.report.findings, &self.machine.targets[0])
    }

    fn faults(&self) -> Faults {
        Faults::of(&self.report.findings, &self.machine.targets[0])
    }

    /// The findings that the plan is for. Those about a package that is beyond help keep their own fixes.
    fn mended_by(&self, plan: &Plan) -> Vec<Finding> {
        let is_mended = |fault: &Mendable| plan.mends.iter().any(|name| name == fault.package);
        self.mendable().into_iter().filter(is_mended).map(|fault| fault.finding.clone()).collect()
    }

    fn command_for(&self, plan: &Plan) -> Option<String> {
        let python = self.machine.stack.as_ref().and_then(|stack| stack.python.as_ref());
        let other_python = python.filter(|python| !python.is_active).map(|python| &*python.path);
        let setup = Setup::of(&self.machine.host.passive.place);
        Fix::of_steps("", plan.steps.clone(), &setup, other_python).command
    }
}

impl Command<'_> {
    /// Gathers the facts afresh, and judges them.
    fn judge(&self) -> Result<State> {
        let FleetArgs { gpus, driver } = &self.args.fleet;
        let is_named = !gpus.is_empty() || driver.is_some();
        let task = if is_named { Task::Identify } else { Task::Launch };
        let options = gather::options(&HostArgs::default(), task, Format::Text)?;
        let machine = gather::host_and_targets(&options, wanted(self.args), self.installation)?;
        let gpus =
            ChosenGpus::new(gpus.clone(), driver.clone(), || Some(machine.host.probe.clone()));
        let gpus = if is_named { Some(gpus?) } else { gpus.ok() };
        let report = report(&machine, gpus.as_ref().filter(|_| is_named));
        Ok(State { machine, gpus, report })
    }

    fn describe(&self, state: &State, plan: &Plan) -> String {
        let changes: Vec<_> = plan.changes.iter().map(change_of).collect();
        text::plan(&state.mended_by(plan), &changes, &self.place.to_string_lossy())
    }

    /// Carries out the plan. A wheel's metadata can promise more than it keeps, so after a change that
    /// did not help, `plan` becomes the next best one.
    fn apply(&self, state: &State, plan: &mut Plan, doubts: &[Finding]) -> Result<apply::Outcome> {
        let (mut shown, mut in_vain) = (text::findings(doubts), Vec::new());
        let mut attempts = 1;
        loop {
            let outcome = apply::change(
                self,
                plan,
                &text::blocks([shown, self.describe(state, plan)]),
                state,
            )?;
            in_vain.extend(outcome.in_vain.iter().cloned());
            let may_go_on = !outcome.in_vain.is_empty() && attempts < MAX_ATTEMPTS;
            let next = may_go_on.then(|| self.plan(state, &in_vain).0).flatten();
            let Some(next) = next.filter(|next| next.changes != plan.changes) else {
                return Ok(outcome);
            };
            (shown, *plan, attempts) = (text::findings(&outcome.findings), next, attempts + 1);
        }
    }

    /// The plan, and what to beware of in it. Where uv cannot work one out, the findings' own fixes serve.
    fn plan(
        &self,
        state: &State,
        in_vain: &[cuready_resolve::Change],
    ) -> (Option<Plan>, Vec<Finding>) {
        let (faults, inventory) = (state.mendable(), &state.machine.targets[0]);
        let (Some(gpus), Some(stack), false) =
            (&state.gpus, &state.machine.stack, faults.is_empty())
        else {
            return (None, Vec::new());
        };
        let broken = Broken { inventory, stack, faults: &faults, in_vain };
        let installer_of = |fault: &Mendable| {
            let package = inventory.distributions.iter().find(|own| own.name == fault.package)?;
            Installer::named(inventory.metadata_of(package)?.installer.as_deref()?)
        };
        let installers = || faults.iter().filter_map(installer_of);
        let conda = installers().find(|installer| *installer == Installer::Conda);
        let python_installer = conda.or(installers().next()).unwrap_or_default();
        let goal = Goal::new(gpus, None, Setup { python_installer, ..Setup::default() });
        let why = match self.resolve(broken, &goal) {
            Ok(planned) => return planned,
            Err(ResolveError::OverBudget) => {
                return (None, vec![over_budget(self.args.budget.as_u64())]);
            }
            Err(ResolveError::NoUv) => format!("that takes uv; {INSTALL_UV}"),
            Err(error) => error.to_string(),
        };
        (Plan::of_fixes(broken), vec![fix::not_resolved(&why)])
    }

    fn resolve(
        &self,
        broken: Broken,
        goal: &Goal,
    ) -> std::result::Result<(Option<Plan>, Vec<Finding>), ResolveError> {
        let python = broken.stack.python.as_ref();
        let options = Options {
            python: python.and_then(|python| python.version.as_ref()?.parse().ok()),
            prefix: Some(self.place.clone()),
            budget: Some(self.args.budget.as_u64()),
            uses_table: true,
            reads_local_wheels: true,
            ..Options::default()
        };
        let index = Index::new(options).map_err(ResolveError::Settings)?;
        if goal.setup.python_installer == Installer::Conda {
            return with_progress(&index, || mend_with_conda(broken, goal, &index));
        }
        let resolver = Resolver::new(
            self.uv()?,
            &index,
            python.map(|python| Path::new(&python.path).to_owned()),
        )?;
        with_progress(&index, || Search::new(resolver, false).mend(broken, goal))
    }

    fn uv(&self) -> std::result::Result<Uv, ResolveError> {
        self.installation.uv().or_else(|_| Uv::find([self.place.join(cuready_os::python::SCRIPTS)]))
    }
}

/// The findings about the environment, on the host's GPUs or else on those that are `named`.
fn report(machine: &SnapshotFile, named: Option<&ChosenGpus>) -> Report {
    let judge = named.into_iter().fold(Judge::of_host(machine), Judge::as_if_with);
    let answer = judge.answer();
    let mut report =
        Report::of_findings(answer.findings).with_problems(&machine.targets[0].problems);
    let with_code =
        answer.verdicts.into_iter().filter(|(_, verdict)| *verdict != Verdict::NoGpuCode);
    report.verdicts = with_code.map(|(gpu, verdict)| (gpu.to_string(), verdict)).collect();
    report
}
