//! `cuready repair`: plans the repair, writes a copy, and checks that copy before putting it in place.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use cuready_diagnose::program::Verdict;
use cuready_model::path::path_text;
use cuready_os::file;
use cuready_repair::{Assemblers, RepairPlan, RepairProgress, RepairRequest};

use crate::args::{Format, RepairArgs};
use crate::atomic_file::{AtomicFile, folder_of};
use crate::error::{Error, Result};
use crate::output::{Output, formatted};
use crate::report::{self, Report};
use crate::{Installation, gather, network, text, workers};

fn open(path: &Path) -> Result<File> {
    network::require_local(path)?;
    // Opening a pipe would wait for its writer.
    match path.metadata().map_err(Error::in_file(path))?.is_file() {
        true => File::open(path).map_err(Error::in_file(path)),
        false => Err(Error::InputNotAFile(path.to_owned())),
    }
}

fn destination(target: &Path, source: &File, output: &Path) -> Result<PathBuf> {
    let is_folder = output.is_dir() || output.to_string_lossy().ends_with(std::path::is_separator);
    let path = if is_folder {
        output.join(target.file_name().unwrap_or_default())
    } else {
        output.to_owned()
    };
    let source = file::identity(target, &source.metadata()?)?;
    match path.metadata() {
        Ok(old) if file::identity(&path, &old)? == source => Err(Error::OutputIsInput(path)),
        Ok(old) if !old.is_file() => Err(Error::OutputNotAFile(path)),
        _ if !is_folder && !folder_of(&path).is_dir() => Err(Error::OutputHasNoFolder(path)),
        _ => Ok(path),
    }
}

fn assemblers(choice: Option<&Path>, installation: &Installation) -> Result<Assemblers> {
    Ok(match choice {
        None => Assemblers::installed(installation.python().folders())
            .with_driver(installation.prober()),
        Some(word) if word == Path::new("none") => Assemblers::default(),
        Some(word) if word == Path::new("driver") => {
            Assemblers::default().with_driver(installation.prober())
        }
        Some(path) => Assemblers::ptxas(path)?,
    })
}

fn write(
    request: &RepairRequest,
    plan: &RepairPlan,
    name: &str,
    mode: u32,
    path: &Path,
) -> Result<()> {
    fs::create_dir_all(folder_of(path))?;
    let copy_file = AtomicFile::create(path, mode)?;
    plan.write(copy_file.file())?;
    let copy = cuready_scan::scan_open(name, copy_file.file())?;
    if let Some(problem) = copy.problems.first() {
        return Err(Error::CopyUnreadable(problem.message.clone()));
    }
    if request.judge(&copy).0 >= Verdict::Partial {
        return Err(Error::CopyStillFails);
    }
    Ok(copy_file.commit()?)
}

pub fn repair(args: &RepairArgs, format: Format, installation: &Installation) -> Result<Output> {
    let (source, name) = (open(&args.target)?, path_text(&args.target));
    let output = args
        .output
        .as_ref()
        .map(|output| destination(&args.target, &source, output))
        .transpose()?;
    let output = output.filter(|_| !args.dry_run);
    let machine = gather::chosen_gpus(
        Vec::from_iter(args.machine.gpu.clone()),
        args.machine.driver.clone(),
        installation,
    )?
    .only()?;
    let (assemblers, progress) =
        (assemblers(args.assembler.as_deref(), installation)?, RepairProgress::default());
    let request = RepairRequest {
        gpu: &machine.gpu,
        question: machine.question(),
        assemblers: &assemblers,
        will_write: output.is_some(),
        progress: &progress,
    };
    let work = || {
        let inventory = cuready_scan::scan_open(&name, &source)?;
        if !inventory.problems.is_empty() {
            return Ok((inventory, None));
        }
        let mode = file::mode(&source.metadata()?);
        let plan = request.plan(source, &inventory)?;
        if let Some(path) = output.as_ref().filter(|_| plan.after.is_some()) {
            write(&request, &plan, &name, mode, path).map_err(Error::writing(path))?;
        }
        Result::Ok((inventory, Some(plan)))
    };
    let (inventory, plan) =
        workers::run(workers::REPAIRERS, "repairing", || workers::modules(&progress), work)?;
    let repair =
        plan.as_ref().map(|plan| report::repair_of(&name, &request, plan, output.as_deref()));
    let report = Report::of_repair(repair, plan.map(|plan| plan.findings).unwrap_or_default())
        .with_problems(&inventory.problems);
    let stdout = formatted(&report, format, |report| text::repair(report, &machine.to_string()));
    Ok(Output::new(stdout, &report.findings, &inventory.problems))
}
