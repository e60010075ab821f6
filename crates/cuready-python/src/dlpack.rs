//! Shares arrays with other libraries, through DLPack's capsules and through the bare addresses of
//! the CUDA array interface.

#![allow(unsafe_code)]

use std::ffi::{CStr, c_void};
use std::{ptr, slice};

use cuready_compute::DType;
use cuready_compute::bindings::{ElementType, ForeignArray, Loan};
use pyo3::exceptions::{PyBufferError, PyTypeError};
use pyo3::ffi;
use pyo3::prelude::*;

use crate::array::{Array, new_array};
use crate::dtype::array_type;
use crate::error::to_exception;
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
    dtype: DataType,
    shape: *const i64,
    strides: *const i64,
    byte_offset: u64,
}

/// `DLDataType`
#[repr(C)]
#[derive(Clone, Copy)]
struct DataType {
    /// The `DLDataTypeCode`, and the size in bits.
    code: [u8; 2],
    lanes: u16,
}

/// `DLManagedTensor`
#[repr(C)]
struct LegacyTensor {
    tensor: Tensor,
    context: *mut c_void,
    deleter: Option<unsafe extern "C" fn(*mut Self)>,
}

/// `DLManagedTensorVersioned`
#[repr(C)]
struct VersionedTensor {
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

impl Managed for LegacyTensor {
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

impl Managed for VersionedTensor {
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

/// The type's `DLDataTypeCode`, and its size in bits.
fn code(dtype: DType) -> [u8; 2] {
    // A kind does not settle the code, since DLPack has one of its own for bfloat16.
    use ElementType::*;
    let kind = match dtype.exhaustive() {
        I8 | I16 | I32 | I64 => 0,
        U8 | U16 | U32 | U64 => 1,
        F16 | F32 | F64 => 2,
        BF16 => 4,
        C64 | C128 => 5,
        Bool => 6,
    };
    [kind, 8 * dtype.size() as u8]
}

/// A tensor that we export, together with the shape, the strides and the memory that it points to.
#[repr(C)]
struct Export<M> {
    managed: M,
    numbers: Vec<i64>,
    loan: Loan,
}

/// The deleter of our tensors.
///
/// # Safety
/// `managed` must come from [`export`], and must not be used again.
unsafe extern "C" fn delete<M>(managed: *mut M) {
    // SAFETY: the tensor is the first field of a boxed `Export`, and is deleted only once.
    drop(unsafe { Box::from_raw(managed.cast::<Export<M>>()) });
}

/// The destructor of our capsules.
///
/// # Safety
/// `capsule` must have been made by [`export`] with the same `M`, and the GIL must be held.
unsafe extern "C" fn destroy_capsule<M: Managed>(capsule: *mut ffi::PyObject) {
    // SAFETY: a consumer renames the capsule when it takes the tensor, so under its first name the
    // capsule still owns it.
    unsafe {
        if ffi::PyCapsule_IsValid(capsule, M::NAMES[0].as_ptr()) == 1 {
            delete(ffi::PyCapsule_GetPointer(capsule, M::NAMES[0].as_ptr()).cast::<M>());
        }
    }
}

/// # Safety
/// `stream` must be the handle of a live stream on the array's GPU, or of a default stream.
unsafe fn lend(py: Python, array: &Array, stream: Option<usize>) -> PyResult<Loan> {
    // SAFETY: the caller guarantees the stream.
    py.without_gil(|| unsafe { Loan::new(&array.inner, stream) }).map_err(to_exception)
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
        .map(|&size| size as i64)
        .chain(inner.strides().iter().map(|&stride| stride as i64))
        .collect();
    let (shape, strides) = (numbers.as_ptr(), numbers[inner.ndim()..].as_ptr());
    let dtype = DataType { code: code(inner.dtype()), lanes: 1 };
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
    // SAFETY: DLPack requires the consumer to pass a valid stream.
    let loan = unsafe { lend(py, array, stream) }?;
    let flags =
        if loan.is_writable() { 0 } else { READ_ONLY } | if is_copy { IS_COPIED } else { 0 };
    match is_versioned {
        true => export::<VersionedTensor>(py, array, loan, device, flags),
        false if loan.is_writable() => export::<LegacyTensor>(py, array, loan, device, flags),
        false => Err(PyBufferError::new_err("a read-only array needs DLPack 1.0 or later")),
    }
}

/// The address of the first value once it is computed, and whether it is read-only.
#[pyfunction]
pub fn to_address(py: Python, array: &Array) -> PyResult<(u64, bool)> {
    // SAFETY: no stream is given.
    let loan = unsafe { lend(py, array, None) }?;
    let data = (loan.address, !loan.is_writable());
    loan.forever();
    py.without_gil(|| array.inner.wait()).map(|()| data).map_err(to_exception)
}

/// Another library's tensor. Dropping this calls the tensor's deleter.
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

fn import<M: Managed>(capsule: &Bound<PyAny>, place: [i32; 2]) -> PyResult<Option<ForeignArray>> {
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
        let (tensor, flags) = (*managed).contents().ok_or_else(|| {
            refused("has a major version other than 1, which is the only one supported")
        })?;
        let ndim =
            usize::try_from(tensor.ndim).ok().filter(|&ndim| ndim == 0 || !tensor.shape.is_null());
        let ndim = ndim.ok_or_else(|| refused("has no shape"))?;
        if tensor.device != place {
            return Err(refused("is not on the device that __dlpack_device__ reported"));
        }
        let DataType { code: [kind, bits], lanes } = tensor.dtype;
        let dtype = DType::ALL.iter().copied()
            .find(|&dtype| code(dtype) == [kind, bits] && lanes == 1)
            .ok_or_else(|| {
                PyTypeError::new_err(format!(
                    "arrays cannot hold DLPack's type code {kind} with {bits} bits; convert the array to a supported type first"
                ))
            })?;
        let numbers = |start: *const i64| {
            (ndim > 0 && !start.is_null()).then(|| slice::from_raw_parts(start, ndim))
        };
        let shape =
            numbers(tensor.shape).unwrap_or_default().iter().map(|&size| size as usize).collect();
        let strides = numbers(tensor.strides)
            .map(|strides| strides.iter().map(|&stride| stride as isize).collect());
        let address = (tensor.data.expose_provenance() as u64).wrapping_add(tensor.byte_offset);
        ffi::PyCapsule_SetName(capsule.as_ptr(), used);
        let (is_writable, keep_alive) = (flags & READ_ONLY == 0, Box::new(Import(managed)));
        Ok(Some(ForeignArray {
            address,
            dtype,
            shape,
            strides,
            is_writable,
            stream: None,
            keep_alive,
        }))
    }
}

/// # Safety
/// The conditions of [`ForeignArray::into_array`] apply, for the runtime of `device`.
unsafe fn adopt(device: &Bound<PyAny>, foreign: ForeignArray) -> PyResult<Array> {
    // SAFETY: the caller guarantees the description.
    new_array(device, |runtime| unsafe { foreign.into_array(runtime) })
}

#[pyfunction]
pub fn from_capsule(
    device: &Bound<PyAny>,
    capsule: &Bound<PyAny>,
    place: [i32; 2],
) -> PyResult<Array> {
    let foreign = import::<VersionedTensor>(capsule, place)
        .transpose()
        .or_else(|| import::<LegacyTensor>(capsule, place).transpose());
    let foreign = foreign.unwrap_or_else(|| {
        Err(PyBufferError::new_err("__dlpack__ did not return an unused DLPack capsule"))
    })?;
    // SAFETY: DLPack requires the producer to describe its memory truly. `import` has checked that
    // the tensor is at `place`, and the package picks a `device` that is there.
    unsafe { adopt(device, foreign) }
}

#[pyfunction]
pub fn from_address(
    device: &Bound<PyAny>,
    owner: Py<PyAny>,
    data: (u64, bool),
    dtype: &str,
    shape: Vec<usize>,
    strides: Option<Vec<isize>>,
    stream: Option<usize>,
) -> PyResult<Array> {
    let ((address, is_read_only), dtype) = (data, array_type(dtype)?);
    let keep_alive = Box::new(KeptAlive::new(owner));
    let foreign = ForeignArray {
        address,
        dtype,
        shape,
        strides,
        is_writable: !is_read_only,
        stream,
        keep_alive,
    };
    // SAFETY: the CUDA array interface requires `owner` to describe its memory truly, and the
    // package picks the `device` that the driver says the address is on.
    unsafe { adopt(device, foreign) }
}
