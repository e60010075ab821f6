//! Copies one of the program's outputs to ours as it comes, and reads it as a log on the way.

use std::fs::File;
use std::io::{self, PipeReader, Read};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::panic::{self, AssertUnwindSafe};
use std::process::{Command, Stdio};
use std::sync::{Arc, Weak};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags};

use crate::destination::{make_room, write_all};
use crate::keyboard::Keyboard;
use crate::printed::Printed;
use crate::terminal::Terminal;
use crate::wait;

/// Once the program has ended: how long to wait for its children's last words, and how much to take.
const GRACE: Duration = Duration::from_millis(50);
const MAX_LATE: usize = 2 << 20;

/// The thread that copies.
pub struct Relay {
    thread: JoinHandle<Printed>,
    to: BorrowedFd<'static>,
    /// The thread owns it, so that it is closed when the real terminal hangs up.
    terminal: Weak<Terminal>,
}

impl Relay {
    /// Also gives the stand-in, which the program is to have in place of `to`.
    pub fn start(
        name: &'static str,
        to: BorrowedFd<'static>,
        ended: Arc<PipeReader>,
    ) -> io::Result<(Self, OwnedFd)> {
        let (source, terminal, stand_in) = if rustix::termios::isatty(to) {
            let (terminal, stand_in) = Terminal::like(to)?;
            let terminal = Arc::new(terminal);
            let shared = Arc::downgrade(&terminal);
            (Source::Terminal(terminal, Keyboard::of(to)), shared, stand_in)
        } else {
            let (pipe, stand_in) = io::pipe()?;
            (Source::Pipe(pipe), Weak::new(), stand_in.into())
        };
        let copier = Copier { source: Some(source), to, ended, late: None };
        let thread = thread::Builder::new().spawn(move || copier.run(name))?;
        Ok((Self { thread, to, terminal }, stand_in))
    }

    pub fn terminal(&self) -> Option<Arc<Terminal>> {
        self.terminal.upgrade()
    }

    /// Returns when the stand-in is closed, or soon after `ended` is.
    pub fn finish(self) -> Option<Printed> {
        make_room(self.to);
        self.thread.join().ok()
    }
}

/// Our end of the stand-in.
enum Source {
    Pipe(PipeReader),
    Terminal(Arc<Terminal>, Keyboard),
}

impl AsFd for Source {
    fn as_fd(&self) -> BorrowedFd<'_> {
        match self {
            Self::Pipe(pipe) => pipe.as_fd(),
            Self::Terminal(terminal, _) => terminal.master.as_fd(),
        }
    }
}

struct Copier {
    /// `None` once either side is closed. Closing it fails the program's next write.
    source: Option<Source>,
    to: BorrowedFd<'static>,
    ended: Arc<PipeReader>,
    /// After the program's end: until when to wait, and how much has come since.
    late: Option<(Instant, usize)>,
}

impl Copier {
    fn run(mut self, name: &str) -> Printed {
        let printed = panic::catch_unwind(AssertUnwindSafe(|| Printed::read(name, &mut self)));
        // Whatever became of the reading, the program's output must go on.
        let _ = io::copy(&mut self, &mut io::sink());
        self.hand_over();
        printed.unwrap_or_default()
    }

    /// A process that the program left running would die of SIGPIPE with us gone, so `cat` takes
    /// over. It inherits this thread's blocked signals, and so ends only when that process does.
    fn hand_over(&self) -> Option<()> {
        let source = self.source.as_ref()?;
        if let Source::Terminal(terminal, _) = source {
            terminal.stop_converting();
        }
        let [from, to] = [source.as_fd(), self.to].map(|fd| fd.try_clone_to_owned().ok());
        let mut cat = Command::new("/bin/cat");
        cat.stdin(from?).stdout(to?).stderr(Stdio::null()).current_dir("/").spawn().ok().map(drop)
    }

    fn close(&mut self) {
        // Whoever reads our standard output waits for its end. Standard error is still needed.
        if matches!(self.source.take(), Some(Source::Pipe(_))) && self.to.as_raw_fd() == 1 {
            let _ = File::create("/dev/null").map(rustix::stdio::dup2_stdout);
        }
    }

    /// Waits until the source can be read. False if there will be nothing more to copy.
    fn wait_for_output(&mut self) -> io::Result<bool> {
        while let Some(source) = &mut self.source {
            if let Some((until, taken)) = self.late {
                let left = until.saturating_duration_since(Instant::now());
                let mut sources = [PollFd::new(source, PollFlags::IN)];
                return Ok(taken <= MAX_LATE && wait(&mut sources, Some(left))?);
            }
            let timeout = match source {
                Source::Pipe(_) => None,
                Source::Terminal(terminal, keyboard) => Some(keyboard.forward_key(terminal)),
            };
            let mut sources = vec![
                PollFd::new(source, PollFlags::IN),
                PollFd::new(&self.ended, PollFlags::IN),
                // An error or a hang-up is reported without being asked for.
                PollFd::new(&self.to, PollFlags::empty()),
            ];
            if let Source::Terminal(_, keyboard) = &*source {
                sources.extend(keyboard.next_key().map(|keys| PollFd::new(keys, PollFlags::IN)));
            }
            wait(&mut sources, timeout)?;
            let [has_output, has_ended, is_gone] = [0, 1, 2].map(|at| is_ready(&sources[at]));
            if is_gone {
                self.close();
            } else if has_ended {
                self.late = Some((Instant::now() + GRACE, 0));
            } else if has_output {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// A terminal reports its end as an error, so any error counts as the end.
    fn read_source(&self, buffer: &mut [u8]) -> usize {
        match &self.source {
            Some(Source::Terminal(terminal, _)) => terminal.read(buffer),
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
        self.late.iter_mut().for_each(|(_, taken)| *taken += len);
        if len == 0 || write_all(self.to, &buffer[..len]).is_err() {
            self.close();
        }
        Ok(len)
    }
}

fn is_ready(source: &PollFd) -> bool {
    !source.revents().is_empty()
}
