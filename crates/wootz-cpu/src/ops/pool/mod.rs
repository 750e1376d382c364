//! Max and mean pooling, and their gradients.
//!
//! Usually the planes are [`interleaved`], one to a lane. When there are too few for that, or their rows are too long,
//! tiles are [`staged`] (see [`crate::primitives::window`]) and a vector holds neighbouring windows. Windows that are very
//! large, as in global pooling, are taken [`singly`], with vectors along their rows. The gradient of the usual max pools,
//! which is bound by its arithmetic, has a shorter way: [`halving`].
//!
//! For most gradients a task owns a band of dx's rows, and adds to it the share of every window that touches the
//! band, in order. So there are no atomics, and the sums do not depend on how the work was cut.

mod halving;
mod interleaved;
mod singly;
mod staged;
#[cfg(test)]
mod tests;

use bytemuck::cast_slice_mut;
use wootz_backend::DType;
use wootz_backend::task::{Pool, PoolKind};

use self::halving::Halving;
use self::interleaved::Interleaved;
use self::singly::Singly;
use self::staged::Staged;
use crate::kernel::{BadData, Buffers, Disjoint, Kernel, Sink, Source};
use crate::simd::{Arch, MAX_LANES, Real};
use crate::threads::{Cut, Schedule, Threads};

/// The most taps in a window that is staged, or added up in one chain.
const MOST_TAPS: usize = 1024;
/// The elements that a band of dx aims for.
const BAND: usize = 32 << 10;

pub(crate) fn plan(arch: Arch, threads: Threads, op: &Pool) -> Box<dyn Kernel> {
    let lanes = if op.dtype == DType::F64 { arch.lanes::<f64>() } else { arch.lanes::<f32>() };
    Box::new(PoolKernel { op: *op, method: Method::new(arch, threads, lanes, op) })
}

struct PoolKernel {
    op: Pool,
    method: Method,
}

impl Kernel for PoolKernel {
    fn scratch_bytes(&self) -> usize {
        self.method.schedule().scratch() * self.op.dtype.size().max(4)
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        match self.op.dtype {
            DType::F64 => pool::<f64>(self, buffers),
            _ => pool::<f32>(self, buffers),
        }
        Ok(())
    }
}

/// What a method works on.
struct Operands<'a, T> {
    /// x, or for a gradient dy.
    first: Source<'a, T>,
    /// x, if the operation has it.
    last: Source<'a, T>,
    out: Sink<'a, T>,
}

fn pool<T: Real>(PoolKernel { op, method }: &PoolKernel, buffers: Buffers<'_>) {
    let (input, [out]) =
        (|index: usize| Source::new(op.dtype, buffers.inputs[index].bytes()), buffers.outputs.slices());
    let (first, last) = (input(0), input(usize::from(op.grad && op.kind == PoolKind::Max)));
    let out = Sink::<T>::new(op.dtype, Disjoint::new(out));
    method.schedule().run(cast_slice_mut(buffers.scratch), &|scratch, tasks| {
        // SAFETY: in every method, a task has a tile or a band of the output to itself.
        let operands = &mut Operands { first, last, out: unsafe { out.share() } };
        match method {
            Method::Halving(plan) => plan.run(operands, tasks, scratch),
            Method::Interleaved(plan) => plan.run(operands, tasks, scratch),
            Method::Staged(plan) => plan.run(operands, tasks, scratch),
            Method::Singly(plan) => plan.run(operands, tasks, scratch),
        }
    });
}

enum Method {
    Halving(Halving),
    Interleaved(Interleaved),
    Staged(Box<Staged>),
    Singly(Singly),
}

impl Method {
    fn new(arch: Arch, threads: Threads, lanes: usize, op: &Pool) -> Self {
        if let Some(plan) = Halving::new(arch, threads, lanes, op) {
            return Self::Halving(plan);
        }
        let long_rows =
            op.columns.dilation == 1 && op.columns.kernel >= 2 * MAX_LANES && op.kind != PoolKind::Max;
        match Interleaved::new(arch, threads, lanes, op) {
            Some(plan) if !long_rows && (op.kind == PoolKind::Max || op.taps() <= MOST_TAPS) => {
                Self::Interleaved(plan)
            }
            _ if is_staged(op) => Self::Staged(Box::new(Staged::new(arch, threads, op))),
            _ => Self::Singly(Singly::new(arch, threads, op)),
        }
    }

    fn schedule(&self) -> Schedule {
        match self {
            Self::Halving(plan) => plan.schedule,
            Self::Interleaved(plan) => plan.schedule,
            Self::Staged(plan) => plan.schedule,
            Self::Singly(plan) => plan.schedule,
        }
    }
}

fn is_staged(op: &Pool) -> bool {
    let Pool { rows, columns, .. } = op;
    let far_apart =
        columns.dilation == 1 && columns.kernel >= 5 && (columns.stride >= 5 || columns.output <= 2);
    // The place of a maximum in its window is kept in the bits of an `f32`.
    let indexable =
        rows.kernel * rows.dilation <= (1 << 30) / (columns.input + columns.before + columns.after);
    op.taps() <= MOST_TAPS && !far_apart && indexable
}

/// A rough count of the cycles that any method takes.
fn cycles(op: &Pool) -> usize {
    let Pool { planes, rows, columns, .. } = *op;
    let taps = rows.kernel.min(rows.input) * columns.kernel.min(columns.input);
    let each = (rows.output * columns.output).saturating_mul(taps + if op.grad { 32 } else { 4 }) / 8;
    (each + rows.input * (4 + columns.input / 4)).saturating_mul(planes)
}

/// How dx's rows are cut into bands: small enough for the cache and the threads, but tall beside a window.
fn bands(threads: Threads, op: &Pool) -> Cut {
    let Pool { planes, rows, columns, .. } = *op;
    let overlap = rows.overlap();
    let shared = rows.input.div_ceil(threads.useful(cycles(op)).div_ceil(planes));
    let least = if rows.output == 1 { rows.input } else { 4 * overlap.max(rows.stride) };
    Cut::at_most(rows.input, (BAND / columns.input).min(shared).max(least), 1)
}
