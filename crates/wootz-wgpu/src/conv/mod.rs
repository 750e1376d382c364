//! Convolutions, as [products](crate::product) whose image operand is gathered as it is staged (implicit GEMM).
//!
//! The forward pass and the data gradient are both *sweeps* of a filter over an image. A strided data gradient is one
//! sweep for each phase of the stride, with just the taps that reach that phase, so nothing is multiplied by inserted
//! zeros. A sweep with few channels in a group, such as a depthwise one, has a direct kernel instead. The filter
//! gradient is a product over all pixels, whose depth is cut into parts.

use wootz_backend::task::{Conv, ConvPass, Slide};

use crate::fill;
use crate::product::{self, Destination, GemmShape};
use crate::recipe::{Builder, Kernel, MAX_THREADS};

/// The most dispatches that a data gradient may take.
const MAX_PHASES: usize = 1 << 16;
/// Rows of results that a thread of the direct kernel computes, sharing the image rows between them.
const DIRECT_ROWS: usize = 8;

/// One axis of a sweep: result `i` sums over taps `t` the source at `origin + i * stride + t * dilation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Sweep {
    source: usize,
    results: usize,
    taps: usize,
    origin: isize,
    stride: usize,
    dilation: usize,
    /// Where the first tap is in the filter, and how far apart taps are.
    weights: (usize, isize),
    /// Where the first result is in the output, and how far apart results are.
    places: (usize, usize),
}

impl Sweep {
    fn forward(slide: &Slide, flip: bool) -> Self {
        Self {
            source: slide.input,
            results: slide.output,
            taps: slide.kernel,
            origin: -(slide.before as isize),
            stride: slide.stride,
            dilation: slide.dilation,
            weights: if flip { (slide.kernel - 1, -1) } else { (0, 1) },
            places: (0, 1),
        }
    }

    /// The sweeps over dy that make up dx: one for each remainder by the stride that some tap reaches.
    fn phases(slide: &Slide, flip: bool) -> Vec<Self> {
        let Slide { input, output, kernel, stride, dilation, before, .. } = *slide;
        let common = gcd(stride, dilation);
        // Taps this far apart reach the same phase. Going through them from the last moves forwards through dy.
        let period = stride / common;
        let phase = |last: usize| {
            let reach = (last * dilation) as isize - before as isize;
            let first = reach.rem_euclid(stride as isize) as usize;
            (first < input).then(|| Self {
                source: output,
                results: (input - first).div_ceil(stride),
                taps: last / period + 1,
                origin: -reach.div_euclid(stride as isize),
                stride: 1,
                dilation: dilation / common,
                weights: if flip { (kernel - 1 - last, period as isize) } else { (last, -(period as isize)) },
                places: (first, stride),
            })
        };
        (kernel.saturating_sub(period)..kernel).filter_map(phase).collect()
    }
}

fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}

pub(crate) fn plan(op: &Conv, to: &Destination, b: &mut Builder) -> Result<(), String> {
    let forward = [&op.rows, &op.columns].map(|slide| Sweep::forward(slide, op.flip));
    match op.pass {
        ConvPass::Forward => sweep(op, forward, to, b),
        ConvPass::FilterGrad => filter_grad(op, forward, to, b),
        ConvPass::DataGrad => {
            let [rows, columns] = [&op.rows, &op.columns].map(|slide| Sweep::phases(slide, op.flip));
            if rows.len() * columns.len() > MAX_PHASES {
                return Err(format!("wgpu devices take at most {MAX_PHASES} filter taps within one stride"));
            }
            let reached = |phases: &[Sweep]| phases.iter().map(|phase| phase.results).sum::<usize>();
            if reached(&rows) < op.rows.input || reached(&columns) < op.columns.input {
                fill::clear(op.dtype.size(), b);
            }
            for &row in &rows {
                columns.iter().for_each(|&column| sweep(op, [row, column], to, b));
            }
        }
    }
    Ok(())
}

/// Declares what `image.wgsl` needs, for an image with `channels` in each group.
fn declare_image(kernel: Kernel, op: &Conv, channels: usize, [y, x]: [Sweep; 2]) -> Kernel {
    kernel
        .with(include_str!("image.wgsl"))
        .number("TAPS_Y", y.taps)
        .number("TAPS_X", x.taps)
        .number("STRIDE_Y", y.stride)
        .number("STRIDE_X", x.stride)
        .number("DILATION_Y", y.dilation)
        .number("DILATION_X", x.dilation)
        .param("height", y.source)
        .param("width", x.source)
        .param("channels", channels)
        .param("image_stride", op.groups * channels * y.source * x.source)
        .param("results_y", y.results)
        .param("results_x", x.results)
        .param("origin_y", y.origin as usize)
        .param("origin_x", x.origin as usize)
}

fn sweep(op: &Conv, [y, x]: [Sweep; 2], to: &Destination, b: &mut Builder) {
    let [image, filter] = to.inputs;
    let area = op.taps();
    // The filter's strides between the channels that are made and between those that are summed, and the output's size.
    let (made, summed, filter_strides, (height, width)) = match op.pass {
        ConvPass::Forward => {
            (op.outputs, op.inputs, [op.inputs * area, area], (op.rows.output, op.columns.output))
        }
        _ => (op.inputs, op.outputs, [area, op.inputs * area], (op.rows.input, op.columns.input)),
    };
    let operands = |kernel: Kernel| {
        declare_image(to.declare(kernel, op.dtype), op, summed, [y, x])
            .with(include_str!("sweep.wgsl"))
            .param("filter_first", y.weights.0 * op.columns.kernel + x.weights.0)
            .param("filter_group", made * summed * area)
            .param("filter_made", filter_strides[0])
            .param("filter_summed", filter_strides[1])
            .param("filter_y", (y.weights.1 * op.columns.kernel as isize) as usize)
            .param("filter_x", x.weights.1 as usize)
            .param("output_first", y.places.0 * width + x.places.0)
            .param("output_plane", height * width)
            .param("output_y", y.places.1 * width)
            .param("output_x", x.places.1)
            .input("image", image, op.dtype, 1)
            .input("weights", filter, op.dtype, 1)
    };
    let depth = summed * y.taps * x.taps;
    if made <= 4 && depth <= 2048 {
        let jobs = op.batch * op.groups * made * y.results.div_ceil(DIRECT_ROWS) * x.results;
        let kernel = operands(Kernel::new("conv_direct", include_str!("direct.wgsl")))
            .number("ROWS", DIRECT_ROWS)
            .param("batch", op.groups)
            .param("m", made)
            .param("jobs", jobs)
            .work(jobs * DIRECT_ROWS * depth);
        return b.dispatch(kernel, jobs.div_ceil(MAX_THREADS));
    }
    let pixels = op.batch * y.results * x.results;
    product::plan(
        GemmShape { batch: op.groups, m: made, n: pixels, k: depth, deep: [true, false] },
        operands,
        b,
    );
}

fn filter_grad(op: &Conv, [y, x]: [Sweep; 2], to: &Destination, b: &mut Builder) {
    let [image, dy] = to.inputs;
    let operands = |kernel: Kernel| {
        declare_image(to.declare(kernel, op.dtype), op, op.inputs, [y, x])
            .with(include_str!("filter_grad.wgsl"))
            .flag("FLIP", op.flip)
            .input("image", image, op.dtype, 1)
            .input("dy", dy, op.dtype, 1)
    };
    let (n, k) = (op.inputs * y.taps * x.taps, op.batch * y.results * x.results);
    product::plan(GemmShape { batch: op.groups, m: op.outputs, n, k, deep: [true; 2] }, operands, b);
}
