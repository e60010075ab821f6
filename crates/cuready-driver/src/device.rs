//! What can be asked of a GPU without a context.

use std::ffi::c_int;

use cuready_arch::Capability;

use crate::symbols::{c_text, call};
use crate::{CallError, Libcuda};

/// A `CUdevice_attribute`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Attribute(pub u32);

impl Attribute {
    /// `CU_DEVICE_ATTRIBUTE_COMPUTE_MODE`
    pub const COMPUTE_MODE: Self = Self(20);
    /// `CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT`
    pub const MULTIPROCESSORS: Self = Self(16);
    pub(crate) const CLOCK: Self = Self(13);
    pub(crate) const KERNEL_TIMEOUT: Self = Self(17);
    pub(crate) const INTEGRATED: Self = Self(18);
    pub(crate) const ECC: Self = Self(32);
    pub(crate) const MEMORY_CLOCK: Self = Self(36);
    pub(crate) const MEMORY_BUS_WIDTH: Self = Self(37);
    const PCI_BUS: Self = Self(33);
    const PCI_DEVICE: Self = Self(34);
    const PCI_DOMAIN: Self = Self(50);
    const CAPABILITY_MAJOR: Self = Self(75);
    const CAPABILITY_MINOR: Self = Self(76);
}

/// A visible GPU.
#[derive(Clone, Copy)]
pub struct Device<'cuda> {
    pub(crate) cuda: &'cuda Libcuda,
    pub(crate) handle: c_int,
}

impl Device<'_> {
    /// One attribute. A driver that does not know it returns an error.
    pub fn attribute(&self, attribute: Attribute) -> Result<i32, CallError> {
        let mut value = 0;
        // SAFETY: the types are those of cuda.h, and the pointer is to a live integer.
        unsafe {
            call!(self.cuda, cuDeviceGetAttribute(&mut value => *mut c_int, attribute.0 => u32, self.handle => c_int))
        }?;
        Ok(value)
    }

    /// The GPU's compute capability.
    pub fn capability(&self) -> Result<Capability, CallError> {
        let [major, minor] = [Attribute::CAPABILITY_MAJOR, Attribute::CAPABILITY_MINOR]
            .map(|part| self.attribute(part));
        Ok(Capability(
            major?.unsigned_abs().saturating_mul(10).saturating_add(minor?.unsigned_abs()),
        ))
    }

    /// The GPU's product name.
    pub fn name(&self) -> Result<String, CallError> {
        let mut name = [0; 256];
        // SAFETY: the types are those of cuda.h, and the length is within the buffer's.
        unsafe {
            call!(self.cuda, cuDeviceGetName(name.as_mut_ptr() => *mut u8, 255 => c_int, self.handle => c_int))
        }?;
        Ok(c_text(&name))
    }

    /// The GPU's total memory in bytes.
    pub fn total_memory(&self) -> Result<u64, CallError> {
        let mut bytes = 0;
        // SAFETY: the types are those of cuda.h, and the pointer is to a live integer.
        unsafe {
            call!(self.cuda, cuDeviceTotalMem_v2(&mut bytes => *mut usize, self.handle => c_int))
        }?;
        Ok(bytes as u64)
    }

    /// The GPU's address on the PCI bus, as sysfs writes it.
    pub fn pci_id(&self) -> Result<String, CallError> {
        let [domain, bus, device] =
            [Attribute::PCI_DOMAIN, Attribute::PCI_BUS, Attribute::PCI_DEVICE]
                .map(|part| self.attribute(part));
        Ok(format!("{:04x}:{:02x}:{:02x}.0", domain?, bus?, device?))
    }

    /// The GPU's UUID as `nvidia-smi -L` writes it. Drivers before CUDA 9.2 have no such call.
    pub fn uuid(&self) -> Result<String, CallError> {
        let (mut whole, mut instance) = ([0; 16], [0; 16]);
        // SAFETY: the types are those of cuda.h, where a CUuuid is 16 bytes.
        let is_instance = unsafe {
            call!(self.cuda, cuDeviceGetUuid(&mut whole => *mut [u8; 16], self.handle => c_int))?;
            // Under MIG, only the `_v2` call gives the instance's UUID and not the whole GPU's.
            call!(self.cuda, cuDeviceGetUuid_v2(&mut instance => *mut [u8; 16], self.handle => c_int)).is_ok()
                && instance != whole
        };
        let (prefix, bytes) = if is_instance { ("MIG", instance) } else { ("GPU", whole) };
        let hex = format!("{:032x}", u128::from_be_bytes(bytes));
        Ok([prefix, &hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-"))
    }

    /// Whether this GPU can access the peer's memory directly.
    pub fn can_access(&self, peer: &Self) -> Result<bool, CallError> {
        let mut can_access = 0;
        // SAFETY: the types are those of cuda.h, and the pointer is to a live integer.
        unsafe {
            call!(self.cuda, cuDeviceCanAccessPeer(&mut can_access => *mut c_int, self.handle => c_int, peer.handle => c_int))
        }?;
        Ok(can_access != 0)
    }
}
