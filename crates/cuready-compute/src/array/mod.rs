//! N-dimensional arrays that follow NumPy, on a runtime's GPU or on the CPU.
//!
//! ```
//! use cuready_compute::Runtime;
//! use cuready_compute::array::Array;
//!
//! let a = Array::from_slice(&Runtime::shared(), &[1.0f32, 2.0, 3.0, 4.0], &[2, 2])?;
//! let sums = ((2.0 * &a)? + 1.0)?.square()?.sum(0)?;
//! assert_eq!(sums.to_vec::<f32>()?, [58.0, 106.0]);
//! # Ok::<(), cuready_compute::Error>(())
//! ```
//!
//! An operation checks its operands at once, and is computed when its result is needed, fused with
//! those around it. The results are as if each had been computed in turn.

mod accumulate;
mod by_name;
mod capture;
mod compact;
mod complex;
mod convolve;
mod create;
mod decompose;
mod exchange;
mod fourier;
mod handle;
mod kernels;
mod matmul;
pub mod nnet;
mod operand;
mod ops;
mod overlap;
mod pick;
mod primitive;
#[cfg(feature = "python-kernels")]
mod python_kernels;
mod random;
mod reduce;
mod scan;
mod session;
mod small_matrices;
mod sort;
mod trace;
mod types;
mod view;
mod window;
mod write;

pub use self::capture::Captured;
pub use self::handle::Array;
pub use self::operand::Operand;
pub use self::random::Generator;
pub use self::reduce::Axes;
pub use self::sort::{Direction, Side};
pub use self::view::Index;

pub(crate) mod bindings {
    pub use super::by_name::Operation;
    pub use super::decompose::Decomposition;
    pub use super::exchange::{ForeignArray, Loan, location};
    #[cfg(feature = "python-kernels")]
    pub use super::python_kernels::{KernelArgument, gpu_attribute};
}
