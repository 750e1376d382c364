//! Puts several planes side by side, one in each lane, and takes them apart again.
//!
//! When planes do not mix, as in pooling and depthwise filters, a vector then stands for one element. Kernels look
//! like scalar code, and waste no lanes however small or strided the images are.

use crate::kernel::{MatMut, MatRef, Patch, Sink, Source};
use crate::primitives::fetch::{Fetcher, Stripes};
use crate::primitives::transpose::{load_transposed, store_square};
use crate::simd::{Arch, MAX_LANES, Real, Simd, Span, sweep, vectorize};
use crate::threads::chunks;

/// The elements of each plane that are moved at a time.
const RUN: usize = 256;

/// The room that converting 16-bit floats needs.
pub(crate) const INTERLEAVE_SPARE: usize = RUN * MAX_LANES;

/// What one thread interleaves with.
pub(crate) struct Interleaver<'a, T> {
    pub arch: Arch,
    /// Of [`INTERLEAVE_SPARE`] elements.
    pub spare: &'a mut [T],
    /// Advances once for each square of vectors that is interleaved or deinterleaved.
    pub fetcher: Fetcher,
}

/// The same run of elements in each of some planes, no more than a vector has lanes.
#[derive(Clone, Copy)]
pub(crate) struct PlaneRuns {
    /// Where it starts in the first plane.
    pub at: usize,
    pub len: usize,
    pub planes: usize,
    /// The distance between planes.
    pub area: usize,
}

impl PlaneRuns {
    /// Where they lie in an array, given as its start and element size.
    #[inline]
    pub(crate) fn within(self, array: (*const u8, usize)) -> Stripes {
        Stripes::new(array, self.at, [self.planes, self.len], self.area)
    }

    /// The same, as a part of a product's results.
    #[inline]
    pub(crate) fn patch(self) -> Patch {
        let (plane, pixel) = (self.at / self.area, self.at % self.area);
        Patch { rows: plane..plane + self.planes, columns: pixel..pixel + self.len }
    }

    /// Makes a vector of each element. `to` has `gap` vectors, which are left alone, after every `width`.
    pub(crate) fn interleave<T: Real>(
        self,
        interleaver: &mut Interleaver<'_, T>,
        source: Source<'_, T>,
        to: &mut [T],
        [width, gap]: [usize; 2],
    ) {
        let Interleaver { arch, ref mut spare, ref mut fetcher } = *interleaver;
        let mut cursor = Cursor { at: 0, left: width, width, gap };
        if let Source::Native(data) = source {
            let from = MatRef { data: &data[self.at..], stride: self.area };
            return vectorize!(arch, |v| interleave(
                v,
                from,
                [self.planes, self.len],
                to,
                &mut cursor,
                fetcher
            ));
        }
        for run in chunks(0..self.len, RUN) {
            let shape = [self.planes, run.len()];
            source.read_rows(arch, self.at + run.start, self.area, MatMut::new(spare, shape, run.len()));
            vectorize!(arch, |v| interleave(
                v,
                MatRef { data: spare, stride: run.len() },
                shape,
                to,
                &mut cursor,
                fetcher
            ));
        }
    }

    /// Stores each vector of `from` as one element of each plane.
    pub(crate) fn deinterleave<T: Real>(
        self,
        interleaver: &mut Interleaver<'_, T>,
        from: &[T],
        sink: &mut Sink<'_, T>,
    ) {
        let Interleaver { arch, ref mut spare, ref mut fetcher } = *interleaver;
        if let Some(mut to) = sink.matrix(self.at, [self.planes, self.len], self.area) {
            return vectorize!(arch, |v| deinterleave(v, from, &mut to, fetcher));
        }
        for run in chunks(0..self.len, RUN) {
            let (from, spare) =
                (&from[run.start * arch.lanes::<T>()..], &mut spare[..self.planes * run.len()]);
            vectorize!(arch, |v| deinterleave(
                v,
                from,
                &mut MatMut::new(spare, [self.planes, run.len()], run.len()),
                fetcher
            ));
            sink.write_rows(arch, self.at + run.start, self.area, spare, run.len());
        }
    }
}

#[inline(always)]
fn deinterleave<T: Real, V: Simd<T>>(v: V, from: &[T], to: &mut MatMut<'_, T>, fetcher: &mut Fetcher) {
    let (from, planes) = (MatRef { data: from, stride: V::LANES }, Span { at: 0, len: to.rows() });
    sweep!(V, to.columns(), |columns| {
        fetcher.advance();
        let square = load_transposed(v, from, columns, V::at(0));
        if planes.len == V::LANES {
            store_square(to, V::at(0), columns, square);
        } else {
            store_square(to, planes, columns, square);
        }
    });
}

/// Where the next vector goes, and how many more its row has.
#[derive(Clone, Copy)]
struct Cursor {
    at: usize,
    left: usize,
    width: usize,
    gap: usize,
}

#[inline(always)]
fn interleave<T: Real, V: Simd<T>>(
    v: V,
    from: MatRef<'_, T>,
    [planes, len]: [usize; 2],
    to: &mut [T],
    cursor: &mut Cursor,
    fetcher: &mut Fetcher,
) {
    let Cursor { mut at, mut left, width, gap } = *cursor;
    for first in (0..len).step_by(V::LANES) {
        let columns = Span { at: first, len: V::LANES.min(len - first) };
        fetcher.advance();
        if planes == V::LANES && columns.len == V::LANES && left > V::LANES {
            let square = load_transposed(v, from, V::at(0), V::at(first));
            let to = &mut to[at * V::LANES..][..V::LANES * V::LANES];
            for (i, vector) in square.iter().enumerate().take(V::LANES) {
                vector.store(to, V::at(i * V::LANES));
            }
            (at, left) = (at + V::LANES, left - V::LANES);
            continue;
        }
        let square = load_transposed(v, from, Span { at: 0, len: planes }, columns);
        for (i, vector) in square.iter().enumerate().take(V::LANES) {
            if i < columns.len {
                vector.store(to, V::at(at * V::LANES));
                (at, left) = if left == 1 { (at + 1 + gap, width) } else { (at + 1, left - 1) };
            }
        }
    }
    (cursor.at, cursor.left) = (at, left);
}
