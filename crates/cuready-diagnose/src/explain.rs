//! The entry points for `explain`: what logs mean, and the page for a cause or an error code.

use cuready_finding::{Cause, Finding, Severity};
use cuready_log::{Code, Log, Rule};
use cuready_model::snapshot_file::SnapshotFile;
use schemars::JsonSchema;
use serde::Serialize;

use crate::dump;
use crate::judge::Judge;
use crate::log::{self, CheckedHost, LogAnalysis};

/// The manual's page for a cause or an error code.
#[derive(Serialize, JsonSchema)]
pub struct Page {
    /// The cause, or the error's causes, likeliest first.
    causes: Vec<Cause>,
    /// The page, in Markdown.
    pub text: String,
}

/// Why some logs gave no finding.
#[derive(Debug, PartialEq, Eq)]
pub enum NoFindings {
    /// A part could not be read, and the failure may be in it.
    Unreadable,
    /// They have no lines.
    Empty,
    /// They have this many lines, and none shows a CUDA failure.
    Clean(u64),
}

/// The findings, root cause first. `machine` is the one that wrote the logs, if it is known. Its
/// facts decide between the causes that the logs leave open.
pub fn findings(logs: &[Log], machine: Option<&SnapshotFile>) -> Vec<Finding> {
    let of_dumps = dump::findings(logs);
    let of_messages = match machine {
        Some(machine) => decided_by(machine, logs),
        None => dump::of_messages(logs, &of_dumps),
    };
    let mut findings = dump::join(&of_messages, of_dumps);
    let mut past = dump::of_earlier_boots(logs);
    past.retain(|old| findings.iter().all(|finding| finding.cause != old.cause));
    findings.extend(past);
    findings.sort_by_key(|finding| finding.severity);
    findings
}

/// A line for each tool whose output the logs hold, with what was understood of it.
pub fn understood(logs: &[Log]) -> Vec<String> {
    dump::summary(logs)
}

fn decided_by(machine: &SnapshotFile, logs: &[Log]) -> Vec<Finding> {
    let of_machine = Judge::of_host(machine).answer().findings;
    let analysis = LogAnalysis::new(logs, Some(&machine.host));
    let has_failure = analysis.has_failure();
    let mut findings = analysis.findings(Some(CheckedHost {
        snapshot: &machine.host,
        findings: &of_machine,
        is_certain: true,
    }));
    // The machine's other errors did not cause this failure, but the next attempt would meet them.
    let is_other_error = |other: &Finding| {
        has_failure
            && other.severity == Severity::Error
            && findings.iter().all(|finding| finding.cause != other.cause)
    };
    let others: Vec<_> = of_machine.into_iter().filter(is_other_error).collect();
    for other in others {
        let cause = other.cause.id();
        tracing::debug!(cause, "the machine has an error that the log does not show");
        findings.push(other.evidence(["this was found on the machine, and is not in the log"]));
    }
    findings.sort_by_key(|finding| finding.severity);
    findings
}

impl NoFindings {
    /// The reason that applies to these logs, if they gave no finding.
    pub fn of(logs: &[Log]) -> Self {
        match logs.iter().map(|log| log.lines).sum() {
            _ if logs.iter().any(|log| log.damage.is_some()) => Self::Unreadable,
            0 => Self::Empty,
            lines => Self::Clean(lines),
        }
    }

    /// What to say in place of findings. Where a part is unreadable, its error says it all.
    pub fn words(&self) -> Option<String> {
        match *self {
            Self::Unreadable => None,
            Self::Empty => Some(
                "the log is empty, so it shows nothing; errors go to standard error, which `2>&1` captures".into(),
            ),
            Self::Clean(lines) => {
                Some(format!("no CUDA failure found in {}", crate::counted(lines, "line", "lines")))
            }
        }
    }
}

/// The pages that a word names. One number can be an error code of several libraries.
pub fn pages(word: &str) -> Vec<Page> {
    let of_code = |code| Page {
        causes: Rule::usual(code).map(|rule| rule.causes.clone()).unwrap_or_default(),
        text: log::page(code),
    };
    match Cause::from_id(&word.to_lowercase().replace('_', "-")) {
        Some(cause) => vec![Page { causes: vec![cause], text: cause.page() }],
        None => Code::named(word).into_iter().map(of_code).collect(),
    }
}

/// Reads an error's message, name or number as a log of one line. People give those in place of a
/// file. It is `None` if the text is no known error.
pub fn message_as_log(text: &str) -> Option<Log> {
    let error_name = Code::named(text).first().and_then(|code| code.names.first()).copied();
    let message = error_name.or(text.contains(' ').then_some(text))?;
    let log = Log::read_plain("the message", message.as_bytes());
    log.sightings.iter().any(|sighting| sighting.rule.role.is_trouble()).then_some(log)
}
