//! Makes a snapshot fit for a public bug report.
//!
//! No search could find every secret and name, so this works the other way round. Each text keeps its
//! punctuation, short numbers and the words of a fixed vocabulary, and every other word gets a
//! stand-in. A new field gets the strictest form of this treatment without being listed here.

mod hardware;
mod own_names;
mod requirements;
#[cfg(test)]
mod tests;
mod variables;
mod vocabulary;
mod walk;
mod words;

use std::cell::RefCell;
use std::io;

use cuready_loader::Root;
use cuready_model::host::Platform;
use cuready_model::inventory::Code;
use cuready_model::snapshot_file::SnapshotFile;

use self::own_names::OwnNames;
pub use self::variables::is_known as is_known_variable;
use self::vocabulary::Kind;
use self::walk::Position;
use self::words::{Words, words_of};

/// The file with its private words replaced. `root` is the machine whose user and host names those are.
pub fn redacted(file: SnapshotFile, root: &Root) -> io::Result<SnapshotFile> {
    redacted_for(file, OwnNames::read(root))
}

fn redacted_for(mut file: SnapshotFile, mut own: OwnNames) -> io::Result<SnapshotFile> {
    file.redacted = true;
    // With its unknown words replaced, a kernel's name would say nothing.
    for binary in file.targets.iter_mut().flat_map(|target| &mut target.binaries) {
        let Code { registered, loose, strings, link_inputs } = &mut binary.code;
        let groups = [registered, loose, strings, link_inputs].into_iter().flatten();
        groups.flat_map(|group| &mut group.kernels).for_each(|kernels| kernels.names.clear());
    }
    // A package may be named like the user. Its name must not become `USER`, because rules
    // compare it in lower case with its target's.
    let packages = || file.targets.iter().flat_map(|target| &target.distributions);
    own.names.retain(|(name, _)| {
        !packages().any(|package| words_of(&package.name).any(|word| word == name))
    });
    let gpus = file.host.nvml.gpus.iter().map(|gpu| &gpu.health);
    for (number, serial) in (1..).zip(gpus.clone().filter_map(|gpu| gpu.serial.as_ref())) {
        own.add(serial, &format!("SERIAL{number}"));
    }
    let binaries = file.targets.iter().flat_map(|target| &target.binaries);
    let mut words = Words::new(own, binaries.map(|binary| binary.path.as_str()));
    // Whole UUIDs come first, so that a variable's prefix of one gets the same stand-in.
    let identities = file.host.probe.gpus.iter().filter_map(|gpu| gpu.identity.as_ref());
    for uuid in gpus.map(|gpu| &gpu.uuid).chain(identities.map(|gpu| &gpu.uuid)).flatten() {
        words.redact(uuid, Kind::Path);
    }
    let words = RefCell::new(words);
    let rewrite = |text: &str, position: Position| redact(&mut words.borrow_mut(), text, position);
    Ok(walk::rewritten(&file, &rewrite)?)
}

fn redact(words: &mut Words, text: &str, Position { owner, field, key }: Position) -> String {
    let kind = match (owner, field) {
        // These are not free text: their type takes only a GPU target and its options.
        ("Containers", "images") => return text.to_owned(),
        ("Metadata", "requirements") => return requirements::redact(words, text),
        (_, "interfaces") | ("Port", "adapter") => return hardware::devices(words, text),
        (_, "vbios_version" | "inforom_version" | "firmware_version" | "bios_version")
            if hardware::is_firmware_version(text) =>
        {
            return text.to_owned();
        }
        ("Candidate", "version") if hardware::is_file_version(text) => return text.to_owned(),
        (_, "module_options") if Platform::MODULE_OPTIONS.contains(&text) => {
            return text.to_owned();
        }
        (_, "variables") => {
            return match key {
                Some(name) => variables::value(words, name, text),
                None => variables::name(words, text),
            };
        }
        (_, "call" | "last_call" | "pending_call" | "failure" | "lacking") if is_api_name(text) => {
            return text.to_owned();
        }
        (_, "kernel_log" | "load_error" | "last_call" | "unread" | "confinements" | "pci_id")
        | ("Card" | "ModuleGpu" | "Slot", "address")
        | ("Slot", "redirecting_ports")
        | ("Platform", "kernel_options")
        | ("Problem", "message")
        | ("Unopened", "form") => Kind::Message,
        ("Identity" | "Health" | "ModuleGpu", "name")
        | ("Card", "driver")
        | ("Place", "kernel" | "distribution") => Kind::Product,
        _ if field.ends_with("version") => Kind::Product,
        _ => Kind::Path,
    };
    words.redact(text, kind)
}

/// Whether it is a name such as `cuMemAlloc_v2`, `__nvJitLinkComplete_12_4` or `CUDA_ERROR_UNKNOWN`.
fn is_api_name(text: &str) -> bool {
    let name = text.trim_start_matches('_');
    let (library, rest) = name.split_at(name.find(char::is_uppercase).unwrap_or(0));
    let is_function = ["cu", "nv", "nccl"].iter().any(|start| library.starts_with(start))
        && vocabulary::has(library, Kind::Path);
    let is_error = (name.starts_with("CUDA_ERROR_") || name.starts_with("NVML_ERROR_"))
        && !name.contains(char::is_lowercase);
    (is_function || is_error)
        && rest.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
