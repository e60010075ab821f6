//! Arrays, which `cuready.array` wraps.
//!
//! Whatever takes a runtime's lock lets go of the GIL first, because its holder may be waiting for
//! the GIL to look for Ctrl-C.

use cuready_compute::array::{self as compute, Axes, Index, Operand};
use cuready_compute::bindings::{Compare, Operation};
use cuready_compute::{DType, Result};
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyEllipsis, PyInt, PySlice, PyString, PyTuple};

use crate::column::Borrowed;
use crate::error::{raised, usage};
use crate::expr::scalar;
use crate::runtime::Runtime;
use crate::threads::WithoutGil;

const ASSIGN: &str = "copyto";

/// Python names a type by its place here.
pub const DTYPES: [DType; 11] = {
    use DType::*;
    [Bool, I8, I16, I32, I64, U8, U16, U32, U64, F32, F64]
};

#[pyclass(frozen, module = "cuready._native")]
pub struct Array {
    pub inner: compute::Array,
    /// The `cuready.Runtime` that it is on.
    #[pyo3(get)]
    pub device: Py<PyAny>,
}

fn native_name(py: Python<'_>) -> &Bound<'_, PyString> {
    intern!(py, "_native")
}

fn slice_names(py: Python<'_>) -> [&Bound<'_, PyString>; 3] {
    [intern!(py, "start"), intern!(py, "stop"), intern!(py, "step")]
}

/// A name's first use lets go of the GIL while it holds a lock. A child forked at that moment would
/// wait for the lock for ever, so each is used once when the module is imported.
pub fn intern_names(py: Python) {
    native_name(py);
    slice_names(py);
}

pub fn runtime_of(device: &Bound<PyAny>) -> PyResult<cuready_compute::Runtime> {
    Ok(device.getattr(native_name(device.py()))?.cast::<Runtime>()?.get().0.clone())
}

/// An array that is made on a device.
pub fn made(
    device: &Bound<PyAny>,
    make: impl FnOnce(&cuready_compute::Runtime) -> Result<compute::Array> + Send,
) -> PyResult<Array> {
    let runtime = runtime_of(device)?;
    Ok(Array {
        inner: device.py().without_gil(|| make(&runtime)).map_err(raised)?,
        device: device.clone().unbind(),
    })
}

/// An operand of the operation `name`, beside `like`.
fn operand(value: &Bound<PyAny>, like: &compute::Array, name: &str) -> PyResult<Operand> {
    if let Ok(array) = value.cast::<Array>() {
        return Ok((&array.get().inner).into());
    }
    // What fails is a whole number beyond `int64`.
    scalar(value).map(Operand::from).or_else(|_| match (value.extract::<u64>(), like.dtype()) {
        (Ok(large), DType::U64) => {
            let array = || {
                compute::Array::full(like.runtime(), &[], large.cast_signed(), DType::I64)?
                    .cast(DType::U64)
            };
            value.py().without_gil(array).map(Operand::from).map_err(raised)
        }
        (_, dtype)
            if dtype.is_float() || name == "divide" || (dtype, name) == (DType::Bool, ASSIGN) =>
        {
            Ok(value.extract::<f64>()?.into())
        }
        _ if Compare::named(name).is_some() => {
            Ok(if value.lt(0)? { f64::MIN } else { f64::MAX }.into())
        }
        (_, dtype) => {
            Err(PyOverflowError::new_err(format!("a whole number does not fit in {dtype}")))
        }
    })
}

pub fn inners(arrays: &[Py<Array>]) -> Vec<compute::Array> {
    arrays.iter().map(|it| it.get().inner.clone()).collect()
}

/// Applies the operation that NumPy calls `name`. One operand is an array.
#[pyfunction]
#[pyo3(signature = (name, out, *operands))]
pub fn apply(
    name: &str,
    out: Option<&Array>,
    operands: &Bound<PyTuple>,
) -> PyResult<Option<Array>> {
    let (py, operation) = (operands.py(), Operation::named(name, operands.len()));
    let operation = operation.ok_or_else(|| usage(format!("arrays have no {name}")))?;
    let last = operands.iter().rev().find_map(|it| it.cast_into::<Array>().ok());
    let last = last.ok_or_else(|| PyTypeError::new_err("one operand must be an array"))?;
    let operands = operands
        .iter()
        .map(|it| operand(&it, &last.get().inner, name))
        .collect::<PyResult<Vec<_>>>()?;
    match out {
        Some(out) => py
            .without_gil(|| operation.apply_into(&operands, &out.inner))
            .map(|()| None)
            .map_err(raised),
        None => last.get().derive(py, |_| operation.apply(&operands)).map(Some),
    }
}

/// A bound beyond any array's size means the same as the largest.
fn bound(slice: &Bound<PySlice>, name: &Bound<PyString>) -> PyResult<Option<isize>> {
    let value = slice.getattr(name)?;
    value.extract().or_else(|error| match value.is_instance_of::<PyInt>() {
        true => Ok(Some(if value.lt(0)? { -isize::MAX } else { isize::MAX })),
        false => Err(error),
    })
}

/// `None` if it needs more than a view.
fn index(item: Bound<PyAny>) -> PyResult<Option<Index>> {
    let py = item.py();
    Ok(if let Ok(slice) = item.cast::<PySlice>() {
        let [start, stop, step] = slice_names(py).map(|name| bound(slice, name));
        Some(Index::Slice(start?, stop?, step?.unwrap_or(1)))
    } else if item.is_exact_instance_of::<PyInt>() {
        Some(Index::At(item.extract().unwrap_or(isize::MAX)))
    } else if item.is(PyEllipsis::get(py)) {
        Some(Index::Ellipsis)
    } else {
        item.is_none().then_some(Index::NewAxis)
    })
}

impl Array {
    pub fn beside(&self, py: Python, inner: compute::Array) -> Self {
        Self { inner, device: self.device.clone_ref(py) }
    }

    pub fn derive(
        &self,
        py: Python,
        work: impl FnOnce(&compute::Array) -> Result<compute::Array> + Send,
    ) -> PyResult<Self> {
        Ok(self.beside(py, py.without_gil(|| work(&self.inner)).map_err(raised)?))
    }

    fn view(&self, py: Python, view: Result<compute::Array>) -> PyResult<Self> {
        Ok(self.beside(py, view.map_err(raised)?))
    }
}

#[pymethods]
impl Array {
    #[staticmethod]
    fn zeros(device: &Bound<PyAny>, shape: Vec<usize>, dtype: usize) -> PyResult<Self> {
        made(device, |runtime| compute::Array::zeros(runtime, &shape, DTYPES[dtype]))
    }

    #[staticmethod]
    fn arange(device: &Bound<PyAny>, shape: Vec<usize>) -> PyResult<Self> {
        made(device, |runtime| compute::Array::arange(runtime, &shape))
    }

    #[staticmethod]
    fn upload(
        device: &Bound<PyAny>,
        host: Bound<PyAny>,
        shape: Vec<usize>,
        dtype: usize,
    ) -> PyResult<Self> {
        let host = Borrowed::new(host)?;
        made(device, |runtime| {
            compute::Array::from_bytes(runtime, host.as_ref(), &shape, DTYPES[dtype])
        })
    }

    #[staticmethod]
    fn concatenate(py: Python, arrays: Vec<Py<Self>>, axis: isize) -> PyResult<Self> {
        let whole = py
            .without_gil(|| compute::Array::concatenate(&inners(&arrays), axis))
            .map_err(raised)?;
        Ok(arrays[0].get().beside(py, whole))
    }

    /// Fills a NumPy array that has just been made for it.
    fn download(&self, py: Python, host: Bound<PyAny>) -> PyResult<()> {
        let mut host = Borrowed::new(host)?;
        // SAFETY: nothing else has the array yet.
        #[allow(unsafe_code)]
        let bytes = unsafe { host.as_mut() };
        py.without_gil(|| self.inner.read_bytes(bytes)).map_err(raised)
    }

    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.inner.shape())
    }

    #[getter]
    fn strides(&self) -> Vec<isize> {
        self.inner.strides().into()
    }

    #[getter]
    fn dtype(&self) -> Option<usize> {
        DTYPES.iter().position(|&it| it == self.inner.dtype())
    }

    fn start(&self, py: Python) -> PyResult<()> {
        py.without_gil(|| self.inner.start()).map_err(raised)
    }

    fn wait(&self, py: Python) -> PyResult<()> {
        py.without_gil(|| self.inner.wait()).map_err(raised)
    }

    fn cast(&self, py: Python, dtype: usize) -> PyResult<Self> {
        self.derive(py, |it| it.cast(DTYPES[dtype]))
    }

    fn packed(&self, py: Python) -> PyResult<Self> {
        self.derive(py, compute::Array::packed)
    }

    fn index(&self, key: &Bound<PyTuple>) -> PyResult<Option<Self>> {
        let indexes = key.iter().map(index).collect::<PyResult<Option<Vec<_>>>>()?;
        indexes.map(|it| self.view(key.py(), self.inner.index(&it))).transpose()
    }

    fn transpose(&self, py: Python) -> Self {
        self.beside(py, self.inner.transpose())
    }

    fn permute(&self, py: Python, axes: Vec<isize>) -> PyResult<Self> {
        self.view(py, self.inner.permute(&axes))
    }

    fn broadcast_to(&self, py: Python, shape: Vec<usize>) -> PyResult<Self> {
        self.view(py, self.inner.broadcast_to(&shape))
    }

    fn reshape(&self, py: Python, shape: Vec<isize>, may_copy: bool) -> PyResult<Self> {
        match self.inner.reshape_view(&shape).map_err(raised)? {
            Some(view) => Ok(self.beside(py, view)),
            None if may_copy => self.derive(py, |it| it.reshape(&shape)),
            None => Err(usage("the array cannot take that shape without a copy".to_owned())),
        }
    }

    fn split(&self, py: Python, at: Vec<isize>, axis: isize) -> PyResult<Vec<Self>> {
        Ok(self
            .inner
            .split(&at, axis)
            .map_err(raised)?
            .into_iter()
            .map(|it| self.beside(py, it))
            .collect())
    }

    fn reduce(
        &self,
        py: Python,
        name: &str,
        axes: Option<Vec<isize>>,
        keeps: bool,
    ) -> PyResult<Self> {
        let axes = axes.map_or(Axes::from(..), |it| it[..].into());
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
            _ => return Err(usage(format!("arrays have no {name}"))),
        };
        self.derive(py, |it| reduce(it, if keeps { Axes::kept(axes) } else { axes }))
    }

    fn matmul(&self, py: Python, other: &Self) -> PyResult<Self> {
        self.derive(py, |it| it.matmul(&other.inner))
    }

    fn assign(&self, value: &Bound<PyAny>) -> PyResult<()> {
        let operand = operand(value, &self.inner, ASSIGN)?;
        value.py().without_gil(|| self.inner.assign(operand)).map_err(raised)
    }

    fn receive(&self, py: Python, result: &Self) -> PyResult<()> {
        py.without_gil(|| self.inner.receive(|| Ok(result.inner.clone()))).map_err(raised)
    }

    fn take(&self, py: Python, indexes: Vec<Py<Self>>, is_checked: bool) -> PyResult<Self> {
        let take = if is_checked { compute::Array::take_unchecked } else { compute::Array::take };
        self.derive(py, |it| take(it, &inners(&indexes)))
    }

    fn put(
        &self,
        py: Python,
        indexes: Vec<Py<Self>>,
        value: &Self,
        is_checked: bool,
    ) -> PyResult<()> {
        let put = if is_checked { compute::Array::put_unchecked } else { compute::Array::put };
        py.without_gil(|| put(&self.inner, &inners(&indexes), Operand::from(&value.inner)))
            .map_err(raised)
    }
}
