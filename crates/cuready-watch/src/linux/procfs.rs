//! Facts about processes, from `/proc`. A process can end at any moment, so each may be missing.

use std::collections::HashSet;
use std::fs;
use std::os::fd::RawFd;
use std::path::PathBuf;

fn numbers_in(folder: &str) -> impl Iterator<Item = i32> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

pub fn pids() -> HashSet<i32> {
    numbers_in("/proc").collect()
}

pub fn own_descriptors() -> Vec<RawFd> {
    numbers_in("/proc/self/fd").collect()
}

pub fn text(pid: i32, name: &str) -> Option<String> {
    let bytes = fs::read(format!("/proc/{pid}/{name}")).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn link(pid: i32, name: &str) -> Option<PathBuf> {
    fs::read_link(format!("/proc/{pid}/{name}")).ok()
}

/// The fields of `/proc/PID/stat`, numbered as in proc(5).
pub struct Stat(Vec<String>);

impl Stat {
    pub fn of(pid: i32) -> Option<Self> {
        let text = text(pid, "stat")?;
        // The second field is the program's name, which can hold spaces and brackets.
        let (_, rest) = text.rsplit_once(')')?;
        Some(Self(rest.split_whitespace().map(str::to_owned).collect()))
    }

    fn number(&self, field: usize) -> u64 {
        self.0.get(field - 3).and_then(|text| text.parse().ok()).unwrap_or(0)
    }

    pub fn is_stopped(&self) -> bool {
        self.0.first().is_some_and(|state| state.eq_ignore_ascii_case("T"))
    }

    pub fn parent(&self) -> i32 {
        self.number(4) as i32
    }

    /// The processor time that the process has used, in hundredths of a second.
    pub fn processor_time(&self) -> u64 {
        self.number(14) + self.number(15)
    }

    /// The address of the command line in the process's memory.
    pub fn arguments_address(&self) -> u64 {
        self.number(48)
    }
}

pub fn is_stopped(pid: i32) -> bool {
    Stat::of(pid).is_some_and(|stat| stat.is_stopped())
}
