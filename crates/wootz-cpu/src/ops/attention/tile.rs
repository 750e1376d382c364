//! Packed rows of q, k, v or dy, and the two kinds of product that they take part in.

use std::cell::OnceCell;
use std::ops::Range;

use wootz_backend::task::{Attention, Heads};

use super::queries::Row;
use super::scores::{Strip, is_hidden};
use super::{Geometry, offset};
use crate::kernel::{MatMut, MatRef, Source};
use crate::primitives::product::{Blend, Product, ShortDots, panel_width};
use crate::primitives::transpose::transpose;
use crate::simd::{Real, Simd, prefetch_run, sweep, vectorize};
use crate::threads::chunks;

/// With at most this many rows, as in decoding, transposing the keys would cost more than it saves.
const FEW_ROWS: usize = 4;
/// The bytes of rows that are fetched ahead. Rows of one head lie too far apart for the hardware to follow.
const AHEAD: usize = 2048;

/// Rows of a head's width, [`Geometry::pitch`] apart.
pub(super) struct Packed<'a, T> {
    geometry: &'a Geometry,
    data: &'a mut [T],
    rows: usize,
    is_finite: OnceCell<bool>,
}

impl<'a, T: Real> Packed<'a, T> {
    pub(super) fn queries(
        geometry: &'a Geometry,
        from: Source<'_, T>,
        lies: Heads,
        rows: &[Row],
        data: &'a mut [T],
    ) -> Self {
        Self::new(geometry, from, rows.iter().map(|row| offset(lies, row.at)), data)
    }

    pub(super) fn keys(
        geometry: &'a Geometry,
        from: Source<'_, T>,
        lies: Heads,
        problem: usize,
        keys: &Range<usize>,
        data: &'a mut [T],
    ) -> Self {
        let first = geometry.key(lies, problem, 0);
        Self::new(geometry, from, keys.clone().map(|key| first + key * lies.token), data)
    }

    fn new(
        geometry: &'a Geometry,
        from: Source<'_, T>,
        starts: impl ExactSizeIterator<Item = usize> + Clone,
        data: &'a mut [T],
    ) -> Self {
        let ((memory, size), width, rows) = (from.memory(), geometry.op.width, starts.len());
        let mut fetches =
            starts.clone().map(|start| prefetch_run(memory.wrapping_add(start * size), width * size));
        fetches.by_ref().take(AHEAD.div_ceil(width * size)).for_each(drop);
        for (start, to) in starts.zip(data.chunks_exact_mut(geometry.pitch)) {
            fetches.next();
            from.read(geometry.arch, start, &mut to[..width]);
        }
        Self { geometry, data, rows, is_finite: OnceCell::new() }
    }

