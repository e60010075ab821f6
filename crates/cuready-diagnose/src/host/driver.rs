//! libcuda is missing, or is the wrong file.

use cuready_arch::DriverVersion;
use cuready_catalogue::libraries::LIBCUDA;
use cuready_finding::{
    Action, Cause, Confidence, Finding, Install, Installer, Requirement, Scope, Severity, Subject,
};
use cuready_model::loader::Candidate;

use super::codes::{code, nvml_code};
use super::facts::HostFacts;
use super::kernel_log::KernelEvent;
use super::packages::{self, Distribution};
use super::{remedy, windows};
use crate::search_path::{add_folder, remove_folder};

const WSL_FOLDER: &str = "/usr/lib/wsl/";

pub fn stub(host: &HostFacts) -> Option<Finding> {
    // Before CUDA 11.1 a stub had no code of its own to return.
    let is_stub = host.probe.init_error.is_some() && host.libcuda().is_some_and(Candidate::is_stub);
    if host.code() != Some(code::STUB_LIBRARY) && !is_stub {
        return None;
    }
    let finding = Finding::new(Cause::DriverStub, Cause::DriverStub.entry().summary)
        .about(host.libcuda_subject())
        .evidence(shadowing(host));
    Some(avoid_libcuda(finding, host))
}

fn shadowing(host: &HostFacts) -> Option<String> {
    let next = host.snapshot.libraries.libcuda.shadowed.iter().find(|file| !file.is_stub())?;
    Some(format!("it shadows {}", next.real_path))
}

/// Adds a fix that stops the loader from choosing this libcuda.
fn avoid_libcuda(finding: Finding, host: &HostFacts) -> Finding {
    match host.libcuda() {
        Some(found) => remove_folder(finding, found, host.passive),
        None => finding.fix("See why the loader chose that file", "cuready which"),
    }
}

/// The finding with a fix added, if a libcuda is installed where the loader does not look.
pub fn unsearched_libcuda(finding: &Finding, host: &HostFacts) -> Option<Finding> {
    let folder = host.snapshot.libraries.unsearched_folder_with(LIBCUDA)?;
    let fact = format!("there is one in {folder}, where the loader does not look");
    Some(add_folder(
        finding.clone().scope(Scope::Environment).evidence([fact]),
        folder,
        host.passive,
    ))
}

pub fn missing(host: &HostFacts) -> Option<Finding> {
    host.probe.load_error.as_ref()?;
    let lookup = &host.snapshot.libraries.libcuda;

    let finding =
        Finding::new(Cause::DriverMissing, "the NVIDIA driver's libcuda.so.1 cannot be loaded")
            .about(Subject::file(LIBCUDA))
            .evidence(lookup.flaws())
            .evidence(host.holders());
    if let Some(winner) = lookup.winner.as_ref().filter(|_| shadowing(host).is_some()) {
        let scope = if winner.source.is_users() { Scope::Environment } else { Scope::Node };
        let finding = finding.scope(scope).evidence(shadowing(host));
        return Some(remove_folder(finding, winner, host.passive));
    }
    if let Some(finding) = unsearched_libcuda(&finding, host) {
        return Some(finding);
    }
    // An old card beside a new one is usually there for a display.
    let gpu = host.generations().max();
    Some(match (host.passive.place.is_tegra, host.passive.module.is_loaded) {
        (true, _) => {
            let is_jetpack = packages::distribution(host) == Some(Distribution::Ubuntu);
            let package = Requirement::any("nvidia-l4t-cuda");
            let install = match is_jetpack {
                true => Action::Install(Install::new(Installer::Apt, [package])),
                false => Action::obtain(package),
            };
            finding.action("Install JetPack's CUDA driver", install, &host.setup)
        }
        (_, true) => {
            let finding = finding.evidence(["the driver's kernel module is loaded"]);
            packages::install_libraries(finding, host)
        }
        _ => {
            let finding =
                finding.evidence(["no toolkit, pip or conda package includes the driver"]);
            packages::install_driver(finding, host, gpu)
        }
    })
}

