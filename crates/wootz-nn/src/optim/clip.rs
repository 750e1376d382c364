//! Clipping gradients.

use wootz_core::trace::named;
use wootz_core::{Array, Expr, Operation, Result};
use wootz_graph::fuse;

use crate::Arrays;
use crate::check::{invalid, wide_type};

/// The `gradients`, all scaled by one factor so that together their norm is at most `limit`; and the norm that they had.
///
/// ```
/// # use wootz::{Array, Result, optim};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let gradients = [Array::from_slice(&device, &[1], &[6f32])?, Array::from_slice(&device, &[1], &[8f32])?];
/// let ([first, _], norm) = optim::clip_by_global_norm(&gradients, 5.0)?;
/// assert_eq!((first.item::<f32>()?, norm.item::<f32>()?), (3.0, 10.0));
/// # Ok(()) }
/// ```
///
/// # Errors
/// There are no floating-point gradients, or `limit` is not positive.
#[track_caller]
pub fn clip_by_global_norm<T: Arrays>(gradients: &T, limit: f64) -> Result<(T, Array)> {
    let clip = || {
        if limit.is_nan() || limit <= 0.0 {
            return Err(invalid(format!("`limit` is {limit}, expected a positive number")));
        }
        let squares = |(path, gradient): &(String, Array)| {
            Ok(gradient.expr().cast(wide_type(path, gradient)?).pow(2).sum(..)?.reshape(&[])?.expr())
        };
        let squares = gradients.parameters()?.iter().map(squares).collect::<Result<Vec<Expr>>>()?;
        let total = squares.into_iter().reduce(|total, part| total + part);
        let norm = total.ok_or_else(|| invalid("there are no gradients".into()))?.sqrt().run()?;
        let factor = (limit / &norm).min(1).run()?;
        let scaled = |_: &str, array: &Array| match array.dtype() {
            dtype if dtype.is_float() => (array * &factor).cast(dtype).run(),
            _ => Ok(array.clone()),
        };
        Ok((gradients.map_arrays(scaled)?, norm))
    };
    named("clip_by_global_norm", || fuse(clip))
}
