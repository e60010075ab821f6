//! The facts about firmware, links and the kernel's options, in which a slow node differs from the rest.

use cuready_model::host::{Health, Port, Snapshot};

use super::facts::{Facts, mebibytes, tally};

/// Temperatures, counters and an idle link's generation change by the minute, so they are left out.
/// Where one is a fault, its finding is compared.
pub(super) fn facts(Snapshot { nvml, interconnect, platform, .. }: &Snapshot) -> Facts {
    let of_gpus = |fact: fn(&Health) -> Option<String>| {
        tally(nvml.gpus.iter().filter_map(|it| fact(&it.health)))
    };
    let when = |condition: bool, text: &str| condition.then(|| text.to_owned());
    let slots = &interconnect.slots;
    let port = |port: &Port| {
        let layer = if port.is_infiniband { "InfiniBand" } else { "Ethernet" };
        match port.is_active() {
            true => format!("{layer} at {} Gb/s", port.rate.unwrap_or_default()),
            false => format!("{layer}, not active"),
        }
    };
    let mut kernel_options = platform.kernel_options.clone();
    kernel_options.sort();
    let named = [
        ("ACS", when(slots.iter().any(|slot| !slot.redirecting_ports.is_empty()), "redirects")),
        ("BIOS", platform.bios_version.clone()),
        ("driver model", of_gpus(|gpu| Some(gpu.driver_models?.0.name().to_owned()))),
        ("ECC", of_gpus(|gpu| gpu.uncorrected_errors.map(|_| "on".to_owned()))),
        ("IMEX channel", when(interconnect.has_imex_channel, "present")),
        ("InfoROM", of_gpus(|gpu| gpu.inforom_version.clone())),
        ("IOMMU", when(slots.iter().any(|slot| slot.is_translated), "translates")),
        ("kernel options", (!kernel_options.is_empty()).then(|| kernel_options.join(" "))),
        ("locked memory limit", interconnect.locked_memory_limit.map(rough_size)),
        ("nvidia_peermem", when(interconnect.has_peer_memory, "loaded")),
        ("NVLinks", of_gpus(|gpu| Some(format!("{} up", gpu.nvlinks.as_ref()?.up)))),
        (
            "PCIe links",
            of_gpus(|gpu| {
                gpu.pcie
                    .map(|it| format!("generation {} with {} lanes", it.max_generation, it.width))
            }),
        ),
        ("power limits", of_gpus(|gpu| Some(format!("{} W", gpu.power_limit?)))),
        (
            "RDMA firmware",
            tally(interconnect.ports.iter().filter_map(|port| port.firmware_version.as_ref())),
        ),
        ("RDMA ports", tally(interconnect.ports.iter().map(port))),
        ("shared memory", interconnect.shared_memory.map(rough_size)),
        ("VBIOS", of_gpus(|gpu| gpu.vbios_version.clone())),
    ];
    let named = named.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?)));
    let options = platform.module_options.iter();
    named
        .chain(options.map(|(name, value)| (format!("module option {name}"), value.to_string())))
        .collect()
}

/// A large size is a share of the machine's memory, which differs a little between like machines.
fn rough_size(bytes: u64) -> String {
    match bytes {
        ..0x10_0000 => format!("{} KiB", bytes >> 10),
        0x10_0000..0x8000_0000 => mebibytes(bytes),
        _ => "2 GiB or more".to_owned(),
    }
}
