//! Why CUDA does not work on Windows, where Device Manager tells what the kernel's log does on Linux.
//!
//! The codes are those of Microsoft's "Device Manager error messages".

use cuready_arch::Capability;
use cuready_catalogue::libraries::NVCUDA;
use cuready_finding::{
    Action, Cause, Confidence, EnvChange, Finding, Operation, Requirement, Scope, Severity, Subject,
};
use cuready_model::host::{ALLOCATOR_VARIABLES, Card, DriverModel};
use cuready_model::loader::{DllFolder, Source};

use super::codes::{code, nvml_code};
use super::facts::HostFacts;
use super::remedy::{self, Gpus};
use super::startup::Rule;
use super::{by_rule, hardware};
use crate::search_path::remove_folder;

const DRIVERS_PAGE: &str = "https://www.nvidia.com/drivers";
const REINSTALL: &str =
    "Install the NVIDIA driver again, with \"Perform a clean installation\" ticked";

/// The rules for a driver that lists no GPU. Each may assume that those above it do not hold.
pub const RULES: [(&str, Rule); 5] = [
    ("device-manager-shows-problem", stopped_cards),
    ("nvcuda-not-loaded", |host| Vec::from_iter(missing(host))),
    ("nvcuda-differs-from-driver", |host| Vec::from_iter(mismatch(host))),
    ("gpu-has-hardware-fault", hardware::at_start),
    ("driver-model-changes", |host| Vec::from_iter(pending_model(host))),
];

/// What is amiss although the driver lists GPUs.
pub fn beside_listed_gpus(host: &HostFacts) -> Vec<Finding> {
    let aside = |card: &Card| {
        let severity =
            if card.problem == Some(DISABLED) { Severity::Note } else { Severity::Warning };
        Some(stopped(card, host)?.severity(severity).evidence(["the other GPUs are not affected"]))
    };
    let pending = pending_model(host).map(|finding| finding.severity(Severity::Note));
    [
        by_rule("device-manager-shows-problem", host.passive.cards().iter().filter_map(aside)),
        by_rule("driver-model-changes", pending),
        by_rule("memory-pools-under-tcc", pools_under_tcc(host)),
    ]
    .concat()
}

const DISABLED: u32 = 22;

fn stopped_cards(host: &HostFacts) -> Vec<Finding> {
    let cards = host.passive.cards();
    let found: Vec<_> = cards.iter().filter_map(|card| stopped(card, host)).collect();
    // While one card works, the others are not why CUDA does not start.
    if found.len() == cards.len() { found } else { Vec::new() }
}

/// Why Windows does not run this card with NVIDIA's driver, if it does not.
fn stopped(card: &Card, host: &HostFacts) -> Option<Finding> {
    let gpu = format!("the GPU at {}", card.address);
    let failed = |summary: String| Finding::new(Cause::GpuInitFailed, summary);
    let finding = match card.problem {
        None if card.driver.as_deref() == Some("nvidia") => return None,
        Some(DISABLED) => {
            let enable = card.device.map(|device| {
                let id = format!(r"PCI\VEN_10DE&DEV_{device:04X}*");
                Action::shell(format!("Get-PnpDevice -PresentOnly -InstanceId '{id}' | Enable-PnpDevice"))
            });
            failed(format!("{gpu} is disabled")).action(
                "Enable it in Device Manager, or in a PowerShell that runs as administrator",
                enable.unwrap_or(Action::Advice),
                &host.setup,
            )
        }
        None | Some(1 | 28) => {
            let finding = Finding::new(Cause::DriverMissing, format!("{gpu} has no NVIDIA driver"))
                .evidence(card.driver.as_ref().map(|driver| format!("it is held by {driver}")));
            install_driver(finding, host, card.device.and_then(Capability::of_pci_device))
        }
        Some(14) => remedy::reboot(failed(format!("{gpu} will not work until Windows restarts")), host, "Restart it"),
        Some(12) => failed(format!("Windows has no address space for {gpu}"))
            .advice("Enable Above 4G Decoding in the firmware; give a virtual machine more 64-bit MMIO space"),
        Some(48 | 52) => failed(format!("Windows refuses to load the driver of {gpu}"))
            .advice(format!("Install a current, signed driver from {DRIVERS_PAGE}")),
        Some(_) => failed(format!("Windows could not start {gpu}, or has stopped it"))
            .advice(format!("{REINSTALL}, and restart Windows"))
            .advice("If that does not help, check the card's power cables and seating"),
    };
    let shown = card.problem.map(|code| format!("Device Manager shows code {code} for it"));
    Some(finding.about(Subject::gpus([&card.address])).led_by(shown))
}

/// Adds the driver for a GPU of this generation.
pub fn install_driver(finding: Finding, host: &HostFacts, gpu: Option<Capability>) -> Finding {
    let (which, needed) = match gpu.and_then(Capability::last_driver) {
        Some(last) => (format!("NVIDIA driver {last}"), Requirement::series("nvidia-driver", last)),
        None => ("the current NVIDIA driver".to_owned(), Requirement::any("nvidia-driver")),
    };
    let text = format!("Install {which} from {DRIVERS_PAGE}, and restart Windows");
    finding.action(text, Action::obtain(needed), &host.setup)
}

