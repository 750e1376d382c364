//! Gathering by indices, and storing or adding by them.
//!
//! No two threads write one element, and each element's terms are added in the order of their positions. An index
//! that picks a whole row moves it with vector instructions.

pub(crate) mod gather;
pub(crate) mod scatter;
pub(crate) mod scatter_add;
#[cfg(test)]
mod tests;

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::cast_slice;
use wootz_backend::DType;
use wootz_backend::task::Indexing;

use crate::kernel::BadData;
use crate::threads::Threads;

/// Roughly the cycles that an element takes to move.
const CYCLES: usize = 2;
/// Rows of up to this many elements are never divided between threads.
const SHORT_ROW: usize = 256;

/// Indices of either width. The branch in [`get`](Self::get) always goes one way, and halves the code.
#[derive(Clone, Copy)]
enum Indices<'a> {
    Narrow(&'a [i32]),
    Wide(&'a [i64]),
}

impl<'a> Indices<'a> {
    fn new(dtype: DType, bytes: &'a [u8]) -> Self {
        if dtype == DType::I32 { Self::Narrow(cast_slice(bytes)) } else { Self::Wide(cast_slice(bytes)) }
    }

    #[inline(always)]
    fn get(self, at: usize) -> i64 {
        match self {
            Self::Narrow(indices) => indices[at].into(),
            Self::Wide(indices) => indices[at],
        }
    }

    /// The index at `at`, if it is within `0..len`.
    #[inline(always)]
    fn checked(self, at: usize, len: usize) -> Result<usize, BadData> {
        usize::try_from(self.get(at)).ok().filter(|&index| index < len).ok_or(BadData)
    }
}

/// Where the indices for one line start, and the distance between them.
#[inline(always)]
fn index_line(indexing: &Indexing, outer: usize, column: usize) -> (usize, usize) {
    let (column, stride) = if indexing.per_inner { (column, indexing.lines.inner) } else { (0, 1) };
    (if indexing.per_outer { outer * indexing.count * stride + column } else { column }, stride)
}

/// A contiguous part of an `outer × rows × inner` output: whole rows, or some columns of one.
struct Piece {
    outer: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}

/// Writes one piece of the output.
type Work<'a> = dyn Fn(Piece, &mut [u8]) -> Result<(), BadData> + Sync + 'a;

/// Shares out an `outer × rows × inner` output about `item` elements at a time.
fn for_each_piece(
    threads: Threads,
    out: &mut [u8],
    size: usize,
    [rows, inner]: [usize; 2],
    item: usize,
    work: &Work<'_>,
) -> Result<(), BadData> {
    let item =
        if inner <= item.max(SHORT_ROW) { item.max(1).next_multiple_of(inner) } else { item.max(SHORT_ROW) };
    let failed = AtomicBool::new(false);
    threads.for_each(out.chunks_mut(item * size).enumerate(), |(index, mut out)| {
        let (first, mut left) = (index * item, out.len() / size);
        let (mut outer, mut row, mut column) = (first / inner / rows, first / inner % rows, first % inner);
        while left > 0 {
            let width = left.min(inner - column);
            let height = match rows - row {
                _ if width < inner => 1,
                rest if rest * inner <= left => rest,
                _ => left / inner,
            };
            let piece = Piece { outer, rows: row..row + height, columns: column..column + width };
            let part = out.split_off_mut(..height * width * size).expect("a piece lies within its item");
            if work(piece, part).is_err() {
                return failed.store(true, Ordering::Relaxed);
            }
            left -= height * width;
            (outer, row, column) =
                if row + height == rows { (outer + 1, 0, 0) } else { (outer, row + height, 0) };
        }
    });
    if failed.into_inner() { Err(BadData) } else { Ok(()) }
}
