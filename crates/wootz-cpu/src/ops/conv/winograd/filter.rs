//! dw: the transformed squares of x times those of dy, summed over positions and transformed back.

use super::guard::{Budget, Doubts, greatest};
use super::transform::{POINTS, Planes, gradients, weights};
use super::{Geometry, Squares, plane_len};
use crate::kernel::{MatMut, MatRef};
use crate::ops::conv::blocks::{Blocks, WeightBlock};
use crate::ops::conv::filter::Filter;
use crate::ops::conv::{Context, Method, Operands};
use crate::primitives::product::{Blend, Product, Term, TermTable};
use crate::primitives::transpose::transpose;
use crate::primitives::window::{Layout, Stage};
use crate::simd::{Real, vectorize};
use crate::threads::{Cut, carve, chunks, room};

// The sizes below were measured on Zen 5, with 48 KiB of L1 and 1 MiB of L2.

/// The squares in a tile.
const POSITIONS: usize = 128;
/// The most input and output channels in a task.
const CHANNELS: usize = 128;

pub(super) struct WinogradFilter {
    x: Geometry,
    dy: Layout,
    blocks: Blocks,
    /// The lengths of a thread's squares of x; its dy staged, transposed and transformed; its sums and its transposed
    /// weights; and the greatest element of each channel of x and of dy.
    buffers: [usize; 8],
    terms: TermTable,
    plain: Filter,
}

impl WinogradFilter {
    pub(super) fn new<T: Real>(context: Context) -> Self {
        let (op, x) = (context.op, Geometry::new::<T>(context, POSITIONS, 0));
        let (dy, width, positions) = (x.layout.of_target(), x.width, x.layout.tile(0).positions());
        let buffers = |[inputs, outputs]: [usize; 2]| {
            let (panels, sums) = (4 * plane_len(positions * width), POINTS * plane_len(inputs * outputs));
            [
                x.scratch(inputs),
                dy.stage_len(width),
                panels,
                panels,
                sums,
                9 * inputs * outputs,
                inputs,
                outputs,
            ]
        };
        let channels = [Cut::at_most(op.inputs, CHANNELS, 1), Cut::at_most(op.outputs, CHANNELS, width)];
        let cycles = context.cycles(context.arch.lanes::<T>()) / 2;
        let blocks = Blocks::new(context, [x.layout.tiles(), positions], channels, width, cycles, |sizes| {
            room(buffers(sizes))
        });
        let buffers = buffers([blocks.inputs.size, blocks.outputs.size]);
        let term = |(index, flat): (usize, usize)| Term {
            left: flat / width * blocks.inputs.size * width + flat % width,
            right: index * width,
        };
        let terms = TermTable::new(x.layout.real_positions().enumerate().map(term));
        Self { x, dy, blocks, buffers, terms, plain: Filter::new::<T>(context) }
    }

    /// The factors of a task's terms for one weight.
    fn factors<T: Real>(
        &self,
        operands: &Operands<'_, T>,
        task: &WeightBlock,
        [input, output, tap]: [usize; 3],
    ) -> impl Iterator<Item = [T; 2]> {
        let (layout @ Layout { rows, columns, .. }, arch, [x, dy]) =
            (&self.x.layout, self.x.arch, operands.inputs);
        let lines = task.tiles.clone().flat_map(move |tile| {
            let tile = layout.tile(tile);
            let (down, across) = (rows.targets(&tile.rows), columns.targets(&tile.columns));
            (0..tile.images.len() * down.len()).map(move |line| {
                (tile.images.start + line / down.len(), down.start + line % down.len(), across.clone())
            })
        });
        lines.flat_map(move |(image, row, across)| {
            let pixels = task.x.plane(image, input) * rows.source * columns.source;
            let gradients = (task.dy.plane(image, output) * rows.target + row) * columns.target;
            across.filter_map(move |column| {
                Some([
                    x.get(arch, pixels + self.x.pixel([row, column], tap)?),
                    dy.get(arch, gradients + column),
                ])
            })
        })
    }

