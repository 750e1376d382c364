//! Softmax, log-softmax and their gradients.
//!
//! A line is read once and written once wherever the card can hold it in between:
//! - Contiguous rows (`rows.cu`) stay in the registers of part of a warp or of a block, and long ones
//!   (`long_rows.cu`) in the shared memory of a block or, on Hopper, of a cluster of blocks. Rows of any
//!   length move in 16-byte vectors.
//! - Lines along an inner axis (`columns.cu`) stay in registers too, several side by side so that accesses coalesce.
//! - Lines too short or narrow for either (`slabs.cu`) are staged in shared memory, many at a time.
//!
//! Longer lines take two passes of `rows.cu` or `columns.cu`: one summarises each piece, `merge.cu` merges the
//! summaries, and the other writes the results. Every sum is a tree of fixed shape, in f32 or f64.

use std::collections::BTreeSet;

use wootz_backend::task::{Lines, Softmax};
use wootz_queue::Fault;

use crate::copy;
use crate::headers::{Divisor, WideDivisor, accumulator_size, c_type, vector_width};
use crate::runtime::{Builder, Grid, Kernel, Ptr, params};

// The figures beside these values were measured on an H200.

/// Values of a row that a thread holds, in 32-bit registers. 131072 × 1024 f16: 133 µs; 160 with 16.
const ROW_REGISTERS: usize = 32;
/// Warps in a block above which a row is spread over a cluster. A guess.
const ROW_WARPS: usize = 8;
/// Threads in a block whose rows each take a warp or less. 256 did no better.
const SHORT_ROW_THREADS: usize = 128;
/// Values that a thread holds when it has whole lines along an inner axis. 24 and 96 were 2 to 3% slower.
const WHOLE_COLUMN_REGISTERS: usize = 48;
/// Values that a thread holds when it shares such lines with others. 16 was up to 60% slower.
const COLUMN_REGISTERS: usize = 32;
/// Bytes across a tile of such lines, and the threads in its block. 64 × 256 × 4096 f32: 139 µs;
/// 159 at twice the width, and 151 with half the threads.
const COLUMN_BYTES: usize = 128;
const COLUMN_THREADS: usize = 256;
/// Values in a row from which it is held in shared memory. The two ways tie at 8192; at 16384 f16
/// registers take 98 µs and shared memory 71.
const LONG_ROW: usize = 8193;
/// The shared memory that a block should take for a long row, and the threads that share that much.
/// Half and twice as much did the same; half the threads were up to 8% slower.
const LONG_ROW_BYTES: usize = 32 << 10;
const LONG_ROW_THREADS: usize = 256;
/// Bytes of each operand that a block stages. Twice as many did no better.
const SLAB_BYTES: usize = 8192;
/// The most values of such a line that a thread holds.
const SLAB_REGISTERS: usize = 48;
/// Threads in a block that stages slabs.
const SLAB_THREADS: usize = 128;
/// Rows that start off a vector boundary are staged below this length. 200000 × 333 f16: 72 µs, not 87.
const RAGGED_ROW: usize = 768;

pub(crate) fn plan(op: &Softmax, b: &mut Builder) -> Result<(), Fault> {
    copy::realigned(b, 0..2 + usize::from(op.grad), false, |b| {
        plan_aligned(op, b);
        Ok(())
    })
}

fn plan_aligned(op: &Softmax, b: &mut Builder) {
    let operands = [b.output(0), b.input(0), b.input(usize::from(op.grad))];
    let planner = Planner { op, operands, size: op.dtype.size(), largest_cluster: b.card().largest_cluster };

    let Lines { len, inner, .. } = op.lines;
    let awkward = match inner {
        1 => !(len * planner.size).is_multiple_of(16) && len < RAGGED_ROW,
        _ => inner * planner.size < 64 || vector_width(planner.size, 16, inner) * planner.size < 4,
    };
    if awkward && len * inner * planner.size <= SLAB_BYTES && len <= 32 * planner.most_items(SLAB_REGISTERS) {
        planner.slabs(b);
    } else if inner == 1 {
        if planner.long_rows(b).is_none() {
            planner.rows(b);
        }
    } else {
        planner.columns(b);
    }
}

struct Planner<'a> {
    op: &'a Softmax,
    /// The output and the two inputs; without a gradient the input is there twice.
    operands: [Ptr; 3],
    size: usize,
    largest_cluster: usize,
}

