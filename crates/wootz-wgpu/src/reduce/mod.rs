//! Reductions.
//!
//! When the reduced axis is innermost, a team of 1 to 256 threads folds each result with 16-byte loads. Otherwise
//! threads lie across the columns and walk down them. Where that would leave the GPU idle, or a thread with a long
//! serial sum, each result is cut into parts, and the same kernels then reduce the partial results.

use wootz_backend::task::{Axis, Reduce, Walk};

use crate::fold::Fold;
use crate::lines::{Chunking, split, threads_across};
use crate::recipe::{Access, Builder, Kernel, MAX_THREADS, Ptr, chunk_width, team_for};

/// Loads that a thread has in flight; more if they are of single elements.
const LOADS: usize = 4;

/// The names that the axes of each walk are passed under, innermost first. The outermost extent is not needed.
const KEPT: [&str; 5] = ["kept_stride0", "kept_extent0", "kept_stride1", "kept_extent1", "kept_stride2"];
const FOLDED: [&str; 5] =
    ["folded_stride0", "folded_extent0", "folded_stride1", "folded_extent1", "folded_stride2"];

pub(crate) fn plan(op: &Reduce, b: &mut Builder) {
    reduce(op, b.output(), b.input(0), b);
}

/// Reduces `x` into `y`.
pub(crate) fn reduce(op: &Reduce, y: Ptr, x: Ptr, b: &mut Builder) {
    reduce_with(op, Fold::new(op.dtype, op.combine, op.has_init), y, x, b);
}

fn reduce_with(op: &Reduce, fold: Fold, output: Ptr, x: Ptr, b: &mut Builder) {
    let (kept, lines) = (op.kept.count(), op.folded.count());
    let [dtype, _] = fold.types();
    // `steps` loads make up one result. `abreast` threads share them, and a workgroup takes `per_group` of the `jobs`.
    let (kernel, access, loads, steps, abreast, jobs) = if op.inner == 1 {
        let line = Chunking::for_fold(fold, &[x], kept * lines, op.len);
        let (steps, most_loads) = (lines * line.chunks, if line.width == 1 { 4 * LOADS } else { LOADS });
        let team = team_for(steps.div_ceil(most_loads));
        let loads = most_loads.min(steps.div_ceil(team));
        let kernel = line
            .declare(Kernel::new("reduce_rows", include_str!("rows.wgsl")))
            .team(team)
            .param("chunks", line.chunks);
        (kernel, line.access(dtype, x), loads, steps, team, kept)
    } else {
        let width = chunk_width(dtype, &[], &[op.inner]);
        let (columns, steps) = (op.inner / width, lines * op.len);
        let across = threads_across(columns, steps, 4 * LOADS);
        let kernel = Kernel::new("reduce_columns", include_str!("columns.wgsl"))
            .number("W", width)
            .number("ACROSS", across)
            .param("len", op.len)
            .param("columns", columns);
        let loads = if width == 1 { 2 * LOADS } else { LOADS };
        (kernel, Access::best(width, dtype, x, &[]), loads, steps, MAX_THREADS / across, kept * columns)
    };
    let groups = jobs.div_ceil(MAX_THREADS / abreast);
    let (parts, span) = split(steps, abreast * loads, groups);

    let (y, first) = match parts {
        1 => (output, fold),
        _ => (b.scratch(fold.accumulator(), kept * parts * op.inner), fold.unseeded().into_partials()),
    };
    let kernel = first.declare(kernel.with(include_str!("walk.wgsl")));
    let kernel = declare_walk(kernel.number("KEPT_RANK", op.kept.0.len()), &op.kept, KEPT);
    let kernel = declare_walk(kernel.number("FOLDED_RANK", op.folded.0.len()), &op.folded, FOLDED)
        .number("LOADS", loads)
        .param("jobs", jobs)
        .param("steps", steps)
        .param("parts", parts)
        .param("span", span)
        .output("y", y, first.types()[1], 1)
        .input("x", x, dtype, access);
    b.dispatch(kernel, groups * parts);

    if parts > 1 {
        let kept = Walk([Axis { extent: kept, stride: parts * op.inner }].into_iter().collect());
        let rest = Reduce { kept, folded: Walk::default(), len: parts, ..*op };
        reduce_with(&rest, fold.of_partials(), output, y, b);
    }
}

fn declare_walk(kernel: Kernel, walk: &Walk, names: [&'static str; 5]) -> Kernel {
    let values = walk.0.iter().rev().flat_map(|axis| [axis.stride, axis.extent]).chain(std::iter::repeat(1));
    names.into_iter().zip(values).fold(kernel, |kernel, (name, value)| kernel.param(name, value))
}
