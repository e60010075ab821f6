//! `cuready fix`: what is wrong, the change that mends it, and what became of that change.

use cuready_finding::{Finding, Severity};
use cuready_index::holders::is_nvidias;

use super::{
    BAD, BOLD, DIM, DOUBTFUL, GOOD, PLAIN, blocks, counted, findings, grid, headline, line,
};
use crate::report::{Applied, Change, Report};

/// With more of NVIDIA's packages than this, they are counted and not listed.
const MAX_LIBRARIES: usize = 3;

/// What is wrong, and the changes that mend it. `mended` are the findings that they are for.
pub fn plan(mended: &[Finding], changes: &[Change], place: &str) -> String {
    let libraries = changes.iter().filter(|change| is_nvidias(&change.name)).count();
    let is_listed = |change: &&Change| {
        libraries <= MAX_LIBRARIES || libraries == changes.len() || !is_nvidias(&change.name)
    };
    let row = |Change { name, from, to }: &Change| {
        let what = match (from, to) {
            (Some(from), Some(to)) if from == to => format!("{to}, installed again"),
            (Some(from), Some(to)) => format!("{from} -> {to}"),
            (None, Some(to)) => format!("{to}, added"),
            (from, None) => format!("{}, removed", from.as_deref().unwrap_or("any")),
        };
        vec![(PLAIN, name.clone()), (PLAIN, what)]
    };
    let rows: Vec<_> = changes.iter().filter(is_listed).map(row).collect();
    let rest = match changes.len() - rows.len() {
        0 => String::new(),
        count => line(
            DIM,
            &format!(
                "  and {} to NVIDIA's packages; --json lists them",
                counted(count as u64, "change", "changes")
            ),
        ),
    };
    let table =
        line(BOLD, &format!("the change to {place}:")) + &grid::render(&rows, "  ", 2) + &rest;
    // A finding about a library names its package only in the evidence, which is left out here.
    let with_package = |finding: &Finding| match &finding.subject.package {
        Some(name) if !finding.summary.contains(&format!("{name} ")) => headline(&Finding {
            summary: format!("in {name}, {}", finding.summary),
            ..finding.clone()
        }),
        _ => headline(finding),
    };
    blocks([mended.iter().map(with_package).collect(), table])
}

/// `planned` is the text of [`plan`], unless it has been shown already. The findings in `mended` are a part of it.
pub fn fix(report: &Report, mended: &[Finding], planned: String, can_apply: bool) -> String {
    let mut others = report.findings.clone();
    others.retain(|finding| !mended.contains(finding));
    let has = |severity| report.findings.iter().any(|finding| finding.severity == severity);
    let has_changes = report.changes.as_ref().is_some_and(|changes| !changes.is_empty());
    let install =
        report.install.iter().flatten().map(|command| line(BOLD, &format!("  {command}")));
    let install: String = install.collect();
    let last = match report.applied {
        Some(Applied::Kept) if has(Severity::Error) => {
            line(DOUBTFUL.bold(), "changed, but not ready yet")
        }
        Some(Applied::Kept) if has(Severity::Warning) => {
            line(DOUBTFUL.bold(), "changed; only warnings are left")
        }
        Some(Applied::Kept) => line(GOOD.bold(), "changed; no fault is left"),
        Some(Applied::Restored) => line(BAD.bold(), "the change was undone"),
        Some(Applied::Nothing) if has_changes && can_apply => {
            line(BAD.bold(), "nothing was changed")
        }
        _ if has_changes && can_apply => {
            line(PLAIN, "add --apply to make it in a way that can be undone, or run:") + &install
        }
        _ if !install.is_empty() => line(PLAIN, "to make it, run:") + &install,
        _ if has_changes => String::new(),
        _ if has(Severity::Error) => {
            line(BAD.bold(), "not ready, and no change of packages was found that helps")
        }
        _ if !report.errors.is_empty() => {
            line(DOUBTFUL.bold(), "no change was found, but not every package could be read")
        }
        _ if report.verdicts.is_empty() => {
            line(DOUBTFUL.bold(), "nothing to change: no package with GPU code is installed")
        }
        _ if has(Severity::Warning) => {
            line(DOUBTFUL.bold(), "nothing to change, but there are warnings")
        }
        _ => line(GOOD.bold(), "nothing to change"),
    };
    blocks([planned, findings(&others), last])
}
