//! Turns an action into the command that takes it on the user's setup.

mod install;
mod platform;
mod rebuild;
mod shell;
mod windows;

pub use self::install::spelled;
pub use self::shell::quoted;
use crate::{Action, Setup, Shell};

/// The command that installs or removes packages, in the environment of `python` if that is given.
pub fn change_packages(action: &Action, shell: Shell, python: Option<&str>) -> Option<String> {
    match action {
        Action::Install(install) => install::install(install, shell, python),
        Action::Uninstall { installer, packages } => {
            Some(install::uninstall(*installer, packages, shell, python))
        }
        _ => None,
    }
}

/// `None` where no one command takes the action.
pub fn command(action: &Action, setup: &Setup) -> Option<String> {
    let shell = setup.shell;
    match action {
        Action::Install(_) | Action::Uninstall { .. } => change_packages(action, shell, None),
        Action::SetEnv { name, change } => Some(shell.set_env(name, change)),
        Action::Rebuild { capability, tool, installer } => {
            Some(rebuild::rebuild(*tool, *capability, *installer, shell))
        }
        Action::Run { operation } => platform::command(operation, setup),
        Action::Advice => None,
    }
}
