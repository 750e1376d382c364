//! Puts several planes side by side, one in each lane, and takes them apart again.
//!
//! When planes do not mix, as in pooling and depthwise filters, a vector then stands for one element. Kernels look
//! like scalar code, and waste no lanes however small or strided the images are.

use super::Fetcher;
use crate::floats::{MAX_LANES, Real, Span, Vector, lanes, store_square, sweep, turned, vectorize};
use crate::operand::{Block, Rows, Sink, Source};
use crate::share::chunks;
use crate::simd::Arch;

/// The elements of each plane that are moved at a time.
const RUN: usize = 256;

/// The room that converting 16-bit floats needs.
pub(crate) const WEAVE_SPARE: usize = RUN * MAX_LANES;

/// What one thread weaves with.
pub(crate) struct Loom<'a, T> {
    pub arch: Arch,
    /// Of [`WEAVE_SPARE`] elements.
    pub spare: &'a mut [T],
    /// Advances once for each square of vectors that is woven or unwoven.
    pub fetcher: Fetcher,
}

/// The same run of elements in each of some planes, no more than a vector has lanes.
#[derive(Clone, Copy)]
pub(crate) struct Strands {
    /// Where it starts in the first plane.
    pub at: usize,
    pub len: usize,
    pub planes: usize,
    /// The distance between planes.
    pub area: usize,
}

impl Strands {
    /// Makes a vector of each element. `to` has `gap` vectors, which are left alone, after every `width`.
    pub(crate) fn weave<T: Real>(
        self,
        loom: &mut Loom<'_, T>,
        source: Source<'_, T>,
        to: &mut [T],
        [width, gap]: [usize; 2],
    ) {
        let Loom { arch, ref mut spare, ref mut fetcher } = *loom;
        let mut cursor = Cursor { at: 0, left: width, width, gap };
        if let Source::Native(data) = source {
            let from = Rows { data: &data[self.at..], stride: self.area };
            return vectorize!(arch, weave::<T, _>(from, [self.planes, self.len], to, &mut cursor, fetcher));
        }
        for run in chunks(0..self.len, RUN) {
            let shape = [self.planes, run.len()];
            source.read_block(arch, self.at + run.start, self.area, Block::new(spare, shape, run.len()));
            vectorize!(
                arch,
                weave::<T, _>(Rows { data: spare, stride: run.len() }, shape, to, &mut cursor, fetcher)
            );
        }
    }

    /// Stores each vector of `from` as one element of each plane.
    ///
    /// # Safety
    /// Nothing else is using these elements of `sink`.
    pub(crate) unsafe fn unweave<T: Real>(self, loom: &mut Loom<'_, T>, from: &[T], sink: &Sink<'_, T>) {
        let Loom { arch, ref mut spare, ref mut fetcher } = *loom;
        if sink.is_native() {
            // SAFETY: passed on to the caller.
            let mut to = unsafe { sink.block(self.at, [self.planes, self.len], self.area) };
            return vectorize!(arch, unweave::<T, _>(from, &mut to, fetcher));
        }
        for run in chunks(0..self.len, RUN) {
            let (from, spare) =
                (&from[run.start * lanes::<T>(arch)..], &mut spare[..self.planes * run.len()]);
            vectorize!(
                arch,
                unweave::<T, _>(from, &mut Block::new(spare, [self.planes, run.len()], run.len()), fetcher)
            );
            // SAFETY: passed on to the caller.
            unsafe { sink.write_block(arch, self.at + run.start, self.area, spare, run.len()) };
        }
    }
}

#[inline(always)]
fn unweave<T: Real, V: Vector<T>>(from: &[T], to: &mut Block<'_, T>, fetcher: &mut Fetcher) {
    let (from, planes) = (Rows { data: from, stride: V::LANES }, Span { at: 0, len: to.rows() });
    sweep!(V, to.columns(), |columns| {
        fetcher.advance();
        let square = turned::<T, V>(from, columns, V::at(0));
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
fn weave<T: Real, V: Vector<T>>(
    from: Rows<'_, T>,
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
            let square = turned::<T, V>(from, V::at(0), V::at(first));
            let to = &mut to[at * V::LANES..][..V::LANES * V::LANES];
            for (i, vector) in square.iter().enumerate().take(V::LANES) {
                vector.store(to, V::at(i * V::LANES));
            }
            (at, left) = (at + V::LANES, left - V::LANES);
            continue;
        }
        let square = turned::<T, V>(from, Span { at: 0, len: planes }, columns);
        for (i, vector) in square.iter().enumerate().take(V::LANES) {
            if i < columns.len {
                vector.store(to, V::at(at * V::LANES));
                (at, left) = if left == 1 { (at + 1 + gap, width) } else { (at + 1, left - 1) };
            }
        }
    }
    (cursor.at, cursor.left) = (at, left);
}
