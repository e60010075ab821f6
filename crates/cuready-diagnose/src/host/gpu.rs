//! The driver listed GPUs. What is wrong with those that failed, or on which no kernel ran?

use cuready_finding::{Action, Cause, Confidence, EnvChange, Finding, Severity, Subject};
use cuready_model::host::{CallError, DEVICE_VARIABLES, Failure, GpuReport, JIT_SWITCHES, Task};

use super::codes::code;
use super::facts::{HostFacts, unexplained};
use super::hardware::{self, Board, Fault, FaultKind};
use super::remedy::{Gpus, LIST_JOBS};
use super::{
    by_rule, deep, driver, hidden, interrupted, limits, module, sharing, startup, unlisted, windows,
};

const PROHIBITED: i32 = 2;
/// With this much free, a context cannot have failed because the GPU is full.
const AMPLE_MEMORY: u64 = 2 << 30;

/// A GPU in the driver's list.
struct ListedGpu<'a> {
    index: usize,
    report: &'a GpuReport,
    board: Board<'a>,
}

impl ListedGpu<'_> {
    fn label(&self) -> String {
        match &self.board.address {
            Some(address) => format!("GPU {} ({address})", self.index),
            None => format!("GPU {}", self.index),
        }
    }

    /// The id to give nvidia-smi. It comes from the driver, because `board` may be only a guess.
    fn id(&self) -> Option<String> {
        let identity = self.report.identity.as_ref()?;
        let uuid = || identity.uuid.clone().filter(|uuid| uuid.starts_with("GPU-"));
        identity.pci_id.clone().or_else(uuid)
    }

    fn error(&self) -> Option<&CallError> {
        self.report.outcome.as_ref()?.as_ref().err()
    }

    fn compute_mode(&self) -> i32 {
        self.report.identity.as_ref().and_then(|gpu| gpu.compute_mode).unwrap_or(0)
    }

    /// Whether it failed because it is in use, whatever other faults it may have.
    fn is_busy(&self) -> bool {
        match self.error().and_then(CallError::code) {
            Some(code::OUT_OF_MEMORY) => true,
            Some(
                code::DEVICE_UNAVAILABLE | code::INVALID_DEVICE | code::CONTEXT_ALREADY_IN_USE,
            ) => self.compute_mode() != 0,
            _ => false,
        }
    }
}

/// Pairs the driver's GPUs with the boards, and also returns the boards that are left over.
fn pair<'a>(host: &HostFacts<'a>) -> (Vec<ListedGpu<'a>>, Vec<Board<'a>>) {
    let mut boards = hardware::boards(host);
    let mut take = |report: &GpuReport| {
        let identity = report.identity.as_ref()?;
        let is_same = |board: &Board| {
            (board.address.is_some() && board.address == identity.pci_id)
                || board
                    .health
                    .is_some_and(|health| health.uuid.is_some() && health.uuid == identity.uuid)
        };
        Some(boards.remove(boards.iter().position(is_same)?))
    };
    let mut found: Vec<_> = host.probe.gpus.iter().map(&mut take).collect();
    // A GPU that did not give its address must be one of the boards that no other GPU matched.
    if found.iter().filter(|board| board.is_none()).count() == boards.len() {
        let mut rest = std::mem::take(&mut boards).into_iter();
        found.iter_mut().filter(|board| board.is_none()).for_each(|board| *board = rest.next());
    }
    let reports = host.probe.gpus.iter().zip(found).enumerate();
    let listed = reports.map(|(index, (report, board))| {
        let mut gpu = ListedGpu { index, report, board: board.unwrap_or_default() };
        gpu.board.has_failed = gpu.error().is_some() && !gpu.is_busy();
        gpu
    });
    (listed.collect(), boards)
}

