//! pip's commands.

use std::path::Path;
use std::process::Command;

use super::{Step, index_options, isolated};
use crate::error::{Error, Result};
use crate::process::Runner;

/// Settings that change what pip installs or where. A variable overrides the configuration files,
/// which must stay in force for the user's indexes.
const TURNED_OFF: [&str; 7] = [
    "PIP_DRY_RUN",
    "PIP_FORCE_REINSTALL",
    "PIP_IGNORE_INSTALLED",
    "PIP_NO_DEPS",
    "PIP_REQUIRE_VIRTUALENV",
    "PIP_UPGRADE",
    "PIP_USER",
];
/// The same for settings that have no value for "off".
const REMOVED: [&str; 5] =
    ["PIP_EDITABLE", "PIP_PREFIX", "PIP_REQUIREMENT", "PIP_ROOT", "PIP_TARGET"];

/// The command, without its packages.
pub fn command(python: &Path, step: Step, prefix: &Path, runner: &Runner) -> Result<Command> {
    let mut command = pip(python);
    let Step::Install(install) = step else {
        command.args(["uninstall", "--yes"]);
        return Ok(command);
    };
    command.args(["install", "--only-binary=:all:"]);
    // An empty value does not undo these settings: pip takes an empty prefix to mean `/`.
    let settings = settings(python, runner)?;
    if is_set(&settings, "target") {
        return Err(Error::Redirected { tool: "pip", setting: "target" });
    }
    if is_set(&settings, "prefix") {
        command.arg("--prefix").arg(prefix);
    }
    command.args(is_set(&settings, "root").then_some("--root=/"));
    command.args(install.reinstall.then_some("--force-reinstall")).args(index_options(install));
    Ok(command)
}

fn pip(python: &Path) -> Command {
    let mut command = isolated(python);
    // Without `-I`, a `pip.py` in the working folder would be run instead.
    command.args(["-I", "-m", "pip", "--no-input", "--disable-pip-version-check"]);
    command.envs(TURNED_OFF.map(|name| (name, "0"))).env("PIP_PYTHON", python);
    for name in REMOVED {
        command.env_remove(name);
    }
    command
}

/// What pip finds in its files and variables, as lines such as `install.target='/opt'`.
fn settings(python: &Path, runner: &Runner) -> Result<String> {
    let mut command = pip(python);
    // The list is written as a log, which `quiet` would silence.
    command.args(["config", "list"]).envs([("PIP_QUIET", "0"), ("PIP_VERBOSE", "0")]);
    // It can hold an index's password, so it must not reach the user's log file.
    let (status, settings) =
        runner.output(command.env("PIP_LOG", cuready_os::file::NULL_DEVICE))?;
    match status.success() {
        true => Ok(settings),
        false => Err(Error::InstallerFailed { tool: "pip".to_owned(), status }),
    }
}

fn is_set(settings: &str, name: &str) -> bool {
    let starts = ["global", "install", ":env:"].map(|section| format!("{section}.{name}="));
    let mut lines = settings.lines().filter(|line| !line.ends_with("=''"));
    lines.any(|line| starts.iter().any(|start| line.starts_with(start)))
}
