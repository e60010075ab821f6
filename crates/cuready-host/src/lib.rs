//! Gathers the facts about a host into a `Snapshot`: what the system shows of itself, and what
//! happens when child processes try the driver. It decides nothing.

mod compilers;
mod deep;
mod gather;
mod libraries;
#[cfg(unix)]
mod linux;
mod msvc;
pub mod probe;
pub mod toolkit_search;
mod variables;
#[cfg(windows)]
mod windows;

use std::process::Command;
use std::time::Instant;

pub use compilers::release_of;
pub use gather::{GatherOptions, gather, gather_around};
pub use libraries::unsearched_folders;
#[cfg(unix)]
use linux as system;
pub use system::{interface_names, read_passive};
#[cfg(windows)]
use windows as system;

/// The value of one of this process's environment variables, unless the value is empty.
fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// What follows `key` on the first line that starts with it.
fn field<'a>(text: &'a str, key: &str) -> Option<&'a str> {
    text.lines().find_map(|line| line.strip_prefix(key)).map(str::trim)
}

/// What one of the system's programs printed, if it succeeded in time.
fn output_of(command: &mut Command, deadline: Instant) -> Option<String> {
    let (status, output) = cuready_os::output_within(command.env("LC_ALL", "C"), deadline)?;
    status.success().then_some(output)
}
