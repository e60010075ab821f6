//! The driver's device nodes, and whether this user may open them.

use std::os::unix::fs::MetadataExt;

use cuready_loader::Root;
use cuready_model::host::{Access, Node};
use rustix::fs::Access as Right;
use rustix::io::Errno;

/// The nodes other than `nvidia0`, `nvidia1` and so on. `dxg` is WSL's, and the last two are Jetson's.
const NAMES: [&str; 5] = ["nvidiactl", "nvidia-uvm", "dxg", "nvmap", "nvhost-ctrl-gpu"];

pub fn read(root: &Root) -> Vec<Node> {
    let groups = root.text("etc/group").unwrap_or_default();
    let node = |name: String| {
        let path = root.locate(format!("dev/{name}")).ok()?;
        let file = path.metadata().ok().filter(|file| !file.is_dir())?;
        let gid = file.gid().to_string();
        let group = groups.lines().find(|line| line.split(':').nth(2) == Some(&gid));
        // This asks for permission without opening the node. Opening it starts the GPU, and can hang.
        let access = match rustix::fs::access(&path, Right::READ_OK | Right::WRITE_OK) {
            Err(Errno::ACCESS) => Access::Denied,
            Err(Errno::PERM) => Access::Blocked,
            _ => Access::Allowed,
        };
        let group = group.and_then(|line| line.split(':').next()).map_or(gid, str::to_owned);
        Some(Node { name, mode: file.mode() & 0o777, group, access })
    };
    let names = root.list("dev").into_iter();
    names
        .filter(|name| Node::is_gpu_name(name) || NAMES.contains(&name.as_str()))
        .filter_map(node)
        .collect()
}
