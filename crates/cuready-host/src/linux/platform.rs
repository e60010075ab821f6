//! The machine's firmware, and the options of its kernel and of the driver's module.

use cuready_loader::Root;
use cuready_model::host::Platform;

/// How the boot options start that bear on GPUs and on speed. Others differ between any two
/// machines, such as `root=`, and can hold secrets.
const KERNEL_OPTIONS: &str = "amd_iommu amd_pstate default_hugepagesz hugepages idle init_on_alloc \
    intel_idle intel_iommu intel_pstate iommu isolcpus mitigations nokaslr nosmt nouveau numa \
    nvidia pci processor transparent_hugepage";

pub fn read(root: &Root) -> Platform {
    let boot_line = root.text("proc/cmdline").unwrap_or_default();
    let matters = |option: &&str| KERNEL_OPTIONS.split(' ').any(|start| option.starts_with(start));
    let parameters = root.text("proc/driver/nvidia/params").unwrap_or_default();
    let number = |line: &str| {
        let (name, value) =
            line.split_once(": ").filter(|(name, _)| Platform::MODULE_OPTIONS.contains(name))?;
        Some((name.to_owned(), value.parse().ok()?))
    };
    Platform {
        bios_version: root.text("sys/class/dmi/id/bios_version"),
        kernel_options: boot_line.split_whitespace().filter(matters).map(str::to_owned).collect(),
        module_options: parameters.lines().filter_map(number).collect(),
    }
}
