//! Scans, in one pass over the data whatever the axis.
//!
//! The array is seen as a matrix whose columns are scanned, with a new line starting every `len` rows; a
//! vector is a matrix of one column. A block copies a tile of it into shared memory in aligned 16-byte
//! vectors, scans it there with a chunk of one column for each thread, and copies it out. So alignment, the
//! direction and the length of a line make no difference to how memory is accessed.
//!
//! - Lines that fit a tile are never cut, and need no scratch memory.
//! - Longer lines are cut, and each tile gathers the totals of the earlier ones from a tree that the tiles
//!   build as they go. The tree's shape is fixed, so every run gives the same bits, and rounding errors grow
//!   only with its depth. A block waits only for blocks of lower index, which the card starts first.
//! - A matrix of very few rows gets wide tiles, with several columns for each thread (`scan_flat`).

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::Scan;

use crate::fill;
use crate::headers::{Divisor, WideDivisor, c_type};
use crate::reduce::{self, Stored, c_fold};
use crate::runtime::{Builder, Card, Grid, Kernel, Ptr, params};

/// The most threads in a block.
const THREADS: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    len: WideDivisor,
    span: WideDivisor,
    rows: u64,
    inner: u64,
    period: Divisor,
    strips: Divisor,
    columns: Divisor,
    team_bits: u32,
    pitch: u32,
    height: u32,
    prefetch: u32,
    unused: u32,
}

/// The levels of the tree that joins tiles.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Levels {
    count: u32,
    first_row: [u32; 15],
}

impl Levels {
    /// Also gives the rows of all levels together.
    fn new(tiles: usize, radix_bits: usize) -> (Self, usize) {
        let (mut levels, mut rows, mut nodes) = (Self::zeroed(), 0, tiles);
        while nodes > 1 {
            levels.first_row[levels.count as usize] = rows as u32;
            levels.count += 1;
            rows += nodes;
            nodes = nodes.div_ceil(1 << radix_bits);
        }
        (levels, rows)
    }
}

/// How the matrix is cut into tiles, and a tile among threads.
struct Tiling {
    /// Rows in a tile.
    span: usize,
    /// Columns in a tile.
    columns: usize,
    /// Threads down each column; `None` when a thread takes several whole columns.
    height: Option<usize>,
}

/// Rows for each thread: one word more than fills the banks of shared memory, so that at each step the lanes
/// of a warp are at different banks, however many columns there are.
fn chunk_rows(op: &Scan) -> usize {
    (128 + op.dtype.size().max(4)) / op.dtype.size()
}

impl Tiling {
    fn new(op: &Scan, card: &Card) -> Self {
        let (size, chunk, len, inner) = (op.dtype.size(), chunk_rows(op), op.lines.len, op.lines.inner);
        let (rows, vector) = (op.lines.outer * len, 16 / size);
        if rows <= chunk && inner > THREADS {
            let each = (chunk / rows).min(inner.div_ceil(THREADS * card.multiprocessors));
            return Self { span: rows, columns: inner.min(each * THREADS), height: None };
        }

        let strip_bytes = if (inner * size).is_multiple_of(32) { 128 } else { 256 };
        // Short lines leave threads over for a wider tile.
        let narrowest = (strip_bytes / size).min(THREADS / 2);
        let widest = narrowest.max(THREADS / len.div_ceil(chunk) / vector * vector);
        let columns = inner.div_ceil(inner.div_ceil(widest)).next_multiple_of(vector).min(inner);
        let capacity = THREADS / columns * chunk;
        let span = if len <= capacity { rows.min(capacity / len * len) } else { capacity };
        Self { span, columns, height: Some(span.div_ceil(chunk)) }
    }
}

pub(crate) fn plan(op: &Scan, b: &mut Builder<'_>) {
    plan_between(op, b.output(0), b.input(0), b);
}

/// Plans a scan as a step of another operation. `dst` may be `src`.
pub(crate) fn plan_between(op: &Scan, dst: Ptr, src: Ptr, b: &mut Builder<'_>) {
    let Tiling { span, columns, height } = Tiling::new(op, b.card());
    let (size, len, inner) = (op.dtype.size(), op.lines.len, op.lines.inner);
    let (rows, vector) = (op.lines.outer * len, 16 / size);
    let (tiles, strips) = (rows.div_ceil(span), inner.div_ceil(columns));

    let threads = height.map_or(THREADS, |height| (height * columns).next_multiple_of(32));

    // Where rows of a strip start inside vectors, a gap keeps each row's vectors clear of the next one's.
    let aligned = strips > 1 && inner.is_multiple_of(vector) && src.align().min(dst.align()) == 16;
    let pitch = if strips == 1 || aligned { columns } else { columns + vector + inner % vector };
    let team = columns.div_ceil(vector).next_power_of_two().min(if height.is_some() { 32 } else { threads });
    let is_cut = len > span;
    let shape = Shape {
        len: WideDivisor::new(len),
        span: WideDivisor::new(span),
        rows: rows as u64,
        inner: inner as u64,
        period: Divisor::new(len.min(1 << 30)),
        strips: Divisor::new(strips),
        columns: Divisor::new(columns),
        team_bits: team.ilog2(),
        pitch: pitch as u32,
        height: height.unwrap_or(1) as u32,
        prefetch: (b.card().multiprocessors * 3 / 2) as u32,
        unused: 0,
    };

    let entry = if height.is_some() { "scan_tiles" } else { "scan_flat" };
    let radix_bits = if inner == 1 {
        7
    } else if columns <= 32 {
        4
    } else {
        3
    };
    let kernel = Kernel::new(include_str!("scan.cu"), entry)
        .define("T", c_type(op.dtype))
        .define("OP", c_fold(op.dtype, op.combine))
        .define("EXCLUSIVE", op.exclusive)
        .define("REVERSE", op.reverse)
        .define("VECTOR", inner == 1)
        .define("CHUNK", chunk_rows(op))
        .define("CUT", is_cut)
        .define("RADIX_BITS", if is_cut { radix_bits } else { 1 })
        .define("STRIPS", strips > 1)
        .define("ALIGNED", aligned)
        .define("BLOCKS", 1536 / THREADS)
        .define("THREADS", THREADS);
    // Vectors reach past the tile at both ends.
    let grid = Grid::new(tiles * strips, threads).shared(span * pitch * size + 64);
    let init = reduce::init(op.has_init);
    if height.is_none() {
        b.launch(kernel, grid, params![dst, src, shape, init]);
    } else if is_cut {
        let (levels, rows) = Levels::new(tiles, radix_bits);
        let nodes = fill::zeroed_scratch(rows * inner * 2 * Stored::partial(op.dtype, op.combine).size(), b);
        b.launch(kernel, grid, params![dst, src, shape, init, nodes, levels]);
    } else {
        b.launch(kernel, grid, params![dst, src, shape, init, 0u64, Levels::zeroed()]);
    }
}
