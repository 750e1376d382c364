//! Unstrided 3 × 3 filters by Winograd's F(2 × 2, 3 × 3), with 16 multiplications for every 36.
//!
//! A position is a 2 × 2 square of results, made from a 4 × 4 square of the source. Both the squares and the
//! filters are transformed to 16 numbers, and each of the 16 is then a matrix product over the channels. Larger
//! squares would save more, but only this size needs no constant but ½ and makes each result from its own window
//! alone. See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016.
//!
//! Within a window, every pixel still meets every weight, so each result passes a [`guard`].

mod filter;
mod guard;
mod images;
mod transform;

use wootz_backend::task::{ConvPass, Slide};

use self::filter::WinogradFilter;
use self::images::WinogradImages;
use self::transform::{POINTS, Planes, squares};
use super::{Context, Method};
use crate::kernel::Source;
use crate::primitives::product::panel_width;
use crate::primitives::window::{Axis, Channels, Layout, Stage, Tile, Tiling};
use crate::simd::{Arch, MAX_LANES, Real, vectorize};
use crate::threads::{carve, chunks, room};

/// The channels that are staged at a time.
const STAGED: usize = 4;
/// The most source channels for y or dx, all of which are transformed at once.
const MOST_SOURCES: usize = 512;

/// Whether the saving repays the transforms. Measured on Zen 3, and for AVX-512 on Emerald Rapids.
pub(super) fn suits(context: &Context) -> bool {
    let (op, [(sources, _), _]) = (context.op, context.channels());
    let fits = |slide: Slide| (slide.kernel, slide.stride, slide.dilation) == (3, 1, 1) && slide.output >= 4;
    let windows = op.batch * op.rows.output * op.columns.output;
    let repays = match op.pass {
        ConvPass::FilterGrad => windows >= 256,
        _ => windows >= if context.arch.lanes::<f32>() > 8 { 256 } else { 48 } && sources <= MOST_SOURCES,
    };
    fits(op.rows) && fits(op.columns) && op.inputs.min(op.outputs) >= 32 && repays
}

pub(super) fn plan<T: Real>(context: Context) -> Box<dyn Method<T>> {
    match context.op.pass {
        ConvPass::FilterGrad => Box::new(WinogradFilter::new::<T>(context)),
        _ => Box::new(WinogradImages::new::<T>(context)),
    }
}

/// The distance between the planes of a transformed matrix: an odd number of cache lines, to spread them over its sets.
fn plane_len(elements: usize) -> usize {
    (elements.div_ceil(MAX_LANES) | 1) * MAX_LANES
}

/// How the source is cut into tiles of squares, and where those lie once transformed.
struct Geometry {
    arch: Arch,
    layout: Layout,
    /// Where a square's pixels are in a staged channel.
    taps: [usize; POINTS],
    /// The positions in a panel.
    width: usize,
}

impl Geometry {
    /// For tiles of up to `positions` squares, each of which meets `filters` filters.
    fn new<T: Real>(Context { arch, op, .. }: Context, positions: usize, filters: usize) -> Self {
        let axis = |slide: Slide| match op.pass {
            ConvPass::DataGrad => Axis::pairs(slide.output, slide.input, slide.before as isize - 2),
            _ => Axis::pairs(slide.input, slide.output, -(slide.before as isize)),
        };
        let (lanes, cycles) = (arch.lanes::<T>(), POINTS * (4 + filters / 2));
        let tiling = Tiling { images: op.batch, positions, lanes, cycles, dense: false };
        let layout = Layout::choose(axis(op.rows), axis(op.columns), tiling);
        let taps = layout.taps();
        Self { arch, layout, taps: std::array::from_fn(|tap| taps[0][tap].1), width: panel_width::<T>(arch) }
    }

    /// The lengths of the buffers of [`Squares`] for so many channels.
    fn buffers(&self, channels: usize) -> [usize; 2] {
        let positions = self.layout.flat(&self.layout.tile(0)).next_multiple_of(self.width);
        [self.layout.stage_len(STAGED), POINTS * plane_len(channels * positions)]
    }

    fn scratch(&self, channels: usize) -> usize {
        room(self.buffers(channels))
    }

    /// The source pixel under a tap of the window of the result in this row and column, unless that is padding.
    #[inline]
    fn pixel(&self, [row, column]: [usize; 2], tap: usize) -> Option<usize> {
        let along =
            |axis: &Axis, at: usize| at.checked_add_signed(axis.taps[0].first).filter(|&at| at < axis.source);
        let Layout { rows, columns, .. } = &self.layout;
        Some(along(rows, row + tap / 3)? * columns.source + along(columns, column + tap % 3)?)
    }
}

/// The transformed squares of a tile. Each of the 16 points has panels of flat positions, with a row for each channel.
struct Squares<'a, T> {
    geometry: &'a Geometry,
    stage: Stage<'a, T>,
    planes: Planes<'a, T>,
    /// The distance between panels.
    panel: usize,
}

impl<'a, T: Real> Squares<'a, T> {
    fn new(geometry: &'a Geometry, channels: usize, scratch: &'a mut [T]) -> Self {
        let [stage, planes] = carve(scratch, geometry.buffers(channels));
        let stage = Stage::new(geometry.arch, &geometry.layout, stage, T::ZERO);
        Self { geometry, stage, planes: Planes::new(planes, POINTS), panel: channels * geometry.width }
    }

    /// Transforms some channels of a tile, and shows `inspect` the stage from the start of each.
    fn load(
        &mut self,
        source: Source<'_, T>,
        tile: &Tile,
        channels: Channels,
        inspect: &mut dyn FnMut(usize, &[T]),
    ) {
        let Geometry { arch, ref layout, ref taps, width } = *self.geometry;
        let (flat, channel_len, planes) = (layout.flat(tile), layout.channel_len(), &mut self.planes);
        self.stage.prepare(tile);
        for part in chunks(0..channels.count, STAGED) {
            self.stage.load(source, tile, channels.part(part.clone()));
            for (staged, channel) in part.enumerate() {
                let from = &self.stage.data()[staged * channel_len..];
                inspect(channel, from);
                vectorize!(arch, |v| squares(
                    v,
                    (from, taps),
                    flat,
                    planes,
                    [channel * width, width, self.panel]
                ));
            }
        }
    }
}
