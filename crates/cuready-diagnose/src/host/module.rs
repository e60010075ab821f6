//! The kernel modules: `nvidia` does not hold the cards, or `nvidia_uvm` fails.

use cuready_catalogue::causes::RELOAD_UVM;
use cuready_finding::{Cause, Confidence, Finding, Operation, Subject};
use cuready_model::host::Card;

use super::codes::{code, nvml_code};
use super::facts::HostFacts;
use super::kernel_log::KernelEvent;
use super::remedy;
use super::{hardware, packages};

const RELOAD: &str = "Unload it and load it again, once no job uses any GPU";
const EIO: i32 = 5;
const ENXIO: i32 = 6;
const ENODEV: i32 = 19;

fn competing_driver(card: &Card) -> Option<(Cause, &str)> {
    let driver = card.driver.as_deref()?;
    match driver {
        "nouveau" | "nova_core" | "NovaCore" | "nova-core" => Some((Cause::NouveauBound, driver)),
        _ if driver.contains("vfio") || driver == "pci-stub" => Some((Cause::VfioBound, driver)),
        _ => None,
    }
}

/// Whether some other kernel driver has been given the card.
pub fn has_other_driver(card: &Card) -> bool {
    card.problem.is_some() || card.driver.as_deref().is_some_and(|driver| driver != "nvidia")
}

pub fn held_by_other_driver(host: &HostFacts) -> Vec<Finding> {
    let cards = host.passive.cards();
    if !cards.iter().all(has_other_driver) {
        return Vec::new();
    }
    let groups = crate::grouped(
        cards.iter().filter_map(|card| Some((competing_driver(card)?, &card.address))),
    );
    let finding = |((cause, driver), addresses): ((Cause, &str), Vec<_>)| {
        let finding = Finding::new(
            cause,
            format!("{driver} holds the GPU, so NVIDIA's driver cannot use it"),
        )
        .about(Subject::gpus(addresses))
        .evidence(host.holders());
        if cause == Cause::VfioBound {
            return finding.advice("Run the program in the virtual machine that has the GPU").fix(
                "Or remove the card's id from the settings that this finds, and reboot",
                "grep -rE 'vfio|pci.stub' /proc/cmdline /etc/modprobe.d /etc/driverctl.d",
            );
        }
        let name = if driver == "nouveau" { "nouveau" } else { "nova_core" };
        let blacklist =
            format!("echo 'blacklist {name}' | sudo tee -a /etc/modprobe.d/blacklist-{name}.conf");
        match packages::rebuild_initramfs(host) {
            Some(rebuild) => {
                finding.fix("Blacklist it, and reboot", format!("{blacklist} && {rebuild}"))
            }
            None => finding.advice(format!(
                "Blacklist the {name} module, rebuild the initial RAM disk, and reboot"
            )),
        }
    };
    groups.into_iter().map(finding).collect()
}

fn holds_a_card(host: &HostFacts) -> bool {
    host.passive.cards().iter().any(|card| card.driver.as_deref() == Some("nvidia"))
}

pub fn not_loaded(host: &HostFacts) -> Vec<Finding> {
    let (module, place) = (&host.passive.module, &host.passive.place);
    let said = host.nvml_error(nvml_code::DRIVER_NOT_LOADED);
    let is_absent = match host.passive.cards().is_empty() {
        true => said.is_some() || !host.passive.nodes.iter().any(|node| node.is_gpu()),
        false => !holds_a_card(host),
    };
    // Only a loaded module returns these codes, even if a sandbox hides it.
    let has_answered = host
        .code()
        .is_some_and(|error| (code::SYSTEM_NOT_READY..=*code::MPS.end()).contains(&error));
    let is_elsewhere = place.is_tegra || place.is_wsl || host.nvml.has_counted;
    if module.is_loaded || !is_absent || has_answered || is_elsewhere {
        return Vec::new();
    }
    // The module refuses to load when it can use no card.
    let refusals = hardware::at_start(host);
    if !refusals.is_empty() {
        return refusals;
    }
    let finding = Finding::new(Cause::ModuleNotLoaded, "the driver's kernel module is not loaded")
        .evidence(said)
        .evidence(host.holders());
    vec![why_not_loaded(finding, host)]
}

