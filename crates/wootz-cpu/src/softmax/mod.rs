//! Softmax, log-softmax and their gradients.
//!
//! All four take up to three passes over a line: its peak, a total, and the results. The array is cut into tiles
//! of whole lines that stay in cache from pass to pass, so memory is read once. Vectors run along the lines if
//! those are contiguous, and otherwise across them; very short lines are transposed first, and the rows across
//! a few lines are joined. Lines that are too long for a tile, or too few for the threads,
//! are cut into segments: one sweep measures each segment, and a second writes the results.
//! 16-bit floats, and inputs that are also the output, go through a copy of the tile.
//! [`segments`] runs the same passes on a part of each row.

mod passes;
pub(crate) mod segments;
#[cfg(test)]
mod tests;

use std::ops::Range;

use bytemuck::cast_slice_mut;
use wootz_backend::DType;
use wootz_backend::task::{Lines, Softmax};

use self::passes::{Goal, Tile};
use crate::Buffers;
use crate::floats::{MAX_LANES, Real, transpose};
use crate::operand::{Block, Rows, Sink, Source, half_of};
use crate::share::{Crew, Cut, Share, carve, coordinates, room};
use crate::simd::{self, Arch};

/// The elements in a tile of short lines, so that it and its results stay in L1.
const SMALL_TILE: usize = 2048;
/// The elements that a tile across lines aims for.
const WIDE_TILE: usize = 32 << 10;
/// The most elements in a tile of whole lines, so that it stays in or near L2.
const LARGE_TILE: usize = 256 << 10;
/// The elements of each line that a segment aims for.
const SEGMENT: usize = 512;
/// With up to this many elements in `len × inner`, a tile is several of those, transposed.
const SHORT: usize = 40;
/// The same for the contiguous lines of a gradient, which has less to gain. Measured on Zen 3.
const SHORT_GRADIENT: usize = 15;
/// Rows across fewer lines than this are joined into rows of about this many elements.
const JOINED_ROW: usize = 256;
/// The most lines in a tile.
const MOST_LINES: usize = 1024;

pub(crate) fn scratch_bytes(op: &Softmax) -> usize {
    scratch_on(Crew::available(), op)
}

pub(crate) fn run(op: &Softmax, buffers: Buffers<'_>) {
    run_on(simd::best(), Crew::available(), op, buffers);
}

fn scratch_on(crew: Crew, op: &Softmax) -> usize {
    room(Plan::new(crew, op).scratch()) * op.dtype.size().max(4)
}

fn run_on(arch: Arch, crew: Crew, op: &Softmax, buffers: Buffers<'_>) {
    match op.dtype {
        DType::F64 => normalise::<f64>(arch, &Plan::new(crew, op), buffers),
        _ => normalise::<f32>(arch, &Plan::new(crew, op), buffers),
    }
}

struct Plan {
    op: Softmax,
    /// The lines that lie side by side: all of them if they are contiguous, otherwise `inner`.
    lines: Cut,
    /// How many such sets of lines there are.
    sets: usize,
    segments: Cut,
    /// Whether tiles are transposed. `lines` then counts whole blocks of `len × inner`.
    turned: bool,
    /// [`Tile::joined`].
    joined: usize,
    /// The lengths of a thread's peaks, totals, partial totals, two inputs, output and spare tile.
    buffers: [usize; 7],
    share: Share,
}

impl Plan {
    fn new(crew: Crew, op: &Softmax) -> Self {
        let Lines { outer, len, inner } = op.lines;
        let short = if op.grad && inner == 1 { SHORT_GRADIENT } else { SHORT };
        let turned = outer >= MAX_LANES
            && (len * inner <= short || (2..8).contains(&inner) && len * inner <= 16 * SHORT);
        let (mut lines, sets, unit) = match inner {
            _ if turned => (Cut::at_most(outer, SMALL_TILE / (len * inner), MAX_LANES), 1, MAX_LANES),
            1 => (Cut::at_most(outer, (SMALL_TILE / len).min(MOST_LINES), 1), 1, 1),
            _ => (
                Cut::at_most(inner, (WIDE_TILE / len).clamp(8 * MAX_LANES, MOST_LINES), MAX_LANES),
                outer,
                MAX_LANES,
            ),
        };
        let cycles = outer * (len * inner + 20 * if inner == 1 { 1 } else { len });
        let mut segments = Cut { len, size: len };
        if len * lines.size > LARGE_TILE {
            // Memory is read twice, and best in long runs. Short segments would leave many measures to merge.
            if inner > 1 {
                lines = Cut::at_most(inner, MOST_LINES, MAX_LANES);
            }
            let tile = (SEGMENT * lines.size).clamp(WIDE_TILE, LARGE_TILE / 2);
            segments = Cut::at_most(len, tile / lines.size, MAX_LANES);
        }
        while sets * lines.count() * segments.count() < crew.useful(cycles) {
            match (lines.finer(unit), segments.finer(16 * MAX_LANES).filter(|_| !turned)) {
                (Some(finer), _) => lines = finer,
                (_, Some(finer)) => segments = finer,
                _ => break,
            }
        }
        let count = lines.size * if turned { inner } else { 1 };
        let whole_rows = !turned && inner > 1 && lines.size == inner;
        let joined = if whole_rows { rows_to_join(inner, segments.size) } else { 1 };
        let (each, tile) = ((joined * count).next_multiple_of(MAX_LANES), count * segments.size);
        let only = |needed: bool| if needed { tile } else { 0 };
        let buffers = [
            each,
            each,
            each,
            tile,
            only(op.grad),
            only(turned || half_of(op.dtype).is_some()),
            only(turned),
        ];
        let share = crew.share(sets * lines.count() * segments.count(), cycles, room(buffers));
        Self { op: *op, lines, sets, segments, turned, joined, buffers, share }
    }

