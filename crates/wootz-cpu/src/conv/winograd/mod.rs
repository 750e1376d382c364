//! Unstrided 3 × 3 filters by Winograd's F(2 × 2, 3 × 3), with 16 multiplications for every 36.
//!
//! A position is a 2 × 2 square of results, made from a 4 × 4 square of the source. Both the squares and the
//! filters are transformed to 16 numbers, and each of the 16 is then a matrix product over the channels. Larger
//! squares would save more, but only this size needs no constant but ½ and makes each result from its own window
//! alone, which keeps it about as accurate as the plain sum. See Lavin and Gray, "Fast Algorithms for
//! Convolutional Neural Networks", 2016.

mod filter;
mod images;
mod transform;

use wootz_backend::task::{ConvPass, Slide};

pub(super) use self::filter::WinogradFilter;
pub(super) use self::images::Winograd;
use self::transform::{POINTS, Planes, squares};
use super::Context;
use crate::floats::{MAX_LANES, Real, lanes, vectorize};
use crate::operand::Source;
use crate::share::{carve, chunks, room};
use crate::simd::Arch;
use crate::window::{Axis, Channels, Layout, Stage, Tile, Tiling};

/// The channels that are staged at a time.
const STAGED: usize = 4;

/// Whether the saving repays the transforms. Measured on Zen 5.
pub(super) fn suits(context: &Context) -> bool {
    let op = context.op;
    let fits = |slide: Slide| (slide.kernel, slide.stride, slide.dilation) == (3, 1, 1) && slide.output >= 4;
    let windows = op.batch * op.rows.output * op.columns.output;
    fits(op.rows) && fits(op.columns) && op.inputs.min(op.outputs) >= 32 && windows >= 256
}

/// The layout of tiles of up to `positions` squares, each of which meets `channels` filters.
fn layout<T: Real>(context: &Context, positions: usize, channels: usize) -> Layout {
    let op = context.op;
    let axis = |slide: Slide| match op.pass {
        ConvPass::DataGrad => Axis::pairs(slide.output, slide.input, slide.before as isize - 2),
        _ => Axis::pairs(slide.input, slide.output, -(slide.before as isize)),
    };
    let (lanes, cycles) = (lanes::<T>(context.arch), POINTS * (4 + channels / 2));
    Layout::choose(
        axis(op.rows),
        axis(op.columns),
        Tiling { images: op.batch, positions, lanes, cycles, dense: false },
    )
}

/// The distance between the planes of a transformed matrix: an odd number of cache lines, to spread them over its sets.
fn plane_len(elements: usize) -> usize {
    (elements.div_ceil(MAX_LANES) | 1) * MAX_LANES
}

/// The transformed squares of a tile: for each of the 16 points, a row of flat positions for each channel.
struct Squares<'a, T> {
    arch: Arch,
    layout: &'a Layout,
    stage: Stage<'a, T>,
    taps: [usize; POINTS],
    planes: Planes<'a, T>,
}

impl<'a, T: Real> Squares<'a, T> {
    fn buffers(layout: &Layout, channels: usize) -> [usize; 2] {
        [layout.stage_len(STAGED), POINTS * plane_len(channels * layout.results_len())]
    }

    fn scratch(layout: &Layout, channels: usize) -> usize {
        room(Self::buffers(layout, channels))
    }

    fn new(arch: Arch, layout: &'a Layout, channels: usize, scratch: &'a mut [T]) -> Self {
        let ([stage, planes], taps) = (carve(scratch, Self::buffers(layout, channels)), layout.taps());
        let (stage, taps) =
            (Stage::new(arch, layout, stage, T::ZERO), std::array::from_fn(|tap| taps[0][tap].1));
        Self { arch, layout, stage, taps, planes: Planes::new(planes, POINTS) }
    }

    fn load(&mut self, source: Source<'_, T>, tile: &Tile, channels: Channels) {
        self.stage.prepare(tile);
        let (flat, each, channel_len) =
            (self.layout.flat(tile), self.layout.results_len(), self.layout.channel_len());
        for part in chunks(0..channels.count, STAGED) {
            self.stage.load(source, tile, channels.part(part.clone()));
            for (staged, channel) in part.enumerate() {
                let from = &self.stage.data()[staged * channel_len..];
                vectorize!(
                    self.arch,
                    squares::<T, _>(from, &self.taps, flat, &mut self.planes, channel * each)
                );
            }
        }
    }
}
