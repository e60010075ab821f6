//! A stream, with the pinned memory through which its copies go.

use std::ffi::c_uint;
use std::{ptr, slice};

use crate::symbols::{Handle, call};
use crate::{Buffer, CallError, Context, Event, Function, Launch, Libcuda, Stream, staging};

/// Work for one device, done in order. It has two pinned slots, so that the host fills or empties
/// one while the bus moves the other. A buffer must be kept until [`Queue::wait`] has returned.
pub struct Queue<'cuda> {
    cuda: &'cuda Libcuda,
    stream: Stream<'cuda>,
    pinned: *mut u8,
    slot_size: usize,
    /// For each slot, the end of the last copy that used it.
    events: [Event<'cuda>; 2],
    turn: usize,
}

impl<'cuda> Queue<'cuda> {
    /// Pins twice `slot_size` bytes.
    pub fn new(context: &Context<'cuda>, slot_size: usize) -> Result<Self, CallError> {
        let (cuda, mut pinned) = (context.cuda, ptr::null_mut());
        let (stream, events) =
            (Stream::apart(context)?, [Event::new(context)?, Event::new(context)?]);
        // SAFETY: the types are those of cuda.h, and the pointer is to a live one.
        unsafe {
            call!(cuda, cuMemHostAlloc(&mut pinned => *mut *mut u8, 2 * slot_size => usize, 0 => c_uint))
        }?;
        Ok(Self { cuda, stream, pinned, slot_size, events, turn: 0 })
    }

    fn stream(&self) -> Handle {
        self.stream.handle
    }

    fn slot(&self, turn: usize) -> *mut u8 {
        self.pinned.wrapping_add(turn * self.slot_size)
    }

    /// Waits until the device has done with a slot.
    fn wait_for(&self, turn: usize) -> Result<(), CallError> {
        self.events[turn].wait()
    }

    /// Notes that the device is using this turn's slot, and moves on to the other.
    fn pass(&mut self) -> Result<(), CallError> {
        self.turn ^= 1;
        self.stream.mark(&self.events[self.turn ^ 1])
    }

    /// Copies the parts, one after another, to the start of the buffer.
    pub fn upload<'a>(
        &mut self,
        parts: impl IntoIterator<Item = &'a [u8]>,
        to: &Buffer,
    ) -> Result<(), CallError> {
        let (mut parts, mut part, mut sent) = (parts.into_iter().fuse(), &[][..], 0);
        loop {
            self.wait_for(self.turn)?;
            let (slot, mut filled) = (self.slot(self.turn), 0);
            while filled < self.slot_size {
                if part.is_empty() {
                    let Some(next) = parts.next() else { break };
                    part = next;
                }
                let piece;
                (piece, part) = part.split_at(part.len().min(self.slot_size - filled));
                // SAFETY: the piece fits in what is left of the slot, which the device is not using.
                let room = unsafe { slice::from_raw_parts_mut(slot.add(filled), piece.len()) };
                staging::copy(piece, room);
                filled += piece.len();
            }
            if filled == 0 {
                return Ok(());
            }
            assert!(sent + filled <= to.size());
            let address = to.address() + sent as u64;
            // SAFETY: the types are those of cuda.h, and both sides hold `filled` bytes.
            unsafe {
                call!(self.cuda, cuMemcpyHtoDAsync_v2(address => u64, slot => *const u8, filled => usize, self.stream() => Handle))
            }?;
            self.pass()?;
            sent += filled;
            if filled < self.slot_size || sent == to.size() {
                return Ok(());
            }
        }
    }

    /// Fills `to` from the start of the buffer, once the work before is done.
    pub fn download(&mut self, from: &Buffer, to: &mut [u8]) -> Result<(), CallError> {
        assert!(to.len() <= from.size());
        let (mut address, mut arriving) = (from.address(), None);
        for piece in to.chunks_mut(self.slot_size) {
            let (turn, len) = (self.turn, piece.len());
            // SAFETY: the types are those of cuda.h, and both sides hold `len` bytes.
            unsafe {
                call!(self.cuda, cuMemcpyDtoHAsync_v2(self.slot(turn) => *mut u8, address => u64, len => usize, self.stream() => Handle))
            }?;
            self.pass()?;
            address += len as u64;
            self.receive(arriving.replace((turn, piece)))?;
        }
        self.receive(arriving)
    }

    fn receive(&self, arriving: Option<(usize, &mut [u8])>) -> Result<(), CallError> {
        let Some((turn, piece)) = arriving else { return Ok(()) };
        self.wait_for(turn)?;
        // SAFETY: the device has written this many bytes of the slot, and has done with it.
        let arrived = unsafe { slice::from_raw_parts(self.slot(turn), piece.len()) };
        staging::copy(arrived, piece);
        Ok(())
    }

    /// Copies the first `len` bytes of one buffer to another.
    pub fn copy(&self, from: &Buffer, to: &Buffer, len: usize) -> Result<(), CallError> {
        assert!(len <= from.size().min(to.size()));
        // SAFETY: the types are those of cuda.h, and both sides hold `len` bytes.
        unsafe {
            call!(self.cuda, cuMemcpyDtoDAsync_v2(to.address() => u64, from.address() => u64, len => usize, self.stream() => Handle))
        }
    }

    /// Fills a buffer with zeros.
    pub fn clear(&self, buffer: &Buffer) -> Result<(), CallError> {
        self.stream.clear(buffer)
    }

    /// Starts a kernel.
    ///
    /// # Safety
    /// There must be one argument of the right size for each of the kernel's parameters, and the
    /// kernel must write to no memory of the host.
    pub unsafe fn launch(
        &self,
        function: Function,
        launch: Launch,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<(), CallError> {
        // SAFETY: the caller vouches for the arguments.
        unsafe { function.launch(self.stream(), launch, arguments) }
    }

    /// Waits for all the work so far.
    pub fn wait(&self) -> Result<(), CallError> {
        self.stream.wait()
    }
}

impl Drop for Queue<'_> {
    fn drop(&mut self) {
        let _ = self.wait();
        // SAFETY: the type is that of cuda.h, and the memory is not used again.
        let _ = unsafe { call!(self.cuda, cuMemFreeHost(self.pinned => *mut u8)) };
    }
}
