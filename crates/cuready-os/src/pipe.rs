//! A child's output, read without ever blocking on it.

use std::io::{self, Read};
use std::process::ChildStdout;
use std::time::Duration;

/// A pipe whose reads fail with [`io::ErrorKind::WouldBlock`] while it is empty and open.
pub struct NonBlockingPipe(ChildStdout);

#[cfg(unix)]
impl NonBlockingPipe {
    /// Takes over the pipe.
    pub fn new(pipe: ChildStdout) -> io::Result<Self> {
        rustix::io::ioctl_fionbio(&pipe, true)?;
        Ok(Self(pipe))
    }

    /// Whether the pipe got something to read, or was closed, in time.
    pub fn wait(&self, timeout: Duration) -> io::Result<bool> {
        use rustix::event::{PollFd, PollFlags, poll};
        let (mut pipe, timeout) = ([PollFd::new(&self.0, PollFlags::IN)], timeout.try_into().ok());
        Ok(rustix::io::retry_on_intr(|| poll(&mut pipe, timeout.as_ref()))? > 0)
    }
}

#[cfg(windows)]
impl NonBlockingPipe {
    /// Takes over the pipe.
    pub fn new(pipe: ChildStdout) -> io::Result<Self> {
        Ok(Self(pipe))
    }

    /// Whether the pipe got something to read, or was closed, in time.
    pub fn wait(&self, timeout: Duration) -> io::Result<bool> {
        let deadline = std::time::Instant::now() + timeout;
        while self.would_block() && std::time::Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
        Ok(!self.would_block())
    }

    fn would_block(&self) -> bool {
        crate::windows::files::bytes_in_pipe(&self.0).is_ok_and(|count| count == 0)
    }
}

impl Read for NonBlockingPipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        #[cfg(windows)]
        if self.would_block() {
            return Err(io::ErrorKind::WouldBlock.into());
        }
        self.0.read(buffer)
    }
}
