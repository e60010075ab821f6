//! NumPy's arrays as columns and back, without a copy. The stable ABI of Python 3.10 has no buffer
//! protocol, so this goes through `__array_interface__`.

use cuready_compute::bindings::Carried;
use cuready_compute::{self as compute, DType, Field};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::error::{raised, usage};
use crate::threads::KeptAlive;

#[pyclass(frozen, from_py_object, module = "cuready._native")]
#[derive(Clone)]
pub struct Column(pub compute::Column<'static>);

/// The memory of a contiguous array, which is kept alive.
pub struct Borrowed {
    _array: KeptAlive,
    address: usize,
    len: usize,
}

impl Borrowed {
    pub fn new(array: Bound<PyAny>) -> PyResult<Self> {
        let interface = array.getattr("__array_interface__")?;
        if !interface.get_item("strides")?.is_none() {
            return Err(usage("an array is not contiguous".to_owned()));
        }
        let (address, _): (usize, bool) = interface.get_item("data")?.extract()?;
        let len = array.getattr("nbytes")?.extract()?;
        Ok(Self { _array: KeptAlive::new(array.unbind()), address, len })
    }
}

impl AsRef<[u8]> for Borrowed {
    #[allow(unsafe_code)]
    fn as_ref(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: the array has this many bytes there, and NumPy will not resize one that is
        // referred to. As with NumPy's own functions, no thread may write to it during a job.
        unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.len)
        }
    }
}

impl Borrowed {
    /// # Safety
    /// The array must be writable, and nothing else may use it meanwhile.
    #[allow(unsafe_code)]
    pub unsafe fn as_mut(&mut self) -> &mut [u8] {
        // SAFETY: the array has this many bytes there, at an address that is never null.
        unsafe {
            std::slice::from_raw_parts_mut(
                std::ptr::with_exposed_provenance_mut(self.address),
                self.len,
            )
        }
    }
}

pub fn dtype(name: &str) -> PyResult<DType> {
    let known = "bool, uint8, int8, int16, int32, int64, float32 and float64";
    let dtype = DType::named(name).filter(|it| !matches!(it, DType::U16 | DType::U32 | DType::U64));
    dtype.ok_or_else(|| usage(format!("{name} is none of the types {known}")))
}

pub fn field(name: &str, width: Option<usize>) -> PyResult<Field> {
    dtype(name).map(|dtype| width.map_or(dtype.into(), |width| Field::array(dtype, width)))
}

#[pymethods]
impl Column {
    #[new]
    fn new(dtype: &str, width: Option<usize>, arrays: Vec<Bound<PyAny>>) -> PyResult<Self> {
        let pieces = arrays.into_iter().map(Borrowed::new).collect::<PyResult<Vec<_>>>()?;
        compute::Column::from_pieces(field(dtype, width)?, pieces).map(Self).map_err(raised)
    }

    #[staticmethod]
    fn carrying(reason: String, original: Py<PyAny>, rows: usize) -> Self {
        Self(compute::Column::carrying(Carried { reason, original: Box::new(original) }, rows))
    }

    /// What it carries, if its values are only row numbers.
    #[getter]
    fn original(&self, py: Python) -> Option<Py<PyAny>> {
        Some(self.0.field().carried()?.original.downcast_ref::<Py<PyAny>>()?.clone_ref(py))
    }

    /// The runtime keeps no part of what it makes, so NumPy may write to that. An input is read-only.
    #[getter(__array_interface__)]
    fn array_interface<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let bytes = self.0.as_bytes().ok_or_else(|| usage("the column is in pieces".to_owned()))?;
        let (field, interface) = (self.0.field(), PyDict::new(py));
        let kind = match field.dtype() {
            DType::Bool => 'b',
            DType::U8 => 'u',
            other if other.is_float() => 'f',
            _ => 'i',
        };
        let shape = [self.0.rows()].into_iter().chain(field.width()).collect::<Vec<_>>();
        interface.set_item("version", 3)?;
        interface.set_item("shape", pyo3::types::PyTuple::new(py, shape)?)?;
        interface.set_item("typestr", format!("<{kind}{}", field.dtype().size()))?;
        interface.set_item("data", (bytes.as_ptr().expose_provenance(), !self.0.is_own()))?;
        Ok(interface)
    }
}
