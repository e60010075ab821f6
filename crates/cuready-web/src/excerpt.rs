//! The lines of a log that findings quote, with those around them.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read};

use cuready_finding::Finding;
use serde::Serialize;

use crate::worker::LentFile;

/// How many lines are shown on each side of a quoted one.
const CONTEXT: u64 = 6;
const MAX_LINE_LEN: u64 = 2000;

#[derive(Serialize)]
pub struct Excerpt {
    name: String,
    /// What evidence puts before `line 12` to mean this log.
    prefix: String,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    number: u64,
    text: String,
    is_quoted: bool,
}

impl Excerpt {
    /// `None` if nothing of the file is quoted, or if it is an archive.
    pub fn of(file: &LentFile, is_one_of_many: bool, findings: &[Finding]) -> Option<Self> {
        let prefix = if is_one_of_many { format!("{}, ", file.name) } else { String::new() };
        let number = |fact: &String| {
            fact.strip_prefix(&prefix)?.strip_prefix("line ")?.split_once(':')?.0.parse().ok()
        };
        let quoted: BTreeSet<u64> =
            findings.iter().flat_map(|finding| &finding.evidence).filter_map(number).collect();
        let last = *quoted.last()?;
        let mut text = BufReader::with_capacity(1 << 16, cuready_logfile::text(file.stream())?);
        let mut lines = Vec::new();
        for number in 1..=last + CONTEXT {
            if text.fill_buf().ok()?.is_empty() {
                break;
            }
            let mut bytes = Vec::new();
            if quoted.range(number.saturating_sub(CONTEXT)..=number + CONTEXT).next().is_some() {
                text.by_ref().take(MAX_LINE_LEN).read_until(b'\n', &mut bytes).ok()?;
                let text = String::from_utf8_lossy(&bytes).trim_end().to_owned();
                lines.push(Line { number, text, is_quoted: quoted.contains(&number) });
            }
            if !bytes.ends_with(b"\n") {
                text.skip_until(b'\n').ok()?;
            }
        }
        // A log whose lines end in carriage returns alone is counted in another way.
        (lines.last()?.number >= last).then(|| Self { name: file.name.clone(), prefix, lines })
    }
}
