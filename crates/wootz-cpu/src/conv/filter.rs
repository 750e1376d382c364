//! dw, as sums over the positions of staged tiles of x and dy.
//!
//! With many output channels, dy is transposed so that vectors run across them. With few, as in a depthwise
//! filter, each weight is a dot product along flat positions, with dy zero between the real ones. A task owns a
//! block of weights; when there are too few blocks, the tiles are cut into pieces whose sums are added in order.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::{Context, Method, Operands};
use crate::floats::{Real, lanes, transpose};
use crate::operand::{Block, Rows, Sink};
use crate::product::{Blend, Dots, Product, Step, Steps, panel_width};
use crate::share::{Cut, Share, carve, chunks, coordinates, room};
use crate::simd::Arch;
use crate::window::{Axis, Channels, Layout, Stage, Tiling};

// The sizes below were measured on Zen 5, with 48 KiB of L1 and 1 MiB of L2.

/// The positions in a tile, for outer products and for dot products.
const POSITIONS: (usize, usize) = (448, 4096);
/// The elements of x that are staged at a time, and the most sums in a task.
const STAGED: usize = 64 << 10;
/// The most output channels in a task.
const OUTPUTS: usize = 128;

/// How the weights and the tiles are cut into tasks.
pub(super) struct Blocks {
    context: Context,
    pub inputs: Cut,
    pub outputs: Cut,
    tiles: Cut,
}

/// A block of one group's weights, and the tiles that are summed for it.
pub(super) struct Task {
    pub x: Channels,
    pub dy: Channels,
    pub tiles: Range<usize>,
    /// Where the block starts, in dw and in the pieces' sums.
    at: [usize; 2],
}

impl Blocks {
    /// Cuts further until the threads are evenly busy. Output channels stay a multiple of `unit`.
    pub(super) fn new(
        context: Context,
        layout: &Layout,
        [inputs, outputs]: [Cut; 2],
        unit: usize,
        cycles: usize,
    ) -> Self {
        let mut blocks = Self { context, inputs, outputs, tiles: Cut::into_parts(layout.tiles(), 1, 1) };
        while !context.crew.is_balanced(blocks.count(), cycles) {
            // Cutting the tiles repeats no staging, and a long piece repays the adding up.
            let long = blocks.tiles.size * layout.tile(0).positions() >= 2048;
            match (blocks.tiles.finer(1), blocks.inputs.finer(8), blocks.outputs.finer(unit)) {
                (Some(finer), ..) if long => blocks.tiles = finer,
                (_, Some(finer), _) => blocks.inputs = finer,
                (.., Some(finer)) => blocks.outputs = finer,
                (Some(finer), ..) => blocks.tiles = finer,
                _ => break,
            }
        }
        blocks
    }

    fn counts(&self) -> [usize; 4] {
        [self.tiles.count(), self.context.op.groups, self.outputs.count(), self.inputs.count()]
    }

    pub(super) fn count(&self) -> usize {
        self.counts().iter().product()
    }

    /// The elements that hold the pieces' sums.
    pub(super) fn partials(&self) -> usize {
        if self.tiles.count() > 1 { self.tiles.count() * self.context.weights() } else { 0 }
    }

    pub(super) fn task(&self, index: usize) -> Task {
        let (op, [piece, group, outputs, inputs]) = (self.context.op, coordinates(index, self.counts()));
        let channels = |all: usize, part: Range<usize>| Channels {
            per_image: op.groups * all,
            first: group * all + part.start,
            count: part.len(),
        };
        let (inputs, dy) = (self.inputs.part(inputs), channels(op.outputs, self.outputs.part(outputs)));
        let at = (dy.first * op.inputs + inputs.start) * self.context.taps();
        Task {
            x: channels(op.inputs, inputs),
            dy,
            tiles: self.tiles.part(piece),
            at: [at, piece * self.context.weights() + at],
        }
    }

    /// Stores a task's weights, which have a row for each output channel, and says whether they are finite.
    ///
    /// # Safety
    /// No other thread stores the same task, or uses the sinks in another way.
    pub(super) unsafe fn store<T: Real>(&self, task: &Task, weights: &[T], sinks: [&Sink<'_, T>; 2]) -> bool {
        let (which, taps) = (usize::from(self.tiles.count() > 1), self.context.taps());
        let weights = &weights[..task.dy.count * task.x.count * taps];
        for (row, weights) in weights.chunks(task.x.count * taps).enumerate() {
            // SAFETY: a block of weights, in a piece's own sums, belongs to one task.
            unsafe {
                sinks[which].write(
                    self.context.arch,
                    task.at[which] + row * self.context.op.inputs * taps,
                    weights,
                )
            };
        }
        self.context.arch.dispatch(
            #[inline(always)]
            || weights.iter().fold(true, |finite, &weight| finite & !(weight * T::ZERO).is_nan()),
        )
    }

    /// Adds up the pieces, if there are several.
    pub(super) fn finish<T: Real>(&self, partials: &mut [T], out: &Sink<'_, T>) {
        let Some((first, rest)) = partials.split_at_mut_checked(self.context.weights()) else { return };
        self.context.crew.each_chunk(first, &|at, sums| {
            for piece in rest.chunks(self.context.weights()) {
                sums.iter_mut().zip(&piece[at..]).for_each(|(sum, &part)| *sum += part);
            }
            // SAFETY: the tasks have finished, and the chunks do not overlap.
            unsafe { out.write(self.context.arch, at, sums) };
        });
    }
}

pub(super) struct Filter {
    x: Layout,
    dy: Layout,
    /// Whether it uses dot products.
    dots: bool,
    blocks: Blocks,
    /// The lengths of a thread's two stages, transposed dy, transposed sums and weights.
    buffers: [usize; 5],
    share: Share,
}

impl Filter {
    pub(super) fn new<T: Real>(context: Context, exact: bool) -> Self {
        let (Context { arch, crew, op }, taps) = (context, context.taps());
        let (lanes, width) = (lanes::<T>(arch), panel_width::<T>(arch));
        let (dots, cycles) = (2 * op.outputs <= lanes, context.cycles(lanes));
        let tiling = match dots {
            true => {
                let positions = (POSITIONS.1 / op.outputs).min(STAGED / taps).max(64);
                Tiling { images: op.batch, positions, lanes, cycles: taps * op.outputs, dense: exact }
            }
            false => Tiling { images: op.batch, positions: POSITIONS.0, lanes, cycles: 0, dense: false },
        };
        let x = Layout::choose(Axis::forward(&op.rows), Axis::forward(&op.columns), tiling);
        let dy = if dots { x.of_target_in_step() } else { x.of_target() };

        let outputs = Cut::at_most(op.outputs, OUTPUTS, width);
        let inputs = Cut::at_most(op.inputs, STAGED / x.channel_len().max(taps * outputs.size), 1);
        let blocks = Blocks::new(context, &x, [inputs, outputs], width, cycles);
        let (inputs, outputs) = (blocks.inputs.size, blocks.outputs.size);
        let (panels, weights) =
            (x.tile(0).positions() * outputs.next_multiple_of(width), inputs * taps * outputs);
        let [panels, sums] = if dots { [0, 0] } else { [panels, weights] };
        let buffers = [x.stage_len(inputs), dy.stage_len(outputs), panels, sums, weights];
        let share = crew.share(blocks.count(), cycles, room(buffers));
        Self { x, dy, dots, blocks, buffers, share }
    }

