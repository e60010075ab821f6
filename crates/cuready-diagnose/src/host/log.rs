//! What the driver's lines in the kernel log mean.

use regex_lite::Regex;

/// What a line reports.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Lost,
    /// An uncorrectable memory error after which the GPU needs a reset.
    Ecc,
    /// The firmware has stopped, or the driver asks for a reset.
    Stalled,
    InitFailed,
    /// The firmware of the machine gave the card no addresses.
    NoBar,
    /// The driver's branch, or its kind of module, does not take the card.
    Unsupported,
    Mismatch,
    Unsigned,
    Resumed,
    Loaded,
}

const PHRASES: &[(Kind, &str)] = &[
    (Kind::Lost, "fallen off the bus"),
    (Kind::Unsupported, "requires use of the NVIDIA open kernel modules"),
    (Kind::Unsupported, "not supported by open"),
    (Kind::Unsupported, "Legacy drivers"),
    (Kind::Unsupported, "installed in this system is not supported"),
    (Kind::Unsupported, "ignoring the legacy GPU"),
    (Kind::NoBar, "PCI I/O region assigned to your NVIDIA device is invalid"),
    (Kind::InitFailed, "RmInitAdapter failed"),
    (Kind::InitFailed, "rm_init_adapter failed"),
    (Kind::InitFailed, "Cannot initialize GSP firmware"),
    (Kind::Mismatch, "API mismatch"),
    (Kind::Unsigned, "unsigned module"),
    (Kind::Unsigned, "module with unavailable key"),
    (Kind::Resumed, "PM: suspend exit"),
    (Kind::Loaded, "NVRM: loading NVIDIA"),
];

/// Other Xids are a program's own faults (13, 31, 43), or were contained (63, 94).
fn of_xid(number: u32, line: &str) -> Option<Kind> {
    match number {
        79 => Some(Kind::Lost),
        48 | 64 | 95 | 140 => Some(Kind::Ecc),
        62 | 119 | 120 | 143 => Some(Kind::Stalled),
        154 if !line.contains("to 0x0 ") => Some(Kind::Stalled),
        _ => None,
    }
}

pub struct Event<'a> {
    pub kind: Kind,
    /// The card, without its function: `0000:3b:00`.
    address: Option<String>,
    line: &'a str,
}

impl Event<'_> {
    pub fn quoted(&self) -> String {
        // The driver goes on with advice, after the first sentence of its longer messages.
        let sentence = self.line.split(" Please ").next().unwrap_or(self.line);
        format!("the kernel log says: {sentence}")
    }

    /// The card's address as sysfs writes it, if the line names one.
    pub fn address(&self) -> Option<String> {
        self.address.as_ref().map(|address| format!("{address}.0"))
    }

    pub fn names(&self, address: &str) -> bool {
        self.address.as_ref().is_some_and(|own| address.to_lowercase().starts_with(own))
    }
}

pub fn events(lines: &[String]) -> Vec<Event<'_>> {
    if lines.is_empty() {
        return Vec::new();
    }
    // Not a static: the runtime calls this, and a child forked during its first use would hang.
    let [address, xid] = [r"(?i)\b[0-9a-f]{4}:[0-9a-f]{2}:[0-9a-f]{2}\b", r"Xid \([^)]*\): (\d+)"]
        .map(|pattern| Regex::new(pattern).expect("the pattern is valid"));
    let mut events: Vec<Event> = Vec::new();
    for line in lines {
        let kind = match xid.captures(line) {
            Some(found) => found[1].parse().ok().and_then(|number| of_xid(number, line)),
            None => PHRASES.iter().find(|(_, phrase)| line.contains(phrase)).map(|(kind, _)| *kind),
        };
        if kind == Some(Kind::Loaded) {
            // A new module starts afresh. It says what it thinks of each card before this line.
            let is_of_old_module = |kind| {
                matches!(kind, Kind::Ecc | Kind::Stalled | Kind::InitFailed | Kind::Mismatch)
            };
            events.retain(|event| !is_of_old_module(event.kind));
        }
        let address = address.find(line).map(|found| found.as_str().to_lowercase());
        events.extend(kind.map(|kind| Event { kind, address, line }));
    }
    events
}
