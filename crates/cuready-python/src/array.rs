//! The class `cuready.array.ndarray`. It has here the methods that loops call most, because a call of
//! a Python method would take longer than a small operation. The package adds the others.
//!
//! Every call that takes a runtime's lock releases the GIL first. The lock's holder may be waiting
//! for the GIL to check for Ctrl-C, so holding both could deadlock.

use cuready_compute::array::{self as compute, Index};
use cuready_compute::bindings::{Binary, Compare, Operation, Unary};
use cuready_compute::{DType, Result};
use pyo3::IntoPyObjectExt;
use pyo3::basic::CompareOp;
use pyo3::exceptions::PyTypeError;
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyBytes, PyInt, PyString, PyTuple};

use crate::dtype::interned_name;
use crate::error::{to_exception, usage};
use crate::index::basic_indexes;
use crate::operand::{self, Other, Usable};
use crate::runtime::Runtime;
use crate::threads::WithoutGil;

/// Values of one type along any number of axes, on a GPU or the host. `asarray` makes one.
#[pyclass(name = "ndarray", module = "cuready.array", subclass, weakref)]
pub struct Array {
    pub inner: compute::Array,
    /// The runtime that holds the array.
    #[pyo3(get)]
    pub device: Py<PyAny>,
}

fn native_name(py: Python<'_>) -> &Bound<'_, PyString> {
    intern!(py, "_native")
}

/// Interns every string that this module caches. The first use of one releases the GIL while it
/// holds a lock, and a child that was forked at that moment would wait for the lock for ever. So
/// they are all first used when the module is imported.
pub fn intern_names(py: Python) {
    native_name(py);
    interned_name(py, DType::Bool);
}

pub fn runtime_of(device: &Bound<PyAny>) -> PyResult<cuready_compute::Runtime> {
    Ok(device.getattr(native_name(device.py()))?.cast::<Runtime>()?.get().0.clone())
}

/// Makes an array on a device, which is a `cuready.Runtime`.
pub fn new_array(
    device: &Bound<PyAny>,
    make: impl FnOnce(&cuready_compute::Runtime) -> Result<compute::Array> + Send,
) -> PyResult<Array> {
    let runtime = runtime_of(device)?;
    Ok(Array {
        inner: device.py().without_gil(|| make(&runtime)).map_err(to_exception)?,
        device: device.clone().unbind(),
    })
}

pub fn unwrap_arrays(arrays: &[PyRef<Array>]) -> Vec<compute::Array> {
    arrays.iter().map(|array| array.inner.clone()).collect()
}

impl Array {
    pub fn on_same_device(&self, py: Python, inner: compute::Array) -> Self {
        Self { inner, device: self.device.clone_ref(py) }
    }

    /// Runs `work` without the GIL.
    pub fn run<T: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&compute::Array) -> Result<T> + Send,
    ) -> PyResult<T> {
        py.without_gil(|| work(&self.inner)).map_err(to_exception)
    }

    pub fn derive(
        &self,
        py: Python,
        work: impl FnOnce(&compute::Array) -> Result<compute::Array> + Send,
    ) -> PyResult<Self> {
        Ok(self.on_same_device(py, self.run(py, work)?))
    }

    /// Wraps a view, which needs no lock and so can be made with the GIL.
    pub fn viewed(&self, py: Python, view: Result<compute::Array>) -> PyResult<Self> {
        Ok(self.on_same_device(py, view.map_err(to_exception)?))
    }

    fn unary(&self, py: Python, op: Unary) -> PyResult<Self> {
        self.derive(py, |array| Operation::from(op).apply(&[array.into()]))
    }

    fn forward(&self, op: impl Into<Operation>, Usable(other): Usable) -> PyResult<Self> {
        let (py, operation) = (other.py(), op.into());
        let other = Other::convert(other, self)?.operand(&self.inner, Some(operation))?;
        self.derive(py, |array| operation.apply(&[array.into(), other]))
    }

    fn reflected(&self, op: Binary, Usable(other): Usable) -> PyResult<Self> {
        let (py, operation) = (other.py(), Operation::from(op));
        let other = Other::convert(other, self)?.operand(&self.inner, Some(operation))?;
        self.derive(py, |array| operation.apply(&[other, array.into()]))
    }

    fn in_place(&self, op: Binary, Usable(other): Usable) -> PyResult<()> {
        let (py, operation) = (other.py(), Operation::from(op));
        let other = Other::convert(other, self)?.operand(&self.inner, Some(operation))?;
        self.run(py, |array| operation.apply_into(&[array.into(), other], array))
    }

    /// The only value, for a conversion that raises `TypeError` if there are several.
    fn number<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.inner.size() != 1 {
            return Err(PyTypeError::new_err(format!(
                "an array of shape {} cannot be converted to one number",
                self.shape(py)?
            )));
        }
        operand::item(py, &self.inner)
    }
}