    /// The lengths of the segments' peaks and totals, and of the threads' buffers.
    fn scratch(&self) -> [usize; 3] {
        let count = self.segments.count();
        let measures = if count > 1 { count * self.sets * self.lines.len } else { 0 };
        [measures, measures, self.share.scratch()]
    }

    fn place(&self, task: usize) -> Place {
        let Lines { len, inner, .. } = self.op.lines;
        let [set, part, segment] = coordinates(task, [self.sets, self.lines.count(), self.segments.count()]);
        let (lines, along) = (self.lines.part(part), self.segments.part(segment));
        let (at, shape, stride) = match inner {
            _ if self.turned => (lines.start * len * inner, [lines.len(), len * inner], len * inner),
            1 => (lines.start * len + along.start, [lines.len(), along.len()], len),
            _ => ((set * len + along.start) * inner + lines.start, [along.len(), lines.len()], inner),
        };
        let first = set * self.lines.len;
        Place { at, shape, stride, lines: first + lines.start..first + lines.end, segment }
    }
}

/// How many of `rows` rows of `len` to take as one: whole vectors if that is few enough, or else nearly so.
fn rows_to_join(len: usize, rows: usize) -> usize {
    // The joined row's parts are folded element by element, which many rows must pay for.
    let most = (JOINED_ROW / len).min(rows / 8).max(1);
    let vectors_a_row = |&count: &usize| (count * len).div_ceil(MAX_LANES) * JOINED_ROW * MAX_LANES / count;
    (1..=most).rev().min_by_key(vectors_a_row).unwrap_or(1)
}

/// Where a tile lies in the array.
struct Place {
    at: usize,
    shape: [usize; 2],
    stride: usize,
    lines: Range<usize>,
    segment: usize,
}

impl Place {
    /// The contiguous runs, as offsets in the array and ranges of a packed copy.
    fn runs(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let [rows, columns] = self.shape;
        let (count, len) = if self.stride == columns { (1, rows * columns) } else { (rows, columns) };
        (0..count).map(move |run| (self.at + run * self.stride, run * len..(run + 1) * len))
    }
}

/// The operands of one call.
struct Job<'a, T> {
    arch: Arch,
    plan: &'a Plan,
    /// `None` for one that is the output.
    inputs: [Option<Source<'a, T>>; 2],
    out: Sink<'a, T>,
}

fn normalise<T: Real>(arch: Arch, plan: &Plan, buffers: Buffers<'_>) {
    let dtype = plan.op.dtype;
    let inputs =
        [0, usize::from(plan.op.grad)].map(|i| buffers.inputs[i].map(|bytes| Source::new(dtype, bytes)));
    let job = Job::<T> { arch, plan, inputs, out: Sink::new(dtype, buffers.out) };
    let [peaks, totals, scratch] = carve(cast_slice_mut(buffers.scratch), plan.scratch());
    let sweep = |scratch: &mut [T], goal: Goal, measures: &[Sink<'_, T>; 2]| {
        plan.share.run(scratch, &|scratch, tasks| {
            if plan.turned {
                job.turned_tiles(tasks, scratch)
            } else {
                job.tiles(goal, tasks, measures, scratch)
            }
        });
    };
    if plan.segments.count() == 1 {
        return sweep(scratch, Goal::Whole, &[Sink::native(peaks), Sink::native(totals)]);
    }
    sweep(scratch, Goal::Measure, &[Sink::native(peaks), Sink::native(totals)]);
    merge(plan.op.grad, plan.sets * plan.lines.len, peaks, totals);
    sweep(scratch, Goal::Finish, &[Sink::native(peaks), Sink::native(totals)]);
}

