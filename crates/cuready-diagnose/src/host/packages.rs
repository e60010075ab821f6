//! Fixes that install or rebuild the driver.
//!
//! A package from another source or flavour than the installed driver's removes that driver or
//! leaves it half replaced. So there is a command only where the distribution, its release and the
//! driver's origin are known, and otherwise advice. Whatever must match the loaded module is pinned
//! to its version, since a newer one would stop CUDA for every job that starts before a reboot.

use cuready_arch::{Branch, Capability, DriverVersion};
use cuready_finding::Installer::{Apt, Dnf, Pacman};
use cuready_finding::{Action, Finding, Install, Installer, Operation, Requirement};
use cuready_model::host::Place;

use super::facts::HostFacts;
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

/// The installer of the distribution that cuready runs in, which in a container is the image's.
pub fn system_installer(place: &Place) -> Option<Installer> {
    match distribution_of(place)? {
        Ubuntu | Debian => Some(Apt),
        Fedora | Enterprise => Some(Dnf),
        Arch => Some(Pacman),
        Suse => None,
    }
}

fn distribution_of(place: &Place) -> Option<Distribution> {
    let known = |id: &String| match id.as_str() {
        "ubuntu" => Some(Ubuntu),
        "debian" => Some(Debian),
        "fedora" => Some(Fedora),
        "rhel" | "centos" | "amzn" | "ol" => Some(Enterprise),
        "arch" => Some(Arch),
        "suse" | "opensuse" | "sles" => Some(Suse),
        _ => None,
    };
    place.distribution.iter().find_map(known)
}

/// `None` in a container, whose distribution says nothing of its host's, and on a system that is
/// updated as a whole image.
pub fn distribution(host: &HostFacts) -> Option<Distribution> {
    let installation = host.snapshot.services.installation.as_ref();
    let is_fixed = host.is_container() || installation.is_some_and(|found| found.is_image_based);
    distribution_of(&host.passive.place).filter(|_| !is_fixed)
}

/// The first number of the distribution's version. Amazon Linux 2023 gets the packages of release 9.
fn release(host: &HostFacts) -> Option<u32> {
    let version = host.passive.place.distribution_version.as_deref()?;
    let release = version.split('.').next()?.parse().ok()?;
    Some(if release == 2023 { 9 } else { release })
}

fn origin(host: &HostFacts) -> Origin {
    let Some(found) = &host.snapshot.services.installation else { return Origin::Unknown };
    // A transitional package keeps an old branch in its name, and pulls in a newer driver.
    let mut debs = found.debs.iter().filter(|deb| {
        deb.branch.is_none_or(|named| Some(Branch(named)) == deb.version.branch())
            && host.driver_version().is_none_or(|version| version == deb.version)
    });
    // Debian has helper packages without a branch beside a driver that has one.
    let deb = debs.clone().find(|deb| deb.branch.is_some()).or_else(|| debs.next());
    let has_dnf = match distribution(host) {
        Some(Enterprise) => release(host) >= Some(8),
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
        None if !has_traces && host.driver_version().is_none() => Origin::Nothing,
        None if has_dnf && found.has_nvidia_repository => Origin::NvidiaRpm,
        None => Origin::Unknown,
    }
}

fn install(installer: Installer, names: &[&str]) -> Action {
    Action::Install(Install::new(installer, names.iter().map(|name| Requirement::any(*name))))
}

