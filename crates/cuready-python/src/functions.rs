//! The functions on arrays from which the package builds NumPy's.

use cuready_compute::array::{self as compute, Axes, Operand};
use cuready_compute::bindings::Operation;
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use pyo3::types::PyTuple;
use smallvec::SmallVec;

use crate::array::{Array, new_array, unwrap_arrays};
use crate::column::NumpyBytes;
use crate::dtype::array_type;
use crate::error::{to_exception, usage};
use crate::operand::Other;
use crate::threads::WithoutGil;

/// Applies the operation that NumPy calls `name`. At least one operand must be an array.
#[pyfunction]
#[pyo3(signature = (name, out, *operands))]
pub fn apply(
    name: &str,
    out: Option<&Array>,
    operands: &Bound<PyTuple>,
) -> PyResult<Option<Array>> {
    let (py, operation) = (operands.py(), Operation::named(name, operands.len()));
    let operation = operation.ok_or_else(|| usage(format!("arrays do not support {name}")))?;
    let last = operands.iter().rev().find_map(|operand| operand.cast_into::<Array>().ok());
    let last =
        last.ok_or_else(|| PyTypeError::new_err("at least one operand must be an array"))?.borrow();
    let operands = operands
        .iter()
        .map(|value| Other::convert(value, &last)?.operand(&last.inner, Some(operation)))
        .collect::<PyResult<SmallVec<[_; 3]>>>()?;
    match out {
        Some(out) => out.run(py, |out| operation.apply_into(&operands, out)).map(|()| None),
        None => last.derive(py, |_| operation.apply(&operands)).map(Some),
    }
}

#[pyfunction]
pub fn zeros(device: &Bound<PyAny>, shape: Vec<usize>, dtype: &str) -> PyResult<Array> {
    let dtype = array_type(dtype)?;
    new_array(device, |runtime| compute::Array::zeros(runtime, &shape, dtype))
}

#[pyfunction]
pub fn arange(device: &Bound<PyAny>, shape: Vec<usize>) -> PyResult<Array> {
    new_array(device, |runtime| compute::Array::arange(runtime, &shape))
}

#[pyfunction]
pub fn upload(
    device: &Bound<PyAny>,
    host: Bound<PyAny>,
    shape: Vec<usize>,
    dtype: &str,
) -> PyResult<Array> {
    // SAFETY: the package passes only plain NumPy arrays.
    #[allow(unsafe_code)]
    let host = unsafe { NumpyBytes::new(host) }?;
    let dtype = array_type(dtype)?;
    new_array(device, |runtime| compute::Array::from_bytes(runtime, host.as_ref(), &shape, dtype))
}

/// Copies the values into a new NumPy array of the same shape and type.
#[pyfunction]
#[allow(unsafe_code)]
pub fn download(py: Python, x: &Array, host: Bound<PyAny>) -> PyResult<()> {
    // SAFETY: the package passes a plain NumPy array that it has just made, and so nothing else uses
    // it yet.
    let mut host = unsafe { NumpyBytes::new(host) }?;
    // SAFETY: as above.
    let bytes = unsafe { host.as_mut() }?;
    x.run(py, |x| x.read_bytes(bytes))
}

#[pyfunction]
pub fn concatenate(py: Python, arrays: Vec<PyRef<Array>>, axis: isize) -> PyResult<Array> {
    let parts = unwrap_arrays(&arrays);
    let whole =
        py.without_gil(|| compute::Array::concatenate(&parts, axis)).map_err(to_exception)?;
    Ok(arrays[0].on_same_device(py, whole))
}

#[pyfunction]
pub fn strides(x: &Array) -> Vec<isize> {
    x.inner.strides().into()
}

#[pyfunction]
pub fn is_on_gpu(py: Python, x: &Array) -> PyResult<bool> {
    x.run(py, compute::Array::is_on_gpu)
}

#[pyfunction]
pub fn start(py: Python, x: &Array) -> PyResult<()> {
    x.run(py, compute::Array::start)
}

#[pyfunction]
pub fn wait(py: Python, x: &Array) -> PyResult<()> {
    x.run(py, compute::Array::wait)
}

