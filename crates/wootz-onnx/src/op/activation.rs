//! Activations, and the softmaxes.

use wootz_core::{Array, Expr, Result};
use wootz_nn::nn;

use super::arithmetic::{combining, unary};
use super::call::{axis, count};
use super::reduce::log_softmax;
use super::{Call, Definition, Function, define, one, several};
use crate::attributes::Attributes;
use crate::error::declined;

pub const OPERATORS: &[Definition] = &[
    define("Relu", 6, 1..=1, |_| unary(nn::relu)),
    define("Sigmoid", 6, 1..=1, |_| unary(Expr::sigmoid)),
    define("Tanh", 6, 1..=1, |_| unary(Expr::tanh)),
    define("Softplus", 1, 1..=1, |_| unary(softplus)),
    define("Softsign", 1, 1..=1, |_| unary(|x| &x / (x.clone().abs() + 1.0))),
    define("Mish", 18, 1..=1, |_| unary(|x| softplus(x.clone()).tanh() * x)),
    define("HardSwish", 14, 1..=1, |_| unary(|x| hard_sigmoid(x.clone(), 1.0 / 6.0, 0.5) * x)),
    define("HardSigmoid", 6, 1..=1, |attributes| {
        let (alpha, beta) = (attributes.float_or("alpha", 0.2)?, attributes.float_or("beta", 0.5)?);
        unary(move |x| hard_sigmoid(x, alpha, beta))
    }),
    define("LeakyRelu", 6, 1..=1, |attributes| with_alpha(attributes, 0.01, leaky)),
    define("PRelu", 7, 2..=2, |_| combining(leaky)),
    define("Elu", 6, 1..=1, |attributes| with_alpha(attributes, 1.0, elu)),
    define("Celu", 12, 1..=1, |attributes| {
        with_alpha(attributes, 1.0, |x, alpha| x.clone().lt(0).select((&x / alpha).exp_m1() * alpha, x))
    }),
    define("Selu", 6, 1..=1, |attributes| {
        let alpha = attributes.float_or("alpha", 1.673_263_192_176_818_8)?;
        let gamma = attributes.float_or("gamma", 1.050_701_022_148_132_3)?;
        unary(move |x| elu(x, alpha) * gamma)
    }),
    define("ThresholdedRelu", 10, 1..=1, |attributes| {
        with_alpha(attributes, 1.0, |x, alpha| x.clone().gt(alpha).select(x, 0))
    }),
    define("Shrink", 9, 1..=1, |attributes| {
        let (bias, limit) = (attributes.float_or("bias", 0.0)?, attributes.float_or("lambd", 0.5)?);
        unary(move |x| x.clone().lt(-limit).select(&x + bias, x.clone().gt(limit).select(x - bias, 0)))
    }),
    define("Swish", 24, 1..=1, |attributes| with_alpha(attributes, 1.0, swish)),
    define("SwiGLU", 28, 2..=2, |attributes| {
        let alpha = attributes.float_or("alpha", 1.0)?;
        combining(move |gate, x| swish(gate, alpha) * x)
    }),
    define("Gelu", 20, 1..=1, |attributes| unary(gelu(attributes)?)),
    define("GeGLU", 29, 2..=2, |attributes| {
        let gelu = gelu(attributes)?;
        combining(move |gate, x| gelu(gate) * x)
    }),
    define("Dropout", 7, 1..=3, dropout).outputs(2).deciding(&[1, 2]),
    define("Softmax", 1, 1..=1, |attributes| normalising(attributes, |_, x, axis| x.softmax(axis))),
    define("LogSoftmax", 1, 1..=1, |attributes| normalising(attributes, |_, x, axis| log_softmax(x, axis))),
    define("Hardmax", 1, 1..=1, |attributes| {
        normalising(attributes, |call, x, axis| {
            call.map(x.dtype(), x.shape(), Expr::index(axis).eq(x.argmax(axis)?))
        })
    }),
];

fn with_alpha(
    attributes: &mut Attributes,
    default: f64,
    function: fn(Expr, f64) -> Expr,
) -> Result<Function> {
    let alpha = attributes.float_or("alpha", default)?;
    unary(move |x| function(x, alpha))
}

/// Past 40 the result rounds to `x` in every type, and eˣ has not yet overflowed.
fn softplus(x: Expr) -> Expr {
    x.clone().gt(40).select(&x, x.clone().exp().ln_1p())
}

fn hard_sigmoid(x: Expr, alpha: f64, beta: f64) -> Expr {
    (x * alpha + beta).clamp(0, 1)
}

fn leaky(x: Expr, slope: impl Into<Expr>) -> Expr {
    x.clone().lt(0).select(&x * slope, x)
}

fn elu(x: Expr, alpha: f64) -> Expr {
    x.clone().lt(0).select(x.clone().exp_m1() * alpha, x)
}

fn swish(x: Expr, alpha: f64) -> Expr {
    if alpha == 1.0 { nn::silu(x) } else { (&x * alpha).sigmoid() * x }
}

fn gelu(attributes: &mut Attributes) -> Result<fn(Expr) -> Expr> {
    attributes.choice("approximate", &[("none", nn::gelu as fn(Expr) -> Expr), ("tanh", Expr::gelu_tanh)])
}

fn dropout(attributes: &mut Attributes) -> Result<Function> {
    // Neither has any effect outside training.
    attributes.float("ratio")?;
    attributes.int("seed")?;
    several(|call| {
        let is_training = call.optional(2, Call::int)?.is_some_and(|mode| mode != 0);
        if is_training && call.optional(1, Call::float)? != Some(0.0) {
            return Err(declined!("training_mode is not supported"));
        }
        Ok(vec![call.array(0)?.clone(), call.table(&[], &[true])?.broadcast(call.shape(0)?)?])
    })
}

/// What a softmax runs along.
#[derive(Clone, Copy)]
pub struct SoftmaxAxis {
    axis: i64,
    /// Whether the later axes are merged into it, as they were before opset 13.
    is_merged: bool,
}

impl SoftmaxAxis {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        let is_merged = attributes.opset < 13;
        Ok(Self { axis: attributes.int_or("axis", if is_merged { 1 } else { -1 })?, is_merged })
    }

    pub fn is_last_of(self, rank: usize) -> bool {
        axis(self.axis, rank).is_ok_and(|axis| axis + 1 == rank)
    }

    pub fn apply(self, x: &Array, function: impl FnOnce(&Array, isize) -> Result<Array>) -> Result<Array> {
        let axis = axis(self.axis, x.rank())?;
        if !self.is_merged || self.is_last_of(x.rank()) {
            return function(x, axis as isize);
        }
        let (rows, columns) = x.shape().split_at(axis);
        function(&x.reshaped(&[count(rows), count(columns)])?, 1)?.reshape(x.shape())
    }
}

fn normalising(
    attributes: &mut Attributes,
    function: fn(&Call<'_>, &Array, isize) -> Result<Array>,
) -> Result<Function> {
    let along = SoftmaxAxis::read(attributes)?;
    one(move |call| along.apply(call.array(0)?, |x, axis| function(call, x, axis)))
}
