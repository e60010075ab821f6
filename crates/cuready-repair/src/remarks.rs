//! The findings of a repair.

use std::mem::discriminant;

use cuready_arch::Gpu;
use cuready_finding::{Cause, Confidence, Finding, Scope, Severity};

use crate::Obstacle;
use crate::tree::Results;

/// How many files get a finding of their own for one reason.
const MAX_FILES: usize = 5;

fn name(path: &str) -> &str {
    path.rsplit(['/', '!']).next().unwrap_or(path)
}

fn refusal(path: &str, obstacle: &Obstacle, gpu: &Gpu) -> Finding {
    let place = (name(path) != path).then(|| format!("in {path}"));
    obstacle.finding(name(path), gpu).led_by(place)
}

/// The first few, of which the last counts the rest.
fn capped(mut findings: Vec<Finding>) -> Vec<Finding> {
    let rest = findings.split_off(findings.len().min(MAX_FILES)).len();
    if let Some(last) = findings.last_mut().filter(|_| rest > 0) {
        last.evidence.push(format!("{rest} more findings like these are not shown"));
    }
    findings
}

pub fn refusals<'a>(
    refused: impl Iterator<Item = (&'a String, &'a Obstacle)>,
    gpu: &Gpu,
) -> Vec<Finding> {
    capped(refused.map(|(path, obstacle)| refusal(path, obstacle, gpu)).collect())
}

pub fn no_code(target: &str) -> Finding {
    Finding::new(Cause::CpuOnlyBuild, format!("{} holds no GPU code to repair", name(target)))
        .evidence(["no machine code or PTX with a kernel was found in it"])
        .advice(
            "If its kernels are in a library, `cuready run -- COMMAND` names the one that fails",
        )
}

/// What remains to be said of a repair that goes ahead.
pub fn cautions(results: &Results, gpu: &Gpu) -> Vec<Finding> {
    let (mut hazards, mut left, mut steps) = (Vec::new(), Vec::new(), Vec::new());
    for (path, result) in results {
        let obstacles = match result {
            Ok(repaired) => {
                let mut kinds = Vec::new();
                for hazard in &repaired.mended.hazards {
                    if !kinds.contains(&discriminant(hazard)) {
                        kinds.push(discriminant(hazard));
                        hazards.push(hazard.finding(name(path), gpu.capability));
                    }
                }
                steps.extend(&repaired.mended.steps);
                &repaired.left[..]
            }
            Err(obstacle) => std::slice::from_ref(obstacle),
        };
        left.extend(obstacles.first().map(|obstacle| {
            let summary = match (result, obstacles.len()) {
                (Err(_), _) => format!("{} is left as it was", name(path)),
                (_, 1) => format!("a module of {} is left without code for {gpu}", name(path)),
                (_, count) => format!("{count} modules of {} are left without code for {gpu}", name(path)),
            };
            let finding = Finding { summary, fixes: Vec::new(), ..refusal(path, obstacle, gpu) };
            let finding = finding.evidence(["it looks like code for particular GPUs or rare uses, and fails only if it is called"]);
            finding.severity(Severity::Warning).confidence(Confidence::Possible)
        }));
    }
    let unverified = steps.iter().filter(|it| !it.check.is_verified()).count();
    let unverified = (unverified > 0).then(|| {
        Finding::new(Cause::InvalidPtx, "the repair is unverified")
            .severity(Severity::Warning)
            .confidence(Confidence::Possible)
            .evidence([format!(
                "no ptxas and no driver here could assemble {unverified} of the rewritten images"
            )])
            .evidence(["their instructions were only looked up in a table"])
            .fix("Install a ptxas, and repair it again", "pip install nvidia-cuda-nvcc-cu12")
    });
    let is_for_other = steps.iter().any(|it| it.is_moved);
    let built_for_other = is_for_other.then(|| {
        Finding::new(Cause::KernelFault, "the code is still what its source chose for another GPU")
            .severity(Severity::Note)
            .scope(Scope::Program)
            .confidence(Confidence::Possible)
            .evidence(["branches on __CUDA_ARCH__, shared-memory sizes and launch bounds stay as they were built"])
            .evidence(["host code that picks kernels or sizes by the GPU cannot be seen, and may now disagree with them"])
            .advice("Run the program's own tests on the copy")
    });
    unverified
        .into_iter()
        .chain(capped(hazards))
        .chain(capped(left))
        .chain(built_for_other)
        .collect()
}