/// How to install a whole driver, and the words that say where its packages are.
fn driver_action(host: &HostFacts, gpu: Option<Capability>) -> Option<(Action, &'static str)> {
    let last = gpu.and_then(Capability::last_driver);
    let nvidia = " from NVIDIA's repository";
    let is_stock_arch =
        host.passive.place.kernel.as_ref().is_none_or(|kernel| kernel.contains("-arch"));
    Some(match (distribution(host)?, origin(host), last) {
        (Ubuntu, origin @ (Origin::Nothing | Origin::Deb { is_from_ubuntu: true, .. }), _) => {
            // ubuntu-drivers offers only what this release has for the cards that are present.
            let is_server = matches!(origin, Origin::Deb { is_server: true, .. });
            (Operation::InstallUbuntuDriver { branch: last, is_server }.into(), "")
        }
        (Debian, Origin::Nothing, None) if needs_open_module(gpu) => {
            (install(Apt, &["nvidia-open"]), nvidia)
        }
        (Debian, Origin::Nothing, None) if release(host).is_none_or(|release| release >= 12) => {
            (install(Apt, &["nvidia-driver", "libcuda1"]), " from non-free")
        }
        (Fedora, Origin::Nothing, None | Some(Branch(..=470))) => {
            let name = last.map_or("nvidia".to_owned(), |last| format!("nvidia-{last}xx"));
            let (module, cuda) = (format!("akmod-{name}"), format!("xorg-x11-drv-{name}-cuda"));
            (install(Dnf, &[&module, &cuda]), " from RPM Fusion")
        }
        // Release 7 and Amazon Linux 2 have no dnf, and release 10 has no module streams.
        (Enterprise, Origin::Nothing, _) => match (release(host)?, last) {
            (8 | 9, None | Some(Branch(580..))) | (8, Some(Branch(470))) => {
                (Operation::InstallDnfDriverStream(last).into(), nvidia)
            }
            (10, None) => (install(Dnf, &["nvidia-open"]), nvidia),
            _ => return None,
        },
        (Arch, Origin::Nothing, None) if is_stock_arch => (install(Pacman, &["nvidia-open"]), ""),
        _ => return None,
    })
}

fn needs_open_module(gpu: Option<Capability>) -> bool {
    gpu.is_some_and(|gpu| gpu.major() >= 10)
}

/// How to keep to the installed driver's source, for a fix that has no command.
fn same_source(host: &HostFacts) -> &'static str {
    match origin(host) {
        Origin::Nothing => "",
        Origin::Runfile => " with NVIDIA's .run installer, which installed the present driver",
        _ => " from the same source as the present driver",
    }
}

/// Adds a fix that installs a driver that suits the GPU, if its generation is known.
pub fn install_driver(finding: Finding, host: &HostFacts, gpu: Option<Capability>) -> Finding {
    if host.is_windows() {
        return super::windows::install_driver(finding, host, gpu);
    }
    let last = gpu.and_then(Capability::last_driver);
    let which = match (last, gpu.and_then(Capability::first_driver)) {
        (Some(last), _) => format!("NVIDIA driver {last} with its proprietary module"),
        (_, Some(first)) if needs_open_module(gpu) => {
            format!("NVIDIA {} with its open module", first.or_newer())
        }
        _ => "the current NVIDIA driver".to_owned(),
    };
    let has_newer_card = host.generations().any(|other| Some(other) > gpu);
    if !host.probe.gpus.is_empty() || (last.is_some() && has_newer_card) {
        return finding.advice(format!(
            "It needs {which}. A machine has one driver for all its GPUs, so first make sure that the others work with that one"
        ));
    }
    let (action, source) = driver_action(host, gpu).unzip();
    let source = source.unwrap_or_else(|| same_source(host));
    let needed = last.map_or(Requirement::any("nvidia-driver"), |last| {
        Requirement::series("nvidia-driver", last)
    });
    let action = action.unwrap_or(Action::obtain(needed));
    finding.action(format!("Install {which}{source}, and reboot"), action, &host.setup)
}

/// `-570-server`, as the names of the installed driver's packages end.
fn name_suffix(branch: Option<u32>, is_server: bool) -> String {
    let flavour = if is_server { "-server" } else { "" };
    branch.map(|branch| format!("-{branch}{flavour}")).unwrap_or_default()
}

fn pinned(installer: Installer, names: &[&str], version: &DriverVersion) -> Install {
    Install::new(installer, names.iter().map(|name| Requirement::exactly(*name, version)))
}

fn library_packages(host: &HostFacts) -> Option<Install> {
    let version = &host.module_version()?;
    let install = match (distribution(host)?, origin(host)) {
        (Ubuntu, Origin::Deb { branch, is_server, .. }) => {
            pinned(Apt, &[&format!("libnvidia-compute{}", name_suffix(branch, is_server))], version)
        }
        (Debian, Origin::Deb { branch: None, .. }) => {
            pinned(Apt, &["libcuda1", "libnvidia-ml1"], version)
        }
        (_, Origin::RpmFusion) => pinned(Dnf, &["xorg-x11-drv-nvidia-cuda-libs"], version),
        (_, Origin::NvidiaRpm) => pinned(Dnf, &["nvidia-driver-cuda-libs"], version),
        _ => return None,
    };
    Some(Install { reinstall: install.installer == Some(Apt), ..install })
}

