//! cuBLAS, which multiplies matrices. It is part of the toolkit and not of the driver.

use std::ffi::{OsStr, c_int, c_void};

use cuready_arch::CudaVersion;

use crate::symbols::{Handle, Symbols, call};
use crate::{CallError, Context, Stream};

const CUDA_R_32F: c_int = 0;
const CUDA_R_16F: c_int = 2;
const CUDA_R_16BF: c_int = 14;
const CUBLAS_COMPUTE_32F: c_int = 68;
const CUBLAS_GEMM_DEFAULT_TENSOR_OP: c_int = 99;
const CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION: c_int = 16;

/// The loaded cuBLAS library.
pub struct Cublas {
    symbols: Symbols,
}

/// A `cublasHandle_t` for one context, which lasts until the process ends. It does not use TF32.
pub struct CublasHandle {
    library: Cublas,
    handle: Handle,
}

/// A batch of matrices in column-major order.
#[derive(Clone, Copy, Debug)]
pub struct Matrix {
    /// The address of the first matrix.
    pub start: u64,
    /// Whether each matrix is read transposed.
    pub is_transposed: bool,
    /// The distance from one column to the next, in values. cuBLAS calls it the leading dimension.
    pub pitch: c_int,
    /// The distance from one matrix to the next, in values.
    pub stride: i64,
}

/// The types in which cuBLAS is asked to multiply.
#[derive(Clone, Copy, Debug)]
pub enum Precision {
    /// `f16`, which is summed in `f32`.
    Half,
    /// `bf16`, which is summed in `f32`.
    Brain,
    /// `f32`
    Single,
    /// `f64`
    Double,
}

/// The product `c = a b`, for each matrix of a batch.
#[derive(Clone, Copy, Debug)]
pub struct Gemm {
    /// The type of the values.
    pub precision: Precision,
    /// The rows of `c`, its columns, the inner axis, and the batch.
    pub sizes: [c_int; 4],
    /// `a`, `b` and `c`.
    pub matrices: [Matrix; 3],
}

impl Cublas {
    /// Loads the library with this name or path. The error is the loader's message.
    ///
    /// # Safety
    /// The file must be a cuBLAS: its initialisers run, and its functions are called with the types
    /// of `cublas_api.h`.
    pub unsafe fn load(library: &OsStr) -> Result<Self, String> {
        // SAFETY: the caller guarantees that this is cuBLAS.
        unsafe { Symbols::load(library, |_| ()) }.map(|symbols| Self { symbols })
    }

    fn error_name(&self, _: c_int) -> Option<String> {
        None
    }

    /// The CUDA release that the library is from. Libraries before CUDA 10.1 do not report one.
    pub fn toolkit(&self) -> Option<CudaVersion> {
        // SAFETY: the type is that of cublas_api.h.
        let version = unsafe {
            self.symbols.find::<unsafe extern "C" fn() -> usize>("cublasGetCudartVersion")?()
        };
        Some(CudaVersion::new(version as u32 / 1000, version as u32 % 1000 / 10))
    }

    /// Initialises cuBLAS in the current context.
    pub fn open(self, _: &Context) -> Result<CublasHandle, CallError> {
        let mut handle = Handle::NULL;
        // SAFETY: the type is that of cublas_api.h, and the pointer is to a live handle.
        unsafe { call!(self, cublasCreate_v2(&mut handle => *mut Handle)) }?;
        // Otherwise it may round the partial sums of 16-bit floats to 16 bits. CUDA 11 added the flag.
        if self.toolkit().is_some_and(|release| release.major >= 11) {
            let mode = CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION;
            // SAFETY: the type is that of cublas_api.h, and the handle was just made.
            unsafe { call!(self, cublasSetMathMode(handle => Handle, mode => c_int)) }?;
        }
        Ok(CublasHandle { library: self, handle })
    }
}

impl CublasHandle {
    /// Enqueues the products on the stream.
    ///
    /// # Safety
    /// - Every matrix that `gemm` describes must lie in this device's memory, and hold values of
    ///   `gemm.precision`.
    /// - That memory must stay allocated until the stream has done the work.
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
        // SAFETY: the types are those of cublas_api.h, and the caller guarantees the addresses.
        unsafe {
            call!(library, cublasSetStream_v2(self.handle => Handle, stream.handle => Handle))?;
            let multiply_narrow = |dtype: c_int| {
                // CUDA 11 gave the type of the arithmetic an enumeration of its own.
                let is_new = library.toolkit().is_some_and(|release| release.major >= 11);
                let (factors, arithmetic) =
                    ([1f32, 0.0], if is_new { CUBLAS_COMPUTE_32F } else { CUDA_R_32F });
                call!(library, cublasGemmStridedBatchedEx(
                    self.handle => Handle, a.is_transposed.into() => c_int, b.is_transposed.into() => c_int,
                    m => c_int, n => c_int, k => c_int, factors.as_ptr() => *const f32,
                    a.start => u64, dtype => c_int, a.pitch => c_int, a.stride => i64,
                    b.start => u64, dtype => c_int, b.pitch => c_int, b.stride => i64,
                    factors[1..].as_ptr() => *const f32,
                    c.start => u64, dtype => c_int, c.pitch => c_int, c.stride => i64,
                    batch => c_int, arithmetic => c_int, CUBLAS_GEMM_DEFAULT_TENSOR_OP => c_int,
                ))
            };
            match gemm.precision {
                Precision::Half => multiply_narrow(CUDA_R_16F),
                Precision::Brain => multiply_narrow(CUDA_R_16BF),
                Precision::Double => multiply!(cublasDgemmStridedBatched, f64),
                Precision::Single => multiply!(cublasSgemmStridedBatched, f32),
            }
        }
    }
}
