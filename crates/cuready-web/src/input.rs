//! Tells what each file is. On the command line the user says so, by choosing the command.

use std::io::{self, Read};

use cuready_log::Log;
use cuready_model::inventory::Inventory;
use cuready_model::snapshot_file::{MAX_LEN, SnapshotFile};

use crate::worker::LentFile;

/// A whole snapshot is smaller than this, and its keys usually come first.
const HEAD_LEN: u64 = 4 << 20;

#[derive(Default)]
pub struct Inputs {
    pub logs: Vec<Log>,
    /// The files that those logs came from.
    pub log_files: Vec<LentFile>,
    /// The files that may hold GPU code, unless there is a snapshot: that takes them in.
    pub targets: Vec<Inventory>,
    pub target_names: Vec<String>,
    pub snapshot: Option<Snapshot>,
}

pub struct Snapshot {
    pub name: String,
    /// As it was saved, which is what decides between a log's causes.
    pub saved: SnapshotFile,
    pub with_targets: SnapshotFile,
}

impl Inputs {
    pub fn read(files: Vec<LentFile>) -> Result<Self, String> {
        let mut inputs = Self::default();
        for file in files {
            let name = file.name.clone();
            inputs.add(file).map_err(|error| format!("{name}: {error}"))?;
        }
        cuready_log::join_alike(&mut inputs.logs);
        if let Some(snapshot) = &mut inputs.snapshot {
            snapshot.with_targets.targets.append(&mut inputs.targets);
        }
        Ok(inputs)
    }

    fn add(&mut self, file: LentFile) -> io::Result<()> {
        if is_snapshot(&text_of(&file, HEAD_LEN)?) {
            return self.add_snapshot(file);
        }
        let inventory = cuready_scan::scan_source(&file.name, &file, file.size);
        if inventory.binaries.is_empty() && inventory.distributions.is_empty() {
            let logs = cuready_logfile::read(&file.name, file.stream());
            if logs.iter().any(|log| log.lines > 0 || log.damage.is_none()) {
                self.logs.extend(logs);
                self.log_files.push(file);
                return Ok(());
            }
        }
        self.targets.push(inventory);
        self.target_names.push(file.name);
        Ok(())
    }

    fn add_snapshot(&mut self, file: LentFile) -> io::Result<()> {
        if self.snapshot.is_some() {
            return Err(io::Error::other(
                "give one snapshot at a time; `cuready diff` compares two",
            ));
        }
        let text = text_of(&file, MAX_LEN)?;
        let parse = || SnapshotFile::parse(&text).map_err(io::Error::other);
        self.snapshot = Some(Snapshot { name: file.name, saved: parse()?, with_targets: parse()? });
        Ok(())
    }
}

fn text_of(file: &LentFile, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    file.stream().take(limit).read_to_end(&mut bytes)?;
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// A snapshot inside other text, such as a Markdown fence, counts too: a parse error is better than reading it as a log.
fn is_snapshot(head: &str) -> bool {
    ["format", "cuready", "redacted"].iter().all(|key| head.contains(&format!("\"{key}\":")))
}
