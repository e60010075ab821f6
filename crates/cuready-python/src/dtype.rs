//! Element types, which cross between Rust and Python under NumPy's names for them.

use cuready_compute::DType;
use cuready_compute::bindings::NumberKind;
use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::PyString;

use crate::error::usage;

/// The names of some types, ordered by kind and then by size.
fn names(include: impl Fn(DType) -> bool) -> Vec<&'static str> {
    let mut types: Vec<_> = DType::ALL.iter().copied().filter(|&dtype| include(dtype)).collect();
    types.sort_by_key(|dtype| ("biufc".find(kind_letter(*dtype)), dtype.size()));
    types.into_iter().map(DType::name).collect()
}

/// The names of the types that an array can hold.
#[pyfunction]
pub fn array_types() -> Vec<&'static str> {
    names(|_| true)
}

/// The names of the types that a dataset's steps can read.
#[pyfunction]
pub fn column_types() -> Vec<&'static str> {
    names(DType::is_importable)
}

fn unknown(name: &str, known: &[&str]) -> PyErr {
    usage(format!("{name} is none of the types that are supported: {}", known.join(", ")))
}

pub fn array_type(name: &str) -> PyResult<DType> {
    DType::named(name).ok_or_else(|| unknown(name, &array_types()))
}

pub fn column_type(name: &str) -> PyResult<DType> {
    let dtype = DType::named(name).filter(|dtype| dtype.is_importable());
    dtype.ok_or_else(|| unknown(name, &column_types()))
}

/// A type's name as a Python string. The strings are made once, since arrays are often asked
/// for their type.
pub fn interned_name(py: Python<'_>, dtype: DType) -> &Bound<'_, PyString> {
    static NAMES: PyOnceLock<Vec<Py<PyString>>> = PyOnceLock::new();
    let intern = |dtype: &DType| PyString::intern(py, dtype.name()).unbind();
    // `ALL` is in the order of the variants, because both come from one table.
    NAMES.get_or_init(py, || DType::ALL.iter().map(intern).collect())[dtype as usize].bind(py)
}

/// NumPy's `dtype.kind`.
pub fn kind_letter(dtype: DType) -> char {
    match dtype.kind() {
        NumberKind::Bool => 'b',
        NumberKind::Signed => 'i',
        NumberKind::Unsigned => 'u',
        NumberKind::Float => 'f',
        NumberKind::Complex => 'c',
    }
}
