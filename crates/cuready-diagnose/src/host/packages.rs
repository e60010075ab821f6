//! Fixes that install or rebuild the driver.
//!
//! A package from another source or flavour than the installed driver's removes that driver or
//! leaves it half replaced. So there is a command only where the distribution, its release and the
//! driver's origin are known, and otherwise advice. Whatever must match the loaded module is pinned
//! to its version, since a newer one would stop CUDA for every job that starts before a reboot.

use cuready_arch::{Branch, Capability};
use cuready_finding::Finding;

use super::case::{Case, branch};
use super::remedy::fix;
use crate::quoted;

#[derive(Clone, Copy, PartialEq)]
pub enum Distribution {
    Ubuntu,
    Debian,
    Fedora,
    /// Red Hat's and those like it.
    Enterprise,
    Arch,
    Suse,
}

use Distribution::{Arch, Debian, Enterprise, Fedora, Suse, Ubuntu};

/// Where the installed driver came from.
#[derive(Clone, Copy, PartialEq)]
enum Origin {
    /// No trace of one was found.
    Nothing,
    Deb {
        branch: Option<u32>,
        is_server: bool,
        is_from_ubuntu: bool,
    },
    RpmFusion,
    NvidiaRpm,
    Runfile,
    Unknown,
}

/// `None` in a container, whose distribution says nothing of its host's, and on a system that is
/// updated as a whole image.
pub fn distribution(case: &Case) -> Option<Distribution> {
    let known = |id: &String| match id.as_str() {
        "ubuntu" => Some(Ubuntu),
        "debian" => Some(Debian),
        "fedora" => Some(Fedora),
        "rhel" | "centos" | "amzn" | "ol" => Some(Enterprise),
        "arch" => Some(Arch),
        "suse" | "opensuse" | "sles" => Some(Suse),
        _ => None,
    };
    let installation = case.snapshot.services.installation.as_ref();
    let is_fixed = case.is_container() || installation.is_some_and(|found| found.is_image_based);
    case.passive.place.distribution.iter().find_map(known).filter(|_| !is_fixed)
}

/// The first number of the distribution's version. Amazon Linux 2023 is packaged for like 9.
fn release(case: &Case) -> Option<u32> {
    let release = branch(case.passive.place.distribution_version.as_deref()?)?;
    Some(if release == 2023 { 9 } else { release })
}

fn origin(case: &Case) -> Origin {
    let Some(found) = &case.snapshot.services.installation else { return Origin::Unknown };
    // A transitional package keeps an old branch in its name, and pulls in a newer driver.
    let mut debs = found.debs.iter().filter(|deb| {
        deb.branch.is_none_or(|named| Some(named) == branch(&deb.version))
            && case.driver_version().is_none_or(|version| version == deb.version)
    });
    // Debian has helper packages without a branch beside a driver that has one.
    let deb = debs.clone().find(|deb| deb.branch.is_some()).or_else(|| debs.next());
    let has_dnf = match distribution(case) {
        Some(Enterprise) => release(case) >= Some(8),
        other => other == Some(Fedora),
    };
    let has_traces = !found.debs.is_empty() || found.has_dkms || found.has_akmods;
    match deb {
        _ if found.has_runfile => Origin::Runfile,
        Some(deb) => Origin::Deb {
            branch: deb.branch,
            is_server: deb.is_server,
            is_from_ubuntu: deb.is_from_ubuntu,
        },
        None if has_dnf && found.has_akmods => Origin::RpmFusion,
        None if !has_traces && case.driver_version().is_none() => Origin::Nothing,
        None if has_dnf && found.has_nvidia_repository => Origin::NvidiaRpm,
        None => Origin::Unknown,
    }
}

