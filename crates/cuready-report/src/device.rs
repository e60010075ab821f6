//! A GPU's properties: those that NVIDIA's deviceQuery sample prints.

use cuready_model::host::{GpuReport, Snapshot};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::Serialize;

use super::Gpu;

/// One GPU in `cuready devices`.
#[derive(Serialize, JsonSchema)]
pub struct Device {
    /// What it is.
    #[serde(flatten)]
    pub gpu: Gpu,
    /// Its architecture, such as `Hopper`.
    pub generation: Option<&'static str>,
    /// Its free memory in bytes, with one context open. Null if none could be opened.
    pub memory_free: Option<u64>,
    /// Its FP32 lanes, if their number per multiprocessor is known.
    pub cuda_cores: Option<i64>,
    /// The limits and features that the driver reports. Sizes are in bytes, and clocks in kHz.
    pub properties: IndexMap<&'static str, Value>,
    /// Its row of the peer-access matrix: whether it can reach each GPU's memory. Null for itself.
    pub peer_access: Vec<Option<bool>>,
}

/// A property's value.
#[derive(Serialize, JsonSchema)]
#[serde(untagged)]
pub enum Value {
    /// A feature.
    Flag(bool),
    /// A count or a size.
    Number(i32),
    /// A limit in each of several dimensions.
    Extent(Vec<i32>),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Unit {
    Count,
    Flag,
    Bytes,
    Kilohertz,
    Bits,
}

const MULTIPROCESSORS: u32 = 16;

/// Each property's JSON key, label, unit and `CUdevice_attribute`s.
#[rustfmt::skip]
pub const PROPERTIES: &[(&str, &str, Unit, &[u32])] = &[
    ("multiprocessors", "multiprocessors", Unit::Count, &[MULTIPROCESSORS]),
    ("clock_rate", "highest GPU clock", Unit::Kilohertz, &[13]),
    ("memory_clock_rate", "memory clock", Unit::Kilohertz, &[36]),
    ("memory_bus_width", "memory bus width", Unit::Bits, &[37]),
    ("l2_cache_size", "L2 cache", Unit::Bytes, &[38]),
    ("constant_memory", "constant memory", Unit::Bytes, &[9]),
    ("shared_memory_per_block", "shared memory per block", Unit::Bytes, &[8]),
    ("shared_memory_per_block_optin", "shared memory per block, on request", Unit::Bytes, &[97]),
    ("shared_memory_per_multiprocessor", "shared memory per multiprocessor", Unit::Bytes, &[81]),
    ("registers_per_block", "registers per block", Unit::Count, &[12]),
    ("registers_per_multiprocessor", "registers per multiprocessor", Unit::Count, &[82]),
    ("warp_size", "warp size", Unit::Count, &[10]),
    ("max_threads_per_multiprocessor", "threads per multiprocessor", Unit::Count, &[39]),
    ("max_threads_per_block", "threads per block", Unit::Count, &[1]),
    ("max_block_size", "largest block", Unit::Count, &[2, 3, 4]),
    ("max_grid_size", "largest grid", Unit::Count, &[5, 6, 7]),
    ("max_texture_1d", "largest 1D texture", Unit::Count, &[21]),
    ("max_texture_2d", "largest 2D texture", Unit::Count, &[22, 23]),
    ("max_texture_3d", "largest 3D texture", Unit::Count, &[24, 25, 26]),
    ("max_texture_1d_layered", "largest layered 1D texture, by layers", Unit::Count, &[42, 43]),
    ("max_texture_2d_layered", "largest layered 2D texture, by layers", Unit::Count, &[27, 28, 29]),
    ("max_pitch", "largest memory pitch", Unit::Bytes, &[11]),
    ("texture_alignment", "texture alignment", Unit::Bytes, &[14]),
    ("surface_alignment", "surface alignment", Unit::Bytes, &[30]),
    ("copy_engines", "copy engines", Unit::Count, &[40]),
    ("concurrent_copy", "copies while kernels run", Unit::Flag, &[15]),
    ("concurrent_kernels", "concurrent kernels", Unit::Flag, &[31]),
    ("kernel_time_limit", "time limit on kernels", Unit::Flag, &[17]),
    ("integrated", "shares the host's memory", Unit::Flag, &[18]),
    ("maps_host_memory", "maps page-locked host memory", Unit::Flag, &[19]),
    ("ecc", "ECC enabled", Unit::Flag, &[32]),
    ("unified_addressing", "unified addressing", Unit::Flag, &[41]),
    ("managed_memory", "managed memory", Unit::Flag, &[83]),
    ("compute_preemption", "compute preemption", Unit::Flag, &[90]),
    ("cooperative_launch", "cooperative launch", Unit::Flag, &[95]),
    ("cooperative_multi_device_launch", "cooperative launch on several GPUs", Unit::Flag, &[96]),
];

/// The driver does not report this, so it goes by compute capability.
fn cores_per_multiprocessor(capability: u32) -> Option<i64> {
    Some(match capability {
        20 => 32,
        21 => 48,
        30..=37 => 192,
        60 | 70..=80 => 64,
        50..=53 | 61 | 62 | 86..=103 | 110 | 120 | 121 => 128,
        _ => return None,
    })
}

impl Device {
    pub(super) fn all(snapshot: &Snapshot) -> Vec<Self> {
        let device = |(index, report)| Self::of(Gpu::of(index, report, snapshot.task), report);
        snapshot.probe.gpus.iter().enumerate().map(device).collect()
    }

    fn of(gpu: Gpu, report: &GpuReport) -> Self {
        let attribute = |number: &u32| report.details.attributes.get(number).copied();
        let property = |&(key, _, unit, numbers): &(&'static str, &str, Unit, &[u32])| {
            let values: Vec<_> = numbers.iter().map(attribute).collect::<Option<_>>()?;
            let value = match values[..] {
                [flag] if unit == Unit::Flag => Value::Flag(flag != 0),
                [number] => Value::Number(number),
                _ => Value::Extent(values),
            };
            Some((key, value))
        };
        let capability = report.identity.as_ref().map(|identity| identity.capability);
        let cores = capability.and_then(|capability| cores_per_multiprocessor(capability.0));
        Self {
            gpu,
            generation: capability.and_then(|capability| capability.generation()),
            memory_free: report.details.free_memory,
            cuda_cores: cores
                .zip(attribute(&MULTIPROCESSORS))
                .map(|(cores, count)| cores * i64::from(count)),
            properties: PROPERTIES.iter().filter_map(property).collect(),
            peer_access: report.details.peers.clone(),
        }
    }
}
