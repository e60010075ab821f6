//! `cuready find`: the set or the releases that were looked at, and the install command.

use std::path::Path;

use cuready_diagnose::chosen_gpu::ChosenGpus;
use cuready_diagnose::program::Verdict;
use indicatif::DecimalBytes;

use super::grid::{self, Cell};
use super::{
    BOLD, DIM, DOUBTFUL, GOOD, PLAIN, blocks, counted, findings, line, paint, verdict_style,
};
use crate::report::{Candidate, Package, Release, Report, Search, Status};

const COMPILES_AT_RUN_TIME: &str =
    "whose built-in code fits; the code that it compiles at run time depends on your compiler";

/// `written` is the file that the pins were written to.
pub fn find(report: &Report, platform: &str, gpus: &ChosenGpus, written: Option<&Path>) -> String {
    let release = report.release.as_ref().and_then(Option::as_ref);
    let packages = report.packages.as_deref().unwrap_or_default();
    // The GPU code can be in other packages than the one that was asked for.
    let is_about_one = |search: &&Search| {
        release.is_none_or(|release| {
            search.releases.iter().any(|own| {
                own.version == release.version
                    && own.verdict.is_some_and(|verdict| verdict != Verdict::NoGpuCode)
            }) && packages.iter().any(|own| own.name == search.package)
        })
    };
    let (table, conclusion) = match report.search.as_ref().filter(is_about_one) {
        Some(search) => (
            listing(search, release, gpus),
            release.map(|release| conclusion(search, release)).unwrap_or_default(),
        ),
        None => (set_table(packages, platform, gpus), set_conclusion(report)),
    };
    let saved = written.map(|path| {
        line(
            DIM,
            &format!(
                "wrote {} to {}",
                counted(packages.len() as u64, "pin", "pins"),
                path.display()
            ),
        )
    });
    blocks([table, findings(&report.findings), saved.unwrap_or_default() + &conclusion])
}

/// The packages with GPU code against the GPUs.
fn set_table(packages: &[Package], platform: &str, gpus: &ChosenGpus) -> String {
    if packages.is_empty() {
        return String::new();
    }
    let mut rows = Vec::new();
    if gpus.gpus.len() > 1 {
        let names =
            gpus.gpus.iter().map(|gpu| gpu.name.clone().unwrap_or(gpu.capability.to_string()));
        rows.push(
            [String::new(), String::new()]
                .into_iter()
                .chain(names)
                .map(|name| (BOLD, name))
                .collect(),
        );
    }
    let judged: Vec<_> = packages.iter().filter(|package| !package.verdicts.is_empty()).collect();
    for Package { name, version, verdicts, .. } in &judged {
        let verdicts =
            verdicts.values().map(|verdict| (verdict_style(*verdict), verdict.word().to_owned()));
        rows.push(
            [(PLAIN, name.clone()), (PLAIN, version.clone())].into_iter().chain(verdicts).collect(),
        );
    }
    let others = match packages.len() - judged.len() {
        0 => String::new(),
        count => line(
            DIM,
            &format!("  and {}", counted(count as u64, "other package", "other packages")),
        ),
    };
    let table =
        if judged.is_empty() { String::new() } else { grid::render(&rows, "  ", 2) + &others };
    line(PLAIN, &format!("for {platform}, on {gpus}")) + &table
}

fn set_conclusion(report: &Report) -> String {
    let Some(Some(install)) = &report.install else { return String::new() };
    let (style, runs) = match report.verdicts.values().max() {
        None | Some(Verdict::NoGpuCode) => (DOUBTFUL, "that can be installed"),
        Some(Verdict::Partial) => (DOUBTFUL, "that runs, but only in part"),
        Some(Verdict::Unknown) => (GOOD, COMPILES_AT_RUN_TIME),
        Some(_) => (GOOD, "that runs"),
    };
    line(style.bold(), &format!("this is the newest set {runs}"))
        + &line(BOLD, &format!("  {install}"))
}

/// The package's releases, down to the answer.
fn listing(search: &Search, release: Option<&Release>, machine: &ChosenGpus) -> String {
    let heading = paint(BOLD, &search.package)
        + &line(PLAIN, &format!(" for {}, on {machine}", search.platform));
    let answer = search
        .releases
        .iter()
        .position(|listed| release.is_some_and(|release| release.version == listed.version));
    let listed = &search.releases[..answer.map_or(search.releases.len(), |at| at + 1)];
    let is_alike =
        |a: &Candidate, b: &Candidate| a.status == b.status && a.status != Status::Scanned;
    let rows: Vec<_> = listed.chunk_by(is_alike).map(row).collect();
    let scanned =
        search.releases.iter().filter(|release| release.status == Status::Scanned).count();
    let cost = format!(
        "scanned {scanned} of {}; downloaded {} of the {} allowed",
        counted(search.releases.len() as u64, "release", "releases"),
        DecimalBytes(search.downloaded),
        DecimalBytes(search.budget)
    );
    if rows.is_empty() {
        return String::new();
    }
    let skips =
        release.is_some() && listed.iter().any(|release| release.status == Status::NotScanned);
    let doubt = "a release between two that fail in the same way is assumed to fail too; --exhaustive scans them all";
    let doubt = if skips && search.complete { line(DIM, doubt) } else { String::new() };
    heading + &grid::render(&rows, "  ", 2) + &line(DIM, &cost) + &doubt
}

fn row(releases: &[Candidate]) -> Vec<Cell> {
    let versions = match releases {
        [newest, .., oldest] => format!("{} to {}", newest.version, oldest.version),
        _ => releases[0].version.clone(),
    };
    let Candidate { status, verdict, finding, .. } = &releases[0];
    if let Some(verdict) = verdict {
        // The first line of evidence that is not a path says what it was built for, or needs.
        let why = finding.as_ref().map(|finding| {
            let file = finding.subject.file.as_deref();
            match finding
                .evidence
                .iter()
                .find(|fact| !file.is_some_and(|file| fact.ends_with(file)))
            {
                Some(fact) => format!("{}; {fact}", finding.summary),
                None => finding.summary.clone(),
            }
        });
        return vec![
            (PLAIN, versions),
            (verdict_style(*verdict), verdict.word().to_owned()),
            (PLAIN, why.unwrap_or_default()),
        ];
    }
    let word = match status {
        Status::Yanked => "yanked",
        Status::NoWheel => "no wheel",
        Status::Unreadable => "unreadable",
        Status::NotScanned | Status::Scanned => "not scanned",
    };
    vec![(DIM, versions), (DIM, word.to_owned())]
}

fn conclusion(search: &Search, release: &Release) -> String {
    let runs = match release.verdict {
        Verdict::Unknown => COMPILES_AT_RUN_TIME,
        Verdict::Partial => {
            "that runs, but only in part; --require jit looks for one that runs in full"
        }
        _ => "that runs",
    };
    let newest =
        if search.complete { "is the newest release" } else { "is the newest release found" };
    paint(GOOD.bold(), &format!("{} {}", search.package, release.version))
        + &line(PLAIN, &format!(" {newest} {runs}"))
        + &line(BOLD, &format!("  {}", release.install))
}
