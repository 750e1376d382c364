//! Convolution straight from its definition, in one launch or for a large filter gradient two.
//!
//! It takes any shape. With few channels a thread's block of results keeps the multipliers busy where a
//! matrix product's tiles would be mostly padding; for tiny images the blocks shrink to spread the work.

use wootz_backend::task::{Conv, ConvPass};

use super::{definition, kernel, sum_filter_parts};
use crate::headers::{Divisor, WideDivisor, accumulator, accumulator_size, c_type};
use crate::matmul::Results;
use crate::runtime::{Builder, Grid, Ptr, params};
use crate::stencil::{Planes, Window};

const SOURCE: &str = include_str!("direct.cu");
const THREADS: usize = 128;
/// Threads for each multiprocessor that should remain as their blocks of results grow. These values are
/// guesses; with them ResNet's stem in f32 takes 565 µs on an H200, against cuDNN's 734.
const ENOUGH_THREADS: usize = 256;
/// Channels that a thread makes. With fewer, its loads take longer than the threads that it spares would.
const FEWEST_CHANNELS: usize = 4;
/// Shared memory for a block's weights.
const WEIGHT_BYTES: usize = 24 << 10;
/// Positions that a thread adds into a weight's gradient: fewer do not pay for the block's final sums.
const FEWEST_POSITIONS: usize = 8;
const MOST_POSITIONS: usize = 1024;
/// Terms that a thread adds one after another without losing accuracy.
const LONGEST_SUM: usize = 2048;

pub(super) fn plan(op: &Conv, b: &mut Builder, results: Results<'_>, inputs: [Ptr; 2]) {
    if op.pass == ConvPass::FilterGrad {
        filter_gradient(op, b, results, inputs)
    } else {
        images(op, b, results, inputs)
    }
}

fn images(op: &Conv, b: &mut Builder, results: Results<'_>, [first, second]: [Ptr; 2]) {
    let (backward, taps) = (op.pass == ConvPass::DataGrad, op.taps());
    let [read, made, read_stride, made_stride] = definition::channels(op);
    let [height, width] =
        [op.rows, op.columns].map(|slide| if backward { slide.input } else { slide.output });
    let (positions, real) = (op.batch * height * width, accumulator_size(op.dtype));
    let each = (positions * op.groups * made / (ENOUGH_THREADS * b.card().multiprocessors)).max(1);
    let make = (1 << each.ilog2()).max(FEWEST_CHANNELS).min(made.next_power_of_two()).min(64 / real);
    let points = (each / make).clamp(1, 4);
    let room = (WEIGHT_BYTES / real / make).min(LONGEST_SUM);
    let stage_channels = (room / taps).clamp(1, read);
    let stage_taps = taps.min(room);

    let kernel = results
        .specialise(kernel(op, SOURCE, "conv_direct"))
        .define("BLOCKED", read * taps > LONGEST_SUM)
        .define("THREADS", THREADS)
        .define("BACKWARD", u8::from(backward))
        .define("MAKE", make)
        .define("POINTS", points)
        .define("READ", if read <= 4 && stage_channels == read { read } else { 0 });
    let sets = made.div_ceil(make);
    let grid = Grid::new(positions.div_ceil(THREADS * points) * op.groups * sets, THREADS);
    let [groups, magic, shift]: [u64; 3] = bytemuck::cast(WideDivisor::new(op.groups));
    let channels = [groups, magic, shift, read as u64, made as u64, read_stride as u64, made_stride as u64];
    let params = params![
        results.param(b),
        first,
        second,
        positions as u64,
        Planes::new(height, width),
        Window::new(op.rows, op.columns),
        channels,
        Divisor::new(sets),
        stage_channels as u32,
        Divisor::new(stage_taps),
    ];
    b.launch_evenly(kernel, grid.shared(stage_channels * stage_taps * make * real), params);
}

fn filter_gradient(op: &Conv, b: &mut Builder, dw: Results<'_>, [first, second]: [Ptr; 2]) {
    let (positions, terms) = (op.batch * op.rows.output * op.columns.output, op.inputs * op.taps());
    let (cards, weights) = (b.card().multiprocessors, op.groups * op.outputs * terms);
    let large = weights.saturating_mul(positions) / (64 * FEWEST_POSITIONS * THREADS) >= 2 * cards;
    let even = |count: usize, most: usize| count.div_ceil(count.div_ceil(most));
    let (most_filters, most_terms) = if large { (32 / accumulator_size(op.dtype), 9) } else { (4, 3) };
    let (own_filters, own_terms) = (even(op.outputs, most_filters), even(terms, most_terms));
    let (filter_sets, term_sets) = (op.outputs.div_ceil(own_filters), terms.div_ceil(own_terms));
    let blocks = op.groups * filter_sets * term_sets;
    let each =
        positions.div_ceil(THREADS * (8 * cards / blocks).max(1)).clamp(FEWEST_POSITIONS, MOST_POSITIONS);
    let parts = positions.div_ceil(THREADS * each);

    let launch = |b: &mut Builder, out: Ptr| {
        let kernel = kernel(op, SOURCE, "conv_filter_grad_direct")
            .define("THREADS", THREADS)
            .define("OUT", c_type(if parts > 1 { accumulator(op.dtype) } else { op.dtype }))
            .define("FILTERS", own_filters)
            .define("TERMS", own_terms);
        let params = params![
            out,
            first,
            second,
            positions as u64,
            (THREADS * each) as u64,
            Planes::new(op.rows.output, op.columns.output),
            Window::new(op.rows, op.columns),
            Planes::new(op.rows.kernel, op.columns.kernel),
            WideDivisor::new(op.groups),
            op.inputs as u64,
            op.outputs as u64,
            Divisor::new(term_sets),
            Divisor::new(filter_sets),
        ];
        b.launch_evenly(kernel, Grid::new(blocks * parts, THREADS), params);
    };
    if parts > 1 { sum_filter_parts(op, b, dw, parts, launch) } else { launch(b, dw.start) }
}
