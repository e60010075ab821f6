//! Arrays to and from other libraries, as DLPack's capsules and as bare addresses.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::{ptr, slice};

use cuready_compute::DType;
use cuready_compute::bindings::{Foreign, Loan};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::array::{Array, DTYPES, made};
use crate::error::raised;
use crate::threads::{KeptAlive, WithoutGil};

const READ_ONLY: u64 = 1;
const IS_COPIED: u64 = 2;

/// `DLTensor`
#[repr(C)]
#[derive(Clone, Copy)]
struct Tensor {
    data: *mut c_void,
    device: [i32; 2],
    ndim: i32,
    dtype: Type,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLDataType`
#[repr(C)]
#[derive(Clone, Copy)]
struct Type {
    /// The kind of number, and its bits.
    code: [u8; 2],
    lanes: u16,
}

/// `DLManagedTensor`
#[repr(C)]
struct Legacy {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// `DLManagedTensorVersioned`
#[repr(C)]
struct Versioned {
    version: [u32; 2],
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
    flags: u64,
    tensor: Tensor,
}

trait Managed: Sized + 'static {
    /// The capsule's name before and after it is taken.
    const NAMES: [&CStr; 2];
    fn new(tensor: Tensor, flags: u64) -> Self;
    /// The tensor and its flags, if this version is one that we can read.
    fn contents(&self) -> Option<(Tensor, u64)>;
    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)>;
}

impl Managed for Legacy {
    const NAMES: [&CStr; 2] = [c"dltensor", c"used_dltensor"];

    fn new(tensor: Tensor, _: u64) -> Self {
        Self { tensor, context: ptr::null_mut(), deleter: Some(delete) }
    }

    fn contents(&self) -> Option<(Tensor, u64)> {
        Some((self.tensor, 0))
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

impl Managed for Versioned {
    const NAMES: [&CStr; 2] = [c"dltensor_versioned", c"used_dltensor_versioned"];

    fn new(tensor: Tensor, flags: u64) -> Self {
        Self { version: [1, 0], context: ptr::null_mut(), deleter: Some(delete), flags, tensor }
    }

    fn contents(&self) -> Option<(Tensor, u64)> {
        (self.version[0] == 1).then_some((self.tensor, self.flags))
    }

    fn deleter(&self) -> Option<unsafe extern "C" fn(*mut Self)> {
        self.deleter
    }
}

fn code(dtype: DType) -> [u8; 2] {
    let kind = match dtype {
        DType::Bool => 6,
        DType::F32 | DType::F64 => 2,
        DType::U8 | DType::U16 | DType::U32 | DType::U64 => 1,
        _ => 0,
    };
    [kind, 8 * dtype.size() as u8]
}

/// One of ours, with what it points to.
#[repr(C)]
struct Export<M> {
    managed: M,
    numbers: Vec<i64>,
    loan: Loan,
}

unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: it is the first field of a boxed export, and a borrower deletes it once.
    drop(unsafe { Box::from_raw(managed.cast::<Export<M>>()) });
}

unsafe extern "C" fn destroy_capsule<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: Python calls this with the capsule, which still owns its export if it has its first name.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAMES[0].as_ptr()) == 1 {
            delete(ffi::PyCapsule_GetPointer(capsule, M::NAMES[0].as_ptr()).cast::<M>());
        }
    }
}

fn lend(py: Python, array: &Array, stream: Option<usize>) -> PyResult<Loan> {
    // SAFETY: both protocols make the borrower answer for its stream.
    py.without_gil(|| unsafe { Loan::new(&array.inner, stream) }).map_err(raised)
}

fn export<'py, M: Managed>(
    py: Python<'py>,
    array: &Array,
    loan: Loan,
    device: [i32; 2],
    flags: u64,
) -> PyResult<Bound<'py, PyAny>> {
    let (inner, data) = (&array.inner, ptr::with_exposed_provenance_mut(loan.address as usize));
    let numbers: Vec<_> = inner
        .shape()
        .iter()
        .map(|&it| it as i64)
        .chain(inner.strides().iter().map(|&it| it as i64))
        .collect();
    let (shape, strides) = (numbers.as_ptr(), numbers[inner.ndim()..].as_ptr());
    let dtype = Type { code: code(inner.dtype()), lanes: 1 };
    let tensor =
        Tensor { data, device, ndim: inner.ndim() as i32, dtype, shape, strides, byte_offset: 0 };
    let export = Box::into_raw(Box::new(Export { managed: M::new(tensor, flags), numbers, loan }));
    // SAFETY: the name is static, and the capsule takes the export over.
    unsafe {
        Bound::from_owned_ptr_or_err(
            py,
            ffi::PyCapsule_New(export.cast(), M::NAMES[0].as_ptr(), Some(destroy_capsule::<M>)),
        )
    }
}

#[pyfunction]
pub fn to_capsule<'py>(
    py: Python<'py>,
    array: &Array,
    device: [i32; 2],
    stream: Option<usize>,
    is_versioned: bool,
    is_copy: bool,
) -> PyResult<Bound<'py, PyAny>> {
    let loan = lend(py, array, stream)?;
    let flags =
        if loan.is_writable() { 0 } else { READ_ONLY } | if is_copy { IS_COPIED } else { 0 };
    match is_versioned {
        true => export::<Versioned>(py, array, loan, device, flags),
        false if loan.is_writable() => export::<Legacy>(py, array, loan, device, flags),
        false => Err(PyBufferError::new_err("a read-only array needs DLPack 1.0 or later")),
    }
}

/// The address of the first value once it is computed, and whether it is read-only.
#[pyfunction]
pub fn to_address(py: Python, array: &Array) -> PyResult<(u64, bool)> {
    let loan = lend(py, array, None)?;
    let data = (loan.address, !loan.is_writable());
    loan.forever();
    py.without_gil(|| array.inner.wait()).map(|()| data).map_err(raised)
}

/// Another library's tensor, which is given back when this is dropped.
struct Import<M: Managed>(*mut M);

// SAFETY: DLPack lets any thread call the deleter, and nothing else here uses the pointer.
unsafe impl<M: Managed> Send for Import<M> {}
// SAFETY: as for `Send`.
unsafe impl<M: Managed> Sync for Import<M> {}

impl<M: Managed> Drop for Import<M> {
    fn drop(&mut self) {
        // SAFETY: we took the tensor from its capsule, and delete it once.
        unsafe { (*self.0).deleter().map(|delete| delete(self.0)) };
    }
}

fn import<M: Managed>(capsule: &Bound<PyAny>, place: [i32; 2]) -> PyResult<Option<Foreign>> {
    let [name, used] = M::NAMES.map(CStr::as_ptr);
    // SAFETY: a capsule with that name holds such a tensor, whose shape and strides have `ndim`
    // numbers. Renaming it makes the tensor ours.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule.as_ptr(), name) != 1 {
            return Ok(None);
        }
        let managed = ffi::PyCapsule_GetPointer(capsule.as_ptr(), name).cast::<M>();
        let refused =
            |problem: &str| PyBufferError::new_err(format!("the DLPack tensor {problem}"));
        let (tensor, flags) =
            (*managed).contents().ok_or_else(|| refused("is of a later major version than 1"))?;
        let ndim =
            usize::try_from(tensor.ndim).ok().filter(|&it| it == 0 || !tensor.shape.is_null());
        let ndim = ndim.ok_or_else(|| refused("has no shape"))?;
        if tensor.device != place {
            return Err(refused("is not on the device that its array named"));
        }
        let Type { code: [kind, bits], lanes } = tensor.dtype;
        let dtype = DTYPES
            .into_iter()
            .find(|&it| code(it) == [kind, bits] && lanes == 1)
            .ok_or_else(|| {
                PyTypeError::new_err(format!(
                    "arrays cannot hold DLPack's type {kind} of {bits} bits; convert it first"
                ))
            })?;
        let numbers = |start: *const i64| {
            (ndim > 0 && !start.is_null()).then(|| slice::from_raw_parts(start, ndim))
        };
        let shape =
            numbers(tensor.shape).unwrap_or_default().iter().map(|&it| it as usize).collect();
        let strides = numbers(tensor.strides).map(|it| it.iter().map(|&it| it as isize).collect());
        let address = (tensor.data.expose_provenance() as u64).wrapping_add(tensor.byte_offset);
        ffi::PyCapsule_SetName(capsule.as_ptr(), used);
        let (is_writable, keeper) = (flags & READ_ONLY == 0, Box::new(Import(managed)));
        Ok(Some(Foreign { address, dtype, shape, strides, is_writable, stream: None, keeper }))
    }
}

fn adopt(device: &Bound<PyAny>, foreign: Foreign) -> PyResult<Array> {
    // SAFETY: both protocols make the lender answer for its description, and the device is the one it named.
    made(device, |runtime| unsafe { foreign.into_array(runtime) })
}

#[pyfunction]
pub fn from_capsule(
    device: &Bound<PyAny>,
    capsule: &Bound<PyAny>,
    place: [i32; 2],
) -> PyResult<Array> {
    let foreign = import::<Versioned>(capsule, place)
        .transpose()
        .or_else(|| import::<Legacy>(capsule, place).transpose());
    adopt(
        device,
        foreign.unwrap_or_else(|| {
            Err(PyBufferError::new_err("__dlpack__ gave no unused DLPack capsule"))
        })?,
    )
}

#[pyfunction]
pub fn from_address(
    device: &Bound<PyAny>,
    owner: Py<PyAny>,
    data: (u64, bool),
    dtype: usize,
    shape: Vec<usize>,
    strides: Option<Vec<isize>>,
    stream: Option<usize>,
) -> PyResult<Array> {
    let ((address, is_read_only), dtype) = (data, DTYPES[dtype]);
    let keeper = Box::new(KeptAlive::new(owner));
    adopt(
        device,
        Foreign { address, dtype, shape, strides, is_writable: !is_read_only, stream, keeper },
    )
}
