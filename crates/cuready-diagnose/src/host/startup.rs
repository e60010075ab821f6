//! The driver could not be loaded, did not start, or listed no GPU. The first rule that holds wins.

use cuready_finding::{Cause, Confidence, Finding, Fix};

use super::codes::code;
use super::facts::{HostFacts, unexplained};
use super::kernel_log::KernelEvent;
use super::{
    access, by_rule, container, driver, fabric, hardware, hidden, interrupted, limits, module,
    sharing, windows,
};

/// Whether the machine has a GPU, as far as passive facts tell.
#[derive(Clone, Copy, PartialEq)]
enum Presence {
    Yes,
    No,
    /// There is no card to see, but a driver's module or nodes are there.
    Hinted,
    Unseen,
}

fn presence(host: &HostFacts) -> Presence {
    let passive = host.passive;
    // /dev/nvidiactl is no sign of one: libcuda makes it, if it may, before it knows of any GPU.
    let has_driver = passive.module.is_loaded || passive.nodes.iter().any(|node| node.is_gpu());
    match passive.cards {
        _ if !passive.cards().is_empty() || passive.place.is_tegra => Presence::Yes,
        _ if !host.nvml.gpus.is_empty() => Presence::Yes,
        _ if passive.place.is_wsl => Presence::Unseen,
        _ if has_driver || host.logged(KernelEvent::Lost).is_some() => Presence::Hinted,
        Some(_) => Presence::No,
        None => Presence::Unseen,
    }
}

pub fn findings(host: &HostFacts) -> Vec<Finding> {
    if let Some(interruption) = host.probe.interruption {
        let stop = interrupted::at_start(interruption, host);
        let lost = || hardware::lost_at_start(host);
        return by_rule(
            "start-interrupted",
            [match driver::mismatch(host).or_else(lost) {
                Some(root) => root.evidence([stop.summary]),
                None => stop,
            }],
        );
    }
    let failure = match (&host.probe.load_error, &host.probe.init_error) {
        (Some(message), _) => format!("{} could not be loaded: {message}", host.driver_name()),
        (_, Some(error)) => error.to_string(),
        _ => "the driver started, and counted no devices".to_owned(),
    };
    let lead =
        |finding: Finding| finding.led_by([failure.clone()].into_iter().chain(host.origin()));
    causes(host).into_iter().map(lead).collect()
}

fn causes(host: &HostFacts) -> Vec<Finding> {
    if let Some(found) = hidden::proven(host) {
        return by_rule("gpus-appear-without-variables", found);
    }
    let presence = presence(host);
    let stub = by_rule("libcuda-is-stub", driver::stub(host));
    if presence == Presence::No {
        let none = no_gpu("this machine has no NVIDIA GPU");
        let mut none = none.evidence(["no device on the PCI bus is an NVIDIA GPU"]);
        // A driver without a card is what a laptop shows whose GPU is switched off.
        if host.is_windows() && host.probe.library.is_some() {
            let advice = "If this is a laptop with one, leave its maker's Eco or iGPU-only mode";
            none.fixes.insert(0, Fix::plain(advice, None::<String>));
        }
        return [by_rule("no-gpu-on-bus", [none]), stub].concat();
    }
    if !stub.is_empty() {
        return stub;
    }
    let lists_none = matches!(host.code(), None | Some(code::NO_DEVICE));
    let is_in_doubt = presence == Presence::Unseen && lists_none;
    let mut found = first_rule_that_holds(host);
    if is_in_doubt {
        // The machine may have no GPU, and then a missing driver is not a fault.
        let is_certain =
            |finding: &Finding| finding.cause == Cause::WslDriver && host.probe.library.is_some();
        let doubtful = found.iter_mut().filter(|finding| !is_certain(finding));
        doubtful.for_each(|finding| finding.confidence = Confidence::Possible);
    }
    found.extend(by_rule("variables-would-hide-gpus", hidden::suspected(host, !found.is_empty())));
    if found.is_empty() {
        found = by_rule("error-code-leaves-causes-open", possible_causes(host));
    }
    let has_no_card = host.passive.cards.is_some() && presence == Presence::Hinted;
    if (is_in_doubt || has_no_card)
        && found.iter().all(|finding| finding.confidence == Confidence::Possible)
    {
        let maybe = no_gpu("this machine may have no NVIDIA GPU").confidence(Confidence::Possible);
        found.extend(by_rule("no-gpu-seen", [maybe.evidence(["the PCI bus does not show one"])]));
    }
    if found.is_empty() {
        found =
            by_rule("no-rule-holds", [unexplained("CUDA does not start".to_owned(), &host.setup)]);
    }
    found
}

