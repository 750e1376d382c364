//! Adds elements, or whole rows, where their indices say. Floating-point sums keep their rounding error.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use half::{bf16, f16};
use wootz_backend::task::{Lines, ScatterAdd};
use wootz_backend::{Combine, DType};

use super::{CYCLES, Indices, Piece, for_each_piece, index_line};
use crate::kernel::{BadData, Buffers, Kernel};
use crate::primitives::fold::{self, Folder, STRIP, Workspace};
use crate::simd::Arch;
use crate::threads::Threads;

/// Rows of fewer elements than this are added a column at a time. A guess.
const MIN_ROW: usize = 8;
/// When each column has its own indices, each needs a search for every piece; this many rows outweigh it.
const SEARCHED_ROWS: usize = 64;

pub(crate) fn plan(arch: Arch, threads: Threads, op: &ScatterAdd) -> Box<dyn Kernel> {
    let (lines @ Lines { outer, len, inner }, count) = (op.indexing.lines, op.indexing.count);
    let part = threads.cut(lines.count(), CYCLES * outer * (len + count) * inner, 1).size;
    let part = part.max(if op.indexing.per_inner { len.min(SEARCHED_ROWS) * inner } else { 0 });
    Box::new(ScatterAddKernel { threads, op: *op, folder: Folder::new(arch, op.dtype, Combine::Sum), part })
}

struct ScatterAddKernel {
    threads: Threads,
    op: ScatterAdd,
    folder: Folder,
    /// Elements of the output that a thread claims at a time.
    part: usize,
}

impl Kernel for ScatterAddKernel {
    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        let Self { threads, ref op, folder, part } = *self;
        let (Lines { len, inner, .. }, per_inner) = (op.indexing.lines, op.indexing.per_inner);
        let ([out], [src, indices, order]) =
            (buffers.outputs.slices(), [0, 1, 2].map(|i| buffers.inputs[i].bytes()));
        let adder = Adder {
            op,
            folder,
            src,
            indices: Indices::new(op.indexing.dtype, indices),
            order: cast_slice(order),
        };
        let add = match (op.dtype, op.dtype.size()) {
            _ if inner >= MIN_ROW && !per_inner => Adder::add_rows,
            (DType::F16, _) => Adder::add_elements::<f16>,
            (DType::BF16, _) => Adder::add_elements::<bf16>,
            (DType::F32, _) => Adder::add_elements::<f32>,
            (DType::F64, _) => Adder::add_elements::<f64>,
            (_, 1) => Adder::add_elements::<u8>,
            (_, 2) => Adder::add_elements::<u16>,
            (_, 4) => Adder::add_elements::<u32>,
            _ => Adder::add_elements::<u64>,
        };
        for_each_piece(threads, out, op.dtype.size(), [len, inner], part, &|piece, out| {
            if !op.accumulate {
                out.fill(0);
            }
            add(&adder, &piece, out)
        })
    }
}

struct Adder<'a> {
    op: &'a ScatterAdd,
    folder: Folder,
    src: &'a [u8],
    indices: Indices<'a>,
    order: &'a [i32],
}

/// One line's positions, in the order of their indices.
#[derive(Clone, Copy)]
struct Sorted<'a> {
    adder: &'a Adder<'a>,
    first: usize,
    stride: usize,
}

impl Sorted<'_> {
    #[inline(always)]
    fn position(self, rank: usize) -> usize {
        self.adder.order[self.first + rank * self.stride] as usize
    }

    #[inline(always)]
    fn index(self, rank: usize) -> i64 {
        self.adder.indices.get(self.first + self.position(rank) * self.stride)
    }

    /// How many indices are below `bound`, which is at most the length of a line.
    fn count_below(self, bound: usize) -> usize {
        let (mut low, mut high) = (0, self.adder.op.indexing.count);
        while low < high {
            let middle = low.midpoint(high);
            if self.index(middle) < bound as i64 { low = middle + 1 } else { high = middle }
        }
        low
    }

    /// The ranks of the indices within `rows`, if the line has none out of range.
    #[inline(always)]
    fn ranks(self, rows: &Range<usize>) -> Result<Range<usize>, BadData> {
        let (count, len) = (self.adder.op.indexing.count, self.adder.op.indexing.lines.len);
        if self.index(0) < 0 || self.index(count - 1) >= len as i64 {
            return Err(BadData);
        }
        let start = if rows.start == 0 { 0 } else { self.count_below(rows.start) };
        Ok(start..if rows.end == len { count } else { self.count_below(rows.end) })
    }
}

