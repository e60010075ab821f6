//! Asks the command's rules for the cause of a failure.

use std::io::{BufRead, BufReader, BufWriter, Write};
use std::process::{Command, Stdio};

use cuready_diagnose::runtime::{COMMAND, Failure};
use cuready_host::probe::Prober;

use crate::Finding;
use crate::client::Client;

/// The wheel has the rules in its `cuready` program, so the extension module runs that instead of linking them.
pub fn first_error(failure: Failure, client: &Client) -> Option<Finding> {
    match cfg!(feature = "rules-in-command") {
        true => ask(client.prober()?, &failure),
        false => failure.first_error(),
    }
}

fn ask(Prober { program, arguments }: &Prober, failure: &Failure) -> Option<Finding> {
    let mut command = Command::new(program);
    command.args(arguments).arg(COMMAND);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().ok()?;
    // A newline ends the request. End of file might never come, since a concurrent fork inherits the pipe.
    let mut input = BufWriter::new(child.stdin.take()?);
    let asked = serde_json::to_writer(&mut input, failure).map(|()| writeln!(input));
    drop(input);
    let mut line = String::new();
    let _ = BufReader::new(child.stdout.take()?).read_line(&mut line);
    let _ = child.wait();
    asked.ok().and(serde_json::from_str(&line).ok()?)
}
