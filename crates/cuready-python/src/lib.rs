//! `cuready._native`: the command, since a wheel cannot hold both a program and a module, and the
//! runtime, which the Python package wraps.

mod array;
mod capture;
mod column;
mod dataset;
mod dlpack;
mod error;
mod expr;
mod kernel;
mod nnet;
mod runtime;
mod threads;

use pyo3::pymodule;

#[pymodule]
mod _native {
    use std::ffi::OsString;
    use std::path::PathBuf;

    use cuready::Installation;
    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        array::{Array, apply},
        capture::{Captured, Generator},
        column::Column,
        dataset::Dataset,
        dlpack::{from_address, from_capsule, to_address, to_capsule},
        expr::Expr,
        kernel::{Kernel, Module},
        nnet::{Window, activate, cross_entropy, lrnorm, one_hot, rescale, softmax},
        runtime::Runtime,
    };

    #[pymodule_init]
    fn init(module: &Bound<PyModule>) -> PyResult<()> {
        crate::array::intern_names(module.py());
        Ok(())
    }

    /// Runs the command line `args` and gives its exit status. `program` with `arguments` starts
    /// the command again, and `packages` are searched after the active Python environment.
    #[pyfunction]
    fn run(
        args: Vec<OsString>,
        program: PathBuf,
        arguments: Vec<OsString>,
        packages: Vec<PathBuf>,
    ) -> u8 {
        cuready::run(args, &Installation { program, arguments, packages })
    }
}
