//! dw, as sums over the positions of staged tiles of x and dy.
//!
//! With many output channels, dy is transposed so that vectors run across them. With few, as in a depthwise
//! filter, each weight is a dot product along flat positions, with dy zero between the real ones.

use super::blocks::Blocks;
use super::{Context, Method, Operands};
use crate::floats::{Real, lanes, transpose};
use crate::operand::{Block, Rows};
use crate::product::{Blend, Dots, Product, Step, Steps, panel_width};
use crate::share::{Cut, carve, chunks, room};
use crate::window::{Layout, Stage, Tiling};

// The sizes below were measured on Zen 5, with 48 KiB of L1 and 1 MiB of L2.

/// The positions in a tile, for outer products and for dot products.
const POSITIONS: (usize, usize) = (448, 4096);
/// The elements of x that are staged at a time, and the most sums in a task.
const STAGED: usize = 64 << 10;
/// The most output channels in a task.
const OUTPUTS: usize = 128;

pub(super) struct Filter {
    x: Layout,
    dy: Layout,
    /// Whether it uses dot products.
    dots: bool,
    blocks: Blocks,
    /// The lengths of a thread's two stages, transposed dy and transposed weights.
    buffers: [usize; 4],
}

impl Filter {
    pub(super) fn new<T: Real>(context: Context, exact: bool) -> Self {
        let (Context { arch, op, .. }, taps) = (context, context.taps());
        let (lanes, width) = (lanes::<T>(arch), panel_width::<T>(arch));
        let (dots, cycles) = (2 * op.outputs <= lanes, context.cycles(lanes));
        let tiling = match dots {
            true => {
                let positions = (POSITIONS.1 / op.outputs).min(STAGED / taps).max(64);
                Tiling { images: op.batch, positions, lanes, cycles: taps * op.outputs, dense: exact }
            }
            false => Tiling { images: op.batch, positions: POSITIONS.0, lanes, cycles: 0, dense: false },
        };
        let (rows, columns) = context.axes();
        let x = Layout::choose(rows, columns, tiling);
        let dy = if dots { x.of_target_in_step() } else { x.of_target() };

        let outputs = Cut::at_most(op.outputs, OUTPUTS, width);
        let inputs = Cut::at_most(op.inputs, STAGED / x.channel_len().max(taps * outputs.size), 1);
        let blocks =
            Blocks::new(context, [x.tiles(), x.tile(0).positions()], [inputs, outputs], width, cycles);
        let (inputs, outputs) = (blocks.inputs.size, blocks.outputs.size);
        let (panels, weights) =
            (x.tile(0).positions() * outputs.next_multiple_of(width), inputs * taps * outputs);
        let [panels, sums] = if dots { [0, 0] } else { [panels, weights] };
        Self { buffers: [x.stage_len(inputs), dy.stage_len(outputs), panels, sums], x, dy, dots, blocks }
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

impl<T: Real> Method<T> for Filter {
    fn scratch(&self) -> usize {
        self.blocks.scratch(room(self.buffers))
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
        let finite =
            self.blocks.run(&operands.out, scratch, room(self.buffers), &|scratch, task, mut weights| {
                let [x, dy, panels, sums] = carve(scratch, self.buffers);
                let (mut x, mut dy) =
                    (Stage::new(arch, &self.x, x, T::ZERO), Stage::new(arch, &self.dy, dy, T::ZERO));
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
                        let dots = Dots { many: x.data(), few, len: self.x.flat(&tile), distant: false };
                        dots.run(arch, |row| offsets[row], blend, weights.part(0..outputs, 0..rows), true);
                        continue;
                    }
                    for panel in chunks(0..outputs, width) {
                        let from = Rows { data: &few.data[panel.start * few.stride..], ..few };
                        transpose(
                            arch,
                            from,
                            Block::new(
                                &mut panels[panel.start * positions..],
                                [positions, panel.len()],
                                width,
                            ),
                        );
                    }
                    let product = Product {
                        left: x.data(),
                        right: panels,
                        panel: positions * width,
                        path: steps.first(positions),
                    };
                    product.run(arch, |row| offsets[row], blend, Block::new(sums, [rows, outputs], outputs));
                }
                if !self.dots {
                    transpose(arch, Rows { data: sums, stride: outputs }, weights);
                }
            });
        finite || Method::<T>::is_exact(self)
    }
}
