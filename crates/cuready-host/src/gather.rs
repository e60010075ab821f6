//! The order of gathering: what runs beside what, and what is read only after a failure.

use std::sync::mpsc;
use std::time::{Duration, Instant};
use std::{io, thread};

use cuready_loader::{Loader, Root};
use cuready_model::host::{
    DEVICE_VARIABLES, Interconnect, JIT_SWITCHES, NvmlProbe, Passive, Platform, Probe, Services,
    Snapshot, Task, Toolkit, UnreadableSource,
};

use crate::probe::{BusyGpus, CudaRequest, Prober, isolate};
use crate::system;

/// A GPU with less free memory than this counts as busy. A context takes about half of it, which a
/// running job may be about to ask for.
const ROOM_FOR_A_CONTEXT: u64 = 1 << 30;

/// What to gather.
#[derive(Clone, Debug)]
pub struct GatherOptions {
    /// The system whose files are read.
    pub root: Root,
    /// How far the probe goes.
    pub task: Task,
    /// How long the driver may take, in all.
    pub timeout: Duration,
    /// Whether to open no context on a GPU that a job may be using.
    pub spares_jobs: bool,
    /// Whether to read the kernel log and the daemons even if all is well.
    pub is_thorough: bool,
    /// Whether to test each idle GPU's memory, arithmetic and links.
    pub is_deep: bool,
}

fn joined<T>(thread: thread::ScopedJoinHandle<T>) -> T {
    thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
}

/// Reads the system's files, and tries the driver until the timeout.
pub fn gather(options: &GatherOptions, prober: &Prober) -> io::Result<Snapshot> {
    // First, because libcuda may load modules and create device nodes.
    let passive = system::read_passive(&options.root);
    let deadline = Instant::now() + options.timeout;
    let mut snapshot = thread::scope(|scope| {
        let (nvml_sender, nvml_receiver) = mpsc::channel();
        let nvml = thread::Builder::new().spawn_scoped(scope, move || {
            let nvml = prober.probe_nvml(&options.root, deadline);
            let _ = nvml_sender.send(nvml.as_ref().cloned().unwrap_or_default());
            nvml
        })?;
        let files = thread::Builder::new().spawn_scoped(scope, || {
            (
                crate::libraries::read(&Loader::here(), &options.root),
                crate::compilers::read(deadline),
                system::read_interconnect(&options.root, passive.cards()),
                system::read_platform(&options.root),
            )
        })?;
        let mut request = CudaRequest::new(options.task);
        if (options.spares_jobs || options.is_deep) && options.task == Task::Launch {
            let nvml = nvml_receiver.recv_timeout(options.timeout / 2).unwrap_or_default();
            request.skip = Some(match options.is_deep {
                true => crate::deep::busy_gpus(&nvml, &passive),
                false => BusyGpus::or_exclusive(busy_gpus(&nvml)),
            });
        }
        let (probe, unmasked) = try_driver(prober, request, &passive, options.timeout, deadline)?;
        let (libraries, toolkit, interconnect, platform) = joined(files);
        io::Result::Ok(Snapshot {
            task: options.task,
            timeout_ms: options.timeout.as_millis() as u64,
            passive: passive.clone(),
            libraries,
            probe,
            unmasked,
            nvml: joined(nvml)?,
            deep: None,
            toolkit,
            interconnect,
            platform,
            kernel_log: Vec::new(),
            services: Services::default(),
            unreadable: Vec::new(),
            unreadable_phrases: Vec::new(),
        })
    })?;
    if options.is_deep {
        snapshot.deep = Some(crate::deep::run(&snapshot, &options.root, prober, deadline)?);
    }
    if options.is_thorough || options.is_deep || !is_all_clear(&snapshot) {
        read_more_evidence(&mut snapshot, &options.root, Some(deadline));
    }
    Ok(snapshot)
}

/// Reads the system's files, to explain what happened when this process itself tried the driver.
/// No child process is started.
pub fn gather_around(probe: Probe, root: &Root) -> Snapshot {
    let mut snapshot = Snapshot {
        task: Task::Launch,
        timeout_ms: 0,
        passive: system::read_passive(root),
        libraries: crate::libraries::read(&Loader::here(), root),
        probe,
        unmasked: None,
        nvml: NvmlProbe::default(),
        deep: None,
        toolkit: Toolkit::default(),
        interconnect: Interconnect::default(),
        platform: Platform::default(),
        kernel_log: Vec::new(),
        services: Services::default(),
        unreadable: Vec::new(),
        unreadable_phrases: Vec::new(),
    };
    read_more_evidence(&mut snapshot, root, None);
    snapshot
}

/// Whether a kernel ran on as many GPUs as the bus has.
fn is_all_clear(snapshot: &Snapshot) -> bool {
    snapshot.task == Task::Launch
        && snapshot.probe.has_succeeded()
        && snapshot.probe.gpus.iter().all(|gpu| !gpu.is_spared)
        && snapshot.nvml.interruption.is_none()
        && snapshot.passive.cards.as_ref().map_or(0, Vec::len) <= snapshot.probe.gpus.len()
}

/// Reads what is needed only to explain a failure, and notes what could not be read.
fn read_more_evidence(snapshot: &mut Snapshot, root: &Root, journal_deadline: Option<Instant>) {
    system::read_more_evidence(snapshot, root, journal_deadline);
    if snapshot.passive.cards.is_none() {
        snapshot.unreadable.push(UnreadableSource::PciBus);
    }
    if snapshot.nvml.load_error.is_some() {
        snapshot.unreadable.push(UnreadableSource::Nvml);
    }
}

/// The PCI addresses and UUIDs of the GPUs that have a job, or are nearly full.
pub(crate) fn busy_gpus(nvml: &NvmlProbe) -> Vec<String> {
    let busy = nvml.gpus.iter().map(|gpu| &gpu.health).filter(|gpu| {
        gpu.processes > Some(0) || gpu.free_memory.is_some_and(|free| free < ROOM_FOR_A_CONTEXT)
    });
    busy.flat_map(|gpu| gpu.pci_id.iter().chain(&gpu.uuid)).cloned().collect()
}

/// Runs the probe. If the user's device variables may be hiding the GPUs, runs a second one without them.
fn try_driver(
    prober: &Prober,
    mut request: CudaRequest,
    passive: &Passive,
    timeout: Duration,
    deadline: Instant,
) -> io::Result<(Probe, Option<Probe>)> {
    // A test kernel from the driver's cache would run even though the PTX compiler is switched off.
    if JIT_SWITCHES.iter().any(|name| passive.variable(name).is_some()) {
        request.variables.push(("CUDA_CACHE_DISABLE", Some("1".to_owned())));
    }
    let probe = isolate::run(prober, &request, passive, timeout, deadline)?;
    let may_hide = DEVICE_VARIABLES.iter().any(|name| passive.variable(name).is_some())
        && probe.library.is_some()
        && probe.gpus.is_empty()
        && probe.interruption.is_none();
    // The second probe opens no context, because the hidden GPUs may be another job's.
    let mut count = CudaRequest::new(Task::Count);
    count.variables.extend(DEVICE_VARIABLES.map(|name| (name, None)));
    let unmasked = may_hide.then(|| prober.probe(&count, deadline, |_| ())).transpose()?;
    Ok((probe, unmasked))
}
