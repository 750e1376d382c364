//! Softmax, log-softmax and their gradients.
//!
//! Each needs a summary of its line (the maximum and a sum, or just a sum) and then a result for each element. A line
//! that fits the registers of a workgroup is read once: by a team if it is packed, by a column of threads if it is
//! strided. A longer one is cut into parts of that size, which are summarised, merged, and read again for the results.

use wootz_backend::DType;
use wootz_backend::task::{Lines, SegmentSoftmax, Softmax};

use crate::lines::{Chunking, threads_across};
use crate::recipe::{Access, Builder, Kernel, MAX_THREADS, chunk_width, team_for};

/// Chunks that a thread holds when there is a choice.
const LOADS: usize = 4;
/// The most elements of a line's inputs that a thread holds.
const MAX_HELD: usize = 64;

pub(crate) fn plan(op: &Softmax, b: &mut Builder) {
    let Lines { outer, len, inner } = op.lines;
    let (y, first, second) = (b.output(), b.input(0), b.input(usize::from(op.grad)));
    let inputs = 1 + usize::from(op.grad);
    // A line is `steps` loads long, and `abreast` threads share it. There are `jobs` lines, or chunks of neighbouring ones.
    let (kernel, width, [y_access, a_access, b_access], steps, abreast, jobs) = if inner == 1 {
        let line = Chunking::by_shape(op.dtype, outer, len);
        let team = team_for(line.chunks.div_ceil(LOADS.max(16 / line.width)));
        (
            line.declare(Kernel::new("softmax_rows", include_str!("rows.wgsl"))).team(team),
            line.width,
            [y, first, second].map(|ptr| line.access(op.dtype, ptr)),
            line.chunks,
            team,
            outer,
        )
    } else {
        let width = chunk_width(op.dtype, &[], &[inner, 4]);
        let across = threads_across(inner / width, len, 2 * LOADS);
        let kernel = Kernel::new("softmax_columns", include_str!("columns.wgsl"))
            .number("W", width)
            .number("ACROSS", across)
            .param("len", len)
            .param("columns", inner / width);
        let access = [y, first, second].map(|ptr| Access::best(width, op.dtype, ptr, &[]));
        (kernel, width, access, len, MAX_THREADS / across, outer * inner / width)
    };
    let needed = steps.div_ceil(abreast);
    let most = (MAX_HELD / (width * inputs)).min(32);
    let loads = if needed <= most { needed } else { (16 / width).max(LOADS).min(most) };
    let parts = needed.div_ceil(loads);
    let groups = jobs.div_ceil(MAX_THREADS / abreast) * parts;

    let kernel =
        declare(kernel, op.log, op.grad).number("LOADS", loads).param("jobs", jobs).param("parts", parts);
    let stage = |summarises: bool, applies: bool| {
        let mut kernel = kernel.clone().flag("SUMMARISES", summarises).flag("APPLIES", applies);
        if applies {
            kernel = kernel.output("y", y, op.dtype, y_access);
        }
        kernel = kernel.input("a", first, op.dtype, a_access);
        if op.grad { kernel.input("b", second, op.dtype, b_access) } else { kernel }
    };
    if parts == 1 {
        return b.dispatch(stage(true, true), groups);
    }

    // A summary is two floats, stored as one 64-bit element.
    let lines = outer * inner;
    let (partial, merged) = (b.scratch(DType::U64, lines * parts), b.scratch(DType::U64, lines));
    b.dispatch(stage(true, false).output("summaries", partial, DType::U64, 1), groups);
    let team = team_for(parts.div_ceil(LOADS));
    let merge = declare(Kernel::new("softmax_merge", include_str!("merge.wgsl")), op.log, op.grad)
        .team(team)
        .param("lines", lines)
        .param("parts", parts)
        .output("merged", merged, DType::U64, 1)
        .input("partial", partial, DType::U64, 1);
    b.dispatch(merge, lines.div_ceil(MAX_THREADS / team));
    b.dispatch(stage(false, true).input("summaries", merged, DType::U64, 1), groups);
}

/// A team takes a row of scores. It reads only the row's segment, which stays in the cache between its passes.
pub(crate) fn segments(op: &SegmentSoftmax, b: &mut Builder) {
    let (y, first, second) = (b.output(), b.input(0), b.input(usize::from(op.grad)));
    let rows = op.batch * op.heads * op.len;
    let line = Chunking::by_shape(op.dtype, rows, op.len);
    let team = team_for(line.chunks.div_ceil(2 * LOADS));
    let mut kernel =
        declare(line.declare(Kernel::new("segment_softmax", include_str!("segments.wgsl"))), false, op.grad)
            .team(team)
            .flag("CAUSAL", op.causal)
            .param("rows", rows)
            .param("heads", op.heads)
            .output("y", y, op.dtype, line.access(op.dtype, y))
            .output("status", b.status(), DType::U32, 1)
            .input("a", first, op.dtype, line.access(op.dtype, first))
            .input("bounds", b.input(1 + usize::from(op.grad)), DType::I32, 1);
    if op.grad {
        kernel = kernel.input("b", second, op.dtype, line.access(op.dtype, second));
    }
    b.dispatch(kernel, rows.div_ceil(MAX_THREADS / team));
}

fn declare(kernel: Kernel, log: bool, grad: bool) -> Kernel {
    kernel.with(include_str!("formulas.wgsl")).alias("Value", "f32").flag("LOG", log).flag("GRAD", grad)
}