fn missing(host: &HostFacts) -> Option<Finding> {
    host.probe.load_error.as_ref()?;
    let lookup = &host.snapshot.libraries.libcuda;
    let finding = Finding::new(
        Cause::DriverMissing,
        format!("the NVIDIA driver's {NVCUDA} cannot be loaded"),
    )
    .about(Subject::file(NVCUDA))
    .evidence(lookup.flaws());
    Some(match host.passive.cards().is_empty() {
        true => {
            let finding = finding.evidence(["no pip or conda package includes the driver"]);
            install_driver(finding, host, None)
        }
        false => finding
            .evidence(host.holders())
            .advice(format!("{REINSTALL}; a copy of that DLL from elsewhere will not work")),
    })
}

/// `nvcuda.dll` is from another driver than the one that runs.
pub fn mismatch(host: &HostFacts) -> Option<Finding> {
    let library = host.probe.library.as_ref()?;
    let versions = library.version().zip(host.nvml.version.clone());
    let is_reported = host.code() == Some(code::DRIVER_MISMATCH)
        || host.nvml_error(nvml_code::VERSION_MISMATCH).is_some();
    let summary = match versions.filter(|(own, running)| own != running) {
        Some((own, running)) => {
            format!("{NVCUDA} is from driver {own}, but driver {running} is running")
        }
        None if is_reported => format!("{NVCUDA} does not match the driver that is running"),
        None => return None,
    };
    let finding = Finding::new(Cause::DriverMismatch, summary)
        .about(host.libcuda_subject())
        .confidence(Confidence::Likely);
    Some(match host.libcuda().filter(|file| file.source != Source::Dll(DllFolder::System)) {
        Some(stray) => remove_folder(finding, stray, host.passive).advice(REINSTALL),
        None => remedy::reboot(finding, host, "If the driver was updated, restart Windows")
            .advice(format!("{REINSTALL}, if that does not help")),
    })
}

/// The driver answers that it does not know what is wrong.
pub fn stuck(host: &HostFacts) -> Option<Finding> {
    host.code().filter(|code| *code == code::UNKNOWN)?;
    let finding =
        Finding::new(Cause::GpuInitFailed, "the driver is loaded, but does not start CUDA")
            .confidence(Confidence::Possible)
            .evidence(["that can follow sleep, a crash of the GPU or an update of the driver"]);
    let finding = remedy::reboot(finding, host, "Restart Windows");
    Some(finding.advice(format!("{REINSTALL}, if that does not help")))
}

/// Windows' watchdog has ended the test kernel, which is far too short for that on a sound GPU.
pub fn timed_out(which: &Gpus, host: &HostFacts) -> Finding {
    Finding::new(
        Cause::DriverHung,
        format!("Windows reset {}, which did not answer in time", which.label),
    )
    .evidence(["under WDDM a GPU is reset after two seconds without an answer"])
    .fix("See whether another program keeps it busy", remedy::LIST_JOBS)
    .action("Look for the driver's errors", Operation::ShowKernelLog.into(), &host.setup)
}

fn pending_model(host: &HostFacts) -> Option<Finding> {
    let mut gpus = host.nvml.gpus.iter().map(|gpu| &gpu.health);
    let (gpu, (now, next)) =
        gpus.find_map(|gpu| Some((gpu, gpu.driver_models.filter(|(now, next)| now != next)?)))?;
    let summary =
        format!("a GPU will change from {} to {} when Windows restarts", now.name(), next.name());
    let finding = Finding::new(Cause::GpuInitFailed, summary)
        .about(Subject::gpus(&gpu.pci_id))
        .confidence(Confidence::Possible);
    Some(remedy::reboot(finding, host, "To finish the change, restart Windows"))
}

/// TCC has no stream-ordered allocator (NVIDIA/cuda-python#206).
fn pools_under_tcc(host: &HostFacts) -> Option<Finding> {
    let asks_for_pools = |name: &&str| {
        host.passive.variable(name).is_some_and(|value| value.contains("cudaMallocAsync"))
    };
    let name = ALLOCATOR_VARIABLES.into_iter().find(asks_for_pools)?;
    let mut models = host.nvml.gpus.iter().filter_map(|gpu| gpu.health.driver_models);
    models.find(|(now, _)| *now == DriverModel::Tcc)?;
    let summary =
        format!("{name} asks for cudaMallocAsync, which a GPU in TCC mode does not support");
    let finding = Finding::new(Cause::BadSetting, summary)
        .about(Subject::setting(name))
        .scope(Scope::Environment)
        .severity(Severity::Warning)
        .confidence(Confidence::Likely)
        .evidence([
            "PyTorch's first allocation on that GPU fails with \"operation not supported\"",
        ]);
    Some(finding.action("Unset it", Action::set_env(name, EnvChange::Unset), &host.setup))
}
