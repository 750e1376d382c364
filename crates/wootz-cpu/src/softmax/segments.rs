//! Softmax over the part of each row that its segment covers. Nothing outside that part is read.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use wootz_backend::DType;
use wootz_backend::task::{Lines, SegmentSoftmax, Softmax};

use super::passes::{Goal, Tile};
use crate::floats::{MAX_LANES, Real};
use crate::operand::{Block, Rows, Sink, Source};
use crate::share::{Crew, Share, carve, coordinates, room};
use crate::simd::{self, Arch};
use crate::{BadData, Buffers};

pub(crate) fn scratch_bytes(op: &SegmentSoftmax) -> usize {
    scratch_on(Crew::available(), op)
}

pub(crate) fn run(op: &SegmentSoftmax, buffers: Buffers<'_>) -> Result<(), BadData> {
    run_on(simd::best(), Crew::available(), op, buffers)
}

pub(super) fn scratch_on(crew: Crew, op: &SegmentSoftmax) -> usize {
    share(crew, op).scratch() * op.dtype.size().max(4)
}

pub(super) fn run_on(
    arch: Arch,
    crew: Crew,
    op: &SegmentSoftmax,
    buffers: Buffers<'_>,
) -> Result<(), BadData> {
    let bounds: &[i32] = cast_slice(buffers.inputs[1 + usize::from(op.grad)].expect("bounds are not floats"));
    let reaches_outside = |(&start, &end): (&i32, &i32)| start < end && (start < 0 || end as usize > op.len);
    if bounds.chunks(2 * op.len).any(|pair| pair.iter().zip(&pair[op.len..]).any(reaches_outside)) {
        return Err(BadData);
    }
    match op.dtype {
        DType::F64 => rows::<f64>(arch, crew, op, bounds, buffers),
        _ => rows::<f32>(arch, crew, op, bounds, buffers),
    }
    Ok(())
}

/// A task is a row. A thread has room for one of each input and of the output.
fn share(crew: Crew, op: &SegmentSoftmax) -> Share {
    let rows = op.batch * op.heads * op.len;
    crew.share(rows, rows * (100 + op.len / 2), room([op.len; 3]))
}

/// The columns that a row covers.
fn covered(op: &SegmentSoftmax, bounds: &[i32], item: usize, row: usize) -> Range<usize> {
    let (start, end) = (bounds[2 * item * op.len + row], bounds[(2 * item + 1) * op.len + row]);
    let end = if op.causal { end.min(row as i32 + 1) } else { end };
    if start < end { start as usize..end as usize } else { 0..0 }
}

fn rows<T: Real>(arch: Arch, crew: Crew, op: &SegmentSoftmax, bounds: &[i32], buffers: Buffers<'_>) {
    let SegmentSoftmax { dtype, len, grad, .. } = *op;
    let inputs =
        [0, usize::from(grad)].map(|i| buffers.inputs[i].map(|bytes| Source::<T>::new(dtype, bytes)));
    let (out, plain) = (
        Sink::new(dtype, buffers.out),
        Softmax { dtype, lines: Lines { outer: 1, len, inner: 1 }, log: false, grad },
    );
    share(crew, op).run(cast_slice_mut(buffers.scratch), &|scratch, tasks| {
        let ([first, second, unrounded], peaks) = (carve(scratch, [len; 3]), &mut [T::ZERO; MAX_LANES]);
        for task in tasks {
            let [item, _, row] = coordinates(task, [op.batch, op.heads, len]);
            let (columns, origin) = (covered(op, bounds, item, row), task * len);
            let part = origin + columns.start..origin + columns.end;
            // SAFETY: a row of the output belongs to one task, and is copied before it is written.
            let (x, y, mut run) = unsafe {
                let x = read(arch, inputs[0], &out, part.clone(), first);
                let y = if grad { read(arch, inputs[1], &out, part, second) } else { x };
                (x, y, out.run(arch, origin..origin + len, unrounded))
            };
            let results = run.elements();
            results[..columns.start].fill(T::ZERO);
            results[columns.end..].fill(T::ZERO);
            if !columns.is_empty() {
                let out = Block::new(&mut results[columns.start..], [1, columns.len()], len);
                Tile { x, y, out, joined: 1, peaks, totals: &mut [T::ZERO], partial: &mut [] }.run(
                    arch,
                    &plain,
                    true,
                    Goal::Whole,
                );
            }
        }
    });
}

/// A part of an input, which is `out` if there is no `source`.
///
/// # Safety
/// Nothing else is using that part of `out`.
unsafe fn read<'a, T: Real>(
    arch: Arch,
    source: Option<Source<'a, T>>,
    out: &Sink<'_, T>,
    part: Range<usize>,
    spare: &'a mut [T],
) -> Rows<'a, T> {
    if let Some(source) = source {
        return Rows { data: source.view(arch, part, spare), stride: 0 };
    }
    // SAFETY: passed on to the caller.
    unsafe { out.read(arch, part.start, &mut spare[..part.len()]) };
    Rows { data: spare, stride: 0 }
}
