//! Map and reduce over partitioned columns, on every NVIDIA GPU since Kepler or on the CPU. It
//! needs the driver and no toolkit, and a failure to start is a [`Finding`] with a cause and a fix.
//!
//! ```
//! use cuready_compute::{Dataset, Scalar, col};
//!
//! let x: Vec<f32> = (0..1000).map(|row| row as f32).collect();
//! let doubled = Dataset::partitioned([("x", &x[..])], 16)?.map([("y", 2 * col("x"))])?;
//! assert_eq!(doubled.filter(col("y").gt(1))?.sum("y")?, Scalar::Float(999_000.0));
//! assert_eq!(doubled.collect()?["y"].values::<f32>()?[21], 42.0);
//! # Ok::<(), cuready_compute::Error>(())
//! ```
//!
//! A step can also be a [`Kernel`] from a [`Module`] of your own. A [`Runtime`] says where it runs.
//! [`array`](mod@array) has arrays like NumPy's, on the same runtimes.

// The modules are layers, and `tests/layers.rs` checks that none imports from a later one:
//
// 1. errors, locks, host memory, columns, options, users' modules and kernels;
// 2. `cuda`: the driver, GPUs and their memory; and `host`, which sorts and scans on the CPU;
// 3. `worker`, which runs batches of a dataset, and `graph`, which plans and runs work on arrays;
// 4. `runtime`;
// 5. `dataset` and `array`, which users call.

#![warn(clippy::wildcard_enum_match_arm)]

pub mod array;
#[cfg(feature = "arrow")]
mod arrow;
mod bytes;
mod client;
mod column;
mod command;
mod cuda;
mod dataset;
mod error;
mod file;
mod graph;
mod host;
mod host_memory;
mod kernel;
mod module;
mod options;
mod parallel;
#[cfg(feature = "parquet")]
mod parquet;
#[cfg(feature = "python-kernels")]
mod python_kernel;
mod runtime;
mod sync;
mod table;
mod table_files;
mod toolkit;
mod validity;
mod worker;

pub use column::{Column, Element, Field};
pub use cuready_driver::Launch;
pub use cuready_expr::{
    Complex32, Complex64, DType, Expr, Scalar, TimeUnit, Value, bf16, col, f16, lit,
};
pub use cuready_finding::plain::{Finding, Fix};
pub use cuready_finding::{Cause, Confidence, Scope, Severity};
pub use dataset::{Aggregate, Dataset};
pub use error::{Error, Result};
pub use kernel::{Argument, Kernel};
pub use module::Module;
pub use options::{Backend, Options};
pub use runtime::{Runtime, Usage};
pub use table::Table;

/// What the Python package needs beyond the public interface. It is not stable.
#[doc(hidden)]
pub mod bindings {
    pub use cuready_driver::ForkGuard;
    pub use cuready_expr::{
        Binary, Compare, ElementType, Fold, NumberKind, Total, Unary, ValueType,
    };
    #[cfg(feature = "python-kernels")]
    pub use cuready_jit::{ArgumentType, CompileError, log::Failure};

    pub use crate::array::bindings::*;
    pub use crate::column::{Carried, Content, Original};
    use crate::cuda::GpuRegistry;
    #[cfg(feature = "python-kernels")]
    pub use crate::python_kernel::{PythonKernel, StepShape};
    pub use crate::table_files::TableFiles;
    pub use crate::validity::Bitmap;
    use crate::{Result, Runtime};

    /// The index of the GPU whose memory is at this address.
    pub fn gpu_at(address: u64, runtime: &Runtime) -> Result<usize> {
        GpuRegistry::get(runtime.client())?.gpu_at(address)
    }

    /// The number of visible GPUs, which is 0 if the driver does not start.
    pub fn gpu_count(runtime: &Runtime) -> usize {
        GpuRegistry::get(runtime.client()).map_or(0, GpuRegistry::gpu_count)
    }
}