    fn run_task<T: Real>(
        &self,
        operands: &Operands<'_, T>,
        budget: &Budget,
        task: &WeightBlock,
        scratch: &mut [T],
        out: MatMut<'_, T>,
    ) {
        let (Context { arch, op, .. }, width) = (self.blocks.context, self.x.width);
        let [squares, dy, transposed, transformed, sums, filters, x_peaks, dy_peaks] =
            carve(scratch, self.buffers);
        let (mut x, mut dy) = (
            Squares::new(&self.x, self.blocks.inputs.size, squares),
            Stage::new(arch, &self.dy, dy, T::ZERO),
        );
        let [mut transposed, mut transformed] = [transposed, transformed].map(|data| Planes::new(data, 4));
        let (mut sums, inputs, outputs) = (Planes::new(sums, POINTS), task.x.count, task.dy.count);
        x_peaks.fill(T::ZERO);
        dy_peaks.fill(T::ZERO);
        for index in task.tiles.clone() {
            let (tile, blend) = (self.x.layout.tile(index), Blend::SET.part(index == task.tiles.start));
            let (positions, stride) = (tile.positions(), self.dy.channel_len());
            x.load(operands.inputs[0], &tile, task.x, &mut |input, staged| {
                x_peaks[input] = greatest(arch, &staged[..self.x.layout.channel_len()], x_peaks[input])
            });
            dy.prepare(&tile);
            for panel in chunks(0..outputs, width) {
                dy.load(operands.inputs[1], &tile, task.dy.part(panel.clone()));
                for (peak, staged) in dy_peaks[panel.clone()].iter_mut().zip(dy.data().chunks(stride)) {
                    *peak = greatest(arch, staged, *peak);
                }
                for phase in 0..4 {
                    let from = MatRef { data: &dy.data()[phase * self.dy.copy_len..], stride };
                    transpose(
                        arch,
                        from,
                        MatMut::new(transposed.plane(phase), [positions, panel.len()], width),
                    );
                }
                for point in 0..POINTS {
                    if point % 4 == 0 {
                        vectorize!(arch, |v| gradients(
                            v,
                            &transposed,
                            point / 4,
                            positions * width,
                            &mut transformed
                        ));
                    }
                    let (left, right) = (&*x.planes.plane(point), &*transformed.plane(point % 4));
                    let out =
                        MatMut::new(&mut sums.plane(point)[panel.start..], [inputs, panel.len()], outputs);
                    Product { left, right, panel: 0, terms: self.terms.first(positions) }.run(
                        arch,
                        |row| row * width,
                        blend,
                        out,
                    );
                }
            }
        }
        let mut doubts = Doubts::new();
        for (input, &pixel) in x_peaks[..inputs].iter().enumerate() {
            let peaks = (&dy_peaks[..outputs], pixel);
            vectorize!(arch, |v| weights(v, &sums, (input, op.flip), peaks, filters, &mut doubts));
        }
        doubts.settle(budget, filters, |at| {
            let (input, stored) = (at / outputs / 9, at / outputs % 9);
            Some(self.factors(
                operands,
                task,
                [input, at % outputs, if op.flip { 8 - stored } else { stored }],
            ))
        });
        transpose(arch, MatRef { data: filters, stride: outputs }, out);
    }
}

impl<T: Real> Method<T> for WinogradFilter {
    fn scratch(&self) -> usize {
        self.blocks.scratch().max(Method::<T>::scratch(&self.plain))
    }

    fn run(&self, operands: &Operands<'_, T>, scratch: &mut [T]) {
        let budget = Budget::new(&self.blocks.context);
        self.blocks.run(&operands.out, scratch, &|scratch, task, out| {
            if !budget.is_spent() {
                self.run_task(operands, &budget, task, scratch, out);
            }
        });
        if budget.is_spent() {
            self.plain.run(operands, scratch);
        }
    }
}
