//! The driver's kernel module: which one is loaded, and what could keep it from loading.

use cuready_arch::DriverVersion;
use cuready_loader::Root;
use cuready_model::host::Module;

const SECURE_BOOT: &str =
    "sys/firmware/efi/efivars/SecureBoot-8be4df61-93ca-11d2-aa0d-00e098032b8c";

/// Reads a word such as `580.65.06`. Other numbers in the module's banner have no dot, or fewer
/// than three digits before it.
fn as_driver_version(word: &str) -> Option<DriverVersion> {
    DriverVersion::parse(word).filter(|_| word.find('.') >= Some(3))
}

pub(super) fn read(root: &Root) -> Module {
    let banner = root.text("proc/driver/nvidia/version");
    let banner = banner.as_deref().map(|text| text.lines().next().unwrap_or_default());
    let stated = root.text("sys/module/nvidia/version");
    let words = banner.into_iter().chain(stated.as_deref()).flat_map(str::split_whitespace);
    let is_listed = || {
        root.text("proc/modules")
            .is_some_and(|modules| modules.lines().any(|line| line.starts_with("nvidia ")))
    };
    let hmm = root.text("sys/module/nvidia_uvm/parameters/uvm_disable_hmm");
    let module = Module {
        is_loaded: banner.is_some() || stated.is_some() || is_listed(),
        version: words.into_iter().find_map(as_driver_version),
        is_open: banner
            .filter(|banner| banner.contains("Kernel Module"))
            .map(|banner| banner.contains("Open")),
        uses_hmm: hmm.is_some_and(|is_off| is_off == "N" || is_off == "0"),
        ..Module::default()
    };
    if module.is_loaded {
        return module;
    }
    Module {
        is_installed: is_installed(root),
        blacklisted_in: blacklist(root),
        // Four bytes of attributes come before the value.
        has_secure_boot: root.bytes(SECURE_BOOT, 5).is_ok_and(|value| value.get(4) == Some(&1)),
        ..module
    }
}

fn is_installed(root: &Root) -> Option<bool> {
    let release = root.text("proc/sys/kernel/osrelease")?;
    let list = root.bytes(format!("lib/modules/{release}/modules.dep"), 16 << 20).ok()?;
    // Distributions rename it: nvidia.ko, nvidia-current.ko, nvidia-tesla-470.ko. Each has its uvm.
    let is_ours = |line: &str| {
        let name = cuready_model::path::file_name(line.split(':').next().unwrap_or_default());
        name.starts_with("nvidia.ko") || (name.starts_with("nvidia") && name.contains("uvm.ko"))
    };
    Some(String::from_utf8_lossy(&list).lines().any(is_ours))
}

fn blacklist(root: &Root) -> Option<String> {
    let forbids = |line: &str| {
        matches!(
            line.split_whitespace().collect::<Vec<_>>()[..],
            ["blacklist", "nvidia"]
                | ["alias", "nvidia", "off"]
                | ["install", "nvidia", "/bin/false" | "/bin/true" | "/usr/bin/false"]
        )
    };
    let files = ["/etc/modprobe.d", "/lib/modprobe.d"].into_iter().flat_map(|folder| {
        root.list(folder).into_iter().map(move |name| format!("{folder}/{name}"))
    });
    files
        .filter(|path| path.ends_with(".conf"))
        .find(|path| root.text(path).is_some_and(|text| text.lines().any(forbids)))
}
