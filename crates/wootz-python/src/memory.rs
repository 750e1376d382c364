//! Python's buffers and DLPack's capsules.
#![allow(unsafe_code)]

use std::ffi::CStr;
use std::ptr::NonNull;

use pyo3::buffer::PyBuffer;
use pyo3::exceptions::{PyBufferError, PyNotImplementedError, PyValueError};
use pyo3::ffi;
use pyo3::prelude::*;
use wootz::Array;
use wootz::dlpack::{self, Managed, ManagedTensor, ManagedTensorVersioned, Stream};
use wootz_core::raw;

use crate::add_functions;
use crate::array::{PyArray, array};
use crate::call::call;
use crate::device::{On, PyDevice};
use crate::dtype::Type;

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module: from_buffer, read_into, export_capsule, import_capsule, dlpack_code, dlpack_device);
    Ok(())
}

/// The bytes of `buffer`, which stay valid for as long as it does.
fn bytes_of(buffer: &PyBuffer<u8>) -> PyResult<NonNull<[u8]>> {
    if !buffer.is_c_contiguous() {
        return Err(PyBufferError::new_err("the buffer has gaps"));
    }
    let start = NonNull::new(buffer.buf_ptr().cast()).unwrap_or(NonNull::dangling());
    Ok(NonNull::slice_from_raw_parts(start, buffer.len_bytes()))
}

#[pyfunction]
fn from_buffer(
    py: Python<'_>,
    buffer: PyBuffer<u8>,
    dtype: Type,
    shape: Vec<usize>,
    device: On,
) -> PyResult<PyArray> {
    // SAFETY: the buffer outlives the call. As for any extension, other threads must not write it meanwhile.
    let bytes = unsafe { bytes_of(&buffer)?.as_ref() };
    array(py, || Array::from_bytes(&device.0, dtype.0, &shape, bytes))
}

#[pyfunction]
fn read_into(py: Python<'_>, x: &PyArray, buffer: PyBuffer<u8>) -> PyResult<()> {
    if buffer.readonly() {
        return Err(PyBufferError::new_err("the buffer is read-only"));
    }
    // SAFETY: the buffer is writable and outlives the call, and the package passes only one that it has just made.
    let bytes = unsafe { bytes_of(&buffer)?.as_mut() };
    call(py, || raw::read_bytes(&x.0, bytes))
}

#[pyfunction]
fn dlpack_code(device: On) -> (i32, i32) {
    dlpack::device_code(&device.0)
}

#[pyfunction]
fn dlpack_device(py: Python<'_>, code: (i32, i32)) -> PyResult<PyDevice> {
    call(py, || dlpack::device_of(code)).map(PyDevice).map_err(|error| as_buffer_error(py, error))
}

/// The names of a capsule, before and after a consumer has taken its tensor.
trait Capsule: Managed {
    const FRESH: &CStr;
    const USED: &CStr;
}

impl Capsule for ManagedTensor {
    const FRESH: &CStr = c"dltensor";
    const USED: &CStr = c"used_dltensor";
}

impl Capsule for ManagedTensorVersioned {
    const FRESH: &CStr = c"dltensor_versioned";
    const USED: &CStr = c"used_dltensor_versioned";
}

/// A tensor on its way to or from a call.
struct Sent<M>(NonNull<M>);

// SAFETY: DLPack lets any thread use and delete a tensor.
unsafe impl<M> Send for Sent<M> {}

impl<M> Sent<M> {
    fn open(self) -> NonNull<M> {
        self.0
    }
}

/// The protocol has its own exception for memory that cannot be shared.
fn as_buffer_error(py: Python<'_>, error: PyErr) -> PyErr {
    if error.is_instance_of::<PyNotImplementedError>(py) {
        PyBufferError::new_err(error.value(py).to_string())
    } else {
        error
    }
}

#[pyfunction]
fn export_capsule<'py>(
    py: Python<'py>,
    x: &PyArray,
    stream: usize,
    is_versioned: bool,
) -> PyResult<Bound<'py, PyAny>> {
    // SAFETY: the protocol has the consumer name a live stream of the array's device.
    let stream = unsafe { Stream::from_raw(stream) };
    let export = if is_versioned { export::<ManagedTensorVersioned> } else { export::<ManagedTensor> };
    export(py, &x.0, stream).map_err(|error| as_buffer_error(py, error))
}

fn export<'py, M: Capsule>(py: Python<'py>, array: &Array, stream: Stream) -> PyResult<Bound<'py, PyAny>> {
    let tensor = call(py, || dlpack::export::<M>(array, stream).map(Sent))?.open();
    // SAFETY: the name is static, and the capsule takes the tensor over, unless it cannot be made.
    unsafe {
        let capsule = ffi::PyCapsule_New(tensor.as_ptr().cast(), M::FRESH.as_ptr(), Some(delete_unused::<M>));
        Bound::from_owned_ptr_or_err(py, capsule).inspect_err(|_| dlpack::delete(tensor))
    }
}

/// The tensor in `capsule`, if it is such a capsule and nobody has taken it.
///
/// # Safety
/// `capsule` is a live object, and the thread is attached to the interpreter.
unsafe fn fresh<M: Capsule>(capsule: *mut ffi::PyObject) -> Option<NonNull<M>> {
    // SAFETY: the first call takes any object and sets no exception, and the second cannot fail after it.
    unsafe {
        let is_fresh = ffi::PyCapsule_IsValid(capsule, M::FRESH.as_ptr()) != 0;
        NonNull::new(is_fresh.then(|| ffi::PyCapsule_GetPointer(capsule, M::FRESH.as_ptr()))?.cast())
    }
}

/// # Safety
/// It is the destructor of a capsule from [`export`].
unsafe extern "C" fn delete_unused<M: Capsule>(capsule: *mut ffi::PyObject) {
    // SAFETY: a capsule that still has its first name still owns its tensor.
    unsafe { fresh::<M>(capsule).map(|tensor| dlpack::delete(tensor)) };
}

#[pyfunction]
fn import_capsule(capsule: &Bound<'_, PyAny>) -> PyResult<PyArray> {
    let imported = import::<ManagedTensorVersioned>(capsule).or_else(|| import::<ManagedTensor>(capsule));
    let imported =
        imported.ok_or_else(|| PyValueError::new_err("expected a DLPack capsule that has not been used"))?;
    imported.map_err(|error| as_buffer_error(capsule.py(), error))
}

fn import<M: Capsule>(capsule: &Bound<'_, PyAny>) -> Option<PyResult<PyArray>> {
    // SAFETY: the capsule is alive and the name is static. Renaming it makes the tensor ours.
    let tensor = unsafe {
        let tensor = Sent(fresh::<M>(capsule.as_ptr())?);
        ffi::PyCapsule_SetName(capsule.as_ptr(), M::USED.as_ptr());
        tensor
    };
    // SAFETY: the protocol makes the producer vouch for the tensor, and the package has named the default stream to it.
    Some(array(capsule.py(), || unsafe { dlpack::import(tensor.open()) }))
}
