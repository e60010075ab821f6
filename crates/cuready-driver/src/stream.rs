//! Streams, events and graphs. Use and drop each on a thread where its context is current.

use std::ffi::{c_int, c_uchar, c_uint};
use std::mem::ManuallyDrop;
use std::ptr;

use crate::symbols::{Handle, call};
use crate::{Buffer, CallError, Context, Failure, Function, Launch, Libcuda};

const NON_BLOCKING: c_uint = 1;
const DISABLE_TIMING: c_uint = 2;
const NOT_READY: i32 = 600;
/// The capture mode that forbids no call, either to other threads or to cuBLAS on this one.
const CAPTURE_RELAXED: c_int = 2;

/// A queue of work for one device, which is done in order.
pub struct Stream<'cuda> {
    pub(crate) cuda: &'cuda Libcuda,
    pub(crate) handle: Handle,
}

/// A point in a stream's work.
pub struct Event<'cuda> {
    cuda: &'cuda Libcuda,
    pub(crate) handle: Handle,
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

    /// Creates a stream that does not synchronise with the default stream.
    pub fn non_blocking(context: &Context<'cuda>) -> Result<Self, CallError> {
        Self::new(context, NON_BLOCKING)
    }

    /// Creates a stream that synchronises with the default stream, so that its work stays in order
    /// with what other libraries enqueue there.
    pub fn blocking(context: &Context<'cuda>) -> Result<Self, CallError> {
        Self::new(context, 0)
    }

    /// The `CUstream` as a number, which is how other libraries take it.
    pub fn id(&self) -> usize {
        self.handle.address()
    }

    /// Makes the event complete when the work that is enqueued so far has been done.
    pub fn record(&self, event: &Event) -> Result<(), CallError> {
        // SAFETY: the types are those of cuda.h, and both handles are live.
        unsafe { call!(self.cuda, cuEventRecord(event.handle => Handle, self.handle => Handle)) }
    }

    /// Whether all the enqueued work has been done.
    pub fn is_done(&self) -> Result<bool, CallError> {
        // SAFETY: the type is that of cuda.h, and the stream is live.
        is_ready(unsafe { call!(self.cuda, cuStreamQuery(self.handle => Handle)) })
    }

    /// Waits for all the work so far.
    pub fn wait(&self) -> Result<(), CallError> {
        // SAFETY: the type is that of cuda.h, and the stream is live.
        unsafe { call!(self.cuda, cuStreamSynchronize(self.handle => Handle)) }
    }

    /// Enqueues filling a buffer with zeros.
    ///
    /// # Safety
    /// The buffer must stay allocated until the stream has done the work.
    pub unsafe fn clear(&self, buffer: &Buffer) -> Result<(), CallError> {
        // SAFETY: the types are those of cuda.h, and the length is the buffer's.
        unsafe {
            call!(self.cuda, cuMemsetD8Async(buffer.address() => u64, 0 => c_uchar, buffer.size() => usize, self.handle => Handle))
        }
    }

    /// Enqueues a kernel whose only parameter is an array of 64-bit words.
    ///
    /// # Safety
    /// - There must be as many words as the kernel declares.
    /// - The kernel must write to no memory of the host.
    /// - The device memory that it uses must stay allocated until the stream has done the work.
    pub unsafe fn launch(
        &self,
        function: Function,
        launch: Launch,
        words: &[u64],
    ) -> Result<(), CallError> {
        // SAFETY: the caller guarantees the argument.
        unsafe { function.launch_with(self.handle, launch, &[words.as_ptr()]) }
    }

    /// Enqueues a kernel, given the words from which each of its arguments starts. With
    /// `is_cooperative`, all its blocks run at once or the launch fails.
    ///
    /// # Safety
    /// - There must be one argument for each parameter, with at least as many bytes as that has.
    /// - The other conditions of [`Stream::launch`] apply.
    pub unsafe fn launch_with<'a>(
        &self,
        function: Function,
        (launch, is_cooperative): (Launch, bool),
        arguments: impl Iterator<Item = &'a [u64]>,
    ) -> Result<(), CallError> {
        let pointers: Vec<_> = arguments.map(<[u64]>::as_ptr).collect();
        // SAFETY: the caller guarantees the arguments.
        unsafe {
            match is_cooperative {
                true => function.launch_cooperatively(self.handle, launch, &pointers),
                false => function.launch_with(self.handle, launch, &pointers),
            }
        }
    }

    /// Records what `work` enqueues on this stream as a graph, and runs none of it. This needs CUDA
    /// 10.1. The capture ends even if `work` panics.
    pub fn capture<T>(&self, work: impl FnOnce() -> T) -> Result<(Graph<'cuda>, T), CallError> {
        let (cuda, mut handle) = (self.cuda, Handle::NULL);
        let capture = Capture::begin(self)?;
        let outcome = work();
        let graph = capture.end()?;
        // SAFETY: the types are those of cuda.h, and the pointers are null or to live handles.
        unsafe {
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

    /// Enqueues a graph's work.
    ///
    /// # Safety
    /// The memory and the modules that the recorded work uses must still exist, and must remain
    /// until the stream has done the work.
    pub unsafe fn replay(&self, graph: &Graph) -> Result<(), CallError> {
        // SAFETY: the types are those of cuda.h, and both handles are live.
        unsafe { call!(self.cuda, cuGraphLaunch(graph.handle => Handle, self.handle => Handle)) }
    }
}

/// A capture in progress. Dropping it ends the capture and discards what was recorded, since a
/// stream that is left capturing refuses every later capture and wait.
struct Capture<'a>(&'a Stream<'a>);

impl<'a> Capture<'a> {
    fn begin(stream: &'a Stream<'a>) -> Result<Self, CallError> {
        // SAFETY: the types are those of cuda.h, and the stream is live.
        unsafe {
            call!(stream.cuda, cuStreamBeginCapture_v2(stream.handle => Handle, CAPTURE_RELAXED => c_int))
        }?;
        Ok(Self(stream))
    }

    /// Returns the recorded `CUgraph`, which the caller must destroy.
    fn end(self) -> Result<Handle, CallError> {
        ManuallyDrop::new(self).stop()
    }

    fn stop(&self) -> Result<Handle, CallError> {
        let (Self(stream), mut graph) = (self, Handle::NULL);
        // SAFETY: the types are those of cuda.h, and the pointer is to a live handle.
        unsafe {
            call!(stream.cuda, cuStreamEndCapture(stream.handle => Handle, &mut graph => *mut Handle))
        }?;
        Ok(graph)
    }
}

impl Drop for Capture<'_> {
    fn drop(&mut self) {
        if let Ok(graph) = self.stop() {
            // SAFETY: the type is that of cuda.h, and the graph is not used again.
            let _ = unsafe { call!(self.0.cuda, cuGraphDestroy(graph => Handle)) };
        }
    }
}

