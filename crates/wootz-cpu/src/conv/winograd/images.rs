//! y or dx.

use std::sync::atomic::{AtomicBool, Ordering};

use wootz_backend::task::ConvPass;

use super::transform::{POINTS, Planes, filters, results};
use super::{Squares, layout, plane_len};
use crate::conv::{Context, Method, Operands};
use crate::floats::{MAX_LANES, Real, lanes, vectorize};
use crate::operand::{Block, Rows, Sink};
use crate::product::{Blend, Product, Step, Steps, panel_width};
use crate::share::{Cut, Share, carve, chunks, coordinates, room};
use crate::window::{Channels, Layout, Results};

// The sizes below were measured on Zen 5, with 48 KiB of L1 and 1 MiB of L2.

/// The squares in a tile.
const POSITIONS: usize = 128;
/// The source channels that are transformed at a time.
const SOURCES: usize = 128;
/// The most target channels in a task, and those whose sums are made at a time.
const TARGETS: (usize, usize) = (512, 32);
/// The most filters whose transforms are kept for all tiles. More would not stay in cache, so each tile makes its own.
const KEPT: usize = 256 * 128;

pub(in crate::conv) struct Winograd {
    context: Context,
    layout: Layout,
    sources: Cut,
    targets: Cut,
    /// Of the target channels again, into those whose sums are made at a time.
    bands: Cut,
    /// Whether the transformed filters are kept.
    keeps: bool,
    /// The lengths of a thread's squares, filters, sums, results and spare room.
    buffers: [usize; 5],
    share: Share,
}

impl Winograd {
    pub(in crate::conv) fn new<T: Real>(context: Context) -> Self {
        let [(sources, _), (targets, _)] = context.channels();
        let (layout, cycles) =
            (layout::<T>(&context, POSITIONS, targets), context.cycles(lanes::<T>(context.arch)) / 2);
        let bands = Cut { len: targets, size: TARGETS.1 };
        let (sources, mut targets) =
            (Cut::at_most(sources, SOURCES, MAX_LANES), Cut::at_most(targets, TARGETS.0, bands.size));
        let tasks = |targets: Cut| context.op.groups * layout.tiles() * targets.count();
        while let Some(finer) =
            targets.finer(bands.size).filter(|_| !context.crew.is_balanced(tasks(targets), cycles))
        {
            targets = finer;
        }
        // Results wait for the other source channels, if there are any.
        let waiting = if sources.count() > 1 { targets.size } else { bands.size };
        let [sums, results] =
            [bands.size, waiting].map(|channels| plane_len(channels * layout.results_len()));
        let keeps = layout.tiles() > 2 && context.weights() <= 9 * KEPT;
        let filters = if keeps { 0 } else { POINTS * plane_len(bands.size * sources.size) };
        let buffers = [
            Squares::<T>::scratch(&layout, sources.size),
            filters,
            POINTS * sums,
            4 * results,
            layout.scatter_len(),
        ];
        let share = context.crew.share(tasks(targets), cycles, room(buffers));
        Self { context, layout, sources, targets, bands, keeps, buffers, share }
    }

    /// The transformed filters come in blocks, one for each group, part of the sources and band of the targets.
    fn blocks(&self) -> [usize; 3] {
        [self.context.op.groups, self.sources.count(), self.bands.count()]
    }

    fn block_len(&self) -> usize {
        POINTS * plane_len(self.bands.size * self.sources.size)
    }

    fn kept_len(&self) -> usize {
        if self.keeps { self.blocks().iter().product::<usize>() * self.block_len() } else { 0 }
    }

    /// The distances in a block's planes between source channels and between target channels.
    fn strides(&self) -> [usize; 2] {
        if self.context.op.pass == ConvPass::DataGrad { [self.bands.size, 1] } else { [1, self.sources.size] }
    }

