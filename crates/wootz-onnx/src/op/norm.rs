//! Normalisations.

use wootz_core::{Array, DType, Operation, PoolOptions, Result, op};
use wootz_nn::nn;

use super::call::{along, around, axes, axis, cast, expect_shape, signed, wide};
use super::reduce::norm;
use super::{Call, Definition, Function, Operator, define, one, several};
use crate::attributes::{Attributes, missing};
use crate::error::{declined, invalid};

pub const OPERATORS: &[Definition] = &[
    define("LayerNormalization", 1, 2..=3, layer_norm).outputs(3),
    define("RMSNormalization", 23, 2..=2, rms_norm),
    define("GroupNormalization", 18, 3..=3, group_norm),
    define("InstanceNormalization", 6, 3..=3, |attributes| {
        let eps = epsilon(attributes)?;
        one(move |call| grouped(call, channels(call)?.max(1), eps, false))
    }),
    define("BatchNormalization", 9, 5..=5, batch_norm).outputs(3),
    define("MeanVarianceNormalization", 9, 1..=1, mean_variance_norm),
    define("LpNormalization", 1, 1..=1, lp_norm),
    define("LRN", 1, 1..=1, local_response_norm),
];

fn epsilon(attributes: &mut Attributes) -> Result<f64> {
    attributes.float_or("epsilon", 1e-5f32.into())
}

fn channels(call: &Call<'_>) -> Result<usize> {
    let shape = call.shape(0)?;
    shape.get(1).copied().ok_or_else(|| invalid!("`X` has shape {shape:?}, expected [batch, channels, ..]"))
}

/// Has `normalise` scale and shift rows of `X` from `first` on. If those inputs differ between rows, they come after it.
fn by_rows(
    call: &Call<'_>,
    first: usize,
    normalise: impl FnOnce(&Array, Array, Option<Array>) -> Result<Array>,
) -> Result<Array> {
    let (x, dtype, bias) = (call.array(0)?, call.float_dtype(1..3)?, call.optional(2, Call::array)?);
    let (scale, row) = (call.array(1)?, &x.shape()[first..]);
    if let (Ok(scale), Ok(bias)) = (scale.broadcast(row), bias.map(|bias| bias.broadcast(row)).transpose()) {
        return cast(&normalise(x, scale, bias)?, dtype);
    }
    let plain = normalise(&cast(x, wide(x.dtype()))?, call.table(&[], &[1f32])?.broadcast(row)?, None)?;
    call.map(dtype, x.shape(), bias.into_iter().fold(plain * scale, |y, bias| y + bias))
}

fn layer_norm(attributes: &mut Attributes) -> Result<Function> {
    let (first, eps) = (attributes.int_or("axis", -1)?, epsilon(attributes)?);
    attributes.stash_type()?;
    several(move |call| {
        let x = call.array(0)?;
        let first = axis(first, x.rank())?;
        let mut outputs =
            vec![by_rows(call, first, |x, weight, bias| nn::LayerNorm { weight, bias, eps }.forward(x))?];
        if call.outputs.len() > 1 {
            let (x, axes) = (x.expr().cast(DType::F32), signed(first..x.rank()));
            outputs.extend([x.mean(&*axes)?, (x.var(&*axes)? + eps).rsqrt().run()?]);
        }
        Ok(outputs)
    })
}

fn rms_norm(attributes: &mut Attributes) -> Result<Function> {
    let (first, eps) = (attributes.int_or("axis", -1)?, epsilon(attributes)?);
    attributes.stash_type()?;
    one(move |call| {
        by_rows(call, axis(first, call.shape(0)?.len())?, |x, weight, _| {
            nn::RmsNorm { weight, eps }.forward(x)
        })
    })
}

fn group_norm(attributes: &mut Attributes) -> Result<Function> {
    let (groups, eps) =
        (attributes.count("num_groups")?.ok_or_else(|| missing("num_groups"))?, epsilon(attributes)?);
    attributes.stash_type()?;
    let is_scaled_by_group = attributes.opset < 21;
    one(move |call| grouped(call, groups, eps, is_scaled_by_group))
}

fn grouped(call: &Call<'_>, groups: usize, eps: f64, is_scaled_by_group: bool) -> Result<Array> {
    let channels = channels(call)?;
    let for_channels = |slot: usize| match call.array(slot)? {
        array if is_scaled_by_group => {
            array.unsqueeze(-1)?.broadcast(&[groups, channels / groups])?.reshaped(&[channels])
        }
        array => Ok(array.clone()),
    };
    nn::GroupNorm { weight: for_channels(1)?, bias: for_channels(2)?, groups, eps }.forward(call.array(0)?)
}

/// `epsilon`, and the momentum if it is training.
fn batch_norm_options(attributes: &mut Attributes) -> Result<(f64, Option<f64>)> {
    let (eps, momentum) = (epsilon(attributes)?, attributes.float_or("momentum", 0.9f32.into())?);
    Ok((eps, attributes.flag("training_mode", false)?.then_some(momentum)))
}

