//! What surrounds the driver: the daemons that CUDA can depend on, and how it was installed.

mod installation;

use cuready_arch::DriverVersion;
use cuready_loader::Root;
use cuready_model::host::{Passive, Services};
use cuready_model::path::file_name;
use regex_lite::Regex;

use self::installation::installed_debs;
use crate::field;
use crate::linux::kernel_log::{Boot, tail};
use crate::probe::COMMAND;

const MANAGER_LOG: &str = "var/log/fabricmanager.log";
const MANAGER_FILES: [&str; 7] = [
    "usr/bin/nv-fabricmanager",
    "usr/lib/systemd/system/nvidia-fabricmanager.service",
    "lib/systemd/system/nvidia-fabricmanager.service",
    "etc/systemd/system/nvidia-fabricmanager.service",
    "etc/systemd/system/multi-user.target.wants/nvidia-fabricmanager.service",
    "run/nvidia-fabricmanager",
    MANAGER_LOG,
];
/// The daemons that keep the driver's device nodes open.
const DAEMONS: [&str; 4] =
    ["nvidia-persistenced", "nv-fabricmanager", "nvidia-cuda-mps-control", "nv-hostengine"];
/// The modules that every driver has on top of `nvidia`.
const USUAL_MODULES: [&str; 3] = ["nvidia_uvm", "nvidia_drm", "nvidia_modeset"];
/// Mellanox, whose bridges manage the NVSwitches of an HGX B200.
const BRIDGE_VENDOR: &str = "0x15b3";

pub(crate) fn read(root: &Root, passive: &Passive) -> Services {
    let mut services = Services::default();
    let own = rustix::process::getpid().as_raw_nonzero().to_string();
    for pid in root.list("proc").into_iter().filter(|name| name.parse::<u32>().is_ok()) {
        let text = |name: &str| root.text(format!("proc/{pid}/{name}"));
        // Reading the command line of a stuck process can block, so its name comes first.
        let Some(name) = text("comm").or_else(|| text("cmdline")) else { continue };
        let name = file_name(name.split(['\0', ' ']).next().unwrap_or_default());
        // The kernel keeps 15 bytes of a name.
        let is = |daemon: &str| name.starts_with(&daemon[..daemon.len().min(15)]);
        services.sees_processes |= pid == "1" && passive.place.container.is_none();
        services.is_manager_running |= is("nv-fabricmanager");
        services.is_subnet_manager_running |= is("nvlsm");
        services.is_mps_running |= is("nvidia-cuda-mps-control");
        services.module_users.extend(DAEMONS.into_iter().filter(|name| is(name)).map(Into::into));
        let is_stuck = |status: String| {
            field(&status, "State:").is_some_and(|state| state.starts_with('D'))
                && field(&status, "PPid:") != Some(&own)
        };
        services.stuck_probes +=
            usize::from(name == COMMAND && text("status").is_some_and(is_stuck));
    }
    let modules = root.list("sys/module/nvidia/holders").into_iter();
    services.module_users.extend(modules.filter(|name| !USUAL_MODULES.contains(&&**name)));
    services.module_users.sort();
    services.module_users.dedup();
    let dpkg_status = root.open("var/lib/dpkg/status").and_then(tail).unwrap_or_default();
    services.installation = Some(installation::read(root, &dpkg_status));
    services.is_manager_installed =
        MANAGER_FILES.iter().any(|path| root.exists(path) || root.link(path).is_some());
    services.has_switch_bridge = has_switch_bridge(root);
    if services.is_manager_installed || services.has_switch_bridge || passive.switches > 0 {
        services.manager_version = packaged_version(&dpkg_status).or_else(|| logged_version(root));
    }
    services
}

/// Whether a bridge's vital product data marks it as a manager of NVSwitches. Only root may read that.
fn has_switch_bridge(root: &Root) -> bool {
    let classes = ["sys/class/infiniband", "sys/bus/pci/devices"];
    let [adapters, devices] = classes
        .map(|class| root.list(class).into_iter().map(move |name| format!("{class}/{name}")));
    let devices = devices
        .filter(|device| root.text(format!("{device}/vendor")).as_deref() == Some(BRIDGE_VENDOR));
    let adapters: Vec<_> = adapters.map(|adapter| format!("{adapter}/device")).collect();
    let candidates = if adapters.is_empty() { devices.collect() } else { adapters };
    candidates.iter().any(|device| {
        let data = root.bytes(format!("{device}/vpd"), 512).unwrap_or_default();
        data.windows(6).any(|word| word == b"SW_MNG")
    })
}

fn packaged_version(dpkg_status: &str) -> Option<DriverVersion> {
    let is_manager = |name: &str| name.starts_with("nvidia-fabricmanager") && !name.contains("dev");
    let (_, version, _) = installed_debs(dpkg_status).find(|(name, ..)| is_manager(name))?;
    DriverVersion::parse(version)
}

/// Fabric Manager's version as a log gives it. The system's log comes first, because Fabric Manager
/// refuses a driver of another version before it opens its own log.
fn logged_version(root: &Root) -> Option<DriverVersion> {
    let pattern = r"(?i)fabric manager (?:NVIDIA GPU driver interface )?version:? (\d{3}[.\d]+\d)";
    let pattern = Regex::new(pattern).expect("the pattern is valid");
    let boot = Boot::read(root);
    let system = ["var/log/syslog", "var/log/messages"].map(|path| boot.lines_in(root, path));
    let logs = system.into_iter().chain([root.open(MANAGER_LOG).and_then(tail)]);
    logs.flatten().find_map(|log| {
        let mut lines = log.lines().rev().filter(|line| line.contains("version"));
        DriverVersion::parse(&lines.find_map(|line| pattern.captures(line))?[1])
    })
}
