//! Chooses the GPUs for the deep test, and has a probe test them.

pub mod idle;

use std::io;
use std::time::Instant;

use cuready_loader::Root;
use cuready_model::host::deep::{DeepGpu, DeepTest, Ending, Skip};
use cuready_model::host::{GpuReport, NvmlGpu, NvmlProbe, Passive, Snapshot};

use crate::field;
use crate::probe::{BusyGpus, DeepRequest, GpuToTest, Prober};

/// The kernels' target is sm_30.
const OLDEST_GENERATION: u32 = 3;

/// The GPUs on which not even the ordinary test kernel may run. An idle GPU in an exclusive compute
/// mode is not among them, since the deep test keeps jobs off a GPU in any mode.
pub fn busy_gpus(nvml: &NvmlProbe, passive: &Passive) -> BusyGpus {
    let busy = (nvml.gpus.iter().map(|gpu| &gpu.health))
        .filter(|gpu| idle::reason_to_skip(gpu, passive.place.is_wsl) == Some(Skip::Busy));
    let ids = busy.flat_map(|gpu| gpu.pci_id.iter().chain(&gpu.uuid)).cloned().collect();
    BusyGpus { ids, includes_exclusive: false }
}

/// Tests the idle GPUs of the snapshot.
pub fn run(
    snapshot: &Snapshot,
    root: &Root,
    prober: &Prober,
    deadline: Instant,
) -> io::Result<DeepTest> {
    let mut request = DeepRequest {
        gpus: Vec::new(),
        is_wsl: snapshot.passive.place.is_wsl,
        host_memory: available_memory(root),
    };
    let mut skipped = Vec::new();
    for (index, gpu) in snapshot.probe.gpus.iter().enumerate() {
        match nvml_index_if_fit(gpu, snapshot) {
            Ok(nvml_index) => request.gpus.push(GpuToTest { index: index as u32, nvml_index }),
            Err(skip) => skipped.push((index, skip)),
        }
    }
    // After either, the other rules have their finding, and a second probe would only meet the same.
    let can_start = snapshot.probe.init_error.is_none() && snapshot.probe.interruption.is_none();
    let mut test = match can_start && !request.gpus.is_empty() && Instant::now() < deadline {
        true => test_and_isolate(&request, prober, deadline)?,
        false => DeepTest::default(),
    };
    test.gpus.resize_with(snapshot.probe.gpus.len(), DeepGpu::default);
    for (index, skip) in skipped {
        test.gpus[index].ending = Ending::Skipped(skip);
    }
    Ok(test)
}

/// The GPU's index in NVML's list, or why it is not to be tested.
fn nvml_index_if_fit(gpu: &GpuReport, snapshot: &Snapshot) -> Result<u32, Skip> {
    if gpu.is_spared {
        return Err(Skip::Busy);
    }
    let identity = gpu.identity.as_ref().filter(|_| gpu.has_succeeded()).ok_or(Skip::NoKernel)?;
    if identity.capability.major() < OLDEST_GENERATION {
        return Err(Skip::Unsupported);
    }
    let is_same = |NvmlGpu { health, .. }: &NvmlGpu| {
        (health.pci_id.is_some() && health.pci_id == identity.pci_id)
            || (health.uuid.is_some() && health.uuid == identity.uuid)
    };
    // An NVML that has hung or crashed once would take the test's process with it.
    let nvml = Some(&snapshot.nvml).filter(|nvml| nvml.interruption.is_none());
    let index = nvml.and_then(|nvml| nvml.gpus.iter().position(is_same));
    index.map(|index| index as u32).ok_or(Skip::UseUnknown)
}

/// A crash ends the work on every GPU. So those that were at work are tested again, each in a process
/// of its own, and those results count if they show which GPU it was.
fn test_and_isolate(
    request: &DeepRequest,
    prober: &Prober,
    deadline: Instant,
) -> io::Result<DeepTest> {
    let is_interrupted = |gpu: &DeepGpu| matches!(gpu.ending, Ending::Interrupted(_));
    let mut test = prober.test_deeply(request, deadline)?;
    if request.gpus.len() == 1 || !test.gpus.iter().any(is_interrupted) {
        return Ok(test);
    }
    let mut alone = Vec::new();
    for &gpu in &request.gpus {
        let earlier = &test.gpus[gpu.index as usize];
        let is_open = is_interrupted(earlier) || earlier.ending == Ending::NotReached;
        // Wrong results may not come a second time, and must not be forgotten.
        if is_open && !earlier.has_wrong_results() && Instant::now() < deadline {
            let single = DeepRequest { gpus: vec![gpu], ..request.clone() };
            let result = prober.test_deeply(&single, deadline)?.gpus.pop();
            alone.extend(result.map(|result| (gpu.index as usize, result)));
        }
    }
    if alone.iter().any(|(_, gpu)| is_interrupted(gpu) || gpu.has_wrong_results()) {
        alone.into_iter().for_each(|(index, gpu)| test.gpus[index] = gpu);
    }
    Ok(test)
}

/// The bytes that the host can give without swapping.
fn available_memory(root: &Root) -> Option<u64> {
    let text = root.text("proc/meminfo")?;
    let kilobytes: u64 = field(&text, "MemAvailable:")?.strip_suffix(" kB")?.parse().ok()?;
    kilobytes.checked_mul(1024)
}
