//! The `cuready` command: parses arguments, has the libraries gather and judge, and prints.
//!
//! It is a library only so that the Python package can hold the command too.

mod args;
mod commands;
mod fleet;
mod generate;
mod markdown;
mod network;
mod releases;
mod report;
mod scanning;
mod snapshot;
mod suggest;
mod suspects;
mod text;
mod whole;
mod workers;

use std::ffi::OsString;
use std::io::{self, Write};
use std::panic;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

use cuready_host::probe::Prober;
use cuready_scan::Environment;
use cuready_watch::Inherited;

use crate::args::{Cli, Command, Format};

/// How this copy of the command is installed.
#[doc(hidden)]
#[derive(Debug, Default)]
pub struct Installation {
    /// The executable that starts it again.
    pub program: PathBuf,
    /// The arguments that come before the command's own.
    pub arguments: Vec<OsString>,
    /// Where to look for a package that the active Python environment lacks.
    pub packages: Vec<PathBuf>,
}

impl Installation {
    fn prober(&self) -> Prober {
        Prober { program: self.program.clone(), arguments: self.arguments.clone() }
    }

    fn python(&self) -> Environment {
        Environment::active_or(self.packages.clone())
    }
}

/// An error that names its file.
fn about(path: &Path, why: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("{}: {why}", path.display()))
}

/// How the command ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Status {
    Fine,
    /// A finding of severity `error`.
    Wrong,
    /// The job could not be done.
    Unable,
    /// As the program that it ran did.
    Like(ExitStatus),
}

/// What a command leaves for standard output and standard error.
struct Output {
    results: String,
    complaints: String,
    status: Status,
}

impl Output {
    fn fine(results: String) -> Self {
        Self { results, complaints: String::new(), status: Status::Fine }
    }

    fn unable(why: impl std::fmt::Display) -> Self {
        Self {
            results: String::new(),
            complaints: text::complaint(&why.to_string()),
            status: Status::Unable,
        }
    }
}

/// Runs the command line, of which the first word is the program's name. Gives the exit status.
#[doc(hidden)]
pub fn run(args: Vec<OsString>, installation: &Installation) -> u8 {
    let inherited = Inherited::take();
    let is_for_slurm = args::asks_for_slurm(&args);
    let status = panic::catch_unwind(|| match Cli::resolve(args) {
        Ok((command, format)) => print(
            &execute(command, format, installation, &inherited).unwrap_or_else(Output::unable),
        ),
        Err(usage) => {
            let _ = usage.print();
            if usage.use_stderr() { Status::Unable } else { Status::Fine }
        }
    });
    match status.unwrap_or(Status::Unable) {
        Status::Fine => 0,
        Status::Wrong => 1,
        // A prolog that fails drains its node, which no trouble of ours may do.
        Status::Unable if is_for_slurm => 0,
        Status::Unable => 2,
        Status::Like(status) => cuready_watch::end_like(status),
    }
}

fn execute(
    command: Command,
    format: Format,
    installation: &Installation,
    inherited: &Inherited,
) -> io::Result<Output> {
    match command {
        Command::Check(args) => commands::check(&args, format, installation),
        Command::Scan(args) => commands::scan(&args, format, installation),
        Command::Repair(args) => commands::repair(&args, format, installation),
        Command::Find(args) => commands::find(&args, format, installation),
        Command::Devices(args) => commands::devices(&args, format, installation),
        Command::Which(args) => commands::which(&args, format),
        Command::Snapshot(args) => commands::snapshot(&args, format, installation),
        Command::Diff(args) => commands::diff(&args, format),
        Command::Explain(args) => commands::explain(&args, format, installation),
        Command::Run(args) => commands::run(&args, format, installation, inherited),
        Command::Completions { shell } => Ok(Output::fine(generate::completions(shell))),
        Command::Man => Ok(Output::fine(generate::man_page())),
        Command::Schema => Ok(Output::fine(generate::schema())),
        Command::Probe { job } if cuready_host::probe::serve(&job) => {
            Ok(Output::fine(String::new()))
        }
        Command::Probe { .. } => Err(io::Error::other("this command is for cuready's own use")),
    }
}

fn print(output: &Output) -> Status {
    let mut stdout = anstream::stdout().lock();
    let written = stdout.write_all(output.results.as_bytes()).and_then(|()| stdout.flush());
    let complain = |text: &str| drop(anstream::stderr().write_all(text.as_bytes()));
    complain(&output.complaints);
    match written {
        // A reader that has seen enough, such as `head`, changes no verdict.
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            complain(&text::complaint(&format!("cannot write the results: {error}")));
            Status::Unable
        }
        _ => output.status,
    }
}
