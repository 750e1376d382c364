//! Filters with one input and one output channel, with one group in each lane.
//!
//! A band of padded rows is interleaved, and each sum is then a list of factors times the vectors at a list of offsets.
//! For y and dx there is a sum for each position, over the taps; for dw there is one for each tap, over the positions.

mod sums;

use std::ops::Range;

use wootz_backend::task::{Conv, ConvPass};

use self::sums::{ABREAST, Sums, add_up};
use super::blocks::Blocks;
use super::{Context, Method, Operands};
use crate::kernel::{MatRef, Source};
use crate::primitives::fetch::Fetcher;
use crate::primitives::transpose::transpose;
use crate::primitives::window::{Axis, INTERLEAVE_SPARE, Interleaver, PlaneRuns};
use crate::simd::{Real, vectorize};
use crate::threads::{Cut, Schedule, carve, coordinates, room};

/// The vectors that a padded band aims for, and the most that it may have.
const BAND: (usize, usize) = (2048, 8 << 10);
/// The most taps, all of which are added up in one chain.
const MOST_TAPS: usize = 1024;
/// The positions that are added up at a time for dw.
const CHAIN: usize = 64;

pub(super) struct Depthwise {
    context: Context,
    rows: Axis,
    columns: Axis,
    /// The source row and column that the padded band starts at, for position zero.
    origin: [isize; 2],
    /// The rows that a band has beyond its positions' first, and its columns.
    reach: usize,
    pitch: usize,
    /// Of the rows of positions.
    bands: Cut,
    /// The lengths of a thread's padded band, y or dy, filters and spare room.
    buffers: [usize; 4],
    /// For each phase, a sum for each position of a whole band, over the taps. Everything counts elements.
    phases: Vec<Sums>,
    sharing: Sharing,
}

enum Sharing {
    /// For y and dx, a task is a band of some channels.
    Bands(Schedule),
    /// dw is shared out like that of a single group with many output channels, which is stored in the same way.
    Weights(Box<Blocks>),
}

impl Depthwise {
    /// `None` for other filters, or if too many lanes would be idle or a band would be too large.
    pub(super) fn new<T: Real>(context: Context) -> Option<Self> {
        let (op, lanes) = (context.op, context.arch.lanes::<T>());
        if op.inputs * op.outputs > 1 || 2 * op.groups < lanes || context.op.taps() > MOST_TAPS {
            return None;
        }
        let (rows, columns) = context.axes();
        let ends = |axis: &Axis| {
            Some((axis.taps.iter().map(|tap| tap.first).min()?, axis.taps.iter().map(|tap| tap.first).max()?))
        };
        let ((top, bottom), (left, right)) = (ends(&rows)?, ends(&columns)?);
        // Every column of the source is held, so that its rows can be interleaved as one run.
        let end =
            (right + ((columns.positions - 1) * columns.step) as isize + 1).max(columns.source as isize);
        let (origin, reach) = ([top, left.min(0)], (bottom - top) as usize);
        let pitch = (end - origin[1]) as usize;
        let height = (BAND.0 / (pitch * rows.spread * columns.spread.min(columns.target))).max(4 * reach);
        let bands = Cut::at_most(rows.positions, height / rows.step, 1);
        let band = ((bands.size - 1) * rows.step + reach + 1).saturating_mul(pitch);
        let targets = (bands.size * rows.spread).saturating_mul(columns.positions * columns.spread);
        if band.max(targets) > BAND.1 {
            return None;
        }
        let buffers = [
            band * lanes,
            (targets + columns.positions * columns.spread) * lanes,
            context.op.taps() * lanes,
            INTERLEAVE_SPARE,
        ];
        let (tiles, cycles) = (op.batch * bands.count(), context.cycles(lanes));
        let sharing = if op.pass == ConvPass::FilterGrad {
            let single = Context { op: Conv { groups: 1, outputs: op.groups, ..op }, ..context };
            let (tiles, channels) = (
                [tiles, bands.size * columns.positions],
                [1, op.groups].map(|len| Cut { len, size: lanes.min(len) }),
            );
            Sharing::Weights(Box::new(Blocks::new(single, tiles, channels, lanes, cycles, |_| room(buffers))))
        } else {
            Sharing::Bands(context.threads.schedule(tiles * op.groups.div_ceil(lanes), cycles, room(buffers)))
        };
        let plan = Self {
            context,
            rows,
            columns,
            origin,
            reach,
            pitch,
            bands,
            buffers,
            phases: Vec::new(),
            sharing,
        };
        Some(Self { phases: plan.terms(lanes), ..plan })
    }