fn why_not_loaded(finding: Finding, host: &HostFacts) -> Finding {
    let module = &host.passive.module;
    if let Some(line) = host.logged(KernelEvent::Unsigned) {
        return packages::trust_module(finding.evidence([line]), host);
    }
    if module.is_installed == Some(false) && !host.is_container() {
        let kernel = host.passive.place.kernel.as_deref().unwrap_or_default();
        let fact = format!("the running kernel, {kernel}, has no nvidia module installed");
        return packages::build_module(finding.evidence([fact]), host);
    }
    let finding = match &module.blacklisted_in {
        Some(file) => finding
            .evidence([format!("{file} forbids loading it")])
            .advice("Remove that line; on a laptop, `prime-select` or a tool like it wrote it"),
        None => finding,
    };
    let load = "Load it; if that fails, its message says whether it must be rebuilt or signed";
    let finding = finding.fix(load, "sudo modprobe nvidia");
    match module.has_secure_boot {
        true => {
            let finding = finding.evidence(["Secure Boot is on, so the module must be signed"]);
            packages::trust_module(finding, host)
        }
        false => finding,
    }
}

/// The module is loaded, and has let go of every card or never took one.
pub fn holds_nothing(host: &HostFacts) -> Option<Finding> {
    let cards = host.passive.cards();
    let has_gpu_node = host.passive.nodes.iter().any(|node| node.is_gpu());
    let is_idle = cards.iter().any(|card| card.driver.is_none())
        && !holds_a_card(host)
        && !has_gpu_node
        && matches!(host.code(), None | Some(code::NO_DEVICE));
    let finding = Finding::new(Cause::ModuleNotLoaded, "the driver's kernel module holds no GPU")
        .confidence(Confidence::Likely)
        .evidence(host.holders());
    let finding = remedy::reload_module(finding, host, "Unload it and load it again").action(
        "If that fails, look for the reason in the kernel log",
        Operation::ShowKernelLog.into(),
        &host.setup,
    );
    is_idle.then_some(finding)
}

fn broken_uvm() -> Finding {
    Finding::new(Cause::UvmBroken, "the driver's unified-memory module, nvidia_uvm, does not work")
}

fn has_uvm(host: &HostFacts) -> bool {
    let place = &host.passive.place;
    !place.is_wsl && !place.is_tegra
}

pub fn uvm(host: &HostFacts) -> Option<Finding> {
    if !has_uvm(host) {
        return None;
    }
    if let Some(&errno @ (EIO | ENXIO | ENODEV)) = host.nvml.open_errors.get("nvidia-uvm") {
        // The snapshot's errors are Linux's, whichever system judges it.
        let error = match errno {
            EIO => "Input/output error",
            ENXIO => "No such device or address",
            _ => "No such device",
        };
        let fact = format!("opening /dev/nvidia-uvm fails: {error} (os error {errno})");
        return Some(broken_uvm().evidence([fact]).fix(RELOAD, RELOAD_UVM));
    }
    let finding = broken_uvm().confidence(Confidence::Likely);
    let is_absent =
        host.passive.node("nvidiactl").is_some() && host.passive.node("nvidia-uvm").is_none();
    let resumed = host.passive.was_suspended || host.logged(KernelEvent::Resumed).is_some();
    match host.code()? {
        code::UNKNOWN | code::NOT_INITIALIZED if is_absent => {
            let finding = finding
                .evidence(["there is no /dev/nvidia-uvm"])
                .fix("Load the module and create its node", "sudo nvidia-modprobe -u -c 0");
            Some(if host.is_container() {
                finding.advice("Then start the container again")
            } else {
                finding
            })
        }
        code::UNKNOWN if resumed => Some(
            finding
                .evidence(["the machine has been suspended since it booted"])
                .fix(RELOAD, RELOAD_UVM)
                .fix(
                    "Let the driver save its state next time",
                    "sudo systemctl enable nvidia-suspend nvidia-resume",
                ),
        ),
        code::NOT_INITIALIZED if host.passive.module.uses_hmm => Some(
            finding
                // Healthy machines have it on too.
                .confidence(Confidence::Possible)
                .evidence(["it uses heterogeneous memory management, which fails on some kernels"])
                .fix(
                    "Unload it and load it with that feature off, once no job uses any GPU",
                    format!("{RELOAD_UVM} uvm_disable_hmm=1"),
                ),
        ),
        _ => None,
    }
}

pub fn uvm_suspected(host: &HostFacts) -> Option<Finding> {
    let nvml_works = !host.nvml.gpus.is_empty();
    let finding = broken_uvm()
        .confidence(Confidence::Possible)
        .evidence(nvml_works.then_some("NVML, which does not need that module, lists the GPU"))
        .fix(RELOAD, RELOAD_UVM);
    has_uvm(host).then_some(finding)
}
