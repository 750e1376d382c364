//! The gradient of the usual max pools: 2 × 2 or 3 × 3 windows, two apart.
//!
//! A vector holds neighbouring windows, whose taps are the even and the odd elements of the image's rows. For each
//! row of windows, three loops [`split`] the new rows of x in two, [`route`] dy to the winning taps, and [`join`]
//! their shares into rows of dx. One loop for all that would be bound by its long chain of dependent steps.
//!
//! Padding wins only a window that holds nothing above −∞, and its share then goes to the nearest tap.

use wootz_backend::task::{Pool, PoolKind, Slide};

use super::{Operands, bands, cycles};
use crate::simd::{
    Arch, Half, MAX_LANES, Real, Simd, Span, Vector, prefetch, prefetch_run, sweep, vectorize,
};
use crate::threads::{Cut, Schedule, Tasks, Threads, carve, coordinates, room};

/// How far ahead memory is asked for, in bytes.
const AHEAD: usize = 2048;
/// A thread holds about eight rows, which should stay in its cache.
const WIDEST: usize = 8192;
const MARGIN: usize = MAX_LANES;

pub(super) struct Halving {
    arch: Arch,
    op: Pool,
    /// Of dx's rows.
    bands: Cut,
    /// Between the parts of a split row, or of a row of shares. Each part has a margin before and after it.
    pitch: usize,
    /// The lengths of a thread's split rows, shares, converted x, converted dy and unrounded dx.
    buffers: [usize; 5],
    pub schedule: Schedule,
}

impl Halving {
    /// `None` for any other operation, and for rows that are too short or too long.
    pub(super) fn new(arch: Arch, threads: Threads, lanes: usize, op: &Pool) -> Option<Self> {
        let Pool { planes, rows, columns, .. } = *op;
        let halves = |slide: Slide| {
            let shape = (slide.kernel, slide.stride, slide.dilation);
            shape == (rows.kernel, 2, 1) && matches!((slide.kernel, slide.before), (2, 0) | (3, 0 | 1))
        };
        let is_usual = op.grad && op.kind == PoolKind::Max && halves(rows) && halves(columns);
        // On Zen 3, interleaving the planes is faster for rows of up to 18 windows, and slower from 28.
        let fewest = lanes * if 2 * planes < lanes { 1 } else { 3 };
        if !is_usual || columns.output < fewest || columns.input > WIDEST {
            return None;
        }
        let bands = bands(threads, op);
        let pitch = (columns.output.max(columns.input.div_ceil(2)) + 1).next_multiple_of(MAX_LANES) + MARGIN;
        let converted = [columns.input, columns.output, bands.size * columns.input];
        let [x, dy, dx] = if Half::of(op.dtype).is_some() { converted } else { [0; 3] };
        let buffers = [3 * (2 * pitch + MARGIN), 3 * (3 * pitch + MARGIN), x, dy, dx];
        let schedule = threads.schedule(planes * bands.count(), cycles(op), room(buffers));
        Some(Self { arch, op: *op, bands, pitch, buffers, schedule })
    }

    pub(super) fn run<T: Real>(&self, operands: &mut Operands<'_, T>, tasks: Tasks<'_>, scratch: &mut [T]) {
        let [taps, shares, x, dy, dx] = carve(scratch, self.buffers);
        taps.fill(-T::INFINITY);
        shares.fill(T::ZERO);
        let [taps, shares] = [taps, shares].map(|rows| carve(rows, [rows.len() / 3; 3]));
        let starts = [0, 1, 2].map(|tap: usize| {
            let element = tap + 2 - self.op.columns.before;
            MARGIN + element % 2 * self.pitch + element / 2 - 1
        });
        let rows = Rows { taps, shares, starts, converted: [x, dy, dx] };
        match self.op.rows.kernel {
            2 => vectorize!(self.arch, |v| run_tasks::<T, _, 2>(v, self, operands, tasks, rows)),
            _ => vectorize!(self.arch, |v| run_tasks::<T, _, 3>(v, self, operands, tasks, rows)),
        }
    }
}

