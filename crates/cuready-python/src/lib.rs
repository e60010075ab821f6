//! The extension module `cuready._native`. It holds the runtime, which the Python package wraps.

#![warn(clippy::wildcard_enum_match_arm)]

mod array;
mod capture;
mod column;
mod dataset;
mod dlpack;
mod dtype;
mod error;
mod expr;
mod functions;
mod index;
mod kernel;
mod nnet;
mod operand;
mod primitives;
mod python_kernel;
mod runtime;
mod threads;
mod value;

use pyo3::pymodule;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        array::Array,
        capture::{Captured, Generator},
        column::Column,
        dataset::{Dataset, table_files},
        dlpack::{from_address, from_capsule, to_address, to_capsule},
        dtype::{array_types, column_types},
        expr::Expr,
        functions::{
            apply, arange, assign_result, broadcast_to, cast, concatenate, conj, diagonal,
            download, imag, is_on_gpu, packed, permute, put, real, reduce, reinterpret,
            reshape_view, split, start, strides, take, upload, wait, zeros,
        },
        kernel::{Kernel, Module},
        nnet::{Window, activate, cross_entropy, lrnorm, one_hot, rescale, softmax},
        primitives::{
            argsort, bincount, cumprod, cumsum, decompose, eliminate, extract, factor_by_cholesky,
            flat_nonzero, fold_at, searchsorted, sort, substitute, transform_by_cufft,
            transform_rows,
        },
        python_kernel::PythonKernel,
        runtime::Runtime,
    };

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        crate::array::intern_names(module.py());
        crate::threads::remember_interpreter(module.py());
        Ok(())
    }
}
