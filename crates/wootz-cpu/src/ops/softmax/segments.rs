//! Softmax over the part of each row that its segment covers. Nothing outside that part is read.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use wootz_backend::DType;
use wootz_backend::task::{Lines, SegmentSoftmax, Softmax};

use super::passes::{Goal, Tile};
use crate::kernel::{BadData, Buffers, Disjoint, Kernel, MatMut, MatRef, Sink, Source};
use crate::simd::{Arch, MAX_LANES, Real};
use crate::threads::{Schedule, Threads, carve, coordinates, room};

pub(crate) fn plan(arch: Arch, threads: Threads, op: &SegmentSoftmax) -> Box<dyn Kernel> {
    let rows = op.batch * op.heads * op.len;
    let schedule = threads.schedule(rows, rows * (100 + op.len / 2), room([op.len; 3]));
    Box::new(SegmentKernel { arch, op: *op, schedule })
}

struct SegmentKernel {
    arch: Arch,
    op: SegmentSoftmax,
    /// A task is a row. A thread has room for one of each input and of the output.
    schedule: Schedule,
}

impl Kernel for SegmentKernel {
    fn scratch_bytes(&self) -> usize {
        self.schedule.scratch() * self.op.dtype.size().max(4)
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        let op = &self.op;
        let bounds: &[i32] = cast_slice(buffers.inputs[1 + usize::from(op.grad)].bytes());
        let reaches_outside =
            |(&start, &end): (&i32, &i32)| start < end && (start < 0 || end as usize > op.len);
        if bounds.chunks(2 * op.len).any(|pair| pair.iter().zip(&pair[op.len..]).any(reaches_outside)) {
            return Err(BadData);
        }
        match op.dtype {
            DType::F64 => rows::<f64>(self, bounds, buffers),
            _ => rows::<f32>(self, bounds, buffers),
        }
        Ok(())
    }
}

/// The columns that a row covers.
fn covered(op: &SegmentSoftmax, bounds: &[i32], item: usize, row: usize) -> Range<usize> {
    let (start, end) = (bounds[2 * item * op.len + row], bounds[(2 * item + 1) * op.len + row]);
    let end = if op.causal { end.min(row as i32 + 1) } else { end };
    if start < end { start as usize..end as usize } else { 0..0 }
}

fn rows<T: Real>(
    &SegmentKernel { arch, ref op, schedule }: &SegmentKernel,
    bounds: &[i32],
    buffers: Buffers<'_>,
) {
    let (SegmentSoftmax { dtype, len, grad, .. }, [out]) = (*op, buffers.outputs.slices());
    let inputs =
        [0, usize::from(grad)].map(|i| buffers.inputs[i].apart().map(|bytes| Source::<T>::new(dtype, bytes)));
    let out = Sink::new(dtype, Disjoint::new(out));
    let plain = Softmax { dtype, lines: Lines { outer: 1, len, inner: 1 }, log: false, grad };
    schedule.run(cast_slice_mut(buffers.scratch), &|scratch, tasks| {
        // SAFETY: a row of the output belongs to one task.
        let mut out = unsafe { out.share() };
        let ([first, second, unrounded], peaks) = (carve(scratch, [len; 3]), &mut [T::ZERO; MAX_LANES]);
        for task in tasks {
            let [item, _, row] = coordinates(task, [op.batch, op.heads, len]);
            let (columns, origin) = (covered(op, bounds, item, row), task * len);
            let part = origin + columns.start..origin + columns.end;
            let x = read(arch, inputs[0], &mut out, part.clone(), first);
            let y = if grad { read(arch, inputs[1], &mut out, part, second) } else { x };
            let mut run = out.run(arch, origin..origin + len, unrounded);
            let results = run.elements();
            results[..columns.start].fill(T::ZERO);
            results[columns.end..].fill(T::ZERO);
            if !columns.is_empty() {
                let out = MatMut::new(&mut results[columns.start..], [1, columns.len()], len);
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
fn read<'a, T: Real>(
    arch: Arch,
    source: Option<Source<'a, T>>,
    out: &mut Sink<'_, T>,
    part: Range<usize>,
    spare: &'a mut [T],
) -> MatRef<'a, T> {
    if let Some(source) = source {
        return MatRef { data: source.view(arch, part, spare), stride: 0 };
    }
    out.read(arch, part.start, &mut spare[..part.len()]);
    MatRef { data: spare, stride: 0 }
}
