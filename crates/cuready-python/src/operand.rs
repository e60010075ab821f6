//! Converts Python's values to the operands of array operations, and single values back.

use bytemuck::pod_read_unaligned;
use cuready_compute::array::{self as compute, Operand};
use cuready_compute::bindings::{Binary, ElementType, Operation};
use cuready_compute::{Complex32, Complex64, DType, bf16, f16};
use pyo3::IntoPyObjectExt;
use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt};

use crate::array::Array;
use crate::error::to_exception;
use crate::expr::scalar;
use crate::threads::WithoutGil;

/// Calls one of the static methods that the package adds to the class.
fn ask_package<'py>(
    py: Python<'py>,
    name: &str,
    arguments: impl pyo3::call::PyCallArgs<'py>,
) -> PyResult<Bound<'py, PyAny>> {
    py.get_type::<Array>().call_method1(name, arguments)
}

/// Any value as an array. One that is none yet goes to the device.
pub fn as_array(value: &Bound<PyAny>, device: &Py<PyAny>) -> PyResult<compute::Array> {
    match value.cast::<Array>() {
        Ok(array) => Ok(array.try_borrow()?.inner.clone()),
        Err(_) => Ok(ask_package(value.py(), "_convert", (value, device))?
            .cast::<Array>()?
            .borrow()
            .inner
            .clone()),
    }
}

/// A value that an operator accepts. For any other, PyO3 has the operator return `NotImplemented`.
pub struct Usable<'py>(pub Bound<'py, PyAny>);

impl<'py> FromPyObject<'_, 'py> for Usable<'py> {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        let is_usable = value.is_instance_of::<Array>()
            || value.is_instance_of::<PyFloat>()
            || is_number(&value)
            || ask_package(value.py(), "_is_operand", (value,))?.is_truthy()?;
        if is_usable {
            Ok(Self(value.to_owned()))
        } else {
            Err(PyTypeError::new_err("it is no array or number"))
        }
    }
}

/// The type must be exact, because NumPy's `float64` is a subclass of `float` but has a dtype.
fn is_number(value: &Bound<PyAny>) -> bool {
    value.is_exact_instance_of::<PyFloat>()
        || value.is_exact_instance_of::<PyInt>()
        || value.is_exact_instance_of::<PyBool>()
        || value.is_exact_instance_of::<PyComplex>()
}

/// An operand beside an array.
pub enum Other<'py> {
    Array(compute::Array),
    /// One of Python's own numbers, which takes the array's type.
    Number(Bound<'py, PyAny>),
}

impl<'py> Other<'py> {
    /// `None` if the value must first be converted to an array.
    pub fn plain(value: &Bound<'py, PyAny>) -> Option<Self> {
        match value.cast::<Array>() {
            Ok(array) => Some(Self::Array(array.borrow().inner.clone())),
            Err(_) => is_number(value).then(|| Self::Number(value.clone())),
        }
    }

    pub fn convert(value: Bound<'py, PyAny>, beside: &Array) -> PyResult<Self> {
        // Beside such an array NumPy's `float64` acts as Python's, which is much quicker to use.
        if beside.inner.dtype().part() == DType::F64 && value.is_instance_of::<PyFloat>() {
            return Ok(Self::Number(PyFloat::new(value.py(), value.extract()?).into_any()));
        }
        Self::plain(&value).map_or_else(|| as_array(&value, &beside.device).map(Self::Array), Ok)
    }

    /// `like` is an array among the other operands. Without an operation, the value is to be stored.
    pub fn operand(self, like: &compute::Array, operation: Option<Operation>) -> PyResult<Operand> {
        let value = match self {
            Self::Array(array) => return Ok(array.into()),
            Self::Number(value) => value,
        };
        if let Ok(number) = value.cast_exact::<PyComplex>() {
            return Ok(Operand::Complex(Complex64::new(number.real(), number.imag())));
        }
        // `scalar` fails for an integer beyond `int64`, which NumPy accepts in these cases.
        scalar(&value).map(Operand::from).or_else(|_| {
            match (value.extract::<u64>(), like.dtype()) {
                (Ok(large), DType::U64) => {
                    let array = || {
                        compute::Array::full(like.runtime(), &[], large.cast_signed(), DType::I64)?
                            .cast(DType::U64)
                    };
                    value.py().without_gil(array).map(Operand::from).map_err(to_exception)
                }
                (_, dtype)
                    if dtype.is_inexact()
                        || operation
                            .map_or(dtype == DType::Bool, |op| op == Binary::Div.into()) =>
                {
                    Ok(value.extract::<f64>()?.into())
                }
                _ if operation.is_some_and(Operation::is_comparison) => {
                    Ok(if value.lt(0)? { f64::MIN } else { f64::MAX }.into())
                }
                (_, dtype) => Err(PyOverflowError::new_err(format!(
                    "the Python integer does not fit in {dtype}"
                ))),
            }
        })
    }
}

/// The only value of an array, as one of Python's numbers.
pub fn item<'py>(py: Python<'py>, array: &compute::Array) -> PyResult<Bound<'py, PyAny>> {
    let mut bytes = [0; size_of::<Complex64>()];
    let bytes = &mut bytes[..array.dtype().size()];
    py.without_gil(|| array.read_bytes(bytes)).map_err(to_exception)?;
    macro_rules! read {
        ($type:ty) => {
            pod_read_unaligned::<$type>(bytes)
        };
    }
    match array.dtype().exhaustive() {
        ElementType::Bool => (bytes[0] != 0).into_bound_py_any(py),
        ElementType::U8 => read!(u8).into_bound_py_any(py),
        ElementType::I8 => read!(i8).into_bound_py_any(py),
        ElementType::U16 => read!(u16).into_bound_py_any(py),
        ElementType::I16 => read!(i16).into_bound_py_any(py),
        ElementType::U32 => read!(u32).into_bound_py_any(py),
        ElementType::I32 => read!(i32).into_bound_py_any(py),
        ElementType::U64 => read!(u64).into_bound_py_any(py),
        ElementType::I64 => read!(i64).into_bound_py_any(py),
        ElementType::F16 => read!(f16).to_f32().into_bound_py_any(py),
        ElementType::BF16 => read!(bf16).to_f32().into_bound_py_any(py),
        ElementType::F32 => read!(f32).into_bound_py_any(py),
        ElementType::F64 => read!(f64).into_bound_py_any(py),
        ElementType::C64 => {
            Ok(PyComplex::from_doubles(py, read!(Complex32).re.into(), read!(Complex32).im.into())
                .into_any())
        }
        ElementType::C128 => {
            Ok(PyComplex::from_doubles(py, read!(Complex64).re, read!(Complex64).im).into_any())
        }
    }
}