fn batch_norm(attributes: &mut Attributes) -> Result<Function> {
    let (eps, momentum) = batch_norm_options(attributes)?;
    several(move |call| {
        let x = call.array(0)?;
        let images = if x.rank() == 1 { x.unsqueeze(1)? } else { x.clone() };
        let normalise = |running_mean: &Array, running_var: &Array| {
            let layer = nn::BatchNorm {
                weight: call.array(1)?.clone(),
                bias: call.array(2)?.clone(),
                running_mean: running_mean.clone(),
                running_var: running_var.clone(),
                num_batches_tracked: call.table(&[], &[0i64])?,
                momentum: 0.0,
                eps,
            };
            layer.forward(&images, false)?.reshape(x.shape())
        };
        let Some(momentum) = momentum else {
            return match call.outputs.len() {
                0 | 1 => Ok(vec![normalise(call.array(3)?, call.array(4)?)?]),
                _ => Err(declined!("statistics as outputs without training_mode are not supported")),
            };
        };
        // The standard keeps the biased variance, and returns the new statistics rather than changing the old.
        let (wide, others) =
            (images.expr().cast(wide(x.dtype())), signed((0..images.rank()).filter(|&axis| axis != 1)));
        let [mean, variance] =
            [wide.mean(&*others)?, wide.var(&*others)?].map(|own| own.reshape(&[own.len()]));
        let (mean, variance) = (mean?, variance?);
        let running = |slot: usize, own: &Array| {
            call.map(call.dtype(slot)?, own.shape(), call.expr(slot)? * momentum + own * (1.0 - momentum))
        };
        Ok(vec![normalise(&mean, &variance)?, running(3, &mean)?, running(4, &variance)?])
    })
}

/// For a batch normalisation that is not training: from a convolution's filters, its own four vectors and the
/// convolution's bias, to the filters and bias that do the work of both.
pub fn fold_batch_norm(attributes: &mut Attributes) -> Result<Option<Operator>> {
    let (eps, None) = batch_norm_options(attributes)? else { return Ok(None) };
    let function = several(move |call| {
        let (filters, dtype) = (call.array(0)?, call.float_dtype([0, 5])?);
        let channels = filters.shape().get(..1).ok_or_else(|| invalid!("the filters have no axes"))?;
        let vector = |slot: usize| {
            expect_shape(call.array(slot)?, "a vector", channels)?;
            call.array(slot).map(|vector| vector.expr().cast(wide(dtype)))
        };
        let scale = (vector(1)? / (vector(4)? + eps).sqrt()).run()?;
        let centred = if call.has(5) { vector(5)? - vector(3)? } else { -vector(3)? };
        let filters = call.map(dtype, filters.shape(), filters * along(&scale, 0, filters.rank())?)?;
        Ok(vec![filters, call.map(dtype, channels, centred * scale + vector(2)?)?])
    });
    Ok(Some(Operator::internal("FoldBatchNormalization", function?)))
}

fn mean_variance_norm(attributes: &mut Attributes) -> Result<Function> {
    let (listed, eps) =
        (attributes.ints("axes")?.unwrap_or(vec![0, 2, 3]), attributes.float_or("epsilon", 1e-9)?);
    one(move |call| {
        let (x, dtype) = (call.array(0)?, call.float_dtype([0])?);
        let axes = signed(axes((!listed.is_empty()).then_some(&listed), x.rank())?);
        let wide = x.expr().cast(wide(dtype));
        call.map(dtype, x.shape(), (&wide - wide.mean(&*axes)?) / (wide.var(&*axes)?.expr().sqrt() + eps))
    })
}

fn lp_norm(attributes: &mut Attributes) -> Result<Function> {
    let (along, p) = (attributes.int_or("axis", -1)?, attributes.int_among("p", 2, &[1, 2])? as usize);
    one(move |call| {
        let x = call.array(0)?;
        let norms = norm(x, &[axis(along, x.rank())? as isize], p)?;
        call.map(call.float_dtype([0])?, x.shape(), norms.expr().eq(0).select(0, x / &norms))
    })
}

fn local_response_norm(attributes: &mut Attributes) -> Result<Function> {
    let (alpha, beta) = (attributes.float_or("alpha", 1e-4)?, attributes.float_or("beta", 0.75)?);
    let (bias, size) =
        (attributes.float_or("bias", 1.0)?, attributes.count("size")?.ok_or_else(|| missing("size"))?);
    one(move |call| {
        let (x, dtype) = (call.array(0)?, call.float_dtype([0])?);
        channels(call)?;
        // The channels are the rows of an image, down which a window moves.
        let squares = around(x, 1)?.unsqueeze(1)?.expr().cast(wide(dtype)).pow(2).run()?;
        let window = PoolOptions::new([size, 1]).stride([1, 1]).padding([(size - 1) / 2, size / 2, 0, 0]);
        let means = op::meanpool(&squares, window).run()?.reshape(x.shape())?;
        call.map(dtype, x.shape(), x * (means * alpha + bias).pow(-beta))
    })
}