/// The command that installs a whole driver, and where its packages are.
fn driver_command(case: &Case, gpu: Option<Capability>) -> Option<(String, &'static str)> {
    let last = gpu.and_then(Capability::last_driver);
    let nvidia = " from NVIDIA's repository";
    let is_stock_arch =
        case.passive.place.kernel.as_ref().is_none_or(|kernel| kernel.contains("-arch"));
    let (command, source) = match (distribution(case)?, origin(case), last) {
        (Ubuntu, origin @ (Origin::Nothing | Origin::Deb { is_from_ubuntu: true, .. }), _) => {
            // ubuntu-drivers offers only what this release has for the cards that are present.
            let is_server = matches!(origin, Origin::Deb { is_server: true, .. });
            let (option, flavour) = if is_server { (" --gpgpu", "-server") } else { ("", "") };
            let wanted = last.map(|last| format!(" nvidia:{last}{flavour}")).unwrap_or_default();
            (format!("ubuntu-drivers install{option}{wanted}"), "")
        }
        (Debian, Origin::Nothing, None) if needs_open_module(gpu) => {
            ("apt install nvidia-open".to_owned(), nvidia)
        }
        (Debian, Origin::Nothing, None) if release(case).is_none_or(|release| release >= 12) => {
            ("apt install nvidia-driver libcuda1".to_owned(), " from non-free")
        }
        (Fedora, Origin::Nothing, None | Some(Branch(..=470))) => {
            let name = last.map_or("nvidia".to_owned(), |last| format!("nvidia-{last}xx"));
            (format!("dnf install akmod-{name} xorg-x11-drv-{name}-cuda"), " from RPM Fusion")
        }
        // Release 7 and Amazon Linux 2 have no dnf, and release 10 has no module streams.
        (Enterprise, Origin::Nothing, _) => match (release(case)?, last) {
            (8 | 9, None) => {
                let stream = "dnf module enable nvidia-driver:open-dkms";
                (format!("{stream} && sudo dnf install nvidia-open"), nvidia)
            }
            (8 | 9, Some(last @ Branch(580..))) | (8, Some(last @ Branch(470))) => {
                (format!("dnf module install nvidia-driver:{last}-dkms"), nvidia)
            }
            (10, None) => ("dnf install nvidia-open".to_owned(), nvidia),
            _ => return None,
        },
        (Arch, Origin::Nothing, None) if is_stock_arch => ("pacman -S nvidia-open".to_owned(), ""),
        _ => return None,
    };
    Some((format!("sudo {command}"), source))
}

fn needs_open_module(gpu: Option<Capability>) -> bool {
    gpu.is_some_and(|gpu| gpu.major() >= 10)
}

/// How to keep to the installed driver's source, for a fix that has no command.
fn same_source(case: &Case) -> &'static str {
    match origin(case) {
        Origin::Nothing => "",
        Origin::Runfile => " with NVIDIA's .run installer, which installed the present driver",
        _ => " from the same source as the present driver",
    }
}

/// Adds the way to install a driver that suits the GPU, if its generation is known.
pub fn install_driver(finding: Finding, case: &Case, gpu: Option<Capability>) -> Finding {
    let last = gpu.and_then(Capability::last_driver);
    let which = match (last, gpu.and_then(Capability::first_driver)) {
        (Some(last), _) => format!("NVIDIA driver {last} with its proprietary module"),
        (_, Some(first)) if needs_open_module(gpu) => {
            format!("NVIDIA {} with its open module", first.or_newer())
        }
        _ => "the current NVIDIA driver".to_owned(),
    };
    let has_newer_card = case.generations().any(|other| Some(other) > gpu);
    if !case.probe.gpus.is_empty() || (last.is_some() && has_newer_card) {
        return finding.advice(format!(
            "It needs {which}. A machine has one driver for all its GPUs, so first make sure that the others work with that one"
        ));
    }
    let (command, source) = driver_command(case, gpu).unzip();
    let source = source.unwrap_or_else(|| same_source(case));
    fix(finding, format!("Install {which}{source}, and reboot"), command)
}

/// `-570-server`, as the names of the installed driver's packages end.
fn name_suffix(branch: Option<u32>, is_server: bool) -> String {
    let flavour = if is_server { "-server" } else { "" };
    branch.map(|branch| format!("-{branch}{flavour}")).unwrap_or_default()
}

fn apt_pinned(name: &str, version: &str) -> String {
    quoted(&format!("{name}={version}-*"))
}

fn dnf_pinned(name: &str, version: &str) -> String {
    format!("sudo dnf install {}", quoted(&format!("{name}-{version}")))
}

fn libraries_command(case: &Case) -> Option<String> {
    let version = case.module_version()?;
    let packages = match (distribution(case)?, origin(case)) {
        (Ubuntu, Origin::Deb { branch, is_server, .. }) => {
            apt_pinned(&format!("libnvidia-compute{}", name_suffix(branch, is_server)), version)
        }
        (Debian, Origin::Deb { branch: None, .. }) => {
            ["libcuda1", "libnvidia-ml1"].map(|name| apt_pinned(name, version)).join(" ")
        }
        (_, Origin::RpmFusion) => {
            return Some(dnf_pinned("xorg-x11-drv-nvidia-cuda-libs", version));
        }
        (_, Origin::NvidiaRpm) => return Some(dnf_pinned("nvidia-driver-cuda-libs", version)),
        _ => return None,
    };
    Some(format!("sudo apt install --reinstall {packages}"))
}

