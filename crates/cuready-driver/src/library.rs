//! Loading libcuda and calling into it.

use std::ffi::{CStr, c_char, c_int, c_uint};
use std::path::PathBuf;
use std::ptr;

use cuready_arch::CudaVersion;
use cuready_catalogue::libraries::LIBCUDA_HERE;

use crate::error::early_name;
use crate::symbols::{Symbols, call};
use crate::{CallError, Device};

/// The loaded driver library, `libcuda`.
pub struct Libcuda {
    pub(crate) symbols: Symbols,
}

impl Libcuda {
    /// The name that CUDA programs load. Plain `libcuda.so` is often the toolkit's stub.
    pub const SONAME: &str = LIBCUDA_HERE;

    /// Loads the library as any CUDA program would. The error is the loader's message.
    /// `before_call` is given each function's name just before that function is called.
    pub fn load(before_call: fn(&'static str)) -> Result<Self, String> {
        // SAFETY: the library with this soname is the driver, as every CUDA program assumes.
        unsafe { Self::load_from(Self::SONAME, before_call) }
    }

    /// Like [`Libcuda::load`], but loads the file with this path or name.
    ///
    /// # Safety
    /// The file must be a libcuda: its initialisers run, and its functions are called with the
    /// types of `cuda.h`.
    pub unsafe fn load_from(name: &str, before_call: fn(&'static str)) -> Result<Self, String> {
        // SAFETY: the caller guarantees that this is libcuda.
        unsafe { Symbols::load(name, before_call) }.map(|symbols| Self { symbols })
    }

    pub(crate) fn error_name(&self, code: c_int) -> Option<String> {
        type GetName = unsafe extern "C" fn(c_int, *mut *const c_char) -> c_int;
        let mut name = ptr::null();
        // SAFETY: the type is that of cuda.h, and on success the name is a static C string.
        let mut ask = || unsafe {
            let function = self.symbols.find::<GetName>("cuGetErrorName")?;
            (function(code, &mut name) == 0 && !name.is_null())
                .then(|| CStr::from_ptr(name).to_string_lossy().into_owned())
        };
        early_name(code).map(str::to_owned).or_else(&mut ask)
    }

    /// The file that the loader chose, with its links unresolved.
    pub fn path(&self) -> Option<PathBuf> {
        self.symbols.file_of("cuInit")
    }

    /// The newest CUDA release that the driver supports. This works before [`Libcuda::init`].
    pub fn cuda_version(&self) -> Result<CudaVersion, CallError> {
        let mut version = 0;
        // SAFETY: the types are those of cuda.h, and the pointer is to a live integer.
        unsafe { call!(self, cuDriverGetVersion(&mut version => *mut c_int)) }?;
        let version = version.unsigned_abs();
        Ok(CudaVersion::new(version / 1000, version % 1000 / 10))
    }

    /// Starts the driver, and counts the visible devices.
    pub fn init(&self) -> Result<u32, CallError> {
        let mut count = 0;
        // SAFETY: the types are those of cuda.h, and the pointer is to a live integer.
        unsafe {
            call!(self, cuInit(0 => c_uint))?;
            call!(self, cuDeviceGetCount(&mut count => *mut c_int))?;
        }
        Ok(count.try_into().unwrap_or(0))
    }

    /// The visible device with this index.
    pub fn device(&self, index: u32) -> Result<Device<'_>, CallError> {
        let mut handle = 0;
        // SAFETY: the types are those of cuda.h, and the pointer is to a live integer.
        unsafe { call!(self, cuDeviceGet(&mut handle => *mut c_int, index as c_int => c_int)) }?;
        Ok(Device { cuda: self, handle })
    }
}
