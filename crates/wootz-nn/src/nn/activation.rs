//! Elementwise functions, as expressions.

use std::f64::consts::FRAC_1_SQRT_2;

use wootz_core::{Expr, Result};

use crate::check::expect_within;

/// `x` where it is positive, and 0 elsewhere. NaN stays, and the gradient at 0 is 0.
pub fn relu(x: impl Into<Expr>) -> Expr {
    let x = x.into();
    x.clone().le(0).select(0, x)
}

/// `x` times the normal distribution's share below `x`. [`Expr::gelu_tanh`] is the approximation that GPT-2 uses.
pub fn gelu(x: impl Into<Expr>) -> Expr {
    let x = x.into();
    ((&x * FRAC_1_SQRT_2).erf() + 1.0) * 0.5 * x
}

/// `x` times its [sigmoid](Expr::sigmoid).
pub fn silu(x: impl Into<Expr>) -> Expr {
    let x = x.into();
    x.clone().sigmoid() * x
}

/// `x` with each element dropped with this `probability`, and the rest scaled up to keep the mean.
///
/// A [seed](Expr::random_bits) always drops the same positions, so give each layer and each step its own.
///
/// # Errors
/// `probability` is not at least 0 and below 1.
pub fn dropout(x: impl Into<Expr>, probability: f64, seed: impl Into<Expr>) -> Result<Expr> {
    expect_within("probability", probability, 0.0..1.0).map_err(|error| error.within("dropout"))?;
    if probability == 0.0 {
        return Ok(x.into());
    }
    Ok(Expr::uniform(seed).ge(probability).select(x.into() * (1.0 - probability).recip(), 0))
}
