//! Dot products of many short rows with a few.
//!
//! Adding up the lanes of each sum would cost more than its products. Here as many rows as there are lanes are added up
//! together, into one vector of results. Rows that fill half a vector or less are transposed instead.

use super::Blend;
use crate::floats::{MAX_LANES, Real, Span, Vector, lanes, prefetch, sweep, transpose, vectorize};
use crate::operand::{Block, Rows};
use crate::share::chunks;
use crate::simd::Arch;

/// The longest rows that go this way. On Zen 3 it gains up to here.
pub(crate) const SHORT_ROW: usize = 256;
/// The rows that are transposed at a time.
const TURNED_ROWS: usize = 256;
/// How far ahead, in elements, rows are fetched. They are read across, which the hardware does not follow.
const AHEAD: usize = 1024;

/// The dot products of the rows of `many` with those of `few`.
#[derive(Clone, Copy)]
pub(crate) struct ShortDots<'a, T> {
    pub many: Rows<'a, T>,
    pub few: Rows<'a, T>,
    pub len: usize,
}

impl<T: Real> ShortDots<'_, T> {
    /// Blends the products into `out`, which has a row for each of `many`, or if `transposed` for each of `few`.
    pub(crate) fn run(self, arch: Arch, blend: Blend<T>, mut out: Block<'_, T>, transposed: bool) {
        let (count, others) =
            if transposed { (out.columns(), out.rows()) } else { (out.rows(), out.columns()) };
        if 2 * self.len > lanes::<T>(arch) || self.many.stride != self.len || count < TURNED_ROWS {
            return vectorize!(arch, products::<T, _, false>(self, blend, &mut out, transposed));
        }
        let mut turned = [T::ZERO; TURNED_ROWS * MAX_LANES / 2];
        for rows in chunks(0..count, TURNED_ROWS) {
            let from = Rows { data: &self.many.data[rows.start * self.len..], ..self.many };
            transpose(arch, from, Block::new(&mut turned, [self.len, rows.len()], TURNED_ROWS));
            let part = ShortDots { many: Rows { data: &turned, stride: TURNED_ROWS }, ..self };
            let mut out = if transposed { out.part(0..others, rows) } else { out.part(rows, 0..others) };
            vectorize!(arch, products::<T, _, true>(part, blend, &mut out, transposed));
        }
    }
}

/// With `TURNED`, the rows of `many` are stored as columns.
#[inline(always)]
fn products<T: Real, V: Vector<T>, const TURNED: bool>(
    ShortDots { many, few, len }: ShortDots<'_, T>,
    blend: Blend<T>,
    out: &mut Block<'_, T>,
    transposed: bool,
) {
    let (count, others) = if transposed { (out.columns(), out.rows()) } else { (out.rows(), out.columns()) };
    sweep!(V, count, |rows| {
        if !TURNED && many.stride == len {
            for line in (0..V::LANES * len).step_by(64 / size_of::<T>()) {
                prefetch(many.data.as_ptr().wrapping_add(rows.at * len + AHEAD + line));
            }
        }
        for other in 0..others {
            let mut sums = V::zero();
            if TURNED {
                for (i, &factor) in few.row(other, len).iter().enumerate() {
                    sums =
                        V::load(many.data, V::at(i * TURNED_ROWS + rows.at)).mul_add(V::splat(factor), sums);
                }
            } else {
                let group = Rows { data: &many.data[rows.at * many.stride..], ..many };
                sums = totals::<T, V>(group, rows.len, few.row(other, len));
            }
            let line = if transposed { Some(out.row(other)) } else { out.packed().filter(|_| others == 1) };
            if let Some(line) = line {
                let mut results = sums * V::splat(blend.alpha);
                if blend.beta != T::ZERO {
                    results = results + V::splat(blend.beta) * V::load(line, rows);
                }
                results.store(line, rows);
            } else {
                let mut lanes = [T::ZERO; MAX_LANES];
                sums.store(&mut lanes, V::at(0));
                for (row, &sum) in (rows.at..).zip(&lanes[..rows.len]) {
                    blend.apply(sum, &mut out.row(row)[other]);
                }
            }
        }
    });
}

/// In each of the first `count` lanes, the dot product of that row of `group` with `other`.
#[inline(always)]
fn totals<T: Real, V: Vector<T>>(group: Rows<'_, T>, count: usize, other: &[T]) -> V {
    let data = &group.data[..(count - 1) * group.stride + other.len()];
    let mut sums = [V::zero(); MAX_LANES];
    sweep!(V, other.len(), |span| {
        let (Span { at, len }, right) = (span, V::load(other, span));
        for (i, sum) in sums.iter_mut().enumerate().take(V::LANES) {
            // SAFETY: `data` reaches the end of the last row, and the span lies within a row.
            let left = unsafe { V::read(data.as_ptr().add(i.min(count - 1) * group.stride + at), len) };
            *sum = left.mul_add(right, *sum);
        }
    });
    V::sum_each(sums)
}
