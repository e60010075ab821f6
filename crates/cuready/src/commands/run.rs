//! `cuready run`.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::time::Instant;

use cuready_diagnose::exit_status::{is_failure, is_refused_by_windows};
use cuready_diagnose::run::{LoadedDriver, Messages, Run};
use cuready_host::GatherOptions;
use cuready_log::Log;
use cuready_model::host::Task;
use cuready_model::inventory::Inventory;
use cuready_model::snapshot_file::SnapshotFile;
use cuready_model::stack::Stack;
use cuready_os::signal_of;
use cuready_watch::{Error as WatchError, Inherited, Process, Suspicion, Watched};
use indexmap::{IndexMap, IndexSet};

use crate::args::{Format, RunArgs};
use crate::error::{Error, Result};
use crate::output::{Exit, Output, print_error};
use crate::report::{Command, Report, to_json};
use crate::{Installation, gather, markdown, suspects, text, traceback};

pub fn run(
    args: &RunArgs,
    format: Format,
    installation: &Installation,
    inherited: &Inherited,
) -> Result<Output> {
    // Bad arguments are refused now, and not after the command has run for hours.
    let options = gather::options(&args.host, Task::Launch, format)?;
    let create = |path| File::create(path).map(|file| (path, file)).map_err(Error::in_file(path));
    let report_file = args.report.as_deref().map(create).transpose()?;
    let words: Vec<_> =
        args.command.iter().map(|word| word.to_string_lossy().into_owned()).collect();

    let mut stderr = String::new();
    let mut not_started = |error: io::Error| {
        stderr += &text::error_line(&format!("{}: {error}", words[0]));
        // These are the statuses that a shell would give.
        let code = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
        Watched { status: cuready_watch::exited_with(code), ..Watched::default() }
    };
    let watched = match cuready_watch::watch(&args.command, inherited) {
        Ok(watched) => watched,
        Err(WatchError::Start(error)) => not_started(error),
        // The job matters more than our report on it.
        Err(WatchError::Watch(error)) => {
            let why = format!("cannot watch {}, so it runs unwatched: {error}", words[0]);
            print_error(&text::error_line(&why));
            not_started(cuready_watch::run_unwatched(&args.command, inherited))
        }
        Err(WatchError::Wait(source)) => {
            return Err(Error::Wait { program: words[0].clone(), source });
        }
    };
    let status = watched.status;
    let report = report(watched, words, options, installation, &mut stderr);
    if !report.findings.is_empty() {
        stderr += &match format {
            Format::Json => to_json(&report),
            Format::Markdown => markdown::diagnosis(&report),
            _ => text::run(&report),
        };
    }
    if let Some((path, mut file)) = report_file
        && let Err(error) = file.write_all(to_json(&report).as_bytes())
    {
        stderr += &text::error(&Error::in_file(path)(error));
    }
    Ok(Output { stdout: String::new(), stderr, exit: Exit::LikeChild(status) })
}

