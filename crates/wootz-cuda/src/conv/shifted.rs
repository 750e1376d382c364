//! Half-precision convolution, and the data gradient at stride 1, on Hopper's tensor cores.
//!
//! Libraries transpose NCHW images before and after, which takes about as long as the convolution. This
//! kernel transposes as it loads and stores instead, and loads each pixel once for all its taps:
//! - The padded images of the batch are laid end to end as one long line of *points*, the grid. A tap is then
//!   a constant shift along that line. Points in the padding give results that are dropped.
//! - In shared memory a point is 16 bytes, eight channels, so the tensor cores can start reading at any point.
//!   Each tap is one `wgmma` on the same staged points, shifted.
//! - A stride is folded into the channels: at stride 2, each 2 × 2 cell of pixels is one point with four times
//!   the channels. That also fills the tensor cores when an image has only three. The filter is padded with
//!   zeros to whole cells, which an infinite pixel would turn into NaN, so a NaN is made again from the
//!   [definition](super::definition).
//!
//! On an H200, 64 × 128 × 56 × 56 by 3 × 3 filters takes 110 µs, against 144 through cuDNN's fastest engine.
//! Blocks are persistent. Loading warps run a few steps ahead of the two warpgroups that multiply.

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::{Conv, ConvPass, Slide};

use super::{definition, weights};
use crate::headers::{Divisor, Wgmma, c_type};
use crate::matmul::Results;
use crate::runtime::{Builder, Card, Grid, Kernel, Ptr, params};

const SOURCE: &str = include_str!("shifted.cu");
const MOST_STAGES: usize = 4;
const MOST_SHIFTS: usize = 49;
/// What finishing a tile costs, in points of one step's multiplications at one shift. A guess.
const TILE_OVERHEAD: usize = 1000;
/// Points that a loading thread has in flight, for each pixel that a load brings. On an H200, 4 did the same
/// and 2 was 6% slower.
const DEPTH: usize = 3;

/// One axis of the stride-1 convolution that is really done.
#[derive(Clone, Copy, Debug)]
struct Axis {
    /// The length of what is read, and of what is made.
    read: usize,
    made: usize,
    stride: usize,
    /// Padding before the first pixel; for a gradient it may be negative.
    before: isize,
    /// Zeros before the filter's first tap, which `before` counts too.
    lead: usize,
    shifts: usize,
    /// Points between shifts.
    spacing: usize,
    /// Points along this axis of the grid.
    grid: usize,
}

impl Axis {
    fn new(slide: Slide, pass: ConvPass) -> Option<Self> {
        let Slide { input, output, kernel, stride, dilation, before, .. } = slide;
        let (read, made, before) = match pass {
            ConvPass::Forward if stride == 1 || (matches!(stride, 2 | 4) && dilation == 1) => {
                (input, output, before as isize)
            }
            ConvPass::DataGrad if stride == 1 => (output, input, slide.reach() as isize - before as isize),
            _ => return None,
        };
        // Where the filter needs a zero anyway, it can go in front, so that cells start at even pixels.
        let lead = usize::from(before % 2 == 1 && kernel % stride != 0);
        let (before, shifts) = (before + lead as isize, kernel.div_ceil(stride));
        let needed = made + (shifts - 1) * dilation;
        // The padding after one row or image doubles as the padding before the next.
        let leading = before.max(0) as usize / stride;
        let trailing = needed.saturating_sub(read.saturating_add_signed(before).div_ceil(stride));
        let grid = needed - leading.min(trailing).min(needed - made);
        Some(Self { read, made, stride, before, lead, shifts, spacing: dilation, grid })
    }

    /// The pixels along it that can be read as one word.
    fn pixels(self) -> usize {
        if [self.stride, self.read, self.before.unsigned_abs()].iter().all(|n| n % 2 == 0) { 2 } else { 1 }
    }
}