#[pymethods]
impl Array {
    #[new]
    #[pyo3(signature = (shape, dtype = None, *, _view_of = None))]
    fn new(
        shape: &Bound<PyAny>,
        dtype: Option<&Bound<PyAny>>,
        _view_of: Option<PyRef<Self>>,
    ) -> PyResult<Self> {
        // This is how a subclass makes an instance that shares another array's values.
        if let Some(other) = _view_of {
            return Ok(other.on_same_device(shape.py(), other.inner.clone()));
        }
        let empty = shape.py().import("cuready.array")?.call_method1("empty", (shape, dtype))?;
        let empty = empty.cast::<Self>()?.borrow();
        Ok(empty.on_same_device(shape.py(), empty.inner.clone()))
    }

    /// The size of each axis. Assigning to it reshapes the array, if that needs no copy.
    #[getter]
    fn shape<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyTuple>> {
        PyTuple::new(py, self.inner.shape())
    }

    #[setter]
    fn set_shape(&mut self, shape: &Bound<PyAny>) -> PyResult<()> {
        let shape: Vec<isize> =
            shape.extract().or_else(|_| shape.extract().map(|size| vec![size]))?;
        let view = self.inner.reshape_view(&shape).map_err(to_exception)?;
        self.inner = view.ok_or_else(|| {
            usage("the array cannot take that shape without a copy; use reshape".to_owned())
        })?;
        Ok(())
    }

    /// The number of axes.
    #[getter]
    fn ndim(&self) -> usize {
        self.inner.ndim()
    }

    /// The number of values.
    #[getter]
    fn size(&self) -> usize {
        self.inner.size()
    }

