//! A device's primary context.

use std::ffi::{c_int, c_uint};
use std::marker::PhantomData;

use crate::symbols::{Handle, call};
use crate::{CallError, Device, Failure, Libcuda};

/// A device's primary context, current on the thread that opened it.
///
/// It stays retained until the process ends, as under the CUDA runtime: other libraries in the
/// process share it, and the driver frees it faster at exit than on request.
pub struct Context<'cuda> {
    pub(crate) cuda: &'cuda Libcuda,
    handle: Handle,
    one_thread: PhantomData<*const ()>,
}

/// A context that need not be current here.
#[derive(Clone, Copy)]
pub struct SharedContext<'cuda> {
    cuda: &'cuda Libcuda,
    handle: Handle,
}

impl<'cuda> Context<'cuda> {
    /// Opens the context and makes it current on this thread.
    pub fn open(device: Device<'cuda>) -> Result<Self, CallError> {
        let cuda = device.cuda;
        let mut handle = Handle::NULL;
        // SAFETY: the types are those of cuda.h, and the handle passed on is the driver's own.
        unsafe {
            match call!(cuda, cuDevicePrimaryCtxRetain(&mut handle => *mut Handle, device.handle => c_int))
            {
                // Primary contexts came with CUDA 7.0.
                Err(CallError { failure: Failure::NoSymbol, .. }) => {
                    call!(cuda, cuCtxCreate_v2(&mut handle => *mut Handle, 0 => c_uint, device.handle => c_int))
                }
                retained => retained.and_then(|()| call!(cuda, cuCtxSetCurrent(handle => Handle))),
            }
        }?;
        Ok(Self { cuda, handle, one_thread: PhantomData })
    }

    /// The device's free memory in bytes, with this context's share taken.
    pub fn free_memory(&self) -> Result<u64, CallError> {
        let (mut free, mut total) = (0, 0);
        // SAFETY: the types are those of cuda.h, and the pointers are to live integers.
        unsafe {
            call!(self.cuda, cuMemGetInfo_v2(&mut free => *mut usize, &mut total => *mut usize))
        }?;
        Ok(free as u64)
    }

    /// Waits for all the work in it, other libraries' too.
    pub fn wait(&self) -> Result<(), CallError> {
        // SAFETY: the function takes nothing.
        unsafe { call!(self.cuda, cuCtxSynchronize()) }
    }

    /// What other threads need to make it current.
    pub fn shared(&self) -> SharedContext<'cuda> {
        SharedContext { cuda: self.cuda, handle: self.handle }
    }
}

impl<'cuda> SharedContext<'cuda> {
    /// Makes it current for a while, and then restores whichever another library had chosen.
    pub fn visit<T>(self, work: impl FnOnce(&Context<'cuda>) -> T) -> Result<T, CallError> {
        struct Visit<'cuda>(Context<'cuda>);
        impl Drop for Visit<'_> {
            fn drop(&mut self) {
                let mut left = Handle::NULL;
                // SAFETY: the type is that of cuda.h, and the pointer is to a live handle.
                let _ = unsafe { call!(self.0.cuda, cuCtxPopCurrent_v2(&mut left => *mut Handle)) };
            }
        }
        // SAFETY: the type is that of cuda.h, and the context is never released.
        unsafe { call!(self.cuda, cuCtxPushCurrent_v2(self.handle => Handle)) }?;
        Ok(work(
            &Visit(Context { cuda: self.cuda, handle: self.handle, one_thread: PhantomData }).0,
        ))
    }

    /// Makes it current on this thread too. In exclusive-thread mode that fails with 216.
    pub fn enter(self) -> Result<Context<'cuda>, CallError> {
        // SAFETY: the type is that of cuda.h, and the context is never released.
        unsafe { call!(self.cuda, cuCtxSetCurrent(self.handle => Handle)) }?;
        Ok(Context { cuda: self.cuda, handle: self.handle, one_thread: PhantomData })
    }
}