/// A stack's channels, height and width, for what is read and made; then the grid and its tiles.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Geometry {
    stacks: [[u32; 3]; 2],
    grid: [Divisor; 2],
    filter_tiles: Divisor,
    batch: u32,
    tiles: u32,
    steps: u32,
    /// Points in a stage: a tile's and those that its shifts reach.
    span: u32,
    /// Points between shifts, down and across.
    shift: [u32; 2],
    before: [i32; 2],
}

/// One way to cut the convolution into tiles.
#[derive(Debug)]
pub(super) struct Tiles {
    axes: [Axis; 2],
    /// Channels that are read, and made.
    channels: [usize; 2],
    /// Filters in a tile: 128, or 64 with twice the points.
    filters: usize,
    /// Points for each multiplying warpgroup.
    points: usize,
    /// Warpgroups that load.
    producers: usize,
    paired: bool,
}

impl Tiles {
    fn shifts(&self) -> usize {
        self.axes[0].shifts * self.axes[1].shifts
    }

    fn steps(&self) -> usize {
        (self.channels[0] * self.axes[0].stride * self.axes[1].stride).div_ceil(16)
    }

    fn filter_tiles(&self) -> usize {
        self.channels[1].div_ceil(self.filters)
    }

    /// Elements in the packed filter.
    fn weights(&self) -> usize {
        self.filter_tiles() * self.steps() * self.shifts() * self.filters * 16
    }

    fn tile_points(&self) -> usize {
        self.points * 128 / self.filters
    }

    fn count(&self, batch: usize) -> usize {
        (batch * self.axes[0].grid * self.axes[1].grid).div_ceil(self.tile_points()) * self.filter_tiles()
    }

    fn span(&self) -> usize {
        let [down, across] = self.axes.map(|axis| (axis.shifts - 1) * axis.spacing);
        (self.tile_points() + down * self.axes[1].grid + across).next_multiple_of(4)
    }

    fn stage_bytes(&self) -> usize {
        32 * (self.shifts() * self.filters + self.span())
    }

    /// An odd number of 16-byte units, which spreads a matrix's rows over the banks.
    fn result_pitch(&self) -> usize {
        self.points.next_multiple_of(16) + 8
    }

    /// The shared memory that results pass through.
    fn result_bytes(&self) -> usize {
        2 * 128 * self.result_pitch()
    }

    fn stages(&self, shared_bytes: usize) -> usize {
        ((shared_bytes - self.result_bytes() - 256) / self.stage_bytes()).min(MOST_STAGES)
    }
}

/// The tilings worth timing: none if the card, the type or the shape is not this kernel's.
pub(super) fn tiles(op: &Conv, card: &Card) -> Vec<Tiles> {
    let (Some(rows), Some(mut columns)) = (Axis::new(op.rows, op.pass), Axis::new(op.columns, op.pass))
    else {
        return Vec::new();
    };
    let paired = columns.made % 2 == 0;
    columns.grid = columns.grid.next_multiple_of(if paired { 2 } else { 1 });
    let grid = rows.grid * columns.grid;
    let fits =
        (rows.read * columns.read).max(grid) < 1 << 26 && op.batch * grid < 1 << 30 && weights(op) < 1 << 24;
    let hopper = (card.major, card.minor) == (9, 0);
    if !hopper || op.dtype.size() != 2 || op.groups > 1 || !fits || rows.shifts * columns.shifts > MOST_SHIFTS
    {
        return Vec::new();
    }

    let channels =
        if op.pass == ConvPass::Forward { [op.inputs, op.outputs] } else { [op.outputs, op.inputs] };
    // With two loading warpgroups a thread has 128 registers, which caps its sums.
    let best = |producers: usize, most_points: usize| {
        let shapes = [128, 64]
            .into_iter()
            .flat_map(|filters| (32..=most_points).step_by(8).map(move |points| (filters, points)));
        shapes
            .map(|(filters, points)| Tiles {
                axes: [rows, columns],
                channels,
                filters,
                points,
                producers,
                paired,
            })
            .filter(|tiles| {
                tiles.stages(card.shared_bytes) >= 2 && tiles.count(op.batch).max(tiles.weights()) < 1 << 30
            })
            .min_by_key(|tiles| {
                // A step takes as long as its multiplications, its weights or its points, whichever is slowest.
                let step =
                    (tiles.shifts() * tiles.points.max(tiles.filters)).max(6 * tiles.span() / producers);
                let waves = tiles.count(op.batch).div_ceil(card.multiprocessors);
                waves * (tiles.steps() * (step + 100) + TILE_OVERHEAD + tiles.span())
            })
    };
    best(2, 184).into_iter().chain(best(1, 256)).collect()
}

