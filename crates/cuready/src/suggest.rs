//! Adds `cuready repair` to the fixes of a finding, where a trial of that repair succeeds.

use std::collections::BTreeSet;
use std::fs::File;
use std::path::Path;

use cuready_diagnose::program::{Answer, Assessment, Question, Standing, Verdict};
use cuready_diagnose::quoted;
use cuready_finding::{Finding, Fix, Severity};
use cuready_repair::{Assemblers, Order, Progress};
use cuready_scan::Inventory;

use crate::workers;

/// With more failing files than this, repairing each by hand is no fix.
const MAX_FILES: usize = 4;

pub fn repairs(answer: &mut Answer, inventories: &[Inventory], question: &Question) {
    let (assemblers, progress) = (Assemblers::default(), Progress::default());
    for (inventory, assessments) in inventories.iter().zip(&answer.targets) {
        for (capability, assessment) in
            assessments.iter().filter(|it| it.1.verdict >= Some(Verdict::Partial))
        {
            let Some(gpu) = question.gpus.iter().find(|it| it.capability == *capability) else {
                continue;
            };
            let order = Order {
                gpu,
                question: *question,
                assemblers: &assemblers,
                will_write: false,
                progress: &progress,
            };
            let Some(files) = failing_files(inventory, assessment) else { continue };
            let trial = || Ok(files.iter().all(|file| would_work(&order, file)));
            if !workers::run(
                workers::REPAIRERS,
                "trying a repair",
                || workers::modules(&progress),
                trial,
            )
            .unwrap_or(false)
            {
                continue;
            }
            let is_same = |a: &Finding, b: &Finding| {
                a.summary == b.summary && a.evidence.first() == b.evidence.first()
            };
            let own: Vec<_> = order
                .judge(inventory)
                .1
                .into_iter()
                .filter(|it| it.severity != Severity::Note)
                .collect();
            if let Some(finding) =
                answer.findings.iter_mut().find(|it| own.iter().any(|own| is_same(it, own)))
            {
                finding.fixes.extend(
                    files
                        .iter()
                        .map(|file| fix(&order, &file.target, file.target != inventory.target)),
                );
            }
        }
    }
}

/// The inventory of each file on disk that holds code which counts and does not run.
fn failing_files(inventory: &Inventory, assessment: &Assessment) -> Option<Vec<Inventory>> {
    // What came from a pipe or a server only has a name like a file's.
    if inventory.target == "-" || crate::network::remote(Path::new(&inventory.target)).is_some() {
        return None;
    }
    let is_compiled_badly = assessment.compilations().any(|it| it.1 >= Verdict::Partial);
    let failing = assessment
        .parts()
        .filter(|it| it.standing <= Standing::Supporting && it.fitting.verdict >= Verdict::Partial);
    let paths: BTreeSet<_> = failing.map(|part| on_disk(part.unit.path)).collect::<Option<_>>()?;
    let of_file = |path: &str| {
        let mut file = inventory.clone();
        file.binaries.retain(|it| {
            it.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with('!'))
        });
        file.target = path.to_owned();
        file
    };
    ((1..=MAX_FILES).contains(&paths.len()) && !is_compiled_badly)
        .then(|| paths.into_iter().map(of_file).collect())
}

/// The outermost archive of a member, or the file itself.
fn on_disk(path: &str) -> Option<&str> {
    let outer = path.match_indices('!').map(|it| &path[..it.0]);
    outer.chain([path]).find(|it| Path::new(it).is_file())
}

fn would_work(order: &Order, file: &Inventory) -> bool {
    File::open(&file.target)
        .and_then(|source| order.plan(source, file))
        .is_ok_and(|plan| plan.is_promising())
}

fn fix(Order { gpu, question, .. }: &Order, path: &str, is_part: bool) -> Fix {
    let is_only_kind = question.gpus.iter().all(|it| it.capability == gpu.capability);
    let machine = match question.driver {
        _ if question.is_real && is_only_kind => String::new(),
        Some(driver) if !question.is_real => {
            format!(" --gpu {} --driver {}", gpu.capability, driver.branch())
        }
        _ => format!(" --gpu {}", gpu.capability),
    };
    let word = quoted(&if path.starts_with('-') { format!("./{path}") } else { path.to_owned() });
    let then = if is_part { ", and put that in its place" } else { "" };
    Fix {
        text: format!("Or, without its source, write a copy that runs{then}"),
        command: Some(format!("cuready repair {word}{machine} -o repaired/")),
    }
}
