//! Softmax, log-softmax and their gradients.
//!
//! All four take up to three passes over a line: its peak, a total, and the results. The array is cut into tiles
//! of whole lines that stay in cache from pass to pass, so memory is read once. Vectors run along the lines if
//! those are contiguous, and otherwise across them; very short lines are transposed first, and the rows across
//! a few lines are joined. Lines that are too long for a tile, or too few for many threads,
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
use crate::kernel::{BadData, Buffers, Disjoint, Kernel, MatMut, MatRef, Sink, Source};
use crate::primitives::transpose::transpose;
use crate::simd::{Arch, Half, MAX_LANES, Real};
use crate::threads::{Cut, Schedule, Tasks, Threads, carve, coordinates, room};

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

pub(crate) fn plan(arch: Arch, threads: Threads, op: &Softmax) -> Box<dyn Kernel> {
    Box::new(SoftmaxKernel::new(arch, threads, op))
}

impl Kernel for SoftmaxKernel {
    fn scratch_bytes(&self) -> usize {
        room(self.scratch()) * self.op.dtype.size().max(4)
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        match self.op.dtype {
            DType::F64 => normalise::<f64>(self, buffers),
            _ => normalise::<f32>(self, buffers),
        }
        Ok(())
    }
}

struct SoftmaxKernel {
    arch: Arch,
    op: Softmax,
    /// The lines that lie side by side: all of them if they are contiguous, otherwise `inner`.
    lines: Cut,
    /// How many such sets of lines there are.
    sets: usize,
    segments: Cut,
    /// Whether tiles are transposed. `lines` then counts whole blocks of `len × inner`.
    transposed: bool,
    /// [`Tile::joined`].
    joined: usize,
    /// The lengths of a thread's peaks, totals, partial totals, two inputs, output and spare tile.
    buffers: [usize; 7],
    schedule: Schedule,
}

