//! Convolutions, as [products](crate::product) whose image operand is gathered as it is staged (implicit GEMM).
//!
//! The forward pass and the data gradient are both *sweeps* of a filter over an image. A strided data gradient is one
//! sweep for each phase of the stride, with just the taps that reach that phase, so nothing is multiplied by inserted
//! zeros. A sweep with few channels in a group, such as a depthwise one, has direct kernels instead. The filter
//! gradient is a product over all pixels, whose depth is cut into parts.
//!
//! For matrix units, both operands are first copied with their channels interleaved in chunks. They are then arrays
//! with fewer channels, whose elements are chunks, and the same WGSL finds its way through them.

use wootz_backend::DType;
use wootz_backend::task::{Conv, ConvPass, Lines, Slide};

use crate::fill;
use crate::patch::{Patch, Windows, gcd};
use crate::product::{self, ChunkedProduct, Destination, Factors, GemmShape, Source};
use crate::recipe::{Builder, Kernel, MAX_THREADS, MatrixUnits, chunk_width};

const FETCH: &str = include_str!("fetch.wgsl");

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

    fn windows(self) -> Windows {
        Windows { origin: self.origin, stride: self.stride, span: (self.taps - 1) * self.dilation + 1 }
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

pub(crate) fn plan(op: &Conv, to: &Destination, b: &mut Builder) -> Result<(), String> {
    let forward = [&op.rows, &op.columns].map(|slide| Sweep::forward(slide, op.flip));
    match op.pass {
        ConvPass::Forward => sweeps(op, &[forward], to, b),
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
            let phases = rows.iter().flat_map(|&row| columns.iter().map(move |&column| [row, column]));
            sweeps(op, &phases.collect::<Vec<_>>(), to, b);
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

/// The inputs as the kernels read them, and the matrix units if they suit the largest `product`, for a given width of
/// chunk. The `lines` of each input are its channels within a group.
fn factors(
    op: &Conv,
    to: &Destination,
    lines: [Lines; 2],
    product: impl Fn(usize) -> ChunkedProduct,
    b: &mut Builder,
) -> (Factors, Option<MatrixUnits>) {
    let width = if lines[0].len <= 4 { 4 } else { 8 };
    let sources = [0, 1].map(|input| Source::of_lines(to.inputs[input], lines[input]));
    match product(width).units(sources.map(|source| source.packed_len(width)), b.card()) {
        Some(units) if op.dtype == DType::F16 => {
            (Factors::chunks(sources.map(|source| source.pack(width, b)), width), Some(units))
        }
        _ => (Factors::elements(to.inputs, op.dtype), None),
    }
}

fn sweeps(op: &Conv, phases: &[[Sweep; 2]], to: &Destination, b: &mut Builder) {
    let (area, is_forward) = (op.taps(), op.pass == ConvPass::Forward);
    let [inputs, outputs] = [[op.rows.input, op.columns.input], [op.rows.output, op.columns.output]];
    // The channels that are made and those that are summed, and the sizes of the image and of the output.
    let (made, summed, image, [height, width]) = if is_forward {
        (op.outputs, op.inputs, inputs, outputs)
    } else {
        (op.inputs, op.outputs, outputs, inputs)
    };
    let product = |[y, x]: [Sweep; 2], chunk: usize| {
        let (n, k) = (op.batch * y.results * x.results, summed.next_multiple_of(chunk) * y.taps * x.taps);
        let shape = GemmShape { batch: op.groups, m: made, n, k, deep: [true, false] };
        ChunkedProduct { shape, width: chunk, along_depth: [true; 2] }
    };
    let Some(&largest) = phases.iter().max_by_key(|[y, x]| y.taps * x.taps * y.results * x.results) else {
        return;
    };
    let filters = if is_forward { [op.groups * made, area] } else { [op.groups, made * area] };
    let lines = [[op.batch * op.groups, image[0] * image[1]], filters].map(|[outer, inner]| Lines {
        outer,
        len: summed,
        inner,
    });
    let (factors, units) = factors(op, to, lines, |chunk| product(largest, chunk), b);

    let channels = summed.div_ceil(factors.width);
    // The filter's strides between the channels that are made and between those that are summed.
    let filter_strides = if is_forward { [channels * area, area] } else { [area, made * area] };
    for &[y, x] in phases {
        let is_whole = [y.results, x.results] == [height, width];
        let run_of = |len| if is_whole { to.run(op.dtype, &[len]) } else { 1 };
        // What `sweep.wgsl` needs, but for the views.
        let geometry = |kernel: Kernel, run: usize| {
            let kernel = to.declare(kernel, op.dtype, run);
            declare_image(kernel, op, channels, [y, x])
                .with(include_str!("sweep.wgsl"))
                .param("filter_first", y.weights.0 * op.columns.kernel + x.weights.0)
                .param("filter_group", made * channels * area)
                .param("filter_made", filter_strides[0])
                .param("filter_summed", filter_strides[1])
                .param("filter_y", (y.weights.1 * op.columns.kernel as isize) as usize)
                .param("filter_x", x.weights.1 as usize)
                .param("output_first", y.places.0 * width + x.places.0)
                .param("output_plane", height * width)
                .param("output_y", y.places.1 * width)
                .param("output_x", x.places.1)
        };
        let operands = |kernel, run| factors.declare(geometry(kernel, run), ["image", "weights"]).with(FETCH);
        let product = product([y, x], factors.width);
        if let Some(units) = units {
            product.plan(units, &|kernel| operands(kernel, run_of(height * width)), b);
            continue;
        }
        if made > 4 || product.shape.k > 2048 {
            product::plan(product.shape, &|kernel| operands(kernel, 1), b);
            continue;
        }
        let (windows, [image, filter]) = ([y, x].map(Sweep::windows), to.inputs);
        let (kernel, block) = if windows.into_iter().all(Windows::are_small) {
            let patch = Patch::new(windows, chunk_width(op.dtype, &[image], &[x.source, 4]));
            let kernel = patch.declare(Kernel::new("conv_small", include_str!("small.wgsl")));
            let kernel = geometry(kernel, if patch.columns == 4 { run_of(width) } else { 1 })
                .alias("Element", "f32")
                .input("image", image, op.dtype, patch.width)
                .input("weights", filter, op.dtype, 1);
            (kernel, [patch.rows, patch.columns])
        } else {
            let kernel = Kernel::new("conv_direct", include_str!("direct.wgsl")).number("ROWS", DIRECT_ROWS);
            (operands(kernel, 1), [DIRECT_ROWS, 1])
        };
        let jobs = op.batch * op.groups * made * y.results.div_ceil(block[0]) * x.results.div_ceil(block[1]);
        let kernel = kernel.param("batch", op.groups).param("m", made).param("jobs", jobs);
        b.dispatch(kernel.work(jobs * block[0] * block[1] * product.shape.k), jobs.div_ceil(MAX_THREADS));
    }
}

fn filter_grad(op: &Conv, [y, x]: [Sweep; 2], to: &Destination, b: &mut Builder) {
    let product = |width: usize| {
        let (n, k) = (op.inputs.next_multiple_of(width) * op.taps(), op.batch * y.results * x.results);
        let shape = GemmShape { batch: op.groups, m: op.outputs, n, k, deep: [true; 2] };
        ChunkedProduct { shape, width, along_depth: [false; 2] }
    };
    let lines = [(op.inputs, y.source * x.source), (op.outputs, y.results * x.results)]
        .map(|(len, inner)| Lines { outer: op.batch * op.groups, len, inner });
    let (factors, units) = factors(op, to, lines, product, b);
    let operands = |kernel: Kernel| {
        let kernel = factors.declare(to.declare(kernel, op.dtype, 1), ["image", "dy"]);
        declare_image(kernel, op, op.inputs.div_ceil(factors.width), [y, x])
            .with(FETCH)
            .with(include_str!("filter_grad.wgsl"))
            .flag("FLIP", op.flip)
            .number("WIDTH", factors.width)
            .param("inputs", op.inputs)
            .param("dy_channels", op.outputs.div_ceil(factors.width))
    };
    let product = product(factors.width);
    match units {
        Some(units) => product.plan(units, &operands, b),
        None => product::plan(product.shape, &operands, b),
    }
}
