//! Cutting, joining and padding.

use wootz_core::{Array, DType, Expr, Result, concatenate};

use super::call::{axes, axis, extent, extents};
use super::{Call, Definition, Function, MANY, define, one, several};
use crate::attributes::{Attributes, missing};
use crate::error::invalid;

pub const OPERATORS: &[Definition] = &[
    define("Slice", 10, 3..=5, |_| one(slice)).deciding(&[1, 2, 3, 4]),
    define("Split", 2, 1..=2, split).outputs(MANY).deciding(&[1]),
    define("Concat", 4, 1..=MANY, concat),
    define("Pad", 11, 2..=4, pad).deciding(&[1, 3]),
    define("CenterCropPad", 18, 2..=2, center_crop_pad).deciding(&[1]),
    define("Trilu", 14, 1..=2, triangle),
];

fn slice(call: &Call<'_>) -> Result<Array> {
    let (mut y, starts, ends) = (call.array(0)?.clone(), call.ints(1)?, call.ints(2)?);
    let listed = call.optional(3, Call::ints)?.unwrap_or_else(|| (0..starts.len() as i64).collect());
    let steps = call.optional(4, Call::ints)?.unwrap_or_else(|| vec![1; starts.len()]);
    if [&ends, &listed, &steps].iter().any(|list| list.len() != starts.len()) || steps.contains(&0) {
        return Err(invalid!("`starts`, `ends`, `axes` and `steps` differ in length, or a step is 0"));
    }
    for (entry, axis) in axes(Some(&listed), y.rank())?.into_iter().enumerate() {
        let (len, step, axis) = (y.shape()[axis] as i64, steps[entry], axis as isize);
        let [start, end] = [starts[entry], ends[entry]].map(|at| if at < 0 { at + len } else { at });
        let (low, high) = match step > 0 {
            true => (start.clamp(0, len), end.clamp(0, len)),
            false => (end.clamp(-1, len - 1) + 1, start.max(0).min(len - 1) + 1),
        };
        y = y.slice(axis, low as usize..high.max(low) as usize)?;
        y = if step < 0 && !y.is_empty() { y.flip(axis)? } else { y };
        y = y.step(axis, step.unsigned_abs().min(len.max(1) as u64) as usize)?;
    }
    Ok(y)
}

fn split(attributes: &mut Attributes) -> Result<Function> {
    let (along, listed) = (attributes.int_or("axis", 0)?, attributes.ints("split")?);
    let declared = attributes.count("num_outputs")?;
    several(move |call| {
        let x = call.array(0)?;
        let axis = axis(along, x.rank())?;
        let (len, parts) = (x.shape()[axis], declared.unwrap_or(call.outputs.len()).max(1));
        let lens: Vec<_> = match call.ints_or(1, &listed)? {
            Some(listed) => listed.into_iter().map(extent).collect::<Result<_>>()?,
            None => {
                let (each, used) = (len.div_ceil(parts), 0..parts.min(call.outputs.len()));
                used.map(|part| each.min(len.saturating_sub(part * each))).collect()
            }
        };
        let total = lens.iter().fold(0usize, |total, &len| total.saturating_add(len));
        if call.has(1) && declared.is_some() || (call.has(1) || listed.is_some()) && total != len {
            return Err(invalid!("`split` comes to {total} of {len}, or is given with `num_outputs`"));
        }
        let mut end = 0;
        let next = |len: usize| {
            end += len;
            x.slice(axis as isize, end - len..end)
        };
        lens.into_iter().take(call.outputs.len()).map(next).collect()
    })
}

fn concat(attributes: &mut Attributes) -> Result<Function> {
    let along = attributes.int("axis")?.ok_or_else(|| missing("axis"))?;
    one(move |call| {
        let parts = (0..call.inputs.len()).map(|slot| call.array(slot)).collect::<Result<Vec<_>>>()?;
        concatenate(&parts, axis(along, parts[0].rank())? as isize)
    })
}

/// How much goes before and after an axis. A negative amount is cut off.
struct Border {
    axis: usize,
    amounts: [i64; 2],
}

/// Where a position outside `0..len` takes its element from.
type Extension = fn(Expr, i64) -> Expr;

