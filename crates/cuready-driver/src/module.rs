//! Compiling, loading and launching GPU code.

use std::ffi::{c_char, c_int, c_uint, c_void};
use std::{ptr, slice};

use crate::symbols::{Handle, c_text, call};
use crate::{CallError, Context, Libcuda};

const JIT_INPUT_PTX: c_int = 1;
const JIT_ERROR_LOG: [c_int; 2] = [5, 6];
const MAX_THREADS: c_int = 0;
const MAX_DYNAMIC_SHARED: c_int = 8;
/// A kernel must opt in before it can have more dynamic shared memory than this.
const DEFAULT_SHARED_LIMIT: u32 = 48 << 10;

/// GPU code that is loaded in a context. Dropping it unloads it.
pub struct LoadedModule<'cuda> {
    cuda: &'cuda Libcuda,
    handle: Handle,
}

/// A kernel in a loaded module.
#[derive(Clone, Copy)]
pub struct Function<'module> {
    cuda: &'module Libcuda,
    handle: Handle,
}

/// Why the driver could not compile or load some GPU code.
#[derive(Debug)]
pub struct LoadError {
    /// The call that failed.
    pub error: CallError,
    /// The compiler's error log, which is empty if it did not run.
    pub log: String,
}

/// The grid, block and shared memory sizes of a kernel launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Launch {
    /// The number of blocks along x, y and z.
    pub grid: [u32; 3],
    /// The number of threads in each block along x, y and z.
    pub block: [u32; 3],
    /// The bytes of dynamic shared memory for each block.
    pub shared: u32,
}

impl Launch {
    /// A one-dimensional launch of `grid` blocks, each with `block` threads.
    pub fn new(grid: u32, block: u32) -> Self {
        Self { grid: [grid, 1, 1], block: [block, 1, 1], shared: 0 }
    }
}

/// The bytes and a NUL, aligned as the driver expects of an ELF file or an argument.
pub(crate) fn nul_terminated_words(bytes: &[u8]) -> Vec<u64> {
    let mut words = vec![0; bytes.len() / 8 + 1];
    bytemuck::cast_slice_mut(&mut words)[..bytes.len()].copy_from_slice(bytes);
    words
}

impl<'cuda> Context<'cuda> {
    /// Loads PTX, a cubin or a fatbin.
    ///
    /// # Safety
    /// The driver is given no length, and reads as far as the image's own headers say. So `image`
    /// must be one of these:
    /// - PTX text, to which a NUL is added here;
    /// - a cubin or a fatbin whose headers describe no bytes beyond its end.
    pub unsafe fn load(&self, image: &[u8]) -> Result<LoadedModule<'cuda>, CallError> {
        let (mut handle, image) = (Handle::NULL, nul_terminated_words(image));
        // SAFETY: the types are those of cuda.h. The driver reads PTX up to its NUL, and the caller
        // guarantees that any other image is complete.
        unsafe {
            call!(self.cuda, cuModuleLoadData(&mut handle => *mut Handle, image.as_ptr() => *const u64))
        }?;
        Ok(LoadedModule { cuda: self.cuda, handle })
    }

    /// Compiles PTX to a cubin for this context's GPU.
    pub fn compile(&self, ptx: &[u8]) -> Result<Vec<u8>, LoadError> {
        let (cuda, text, mut log) = (self.cuda, nul_terminated_words(ptx), vec![0u8; 16 << 10]);
        let mut options = JIT_ERROR_LOG;
        let mut values = [log.as_mut_ptr(), ptr::without_provenance_mut(log.len() - 1)];
        let (mut link, mut cubin, mut len) = (Handle::NULL, ptr::null(), 0);
        // SAFETY: the types are those of cuda.h. The options and the log outlive the link, and its
        // cubin is copied before it is destroyed.
        let compiled = unsafe {
            call!(cuda, cuLinkCreate_v2(
                2 => c_uint, options.as_mut_ptr() => *mut c_int, values.as_mut_ptr() => *mut *mut u8,
                &mut link => *mut Handle,
            ))
            .and_then(|()| {
                let compiled = call!(cuda, cuLinkAddData_v2(
                    link => Handle, JIT_INPUT_PTX => c_int,
                    text.as_ptr() => *const u64, ptx.len() + 1 => usize, c"module".as_ptr() => *const c_char,
                    0 => c_uint, ptr::null_mut() => *mut c_int, ptr::null_mut() => *mut c_void,
                ))
                .and_then(|()| call!(cuda, cuLinkComplete(link => Handle, &mut cubin => *mut *const u8, &mut len => *mut usize)))
                .map(|()| slice::from_raw_parts(cubin, len).to_vec());
                let _ = call!(cuda, cuLinkDestroy(link => Handle));
                compiled
            })
        };
        compiled.map_err(|error| LoadError { error, log: c_text(&log) })
    }
}

impl LoadedModule<'_> {
    /// The kernel with this name.
    pub fn function(&self, name: &str) -> Result<Function<'_>, CallError> {
        let (mut handle, name) = (Handle::NULL, nul_terminated_words(name.as_bytes()));
        // SAFETY: the types are those of cuda.h, and the name ends in a NUL.
        unsafe {
            call!(self.cuda, cuModuleGetFunction(&mut handle => *mut Handle, self.handle => Handle, name.as_ptr() => *const u64))
        }?;
        Ok(Function { cuda: self.cuda, handle })
    }
}

