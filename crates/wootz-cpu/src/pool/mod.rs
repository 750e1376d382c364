//! Max and mean pooling, and their gradients.
//!
//! Usually the planes are [`woven`], one to a lane. When there are too few for that, or their rows are too long,
//! tiles are [`staged`] (see [`crate::window`]) and a vector holds neighbouring windows. Windows that are very
//! large, as in global pooling, are taken [`singly`], with vectors along their rows. The gradient of the usual max pools,
//! which is bound by its arithmetic, has a shorter way: [`halving`].
//!
//! For most gradients a task owns a band of dx's rows, and adds to it the share of every window that touches the
//! band, in order. So there are no atomics, and the sums do not depend on how the work was cut.

mod halving;
mod singly;
mod staged;
#[cfg(test)]
mod tests;
mod woven;

use std::ops::Range;

use bytemuck::cast_slice_mut;
use wootz_backend::DType;
use wootz_backend::task::{Pool, PoolKind, Slide};

use self::halving::Halving;
use self::singly::Singly;
use self::staged::Staged;
use self::woven::Woven;
use crate::Buffers;
use crate::floats::{MAX_LANES, Real};
use crate::operand::{Sink, Source};
use crate::share::{Crew, Cut};
use crate::simd::{self, Arch};

/// The most taps in a window that is staged.
const MOST_TAPS: usize = 1024;
/// The elements that a band of dx aims for.
const BAND: usize = 32 << 10;

pub(crate) fn scratch_bytes(op: &Pool) -> usize {
    scratch_on(simd::best(), Crew::available(), op)
}

pub(crate) fn run(op: &Pool, buffers: Buffers<'_>) {
    run_on(simd::best(), Crew::available(), op, buffers);
}

fn scratch_on(arch: Arch, crew: Crew, op: &Pool) -> usize {
    match op.dtype {
        DType::F64 => 8 * Method::new::<f64>(arch, crew, op).scratch(),
        _ => 4 * Method::new::<f32>(arch, crew, op).scratch(),
    }
}

fn run_on(arch: Arch, crew: Crew, op: &Pool, buffers: Buffers<'_>) {
    match op.dtype {
        DType::F64 => pool::<f64>(arch, crew, op, buffers),
        _ => pool::<f32>(arch, crew, op, buffers),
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

fn pool<T: Real>(arch: Arch, crew: Crew, op: &Pool, buffers: Buffers<'_>) {
    let input =
        |index: usize| Source::new(op.dtype, buffers.inputs[index].expect("the output overlaps no input"));
    let (first, last) = (input(0), input(usize::from(op.grad && op.kind == PoolKind::Max)));
    let operands = Operands::<T> { first, last, out: Sink::new(op.dtype, buffers.out) };
    let scratch = cast_slice_mut(buffers.scratch);
    match Method::new::<T>(arch, crew, op) {
        Method::Halving(plan) => plan.run(&operands, scratch),
        Method::Woven(plan) => plan.run(&operands, scratch),
        Method::Staged(plan) => plan.run(&operands, scratch),
        Method::Singly(plan) => plan.run(&operands, scratch),
    }
}

enum Method {
    Halving(Halving),
    Woven(Woven),
    Staged(Box<Staged>),
    Singly(Singly),
}

impl Method {
    fn new<T: Real>(arch: Arch, crew: Crew, op: &Pool) -> Self {
        if let Some(plan) = Halving::new::<T>(arch, crew, op) {
            return Self::Halving(plan);
        }
        let long_rows =
            op.columns.dilation == 1 && op.columns.kernel >= 2 * MAX_LANES && op.kind != PoolKind::Max;
        match Woven::new::<T>(arch, crew, op) {
            Some(plan) if !long_rows => Self::Woven(plan),
            _ if is_staged(op) => Self::Staged(Box::new(Staged::new(arch, crew, op))),
            _ => Self::Singly(Singly::new(arch, crew, op)),
        }
    }

    fn scratch(&self) -> usize {
        match self {
            Self::Halving(plan) => plan.share.scratch(),
            Self::Woven(plan) => plan.share.scratch(),
            Self::Staged(plan) => plan.share.scratch(),
            Self::Singly(plan) => plan.share.scratch(),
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
    rows.kernel * columns.kernel <= MOST_TAPS && !far_apart && indexable
}

/// A rough count of the cycles that any method takes.
fn cycles(op: &Pool) -> usize {
    let Pool { planes, rows, columns, .. } = *op;
    let taps = rows.kernel.min(rows.input) * columns.kernel.min(columns.input);
    let each = (rows.output * columns.output).saturating_mul(taps + if op.grad { 32 } else { 4 }) / 8;
    (each + rows.input * (4 + columns.input / 4)).saturating_mul(planes)
}

/// The first element of the image that window `index` has a tap on, and how many it has taps on.
#[inline]
fn inside(slide: &Slide, index: usize) -> (usize, usize) {
    let (start, span) = (index * slide.stride, (slide.kernel - 1) * slide.dilation + 1);
    if start >= slide.before && start + span <= slide.before + slide.input {
        return (start - slide.before, slide.kernel);
    }
    let below = |bound: usize| bound.saturating_sub(start).div_ceil(slide.dilation).min(slide.kernel);
    let (first, end) = (below(slide.before), below(slide.before + slide.input));
    (start + first * slide.dilation - slide.before, end - first)
}

/// How dx's rows are cut into bands: small enough for the cache and the threads, but tall beside a window.
fn bands(crew: Crew, op: &Pool) -> Cut {
    let Pool { planes, rows, columns, .. } = *op;
    let overlap = ((rows.kernel - 1) * rows.dilation + 1).saturating_sub(rows.stride);
    let shared = rows.input.div_ceil(crew.useful(cycles(op)).div_ceil(planes));
    let least = if rows.output == 1 { rows.input } else { 4 * overlap.max(rows.stride) };
    Cut::at_most(rows.input, (BAND / columns.input).min(shared).max(least), 1)
}

/// The windows whose span overlaps `band`.
fn touching(slide: &Slide, band: &Range<usize>) -> Range<usize> {
    let first = (band.start + slide.before)
        .saturating_sub((slide.kernel - 1) * slide.dilation)
        .div_ceil(slide.stride);
    first..(band.end + slide.before).div_ceil(slide.stride).min(slide.output)
}
