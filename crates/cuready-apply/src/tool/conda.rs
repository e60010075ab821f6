//! The commands of conda, mamba and micromamba, which take the same options.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use cuready_os::programs::{self, in_folder, is_program};
use cuready_os::python::SCRIPTS;

use super::{Step, isolated};
use crate::layout::name_of;

const NAMES: [&str; 3] = ["conda", "mamba", "micromamba"];

/// The kind of program that last changed the environment if that is at hand, or else any.
pub fn find(prefix: &Path) -> Option<PathBuf> {
    // The shell's `conda` is a function, and these name the program behind it.
    let activated = ["CONDA_EXE", "MAMBA_EXE"].into_iter().filter_map(env::var_os);
    let mut programs: Vec<_> = activated.map(PathBuf::from).collect();
    let base = prefix.parent().filter(|folder| folder.ends_with("envs")).and_then(Path::parent);
    for name in NAMES {
        programs.extend(in_folder(&base.unwrap_or(prefix).join(SCRIPTS), name));
        programs.extend(programs::installed(name));
    }
    programs.retain(|program| is_program(program));
    let history = fs::read_to_string(prefix.join("conda-meta/history")).unwrap_or_default();
    let last = history.lines().rev().find_map(|line| line.strip_prefix("# cmd: "));
    let last = last.and_then(|command| command.split(' ').next()).map(Path::new).map(name_of);
    let same = programs.iter().find(|program| Some(name_of(program)) == last);
    same.or(programs.first()).cloned()
}

/// The command, without its packages.
pub fn command(program: &Path, step: Step, prefix: &Path) -> Command {
    let mut command = isolated(program);
    // In its base environment, conda would otherwise update itself too.
    command.env("CONDA_AUTO_UPDATE_CONDA", "false");
    match step {
        Step::Uninstall(_) => command.arg("remove"),
        Step::Install(install) => command
            .args(["install", "--channel", "conda-forge"])
            .args(install.reinstall.then_some("--force-reinstall")),
    };
    command.args(["--yes", "--prefix"]).arg(prefix);
    command
}
