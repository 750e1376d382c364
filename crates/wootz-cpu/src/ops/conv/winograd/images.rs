//! y or dx.

use wootz_backend::task::ConvPass;

use super::guard::{Budget, Doubts, SAMPLE, greatest, raise};
use super::transform::{POINTS, Planes, filters, results, survey};
use super::{Geometry, Squares, plane_len};
use crate::kernel::MatMut;
use crate::ops::conv::direct::Direct;
use crate::ops::conv::{Context, Method, Operands};
use crate::primitives::product::{Blend, Product, ROWS, Term, TermTable};
use crate::primitives::window::{Channels, Layout, Results, Tile};
use crate::simd::{MAX_LANES, Real, vectorize};
use crate::threads::{Cut, Schedule, carve, chunks, coordinates, room};

// The sizes below were measured on Zen 3, with 32 KiB of L1 and 512 KiB of L2.

/// The squares in a tile.
const POSITIONS: usize = 128;
/// The source and target channels in a block of filters, which are transformed together.
const BLOCK: [usize; 2] = [128, 48];
/// The most filters whose transforms are kept for all tiles. More would not stay in cache, so each tile makes its own.
const KEPT: usize = 256 * 128;

pub(super) struct WinogradImages {
    context: Context,
    geometry: Geometry,
    /// The channels of a block.
    sources: Cut,
    bands: Cut,
    /// The target channels of a task.
    targets: Cut,
    /// Whether the transformed filters are kept.
    keeps: bool,
    /// The distances in a block's planes between source channels and between target channels.
    strides: [usize; 2],
    terms: TermTable,
    /// The lengths of a thread's squares; the greatest of their pixels as staged, and their survey; its filters, their
    /// greatest weights; its sums, results and spare room.
    buffers: [usize; 8],
    schedule: Schedule,
    plain: Direct,
}

/// The room for a block: its 16 planes, and then the greatest weight of each target channel.
fn block_lens(sources: Cut, bands: Cut) -> [usize; 2] {
    let bands = bands.size.next_multiple_of(MAX_LANES);
    [POINTS * plane_len(bands * sources.size.next_multiple_of(MAX_LANES)), bands]
}

impl WinogradImages {
    pub(super) fn new<T: Real>(context: Context) -> Self {
        let (Context { arch, threads, op }, [(sources, _), (targets, _)]) = (context, context.channels());

        let (geometry, lanes) = (Geometry::new::<T>(context, POSITIONS, targets), arch.lanes::<T>());
        let (layout, cycles) = (&geometry.layout, context.cycles(lanes) / 2);
        let squares = geometry.scratch(sources);
        let (sources, bands) =
            (Cut::at_most(sources, BLOCK[0], MAX_LANES), Cut::at_most(targets, BLOCK[1], ROWS));
        let tasks = |targets: Cut| op.groups * layout.tiles() * targets.count();
        let mut targets = Cut { len: targets, size: targets };
        while let Some(finer) =
            targets.finer(bands.size).filter(|_| !threads.is_balanced(tasks(targets), cycles))
        {
            targets = finer;
        }
        let keeps = layout.tiles() > 2 && context.weights() <= 9 * KEPT;
        let strides = match op.pass {
            ConvPass::DataGrad => [bands.size.next_multiple_of(lanes), 1],
            _ => [1, sources.size.next_multiple_of(lanes)],
        };
        let term = |channel| Term { left: channel * strides[0], right: channel * geometry.width };
        let (terms, plane) =
            (TermTable::new((0..sources.size).map(term)), plane_len(bands.size * layout.results_len()));
        let buffers = [
            squares,
            layout.channel_len() + MAX_LANES,
            4 * (SAMPLE + 1) * layout.results_len(),
            if keeps { 0 } else { room(block_lens(sources, bands)) },
            bands.size,
            POINTS * plane,
            4 * plane,
            layout.scatter_len(),
        ];
        let (schedule, plain) =
            (threads.schedule(tasks(targets), cycles, room(buffers)), Direct::new::<T>(context));
        Self { context, geometry, sources, bands, targets, keeps, strides, terms, buffers, schedule, plain }
    }