/// How a line is shared among blocks.
#[derive(Clone, Copy)]
struct Pieces {
    count: usize,
    /// Whether they run as one cluster, and so need one pass only.
    clustered: bool,
}

impl Planner<'_> {
    fn kernel(&self, source: &'static str, entry: &'static str) -> Kernel {
        Kernel::new(source, entry)
            .define("T", c_type(self.op.dtype))
            .define("LOG", u8::from(self.op.log))
            .define("GRAD", u8::from(self.op.grad))
    }

    /// How many positions fit in `registers`, with `operands` values held for each.
    fn positions(&self, registers: usize, operands: usize) -> usize {
        registers * 4 / accumulator_size(self.op.dtype) / operands
    }

    /// How many positions fit in `registers`, with every input held for each.
    fn most_items(&self, registers: usize) -> usize {
        self.positions(registers, 1 + usize::from(self.op.grad))
    }

    /// The inputs that a row's sum needs, and which are therefore held.
    fn summed_inputs(&self) -> usize {
        if self.op.grad && !self.op.log { 2 } else { 1 }
    }

    /// The threads to a staged line that take the fewest instructions, counting bank conflicts.
    fn slab_lanes(&self, lines: usize) -> usize {
        let Lines { len, inner, .. } = self.op.lines;
        let cost = |&lanes: &usize| {
            let element = |thread: usize| {
                (thread / lanes / inner * len + thread % lanes) * inner + thread / lanes % inner
            };
            let words: BTreeSet<_> = (0..32).map(|thread| element(thread) * self.size / 4).collect();
            let conflicts = (0..32).map(|bank| words.iter().filter(|&word| word % 32 == bank).count()).max();
            let each =
                len.div_ceil(lanes) * (8 * conflicts.unwrap_or(1)).max(12) + 50 + 12 * lanes.ilog2() as usize;
            (lines * lanes).div_ceil(SLAB_THREADS) * each
        };
        let fitting =
            [1, 2, 4, 8, 16, 32].into_iter().filter(|&lanes| len <= lanes * self.most_items(ROW_REGISTERS));
        fitting.min_by_key(cost).unwrap_or(32)
    }

    fn slabs(&self, b: &mut Builder) {
        let Lines { outer, len, inner } = self.op.lines;
        let slab = len * inner;
        let spread = outer.div_ceil(4 * b.card().multiprocessors).max(256usize.div_ceil(slab));
        let most = (SLAB_BYTES / self.size / slab).min(spread).min(outer);
        let lanes = self.slab_lanes(most * inner);
        // A round of lines that is nearly empty takes as long as a full one.
        let round = SLAB_THREADS / lanes;
        let per_block =
            if most * inner > round { (most * inner / round * round / inner).max(1) } else { most };
        let area = (per_block * slab * self.size).next_multiple_of(16) + 32;
        let kernel = self
            .kernel(include_str!("slabs.cu"), "softmax_slabs")
            .define("THREADS", SLAB_THREADS)
            .define("INNER", inner)
            .define("ITEMS", len.div_ceil(lanes))
            .define("LANES", lanes);
        let grid =
            Grid::new(outer.div_ceil(per_block), SLAB_THREADS).shared(area * (2 + usize::from(self.op.grad)));
        let [out, first, second] = self.operands;
        b.launch(
            kernel,
            grid,
            params![out, first, second, outer as u64, len as u32, per_block as u32, area as u32],
        );
    }

    /// Plans rows in shared memory, or does nothing if they are short or too long.
    fn long_rows(&self, b: &mut Builder) -> Option<()> {
        let (Lines { outer: rows, len, .. }, held) = (self.op.lines, self.summed_inputs());
        let vectors = len * self.size / 16;
        let cluster =
            (vectors * 16 * held).div_ceil(LONG_ROW_BYTES).next_power_of_two().min(self.largest_cluster);
        let share = vectors.div_ceil(cluster).next_multiple_of(8);
        let bytes = share * 16 * held;
        // With y on its way to the cache, this gradient keeps memory busy from registers, and faster:
        // 199 against 230 µs for 512 × 128256 f32.
        let in_registers = self.op.grad
            && self.op.log
            && self.size > 2
            && len <= 512 * self.largest_cluster * self.positions(ROW_REGISTERS, 1);
        if in_registers || len * held < LONG_ROW || bytes + 4096 > b.card().shared_bytes {
            return None;
        }
        let threads = (LONG_ROW_THREADS << (bytes / LONG_ROW_BYTES).max(1).ilog2()).min(1024);
        let kernel = self
            .kernel(include_str!("long_rows.cu"), "softmax_long_rows")
            .define("THREADS", threads)
            .define("CLUSTER", cluster);
        let [out, first, second] = self.operands;
        let grid = Grid::new(rows * cluster, threads).shared(bytes).cluster(cluster);
        // 512 × 128256 f32: 134 µs, against 142 with no prefetch, and 144 with one that is half as far again.
        let ahead = b.card().l2_bytes / 8 / (bytes * cluster);
        b.launch(kernel, grid, params![out, first, second, len as u32, share as u32, ahead as u32]);
        Some(())
    }

    fn rows(&self, b: &mut Builder) {
        let Lines { outer: rows, len, .. } = self.op.lines;
        let vec = if len < 16 { vector_width(self.size, 16, len) } else { 16 / self.size };
        let ragged = len % vec != 0;
        let vectors = len / vec;
        let most_items = self.positions(ROW_REGISTERS, self.summed_inputs()) / vec;
        // A small array is spread thinly, as far as that needs no further blocks in a row.
        let thin = (rows * vectors / (512 * b.card().multiprocessors)).max(vectors.div_ceil(1024));
        // A row that is a little too long for one warp would leave two half idle: 179 µs for 147712 × 576 f16 gradients.
        let just_over =
            (32 * most_items + 1..=48 * most_items).contains(&vectors) && self.summed_inputs() > 1;
        let items = thin.clamp(1, if just_over { vectors.div_ceil(32) } else { most_items });

        let fewest_lanes = if ragged { 16 } else { 4.min(vectors.next_power_of_two()) };
        let lanes = vectors.div_ceil(items).next_power_of_two().clamp(fewest_lanes, 32);
        let warps = vectors.div_ceil(32 * items);
        let (pieces, block_warps) = if warps > 32 * self.largest_cluster {
            (Pieces { count: warps.div_ceil(8), clustered: false }, 8)
        } else {
            let most = if items < most_items { 1 } else { self.largest_cluster };
            let count = warps.div_ceil(ROW_WARPS).next_power_of_two().min(most);
            (Pieces { count, clustered: true }, warps.div_ceil(count))
        };
        let (blocks, threads) = match warps {
            1 => ((rows * lanes).div_ceil(SHORT_ROW_THREADS), SHORT_ROW_THREADS),
            _ => (rows * pieces.count, 32 * block_warps),
        };
        let kernel = self
            .kernel(include_str!("rows.cu"), "softmax_rows")
            .define("VEC", vec)
            .define("ITEMS", vectors.div_ceil(lanes * block_warps * pieces.count))
            .define("LANES", lanes)
            .define("WIDE", u8::from(warps > 1))
            .define("RAGGED", u8::from(ragged));
        let [out, first, second] = self.operands;
        self.passes(b, kernel, Grid::new(blocks, threads), pieces, |b, kernel, grid, summaries| {
            let pieces = Divisor::new(pieces.count);
            b.launch(kernel, grid, params![out, first, second, summaries, rows as u64, len as u64, pieces]);
        });
    }

    fn columns(&self, b: &mut Builder) {
        let Lines { outer, len, inner } = self.op.lines;
        let widest = vector_width(self.size, 16, inner).min(4);
        let whole = self.most_items(WHOLE_COLUMN_REGISTERS);
        let (vec, across, down, pieces) = if len <= whole {
            (widest.min(1 << (whole / len).ilog2()), 128, 1, Pieces { count: 1, clustered: true })
        } else {
            let items = self.most_items(COLUMN_REGISTERS) / widest;
            let shape = |(bytes, threads): (usize, usize)| {
                let deep = len.div_ceil(items).next_power_of_two().max(widest);
                let across = (bytes / (widest * self.size)).max(threads / deep).min(threads / widest);
                let across = across.min((inner / widest).next_power_of_two());
                let down = deep.clamp(64usize.div_ceil(across), threads / across);
                (across, down, len.div_ceil(down * items))
            };
            // Tiles that start inside a sector, or are read twice, do better at twice the width.
            let (wide, large) = (2 * COLUMN_BYTES, 2 * COLUMN_THREADS);
            let bytes = if (inner * self.size).is_multiple_of(32) { COLUMN_BYTES } else { wide };
            let shapes = [(bytes, COLUMN_THREADS), (bytes, large), (COLUMN_BYTES, large)].map(shape);
            let fitting = shapes.into_iter().find(|&(_, _, count)| count <= self.largest_cluster);
            let (across, down, count) = fitting.unwrap_or_else(|| shape((wide, COLUMN_THREADS)));
            let clustered = fitting.is_some();
            let count = if clustered { count.next_power_of_two() } else { count };
            (widest, across, down, Pieces { count, clustered })
        };
        // Tiles run on from one outer index into the next, unless that would scatter a narrow tile's reads.
        let narrow = down > 1 && inner / vec <= across;
        let slots = if narrow { across } else { inner / vec };
        let kernel = self
            .kernel(include_str!("columns.cu"), "softmax_columns")
            .define("VEC", vec)
            .define("ITEMS", len.div_ceil(down * pieces.count))
            .define("ACROSS", across)
            .define("DOWN", down);
        let grid = Grid::new((outer * slots).div_ceil(across) * pieces.count, across * down);
        let [out, first, second] = self.operands;
        self.passes(b, kernel, grid, pieces, |b, kernel, grid, summaries| {
            let (slots, pieces) = (WideDivisor::new(slots), Divisor::new(pieces.count));
            let [outer, len, inner] = [outer, len, inner].map(|extent| extent as u64);
            b.launch(kernel, grid, params![out, first, second, summaries, outer, len, inner, slots, pieces]);
        });
    }

    /// Runs a kernel that holds pieces of lines in registers, in one pass or two.
    fn passes(
        &self,
        b: &mut Builder,
        kernel: Kernel,
        grid: Grid,
        pieces: Pieces,
        launch: impl Fn(&mut Builder, Kernel, Grid, Ptr),
    ) {
        let staged =
            |stage: &str, cluster: usize| kernel.clone().define("STAGE", stage).define("CLUSTER", cluster);
        if pieces.clustered {
            let unused = self.operands[0];
            return launch(b, staged("Whole", pieces.count), grid.cluster(pieces.count), unused);
        }
        let lines = self.op.lines.outer * self.op.lines.inner;
        let summary = 2 * accumulator_size(self.op.dtype);
        let (summaries, totals) = (b.scratch(lines * pieces.count * summary), b.scratch(lines * summary));
        launch(b, staged("Summarise", 1), grid, summaries);
        let (group, threads) = if pieces.count > 512 { (1024, 1024) } else { (32, 128) };
        let merge = self
            .kernel(include_str!("merge.cu"), "softmax_merge")
            .define("GROUP", group)
            .define("THREADS", threads);
        let merge_grid = Grid::new((lines * group).div_ceil(threads), threads);
        b.launch(merge, merge_grid, params![totals, summaries, lines as u64, pieces.count as u32]);
        launch(b, staged("Finish", 1), grid, totals);
    }
}

