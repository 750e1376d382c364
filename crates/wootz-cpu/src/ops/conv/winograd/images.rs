//! y or dx: for each point, the transformed squares as rows, times panels of the transformed filters.

use std::ops::Range;

use wootz_backend::task::ConvPass;

use super::guard::{Budget, Doubts, SAMPLE, Tally, raise};
use super::squares::{Band, Geometry};
use super::transform::{
    POINTS, Planes, Survey, filters, planes_len, results, squares, survey_peaks, survey_sample,
};
use crate::kernel::{MatMut, MatRef, Sink};
use crate::ops::conv::direct::Direct;
use crate::ops::conv::{Context, Method, Operands};
use crate::primitives::fetch::{Fetcher, Stripes};
use crate::primitives::product::{Blend, Product, Term, TermTable, fetcher, panel_width};
use crate::primitives::transpose::transpose;
use crate::primitives::window::{Channels, INTERLEAVE_SPARE, Interleaver, Tile};
use crate::simd::{MAX_LANES, Real, Span, vectorize};
use crate::threads::{Cut, Schedule, Tasks, carve, chunks, coordinates, room};

// The sizes below were measured on Emerald Rapids, with 48 KiB of L1 and 2 MiB of L2.

/// The most squares in a tile, and target channels in a task, for each lane of a vector.
const TASK: usize = 8;
/// A tile of so few squares spends as long transforming filters as multiplying by them.
const FEW_SQUARES: usize = 16;
/// The source channels that are transformed at a time.
const SOURCES: usize = 64;
/// The source channels whose filters are transposed at a time: their taps all but fill whole squares of vectors.
const TRANSPOSED: usize = 7;
/// The most filters whose transforms are kept for all tiles. More would not stay in cache, so each tile makes its own.
const KEPT: usize = 256 * 128;

pub(super) struct WinogradImages {
    context: Context,
    geometry: Geometry,
    /// A block of filters is a part of the sources by a panel of the targets.
    sources: Cut,
    panels: Cut,
    /// The target channels of a task.
    targets: Cut,
    /// Whether the transformed filters are kept.
    keeps: bool,
    terms: TermTable,
    /// The lengths of a thread's [`Room`].
    buffers: [usize; 9],
    schedule: Schedule,
    plain: Direct,
}

/// A thread's buffers.
struct Room<'a, T> {
    interleaver: Interleaver<'a, T>,
    band: Band<'a, T>,
    /// For each image of a tile, a band of the greatest pixels in each lane.
    peaks: &'a mut [T],
    surveys: &'a mut [Survey<T>],
    /// For each square, the source channels.
    squares: Planes<'a, T>,
    /// For each panel and square, the target channels.
    sums: Planes<'a, T>,
    /// The weights that go with a survey, for each target channel.
    weights: &'a mut [T],
    results: &'a mut [T],
    doubts: Doubts<T>,
}

struct Task {
    group: usize,
    tile: Tile,
    targets: Range<usize>,
}

impl WinogradImages {
    pub(super) fn new<T: Real>(context: Context) -> Self {
        let (Context { arch, threads, op }, [(sources, _), (targets, _)]) = (context, context.channels());
        let (lanes, width) = (arch.lanes::<T>(), panel_width::<T>(arch));
        let (most, cycles) = (TASK * lanes.max(8), context.cycles(lanes) / 2);
        let (sources, panels) =
            (Cut::at_most(sources, SOURCES, MAX_LANES), Cut { len: targets, size: width });
        let (mut geometry, mut targets) =
            (Geometry::new(context, most), Cut::at_most(targets.next_multiple_of(width), most, width));
        let tasks = |geometry: &Geometry, targets: Cut| op.groups * geometry.tiles() * targets.count();
        while !threads.is_balanced(tasks(&geometry, targets), cycles) {
            match targets.finer(width) {
                Some(finer) => targets = finer,
                None if geometry.squares() > FEW_SQUARES => {
                    geometry = Geometry::new(context, geometry.squares() - 1)
                }
                None => break,
            }
        }
        let (squares, band) = (geometry.squares(), geometry.band()[1] * lanes);
        let term = |channel| Term { left: channel, right: channel * width };
        let buffers = [
            INTERLEAVE_SPARE,
            band,
            geometry.tile(0).images.len() * band,
            4 * (SAMPLE + 1) * squares,
            planes_len(SOURCES * squares),
            planes_len(targets.size * squares),
            (SAMPLE + 1) * targets.size,
            band,
            room(block_lens(sources, panels)),
        ];
        Self {
            context,
            sources,
            panels,
            targets: Cut { len: panels.len, ..targets },
            keeps: geometry.tiles() > 2 && context.weights() <= 9 * KEPT,
            terms: TermTable::new((0..sources.size).map(term)),
            buffers,
            schedule: threads.schedule(tasks(&geometry, targets), cycles, room(buffers)),
            plain: Direct::new::<T>(context),
            geometry,
        }
    }

