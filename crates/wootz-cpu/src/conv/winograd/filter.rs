//! dw: the transformed squares of x times those of dy, summed over positions and transformed back.

use super::transform::{POINTS, Planes, gradients, weights};
use super::{Squares, layout, plane_len};
use crate::conv::blocks::Blocks;
use crate::conv::{Context, Method, Operands};
use crate::floats::{Real, lanes, transpose, vectorize};
use crate::operand::{Block, Rows};
use crate::product::{Blend, Product, Step, Steps, panel_width};
use crate::share::{Cut, carve, chunks, room};
use crate::window::{Layout, Stage};

// The sizes below were measured on Zen 5, with 48 KiB of L1 and 1 MiB of L2.

/// The squares in a tile.
const POSITIONS: usize = 128;
/// The most input and output channels in a task.
const CHANNELS: usize = 128;

pub(in crate::conv) struct WinogradFilter {
    x: Layout,
    dy: Layout,
    blocks: Blocks,
}

impl WinogradFilter {
    pub(in crate::conv) fn new<T: Real>(context: Context) -> Self {
        let (op, width) = (context.op, panel_width::<T>(context.arch));
        let (x, cycles) = (layout::<T>(&context, POSITIONS, 0), context.cycles(lanes::<T>(context.arch)) / 2);
        let channels = [Cut::at_most(op.inputs, CHANNELS, 1), Cut::at_most(op.outputs, CHANNELS, width)];
        Self {
            dy: x.of_target(),
            blocks: Blocks::new(context, [x.tiles(), x.tile(0).positions()], channels, width, cycles),
            x,
        }
    }

    /// The lengths of a thread's squares of x; its dy staged, transposed and transformed; its sums;
    /// and its transposed weights.
    fn buffers<T: Real>(&self) -> [usize; 6] {
        let (inputs, outputs) = (self.blocks.inputs.size, self.blocks.outputs.size);
        let width = panel_width::<T>(self.blocks.context.arch);
        let panels = 4 * plane_len(self.x.tile(0).positions() * width);
        let sums = POINTS * plane_len(inputs * outputs);
        [
            Squares::<T>::scratch(&self.x, inputs),
            self.dy.stage_len(width),
            panels,
            panels,
            sums,
            9 * inputs * outputs,
        ]
    }
}

impl<T: Real> Method<T> for WinogradFilter {
    fn scratch(&self) -> usize {
        self.blocks.scratch(room(self.buffers::<T>()))
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn run(&self, operands: &Operands<'_, T>, scratch: &mut [T]) -> bool {
        let (Context { arch, op, .. }, buffers) = (self.blocks.context, self.buffers::<T>());
        let (width, each) = (panel_width::<T>(arch), self.x.results_len());
        let steps = Steps::new(
            self.x.real_positions().enumerate().map(|(index, left)| Step { left, right: index * width }),
        );
        self.blocks.run(&operands.out, scratch, room(buffers), &|scratch, task, out| {
            let [squares, dy, transposed, transformed, sums, filters] = carve(scratch, buffers);
            let mut x = Squares::new(arch, &self.x, self.blocks.inputs.size, squares);
            let (mut dy, mut sums) = (Stage::new(arch, &self.dy, dy, T::ZERO), Planes::new(sums, POINTS));
            let (mut transposed, mut transformed) = (Planes::new(transposed, 4), Planes::new(transformed, 4));
            let (inputs, outputs) = (task.x.count, task.dy.count);
            for index in task.tiles.clone() {
                let (tile, blend) = (self.x.tile(index), Blend::SET.part(index == task.tiles.start));
                let positions = tile.positions();
                x.load(operands.inputs[0], &tile, task.x);
                dy.prepare(&tile);
                for panel in chunks(0..outputs, width) {
                    dy.load(operands.inputs[1], &tile, task.dy.part(panel.clone()));
                    for phase in 0..4 {
                        let from = Rows {
                            data: &dy.data()[phase * self.dy.copy_len..],
                            stride: self.dy.channel_len(),
                        };
                        transpose(
                            arch,
                            from,
                            Block::new(transposed.plane(phase), [positions, panel.len()], width),
                        );
                    }
                    for point in 0..POINTS {
                        if point % 4 == 0 {
                            vectorize!(
                                arch,
                                gradients::<T, _>(
                                    &transposed,
                                    point / 4,
                                    positions * width,
                                    &mut transformed
                                )
                            );
                        }
                        let (left, right) = (x.planes.plane(point), transformed.plane(point % 4));
                        let out =
                            Block::new(&mut sums.plane(point)[panel.start..], [inputs, panel.len()], outputs);
                        Product { left, right, panel: 0, path: steps.first(positions) }.run(
                            arch,
                            |row| row * each,
                            blend,
                            out,
                        );
                    }
                }
            }
            for (input, filters) in filters.chunks_mut(9 * outputs).take(inputs).enumerate() {
                vectorize!(arch, weights::<T, _>(&sums, input * outputs, outputs, op.flip, filters));
            }
            transpose(arch, Rows { data: filters, stride: outputs }, out);
        })
    }
}