pub type Rule = fn(&HostFacts) -> Vec<Finding>;

/// The rules that establish a cause, with their ids. Each may assume that those above it do not hold.
const RULES: [(&str, Rule); 15] = [
    ("libcuda-exceeds-address-limit", |host| Vec::from_iter(limits::no_room_to_load(host))),
    ("container-without-gpu", |host| Vec::from_iter(container::without_gpu(host))),
    ("wsl-driver", |host| Vec::from_iter(driver::wsl(host))),
    ("libcuda-not-loaded", |host| Vec::from_iter(driver::missing(host))),
    ("card-has-other-driver", module::held_by_other_driver),
    ("module-not-loaded", module::not_loaded),
    ("libcuda-differs-from-module", |host| Vec::from_iter(driver::mismatch(host))),
    ("error-code-has-one-meaning", |host| {
        Vec::from_iter(host.code().and_then(|code| by_code(code, host)))
    }),
    ("device-node-refused", |host| Vec::from_iter(access::refused(host))),
    ("mig-without-instance", |host| Vec::from_iter(sharing::mig(host))),
    ("gpu-has-hardware-fault", hardware::at_start),
    ("uvm-fails", |host| Vec::from_iter(module::uvm(host))),
    ("device-nodes-missing", |host| Vec::from_iter(container::nodes_missing(host))),
    ("module-holds-no-card", |host| Vec::from_iter(module::holds_nothing(host))),
    ("compat-libcuda-loaded", |host| Vec::from_iter(driver::compat_suspected(host))),
];

fn first_rule_that_holds(host: &HostFacts) -> Vec<Finding> {
    let rules = if host.is_windows() { &windows::RULES[..] } else { &RULES };
    for &(id, rule) in rules {
        let found = by_rule(id, rule(host));
        if !found.is_empty() {
            return found;
        }
        tracing::debug!(rule = id, "this rule does not hold");
    }
    Vec::new()
}

/// The codes that have one meaning, whichever call returns them.
pub fn by_code(code: i32, host: &HostFacts) -> Option<Finding> {
    match code {
        // The causes that they have on Linux do not exist there.
        _ if host.is_windows() => None,
        code::SYSTEM_NOT_READY => Some(fabric::not_ready(host)),
        code::OPERATING_SYSTEM => {
            Some(access::refused(host).unwrap_or_else(|| access::sandbox(host)))
        }
        code::OUT_OF_MEMORY => limits::address_space(host),
        _ if code::MPS.contains(&code) => Some(sharing::mps(code, host)),
        _ => None,
    }
}

/// What a code can still mean when nothing that could be read says which, likeliest first.
fn possible_causes(host: &HostFacts) -> Vec<Finding> {
    let nvml_sees_all = host.nvml.has_counted && !host.nvml.gpus.is_empty();
    let init = || match nvml_sees_all {
        true => hardware::past_fault(host),
        false => hardware::unlisted_at_start(host),
    };
    let candidates = match host.code() {
        None | Some(code::NO_DEVICE | code::UNKNOWN | code::NOT_INITIALIZED)
            if host.is_windows() =>
        {
            vec![init(), windows::stuck(host)]
        }
        None | Some(code::NO_DEVICE) => vec![init(), sharing::mig_suspected(host)],
        Some(code::UNKNOWN | code::NOT_INITIALIZED) => vec![module::uvm_suspected(host), init()],
        Some(code::OUT_OF_MEMORY) => vec![Some(limits::no_memory_to_start())],
        _ => Vec::new(),
    };
    let mut candidates: Vec<_> = candidates.into_iter().flatten().collect();
    candidates.sort_by_key(|finding| finding.confidence);
    candidates
}

fn no_gpu(summary: &str) -> Finding {
    Finding::new(Cause::NoGpu, summary)
        .advice("Use a machine that has one; on a cluster, ask the scheduler for a GPU node")
        .fix(
            "To judge a program for some other GPU, name that GPU",
            "cuready scan PROGRAM --gpu \"RTX 4090\"",
        )
}
