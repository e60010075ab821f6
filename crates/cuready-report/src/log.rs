//! The parts of the JSON for `explain` and `run`.

use schemars::JsonSchema;
use serde::Serialize;

/// A log that was read.
#[derive(Serialize, JsonSchema)]
pub struct Log {
    /// Its path, `-` for standard input, or for `run` the name of the stream.
    pub name: String,
    /// How many lines it has.
    pub lines: u64,
}

/// A command that was run.
#[derive(Serialize, JsonSchema)]
pub struct Command {
    /// The program and its arguments.
    pub command: Vec<String>,
    /// Its exit status, unless a signal ended it.
    pub status: Option<i32>,
    /// That signal's number.
    pub signal: Option<i32>,
    /// The programs and libraries of its processes that loaded a CUDA library.
    pub loaded: Vec<String>,
}

impl Log {
    pub fn of(log: &cuready_log::Log) -> Self {
        Self { name: log.name.clone(), lines: log.lines }
    }
}
