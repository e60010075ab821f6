//! Keeps some of the host's freed arrays for reuse. The system takes longer to clear and map new
//! pages than an operation takes to fill them.

use std::mem::take;

use crate::Result;
use crate::bytes::HostBuffer;
use crate::sync::BriefLock;

/// The allocator reuses smaller buffers well by itself.
const LEAST_SIZE: usize = 32 << 10;
const MAX_BYTES: usize = 128 << 20;
const MAX_BUFFERS: usize = 32;

/// The one that was freed last is last.
static SPARE: BriefLock<Vec<HostBuffer>> = BriefLock::new(Vec::new());

/// A buffer with room for `size` bytes of any value.
pub fn allocate(size: usize) -> Result<HostBuffer> {
    if size >= LEAST_SIZE {
        let mut spare = SPARE.lock();
        let fits = |buffer: &HostBuffer| (size..=size + size / 4).contains(&buffer.as_ref().len());
        if let Some(index) = spare.iter().rposition(fits) {
            return Ok(spare.remove(index));
        }
    }
    HostBuffer::new(size).or_else(|_| {
        release();
        HostBuffer::new(size)
    })
}

pub fn keep(buffer: HostBuffer) {
    // Under a limit on memory, what is kept here would be missed elsewhere.
    if (LEAST_SIZE..=MAX_BYTES / 2).contains(&buffer.as_ref().len())
        && !crate::host_memory::is_limited()
    {
        let (mut spare, mut bytes) = (SPARE.lock(), 0);
        spare.push(buffer);
        let newest = spare.iter().rev().take(MAX_BUFFERS).take_while(|buffer| {
            bytes += buffer.as_ref().len();
            bytes <= MAX_BYTES
        });
        let surplus = spare.len() - newest.count();
        let oldest = Vec::from_iter(spare.drain(..surplus));
        drop((spare, oldest));
    }
}

/// Gives them all back to the system.
pub fn release() {
    let all = take(&mut *SPARE.lock());
    drop(all);
}