/// A thread's buffers.
struct Rows<'a, T> {
    /// Both are for the three rows under a row of windows, from the top. The last is the next row of windows' first.
    taps: [&'a mut [T]; 3],
    shares: [&'a mut [T]; 3],
    /// Where each of a row's taps starts among its even and odd elements.
    starts: [usize; 3],
    /// For x, dy and dx.
    converted: [&'a mut [T]; 3],
}

#[inline(always)]
fn run_tasks<T: Real, V: Simd<T>, const SIDE: usize>(
    v: V,
    plan: &Halving,
    operands: &mut Operands<'_, T>,
    tasks: Tasks<'_>,
    Rows { mut taps, mut shares, starts, converted: [x_spare, dy_spare, unrounded] }: Rows<'_, T>,
) {
    let Halving { arch, op: Pool { planes, rows, columns, .. }, pitch, .. } = *plan;
    let (width, mut has_nan) = (columns.input, [false; 3]);
    for task in tasks {
        let [plane, band] = coordinates(task, [planes, plan.bands.count()]);
        let (band, origin) = (plan.bands.part(band), plane * rows.input * width);
        let mut run =
            operands.out.run(arch, origin + band.start * width..origin + band.end * width, unrounded);
        let mut unfinished = run.elements();
        let windows = rows.touching(&band);
        // Padding above and below repeats the nearest row.
        let row =
            |window: usize, tap: usize| (2 * window + tap).saturating_sub(rows.before).min(rows.input - 1);
        shares[0].fill(T::ZERO);
        for next in windows.start..windows.end + 1 {
            let (is_first, is_last) = (next == windows.start, next == windows.end);
            if !is_first {
                let first = (plane * rows.output + next - 1) * columns.output;
                let dy = operands.first.view(arch, first..first + columns.output, dy_spare);
                if has_nan == [false; 3] {
                    route::<T, V, SIDE, false>(v, &taps, starts, dy, &mut shares, pitch);
                } else {
                    route::<T, V, SIDE, true>(v, &taps, starts, dy, &mut shares, pitch);
                }
            }
            // This comes between so that neither of the others reads what is still on its way to the cache.
            if !is_last {
                if SIDE == 3 {
                    taps.swap(0, 2);
                    has_nan[0] = has_nan[2];
                }
                for tap in if is_first { 0 } else { SIDE - 2 }..SIDE {
                    let start = origin + row(next, tap) * width;
                    let x = operands.last.view(arch, start..start + width, x_spare);
                    has_nan[tap] = split(v, x, taps[tap], pitch);
                }
            }
            if !is_first {
                for (tap, shares) in shares[..if is_last { SIDE } else { 2 }].iter().enumerate() {
                    let is_next = row(next - 1, tap) * width + unfinished.len() == band.end * width;
                    if is_next && let Some(dx) = unfinished.split_off_mut(..width) {
                        join::<T, V, SIDE>(v, shares, pitch, columns.before, dx);
                    }
                }
                if SIDE == 3 {
                    shares.swap(0, 2);
                }
            }
        }
        unfinished.fill(T::ZERO);
    }
}

/// Puts the even elements of `x` in one part of `to`, and the odd ones in the other. Says whether any may be NaN.
#[inline(always)]
fn split<T: Real, V: Simd<T>>(v: V, x: &[T], to: &mut [T], pitch: usize) -> bool {
    let (evens, odds) = to[MARGIN..].split_at_mut(pitch);
    let (mut rest, mut at, mut sum) = (x, 0, v.zero());
    while let Some(pair) = rest.split_off(..2 * V::LANES) {
        ask_ahead(pair);
        let (low, high) = (v.load(pair, V::at(0)), v.load(pair, V::at(V::LANES)));
        sum = sum + (low + high);
        let [even, odd] = low.unzip(high);
        even.store(evens, V::at(at));
        odd.store(odds, V::at(at));
        at += V::LANES;
    }
    if !rest.is_empty() {
        ask_ahead(rest);
        let [first, second] = halves(rest.len(), V::LANES);
        let (low, high, lowest) = (v.load(rest, first), v.load(rest, second), v.splat(-T::INFINITY));
        sum = sum + (low + high);
        let [even, odd] = low.pad(first, lowest).unzip(high.pad(second, lowest));
        even.store(evens, V::at(at));
        odd.store(odds, V::at(at));
    }
    sum.has_nan()
}

/// Gives each window's `dy` to its first greatest tap, and zero to the others. With three rows, the first row's
/// shares are added to those that are there.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn route<T: Real, V: Simd<T>, const SIDE: usize, const NANS: bool>(
    v: V,
    rows: &[&mut [T]; 3],
    starts: [usize; 3],
    dy: &[T],
    shares: &mut [&mut [T]; 3],
    pitch: usize,
) {
    let len = dy.len().next_multiple_of(V::LANES);
    let mut to = [std::ptr::null_mut(); 3];
    for i in 0..3 {
        assert!(starts[i] + len <= rows[0].len() && rows[i].len() == rows[0].len());
        to[i] = shares[i][MARGIN..][..2 * pitch + len].as_mut_ptr();
    }
    sweep!(V, dy.len(), |span| {
        prefetch(dy.as_ptr().wrapping_add(span.at).wrapping_byte_add(AHEAD));
        let mut taps = [[v.zero(); SIDE]; SIDE];
        for row in 0..SIDE {
            for column in 0..SIDE {
                // SAFETY: the assertion covers every vector.
                taps[row][column] =
                    unsafe { v.read(rows[row].as_ptr().add(starts[column] + span.at), V::LANES) };
            }
        }
        if NANS {
            rank_nans_highest(v, taps.as_flattened_mut());
        }
        let mut best = taps[0][0];
        for row in &taps {
            best = best.max(row[0].max(row[1]).max(row[SIDE - 1]));
        }
        let mut unspent = v.load(dy, span);
        for row in 0..SIDE {
            for column in 0..SIDE {
                let share;
                (share, unspent) = unspent.split(taps[row][column].equals(best));
                // SAFETY: the slice that it points to covers every vector.
                unsafe {
                    let to = to[row].add(column * pitch + span.at);
                    (if SIDE == 3 && row == 0 { v.read(to, V::LANES) + share } else { share })
                        .write(to, V::LANES);
                }
            }
        }
    });
}

/// In each lane that has a NaN, turns those into ∞ and the other taps into −∞.
#[inline(always)]
fn rank_nans_highest<T: Real, V: Simd<T>>(v: V, taps: &mut [Vector<T, V>]) {
    let (lowest, highest) = (v.splat(-T::INFINITY), v.splat(T::INFINITY));
    let mut ceiling = highest;
    for &tap in &*taps {
        ceiling = tap.equals(tap).select(ceiling, lowest);
    }
    for tap in taps {
        *tap = tap.equals(*tap).select(tap.min(ceiling), highest);
    }
}

/// Makes a row of `dx` from the shares of the taps on it, which start `before` it.
#[inline(always)]
fn join<T: Real, V: Simd<T>, const SIDE: usize>(
    v: V,
    shares: &[T],
    pitch: usize,
    before: usize,
    dx: &mut [T],
) {
    // A window's first tap lies on the last of the window before.
    let parts =
        [&shares[MARGIN + before..], &shares[MARGIN + pitch..], &shares[MARGIN + 2 * pitch + before - 1..]];
    let (mut rest, mut at) = (&mut *dx, 0);
    while let Some(pair) = rest.split_off_mut(..2 * V::LANES) {
        ask_ahead(pair);
        let [low, high] = interleave::<T, V, SIDE>(v, parts, at, before);
        low.store(pair, V::at(0));
        high.store(pair, V::at(V::LANES));
        at += V::LANES;
    }
    if !rest.is_empty() {
        ask_ahead(rest);
        let [first, second] = halves(rest.len(), V::LANES);
        let [low, high] = interleave::<T, V, SIDE>(v, parts, at, before);
        low.store(rest, first);
        high.store(rest, second);
    }
    if before == 1 {
        dx[0] += shares[MARGIN];
    }
}

#[inline(always)]
fn interleave<T: Real, V: Simd<T>, const SIDE: usize>(
    v: V,
    parts: [&[T]; 3],
    at: usize,
    before: usize,
) -> [Vector<T, V>; 2] {
    let (first, second) = (v.load(parts[0], V::at(at)), v.load(parts[1], V::at(at)));
    let first = if SIDE == 3 { first + v.load(parts[2], V::at(at)) } else { first };
    if before == 0 { first.zip(second) } else { second.zip(first) }
}

/// The two vectors of a run that is at most two vectors long.
#[inline(always)]
fn halves(len: usize, lanes: usize) -> [Span; 2] {
    let first = len.min(lanes);
    [Span { at: 0, len: first }, Span { at: first, len: len - first }]
}

#[inline(always)]
fn ask_ahead<T>(run: &[T]) {
    prefetch_run(run.as_ptr().wrapping_byte_add(AHEAD), size_of_val(run));
}
