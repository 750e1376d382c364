//! The checks that layers and optimisers share.

use wootz_core::{Array, DType, Error, ErrorKind, Result};

pub fn invalid(message: String) -> Error {
    Error::new(ErrorKind::InvalidArgument, message)
}

pub fn mismatch(message: String) -> Error {
    Error::new(ErrorKind::ShapeMismatch, message)
}

/// The type in which the floats of the argument `name` are computed.
pub fn wide_type(name: &str, array: &Array) -> Result<DType> {
    match array.dtype() {
        DType::F64 => Ok(DType::F64),
        dtype if dtype.is_float() => Ok(DType::F32),
        dtype => Err(invalid(format!("`{name}` holds {dtype}, expected f16, bf16, f32 or f64"))),
    }
}

pub fn expect_integers(name: &str, array: &Array) -> Result<()> {
    if array.dtype().is_integer() {
        return Ok(());
    }
    Err(invalid(format!("`{name}` holds {}, expected integers", array.dtype())))
}

pub fn expect_shape(name: &str, array: &Array, shape: &[usize]) -> Result<()> {
    if array.shape() == shape {
        return Ok(());
    }
    Err(mismatch(format!("`{name}` has shape {:?}, expected {shape:?}", array.shape())))
}

/// Checks that the setting `name` lies in `range`.
pub fn expect_within(name: &str, value: f64, range: std::ops::Range<f64>) -> Result<()> {
    if range.contains(&value) {
        return Ok(());
    }
    Err(invalid(format!("`{name}` is {value}, expected at least {} and below {}", range.start, range.end)))
}
