//! Random numbers, as functions of a seed and a position.

use super::{Expr, Form};
use crate::DType;

impl Expr {
    /// A random `u64` for each position, with the same bits on every back end.
    ///
    /// It is Threefry-2x32-20 of the [flat index](Self::flat_index), keyed by `seed`. So a seed always gives the
    /// same numbers, and each use needs its own. The seed is any integer: a number, or an array, which a
    /// [recording](crate::Recording) can advance between replays.
    pub fn random_bits(seed: impl Into<Self>) -> Self {
        Self::new(Form::Random, [seed.into()])
    }

    /// A random `f32` in `0.0..1.0`, from the top 24 of [`random_bits`](Self::random_bits). It too is the same
    /// on every back end, and it stays below 1 when it is stored or cast as `f16` or `bf16`.
    ///
    /// ```
    /// # use wootz::{Array, DType, Expr, Result};
    /// # fn main() -> Result<()> {
    /// # let device = wootz::cpu();
    /// let x = Array::full(&device, DType::F32, &[1000], 1)?;
    /// x.assign(&x * Expr::uniform(7).ge(0.5) * 2)?; // dropout
    /// assert!((900.0..1100.0).contains(&x.to_vec::<f32>()?.iter().sum::<f32>()));
    /// # Ok(()) }
    /// ```
    pub fn uniform(seed: impl Into<Self>) -> Self {
        Self::new(Form::Uniform, [Self::random_bits(seed).fraction(40)])
    }

    /// A standard normal `f32`, by Box and Muller's method. Back ends agree on it within rounding.
    pub fn normal(seed: impl Into<Self>) -> Self {
        let bits = Self::random_bits(seed);
        let radius = ((1.0 - bits.clone().fraction(40)).ln() * -2.0).sqrt();
        radius * (bits.fraction(8) * std::f32::consts::TAU).cos()
    }

    /// The 24 bits of a `u64` from bit `lowest` up, as a fraction. Every step is exact.
    fn fraction(self, lowest: u32) -> Self {
        ((self >> lowest).cast(DType::U32) & 0xff_ffff).cast(DType::F32) * 0.5f32.powi(24)
    }
}
