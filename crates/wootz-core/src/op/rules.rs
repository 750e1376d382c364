//! Checks that several operations make, and steps that their gradient rules share.

use crate::error::{invalid, mismatch};
use crate::layout::{Dims, Layout, checked_axis};
use crate::task::Lines;
use crate::{Array, Combine, DType, Operation, Result};

pub fn expect_real(name: &str, array: &Array) -> Result<()> {
    if array.dtype().is_complex() {
        return Err(invalid!("`{name}` holds {}, expected an integer or a real float", array.dtype()));
    }
    Ok(())
}

/// As [`expect_real`], for an operation that does not take truth values.
pub fn expect_number(name: &str, array: &Array) -> Result<()> {
    if array.dtype() == DType::Bool {
        return Err(invalid!("`{name}` holds bool, expected an integer or a real float; `cast` it"));
    }
    expect_real(name, array)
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

/// The gradient for `input` from `gradient`, which is that for `input` broadcast, perhaps in a wider type.
pub fn sum_to(gradient: &Array, input: &Array) -> Result<Array> {
    let added = gradient.rank() - input.rank();
    let is_repeated = |&axis: &usize| {
        gradient.shape()[axis] != axis.checked_sub(added).map_or(1, |axis| input.shape()[axis])
    };
    let axes: Vec<_> = (0..gradient.rank()).filter(is_repeated).map(|axis| axis as isize).collect();
    match (axes.is_empty(), gradient.dtype() == input.dtype()) {
        (true, true) => gradient.clone(),
        (true, false) => gradient.expr().cast(input.dtype()).run()?,
        (false, _) => super::reduce(Combine::Sum, gradient).axes(&axes).out_type(input.dtype()).run()?,
    }
    .reshape(input.shape())
}

/// A new array like `array`, whose axes lie in memory in the same order, but with no gaps.
pub fn stored_like(array: &Array) -> Result<Array> {
    let mut order: Dims = (0..array.rank()).collect();
    order[..array.rank().saturating_sub(1)].sort_by_key(|&axis| std::cmp::Reverse(array.strides()[axis]));
    let stored = Array::alloc(array.device(), array.dtype(), &array.layout.permute(&order).shape)?;
    let mut strides = order.clone();
    order.iter().zip(stored.strides()).for_each(|(&axis, &stride)| strides[axis] = stride);
    Ok(stored.with_layout(Layout::new(array.layout.shape.clone(), strides, 0)))
}