/// Adds a fix that installs the libraries that go with the loaded module.
pub fn install_libraries(finding: Finding, host: &HostFacts) -> Finding {
    let version = host.module_version();
    let shown = version.as_ref().map(|version| format!(" ({version})")).unwrap_or_default();
    let mut text = format!(
        "Install the driver's compute libraries in the same version as its kernel module{shown}"
    );
    let install = library_packages(host);
    if install.is_none() {
        text += same_source(host);
        if let (Some(Ubuntu), Origin::Unknown, Some(branch)) =
            (distribution(host), origin(host), version.and_then(|version| version.branch()))
        {
            text += &format!("; Ubuntu has libnvidia-compute-{branch}, with or without -server");
        }
    }
    finding.action(text, install.map_or(Action::Advice, Action::Install), &host.setup)
}

fn fabric_manager_package(host: &HostFacts) -> Option<Install> {
    let version = &host.driver_version()?;
    let Branch(branch) = version.branch()?;
    distribution(host)?;
    // NVIDIA's packages have one name from branch 580 on. Ubuntu's own keep the branch in theirs.
    Some(match origin(host) {
        Origin::Deb { is_from_ubuntu, is_server, .. } => {
            // Ubuntu builds it for the -server flavour alone, and would replace the plain driver.
            if is_from_ubuntu && !is_server {
                return None;
            }
            let suffix = name_suffix((is_from_ubuntu || branch < 580).then_some(branch), false);
            pinned(Apt, &[&format!("nvidia-fabricmanager{suffix}")], version)
        }
        Origin::NvidiaRpm if branch < 580 => pinned(Dnf, &["nvidia-fabric-manager"], version),
        Origin::NvidiaRpm => pinned(Dnf, &["nvidia-fabricmanager"], version),
        _ => return None,
    })
}

/// Adds a fix that installs the Fabric Manager that goes with the driver.
pub fn install_fabric_manager(finding: Finding, host: &HostFacts) -> Finding {
    let version = host.driver_version().map(|version| format!(" ({version})")).unwrap_or_default();
    let mut text = format!("Install Fabric Manager in exactly the driver's version{version}");
    let mut install = fabric_manager_package(host);
    if host.snapshot.services.has_switch_bridge {
        text += ", and nvlsm from NVIDIA's repository";
        install.iter_mut().for_each(|install| install.packages.push(Requirement::any("nvlsm")));
    }
    if matches!(origin(host), Origin::Deb { is_from_ubuntu: true, is_server: false, .. }) {
        text += "; Ubuntu's package of it needs the -server flavour of the driver";
    }
    finding.action(text, install.map_or(Action::Advice, Action::Install), &host.setup)
}

/// Adds a fix that builds a module for the running kernel.
pub fn build_module(finding: Finding, host: &HostFacts) -> Finding {
    let builder = match &host.snapshot.services.installation {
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

/// Adds a fix that makes Secure Boot accept the module.
pub fn trust_module(finding: Finding, host: &HostFacts) -> Finding {
    let installation = host.snapshot.services.installation.as_ref();
    let certificate = installation.and_then(|found| found.signing_certificate.as_deref());
    let enrol = |path| Action::shell(format!("sudo mokutil --import {}", quoted(path)));
    finding.action(
        "Install your distribution's signed module, or enrol the key that signs this one with mokutil and confirm it at the next boot",
        certificate.filter(|_| !host.is_container()).map_or(Action::Advice, enrol), &host.setup,
    )
}

/// The command that puts changed module options into the initial RAM disk.
pub fn rebuild_initramfs(host: &HostFacts) -> Option<&'static str> {
    Some(match distribution(host)? {
        Ubuntu | Debian => "sudo update-initramfs -u",
        Fedora | Enterprise | Suse => "sudo dracut --force",
        Arch => "sudo mkinitcpio -P",
    })
}
