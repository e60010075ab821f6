//! The queries that make up one GPU's [`Health`].

use std::ffi::{c_int, c_uint};
use std::ptr;

use cuready_model::host::{DriverModel, Fabric, Health, NvLinks, PcieLink};

use super::{Handle, Nvml, or_older};
use crate::CallError;
use crate::symbols::{c_text, call};

const NO_PERMISSION: i32 = 4;
const INSUFFICIENT_SIZE: i32 = 7;
const FIELD_RECOVERY_ACTION: u32 = 230;
/// An upper bound for the search. A GPU has at most seven instances today.
const MAX_MIG_INSTANCES: u32 = 32;
/// The same for NVLinks, of which it has at most 18.
const MAX_NVLINKS: u32 = 36;

/// Queries one GPU. `on_identified` is called before the slower queries.
pub fn read(nvml: &Nvml, handle: Handle, on_identified: impl FnOnce(&Health)) -> Health {
    let mut gpu = HealthReader { nvml, handle, health: Health::default() };
    gpu.read_identity();
    on_identified(&gpu.health);
    gpu.read_use();
    gpu.read_memory_faults();
    gpu.read_wear();
    gpu.read_recovery();
    gpu.read_load();
    gpu.read_link();
    gpu.read_nvlinks();
    gpu.read_slowdown();
    gpu.read_firmware();
    if cfg!(windows) {
        gpu.read_driver_models();
    }
    gpu.health
}

/// Whether a call that was given no room for its list has said how long the list is.
fn is_counted(listed: Result<(), CallError>) -> bool {
    listed.err().is_none_or(|error| error.code() == Some(INSUFFICIENT_SIZE))
}

fn text_of(buffer: [u8; 96]) -> Option<String> {
    Some(c_text(&buffer)).filter(|text| !text.is_empty())
}

struct HealthReader<'nvml> {
    nvml: &'nvml Nvml,
    handle: Handle,
    health: Health,
}

/// Calls an NVML function on the GPU, and returns whether the call succeeded.
macro_rules! query {
    ($gpu:expr, $name:ident($($argument:expr => $type:ty),*)) => {{
        let result = call!($gpu.nvml, $name($gpu.handle => Handle, $($argument => $type),*));
        $gpu.note(result)
    }};
}

