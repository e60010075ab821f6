//! Kernels that are written in Python. The array module launches them on arrays.

mod compile;
mod host;
mod step;

pub use self::compile::{Code, Compiled, PythonKernel, check_sizes};
pub use self::host::{MAX_COOPERATIVE_THREADS, Span};
pub use self::step::StepShape;
