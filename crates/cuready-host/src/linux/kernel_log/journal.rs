//! The kernel's messages in systemd's journal, which is their only copy on many systems.

use std::process::Command;
use std::time::{Duration, Instant};

use cuready_loader::Root;

use crate::output_of;

/// A check answers within a second of its timeout, even if the driver has used all of that.
const LEAST_TIME: Duration = Duration::from_millis(700);
const MOST_TIME: Duration = Duration::from_secs(3);

/// The latest messages of this boot. `deadline` is that of the whole check.
pub fn read(root: &Root, deadline: Instant) -> Option<String> {
    let mut command = Command::new("journalctl");
    command.args(["--dmesg", "--quiet", "--no-pager", "--output=cat", "--lines=10000"]);
    if !root.is_ours() {
        // With another root, journalctl takes the last boot that it finds there for this one.
        let boot = root.text("proc/sys/kernel/random/boot_id")?.replace('-', "");
        command.arg(format!("--boot={boot}")).arg("--root").arg(root.folder());
    }
    let now = Instant::now();
    // A user who may not read the system's journal gets no lines, and no error.
    output_of(&mut command, deadline.clamp(now + LEAST_TIME, now + MOST_TIME))
        .filter(|text| !text.is_empty())
}