    /// Where each weight of an output channel, in the order that they are stored, finds its x in the stage.
    fn offsets(&self) -> Vec<usize> {
        let context = &self.blocks.context;
        let mut taps = vec![0; context.taps()];
        self.x.taps().concat().into_iter().for_each(|(tap, offset)| taps[context.stored_tap(tap)] = offset);
        let channels = (0..self.blocks.inputs.size).map(|channel| channel * self.x.channel_len());
        channels.flat_map(|start| taps.iter().map(move |tap| start + tap)).collect()
    }
}

/// Turns `channels` rows of `positions` into panels whose rows are the positions.
pub(super) fn panels<T: Real>(
    arch: Arch,
    from: Rows<'_, T>,
    [channels, positions]: [usize; 2],
    to: &mut [T],
) {
    let width = panel_width::<T>(arch);
    for panel in chunks(0..channels, width) {
        let from = Rows { data: &from.data[panel.start * from.stride..], ..from };
        transpose(
            arch,
            from,
            Block::new(&mut to[panel.start * positions..], [positions, panel.len()], width),
        );
    }
}

impl<T: Real> Method<T> for Filter {
    fn scratch(&self) -> usize {
        room([self.blocks.partials(), self.share.scratch()])
    }

    fn is_exact(&self) -> bool {
        let tile = self.x.tile(0);
        !self.dots || self.x.flat(&tile) == tile.positions()
    }

    fn run(&self, operands: &Operands<'_, T>, scratch: &mut [T]) -> bool {
        let (arch, taps) = (self.blocks.context.arch, self.blocks.context.taps());
        let (offsets, width) = (self.offsets(), panel_width::<T>(arch));
        let terms =
            self.x.real_positions().enumerate().map(|(index, left)| Step { left, right: index * width });
        let steps = if self.dots { Steps::default() } else { Steps::new(terms) };
        let [partials, scratch] = carve(scratch, [self.blocks.partials(), self.share.scratch()]);
        let (pieces, finite) = (Sink::native(partials), AtomicBool::new(true));
        self.share.run(scratch, &|scratch, tasks| {
            let [x, dy, transposed, sums, weights] = carve(scratch, self.buffers);
            let (mut x, mut dy) =
                (Stage::new(arch, &self.x, x, T::ZERO), Stage::new(arch, &self.dy, dy, T::ZERO));
            for task in tasks.map(|index| self.blocks.task(index)) {
                let (rows, outputs) = (task.x.count * taps, task.dy.count);
                for index in task.tiles.clone() {
                    let (tile, blend) = (self.x.tile(index), Blend::SET.part(index == task.tiles.start));
                    x.prepare(&tile);
                    x.load(operands.inputs[0], &tile, task.x);
                    dy.prepare(&tile);
                    dy.load(operands.inputs[1], &tile, task.dy);
                    let (few, positions) =
                        (Rows { data: dy.data(), stride: self.dy.channel_len() }, tile.positions());
                    if self.dots {
                        let dots = Dots { many: x.data(), few, len: self.x.flat(&tile) };
                        dots.run(
                            arch,
                            |row| offsets[row],
                            blend,
                            Block::new(weights, [outputs, rows], rows),
                            true,
                        );
                    } else {
                        panels(arch, few, [outputs, positions], transposed);
                        let product = Product {
                            left: x.data(),
                            right: transposed,
                            panel: positions * width,
                            path: steps.first(positions),
                        };
                        product.run(
                            arch,
                            |row| offsets[row],
                            blend,
                            Block::new(sums, [rows, outputs], outputs),
                        );
                    }
                }
                if !self.dots {
                    transpose(
                        arch,
                        Rows { data: sums, stride: outputs },
                        Block::new(weights, [outputs, rows], rows),
                    );
                }
                // SAFETY: each task is run once.
                if !unsafe { self.blocks.store(&task, weights, [&operands.out, &pieces]) } {
                    finite.store(false, Ordering::Relaxed);
                }
            }
        });
        self.blocks.finish(partials, &operands.out);
        finite.into_inner() || Method::<T>::is_exact(self)
    }
}
