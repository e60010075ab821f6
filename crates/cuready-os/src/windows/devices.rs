//! The devices on the PCI bus, as Device Manager shows them.

use std::ptr;

use windows_sys::Win32::Devices::DeviceAndDriverInstallation::{
    CM_DRP_ADDRESS, CM_DRP_BUSNUMBER, CM_DRP_COMPATIBLEIDS, CM_DRP_SERVICE,
    CM_GETIDLIST_FILTER_ENUMERATOR, CM_GETIDLIST_FILTER_PRESENT, CM_Get_DevNode_Registry_PropertyW,
    CM_Get_DevNode_Status, CM_Get_Device_ID_List_SizeW, CM_Get_Device_ID_ListW,
    CM_LOCATE_DEVNODE_NORMAL, CM_Locate_DevNodeW, CR_SUCCESS, DN_HAS_PROBLEM,
};

/// A device that is plugged in.
pub struct PciDevice {
    /// Its instance id, such as `PCI\VEN_10DE&DEV_2684&SUBSYS_…\4&…`.
    pub id: String,
    /// The ids of the kinds that it is compatible with, such as `PCI\CC_0300`, joined by NULs.
    pub compatible_ids: String,
    /// The driver that holds it, such as `nvlddmkm`.
    pub service: Option<String>,
    /// Its bus, with the segment in the bits above the eighth.
    pub bus: Option<u32>,
    /// Its number on that bus in the upper half, and its function in the lower.
    pub address: Option<u32>,
    /// The code that Device Manager shows if the device does not work, such as 43.
    pub problem: Option<u32>,
}

/// Every device that is present. Empty if the bus cannot be seen.
pub fn pci_devices() -> Vec<PciDevice> {
    let flags = CM_GETIDLIST_FILTER_ENUMERATOR | CM_GETIDLIST_FILTER_PRESENT;
    let (bus, mut len) = (windows_sys::w!("PCI"), 0);
    // SAFETY: the name ends in a NUL, and the list has the length that is passed with it.
    let list = unsafe {
        CM_Get_Device_ID_List_SizeW(&mut len, bus, flags);
        let mut list = vec![0; len as usize + 2];
        let status = CM_Get_Device_ID_ListW(bus, list.as_mut_ptr(), list.len() as u32, flags);
        if status == CR_SUCCESS { list } else { Vec::new() }
    };
    list.split(|unit| *unit == 0).take_while(|id| !id.is_empty()).filter_map(device).collect()
}

fn device(id: &[u16]) -> Option<PciDevice> {
    let (name, mut node, mut status, mut problem) = ([id, &[0]].concat(), 0, 0, 0);
    // SAFETY: the name ends in a NUL, and the other pointers are to live integers.
    unsafe {
        let located = CM_Locate_DevNodeW(&mut node, name.as_ptr(), CM_LOCATE_DEVNODE_NORMAL);
        (located == CR_SUCCESS).then_some(())?;
        CM_Get_DevNode_Status(&mut status, &mut problem, node, 0);
    }
    let text = |kind| {
        Some(String::from_utf16_lossy(&property(node, kind)?).trim_end_matches('\0').to_owned())
    };
    let number = |kind| {
        let [low, high] = *property(node, kind)?.first_chunk()?;
        Some(u32::from(high) << 16 | u32::from(low))
    };
    Some(PciDevice {
        id: String::from_utf16_lossy(id),
        compatible_ids: text(CM_DRP_COMPATIBLEIDS).unwrap_or_default(),
        service: text(CM_DRP_SERVICE),
        bus: number(CM_DRP_BUSNUMBER),
        address: number(CM_DRP_ADDRESS),
        problem: (status & DN_HAS_PROBLEM != 0).then_some(problem),
    })
}

fn property(node: u32, kind: u32) -> Option<Vec<u16>> {
    let mut value = [0u16; 1024];
    let (start, mut bytes) = (value.as_mut_ptr().cast(), size_of_val(&value) as u32);
    // SAFETY: the buffer has that many bytes, and the type of the value need not be asked for.
    let status = unsafe {
        CM_Get_DevNode_Registry_PropertyW(node, kind, ptr::null_mut(), start, &mut bytes, 0)
    };
    value.get(..bytes as usize / 2).filter(|_| status == CR_SUCCESS).map(<[u16]>::to_vec)
}
