//! `cuready run`.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::ExitStatus;

use cuready_diagnose::log::Reading;
use cuready_diagnose::run::Run;
use cuready_host::Plan;
use cuready_host::probe::Task;
use cuready_loader::{Candidate, Loader};
use cuready_log::Log;
use cuready_watch::{Error, Watched};
use indexmap::IndexMap;

use super::check::{gather, plan};
use crate::args::{Format, RunArgs};
use crate::report::{Command, Report, to_json};
use crate::{Installation, Output, Status, markdown, suspects, text};

/// The signals with which a user or a scheduler ends a program.
const ORDERS: [i32; 5] = [libc::SIGHUP, libc::SIGINT, libc::SIGKILL, libc::SIGPIPE, libc::SIGTERM];

pub fn run(args: &RunArgs, format: Format, installation: &Installation) -> io::Result<Output> {
    // Whatever can be refused is, before the command has run for hours.
    let plan = plan(&args.host, Task::Launch, format)?;
    let failed = |path: &Path, error| io::Error::other(format!("{}: {error}", path.display()));
    let create = |path| File::create(path).map(|file| (path, file)).map_err(|it| failed(path, it));
    let report_file = args.report.as_deref().map(create).transpose()?;
    let words: Vec<_> =
        args.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();

    let mut complaints = String::new();
    let mut watched = match cuready_watch::watch(&args.command[0], &args.command[1..]) {
        Ok(watched) => watched,
        Err(Error::Watch(error)) => {
            return Err(io::Error::other(format!("cannot watch {}: {error}", words[0])));
        }
        Err(Error::Start(error)) => {
            complaints += &text::complaint(&format!("{}: {error}", words[0]));
            // As a shell has it.
            let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
            Watched {
                status: ExitStatus::from_raw(code << 8),
                logs: Vec::new(),
                has_reached_driver: false,
                processes: Vec::new(),
            }
        }
    };
    // The command can set a variable or name a file, but a message in it has not happened.
    let mut own = Log::read_plain("the command", words.join(" ").as_bytes());
    own.sightings.retain(|sighting| !sighting.rule.role.is_trouble());
    watched.logs.push(own);

    let mut report = diagnose(&watched, &words, &plan, installation).unwrap_or_else(|error| {
        complaints += &text::complaint(&error.to_string());
        Report::of_logs(&watched.logs, Reading::new(&watched.logs, None).findings(None))
    });
    let (status, loaded) =
        (watched.status, watched.loaded().into_iter().map(str::to_owned).collect());
    report.run =
        Some(Command { command: words, status: status.code(), signal: status.signal(), loaded });
    if !report.findings.is_empty() {
        complaints += &match format {
            Format::Json => to_json(&report),
            Format::Markdown => markdown::diagnosis(&report),
            _ => text::run(&report),
        };
    }
    if let Some((path, mut file)) = report_file
        && let Err(error) = file.write_all(to_json(&report).as_bytes())
    {
        complaints += &text::complaint(&failed(path, error).to_string());
    }
    complaints.extend(report.errors.iter().map(text::read_error));
    // The program's write succeeded where ours did not, so it cannot know that its output is lost.
    let status = if status.success() && !report.errors.is_empty() {
        Status::Unable
    } else {
        Status::Like(status)
    };
    Ok(Output { results: String::new(), complaints, status })
}

/// The script that failed or was given, or else the first program that loaded a CUDA library.
fn program<'a>(watched: &'a Watched, words: &'a [String]) -> Option<&'a str> {
    let in_traceback = Log::all_values(&watched.logs, "script").map(|(path, _)| path).last();
    let parts =
        words.iter().flat_map(|word| [word.as_str()].into_iter().chain(word.split_whitespace()));
    let mut given = parts.filter(|part| part.ends_with(".py") && Path::new(part).is_file());
    in_traceback
        .or(given.next())
        .or(watched.processes.first().map(|process| process.files[0].as_str()))
}

fn diagnose(
    watched: &Watched,
    words: &[String],
    plan: &Plan,
    installation: &Installation,
) -> io::Result<Report> {
    let Watched { status, logs, processes, .. } = watched;
    let loader = Loader::here();
    let mut drivers: IndexMap<String, (Candidate, &[String])> = IndexMap::new();
    for process in processes {
        if let Some(driver) = process.libcuda().and_then(|path| loader.seen(path)) {
            drivers.entry(driver.real_path.clone()).or_insert((driver, &process.files));
        }
    }
    let run = Run {
        logs,
        has_failed: !status.success() && !status.signal().is_some_and(|it| ORDERS.contains(&it)),
        program: program(watched, words),
        drivers: &drivers.values().map(|(driver, _)| driver.clone()).collect::<Vec<_>>(),
        is_here: watched.has_reached_driver,
        library_count: watched.loaded().len(),
    };
    if !run.is_suspect() {
        return Ok(Report::of_logs(logs, Vec::new()));
    }
    let snapshot = gather(plan, &[], None, installation)?.host;
    let suspects = suspects::gather(watched, run.program, &run.reading(Some(&snapshot)), &loader)?;
    let way =
        |(driver, files): (Candidate, &[String])| loader.way_to(&driver, files).unwrap_or(driver);
    let drivers: Vec<_> = drivers.into_values().map(way).collect();
    let findings = Run { drivers: &drivers, ..run }.findings(&snapshot, &suspects);
    Ok(Report::of_logs(logs, findings).with_host(&snapshot))
}
