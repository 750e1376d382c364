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
use wootz_core::task::Scan;

use crate::headers::{Divisor, WideDivisor, accumulator_size, c_combine, c_type};
use crate::runtime::{Builder, Card, Grid, Kernel, Ptr, params};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    len: WideDivisor,
    span: WideDivisor,
    rows: u64,
    inner: u64,
    init: u64,
    tiles: u64,
    strips: Divisor,
    columns: Divisor,
    vectors: Divisor,
    pitch: u32,
    chunk: u32,
    radix_bits: u32,
    has_init: u32,
    reverse: u32,
}

/// How the matrix is cut into tiles, and a tile among threads.
struct Tiling {
    /// Rows in a tile.
    span: usize,
    /// Columns in a tile.
    columns: usize,
    /// Threads down each column; `None` when a thread takes several whole columns.
    height: Option<usize>,
    most_threads: usize,
}

/// Rows for each thread: one more than fill the banks of shared memory, so that at each step the lanes of a
/// warp are at different banks, however many columns there are.
fn chunk_rows(op: &Scan) -> usize {
    128 / op.dtype.size() + 1
}

impl Tiling {
    fn new(op: &Scan, card: &Card) -> Self {
        let (size, chunk, len, inner) = (op.dtype.size(), chunk_rows(op), op.lines.len, op.lines.inner);
        let (rows, vector) = (op.lines.outer * len, 16 / size);
        let most_threads = 256;
        if rows <= chunk && inner > most_threads {
            let each = (chunk / rows).min(inner.div_ceil(most_threads * card.multiprocessors));
            return Self { span: rows, columns: inner.min(each * most_threads), height: None, most_threads };
        }

        // Short lines leave threads over for a wider tile.
        let narrowest = (256 / size).min(most_threads / 4);
        let widest = narrowest.max(most_threads / len.div_ceil(chunk) / vector * vector);
        let columns = inner.div_ceil(inner.div_ceil(widest)).next_multiple_of(vector).min(inner);
        let capacity = most_threads / columns * chunk;
        let span = if len <= capacity { rows.min(capacity / len * len) } else { capacity };
        Self { span, columns, height: Some(span.div_ceil(chunk)), most_threads }
    }
}

pub(crate) fn plan(op: &Scan, b: &mut Builder<'_>) {
    plan_between(op, b.output(), b.input(0), b);
}

/// Plans a scan as a step of another operation. `dst` may be `src`.
pub(crate) fn plan_between(op: &Scan, dst: Ptr, src: Ptr, b: &mut Builder<'_>) {
    let Tiling { span, columns, height, most_threads } = Tiling::new(op, b.card());
    let (size, len, inner) = (op.dtype.size(), op.lines.len, op.lines.inner);
    let (rows, vector) = (op.lines.outer * len, 16 / size);
    let (tiles, strips) = (rows.div_ceil(span), inner.div_ceil(columns));

    // Where rows of a strip start inside vectors, a gap keeps each row's vectors clear of the next one's.
    let (pitch, vectors) = if strips == 1 {
        (inner, (span * inner + vector - 1).div_ceil(vector))
    } else if inner.is_multiple_of(vector) && src.align().min(dst.align()) == 16 {
        (columns, columns / vector)
    } else {
        (columns + vector + inner % vector, columns / vector + 1)
    };
    let radix_bits = height.filter(|_| len > span).map_or(0, |height| height.ilog2().min(5 as u32));
    let shape = Shape {
        len: WideDivisor::new(len),
        span: WideDivisor::new(span),
        rows: rows as u64,
        inner: inner as u64,
        init: op.init.unwrap_or(0),
        tiles: tiles as u64,
        strips: Divisor::new(strips),
        columns: Divisor::new(columns),
        vectors: Divisor::new(vectors),
        pitch: pitch as u32,
        chunk: chunk_rows(op) as u32,
        radix_bits,
        has_init: op.init.is_some().into(),
        reverse: op.reverse.into(),
    };

    let entry = if height.is_some() { "scan_tiles" } else { "scan_flat" };
    let kernel = Kernel::new(include_str!("scan.cu"), entry)
        .define("T", c_type(op.dtype))
        .define("OP", c_combine(op.combine))
        .define("EXCLUSIVE", op.exclusive)
        .define("SLEEP", 0)
        .define("BLOCKS", 1536 / most_threads)
        .define("THREADS", most_threads);
    // Vectors reach past the tile at both ends.
    let shared = span * pitch * size + 64;
    let grid =
        Grid::new(tiles * strips, height.map_or(most_threads, |height| height * columns)).shared(shared);
    if height.is_none() {
        b.launch(kernel, grid, params![dst, src, shape]);
    } else if radix_bits == 0 {
        b.launch(kernel, grid, params![dst, src, shape, 0u64]);
    } else {
        let levels = std::iter::successors(Some(tiles), |&nodes| (nodes > 0).then_some(nodes >> radix_bits));
        let bytes = levels.sum::<usize>() * inner * 2 * accumulator_size(op.dtype);
        let nodes = b.scratch(bytes);
        b.zero(nodes, bytes);
        b.launch(kernel, grid, params![dst, src, shape, nodes]);
    }
}
