//! New layers.

use std::cell::Cell;

use wootz_core::{Array, ConvOptions, DType, Device, Expr, Result};

use super::{BatchNorm, Conv2d, Embedding, GroupNorm, LayerNorm, Linear, RmsNorm};
use crate::check::invalid;

const EPS: f64 = 1e-5;

/// Makes layers with random weights. The same calls from the same seed give the same weights on every device, within
/// rounding. Each call fails only if the device refuses the size or the type.
#[derive(Debug)]
pub struct Init {
    device: Device,
    dtype: DType,
    next_seed: Cell<u64>,
}

#[allow(clippy::missing_errors_doc)]
impl Init {
    /// One that makes `f32` weights on `device`.
    pub fn new(device: &Device, seed: u32) -> Self {
        Self { device: device.clone(), dtype: DType::F32, next_seed: Cell::new(u64::from(seed) << 32) }
    }

    /// The type of the weights.
    #[must_use]
    pub fn dtype(self, dtype: DType) -> Self {
        Self { dtype, ..self }
    }

    /// Normal weights, with mean 0.
    pub fn normal(&self, shape: &[usize], deviation: f64) -> Result<Array> {
        self.full(shape, Expr::normal(self.seed()) * deviation)
    }

    /// Weights that are uniform between `-bound` and `bound`.
    pub fn uniform(&self, shape: &[usize], bound: f64) -> Result<Array> {
        self.full(shape, (Expr::uniform(self.seed()) * 2.0 - 1.0) * bound)
    }

    /// A linear layer with a bias, both uniform within 1 / √`inputs`.
    pub fn linear(&self, inputs: usize, outputs: usize) -> Result<Linear> {
        let (weight, bias) = self.weight_and_bias(&[outputs, inputs])?;
        Ok(Linear { weight, bias })
    }

    /// A convolution with a bias, whose filters are `[outputs, inputs / groups, height, width]`.
    pub fn conv2d(&self, filters: [usize; 4], options: ConvOptions) -> Result<Conv2d> {
        let (weight, bias) = self.weight_and_bias(&filters)?;
        Ok(Conv2d { weight, bias, options })
    }

    /// A table of `count` standard normal vectors.
    pub fn embedding(&self, count: usize, width: usize) -> Result<Embedding> {
        Ok(Embedding { weight: self.normal(&[count, width], 1.0)? })
    }

    /// A layer norm with a bias, and an `eps` of 10⁻⁵.
    pub fn layer_norm(&self, width: usize) -> Result<LayerNorm> {
        Ok(LayerNorm { weight: self.full(&[width], 1)?, bias: Some(self.full(&[width], 0)?), eps: EPS })
    }

    /// An RMS norm, with an `eps` of 10⁻⁵.
    pub fn rms_norm(&self, width: usize) -> Result<RmsNorm> {
        Ok(RmsNorm { weight: self.full(&[width], 1)?, eps: EPS })
    }

    /// A group norm, with an `eps` of 10⁻⁵.
    pub fn group_norm(&self, groups: usize, channels: usize) -> Result<GroupNorm> {
        Ok(GroupNorm {
            weight: self.full(&[channels], 1)?,
            bias: self.full(&[channels], 0)?,
            groups,
            eps: EPS,
        })
    }

    /// A batch norm, with an `eps` of 10⁻⁵ and a `momentum` of 0.1. Its statistics are at least `f32`.
    pub fn batch_norm(&self, channels: usize) -> Result<BatchNorm> {
        let wide = if self.dtype == DType::F64 { DType::F64 } else { DType::F32 };
        Ok(BatchNorm {
            weight: self.full(&[channels], 1)?,
            bias: self.full(&[channels], 0)?,
            running_mean: Array::zeros(&self.device, wide, &[channels])?,
            running_var: Array::full(&self.device, wide, &[channels], 1)?,
            num_batches_tracked: Array::zeros(&self.device, DType::I64, &[])?,
            momentum: 0.1,
            eps: EPS,
        })
    }

    fn weight_and_bias(&self, shape: &[usize]) -> Result<(Array, Option<Array>)> {
        let bound = shape[1..].iter().map(|&extent| extent as f64).product::<f64>().max(1.0).sqrt().recip();
        Ok((self.uniform(shape, bound)?, Some(self.uniform(&shape[..1], bound)?)))
    }

    fn full(&self, shape: &[usize], value: impl Into<Expr>) -> Result<Array> {
        if !self.dtype.is_float() {
            return Err(invalid(format!("the weights' `dtype` is {}, expected a float", self.dtype)));
        }
        Array::full(&self.device, self.dtype, shape, value)
    }

    fn seed(&self) -> u64 {
        self.next_seed.replace(self.next_seed.get().wrapping_add(1))
    }
}
