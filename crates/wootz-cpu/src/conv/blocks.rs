//! Shares out the work of computing dw.
//!
//! A task owns a block of one group's weights. When there are too few blocks, the tiles are also cut into pieces,
//! whose sums are added in order afterwards.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Context;
use crate::floats::Real;
use crate::operand::{Block, Sink};
use crate::share::{Cut, Share, carve, coordinates, room};
use crate::simd;
use crate::window::Channels;

/// A piece of this many positions repays being added up.
const LONG_PIECE: usize = 2048;

pub(super) struct Blocks {
    pub context: Context,
    pub inputs: Cut,
    pub outputs: Cut,
    tiles: Cut,
    cycles: usize,
}

/// A block of weights, and the tiles that are summed for it.
pub(super) struct Task {
    pub x: Channels,
    pub dy: Channels,
    pub tiles: Range<usize>,
}

/// Given scratch and a task, fills in its weights, which have a row for each output channel.
type Work<'a, T> = dyn Fn(&mut [T], &Task, Block<'_, T>) + Sync + 'a;

impl Blocks {
    /// Cuts further, over `tiles` of `positions`, until the threads are evenly busy. Output channels stay a
    /// multiple of `unit`.
    pub(super) fn new(
        context: Context,
        [tiles, positions]: [usize; 2],
        [inputs, outputs]: [Cut; 2],
        unit: usize,
        cycles: usize,
    ) -> Self {
        let mut blocks = Self { context, inputs, outputs, tiles: Cut::into_parts(tiles, 1, 1), cycles };
        while !context.crew.is_balanced(blocks.counts().iter().product(), cycles) {
            // Cutting the tiles is the one way that repeats no staging.
            let long = blocks.tiles.size * positions >= LONG_PIECE;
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

    /// The elements that hold the pieces' sums.
    fn partials(&self) -> usize {
        if self.tiles.count() > 1 { self.tiles.count() * self.context.weights() } else { 0 }
    }

    fn buffers(&self, own: usize) -> [usize; 2] {
        [own, self.inputs.size * self.outputs.size * self.context.taps()]
    }

    fn share(&self, own: usize) -> Share {
        self.context.crew.share(self.counts().iter().product(), self.cycles, room(self.buffers(own)))
    }

    /// The scratch that [`run`](Self::run) needs, for work that needs `own` elements.
    pub(super) fn scratch(&self, own: usize) -> usize {
        room([self.partials(), self.share(own).scratch()])
    }

    /// Runs every task, stores the weights, and says whether all of the sums were finite.
    pub(super) fn run<T: Real>(
        &self,
        out: &Sink<'_, T>,
        scratch: &mut [T],
        own: usize,
        work: &Work<'_, T>,
    ) -> bool {
        let (Context { arch, crew, op }, taps, all) =
            (self.context, self.context.taps(), self.context.weights());
        let (share, counts, finite) = (self.share(own), self.counts(), AtomicBool::new(true));
        let [partials, scratch] = carve(scratch, [self.partials(), share.scratch()]);
        let pieces = Sink::native(partials);
        let sink = if self.tiles.count() > 1 { &pieces } else { out };
        share.run(scratch, &|scratch, tasks| {
            let [own, weights] = carve(scratch, self.buffers(own));
            for [piece, group, outputs, inputs] in tasks.map(|index| coordinates(index, counts)) {
                let (inputs, outputs) = (self.inputs.part(inputs), self.outputs.part(outputs));
                let x = Channels::of_group([op.groups, op.inputs], group, inputs.clone());
                let dy = Channels::of_group([op.groups, op.outputs], group, outputs);
                let (len, weights) = (x.count * taps, &mut weights[..dy.count * x.count * taps]);
                work(
                    own,
                    &Task { x, dy, tiles: self.tiles.part(piece) },
                    Block::new(weights, [dy.count, len], len),
                );
                for (row, weights) in weights.chunks(len).enumerate() {
                    let at = piece * all + ((dy.first + row) * op.inputs + inputs.start) * taps;
                    // SAFETY: a block of weights, in a piece's own sums, belongs to one task.
                    unsafe { sink.write(arch, at, weights) };
                }
                if simd::run(
                    arch,
                    #[inline(always)]
                    || any_not_finite(weights),
                ) {
                    finite.store(false, Ordering::Relaxed);
                }
            }
        });
        if let Some((first, rest)) = partials.split_at_mut_checked(all) {
            crew.each_chunk(first, &|at, sums| {
                for piece in rest.chunks(all) {
                    sums.iter_mut().zip(&piece[at..]).for_each(|(sum, &part)| *sum += part);
                }
                // SAFETY: the tasks have finished, and the chunks do not overlap.
                unsafe { out.write(arch, at, sums) };
            });
        }
        finite.into_inner()
    }
}

#[inline(always)]
fn any_not_finite<T: Real>(values: &[T]) -> bool {
    values.iter().fold(false, |found, &value| found | (value * T::ZERO).is_nan())
}