    /// There is a block for each group, band of the targets and part of the sources.
    fn blocks(&self) -> [usize; 3] {
        [self.context.op.groups, self.bands.count(), self.sources.count()]
    }

    fn block_len(&self) -> usize {
        room(block_lens(self.sources, self.bands))
    }

    fn kept_len(&self) -> usize {
        if self.keeps { self.blocks().iter().product::<usize>() * self.block_len() } else { 0 }
    }

    /// Whether the taps are stored last first.
    fn is_reversed(&self) -> bool {
        self.context.op.flip != (self.context.op.pass == ConvPass::DataGrad)
    }

    /// Makes a block, in which filters keep the order that they are stored in.
    fn transform_filters<T: Real>(&self, weights: &[T], [group, band, part]: [usize; 3], to: &mut [T]) {
        let (Context { arch, op, .. }, backward) = (self.context, self.context.op.pass == ConvPass::DataGrad);
        let (sources, targets) = (self.sources.part(part), self.bands.part(band));
        let [outputs, inputs] = if backward { [sources, targets] } else { [targets, sources] };
        let [planes, peaks] = carve(to, block_lens(self.sources, self.bands));
        let (planes, stride) = (&mut Planes::new(planes, POINTS), self.strides[usize::from(!backward)]);
        peaks.fill(T::ZERO);
        for (index, output) in outputs.enumerate() {
            let row = &weights[((group * op.outputs + output) * op.inputs + inputs.start) * 9..]
                [..inputs.len() * 9];
            let mut own = [T::ZERO; BLOCK[0]];
            let each = if backward { &mut *peaks } else { &mut own[..] };
            vectorize!(arch, |v| filters(v, row, self.is_reversed(), (planes, index * stride), each));
            if !backward {
                peaks[index] = greatest(arch, &own[..inputs.len()], T::ZERO);
            }
        }
    }

    /// The weight that a target channel gives to a source channel and a tap.
    fn filters_of<T: Real>(
        &self,
        operands: &Operands<'_, T>,
        [group, target]: [usize; 2],
    ) -> impl Fn(usize, usize) -> T {
        let ([(sources, source_stride), (targets, target_stride)], is_reversed) =
            (self.context.channels(), self.is_reversed());
        let weights = &operands.weights()[group * sources * targets * 9 + target * target_stride..];
        move |source, tap| weights[source * source_stride + if is_reversed { 8 - tap } else { tap }]
    }

    /// The factors of the terms of one result: that of a target channel at a flat position of a tile, in one of the
    /// four phases. `None` if no result is there.
    fn factors<T: Real>(
        &self,
        operands: &Operands<'_, T>,
        tile: &Tile,
        [group, target]: [usize; 2],
        [position, phase]: [usize; 2],
    ) -> Option<impl Iterator<Item = [T; 2]>> {
        let Layout { ref rows, ref columns, pitch, image_pitch, .. } = self.geometry.layout;
        let (Context { arch, op, .. }, [(sources, _), _]) = (self.context, self.context.channels());
        let (down, across) = (rows.targets(&tile.rows), columns.targets(&tile.columns));
        let image = tile.images.start + position / image_pitch;
        let at = [
            down.start + position % image_pitch / pitch * 2 + phase / 2,
            across.start + position % pitch * 2 + phase % 2,
        ];
        if image >= tile.images.end || at[0] >= down.end || at[1] >= across.end {
            return None;
        }
        let (first, area) = ((image * op.groups + group) * sources, rows.source * columns.source);
        let weight = self.filters_of(operands, [group, target]);
        Some((0..9 * sources).filter_map(move |term| {
            let (source, tap) = (term / 9, term % 9);
            let pixel = operands.inputs[0].get(arch, (first + source) * area + self.geometry.pixel(at, tap)?);
            Some([pixel, weight(source, tap)])
        }))
    }

