//! Chooses how each of the program's two outputs is read.
//!
//! A file goes to the program as it is, and is read afterwards. A pipe, a socket or a terminal
//! cannot be read back, so the program gets a *stand-in*: a new pipe or pseudo-terminal. A thread,
//! the *relay*, copies from the stand-in to the real output.

use std::fs::File;
use std::io::{self, PipeWriter};
use std::os::fd::{AsRawFd, BorrowedFd};
use std::process::Command;
use std::sync::Arc;

use rustix::fs::{FileType, OFlags, Stat};
use rustix::process::Pid;
use rustix::stdio::{stderr, stdin, stdout};
use rustix::termios::isatty;

use super::Inherited;
use super::destination::has_no_reader;
use super::relay::Relay;
use crate::captured::CapturedOutput;

pub struct OutputCapture {
    outputs: Vec<CapturedStream>,
    /// Closing this tells the relays that the program has ended.
    running: PipeWriter,
}

enum CapturedStream {
    Relayed(Relay),
    File { name: &'static str, file: File, start: u64 },
}

fn is_same(one: &Stat, other: &Stat) -> bool {
    (one.st_dev, one.st_ino) == (other.st_dev, other.st_ino)
}

impl OutputCapture {
    /// With `keeps_terminal`, a terminal goes to the program as it is, and is not read.
    pub fn open(
        command: &mut Command,
        inherited: &Inherited,
        keeps_terminal: bool,
    ) -> io::Result<Self> {
        let (ended, running) = io::pipe()?;
        let ended = Arc::new(ended);
        let (output, errors) = (rustix::fs::fstat(stdout())?, rustix::fs::fstat(stderr())?);
        let is_null = |file| rustix::fs::stat("/dev/null").is_ok_and(|null| is_same(&null, file));
        // Where both are one file, one reader keeps the order of the lines.
        let is_shared = is_same(&output, &errors) && !is_null(&output);
        let streams = match is_shared {
            true => vec![("the output", stderr(), &errors)],
            false => vec![("stderr", stderr(), &errors), ("stdout", stdout(), &output)],
        };
        let mut outputs = Vec::new();
        for (name, stream, file) in streams {
            let is_stderr = stream.as_raw_fd() == 2;
            let needs_relay = match FileType::from_raw_mode(file.st_mode) {
                _ if inherited.is_closed[stream.as_raw_fd() as usize] => false,
                FileType::RegularFile => {
                    outputs.extend(CapturedStream::of_file(name, stream, file).ok());
                    false
                }
                FileType::Fifo => !has_no_reader(stream),
                // A socket that is also the input is a connection, as under inetd.
                FileType::Socket => {
                    !rustix::fs::fstat(stdin()).is_ok_and(|input| is_same(&input, file))
                }
                _ if isatty(stream) => !keeps_terminal,
                // Errors sent to /dev/null still help a report. Standard output stays /dev/null,
                // because a program that writes data there may seek, which fails on a pipe.
                _ => is_stderr && is_null(file),
            };
            // If the relay cannot start, the program still runs, and this output is not read.
            let relay = needs_relay.then(|| Relay::start(name, stream, Arc::clone(&ended)));
            if let Some(Ok((relay, stand_in))) = relay {
                if is_shared {
                    command.stdout(stand_in.try_clone()?);
                }
                if is_stderr {
                    command.stderr(stand_in)
                } else {
                    command.stdout(stand_in)
                };
                outputs.push(CapturedStream::Relayed(relay));
            }
        }
        Ok(Self { outputs, running })
    }

    fn relays(&self) -> impl Iterator<Item = &Relay> {
        self.outputs.iter().filter_map(|output| match output {
            CapturedStream::Relayed(relay) => Some(relay),
            CapturedStream::File { .. } => None,
        })
    }

    pub fn started(&self, program: Pid) {
        self.relays()
            .filter_map(Relay::terminal)
            .for_each(|terminal| terminal.set_program(program));
    }

    pub fn resize(&self) {
        self.relays().filter_map(Relay::terminal).for_each(|terminal| terminal.resize());
    }

    /// Collects what the program printed. Call this once the program has ended.
    pub fn finish(self) -> Vec<CapturedOutput> {
        drop(self.running);
        let parts = |output| match output {
            CapturedStream::Relayed(relay) => relay.finish().into_iter().collect(),
            CapturedStream::File { name, file, start } => {
                CapturedOutput::read_from(name, &file, start)
            }
        };
        self.outputs.into_iter().flat_map(parts).collect()
    }
}

impl CapturedStream {
    fn of_file(name: &'static str, stream: BorrowedFd, file: &Stat) -> io::Result<Self> {
        let start = match rustix::fs::fcntl_getfl(stream)?.contains(OFlags::APPEND) {
            true => file.st_size as u64,
            false => rustix::fs::tell(stream)?,
        };
        // The stream may be open only for writing, and its position is the program's.
        let file = File::open(format!("/proc/self/fd/{}", stream.as_raw_fd()))?;
        Ok(Self::File { name, file, start })
    }
}