impl HealthReader<'_> {
    /// Returns whether a query succeeded. Most failures only mean that the GPU lacks a feature, so
    /// only `GPU_IS_LOST` and `RESET_REQUIRED` are recorded as its error.
    fn note(&mut self, result: Result<(), CallError>) -> bool {
        let Err(error) = result else { return true };
        if matches!(error.code(), Some(15 | 16)) {
            self.health.error.get_or_insert(error);
        }
        false
    }

    fn read_identity(&mut self) {
        // In each version of `nvmlPciInfo_t` the domain, bus and device follow 16 bytes of text.
        let mut pci = [0u32; 32];
        let (mut name, mut uuid, mut serial) = ([0; 96], [0; 96], [0; 96]);
        // SAFETY: the types are those of nvml.h, and each buffer is at least as long as it asks.
        unsafe {
            let has_address = query!(self, nvmlDeviceGetPciInfo_v3(pci.as_mut_ptr() => *mut u32))
                || query!(self, nvmlDeviceGetPciInfo_v2(pci.as_mut_ptr() => *mut u32));
            self.health.pci_id =
                has_address.then(|| format!("{:04x}:{:02x}:{:02x}.0", pci[4], pci[5], pci[6]));
            query!(self, nvmlDeviceGetName(name.as_mut_ptr() => *mut u8, 95 => c_uint));
            query!(self, nvmlDeviceGetUUID(uuid.as_mut_ptr() => *mut u8, 95 => c_uint));
            query!(self, nvmlDeviceGetSerial(serial.as_mut_ptr() => *mut u8, 95 => c_uint));
        }
        [self.health.name, self.health.uuid, self.health.serial] =
            [name, uuid, serial].map(text_of);
    }

    fn read_driver_models(&mut self) {
        /// `nvmlDriverModel_t`, whose name for TCC is WDM.
        const MODELS: [DriverModel; 3] = [DriverModel::Wddm, DriverModel::Tcc, DriverModel::Mcdm];
        let (mut now, mut next) = (c_uint::MAX, c_uint::MAX);
        // SAFETY: the types are those of nvml.h, and the pointers are to live integers.
        let _ = unsafe {
            query!(self, nvmlDeviceGetDriverModel_v2(&mut now => *mut c_uint, &mut next => *mut c_uint))
                || query!(self, nvmlDeviceGetDriverModel(&mut now => *mut c_uint, &mut next => *mut c_uint))
        };
        let [now, next] = [now, next].map(|number| MODELS.get(number as usize).copied());
        self.health.driver_models = now.zip(next);
    }

    fn read_use(&mut self) {
        // Total, free and used.
        let mut memory = [0u64; 3];
        let (mut count, mut mig, mut pending) = (0, 0, 0);
        let (nvml, handle) = (self.nvml, self.handle);
        // SAFETY: the types are those of nvml.h. With a count of 0 no list of processes is written.
        let listed = unsafe {
            let is_read = query!(self, nvmlDeviceGetMemoryInfo(memory.as_mut_ptr() => *mut u64));
            self.health.free_memory = is_read.then_some(memory[1]);
            query!(self, nvmlDeviceGetMigMode(&mut mig => *mut c_uint, &mut pending => *mut c_uint));
            or_older(
                call!(nvml, nvmlDeviceGetComputeRunningProcesses_v3(handle => Handle, &mut count => *mut c_uint, ptr::null_mut() => Handle)),
                || call!(nvml, nvmlDeviceGetComputeRunningProcesses(handle => Handle, &mut count => *mut c_uint, ptr::null_mut() => Handle)),
            )
        };
        self.health.processes = is_counted(listed).then_some(count);
        self.health.mig_instances = (mig == 1).then(|| self.mig_instances());
    }

    /// What shows a job that is not in the list of processes: one that draws, or one outside this container.
    fn read_load(&mut self) {
        /// The first field of `nvmlMemory_v2_t`: its size and its version.
        const MEMORY_V2: u64 = 40 | 2 << 24;
        // After the version come total, reserved, free and used. The older call has total, free and used.
        let (mut memory, mut older) = ([MEMORY_V2, 0, 0, 0, 0], [0u64; 3]);
        let (mut rates, mut display) = ([0; 2], 0);
        // SAFETY: the types are those of nvml.h, and each buffer is as long as it asks.
        unsafe {
            self.health.used_memory = match query!(self, nvmlDeviceGetMemoryInfo_v2(memory.as_mut_ptr() => *mut u64))
            {
                true => Some(memory[4]),
                false => query!(self, nvmlDeviceGetMemoryInfo(older.as_mut_ptr() => *mut u64))
                    .then_some(older[2]),
            };
            let is_read =
                query!(self, nvmlDeviceGetUtilizationRates(rates.as_mut_ptr() => *mut c_uint));
            self.health.utilization = is_read.then_some(rates[0]);
            query!(self, nvmlDeviceGetDisplayActive(&mut display => *mut c_uint));
        }
        self.health.has_display = display != 0;
    }

    fn read_link(&mut self) {
        let [mut generation, mut max_generation, mut width, mut max_width] = [0; 4];
        // SAFETY: the types are those of nvml.h, and the pointers are to live integers.
        let is_read = unsafe {
            query!(self, nvmlDeviceGetCurrPcieLinkGeneration(&mut generation => *mut c_uint))
                && query!(self, nvmlDeviceGetMaxPcieLinkGeneration(&mut max_generation => *mut c_uint))
                && query!(self, nvmlDeviceGetCurrPcieLinkWidth(&mut width => *mut c_uint))
                && query!(self, nvmlDeviceGetMaxPcieLinkWidth(&mut max_width => *mut c_uint))
        };
        self.health.pcie = (is_read && generation > 0 && width > 0).then_some(PcieLink {
            generation,
            max_generation,
            width,
            max_width,
        });
    }

    fn read_nvlinks(&mut self) {
        const REPLAYS: c_uint = 0;
        const RECOVERIES: c_uint = 1;
        const DAMAGED_FLITS: c_uint = 2;
        let mut links = NvLinks::default();
        for link in 0..MAX_NVLINKS {
            let mut is_up = 0;
            // SAFETY: the types are those of nvml.h, and the pointer is to a live integer.
            if !unsafe {
                query!(self, nvmlDeviceGetNvLinkState(link => c_uint, &mut is_up => *mut c_uint))
            } {
                continue;
            }
            if is_up == 0 {
                links.down.push(link);
                continue;
            }
            let [replays, recoveries, damaged] = [REPLAYS, RECOVERIES, DAMAGED_FLITS].map(|counter| {
                let mut count = 0;
                // SAFETY: as above.
                unsafe { query!(self, nvmlDeviceGetNvLinkErrorCounter(link => c_uint, counter => c_uint, &mut count => *mut u64)) };
                count
            });
            links.up += 1;
            links.recoveries = links.recoveries.saturating_add(recoveries);
            links.retries = links.retries.saturating_add(replays).saturating_add(damaged);
        }
        self.health.nvlinks = (links.up > 0 || !links.down.is_empty()).then_some(links);
    }

    fn read_slowdown(&mut self) {
        const DIE: c_uint = 0;
        let (mut reasons, mut degrees, mut milliwatts) = (0, 0, 0);
        // SAFETY: the types are those of nvml.h, and the pointers are to live integers.
        unsafe {
            let _ = query!(self, nvmlDeviceGetCurrentClocksEventReasons(&mut reasons => *mut u64))
                || query!(self, nvmlDeviceGetCurrentClocksThrottleReasons(&mut reasons => *mut u64));
            let is_read =
                query!(self, nvmlDeviceGetTemperature(DIE => c_uint, &mut degrees => *mut c_uint));
            self.health.temperature = is_read.then_some(degrees);
            let is_read =
                query!(self, nvmlDeviceGetEnforcedPowerLimit(&mut milliwatts => *mut c_uint));
            self.health.power_limit = is_read.then_some(milliwatts / 1000);
        }
        self.health.slowdown_reasons = reasons;
    }

    fn read_firmware(&mut self) {
        let (mut vbios, mut inforom) = ([0; 96], [0; 96]);
        // SAFETY: the types are those of nvml.h, and each length is within its buffer's.
        unsafe {
            query!(self, nvmlDeviceGetVbiosVersion(vbios.as_mut_ptr() => *mut u8, 95 => c_uint));
            query!(self, nvmlDeviceGetInforomImageVersion(inforom.as_mut_ptr() => *mut u8, 95 => c_uint));
        }
        [self.health.vbios_version, self.health.inforom_version] = [vbios, inforom].map(text_of);
    }

    /// An instance that this user may not open still counts.
    fn mig_instances(&mut self) -> u32 {
        let mut slots = 0;
        // SAFETY: the types are those of nvml.h, and the pointer is to a live integer.
        unsafe { query!(self, nvmlDeviceGetMaxMigDeviceCount(&mut slots => *mut c_uint)) };
        let exists = |slot: &u32| {
            let mut instance = ptr::null_mut();
            // SAFETY: the types are those of nvml.h, and the pointer is to a live handle.
            let found = unsafe {
                call!(self.nvml, nvmlDeviceGetMigDeviceHandleByIndex(self.handle => Handle, *slot => c_uint, &mut instance => *mut Handle))
            };
            found.err().is_none_or(|error| error.code() == Some(NO_PERMISSION))
        };
        (0..slots.min(MAX_MIG_INSTANCES)).filter(exists).count() as u32
    }

    fn read_memory_faults(&mut self) {
        const UNCORRECTED: c_uint = 1;
        const VOLATILE: c_uint = 0;
        let mut errors = 0;
        let [mut corrected, mut uncorrected, mut pending, mut failed] = [0; 4];
        // SAFETY: the types are those of nvml.h, and the pointers are to live integers.
        unsafe {
            let is_read = query!(self, nvmlDeviceGetTotalEccErrors(UNCORRECTED => c_uint, VOLATILE => c_uint, &mut errors => *mut u64));
            self.health.uncorrected_errors = is_read.then_some(errors);
            // Ampere and later remap rows; earlier GPUs retire pages.
            let remaps = query!(self, nvmlDeviceGetRemappedRows(&mut corrected => *mut c_uint, &mut uncorrected => *mut c_uint, &mut pending => *mut c_uint, &mut failed => *mut c_uint));
            if !remaps {
                query!(self, nvmlDeviceGetRetiredPagesPendingStatus(&mut pending => *mut c_uint));
            }
        }
        (self.health.is_repair_pending, self.health.has_repair_failed) =
            (pending != 0, failed != 0);
    }

    /// The other two signs on which NVIDIA replaces a GPU.
    fn read_wear(&mut self) {
        /// `nvmlEccSramErrorStatus_v1_t`.
        #[repr(C)]
        #[derive(Default)]
        struct SramStatus {
            version: u32,
            counts: [u64; 11],
            is_over_threshold: u32,
        }
        /// Repeated errors of one bit, and an error of two.
        const RETIRED_FOR: [c_uint; 2] = [0, 1];
        let mut sram = SramStatus {
            version: size_of::<SramStatus>() as u32 | 1 << 24,
            ..SramStatus::default()
        };
        // SAFETY: the types are those of nvml.h, and the pointer is to a live value.
        unsafe { query!(self, nvmlDeviceGetSramEccErrorStatus(&mut sram => *mut SramStatus)) };
        self.health.has_too_many_sram_errors = sram.is_over_threshold != 0;
        let retired = |cause: c_uint| {
            let mut count = 0;
            // SAFETY: the types are those of nvml.h. With a count of 0 no list of pages is written.
            let listed = unsafe {
                call!(self.nvml, nvmlDeviceGetRetiredPages(self.handle => Handle, cause => c_uint, &mut count => *mut c_uint, ptr::null_mut() => *mut u64))
            };
            is_counted(listed).then_some(count)
        };
        self.health.retired_pages = RETIRED_FOR.into_iter().map(retired).sum();
    }

    fn read_recovery(&mut self) {
        /// `nvmlFieldValue_t`, with its value read as an `unsigned int`.
        #[repr(C)]
        #[derive(Default)]
        struct Field {
            id: u32,
            scope: u32,
            times: [i64; 2],
            value_type: u32,
            status: u32,
            value: [u32; 2],
        }
        /// `nvmlGpuFabricInfo_t`.
        #[repr(C)]
        #[derive(Default)]
        struct FabricInfo {
            cluster: [u8; 16],
            status: u32,
            clique: u32,
            state: u8,
        }
        let mut field = Field { id: FIELD_RECOVERY_ACTION, ..Field::default() };
        let mut info = FabricInfo::default();
        // SAFETY: the types are those of nvml.h, and the pointers are to one live value each.
        let is_read = unsafe {
            query!(self, nvmlDeviceGetGpuFabricInfo(&mut info => *mut FabricInfo));
            query!(self, nvmlDeviceGetFieldValues(1 => c_int, &mut field => *mut Field))
        };
        self.health.recovery_action = (is_read && field.status == 0).then_some(field.value[0]);
        self.health.fabric = (info.state != 0).then_some(Fabric {
            state: info.state,
            status: info.status,
            has_cluster: info.cluster != [0; 16],
        });
    }
}