impl Adder<'_> {
    fn sorted(&self, outer: usize, column: usize) -> Sorted<'_> {
        let (first, stride) = index_line(&self.op.indexing, outer, column);
        Sorted { adder: self, first, stride }
    }

    /// The element of the input at a position and column.
    #[inline(always)]
    fn term(&self, piece: &Piece, position: usize, column: usize) -> usize {
        (piece.outer * self.op.indexing.count + position) * self.op.indexing.lines.inner + column
    }

    /// Stores each running sum, whether or not it is the last, so that no branch depends on the indices.
    fn add_elements<T: Term>(&self, piece: &Piece, out: &mut [u8]) -> Result<(), BadData> {
        let (src, out) = (cast_slice::<_, T>(self.src), cast_slice_mut::<_, T>(out));
        for column in piece.columns.clone() {
            let sorted = self.sorted(piece.outer, column);
            let (mut previous, mut sum) = (usize::MAX, T::zeroed().start());
            for rank in sorted.ranks(&piece.rows)? {
                let row = sorted.index(rank) as usize - piece.rows.start;
                let slot = &mut out[row * piece.columns.len() + column - piece.columns.start];
                sum = std::hint::select_unpredictable(row == previous, sum, slot.start());
                *slot = src[self.term(piece, sorted.position(rank), column)].add_to(&mut sum);
                previous = row;
            }
        }
        Ok(())
    }

    fn add_rows(&self, piece: &Piece, out: &mut [u8]) -> Result<(), BadData> {
        let (size, sorted) = (self.op.dtype.size(), self.sorted(piece.outer, 0));
        let Folder { arch, storage, .. } = self.folder;
        let mut ranks = sorted.ranks(&piece.rows)?;
        let (row_bytes, strip_bytes) = (piece.columns.len() * size, STRIP * storage.size());
        Workspace::with(|space| {
            while !ranks.is_empty() {
                let index = sorted.index(ranks.start);
                let end = ranks.clone().find(|&rank| sorted.index(rank) != index).unwrap_or(ranks.end);
                let row = &mut out[(index as usize - piece.rows.start) * row_bytes..][..row_bytes];
                for (strip, out) in row.chunks_mut(strip_bytes).enumerate() {
                    let width = out.len() / storage.size();
                    let carry = &mut space.carry[..2 * width];
                    fold::start(carry, self.folder.identity);
                    storage.widen(arch, out, carry);
                    for rank in ranks.start..end {
                        let at = self.term(piece, sorted.position(rank), piece.columns.start) * size
                            + strip * strip_bytes;
                        self.folder.advance(
                            carry,
                            storage.read(arch, &self.src[at..][..out.len()], &mut space.input),
                        );
                    }
                    storage.narrow(arch, &carry[..width], out);
                }
                ranks.start = end;
            }
        });
        Ok(())
    }
}

/// An element, and the running sum that it is added to.
trait Term: Pod {
    type Sum: Copy;

    fn start(self) -> Self::Sum;

    /// Adds this, and gives the sum so far.
    fn add_to(self, sum: &mut Self::Sum) -> Self;
}

macro_rules! integer_terms {
    ($($type:ty),*) => {$(
        impl Term for $type {
            type Sum = Self;

            fn start(self) -> Self {
                self
            }

            fn add_to(self, sum: &mut Self) -> Self {
                *sum = sum.wrapping_add(self);
                *sum
            }
        }
    )*};
}

integer_terms!(u8, u16, u32, u64);

macro_rules! float_terms {
    ($($type:ty => $narrow:expr),*) => {$(
        impl Term for $type {
            type Sum = f64;

            fn start(self) -> f64 {
                self.into()
            }

            fn add_to(self, sum: &mut f64) -> Self {
                *sum += f64::from(self);
                $narrow(*sum as f32)
            }
        }
    )*};
}

float_terms!(f16 => f16::from_f32, bf16 => bf16::from_f32, f32 => f32::from);

impl Term for f64 {
    /// A total and its error.
    type Sum = [f64; 2];

    fn start(self) -> [f64; 2] {
        [self, 0.0]
    }

    fn add_to(self, [total, error]: &mut [f64; 2]) -> Self {
        let (before, term) = (*total, self + *error);
        *total += term;
        *error = if total.is_finite() { term - (*total - before) } else { 0.0 };
        *total
    }
}
