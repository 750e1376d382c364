//! Each operation by its definition, in f64 or wide integers, sharing no code with the library.

pub mod attention;
pub mod bounds;
mod fold;
mod index;
pub mod map;
mod product;
mod softmax;
mod sort;
pub mod window;

use wootz::{Complex, DType};

pub use self::product::TYPES as PRODUCT_TYPES;
use crate::harness::case::{Call, Operand};
use crate::harness::data::{self, Data};
use crate::harness::layout::{Layout, positions};

/// The type and shape of the result, or `None` if the call is not valid. Some operations adapt to a `dst`.
pub fn output(call: &Call, inputs: &[Operand], dst: Option<&Operand>) -> Option<(DType, Vec<usize>)> {
    let Operand { dtype, ref shape, .. } = inputs[0];
    let last = &inputs[inputs.len() - 1];
    let alike = match call {
        Call::Map { .. } => &[],
        Call::Gather { .. } | Call::ScatterAdd { .. } | Call::SegmentSoftmax { .. } => {
            &inputs[..inputs.len() - 1]
        }
        _ => inputs,
    };
    if alike.iter().any(|input| input.dtype != dtype) {
        return None;
    }
    let same_floats = dtype.is_float() && alike.iter().all(|input| input.shape == *shape);
    let along = |axis: usize, valid: bool| {
        (valid && axis < shape.len().max(1) && !dtype.is_complex()).then(|| shape.clone())
    };
    Some(match *call {
        Call::Copy => (dtype, elementwise_shape(inputs, dst)?),
        Call::Reduce { combine, ref axes, init } => (dtype, fold::reduced(&inputs[0], combine, axes, init)?),
        Call::Accumulate { axis, init, .. } => {
            (dtype, along(axis, init.is_none_or(|init| holds(dtype, init.into())))?)
        }
        Call::Sort { axis, .. } => (dtype, along(axis, true)?),
        Call::Sortperm { axis, out, .. } => (out, along(axis, matches!(out, DType::I32 | DType::I64))?),
        Call::Bounds { out } => (out, bounds::shape(&inputs[0], out)?),
        Call::Product(product) => (product.out, product::shape(&product, &inputs[0], &inputs[1])?),
        Call::Softmax { axis, .. } => (dtype, along(axis, same_floats)?),
        Call::SegmentSoftmax { .. } => {
            (same_floats && softmax::fits_bounds(shape, last)).then(|| (dtype, shape.clone()))?
        }
        Call::Gather { axis } => (dtype, index::picked_shape(shape, last, axis)?),
        Call::ScatterAdd { axis, shape: ref whole, from_zero } => {
            let whole = dst.filter(|_| !from_zero).map_or(whole, |dst| &dst.shape);
            (!dtype.is_complex() && index::picked_shape(whole, last, axis)? == *shape)
                .then(|| (dtype, whole.clone()))?
        }
        Call::Map { out, .. } => {
            let out =
                dst.map(|dst| dst.dtype).filter(|dtype| dtype.is_float() && out.is_float()).unwrap_or(out);
            (
                out,
                elementwise_shape(inputs, dst)
                    .filter(|_| !inputs.iter().any(|input| input.dtype.is_complex()))?,
            )
        }
        Call::Conv(conv) => (dtype, window::conv_shape(&conv, inputs).filter(|_| dtype.is_float())?.to_vec()),
        Call::Pool(pool) => (dtype, window::pool_shape(&pool, inputs).filter(|_| dtype.is_float())?.to_vec()),
    })
}

fn elementwise_shape(inputs: &[Operand], dst: Option<&Operand>) -> Option<Vec<usize>> {
    let shape = dst.map_or_else(|| map::shape(inputs), |dst| Some(dst.shape.clone()))?;
    inputs.iter().all(|input| broadcasts(&input.shape, &shape)).then_some(shape)
}

/// For each element of shape `to`, the one of shape `from` that is repeated there.
fn broadcast_positions(from: &[usize], to: &[usize]) -> Vec<usize> {
    let strides = from.iter().zip(Layout::default().strides(from));
    let strides = strides.map(|(&extent, stride)| if extent == 1 { 0 } else { stride });
    positions(0, to, &(from.len()..to.len()).map(|_| 0).chain(strides).collect::<Vec<_>>())
}

fn broadcasts(from: &[usize], to: &[usize]) -> bool {
    from.len() <= to.len()
        && from.iter().rev().zip(to.iter().rev()).all(|(from, to)| from == to || *from == 1)
}

