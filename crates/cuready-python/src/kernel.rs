//! Modules and kernels.

use std::path::PathBuf;

use cuready_compute::{self as compute, Argument, Launch};
use pyo3::prelude::*;

use crate::array::{Array, unwrap_arrays};
use crate::column::{Column, field};
use crate::dtype::column_type;
use crate::error::{in_python, to_exception};
use crate::threads::WithoutGil;

#[pyclass(frozen, module = "cuready._native")]
pub struct Module(compute::Module);

#[pymethods]
impl Module {
    /// With `options`, the content is CUDA C.
    #[new]
    fn new(name: &str, content: &[u8], options: Option<Vec<String>>) -> PyResult<Self> {
        let module = match options {
            Some(options) => {
                compute::Module::from_source(name, String::from_utf8_lossy(content), options)
            }
            None => compute::Module::from_bytes(name, content),
        };
        module.map(Self).map_err(to_exception)
    }

    #[staticmethod]
    fn open(path: PathBuf) -> PyResult<Self> {
        compute::Module::open(path).map(Self).map_err(to_exception)
    }

    /// The arguments that construct an equal module, for pickling.
    fn recipe(&self) -> (&str, &[u8], Option<Vec<String>>) {
        let (content, options) = self.0.contents();
        (self.0.name(), content, options.map(Vec::from))
    }
}

#[derive(FromPyObject)]
enum Constant {
    Array(Column),
    Bytes(Vec<u8>, Option<String>),
    Int(i128),
    Float(f64),
}

#[pyclass(frozen, module = "cuready._native")]
pub struct Kernel(pub compute::Kernel);

#[pymethods]
impl Kernel {
    #[new]
    #[expect(clippy::too_many_arguments)]
    fn new(
        module: &Module,
        name: String,
        inputs: Vec<String>,
        outputs: Vec<(String, String, Option<usize>)>,
        constants: Vec<Constant>,
        stages: Option<u32>,
        rows: Option<usize>,
        launch: Option<Py<PyAny>>,
        twin: Option<Py<PyAny>>,
    ) -> PyResult<Self> {
        let mut kernel = inputs.into_iter().fold(module.0.kernel(name), compute::Kernel::input);
        for (name, dtype, width) in outputs {
            kernel = kernel.output(name, field(&dtype, width)?);
        }
        for constant in constants {
            kernel = kernel.argument(match constant {
                Constant::Array(column) => Argument::Array(column.0),
                Constant::Bytes(bytes, name) => {
                    Argument::Bytes(bytes, name.as_deref().map(column_type).transpose()?)
                }
                Constant::Int(value) => Argument::Int(value),
                Constant::Float(value) => Argument::Float(value),
            });
        }
        kernel = stages.into_iter().fold(kernel, compute::Kernel::stages);
        kernel = rows.into_iter().fold(kernel, compute::Kernel::rows);
        if let Some(launch) = launch {
            kernel = kernel.launch(move |rows, stage| ask_for_sizes(&launch, rows, stage));
        }
        if let Some(twin) = twin {
            kernel = kernel.cpu(move |inputs| {
                let inputs: Vec<_> = inputs.into_iter().map(Column).collect();
                let outputs: Vec<Column> = in_python(|py| twin.call1(py, (inputs,))?.extract(py))?;
                Ok(outputs.into_iter().map(|column| column.0).collect())
            });
        }
        Ok(Self(kernel))
    }

    fn apply(&self, py: Python, inputs: Vec<PyRef<Array>>) -> PyResult<Vec<Array>> {
        let columns = unwrap_arrays(&inputs);
        let results = py.without_gil(|| self.0.apply(&columns)).map_err(to_exception)?;
        Ok(results.into_iter().map(|result| inputs[0].on_same_device(py, result)).collect())
    }
}

/// Calls the function that chooses a step's launch sizes.
pub fn ask_for_sizes(function: &Py<PyAny>, rows: usize, stage: u32) -> compute::Result<Launch> {
    let (grid, block, shared) = in_python(|py| function.call1(py, (rows, stage))?.extract(py))?;
    Ok(Launch { grid, block, shared })
}
