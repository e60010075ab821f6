//! Sharing memory with other libraries.

#![allow(unsafe_code)]

use std::sync::Arc;

use super::Array;
use super::layout::{self, Layout};
use super::memory::{Keeper, Memory};
use super::node::Node;
use super::session::Session;
use crate::error::refuse;
use crate::{DType, Result, Runtime};

/// The numbers of CUDA's legacy default stream, which keeps its order with ours by itself.
const DEFAULT_STREAMS: [usize; 2] = [0, 1];

/// The index of the GPU that has a runtime's arrays, and their stream there.
pub fn location(runtime: &Runtime) -> Result<Option<(usize, usize)>> {
    Ok(Session::open(runtime)?.gpu.map(|it| (it.share.gpu.index, it.stream())))
}

/// An array's memory while another library has it. Until this is dropped, whatever reads that
/// memory is computed at once.
pub struct Loan {
    memory: Arc<Memory>,
    /// That of the array's first value.
    pub address: u64,
}

impl Loan {
    /// Computes all that is pending on the array. Later work on the borrower's stream will come
    /// after ours; without one, the caller must see to that.
    ///
    /// # Safety
    /// The stream must be a live one on the array's GPU.
    pub unsafe fn new(array: &Array, stream: Option<usize>) -> Result<Self> {
        let mut session = Session::open(array.runtime())?;
        let memory = array.settle(&mut session)?;
        session.evaluate_readers(&array.node())?;
        if let (Some(gpu), Some(stream)) =
            (session.gpu, stream.filter(|it| !DEFAULT_STREAMS.contains(it)))
        {
            // SAFETY: the first is ours, and the caller vouches for the second.
            unsafe { gpu.order(gpu.stream(), stream) }?;
        }
        memory.share(stream.is_some_and(|it| DEFAULT_STREAMS.contains(&it)));
        Ok(Self { address: array.address(&memory), memory })
    }

    /// Whether the borrower may write to it.
    pub fn is_writable(&self) -> bool {
        self.memory.is_writable
    }

    /// Keeps the memory shared for as long as any array has it, for a borrower that never says when
    /// it is done.
    pub fn forever(self) {
        self.memory.share(false);
    }
}

impl Drop for Loan {
    fn drop(&mut self) {
        self.memory.unshare();
    }
}

/// Another library's array.
pub struct Foreign {
    /// That of its first value.
    pub address: u64,
    /// The type of its values.
    pub dtype: DType,
    /// The size of each axis.
    pub shape: Vec<usize>,
    /// In values. `None` is C's order.
    pub strides: Option<Vec<isize>>,
    /// Whether we may write to it.
    pub is_writable: bool,
    /// A stream whose work so far must come before ours.
    pub stream: Option<usize>,
    /// Is dropped when we are done with it.
    pub keeper: Keeper,
}

impl Foreign {
    /// An array over the same memory.
    ///
    /// # Safety
    /// All must be as it says, and where the runtime's arrays are.
    pub unsafe fn into_array(self, runtime: &Runtime) -> Result<Array> {
        let (mut session, size) = (Session::open(runtime)?, self.dtype.size());
        if layout::checked(&self.shape)? == 0 {
            return session.uninitialized(&self.shape, self.dtype);
        }
        let mut layout = Layout::packed(&self.shape);
        layout.strides = self.strides.map_or(layout.strides, Into::into);
        let reach = |(size, stride): (usize, isize)| {
            stride.unsigned_abs().checked_mul(size - 1).filter(|&it| it < 1 << 52)
        };
        if layout.strides.len() != self.shape.len() || layout.axes().any(|it| reach(it).is_none()) {
            refuse!("the strides {:?} do not suit the shape {:?}", layout.strides, self.shape);
        }
        if self.address == 0 || !self.address.is_multiple_of(size as u64) {
            refuse!("{:#x} is no address for values of {}", self.address, self.dtype);
        }
        if let (Some(gpu), Some(stream)) =
            (session.gpu, self.stream.filter(|it| !DEFAULT_STREAMS.contains(it)))
        {
            // SAFETY: the caller vouches for the first, and the second is ours.
            unsafe { gpu.order(stream, gpu.stream()) }?;
        }
        let span = layout.span();
        layout.offset = -span.start;
        let start = self.address.wrapping_add_signed((span.start * size as isize) as i64);
        let mut memory = Memory::foreign(
            start,
            span.len() * size,
            self.keeper,
            session.gpu.map(|it| it.share.gpu),
        );
        memory.is_writable = self.is_writable;
        Ok(Array::of(runtime, Node::ready(Arc::new(memory), self.dtype, span.len(), 0), layout))
    }
}
