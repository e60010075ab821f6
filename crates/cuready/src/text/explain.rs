//! `cuready explain` and `cuready run`.

use cuready_diagnose::explain::NoFindings;
use cuready_finding::Finding;

use super::{BOLD, DIM, PLAIN, blocks, findings, line, paint};
use crate::report::Report;

/// How many other causes of one failure are shown.
const MAX_ALTERNATIVES: usize = 3;

/// Each failure's likeliest cause in full, and a line for each of the next few. `--verbose` shows all in full.
fn answers(all: &[Finding]) -> String {
    if tracing::enabled!(tracing::Level::DEBUG) {
        return findings(all);
    }
    let answer = |causes: &[Finding]| {
        let others = causes[1..].iter().take(MAX_ALTERNATIVES).map(alternative);
        findings(&causes[..1]) + &others.collect::<String>()
    };
    blocks(all.chunk_by(|_, next| next.is_alternative).map(answer))
}

/// A less likely cause, with the command that tells it from the others.
fn alternative(finding: &Finding) -> String {
    let test = finding.fixes.last().and_then(|fix| fix.command.as_ref());
    let test = test.map(|command| paint(DIM, &format!("; to tell, run `{command}`")));
    paint(BOLD, &format!("or {}", finding.cause.id()))
        + &paint(PLAIN, &format!(": {}", finding.summary))
        + &test.unwrap_or_default()
        + "\n"
}

pub fn explain(findings: &[Finding], if_none: NoFindings) -> String {
    match if_none.words() {
        _ if !findings.is_empty() => answers(findings),
        Some(words) => line(PLAIN, &words),
        None => String::new(),
    }
}

/// For standard error, under the command's own messages.
pub fn run(report: &Report) -> String {
    "\n".to_owned() + &blocks([line(DIM, "cuready found:"), answers(&report.findings)])
}

pub fn page(markdown: &str) -> String {
    let styled = |text: &str| match text.strip_prefix('#') {
        Some(heading) => line(BOLD, heading.trim_start_matches(['#', ' '])),
        None => line(PLAIN, text),
    };
    markdown.lines().map(styled).collect()
}
