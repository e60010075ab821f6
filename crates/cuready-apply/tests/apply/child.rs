//! Uses the library in a process of its own, which can be killed and has its own variables.

use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fs};

use cuready_apply::{Environment, Interruption, LockedProject, Result};
use cuready_finding::{Action, Installer};

use crate::support::{Sandbox, install, upgrade_by_hand};

/// The child's exit status when the library returns an error, which it prints.
pub const FAILED: i32 = 7;

/// A process that follows the steps of `script`, which are set apart by commas. `wrapper` is the
/// start of its command line.
pub fn command(sandbox: &Sandbox, wrapper: &[&str], script: &str) -> Command {
    let mut command = Command::new("env");
    command.args(wrapper).arg(env::current_exe().unwrap());
    command.args(["--exact", "child::follow_script", "--ignored", "--nocapture"]);
    command.current_dir(&sandbox.root).env("SCRIPT", script).stdin(Stdio::null());
    command.env("PIP_NO_INDEX", "1").env("PIP_NO_CACHE_DIR", "1").env_remove("PIP_FIND_LINKS");
    command.env("UV_OFFLINE", "1").env("UV_CACHE_DIR", sandbox.root.join("cache"));
    command.env("TMPDIR", &sandbox.root);
    command
}

#[test]
#[ignore = "other tests run this as a child process"]
fn follow_script() {
    let Ok(script) = env::var("SCRIPT") else { return };
    let result = follow(&script).inspect_err(|error| eprintln!("error: {error}"));
    std::process::exit(if result.is_ok() { 0 } else { FAILED });
}

fn follow(script: &str) -> Result<()> {
    let environment = Environment::of(Path::new("env")).unwrap();
    let installer = |name| match name {
        "pip" => Installer::Pip,
        "uv" => Installer::Uv,
        _ => Installer::Conda,
    };
    let mut transaction = None;
    for step in script.split(", ") {
        match step.split(' ').collect::<Vec<_>>()[..] {
            ["begin"] => transaction = Some(environment.begin()?),
            ["upgrade"] => upgrade_by_hand(environment.prefix()),
            [tool, "install", name, version] => {
                transaction.as_mut().unwrap().run(&install(installer(tool), name, version))?;
            }
            [tool, "remove", name] => {
                let (installer, packages) = (installer(tool), vec![name.to_owned()]);
                transaction.as_mut().unwrap().run(&Action::Uninstall { installer, packages })?;
            }
            ["keep"] => transaction.take().unwrap().keep()?,
            ["restore"] => assert!(transaction.take().unwrap().restore()?.is_exact()),
            ["recover"] => {
                if let Some(Interruption::LeftBehind(earlier)) = environment.interrupted()? {
                    assert!(earlier.restore()?.is_exact());
                }
            }
            ["raise", signal] => signal_hook::low_level::raise(signal.parse().unwrap()).unwrap(),
            ["check"] => transaction.as_ref().unwrap().check_signals()?,
            ["touch", name] => fs::write(name, "").unwrap(),
            ["project"] => {
                let project = LockedProject::of(environment.prefix(), Path::new(".")).unwrap();
                eprintln!("{}", project.tool);
            }
            _ => panic!("unknown step: {step}"),
        }
    }
    Ok(())
}
