//! What a job on several GPUs depends on: shared and locked memory, the network, and the PCI bus.

mod ports;
mod slots;

use cuready_loader::Root;
use cuready_model::host::{Card, Interconnect};

use crate::field;

/// The capability with which a process may lock any amount of memory.
const CAP_IPC_LOCK: u32 = 14;

pub fn read(root: &Root, cards: &[Card]) -> Interconnect {
    let slots = slots::read(root, cards);
    let shared = root.locate("dev/shm").ok().and_then(|path| rustix::fs::statvfs(path).ok());
    // A tmpfs without a limit says that it has no blocks.
    let shared = shared.filter(|shared| shared.f_blocks > 0);
    Interconnect {
        shared_memory: shared.as_ref().map(|it| it.f_blocks.saturating_mul(it.f_frsize)),
        free_shared_memory: shared.map(|it| it.f_bavail.saturating_mul(it.f_frsize)),
        locked_memory_limit: locked_memory_limit(root),
        interfaces: interfaces(root),
        ports: ports::read(root),
        has_rdma_nodes: root.list("dev/infiniband").iter().any(|name| name.starts_with("uverbs")),
        has_peer_memory: ["nvidia_peermem", "nv_peer_mem"]
            .iter()
            .any(|module| root.exists(format!("sys/module/{module}"))),
        has_imex_channel: !root.list("dev/nvidia-caps-imex-channels").is_empty(),
        is_virtual: !slots.is_empty() && is_virtual(root),
        slots,
    }
}

/// The names of all network interfaces.
pub fn interface_names(root: &Root) -> Vec<String> {
    let table = root.text("proc/net/dev").unwrap_or_default();
    table.lines().filter_map(|line| Some(line.split_once(':')?.0.trim().to_owned())).collect()
}

fn interfaces(root: &Root) -> Vec<String> {
    let state = |name: &String| root.text(format!("sys/class/net/{name}/operstate"));
    let mut names = interface_names(root);
    // A Kubernetes node has hundreds, one for each pod, and no job names those.
    names.retain(|name| !name.starts_with("veth") && state(name).is_none_or(|it| it != "down"));
    names
}

fn locked_memory_limit(root: &Root) -> Option<u64> {
    let limits = root.text("proc/self/limits")?;
    let limit = field(&limits, "Max locked memory")?.split_whitespace().next()?.parse().ok()?;
    let status = root.text("proc/self/status").unwrap_or_default();
    let capabilities = field(&status, "CapEff:").and_then(|hex| u64::from_str_radix(hex, 16).ok());
    (capabilities.unwrap_or(0) >> CAP_IPC_LOCK & 1 == 0).then_some(limit)
}

fn is_virtual(root: &Root) -> bool {
    // The first processor's flags are enough, and reading all of a large machine's is slow.
    let first = root.bytes("proc/cpuinfo", 3 << 10).unwrap_or_default();
    String::from_utf8_lossy(&first).contains(" hypervisor")
}
