//! Convolution and its two gradients.
//!
//! Most methods work on tiles (see [`crate::primitives::window`]), a block of channels at a time, so scratch memory
//! depends on the filters and the number of threads but not on the images.
//!
//! - [`direct`] computes y or dx as a matrix product whose right factor is the staged tile itself.
//! - [`filter`] computes dw in the same way.
//! - [`depthwise`] does all three for filters of one channel, with a group in each lane.
//! - [`planar`] computes y or dx for the usual ones of those, with no copy.
//! - [`pointwise`] computes y or dx for 1 × 1 filters on large images, as a plain matrix product.
//! - [`winograd`] does all three for 3 × 3 filters with many channels, and checks each result against its own taps.

mod blocks;
mod depthwise;
mod direct;
mod filter;
mod planar;
mod pointwise;
#[cfg(test)]
mod tests;
mod winograd;

use bytemuck::cast_slice_mut;
use wootz_backend::DType;
use wootz_backend::task::{Conv, ConvPass, Slide};

use self::depthwise::Depthwise;
use self::direct::Direct;
use self::filter::Filter;
use self::planar::Planar;
use self::pointwise::Pointwise;
use crate::kernel::{BadData, Buffers, Finished, Kernel, Sink, Source, Tiled};
use crate::primitives::window::Axis;
use crate::simd::{Arch, Half, MAX_LANES, Real};
use crate::threads::{Threads, carve, room, streaming};

pub(crate) fn plan(arch: Arch, threads: Threads, op: &Conv) -> Box<dyn Tiled> {
    let context = Context { arch, threads, op: normalise(*op) };
    if let Some(pointwise) = Pointwise::new(context) {
        return Box::new(pointwise);
    }
    match op.dtype {
        DType::F64 => Box::new(ConvKernel::<f64>::new(context)),
        _ => Box::new(ConvKernel::<f32>::new(context)),
    }
}

/// Makes an image that a 1 × 1 filter covers point by point into one long row.
fn normalise(op: Conv) -> Conv {
    if !(op.rows.is_pointwise() && op.columns.is_pointwise()) {
        return op;
    }
    let row = |len: usize| Slide { input: len, output: len, ..op.columns };
    Conv { rows: row(1), columns: row(op.rows.input * op.columns.input), ..op }
}

/// A convolution, and what it is to run on.
#[derive(Clone, Copy)]
struct Context {
    arch: Arch,
    threads: Threads,
    op: Conv,
}

/// What a method works on. The inputs are the images that the window slides over, then w or dy.
struct Operands<'a, T> {
    inputs: [Source<'a, T>; 2],
    out: Sink<'a, T>,
    /// Is told of each patch of y or dx that is done.
    finished: &'a Finished<'a>,
}

/// One way to compute a convolution, planned for a [`Context`].
trait Method<T: Real>: Send + Sync {
    /// The elements of scratch that it needs.
    fn scratch(&self) -> usize;

    /// For y or dx, the pixels in a usual patch.
    fn patch_width(&self) -> usize {
        1
    }

    fn run(&self, operands: &Operands<'_, T>, scratch: &mut [T]);
}

fn choose<T: Real>(context: Context) -> Box<dyn Method<T>> {
    if let Some(planar) = Planar::new::<T>(context) {
        return Box::new(planar);
    }
    match (Depthwise::new::<T>(context), context.op.pass) {
        (Some(depthwise), _) => Box::new(depthwise),
        (None, _) if winograd::suits(&context) => winograd::plan(context),
        (None, ConvPass::FilterGrad) => Box::new(Filter::new::<T>(context)),
        (None, _) => Box::new(Direct::new::<T>(context)),
    }
}

struct ConvKernel<T> {
    context: Context,
    method: Box<dyn Method<T>>,
    /// The elements of a filter of 16-bit floats, which is converted once because every tile reads it.
    converted: usize,
}

impl<T: Real> ConvKernel<T> {
    fn new(context: Context) -> Self {
        let converts = Half::of(context.op.dtype).is_some() && context.op.pass != ConvPass::FilterGrad;
        Self { context, method: choose(context), converted: if converts { context.weights() } else { 0 } }
    }
}

impl<T: Real> Kernel for ConvKernel<T> {
    fn scratch_bytes(&self) -> usize {
        room([self.converted, self.method.scratch()]) * size_of::<T>()
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        self.run_tiled(buffers, &|_| {});
        Ok(())
    }
}

impl<T: Real> Tiled for ConvKernel<T> {
    fn patch_width(&self) -> usize {
        self.method.patch_width()
    }

    fn run_tiled(&self, buffers: Buffers<'_>, finished: &Finished<'_>) {
        let (Context { arch, threads, op }, out) = (self.context, buffers.outputs.single());
        let [converted, scratch] =
            carve(cast_slice_mut(buffers.scratch), [self.converted, self.method.scratch()]);
        let mut inputs = [0, 1].map(|index| Source::new(op.dtype, buffers.inputs[index].bytes()));
        if !converted.is_empty() {
            let part = threads.cut(converted.len(), streaming(size_of_val(converted)), MAX_LANES).size;
            threads.for_each(converted.chunks_mut(part).enumerate(), |(index, to)| {
                inputs[1].read(arch, index * part, to)
            });
            inputs[1] = Source::Native(converted);
        }
        self.method.run(&Operands { inputs, out: Sink::new(op.dtype, out), finished }, scratch);
    }
}

impl Context {
    /// The window along the rows and along the columns, from the pass's first input.
    fn axes(&self) -> (Axis, Axis) {
        let axis = if self.op.pass == ConvPass::DataGrad { Axis::backward } else { Axis::forward };
        (axis(&self.op.rows), axis(&self.op.columns))
    }

    fn weights(&self) -> usize {
        self.op.groups * self.op.outputs * self.op.inputs * self.op.taps()
    }

    /// Where the tap at this row and column of the window is stored in a filter.
    fn stored_tap(&self, [row, column]: [usize; 2]) -> usize {
        let index = row * self.op.columns.kernel + column;
        if self.op.flip { self.op.taps() - 1 - index } else { index }
    }

    /// For y or dx: a group's channels in the source and in the target, each with its stride in the filter.
    fn channels(&self) -> [(usize, usize); 2] {
        let (inputs, outputs) =
            ((self.op.inputs, self.op.taps()), (self.op.outputs, self.op.inputs * self.op.taps()));
        if self.op.pass == ConvPass::DataGrad { [outputs, inputs] } else { [inputs, outputs] }
    }

    /// A rough count of the cycles that it takes.
    fn cycles(&self, lanes: usize) -> usize {
        let Conv { batch, groups, inputs, outputs, rows, columns, .. } = self.op;
        let vectors = (batch * rows.output * columns.output).div_ceil(lanes);
        let moved = groups * (inputs * rows.input * columns.input + outputs * rows.output * columns.output);
        vectors.saturating_mul(self.weights() + groups * self.op.taps()) / 2
            + batch * (moved / 4 + 20 * groups)
    }
}

impl<'a, T: Real> Operands<'a, T> {
    /// For y or dx: the filter, which has been converted if need be.
    fn weights(&self) -> &'a [T] {
        let Source::Native(weights) = self.inputs[1] else {
            unreachable!("filters are converted beforehand")
        };
        weights
    }
}
