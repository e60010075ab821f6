//! Reads a child's reports from its pipe, without ever blocking on it.

use std::io::{self, Read};
use std::process::ChildStdout;
use std::time::Duration;

use cuready_os::NonBlockingPipe;
use serde::de::DeserializeOwned;

use super::{MARKER, Report};

/// The most that one read takes, so that a driver that prints without end cannot hold off the
/// deadline. No pipe holds more. It is also the longest line that is kept.
const MAX_READ: usize = 1 << 20;

pub struct Reports {
    pipe: NonBlockingPipe,
    is_closed: bool,
    /// The start of a line whose end has not come yet.
    unread: Vec<u8>,
}

impl Reports {
    pub fn from(pipe: ChildStdout) -> io::Result<Self> {
        Ok(Self { pipe: NonBlockingPipe::new(pipe)?, is_closed: false, unread: Vec::new() })
    }

    /// Every report that is in the pipe now. What the driver itself prints is passed over.
    pub fn take<Event: DeserializeOwned>(&mut self) -> io::Result<Vec<Report<Event>>> {
        match (&mut self.pipe).take(MAX_READ as u64).read_to_end(&mut self.unread) {
            Ok(len) => self.is_closed = len < MAX_READ,
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
            Err(error) => return Err(error),
        }
        let end = self.unread.iter().rposition(|byte| *byte == b'\n').map_or(0, |at| at + 1);
        let parse =
            |line: &[u8]| serde_json::from_slice(line.strip_prefix(MARKER.as_bytes())?).ok();
        let reports = self.unread[..end].split(|byte| *byte == b'\n').filter_map(parse).collect();
        self.unread.drain(..end);
        self.unread.truncate(MAX_READ);
        Ok(reports)
    }

    /// Whether more came in time. A closed pipe is always ready, so then this only sleeps.
    pub fn wait(&self, timeout: Duration) -> io::Result<bool> {
        if self.is_closed {
            std::thread::sleep(timeout / 10);
            return Ok(false);
        }
        self.pipe.wait(timeout)
    }
}
