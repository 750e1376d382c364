//! dw, as sums over the positions of staged tiles of x and dy.
//!
//! With many output channels, dy is transposed so that vectors run across them. With few, as in a depthwise
//! filter, each weight is a dot product along flat positions.

use super::blocks::Blocks;
use super::{Context, Method, Operands};
use crate::kernel::{MatMut, MatRef};
use crate::primitives::product::{Blend, Dots, Product, Term, TermTable, panel_width};
use crate::primitives::transpose::transpose;
use crate::primitives::window::{Layout, Stage, Tiling};
use crate::simd::Real;
use crate::threads::{Cut, carve, chunks, room};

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
    /// Where each weight of an output channel, in the order that they are stored, finds its x in the stage.
    offsets: Vec<usize>,
    /// For outer products, one for each position of a tile.
    terms: TermTable,
}

impl Filter {
    pub(super) fn new<T: Real>(context: Context) -> Self {
        let (Context { arch, op, .. }, taps) = (context, context.op.taps());
        let (lanes, width) = (arch.lanes::<T>(), panel_width::<T>(arch));
        let (dots, cycles) = (2 * op.outputs <= lanes, context.cycles(lanes));
        let tiling = match dots {
            true => {
                let positions = (POSITIONS.1 / op.outputs).min(STAGED / taps).max(64);
                Tiling { images: op.batch, positions, lanes, cycles: taps * op.outputs, tail: 0, dense: true }
            }
            false => {
                Tiling { images: op.batch, positions: POSITIONS.0, lanes, cycles: 0, tail: 0, dense: false }
            }
        };
        let (rows, columns) = context.axes();
        let x = Layout::choose(rows, columns, tiling);
        let dy = x.of_target();

        let outputs = Cut::at_most(op.outputs, OUTPUTS, width);
        let inputs = Cut::at_most(op.inputs, STAGED / x.channel_len().max(taps * outputs.size), 1);
        let positions = x.tile(0).positions();
        let buffers = |[inputs, outputs]: [usize; 2]| {
            let [panels, sums] = if dots {
                [0, 0]
            } else {
                [positions * outputs.next_multiple_of(width), inputs * taps * outputs]
            };
            [x.stage_len(inputs), dy.stage_len(outputs), panels, sums]
        };
        let blocks =
            Blocks::new(context, [x.tiles(), positions], [inputs, outputs], width, cycles, |sizes| {
                room(buffers(sizes))
            });
        let buffers = buffers([blocks.inputs.size, blocks.outputs.size]);

        let mut stored = vec![0; taps];
        x.taps().concat().into_iter().for_each(|(tap, offset)| stored[context.stored_tap(tap)] = offset);
        let channels = (0..blocks.inputs.size).map(|channel| channel * x.channel_len());
        let offsets = channels.flat_map(|start| stored.iter().map(move |tap| start + tap)).collect();
        let term = |(index, left)| Term { left, right: index * width };
        let terms = if dots {
            TermTable::default()
        } else {
            TermTable::new(x.real_positions().enumerate().map(term))
        };
        Self { x, dy, dots, blocks, buffers, offsets, terms }
    }
}

impl<T: Real> Method<T> for Filter {
    fn scratch(&self) -> usize {
        self.blocks.scratch()
    }

    fn run(&self, operands: &Operands<'_, T>, scratch: &mut [T]) {
        let (arch, taps) = (self.blocks.context.arch, self.blocks.context.op.taps());
        let (Self { offsets, terms, .. }, width) = (self, panel_width::<T>(arch));
        self.blocks.run(&operands.out, scratch, &|scratch, task, mut weights| {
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
                    (MatRef { data: dy.data(), stride: self.dy.channel_len() }, tile.positions());
                if self.dots {
                    let dots = Dots { many: x.data(), few, len: positions, distant: false };
                    dots.run(arch, |row| offsets[row], blend, weights.part(0..outputs, 0..rows), true);
                    continue;
                }
                for panel in chunks(0..outputs, width) {
                    let from = MatRef { data: &few.data[panel.start * few.stride..], ..few };
                    transpose(
                        arch,
                        from,
                        MatMut::new(&mut panels[panel.start * positions..], [positions, panel.len()], width),
                    );
                }
                let product = Product {
                    left: x.data(),
                    right: panels,
                    panel: positions * width,
                    terms: terms.first(positions),
                };
                product.run(arch, |row| offsets[row], blend, MatMut::new(sums, [rows, outputs], outputs));
            }
            if !self.dots {
                transpose(arch, MatRef { data: sums, stride: outputs }, weights);
            }
        });
    }
}