    fn terms(&self, lanes: usize) -> Vec<Sums> {
        let Self { rows, columns, origin, pitch, .. } = self;
        let phases = (0..rows.phases.len())
            .flat_map(|down| (0..columns.phases.len()).map(move |across| (down, across)));
        let phase = |(down, across): (usize, usize)| {
            let (mut sums, mut factors) = (Vec::new(), Vec::new());
            for row in 0..self.bands.size {
                let first = (row * rows.spread + rows.phases[down]) * columns.target;
                for (column, target) in
                    (columns.phases[across]..columns.target).step_by(columns.spread).enumerate()
                {
                    sums.push((
                        (row * rows.step * pitch + column * columns.step) * lanes,
                        (first + target) * lanes,
                    ));
                }
            }
            for row in rows.taps.iter().filter(|tap| tap.phase == down) {
                for column in columns.taps.iter().filter(|tap| tap.phase == across) {
                    let offset =
                        (row.first - origin[0]) as usize * pitch + (column.first - origin[1]) as usize;
                    factors
                        .push((offset * lanes, self.context.stored_tap([row.index, column.index]) * lanes));
                }
            }
            let farthest = [&sums, &factors]
                .map(|list| list.iter().map(|entry| entry.0).max().unwrap_or(0))
                .iter()
                .sum();
            Sums { sums, factors, farthest }
        };
        phases.map(phase).collect()
    }

    fn place(&self, tile: usize, channels: &Range<usize>) -> BandBounds {
        let Self { rows, columns, context: Context { op, .. }, .. } = self;
        let [image, band] = coordinates(tile, [op.batch, self.bands.count()]);
        let positions = self.bands.part(band);
        let (top, height) = (
            (positions.start * rows.step) as isize + self.origin[0],
            (positions.len() - 1) * rows.step + self.reach + 1,
        );
        let [start, end] =
            [top, top + height as isize].map(|row| row.clamp(0, rows.source as isize) as usize);
        let runs = |lines: Range<usize>, height: usize, width: usize| PlaneRuns {
            at: ((image * op.groups + channels.start) * height + lines.start) * width,
            len: lines.len() * width,
            planes: channels.len(),
            area: height * width,
        };
        let above = (start as isize - top).clamp(0, height as isize) as usize;
        BandBounds {
            source: runs(start..end, rows.source, columns.source),
            target: runs(rows.targets(&positions), rows.target, columns.target),
            filled: above..above + (end - start),
            height,
            positions: positions.len(),
        }
    }

    /// Interleaves a band between its rows of padding. The padding at the sides is never overwritten.
    fn load<T: Real>(
        &self,
        interleaver: &mut Interleaver<'_, T>,
        source: Source<'_, T>,
        place: &BandBounds,
        band: &mut [T],
    ) {
        let (arch, width) = (self.context.arch, self.columns.source);
        let (lanes, row) = (arch.lanes::<T>(), self.pitch * arch.lanes::<T>());
        band[..place.filled.start * row].fill(T::ZERO);
        band[place.filled.end * row..place.height * row].fill(T::ZERO);
        if !place.filled.is_empty() {
            let to = &mut band[place.filled.start * row + self.origin[1].unsigned_abs() * lanes..];
            place.source.interleave(interleaver, source, to, [width, self.pitch - width]);
        }
    }

