//! What Linux shows in `/sys`, `/proc`, `/dev`, `/etc` and its logs.

mod interconnect;
mod kernel_log;
mod passive;
mod platform;
mod services;

use std::ffi::CString;
use std::time::Instant;

use cuready_loader::Root;
use cuready_model::host::Snapshot;
use rustix::process::{Resource, Rlimit, Signal};

pub use self::interconnect::{interface_names, read as read_interconnect};
pub use self::passive::read as read_passive;
pub use self::platform::read as read_platform;

/// Makes this process fit to be a probe.
pub fn prepare_probe() {
    // A hung probe must not outlive a killed parent, nor a crashed one litter the user's folder.
    let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
    let _ =
        rustix::process::setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    // By this name, a later check recognises a probe that could not be killed.
    let _ = CString::new(crate::probe::COMMAND).map(|name| rustix::thread::set_name(&name));
}

/// Reads what is needed only to explain a failure: the kernel log, the daemons and the packages.
pub fn read_more_evidence(snapshot: &mut Snapshot, root: &Root, journal_deadline: Option<Instant>) {
    // libcuda may have loaded the module and created its nodes since they were read, and then their
    // absence is not why CUDA failed. A new node alone proves nothing: as root, libcuda creates
    // /dev/nvidiactl even where there is no module.
    if !snapshot.probe.has_succeeded() {
        let now = passive::read(root);
        let has_grown =
            !snapshot.passive.module.is_loaded || now.nodes.len() > snapshot.passive.nodes.len();
        if now.module.is_loaded && has_grown {
            snapshot.passive = now;
        }
    }
    snapshot.services = services::read(root, &snapshot.passive);
    // Without a card there is nothing in the journal that is worth a child process.
    let journal_deadline = journal_deadline.filter(|_| !snapshot.passive.cards().is_empty());
    match kernel_log::read(root, journal_deadline) {
        Ok(lines) => snapshot.kernel_log = lines,
        Err(source) => snapshot.unreadable.push(source),
    }
}