    /// Makes a block, in which filters keep the order that they are stored in.
    fn transform_filters<T: Real>(&self, weights: &[T], [group, part, band]: [usize; 3], to: &mut [T]) {
        let (Context { arch, op, .. }, backward) = (self.context, self.context.op.pass == ConvPass::DataGrad);
        let (sources, targets) = (self.sources.part(part), self.bands.part(band));
        let ([outputs, inputs], mut to) =
            (if backward { [sources, targets] } else { [targets, sources] }, Planes::new(to, POINTS));
        let from = Rows {
            data: &weights[((group * op.outputs + outputs.start) * op.inputs + inputs.start) * 9..],
            stride: op.inputs * 9,
        };
        let (shape, stride) = ([outputs.len(), inputs.len()], self.strides()[usize::from(!backward)]);
        vectorize!(arch, filters::<T, _>(from, shape, op.flip != backward, &mut to, stride));
    }
}

impl<T: Real> Method<T> for Winograd {
    fn scratch(&self) -> usize {
        room([self.kept_len(), self.share.scratch()])
    }

    fn is_exact(&self) -> bool {
        false
    }

    fn run(&self, operands: &Operands<'_, T>, scratch: &mut [T]) -> bool {
        let (Context { arch, op, .. }, layout) = (self.context, &self.layout);
        let [kept, scratch] = carve(scratch, [self.kept_len(), self.share.scratch()]);
        let (blocks, block_len, sink) = (self.blocks(), self.block_len(), Sink::native(kept));
        if self.keeps {
            self.context.crew.each(blocks.iter().product(), self.context.weights(), &|indices| {
                for index in indices {
                    // SAFETY: each block is made once.
                    let mut to = unsafe { sink.block(index * block_len, [1, block_len], 0) };
                    self.transform_filters(operands.weights(), coordinates(index, blocks), to.row(0));
                }
            });
        }

        let ([(sources, _), (targets, _)], [along, down]) = (self.context.channels(), self.strides());
        let (each, panel, finite) = (layout.results_len(), panel_width::<T>(arch), AtomicBool::new(true));
        let steps = Steps::new(
            (0..self.sources.size).map(|channel| Step { left: channel * along, right: channel * each }),
        );
        let counts = [op.groups, layout.tiles(), self.targets.count()];
        self.share.run(scratch, &|scratch, tasks| {
            let [squares, own, sums, flat_results, spare] = carve(scratch, self.buffers);
            let mut squares = Squares::new(arch, layout, self.sources.size, squares);
            let (mut sums, mut phases) = (Planes::new(sums, POINTS), Planes::new(flat_results, 4));
            for [group, tile, block] in tasks.map(|task| coordinates(task, counts)) {
                let (tile, block) = (layout.tile(tile), self.targets.part(block));
                let flat = layout.flat(&tile);
                for (index, part) in self.sources.parts().enumerate() {
                    squares.load(
                        operands.inputs[0],
                        &tile,
                        Channels::of_group([op.groups, sources], group, part.clone()),
                    );
                    for band in chunks(block.clone(), self.bands.size) {
                        let which = band.start / self.bands.size;
                        let filters = if self.keeps {
                            &kept[((group * blocks[1] + index) * blocks[2] + which) * block_len..]
                        } else {
                            self.transform_filters(operands.weights(), [group, index, which], own);
                            &*own
                        };
                        for point in 0..POINTS {
                            let (left, right) =
                                (&filters[point * block_len / POINTS..], squares.planes.plane(point));
                            let out = Block::new(sums.plane(point), [band.len(), flat], each);
                            Product { left, right, panel, path: steps.first(part.len()) }.run(
                                arch,
                                |row| row * down,
                                Blend::SET,
                                out,
                            );
                        }
                        let start =
                            if self.sources.count() > 1 { (band.start - block.start) * each } else { 0 };
                        for at in (0..band.len()).map(|row| [row * each, start + row * each]) {
                            if !vectorize!(
                                arch,
                                results::<T, _>(&sums, at, flat, part.start > 0, &mut phases)
                            ) {
                                finite.store(false, Ordering::Relaxed);
                            }
                        }
                        if part.end == sources {
                            let results =
                                Results { data: &phases.data[start..], channel: each, phase: phases.len };
                            let to = Channels::of_group([op.groups, targets], group, band);
                            // SAFETY: a tile of a block of target channels belongs to one task.
                            unsafe { layout.scatter(arch, results, (&operands.out, spare), &tile, to) };
                        }
                    }
                }
            }
        });
        finite.into_inner()
    }
}
