//! The array class.

use pyo3::prelude::*;
use wootz::{Array, Result};

use crate::call::call;

/// A row-major array on a device, or a view of one. Make one with `wootz.asarray`.
///
/// Operations on it are queued and return at once. Reading its values waits for them.
#[pyclass(name = "Array", module = "wootz", frozen, weakref)]
pub struct PyArray(pub Array);

/// As [`call`], for work that gives an array.
pub fn array(py: Python<'_>, work: impl FnOnce() -> Result<Array> + Send) -> PyResult<PyArray> {
    call(py, work).map(PyArray)
}
