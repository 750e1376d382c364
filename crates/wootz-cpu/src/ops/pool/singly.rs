//! Pools one window at a time.

use std::ops::Range;

use wootz_backend::task::{Pool, PoolKind};

use super::{Operands, bands, cycles};
use crate::kernel::Source;
use crate::simd::{Arch, Half, Real, Simd, Vector, sweep, vectorize};
use crate::threads::{Cut, Schedule, Tasks, Threads, carve, chunks, coordinates, room};

/// The most elements that are converted, or added up in one chain, at a time.
const RUN: usize = 2048;

pub(super) struct Singly {
    arch: Arch,
    op: Pool,
    /// Of the output's rows.
    bands: Cut,
    /// The lengths of a thread's converted input and unrounded output.
    buffers: [usize; 2],
    pub schedule: Schedule,
}

/// The taps of a window that are inside its plane.
#[derive(Clone, Copy)]
struct Taps {
    start: usize,
    rows: usize,
    down: usize,
    /// The taps in a row.
    len: usize,
    step: usize,
}

impl Taps {
    /// The taps in a plane that starts at `origin`, given the first row and column and how many there are of each.
    #[inline(always)]
    fn new(op: &Pool, origin: usize, (top, rows): (usize, usize), (left, len): (usize, usize)) -> Self {
        let (width, step) = (op.columns.input, op.columns.dilation);
        let taps =
            Self { start: origin + top * width + left, rows, down: op.rows.dilation * width, len, step };
        if taps.down == len * step { Self { rows: 1, len: rows * len, ..taps } } else { taps }
    }

    /// The ranges of elements whose every `step`th is a tap, in order.
    #[inline(always)]
    fn runs(self) -> impl Iterator<Item = Range<usize>> {
        let most = if self.step == 1 { RUN } else { RUN.div_ceil(self.step) };
        (0..self.rows).flat_map(move |row| {
            let start = self.start + row * self.down;
            chunks(0..self.len, most)
                .map(move |run| start + run.start * self.step..start + (run.end - 1) * self.step + 1)
        })
    }
}

impl Singly {
    pub(super) fn new(arch: Arch, threads: Threads, op: &Pool) -> Self {
        let (bands, width) = match op.grad {
            true => (bands(threads, op), op.columns.input),
            false => (Cut { len: op.rows.output, size: 1 }, op.columns.output),
        };
        let buffers = if Half::of(op.dtype).is_some() { [RUN, bands.size * width] } else { [0, 0] };
        Self {
            arch,
            op: *op,
            bands,
            buffers,
            schedule: threads.schedule(op.planes * bands.count(), cycles(op), room(buffers)),
        }
    }

    pub(super) fn run<T: Real>(&self, operands: &mut Operands<'_, T>, tasks: Tasks<'_>, scratch: &mut [T]) {
        vectorize!(self.arch, |v| windows(v, self, operands, tasks, scratch));
    }
}

#[inline(always)]
fn windows<T: Real, V: Simd<T>>(
    v: V,
    plan: &Singly,
    operands: &mut Operands<'_, T>,
    tasks: Tasks<'_>,
    scratch: &mut [T],
) {
    let (arch, op @ Pool { rows, columns, .. }) = (plan.arch, &plan.op);
    let [spare, unrounded] = carve(scratch, plan.buffers);
    let (counts, width) =
        ([op.planes, plan.bands.count()], if op.grad { columns.input } else { columns.output });
    for task in tasks {
        let [plane, band] = coordinates(task, counts);
        let (band, origin) = (plan.bands.part(band), plane * rows.input * columns.input);
        let first = (plane * plan.bands.len + band.start) * width;
        let mut run = operands.out.run(arch, first..first + band.len() * width, unrounded);
        let out = run.elements();
        if op.grad {
            out.fill(T::ZERO);
        }
        for row in if op.grad { rows.touching(&band) } else { band.clone() } {
            let down = rows.inside(row);
            for column in 0..columns.output {
                let across = columns.inside(column);
                let taps = Taps::new(op, origin, down, across);
                let count = if op.kind == PoolKind::Mean { op.taps() } else { down.1 * across.1 };
                let (x, count) = (Reader { arch, source: operands.last, taps }, T::of(count as f64));
                if !op.grad {
                    out[column] =
                        if op.kind == PoolKind::Max { x.max(v, spare) } else { x.sum(v, spare) / count };
                    continue;
                }
                let at = (plane * rows.output + row) * columns.output + column;
                let dy = operands.first.view(arch, at..at + 1, spare)[0];
                if op.kind == PoolKind::Max {
                    if let Some(dx) = out.get_mut(x.find(x.max(v, spare), spare).wrapping_sub(first)) {
                        *dx += dy;
                    }
                } else {
                    let below =
                        |bound: usize| bound.saturating_sub(down.0).div_ceil(rows.dilation).min(down.1);
                    let (skipped, end) =
                        if counts[1] == 1 { (0, down.1) } else { (below(band.start), below(band.end)) };
                    let down = (
                        down.0 + skipped * rows.dilation - band.start * usize::from(end > skipped),
                        end - skipped,
                    );
                    spread(v, Taps::new(op, 0, down, across), dy / count, out);
                }
            }
        }
    }
}

