//! Rotary positions.

use wootz_core::trace::named;
use wootz_core::{Array, Expr, Result};

use crate::Arrays;
use crate::check::{expect_within, mismatch, wide_type};

/// Rotates pairs of a query's or key's elements, by angles that grow with its position.
#[derive(Arrays, Clone, Copy, Debug)]
pub struct Rotary {
    /// Pair `i` of `n` turns by `base^(-i / n)` radians for each position. 10,000 by default.
    pub base: f64,
    /// Whether a pair is two neighbours, as in GPT-J. By default it is elements `i` and `i + n`, as in Llama's
    /// checkpoints from Hugging Face.
    pub interleaved: bool,
}

impl Default for Rotary {
    fn default() -> Self {
        Self { base: 10_000.0, interleaved: false }
    }
}

impl Rotary {
    /// The rotated `x`, which is `[…, width]`. `positions` broadcasts to its other axes, so for
    /// `[batch, heads, tokens, width]` it may be `[tokens]`.
    ///
    /// # Errors
    /// The width is odd, `positions` does not broadcast, or `x` does not hold floats.
    #[track_caller]
    pub fn forward(&self, x: &Array, positions: &Array) -> Result<Array> {
        named("rotary", || {
            let wide = wide_type("x", x)?;
            expect_within("base", self.base, f64::MIN_POSITIVE..f64::INFINITY)?;
            let fits = |(width, rows): &(&usize, &[usize])| {
                width.is_multiple_of(2) && positions.broadcast(rows).is_ok()
            };
            let Some((width, rows)) = x.shape().split_last().filter(fits) else {
                let (x, positions) = (x.shape(), positions.shape());
                return Err(mismatch(format!(
                    "`x` has shape {x:?} and `positions` {positions:?}, expected an even width, and positions that broadcast to the other axes"
                )));
            };
            let pairs = width / 2;
            let (within, across, pairs_shape, angles_shape) = if self.interleaved {
                (-1, -2, [pairs, 2], [pairs, 1])
            } else {
                (-2, -1, [2, pairs], [1, pairs])
            };
            let rate = Expr::from(self.base).pow(Expr::index(across).cast(wide) / -(pairs.max(1) as f64));
            let angle = positions.unsqueeze(-1)?.unsqueeze(-1)?.expr().cast(wide) * rate;
            let table = |value: Expr| {
                Array::full(x.device(), wide, &[positions.shape(), &angles_shape].concat(), value)
            };
            let (cos, sin) = (table(angle.clone().cos())?, table(angle.sin())?);

            let paired = x.reshaped(&[rows, &pairs_shape].concat())?;
            let [a, b] = paired.split(within)?;
            let rotated = Expr::index(within).eq(0).select(&a * &cos - &b * &sin, a * sin + b * cos);
            Array::full(x.device(), x.dtype(), paired.shape(), rotated)?.reshape(x.shape())
        })
    }
}
