//! Captured functions, and the random numbers that they can draw.

use cuready_compute::array as compute;
use pyo3::prelude::*;

use crate::array::{Array, new_array, runtime_of, unwrap_arrays};
use crate::dtype::array_type;
use crate::error::{in_python, to_exception};
use crate::threads::WithoutGil;

#[pyclass(frozen, module = "cuready._native")]
pub struct Captured {
    inner: compute::Captured,
    device: Py<PyAny>,
}

fn wrapped(py: Python, arrays: &[compute::Array], device: &Py<PyAny>) -> Vec<Array> {
    arrays
        .iter()
        .map(|array| Array { inner: array.clone(), device: device.clone_ref(py) })
        .collect()
}

#[pymethods]
impl Captured {
    /// `function` takes a list of arrays and returns a list of arrays.
    #[new]
    fn new(
        py: Python,
        device: Py<PyAny>,
        examples: Vec<PyRef<Array>>,
        function: Py<PyAny>,
    ) -> PyResult<Self> {
        let runtime = runtime_of(device.bind(py))?;
        let examples = unwrap_arrays(&examples);
        let traced = |arguments: &[compute::Array]| {
            in_python(|py| {
                Ok(unwrap_arrays(
                    &function
                        .call1(py, (wrapped(py, arguments, &device),))?
                        .extract::<Vec<_>>(py)?,
                ))
            })
        };
        let inner = py
            .without_gil(|| compute::Captured::new(&runtime, &examples, traced))
            .map_err(to_exception)?;
        Ok(Self { inner, device })
    }

    #[staticmethod]
    fn is_tracing() -> bool {
        compute::Captured::is_tracing()
    }

    fn changed_arguments(&self) -> Vec<usize> {
        self.inner.changed_arguments()
    }

    /// An array of zeros that outlives the current capture.
    #[staticmethod]
    fn state(device: &Bound<PyAny>, shape: Vec<usize>, dtype: &str) -> PyResult<Array> {
        let dtype = array_type(dtype)?;
        new_array(device, |runtime| compute::Captured::state(runtime, &shape, dtype))
    }

    fn call(&self, py: Python, arguments: Vec<PyRef<Array>>) -> PyResult<Vec<Array>> {
        let arguments = unwrap_arrays(&arguments);
        let results = py.without_gil(|| self.inner.call(&arguments)).map_err(to_exception)?;
        Ok(wrapped(py, &results, &self.device))
    }
}

#[pyclass(frozen, module = "cuready._native")]
pub struct Generator(compute::Generator);

#[pymethods]
impl Generator {
    #[new]
    fn new(seed: u64) -> Self {
        Self(compute::Generator::new(seed))
    }

    fn seed(&self, seed: u64) {
        self.0.seed(seed);
    }

    fn uniform(&self, device: &Bound<PyAny>, shape: Vec<usize>, dtype: &str) -> PyResult<Array> {
        let dtype = array_type(dtype)?;
        new_array(device, |runtime| self.0.uniform(runtime, &shape, dtype))
    }

    fn normal(&self, device: &Bound<PyAny>, shape: Vec<usize>, dtype: &str) -> PyResult<Array> {
        let dtype = array_type(dtype)?;
        new_array(device, |runtime| self.0.normal(runtime, &shape, dtype))
    }

    fn integers(
        &self,
        device: &Bound<PyAny>,
        shape: Vec<usize>,
        least: i64,
        most: i64,
    ) -> PyResult<Array> {
        new_array(device, |runtime| self.0.integers(runtime, &shape, least..=most))
    }
}