pub fn findings(host: &HostFacts) -> Vec<Finding> {
    let (listed, left_over) = pair(host);
    let mut found = Vec::new();
    let (mut failed_from_fault, mut faulty_but_answering, mut failed, mut unfinished) =
        (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    for gpu in &listed {
        let has_other_cause = gpu.error().and_then(CallError::code).is_some_and(has_own_meaning);
        match (gpu.board.fault(host), &gpu.report.outcome) {
            (Some(fault), Some(Ok(()))) => faulty_but_answering.push((gpu, fault)),
            (Some(fault), Some(Err(error))) if !gpu.is_busy() && !has_other_cause => {
                failed_from_fault.push((gpu.label(), led_by(fault, error.to_string())));
            }
            (Some(fault), None) if fault.kind == FaultKind::Lost => {
                failed_from_fault.push((
                    gpu.label(),
                    led_by(fault, "the driver hung or crashed on it".to_owned()),
                ));
            }
            (fault, Some(Err(error))) => {
                faulty_but_answering.extend(fault.map(|fault| (gpu, fault)));
                failed.push(((error, gpu.compute_mode(), gpu.board.lacks_mig_instance()), gpu));
            }
            (_, None) => unfinished
                .extend(gpu.report.interruption.map(|how| (how, (gpu.label(), gpu.report)))),
            (None, Some(Ok(()))) => {}
        }
    }
    found.extend(by_rule("gpu-has-hardware-fault", hardware::findings(host, failed_from_fault)));
    let stops = crate::grouped(unfinished).into_iter();
    let stops = stops.map(|(interruption, gpus)| interrupted::on_gpus(interruption, &gpus, host));
    found.extend(by_rule("gpu-interrupted", stops));
    let failures = crate::grouped(failed).into_iter().map(|((error, ..), gpus)| {
        let finding = explain(error, &gpus, host);
        let subject = finding
            .subject
            .clone()
            .on(gpus.iter().map(|gpu| gpu.id().unwrap_or(gpu.index.to_string())));
        finding.about(subject).led_by([error.to_string()].into_iter().chain(host.origin()))
    });
    found.extend(by_rule("gpu-call-failed", failures));
    if found.is_empty() {
        found.extend(by_rule("gpus-fail-together", whole_probe(host, &listed)));
    } else if host.probe.init_error.is_some() {
        found = found.into_iter().map(|finding| with_workaround(finding, host, &listed)).collect();
    }
    found.extend(by_rule("gpu-not-listed", unlisted::findings(host, &left_over)));
    found.extend(by_rule("gpu-answers-with-fault", still_working(host, faulty_but_answering)));
    if found.iter().all(|finding| !finding.marks_node_bad()) {
        found.extend(by_rule(
            "nvml-fails",
            interrupted::in_nvml(host).or_else(|| driver::nvml_mismatch(host)),
        ));
    }
    found.extend(by_rule("device-list-cut-short", hidden::cut_short(host)));
    found
}

fn led_by(mut fault: Fault, fact: String) -> Fault {
    fault.evidence.insert(0, fact);
    fault
}

/// Whether the code names its own cause, so that a hardware fault cannot be what produced it.
fn has_own_meaning(code: i32) -> bool {
    code::MPS.contains(&code)
        || matches!(
            code,
            code::JIT_DISABLED | code::JIT_COMPILER_NOT_FOUND | code::SYSTEM_NOT_READY
        )
}

/// The probe failed, and no one GPU is known to be why.
fn whole_probe(host: &HostFacts, listed: &[ListedGpu]) -> Option<Finding> {
    let do_all_work = listed.iter().all(|gpu| gpu.report.has_succeeded());
    if let Some(interruption) = host.probe.interruption.filter(|_| do_all_work) {
        return Some(interrupted::together(interruption, host));
    }
    let finding = unexplained("CUDA does not start for all GPUs together".to_owned(), &host.setup)
        .evidence(host.probe.init_error.iter().map(ToString::to_string));
    (!host.probe.has_succeeded()).then_some(finding)
}

/// One faulty GPU makes `cuInit` fail for all of them. Adds a fix that hides it, so that the rest work.
fn with_workaround(finding: Finding, host: &HostFacts, listed: &[ListedGpu]) -> Finding {
    let healthy = listed.iter().filter(|gpu| gpu.report.has_succeeded());
    let uuids: Option<Vec<_>> =
        healthy.map(|gpu| gpu.report.identity.as_ref()?.uuid.clone()).collect();
    let hide =
        |uuids: Vec<_>| Action::set_env(DEVICE_VARIABLES[0], EnvChange::Set(uuids.join(",")));
    let code = host.code().unwrap_or_default();
    let finding = finding
        .evidence([format!("with it visible, cuInit returns {code} for the other GPUs too")]);
    finding.action(
        "Until it is fixed, use only the other GPUs",
        uuids.map_or(Action::Advice, hide),
        &host.setup,
    )
}

/// The faults of GPUs that answer. To a program, a serious one is an error only if no kernel has run
/// on that GPU. To a scheduler it always is.
fn still_working(host: &HostFacts, faulty_but_answering: Vec<(&ListedGpu, Fault)>) -> Vec<Finding> {
    let (mut errors, mut warnings) = (Vec::new(), Vec::new());
    for (gpu, fault) in faulty_but_answering {
        let has_run = host.snapshot.task == Task::Launch
            && gpu.report.has_succeeded()
            && !gpu.report.is_spared;
        // A GPU that answers disproves the other kinds.
        let can_last = matches!(
            fault.kind,
            FaultKind::Ecc { .. }
                | FaultKind::NeedsReset
                | FaultKind::NeedsReboot
                | FaultKind::BrokenLink
        );
        match (fault.confidence, has_run) {
            _ if host.is_for_scheduler && can_last && fault.is_serious => {
                errors.push((gpu.label(), fault))
            }
            (Confidence::Proven, false) if fault.is_serious => errors.push((gpu.label(), fault)),
            (Confidence::Proven, _) if can_last => warnings.push((gpu.label(), fault)),
            (_, false) if can_last => {
                warnings.push((gpu.label(), Fault { confidence: Confidence::Possible, ..fault }));
            }
            _ => {}
        }
    }
    let warnings = hardware::findings(host, warnings).into_iter();
    let warnings = warnings.map(|finding| finding.severity(Severity::Warning));
    hardware::findings(host, errors).into_iter().chain(warnings).collect()
}

fn explain(error: &CallError, members: &[&ListedGpu], host: &HostFacts) -> Finding {
    let indexes = crate::listed(members.iter().map(|gpu| gpu.index));
    let gpus = &format!("{} {indexes}", if members.len() == 1 { "GPU" } else { "GPUs" });
    let which = Gpus::new(gpus, members.iter().map(|gpu| gpu.id()));
    let first = members[0];
    let unknown = || unexplained(format!("a test kernel could not be run on {gpus}"), &host.setup);
    match error.code() {
        Some(code::OUT_OF_MEMORY) => out_of_memory(members, gpus, host),
        Some(code::JIT_DISABLED | code::JIT_COMPILER_NOT_FOUND) => no_jit(error, gpus, host),
        Some(code::ECC_UNCORRECTABLE) => {
            hardware::describe(FaultKind::Ecc { is_beyond_repair: false }, &which, host)
        }
        Some(code::NVLINK_UNCORRECTABLE) => hardware::describe(FaultKind::BrokenLink, &which, host),
        Some(code::LAUNCH_TIMEOUT) if host.is_windows() => windows::timed_out(&which, host),
        _ if first.board.lacks_mig_instance() => sharing::no_instance(&which, host),
        _ if first.compute_mode() == PROHIBITED => prohibited(&which, host),
        _ if first.is_busy() => Finding::new(
            Cause::ExclusiveMode,
            format!("the compute mode of {gpus} allows only one process, and another has it"),
        )
        .fix("Wait for the job that holds it, or choose another GPU", LIST_JOBS),
        // The driver works for the other GPUs, so this one is why it does not start.
        _ if host.probe.init_error.is_some() && error.call == "cuInit" => {
            hardware::describe(FaultKind::NotStarted, &which, host).confidence(Confidence::Likely)
        }
        Some(code) => driver::mismatch(host)
            .or_else(|| startup::by_code(code, host))
            .or_else(|| (!host.is_windows()).then(|| module::uvm(host)).flatten())
            .unwrap_or_else(unknown),
        None if matches!(error.failure, Failure::WrongResult(_)) => {
            deep::wrong_results(format!("a test kernel gave wrong results on {gpus}"), &which, host)
        }
        None => unknown(),
    }
}

pub fn prohibited(which: &Gpus, host: &HostFacts) -> Finding {
    let summary = format!("the compute mode of {} admits no process", which.label);
    let finding = Finding::new(Cause::ExclusiveMode, summary)
        .advice("On a cluster, ask the scheduler for the GPU");
    match host.setup.shares_machine() {
        true => finding,
        false => which.change(
            finding,
            "Otherwise change the mode",
            "--compute-mode=DEFAULT",
            &host.setup,
        ),
    }
}

fn out_of_memory(members: &[&ListedGpu], gpus: &str, host: &HostFacts) -> Finding {
    let free = || members.iter().filter_map(|gpu| Some((gpu, gpu.board.health?.free_memory?)));
    let is_full = free().any(|(_, bytes)| bytes < AMPLE_MEMORY);
    if let Some(limited) = limits::address_space(host).filter(|_| !is_full) {
        return limited;
    }
    let confidence = match (is_full, free().next()) {
        (true, _) => Confidence::Proven,
        (_, None) => Confidence::Likely,
        _ => Confidence::Possible,
    };
    Finding::new(Cause::OutOfMemory, format!("there is no memory left on {gpus}"))
        .confidence(confidence)
        .evidence(free().map(|(gpu, bytes)| {
            format!("NVML says that GPU {} has {} MiB free", gpu.index, bytes >> 20)
        }))
        .fix("Wait for the jobs that fill it, or choose another GPU; this lists them", LIST_JOBS)
}

fn no_jit(error: &CallError, gpus: &str, host: &HostFacts) -> Finding {
    let finding = |why: &str| {
        Finding::new(Cause::JitMissing, format!("{why}, so only machine code can run on {gpus}"))
    };
    if error.code() == Some(code::JIT_DISABLED) {
        let set: Vec<_> = JIT_SWITCHES
            .iter()
            .filter_map(|name| Some((*name, host.passive.variable(name)?)))
            .collect();
        let (subject, unset) = match set[..] {
            [(name, _)] => (Subject::setting(name), Action::set_env(name, EnvChange::Unset)),
            _ if host.is_windows() => {
                let names = JIT_SWITCHES.map(|name| format!("$env:{name} = ")).concat();
                (Subject::default(), Action::shell(names + "$null"))
            }
            _ => (Subject::default(), Action::shell(format!("unset {}", JIT_SWITCHES.join(" ")))),
        };
        return finding("PTX compilation is switched off")
            .about(subject)
            .evidence(set.iter().map(|(name, value)| format!("{name} is {value:?}")))
            .action("Switch it on again", unset, &host.setup);
    }
    let found = host.snapshot.libraries.jit_compiler.loaded();
    finding("the driver's PTX compiler is missing")
        .evidence(found.map(|file| {
            format!("the loader finds {}, which libcuda does not accept", file.real_path)
        }))
        .advice(match host.is_windows() {
            true => "Install the NVIDIA driver again",
            false => {
                "Install libnvidia-ptxjitcompiler.so.1 of the same version as libcuda, beside it"
            }
        })
}