    /// The rows from `first` on.
    pub(super) fn from(&self, first: usize) -> MatRef<'_, T> {
        MatRef { data: &self.data[first * self.geometry.pitch..], stride: self.geometry.pitch }
    }

    /// Readies the rows for dot products with those of a block of `others`.
    pub(super) fn columns<'b>(&'b self, others: usize, panels: &'b mut [T]) -> Columns<'b, T> {
        let Geometry { arch, op: Attention { width, .. }, .. } = *self.geometry;
        if others <= FEW_ROWS {
            return Columns::Untransposed(self);
        }
        let panel = panel_width::<T>(arch);
        for (rows, to) in chunks(0..self.rows, panel).zip(panels.chunks_exact_mut(panel * width)) {
            transpose(arch, self.from(rows.start), MatMut::new(to, [width, rows.len()], panel));
        }
        Columns::Panels(panels)
    }

    /// To each of the strip's rows of `out`, adds `alpha` times its weighted sum of the keys that these are.
    pub(super) fn add_over_keys(&self, strip: &Strip, weights: &[T], alpha: T, out: &mut [T]) {
        let Geometry { score_pitch, pitch, ref over_keys, .. } = *self.geometry;
        let (left, right) = (&weights[strip.seen.start..], self.from(strip.seen.start).data);
        let product = Product {
            left,
            right,
            panel: panel_width::<T>(self.geometry.arch),
            terms: over_keys.first(strip.seen.len()),
        };
        let out = MatMut::new(
            &mut out[strip.rows.start * pitch..],
            [strip.rows.len(), self.geometry.op.width],
            pitch,
        );
        self.add(strip, product, [score_pitch, 1], strip.seen.len(), alpha, out);
    }

    /// To each of the strip's keys in `out`, adds `alpha` times its weighted sum of the rows that these are.
    pub(super) fn add_over_rows(&self, strip: &Strip, weights: &[T], alpha: T, out: &mut [T]) {
        let Geometry { score_pitch, pitch, ref over_rows, .. } = *self.geometry;
        let (left, right) = (&weights[strip.seen.start..], self.from(strip.rows.start).data);
        let product = Product {
            left,
            right,
            panel: panel_width::<T>(self.geometry.arch),
            terms: over_rows.first(strip.rows.len()),
        };
        let out = MatMut::new(
            &mut out[strip.seen.start * pitch..],
            [strip.seen.len(), self.geometry.op.width],
            pitch,
        );
        self.add(strip, product, [1, score_pitch], strip.rows.len(), alpha, out);
    }

    /// The weights of neighbouring sums are `across` apart, and those of neighbouring terms `along`.
    fn add(
        &self,
        strip: &Strip,
        product: Product<'_, T>,
        [across, along]: [usize; 2],
        terms: usize,
        alpha: T,
        mut out: MatMut<'_, T>,
    ) {
        let arch = self.geometry.arch;
        if !strip.hides_any || *self.is_finite.get_or_init(|| vectorize!(arch, |v| self.all_are_finite(v))) {
            return product.run(arch, |sum| sum * across, Blend { alpha, beta: T::ONE }, out);
        }
        // Zero times a NaN or an infinity is NaN, so hidden terms must really be left out.
        let right = MatRef { data: product.right, stride: self.geometry.pitch };
        for sum in 0..out.rows() {
            let weights = product.left[sum * across..].iter().copied().step_by(along).take(terms);
            vectorize!(arch, |v| add_visible(v, weights, right, alpha, out.row(sum)));
        }
    }

    #[inline(always)]
    fn all_are_finite<V: Simd<T>>(&self, v: V) -> bool {
        let mut bits = v.zero();
        for row in self.data.chunks_exact(self.geometry.pitch).take(self.rows) {
            sweep!(V, self.geometry.op.width, |span| bits = bits | (v.load(row, span) * v.zero()));
        }
        !bits.has_nan()
    }
}

/// Gives the bits that a [`Product`] would, if the hidden rows were finite.
#[inline(always)]
fn add_visible<T: Real, V: Simd<T>>(
    v: V,
    weights: impl Iterator<Item = T>,
    rows: MatRef<'_, T>,
    alpha: T,
    out: &mut [T],
) {
    let sums = &mut [T::ZERO; Attention::MAX_WIDTH][..out.len()];
    for (index, weight) in weights.enumerate().filter(|&(_, weight)| !is_hidden(weight)) {
        let row = rows.row(index, sums.len());
        sweep!(V, sums.len(), |span| v
            .splat(weight)
            .mul_add(v.load(row, span), v.load(sums, span))
            .store(sums, span));
    }
    out.iter_mut().zip(sums).for_each(|(out, sum)| *out += *sum * alpha);
}

/// A tile of keys, as the right factor of a product.
pub(super) enum Columns<'a, T> {
    Panels(&'a [T]),
    Untransposed(&'a Packed<'a, T>),
}

impl<T: Real> Columns<'_, T> {
    /// Sets the scores to `alpha` times the dot products of the strip's rows of `block` with the keys that it sees.
    pub(super) fn dot(&self, block: &Packed<'_, T>, strip: &Strip, alpha: T, scores: &mut [T]) {
        let Geometry { arch, op: Attention { width, .. }, score_pitch, ref over_width, .. } = *block.geometry;
        let (left, blend, panel) =
            (block.from(strip.rows.start), Blend { alpha, beta: T::ZERO }, panel_width::<T>(arch));
        let first = strip.seen.start / panel * panel;
        let out = MatMut::new(&mut scores[first..], [strip.rows.len(), strip.seen.end - first], score_pitch);
        match *self {
            Self::Panels(panels) => {
                let (right, terms) = (&panels[first * width..], over_width.first(width));
                Product { left: left.data, right, panel: panel * width, terms }.run(
                    arch,
                    |row| row * left.stride,
                    blend,
                    out,
                );
            }
            Self::Untransposed(keys) => {
                ShortDots { many: keys.from(first), few: left, len: width, height: keys.rows }
                    .run(arch, blend, out, true)
            }
        }
    }
}
