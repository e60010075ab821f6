//! Letting go of the GIL, and taking it back while Python may be exiting.
//!
//! Before 3.14, a daemon thread that wants the GIL during the exit is ended with `pthread_exit`.
//! That unwinds its stack, which Rust's frames do not survive. So it is parked first, as in 3.14.

#![allow(unsafe_code)]

use std::ffi::{c_int, c_void};
use std::{ptr, thread};

use cuready_compute::bindings::ForkGuard;
use pyo3::marker::Ungil;
use pyo3::{Py, PyAny, Python, ffi};

/// Room for a `struct _pthread_cleanup_buffer`.
type Buffer = [usize; 4];

unsafe extern "C" {
    fn _pthread_cleanup_push(
        buffer: *mut Buffer,
        handler: extern "C" fn(*mut c_void),
        argument: *mut c_void,
    );
    fn _pthread_cleanup_pop(buffer: *mut Buffer, execute: c_int);
}

extern "C" fn park_if_exiting(_: *mut c_void) {
    // SAFETY: any thread may ask at any time.
    if unsafe { ffi::Py_IsInitialized() } == 0 {
        loop {
            thread::sleep(std::time::Duration::MAX);
        }
    }
}

/// A thread's cancellation handler. Its buffer is on the heap, because glibc runs a handler once the
/// buffer is not in a frame that remains, and so runs this one before it unwinds any.
struct Handler(*mut Buffer);

impl Handler {
    fn new() -> Self {
        let buffer = Box::into_raw(Box::default());
        // SAFETY: the buffer stays where it is until it is popped.
        unsafe { _pthread_cleanup_push(buffer, park_if_exiting, ptr::null_mut()) };
        Self(buffer)
    }
}

impl Drop for Handler {
    fn drop(&mut self) {
        // SAFETY: this thread pushed the boxed buffer, and is ending.
        unsafe {
            _pthread_cleanup_pop(self.0, 0);
            drop(Box::from_raw(self.0));
        }
    }
}

fn protect() {
    thread_local!(static HANDLER: Handler = Handler::new());
    let _ = HANDLER.try_with(|_| ());
}

pub trait WithoutGil {
    /// Use this instead of `Python::detach`.
    fn without_gil<T: Ungil>(self, work: impl FnOnce() -> T + Ungil) -> T;
}

impl WithoutGil for Python<'_> {
    fn without_gil<T: Ungil>(self, work: impl FnOnce() -> T + Ungil) -> T {
        protect();
        self.detach(work)
    }
}

/// Use this instead of `Python::attach`. It gives `None` once Python is exiting.
pub fn with_gil<T>(work: impl FnOnce(Python) -> T) -> Option<T> {
    protect();
    Python::try_attach(work)
}

/// Keeps an object alive for the runtime, which may let go of it without the GIL.
pub struct KeptAlive(Option<Py<PyAny>>);

impl KeptAlive {
    pub fn new(object: Py<PyAny>) -> Self {
        Self(Some(object))
    }
}

/// Without the GIL, PyO3 queues the object under a lock that every later call into this module
/// takes. A child forked at that moment would hang.
impl Drop for KeptAlive {
    fn drop(&mut self) {
        let _fork = ForkGuard::take();
        self.0 = None;
    }
}
