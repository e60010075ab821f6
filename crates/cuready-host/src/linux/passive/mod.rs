//! What the system shows without the driver being touched.

mod bus;
mod module;
mod nodes;
mod place;

use cuready_loader::Root;
use cuready_model::host::{Passive, Sandbox};
use rustix::process::Resource;

pub(crate) use self::bus::PCI_DEVICES;
use crate::field;

/// Reads the system under `root`, and this process's environment and limits.
pub fn read(root: &Root) -> Passive {
    let bus = bus::read(root);
    let suspends = root.text("sys/power/suspend_stats/success");
    Passive {
        place: place::read(root),
        switches: (bus.as_ref().map_or(0, |bus| bus.switches))
            .max(root.list("proc/driver/nvidia-nvswitch/devices").len()),
        cards: bus.map(|bus| bus.cards),
        module: module::read(root),
        nodes: nodes::read(root),
        address_space_limit: rustix::process::getrlimit(Resource::As).current,
        sandbox: sandbox(root),
        sandbox_phrases: Vec::new(),
        was_suspended: suspends.is_some_and(|count| count != "0"),
        variables: crate::variables::read(),
    }
}

fn sandbox(root: &Root) -> Sandbox {
    let status = root.text("proc/self/status").unwrap_or_default();
    let has_seccomp_filter = field(&status, "Seccomp:").is_some_and(|mode| mode != "0");
    let label = root.text("proc/self/attr/current").unwrap_or_default();
    let profile = label.trim_end_matches(['\0', '\n']).strip_suffix(" (enforce)");
    Sandbox { has_seccomp_filter, apparmor_profile: profile.map(str::to_owned) }
}
