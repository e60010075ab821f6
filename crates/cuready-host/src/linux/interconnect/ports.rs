//! The ports of InfiniBand and RoCE adapters.

use std::str::FromStr;

use cuready_loader::Root;
use cuready_model::host::Port;

const ADAPTERS: &str = "sys/class/infiniband";

pub fn read(root: &Root) -> Vec<Port> {
    let ports_of = |adapter: String| {
        let numbers = root.list(format!("{ADAPTERS}/{adapter}/ports"));
        numbers.into_iter().filter_map(move |number| port(root, &adapter, number.parse().ok()?))
    };
    root.list(ADAPTERS).into_iter().flat_map(ports_of).collect()
}

/// The number at the start of a value such as `4: ACTIVE` or `400 Gb/sec (4X NDR)`.
fn leading_number<Number: FromStr>(text: Option<String>) -> Option<Number> {
    text?.split([':', ' ', '.']).next()?.parse().ok()
}

fn port(root: &Root, adapter: &str, number: u32) -> Option<Port> {
    let text = |name: &str| root.text(format!("{ADAPTERS}/{adapter}/ports/{number}/{name}"));
    let state = leading_number(text("state"))?;
    // Reading a counter is a request to the adapter's firmware.
    let times_downed = (state == Port::DOWN).then(|| text("counters/link_downed")).flatten();
    Some(Port {
        adapter: adapter.to_owned(),
        number,
        state,
        is_infiniband: text("link_layer").is_some_and(|layer| layer == "InfiniBand"),
        rate: leading_number(text("rate")),
        times_downed: leading_number(times_downed).unwrap_or(0),
        firmware_version: root.text(format!("{ADAPTERS}/{adapter}/fw_ver")),
    })
}
