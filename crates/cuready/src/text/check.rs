//! `cuready check`: the driver, a line for each GPU and target, the findings and one word.

use anstyle::Style;
use cuready_diagnose::conclusion::{Conclusion, Tone};
use cuready_diagnose::listed;
use cuready_diagnose::program::{Answer, Standing, Verdict};
use cuready_diagnose::proof::Outcome;
use cuready_finding::Severity;
use cuready_model::inventory::Inventory;

use super::{
    BAD, BOLD, DIM, DOUBTFUL, GOOD, PLAIN, blocks, counted, findings, line, paint, verdict_style,
};
use crate::report::{Gpu, Host, Job, Kernel, Stack};

pub fn check(
    host: &Host,
    inventories: &[Inventory],
    stack: Option<&Stack>,
    answer: &Answer,
    conclusion: &Conclusion,
    is_for_scheduler: bool,
) -> String {
    let mut summary = driver(host);
    summary.extend(host.gpus.iter().map(gpu));
    for (inventory, assessments) in inventories.iter().zip(&answer.targets) {
        if assessments.is_empty() && inventory.problems.is_empty() {
            summary += &(paint(BOLD, &inventory.target)
                + &line(PLAIN, ": not judged, because there is no GPU to judge it on"));
        }
        for (gpu, assessment) in assessments {
            let Some(verdict) = assessment.verdict else { continue };
            let libraries =
                assessment.parts().filter(|part| part.standing != Standing::Empty).count() as u64;
            let rest = format!(" on {gpu} ({} with GPU code)", counted(libraries, "file", "files"));
            summary += &format!(
                "{}: {}",
                paint(BOLD, &inventory.target),
                paint(verdict_style(verdict), verdict.word())
            );
            summary += &line(PLAIN, if verdict == Verdict::NoGpuCode { "" } else { &rest });
        }
    }
    summary.extend(stack.filter(|stack| stack.is_whole).map(packages));
    summary.extend(stack.iter().flat_map(|stack| stack.jobs.iter().flatten()).map(job));
    let is_host_only = !host.passive && inventories.is_empty();
    let conclusion = last_lines(conclusion, is_host_only, stack);
    let has_error = answer.findings.iter().any(|finding| finding.severity == Severity::Error);
    let unread = host.unread.iter().filter(|_| has_error || host.passive || is_for_scheduler);
    let conclusion =
        unread.map(|what| line(DIM, &format!("could not read {what}"))).collect::<String>()
            + &conclusion;
    match answer.findings.is_empty() {
        true => summary + &conclusion,
        false => blocks([summary, findings(&answer.findings), conclusion]),
    }
}

pub(super) fn driver(host: &Host) -> String {
    let (Some(library), Some(cuda)) = (&host.libcuda, &host.cuda) else {
        return host
            .libcuda
            .iter()
            .map(|library| paint(BOLD, "driver") + &line(PLAIN, &format!(" from {library}")))
            .collect();
    };
    let version = host.driver.as_ref().map(|version| format!(" {version}")).unwrap_or_default();
    paint(BOLD, "driver") + &line(PLAIN, &format!("{version} (CUDA {cuda}), from {library}"))
}

pub fn gpu_outcome(gpu: &Gpu) -> (Style, &'static str) {
    match gpu.kernel {
        Some(Kernel::Passed) => (GOOD, "ran a kernel"),
        Some(Kernel::Failed) => (BAD, "could not run a kernel"),
        Some(Kernel::Interrupted) => (BAD, "did not finish"),
        Some(Kernel::Skipped) => (PLAIN, "not tested, because a job is using it"),
        None if gpu.name.is_some() => (PLAIN, "answered"),
        None => (BAD, "did not answer"),
    }
}

fn gpu(gpu: &Gpu) -> String {
    let memory =
        gpu.memory_total.map(|bytes| format!("{:.1} GiB", bytes as f64 / f64::from(1 << 30)));
    let facts: String = [&gpu.name, &gpu.target, &memory, &gpu.driver_model.map(str::to_owned)]
        .into_iter()
        .flatten()
        .map(|fact| format!("{fact}, "))
        .collect();
    let (style, outcome) = gpu_outcome(gpu);
    let result = line(style, outcome) + &super::deep::lines(gpu);
    format!("{}: {}{result}", paint(BOLD, &format!("GPU {}", gpu.index)), paint(PLAIN, &facts))
}

/// The packages that were judged. NVIDIA's own are many, and only counted.
fn packages(stack: &Stack) -> String {
    let (nvidias, others): (Vec<_>, Vec<_>) =
        stack.packages.iter().partition(|package| package.name.starts_with("nvidia-"));
    let others = others.iter().map(|package| {
        format!("{} {}", package.name, package.version.as_deref().unwrap_or_default())
    });
    let nvidias = (!nvidias.is_empty()).then(|| format!("{} of NVIDIA's", nvidias.len()));
    paint(BOLD, "packages") + &line(PLAIN, &format!(": {}", listed(others.chain(nvidias))))
}

fn job(job: &Job) -> String {
    let (style, outcome) = match job.outcome {
        Outcome::Passed => (GOOD, format!("ran in {:.1} s", job.seconds)),
        Outcome::Failed => (BAD, "failed".to_owned()),
        Outcome::TimedOut => (DOUBTFUL, "did not finish".to_owned()),
        Outcome::Skipped => {
            (PLAIN, format!("not run: {}", job.reason.as_deref().unwrap_or_default()))
        }
    };
    format!("{}: {}", paint(BOLD, &job.name), line(style, &outcome))
}

/// The conclusion, and then what was left unjudged.
fn last_lines(conclusion: &Conclusion, is_host_only: bool, stack: Option<&Stack>) -> String {
    let style = match conclusion.tone {
        Tone::Good => GOOD,
        Tone::Doubtful => DOUBTFUL,
        Tone::Bad => BAD,
    };
    let rest = match stack {
        _ if conclusion.tone == Tone::Bad => None,
        Some(Stack { jobs: None, has_jobs: true, .. }) => Some(
            "the packages' GPU code, libraries and settings were judged, but no package was run; add --prove to run them",
        ),
        Some(Stack { jobs: Some(jobs), .. }) if jobs.is_empty() => {
            Some("no job was run, because cuready has none for these packages")
        }
        None if is_host_only && conclusion.tone == Tone::Good => Some(
            "no program was judged; for one package, run `cuready check NAME`, and for all, `cuready check --env`",
        ),
        _ => None,
    };
    line(style.bold(), &conclusion.text) + &rest.map(|rest| line(DIM, rest)).unwrap_or_default()
}
