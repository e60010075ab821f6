//! The driver's lines in the kernel log of this boot.

mod boot;
mod journal;

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::os::unix::fs::{FileTypeExt, OpenOptionsExt};
use std::time::Instant;

use cuready_loader::Root;
use cuready_model::host::UnreadableSource;

pub use self::boot::Boot;

/// The files in which syslog daemons keep the kernel log, best first.
const FILES: [&str; 4] =
    ["var/log/kern.log", "var/log/messages", "var/log/syslog", "var/log/dmesg"];
const MAX_TAIL: u64 = 16 << 20;
const MAX_MESSAGES: usize = 100;
const MAX_MESSAGE_LEN: usize = 600;
/// How the messages that matter start, after a prefix that can name the host.
const STARTS: [&str; 7] = [
    "NVRM",
    "SXid (PCI:",
    "nvidia: module verification failed",
    "Lockdown: modprobe: unsigned module",
    "Loading of unsigned module",
    "Loading of module with unavailable key",
    "PM: suspend exit",
];
/// How the messages that span several lines start.
const LONG_STARTS: [&str; 3] = ["NVRM: The NVIDIA ", "NVRM: API mismatch", "NVRM: This PCI I/O"];

/// The messages, oldest first and each kind once, or why no log could be read.
///
/// The journal takes a child process, and is read only if there is a deadline for that.
pub fn read(
    root: &Root,
    journal_deadline: Option<Instant>,
) -> Result<Vec<String>, UnreadableSource> {
    let ring = ring_buffer(root).map(|text| messages(&text));
    let mut found = ring.as_ref().ok().cloned();
    let boot = Boot::read(root);
    // The kernel's ring buffer is small, and a flood of other messages can push the driver's out.
    for path in FILES {
        if found.as_ref().is_some_and(|found| !found.is_empty()) {
            break;
        }
        found = boot.lines_in(root, path).map(|text| messages(&text)).ok().or(found);
    }
    if let Some(deadline) = journal_deadline.filter(|_| found.as_ref().is_none_or(Vec::is_empty)) {
        found = journal::read(root, deadline).map(|text| messages(&text)).or(found);
    }
    found.ok_or_else(|| match ring {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            UnreadableSource::KernelLogDenied
        }
        _ => UnreadableSource::KernelLogMissing,
    })
}

/// The end of a file.
pub fn tail(mut file: File) -> io::Result<String> {
    let start = file.metadata()?.len().saturating_sub(MAX_TAIL);
    file.seek(SeekFrom::Start(start))?;
    let mut bytes = Vec::new();
    file.take(MAX_TAIL).read_to_end(&mut bytes)?;
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// `/dev/kmsg`, which holds this boot alone and gives one record for each read.
fn ring_buffer(root: &Root) -> io::Result<String> {
    let path = root.locate("dev/kmsg")?;
    if !path.metadata()?.file_type().is_char_device() {
        return tail(root.open("dev/kmsg")?);
    }
    let flags = rustix::fs::OFlags::NONBLOCK.bits().cast_signed();
    let mut device = File::options().read(true).custom_flags(flags).open(path)?;
    let (mut text, mut record) = (Vec::new(), [0; 8192]);
    while (text.len() as u64) < MAX_TAIL {
        match device.read(&mut record) {
            Ok(len @ 1..) => text.extend(&record[..len]),
            // The record was overwritten, and the next read goes on after it.
            Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {}
            _ => break,
        }
    }
    Ok(String::from_utf8_lossy(&text).into_owned())
}

fn messages(text: &str) -> Vec<String> {
    // The kernel and rsyslog each have their own way to write a line break inside a record.
    let text = text.replace("\\x0a", "\n").replace("#012", "\n");
    let mut all: Vec<String> = Vec::new();
    for line in text.lines() {
        let Some(start) = STARTS.iter().filter_map(|start| line.find(start)).min() else {
            continue;
        };
        let message = line[start..].trim_end();
        let is_open = |last: &&mut String| {
            LONG_STARTS.iter().any(|start| last.starts_with(start))
                && !(last.ends_with('.') || last.contains("(PCI:") || last.len() > MAX_MESSAGE_LEN)
        };
        match (all.last_mut().filter(is_open), message.strip_prefix("NVRM:")) {
            (Some(last), Some(rest)) => *last = format!("{last} {}", rest.trim_start()),
            _ => all.push(message.chars().take(MAX_MESSAGE_LEN).collect()),
        }
    }
    // One faulty program can log an Xid a million times. What follows the comma varies,
    // and matters only where it tells a fatal error from a harmless one of the same number.
    let mut seen = BTreeSet::new();
    all.reverse();
    all.retain(|message| {
        let start = message.split(',').next().unwrap_or_default();
        seen.insert((start.to_owned(), message.contains(" Fatal")))
    });
    // A lost GPU floods the log with failed assertions, which must not push out its Xid.
    let mut counts = [0, 0];
    all.retain(|message| {
        let is_grave = ["Xid", "RmInitAdapter"]
            .iter()
            .chain(&LONG_STARTS)
            .any(|phrase| message.contains(phrase));
        counts[usize::from(is_grave)] += 1;
        counts[usize::from(is_grave)] <= MAX_MESSAGES
    });
    all.reverse();
    all
}