    fn images<T: Real>(&self, schedule: Schedule, operands: &Operands<'_, T>, scratch: &mut [T]) {
        let (Context { arch, op, .. }, taps) = (self.context, self.context.op.taps());
        let (lanes, gaps) = (arch.lanes::<T>(), self.rows.has_gaps() || self.columns.has_gaps());
        let (terms, groups) = (&self.phases, Cut { len: op.groups, size: lanes });
        let task = |index: usize| {
            // A thread's tasks then cover the pixels that it has in the layers before and after.
            let [image, band, channels] = coordinates(index, [op.batch, self.bands.count(), groups.count()]);
            (groups.part(channels), self.place(image * self.bands.count() + band, &groups.part(channels)))
        };
        schedule.run(scratch, &|scratch, tasks| {
            // SAFETY: a band of some channels belongs to one task.
            let mut out = unsafe { operands.out.share() };
            let [band, results, filters, spare] = carve(scratch, self.buffers);
            band.fill(T::ZERO);
            if gaps {
                results.fill(T::ZERO);
            }
            for index in tasks {
                let ((channels, place), (_, next)) = (task(index), task(index + 1));
                let weights =
                    PlaneRuns { at: channels.start * taps, len: taps, planes: channels.len(), area: taps };
                let calls = (place.source.len + place.target.len) / lanes + place.target.len / ABREAST;
                let wanted = [
                    next.source.within(operands.inputs[0].memory()),
                    next.target.within(operands.out.memory()),
                ];
                let interleaver = &mut Interleaver { arch, spare, fetcher: Fetcher::new(&wanted, calls) };
                weights.interleave(interleaver, operands.inputs[1], filters, [usize::MAX, 0]);
                self.load(interleaver, operands.inputs[0], &place, band);
                for phase in terms {
                    let count = phase.sums.len() / self.bands.size * place.positions;
                    phase.make(self.context, count, [band, filters], results, &mut interleaver.fetcher);
                }
                place.target.deinterleave(interleaver, results, &mut out);
                (operands.finished)(place.target.patch());
            }
        });
    }

    fn filters<T: Real>(&self, blocks: &Blocks, operands: &Operands<'_, T>, scratch: &mut [T]) {
        let (arch, lanes) = (self.context.arch, self.context.arch.lanes::<T>());
        let Sums { sums: positions, factors: taps, farthest } = &self.phases[0];
        blocks.run(&operands.out, scratch, &|scratch, task, weights| {
            let [band, dy, filters, spare] = carve(scratch, self.buffers);
            let channels = task.dy.first..task.dy.first + task.dy.count;
            band.fill(T::ZERO);
            for tile in task.tiles.clone() {
                let (place, next) = (self.place(tile, &channels), self.place(tile + 1, &channels));
                let calls = (place.source.len + place.target.len) / lanes
                    + place.target.len / CHAIN * taps.len().div_ceil(ABREAST);
                let wanted = [
                    next.source.within(operands.inputs[0].memory()),
                    next.target.within(operands.inputs[1].memory()),
                ];
                let interleaver = &mut Interleaver { arch, spare, fetcher: Fetcher::new(&wanted, calls) };
                self.load(interleaver, operands.inputs[0], &place, band);
                place.target.interleave(interleaver, operands.inputs[1], dy, [usize::MAX, 0]);
                for (index, positions) in positions[..place.target.len].chunks(CHAIN).enumerate() {
                    let add = index > 0 || tile > task.tiles.start;
                    vectorize!(arch, |v| add_up(
                        v,
                        (band, *farthest),
                        taps,
                        (positions, dy),
                        filters,
                        add,
                        &mut interleaver.fetcher
                    ));
                }
            }
            transpose(arch, MatRef { data: filters, stride: lanes }, weights);
        });
    }
}

/// A band of some channels.
struct BandBounds {
    source: PlaneRuns,
    target: PlaneRuns,
    /// The rows of the padded band that the source fills, and how many it has.
    filled: Range<usize>,
    height: usize,
    /// Its rows of positions.
    positions: usize,
}

impl<T: Real> Method<T> for Depthwise {
    fn scratch(&self) -> usize {
        match &self.sharing {
            Sharing::Bands(schedule) => schedule.scratch(),
            Sharing::Weights(blocks) => blocks.scratch(),
        }
    }

    fn patch_width(&self) -> usize {
        self.place(0, &(0..1)).target.len
    }

    fn run(&self, operands: &Operands<'_, T>, scratch: &mut [T]) {
        match &self.sharing {
            Sharing::Bands(schedule) => self.images(*schedule, operands, scratch),
            Sharing::Weights(blocks) => self.filters(blocks, operands, scratch),
        }
    }
}
