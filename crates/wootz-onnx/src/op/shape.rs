//! The operators that give the same elements another shape or order, and those that tell a shape.

use wootz_core::{Array, Result};

use super::call::{
    around, axes, broadcast, count, extent, extents, ranked, reshaped, signed, with_extent, within_rank,
};
use super::{Call, Definition, Function, define, one};
use crate::attributes::{Attributes, missing};
use crate::error::invalid;

pub const OPERATORS: &[Definition] = &[
    define("Identity", 1, 1..=1, |_| one(|call| call.array(0).cloned())),
    define("Shape", 1, 1..=1, shape).sources(0),
    define("Size", 1, 1..=1, |_| one(|call| call.table(&[], &[count(call.shape(0)?) as i64]))).sources(0),
    define("Reshape", 5, 2..=2, reshape).deciding(&[1]),
    define("Flatten", 1, 1..=1, flatten),
    define("Squeeze", 1, 1..=2, squeeze).deciding(&[1]),
    define("Unsqueeze", 1, 1..=2, unsqueeze).deciding(&[1]),
    define("Transpose", 1, 1..=1, transpose),
    define("Expand", 8, 2..=2, |_| one(expand)).deciding(&[1]),
    define("Tile", 6, 2..=2, |_| one(tile)).deciding(&[1]),
    define("DepthToSpace", 1, 1..=1, depth_to_space),
    define("SpaceToDepth", 1, 1..=1, space_to_depth),
];

fn shape(attributes: &mut Attributes) -> Result<Function> {
    let ends = [attributes.int_or("start", 0)?, attributes.int_or("end", i64::MAX)?];
    one(move |call| {
        let shape = call.shape(0)?;
        let rank = shape.len() as i64;
        let [start, end] = ends.map(|axis| if axis < 0 { axis + rank } else { axis }.clamp(0, rank) as usize);
        let extents: Vec<_> = shape[start..end.max(start)].iter().map(|&extent| extent as i64).collect();
        call.table(&[extents.len()], &extents)
    })
}

fn reshape(attributes: &mut Attributes) -> Result<Function> {
    let allows_zero = attributes.flag("allowzero", false)?;
    one(move |call| {
        let (x, wanted) = (call.array(0)?, call.ints(1)?);
        let misfit = || invalid!("the shape {:?} cannot become {wanted:?}", x.shape());
        let known = |(axis, &value): (usize, &i64)| match value {
            0 if !allows_zero => x.shape().get(axis).copied().ok_or_else(misfit),
            -1 => Ok(1),
            _ => extent(value),
        };
        let mut shape = within_rank(&wanted)?.iter().enumerate().map(known).collect::<Result<Vec<_>>>()?;
        let mut open = (0..shape.len()).filter(|&axis| wanted[axis] == -1);
        if let Some(axis) = open.next() {
            shape[axis] =
                x.len().checked_div(count(&shape)).filter(|_| open.next().is_none()).ok_or_else(misfit)?;
        }
        if count(&shape) == x.len() { x.reshaped(&shape) } else { Err(misfit()) }
    })
}

fn flatten(attributes: &mut Attributes) -> Result<Function> {
    let at = attributes.int_or("axis", 1)?;
    one(move |call| {
        let x = call.array(0)?;
        let split = if at == x.rank() as i64 { x.rank() } else { super::call::axis(at, x.rank())? };
        x.reshaped(&[count(&x.shape()[..split]), count(&x.shape()[split..])])
    })
}

fn squeeze(attributes: &mut Attributes) -> Result<Function> {
    let listed = attributes.ints("axes")?;
    one(move |call| {
        let x = call.array(0)?;
        let mut dropped = match call.ints_or(1, &listed)?.filter(|listed| !listed.is_empty()) {
            Some(listed) => axes(Some(&listed), x.rank())?,
            None => (0..x.rank()).filter(|&axis| x.shape()[axis] == 1).collect(),
        };
        dropped.sort_unstable();
        dropped.into_iter().rev().try_fold(x.clone(), |y, axis| y.squeeze(axis as isize))
    })
}

fn unsqueeze(attributes: &mut Attributes) -> Result<Function> {
    let listed = attributes.ints("axes")?;
    one(move |call| {
        let (x, listed) =
            (call.array(0)?, call.ints_or(1, &listed)?.ok_or_else(|| invalid!("it has no `axes`"))?);
        let (mut added, mut shape) =
            (axes(Some(within_rank(&listed)?), x.rank() + listed.len())?, x.shape().to_vec());
        added.sort_unstable();
        added.into_iter().for_each(|axis| shape.insert(axis, 1));
        reshaped(x, &shape)
    })
}

fn transpose(attributes: &mut Attributes) -> Result<Function> {
    let order = attributes.ints("perm")?;
    one(move |call| {
        let x = call.array(0)?;
        match &order {
            Some(order) => x.permute(&signed(axes(Some(order), x.rank())?)),
            None => x.permute(&signed((0..x.rank()).rev())),
        }
    })
}

fn expand(call: &Call<'_>) -> Result<Array> {
    call.array(0)?.broadcast(&broadcast(call.shape(0)?, &extents(&call.ints(1)?)?)?)
}

fn tile(call: &Call<'_>) -> Result<Array> {
    let (x, repeats) = (call.array(0)?, extents(&call.ints(1)?)?);
    if repeats.len() != x.rank() {
        return Err(invalid!("`repeats` is {repeats:?}, but the input has shape {:?}", x.shape()));
    }
    repeats.into_iter().enumerate().filter(|&(_, times)| times != 1).try_fold(
        x.clone(),
        |y, (axis, times)| {
            let lines = around(&y, axis)?;
            let [outer, len, inner] = ranked(&lines, "input")?;
            let repeated = lines.unsqueeze(1)?.broadcast(&[outer, times, len, inner])?;
            repeated.reshaped(&with_extent(y.shape(), axis, len.saturating_mul(times)))
        },
    )
}

/// The side of a block, and whether a position in it changes more slowly than the channel does.
fn blocks(attributes: &mut Attributes) -> Result<(usize, bool)> {
    let side = attributes.count("blocksize")?.ok_or_else(|| missing("blocksize"))?;
    Ok((side, attributes.choice("mode", &[("DCR", true), ("CRD", false)])?))
}

fn depth_to_space(attributes: &mut Attributes) -> Result<Function> {
    let (side, is_outer) = blocks(attributes)?;
    one(move |call| {
        let x = call.array(0)?;
        let [batch, depth, height, width] = ranked(x, "input")?;
        let channels = depth / side / side;
        let spread = match is_outer {
            true => x.reshaped(&[batch, side, side, channels, height, width])?.permute(&[0, 3, 4, 1, 5, 2]),
            false => x.reshaped(&[batch, channels, side, side, height, width])?.permute(&[0, 1, 4, 2, 5, 3]),
        };
        spread?.reshaped(&[batch, channels, count(&[height, side]), count(&[width, side])])
    })
}

fn space_to_depth(attributes: &mut Attributes) -> Result<Function> {
    let (side, is_outer) = blocks(attributes)?;
    one(move |call| {
        let x = call.array(0)?;
        let [batch, channels, height, width] = ranked(x, "input")?;
        let split = x.reshaped(&[batch, channels, height / side, side, width / side, side])?;
        let stacked = split.permute(if is_outer { &[0, 3, 5, 1, 2, 4] } else { &[0, 1, 3, 5, 2, 4] })?;
        stacked.reshaped(&[batch, count(&[channels, side, side]), height / side, width / side])
    })
}
