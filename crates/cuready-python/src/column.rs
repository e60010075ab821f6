//! Converts NumPy arrays to columns and back, without a copy. The stable ABI of Python 3.10 has no
//! buffer protocol, so this uses `__array_interface__`.

use std::ops::Range;

use cuready_compute::bindings::{Bitmap, Content, Original, ValueType};
use cuready_compute::{self as compute, Field};
use pyo3::call::PyCallArgs;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::dtype::{column_type, kind_letter};
use crate::error::{in_python, to_exception, usage};
use crate::threads::KeptAlive;
use crate::value::Type;

#[pyclass(frozen, from_py_object, module = "cuready._native")]
#[derive(Clone)]
pub struct Column(pub compute::Column<'static>);

/// The memory of a contiguous NumPy array, which this keeps alive.
pub struct NumpyBytes {
    _array: KeptAlive,
    address: usize,
    len: usize,
    is_read_only: bool,
}

impl NumpyBytes {
    /// # Safety
    /// - The object's `__array_interface__` and `nbytes` must be true, as a plain `numpy.ndarray`'s
    ///   are.
    /// - As with NumPy's own functions, no thread may write to the array while its bytes are read.
    #[allow(unsafe_code)]
    pub unsafe fn new(array: Bound<PyAny>) -> PyResult<Self> {
        let interface = array.getattr("__array_interface__")?;
        if !interface.get_item("strides")?.is_none() {
            return Err(usage("the NumPy array is not contiguous".to_owned()));
        }
        let (address, is_read_only): (usize, bool) = interface.get_item("data")?.extract()?;
        let len = array.getattr("nbytes")?.extract()?;
        Ok(Self { _array: KeptAlive::new(array.unbind()), address, len, is_read_only })
    }
}

impl AsRef<[u8]> for NumpyBytes {
    #[allow(unsafe_code)]
    fn as_ref(&self) -> &[u8] {
        if self.len == 0 {
            return &[];
        }
        // SAFETY: `new` was promised these bytes, and NumPy does not resize an array that is
        // referred to.
        unsafe {
            std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.address), self.len)
        }
    }
}

impl NumpyBytes {
    /// # Safety
    /// Nothing else may read or write the array while the slice is in use.
    #[allow(unsafe_code)]
    pub unsafe fn as_mut(&mut self) -> PyResult<&mut [u8]> {
        if self.is_read_only {
            return Err(usage("the NumPy array is read-only".to_owned()));
        }
        let start = std::ptr::with_exposed_provenance_mut(self.address);
        // SAFETY: `new` was promised these bytes, whose address is never null, and they are
        // writable.
        Ok(unsafe { std::slice::from_raw_parts_mut(start, self.len) })
    }
}

pub fn field(name: &str, width: Option<usize>) -> PyResult<Field> {
    column_type(name).map(|dtype| width.map_or(dtype.into(), |width| Field::array(dtype, width)))
}

/// A column that stays on the host, as an object with the methods of `_carried.Carried`.
struct PythonOriginal(Py<PyAny>);

impl PythonOriginal {
    fn ask(
        &self,
        method: &str,
        arguments: impl for<'py> PyCallArgs<'py>,
    ) -> compute::Result<compute::Column<'static>> {
        in_python(|py| Ok(self.0.call_method1(py, method, arguments)?.extract::<Column>(py)?.0))
    }
}

impl Original for PythonOriginal {
    fn content(&self) -> compute::Result<Content> {
        in_python(|py| {
            Ok(match self.0.call_method0(py, "content")?.extract::<Option<Type>>(py)? {
                None => Content::Opaque,
                Some(found) if found.is_text() => Content::Text,
                Some(found) => Content::Convertible(found.value_type()?),
            })
        })
    }

    fn values(&self, rows: Range<usize>) -> compute::Result<compute::Column<'static>> {
        self.ask("values", (rows.start, rows.end))
    }

    fn is_valid(&self, rows: Range<usize>) -> compute::Result<compute::Column<'static>> {
        self.ask("is_valid", (rows.start, rows.end))
    }

    fn equals_text(
        &self,
        rows: Range<usize>,
        text: &str,
    ) -> compute::Result<compute::Column<'static>> {
        self.ask("equals", (rows.start, rows.end, text))
    }

    fn equals(
        &self,
        rows: Range<usize>,
        other: &dyn Original,
    ) -> compute::Result<compute::Column<'static>> {
        let other: &Self = other.downcast().expect("Python made every column of this source");
        self.ask("equals", (rows.start, rows.end, &other.0))
    }
}

