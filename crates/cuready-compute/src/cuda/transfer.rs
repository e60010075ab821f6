//! Copies between the host and arrays. A small one takes its place on the arrays' stream, and a
//! large one waits for that stream and is then shared among the lanes.

#![allow(unsafe_code)]

use std::sync::atomic::Ordering;

use cuready_driver::{Buffer, CallError, Mailbox, Queue};
use rayon::prelude::*;

use super::Visitor;
use crate::Result;
use crate::sync::locked;

/// With this many copies under way, the next waits for the first.
const MAX_SENDING: usize = 16;
/// What a lane takes at a time, and how many of those go between two looks for Ctrl-C.
const PIECE: usize = 8 << 20;
const ROUND: usize = 128;

impl Visitor<'_> {
    fn with_mailbox(self, work: impl FnOnce(&mut Mailbox<'static>) -> Result<bool>) -> Result<()> {
        let mut mailbox = self.gpu.call(self.runtime, |context| {
            let mut known = locked(&self.station.mailboxes);
            let is_full = known.len() >= MAX_SENDING;
            let is_free = known.front().map_or(Ok(false), |it| it.event().has_happened())?;
            match (is_free || is_full).then(|| known.pop_front()).flatten() {
                Some(mailbox) => Ok(mailbox),
                None => Mailbox::new(context)
                    .inspect(|_| _ = self.gpu.pinned.fetch_add(Mailbox::SIZE, Ordering::Relaxed)),
            }
        })?;
        let is_free = work(&mut mailbox);
        let mut known = locked(&self.station.mailboxes);
        if matches!(is_free, Ok(true)) {
            known.push_front(mailbox)
        } else {
            known.push_back(mailbox)
        }
        is_free.map(drop)
    }

    /// # Safety
    /// The device must have each piece's bytes at its address.
    unsafe fn on_lanes<T: Send>(
        self,
        mut pieces: impl Iterator<Item = (u64, usize, T)>,
        copy: impl Fn(&mut Queue<'static>, &Buffer<'static>, T) -> Result<(), CallError> + Sync,
    ) -> Result<()> {
        self.wait()?;
        let one = |(address, len, piece)| {
            self.share.on_lane(self.runtime, |context, queue| {
                // SAFETY: the caller vouches for the bytes, and the copy ends here.
                let buffer = unsafe { context.borrow(address, len) };
                self.check(copy(queue, &buffer, piece).and_then(|()| queue.wait()))
            })
        };
        loop {
            let round: Vec<_> = pieces.by_ref().take(ROUND).collect();
            if round.is_empty() {
                return Ok(());
            }
            self.gpu.threads.install(|| round.into_par_iter().with_max_len(1).try_for_each(one))?;
            self.runtime.poll()?;
        }
    }

    /// # Safety
    /// An array must have room for the bytes at that address.
    pub unsafe fn upload(self, bytes: &[u8], address: u64) -> Result<()> {
        if bytes.len() > Mailbox::SIZE {
            let pieces = bytes
                .chunks(PIECE)
                .zip((address..).step_by(PIECE))
                .map(|(it, at)| (at, it.len(), it));
            // SAFETY: the caller vouches for the room.
            return unsafe { self.on_lanes(pieces, |queue, to, piece| queue.upload([piece], to)) };
        }
        self.with_mailbox(|mailbox| {
            self.wait_for(mailbox.event())?;
            self.gpu.call(self.runtime, |context| {
                // SAFETY: the caller vouches for the room, which is reused only in the stream's order.
                let to = unsafe { context.borrow(address, bytes.len()) };
                mailbox.send(bytes, &to, &self.station.stream).map(|()| false)
            })
        })
    }

    /// # Safety
    /// An array must have as many bytes at that address.
    pub unsafe fn download(self, address: u64, bytes: &mut [u8]) -> Result<()> {
        if bytes.len() > Mailbox::SIZE {
            let pieces = bytes
                .chunks_mut(PIECE)
                .zip((address..).step_by(PIECE))
                .map(|(it, at)| (at, it.len(), it));
            // SAFETY: the caller vouches for the bytes.
            return unsafe {
                self.on_lanes(pieces, |queue, from, piece| queue.download(from, piece))
            };
        }
        self.with_mailbox(|mailbox| {
            self.gpu.call(self.runtime, |context| {
                // SAFETY: the caller vouches for the bytes, which are reused only in the stream's order.
                let from = unsafe { context.borrow(address, bytes.len()) };
                mailbox.request(&from, &self.station.stream)
            })?;
            self.wait_for(mailbox.event())?;
            self.gpu.call(self.runtime, |_| mailbox.receive(bytes).map(|()| true))
        })
    }
}
