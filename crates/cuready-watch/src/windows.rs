//! Watching on Windows. The program gets cuready's own console and files, which are read once it has
//! ended. Only a pipe is relayed. A job object lists its descendants.

use std::collections::HashMap;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, IsTerminal, Read, Write};
use std::os::windows::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};
use std::{env, thread};

use cuready_model::path::path_text;
use cuready_os::windows::{ConsoleMark, Job, files, leave_ctrl_c_to_children, loaded_files};
use cuready_os::{file, programs};
use indexmap::IndexMap;

use crate::process::{Invocation, NamedProgram};
use crate::{CapturedOutput, Error, Process, Processes, Watched};

/// The pause between samples grows from the first to the second as the program runs on.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(250);
/// A process that ends sooner than this may have loaded libraries that no sample saw.
const SHORT_LIFE: Duration = Duration::from_millis(300);
/// So many processes that used no CUDA are remembered.
const MAX_OTHER_PROCESSES: usize = 64;

/// cuready changes nothing of its own that a program on Windows inherits.
#[derive(Clone, Copy)]
pub struct Inherited;

impl Inherited {
    /// Does nothing.
    pub fn take() -> Self {
        Self
    }
}

/// Where one of the standard streams leads.
enum Destination {
    Console,
    /// A file, and its length before the program started.
    File(PathBuf, u64),
    /// A pipe or a device.
    Other(File),
}

impl Destination {
    fn of(stream: File) -> Self {
        match files::path_of(&stream) {
            _ if stream.is_terminal() => Self::Console,
            Some(path) => Self::File(path, stream.metadata().map_or(0, |file| file.len())),
            None => Self::Other(stream),
        }
    }

    fn for_child(&self) -> Stdio {
        if matches!(self, Self::Other(_)) { Stdio::piped() } else { Stdio::inherit() }
    }
}

/// Passes on what is read from it. It ends once its destination is closed, which the program then notices.
struct Relay<R> {
    from: R,
    to: File,
}

impl<R: Read> Read for Relay<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.from.read(buffer)?;
        Ok(if self.to.write_all(&buffer[..len]).is_ok() { len } else { 0 })
    }
}

/// Rust's own search finds only `.exe` files, where a shell finds batch files too.
fn command_for(words: &[OsString]) -> Command {
    let name = words[0].to_string_lossy();
    let found = match name.contains(['/', '\\']) {
        true => programs::in_folder(Path::new(""), &name),
        // PowerShell does not look in the working folder, but `cmd` does.
        false => programs::on_path(&name).or_else(|| programs::in_folder(Path::new("."), &name)),
    };
    let mut command = Command::new(found.map_or(words[0].clone(), OsString::from));
    command.args(&words[1..]);
    command
}

/// Runs a program with its arguments.
pub fn watch(words: &[OsString], _: &Inherited) -> Result<Watched, Error> {
    let job = Job::listing()?;
    let streams = [file::of_stream(io::stdout())?, file::of_stream(io::stderr())?];
    let [output, errors] = streams.map(Destination::of);
    let mut command = command_for(words);
    command.stdout(output.for_child()).stderr(errors.for_child());
    let has_console = [&output, &errors].iter().any(|to| matches!(to, Destination::Console));
    let console = has_console.then(ConsoleMark::set).flatten();
    leave_ctrl_c_to_children();
    let mut child = job.spawn(&mut command).map_err(Error::Start)?;

    let mut outputs = Vec::new();
    let (status, seen) = thread::scope(|scope| {
        let mut files = IndexMap::new();
        let pipes: [Option<Box<dyn Read + Send>>; 2] = [
            child.stdout.take().map(|pipe| Box::new(pipe) as _),
            child.stderr.take().map(|pipe| Box::new(pipe) as _),
        ];
        let streams =
            [("standard output", output), ("standard error", errors)].into_iter().zip(pipes);
        let relay = |((name, destination), pipe)| match (destination, pipe) {
            (Destination::Other(to), Some(from)) => Some(scope.spawn(move || {
                let mut relay = Relay { from, to };
                let captured = CapturedOutput::read(name, &mut relay);
                // What cannot be read as a log is passed on all the same.
                let _ = io::copy(&mut relay, &mut io::sink());
                captured
            })),
            (Destination::File(path, start), _) => {
                files.entry(path).or_insert((name, start));
                None
            }
            _ => None,
        };
        let relays: Vec<_> = streams.filter_map(relay).collect();
        let ended = follow(&mut child, &job);
        outputs.extend(relays.into_iter().flat_map(|relay| relay.join()));
        for (path, (name, start)) in files {
            outputs.extend(
                File::open(path)
                    .iter()
                    .flat_map(|file| CapturedOutput::read_from(name, file, start)),
            );
        }
        ended
    })
    .map_err(Error::Wait)?;
    outputs.extend(
        console.map(|mark| CapturedOutput::read("the console", mark.text_since().as_bytes())),
    );

    let program = Path::new(command.get_program()).canonicalize().map(path_text);
    let named = program.map(|program| NamedProgram {
        invocation: invocation(program, words),
        certainly_ran: true,
    });
    let processes = Processes::new(seen, named.into_iter().collect());
    Ok(Watched { status, outputs, driver_logs: Vec::new(), processes })
}

/// The variables and the folder of another process cannot be read, so it is taken to have ours.
fn invocation(program: String, words: &[OsString]) -> Invocation {
    let variable = |name: &str| Some((name.to_owned(), env::var(name).ok()?));
    let variables: HashMap<_, _> =
        ["PATH", "SystemRoot"].into_iter().filter_map(variable).collect();
    let words = words.iter().filter_map(|word| word.to_str());
    Invocation::new(program, words, &variables, env::current_dir().unwrap_or_default())
}

/// Waits for the program, and notes the files that the job's processes load meanwhile.
fn follow(child: &mut Child, job: &Job) -> io::Result<(ExitStatus, Vec<Process>)> {
    let (start, mut seen) = (Instant::now(), IndexMap::new());
    loop {
        let living = job.processes();
        for id in &living {
            let files: Vec<_> =
                loaded_files(*id).unwrap_or_default().iter().map(path_text).collect();
            let Some(program) = files.first() else { continue };
            let new = || (Process::of(invocation(program.clone(), &[])), Instant::now());
            let (process, first_seen) = seen.entry(*id).or_insert_with(new);
            process.is_short_lived = first_seen.elapsed() < SHORT_LIFE;
            process.files.extend(files);
        }
        if seen.len() > living.len() + MAX_OTHER_PROCESSES {
            seen.retain(|id, (process, _)| living.contains(id) || process.uses_cuda());
        }
        let pause = (start.elapsed() / 20).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        if let Some(status) = cuready_os::wait_until(child, Instant::now() + pause)? {
            return Ok((status, seen.into_values().map(|(process, _)| process).collect()));
        }
    }
}

/// Runs the program, and ends as it does. Returns only if the program cannot be started.
pub fn run_unwatched(words: &[OsString], _: &Inherited) -> io::Error {
    leave_ctrl_c_to_children();
    match command_for(words).status() {
        Ok(status) => std::process::exit(status.code().unwrap_or(1)),
        Err(error) => error,
    }
}

/// Exits as the program did. A status on Windows does not fit into a byte, so this does not return.
pub fn end_like(status: ExitStatus) -> u8 {
    std::process::exit(status.code().unwrap_or(1))
}

/// The status of a program that has exited with this code.
pub fn exited_with(code: u8) -> ExitStatus {
    ExitStatus::from_raw(code.into())
}
