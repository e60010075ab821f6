//! Streams, events and graphs. Each is used and dropped where its context is current.

use std::ffi::{c_int, c_uchar, c_uint};
use std::ptr;

use crate::symbols::{Handle, call};
use crate::{Buffer, CallError, Context, Failure, Function, Launch, Libcuda};

const NON_BLOCKING: c_uint = 1;
const DISABLE_TIMING: c_uint = 2;
const NOT_READY: i32 = 600;
/// Leaves other threads, and cuBLAS on this one, free to call what they like.
const CAPTURE_RELAXED: c_int = 2;

/// Work for one device, done in order.
pub struct Stream<'cuda> {
    pub(crate) cuda: &'cuda Libcuda,
    pub(crate) handle: Handle,
}

/// A point in a stream's work.
pub struct Event<'cuda> {
    cuda: &'cuda Libcuda,
    handle: Handle,
}

/// Recorded work that starts with one call.
pub struct Graph<'cuda> {
    cuda: &'cuda Libcuda,
    handle: Handle,
}

fn is_ready(answer: Result<(), CallError>) -> Result<bool, CallError> {
    match answer {
        Err(error) if error.code() == Some(NOT_READY) => Ok(false),
        answer => answer.map(|()| true),
    }
}

impl<'cuda> Stream<'cuda> {
    fn new(context: &Context<'cuda>, flags: c_uint) -> Result<Self, CallError> {
        let mut handle = Handle::NULL;
        // SAFETY: the types are those of cuda.h, and the pointer is to a live handle.
        unsafe {
            call!(context.cuda, cuStreamCreate(&mut handle => *mut Handle, flags => c_uint))
        }?;
        Ok(Self { cuda: context.cuda, handle })
    }

    /// One that does not wait for other libraries' work on the default stream.
    pub fn apart(context: &Context<'cuda>) -> Result<Self, CallError> {
        Self::new(context, NON_BLOCKING)
    }

    /// One whose work keeps its order with that on the default stream.
    pub fn ordered(context: &Context<'cuda>) -> Result<Self, CallError> {
        Self::new(context, 0)
    }

    /// The handle, as other libraries take it.
    pub fn id(&self) -> usize {
        self.handle.address()
    }

    /// Moves the event to the end of the work so far.
    pub fn mark(&self, event: &Event) -> Result<(), CallError> {
        // SAFETY: the types are those of cuda.h, and both handles are live.
        unsafe { call!(self.cuda, cuEventRecord(event.handle => Handle, self.handle => Handle)) }
    }

    /// Whether it has no work left.
    pub fn is_done(&self) -> Result<bool, CallError> {
        // SAFETY: the type is that of cuda.h, and the stream is live.
        is_ready(unsafe { call!(self.cuda, cuStreamQuery(self.handle => Handle)) })
    }

    /// Waits for all the work so far.
    pub fn wait(&self) -> Result<(), CallError> {
        // SAFETY: the type is that of cuda.h, and the stream is live.
        unsafe { call!(self.cuda, cuStreamSynchronize(self.handle => Handle)) }
    }

    /// Fills a buffer with zeros.
    pub fn clear(&self, buffer: &Buffer) -> Result<(), CallError> {
        // SAFETY: the types are those of cuda.h, and the length is the buffer's.
        unsafe {
            call!(self.cuda, cuMemsetD8Async(buffer.address() => u64, 0 => c_uchar, buffer.size() => usize, self.handle => Handle))
        }
    }

    /// Starts a kernel whose one parameter is these words.
    ///
    /// # Safety
    /// They must be as many as it takes, and it must write to no memory of the host.
    pub unsafe fn launch(
        &self,
        function: Function,
        launch: Launch,
        words: &[u64],
    ) -> Result<(), CallError> {
        // SAFETY: the caller vouches for the argument.
        unsafe { function.launch_with(self.handle, launch, &[words.as_ptr()]) }
    }

    /// Records what `work` starts on this stream, and runs none of it. That needs CUDA 10.1.
    pub fn capture<T>(&self, work: impl FnOnce() -> T) -> Result<(Graph<'cuda>, T), CallError> {
        let (cuda, mut graph, mut handle) = (self.cuda, Handle::NULL, Handle::NULL);
        // SAFETY: the types are those of cuda.h, and the pointers are null or to live handles.
        unsafe {
            call!(cuda, cuStreamBeginCapture_v2(self.handle => Handle, CAPTURE_RELAXED => c_int))?;
            let outcome = work();
            call!(cuda, cuStreamEndCapture(self.handle => Handle, &mut graph => *mut Handle))?;
            let made = match call!(cuda, cuGraphInstantiateWithFlags(&mut handle => *mut Handle, graph => Handle, 0 => u64))
            {
                Err(CallError { failure: Failure::NoSymbol, .. }) => {
                    call!(cuda, cuGraphInstantiate(
                        &mut handle => *mut Handle, graph => Handle,
                        ptr::null_mut() => *mut Handle, ptr::null_mut() => *mut u8, 0 => usize,
                    ))
                }
                made => made,
            };
            let _ = call!(cuda, cuGraphDestroy(graph => Handle));
            made.map(|()| (Graph { cuda, handle }, outcome))
        }
    }

    /// Starts a graph's work.
    pub fn replay(&self, graph: &Graph) -> Result<(), CallError> {
        // SAFETY: the types are those of cuda.h, and both handles are live.
        unsafe { call!(self.cuda, cuGraphLaunch(graph.handle => Handle, self.handle => Handle)) }
    }
}

impl<'cuda> Event<'cuda> {
    /// One that has happened.
    pub fn new(context: &Context<'cuda>) -> Result<Self, CallError> {
        let mut handle = Handle::NULL;
        // SAFETY: the types are those of cuda.h, and the pointer is to a live handle.
        unsafe {
            call!(context.cuda, cuEventCreate(&mut handle => *mut Handle, DISABLE_TIMING => c_uint))
        }?;
        Ok(Self { cuda: context.cuda, handle })
    }

    /// Whether the work before it is done.
    pub fn has_happened(&self) -> Result<bool, CallError> {
        // SAFETY: the type is that of cuda.h, and the event is live.
        is_ready(unsafe { call!(self.cuda, cuEventQuery(self.handle => Handle)) })
    }

    /// Waits for the work before it.
    pub fn wait(&self) -> Result<(), CallError> {
        // SAFETY: the type is that of cuda.h, and the event is live.
        unsafe { call!(self.cuda, cuEventSynchronize(self.handle => Handle)) }
    }

    /// Makes what is started on one stream from now on wait for the work so far on another.
    ///
    /// # Safety
    /// Both must be live streams, or the numbers of default ones.
    pub unsafe fn order(&self, first: usize, then: usize) -> Result<(), CallError> {
        // SAFETY: the types are those of cuda.h, and the caller vouches for the streams.
        unsafe {
            call!(self.cuda, cuEventRecord(self.handle => Handle, Handle::at(first) => Handle))?;
            call!(self.cuda, cuStreamWaitEvent(Handle::at(then) => Handle, self.handle => Handle, 0 => c_uint))
        }
    }
}

macro_rules! destroyed {
    ($($type:ident $function:ident,)*) => {$(
        impl Drop for $type<'_> {
            fn drop(&mut self) {
                // SAFETY: the type is that of cuda.h, and the handle is not used again.
                let _ = unsafe { call!(self.cuda, $function(self.handle => Handle)) };
            }
        }
    )*};
}
destroyed! { Stream cuStreamDestroy_v2, Event cuEventDestroy_v2, Graph cuGraphExecDestroy, }
