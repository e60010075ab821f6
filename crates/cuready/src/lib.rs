//! The `cuready` command: parses arguments, has the libraries gather and judge, and prints.
//!
//! It is a library because `main.rs` has C's `main`, and so can have no tests.

mod args;
mod atomic_file;
mod commands;
mod error;
mod fleet;
mod gather;
mod generate;
mod installation;
mod manifests;
mod markdown;
mod network;
mod output;
mod prove;
mod repair_trials;
mod report;
mod scanning;
mod snapshot;
mod suspects;
mod text;
mod traceback;
mod verbose;
mod workers;

use std::ffi::OsString;
use std::panic;

use cuready_diagnose::exit_status::Status;
use cuready_watch::Inherited;

use crate::args::{Cli, Command, Format, Invocation};
use crate::error::{Error, Result};
use crate::installation::Installation;
use crate::output::{Exit, Output};

/// Runs the command line, of which the first word is the program's name. Returns the exit status.
#[doc(hidden)]
pub fn run(args: Vec<OsString>) -> u8 {
    let inherited = Inherited::take();
    let installation = &Installation::find(args.first());
    let is_for_slurm = args::asks_for_slurm(&args);
    let exit = panic::catch_unwind(|| match Cli::resolve(args) {
        Ok(Invocation { command, format, is_verbose }) => {
            if is_verbose {
                verbose::enable();
            }
            execute(command, format, installation, &inherited)
                .unwrap_or_else(Output::failed)
                .print()
        }
        Err(usage) => {
            let _ = usage.print();
            Exit::Own(if usage.use_stderr() { Status::NoAnswer } else { Status::Success })
        }
    });
    match exit.unwrap_or(Exit::Own(Status::NoAnswer)) {
        // Slurm drains a node whose prolog fails, and cuready's own trouble is no reason for that.
        Exit::Own(Status::NoAnswer) if is_for_slurm => 0,
        Exit::Own(status) => status as u8,
        Exit::LikeChild(status) => cuready_watch::end_like(status),
    }
}

fn execute(
    command: Command,
    format: Format,
    installation: &Installation,
    inherited: &Inherited,
) -> Result<Output> {
    match command {
        Command::Check(args) => commands::check(&args, format, installation),
        Command::Scan(args) => commands::scan(&args, format, installation),
        Command::Repair(args) => commands::repair(&args, format, installation),
        Command::Find(args) => commands::find(&args, format, installation),
        Command::Fix(args) => commands::fix(&args, format, installation),
        Command::Devices(args) => commands::devices(&args, format, installation),
        Command::Which(args) => commands::which(&args, format),
        Command::Snapshot(args) => commands::snapshot(&args, format, installation),
        Command::Diff(args) => commands::diff(&args, format),
        Command::Explain(args) => commands::explain(&args, format, installation),
        Command::Run(args) => commands::run(&args, format, installation, inherited),
        Command::Completions { shell } => Ok(Output::success(generate::completions(shell))),
        Command::Man => Ok(Output::success(generate::man_page())),
        Command::Schema => Ok(Output::success(generate::schema())),
        Command::Probe { job } if cuready_host::probe::serve(&job) => {
            Ok(Output::success(String::new()))
        }
        Command::Probe { .. } => Err(Error::InternalCommand),
        Command::Judge => commands::judge_failure(),
        Command::Modules { distributions } => Ok(commands::framework_modules(&distributions)),
    }
}