    #[getter]
    fn _type_name<'py>(&self, py: Python<'py>) -> Bound<'py, PyString> {
        interned_name(py, self.inner.dtype()).clone()
    }

    /// A view with its axes reversed.
    #[getter(T)]
    fn transposed(&self, py: Python) -> Self {
        self.on_same_device(py, self.inner.transpose())
    }

    /// A contiguous copy.
    fn copy(&self, py: Python) -> PyResult<Self> {
        self.derive(py, compute::Array::copy)
    }

    /// Its only value, as a Python number.
    fn item<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.inner.size() != 1 {
            return Err(usage(format!(
                "item() needs exactly one value, but the shape is {}",
                self.shape(py)?
            )));
        }
        operand::item(py, &self.inner)
    }

    fn __bool__(&self, py: Python) -> PyResult<bool> {
        match self.inner.size() {
            1 => operand::item(py, &self.inner)?.is_truthy(),
            size => {
                Err(usage(format!("the truth of {size} values is ambiguous; use any() or all()")))
            }
        }
    }

    fn __float__(&self, py: Python) -> PyResult<f64> {
        self.number(py)?.extract()
    }

    fn __int__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        py.get_type::<PyInt>().call1((self.number(py)?,))
    }

    fn __index__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        if self.inner.ndim() > 0 || !self.inner.dtype().is_integer() {
            return Err(PyTypeError::new_err(
                "only a 0-dimensional integer array can be used as an index",
            ));
        }
        operand::item(py, &self.inner)
    }

    fn __len__(&self) -> PyResult<usize> {
        self.inner
            .shape()
            .first()
            .copied()
            .ok_or_else(|| PyTypeError::new_err("a 0-dimensional array has no length"))
    }

    fn __getitem__<'py>(
        this: &Bound<'py, Self>,
        key: &Bound<'py, PyAny>,
    ) -> PyResult<Bound<'py, PyAny>> {
        let Some(indexes) = basic_indexes(key)? else { return this.call_method1("_read", (key,)) };
        let (py, array) = (this.py(), this.try_borrow()?);
        let view = array.viewed(py, array.inner.index(&indexes))?;
        // For one element NumPy returns a scalar, which later writes do not change, so it is copied.
        let is_element = view.inner.ndim() == 0 && !indexes.contains(&Index::Ellipsis);
        if is_element { view.copy(py)? } else { view }.into_bound_py_any(py)
    }

    fn __setitem__(this: &Bound<Self>, key: &Bound<PyAny>, value: &Bound<PyAny>) -> PyResult<()> {
        let Some((indexes, value)) = basic_indexes(key)?.zip(Other::plain(value)) else {
            return this.call_method1("_write", (key, value)).map(drop);
        };
        let view = this.try_borrow()?.inner.index(&indexes).map_err(to_exception)?;
        let value = value.operand(&view, None)?;
        this.py().without_gil(|| view.assign(value)).map_err(to_exception)
    }

    fn __delitem__(&self, _key: &Bound<PyAny>) -> PyResult<()> {
        Err(usage("an array's values cannot be deleted".to_owned()))
    }

    fn __richcmp__<'py>(
        &self,
        other: &Bound<'py, PyAny>,
        op: CompareOp,
    ) -> PyResult<Bound<'py, PyAny>> {
        let (py, op) = (
            other.py(),
            match op {
                CompareOp::Eq => Compare::Eq,
                CompareOp::Ne => Compare::Ne,
                CompareOp::Lt => Compare::Lt,
                CompareOp::Le => Compare::Le,
                CompareOp::Gt => Compare::Gt,
                CompareOp::Ge => Compare::Ge,
            },
        );
        // As in NumPy, no value equals None or a string.
        let is_no_number = other.is_none()
            || other.is_instance_of::<PyString>()
            || other.is_instance_of::<PyBytes>();
        if is_no_number && matches!(op, Compare::Eq | Compare::Ne) {
            let filled = |array: &compute::Array| {
                compute::Array::full(array.runtime(), array.shape(), op == Compare::Ne, DType::Bool)
            };
            return self.derive(py, filled)?.into_bound_py_any(py);
        }
        match other.extract() {
            Ok(other) => self.forward(op, other)?.into_bound_py_any(py),
            Err(_) => Ok(py.NotImplemented().into_bound(py)),
        }
    }

    fn __pow__(&self, other: Usable, modulus: Option<&Bound<PyAny>>) -> PyResult<Self> {
        match modulus {
            Some(_) => Err(PyTypeError::new_err("pow of an array does not support a modulus")),
            None => self.forward(Binary::Pow, other),
        }
    }

    fn __rpow__(&self, other: Usable, _modulus: Option<&Bound<PyAny>>) -> PyResult<Self> {
        self.reflected(Binary::Pow, other)
    }

    fn __ipow__(&self, other: Usable, _modulus: Option<&Bound<PyAny>>) -> PyResult<()> {
        self.in_place(Binary::Pow, other)
    }

    fn __matmul__(&self, other: &Bound<PyAny>) -> PyResult<Self> {
        let right = operand::as_array(other, &self.device)?;
        self.derive(other.py(), |left| left.matmul(&right))
    }

    fn __rmatmul__(&self, other: &Bound<PyAny>) -> PyResult<Self> {
        let left = operand::as_array(other, &self.device)?;
        self.derive(other.py(), |right| left.matmul(right))
    }

    fn __neg__(&self, py: Python) -> PyResult<Self> {
        self.unary(py, Unary::Neg)
    }

    fn __abs__(&self, py: Python) -> PyResult<Self> {
        self.unary(py, Unary::Abs)
    }

    fn __invert__(&self, py: Python) -> PyResult<Self> {
        self.unary(py, Unary::Not)
    }

    fn __add__(&self, other: Usable) -> PyResult<Self> {
        self.forward(Binary::Add, other)
    }

    fn __radd__(&self, other: Usable) -> PyResult<Self> {
        self.reflected(Binary::Add, other)
    }

    fn __iadd__(&self, other: Usable) -> PyResult<()> {
        self.in_place(Binary::Add, other)
    }

    fn __sub__(&self, other: Usable) -> PyResult<Self> {
        self.forward(Binary::Sub, other)
    }

    fn __rsub__(&self, other: Usable) -> PyResult<Self> {
        self.reflected(Binary::Sub, other)
    }

    fn __isub__(&self, other: Usable) -> PyResult<()> {
        self.in_place(Binary::Sub, other)
    }

    fn __mul__(&self, other: Usable) -> PyResult<Self> {
        self.forward(Binary::Mul, other)
    }

    fn __rmul__(&self, other: Usable) -> PyResult<Self> {
        self.reflected(Binary::Mul, other)
    }

    fn __imul__(&self, other: Usable) -> PyResult<()> {
        self.in_place(Binary::Mul, other)
    }

    fn __truediv__(&self, other: Usable) -> PyResult<Self> {
        self.forward(Binary::Div, other)
    }

    fn __rtruediv__(&self, other: Usable) -> PyResult<Self> {
        self.reflected(Binary::Div, other)
    }

    fn __itruediv__(&self, other: Usable) -> PyResult<()> {
        self.in_place(Binary::Div, other)
    }

    fn __floordiv__(&self, other: Usable) -> PyResult<Self> {
        self.forward(Binary::FloorDiv, other)
    }

    fn __rfloordiv__(&self, other: Usable) -> PyResult<Self> {
        self.reflected(Binary::FloorDiv, other)
    }

    fn __ifloordiv__(&self, other: Usable) -> PyResult<()> {
        self.in_place(Binary::FloorDiv, other)
    }

    fn __mod__(&self, other: Usable) -> PyResult<Self> {
        self.forward(Binary::Rem, other)
    }

    fn __rmod__(&self, other: Usable) -> PyResult<Self> {
        self.reflected(Binary::Rem, other)
    }

    fn __imod__(&self, other: Usable) -> PyResult<()> {
        self.in_place(Binary::Rem, other)
    }

    fn __and__(&self, other: Usable) -> PyResult<Self> {
        self.forward(Binary::And, other)
    }

    fn __rand__(&self, other: Usable) -> PyResult<Self> {
        self.reflected(Binary::And, other)
    }

    fn __iand__(&self, other: Usable) -> PyResult<()> {
        self.in_place(Binary::And, other)
    }

    fn __or__(&self, other: Usable) -> PyResult<Self> {
        self.forward(Binary::Or, other)
    }

    fn __ror__(&self, other: Usable) -> PyResult<Self> {
        self.reflected(Binary::Or, other)
    }

    fn __ior__(&self, other: Usable) -> PyResult<()> {
        self.in_place(Binary::Or, other)
    }

    fn __xor__(&self, other: Usable) -> PyResult<Self> {
        self.forward(Binary::Xor, other)
    }

    fn __rxor__(&self, other: Usable) -> PyResult<Self> {
        self.reflected(Binary::Xor, other)
    }

    fn __ixor__(&self, other: Usable) -> PyResult<()> {
        self.in_place(Binary::Xor, other)
    }

    fn __lshift__(&self, other: Usable) -> PyResult<Self> {
        self.forward(Binary::Shl, other)
    }

    fn __rlshift__(&self, other: Usable) -> PyResult<Self> {
        self.reflected(Binary::Shl, other)
    }

    fn __ilshift__(&self, other: Usable) -> PyResult<()> {
        self.in_place(Binary::Shl, other)
    }

    fn __rshift__(&self, other: Usable) -> PyResult<Self> {
        self.forward(Binary::Shr, other)
    }

    fn __rrshift__(&self, other: Usable) -> PyResult<Self> {
        self.reflected(Binary::Shr, other)
    }

    fn __irshift__(&self, other: Usable) -> PyResult<()> {
        self.in_place(Binary::Shr, other)
    }
}
