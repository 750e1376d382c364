//! Gather, and both scatters without atomics.
//!
//! Core has sorted the indices, so the terms of each sum are one run of the sorted order. A first dispatch finds where
//! each run starts. Then blocks of 32 terms that lie within one run are summed, blocks of 32 such blocks, and so on.
//! A thread adds up its run from the largest blocks that fit, so even if all indices are equal, none adds more than a
//! few hundred values, and rounding errors stay small.

use wootz_backend::task::{Gather, Indexing, Scatter, ScatterAdd};
use wootz_backend::{Combine, DType};

use crate::fold::Fold;
use crate::recipe::{Builder, Kernel, MAX_THREADS, Ptr, bits_type, chunk_width};

/// Terms, or smaller blocks, in a block.
const BLOCK: usize = 32;

/// A kernel with what `indices.wgsl` needs.
fn indexed(
    name: &'static str,
    source: &'static str,
    indexing: &Indexing,
    width: usize,
    order: Option<Ptr>,
    b: &Builder,
) -> Kernel {
    let kernel = Kernel::new(name, source)
        .with(include_str!("indices.wgsl"))
        .number("W", width)
        .flag("WIDE_INDICES", indexing.dtype == DType::I64)
        .flag("PER_OUTER", indexing.per_outer)
        .flag("PER_INNER", indexing.per_inner)
        .param("len", indexing.lines.len)
        .param("count", indexing.count)
        .param("inner", indexing.lines.inner)
        .input("indices", b.input(1), indexing.dtype, 1);
    match order {
        Some(order) => kernel.flag("SORTED", true).input("order", order, DType::U32, 1),
        None => kernel.flag("SORTED", false),
    }
}

fn dispatch_threads(kernel: Kernel, jobs: usize, b: &mut Builder) {
    b.dispatch(kernel.param("jobs", jobs), jobs.div_ceil(MAX_THREADS));
}

pub(crate) fn gather(op: &Gather, b: &mut Builder) {
    move_indexed(("gather", include_str!("gather.wgsl")), op.size, &op.indexing, None, b);
}

pub(crate) fn scatter(op: &Scatter, b: &mut Builder) {
    let order = (op.indexing.count > 1).then(|| b.input(2));
    move_indexed(("scatter", include_str!("scatter.wgsl")), op.size, &op.indexing, order, b);
}

/// Runs a kernel in which a thread moves one chunk for one index.
fn move_indexed(
    (name, source): (&'static str, &'static str),
    size: usize,
    indexing: &Indexing,
    order: Option<Ptr>,
    b: &mut Builder,
) {
    let Indexing { lines, count, per_inner, .. } = *indexing;
    let (y, x, dtype) = (b.output(), b.input(0), bits_type(size));
    let width = if per_inner { 1 } else { chunk_width(dtype, &[y, x], &[lines.inner]) };
    let kernel = indexed(name, source, indexing, width, order, b)
        .output("y", y, dtype, width)
        .output("status", b.status(), DType::U32, 1)
        .input("x", x, dtype, width);
    dispatch_threads(kernel, lines.outer * count * lines.inner / width, b);
}

pub(crate) fn scatter_add(op: &ScatterAdd, b: &mut Builder) {
    let Indexing { lines, count, per_inner, .. } = op.indexing;
    let (y, x, order) = (b.output(), b.input(0), b.input(2));
    let width = if per_inner { 1 } else { chunk_width(op.dtype, &[y, x], &[lines.inner, 4]) };
    let sorted = |name, source, b: &Builder| indexed(name, source, &op.indexing, width, Some(order), b);

    let index_lines = op.indexing.index_lines();
    let runs = index_lines.outer * (lines.len + 1) * index_lines.inner;
    let starts = b.scratch(DType::U32, runs);
    let kernel = sorted("scatter_runs", include_str!("runs.wgsl"), b)
        .output("starts", starts, DType::U32, 1)
        .output("status", b.status(), DType::U32, 1);
    dispatch_threads(kernel, runs, b);

    let fold = Fold::new(op.dtype, Combine::Sum, false);
    let levels: Vec<_> = std::iter::successors(Some(count / BLOCK), |blocks| Some(blocks / BLOCK))
        .take_while(|blocks| *blocks > 0)
        .collect();
    let per_line: usize = levels.iter().sum();
    let blocks = b.scratch(fold.accumulator(), (lines.outer * per_line).max(1) * lines.inner);
    let summing = |name, source, b: &Builder| {
        fold.declare(sorted(name, source, b))
            .with(include_str!("terms.wgsl"))
            .number("BLOCK", BLOCK)
            .param("blocks_per_line", per_line)
            .input("x", x, op.dtype, width)
    };
    for (level, level_blocks) in levels.iter().enumerate() {
        let kernel = summing("scatter_blocks", include_str!("blocks.wgsl"), b).param("level", level).output(
            "blocks",
            blocks,
            fold.accumulator(),
            width,
        );
        dispatch_threads(kernel, lines.outer * level_blocks * lines.inner / width, b);
    }
    let kernel = summing("scatter_add", include_str!("scatter_add.wgsl"), b)
        .flag("ACCUMULATES", op.accumulate)
        .output("y", y, op.dtype, width)
        .input("starts", starts, DType::U32, 1)
        .input("blocks", blocks, fold.accumulator(), width);
    dispatch_threads(kernel, lines.count() / width, b);
}
