//! uv's commands.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use cuready_os::programs::{self, is_program};
use cuready_os::python::SCRIPTS;

use super::{Step, index_options, isolated};
use crate::error::Context;
use crate::process::Runner;
use crate::{Environment, Error, Result};

/// From this release on, uv removes a file before it copies another to its path. 0.9.30 does not.
const FIRST_SAFE_TO_COPY: [u32; 2] = [0, 11];

pub fn find(environment: &Environment) -> Option<PathBuf> {
    let own = programs::in_folder(&environment.prefix().join(SCRIPTS), "uv");
    let fallback = environment.fallback_uv.clone().filter(|program| is_program(program));
    own.or_else(|| programs::installed("uv")).or(fallback)
}

/// The command, without its packages.
pub fn command(
    uv: &Path,
    step: Step,
    environment: &Environment,
    runner: &Runner,
) -> Result<Command> {
    let verb = match step {
        Step::Install(_) => "install",
        Step::Uninstall(_) => "uninstall",
    };
    refuse_redirection(uv, verb, runner)?;
    let mut command = isolated(uv);
    command.args(["pip", verb, "--no-system", "--python"]).arg(environment.python());
    // Older releases refuse `--no-system` together with this.
    command.env_remove("UV_SYSTEM_PYTHON");
    if let Step::Install(install) = step {
        command.args(["--only-binary=:all:", "--no-upgrade"]);
        command.args(install.reinstall.then_some("--reinstall")).args(index_options(install));
        // It would choose PyTorch's index by the driver alone, whatever the action says.
        command.env_remove("UV_TORCH_BACKEND");
        if version(&ask(uv, &["--version"], runner)?)
            .is_none_or(|version| version < FIRST_SAFE_TO_COPY)
        {
            forbid_copying(&mut command, uv, runner)?;
        }
    }
    Ok(command)
}

/// uv reads `target` and `prefix` from several files, so it is asked what it found in them.
fn refuse_redirection(uv: &Path, verb: &str, runner: &Runner) -> Result<()> {
    let settings = ask(uv, &["pip", verb, "--show-settings", "any"], runner)?;
    let is_set = |name: &&str| {
        let set = format!("{name}: Some(");
        settings.lines().any(|line| line.trim_start().starts_with(&set))
    };
    let setting = ["target", "prefix"].into_iter().find(is_set);
    setting.map_or(Ok(()), |setting| Err(Error::Redirected { tool: "uv", setting }))
}

/// Where two packages have a file of the same path, an older uv that copies writes into the one
/// that is there, and so into its backup. It also copies whenever it cannot link from its cache.
fn forbid_copying(command: &mut Command, uv: &Path, runner: &Runner) -> Result<()> {
    let scratch = &runner.store.scratch();
    fs::create_dir_all(scratch).cannot("create", scratch)?;
    // With `no-cache`, the cache is a temporary folder.
    command.arg("--link-mode=hardlink").env(if cfg!(windows) { "TMP" } else { "TMPDIR" }, scratch);
    let cache = mount_of(ask(uv, &["cache", "dir"], runner)?.trim_end().as_ref());
    if cache.is_none() || cache != mount_of(scratch) {
        command.arg("--cache-dir").arg(scratch.join("uv"));
    }
    Ok(())
}

/// A hard link cannot cross mounts, even of one file system.
#[cfg(unix)]
fn mount_of(path: &Path) -> Option<u64> {
    use rustix::fs::{AtFlags, CWD, StatxFlags, statx};
    let found = statx(CWD, path, AtFlags::empty(), StatxFlags::MNT_ID).ok()?;
    (found.stx_mask & StatxFlags::MNT_ID.bits() != 0).then_some(found.stx_mnt_id)
}

#[cfg(windows)]
fn mount_of(path: &Path) -> Option<u64> {
    Some(cuready_os::file::identity(path, &path.metadata().ok()?).ok()?.0)
}

/// The first two numbers in an answer such as `uv 0.9.30`.
fn version(answer: &str) -> Option<[u32; 2]> {
    let mut numbers = answer.split_whitespace().nth(1)?.split('.').map(str::parse);
    Some([numbers.next()?.ok()?, numbers.next()?.ok()?])
}

fn ask(uv: &Path, arguments: &[&str], runner: &Runner) -> Result<String> {
    match runner.output(isolated(uv).args(arguments))? {
        (status, answer) if status.success() => Ok(answer),
        (status, _) => Err(Error::InstallerFailed { tool: "uv".to_owned(), status }),
    }
}
