//! Judges the inputs as `explain`, `scan` and `check --from` do.

use cuready_arch::{Driver, Gpu};
use cuready_diagnose::conclusion::{Conclusion, Tone};
use cuready_diagnose::explain::{self, NoFindings};
use cuready_diagnose::judge::Judge;
use cuready_diagnose::repair::add_fixes;
use cuready_diagnose::shipping::Sizes;
use cuready_finding::quoted;
use cuready_model::inventory::Inventory;
use cuready_report::{Report, ScanExtras, to_json};
use serde::Serialize;

use crate::excerpt::Excerpt;
use crate::input::{Inputs, Snapshot};

/// The grid's columns until the user picks GPUs: a well-known one of each generation.
const WELL_KNOWN: [&str; 9] =
    ["GTX 1080", "V100", "T4", "A100", "RTX 3060", "RTX 4090", "H100", "B200", "RTX 5090"];

/// The answer to one command.
#[derive(Default, Serialize)]
pub struct Answer {
    /// The command that gives the same answer.
    command: String,
    /// What that prints with `--json`.
    json: String,
    /// The answer in a few words, if its findings do not say it all.
    conclusion: Option<String>,
    is_good: bool,
    /// What was understood of a log that gave no finding.
    understood: Vec<String>,
    excerpts: Vec<Excerpt>,
    /// The name and the capability of each GPU in the grid.
    columns: Vec<(String, String)>,
    /// The grid's verdicts, if the user picked no GPU and so `json` has none.
    overview: Option<Report>,
}

pub fn all(inputs: &Inputs, gpus: &[String], driver: Option<&str>) -> Result<Vec<Answer>, String> {
    let mut answers = Vec::new();
    if !inputs.log_files.is_empty() {
        answers.push(of_logs(inputs));
    }
    match &inputs.snapshot {
        Some(_) if !answers.is_empty() && inputs.target_names.is_empty() => {}
        Some(snapshot) => answers.push(of_snapshot(snapshot, &inputs.target_names)),
        None if inputs.targets.is_empty() => {}
        None => answers.push(of_targets(&inputs.targets, gpus, driver)?),
    }
    Ok(answers)
}

fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    words.into_iter().fold("cuready".to_owned(), |line, word| format!("{line} {}", quoted(word)))
}

fn of_logs(Inputs { logs, log_files, snapshot, .. }: &Inputs) -> Answer {
    let machine = snapshot.as_ref().map(|snapshot| &snapshot.saved);
    let mut report = Report::of_logs(logs, explain::findings(logs, machine));
    if let Some(machine) = machine {
        report = report.with_host(&machine.host);
    }
    let is_quiet = report.findings.is_empty();
    let from = snapshot.iter().flat_map(|snapshot| ["--from", &snapshot.name]);
    let excerpt = |file| Excerpt::of(file, logs.len() > 1, &report.findings);
    Answer {
        command: command(
            ["explain"].into_iter().chain(from).chain(log_files.iter().map(|file| &*file.name)),
        ),
        json: to_json(&report),
        conclusion: NoFindings::of(logs).words().filter(|_| is_quiet),
        understood: if is_quiet { explain::understood(logs) } else { Vec::new() },
        excerpts: log_files.iter().filter_map(excerpt).collect(),
        ..Answer::default()
    }
}

fn of_snapshot(
    Snapshot { name, with_targets: machine, .. }: &Snapshot,
    added: &[String],
) -> Answer {
    let judge = Judge::of_host(machine);
    let mut answer = judge.answer();
    add_fixes(&machine.repairs, &judge.question(), &mut answer);
    let stack = machine.stack.as_ref().map(|stack| cuready_report::Stack::of(stack, None));
    let report = Report::of_targets(&judge, &answer).with_host(&machine.host).with_stack(stack);
    let Conclusion { tone, text } = Conclusion::of(&judge, &answer);
    Answer {
        command: command(["check", "--from", name].into_iter().chain(added.iter().map(|it| &**it))),
        json: to_json(&report),
        conclusion: Some(text),
        is_good: tone == Tone::Good,
        columns: columns(judge.question().gpus),
        ..Answer::default()
    }
}

fn of_targets(
    targets: &[Inventory],
    typed: &[String],
    driver: Option<&str>,
) -> Result<Answer, String> {
    let options = typed.iter().flat_map(|gpu| ["--gpu", gpu]);
    let options = options.chain(driver.into_iter().flat_map(|driver| ["--driver", driver]));
    let names = targets.iter().map(|target| &*target.target);
    let command = command(["scan", "--sizes"].into_iter().chain(options).chain(names));
    let driver: Option<Driver> = driver.map(parsed).transpose()?;
    let gpus = typed.iter().map(|gpu| parsed(gpu)).collect::<Result<Vec<Gpu>, _>>()?;

    let judge = Judge::of_targets(targets, gpus.clone(), driver.clone());
    let (question, answer) = (judge.question(), judge.answer());
    let read_in_full = targets.iter().filter(|target| target.problems.is_empty());
    let sizes: Vec<_> = read_in_full.map(|target| Sizes::of(target, &question)).collect();
    let extras = ScanExtras { sizes: Some(&sizes), ..ScanExtras::default() };
    let json = to_json(&Report::of_scan(&judge, &answer, extras));
    if gpus.is_empty() {
        let gpus = WELL_KNOWN.into_iter().map(parsed).collect::<Result<Vec<Gpu>, _>>()?;
        let (columns, judge) = (columns(&gpus), Judge::of_targets(targets, gpus, driver));
        let overview = Some(Report::of_targets(&judge, &judge.answer()));
        return Ok(Answer { command, json, columns, overview, ..Answer::default() });
    }
    let Conclusion { tone, text } = Conclusion::of(&judge, &answer);
    let (conclusion, is_good) = (Some(text), tone == Tone::Good);
    Ok(Answer { command, json, conclusion, is_good, columns: columns(&gpus), ..Answer::default() })
}

fn parsed<T: std::str::FromStr<Err: std::fmt::Display>>(text: &str) -> Result<T, String> {
    text.parse().map_err(|error| format!("{text}: {error}"))
}

fn columns(gpus: &[Gpu]) -> Vec<(String, String)> {
    let column = |gpu: &Gpu| {
        let name = gpu.name.as_deref().or(gpu.capability.generation()).unwrap_or_default();
        (name.to_owned(), gpu.capability.to_string())
    };
    let mut columns: Vec<_> = gpus.iter().map(column).collect();
    columns.dedup();
    columns
}