    fn run_tasks<T: Real>(
        &self,
        operands: &Operands<'_, T>,
        (kept, budget): (&[T], &Budget),
        tasks: std::ops::Range<usize>,
        scratch: &mut [T],
    ) {
        let (Context { arch, op, .. }, Geometry { layout, taps, width, .. }) = (self.context, &self.geometry);
        let ([(sources, _), (targets, _)], each) = (self.context.channels(), layout.results_len());
        let [squares, staged_peaks, pixels, own, weight_peaks, sums, phases, spare] =
            carve(scratch, self.buffers);
        let (mut squares, mut pixels) =
            (Squares::new(&self.geometry, sources, squares), Planes::new(pixels, 4));
        let (mut sums, mut phases, mut doubts) =
            (Planes::new(sums, POINTS), Planes::new(phases, 4), Doubts::new());
        let (counts, [planes_len, _]) =
            ([op.groups, layout.tiles(), self.targets.count()], block_lens(self.sources, self.bands));
        // SAFETY: a tile of some target channels belongs to one task.
        let mut out = unsafe { operands.out.share() };
        for [group, tile, channels] in
            tasks.map(|task| coordinates(task, counts)).take_while(|_| !budget.is_spent())
        {
            let (tile, all) =
                (layout.tile(tile), Channels::of_group([op.groups, sources], group, 0..sources));
            let flat = layout.flat(&tile);
            let mut note = |staged: &[T], index| {
                vectorize!(arch, |v| survey(v, (staged, taps), flat, &mut pixels, index))
            };
            staged_peaks.fill(T::ZERO);
            squares.load(operands.inputs[0], &tile, all, &mut |channel, staged| {
                raise(arch, &staged[..layout.channel_len()], staged_peaks);
                if channel < SAMPLE {
                    note(staged, channel);
                }
            });
            note(staged_peaks, SAMPLE);

            for band in chunks(self.targets.part(channels), self.bands.size) {
                weight_peaks.fill(T::ZERO);
                for (index, part) in self.sources.parts().enumerate() {
                    let ([_, bands, parts], which) = (self.blocks(), band.start / self.bands.size);
                    let block = if self.keeps {
                        &kept[((group * bands + which) * parts + index) * self.block_len()..]
                    } else {
                        self.transform_filters(operands.weights(), [group, which, index], own);
                        &*own
                    };
                    raise(arch, &block[planes_len..][..band.len()], weight_peaks);
                    for (point, left) in block[..planes_len].chunks(planes_len / POINTS).enumerate() {
                        let (right, terms) = (
                            &squares.planes.plane(point)[part.start * width..],
                            self.terms.first(part.len()),
                        );
                        let out = MatMut::new(
                            sums.plane(point),
                            [band.len(), flat.next_multiple_of(arch.lanes::<T>())],
                            each,
                        );
                        Product { left, right, panel: squares.panel, terms }.run(
                            arch,
                            |row| row * self.strides[1],
                            Blend::SET.part(index == 0),
                            out,
                        );
                    }
                }
                for (row, target) in band.clone().enumerate() {
                    let (mut weights, own) =
                        ([weight_peaks[row]; SAMPLE + 1], self.filters_of(operands, [group, target]));
                    (0..SAMPLE).for_each(|source| weights[source] = T::of(own(source, 4).to_f64().abs()));
                    let surveyed = (&pixels, weights);
                    vectorize!(arch, |v| results(
                        v,
                        &sums,
                        [row * each, flat],
                        surveyed,
                        &mut phases,
                        &mut doubts
                    ));
                }
                let plane = phases.len;
                doubts.settle(budget, phases.data, |at| {
                    let (row, position) = (at % plane / each, at % plane % each);
                    self.factors(operands, &tile, [group, band.start + row], [position, at / plane])
                });
                let to = Channels::of_group([op.groups, targets], group, band);
                layout.scatter(
                    arch,
                    Results { data: phases.data, channel: each, phase: plane },
                    (&mut out, spare),
                    &tile,
                    to,
                );
                layout.patches(&tile, to).for_each(operands.finished);
            }
        }
    }
}

impl<T: Real> Method<T> for WinogradImages {
    fn scratch(&self) -> usize {
        room([self.kept_len(), self.schedule.scratch()]).max(Method::<T>::scratch(&self.plain))
    }

    fn patch_width(&self) -> usize {
        self.geometry.layout.patch_width().min(Method::<T>::patch_width(&self.plain))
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
