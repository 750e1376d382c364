//! Reductions, scans and selections.

use wootz_core::{Array, Combine, DType, Expr, Operation, Result, Scalar, op, stop_gradient};

use super::call::{axes, axis, cast, count, extent, signed, wide};
use super::{Call, Definition, Function, define, one, several};
use crate::attributes::Attributes;
use crate::error::invalid;

const fn reduction(name: &'static str, build: fn(&mut Attributes) -> Result<Function>) -> Definition {
    define(name, 1, 1..=2, build).deciding(&[1])
}

pub const OPERATORS: &[Definition] = &[
    reduction("ReduceSum", |attributes| reducing(attributes, |x, axes| x.sum(axes))),
    reduction("ReduceProd", |attributes| reducing(attributes, |x, axes| x.product(axes))),
    reduction("ReduceMax", |attributes| reducing(attributes, |x, axes| extreme(x, axes, Combine::Max))),
    reduction("ReduceMin", |attributes| reducing(attributes, |x, axes| extreme(x, axes, Combine::Min))),
    reduction("ReduceMean", |attributes| reducing(attributes, mean)),
    reduction("ReduceL1", |attributes| reducing(attributes, |x, axes| x.expr().abs().sum(axes))),
    reduction("ReduceL2", |attributes| reducing(attributes, |x, axes| norm(x, axes, 2))),
    reduction("ReduceSumSquare", |attributes| reducing(attributes, |x, axes| (x * x).sum(axes))),
    reduction("ReduceLogSum", |attributes| {
        reducing(attributes, |x, axes| widened(x).sum(axes)?.expr().ln().run())
    }),
    reduction("ReduceLogSumExp", |attributes| reducing(attributes, log_sum_exp)),
    define("ArgMax", 1, 1..=1, |attributes| locating(attributes, Array::argmax)),
    define("ArgMin", 1, 1..=1, |attributes| locating(attributes, Array::argmin)),
    define("CumSum", 11, 2..=2, |attributes| scanning(attributes, Combine::Sum)).deciding(&[1]),
    define("CumProd", 26, 2..=2, |attributes| scanning(attributes, Combine::Product)).deciding(&[1]),
    define("TopK", 10, 2..=2, top_k).outputs(2).deciding(&[1]),
];

fn reducing(attributes: &mut Attributes, reduce: fn(&Array, &[isize]) -> Result<Array>) -> Result<Function> {
    let (listed, keeps) = (attributes.ints("axes")?, attributes.flag("keepdims", true)?);
    let none_is_none = attributes.flag("noop_with_empty_axes", false)?;
    one(move |call| {
        let (x, listed) = (call.array(0)?, call.ints_or(1, &listed)?.unwrap_or_default());
        let axes = axes((none_is_none || !listed.is_empty()).then_some(&listed), x.rank())?;
        let kept = cast(&reduce(x, &signed(axes.iter().copied()))?, x.dtype())?;
        let others = (0..x.rank()).filter(|axis| keeps || !axes.contains(axis));
        kept.reshape(&others.map(|axis| kept.shape()[axis]).collect::<Vec<_>>())
    })
}

fn widened(x: &Array) -> Expr {
    x.expr().cast(wide(x.dtype()))
}

/// Of no elements, it is the value that changes no other.
pub fn extreme(x: &Array, axes: &[isize], combine: Combine) -> Result<Array> {
    let reduction = op::reduce(combine, x).axes(axes);
    if !x.is_empty() {
        return reduction.run();
    }
    let (dtype, shift) = (x.dtype(), 64 - 8 * x.dtype().size());
    let [least, greatest]: [Scalar; 2] = match dtype {
        DType::Bool => [false.into(), true.into()],
        _ if dtype.is_float() => [f64::NEG_INFINITY.into(), f64::INFINITY.into()],
        _ if dtype.is_unsigned() => [0.into(), (u64::MAX >> shift).into()],
        _ => [(i64::MIN >> shift).into(), (i64::MAX >> shift).into()],
    };
    reduction.init(if combine == Combine::Max { least } else { greatest }).run()
}

