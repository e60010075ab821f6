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
mod kernel;
mod nnet;
mod runtime;
mod threads;

use pyo3::pymodule;

#[pymodule]
mod _native {
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        array::{Array, apply},
        capture::{Captured, Generator},
        column::Column,
        dataset::Dataset,
        dlpack::{from_address, from_capsule, to_address, to_capsule},
        dtype::{array_types, column_types},
        expr::Expr,
        kernel::{Kernel, Module},
        nnet::{Window, activate, cross_entropy, lrnorm, one_hot, rescale, softmax},
        runtime::Runtime,
    };

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        crate::array::intern_names(module.py());
        crate::threads::remember_interpreter(module.py());
        Ok(())
    }
}
