//! Turns a failed call into a finding, with the command's own rules wherever the host may be why.

use std::fs;
use std::os::unix::process::parent_id;
use std::time::Duration;

use cuready_diagnose::host::code::NOT_INITIALIZED;
use cuready_diagnose::runtime::Failure;
use cuready_driver::CallError;
use cuready_host::GatherOptions;
use cuready_loader::Root;
use cuready_model::host::{GpuReport, Identity, Probe, Snapshot, Task};

use super::driver::{Driver, GpuInfo};
use super::judge;
use crate::client::Client;
use crate::{Cause, Confidence, Finding, Severity};

const TIMEOUT: Duration = Duration::from_secs(20);

/// The host's facts around what this process met. A fresh process adds NVML's, and shows whether
/// the driver starts without the device variables.
fn snapshot(probe: Probe, client: &Client) -> (Snapshot, Option<Probe>) {
    let root = Root::at("/");
    let plan = GatherOptions {
        root,
        task: Task::Identify,
        timeout: TIMEOUT,
        spares_jobs: true,
        is_thorough: true,
        is_deep: false,
    };
    let prober = client.prober().filter(|_| probe.library.is_some());
    match prober.and_then(|prober| cuready_host::gather(&plan, prober).ok()) {
        Some(mut snapshot) => {
            let fresh = std::mem::replace(&mut snapshot.probe, probe);
            (Snapshot { task: Task::Launch, ..snapshot }, Some(fresh))
        }
        None => (cuready_host::gather_around(probe, &plan.root), None),
    }
}

fn root_cause(snapshot: Snapshot, error: Option<&CallError>, client: &Client) -> Finding {
    judge::first_error(Failure::Start(snapshot.into()), client).unwrap_or_else(|| {
        Finding::new(Cause::Unknown, "CUDA does not work in this process")
            .evidence(error.map(CallError::to_string))
            .fix("Check the machine", "cuready")
    })
}

pub fn of_start(probe: Probe, client: &Client) -> Finding {
    let error = probe.init_error.clone();
    let (snapshot, fresh) = snapshot(probe, client);
    let does_fresh_work = fresh.as_ref().map(Probe::has_succeeded);
    let is_uninitialized = error.as_ref().and_then(CallError::code) == Some(NOT_INITIALIZED);
    match does_fresh_work {
        None | Some(true) if is_uninitialized && is_unexecuted_child() => forked(parent_id())
            .confidence(Confidence::Likely)
            .led_by(error.map(|error| error.to_string())),
        Some(true) => root_cause(snapshot, error.as_ref(), client)
            .at_best(Confidence::Possible)
            .evidence(["a fresh process does start CUDA, so this one may have tried earlier with other settings"]),
        _ => root_cause(snapshot, error.as_ref(), client),
    }
}

/// Whether this process was forked and has executed nothing since.
fn is_unexecuted_child() -> bool {
    const FORKED_NO_EXEC: u64 = 0x40;
    let stat = fs::read_to_string("/proc/self/stat").unwrap_or_default();
    let flags = stat
        .rsplit(')')
        .next()
        .and_then(|fields| fields.split_whitespace().nth(6)?.parse::<u64>().ok());
    // Some sandboxes report no flags.
    let command = |process: &str| fs::read(format!("/proc/{process}/cmdline")).ok();
    flags.is_some_and(|flags| flags & FORKED_NO_EXEC != 0)
        || command("self").is_some_and(|own| Some(own) == command(&parent_id().to_string()))
}

pub fn of_gpu(
    driver: &Driver,
    (index, identity): (usize, Option<Identity>),
    error: CallError,
    client: &Client,
) -> Finding {
    let untried = |other| GpuReport {
        identity: driver.cuda.device(other as u32).and_then(cuready_host::probe::identify).ok(),
        outcome: Some(Ok(())),
        is_spared: true,
        ..GpuReport::default()
    };
    let mut gpus: Vec<_> = (0..driver.gpu_count()).map(untried).collect();
    gpus[index] = GpuReport { identity, outcome: Some(Err(error.clone())), ..GpuReport::default() };
    let (library, cuda) = (Some(driver.library.clone()), Some(driver.cuda_version));
    let probe = Probe { library, cuda, gpus, ..Probe::default() };
    let mut finding = root_cause(snapshot(probe, client).0, Some(&error), client);
    if finding.cause == Cause::Unknown {
        finding.summary = format!("a call of the driver failed on GPU {index}");
    }
    finding
}

