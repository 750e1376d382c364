//! A launch's inputs, and which keys each row of a block sees.

use std::ops::Range;

use bytemuck::cast_slice;
use wootz_backend::DType;

use super::Geometry;
use crate::kernel::{Input, Source};
use crate::simd::Real;

/// What both passes read.
pub(super) struct Inputs<'a, T> {
    pub q: Source<'a, T>,
    pub k: Source<'a, T>,
    pub v: Source<'a, T>,
    pub scale: T,
    bounds: Option<(&'a [i32], usize)>,
    pub bias: Option<(Bias<'a, T>, [usize; 4])>,
}

#[derive(Clone, Copy)]
pub(super) enum Bias<'a, T> {
    Added(Source<'a, T>),
    Mask(&'a [u8]),
}

impl<'a, T: Real> Inputs<'a, T> {
    pub(super) fn new(geometry: &Geometry, inputs: &[Input<'a>], scalars: &[u64]) -> Self {
        let op = &geometry.op;
        let [q, k, v] = [0, 1, 2].map(|index| Source::new(op.dtype, inputs[index].bytes()));
        let from_end = |back: usize| inputs[inputs.len() - 1 - back].bytes();
        let bounds = op.bounds.map(|stride| (cast_slice(from_end(usize::from(op.bias.is_some()))), stride));
        let bias = op.bias.map(|bias| match bias.dtype {
            DType::U8 => (Bias::Mask(from_end(0)), bias.strides),
            dtype => (Bias::Added(Source::new(dtype, from_end(0))), bias.strides),
        });
        Self { q, k, v, scale: T::of(f64::from_bits(scalars[0])), bounds, bias }
    }
}

/// One row of a block.
pub(super) struct Row {
    /// Its sequence, head and query.
    pub at: [usize; 3],
    pub keys: Range<usize>,
    /// Where its bias starts.
    pub bias: usize,
}

/// Describes the rows of a block, and says whether their bounds are valid. A row with others sees nothing.
pub(super) fn describe<T>(
    geometry: &Geometry,
    inputs: &Inputs<'_, T>,
    [problem, block]: [usize; 2],
    rows: &mut Vec<Row>,
) -> bool {
    let (op, mut is_valid) = (&geometry.op, true);
    rows.clear();
    rows.extend(geometry.rows(problem, geometry.blocks.part(block)).map(|at @ [sequence, head, query]| {
        let bounds = inputs
            .bounds
            .map(|(all, stride)| [0, op.queries].map(|side| all[sequence * stride + side + query]));
        let visible = op.visible(query, bounds);
        is_valid &= visible.is_some();
        let (mut keys, mut bias) = (visible.unwrap_or_default(), 0);
        if let Some((kind, strides)) = &inputs.bias {
            bias = sequence * strides[0] + head * strides[1] + query * strides[2];
            // A mask often hides padding or the future, which then costs no products.
            if let Bias::Mask(mask) = kind {
                let shows = |key: &usize| mask[bias + key * strides[3]] != 0;
                keys.start = keys.clone().find(shows).unwrap_or(keys.end);
                keys.end = keys.clone().rfind(shows).map_or(keys.end, |last| last + 1);
            }
        }
        Row { at, keys, bias }
    }));
    is_valid
}

/// From the first to the last key of `within` that any of the rows sees.
pub(super) fn hull(rows: &[Row], within: &Range<usize>) -> Option<Range<usize>> {
    let seen = rows.iter().map(|row| row.keys.start.max(within.start)..row.keys.end.min(within.end));
    seen.filter(|keys| !keys.is_empty()).reduce(|all, keys| all.start.min(keys.start)..all.end.max(keys.end))
}

/// The [`hull`] in each aligned tile of `size` keys that has one.
pub(super) fn tiles(
    rows: &[Row],
    mut within: Range<usize>,
    size: usize,
) -> impl Iterator<Item = Range<usize>> {
    std::iter::from_fn(move || {
        let left = hull(rows, &within)?;
        within.start = left.end.min((left.start / size + 1) * size);
        hull(rows, &(left.start..within.start))
    })
}
