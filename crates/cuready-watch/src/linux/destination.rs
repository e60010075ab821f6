//! Writes to the real pipe, socket or terminal for which the program has a stand-in.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;
use rustix::net::SendFlags;
use rustix::net::sockopt::{set_socket_send_buffer_size, socket_send_buffer_size};
use rustix::pipe::{PIPE_BUF, fcntl_getpipe_size, fcntl_setpipe_size};

use super::poll;

/// More bytes than the stand-in's buffer and the relay's can hold together.
const SPARE_ROOM: usize = 192 << 10;
const RETRY: Duration = Duration::from_millis(100);

/// Whether a pipe's other end is closed.
pub fn has_no_reader(pipe: BorrowedFd) -> bool {
    poll(&mut [PollFd::new(&pipe, PollFlags::empty())], Some(Duration::ZERO)).unwrap_or(false)
}

pub fn write_all(to: BorrowedFd, mut bytes: &[u8]) -> io::Result<()> {
    // A writer that is blocked on a socket is not woken when [`make_room`] enlarges it.
    let is_socket = socket_send_buffer_size(to).is_ok();
    while !bytes.is_empty() {
        let written = match is_socket {
            true => rustix::net::send(to, bytes, SendFlags::DONTWAIT),
            false => rustix::io::write(to, whole_lines(bytes)),
        };
        match written {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::AGAIN | Errno::INTR) => {
                poll(&mut [PollFd::new(&to, PollFlags::OUT)], Some(RETRY))?;
            }
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}

/// As many whole lines as a pipe takes in one atomic write. In a longer write, the lines of another job that
/// shares the pipe could land in the middle of one.
fn whole_lines(bytes: &[u8]) -> &[u8] {
    let end = bytes.get(..PIPE_BUF).and_then(|start| start.iter().rposition(|byte| *byte == b'\n'));
    end.map_or(bytes, |end| &bytes[..=end])
}

/// Enlarges the pipe or socket, so that it takes what the relay still holds at the program's end.
/// A parent may kill the program and wait for it without reading any more. It would then deadlock
/// with cuready, which would be waiting to write.
pub fn make_room(to: BorrowedFd) {
    if let Ok(size) = fcntl_getpipe_size(to) {
        if rustix::io::ioctl_fionread(to).is_ok_and(|unread| unread > 0) {
            let _ = fcntl_setpipe_size(to, size + SPARE_ROOM);
        }
    } else if let Ok(size) = socket_send_buffer_size(to) {
        let _ = set_socket_send_buffer_size(to, size + SPARE_ROOM);
    }
}
