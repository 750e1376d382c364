//! The norms that work within each sample. Each is compiled once, so that it is one kernel when called eagerly too.

use std::sync::LazyLock;

use wootz_core::trace::named;
use wootz_core::{Array, Expr, Operation, Result, stop_gradient};
use wootz_graph::{Compiled, compile};

use crate::Arrays;
use crate::check::{expect_shape, expect_within, mismatch, wide_type};

/// Brings each row to mean 0 and variance 1, and then scales and shifts it.
#[derive(Arrays, Clone, Debug)]
pub struct LayerNorm {
    /// It has the shape of a row: one or more of the input's last axes.
    pub weight: Array,
    /// Shaped like `weight`.
    pub bias: Option<Array>,
    /// Added to the variance.
    pub eps: f64,
}

impl LayerNorm {
    /// The normalised `x`.
    ///
    /// # Errors
    /// The shape of `x` does not end in that of `weight`, or it does not hold floats.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Result<Array> {
        named("layer_norm", || {
            self.bias.iter().try_for_each(|bias| expect_shape("bias", bias, self.weight.shape()))?;
            let norm = Norm { axes: row_axes(x, &self.weight)?, is_centred: true, eps: self.eps };
            norm.run(x, &self.weight, self.bias.as_ref())
        })
    }
}

/// Divides each row by its root mean square, and then scales it.
#[derive(Arrays, Clone, Debug)]
pub struct RmsNorm {
    /// It has the shape of a row: one or more of the input's last axes.
    pub weight: Array,
    /// Added to the mean square.
    pub eps: f64,
}

impl RmsNorm {
    /// The normalised `x`.
    ///
    /// # Errors
    /// As [`LayerNorm::forward`].
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Result<Array> {
        named("rms_norm", || {
            Norm { axes: row_axes(x, &self.weight)?, is_centred: false, eps: self.eps }.run(
                x,
                &self.weight,
                None,
            )
        })
    }
}

/// Brings each group of a sample's channels to mean 0 and variance 1, and then scales and shifts each channel.
#[derive(Arrays, Clone, Debug)]
pub struct GroupNorm {
    /// `[channels]`.
    pub weight: Array,
    /// `[channels]`.
    pub bias: Array,
    /// How many groups. With as many as there are channels, this is instance norm.
    pub groups: usize,
    /// Added to the variance.
    pub eps: f64,
}

impl GroupNorm {
    /// The normalised `x`, which is `[batch, channels, …]`.
    ///
    /// # Errors
    /// The shapes do not fit together, `groups` does not divide the channels, or `x` does not hold floats.
    #[track_caller]
    pub fn forward(&self, x: &Array) -> Result<Array> {
        named("group_norm", || {
            let (channels, groups) = (channels_of(x)?, self.groups);
            if groups == 0 || !channels.is_multiple_of(groups) {
                return Err(mismatch(format!(
                    "`x` has {channels} channels, which `groups` ({groups}) does not divide"
                )));
            }
            let shape = [x.shape()[0], groups, channels / groups, x.shape()[2..].iter().product()];
            let by_group = |name, array: &Array| {
                expect_shape(name, array, &[channels])?;
                array.reshape(&[groups, channels / groups, 1])
            };
            let (weight, bias) = (by_group("weight", &self.weight)?, by_group("bias", &self.bias)?);
            let norm = Norm { axes: vec![2, 3], is_centred: true, eps: self.eps };
            norm.run(&x.reshaped(&shape)?, &weight, Some(&bias))?.reshape(x.shape())
        })
    }
}

fn row_axes(x: &Array, weight: &Array) -> Result<Vec<isize>> {
    if weight.rank() == 0 || !x.shape().ends_with(weight.shape()) {
        let (x, weight) = (x.shape(), weight.shape());
        return Err(mismatch(format!(
            "`x` has shape {x:?}, whose last axes are not those of `weight`, {weight:?}"
        )));
    }
    Ok((-(weight.rank() as isize)..0).collect())
}

pub(super) fn channels_of(x: &Array) -> Result<usize> {
    let refuse = || mismatch(format!("`x` has shape {:?}, expected [batch, channels, ..]", x.shape()));
    x.shape().get(1).copied().ok_or_else(refuse)
}

#[derive(Arrays)]
struct Norm {
    axes: Vec<isize>,
    is_centred: bool,
    eps: f64,
}

impl Norm {
    fn run(self, x: &Array, weight: &Array, bias: Option<&Array>) -> Result<Array> {
        type Call = (Norm, Array, Array, Option<Array>);
        static COMPILED: LazyLock<Compiled<Call, Array>> = LazyLock::new(|| {
            compile(|(norm, x, weight, bias): &Call| {
                // As an array, it has the parts of its gradient added up before they are rounded.
                let wide = x.cast(wide_type("x", x)?)?.expr();
                let (centred, variance) = match norm.is_centred {
                    true => moments(&wide, &norm.axes).map(|(mean, variance)| (&wide - mean, variance))?,
                    false => (wide.clone(), wide.pow(2).mean(&*norm.axes)?),
                };
                let scaled = centred * inverse_deviation(&variance, norm.eps)? * weight;
                bias.iter().fold(scaled, |y, bias| y + bias).cast(x.dtype()).run()
            })
        });
        wide_type("x", x)?;
        expect_within("eps", self.eps, 0.0..f64::INFINITY)?;
        COMPILED.call(&(self, x.clone(), weight.clone(), bias.cloned()))
    }
}

/// The mean and the variance.
///
/// The variance about a constant, less the square of the mean's distance from that, is the same function for any
/// constant. With the mean's own value as the constant, the sums of its gradient need not wait for each other.
pub(super) fn moments(x: &Expr, axes: &[isize]) -> Result<(Array, Array)> {
    let mean = x.mean(axes)?;
    let centre = stop_gradient(&mean)?;
    let variance = ((x - &centre).pow(2).mean(axes)? - (&mean - centre).pow(2)).run()?;
    Ok((mean, variance))
}

pub(super) fn inverse_deviation(variance: &Array, eps: f64) -> Result<Array> {
    (variance + eps).rsqrt().run()
}
