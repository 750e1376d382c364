//! Puts several planes side by side, one in each lane, and takes them apart again.
//!
//! When planes do not mix, as in pooling and depthwise filters, a vector then stands for one element. Kernels look
//! like scalar code, and waste no lanes however small or strided the images are.

use crate::floats::{MAX_LANES, Real, Span, Vector, lanes, prefetch, transpose, turned, vectorize};
use crate::operand::{Block, Rows, Sink, Source};
use crate::share::chunks;
use crate::simd::Arch;

/// The elements of each plane that are moved at a time.
const RUN: usize = 256;

/// The room that converting 16-bit floats needs.
pub(crate) const WEAVE_SPARE: usize = RUN * MAX_LANES;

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
        arch: Arch,
        source: Source<'_, T>,
        spare: &mut [T],
        to: &mut [T],
        [width, gap]: [usize; 2],
    ) {
        let mut cursor = Cursor { at: 0, left: width, width, gap };
        if let Source::Native(data) = source {
            let from = Rows { data: &data[self.at..], stride: self.area };
            return vectorize!(arch, weave::<T, _>(from, [self.planes, self.len], to, &mut cursor));
        }
        for run in chunks(0..self.len, RUN) {
            let shape = [self.planes, run.len()];
            source.read_block(arch, self.at + run.start, self.area, Block::new(spare, shape, run.len()));
            vectorize!(arch, weave::<T, _>(Rows { data: spare, stride: run.len() }, shape, to, &mut cursor));
        }
    }

    /// Stores each vector of `from` as one element of each plane.
    ///
    /// # Safety
    /// Nothing else is using these elements of `sink`.
    pub(crate) unsafe fn unweave<T: Real>(self, arch: Arch, from: &[T], spare: &mut [T], sink: &Sink<'_, T>) {
        let lanes = lanes::<T>(arch);
        for run in chunks(0..self.len, if sink.is_native() { self.len } else { RUN }) {
            let (from, shape) =
                (Rows { data: &from[run.start * lanes..], stride: lanes }, [self.planes, run.len()]);
            // SAFETY: passed on to the caller.
            unsafe {
                if sink.is_native() {
                    return transpose(arch, from, sink.block(self.at, shape, self.area));
                }
                transpose(arch, from, Block::new(spare, shape, run.len()));
                sink.write_block(
                    arch,
                    self.at + run.start,
                    self.area,
                    &spare[..shape[0] * shape[1]],
                    run.len(),
                );
            }
        }
    }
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
) {
    let Cursor { mut at, mut left, width, gap } = *cursor;
    for first in (0..len).step_by(V::LANES) {
        let columns = Span { at: first, len: V::LANES.min(len - first) };
        let square = turned::<T, V>(from, Span { at: 0, len: planes }, columns);
        if columns.len == V::LANES && left > V::LANES {
            let to = &mut to[at * V::LANES..][..V::LANES * V::LANES];
            for (i, vector) in square.iter().enumerate().take(V::LANES) {
                vector.store(to, V::at(i * V::LANES));
            }
            (at, left) = (at + V::LANES, left - V::LANES);
            continue;
        }
        for (i, vector) in square.iter().enumerate().take(V::LANES) {
            if i < columns.len {
                vector.store(to, V::at(at * V::LANES));
                (at, left) = if left == 1 { (at + 1 + gap, width) } else { (at + 1, left - 1) };
            }
        }
    }
    (cursor.at, cursor.left) = (at, left);
}

/// Fetches strands into the cache a little at a time, so that memory is busy while a kernel computes.
#[derive(Clone, Copy)]
pub(crate) struct Fetcher {
    line: *const u8,
    /// The lines that are left in this plane, in each plane, and in all.
    left: usize,
    each: usize,
    total: usize,
    /// The bytes from the end of one plane's lines to the next plane's.
    skip: usize,
    /// The lines for each call.
    rate: usize,
}

impl Fetcher {
    /// Covers `strands` of an array, whose start and element size are given, in `calls` calls. They need not exist.
    #[inline]
    pub(crate) fn new((start, size): (*const u8, usize), strands: Strands, calls: usize) -> Self {
        let each = (strands.len * size).div_ceil(64);
        let (line, total) = (start.wrapping_add(strands.at * size), each * strands.planes);
        Self {
            line,
            left: each,
            each,
            total,
            skip: (strands.area * size).wrapping_sub(64 * each),
            rate: total.div_ceil(calls.max(1)),
        }
    }

    #[inline(always)]
    pub(crate) fn advance(&mut self) {
        let count = self.rate.min(self.total);
        self.total -= count;
        for _ in 0..count {
            prefetch(self.line);
            (self.line, self.left) = (self.line.wrapping_add(64), self.left - 1);
            if self.left == 0 {
                (self.line, self.left) = (self.line.wrapping_add(self.skip), self.each);
            }
        }
    }
}
