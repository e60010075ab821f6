//! The memory of arrays, which is known by its address on both back ends.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::layout::Layout;
use super::spare;
use crate::bytes::HostBuffer;
use crate::cuda::{Block, Gpu};
use crate::{DType, Result};

/// An object that keeps another library's memory allocated until it is dropped.
pub type KeepAlive = Box<dyn Send + Sync>;

pub struct Memory {
    address: u64,
    size: usize,
    pub is_writable: bool,
    /// How many other libraries share the memory.
    sharers: AtomicUsize,
    owner: MemoryOwner,
}

enum MemoryOwner {
    Host(Option<HostBuffer>),
    Device(Block),
    Foreign(Option<KeepAlive>, Option<&'static Gpu>),
}

impl Memory {
    fn new(address: u64, size: usize, owner: MemoryOwner) -> Self {
        Self { address, size, is_writable: true, sharers: AtomicUsize::new(0), owner }
    }

    pub fn on_host(size: usize) -> Result<Self> {
        let mut buffer = spare::allocate(size)?;
        Ok(Self::new(
            buffer.as_mut().as_mut_ptr().expose_provenance() as u64,
            size,
            MemoryOwner::Host(Some(buffer)),
        ))
    }

    pub fn on_device(block: Block, size: usize) -> Self {
        assert!(size <= block.len());
        Self::new(block.address, size, MemoryOwner::Device(block))
    }

    /// # Safety
    /// The `size` bytes at `address` must be on `gpu`, or on the host without one, and must stay
    /// allocated until `keep_alive` is dropped.
    #[allow(unsafe_code)]
    pub unsafe fn foreign(
        address: u64,
        size: usize,
        keep_alive: KeepAlive,
        gpu: Option<&'static Gpu>,
    ) -> Self {
        let memory = Self::new(address, size, MemoryOwner::Foreign(Some(keep_alive), gpu));
        memory.share(true);
        memory
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// The address of position 0, for values of this type at this layout.
    ///
    /// # Panics
    /// If the layout reaches outside the memory. Every address that a kernel is given goes through
    /// this check, so a mistake in a view's strides cannot become a stray read or write.
    pub fn checked_base(&self, layout: &Layout, dtype: DType) -> u64 {
        let span = layout.span();
        assert!(
            span.start >= 0 && span.end.unsigned_abs() <= self.size / dtype.size(),
            "a view reaches outside its array's memory"
        );
        self.address
    }

    pub fn is_shared(&self) -> bool {
        self.sharers.load(Ordering::Relaxed) > 0
    }

    /// Counts one more sharer. Work on the default stream stays in order with ours, but work on any
    /// other does not, so the block must then not be reused without a wait.
    pub fn share(&self, is_on_default_stream: bool) {
        self.sharers.fetch_add(1, Ordering::Relaxed);
        if let (MemoryOwner::Device(block), false) = (&self.owner, is_on_default_stream) {
            block.is_on_other_stream.store(true, Ordering::Relaxed);
        }
    }

    pub fn unshare(&self) {
        self.sharers.fetch_sub(1, Ordering::Relaxed);
    }
}

/// Another library's GPU memory is released only after our enqueued work, because that library
/// could reuse it while our kernels are still reading it.
impl Drop for Memory {
    fn drop(&mut self) {
        match &mut self.owner {
            MemoryOwner::Foreign(keep_alive, Some(gpu)) => {
                gpu.dispose_after_arrays(keep_alive.take())
            }
            MemoryOwner::Host(buffer) => buffer.take().into_iter().for_each(spare::keep),
            MemoryOwner::Foreign(_, None) | MemoryOwner::Device(_) => {}
        }
    }
}
