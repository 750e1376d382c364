//! The layers that are linear in their weights.

use wootz_core::trace::named;
use wootz_core::{Array, ConvOptions, Operation, Result, op};

use crate::Arrays;
use crate::check::{expect_shape, mismatch, wide_type};

/// `x @ weightᵀ + bias`.
#[derive(Arrays, Clone, Debug)]
pub struct Linear {
    /// `[outputs, inputs]`.
    pub weight: Array,
    /// `[outputs]`.
    pub bias: Option<Array>,
}

impl Linear {
    /// From `[…, inputs]` to `[…, outputs]`.
    ///
    /// # Errors
    /// The shapes do not fit together, or `x` does not hold floats.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Result<Array> {
        named("linear", || {
            let (&[outputs, _], Some((_, batch))) = (self.weight.shape(), x.shape().split_last()) else {
                return Err(self.misfit(x));
            };
            if x.shape().last() != self.weight.shape().last() {
                return Err(self.misfit(x));
            }
            let rows = if batch.is_empty() { &x.unsqueeze(0)? } else { x };
            let y = rows.matmul(&in_type_of(x, &self.weight)?.transpose()?)?;
            with_bias(&y, self.bias.as_ref(), &[outputs])?.reshape(&[batch, &[outputs]].concat())
        })
    }

    fn misfit(&self, x: &Array) -> wootz_core::Error {
        let (x, weight) = (x.shape(), self.weight.shape());
        mismatch(format!(
            "`x` has shape {x:?} and `weight` {weight:?}, expected [.., inputs] and [outputs, inputs]"
        ))
    }
}

/// A [2-D convolution](op::conv), plus a bias for each channel.
#[derive(Arrays, Clone, Debug)]
pub struct Conv2d {
    /// `[outputs, inputs / groups, height, width]`.
    pub weight: Array,
    /// `[outputs]`.
    pub bias: Option<Array>,
    /// Start from [`ConvOptions::cross_correlation`] for weights from other libraries.
    pub options: ConvOptions,
}

impl Conv2d {
    /// From `[batch, inputs, height, width]` to `[batch, outputs, height, width]`.
    ///
    /// # Errors
    /// As [`op::conv`].
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Result<Array> {
        named("conv2d", || {
            if let (&[batch, ref image @ ..], &[outputs, ref filter @ ..]) = (x.shape(), self.weight.shape())
                && (image.len(), image, self.options) == (3, filter, ConvOptions::cross_correlation())
                && !x.is_empty()
            {
                // Filters that cover the image, as in a squeeze-and-excitation block, are a quicker matrix product.
                let len = x.len() / batch;
                let linear =
                    Linear { weight: self.weight.reshaped(&[outputs, len])?, bias: self.bias.clone() };
                return linear.forward(&x.reshaped(&[batch, len])?)?.reshape(&[batch, outputs, 1, 1]);
            }
            let y = op::conv(x, &in_type_of(x, &self.weight)?, self.options).run()?;
            with_bias(&y, self.bias.as_ref(), &[y.shape()[1], 1, 1])
        })
    }
}

/// A table with a vector for each id.
#[derive(Arrays, Clone, Debug)]
pub struct Embedding {
    /// `[count, width]`.
    pub weight: Array,
}

impl Embedding {
    /// From `i32` or `i64` ids of any shape to `[…, width]`, in the table's type.
    ///
    /// # Errors
    /// As [`op::gather`], for which an id that is out of range is bad data.
    #[track_caller]
    pub fn forward(&self, ids: &Array) -> Result<Array> {
        named("embedding", || {
            let &[_, width] = self.weight.shape() else {
                return Err(mismatch(format!(
                    "`weight` has shape {:?}, expected [count, width]",
                    self.weight.shape()
                )));
            };
            self.weight.gather(0, &ids.reshaped(&[ids.len()])?)?.reshape(&[ids.shape(), &[width]].concat())
        })
    }

    /// From `[…, width]` to the product with each vector, `[…, count]`: an output layer that shares the table.
    ///
    /// # Errors
    /// As [`Linear::forward`].
    #[track_caller]
    pub fn logits(&self, x: &Array) -> Result<Array> {
        Linear { weight: self.weight.clone(), bias: None }.forward(x)
    }
}

fn in_type_of(x: &Array, weight: &Array) -> Result<Array> {
    wide_type("x", x)?;
    if weight.dtype() == x.dtype() { Ok(weight.clone()) } else { weight.cast(x.dtype()) }
}

/// Adds a bias, as an array of `shape`, to the new array `y`.
fn with_bias(y: &Array, bias: Option<&Array>, shape: &[usize]) -> Result<Array> {
    if let Some(bias) = bias {
        expect_shape("bias", bias, &shape[..1])?;
        y.assign(y + in_type_of(y, bias)?.reshape(shape)?)?;
    }
    Ok(y.clone())
}
