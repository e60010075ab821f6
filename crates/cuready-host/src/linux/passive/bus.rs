//! NVIDIA's devices on the PCI bus, which show with or without a driver.

use cuready_loader::Root;
use cuready_model::host::Card;
use cuready_model::path::file_name;

pub const PCI_DEVICES: &str = "sys/bus/pci/devices";
const NVIDIA: &str = "0x10de";
/// VGA and 3D controllers.
const GPU_CLASSES: [&str; 2] = ["0x0300", "0x0302"];
/// "Other bridge", which nForce chipsets have too, with lower device ids.
const SWITCH_CLASS: &str = "0x0680";
const FIRST_SWITCH_ID: u32 = 0x1ac0;

pub struct Bus {
    pub cards: Vec<Card>,
    pub switches: usize,
}

pub fn read(root: &Root) -> Option<Bus> {
    let mut bus = Bus { cards: Vec::new(), switches: 0 };
    let mut is_seen = false;
    for address in root.list(PCI_DEVICES) {
        let path = |name: &str| format!("{PCI_DEVICES}/{address}/{name}");
        let Some(vendor) = root.text(path("vendor")) else { continue };
        is_seen = true;
        // A virtual function is a slice of a card that is counted already.
        if !vendor.eq_ignore_ascii_case(NVIDIA) || root.link(path("physfn")).is_some() {
            continue;
        }
        let class = root.text(path("class"))?;
        let device = root.text(path("device"));
        let device = device.and_then(|id| u32::from_str_radix(id.strip_prefix("0x")?, 16).ok());
        if GPU_CLASSES.iter().any(|gpu| class.starts_with(gpu)) {
            // Reading its configuration would wake a laptop's sleeping GPU.
            let is_awake =
                root.text(path("power/runtime_status")).is_none_or(|status| status == "active");
            let is_unresponsive =
                is_awake && root.bytes(path("config"), 12).is_ok_and(|config| config == [0xff; 12]);
            let driver = root.link(path("driver")).map(|link| file_name(&link).to_owned());
            bus.cards.push(Card { address, device, driver, is_unresponsive, problem: None });
        } else if class.starts_with(SWITCH_CLASS) && device.is_none_or(|id| id >= FIRST_SWITCH_ID) {
            bus.switches += 1;
        }
    }
    is_seen.then_some(bus)
}