pub(super) fn plan(
    op: &Conv,
    tiles: &Tiles,
    b: &mut Builder,
    results: Results<'_>,
    [first, second]: [Ptr; 2],
) {
    let (stages, cards) = (tiles.stages(b.card().shared_bytes), b.card().multiprocessors);
    let ([rows, columns], [read, made]) = (tiles.axes, tiles.channels);
    let kernel = |entry, points: usize| {
        Kernel::new(SOURCE, entry)
            .define("T", c_type(op.dtype))
            .define("STRIDE_Y", rows.stride)
            .define("STRIDE_X", columns.stride)
            .define("SHIFTS_Y", rows.shifts)
            .define("SHIFTS_X", columns.shifts)
            .define("FILTERS", tiles.filters)
            .define("POINTS", points)
    };

    // The gradient is a convolution with the filter reversed, and its two channel axes exchanged.
    let backward = op.pass == ConvPass::DataGrad;
    let [.., read_stride, made_stride] = definition::channels(op);
    let filter = [
        made,
        read,
        op.rows.kernel,
        op.columns.kernel,
        made_stride,
        read_stride,
        usize::from(op.flip != backward),
        rows.lead,
        columns.lead,
    ];
    let count = tiles.weights();
    let packed = b.scratch(2 * count);
    let params = params![packed, second, filter.map(|n| n as u32), Divisor::new(tiles.steps())];
    b.launch(kernel("pack_shifted_filter", 0), Grid::new(count / 256, 256), params);

    let geometry = Geometry {
        stacks: [[read, rows.read, columns.read], [made, rows.made, columns.made]]
            .map(|stack| stack.map(|n| n as u32)),
        grid: [rows.grid, columns.grid].map(Divisor::new),
        filter_tiles: Divisor::new(tiles.filter_tiles()),
        batch: op.batch as u32,
        tiles: tiles.count(op.batch) as u32,
        steps: tiles.steps() as u32,
        span: tiles.span() as u32,
        shift: [rows.spacing * columns.grid, columns.spacing].map(|n| n as u32),
        before: [rows.before as i32, columns.before as i32],
    };
    let has_zeros = [op.rows, op.columns].iter().any(|slide| slide.kernel % slide.stride != 0);
    let kernel = results
        .specialise(kernel("conv_shifted", tiles.points))
        .define("REPAIRS", has_zeros)
        .define("STAGES", stages)
        .define("PRODUCERS", tiles.producers)
        .define("RESULT_PITCH", tiles.result_pitch())
        .define("RAGGED", made % 16 != 0)
        .define("LAST_CHANNELS", (read - 1) % (16 / (rows.stride * columns.stride)) + 1)
        .define("IN_PLANE", rows.read * columns.read)
        .define("OUT_PLANE", rows.made * columns.made)
        .define("PIXELS", columns.pixels())
        .define("DEPTH", DEPTH * columns.pixels())
        .define("PAIRED", u8::from(tiles.paired))
        .define("MULTIPLY", Wgmma::Keep.statement(op.dtype, tiles.points));
    let grid = Grid::new(tiles.count(op.batch).min(cards), 256 + 128 * tiles.producers);
    b.launch(
        kernel,
        grid.shared(tiles.result_bytes() + stages * tiles.stage_bytes()),
        params![results.param(b), definition::param(op, [first, second]), packed, geometry],
    );
}
