//! Dot products of many short rows with a few.
//!
//! Adding up the lanes of each sum would cost more than its products. Here as many rows as there are lanes are added up
//! together, into one vector of results. Rows that fill half a vector or less are transposed instead.

use super::Blend;
use crate::kernel::{MatMut, MatRef};
use crate::primitives::transpose::transpose;
use crate::simd::{Arch, MAX_LANES, Real, Simd, Span, Vector, prefetch, sweep, vectorize};
use crate::threads::chunks;

/// The longest rows that go this way. On Zen 3 it gains up to here.
pub(crate) const SHORT_ROW: usize = 256;
/// The rows that are transposed at a time.
const TRANSPOSED_ROWS: usize = 256;
/// How far ahead, in elements, rows are fetched. They are read across, which the hardware does not follow.
const AHEAD: usize = 1024;

/// The dot products of the rows of `many` with those of `few`.
#[derive(Clone, Copy)]
pub(crate) struct ShortDots<'a, T> {
    pub many: MatRef<'a, T>,
    pub few: MatRef<'a, T>,
    pub len: usize,
    /// The rows of the whole matrix, of which `many` may be a part. Which code adds up a row depends only on this.
    pub height: usize,
}

impl<T: Real> ShortDots<'_, T> {
    /// Blends the products into `out`, which has a row for each of `many`, or if `transposed` for each of `few`.
    pub(crate) fn run(self, arch: Arch, blend: Blend<T>, mut out: MatMut<'_, T>, transposed: bool) {
        let (count, others) =
            if transposed { (out.columns(), out.rows()) } else { (out.rows(), out.columns()) };
        if 2 * self.len > arch.lanes::<T>() || self.many.stride != self.len || self.height < TRANSPOSED_ROWS {
            return vectorize!(arch, |v| products::<T, _, false>(v, self, blend, &mut out, transposed));
        }
        let mut columns = [T::ZERO; TRANSPOSED_ROWS * MAX_LANES / 2];
        for rows in chunks(0..count, TRANSPOSED_ROWS) {
            let from = MatRef { data: &self.many.data[rows.start * self.len..], ..self.many };
            transpose(arch, from, MatMut::new(&mut columns, [self.len, rows.len()], TRANSPOSED_ROWS));
            let part = ShortDots { many: MatRef { data: &columns, stride: TRANSPOSED_ROWS }, ..self };
            let mut out = if transposed { out.part(0..others, rows) } else { out.part(rows, 0..others) };
            vectorize!(arch, |v| products::<T, _, true>(v, part, blend, &mut out, transposed));
        }
    }
}

/// With `TRANSPOSED`, the rows of `many` are stored as columns.
#[inline(always)]
fn products<T: Real, V: Simd<T>, const TRANSPOSED: bool>(
    v: V,
    ShortDots { many, few, len, .. }: ShortDots<'_, T>,
    blend: Blend<T>,
    out: &mut MatMut<'_, T>,
    transposed: bool,
) {
    let (count, others) = if transposed { (out.columns(), out.rows()) } else { (out.rows(), out.columns()) };
    sweep!(V, count, |rows| {
        if !TRANSPOSED && many.stride == len {
            for line in (0..V::LANES * len).step_by(64 / size_of::<T>()) {
                prefetch(many.data.as_ptr().wrapping_add(rows.at * len + AHEAD + line));
            }
        }
        for other in 0..others {
            let mut sums = v.zero();
            if TRANSPOSED {
                for (i, &factor) in few.row(other, len).iter().enumerate() {
                    sums = v
                        .load(many.data, V::at(i * TRANSPOSED_ROWS + rows.at))
                        .mul_add(v.splat(factor), sums);
                }
            } else {
                let group = MatRef { data: &many.data[rows.at * many.stride..], ..many };
                sums = totals(v, group, rows.len, few.row(other, len));
            }
            let line = if transposed { Some(out.row(other)) } else { out.packed().filter(|_| others == 1) };
            if let Some(line) = line {
                let mut results = sums * v.splat(blend.alpha);
                if blend.beta != T::ZERO {
                    results = results + v.splat(blend.beta) * v.load(line, rows);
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
fn totals<T: Real, V: Simd<T>>(v: V, group: MatRef<'_, T>, count: usize, other: &[T]) -> Vector<T, V> {
    let data = &group.data[..(count - 1) * group.stride + other.len()];
    let mut sums = [v.zero(); MAX_LANES];
    sweep!(V, other.len(), |span| {
        let (Span { at, len }, right) = (span, v.load(other, span));
        for (i, sum) in sums.iter_mut().enumerate().take(V::LANES) {
            // SAFETY: `data` reaches the end of the last row, and the span lies within a row.
            let left = unsafe { v.read(data.as_ptr().add(i.min(count - 1) * group.stride + at), len) };
            *sum = left.mul_add(right, *sum);
        }
    });
    Vector::sum_each(sums)
}