pub fn forked(parent: u32) -> Finding {
    Finding::new(Cause::ForkedContext, "CUDA was started before this process was forked")
        .evidence([format!("process {parent} started it, and CUDA does not survive a fork")])
        .advice("Start workers afresh, in Python with multiprocessing.set_start_method(\"spawn\")")
        .advice("Or first use the GPU after the fork, or give the child the CPU back end")
}

pub fn no_such_gpu(name: &str, count: usize) -> Finding {
    Finding::new(Cause::DeviceOrdinal, format!("there is no visible GPU {name:?}"))
        .evidence([format!("the driver lists {count}, numbered from 0")])
        .fix("Name one of those, by index or UUID", "cuready devices")
}

pub fn fault(
    gpu: &GpuInfo,
    error: &CallError,
    running: &[String],
    last_launched: Option<&str>,
) -> Finding {
    let mut suspects: Vec<_> =
        running.iter().map(|kernel| format!("{kernel} was running")).collect();
    suspects.sort();
    suspects.dedup();
    suspects.extend(last_launched.map(|kernel| {
        format!("{kernel} was the last that you launched on arrays, but an earlier one is possible")
    }));
    if suspects.is_empty() {
        suspects
            .push("no kernel of yours was running here, so it may be another library's".to_owned());
    }
    let finding = Finding::new(Cause::KernelFault, format!("a kernel faulted on {gpu}"))
        .evidence([error.to_string()])
        .evidence(suspects)
        .evidence([match last_launched {
            Some(_) => "the arrays there are lost, and this process cannot use that GPU again",
            None => "no input was changed, but this process cannot use that GPU again",
        }]);
    let checked = last_launched.map(
        |_| "For a kernel in Python, add boundscheck=True to cuda.jit, or set CUREADY_BACKEND=cpu",
    );
    checked
        .into_iter()
        .fold(finding, Finding::advice)
        .fix("Find the line", "compute-sanitizer PROGRAM")
}

pub fn out_of_memory(gpu: &GpuInfo, facts: impl IntoIterator<Item = String>) -> Finding {
    Finding::new(Cause::OutOfMemory, format!("one batch of the work does not fit on {gpu}"))
        .evidence(facts)
        .advice(
            "Use more partitions: a kernel of yours and a cache each take a whole one at a time",
        )
}

/// An array's counterpart of `shortage`, which [`out_of_memory`] made for a batch. Its first fix
/// is about partitions, which arrays do not have; the later ones hold for both.
pub fn array_too_large(gpu: &GpuInfo, size: String, shortage: Finding) -> Finding {
    let mut finding =
        Finding::new(Cause::OutOfMemory, format!("an array of {size} does not fit on {gpu}"))
            .evidence(shortage.evidence)
            .advice("Drop the arrays that you no longer need, or work in pieces");
    finding.fixes.extend(shortage.fixes.into_iter().skip(1));
    finding
}

pub fn without_library(
    gpu: &GpuInfo,
    (name, purpose, variable): (&str, &str, &str),
    facts: Vec<String>,
) -> Finding {
    Finding::new(Cause::ToolkitWrongForGpu, format!("{purpose} without {name} on {gpu}"))
        .severity(Severity::Note)
        .confidence(Confidence::Possible)
        .evidence(facts)
        .advice(format!(
            "For faster work on large arrays, install a {name} that suits this GPU and its driver"
        ))
        .fix("Or do without it and this note", format!("export {variable}=0"))
}

pub fn not_pinned(error: &CallError) -> Finding {
    Finding::new(Cause::OutOfMemory, "the host has no memory that the driver can pin")
        .evidence([error.to_string()])
        .fix("Free some, or lift this process's limits", "free -h; ulimit -v -l")
}
