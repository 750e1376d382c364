//! Turns a strip's scores into weights.
//!
//! A pair that is hidden gets a score of −∞, and then a weight of −0, which no visible pair has.

use std::f64::consts::LN_2;
use std::ops::Range;

use super::Geometry;
use super::queries::{Bias, Inputs, Row, hull};
use crate::kernel::Source;
use crate::simd::math::exp_normal;
use crate::simd::{Real, Simd, Vector, sweep, vectorize};

/// Some rows of a block, and the columns of a tile that they have scores in.
pub(super) struct Strip {
    pub rows: Range<usize>,
    /// From the first key that any of them sees to the last.
    pub seen: Range<usize>,
    /// The same in whole vectors.
    pub padded: Range<usize>,
    /// Whether any row may not see one of the keys in `seen`.
    pub hides_any: bool,
}

/// The strips of a block that see anything of a tile. One ends early where the next document starts.
pub(super) fn strips<T>(
    geometry: &Geometry,
    block: &[Row],
    tile: &Range<usize>,
) -> impl Iterator<Item = Strip> {
    let (lanes, mut next) = (geometry.arch.lanes::<T>(), 0);
    std::iter::from_fn(move || {
        let mut seeing = (next..block.len()).filter_map(|row| Some((row, hull(&block[row..=row], tile)?)));
        let (first, mut keys) = seeing.next()?;
        next = first + 1;
        for (row, own) in seeing {
            if row >= first + geometry.strip || own.start >= keys.end || own.end <= keys.start {
                break;
            }
            (next, keys) = (row + 1, keys.start.min(own.start)..keys.end.max(own.end));
        }
        let rows = first..next;
        let is_short = |row: &Row| row.keys.start > keys.start || row.keys.end < keys.end;
        let hides_any = geometry.op.bias.is_some() || block[rows.clone()].iter().any(is_short);
        let seen = keys.start - tile.start..keys.end - tile.start;
        let padded = seen.start / lanes * lanes..seen.end.next_multiple_of(lanes);
        Some(Strip { rows, seen, padded, hides_any })
    })
}

impl Strip {
    /// Each row's padded columns.
    #[inline(always)]
    pub(super) fn lines<'a, T>(
        &self,
        geometry: &Geometry,
        scores: &'a mut [T],
    ) -> impl Iterator<Item = &'a mut [T]> {
        scores
            .chunks_exact_mut(geometry.score_pitch)
            .take(self.rows.len())
            .map(|line| &mut line[self.padded.clone()])
    }

    /// Adds the bias to the scores of a tile that starts at key `first`, and hides the pairs that are not visible.
    pub(super) fn mask<T: Real>(
        &self,
        geometry: &Geometry,
        inputs: &Inputs<'_, T>,
        block: &[Row],
        first: usize,
        scores: &mut [T],
        spare: &mut [T],
    ) {
        if !self.hides_any && self.seen == self.padded {
            return;
        }
        let (arch, origin) = (geometry.arch, first + self.padded.start);
        for (row, line) in block[self.rows.clone()].iter().zip(self.lines(geometry, scores)) {
            let column = |key: usize| key.clamp(first + self.seen.start, first + self.seen.end) - origin;
            let visible = column(row.keys.start)..column(row.keys.end);
            line[..visible.start].fill(-T::INFINITY);
            line[visible.end..].fill(-T::INFINITY);
            let Some((bias, [.., stride])) = inputs.bias.filter(|_| !visible.is_empty()) else { continue };
            let (at, line) = (row.bias + (origin + visible.start) * stride, &mut line[visible]);
            let terms = match bias {
                Bias::Added(bias) if stride == 1 => bias.view(arch, at..at + line.len(), spare),
                Bias::Added(bias) => read_strided(geometry, bias, at, stride, &mut spare[..line.len()]),
                Bias::Mask(mask) => read_mask(geometry, &mask[at..], stride, &mut spare[..line.len()]),
            };
            vectorize!(arch, |v| add_bias(v, terms, line));
        }
    }
}

fn read_strided<'a, T: Real>(
    geometry: &Geometry,
    bias: Source<'_, T>,
    at: usize,
    stride: usize,
    to: &'a mut [T],
) -> &'a [T] {
    to.chunks_mut(1).enumerate().for_each(|(index, to)| bias.read(geometry.arch, at + index * stride, to));
    to
}

/// A mask as the bias that does the same.
fn read_mask<'a, T: Real>(geometry: &Geometry, mask: &[u8], stride: usize, to: &'a mut [T]) -> &'a [T] {
    let bias = |shows: u8| if shows == 0 { -T::INFINITY } else { T::ZERO };
    match stride {
        1 => crate::simd::map(geometry.arch, mask, to, bias),
        _ => to.iter_mut().enumerate().for_each(|(index, to)| *to = bias(mask[index * stride])),
    }
    to
}

/// A bias of −∞ hides even a score that is NaN.
#[inline(always)]
fn add_bias<T: Real, V: Simd<T>>(v: V, bias: &[T], scores: &mut [T]) {
    sweep!(V, scores.len(), |span| {
        let bias = v.load(bias, span);
        bias.equals(v.splat(-T::INFINITY)).select(bias, bias + v.load(scores, span)).store(scores, span);
    });
}

#[inline(always)]
pub(super) fn is_hidden<T: Real>(weight: T) -> bool {
    weight.bits() == (-T::ZERO).bits()
}

/// `e^(score - peak)`, where the peak is about the greatest score or more. What would be subnormal is 0, since some
/// processors are very slow to multiply those.
#[inline(always)]
pub(super) fn weight<T: Real, V: Simd<T>>(score: Vector<T, V>, peak: Vector<T, V>) -> Vector<T, V> {
    let (v, x) = (score.simd(), score - peak);
    let vanishes = x.less(v.of(-f64::from(T::BIAS - 2) * LN_2));
    let weight = exp_normal(x.split(vanishes).1).split(vanishes).1;
    score.equals(v.splat(-T::INFINITY)).select(v.splat(-T::ZERO), weight)
}
