//! Reads what stands between an array's square brackets.

use cuready_compute::array::Index;
use pyo3::exceptions::PyValueError;
use pyo3::ffi;
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyInt, PySlice, PyTuple};
use smallvec::SmallVec;

fn slice_index(slice: &Bound<PySlice>) -> PyResult<Index> {
    let (mut start, mut stop, mut step) = (0, 0, 0);
    // SAFETY: the object is a slice, the pointers are to live integers, and this thread has the GIL.
    #[allow(unsafe_code)]
    let status = unsafe { ffi::PySlice_Unpack(slice.as_ptr(), &mut start, &mut stop, &mut step) };
    match (status != 0).then(|| PyErr::fetch(slice.py())) {
        // A missing or huge bound comes saturated, which means the same for any array.
        None => Ok(Index::Slice(Some(start), Some(stop), step)),
        // The step is zero, for which the array raises the package's own error.
        Some(error)
            if error.is_instance_of::<PyValueError>(slice.py())
                && !slice.getattr("step")?.is_truthy()? =>
        {
            Ok(Index::Slice(None, None, 0))
        }
        Some(error) => Err(error),
    }
}

fn entry(item: &Bound<PyAny>) -> PyResult<Option<Index>> {
    Ok(if item.is_exact_instance_of::<PyInt>() {
        Some(Index::At(item.extract().unwrap_or(isize::MAX)))
    } else if let Ok(slice) = item.cast_exact::<PySlice>() {
        Some(slice_index(slice)?)
    } else if item.is(PyEllipsis::get(item.py())) {
        Some(Index::Ellipsis)
    } else {
        item.is_none().then_some(Index::NewAxis)
    })
}

/// The entries of a key that gives a view. It is `None` if the key has any other, such as an array.
pub fn basic_indexes(key: &Bound<PyAny>) -> PyResult<Option<SmallVec<[Index; 4]>>> {
    match key.cast_exact::<PyTuple>() {
        Ok(entries) => entries.iter_borrowed().map(|item| entry(&item)).collect(),
        Err(_) => Ok(entry(key)?.map(|index| [index].into_iter().collect())),
    }
}
