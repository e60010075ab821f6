//! `cuready find`: the releases down to the answer, what the search cost, and the install command.

use cuready_diagnose::program::Verdict;
use indicatif::DecimalBytes;

use super::grid::{self, Cell};
use super::{BOLD, DIM, GOOD, PLAIN, blocks, counted, findings, line, paint, verdict_style};
use crate::report::{Candidate, Release, Report, Search, Status};

pub fn find(report: &Report, machine: &str) -> String {
    let Some(search) = &report.search else { return String::new() };
    let release = report.release.as_ref().and_then(Option::as_ref);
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
    let table = if rows.is_empty() {
        String::new()
    } else {
        heading + &grid::render(&rows, "  ", 2) + &line(DIM, &cost)
    };
    let skips = listed.iter().any(|release| release.status == Status::NotScanned);
    blocks([
        table,
        findings(&report.findings),
        release.map(|release| conclusion(search, release, skips)).unwrap_or_default(),
    ])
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

fn conclusion(search: &Search, release: &Release, skips: bool) -> String {
    let runs = match release.verdict {
        Verdict::Unknown => {
            "whose built-in code fits; the code that it compiles at run time depends on your compiler"
        }
        Verdict::Partial => {
            "that runs, but only in part; --require jit looks for one that runs in full"
        }
        _ => "that runs",
    };
    let newest =
        if search.complete { "is the newest release" } else { "is the newest release found" };
    let doubt = "a release between two that fail in the same way is assumed to fail too; --exhaustive scans them all";
    (if skips && search.complete { line(DIM, doubt) } else { String::new() })
        + &paint(GOOD.bold(), &format!("{} {}", search.package, release.version))
        + &line(PLAIN, &format!(" {newest} {runs}"))
        + &line(BOLD, &format!("  {}", release.install))
}