    /// There is a block for each group, panel of the targets and part of the sources.
    fn blocks(&self) -> [usize; 3] {
        [self.context.op.groups, self.panels.count(), self.sources.count()]
    }

    fn block_len(&self) -> usize {
        room(block_lens(self.sources, self.panels))
    }

    fn kept_len(&self) -> usize {
        if self.keeps { self.blocks().iter().product::<usize>() * self.block_len() } else { 0 }
    }

    fn kept_at(&self, [group, panel, part]: [usize; 3]) -> usize {
        ((group * self.panels.count() + panel) * self.sources.count() + part) * self.block_len()
    }

    fn is_backward(&self) -> bool {
        self.context.op.pass == ConvPass::DataGrad
    }

    /// Where the filter from a source channel to a target channel is stored.
    fn filter_at(&self, [group, source, target]: [usize; 3]) -> usize {
        let [(sources, source_stride), (targets, target_stride)] = self.context.channels();
        group * sources * targets * 9 + source * source_stride + target * target_stride
    }

    /// The memory that a block comes from.
    fn block_stripes<T: Real>(
        &self,
        weights: &[T],
        kept: &[T],
        block @ [group, panel, part]: [usize; 3],
    ) -> Stripes {
        let memory = |array: &[T]| (array.as_ptr().cast(), size_of::<T>());
        if self.keeps {
            return Stripes::new(memory(kept), self.kept_at(block), [1, self.block_len()], 0);
        }
        let (sources, targets) = (self.sources.part(part), self.panels.part(panel));
        let at = self.filter_at([group, sources.start, targets.start]);
        let [outputs, inputs] = if self.is_backward() { [sources, targets] } else { [targets, sources] };
        Stripes::new(memory(weights), at, [outputs.len(), 9 * inputs.len()], 9 * self.context.op.inputs)
    }

    fn transform_filters<T: Real>(&self, weights: &[T], [group, panel, part]: [usize; 3], to: &mut [T]) {
        let (Context { arch, op, .. }, width) = (self.context, self.panels.size);
        let (sources, targets) = (self.sources.part(part), self.panels.part(panel));
        let [planes, peaks, taps] = carve(to, block_lens(self.sources, self.panels));
        let (planes, is_reversed) = (&mut Planes::new(planes), op.flip != self.is_backward());
        peaks.fill(T::ZERO);
        if targets.len() < width {
            // What the idle lanes held might be subnormal, and so slow to multiply.
            taps.fill(T::ZERO);
        }
        for some in chunks(sources.clone(), TRANSPOSED) {
            // Backwards, the targets' filters lie side by side, and forwards the sources' do.
            for run in chunks(some.clone(), if self.is_backward() { 1 } else { TRANSPOSED }) {
                let data = &weights[self.filter_at([group, run.start, targets.start])..];
                let to = MatMut::new(
                    &mut taps[9 * (run.start - some.start) * width..],
                    [9 * run.len(), targets.len()],
                    width,
                );
                transpose(arch, MatRef { data, stride: self.context.channels()[1].1 }, to);
            }
            let (taps, at) = (&taps[..9 * some.len() * width], (some.start - sources.start) * width);
            vectorize!(arch, |v| filters(v, taps, is_reversed, (planes, at), peaks));
        }
    }

    fn task(&self, index: usize) -> Task {
        let [group, tile, targets] =
            coordinates(index, [self.context.op.groups, self.geometry.tiles(), self.targets.count()]);
        Task { group, tile: self.geometry.tile(tile), targets: self.targets.part(targets) }
    }

    fn source_channels(&self, task: &Task, part: usize) -> Channels {
        Channels::of_group([self.context.op.groups, self.sources.len], task.group, self.sources.part(part))
    }

