//! What lies between each card and the processor: its slot, PCIe switches and the IOMMU.

use std::os::unix::fs::FileExt;

use cuready_loader::Root;
use cuready_model::host::{Card, Slot};

use crate::linux::passive::PCI_DEVICES;

/// Where the extended capabilities of a device's configuration start, and where it ends.
const EXTENDED_START: usize = 0x100;
const CONFIGURATION_LEN: usize = 0x1000;
const ACS_ID: u32 = 0x000d;
/// The bits of ACS's control register that redirect requests and completions.
const ACS_REDIRECTS: u32 = 0b1100;

pub fn read(root: &Root, cards: &[Card]) -> Vec<Slot> {
    let text = |address: &str, name: &str| root.text(format!("{PCI_DEVICES}/{address}/{name}"));
    let slot = |card: &Card| {
        // The link leads through each bridge: `…/pci0000:00/0000:00:01.0/0000:01:00.0`.
        let path = root.link(format!("{PCI_DEVICES}/{}", card.address)).unwrap_or_default();
        let is_bridge = |part: &&str| part.matches(':').count() == 2 && *part != card.address;
        let bridges: Vec<_> = path.split('/').filter(is_bridge).collect();
        // The first is the processor's own port, which all traffic that reaches it has to pass anyway.
        let of_switches = bridges.iter().skip(1).filter(|_| cards.len() > 1);
        Slot {
            address: card.address.clone(),
            width: bridges.last().and_then(|port| text(port, "max_link_width")?.parse().ok()),
            is_translated: text(&card.address, "iommu_group/type")
                .is_some_and(|it| it.starts_with("DMA")),
            redirecting_ports: of_switches
                .filter(|port| redirects(root, port) == Some(true))
                .map(ToString::to_string)
                .collect(),
        }
    };
    cards.iter().map(slot).collect()
}

/// Follows a bridge's list of capabilities to that of ACS. It reads only their headers, since each
/// word of a configuration is a slow access to the device.
fn redirects(root: &Root, bridge: &str) -> Option<bool> {
    let file = root.open(format!("{PCI_DEVICES}/{bridge}/config")).ok()?;
    let word = |at: usize| {
        let mut bytes = [0; 4];
        file.read_exact_at(&mut bytes, at as u64).ok().map(|()| u32::from_le_bytes(bytes))
    };
    let next = |at: &usize| Some(word(*at)? as usize >> 20).filter(|next| *next >= EXTENDED_START);
    // A broken device's list can be a circle.
    let mut headers = std::iter::successors(Some(EXTENDED_START), next).take(CONFIGURATION_LEN / 8);
    let acs = headers.find(|at| word(*at).is_some_and(|header| header & 0xffff == ACS_ID))?;
    Some(word(acs + 4)? >> 16 & ACS_REDIRECTS != 0)
}
