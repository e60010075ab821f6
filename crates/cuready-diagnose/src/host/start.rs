//! The driver could not be loaded, did not start, or listed no GPU. The first rule that holds wins.

use cuready_finding::{Cause, Confidence, Finding};

use super::case::{Case, code, unexplained};
use super::log::Kind;
use super::{
    access, container, driver, fabric, hardware, hidden, limits, module, sharing, stopped,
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

fn presence(case: &Case) -> Presence {
    let passive = case.passive;
    // /dev/nvidiactl is no sign of one: libcuda makes it, if it may, before it knows of any GPU.
    let has_driver = passive.module.is_loaded || passive.nodes.iter().any(|node| node.is_gpu());
    match passive.cards {
        _ if !passive.cards().is_empty() || passive.place.is_tegra => Presence::Yes,
        _ if !case.survey.gpus.is_empty() => Presence::Yes,
        _ if passive.place.is_wsl => Presence::Unseen,
        _ if has_driver || case.logged(Kind::Lost).is_some() => Presence::Hinted,
        Some(_) => Presence::No,
        None => Presence::Unseen,
    }
}

pub fn findings(case: &Case) -> Vec<Finding> {
    if let Some(interruption) = case.probe.interruption {
        let stop = stopped::at_start(interruption, case);
        let lost = || hardware::lost_at_start(case);
        return vec![match driver::mismatch(case).or_else(lost) {
            Some(root) => root.evidence([stop.summary]),
            None => stop,
        }];
    }
    let failure = match (&case.probe.load_error, &case.probe.init_error) {
        (Some(message), _) => format!("libcuda.so.1 could not be loaded: {message}"),
        (_, Some(error)) => error.to_string(),
        _ => "the driver started, and counted no devices".to_owned(),
    };
    let lead =
        |finding: Finding| finding.led_by([failure.clone()].into_iter().chain(case.origin()));
    causes(case).into_iter().map(lead).collect()
}

fn causes(case: &Case) -> Vec<Finding> {
    if let Some(found) = hidden::proven(case) {
        return found;
    }
    let presence = presence(case);
    let stub = driver::stub(case);
    if presence == Presence::No {
        let none = no_gpu("this machine has no NVIDIA GPU");
        let none = none.evidence(["no device on the PCI bus is an NVIDIA GPU"]);
        return [none].into_iter().chain(stub).collect();
    }
    if let Some(stub) = stub {
        return vec![stub];
    }
    let lists_none = matches!(case.code(), None | Some(code::NO_DEVICE));
    let is_in_doubt = presence == Presence::Unseen && lists_none;
    let mut found = settled(case);
    if is_in_doubt {
        // A driver that is absent or idle is no fault where there may be nothing to drive.
        let is_certain =
            |it: &Finding| it.cause == Cause::WslDriver && case.probe.library.is_some();
        let doubtful = found.iter_mut().filter(|finding| !is_certain(finding));
        doubtful.for_each(|finding| finding.confidence = Confidence::Possible);
    }
    found.extend(hidden::suspected(case, !found.is_empty()));
    if found.is_empty() {
        found = open(case);
    }
    let has_no_card = case.passive.cards.is_some() && presence == Presence::Hinted;
    if (is_in_doubt || has_no_card) && found.iter().all(|it| it.confidence == Confidence::Possible)
    {
        let maybe = no_gpu("this machine may have no NVIDIA GPU").confidence(Confidence::Possible);
        found.push(maybe.evidence(["the PCI bus does not show one"]));
    }
    if found.is_empty() {
        found.push(unexplained("CUDA does not start".to_owned()));
    }
    found
}

/// The cause that the facts establish. Each rule may assume that those before it do not hold.
fn settled(case: &Case) -> Vec<Finding> {
    type Rule = fn(&Case) -> Vec<Finding>;
    let rules: [Rule; 15] = [
        |case| Vec::from_iter(limits::no_room_to_load(case)),
        |case| Vec::from_iter(container::without_gpu(case)),
        |case| Vec::from_iter(driver::wsl(case)),
        |case| Vec::from_iter(driver::missing(case)),
        module::held_by_others,
        module::not_loaded,
        |case| Vec::from_iter(driver::mismatch(case)),
        |case| Vec::from_iter(case.code().and_then(|code| by_code(code, case))),
        |case| Vec::from_iter(access::refused(case)),
        |case| Vec::from_iter(sharing::mig(case)),
        hardware::at_start,
        |case| Vec::from_iter(module::uvm(case)),
        |case| Vec::from_iter(container::nodes_missing(case)),
        |case| Vec::from_iter(module::holds_nothing(case)),
        |case| Vec::from_iter(driver::compat_suspected(case)),
    ];
    rules.iter().map(|rule| rule(case)).find(|found| !found.is_empty()).unwrap_or_default()
}

/// The codes that have one meaning, whichever call returns them.
pub fn by_code(code: i32, case: &Case) -> Option<Finding> {
    match code {
        code::SYSTEM_NOT_READY => Some(fabric::not_ready(case)),
        code::OPERATING_SYSTEM => {
            Some(access::refused(case).unwrap_or_else(|| access::sandbox(case)))
        }
        code::OUT_OF_MEMORY => limits::address_space(case),
        _ if code::MPS.contains(&code) => Some(sharing::mps(code, case)),
        _ => None,
    }
}

/// What a code can still mean when nothing that could be read says which, likeliest first.
fn open(case: &Case) -> Vec<Finding> {
    let nvml_sees_all = case.survey.has_counted && !case.survey.gpus.is_empty();
    let init = || match nvml_sees_all {
        true => hardware::remembered(case),
        false => hardware::unlisted_at_start(case),
    };
    let candidates = match case.code() {
        None | Some(code::NO_DEVICE) => vec![init(), sharing::mig_suspected(case)],
        Some(code::UNKNOWN | code::NOT_INITIALIZED) => vec![module::uvm_suspected(case), init()],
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
