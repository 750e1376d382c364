//! Shares out the work of computing dw.
//!
//! A task owns a block of one group's weights. When there are too few blocks, the tiles are also cut into pieces,
//! whose sums are added in order afterwards.

use std::ops::Range;

use super::Context;
use crate::kernel::{Disjoint, MatMut, Sink};
use crate::primitives::long_sum::add_chains;
use crate::primitives::window::Channels;
use crate::simd::{MAX_LANES, Real};
use crate::threads::{Cut, Schedule, Threads, carve, coordinates, room, streaming};

/// A piece of this many positions repays being added up.
const LONG_PIECE: usize = 4096;

/// The most positions whose tiles are added up in one plain chain.
const CHAIN: usize = 64 << 10;

pub(super) struct Blocks {
    pub context: Context,
    pub inputs: Cut,
    pub outputs: Cut,
    tiles: Cut,
    /// The tiles in a chain.
    chain: usize,
    /// The lengths of a thread's scratch for the work itself, its weights, and its room for chains of them.
    buffers: [usize; 3],
    schedule: Schedule,
}

/// A block of weights, and the tiles that are summed for it.
pub(super) struct WeightBlock {
    pub x: Channels,
    pub dy: Channels,
    pub tiles: Range<usize>,
}

/// Given scratch and a task, fills in its weights, which have a row for each output channel.
type Work<'a, T> = dyn Fn(&mut [T], &WeightBlock, MatMut<'_, T>) + Sync + 'a;

impl Blocks {
    /// Cuts further, over `tiles` of `positions`, until the threads are evenly busy. Output channels stay a
    /// multiple of `unit`. `own` gives the scratch that the work needs, for so many input and output channels.
    pub(super) fn new(
        context: Context,
        [tiles, positions]: [usize; 2],
        [inputs, outputs]: [Cut; 2],
        unit: usize,
        cycles: usize,
        own: impl FnOnce([usize; 2]) -> usize,
    ) -> Self {
        let tasks = |cuts: [Cut; 3]| context.op.groups * cuts.map(Cut::count).iter().product::<usize>();
        let cut = |threads: Threads, mut tiles: Cut, cuts_tiles: bool| {
            let (mut inputs, mut outputs) = (inputs, outputs);
            while !threads.is_balanced(tasks([tiles, inputs, outputs]), cycles) {
                // Cutting the tiles is the one way that repeats no staging.
                let long = tiles.size * positions >= LONG_PIECE;
                match (tiles.finer(1).filter(|_| cuts_tiles), inputs.finer(8), outputs.finer(unit)) {
                    (Some(finer), ..) if long => tiles = finer,
                    (_, Some(finer), _) => inputs = finer,
                    (.., Some(finer)) => outputs = finer,
                    (Some(finer), ..) => tiles = finer,
                    _ => break,
                }
            }
            [tiles, inputs, outputs]
        };
        let [tiles, ..] = cut(context.threads.nominal(), Cut::into_parts(tiles, 1, 1), true);
        let cuts @ [_, inputs, outputs] = cut(context.threads, tiles, false);
        let (chain, weights) =
            (CHAIN.div_ceil(positions.max(64)), inputs.size * outputs.size * context.op.taps());
        let buffers =
            [own([inputs.size, outputs.size]), weights, if tiles.size > chain { 2 * weights } else { 0 }];
        let schedule = context.threads.schedule(tasks(cuts), cycles, room(buffers));
        Self { context, inputs, outputs, tiles, chain, buffers, schedule }
    }

    /// The elements that hold the pieces' sums.
    fn partials(&self) -> usize {
        if self.tiles.count() > 1 { self.tiles.count() * self.context.weights() } else { 0 }
    }

    pub(super) fn scratch(&self) -> usize {
        room([self.partials(), self.schedule.scratch()])
    }

    /// Runs every task, and stores the weights.
    pub(super) fn run<T: Real>(&self, out: &Sink<'_, T>, scratch: &mut [T], work: &Work<'_, T>) {
        let (Context { arch, threads, op }, taps, all) =
            (self.context, self.context.op.taps(), self.context.weights());
        let counts = [self.tiles.count(), op.groups, self.outputs.count(), self.inputs.count()];
        let [partials, scratch] = carve(scratch, [self.partials(), self.schedule.scratch()]);
        let pieces = Sink::Native(Disjoint::new(partials));
        self.schedule.run(scratch, &|scratch, tasks| {
            let [own, weights, spare] = carve(scratch, self.buffers);
            // SAFETY: a block of weights, in a piece's own sums, belongs to one task.
            let mut sink = unsafe { if counts[0] > 1 { pieces.share() } else { out.share() } };
            for [piece, group, outputs, inputs] in tasks.map(|index| coordinates(index, counts)) {
                let (tiles, inputs) = (self.tiles.part(piece), self.inputs.part(inputs));
                let x = Channels::of_group([op.groups, op.inputs], group, inputs.clone());
                let dy = Channels::of_group([op.groups, op.outputs], group, self.outputs.part(outputs));
                let (len, weights) = (x.count * taps, &mut weights[..dy.count * x.count * taps]);
                add_chains(arch, tiles.len().div_ceil(self.chain), weights, spare, &mut |chain, weights| {
                    let first = tiles.start + chain * self.chain;
                    let block = WeightBlock { x, dy, tiles: first..tiles.end.min(first + self.chain) };
                    work(own, &block, MatMut::new(weights, [dy.count, len], len));
                });
                let at = piece * all + (dy.first * op.inputs + inputs.start) * taps;
                sink.write_rows(arch, at, op.inputs * taps, weights, len);
            }
        });
        if let Some((first, rest)) = partials.split_at_mut_checked(all) {
            let part = threads.cut(all, streaming(size_of_val(rest)), MAX_LANES).size;
            threads.for_each(first.chunks_mut(part).enumerate(), |(index, sums)| {
                for piece in rest.chunks(all) {
                    sums.iter_mut().zip(&piece[index * part..]).for_each(|(sum, &term)| *sum += term);
                }
                // SAFETY: the chunks do not overlap.
                unsafe { out.share() }.write(arch, index * part, sums);
            });
        }
    }
}