    /// Transforms and surveys a part of the source channels.
    fn transform_squares<T: Real>(
        &self,
        operands: &Operands<'_, T>,
        task: &Task,
        part: usize,
        room: &mut Room<'_, T>,
    ) {
        let (arch, tile, channels) = (self.context.arch, &task.tile, self.source_channels(task, part));
        let (lanes, each) = (arch.lanes::<T>(), tile.rows.len() * tile.columns.len());
        for (slot, peaks) in room.peaks.chunks_mut(room.band.data.len()).take(tile.images.len()).enumerate() {
            let (first, surveys) =
                (channels.plane(tile.images.start + slot, 0), &mut room.surveys[slot * each..]);
            if part == 0 {
                peaks.fill(T::ZERO);
            }
            for some in chunks(0..channels.count, lanes) {
                room.band.load(
                    &mut room.interleaver,
                    operands.inputs[0],
                    tile,
                    first + some.start..first + some.end,
                );
                let (band, at) = (&room.band, slot * each * SOURCES + some.start);
                vectorize!(arch, |v| {
                    raise(v, band.data, peaks);
                    for channel in some.clone().filter(|&channel| part == 0 && channel < SAMPLE) {
                        survey_sample(v, band, tile, channel, surveys);
                    }
                    squares::<T, _, false>(v, band, tile, &mut room.squares, [at, SOURCES]);
                });
            }
            if part + 1 == self.sources.count() {
                vectorize!(arch, |v| survey_peaks(v, (peaks, room.band.pitch), tile, surveys));
            }
        }
    }

    /// Adds the products with a block of filters to the sums of the panel that is `offset` channels into a task.
    fn multiply<T: Real>(
        &self,
        task: &Task,
        [offset, part]: [usize; 2],
        block: &[T],
        next: &[Stripes],
        room: &mut Room<'_, T>,
    ) {
        let (arch, width, [planes, ..]) =
            (self.context.arch, self.panels.size, block_lens(self.sources, self.panels));
        let (lanes, depth) = (arch.lanes::<T>(), self.sources.part(part).len());
        let shape = [task.tile.positions(), (task.targets.len() - offset).min(width).next_multiple_of(lanes)];
        let mut fetching = fetcher::<T>(arch, next, [POINTS * shape[0], shape[1], depth]);
        for (point, right) in block[..planes].chunks(planes / POINTS).enumerate() {
            let out =
                MatMut::new(&mut room.sums.plane(point)[offset * self.geometry.squares()..], shape, width);
            let product =
                Product { left: room.squares.plane(point), right, panel: 0, terms: self.terms.first(depth) };
            product.run_fetching(
                arch,
                |square| square * SOURCES,
                Blend::SET.part(part == 0),
                out,
                &mut fetching,
            );
        }
        let peaks = &mut room.weights[SAMPLE * self.targets.size + offset..];
        vectorize!(arch, |v| raise(v, &block[planes..][..width], peaks));
    }

    /// Makes, checks and stores the results.
    fn finish<T: Real>(
        &self,
        operands: &Operands<'_, T>,
        task: &Task,
        budget: &Budget,
        out: &mut Sink<'_, T>,
        room: &mut Room<'_, T>,
    ) {
        let (Context { arch, op, .. }, &Task { group, ref tile, ref targets }) = (self.context, task);
        let (Geometry { source, target, .. }, weights) = (&self.geometry, operands.weights());
        let ([down, across], lanes, width) = (target.pixels(tile), arch.lanes::<T>(), self.panels.size);
        for (channel, row) in room.weights.chunks_mut(self.targets.size).take(SAMPLE).enumerate() {
            targets
                .clone()
                .zip(row)
                .for_each(|(target, to)| *to = weights[self.filter_at([group, channel, target]) + 4]);
        }
        for (slot, image) in tile.images.clone().enumerate() {
            let square = slot * tile.rows.len() * tile.columns.len();
            for some in chunks(targets.clone(), lanes) {
                let offset = some.start - targets.start;
                let at = (offset / width * self.geometry.squares() + square) * width + offset % width;
                let sums = (&room.sums, Span { at, len: some.len() }, width);
                let guard = (
                    &room.surveys[square..],
                    MatRef { data: &room.weights[offset..], stride: self.targets.size },
                );
                let to = ([down.len(), across.len()], &mut *room.results);
                vectorize!(arch, |v| results(v, sums, guard, to, &mut room.doubts));
                room.doubts.settle(budget, room.results, |at| {
                    let (pixel, channel) = (at / lanes, some.start + at % lanes);
                    let place = [down.start + pixel / across.len(), across.start + pixel % across.len()];
                    let mut under: [_; 9] = std::array::from_fn(|tap| source.under(place, tap));
                    if op.flip != self.is_backward() {
                        under.reverse();
                    }
                    (0..self.sources.len).map(move |from| {
                        let plane = ((image * op.groups + group) * self.sources.len + from) * source.area();
                        let taps = under.iter().zip(&weights[self.filter_at([group, from, channel])..]);
                        Tally::of(taps.filter_map(|(&pixel, &weight)| {
                            Some((operands.inputs[0].get(arch, plane + pixel?), weight))
                        }))
                    })
                });
                let first = (image * op.groups + group) * self.targets.len;
                for (row, runs) in target.runs(tile, first + some.start..first + some.end) {
                    runs.deinterleave(
                        &mut room.interleaver,
                        &room.results[row * across.len() * lanes..],
                        out,
                    );
                    (operands.finished)(runs.patch());
                }
            }
        }
    }