pub fn wsl(host: &HostFacts) -> Option<Finding> {
    let is_plain_failure =
        matches!(host.code(), None | Some(code::NO_DEVICE | code::UNKNOWN | code::DRIVER_MISMATCH));
    if !host.passive.place.is_wsl || !is_plain_failure {
        return None;
    }
    let finding = |summary| Finding::new(Cause::WslDriver, summary);
    let windows = "Install or update the NVIDIA driver in Windows, never inside WSL, and restart WSL, which ends every job in it";
    let restart = "wsl.exe --update && wsl.exe --shutdown";
    let Some(library) = &host.probe.library else {
        let missing = finding("WSL's libcuda.so.1 cannot be loaded");
        return Some(
            unsearched_libcuda(&missing, host).unwrap_or_else(|| missing.fix(windows, restart)),
        );
    };
    if library.version().is_some() && !library.real_path.starts_with(WSL_FOLDER) {
        let finding = finding("a Linux driver's libcuda was loaded in place of WSL's")
            .evidence(shadowing(host));
        return Some(
            match host.libcuda().filter(|file| file.source.is_users() && shadowing(host).is_some())
            {
                Some(_) => avoid_libcuda(finding.scope(Scope::Environment), host),
                None => finding.fix(
                    "Remove the package that owns it; WSL gets its driver from Windows",
                    format!("dpkg -S {}", crate::quoted(&library.real_path)),
                ),
            },
        );
    }
    if host.passive.node("dxg").is_none() {
        let finding = finding("this WSL distribution has no access to the GPU");
        return Some(finding.evidence(["there is no /dev/dxg"]).fix(
            "Convert it to WSL 2, on Windows 10 21H2 or later; that ends every job in it",
            "wsl.exe --set-version \"$WSL_DISTRO_NAME\" 2",
        ));
    }
    let is_hidden = super::hidden::suspected(host, false).is_some();
    let finding = finding("the Windows driver gives WSL no GPU").confidence(Confidence::Possible);
    (!is_hidden).then(|| finding.fix(windows, restart))
}

/// libcuda's version and the module's, if both are known and they differ.
fn differing(host: &HostFacts) -> Option<(DriverVersion, DriverVersion)> {
    let (library, module) = (host.probe.library.as_ref()?.version()?, host.module_version()?);
    (library != module).then_some((library, module))
}

/// If libcuda is a forward-compatibility library, the driver branches that it says it works with.
pub fn compat<'a>(host: &HostFacts<'a>) -> Option<&'a [u32]> {
    let library = host.probe.library.as_ref()?;
    let listed = host.libcuda().and_then(|found| found.compat_branches.as_deref());
    if library.real_path.contains("/compat/") || library.path.contains("/compat/") {
        return Some(listed.unwrap_or_default());
    }
    // A container's runtime can mount one into an ordinary folder. Every recent libcuda has the list
    // of branches, so that proves nothing. But an upgrade of the driver would have replaced NVML too.
    let nvml = host.snapshot.libraries.nvml.loaded().and_then(Candidate::driver_version);
    let is_upgrade =
        nvml == library.version() || host.nvml_error(nvml_code::VERSION_MISMATCH).is_some();
    let is_newer = differing(host).is_some_and(|(library, module)| library > module);
    listed.filter(|_| is_newer && !is_upgrade)
}

fn is_mismatch_code(host: &HostFacts) -> bool {
    matches!(host.code(), Some(code::DRIVER_MISMATCH | code::COMPAT_NOT_SUPPORTED))
}

