//! `gather`, `scatter` and `scatter_add`.
//!
//! Where one index picks a whole run, they move it in 16-byte pieces. `scatter_add` is a gather too: each output
//! finds its terms in the sorted order of the indices, so there are no atomics. The more terms an output has on
//! average, the more threads share it.

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::{Gather, Indexing, Scatter, ScatterAdd};

use crate::headers::{WideDivisor, c_type, c_unsigned, vector_width};
use crate::runtime::{Builder, Grid, Kernel, Param, Ptr, params};

const SOURCE: &str = include_str!("index.cu");
const THREADS: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Shape {
    positions: u64,
    len: WideDivisor,
    inner: WideDivisor,
    other_len: u64,
    index_strides: [u64; 3],
}

impl Shape {
    /// For threads on lines of `len`, in vectors of `width`, and another array with lines of `other_len`.
    fn new(indexing: &Indexing, [len, other_len]: [usize; 2], width: usize) -> Self {
        let (inner, indices) = (indexing.lines.inner / width, indexing.index_lines());
        let index_outer = if indexing.per_outer { indices.len * indices.inner } else { 0 };
        Self {
            positions: (indexing.lines.outer * len * inner) as u64,
            len: WideDivisor::new(len),
            inner: WideDivisor::new(inner),
            other_len: other_len as u64,
            index_strides: [index_outer as u64, indices.inner as u64, indexing.per_inner.into()],
        }
    }
}

/// How many neighbouring elements of `size` bytes can move together.
fn width(indexing: &Indexing, size: usize, b: &Builder<'_>) -> usize {
    let run = if indexing.per_inner { 1 } else { indexing.lines.inner };
    vector_width(size, b.output(0).align().min(b.input(0).align()), run)
}

/// A kernel that moves units of `bytes`.
fn mover(entry: &'static str, indexing: &Indexing, bytes: usize) -> Kernel {
    Kernel::new(SOURCE, entry)
        .define("UNIT", if bytes == 16 { "uint4" } else { c_unsigned(bytes) })
        .define("INDEX", c_type(indexing.dtype))
        .define("THREADS", THREADS)
}

pub(crate) fn plan_gather(op: &Gather, b: &mut Builder<'_>) {
    let (indexing, width) = (&op.indexing, width(&op.indexing, op.size, b));
    let shape = Shape::new(indexing, [indexing.count, indexing.lines.len], width);
    let positions = shape.positions as usize;
    let unroll = if positions >= 16 * THREADS * b.card().multiprocessors { 4 } else { 1 };
    let kernel = mover("gather", indexing, op.size * width).define("UNROLL", unroll);
    let params = params![b.output(0), b.input(0), b.input(1), b.status(), shape];
    b.launch(kernel, Grid::new(positions.div_ceil(THREADS * unroll), THREADS), params);
}

pub(crate) fn plan_scatter(op: &Scatter, b: &mut Builder<'_>) {
    let (indexing, width) = (&op.indexing, width(&op.indexing, op.size, b));
    let shape = Shape::new(indexing, [indexing.count, indexing.lines.len], width);
    let order = if indexing.count > 1 { b.input(2).into() } else { Param::from(0u64) };
    let params = params![b.output(0), b.input(0), b.input(1), order, b.status(), shape];
    let grid = Grid::new((shape.positions as usize).div_ceil(THREADS), THREADS);
    b.launch(mover("scatter", indexing, op.size * width), grid, params);
}

pub(crate) fn plan_scatter_add(op: &ScatterAdd, b: &mut Builder<'_>) {
    let (indexing, width) = (&op.indexing, width(&op.indexing, op.dtype.size(), b).min(8));
    let shape = Shape::new(indexing, [indexing.lines.len, indexing.count], width);
    let positions = shape.positions as usize;
    // Untuned. Outputs that lie side by side read their terms together, which beats sharing if there are enough.
    let is_wide = indexing.lines.inner / width >= 8 && positions >= THREADS * b.card().multiprocessors;
    let (group, threads) = match indexing.count / indexing.lines.len {
        _ if is_wide => (1, THREADS),
        0..16 => (1, THREADS),
        16..2048 => (32, THREADS),
        _ => (1024, 1024),
    };
    let runs = if is_wide && !indexing.per_inner { find_runs(indexing, b).into() } else { Param::from(0u64) };
    let kernel = Kernel::new(SOURCE, "scatter_add")
        .define("T", c_type(op.dtype))
        .define("INDEX", c_type(indexing.dtype))
        .define("WIDTH", width)
        .define("GROUP", group)
        .define("THREADS", threads);
    let params = params![
        b.output(0),
        b.input(0),
        b.input(1),
        b.input(2),
        runs,
        b.status(),
        shape,
        u32::from(op.accumulate)
    ];
    b.launch(kernel, Grid::new((positions * group).div_ceil(threads), threads), params);
}

/// Searches once for each index, in place of once for each thread that has it.
fn find_runs(indexing: &Indexing, b: &mut Builder<'_>) -> Ptr {
    let shape = Shape::new(indexing, [indexing.lines.len, indexing.count], indexing.lines.inner);
    let positions = shape.positions as usize;
    let (runs, grid) = (b.scratch(positions * 8), Grid::new(positions.div_ceil(THREADS), THREADS));
    let kernel =
        Kernel::new(SOURCE, "find_runs").define("INDEX", c_type(indexing.dtype)).define("THREADS", THREADS);
    b.launch(kernel, grid, params![runs, b.input(1), b.input(2), shape]);
    runs
}

#[cfg(test)]
mod tests {
    use wootz_backend::DType;
    use wootz_backend::task::{Lines, Op};

    use super::*;
    use crate::runtime::offline::{H100, T4, compile};

    #[test]
    fn each_strategy_compiles() {
        let cases = [(DType::F16, 64, 100), (DType::I8, 1, 1000), (DType::F64, 3, 1 << 22)];
        for (card, (dtype, inner, count)) in [H100, T4, H100].iter().zip(cases) {
            let lines = Lines { outer: 2, len: 10, inner };
            let indexing =
                Indexing { dtype: DType::I64, lines, count, per_outer: true, per_inner: inner == 3 };
            let gather = Op::Gather(Gather { size: dtype.size(), indexing });
            assert_eq!(compile(card, &gather, 16).kernels, ["gather"]);
            let scatter = Op::Scatter(Scatter { size: dtype.size(), indexing });
            assert_eq!(compile(card, &scatter, 16).kernels, ["scatter"]);
            let sums = Op::ScatterAdd(ScatterAdd { dtype, indexing, accumulate: true });
            assert_eq!(compile(card, &sums, 16).kernels, ["scatter_add"]);
        }
        let lines = Lines { outer: 1, len: 50_257, inner: 768 };
        let indexing = Indexing { dtype: DType::I32, lines, count: 4096, per_outer: false, per_inner: false };
        let embedding = Op::ScatterAdd(ScatterAdd { dtype: DType::F32, indexing, accumulate: false });
        assert_eq!(compile(&H100, &embedding, 16).kernels, ["find_runs", "scatter_add"]);
    }
}
