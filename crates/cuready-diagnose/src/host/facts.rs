//! The questions that many host rules ask of a snapshot.

use cuready_arch::{Capability, DriverVersion};
use cuready_catalogue::libraries::{LIBCUDA, NVCUDA};
use cuready_finding::{Cause, Finding, Operation, Setup, Subject};
use cuready_model::host::{CallError, NvmlProbe, Passive, Probe, Snapshot};
use cuready_model::loader::Candidate;

use super::kernel_log::{self, Event, KernelEvent};

/// A snapshot, with its kernel log already read.
pub struct HostFacts<'a> {
    pub snapshot: &'a Snapshot,
    pub passive: &'a Passive,
    pub probe: &'a Probe,
    pub nvml: &'a NvmlProbe,
    /// Where the user will paste a fix's command.
    pub setup: Setup,
    pub events: Vec<Event<'a>>,
    /// Whether the question is if the node should take a job, and not if a program will start.
    pub is_for_scheduler: bool,
}

impl<'a> HostFacts<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        Self { events: kernel_log::events(&snapshot.kernel_log), ..Self::without_log(snapshot) }
    }

    /// For a rule that does not look at the kernel log, which takes time to read.
    pub fn without_log(snapshot: &'a Snapshot) -> Self {
        let Snapshot { passive, probe, nvml, .. } = snapshot;
        Self {
            snapshot,
            passive,
            probe,
            nvml,
            setup: Setup::of(&passive.place),
            events: Vec::new(),
            is_for_scheduler: false,
        }
    }

    /// What `cuInit` returned, if it failed.
    pub fn code(&self) -> Option<i32> {
        self.probe.init_error.as_ref().and_then(CallError::code)
    }

    /// NVML's failure to start, in words, if it failed with this code.
    pub fn nvml_error(&self, code: i32) -> Option<String> {
        let error = self.nvml.init_error.as_ref();
        error.filter(|error| error.code() == Some(code)).map(ToString::to_string)
    }

    /// The last line of a kind in the kernel log.
    pub fn logged(&self, kind: KernelEvent) -> Option<String> {
        self.events.iter().rfind(|event| event.kind == kind).map(Event::quoted)
    }

    pub fn is_windows(&self) -> bool {
        !self.passive.place.os.is_linux()
    }

    /// The name by which programs load the driver.
    pub fn driver_name(&self) -> &'static str {
        if self.is_windows() { NVCUDA } else { LIBCUDA }
    }

    pub fn is_container(&self) -> bool {
        self.passive.place.container.is_some()
    }

    /// The generation of each card whose PCI id tells it.
    pub fn generations(&self) -> impl Iterator<Item = Capability> {
        self.passive.cards().iter().filter_map(|card| Capability::of_pci_device(card.device?))
    }

    /// How the loader finds the libcuda that was loaded. `None` if a search gives another file.
    pub fn libcuda(&self) -> Option<&'a Candidate> {
        let loaded = self.probe.library.as_ref()?;
        self.snapshot.libraries.libcuda.loaded().filter(|file| file.real_path == loaded.real_path)
    }

    /// The version of the kernel module.
    pub fn module_version(&self) -> Option<DriverVersion> {
        self.passive.module.version.clone().or_else(|| self.nvml.version.clone())
    }

    /// The version of the kernel module, or else of libcuda.
    pub fn driver_version(&self) -> Option<DriverVersion> {
        self.module_version().or_else(|| self.probe.library.as_ref()?.version())
    }

    /// The libcuda that was loaded, as the subject of a finding.
    pub fn libcuda_subject(&self) -> Subject {
        self.probe
            .library
            .as_ref()
            .map(|library| Subject::file(&library.real_path))
            .unwrap_or_default()
    }

    /// The line of evidence that follows a failed call, such as
    /// "from /usr/lib/libcuda.so.580.65.06, found through ld.so.cache".
    pub fn origin(&self) -> Option<String> {
        let library = self.probe.library.as_ref()?;
        Some(match self.libcuda() {
            Some(found) => format!("from {}, found through {}", found.real_path, found.source),
            None if library.path == library.real_path => format!("from {}", library.path),
            None => format!("from {}, loaded as {}", library.real_path, library.path),
        })
    }

    /// A line for each kernel driver that has cards: "the NVIDIA GPU at … is held by nouveau".
    pub fn holders(&self) -> Vec<String> {
        let cards = self.passive.cards().iter();
        let groups = crate::grouped(cards.map(|card| (&card.driver, &card.address)));
        let line = |(driver, addresses): (&Option<String>, Vec<&String>)| {
            let (gpus, is) = if addresses.len() == 1 { ("GPU", "is") } else { ("GPUs", "are") };
            let driver = driver.as_deref().unwrap_or("no kernel driver");
            format!("the NVIDIA {gpus} at {} {is} held by {driver}", crate::listed(addresses))
        };
        groups.into_iter().map(line).collect()
    }
}

/// A failure for which no rule has a cause.
pub fn unexplained(summary: String, setup: &Setup) -> Finding {
    Finding::new(Cause::Unknown, summary)
        .fix("See whether NVIDIA's own tool works", "nvidia-smi")
        .action(
            "Look for the driver's error in the system's log",
            Operation::ShowKernelLog.into(),
            setup,
        )
}