fn pad(attributes: &mut Attributes) -> Result<Function> {
    let reflect: Extension = |at, len| len - 1 - (at.abs() % (2 * len - 2).max(1) - (len - 1)).abs();
    let (edge, wrap): (Extension, Extension) =
        (|at, len| at.clamp(0, len - 1), |at, len| (at % len + len) % len);
    let modes = [("constant", None), ("reflect", Some(reflect)), ("edge", Some(edge)), ("wrap", Some(wrap))];
    let extension = attributes.choice("mode", &modes)?;
    one(move |call| {
        let (x, amounts) = (call.array(0)?, call.ints(1)?);
        let axes = axes(call.optional(3, Call::ints)?.as_deref(), x.rank())?;
        if amounts.len() != 2 * axes.len() {
            return Err(invalid!("`pads` has {} elements, expected {}", amounts.len(), 2 * axes.len()));
        }
        let border = |(entry, &axis)| Border { axis, amounts: [amounts[entry], amounts[axes.len() + entry]] };
        let borders: Vec<_> = axes.iter().enumerate().map(border).collect();
        let Some(extension) = extension else {
            let value = match call.optional(2, Call::array)?.filter(|value| !value.is_empty()) {
                Some(_) => call.common_dtype([0, 2]).and_then(|_| call.expr(2))?,
                None => 0.into(),
            };
            return filled(call, x, &borders, value);
        };
        borders.iter().try_fold(cropped(x, &borders)?, |y, border| {
            let (len, before) = (y.shape()[border.axis] as i64, border.amounts[0].max(0));
            match extent(i128::from(len) + i128::from(before) + i128::from(border.amounts[1].max(0)))? {
                padded if padded as i64 == len => Ok(y),
                _ if len == 0 || len > i64::MAX / 2 => {
                    Err(invalid!("an axis of extent {len} cannot be extended"))
                }
                padded => {
                    let sources = call.map(DType::I64, &[padded], extension(Expr::index(0) - before, len))?;
                    y.gather(border.axis as isize, &sources)
                }
            }
        })
    })
}

fn cropped(x: &Array, borders: &[Border]) -> Result<Array> {
    borders.iter().try_fold(x.clone(), |y, &Border { axis, amounts }| {
        let [start, end] =
            amounts.map(|amount| amount.min(0).unsigned_abs().min(y.shape()[axis] as u64) as usize);
        y.slice(axis as isize, start..(y.shape()[axis] - end).max(start))
    })
}

fn filled(call: &Call<'_>, x: &Array, borders: &[Border], value: Expr) -> Result<Array> {
    let (kept, mut shape) = (cropped(x, borders)?, x.shape().to_vec());
    for &Border { axis, amounts: [before, after] } in borders {
        shape[axis] = extent(shape[axis] as i128 + i128::from(before) + i128::from(after))?;
    }
    if shape == kept.shape() {
        return Ok(kept);
    }
    let whole = call.map(x.dtype(), &shape, value)?;
    let inside = |view: Array, &Border { axis, amounts: [before, _] }: &Border| {
        let start = before.max(0) as usize;
        view.slice(axis as isize, start..start + kept.shape()[axis])
    };
    if !kept.is_empty() {
        borders.iter().try_fold(whole.clone(), inside)?.assign(&kept)?;
    }
    Ok(whole)
}

fn center_crop_pad(attributes: &mut Attributes) -> Result<Function> {
    let listed = attributes.ints("axes")?;
    one(move |call| {
        let (x, wanted) = (call.array(0)?, extents(&call.ints(1)?)?);
        let axes = axes(listed.as_deref(), x.rank())?;
        if wanted.len() != axes.len() {
            return Err(invalid!("`shape` is {wanted:?}, expected {} extents", axes.len()));
        }
        let border = |(axis, wanted): (usize, usize)| {
            let total = wanted as i64 - x.shape()[axis] as i64;
            Border { axis, amounts: [total / 2, total - total / 2] }
        };
        filled(call, x, &axes.into_iter().zip(wanted).map(border).collect::<Vec<_>>(), 0.into())
    })
}

fn triangle(attributes: &mut Attributes) -> Result<Function> {
    let is_upper = attributes.flag("upper", true)?;
    one(move |call| {
        let (diagonal, k) =
            (Expr::index(-1) - Expr::index(-2), call.optional(1, Call::expr)?.unwrap_or(0.into()));
        let is_kept = if is_upper { diagonal.ge(k) } else { diagonal.le(k) };
        call.map(call.dtype(0)?, call.shape(0)?, is_kept.select(call.expr(0)?, 0))
    })
}
