//! Copies one of the program's outputs to cuready's as it comes, and reads it as a log on the way.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::panic::{self, AssertUnwindSafe};
use std::process::{Command, Stdio};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use super::destination::{make_room, write_all};
use super::keyboard::Keyboard;
use super::poll;
use super::terminal::Terminal;
use crate::captured::CapturedOutput;

/// The program's children may still write after it has ended. The relay copies for this long, and
/// at most this much, before it leaves the rest to `cat`.
const GRACE_PERIOD: Duration = Duration::from_millis(50);
const MAX_BYTES_AFTER_EXIT: usize = 2 << 20;

/// A thread that copies from the program's stand-in pipe or terminal to the real output.
pub struct Relay {
    thread: JoinHandle<CapturedOutput>,
    to: BorrowedFd<'static>,
    /// The thread owns the stand-in terminal, so that it is closed when the real terminal hangs up.
    terminal: Weak<Terminal>,
}

impl Relay {
    /// Starts the thread, and also returns the stand-in that the program gets in place of `to`.
    pub fn start(
        name: &'static str,
        to: BorrowedFd<'static>,
        ended: Arc<PipeReader>,
    ) -> io::Result<(Self, OwnedFd)> {
        let (source, terminal, stand_in) = if rustix::termios::isatty(to) {
            let (terminal, stand_in) = Terminal::copy_of(to)?;
            let terminal = Arc::new(terminal);
            let shared = Arc::downgrade(&terminal);
            (RelayInput::Terminal(terminal, Keyboard::of(to)), shared, stand_in)
        } else {
            let (pipe, stand_in) = io::pipe()?;
            (RelayInput::Pipe(pipe), Weak::new(), stand_in.into())
        };
        let copier = Copier { source: Some(source), to, ended, after_exit: None };
        let thread = thread::Builder::new().spawn(move || copier.run(name))?;
        Ok((Self { thread, to, terminal }, stand_in))
    }

    pub fn terminal(&self) -> Option<Arc<Terminal>> {
        self.terminal.upgrade()
    }

    /// Returns when the stand-in is closed, or soon after `ended` is.
    pub fn finish(self) -> Option<CapturedOutput> {
        make_room(self.to);
        self.thread.join().ok()
    }
}

/// cuready's end of the stand-in.
enum RelayInput {
    Pipe(PipeReader),
    Terminal(Arc<Terminal>, Keyboard),
}

impl AsFd for RelayInput {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Pipe(pipe) => pipe.as_fd(),
            Self::Terminal(terminal, _) => terminal.master.as_fd(),
        }
    }
}

struct Copier {
    /// `None` once either side is closed. Closing the source makes the program's next write fail,
    /// as it would have on the real output.
    source: Option<RelayInput>,
    to: BorrowedFd<'static>,
    ended: Arc<PipeReader>,
    /// Once the program has ended: the end of the grace period, and the bytes copied in it.
    after_exit: Option<(Instant, usize)>,
}

impl Copier {
    fn run(mut self, name: &str) -> CapturedOutput {
        let printed =
            panic::catch_unwind(AssertUnwindSafe(|| CapturedOutput::read(name, &mut self)));
        // The program's output must keep flowing, even if the log reader stopped early or panicked.
        let _ = io::copy(&mut self, &mut io::sink());
        self.hand_over();
        printed.unwrap_or_default()
    }

    /// A process that the program left running would die of SIGPIPE once cuready exits, so `cat` takes
    /// over. `cat` inherits this thread's blocked signals, and so ends only when that process does.
    fn hand_over(&self) -> Option<()> {
        let source = self.source.as_ref()?;
        if let RelayInput::Terminal(terminal, _) = source {
            terminal.stop_converting();
        }
        let [from, to] = [source.as_fd(), self.to].map(|fd| fd.try_clone_to_owned().ok());
        let mut cat = Command::new("/bin/cat");
        cat.stdin(from?).stdout(to?).stderr(Stdio::null()).current_dir("/").spawn().ok().map(drop)
    }

    fn close(&mut self) {
        // The reader of standard output is waiting for end-of-file, so cuready closes its own copy
        // too. Standard error stays open for the report.
        if matches!(self.source.take(), Some(RelayInput::Pipe(_))) && self.to.as_raw_fd() == 1 {
            let _ = File::create("/dev/null").map(rustix::stdio::dup2_stdout);
        }
    }

    /// Waits until the source can be read. False if there will be nothing more to copy.
    fn wait_for_output(&mut self) -> io::Result<bool> {
        while let Some(source) = &mut self.source {
            if let Some((until, taken)) = self.after_exit {
                let left = until.saturating_duration_since(Instant::now());
                let mut sources = [PollFd::new(source, PollFlags::IN)];
                return Ok(taken <= MAX_BYTES_AFTER_EXIT && poll(&mut sources, Some(left))?);
            }
            let timeout = match source {
                RelayInput::Pipe(_) => None,
                RelayInput::Terminal(terminal, keyboard) => Some(keyboard.forward_key(terminal)),
            };
            let mut sources = vec![
                PollFd::new(source, PollFlags::IN),
                PollFd::new(&self.ended, PollFlags::IN),
                // An error or a hang-up is reported without being asked for.
                PollFd::new(&self.to, PollFlags::empty()),
            ];
            if let RelayInput::Terminal(_, keyboard) = &*source {
                sources.extend(keyboard.next_key().map(|keys| PollFd::new(keys, PollFlags::IN)));
            }
            poll(&mut sources, timeout)?;
            let [has_output, has_ended, is_gone] = [0, 1, 2].map(|at| is_ready(&sources[at]));
            if is_gone {
                self.close();
            } else if has_ended {
                self.after_exit = Some((Instant::now() + GRACE_PERIOD, 0));
            } else if has_output {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A terminal reports its end as an error, so any error counts as the end.
    fn read_source(&self, buffer: &mut [u8]) -> usize {
        match &self.source {
            Some(RelayInput::Terminal(terminal, _)) => terminal.read(buffer),
            Some(source) => rustix::io::read(source, buffer).unwrap_or(0),
            None => 0,
        }
    }
}

impl Read for Copier {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if !self.wait_for_output()? {
            return Ok(0);
        }
        let len = self.read_source(buffer);
        self.after_exit.iter_mut().for_each(|(_, taken)| *taken += len);
        if len == 0 || write_all(self.to, &buffer[..len]).is_err() {
            self.close();
        }
        Ok(len)
    }
}

fn is_ready(source: &PollFd) -> bool {
    !source.revents().is_empty()
}
