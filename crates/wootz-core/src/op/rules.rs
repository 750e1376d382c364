//! Checks that several operations make.

use crate::error::{invalid, mismatch};
use crate::layout::checked_axis;
use crate::task::Lines;
use crate::{Array, DType, Result};

pub fn expect_real(name: &str, array: &Array) -> Result<()> {
    if array.dtype().is_complex() {
        return Err(invalid!("`{name}` holds {}, expected an integer or a real float", array.dtype()));
    }
    Ok(())
}

pub fn expect_float(name: &str, array: &Array) -> Result<()> {
    if !array.dtype().is_float() {
        return Err(invalid!("`{name}` holds {}, expected f16, bf16, f32 or f64", array.dtype()));
    }
    Ok(())
}

pub fn expect_one_of(name: &str, dtype: DType, allowed: &[DType]) -> Result<()> {
    if allowed.contains(&dtype) {
        return Ok(());
    }
    let names: Vec<_> = allowed.iter().map(|dtype| dtype.name()).collect();
    Err(invalid!("`{name}` is of type {dtype}, expected {}", names.join(" or ")))
}

pub fn expect_same_dtype((name, array): (&str, &Array), (other_name, other): (&str, &Array)) -> Result<()> {
    if array.dtype() == other.dtype() {
        return Ok(());
    }
    Err(invalid!("`{name}` holds {}, but `{other_name}` holds {}", array.dtype(), other.dtype()))
}

pub fn expect_shape(name: &str, array: &Array, shape: &[usize]) -> Result<()> {
    if array.shape() == shape {
        return Ok(());
    }
    Err(mismatch!("`{name}` has shape {:?}, expected {shape:?}", array.shape()))
}

/// Sees `array` as lines along `axis`, which only a vector may leave out. A 0-d array counts as a vector.
pub fn lines_along(array: &Array, axis: Option<isize>) -> Result<Lines> {
    let shape = if array.rank() == 0 { &[1] } else { array.shape() };
    let axis = match axis {
        Some(axis) => checked_axis("axis", axis, shape.len())?,
        None if shape.len() == 1 => 0,
        None => return Err(invalid!("`axis` is needed for shape {shape:?}; only a vector may leave it out")),
    };
    Ok(Lines {
        outer: shape[..axis].iter().product(),
        len: shape[axis],
        inner: shape[axis + 1..].iter().product(),
    })
}