#[cfg(test)]
mod tests {
    use wootz_backend::DType::{BF16, F16, F32, F64};
    use wootz_backend::task::{Lines, Op, Softmax};

    use crate::runtime::offline::{H100, T4, compile};

    #[test]
    fn every_kernel_compiles() {
        let (rows, columns, merge) = ("softmax_rows", "softmax_columns", "softmax_merge");
        let cases: [(_, _, _, &[_]); _] = [
            (&H100, F32, [4, 32, 1], &[rows]),
            (&T4, BF16, [9000, 1001, 1], &[rows]),
            (&H100, F16, [512, 128_257, 1], &["softmax_long_rows"]),
            (&T4, F32, [512, 128_256, 1], &[rows, merge, rows]),
            (&H100, F64, [32, 21, 1000], &[columns]),
            (&H100, F16, [1, 2000, 4096], &[columns]),
            (&T4, F32, [1, 1 << 20, 3], &[columns, merge, columns]),
            (&H100, F16, [1 << 20, 10, 1], &["softmax_slabs"]),
            (&T4, F64, [1000, 50, 3], &["softmax_slabs"]),
        ];
        for (i, (card, dtype, [outer, len, inner], kernels)) in cases.into_iter().enumerate() {
            let op = Softmax { dtype, lines: Lines { outer, len, inner }, log: i & 1 > 0, grad: i & 2 > 0 };
            assert_eq!(compile(card, &Op::Softmax(op), 16).kernels, kernels, "{op:?}");
        }
    }
}
