//! Sequence bounds.
//!
//! Warps vote the ids into bit masks of where runs start and where padding lies. A position's bounds are
//! then the nearest set bits on either side, so the ids are read once, and the time does not depend on how
//! long the runs are.
//!
//! Short rows take one launch, several to a block. Long rows are cut into tiles, and the first launch leaves
//! out the bounds that lie in another tile; a second fills those in from each tile's first and last starts.
//! Either way each result is written once.

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::{Bounds, Lines, Scan};
use wootz_backend::{Combine, DType};

use crate::headers::{Divisor, c_type};
use crate::runtime::{Builder, Grid, Kernel, params};
use crate::scan;

const THREADS: usize = 256;
/// The ids that a block takes.
const TILE: usize = 4096;
/// How many tiles on either side `bounds_join` looks at.
const REACH: usize = 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    rows: u64,
    len: u64,
    pieces: Divisor,
    period: Divisor,
    rows_per_tile: u32,
    /// How many tiles ahead a block prefetches.
    ahead: u32,
}

pub(crate) fn plan(op: &Bounds, b: &mut Builder<'_>) {
    let position = if op.len < i32::MAX as usize { DType::I32 } else { DType::I64 };
    let pieces = if op.len <= 2 * TILE { 1 } else { op.len.div_ceil(TILE) };
    let period = op.len.div_ceil(pieces).next_multiple_of(32).min(op.len);
    let (pieces, rows_per_tile) = (op.len.div_ceil(period), (TILE / op.len).max(1));
    let words = (rows_per_tile * period).div_ceil(32);
    let shape = Shape {
        rows: op.rows as u64,
        len: op.len as u64,
        pieces: Divisor::new(pieces),
        period: Divisor::new(period),
        rows_per_tile: rows_per_tile as u32,
        ahead: b.card().multiprocessors as u32,
    };
    let kernel = |entry| {
        Kernel::new(include_str!("bounds.cu"), entry)
            .define("IN", c_type(op.input))
            .define("OUT", c_type(op.output))
            .define("POSITION", c_type(position))
            .define("SEVERAL_ROWS", rows_per_tile > 1)
            .define("CUT", pieces > 1)
            .define("THREADS", THREADS)
    };
    let tiles = op.rows.div_ceil(rows_per_tile) * pieces;
    // Warps mark up to 16 words at a time.
    let grid = Grid::new(tiles, THREADS).shared(words.next_multiple_of(16) * 4 * position.size());
    let (out, ids, status) = (b.output(0), b.input(0), b.status());
    if pieces == 1 {
        return b.launch(kernel("bounds_tiles"), grid, params![out, ids, 0u64, 0u64, shape, status]);
    }

    let (firsts, lasts) = (b.scratch(tiles * position.size()), b.scratch(tiles * position.size()));
    b.launch(kernel("bounds_tiles"), grid, params![out, ids, firsts, lasts, shape, status]);
    if pieces > REACH + 1 {
        let lines = Lines { outer: op.rows, len: pieces, inner: 1 };
        for (starts, combine, reverse) in [(lasts, Combine::Max, false), (firsts, Combine::Min, true)] {
            let nearest =
                Scan { dtype: position, combine, has_init: false, lines, exclusive: false, reverse };
            scan::plan_between(&nearest, starts, starts, b);
        }
    }
    let grid = Grid::new(tiles.div_ceil(THREADS / 64), THREADS);
    b.launch(kernel("bounds_join"), grid, params![out, ids, firsts, lasts, shape]);
}