fn report(
    watched: Watched,
    words: Vec<String>,
    options: GatherOptions,
    installation: &Installation,
    stderr: &mut String,
) -> Report {
    let Watched { status, outputs, driver_logs, processes } = watched;
    let (has_failed, has_driver_log) =
        (is_failure(status.code(), signal_of(status)), !driver_logs.is_empty());
    let mut messages = Messages::default();
    let tails: String = outputs.iter().map(|output| output.tail.as_str()).collect();
    outputs.into_iter().for_each(|output| messages.add_output(output.log, &output.tail));
    driver_logs.into_iter().for_each(|log| messages.add_driver_log(log));
    messages.add_command(&words);
    let processes = processes.with_cuda(match has_failed {
        _ if has_driver_log => Suspicion::CudaError,
        true if messages.has_failure_message() => Suspicion::CudaError,
        true => Suspicion::Failed,
        false => Suspicion::None,
    });
    let loaded: IndexSet<_> = processes.iter().flat_map(|process| &process.files).collect();
    let run = Run {
        messages: &messages,
        has_failed,
        program: program(messages.logs(), &words, &processes),
        drivers: &[],
        had_context: processes.iter().any(|process| process.has_context),
        library_count: loaded.len(),
    };
    // If the program did not fail, no context is opened: the next job may want the GPUs.
    let options =
        GatherOptions { task: if has_failed { options.task } else { Task::Identify }, ..options };
    let mut packages = None;
    if has_failed && tails.contains("  File \"") {
        let named = run.frameworks_named_in(&tails);
        // An error that is raised in compiled code has no frame in its package.
        let loaded = loaded.iter().filter(|_| messages.has_failure_message());
        let paths = loaded.fold(tails.clone(), |text, path| text + "\n" + path);
        packages = traceback::packages(&words[0], &paths, &named, &options.root, installation);
    }
    let packages =
        packages.map(|(inventory, stack)| Packages { inventory, stack, traceback: tails });
    let mut report =
        diagnose(run, &processes, packages, &options, installation).unwrap_or_else(|error| {
            *stderr += &text::error(&error);
            Report::of_logs(messages.logs(), run.findings_without_host())
        });
    if status.code().is_some_and(is_refused_by_windows) {
        let refused = super::which::of_program(&words[0]).map(|(_, findings)| findings);
        report.findings.splice(0..0, refused.unwrap_or_default());
    }
    let loaded = loaded.into_iter().cloned().collect();
    report.run =
        Some(Command { command: words, status: status.code(), signal: signal_of(status), loaded });
    report
}

/// The script that failed or was given, or else the first program that loaded a CUDA library.
fn program<'a>(logs: &'a [Log], words: &'a [String], processes: &'a [Process]) -> Option<&'a str> {
    let in_traceback = Log::all_values(logs, "script").map(|(path, _)| path).last();
    let parts =
        words.iter().flat_map(|word| [word.as_str()].into_iter().chain(word.split_whitespace()));
    let mut given = parts.filter(|part| part.ends_with(".py") && Path::new(part).is_file());
    in_traceback.or(given.next()).or(processes.first().map(Process::program))
}

/// The GPU packages that a failed Python program was using.
struct Packages {
    inventory: Inventory,
    stack: Stack,
    traceback: String,
}

fn diagnose(
    run: Run,
    processes: &[Process],
    packages: Option<Packages>,
    options: &GatherOptions,
    installation: &Installation,
) -> Result<Report> {
    let logs = run.messages.logs();
    // One process for each libcuda.
    let users: IndexMap<_, _> =
        processes.iter().filter_map(|process| Some((process.libcuda()?, process))).collect();
    let trace = |user: &Process| Some(LoadedDriver { file: user.trace_libcuda()?, probe: None });
    let (users, mut drivers): (Vec<_>, Vec<_>) =
        users.into_values().filter_map(|user| Some((user, trace(user)?))).unzip();
    let before_probes = Run { drivers: &drivers, ..run };
    let suspects = suspects::gather(&before_probes, processes)?;
    let is_suspect = before_probes.is_suspect(&suspects);
    if !is_suspect && packages.is_none() {
        return Ok(Report::of_logs(logs, Vec::new()));
    }
    // If only the packages are in doubt, it is enough to know what the GPUs are.
    let task = if is_suspect { options.task } else { Task::Identify };
    let options = &GatherOptions { task, root: options.root.clone(), ..*options };
    let host = gather::host(options, installation)?.host;
    let deadline = Instant::now() + options.timeout;
    for (driver, user) in drivers.iter_mut().zip(users) {
        if user.is_ours && !driver.is_host_library(&host) && !driver.file.is_stub() {
            let path = &driver.file.path;
            driver.probe = installation.prober().try_library(path, options.task, deadline).ok();
        }
    }
    let run = Run { drivers: &drivers, ..run };
    let mut findings = if is_suspect { run.findings(&host, &suspects) } else { Vec::new() };
    let mut machine = SnapshotFile::new(host, Vec::new());
    if let Some(Packages { inventory, stack, traceback }) = packages {
        (machine.targets, machine.stack) = (vec![inventory], Some(stack));
        run.add_package_findings(&machine, &traceback, &mut findings);
    }
    Ok(Report::of_logs(logs, findings).with_host(&machine.host))
}
