//! cuBLAS, which multiplies matrices. It is part of the toolkit and not of the driver.

use std::ffi::{OsStr, c_int, c_void};

use cuready_arch::CudaVersion;

use crate::symbols::{Handle, Symbols, call};
use crate::{CallError, Context, Stream};

/// The library.
pub struct Cublas {
    symbols: Symbols,
}

/// Its state for one context, which lasts until the process ends. It multiplies without TF32.
pub struct Blas {
    library: Cublas,
    handle: Handle,
}

/// A batch of matrices in Fortran's order.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    /// The address of the first.
    pub start: u64,
    /// Whether each is read transposed.
    pub is_transposed: bool,
    /// The values from one column to the next.
    pub pitch: c_int,
    /// The values from one matrix to the next.
    pub stride: i64,
}

/// `c = a b`, for each of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    /// Whether the values are `f64`, and not `f32`.
    pub is_double: bool,
    /// The rows of `c`, its columns, the inner axis, and the batch.
    pub sizes: [c_int; 4],
    /// `a`, `b` and `c`.
    pub matrices: [Matrix; 3],
}

impl Cublas {
    /// Loads the library with this name or path, or gives the loader's message.
    pub fn load(library: &OsStr) -> Result<Self, String> {
        Symbols::load(library, |_| ()).map(|symbols| Self { symbols })
    }

    fn error_name(&self, _: c_int) -> Option<String> {
        None
    }

    /// The toolkit that it is from. Those before CUDA 10.1 do not say.
    pub fn toolkit(&self) -> Option<CudaVersion> {
        // SAFETY: the type is that of cublas_api.h.
        let version = unsafe {
            self.symbols.find::<unsafe extern "C" fn() -> usize>("cublasGetCudartVersion")?()
        };
        Some(CudaVersion::new(version as u32 / 1000, version as u32 % 1000 / 10))
    }

    /// Starts it in the current context.
    pub fn open(self, _: &Context) -> Result<Blas, CallError> {
        let mut handle = Handle::NULL;
        // SAFETY: the type is that of cublas_api.h, and the pointer is to a live handle.
        unsafe { call!(self, cublasCreate_v2(&mut handle => *mut Handle)) }?;
        Ok(Blas { library: self, handle })
    }
}

impl Blas {
    /// Starts the products.
    ///
    /// # Safety
    /// The matrices must be in the device's memory.
    pub unsafe fn multiply(&mut self, gemm: &Gemm, stream: &Stream) -> Result<(), CallError> {
        let (library, [m, n, k, batch], [a, b, c]) = (&self.library, gemm.sizes, gemm.matrices);
        macro_rules! multiply {
            ($name:ident, $float:ty) => {{
                let factors: [$float; 2] = [1.0, 0.0];
                call!(library, $name(
                    self.handle => Handle, a.is_transposed.into() => c_int, b.is_transposed.into() => c_int,
                    m => c_int, n => c_int, k => c_int, factors.as_ptr().cast() => *const c_void,
                    a.start => u64, a.pitch => c_int, a.stride => i64, b.start => u64, b.pitch => c_int, b.stride => i64,
                    factors[1..].as_ptr().cast() => *const c_void,
                    c.start => u64, c.pitch => c_int, c.stride => i64, batch => c_int,
                ))
            }};
        }
        // SAFETY: the types are those of cublas_api.h, and the caller vouches for the addresses.
        unsafe {
            call!(library, cublasSetStream_v2(self.handle => Handle, stream.handle => Handle))?;
            match gemm.is_double {
                true => multiply!(cublasDgemmStridedBatched, f64),
                false => multiply!(cublasSgemmStridedBatched, f32),
            }
        }
    }
}