/// Gives each segment the peak and total of its whole line.
fn merge<T: Real>(grad: bool, lines: usize, peaks: &mut [T], totals: &mut [T]) {
    let len = peaks.len();
    for line in 0..lines {
        let segments = || (line..len).step_by(lines);
        let peak = if grad { 0.0 } else { segments().map(|i| peaks[i].to_f64()).fold(f64::MIN, f64::max) };
        let weight = |i: usize| if grad { 1.0 } else { (peaks[i].to_f64() - peak).exp() };
        let total: f64 = segments().map(|i| totals[i].to_f64() * weight(i)).sum();
        segments().for_each(|i| (peaks[i], totals[i]) = (T::of(peak), T::of(total)));
    }
}

impl<T: Real> Job<'_, T> {
    fn tiles(&self, goal: Goal, tasks: Range<usize>, measures: &[Sink<'_, T>; 2], scratch: &mut [T]) {
        let (arch, plan) = (self.arch, self.plan);
        let [peaks, totals, partial, first, second, results, _] = carve(scratch, plan.buffers);
        for place in tasks.map(|task| plan.place(task)) {
            let count = place.lines.len();
            let slot = place.segment * plan.sets * plan.lines.len + place.lines.start;
            // SAFETY: a tile of the output, and its slots among the measures, belong to one task.
            unsafe {
                let x = self.input(0, &place, first);
                let y = if plan.op.grad { self.input(1, &place, second) } else { x };
                let out = match self.out.is_native() {
                    true => self.out.block(place.at, place.shape, place.stride),
                    false => Block::new(results, place.shape, place.shape[1]),
                };
                if goal == Goal::Finish {
                    measures[0].read(arch, slot, &mut peaks[..count]);
                    measures[1].read(arch, slot, &mut totals[..count]);
                }
                let mut tile = Tile { x, y, out, joined: plan.joined, peaks, totals, partial };
                tile.run(arch, &plan.op, plan.op.lines.inner == 1, goal);
                if goal == Goal::Measure {
                    measures[0].write(arch, slot, &peaks[..count]);
                    measures[1].write(arch, slot, &totals[..count]);
                } else if !self.out.is_native() {
                    place.runs().for_each(|(at, run)| self.out.write(arch, at, &results[run]));
                }
            }
        }
    }

    /// Transposing blocks of `len × inner` gives `len` long rows, with all of their lines side by side.
    fn turned_tiles(&self, tasks: Range<usize>, scratch: &mut [T]) {
        let (arch, plan @ Plan { op, .. }) = (self.arch, self.plan);
        let [peaks, totals, partial, first, second, results, spare] = carve(scratch, plan.buffers);
        for place in tasks.map(|task| plan.place(task)) {
            let ([blocks, each], lines) = (place.shape, place.shape[0] * op.lines.inner);
            for (index, to) in
                [&mut *first, &mut *second].into_iter().enumerate().take(1 + usize::from(op.grad))
            {
                // SAFETY: a tile of the output belongs to one task.
                let from = unsafe { self.input(index, &place, spare) };
                transpose(arch, from, Block::new(to, [each, blocks], blocks));
            }
            let [x, y] =
                [&*first, if op.grad { second } else { first }].map(|data| Rows { data, stride: lines });
            let out = Block::new(results, [op.lines.len, lines], lines);
            Tile { x, y, out, joined: 1, peaks, totals, partial }.run(arch, op, false, Goal::Whole);
            // SAFETY: a tile of the output belongs to one task.
            let mut run = unsafe { self.out.run(arch, place.at..place.at + blocks * each, spare) };
            transpose(
                arch,
                Rows { data: results, stride: blocks },
                Block::new(run.elements(), place.shape, each),
            );
        }
    }

    /// A tile of an input: where it lies, or else copied into `spare`.
    ///
    /// # Safety
    /// Nothing else is using this tile of the output.
    unsafe fn input<'b>(&'b self, index: usize, place: &Place, spare: &'b mut [T]) -> Rows<'b, T> {
        match self.inputs[index] {
            Some(Source::Native(data)) => return Rows { data: &data[place.at..], stride: place.stride },
            Some(source) => place.runs().for_each(|(at, run)| source.read(self.arch, at, &mut spare[run])),
            None => {
                // SAFETY: passed on to the caller.
                place.runs().for_each(|(at, run)| unsafe { self.out.read(self.arch, at, &mut spare[run]) })
            }
        }
        Rows { data: spare, stride: place.shape[1] }
    }
}
