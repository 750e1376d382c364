//! Stable sorting.

use super::{Expected, lines};
use crate::harness::data::{self, Data};

pub fn sort(input: &Data, axis: usize, reverse: bool) -> Expected {
    Expected::Bits(sources(input, axis, reverse).into_iter().map(|source| input.bits[source]).collect())
}

pub fn sortperm(input: &Data, axis: usize, reverse: bool, along_axis: bool) -> Expected {
    let inner: usize = input.shape.iter().skip(axis + 1).product();
    let index =
        |flat| if along_axis { flat / inner % input.shape.get(axis).unwrap_or(&1) } else { flat } as u64;
    Expected::Bits(sources(input, axis, reverse).into_iter().map(index).collect())
}

/// For each element of the result, the flat index that it comes from.
fn sources(input: &Data, axis: usize, reverse: bool) -> Vec<usize> {
    let rank = |index: usize| match input.bits[index] {
        bits if input.dtype.is_integer() => data::integer(input.dtype, bits),
        bits => match data::real(input.dtype, bits) {
            value if value.is_nan() => i128::MAX,
            value if value.is_sign_negative() => -1 - i128::from(value.abs().to_bits()),
            value => value.to_bits().into(),
        },
    };
    let mut sources = vec![0; input.bits.len()];
    for line in lines(&input.shape, axis) {
        // Ties fall to the index, in both directions.
        let mut order: Vec<_> =
            line.iter().map(|&index| (if reverse { -rank(index) } else { rank(index) }, index)).collect();
        order.sort_unstable();
        line.into_iter().zip(order).for_each(|(index, (_, source))| sources[index] = source);
    }
    sources
}