    fn run_tasks<T: Real>(
        &self,
        operands: &Operands<'_, T>,
        (kept, budget): (&[T], &Budget),
        tasks: Tasks<'_>,
        scratch: &mut [T],
    ) {
        let [spare, band, peaks, surveys, squares, sums, weights, results, own] =
            carve(scratch, self.buffers);
        let room = &mut Room {
            interleaver: Interleaver { arch: self.context.arch, spare, fetcher: Fetcher::default() },
            band: Band::new(&self.geometry, self.geometry.source, band),
            peaks,
            surveys: surveys.as_chunks_mut().0.as_chunks_mut().0,
            squares: Planes::new(squares),
            sums: Planes::new(sums),
            weights,
            results,
            doubts: Doubts::new(),
        };
        // SAFETY: a tile of some target channels belongs to one task.
        let (mut out, width) = (unsafe { operands.out.share() }, self.panels.size);
        for index in tasks.take_while(|_| !budget.is_spent()) {
            let (task, following) = (self.task(index), self.task(index + 1));
            room.weights.fill(T::ZERO);
            for part in 0..self.sources.count() {
                self.transform_squares(operands, &task, part, room);
                for panel in chunks(task.targets.clone(), width) {
                    let which = [task.group, panel.start / width, part];
                    let block = if self.keeps {
                        &kept[self.kept_at(which)..]
                    } else {
                        self.transform_filters(operands.weights(), which, own);
                        &*own
                    };
                    // The next block is fetched meanwhile, with the pixels that go with it and those that are written.
                    let (mut next, is_last) = ([Stripes::default(); 3], part + 1 == self.sources.count());
                    let mut which = [task.group, which[1] + 1, part];
                    if panel.end == task.targets.end {
                        let (task, part) = if is_last { (&following, 0) } else { (&task, part + 1) };
                        which = [task.group, task.targets.start / width, part];
                        next[1] = self.geometry.source.stripes(
                            operands.inputs[0].memory(),
                            &task.tile,
                            self.source_channels(task, part),
                        );
                    }
                    if is_last {
                        let channels = Channels::of_group(
                            [self.context.op.groups, self.targets.len],
                            task.group,
                            panel.clone(),
                        );
                        next[2] = self.geometry.target.stripes(out.memory(), &task.tile, channels);
                    }
                    next[0] = self.block_stripes(operands.weights(), kept, which);
                    self.multiply(&task, [panel.start - task.targets.start, part], block, &next, room);
                }
            }
            self.finish(operands, &task, budget, &mut out, room);
        }
    }
}

/// The room for a block of filters: its planes, the greatest weight of each target channel, and some taps on their way.
fn block_lens(sources: Cut, panels: Cut) -> [usize; 3] {
    [planes_len(sources.size * panels.size), panels.size, 9 * TRANSPOSED * panels.size]
}

impl<T: Real> Method<T> for WinogradImages {
    fn scratch(&self) -> usize {
        room([self.kept_len(), self.schedule.scratch()]).max(Method::<T>::scratch(&self.plain))
    }

    fn patch_width(&self) -> usize {
        let own = self.geometry.target.runs(&self.geometry.tile(0), 0..1).map(|(_, runs)| runs.len);
        own.fold(Method::<T>::patch_width(&self.plain), usize::min)
    }

    fn run(&self, operands: &Operands<'_, T>, scratch: &mut [T]) {
        let (budget, [kept, own]) =
            (Budget::new(&self.context), carve(scratch, [self.kept_len(), self.schedule.scratch()]));
        self.context.threads.for_each(kept.chunks_mut(self.block_len()).enumerate(), |(index, to)| {
            self.transform_filters(operands.weights(), coordinates(index, self.blocks()), to)
        });
        self.schedule.run(own, &|scratch, tasks| self.run_tasks(operands, (kept, &budget), tasks, scratch));
        if budget.is_spent() {
            self.plain.run(operands, scratch);
        }
    }
}