fn borrow(array: Bound<PyAny>) -> PyResult<NumpyBytes> {
    // SAFETY: the package passes only plain NumPy arrays, and documents that they must not
    // change during a job.
    #[allow(unsafe_code)]
    unsafe {
        NumpyBytes::new(array)
    }
}

/// One chunk's bytes and the index of its first bit, if it has nulls, and its number of rows.
type ChunkNulls<'py> = (Option<(Bound<'py, PyAny>, usize)>, usize);

fn borrowed(field: Field, arrays: Vec<Bound<PyAny>>) -> PyResult<Column> {
    let pieces = arrays.into_iter().map(borrow).collect::<PyResult<Vec<_>>>()?;
    compute::Column::from_pieces(field, pieces).map(Column).map_err(to_exception)
}

#[pymethods]
impl Column {
    #[new]
    fn new(dtype: &str, width: Option<usize>, arrays: Vec<Bound<PyAny>>) -> PyResult<Self> {
        borrowed(field(dtype, width)?, arrays)
    }

    /// A column of times or decimals, over the integers that hold them.
    #[staticmethod]
    fn typed(value_type: Type, arrays: Vec<Bound<PyAny>>) -> PyResult<Self> {
        borrowed(value_type.value_type()?.into(), arrays)
    }

    #[staticmethod]
    fn carrying(reason: String, original: Py<PyAny>, rows: usize) -> Self {
        Self(compute::Column::without_values(
            Field::carrying(reason, PythonOriginal(original)),
            rows,
        ))
    }

    fn with_bitmaps(&self, chunks: Vec<ChunkNulls>) -> PyResult<Self> {
        let bitmap = |(nulls, rows): ChunkNulls| {
            let nulls = nulls.map(|(bytes, first)| PyResult::Ok((borrow(bytes)?, first)));
            Ok(Bitmap::new(nulls.transpose()?, rows))
        };
        let bitmaps = chunks.into_iter().map(bitmap).collect::<PyResult<Vec<_>>>()?;
        Ok(Self(self.0.clone().with_bitmaps(bitmaps)))
    }

    fn as_numpy_times(&self, value_type: Type) -> PyResult<Self> {
        Ok(Self(self.0.clone().as_numpy_times(value_type.value_type()?)))
    }

    /// A column of the same type, for a job that does not read it.
    fn without_values(&self, rows: usize) -> Self {
        Self(compute::Column::without_values(self.0.field().clone(), rows))
    }

    /// The type, unless it is that of plain numbers.
    #[getter]
    fn value_type(&self) -> Option<Type> {
        let value_type = self.0.field().value_type();
        (!matches!(value_type, ValueType::Number(_))).then(|| Type::of(value_type))
    }

    /// Whether each row is not null, if any is.
    #[getter]
    fn validity(&self) -> Option<Self> {
        self.0.validity().map(Self)
    }

    /// For a column that is only carried along, the original.
    #[getter]
    fn original(&self, py: Python) -> Option<Py<PyAny>> {
        Some(self.0.field().carried()?.original.downcast::<PythonOriginal>()?.0.clone_ref(py))
    }

    /// For carried strings, the one that replaces their nulls.
    #[getter]
    fn fill(&self) -> Option<&str> {
        self.0.field().carried()?.fill.as_deref()
    }

    /// A result is writable, because the runtime keeps no reference to it. A column that is still
    /// an input is read-only.
    #[getter(__array_interface__)]
    fn array_interface<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyDict>> {
        let bytes =
            self.0.as_bytes().ok_or_else(|| usage("the column is not contiguous".to_owned()))?;
        let (field, interface) = (self.0.field(), PyDict::new(py));
        let kind = kind_letter(field.dtype());
        // A decimal is two words.
        let width = field.width().or(field.value_type().is_decimal().then_some(2));
        let shape = [self.0.rows()].into_iter().chain(width).collect::<Vec<_>>();
        interface.set_item("version", 3)?;
        interface.set_item("shape", pyo3::types::PyTuple::new(py, shape)?)?;
        interface.set_item("typestr", format!("<{kind}{}", field.dtype().size()))?;
        interface.set_item("data", (bytes.as_ptr().expose_provenance(), !self.0.is_own()))?;
        Ok(interface)
    }
}
