//! Why CUDA does not work on a host. `docs/hosts.md` gives the rules and their order.
//!
//! A kernel that ran outranks all passive evidence (files, the kernel log and NVML), because that
//! evidence can look bad on a healthy machine. It is used only to explain a failure, or to judge a
//! GPU on which no kernel ran. A scheduler asks for more, as `docs/health.md` says.

mod access;
mod board;
mod codes;
mod container;
pub mod deep;
mod driver;
pub(crate) mod dumped;
mod fabric;
mod facts;
mod gpu;
mod hardware;
mod hidden;
mod interrupted;
mod kernel_log;
mod limits;
mod links;
mod module;
pub(crate) mod nccl;
mod packages;
mod remedy;
mod scheduler;
mod sharing;
mod slow;
mod startup;
mod toolkit;
mod unlisted;
mod windows;

use std::collections::BTreeMap;

use cuready_arch::Branch;
use cuready_finding::Finding;
use cuready_model::host::{Snapshot, UnreadableSource};

pub use self::codes::code;
use self::facts::HostFacts;
pub use self::interrupted::is_undecided;
pub(crate) use self::packages::system_installer;
pub use self::scheduler::{FailOn, Policy};

/// What is wrong with the driver and the GPUs, root cause first.
pub fn findings(snapshot: &Snapshot) -> Vec<Finding> {
    findings_under(snapshot, None)
}

/// The same for a scheduler, if there is a policy, which also asks whether the node should take a job.
pub(crate) fn findings_under(snapshot: &Snapshot, policy: Option<&Policy>) -> Vec<Finding> {
    let host = HostFacts { is_for_scheduler: policy.is_some(), ..HostFacts::new(snapshot) };
    let mut found = match snapshot.probe.gpus.is_empty() {
        true => startup::findings(&host),
        false => gpu::findings(&host),
    };
    deep::add_findings(&host, &mut found);
    // These matter only once CUDA starts.
    if !snapshot.probe.gpus.is_empty() {
        let of_system =
            if host.is_windows() { windows::beside_listed_gpus } else { nccl::findings };
        for finding in [slow::findings(&host), links::findings(&host), of_system(&host)].concat() {
            add_new(&mut found, finding);
        }
    }
    if let Some(policy) = policy {
        scheduler::judge(&host, policy, &mut found);
    }
    found.sort_by_key(|finding| finding.severity);
    found.into_iter().map(|finding| remedy::for_node_fault(finding, &host)).collect()
}

/// The PCI address and the UUID of each GPU that the bus, NVML, CUDA or the kernel log knows of.
pub(crate) fn physical_gpus(snapshot: &Snapshot) -> BTreeMap<String, Option<String>> {
    let host = HostFacts::new(snapshot);
    let identities = snapshot.probe.gpus.iter().filter_map(|gpu| gpu.identity.as_ref());
    let listed = identities.filter_map(|gpu| Some((gpu.pci_id.clone()?, gpu.uuid.clone())));
    let mut gpus: BTreeMap<_, _> = listed.collect();
    for board in [hardware::boards(&host), hardware::vanished(&host)].concat() {
        let Some(address) = board.nvml_address() else { continue };
        // Under MIG, CUDA gives the UUID of an instance.
        let uuid = gpus.entry(address).or_default();
        *uuid = board.health.and_then(|health| health.uuid.clone()).or(uuid.take());
    }
    gpus
}

/// What is wrong with the compilers and the search paths. None of it is an error.
pub fn build_findings(snapshot: &Snapshot) -> Vec<Finding> {
    toolkit::findings(snapshot)
}

/// The kernel module's branch. `None` if a forward-compatibility libcuda is loaded on top of it.
pub(crate) fn branch_without_compat(snapshot: &Snapshot) -> Option<Branch> {
    let host = HostFacts::without_log(snapshot);
    host.driver_version().filter(|_| driver::compat(&host).is_none())?.branch()
}

/// The sources of evidence that could not be read, each with the reason.
pub fn unreadable_sources(snapshot: &Snapshot) -> Vec<String> {
    let in_words = |source: &UnreadableSource| match source {
        UnreadableSource::KernelLogDenied => {
            "the kernel log (only root may read it here)".to_owned()
        }
        UnreadableSource::KernelLogMissing => {
            "the kernel log (there is no dev/kmsg, and none in var/log)".to_owned()
        }
        UnreadableSource::PciBus if !snapshot.passive.place.os.is_linux() => {
            "the PCI bus (Device Manager lists no device on it)".to_owned()
        }
        UnreadableSource::PciBus => "the PCI bus (sys/bus/pci shows no device)".to_owned(),
        UnreadableSource::Nvml => {
            format!("NVML ({})", snapshot.nvml.load_error.as_deref().unwrap_or("not loaded"))
        }
    };
    snapshot.unreadable.iter().map(in_words).chain(snapshot.unreadable_phrases.clone()).collect()
}

/// Adds a finding. If one of its cause already names all its GPUs, that one gets its evidence instead.
fn add_new(found: &mut Vec<Finding>, new: Finding) {
    let gpus = &new.subject.gpus;
    let covers = |old: &&mut Finding| {
        old.cause == new.cause
            && !gpus.is_empty()
            && gpus.iter().all(|gpu| old.subject.gpus.contains(gpu))
    };
    match found.iter_mut().find(covers) {
        Some(old) => old.evidence.extend(new.evidence),
        None => found.push(new),
    }
}

/// Collects what one rule found, and shows it under the rule's id with `--verbose`.
fn by_rule(id: &str, found: impl IntoIterator<Item = Finding>) -> Vec<Finding> {
    let found: Vec<_> = found.into_iter().collect();
    for finding in &found {
        tracing::debug!(rule = id, cause = finding.cause.id(), "{}", finding.summary);
    }
    found
}
