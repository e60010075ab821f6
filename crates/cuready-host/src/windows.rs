//! What Windows shows of its GPUs. It has no counterpart to most of what is read on Linux.

use std::env;
use std::path::Path;
use std::time::Instant;

use cuready_loader::{Root, file_version};
use cuready_model::host::{
    ALLOCATOR_VARIABLES, Card, Interconnect, OperatingSystem, Passive, Place, Platform, Snapshot,
};
pub use cuready_os::windows::prepare_to_load_driver as prepare_probe;
use cuready_os::windows::{PciDevice, pci_devices};

use crate::variable;

/// The kernel's part of NVIDIA's driver.
const SERVICE: &str = "nvlddmkm";

/// Reads Device Manager's list, and this process's environment.
pub fn read_passive(_: &Root) -> Passive {
    let devices = pci_devices();
    let mut variables = crate::variables::read();
    let allocator = ALLOCATOR_VARIABLES.map(|name| Some((name.to_owned(), variable(name)?)));
    variables.extend(allocator.into_iter().flatten());
    let kernel = env::var_os("SystemRoot").map(|root| Path::new(&root).join("System32/ntdll.dll"));
    Passive {
        place: Place {
            os: OperatingSystem::Windows,
            kernel: kernel
                .and_then(|path| file_version(&path))
                .map(|[a, b, c, _]| format!("{a}.{b}.{c}")),
            is_conda: variable("CONDA_PREFIX").is_some(),
            ..Place::default()
        },
        cards: (!devices.is_empty()).then(|| devices.iter().filter_map(card).collect()),
        variables,
        ..Passive::default()
    }
}

/// `None` unless the device is one of NVIDIA's display or 3D controllers.
fn card(device: &PciDevice) -> Option<Card> {
    let model = device.id.to_ascii_uppercase();
    let model = model.strip_prefix(r"PCI\VEN_10DE&DEV_")?.get(..4)?;
    let (bus, slot) = (device.bus.unwrap_or(0), device.address.unwrap_or(0));
    let driver = |name: &String| match name.eq_ignore_ascii_case(SERVICE) {
        true => "nvidia".to_owned(),
        false => name.clone(),
    };
    device.compatible_ids.contains("CC_03").then(|| Card {
        address: format!(
            "{:04x}:{:02x}:{:02x}.{}",
            bus >> 8,
            bus & 0xff,
            slot >> 16,
            slot & 0xffff
        ),
        device: u32::from_str_radix(model, 16).ok(),
        driver: device.service.as_ref().map(driver),
        is_unresponsive: false,
        problem: device.problem,
    })
}

/// Only NCCL's rules ask for these, and NCCL does not run on Windows.
pub fn interface_names(_: &Root) -> Vec<String> {
    Vec::new()
}

pub fn read_interconnect(_: &Root, _: &[Card]) -> Interconnect {
    Interconnect::default()
}

pub fn read_platform(_: &Root) -> Platform {
    Platform::default()
}

pub fn read_more_evidence(_: &mut Snapshot, _: &Root, _: Option<Instant>) {}
