//! A little pinned memory, for copies that are too small to be worth a wait of their own.

use std::ffi::c_uint;
use std::ptr;

use crate::symbols::{Handle, call};
use crate::{Buffer, CallError, Context, Event, Stream};

/// Holds one copy's bytes at a time. It is never freed.
pub struct Mailbox<'cuda> {
    pinned: usize,
    /// The end of the last copy.
    event: Event<'cuda>,
}

impl<'cuda> Mailbox<'cuda> {
    /// The most bytes in a copy.
    pub const SIZE: usize = 256 << 10;

    /// Pins its memory.
    pub fn new(context: &Context<'cuda>) -> Result<Self, CallError> {
        let (event, mut pinned) = (Event::new(context)?, Handle::NULL);
        // SAFETY: the types are those of cuda.h, and the pointer is to a live one.
        unsafe {
            call!(context.cuda, cuMemHostAlloc(&mut pinned => *mut Handle, Self::SIZE => usize, 0 => c_uint))
        }?;
        Ok(Self { pinned: pinned.address(), event })
    }

    fn bytes(&self) -> *mut u8 {
        ptr::with_exposed_provenance_mut(self.pinned)
    }

    /// When its last copy ends.
    pub fn event(&self) -> &Event<'cuda> {
        &self.event
    }

    /// Starts to copy the bytes to the buffer, once its last copy has ended.
    pub fn send(&mut self, bytes: &[u8], to: &Buffer, stream: &Stream) -> Result<(), CallError> {
        assert!(bytes.len() <= Self::SIZE.min(to.size()));
        self.event.wait()?;
        // SAFETY: the types are those of cuda.h, the bytes fit, and the device has done with the memory.
        unsafe {
            self.bytes().copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
            call!(stream.cuda, cuMemcpyHtoDAsync_v2(
                to.address() => u64, self.bytes() => *const u8, bytes.len() => usize, stream.handle => Handle,
            ))
        }?;
        stream.mark(&self.event)
    }

    /// Starts to copy the buffer here. Its earlier copies must be on the same stream.
    pub fn request(&mut self, from: &Buffer, stream: &Stream) -> Result<(), CallError> {
        assert!(from.size() <= Self::SIZE);
        // SAFETY: the types are those of cuda.h, and both sides hold that many bytes.
        unsafe {
            call!(stream.cuda, cuMemcpyDtoHAsync_v2(
                self.bytes() => *mut u8, from.address() => u64, from.size() => usize, stream.handle => Handle,
            ))
        }?;
        stream.mark(&self.event)
    }

    /// Waits for what was requested.
    pub fn receive(&self, to: &mut [u8]) -> Result<(), CallError> {
        assert!(to.len() <= Self::SIZE);
        self.event.wait()?;
        // SAFETY: the memory holds that many bytes, and the device has done with it.
        unsafe { self.bytes().copy_to_nonoverlapping(to.as_mut_ptr(), to.len()) };
        Ok(())
    }
}
