//! Reductions.
//!
//! When the reduced axis is innermost, a team of 1 to 256 threads folds each result with 16-byte loads. Otherwise
//! threads lie across the columns and walk down them. Where that would leave the GPU idle, or a thread with a long
//! serial sum, each result is cut into parts, and the same kernels then reduce the partial results.

use wootz_backend::DType;
use wootz_backend::task::{Axis, Reduce, Walk};

use crate::fold::{Chunking, Fold, threads_across};
use crate::recipe::{BUSY_GROUPS, Builder, Kernel, MAX_THREADS, Ptr, chunk_width, team_for};

/// Loads that a thread has in flight.
const LOADS: usize = 4;
/// The most rounds of loads that one thread folds, which keeps rounding errors small.
const MAX_ROUNDS: usize = 64;

/// The names that the axes of each walk are passed under, innermost first. The outermost extent is not needed.
const KEPT: [&str; 5] = ["kept_stride0", "kept_extent0", "kept_stride1", "kept_extent1", "kept_stride2"];
const FOLDED: [&str; 5] =
    ["folded_stride0", "folded_extent0", "folded_stride1", "folded_extent1", "folded_stride2"];

pub(crate) fn plan(op: &Reduce, b: &mut Builder) {
    reduce(op, Fold::new(op.dtype, op.combine, op.init.is_some()), b.input(0), (b.output(), op.dtype), b);
}

fn reduce(op: &Reduce, fold: Fold, x: Ptr, output: (Ptr, DType), b: &mut Builder) {
    let (kept, lines) = (op.kept.count(), op.folded.count());
    // `steps` loads make up one result. `abreast` threads share them, and a workgroup takes `per_group` of the `jobs`.
    let (kernel, width, steps, abreast, jobs) = if op.inner == 1 {
        let line = Chunking::new(op.dtype, &[x], op.len);
        let steps = lines * line.chunks;
        let team = team_for(steps.div_ceil(LOADS));
        let kernel = line
            .declare(Kernel::new("reduce_rows", include_str!("rows.wgsl")))
            .team(team)
            .param("chunks", line.chunks);
        (kernel, line.width, steps, team, kept)
    } else {
        let width = chunk_width(op.dtype, &[x], &[op.inner]);
        let (columns, steps) = (op.inner / width, lines * op.len);
        let across = threads_across(columns, steps, 4 * LOADS);
        let kernel = Kernel::new("reduce_columns", include_str!("columns.wgsl"))
            .number("W", width)
            .number("ACROSS", across)
            .param("len", op.len)
            .param("columns", columns);
        (kernel, width, steps, MAX_THREADS / across, kept * columns)
    };
    let groups = jobs.div_ceil(MAX_THREADS / abreast);
    let (parts, span) = split(steps, abreast * LOADS, groups);

    let (y, y_type) =
        if parts > 1 { (b.scratch(fold.wide, kept * parts * op.inner), fold.wide) } else { output };
    let kernel =
        if parts > 1 { fold.unseeded() } else { fold }.declare(kernel.with(include_str!("walk.wgsl")));
    let kernel = declare_walk(kernel.number("KEPT_RANK", op.kept.0.len()), &op.kept, KEPT);
    let kernel = declare_walk(kernel.number("FOLDED_RANK", op.folded.0.len()), &op.folded, FOLDED)
        .number("LOADS", LOADS)
        .param("jobs", jobs)
        .param("steps", steps)
        .param("parts", parts)
        .param("span", span)
        .output("y", y, y_type, 1)
        .input("x", x, op.dtype, width);
    b.dispatch(kernel, groups * parts);

    if parts > 1 {
        let kept = Walk([Axis { extent: kept, stride: parts * op.inner }].into_iter().collect());
        reduce(
            &Reduce { dtype: fold.wide, kept, folded: Walk::default(), len: parts, ..*op },
            fold,
            y,
            output,
            b,
        );
    }
}

/// Cuts `steps`, which go `round` at a time, into parts, given that one part of every result makes `groups` workgroups.
/// Returns how many parts there are, and the steps in each.
pub(crate) fn split(steps: usize, round: usize, groups: usize) -> (usize, usize) {
    let rounds = steps.div_ceil(round);
    // A second dispatch costs about as much as a few rounds.
    let wanted = if rounds <= 4 { 1 } else { (4 * BUSY_GROUPS).div_ceil(groups) };
    let span = rounds.div_ceil(wanted).clamp(2, MAX_ROUNDS) * round;
    (steps.div_ceil(span), span)
}

fn declare_walk(kernel: Kernel, walk: &Walk, names: [&'static str; 5]) -> Kernel {
    let values = walk.0.iter().rev().flat_map(|axis| [axis.stride, axis.extent]).chain(std::iter::repeat(1));
    names.into_iter().zip(values).fold(kernel, |kernel, (name, value)| kernel.param(name, value))
}
