//! Sharing memory with other libraries.

#![allow(unsafe_code)]

use std::sync::Arc;

use super::Array;
use super::session::Session;
use crate::error::bail;
use crate::graph::layout::{self, Layout};
use crate::graph::memory::{KeepAlive, Memory};
use crate::graph::node::ArrayNode;
use crate::{DType, Result, Runtime};

/// The handles of CUDA's legacy default stream. It synchronises with our stream by itself.
const DEFAULT_STREAMS: [usize; 2] = [0, 1];

/// The index of the GPU that holds a runtime's arrays, and the handle of their stream. It is `None`
/// on the host.
pub fn location(runtime: &Runtime) -> Result<Option<(usize, usize)>> {
    Ok(Session::open(runtime)?.gpu.map(|device| (device.share.gpu.info.index, device.stream())))
}

/// An array's memory, lent to another library. That library could write to it at any time, so until
/// the loan is dropped, operations that read the memory are computed at once.
pub struct Loan {
    memory: Arc<Memory>,
    /// The address of the array's first value.
    pub address: u64,
}

impl Loan {
    /// Computes the array and everything that reads it. If the borrower names a stream, its later
    /// work there waits for ours. Otherwise the caller must wait for our work.
    ///
    /// # Safety
    /// `stream` must be the handle of a live stream on the array's GPU, or of a default stream.
    pub unsafe fn new(array: &Array, stream: Option<usize>) -> Result<Self> {
        let mut session = Session::open(array.runtime())?;
        let memory = array.evaluate(&mut session)?;
        session.evaluate_readers(&array.node())?;
        if let (Some(gpu), Some(stream)) =
            (session.gpu, stream.filter(|stream| !DEFAULT_STREAMS.contains(stream)))
        {
            // SAFETY: the first is ours, and the caller guarantees the second.
            unsafe { gpu.order(gpu.stream(), stream) }?;
        }
        memory.share(stream.is_some_and(|stream| DEFAULT_STREAMS.contains(&stream)));
        Ok(Self { address: array.address(&memory), memory })
    }

    /// Whether the borrower may write to the memory.
    pub fn is_writable(&self) -> bool {
        self.memory.is_writable
    }

    /// Makes the loan permanent, for a borrower that never says when it has finished.
    pub fn forever(self) {
        self.memory.share(false);
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.memory.unshare();
    }
}

/// A description of another library's array.
pub struct ForeignArray {
    /// The address of the first value.
    pub address: u64,
    /// The type of the values.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// The strides, in values. `None` means contiguous in C's order.
    pub strides: Option<Vec<isize>>,
    /// Whether we may write to the memory.
    pub is_writable: bool,
    /// A stream whose work so far must come before ours.
    pub stream: Option<usize>,
    /// This is dropped when we no longer use the memory.
    pub keep_alive: KeepAlive,
}

impl ForeignArray {
    /// Makes an array that shares the memory.
    ///
    /// # Safety
    /// - The memory must be on the GPU that holds the runtime's arrays, or on the host if they are
    ///   there.
    /// - `address`, `shape` and `strides` must describe initialised values of `dtype` within one
    ///   allocation, which must last until `keep_alive` is dropped.
    /// - The memory must be writable if `is_writable` is set.
    /// - The other library must not access it while one of our operations is writing to it, nor
    ///   write to it while one is reading it.
    /// - `stream` must be the handle of a live stream on that GPU, or of a default stream.
    pub unsafe fn into_array(self, runtime: &Runtime) -> Result<Array> {
        let (mut session, size) = (Session::open(runtime)?, self.dtype.size());
        if layout::checked_len(&self.shape)? == 0 {
            return session.uninitialized(&self.shape, self.dtype);
        }
        let mut layout = Layout::packed(&self.shape);
        layout.strides = self.strides.map_or(layout.strides, Into::into);
        let reach = |(size, stride): (usize, isize)| {
            stride.unsigned_abs().checked_mul(size - 1).filter(|&values| values < 1 << 52)
        };
        if layout.strides.len() != self.shape.len()
            || layout.axes().any(|axis| reach(axis).is_none())
        {
            bail!("the strides {:?} are not valid for the shape {:?}", layout.strides, self.shape);
        }
        // A GPU moves both parts of a complex number at once.
        let alignment = if session.gpu.is_some() { size } else { self.dtype.part().size() };
        if self.address == 0 || !self.address.is_multiple_of(alignment as u64) {
            bail!(
                "the array's address {:#x} is null or not aligned for {}",
                self.address,
                self.dtype
            );
        }
        if let (Some(gpu), Some(stream)) =
            (session.gpu, self.stream.filter(|stream| !DEFAULT_STREAMS.contains(stream)))
        {
            // SAFETY: the caller guarantees the first, and the second is ours.
            unsafe { gpu.order(stream, gpu.stream()) }?;
        }
        let span = layout.span();
        layout.offset = -span.start;
        let start = self.address.wrapping_add_signed((span.start * size as isize) as i64);
        let gpu = session.gpu.map(|device| device.share.gpu);
        // SAFETY: the caller guarantees the values, and these bytes run from the lowest to the
        // highest.
        let mut memory = unsafe { Memory::foreign(start, span.len() * size, self.keep_alive, gpu) };
        memory.is_writable = self.is_writable;
        Ok(Array::from_node(
            runtime,
            ArrayNode::ready(Arc::new(memory), self.dtype, span.len(), 0),
            layout,
        ))
    }
}
