//! `cuready which`.

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use cuready_finding::Finding;
use cuready_loader::{Loader, Process, Root};
use cuready_model::path::path_text;

use crate::args::{Format, WhichArgs};
use crate::error::{Error, Result};
use crate::output::{Output, formatted};
use crate::report::{self, Report, Subject};
use crate::text;

pub fn which(args: &WhichArgs, format: Format) -> Result<Output> {
    let (subjects, findings) = match &args.program {
        Some(program) => of_program(&program.to_string_lossy())?,
        None if args.pids.is_empty() => (vec![of_environment()], Vec::new()),
        None => (of_processes(&args.pids)?, Vec::new()),
    };
    let report = Report::of_libraries(subjects, findings);
    Ok(Output::new(formatted(&report, format, text::which), &report.findings, []))
}

fn of_environment() -> Subject {
    let loader = Loader::here();
    let mut map = loader.plain_program();
    map.open_driver();
    for name in loader.cuda_libraries() {
        map.open(&name, "");
    }
    report::subject_of_map(&map)
}

pub fn of_program(name: &str) -> Result<(Vec<Subject>, Vec<Finding>)> {
    let is_path = name.contains(std::path::is_separator) || Path::new(name).is_file();
    let path =
        (!is_path).then(|| cuready_loader::on_path(name)).flatten().unwrap_or(path_text(name));
    let loader = Loader::here();
    let mut map = loader.load(&path).map_err(Error::in_file(Path::new(name)))?;
    let read_host = || {
        (cuready_host::read_passive(&Root::default()), cuready_host::unsearched_folders(&loader))
    };
    let findings = cuready_scan::linked_file(&path, &map, &loader, &BTreeSet::new())
        .map(|file| cuready_diagnose::which::findings(&file, read_host));
    map.open_driver();
    Ok((vec![report::subject_of_map(&map)], findings.unwrap_or_default()))
}

fn of_processes(pids: &[u32]) -> Result<Vec<Subject>> {
    let read = |&pid: &u32| match Process::read(pid) {
        Ok(process) => Ok(report::subject_of_process(pid, &process)),
        Err(source) => Err(match source.kind() {
            io::ErrorKind::NotFound => Error::NoSuchProcess(pid),
            io::ErrorKind::PermissionDenied => Error::ForeignProcess(pid),
            _ => Error::Process { pid, source },
        }),
    };
    let mut subjects = pids.iter().map(read).collect::<Result<Vec<_>>>()?;
    if subjects.len() > 1 {
        Subject::keep_differences(&mut subjects);
    }
    Ok(subjects)
}