impl<'cuda> Event<'cuda> {
    /// Creates an event, which counts as complete until it is first recorded.
    pub fn new(context: &Context<'cuda>) -> Result<Self, CallError> {
        Self::with_flags(context, DISABLE_TIMING)
    }

    /// Creates an event that notes when it completes.
    pub(crate) fn timed(context: &Context<'cuda>) -> Result<Self, CallError> {
        Self::with_flags(context, 0)
    }

    fn with_flags(context: &Context<'cuda>, flags: c_uint) -> Result<Self, CallError> {
        let mut handle = Handle::NULL;
        // SAFETY: the types are those of cuda.h, and the pointer is to a live handle.
        unsafe { call!(context.cuda, cuEventCreate(&mut handle => *mut Handle, flags => c_uint)) }?;
        Ok(Self { cuda: context.cuda, handle })
    }

    /// The time between two timed events that are complete.
    pub(crate) fn seconds_since(&self, start: &Self) -> Result<f64, CallError> {
        let mut milliseconds = 0.0;
        // SAFETY: the types are those of cuda.h, and both events are live.
        unsafe {
            call!(self.cuda, cuEventElapsedTime(&mut milliseconds => *mut f32, start.handle => Handle, self.handle => Handle))
        }?;
        Ok(f64::from(milliseconds) / 1000.0)
    }

    /// Whether the work that was enqueued before the event has been done.
    pub fn is_complete(&self) -> Result<bool, CallError> {
        // SAFETY: the type is that of cuda.h, and the event is live.
        is_ready(unsafe { call!(self.cuda, cuEventQuery(self.handle => Handle)) })
    }

    /// Waits for the work that was enqueued before the event.
    pub fn wait(&self) -> Result<(), CallError> {
        // SAFETY: the type is that of cuda.h, and the event is live.
        unsafe { call!(self.cuda, cuEventSynchronize(self.handle => Handle)) }
    }

    /// Makes all later work on the stream `then` wait for the work so far on the stream `first`.
    ///
    /// # Safety
    /// Each must be the handle of a live stream in this context, or the number of a default stream.
    pub unsafe fn order(&self, first: usize, then: usize) -> Result<(), CallError> {
        // SAFETY: the types are those of cuda.h, and the caller guarantees the streams.
        unsafe {
            call!(self.cuda, cuEventRecord(self.handle => Handle, Handle::at(first) => Handle))?;
            call!(self.cuda, cuStreamWaitEvent(Handle::at(then) => Handle, self.handle => Handle, 0 => c_uint))
        }
    }
}

macro_rules! destroy_on_drop {
    ($($type:ident $function:ident,)*) => {$(
        impl Drop for $type<'_> {
            fn drop(&mut self) {
                // SAFETY: the type is that of cuda.h, and the handle is not used again.
                let _ = unsafe { call!(self.cuda, $function(self.handle => Handle)) };
            }
        }
    )*};
}
destroy_on_drop! { Stream cuStreamDestroy_v2, Event cuEventDestroy_v2, Graph cuGraphExecDestroy, }
