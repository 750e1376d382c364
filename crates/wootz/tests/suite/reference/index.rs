//! Gathering and scattering.

use wootz::{Combine, DType};

use super::fold::{Fold, results};
use super::{Expected, broadcast_positions};
use crate::harness::case::Operand;
use crate::harness::data::{self, Data};

/// The shape of what `indices` pick from an array of shape `whole`.
pub fn picked_shape(whole: &[usize], indices: &Operand, axis: Option<usize>) -> Option<Vec<usize>> {
    let mut shape = indices.shape.clone();
    if let Some(axis) = axis {
        let given = spread(whole, &shape, axis)?;
        shape = whole.to_vec();
        shape[axis] = given[axis];
        super::broadcasts(&given, &shape).then_some(())?;
    }
    let can_pick = shape.contains(&0) || !whole.contains(&0);
    (can_pick && matches!(indices.dtype, DType::I32 | DType::I64)).then_some(shape)
}

/// The shape of the indices, with a vector laid along `axis`.
fn spread(whole: &[usize], indices: &[usize], axis: usize) -> Option<Vec<usize>> {
    whole.get(axis)?;
    match *indices {
        [count] => Some((0..whole.len()).map(|other| if other == axis { count } else { 1 }).collect()),
        _ => (indices.len() == whole.len()).then(|| indices.to_vec()),
    }
}

/// For each picked element, its flat index in the whole; `None` if an index is out of range.
fn targets(whole: &[usize], picked: &[usize], indices: &Data, axis: Option<usize>) -> Option<Vec<usize>> {
    let index = |at: usize, len: usize| {
        usize::try_from(data::integer(indices.dtype, indices.bits[at])).ok().filter(|&index| index < len)
    };
    let Some(axis) = axis else {
        return (0..indices.bits.len()).map(|at| index(at, whole.iter().product())).collect();
    };
    let inner: usize = whole[axis + 1..].iter().product();
    let target = |(flat, at): (usize, usize)| {
        Some((flat / inner / picked[axis] * whole[axis] + index(at, whole[axis])?) * inner + flat % inner)
    };
    broadcast_positions(&spread(whole, &indices.shape, axis)?, picked)
        .into_iter()
        .enumerate()
        .map(target)
        .collect()
}

pub fn gather(src: &Data, indices: &Data, axis: Option<usize>, picked: &[usize]) -> Option<Expected> {
    let targets = targets(&src.shape, picked, indices, axis)?;
    Some(Expected::Bits(targets.into_iter().map(|at| src.bits[at]).collect()))
}

pub fn scatter_add(
    src: &Data,
    indices: &Data,
    axis: Option<usize>,
    old: &Data,
    from_zero: bool,
) -> Option<Expected> {
    let targets = targets(&old.shape, &src.shape, indices, axis)?;
    let mut sums = vec![Fold::new(src.dtype, Combine::Sum, None); old.bits.len()];
    if !from_zero {
        sums.iter_mut().zip(&old.bits).for_each(|(sum, &bits)| sum.take(bits));
    }
    targets.into_iter().zip(&src.bits).for_each(|(at, &bits)| sums[at].take(bits));
    Some(results(src.dtype, &sums))
}