/// Adds the way to install the libraries that go with the loaded module.
pub fn install_libraries(finding: Finding, case: &Case) -> Finding {
    let version = case.module_version();
    let shown = version.map(|version| format!(" ({version})")).unwrap_or_default();
    let mut text = format!("Install the driver's compute libraries in its module's version{shown}");
    let command = libraries_command(case);
    if command.is_none() {
        text += same_source(case);
        if let (Some(Ubuntu), Origin::Unknown, Some(branch)) =
            (distribution(case), origin(case), version.and_then(branch))
        {
            text += &format!("; Ubuntu has libnvidia-compute-{branch}, with or without -server");
        }
    }
    fix(finding, text, command)
}

fn fabric_manager_command(case: &Case) -> Option<String> {
    let version = case.driver_version()?;
    let branch = branch(version)?;
    distribution(case)?;
    // NVIDIA's packages have one name from branch 580 on. Ubuntu's own keep the branch in theirs.
    Some(match origin(case) {
        Origin::Deb { is_from_ubuntu, is_server, .. } => {
            // Ubuntu builds it for the -server flavour alone, and would replace the plain driver.
            if is_from_ubuntu && !is_server {
                return None;
            }
            let suffix = name_suffix((is_from_ubuntu || branch < 580).then_some(branch), false);
            let name = format!("nvidia-fabricmanager{suffix}");
            format!("sudo apt install {}", apt_pinned(&name, version))
        }
        Origin::NvidiaRpm if branch < 580 => dnf_pinned("nvidia-fabric-manager", version),
        Origin::NvidiaRpm => dnf_pinned("nvidia-fabricmanager", version),
        _ => return None,
    })
}

/// Adds the way to install the Fabric Manager that goes with the driver.
pub fn install_fabric_manager(finding: Finding, case: &Case) -> Finding {
    let version = case.driver_version().map(|version| format!(" ({version})")).unwrap_or_default();
    let mut text = format!("Install Fabric Manager in exactly the driver's version{version}");
    let mut command = fabric_manager_command(case);
    if case.snapshot.services.has_switch_bridge {
        text += ", and nvlsm from NVIDIA's repository";
        command = command.map(|command| command + " nvlsm");
    }
    if matches!(origin(case), Origin::Deb { is_from_ubuntu: true, is_server: false, .. }) {
        text += "; Ubuntu's package of it needs the -server flavour of the driver";
    }
    fix(finding, text, command)
}

/// Adds the way to get a module for the running kernel.
pub fn build_module(finding: Finding, case: &Case) -> Finding {
    let builder = match &case.snapshot.services.installation {
        Some(found) if found.has_akmods && !found.is_image_based => "akmods --force",
        Some(found) if found.has_dkms => "dkms autoinstall",
        Some(found) if found.has_runfile => {
            return finding.advice("Run NVIDIA's .run installer again, under this kernel");
        }
        _ => {
            return finding.advice(
                "Install the package with the driver's module for this kernel; where DKMS builds it, run `sudo dkms autoinstall`",
            );
        }
    };
    finding.fix(
        "Install this kernel's headers, and build the module for it",
        format!("sudo {builder} && sudo modprobe nvidia"),
    )
}

/// Adds the way to have Secure Boot accept the module.
pub fn trust_module(finding: Finding, case: &Case) -> Finding {
    let installation = case.snapshot.services.installation.as_ref();
    let certificate = installation.and_then(|found| found.signing_certificate.as_deref());
    let command = certificate.filter(|_| !case.is_container());
    fix(
        finding,
        "Install your distribution's signed module, or enrol the key that signs this one with mokutil and confirm it at the next boot",
        command.map(|path| format!("sudo mokutil --import {}", quoted(path))),
    )
}

/// The command that puts changed module options into the initial RAM disk.
pub fn rebuild_initramfs(case: &Case) -> Option<&'static str> {
    Some(match distribution(case)? {
        Ubuntu | Debian => "sudo update-initramfs -u",
        Fedora | Enterprise | Suse => "sudo dracut --force",
        Arch => "sudo mkinitcpio -P",
    })
}
