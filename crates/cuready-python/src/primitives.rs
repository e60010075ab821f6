//! Sorts, scans, compaction and histograms, and a GPU's transforms and decompositions.

use cuready_compute::array::{self as compute, Direction, Side};
use cuready_compute::bindings::{Decomposition, Fold};
use pyo3::prelude::*;

use crate::array::{Array, unwrap_arrays};
use crate::error::usage;

fn direction(is_descending: bool) -> Direction {
    if is_descending { Direction::Descending } else { Direction::Ascending }
}

#[pyfunction]
pub fn sort(py: Python, x: &Array, axis: isize, is_descending: bool) -> PyResult<Array> {
    x.derive(py, |x| x.sort(axis, direction(is_descending)))
}

#[pyfunction]
pub fn argsort(py: Python, x: &Array, axis: isize, is_descending: bool) -> PyResult<Array> {
    x.derive(py, |x| x.argsort(axis, direction(is_descending)))
}

#[pyfunction]
pub fn searchsorted(py: Python, table: &Array, values: &Array, is_right: bool) -> PyResult<Array> {
    table.derive(py, |table| {
        table.searchsorted(&values.inner, if is_right { Side::Right } else { Side::Left })
    })
}

#[pyfunction]
pub fn cumsum(py: Python, x: &Array, axis: isize) -> PyResult<Array> {
    x.derive(py, |x| x.cumsum(axis))
}

#[pyfunction]
pub fn cumprod(py: Python, x: &Array, axis: isize) -> PyResult<Array> {
    x.derive(py, |x| x.cumprod(axis))
}

#[pyfunction]
pub fn flat_nonzero(py: Python, x: &Array) -> PyResult<Array> {
    x.derive(py, compute::Array::flat_nonzero)
}

#[pyfunction]
pub fn extract(py: Python, x: &Array, mask: &Array) -> PyResult<Array> {
    x.derive(py, |x| x.extract(&mask.inner))
}

#[pyfunction]
pub fn bincount(py: Python, x: &Array, bins: usize, weights: Option<&Array>) -> PyResult<Array> {
    x.derive(py, |x| x.bincount(bins, weights.map(|weights| &weights.inner)))
}

/// NumPy's `name.at(x, indexes, values)`.
#[pyfunction]
pub fn fold_at(
    py: Python,
    x: &Array,
    name: &str,
    indexes: Vec<PyRef<Array>>,
    values: &Array,
) -> PyResult<()> {
    let fold = [Fold::Sum, Fold::Product, Fold::Min, Fold::Max]
        .into_iter()
        .find(|fold| fold.op().name() == name);
    let (fold, indexes) = (
        fold.ok_or_else(|| usage(format!("arrays do not support {name}.at")))?,
        unwrap_arrays(&indexes),
    );
    x.run(py, |x| x.fold_at(fold, &indexes, &values.inner))
}

#[pyfunction]
pub fn transform_rows(py: Python, x: &Array, is_inverse: bool) -> PyResult<Option<Array>> {
    Ok(x.run(py, |x| x.transform_rows(is_inverse))?.map(|result| x.on_same_device(py, result)))
}

#[pyfunction]
pub fn transform_by_cufft(
    py: Python,
    x: &Array,
    axes: usize,
    is_inverse: bool,
    real_len: Option<usize>,
) -> PyResult<Option<Array>> {
    Ok(x.run(py, |x| x.transform_by_cufft(axes, is_inverse, real_len))?
        .map(|result| x.on_same_device(py, result)))
}

#[pyfunction]
pub fn factor_by_cholesky(py: Python, x: &Array) -> PyResult<()> {
    x.run(py, compute::Array::factor_by_cholesky)
}

#[pyfunction]
pub fn eliminate(py: Python, x: &Array) -> PyResult<()> {
    x.run(py, compute::Array::eliminate)
}

#[pyfunction]
pub fn substitute(py: Python, x: &Array, triangles: &Array) -> PyResult<()> {
    x.run(py, |x| x.substitute(&triangles.inner))
}

/// Runs the decomposition of cuSOLVER's that NumPy calls `name`. Each takes only some of the options.
#[pyfunction]
#[pyo3(signature = (name, x, *, right = None, columns = 0, has_vectors = true, is_full = false))]
pub fn decompose(
    py: Python,
    name: &str,
    x: &Array,
    right: Option<&Array>,
    columns: usize,
    has_vectors: bool,
    is_full: bool,
) -> PyResult<Option<Vec<Array>>> {
    let what = match (name, right) {
        ("cholesky", _) => Decomposition::Cholesky,
        ("det", _) => Decomposition::Lu,
        ("solve", Some(right)) => Decomposition::Solve(right.inner.clone()),
        ("qr", _) => Decomposition::Qr(columns),
        ("eigh", _) => Decomposition::Eigen { has_vectors },
        ("svd", _) => Decomposition::Singular { has_vectors, is_full },
        _ => return Err(usage(format!("there is no decomposition {name}"))),
    };
    let results = x.run(py, |x| x.decompose(&what))?;
    Ok(results
        .map(|results| results.into_iter().map(|result| x.on_same_device(py, result)).collect()))
}