impl SoftmaxKernel {
    fn new(arch: Arch, threads: Threads, op: &Softmax) -> Self {
        let Lines { outer, len, inner } = op.lines;
        let short = if op.grad && inner == 1 { SHORT_GRADIENT } else { SHORT };
        let transposed = outer >= MAX_LANES
            && (len * inner <= short || (2..8).contains(&inner) && len * inner <= 16 * SHORT);
        let (mut lines, sets, unit) = match inner {
            _ if transposed => (Cut::at_most(outer, SMALL_TILE / (len * inner), MAX_LANES), 1, MAX_LANES),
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
        while sets * lines.count() * segments.count() < threads.nominal().useful(cycles) {
            match (lines.finer(unit), segments.finer(16 * MAX_LANES).filter(|_| !transposed)) {
                (Some(finer), _) => lines = finer,
                (_, Some(finer)) => segments = finer,
                _ => break,
            }
        }
        let count = lines.size * if transposed { inner } else { 1 };
        let whole_rows = !transposed && inner > 1 && lines.size == inner;
        let joined = if whole_rows { rows_to_join(inner, segments.size) } else { 1 };
        let (each, tile) = ((joined * count).next_multiple_of(MAX_LANES), count * segments.size);
        let only = |needed: bool| if needed { tile } else { 0 };
        let buffers = [
            each,
            each,
            each,
            tile,
            only(op.grad),
            only(transposed || Half::of(op.dtype).is_some()),
            only(transposed),
        ];
        let schedule = threads.schedule(sets * lines.count() * segments.count(), cycles, room(buffers));
        Self { arch, op: *op, lines, sets, segments, transposed, joined, buffers, schedule }
    }

    /// The lengths of the segments' peaks and totals, and of the threads' buffers.
    fn scratch(&self) -> [usize; 3] {
        let count = self.segments.count();
        let measures = if count > 1 { count * self.sets * self.lines.len } else { 0 };
        [measures, measures, self.schedule.scratch()]
    }

    fn bounds(&self, task: usize) -> TileBounds {
        let Lines { len, inner, .. } = self.op.lines;
        let [set, part, segment] = coordinates(task, [self.sets, self.lines.count(), self.segments.count()]);
        let (lines, along) = (self.lines.part(part), self.segments.part(segment));
        let (at, shape, stride) = match inner {
            _ if self.transposed => (lines.start * len * inner, [lines.len(), len * inner], len * inner),
            1 => (lines.start * len + along.start, [lines.len(), along.len()], len),
            _ => ((set * len + along.start) * inner + lines.start, [along.len(), lines.len()], inner),
        };
        let first = set * self.lines.len;
        TileBounds { at, shape, stride, lines: first + lines.start..first + lines.end, segment }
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
struct TileBounds {
    at: usize,
    shape: [usize; 2],
    stride: usize,
    lines: Range<usize>,
    segment: usize,
}

impl TileBounds {
    /// The contiguous runs, as offsets in the array and ranges of a packed copy.
    fn runs(&self) -> impl Iterator<Item = (usize, Range<usize>)> {
        let [rows, columns] = self.shape;
        let (count, len) = if self.stride == columns { (1, rows * columns) } else { (rows, columns) };
        (0..count).map(move |run| (self.at + run * self.stride, run * len..(run + 1) * len))
    }
}

/// One launch's operands, or one thread's handles to them.
struct Operands<'a, T> {
    plan: &'a SoftmaxKernel,
    /// `None` for one that is the output.
    inputs: [Option<Source<'a, T>>; 2],
    out: Sink<'a, T>,
}

fn normalise<T: Real>(plan: &SoftmaxKernel, buffers: Buffers<'_>) {
    let (dtype, [out]) = (plan.op.dtype, buffers.outputs.slices());
    let inputs = [0, usize::from(plan.op.grad)]
        .map(|i| buffers.inputs[i].apart().map(|bytes| Source::new(dtype, bytes)));
    let out = Sink::<T>::new(dtype, Disjoint::new(out));
    let [peaks, totals, scratch] = carve(cast_slice_mut(buffers.scratch), plan.scratch());
    let mut sweep = |goal: Goal, peaks: &mut [T], totals: &mut [T]| {
        let (peaks, totals) = (Disjoint::new(peaks), Disjoint::new(totals));
        plan.schedule.run(scratch, &|scratch, tasks| {
            // SAFETY: a tile of the output, and its slots among the measures, belong to one task.
            let (out, measures) = unsafe { (out.share(), [peaks.share(), totals.share()]) };
            let mut own = Operands { plan, inputs, out };
            if plan.transposed {
                own.transposed_tiles(tasks, scratch)
            } else {
                own.tiles(goal, tasks, measures, scratch)
            }
        });
    };
    if plan.segments.count() == 1 {
        return sweep(Goal::Whole, peaks, totals);
    }
    sweep(Goal::Measure, peaks, totals);
    merge(plan.op.grad, plan.sets * plan.lines.len, peaks, totals);
    sweep(Goal::Finish, peaks, totals);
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

impl<'a, T: Real> Operands<'a, T> {
    fn tiles(&mut self, goal: Goal, tasks: Tasks<'_>, mut measures: [Disjoint<'_, T>; 2], scratch: &mut [T]) {
        let plan @ &SoftmaxKernel { arch, .. } = self.plan;
        let [peaks, totals, partial, first, second, results, _] = carve(scratch, plan.buffers);
        for bounds in tasks.map(|task| plan.bounds(task)) {
            let (count, slot) =
                (bounds.lines.len(), bounds.segment * plan.sets * plan.lines.len + bounds.lines.start);
            let x = self.input(0, &bounds, first);
            let y = if plan.op.grad { self.input(1, &bounds, second) } else { x };
            let out = self.out.matrix(bounds.at, bounds.shape, bounds.stride);
            let is_stored = out.is_some();
            let out = out.unwrap_or_else(|| MatMut::new(results, bounds.shape, bounds.shape[1]));
            if goal == Goal::Finish {
                peaks[..count].copy_from_slice(measures[0].slice(slot..slot + count));
                totals[..count].copy_from_slice(measures[1].slice(slot..slot + count));
            }
            let mut tile = Tile { x, y, out, joined: plan.joined, peaks, totals, partial };
            tile.run(arch, &plan.op, plan.op.lines.inner == 1, goal);
            if goal == Goal::Measure {
                measures[0].slice(slot..slot + count).copy_from_slice(&peaks[..count]);
                measures[1].slice(slot..slot + count).copy_from_slice(&totals[..count]);
            } else if !is_stored {
                bounds.runs().for_each(|(at, run)| self.out.write(arch, at, &results[run]));
            }
        }
    }

    /// Transposing blocks of `len × inner` gives `len` long rows, with all of their lines side by side.
    fn transposed_tiles(&mut self, tasks: Tasks<'_>, scratch: &mut [T]) {
        let plan @ &SoftmaxKernel { arch, ref op, .. } = self.plan;
        let [peaks, totals, partial, first, second, results, spare] = carve(scratch, plan.buffers);
        for bounds in tasks.map(|task| plan.bounds(task)) {
            let ([blocks, each], lines) = (bounds.shape, bounds.shape[0] * op.lines.inner);
            for (index, to) in
                [&mut *first, &mut *second].into_iter().enumerate().take(1 + usize::from(op.grad))
            {
                let from = self.input(index, &bounds, spare);
                transpose(arch, from, MatMut::new(to, [each, blocks], blocks));
            }
            let [x, y] =
                [&*first, if op.grad { second } else { first }].map(|data| MatRef { data, stride: lines });
            let out = MatMut::new(results, [op.lines.len, lines], lines);
            Tile { x, y, out, joined: 1, peaks, totals, partial }.run(arch, op, false, Goal::Whole);

            let mut run = self.out.run(arch, bounds.at..bounds.at + blocks * each, spare);
            transpose(
                arch,
                MatRef { data: results, stride: blocks },
                MatMut::new(run.elements(), bounds.shape, each),
            );
        }
    }

    /// A tile of an input: where it lies, or else copied into `spare`.
    fn input<'b>(&mut self, index: usize, bounds: &TileBounds, spare: &'b mut [T]) -> MatRef<'b, T>
    where
        'a: 'b,
    {
        let arch = self.plan.arch;
        match self.inputs[index] {
            Some(Source::Native(data)) => return MatRef { data: &data[bounds.at..], stride: bounds.stride },
            Some(source) => bounds.runs().for_each(|(at, run)| source.read(arch, at, &mut spare[run])),
            None => bounds.runs().for_each(|(at, run)| self.out.read(arch, at, &mut spare[run])),
        }
        MatRef { data: spare, stride: bounds.shape[1] }
    }
}
