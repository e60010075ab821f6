//! The one stream on which all of a GPU's array work runs, and what that work keeps between calls.

use std::collections::VecDeque;
use std::sync::Mutex;

use cuready_driver::{
    Buffer, CallError, Context, CublasHandle, Cufft, Cusolver, Function, StagingBuffer, Stream,
};
use cuready_expr::ptx::{nest, primitives};
use cuready_expr::{DType, LoopNest};
use cuready_image::Signature;
use rustc_hash::FxHashMap;

use super::slot::Slot;
use crate::command::UserKernel;
use crate::module::Digest;

/// Each kernel and its declaration, under its module and its name.
type UserKernels = FxHashMap<(Digest, String), (UserKernel, &'static Signature)>;

pub struct ArrayStream {
    pub stream: Stream<'static>,
    /// Graphs are recorded on a second stream, so that the first stays usable meanwhile.
    pub recorder: Mutex<Stream<'static>>,
    /// The counters that reductions use to find their last block.
    pub counters: Buffer<'static>,
    pub loop_kernels: Mutex<FxHashMap<LoopNest, Function<'static>>>,
    pub product_kernels: Mutex<FxHashMap<DType, [Function<'static>; 2]>>,
    pub primitive_kernels: Mutex<FxHashMap<primitives::Kernel, Function<'static>>>,
    pub user_kernels: Mutex<UserKernels>,
    /// The first is the likeliest to be free.
    pub staging_buffers: Mutex<VecDeque<StagingBuffer<'static>>>,
    pub cublas: Slot<CublasHandle>,
    pub cufft: Slot<Cufft>,
    pub cusolver: Slot<Cusolver>,
}

impl ArrayStream {
    pub fn open(context: &Context<'static>) -> Result<Self, CallError> {
        let stream = Stream::blocking(context)?;
        let recorder = Mutex::new(Stream::non_blocking(context)?);
        let counters = context.allocate(nest::COUNTERS * size_of::<u32>())?;
        // SAFETY: the buffer is kept with the stream until the process ends, or until the stream
        // has been waited for.
        #[allow(unsafe_code)]
        unsafe { stream.clear(&counters) }?;
        let (
            loop_kernels,
            product_kernels,
            primitive_kernels,
            user_kernels,
            staging_buffers,
            cublas,
            cufft,
            cusolver,
        ) = Default::default();
        Ok(Self {
            stream,
            recorder,
            counters,
            loop_kernels,
            product_kernels,
            primitive_kernels,
            user_kernels,
            staging_buffers,
            cublas,
            cufft,
            cusolver,
        })
    }
}

impl Drop for ArrayStream {
    fn drop(&mut self) {
        let _ = self.stream.wait();
    }
}
