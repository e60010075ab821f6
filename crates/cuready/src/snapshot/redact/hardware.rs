//! The names and versions of hardware that a redacted snapshot keeps. They have fixed forms, which
//! say nothing of the machine's owner, and rules match them by their first letters.

use std::sync::LazyLock;

use regex_lite::Regex;

use super::words::{Words, regex};

/// The kernel's limit for an interface's name.
const MAX_NAME_LEN: usize = 15;
/// The names that the kernel and udev give interfaces and adapters, and their starts. `enx…` and
/// `wlx…` are not among them, since those hold a hardware address.
static DEVICE: LazyLock<Regex> = LazyLock::new(|| {
    regex(
        r"^(?:lo|e|eth|en|em|ib|wl|wlan|bond|br|virbr|docker|hsn|mlx|mlx\d_(?:ib|bond_)?|roce|rdma|efa_)(?:n?[Padfinopsv]?\d{0,4}){0,6}$",
    )
});
/// Such as `96.00.CF.00.01`, `G520.0200.00.05` or `28.39.1002`.
static VERSION: LazyLock<Regex> =
    LazyLock::new(|| regex(r"^[A-Z]?[0-9A-Fa-f]{1,4}(?:\.[0-9A-Fa-f]{1,4}){1,4}$"));

/// An interface or an adapter, or one of NCCL's lists of those.
pub fn devices(words: &mut Words, list: &str) -> String {
    let is_mark = |character| "^=,:".contains(character);
    let part = |part: &str| {
        let name = part.trim_end_matches(is_mark);
        let is_kept = (name.len() <= MAX_NAME_LEN && DEVICE.is_match(name))
            || (name.len() <= 2 && name.bytes().all(|it| it.is_ascii_digit()));
        if is_kept { part.to_owned() } else { words.hide(name) + &part[name.len()..] }
    };
    list.split_inclusive(is_mark).map(part).collect()
}

pub fn is_firmware_version(text: &str) -> bool {
    VERSION.is_match(text)
}

/// Whether it is a DLL's version, such as `14.32.31326.0`.
pub fn is_file_version(text: &str) -> bool {
    text.split('.').count() <= 4 && text.split('.').all(|number| number.parse::<u16>().is_ok())
}
