//! When to suggest `cuready repair`.
//!
//! The command is suggested only after a dry run of it has succeeded. A dry run reads files, so it
//! is up to the caller. This module chooses what to try, and turns each success into a fix.

use std::collections::{BTreeMap, BTreeSet};

use cuready_arch::{Capability, Gpu};
use cuready_finding::{Action, Finding, Fix, Severity};
use cuready_model::inventory::Inventory;
use cuready_model::snapshot_file::RepairTrial;
use cuready_model::target::{Medium, Origin};
use schemars::JsonSchema;
use serde::Serialize;

use crate::judge::Judge;
use crate::program::{Answer, Assessment, Question, Standing, Verdict};

/// With more failing files than this, repairing each by hand is not worth suggesting.
const MAX_FILES: usize = 4;

/// A kind of change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
// The name under which the JSON schema was released.
#[schemars(rename = "Action")]
pub enum ChangeKind {
    /// PTX gets a lower `.target`.
    Retarget,
    /// PTX gets an older `.version`.
    LowerIsa,
    /// Machine code is made from PTX.
    Compile,
    /// The same code is stored in another way.
    Reencode,
    /// An image that the driver would prefer, and cannot load, is taken out.
    Remove,
}

/// A repair that is worth a dry run.
pub struct RepairCandidate<'a> {
    /// The target's index among the targets.
    pub target: usize,
    /// The GPU on which the target fails.
    pub gpu: &'a Gpu,
    /// The inventory of each file to repair. The target runs only if all of them can be repaired.
    pub files: Vec<Inventory>,
}

/// The repairs to try, by target and then by GPU.
///
/// `file_on_disk` is given the path of a library. It returns the file that holds the library,
/// such as `app.whl` for `app.whl!app/libk.so`, or `None` if there is no such file.
pub fn candidates<'a>(
    judge: &'a Judge,
    answer: &Answer,
    file_on_disk: impl Fn(&str) -> Option<String>,
) -> Vec<RepairCandidate<'a>> {
    let gpus: BTreeMap<_, _> =
        judge.question().gpus.iter().map(|gpu| (gpu.capability, gpu)).collect();
    let mut candidates = Vec::new();
    for (target, (inventory, on_gpus)) in judge.targets.iter().zip(&answer.targets).enumerate() {
        // What came from a pipe or a server cannot be opened again, though its name is like a file's.
        if inventory.origin.medium != Medium::Disk {
            continue;
        }
        for (gpu, assessment) in on_gpus {
            // A repair cannot change the code that a package compiles at run time.
            if assessment.verdict < Some(Verdict::Partial)
                || assessment.compilations().any(|(_, verdict)| verdict >= Verdict::Partial)
            {
                continue;
            }
            let paths: Option<BTreeSet<_>> =
                failing_libraries(assessment).map(&file_on_disk).collect();
            if let Some(paths) = paths.filter(|paths| (1..=MAX_FILES).contains(&paths.len())) {
                let files = paths.into_iter().map(|path| only_file(inventory, path)).collect();
                candidates.push(RepairCandidate { target, gpu: gpus[gpu], files });
            }
        }
    }
    candidates
}

/// The paths of the libraries that do not run and that count towards the target's verdict.
fn failing_libraries<'a>(assessment: &Assessment<'a>) -> impl Iterator<Item = &'a str> {
    let counting = assessment.parts().filter(|part| part.standing <= Standing::Supporting);
    counting.filter(|part| part.fitting.verdict >= Verdict::Partial).map(|part| part.unit.path)
}

/// The part of an inventory that is in one file.
fn only_file(inventory: &Inventory, path: String) -> Inventory {
    let mut file = inventory.clone();
    file.binaries.retain(|binary| {
        binary.path.strip_prefix(&path).is_some_and(|rest| rest.is_empty() || rest.starts_with('!'))
    });
    Inventory { target: path, origin: Origin::default(), ..file }
}

/// Adds `cuready repair` to the fixes of the findings that these trials showed it to resolve.
pub fn add_fixes(trials: &[RepairTrial], question: &Question, answer: &mut Answer) {
    trials.iter().for_each(|trial| add_commands(trial, question, answer));
}

/// Adds a trial's commands to the first finding about a failing library of its target, on its GPU.
fn add_commands(trial: &RepairTrial, question: &Question, answer: &mut Answer) {
    // A trial can come from an edited snapshot file, so its target and its GPU may not exist.
    let assessment = answer.targets.get(trial.target).and_then(|on_gpus| on_gpus.get(&trial.gpu));
    let Some(assessment) = assessment else { return };
    let (libraries, gpu) =
        (failing_libraries(assessment).collect::<BTreeSet<_>>(), trial.gpu.to_string());
    let is_resolved = |finding: &&mut Finding| {
        finding.severity != Severity::Note
            && finding.subject.file.as_deref().is_some_and(|file| libraries.contains(file))
            && finding.subject.gpus.contains(&gpu)
    };
    let Some(finding) = answer.findings.iter_mut().find(is_resolved) else { return };
    for path in &trial.files {
        let text = match path == assessment.target {
            true => "Or, if you cannot rebuild it, write a repaired copy that runs",
            false => {
                "Or, if you cannot rebuild it, write a repaired copy and replace the original with it"
            }
        };
        let action = repair_command(path, trial.gpu, question);
        // Two targets can share a file, as a folder and a file in that folder do.
        if finding.fixes.iter().all(|fix| fix.action != action) {
            finding.fixes.push(Fix::new(text, action, &question.setup));
        }
    }
}

/// The command names the GPU and the driver only where `repair` would not find them by itself.
fn repair_command(path: &str, gpu: Capability, question: &Question) -> Action {
    let path = if path.starts_with('-') { format!("./{path}") } else { path.to_owned() };
    let mut arguments = vec!["repair".to_owned(), path];
    if !question.is_real || question.gpus.iter().any(|other| other.capability != gpu) {
        arguments.extend(["--gpu".to_owned(), gpu.to_string()]);
    }
    if let Some(driver) = question.driver.filter(|_| !question.is_real) {
        arguments.extend(["--driver".to_owned(), driver.branch().to_string()]);
    }
    arguments.extend(["-o", "repaired/"].map(str::to_owned));
    Action::cuready(arguments)
}
