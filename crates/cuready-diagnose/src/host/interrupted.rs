//! A driver call hung, or ended its process.

use cuready_finding::{Action, Cause, Confidence, Finding, Operation, Severity, Subject};
use cuready_model::host::{GpuReport, Interruption, Snapshot, Task};

use super::facts::HostFacts;
use super::kernel_log::KernelEvent;

/// Whether the finding rests on a single timeout, which under a monitor's short limit can be a slow
/// start. A stuck probe from an earlier check, or a stall in the kernel log, would confirm it.
pub fn is_undecided(snapshot: &Snapshot, finding: &Finding) -> bool {
    finding.cause == Cause::DriverHung
        && snapshot.services.stuck_probes == 0
        && !super::deep::has_hung(snapshot)
        && HostFacts::new(snapshot).logged(KernelEvent::Stalled).is_none()
}

pub fn at_start(interruption: Interruption, host: &HostFacts) -> Finding {
    let call = match host.probe.last_call.as_deref() {
        None | Some("dlopen") => format!("loading {}", host.driver_name()),
        Some(call) => call.to_owned(),
    };
    stopped(interruption, &call, host).evidence(host.origin())
}

/// Every GPU works in a process of its own, but not all of them in one.
pub fn together(interruption: Interruption, host: &HostFacts) -> Finding {
    let finding = stopped(interruption, "the probe of all GPUs at once", host)
        .evidence(["each GPU answered in a process of its own"]);
    match interruption {
        Interruption::Hung => finding.severity(Severity::Warning).confidence(Confidence::Possible),
        _ => finding,
    }
}

pub fn on_gpus(
    interruption: Interruption,
    gpus: &[(String, &GpuReport)],
    host: &HostFacts,
) -> Finding {
    let call = |(label, gpu): &(String, &GpuReport)| {
        format!("{} on {label}", gpu.last_call.as_deref().unwrap_or("its first call"))
    };
    let addresses = gpus.iter().filter_map(|(_, gpu)| gpu.identity.as_ref()?.pci_id.as_ref());
    stopped(interruption, &crate::listed(gpus.iter().map(call)), host)
        .about(Subject::gpus(addresses))
        .evidence(host.origin())
}

/// A call of NVML, or a read of one of the driver's files, hung or crashed.
pub fn in_nvml(host: &HostFacts) -> Option<Finding> {
    let pending = host.nvml.gpus.iter().enumerate().filter_map(|(index, gpu)| {
        let place = gpu.health.pci_id.clone().unwrap_or_else(|| format!("NVML's index {index}"));
        Some(format!("{} on the GPU at {place}", gpu.pending_call.as_ref()?))
    });
    let calls = Some(crate::listed(pending)).filter(|calls| !calls.is_empty());
    let calls = calls.or(host.nvml.last_call.clone()).unwrap_or("NVML".to_owned());
    let finding = stopped(host.nvml.interruption?, &calls, host);
    let has_run = |gpu: &GpuReport| gpu.has_succeeded() && !gpu.is_spared;
    Some(match host.snapshot.task != Task::Identify && host.probe.gpus.iter().any(has_run) {
        true => finding
            .severity(Severity::Warning)
            .evidence(["CUDA works, but nvidia-smi and NCCL need NVML"]),
        false => finding,
    })
}

pub fn stopped(interruption: Interruption, calls: &str, host: &HostFacts) -> Finding {
    let ending = match interruption {
        Interruption::Hung => return hung(calls, host),
        Interruption::Signal(signal) => format!("was killed by {}", signal_name(signal)),
        // Windows' own statuses have the top bit set, and are known by their hexadecimal form.
        Interruption::Exit(status @ ..0) => format!("ended with exception {status:#010X}"),
        Interruption::Exit(status) => format!("was made to exit with status {status}"),
    };
    Finding::new(Cause::DriverCrashed, format!("the NVIDIA driver crashed in {calls}"))
        // The kernel's out-of-memory killer and job schedulers end processes too.
        .confidence(match interruption {
            Interruption::Signal(9 | 15) => Confidence::Possible,
            _ => Confidence::Proven,
        })
        .evidence([format!("the probe process {ending}")])
        .advice("Reinstall the driver, so that all its parts match, and reboot")
        .action(
            "Look for the driver's error in the system's log",
            Operation::ShowKernelLog.into(),
            &host.setup,
        )
}

fn hung(calls: &str, host: &HostFacts) -> Finding {
    let (timeout, stuck) = (host.snapshot.timeout_ms, host.snapshot.services.stuck_probes);
    Finding::new(Cause::DriverHung, format!("the NVIDIA driver did not answer in {calls}"))
        .evidence([format!("the call had not returned after {} s", timeout as f64 / 1000.0)])
        .evidence((stuck > 0).then(|| {
            format!("earlier checks have left {stuck} of their processes stuck in the driver")
        }))
        .evidence(host.logged(KernelEvent::Stalled))
        .action(
            "Look in the kernel log for a GPU that has failed, which needs a reset or a reboot",
            Operation::ShowKernelLog.into(),
            &host.setup,
        )
        .action(
            "Many GPUs without persistence mode can start slowly, so allow more time",
            Action::cuready(["check", "--timeout", &(timeout / 1000 * 3).max(60).to_string()]),
            &host.setup,
        )
}

fn signal_name(signal: i32) -> String {
    let name = match signal {
        4 => "SIGILL",
        6 => "SIGABRT",
        7 => "SIGBUS",
        8 => "SIGFPE",
        9 => "SIGKILL",
        11 => "SIGSEGV",
        15 => "SIGTERM",
        _ => return format!("signal {signal}"),
    };
    format!("signal {signal} ({name})")
}
