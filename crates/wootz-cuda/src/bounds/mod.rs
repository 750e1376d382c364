//! Sequence bounds.
//!
//! Warps vote the ids into bit masks of where runs start and where padding lies. A position's bounds are
//! then the nearest set bits on either side, so the ids are read once, and the time does not depend on how
//! long the runs are.
//!
//! - Rows that fit a tile take one launch, several rows to a block.
//! - Longer rows take two. The first leaves the masks, two bits for each id, and each tile's first and last
//!   starts; the second writes the bounds from those alone.

use bytemuck::{Pod, Zeroable};
use wootz_core::task::{Bounds, Lines, Scan};
use wootz_core::{Combine, DType};

use crate::headers::{Divisor, c_type};
use crate::runtime::{Builder, Grid, Kernel, params};
use crate::scan;

const THREADS: usize = 256;
const TILE: usize = 32 * THREADS;
/// How many tiles on either side `bounds_write` looks at.
const REACH: usize = 32;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    rows: u64,
    len: u64,
    pieces: Divisor,
    period: Divisor,
    rows_per_tile: u32,
    padding: u32,
}

pub(crate) fn plan(op: &Bounds, b: &mut Builder<'_>) {
    let position = if i32::try_from(op.len).is_ok() { DType::I32 } else { DType::I64 };
    let (pieces, rows_per_tile) = (op.len.div_ceil(TILE), (TILE / op.len).max(1));
    let shape = Shape {
        rows: op.rows as u64,
        len: op.len as u64,
        pieces: Divisor::new(pieces),
        period: Divisor::new(op.len.min(TILE)),
        rows_per_tile: rows_per_tile as u32,
        padding: 0,
    };
    let kernel = |entry| {
        Kernel::new(include_str!("bounds.cu"), entry)
            .define("IN", c_type(op.input))
            .define("OUT", c_type(op.output))
            .define("POSITION", c_type(position))
            .define("THREADS", THREADS)
    };
    let tiles = op.rows.div_ceil(rows_per_tile) * pieces;
    let grid = || Grid::new(tiles, THREADS);
    let (out, ids, status) = (b.output(), b.input(0), b.status());
    if pieces == 1 {
        return b.launch(kernel("bounds_rows"), grid(), params![out, ids, shape, status]);
    }

    let marks = b.scratch(tiles * TILE / 4);
    let (firsts, lasts) = (b.scratch(tiles * position.size()), b.scratch(tiles * position.size()));
    b.launch(kernel("bounds_mark"), grid(), params![marks, firsts, lasts, ids, shape, status]);
    if pieces > REACH + 1 {
        let lines = Lines { outer: op.rows, len: pieces, inner: 1 };
        for (starts, combine, reverse) in [(lasts, Combine::Max, false), (firsts, Combine::Min, true)] {
            let nearest = Scan { dtype: position, combine, init: None, lines, exclusive: false, reverse };
            scan::plan_between(&nearest, starts, starts, b);
        }
    }
    b.launch(kernel("bounds_write"), grid(), params![out, marks, firsts, lasts, shape]);
}
