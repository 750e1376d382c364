//! Arrays as plain numbers, for the tests that work on whole programs.

use wootz::DType::{F32, F64};
use wootz::{Array, DType, Device, Expr, Result};

use super::data::real;

/// Its elements, converted on the host.
pub fn values(array: &Array) -> Result<Vec<f64>> {
    Ok(bits(array)?.into_iter().map(|bits| real(array.dtype(), bits)).collect())
}

/// The bits of each element.
pub fn bits(array: &Array) -> Result<Vec<u64>> {
    let element = |bytes: &[u8]| bytes.iter().rev().fold(0, |bits, &byte| bits << 8 | u64::from(byte));
    Ok(array.to_bytes()?.chunks(array.dtype().size()).map(element).collect())
}

/// Standard normal numbers that `f32` holds exactly, and that are the same on every device.
pub fn normal(device: &Device, dtype: DType, shape: &[usize], seed: u64) -> Result<Array> {
    Array::full(&wootz::cpu(), F32, shape, Expr::normal(seed))?.cast(dtype)?.to_device(device)
}

/// `numbers`, converted to `dtype`.
pub fn vector(device: &Device, dtype: DType, numbers: &[f64]) -> Result<Array> {
    Array::from_slice(&wootz::cpu(), &[numbers.len()], numbers)?.cast(dtype)?.to_device(device)
}

/// A copy on the CPU in `f64`, if it holds floats.
pub fn widened(array: &Array) -> Result<Array> {
    let copy = array.to_device(&wootz::cpu())?;
    if copy.dtype().is_float() { copy.cast(F64) } else { Ok(copy) }
}

/// Checks that each of `got` is within `tolerance` of `want`, relative to the largest of that or to 1.
#[track_caller]
pub fn assert_close(got: &[f64], want: &[f64], tolerance: f64, what: &str) {
    assert_eq!(got.len(), want.len(), "{what}");
    let scale = want.iter().filter(|want| want.is_finite()).fold(1f64, |most, want| most.max(want.abs()));
    let is_close = |got: f64, want: f64| {
        got == want || (got - want).abs() <= tolerance * scale || got.is_nan() && want.is_nan()
    };
    if let Some(at) = (0..got.len()).find(|&at| !is_close(got[at], want[at])) {
        panic!("{what}: element {at} is {}, not {}", got[at], want[at]);
    }
}

/// As [`assert_close`], for arrays, which must have one shape.
#[track_caller]
pub fn assert_same(got: &Array, want: &Array, tolerance: f64, what: &str) -> Result<()> {
    assert_eq!(got.shape(), want.shape(), "{what}");
    assert_close(&values(got)?, &values(want)?, tolerance, what);
    Ok(())
}