#[pyfunction]
pub fn cast(py: Python, x: &Array, dtype: &str) -> PyResult<Array> {
    let dtype = array_type(dtype)?;
    x.derive(py, |x| x.cast(dtype))
}

#[pyfunction]
pub fn reinterpret(py: Python, x: &Array, dtype: &str) -> PyResult<Array> {
    x.viewed(py, x.inner.reinterpret(array_type(dtype)?))
}

#[pyfunction]
pub fn real(py: Python, x: &Array) -> Array {
    x.on_same_device(py, x.inner.real())
}

#[pyfunction]
pub fn imag(py: Python, x: &Array) -> PyResult<Array> {
    x.derive(py, compute::Array::imag)
}

#[pyfunction]
pub fn conj(py: Python, x: &Array) -> PyResult<Array> {
    x.derive(py, compute::Array::conj)
}

#[pyfunction]
pub fn packed(py: Python, x: &Array) -> PyResult<Array> {
    x.derive(py, compute::Array::packed)
}

#[pyfunction]
pub fn diagonal(py: Python, x: &Array) -> PyResult<Array> {
    x.viewed(py, x.inner.diagonal())
}

#[pyfunction]
pub fn permute(py: Python, x: &Array, axes: Vec<isize>) -> PyResult<Array> {
    x.viewed(py, x.inner.permute(&axes))
}

#[pyfunction]
pub fn broadcast_to(py: Python, x: &Array, shape: Vec<usize>) -> PyResult<Array> {
    x.viewed(py, x.inner.broadcast_to(&shape))
}

/// The view with this shape, if there is one.
#[pyfunction]
pub fn reshape_view(py: Python, x: &Array, shape: Vec<isize>) -> PyResult<Option<Array>> {
    Ok(x.inner.reshape_view(&shape).map_err(to_exception)?.map(|view| x.on_same_device(py, view)))
}

#[pyfunction]
pub fn split(py: Python, x: &Array, at: Vec<isize>, axis: isize) -> PyResult<Vec<Array>> {
    let parts = x.inner.split(&at, axis).map_err(to_exception)?;
    Ok(parts.into_iter().map(|part| x.on_same_device(py, part)).collect())
}

#[pyfunction]
pub fn reduce(
    py: Python,
    x: &Array,
    name: &str,
    axes: Option<Vec<isize>>,
    keeps_axes: bool,
) -> PyResult<Array> {
    let axes = axes.map_or(Axes::from(..), |axes| axes[..].into());
    let reduce: fn(&compute::Array, Axes) -> _ = match name {
        "sum" => compute::Array::sum,
        "prod" => compute::Array::prod,
        "mean" => compute::Array::mean,
        "min" => compute::Array::min,
        "max" => compute::Array::max,
        "argmin" => compute::Array::argmin,
        "argmax" => compute::Array::argmax,
        "any" => compute::Array::any,
        "all" => compute::Array::all,
        _ => return Err(usage(format!("arrays do not support {name}"))),
    };
    x.derive(py, |x| reduce(x, if keeps_axes { Axes::kept(axes) } else { axes }))
}

#[pyfunction]
pub fn assign_result(py: Python, out: &Array, result: &Array) -> PyResult<()> {
    out.run(py, |out| out.assign_result(|| Ok(result.inner.clone())))
}

#[pyfunction]
pub fn take(
    py: Python,
    x: &Array,
    indexes: Vec<PyRef<Array>>,
    are_in_bounds: bool,
) -> PyResult<Array> {
    let take = if are_in_bounds { compute::Array::take_unchecked } else { compute::Array::take };
    let indexes = unwrap_arrays(&indexes);
    x.derive(py, |x| take(x, &indexes))
}

#[pyfunction]
pub fn put(
    py: Python,
    x: &Array,
    indexes: Vec<PyRef<Array>>,
    value: &Array,
    are_in_bounds: bool,
) -> PyResult<()> {
    let put = if are_in_bounds { compute::Array::put_unchecked } else { compute::Array::put };
    let indexes = unwrap_arrays(&indexes);
    x.run(py, |x| put(x, &indexes, Operand::from(&value.inner)))
}
