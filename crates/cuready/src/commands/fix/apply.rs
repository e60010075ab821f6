//! `cuready fix --apply`: asking, changing the environment, and undoing a change that did not help.

use std::io::{self, IsTerminal};
use std::path::PathBuf;

use cuready_apply::{Environment, Interruption, Restored, Transaction};
use cuready_finding::{Action, Cause, Finding, Scope, Setup, Severity};
use cuready_resolve::{Change, Plan};

use super::imports::WorkingImports;
use super::{Command, State};
use crate::error::Result;
use crate::output::print_error;
use crate::report::Applied;
use crate::text;

/// How many files a finding names.
const MAX_NAMED: usize = 6;

/// What became of a plan.
pub struct Outcome {
    pub applied: Applied,
    /// The environment after a change that was kept.
    pub state: Option<State>,
    pub findings: Vec<Finding>,
    /// The changes after which their own package was faulty, so that another version may do.
    pub in_vain: Vec<Change>,
}

fn finding(summary: impl Into<String>) -> Finding {
    Finding::new(Cause::Unknown, summary).scope(Scope::Environment)
}

/// Asks on standard error, since standard output may be JSON. No answer means no.
fn agrees(command: &Command, question: &str) -> bool {
    if command.args.yes {
        return true;
    }
    print_error(&format!("{} [y/N] ", text::escaped(question)));
    let mut answer = String::new();
    let has_answer = io::stdin().read_line(&mut answer).is_ok_and(|count| count > 0);
    if !has_answer || !io::stdin().is_terminal() {
        print_error(if has_answer { "\n" } else { "\nthere was no answer; --yes gives one\n" });
    }
    matches!(answer.trim().to_lowercase().as_str(), "y" | "yes")
}

/// Deals with a change that was killed, or that is still going on. Returns the finding if one is left.
pub fn finish_earlier_change(command: &Command) -> Result<Option<Finding>> {
    let place = command.place.to_string_lossy();
    let environment = match Environment::of(&command.place) {
        Ok(environment) => environment,
        Err(refusal) if command.args.apply => return Err(refusal.into()),
        Err(_) => return Ok(None),
    };
    let earlier = match environment.interrupted()? {
        None => return Ok(None),
        Some(Interruption::InProgress) => {
            let prefix = environment.prefix().to_owned();
            return Err(cuready_apply::Error::InProgress { prefix }.into());
        }
        Some(Interruption::LeftBehind(earlier)) => earlier,
    };
    let summary = format!("an earlier change to {place} was interrupted");
    if command.args.apply {
        if agrees(command, &format!("{summary}. Restore what was installed before it?")) {
            let left = leftovers(&earlier.restore()?);
            let done = format!("{}, and has been undone\n\n", text::escaped(&summary));
            print_error(&text::blocks([text::findings(&left), done]));
            return Ok(None);
        }
        if agrees(command, "Keep the environment as it is now, and delete the saved copy?") {
            earlier.discard()?;
            return Ok(None);
        }
    }
    let restore = Action::cuready(["fix", "--env", &place, "--apply"]);
    let finding = finding(summary).evidence(["what was installed before it is saved"]);
    Ok(Some(finding.action("Restore that", restore, &Setup::default())))
}

/// Shows the plan, asks, and carries it out. The change is kept only if it has helped.
pub fn change(command: &Command, plan: &Plan, shown: &str, before: &State) -> Result<Outcome> {
    let uv = command.uv().ok().map(|uv| uv.program().to_owned());
    let environment = Environment::of(&command.place)?.with_fallback_uv(uv);
    print_error(&format!("{shown}\n"));
    if !agrees(command, "Make this change?") {
        return Ok(Outcome {
            applied: Applied::Nothing,
            state: None,
            findings: Vec::new(),
            in_vain: Vec::new(),
        });
    }
    let imports = WorkingImports::before(plan, before);
    let mut transaction = environment.begin()?;
    let mut in_vain = Vec::new();
    let why = match try_steps(command, &mut transaction, &plan.exact_steps, imports) {
        Ok((_, failing)) if !failing.is_empty() => {
            finding("the change broke what worked, and was undone")
                .evidence(failing.iter().map(|sentence| format!("after it, {sentence}")))
        }
        Ok((after, _)) if after.faults().are_fewer_than(&before.faults()) => {
            transaction.keep()?;
            return Ok(Outcome {
                in_vain: Vec::new(),
                applied: Applied::Kept,
                state: Some(after),
                findings: Vec::new(),
            });
        }
        Ok((after, _)) => {
            let faults = after.mendable();
            let is_faulty = |change: &&Change| {
                change.from != change.to && faults.iter().any(|fault| fault.package == change.name)
            };
            in_vain.extend(plan.changes.iter().filter(is_faulty).cloned());
            let left = after.report.findings.iter().filter(|own| own.severity != Severity::Note);
            finding("the change did not help, and was undone")
                .evidence(left.map(|own| format!("after it, {}", own.summary)))
        }
        Err(error) => finding("the change could not be made").evidence([error.to_string()]),
    };
    let left = leftovers(&transaction.restore()?);
    Ok(Outcome {
        applied: Applied::Restored,
        state: None,
        findings: [vec![why], left].concat(),
        in_vain,
    })
}

/// Returns the environment after the steps, and the imports that they have broken.
fn try_steps(
    command: &Command,
    transaction: &mut Transaction,
    steps: &[Action],
    imports: Option<WorkingImports>,
) -> Result<(State, Vec<String>)> {
    steps.iter().try_for_each(|step| transaction.run(step))?;
    let after = command.judge()?;
    let failing = imports.map(|imports| imports.now_failing()).unwrap_or_default();
    transaction.check_signals()?;
    Ok((after, failing))
}

/// What the user must know of a restore that could not simply undo everything.
fn leftovers(Restored { set_aside, not_restored, not_removed }: &Restored) -> Vec<Finding> {
    let listing = |files: &[PathBuf], what: &str| {
        let names = files.iter().take(MAX_NAMED).map(|file| file.display().to_string());
        let count = text::counted(files.len() as u64, "file", "files");
        (!files.is_empty()).then(|| finding(format!("{count} could not be {what}")).evidence(names))
    };
    let aside = set_aside.as_ref().map(|folder| {
        let summary =
            format!("the files that were in the way of the restore are in {}", folder.display());
        finding(summary)
            .severity(Severity::Warning)
            .advice("Delete that folder if it holds no work of yours")
    });
    let lost =
        listing(not_restored, "restored").map(|lost| lost.advice("Install their packages again"));
    [lost, listing(not_removed, "removed"), aside].into_iter().flatten().collect()
}