impl Function<'_> {
    /// The largest number of threads that a block of this kernel can have.
    pub fn max_threads(self) -> Result<u32, CallError> {
        let mut threads = 0;
        // SAFETY: the types are those of cuda.h, and the pointer is to a live integer.
        unsafe {
            call!(self.cuda, cuFuncGetAttribute(&mut threads => *mut c_int, MAX_THREADS => c_int, self.handle => Handle))
        }?;
        Ok(threads.unsigned_abs())
    }

    /// How many blocks of these sizes one multiprocessor can run at once.
    pub fn resident_blocks(self, threads: u32, shared: u32) -> Result<u32, CallError> {
        let mut blocks = 0;
        // SAFETY: the types are those of cuda.h, and the pointer is to a live integer.
        unsafe {
            call!(self.cuda, cuOccupancyMaxActiveBlocksPerMultiprocessor(
                &mut blocks => *mut c_int, self.handle => Handle, threads => c_uint, shared as usize => usize,
            ))
        }?;
        Ok(blocks.unsigned_abs())
    }

    /// Enqueues the kernel, given the bytes of each argument.
    ///
    /// # Safety
    /// The conditions of [`crate::Queue::launch`] apply, and `stream` must be live or null.
    pub(crate) unsafe fn launch(
        self,
        stream: Handle,
        launch: Launch,
        arguments: &[impl AsRef<[u8]>],
    ) -> Result<(), CallError> {
        let aligned: Vec<_> =
            arguments.iter().map(|argument| nul_terminated_words(argument.as_ref())).collect();
        let pointers: Vec<_> = aligned.iter().map(Vec::as_ptr).collect();
        // SAFETY: the caller guarantees the arguments.
        unsafe { self.launch_with(stream, launch, &pointers) }
    }

    /// Enqueues the kernel on the default stream.
    ///
    /// # Safety
    /// - The kernel must have `N` parameters of 64 bits.
    /// - With these arguments, it must use only device memory that is allocated.
    pub(crate) unsafe fn launch_on_default_stream<const N: usize>(
        self,
        launch: Launch,
        arguments: [u64; N],
    ) -> Result<(), CallError> {
        // SAFETY: the caller guarantees the arguments, and the driver waits for the kernel before
        // it frees memory.
        unsafe { self.launch_with(Handle::NULL, launch, &arguments.each_ref().map(ptr::from_ref)) }
    }

    /// Enqueues the kernel, given the address of each argument.
    ///
    /// # Safety
    /// The conditions of [`Function::launch`] apply, and each pointer must be valid for reads of
    /// its parameter's size.
    pub(crate) unsafe fn launch_with(
        self,
        stream: Handle,
        Launch { grid, block, shared }: Launch,
        pointers: &[*const u64],
    ) -> Result<(), CallError> {
        self.allow_shared(shared)?;
        // SAFETY: the types are those of cuda.h, and the caller guarantees the arguments.
        unsafe {
            call!(self.cuda, cuLaunchKernel(
                self.handle => Handle,
                grid[0] => c_uint, grid[1] => c_uint, grid[2] => c_uint,
                block[0] => c_uint, block[1] => c_uint, block[2] => c_uint,
                shared => c_uint, stream => Handle,
                pointers.as_ptr() => *const *const u64, ptr::null_mut() => *mut c_void,
            ))
        }
    }

    /// Like [`Function::launch_with`], but all the blocks are sure to run at once. This needs CUDA 9
    /// and sm_60.
    ///
    /// # Safety
    /// The conditions of [`Function::launch_with`] apply.
    pub(crate) unsafe fn launch_cooperatively(
        self,
        stream: Handle,
        Launch { grid, block, shared }: Launch,
        pointers: &[*const u64],
    ) -> Result<(), CallError> {
        self.allow_shared(shared)?;
        // SAFETY: the types are those of cuda.h, and the caller guarantees the arguments.
        unsafe {
            call!(self.cuda, cuLaunchCooperativeKernel(
                self.handle => Handle,
                grid[0] => c_uint, grid[1] => c_uint, grid[2] => c_uint,
                block[0] => c_uint, block[1] => c_uint, block[2] => c_uint,
                shared => c_uint, stream => Handle, pointers.as_ptr() => *const *const u64,
            ))
        }
    }

    fn allow_shared(self, shared: u32) -> Result<(), CallError> {
        if shared <= DEFAULT_SHARED_LIMIT {
            return Ok(());
        }
        // SAFETY: the types are those of cuda.h.
        unsafe {
            call!(self.cuda, cuFuncSetAttribute(self.handle => Handle, MAX_DYNAMIC_SHARED => c_int, shared => c_uint))
        }
    }
}

impl Drop for LoadedModule<'_> {
    fn drop(&mut self) {
        // SAFETY: the type is that of cuda.h, and the handle is not used again.
        let _ = unsafe { call!(self.cuda, cuModuleUnload(self.handle => Handle)) };
    }
}