pub fn mismatch(host: &HostFacts) -> Option<Finding> {
    if host.is_windows() {
        return windows::mismatch(host);
    }
    let versions = differing(host);
    if let Some(branches) = compat(host) {
        // Its version differs from the module's even when it is used properly, so that is no fault.
        let is_unfit = versions.as_ref().is_some_and(|(library, module)| {
            library < module
                || (!branches.is_empty()
                    && module.branch().is_some_and(|branch| !branches.contains(&branch.0)))
        });
        return (is_unfit || is_mismatch_code(host)).then(|| unsupported_compat(host, branches));
    }
    let nvml_error = host.nvml_error(nvml_code::VERSION_MISMATCH);
    let Some((library, module)) = versions else {
        let are_equal = host.module_version().is_some()
            && host.probe.library.as_ref().is_some_and(|library| library.version().is_some());
        let finding =
            Finding::new(Cause::DriverMismatch, "libcuda and the kernel module do not match")
                .about(host.libcuda_subject())
                .confidence(if are_equal { Confidence::Possible } else { Confidence::Likely })
                .evidence(nvml_error.clone())
                .evidence(host.logged(KernelEvent::Mismatch));
        let finding = remedy::reboot(finding, host, "If the driver was upgraded, reboot")
            .advice("If that does not help, reinstall the driver");
        return (is_mismatch_code(host) || (nvml_error.is_some() && !are_equal)).then_some(finding);
    };
    let summary = format!("libcuda is from driver {library}, but the kernel module is {module}");
    let finding = Finding::new(Cause::DriverMismatch, summary)
        .about(host.libcuda_subject())
        .evidence(nvml_error);
    let mut shadowed = host.snapshot.libraries.libcuda.shadowed.iter();
    let matching = shadowed.find(|file| file.driver_version().as_ref() == Some(&module));
    Some(match (matching, host.libcuda()) {
        (Some(right), Some(found)) => {
            let is_own = found.source.is_users() || host.is_container();
            let finding = finding.scope(if is_own { Scope::Environment } else { Scope::Node });
            avoid_libcuda(finding.evidence([format!("it shadows {}", right.real_path)]), host)
        }
        _ if host.is_container() => finding
            .advice("If the image holds a driver package, remove it: the runtime mounts the host's")
            .advice("If the host's driver was upgraded, reboot the host"),
        _ if library > module => {
            let finding = finding
                .evidence(["the driver has been upgraded, and the old module is still loaded"]);
            let finding = remedy::reboot(finding, host, "Reboot");
            remedy::reload_module(finding, host, "Or unload the old module and load the new one")
        }
        _ => packages::install_libraries(finding, host)
            .advice("If the driver was downgraded, reboot"),
    })
}

fn unsupported_compat(host: &HostFacts, branches: &[u32]) -> Finding {
    let (what, why) = match (host.code(), differing(host)) {
        (Some(code::COMPAT_NOT_SUPPORTED), _) => {
            ("this GPU", Some("it works on data-centre GPUs and a few workstation ones".to_owned()))
        }
        (_, Some((library, module))) if library < module => (
            "this driver",
            Some("it is older than the driver, and only a newer one can help".to_owned()),
        ),
        _ => {
            let listed = format!("it works with the branches {}", crate::listed(branches));
            ("this driver", (!branches.is_empty()).then_some(listed))
        }
    };
    let summary =
        format!("a forward-compatibility libcuda was loaded, and does not support {what}");
    let is_in_folder =
        host.probe.library.as_ref().is_some_and(|library| library.real_path.contains("/compat/"));
    let finding = Finding::new(Cause::CompatUnsupported, summary)
        .about(host.libcuda_subject())
        .confidence(if is_in_folder { Confidence::Proven } else { Confidence::Likely })
        .evidence(host.module_version().map(|version| format!("the kernel module is {version}")))
        .evidence(why)
        .evidence(shadowing(host));
    let finding = avoid_libcuda(finding, host);
    match host.is_container() {
        true => finding.advice("Or upgrade the host's driver, or use an image for an older CUDA"),
        false => finding,
    }
}

/// With nothing else at fault, a forward-compatibility libcuda is the one unusual thing.
pub fn compat_suspected(host: &HostFacts) -> Option<Finding> {
    let branches = compat(host).filter(|_| differing(host).is_some())?;
    Some(unsupported_compat(host, branches).confidence(Confidence::Likely))
}

/// CUDA works, but NVML is from another release.
pub fn nvml_mismatch(host: &HostFacts) -> Option<Finding> {
    let nvml_error = host.nvml_error(nvml_code::VERSION_MISMATCH)?;
    if host.is_windows() {
        return windows::mismatch(host).map(|finding| finding.severity(Severity::Warning));
    }
    let lookup = &host.snapshot.libraries.nvml;
    let file = lookup.loaded();
    let versions = file.and_then(Candidate::driver_version).zip(host.module_version());
    let is_upgrade = versions.is_some_and(|(nvml, module)| nvml > module);
    let finding = Finding::new(Cause::DriverMismatch, "NVML does not match the kernel module")
        .about(file.map(|file| Subject::file(&file.real_path)).unwrap_or_default())
        .severity(Severity::Warning)
        .evidence([nvml_error])
        .evidence(
            file.map(|file| format!("from {}, found through {}", file.real_path, file.source)),
        )
        .evidence(["CUDA starts, but nvidia-smi and NCCL need NVML"]);
    Some(match file.filter(|file| file.source.is_users() && !lookup.shadowed.is_empty()) {
        Some(file) => remove_folder(finding.scope(Scope::Environment), file, host.passive),
        None if is_upgrade => {
            remedy::reboot(finding, host, "The driver has been upgraded, so reboot")
        }
        None => packages::install_libraries(finding, host),
    })
}
