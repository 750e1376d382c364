//! Single outputs from the definition, for the fast methods to fall back on. The host's side of `definition.cuh`.
//!
//! An output must depend only on its own taps. A method that multiplies other pixels by zero weights breaks that
//! only by making a NaN out of an infinity, so it is enough to make each NaN again. One that mixes pixels, as
//! Winograd's does, also has its finite results checked.

use wootz_backend::task::{Conv, ConvPass};

use super::{kernel, roles};
use crate::headers::WideDivisor;
use crate::libraries::cudnn::shapes;
use crate::matmul::Results;
use crate::runtime::{Builder, Grid, Param, Ptr, params};
use crate::stencil::{Planes, Window};

const THREADS: usize = 256;

/// The channels in a group that are read and made, and how a step in each moves through the filter.
pub(super) fn channels(op: &Conv) -> [usize; 4] {
    match op.pass {
        ConvPass::DataGrad => [op.outputs, op.inputs, op.inputs * op.taps(), op.taps()],
        _ => [op.inputs, op.outputs, op.taps(), op.inputs * op.taps()],
    }
}

/// The argument for a kernel's `Definition`.
pub(super) fn param(op: &Conv, [first, second]: [Ptr; 2]) -> Param {
    let [read, made, read_stride, made_stride] = channels(op);
    let numbers = [read, read_stride, made_stride, op.groups, op.batch, op.flip.into()].map(|n| n as u64);
    Param::Struct(params![first, second, Window::new(op.rows, op.columns), WideDivisor::new(made), numbers])
}

/// Makes each NaN among the `results` again.
pub(super) fn repair(op: &Conv, b: &mut Builder, results: Results<'_>, inputs: [Ptr; 2]) {
    let [_, channels, height, width] = shapes(op)[roles(op.pass)[0]];
    let kernel = kernel(op, include_str!("definition.cu"), "conv_repair")
        .define("THREADS", THREADS)
        .define("PASS", format!("{:?}", op.pass));
    let grid = Grid::new((results.count() * op.dtype.size()).div_ceil(16 * THREADS), THREADS);
    let (planes, channels) = (Planes::new(height, width), WideDivisor::new(channels));
    b.launch(
        kernel,
        grid,
        params![results.start, results.count() as u64, planes, channels, param(op, inputs)],
    );
}
