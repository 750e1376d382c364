//! Convolution and its two gradients.
//!
//! Every method works on tiles (see [`crate::window`]), a block of channels at a time, so scratch memory
//! depends on the filters and the number of threads but not on the images.
//!
//! - [`direct`] computes y or dx as a matrix product whose right factor is the staged tile itself.
//! - [`filter`] computes dw in the same way.
//! - [`depthwise`] does all three for filters of one channel, with a group in each lane.
//! - [`winograd`] does all three for 3 × 3 filters, with 16 multiplications where those need 36.
//!
//! Some methods mix in terms that cancel or are multiplied by zero, which is wrong only if they are not finite.
//! Such a method says when its result is not finite, and an exact one then starts again. So infinities and NaNs
//! come out as the definition has them.

mod blocks;
mod depthwise;
mod direct;
mod filter;
#[cfg(test)]
mod tests;
mod winograd;

use bytemuck::cast_slice_mut;
use wootz_backend::DType;
use wootz_backend::task::{Conv, ConvPass, Slide};

use self::depthwise::Depthwise;
use self::direct::Direct;
use self::filter::Filter;
use self::winograd::{Winograd, WinogradFilter};
use crate::Buffers;
use crate::floats::Real;
use crate::operand::{Sink, Source, half_of};
use crate::share::{Crew, carve, room};
use crate::simd::{self, Arch};
use crate::window::Axis;

pub(crate) fn scratch_bytes(op: &Conv) -> usize {
    scratch_on(simd::best(), Crew::available(), op)
}

pub(crate) fn run(op: &Conv, buffers: Buffers<'_>) {
    run_on(simd::best(), Crew::available(), op, buffers);
}

fn scratch_on(arch: Arch, crew: Crew, op: &Conv) -> usize {
    let context = Context { arch, crew, op: normalise(*op) };
    match op.dtype {
        DType::F64 => 8 * context.scratch::<f64>(),
        _ => 4 * context.scratch::<f32>(),
    }
}

fn run_on(arch: Arch, crew: Crew, op: &Conv, buffers: Buffers<'_>) {
    let context = Context { arch, crew, op: normalise(*op) };
    match op.dtype {
        DType::F64 => context.run::<f64>(buffers),
        _ => context.run::<f32>(buffers),
    }
}

/// Makes an image that a 1 × 1 filter covers point by point into one long row.
fn normalise(op: Conv) -> Conv {
    let pointwise =
        |slide: Slide| slide.kernel == 1 && slide.before == 0 && slide.stride == 1 && slide.after == 0;
    if !(pointwise(op.rows) && pointwise(op.columns)) {
        return op;
    }
    let row = |len: usize| Slide { input: len, output: len, ..op.columns };
    Conv { rows: row(1), columns: row(op.rows.input * op.columns.input), ..op }
}

/// A convolution, and what it is to run on.
#[derive(Clone, Copy)]
struct Context {
    arch: Arch,
    crew: Crew,
    op: Conv,
}

/// What a method works on. The inputs are the images that the window slides over, then w or dy.
struct Operands<'a, T> {
    inputs: [Source<'a, T>; 2],
    out: Sink<'a, T>,
}

/// One way to compute a convolution, planned for a [`Context`].
trait Method<T: Real> {
    /// The elements of scratch that it needs.
    fn scratch(&self) -> usize;

    /// Whether it never asks for another method to start again.
    fn is_exact(&self) -> bool;

    /// Writes the output, and says whether that can be kept.
    fn run(&self, operands: &Operands<'_, T>, scratch: &mut [T]) -> bool;
}

impl Context {
    fn method<T: Real>(&self, exact: bool) -> Box<dyn Method<T>> {
        if let Some(depthwise) = Depthwise::new::<T>(*self) {
            return Box::new(depthwise);
        }
        match (self.op.pass, !exact && winograd::suits(self)) {
            (ConvPass::FilterGrad, true) => Box::new(WinogradFilter::new::<T>(*self)),
            (ConvPass::FilterGrad, false) => Box::new(Filter::new::<T>(*self, exact)),
            (_, true) => Box::new(Winograd::new::<T>(*self)),
            (_, false) => Box::new(Direct::new::<T>(*self)),
        }
    }

    /// The elements of a filter of 16-bit floats, which is converted once because every tile reads it.
    fn converted(&self) -> usize {
        if half_of(self.op.dtype).is_some() && self.op.pass != ConvPass::FilterGrad {
            self.weights()
        } else {
            0
        }
    }

    fn scratch<T: Real>(&self) -> usize {
        let first = self.method::<T>(false);
        let second = if first.is_exact() { 0 } else { self.method::<T>(true).scratch() };
        room([self.converted()]) + first.scratch().max(second)
    }

    fn run<T: Real>(&self, buffers: Buffers<'_>) {
        let input = |index: usize| {
            Source::new(self.op.dtype, buffers.inputs[index].expect("the output overlaps no input"))
        };
        let (converted, scratch) = cast_slice_mut(buffers.scratch).split_at_mut(room([self.converted()]));
        let mut inputs = [input(0), input(1)];
        if let [converted @ [_, ..]] = carve(converted, [self.converted()]) {
            self.crew.each_chunk(converted, &|at, chunk| input(1).read(self.arch, at, chunk));
            inputs[1] = Source::Native(converted);
        }
        let operands = Operands { inputs, out: Sink::new(self.op.dtype, buffers.out) };
        if !self.method::<T>(false).run(&operands, scratch) {
            self.method::<T>(true).run(&operands, scratch);
        }
    }

    /// The window along the rows and along the columns, from the pass's first input.
    fn axes(&self) -> (Axis, Axis) {
        let axis = if self.op.pass == ConvPass::DataGrad { Axis::backward } else { Axis::forward };
        (axis(&self.op.rows), axis(&self.op.columns))
    }

    fn taps(&self) -> usize {
        self.op.rows.kernel * self.op.columns.kernel
    }

    fn weights(&self) -> usize {
        self.op.groups * self.op.outputs * self.op.inputs * self.taps()
    }

    /// Where the tap at this row and column of the window is stored in a filter.
    fn stored_tap(&self, [row, column]: [usize; 2]) -> usize {
        let index = row * self.op.columns.kernel + column;
        if self.op.flip { self.taps() - 1 - index } else { index }
    }

    /// For y or dx: a group's channels in the source and in the target, each with its stride in the filter.
    fn channels(&self) -> [(usize, usize); 2] {
        let (inputs, outputs) =
            ((self.op.inputs, self.taps()), (self.op.outputs, self.op.inputs * self.taps()));
        if self.op.pass == ConvPass::DataGrad { [outputs, inputs] } else { [inputs, outputs] }
    }

    /// A rough count of the cycles that the direct methods take.
    fn cycles(&self, lanes: usize) -> usize {
        let Conv { batch, groups, inputs, outputs, rows, columns, .. } = self.op;
        let vectors = (batch * rows.output * columns.output).div_ceil(lanes);
        let moved = groups * (inputs * rows.input * columns.input + outputs * rows.output * columns.output);
        vectors.saturating_mul(self.weights() + groups * self.taps()) / 2 + batch * (moved / 4 + 20 * groups)
    }
}

impl<'a, T: Real> Operands<'a, T> {
    /// For y or dx: the filter, which [`Context::run`] has converted if need be.
    fn weights(&self) -> &'a [T] {
        let Source::Native(weights) = self.inputs[1] else {
            unreachable!("filters are converted beforehand")
        };
        weights
    }
}
