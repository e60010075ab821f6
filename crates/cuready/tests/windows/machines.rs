//! Runs the machines that the `.txt` files describe, and has the build for Linux judge their snapshots.

use serde_json::Value;

use crate::common::{cuready, run, text};
use crate::wine::{Windows, is_available};

/// None of these belongs in advice for Windows.
const WORDS_OF_LINUX: [&str; 9] = [
    "sudo",
    "export ",
    "LD_LIBRARY_PATH",
    "libcuda",
    ".so",
    "/dev/",
    "kernel module",
    "apt ",
    "&&",
];

fn labels(findings: &Value) -> Vec<String> {
    let label = |finding: &Value| {
        ["severity", "cause", "confidence"].map(|field| text(&finding[field])).join(" ")
    };
    findings.as_array().unwrap().iter().map(label).collect()
}

fn lines<'a>(machine: &'a str, word: &'a str) -> impl Iterator<Item = &'a str> {
    machine.lines().filter_map(move |line| line.strip_prefix(word))
}

/// What is wrong with the answer, if anything is.
fn flaw(machine: &str) -> Option<String> {
    let marks = ["#", "=> ", "says ", "check ", "$ ", "starts ", "fails "];
    let steps = machine.lines().filter(|line| !marks.iter().any(|mark| line.starts_with(mark)));
    let windows = Windows::after(&steps.collect::<Vec<_>>().join("\n"));
    let args = lines(machine, "check ").next().unwrap_or_default();
    let check = windows.run(&format!("check --json {args}"));
    let (findings, expected) =
        (&check.json()["findings"], lines(machine, "=> ").collect::<Vec<_>>());
    let fixes = findings[0]["fixes"].as_array().into_iter().flatten();
    let commands: Vec<_> = fixes.filter_map(|fix| fix["command"].as_str()).collect();
    let all = findings.to_string();
    if labels(findings) != expected
        || check.status != i32::from(expected.iter().any(|label| label.starts_with("error")))
        || commands != lines(machine, "$ ").collect::<Vec<_>>()
        || !lines(machine, "says ").all(|words| findings[0].to_string().contains(words))
        || WORDS_OF_LINUX.iter().any(|word| all.contains(word))
    {
        return Some(format!("{machine}\ngave status {} and {findings:#}", check.status));
    }
    // Wine's own loader must agree.
    for (mark, should_start) in [("starts ", true), ("fails ", false)] {
        for line in lines(machine, mark) {
            let (program, words) = line.split_once(' ').unwrap_or((line, ""));
            let status =
                run(windows.command(windows.path(program)).args(words.split_whitespace())).status;
            if (status == 0) != should_start {
                return Some(format!("{machine}\n`{line}` exited with {status}"));
            }
        }
    }
    assert_eq!(windows.run(&format!("snapshot -o C:\\m\\s.json {args}")).status, 0, "{machine}");
    let replayed =
        &run(cuready(["--json", "--from"]).arg(windows.path("s.json"))).json()["findings"];
    (labels(replayed) != expected)
        .then(|| format!("{machine}\nwas replayed on Linux as {replayed:#}"))
}

fn run_all(file: &str) {
    if is_available() {
        let only = std::env::var("MACHINE").unwrap_or_default();
        let machines = file.trim_end().split("\n\n").filter(|machine| machine.contains(&only));
        let flaws: Vec<_> = machines.filter_map(flaw).collect();
        assert!(flaws.is_empty(), "{}", flaws.join("\n\n"));
    }
}

#[test]
fn faults_of_the_driver_and_the_toolkit() {
    run_all(include_str!("driver.txt"));
}

#[test]
fn missing_and_unfit_dlls() {
    run_all(include_str!("dlls.txt"));
}

#[test]
fn healthy_but_odd_machines_raise_no_alarm() {
    let file = include_str!("healthy.txt");
    assert!(lines(file, "=> ").all(|label| label.starts_with("note")));
    run_all(file);
}
