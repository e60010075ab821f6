//! Runs the real binary.

use std::ffi::OsStr;
use std::io::Write;
use std::process::Command;

use serde_json::Value;

pub struct Run {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout)
            .unwrap_or_else(|error| panic!("{error}: {}{}", self.stdout, self.stderr))
    }

    /// Each finding as `severity cause`.
    pub fn findings(&self) -> Vec<String> {
        let label =
            |finding: &Value| format!("{} {}", text(&finding["severity"]), text(&finding["cause"]));
        self.json()["findings"].as_array().unwrap().iter().map(label).collect()
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

/// `CUREADY_BIN` names the binary where the tests were built on another machine.
pub fn cuready(args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Command {
    let mut command = Command::new(
        std::env::var_os("CUREADY_BIN").unwrap_or(env!("CARGO_BIN_EXE_cuready").into()),
    );
    command.args(args).env_remove("CLICOLOR_FORCE").env_remove("NO_COLOR");
    // With uv, a list of packages would be looked up on the real index.
    command.env_remove("CUREADY_UV");
    command
}

pub fn run(command: &mut Command) -> Run {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Run {
        status: output.status.code().unwrap_or(-1),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// Whether the test can go on. The message goes round the test harness, which would swallow it.
pub fn has_or_skips(is_there: bool, what: &str) -> bool {
    if !is_there {
        let test = std::thread::current().name().unwrap_or_default().to_owned();
        let message = format!("SKIPPED {test}: it needs {what}\n");
        std::io::stderr().write_all(message.as_bytes()).unwrap();
    }
    is_there
}
