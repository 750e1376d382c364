//! Batch normalisation.

use wootz_core::trace::named;
use wootz_core::{Array, Operation, Result};
use wootz_graph::fuse;

use super::Conv2d;
use super::norm::{channels_of, inverse_deviation, moments};
use crate::Arrays;
use crate::check::{expect_shape, expect_within, mismatch, wide_type};

/// Brings each channel to mean 0 and variance 1, and then scales and shifts it. Its arrays are `[channels]`.
#[derive(Arrays, Clone, Debug)]
pub struct BatchNorm {
    /// The scale.
    pub weight: Array,
    /// The shift.
    pub bias: Array,
    /// The moving average of the batches' means.
    #[arrays(frozen)]
    pub running_mean: Array,
    /// The moving average of their unbiased variances.
    #[arrays(frozen)]
    pub running_var: Array,
    /// How many batches it has trained on: one integer.
    pub num_batches_tracked: Array,
    /// The share of each new batch in the averages.
    pub momentum: f64,
    /// Added to the variance.
    pub eps: f64,
}

impl BatchNorm {
    /// The normalised `x`, which is `[batch, channels, …]`. If `is_training`, it goes by the batch's own statistics and
    /// updates the running ones in place. If not, it goes by those.
    ///
    /// # Errors
    /// The shapes do not fit together, `x` does not hold floats, or it is to train on under two values of a channel.
    #[track_caller]
    pub fn forward(&self, x: &Array, is_training: bool) -> Result<Array> {
        named("batch_norm", || {
            let (wide, mut shape) = (x.expr().cast(wide_type("x", x)?), vec![1; x.rank()]);
            let channels = channels_of(x)?;
            shape[1] = channels;
            expect_within("eps", self.eps, 0.0..f64::INFINITY)?;
            let along = |name, array: &Array| {
                expect_shape(name, array, &[channels]).and_then(|()| array.reshape(&shape))
            };
            let (weight, bias) = (along("weight", &self.weight)?, along("bias", &self.bias)?);
            let running =
                (along("running_mean", &self.running_mean)?, along("running_var", &self.running_var)?);
            if !is_training {
                return ((wide - running.0) * (weight / (running.1 + self.eps).sqrt()) + bias)
                    .cast(x.dtype())
                    .run();
            }

            let count = x.len().checked_div(channels).unwrap_or(2) as f64;
            if count < 2.0 {
                return Err(mismatch(format!(
                    "`x` has shape {:?}, and one value has no variance",
                    x.shape()
                )));
            }
            expect_within("momentum", self.momentum, 0.0..1f64.next_up())?;
            let axes: Vec<_> = (0..x.rank() as isize).filter(|&axis| axis != 1).collect();
            fuse(|| {
                let wide = wide.run()?.expr();
                let (mean, variance) = moments(&wide, &axes)?;
                for (running, new) in
                    [(&running.0, mean.expr()), (&running.1, &variance * (count / (count - 1.0)))]
                {
                    running.assign(running * (1.0 - self.momentum) + new * self.momentum)?;
                }
                self.num_batches_tracked.assign(&self.num_batches_tracked + 1)?;
                ((&wide - mean) * (inverse_deviation(&variance, self.eps)? * weight).run()? + bias)
                    .cast(x.dtype())
                    .run()
            })
        })
    }

    /// One convolution that gives what `conv` and then this norm give when they are not training.
    ///
    /// # Errors
    /// The shapes do not fit together, or the filters do not hold floats.
    #[track_caller]
    pub fn fold_into(&self, conv: &Conv2d) -> Result<Conv2d> {
        named("batch_norm", || {
            let (filters, wide) = (&conv.weight, wide_type("weight", &conv.weight)?);
            let &[channels, _, _, _] = filters.shape() else {
                return Err(mismatch(format!(
                    "the filters have shape {:?}, expected four axes",
                    filters.shape()
                )));
            };
            // The norm of the bias is the new bias.
            let bias = conv
                .bias
                .as_ref()
                .map_or_else(|| Array::zeros(filters.device(), wide, &[channels]), |bias| bias.cast(wide))?;
            expect_shape("bias", &bias, &[channels])?;
            let bias = self.forward(&bias.unsqueeze(0)?, false)?.squeeze(0)?.cast(filters.dtype())?;
            let scale = (self.weight.expr().cast(wide) / (&self.running_var + self.eps).sqrt()).run()?;
            let weight = (filters * scale.reshape(&[channels, 1, 1, 1])?).cast(filters.dtype()).run()?;
            Ok(Conv2d { weight, bias: Some(bias), options: conv.options })
        })
    }
}