/// Adds `share` at each tap.
#[inline(always)]
fn spread<T: Real, V: Simd<T>>(v: V, taps: Taps, share: T, dx: &mut [T]) {
    for row in 0..if taps.len == 0 { 0 } else { taps.rows } {
        let dx = &mut dx[taps.start + row * taps.down..];
        match taps.step {
            1 => sweep!(V, taps.len, |span| (v.load(dx, span) + v.splat(share)).store(dx, span)),
            step => dx.iter_mut().step_by(step).take(taps.len).for_each(|dx| *dx += share),
        }
    }
}

/// One window of x.
#[derive(Clone, Copy)]
struct Reader<'a, T> {
    arch: Arch,
    source: Source<'a, T>,
    taps: Taps,
}

impl<T: Real> Reader<'_, T> {
    #[inline(always)]
    fn sum<V: Simd<T>>(self, v: V, spare: &mut [T]) -> T {
        let (mut total, mut chain, mut terms) = (0.0, v.zero(), 0);
        for run in self.taps.runs() {
            let x = self.source.view(self.arch, run, spare);
            match self.taps.step {
                1 => sweep!(V, x.len(), |span| chain = chain + v.load(x, span)),
                step => total += x.iter().step_by(step).map(|x| x.to_f64()).sum::<f64>(),
            }
            terms += x.len().max(V::LANES);
            if terms >= RUN {
                (total, chain, terms) = (total + chain.sum().to_f64(), v.zero(), 0);
            }
        }
        T::of(total + chain.sum().to_f64())
    }

    #[inline(always)]
    fn max<V: Simd<T>>(self, v: V, spare: &mut [T]) -> T {
        let lowest = v.splat(-T::INFINITY);
        // `nan` becomes one in any lane that meets a NaN, which alone can beat infinity.
        let (mut best, mut nan) = (lowest, v.zero());
        for run in self.taps.runs() {
            let x = self.source.view(self.arch, run, spare);
            match self.taps.step {
                1 => {
                    sweep!(V, x.len(), |span| track(
                        v,
                        v.load(x, span).pad(span, lowest),
                        &mut best,
                        &mut nan
                    ))
                }
                step => {
                    for &x in x.iter().step_by(step) {
                        track(v, v.splat(x), &mut best, &mut nan);
                    }
                }
            }
        }
        if nan.largest() == T::ZERO { best.largest() } else { T::of(f64::NAN) }
    }

    /// The place in x of the first tap that holds `value`.
    #[inline(always)]
    fn find(self, value: T, spare: &mut [T]) -> usize {
        for run in self.taps.runs() {
            let x = self.source.view(self.arch, run.clone(), spare);
            let holds = |&x: &T| (x == value) | x.is_nan();
            // Looking through a whole piece at once vectorises.
            let misses = |piece: &&[T; 64]| {
                self.taps.step == 1 && !piece.iter().fold(false, |found, x| found | holds(x))
            };
            let skipped = 64 * x.as_chunks().0.iter().take_while(misses).count();
            if let Some(tap) = x[skipped..].iter().step_by(self.taps.step).position(holds) {
                return run.start + skipped + tap * self.taps.step;
            }
        }
        unreachable!("a window holds its own maximum")
    }
}

#[inline(always)]
fn track<T: Real, V: Simd<T>>(v: V, x: Vector<T, V>, best: &mut Vector<T, V>, nan: &mut Vector<T, V>) {
    *best = x.max(*best);
    *nan = x.beats(v.splat(T::INFINITY)).select(v.splat(T::ONE), *nan);
}
