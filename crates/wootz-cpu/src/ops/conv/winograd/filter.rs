//! dw: the transformed squares of x times those of dy, summed over positions and transformed back.

use super::guard::{Budget, Doubts, Tally, raise_lanes};
use super::squares::{Band, Geometry};
use super::transform::{POINTS, Planes, planes_len, squares, weights};
use crate::kernel::{MatMut, MatRef};
use crate::ops::conv::blocks::{Blocks, WeightBlock};
use crate::ops::conv::filter::Filter;
use crate::ops::conv::{Context, Method, Operands};
use crate::primitives::fetch::Fetcher;
use crate::primitives::product::{Blend, Product, Term, TermTable, fetcher, panel_width};
use crate::primitives::transpose::transpose;
use crate::primitives::window::{INTERLEAVE_SPARE, Interleaver};
use crate::simd::{MAX_LANES, Real, vectorize};
use crate::threads::{Cut, carve, chunks, room};

// The sizes below were measured on Emerald Rapids, with 48 KiB of L1 and 2 MiB of L2.

/// The squares in a tile.
const SQUARES: usize = 64;
/// The most input and output channels in a task.
const CHANNELS: usize = 128;
/// The terms that the guard looks at together.
const RUN: usize = 16;

pub(super) struct WinogradFilter {
    geometry: Geometry,
    blocks: Blocks,
    /// The lengths of a thread's spare room; its bands, squares and greatest elements, each of x and of dy; its sums and
    /// its transposed weights.
    buffers: [usize; 9],
    terms: TermTable,
    plain: Filter,
}

impl WinogradFilter {
    pub(super) fn new<T: Real>(context: Context) -> Self {
        let (Context { arch, op, .. }, geometry) = (context, Geometry::new(context, SQUARES));
        let (lanes, width, squares) = (arch.lanes::<T>(), panel_width::<T>(arch), geometry.squares());
        let buffers = |[inputs, outputs]: [usize; 2]| {
            let (band, whole) = (geometry.band()[1] * lanes, inputs.next_multiple_of(lanes));
            let [x, dy, sums] = [whole * squares, width * squares, inputs * outputs].map(planes_len);
            [INTERLEAVE_SPARE, band, band, x, dy, whole, outputs + lanes, sums, 9 * inputs * outputs]
        };
        let channels =
            [Cut::at_most(op.inputs, CHANNELS, MAX_LANES), Cut::at_most(op.outputs, CHANNELS, width)];
        let cycles = context.cycles(lanes) / 2;
        let blocks = Blocks::new(context, [geometry.tiles(), squares], channels, width, cycles, |sizes| {
            room(buffers(sizes))
        });
        let buffers = buffers([blocks.inputs.size, blocks.outputs.size]);
        let terms =
            TermTable::new((0..squares).map(|square| Term { left: square * lanes, right: square * width }));
        Self { geometry, blocks, buffers, terms, plain: Filter::new::<T>(context) }
    }

    /// A task's terms for one weight.
    fn terms_of<T: Real>(
        &self,
        operands: &Operands<'_, T>,
        task: &WeightBlock,
        [input, output, tap]: [usize; 3],
    ) -> impl Iterator<Item = Tally> {
        let (&Geometry { source, target, .. }, arch, [x, dy]) =
            (&self.geometry, self.blocks.context.arch, operands.inputs);
        let lines = task.tiles.clone().flat_map(move |tile| {
            let tile = self.geometry.tile(tile);
            let [down, across] = target.pixels(&tile);
            (0..tile.images.len() * down.len()).map(move |line| {
                (tile.images.start + line / down.len(), down.start + line % down.len(), across.clone())
            })
        });
        let runs = lines.flat_map(move |(image, row, across)| {
            chunks(source.inside(across, tap), RUN).map(move |run| (image, row, run))
        });
        runs.filter_map(move |(image, row, run)| {
            let pixel = task.x.plane(image, input) * source.area() + source.under([row, run.start], tap)?;
            let gradient = task.dy.plane(image, output) * target.area() + row * target.shape[1] + run.start;
            let [pixels, gradients] = &mut [[T::ZERO; RUN]; 2];
            let pixels = x.view(arch, pixel..pixel + run.len(), pixels).iter().copied();
            Some(Tally::of(
                pixels.zip(dy.view(arch, gradient..gradient + run.len(), gradients).iter().copied()),
            ))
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
        let (Context { arch, op, .. }, geometry) = (self.blocks.context, &self.geometry);
        let (lanes, width, [x, dy]) = (arch.lanes::<T>(), panel_width::<T>(arch), operands.inputs);
        let [spare, x_band, dy_band, x_squares, dy_squares, x_peaks, dy_peaks, sums, filters] =
            carve(scratch, self.buffers);
        let interleaver = &mut Interleaver { arch, spare, fetcher: Fetcher::default() };
        let (mut x_band, mut dy_band) =
            (Band::new(geometry, geometry.source, x_band), Band::new(geometry, geometry.target, dy_band));
        let [mut x_squares, mut dy_squares, mut sums] = [x_squares, dy_squares, sums].map(Planes::new);
        let (inputs, outputs) = (task.x.count, task.dy.count);
        x_peaks.fill(T::ZERO);
        dy_peaks.fill(T::ZERO);
        for index in task.tiles.clone() {
            let (tile, next) = (&geometry.tile(index), &geometry.tile(index + 1));
            let images = tile.images.clone().zip((0..).step_by(tile.rows.len() * tile.columns.len()));
            for (image, square) in images.clone() {
                for some in chunks(0..inputs, lanes) {
                    x_band.load(
                        interleaver,
                        x,
                        tile,
                        task.x.plane(image, some.start)..task.x.plane(image, some.end),
                    );
                    let place = [some.start * geometry.squares() + square * lanes, lanes];
                    vectorize!(arch, |v| {
                        raise_lanes(v, x_band.data, &mut x_peaks[some.start..]);
                        squares::<T, _, false>(v, &x_band, tile, &mut x_squares, place);
                    });
                }
            }
            let wanted = [
                geometry.source.stripes(x.memory(), next, task.x),
                geometry.target.stripes(dy.memory(), next, task.dy),
            ];
            let mut fetching = fetcher::<T>(arch, &wanted, [POINTS * inputs, outputs, tile.positions()]);
            for panel in chunks(0..outputs, width) {
                for (image, square) in images.clone() {
                    for some in chunks(panel.clone(), lanes) {
                        dy_band.load(
                            interleaver,
                            dy,
                            tile,
                            task.dy.plane(image, some.start)..task.dy.plane(image, some.end),
                        );
                        let place = [square * width + some.start - panel.start, width];
                        vectorize!(arch, |v| {
                            raise_lanes(v, dy_band.data, &mut dy_peaks[some.start..]);
                            squares::<T, _, true>(v, &dy_band, tile, &mut dy_squares, place);
                        });
                    }
                }
                let (blend, apart) = (Blend::SET.part(index == task.tiles.start), geometry.squares());
                let row = |input: usize| (input & !(lanes - 1)) * apart + (input & (lanes - 1));
                for point in 0..POINTS {
                    let (left, right) = (&*x_squares.plane(point), &*dy_squares.plane(point));
                    let out =
                        MatMut::new(&mut sums.plane(point)[panel.start..], [inputs, panel.len()], outputs);
                    let product =
                        Product { left, right, panel: 0, terms: self.terms.first(tile.positions()) };
                    product.run_fetching(arch, row, blend, out, &mut fetching);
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
            self.terms_of(operands, task, [input, at % outputs, if op.flip { 8 - stored } else { stored }])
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