/// The result of a valid call, whose output holds `old` beforehand, or `None` for a data error.
pub fn evaluate(call: &Call, old: &Data, inputs: &[Data]) -> Option<Expected> {
    let first = &inputs[0];
    Some(match *call {
        Call::Copy => Expected::Bits(
            broadcast_positions(&first.shape, &old.shape).into_iter().map(|at| first.bits[at]).collect(),
        ),
        Call::Reduce { combine, ref axes, init } => fold::reduce(first, combine, axes, init),
        Call::Accumulate { combine, axis, init, exclusive, reverse } => {
            fold::accumulate(first, combine, axis, init, exclusive, reverse)
        }
        Call::Sort { axis, reverse } => sort::sort(first, axis, reverse),
        Call::Sortperm { axis, reverse, along_axis, .. } => sort::sortperm(first, axis, reverse, along_axis),
        Call::Bounds { out } => Expected::Bits(bounds::of(first, out)?),
        Call::Product(product) => product::multiply(&product, first, &inputs[1], old),
        Call::Softmax { axis, log, grad: false } => Expected::Near(softmax::forward(first, axis, log)),
        Call::Softmax { axis, log, grad: true } => {
            Expected::Near(softmax::gradient(first, &inputs[1], axis, log))
        }
        Call::Conv(conv) => window::convolve(&conv, first, &inputs[1], &old.shape),
        Call::Pool(pool) => window::pool(&pool, inputs),
        Call::SegmentSoftmax { causal, .. } => {
            let (bounds, scores) = inputs.split_last()?;
            Expected::Near(softmax::in_segments(scores, bounds, causal)?)
        }
        Call::Gather { axis } => index::gather(first, &inputs[1], axis, &old.shape)?,
        Call::ScatterAdd { axis, from_zero, .. } => {
            index::scatter_add(first, &inputs[1], axis, old, from_zero)?
        }
        Call::Map { ref formulas, .. } => map::map(formulas, inputs, old),
    })
}

pub enum Expected {
    Bits(Vec<u64>),
    Near(Vec<Near>),
}

/// A value, and how far off a result may be before it is rounded to the output's type.
#[derive(Clone, Copy, Default)]
pub struct Near {
    pub value: Complex<f64>,
    pub slack: f64,
}

impl Near {
    fn real(value: f64, slack: f64) -> Self {
        Self { value: value.into(), slack }
    }
}

impl Expected {
    pub fn len(&self) -> usize {
        match self {
            Self::Bits(bits) => bits.len(),
            Self::Near(values) => values.len(),
        }
    }

    /// Whether `bits` will do as element `index`. Any NaN passes for a NaN, except the poison.
    pub fn admits(&self, dtype: DType, index: usize, bits: u64) -> bool {
        let Near { value, slack } = match self {
            Self::Bits(expected) => return expected[index] == bits,
            Self::Near(values) => values[index],
        };
        let part = data::part(dtype);
        let close = |got: f64, value: f64| {
            if got == value || !value.is_finite() {
                return got == value || got.is_nan() && value.is_nan();
            }
            let round = |value| data::real(part, data::encode(part, value));
            // Rounding is monotonic, so this admits exactly the roundings of the values within the slack.
            round(value - slack) <= got && got <= round(value + slack)
        };
        let got = data::complex(dtype, bits);
        bits != data::poison(dtype) && close(got.re, value.re) && close(got.im, value.im)
    }

    pub fn show(&self, dtype: DType, index: usize) -> String {
        match self {
            Self::Bits(bits) => data::show(dtype, bits[index]),
            Self::Near(values) if dtype.is_complex() => {
                format!("{} ± {:.1e}", values[index].value, values[index].slack)
            }
            Self::Near(values) => format!("{:?} ± {:.1e}", values[index].value.re, values[index].slack),
        }
    }
}

/// The error allowed in a sum, relative to the sum of its terms' sizes. Types narrower than f32 accumulate in f32.
fn precision(dtype: DType) -> f64 {
    if dtype == DType::F64 { 1e-12 } else { 4e-6 }
}

/// The largest relative error of rounding once to `dtype`.
fn rounding(dtype: DType) -> f64 {
    match data::part(dtype) {
        DType::F16 => 2f64.powi(-11),
        DType::BF16 => 2f64.powi(-8),
        DType::F32 => 2f64.powi(-24),
        _ => 2f64.powi(-53),
    }
}

/// Whether a scalar argument can be given for elements of `dtype`.
fn holds(dtype: DType, value: Complex<f64>) -> bool {
    if dtype.is_integer() {
        let (least, greatest) = data::range(dtype);
        return value.im == 0.0
            && value.re.fract() == 0.0
            && (least..=greatest).contains(&(value.re as i128));
    }
    dtype.is_complex() || value.im == 0.0
}

/// The flat indices of each line along `axis`. A 0-d array counts as a vector.
fn lines(shape: &[usize], axis: usize) -> impl Iterator<Item = Vec<usize>> {
    let shape = if shape.is_empty() { &[1] } else { shape };
    let (outer, len, inner) =
        (shape[..axis].iter().product::<usize>(), shape[axis], shape[axis + 1..].iter().product::<usize>());
    (0..outer * inner)
        .map(move |line: usize| (0..len).map(|at| (line / inner * len + at) * inner + line % inner).collect())
}

#[test]
fn a_comparison_admits_roundings_and_nothing_further() {
    let admits = |dtype, value, slack, got| {
        Expected::Near(vec![Near::real(value, slack)]).admits(dtype, 0, data::encode(dtype, got))
    };
    assert!(admits(DType::F16, 2049.5, 0.0, 2050.0) && !admits(DType::F16, 2049.5, 0.0, 2048.0));
    assert!(admits(DType::F32, 1.0, 1e-5, 1.000_009) && !admits(DType::F32, 1.0, 1e-5, 1.000_011));
    assert!(!admits(DType::F32, 1.0, 1e30, f64::NAN) && !admits(DType::F32, f64::NAN, 1e30, 1.0));
    assert!(!admits(DType::F32, f64::INFINITY, 0.0, f32::MAX.into()));
    assert!(!Expected::Near(vec![Near::real(f64::NAN, 0.0)]).admits(DType::F32, 0, data::poison(DType::F32)));
}
