//! Products that go to cuBLAS in pieces, or from copies of their factors.

use wootz_backend::DType;
use wootz_backend::task::{CopyAxis, Matmul, Matrix, OuterBatch};
use wootz_queue::Fault;

use super::{Results, accumulator, multiply, staging, strides};
use crate::copy;
use crate::runtime::{Builder, Ptr, Span};

/// Scratch memory for parts of sums that are made side by side.
const PART_BYTES: usize = 64 << 20;
/// Bytes of factors that can be copied in about the time that a further call of the library takes. A guess.
const CALL_BYTES: usize = 2 << 20;

/// Terms in a part of a long sum, which the library may add one after another. Of equal terms, 4,096 lose 4e-5.
/// Tensor cores take many at each step.
fn part_terms(input: DType) -> usize {
    if matches!(input, DType::F16 | DType::BF16 | DType::I8) { 1 << 13 } else { 1 << 12 }
}

/// Whether adding up this many terms one after another could lose much more than rounding the result does.
pub(crate) fn is_long_sum(input: DType, output: DType, terms: usize) -> bool {
    match output {
        DType::F64 => false,
        DType::F16 | DType::BF16 | DType::C32 => terms > 32 * part_terms(input),
        _ => terms > 2 * part_terms(input),
    }
}

pub(super) fn has_long_sums(op: &Matmul) -> bool {
    is_long_sum(op.input, op.output, op.k)
}

/// Cuts the sums into parts. As many as fit are one batch, and further batches are added to those.
pub(super) fn in_parts(
    op: &Matmul,
    b: &mut Builder,
    results: Results<'_>,
    factors: [Ptr; 2],
) -> Result<(), Fault> {
    let (dtype, whole_parts) = (accumulator(op.input), op.k / part_terms(op.input));
    let fitting = PART_BYTES / (results.count() * dtype.size());
    let side_by_side = if op.batch < whole_parts { fitting.clamp(1, whole_parts) } else { 1 };
    // The library has one batch axis, for either the parts or the matrices.
    let (calls, matrices) = if side_by_side > 1 { (op.batch, 1) } else { (1, op.batch) };
    let sums = Results::scratch(b, dtype, [op.batch * side_by_side, op.m, op.n]);
    let along = [strides(&op.a).1, strides(&op.b).0];
    for matrix in 0..calls {
        let mut done = 0;
        while done < op.k {
            let k = part_terms(op.input).min(op.k - done);
            let parts = ((op.k - done) / k).min(side_by_side);
            let mut part = Matmul { output: dtype, batch: matrices * parts, k, ..*op };
            let mut starts = factors;
            for (side, factor) in [&mut part.a, &mut part.b].into_iter().enumerate() {
                let first = matrix * factor.batch_stride + done * along[side];
                starts[side] = factors[side].add(first * op.input.size());
                if side_by_side > 1 {
                    factor.batch_stride = k * along[side];
                }
            }
            let into = sums.matrices(matrix * side_by_side, part.batch).adding(done > 0);
            multiply(&part, b, into, starts)?;
            done += parts * k;
        }
    }
    staging::sum_parts(b, results, sums.start, dtype, side_by_side);
    Ok(())
}

/// Multiplies along two batch axes: with a call for each position on the outer one, or if those would be many
/// and small, from copies in which the axes merge.
pub(super) fn over_outer(
    op: &Matmul,
    outer: OuterBatch,
    b: &mut Builder,
    results: Results<'_>,
    mut factors: [Ptr; 2],
) -> Result<(), Fault> {
    let (size, mut inner) = (op.input.size(), Matmul { outer: None, ..*op });
    let scattered = (0..2).filter(|&side| outer.strides[side] != op.batch * [op.a, op.b][side].batch_stride);
    let lines: usize = scattered.clone().map(|side| [op.m, op.n][side]).sum();
    if outer.count > 2 && op.batch * lines * op.k * size < CALL_BYTES {
        for side in scattered {
            let [lines, line] = stored_shape(op, side);
            let steps = [op.batch * lines * line, lines * line, line];
            factors[side] = repack(op, side, steps, factors[side], b).start;
            let factor = if side == 0 { &mut inner.a } else { &mut inner.b };
            *factor = Matrix { leading: line, batch_stride: lines * line, ..*factor };
        }
        return multiply(&Matmul { batch: outer.count * op.batch, ..inner }, b, results, factors);
    }
    results.unfused(b, |b, results| {
        (0..outer.count).try_for_each(|index| {
            let starts = [0, 1].map(|side| factors[side].add(index * outer.strides[side] * size));
            let inner = Matmul { output: results.dtype, ..inner };
            multiply(&inner, b, results.matrices(index * op.batch, op.batch), starts)
        })
    })
}

/// Copies factor `side` to an aligned start and updates `op`. Its gaps shrink, but each row lies as far from a
/// boundary as it would in place, so the library adds in the order that it has for an aligned factor.
pub(super) fn realign(op: &mut Matmul, side: usize, start: Ptr, b: &mut Builder) -> Span {
    let ([lines, line], unit) = (stored_shape(op, side), 16 / op.input.size());
    let [outer, between, leading] = steps_of(op, side);
    let like =
        |step: usize, least: usize| if step == 0 { 0 } else { least + step.wrapping_sub(least) % unit };
    let leading = like(leading, line);
    let between = like(between, lines * leading);
    let outer = like(outer, (op.batch * between).max(lines * leading));
    let copy = repack(op, side, [outer, between, leading], start, b);
    let factor = if side == 0 { &mut op.a } else { &mut op.b };
    *factor = Matrix { leading, batch_stride: between, ..*factor };
    op.outer.iter_mut().for_each(|axis| axis.strides[side] = outer);
    copy
}

/// A factor's stored rows, and the length of one.
fn stored_shape(op: &Matmul, side: usize) -> [usize; 2] {
    let (factor, rows, columns) = [(op.a, op.m, op.k), (op.b, op.k, op.n)][side];
    if factor.transposed { [columns, rows] } else { [rows, columns] }
}

/// A factor's strides along the two batch axes, and between its stored rows.
fn steps_of(op: &Matmul, side: usize) -> [usize; 3] {
    let factor = [op.a, op.b][side];
    [op.outer.map_or(0, |outer| outer.strides[side]), factor.batch_stride, factor.leading]
}

/// Copies a factor into scratch memory, where it has these `steps`.
fn repack(op: &Matmul, side: usize, steps: [usize; 3], start: Ptr, b: &mut Builder) -> Span {
    let ([lines, line], size) = (stored_shape(op, side), op.input.size());
    let extents = [op.outer.map_or(1, |outer| outer.count), op.batch, lines];
    let axis =
        |axis: usize| CopyAxis { extent: extents[axis], dst: steps[axis], src: steps_of(op, side)[axis] };
    let mut axes = Vec::from_iter((0..3).map(axis).filter(|axis| axis.extent > 1 && axis.dst > 0));
    axes.push(CopyAxis { extent: line, dst: 1, src: 1 });
    let bytes = size * (1 + axes.iter().map(|axis| (axis.extent - 1) * axis.dst).sum::<usize>());
    let copy = Span { start: b.scratch(bytes), bytes };
    copy::plan_between(size, &axes, copy.start, start, b);
    copy
}
