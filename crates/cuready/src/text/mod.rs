//! Output for people. It is always styled here; the output stream strips the styles if it is not a terminal.

mod check;
mod chosen;
pub mod deep;
mod devices;
mod diff;
mod explain;
mod find;
mod fix;
mod grid;
mod repair;
mod scan;
mod sizes;
mod which;

use anstyle::{AnsiColor, Style};
pub use cuready_diagnose::counted;
use cuready_diagnose::program::Verdict;
use cuready_finding::{Finding, Severity};
pub use cuready_finding::{doubt, escaped};
use cuready_model::inventory::Problem;

pub use self::check::{check, gpu_outcome};
pub use self::chosen::wheels;
pub use self::devices::devices;
pub use self::diff::diff;
pub use self::explain::{explain, page, run};
pub use self::find::find;
pub use self::fix::{fix, plan};
pub use self::repair::repair;
pub use self::scan::{ScanView, scan};
pub use self::sizes::SizeTables;
pub use self::which::which;
use crate::error::Error;
use crate::report::ReadError;

const PLAIN: Style = Style::new();
const BOLD: Style = Style::new().bold();
const DIM: Style = Style::new().dimmed();
const GOOD: Style = AnsiColor::Green.on_default();
const FAIR: Style = AnsiColor::Cyan.on_default();
const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
const BAD: Style = AnsiColor::Red.on_default();

/// Styles text and escapes its control characters. All text must go through here.
fn paint(style: Style, text: &str) -> String {
    format!("{style}{}{style:#}", escaped(text))
}

fn line(style: Style, text: &str) -> String {
    paint(style, text) + "\n"
}

/// Joins the blocks that are not empty, with a blank line between them.
pub fn blocks(blocks: impl IntoIterator<Item = String>) -> String {
    blocks.into_iter().filter(|block| !block.is_empty()).collect::<Vec<_>>().join("\n")
}

fn verdict_style(verdict: Verdict) -> Style {
    match verdict {
        Verdict::Native => GOOD,
        Verdict::Jit => FAIR,
        Verdict::Partial => DOUBTFUL,
        Verdict::Fails => BAD,
        Verdict::Unknown | Verdict::NoGpuCode => PLAIN,
    }
}

/// A finding's first line.
fn headline(finding: &Finding) -> String {
    let style = match finding.severity {
        Severity::Error => BAD,
        Severity::Warning => DOUBTFUL,
        Severity::Note => FAIR,
    };
    let doubt = doubt(finding.confidence);
    paint(style.bold(), &format!("{}[{}]", finding.severity.word(), finding.cause.id()))
        + &line(BOLD, &format!("{doubt}: {}", finding.summary))
}

fn finding(finding: &Finding) -> String {
    let mut text = headline(finding);
    text.extend(finding.evidence.iter().map(|fact| line(PLAIN, &format!("  {fact}"))));
    for fix in &finding.fixes {
        text += &(paint(GOOD.bold(), "fix") + &line(PLAIN, &format!(": {}", fix.text)));
        text.extend(fix.command.iter().map(|command| line(BOLD, &format!("  {command}"))));
    }
    text
}

pub fn findings(findings: &[Finding]) -> String {
    blocks(findings.iter().map(finding))
}

/// What `snapshot` says when it is done.
pub fn saved(path: &str, is_redacted: bool) -> String {
    let privacy = match is_redacted {
        true => "names, addresses, secrets and all other unknown words are replaced",
        false => "it is not redacted",
    };
    line(PLAIN, &format!("saved {path}")) + &line(DIM, privacy)
}

/// A line of `--verbose`.
pub fn verbose_line(event: &str) -> String {
    line(DIM, &format!("verbose: {event}"))
}

/// Why a command failed, and on a line of its own what to do about it.
pub fn error(error: &Error) -> String {
    let hint = error.hint().map(|hint| paint(BOLD, "hint") + &line(PLAIN, &format!(": {hint}")));
    error_line(&error.to_string()) + &hint.unwrap_or_default()
}

/// A line for standard error.
pub fn error_line(message: &str) -> String {
    paint(BAD.bold(), "error") + &line(PLAIN, &format!(": {message}"))
}

pub fn read_error(error: &ReadError) -> String {
    error_line(&format!("{}: {}", error.path, error.message))
}

pub fn problem(Problem { path, offset, message, .. }: &Problem) -> String {
    error_line(&match offset {
        Some(offset) => format!("{path}: at offset {offset}: {message}"),
        None => format!("{path}: {message}"),
    })
}
