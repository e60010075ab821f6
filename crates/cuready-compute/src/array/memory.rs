//! The bytes of arrays, known by their address on either back end.

use std::sync::atomic::{AtomicUsize, Ordering};

use crate::Result;
use crate::bytes::HostBuffer;
use crate::cuda::{Block, Gpu};

/// What keeps another library's memory alive.
pub type Keeper = Box<dyn Send + Sync>;

pub struct Memory {
    pub address: u64,
    pub size: usize,
    pub is_writable: bool,
    /// How many other libraries have it.
    sharers: AtomicUsize,
    owner: Owner,
}

enum Owner {
    Host(#[expect(dead_code)] HostBuffer),
    Device(Block),
    Foreign(Option<Keeper>, Option<&'static Gpu>),
}

impl Memory {
    fn new(address: u64, size: usize, owner: Owner) -> Self {
        Self { address, size, is_writable: true, sharers: AtomicUsize::new(0), owner }
    }

    pub fn on_host(size: usize) -> Result<Self> {
        let mut buffer = HostBuffer::new(size)?;
        Ok(Self::new(
            buffer.as_mut().as_mut_ptr().expose_provenance() as u64,
            size,
            Owner::Host(buffer),
        ))
    }

    pub fn on_device(block: Block, size: usize) -> Self {
        Self::new(block.address, size, Owner::Device(block))
    }

    pub fn foreign(address: u64, size: usize, keeper: Keeper, gpu: Option<&'static Gpu>) -> Self {
        let memory = Self::new(address, size, Owner::Foreign(Some(keeper), gpu));
        memory.share(true);
        memory
    }

    pub fn is_shared(&self) -> bool {
        self.sharers.load(Ordering::Relaxed) > 0
    }

    /// Work on the default stream keeps its order with ours, and work on another does not.
    pub fn share(&self, is_on_default_stream: bool) {
        self.sharers.fetch_add(1, Ordering::Relaxed);
        if let (Owner::Device(block), false) = (&self.owner, is_on_default_stream) {
            block.has_left_stream.store(true, Ordering::Relaxed);
        }
    }

    pub fn unshare(&self) {
        self.sharers.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Its library would reuse it while our kernels may still be reading it.
impl Drop for Memory {
    fn drop(&mut self) {
        if let Owner::Foreign(keeper, Some(gpu)) = &mut self.owner {
            gpu.dispose_after_arrays(keeper.take());
        }
    }
}
