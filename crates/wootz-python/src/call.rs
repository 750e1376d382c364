//! Crossing between the two languages: the interpreter's lock, Ctrl-C, errors, and the user's line.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use pyo3::exceptions::{PyMemoryError, PyNotImplementedError, PyOSError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;
use wootz::{Error, ErrorKind, Result};
use wootz_core::ir::Line;

pyo3::create_exception!(
    wootz,
    DataError,
    PyValueError,
    "Queued work met a value that its operation does not allow, such as an index that is out of range."
);

thread_local! {
    /// What Python raised under a call, which Rust passes up as an error of its own.
    static RAISED: RefCell<Option<PyErr>> = const { RefCell::new(None) };
}

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    Line::find_with(users_line);
    module.add("DataError", module.py().get_type::<DataError>())
}

/// Runs `work` without the interpreter's lock. Ctrl-C breaks off its waits.
pub fn call<T: Send>(py: Python<'_>, work: impl FnOnce() -> Result<T> + Send) -> PyResult<T> {
    let outcome = py.detach(|| wootz_queue::interruptible(is_interrupted, work));
    RAISED.take().map_or_else(|| outcome.map_err(exception), Err)
}

/// Runs Python under a [`call`], which will raise what that raises.
pub fn callback<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    Python::attach(work).map_err(|raised| {
        RAISED.set(Some(raised));
        Error::new(ErrorKind::InvalidArgument, "Python raised an exception")
    })
}

fn is_interrupted() -> bool {
    let raised = Python::try_attach(|py| py.check_signals().err()).flatten();
    raised.map(|raised| RAISED.set(Some(raised))).is_some()
}

/// The exception that a Python programmer expects for `error`.
pub fn exception(error: Error) -> PyErr {
    let message = error.to_string();
    match error.kind() {
        ErrorKind::InvalidArgument | ErrorKind::ShapeMismatch | ErrorKind::BadFile => {
            PyValueError::new_err(message)
        }
        ErrorKind::InvalidData => DataError::new_err(message),
        ErrorKind::Unsupported => PyNotImplementedError::new_err(message),
        ErrorKind::OutOfMemory => PyMemoryError::new_err(message),
        ErrorKind::Io => os_error(&message),
        _ => PyRuntimeError::new_err(message),
    }
}

/// With the system's number, which ends the message, Python picks the subclass, such as `FileNotFoundError`.
fn os_error(message: &str) -> PyErr {
    let numbered = message
        .rsplit_once(" (os error ")
        .and_then(|(text, number)| Some((number.strip_suffix(')')?.parse::<i32>().ok()?, text.to_owned())));
    numbered.map_or_else(|| PyOSError::new_err(message.to_owned()), PyOSError::new_err)
}

/// A function of the package.
pub fn helper<'py>(py: Python<'py>, module: &str, name: &str) -> PyResult<Bound<'py, PyAny>> {
    py.import(module)?.getattr(name)
}

fn users_line() -> Option<&'static str> {
    /// Each line is kept once, for good.
    static LINES: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    Python::try_attach(|py| {
        let line: String = helper(py, "wootz._lines", "users_line").ok()?.call0().ok()?.extract().ok()?;
        let mut lines = LINES.lock().unwrap_or_else(PoisonError::into_inner);
        let line = lines.get(&*line).copied().unwrap_or_else(|| line.leak());
        lines.insert(line);
        Some(line)
    })?
}