fn mean(x: &Array, axes: &[isize]) -> Result<Array> {
    if x.dtype().is_float() {
        return x.mean(axes);
    }
    let each = count(&axes.iter().map(|&axis| x.shape()[axis as usize]).collect::<Vec<_>>());
    let long = if x.dtype().is_unsigned() { DType::U64 } else { DType::I64 };
    (x.expr().cast(long).sum(axes)? / each).run()
}

/// The `p`-norm, in at least `f32`.
pub fn norm(x: &Array, axes: &[isize], p: usize) -> Result<Array> {
    match p {
        1 => widened(x).abs().sum(axes),
        2 => widened(x).pow(2).sum(axes)?.expr().sqrt().run(),
        _ => widened(x).abs().pow(p).sum(axes)?.expr().pow(1.0 / p as f64).run(),
    }
}

/// The greatest element, and the log-sum-exp of the elements less that, in at least `f32`. The ones that the greatest
/// add to the sum are counted apart, so a logarithm near 0 keeps its digits, as the standard asks.
fn shifted_log_sum_exp(x: &Array, axes: &[isize]) -> Result<(Array, Expr)> {
    let x = cast(x, wide(x.dtype()))?;
    let greatest = stop_gradient(&extreme(&x, axes, Combine::Max)?)?;
    let shift = greatest.expr().is_finite().select(&greatest, 0).run()?;
    let ones = x.expr().eq(&shift).cast(x.dtype());
    let rest = ((&x - &shift).exp() - &ones).sum(axes)?;
    Ok((shift, (ones.sum(axes)? - 1 + rest).ln_1p()))
}

fn log_sum_exp(x: &Array, axes: &[isize]) -> Result<Array> {
    let (shift, log) = shifted_log_sum_exp(x, axes)?;
    (log + shift).run()
}

pub fn log_softmax(x: &Array, axis: isize) -> Result<Array> {
    let (shift, log) = shifted_log_sum_exp(x, &[axis])?;
    (widened(x) - shift - log.run()?).cast(x.dtype()).run()
}

fn locating(attributes: &mut Attributes, locate: fn(&Array, isize) -> Result<Array>) -> Result<Function> {
    let (along, keeps) = (attributes.int_or("axis", 0)?, attributes.flag("keepdims", true)?);
    let takes_last = attributes.flag("select_last_index", false)?;
    one(move |call| {
        let x = call.array(0)?;
        let axis = axis(along, x.rank())?;
        let (last, axis) = (x.shape()[axis] as i64 - 1, axis as isize);
        let found = if takes_last { (last - locate(&x.flip(axis)?, axis)?).run() } else { locate(x, axis) }?;
        if keeps { Ok(found) } else { found.squeeze(axis) }
    })
}

fn scanning(attributes: &mut Attributes, combine: Combine) -> Result<Function> {
    let (exclusive, reverse) = (attributes.flag("exclusive", false)?, attributes.flag("reverse", false)?);
    one(move |call: &Call<'_>| {
        let x = call.array(0)?;
        let axis = axis(call.int(1)?, x.rank())? as isize;
        op::accumulate(combine, x).axis(axis).exclusive(exclusive).reverse(reverse).run()
    })
}

fn top_k(attributes: &mut Attributes) -> Result<Function> {
    let (along, largest) = (attributes.int_or("axis", -1)?, attributes.flag("largest", true)?);
    // Without it any order will do.
    attributes.flag("sorted", true)?;
    several(move |call| {
        let (x, k) = (call.array(0)?, extent(call.int(1)?)?);
        let axis = axis(along, x.rank())?;
        if k > x.shape()[axis] {
            return Err(invalid!("`K` is {k}, but the axis has only {} elements", x.shape()[axis]));
        }
        let (values, indices) = op::top_k(x, k).axis(axis as isize).least(!largest).run_with_indices()?;
        Ok(vec![values, indices])
    })
}
