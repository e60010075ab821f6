//! Runtimes, whose findings are warnings and whose jobs end on Ctrl-C.

use std::path::PathBuf;

use cuready_compute::{self as compute, Backend};
use pyo3::prelude::*;

use crate::error::{check_signals, in_python, json, to_exception};
use crate::threads::WithoutGil;

#[pyclass(frozen, module = "cuready._native")]
pub struct Runtime(pub compute::Runtime);

#[pymethods]
impl Runtime {
    #[new]
    fn new(
        backend: Option<&str>,
        gpus: Option<Vec<String>>,
        memory_budget: Option<usize>,
        command: PathBuf,
        library_folders: Vec<PathBuf>,
        warn: Py<PyAny>,
    ) -> PyResult<Self> {
        let mut options = compute::Runtime::options()
            .command(command, [])
            .on_finding(move |finding| in_python(|py| warn.call1(py, (json(finding),)).map(drop)))
            .on_wait(check_signals);
        let backend = backend.map(str::parse).transpose().map_err(to_exception)?;
        options = backend.into_iter().fold(options, compute::Options::backend);
        options = gpus.into_iter().fold(options, compute::Options::gpus);
        options = memory_budget.into_iter().fold(options, compute::Options::memory_budget);
        Ok(Self(library_folders.into_iter().fold(options, compute::Options::nvrtc_folder).build()))
    }

    fn is_cuda(&self, py: Python) -> PyResult<bool> {
        Ok(py.without_gil(|| self.0.backend()).map_err(to_exception)? == Backend::Cuda)
    }

    fn gpu_count(&self, py: Python) -> usize {
        py.without_gil(|| compute::bindings::gpu_count(&self.0))
    }

    fn trim(&self, py: Python) -> PyResult<()> {
        py.without_gil(|| self.0.trim()).map_err(to_exception)
    }

    /// The index of the GPU that holds the runtime's arrays, and their stream.
    fn location(&self, py: Python) -> PyResult<Option<(usize, usize)>> {
        py.without_gil(|| compute::bindings::location(&self.0)).map_err(to_exception)
    }

    /// One of the driver's attributes of the GPU that holds the runtime's arrays.
    fn gpu_attribute(&self, py: Python, number: u32) -> PyResult<Option<i32>> {
        py.without_gil(|| compute::bindings::gpu_attribute(&self.0, number)).map_err(to_exception)
    }

    fn gpu_at(&self, py: Python, address: u64) -> PyResult<usize> {
        py.without_gil(|| compute::bindings::gpu_at(address, &self.0)).map_err(to_exception)
    }

    fn usage(&self, py: Python) -> [usize; 4] {
        let usage = py.without_gil(|| self.0.usage());
        [usage.device, usage.device_peak, usage.cached, usage.pinned]
    }
}
