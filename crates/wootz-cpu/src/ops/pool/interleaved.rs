//! Pools a band of rows of many planes at once, with one plane in each lane.

use std::ops::Range;

use wootz_backend::task::{Pool, PoolKind, Slide};

use super::{Operands, cycles};
use crate::primitives::fetch::Fetcher;
use crate::primitives::window::{INTERLEAVE_SPARE, Interleaver, PlaneRuns};
use crate::simd::{Arch, Real, Simd, Vector, vectorize};
use crate::threads::{Cut, Schedule, Tasks, Threads, carve, coordinates, room};

/// The vectors that a band of the image aims for, and the most that it may have.
const BAND: (usize, usize) = (2048, 16 << 10);

pub(super) struct Interleaved {
    arch: Arch,
    op: Pool,
    planes: Cut,
    /// Of the output's rows.
    bands: Cut,
    /// A row of windows.
    across: Vec<Stretch>,
    /// The lengths of a thread's x, y or dy, dx, and spare room.
    buffers: [usize; 4],
    pub schedule: Schedule,
}

/// The image's rows that `windows` span.
fn spanned(rows: &Slide, windows: &Range<usize>) -> Range<usize> {
    if windows.is_empty() {
        return 0..0;
    }
    let end = (windows.end - 1) * rows.stride + rows.span();
    (windows.start * rows.stride).saturating_sub(rows.before)..rows.input.min(end - rows.before)
}

impl Interleaved {
    /// `None` if too many lanes would be idle, or the band would be too large.
    pub(super) fn new(arch: Arch, threads: Threads, lanes: usize, op: &Pool) -> Option<Self> {
        let Pool { rows, columns, .. } = *op;
        let span = rows.span();
        // Tall enough that few rows are read twice.
        let height = (BAND.0 / columns.input).max(span).max(8 * rows.overlap()).max(rows.stride);
        let (bands, windows) = if op.grad {
            let bands = Cut::at_most(rows.input, height, rows.stride);
            (bands, (bands.size + span).div_ceil(rows.stride).min(rows.output))
        } else {
            let bands = Cut::at_most(rows.output, height / rows.stride, 1);
            (bands, bands.size)
        };
        let image =
            rows.input.min(if op.grad { bands.size + 2 * span } else { windows * rows.stride + span })
                * columns.input;
        if 2 * op.planes < lanes || image.max(windows * columns.output) > BAND.1 {
            return None;
        }
        let planes = Cut { len: op.planes, size: lanes };
        let x = if op.grad && op.kind != PoolKind::Max { 0 } else { image * lanes };
        let buffers =
            [x, windows * columns.output * lanes, if op.grad { image * lanes } else { 0 }, INTERLEAVE_SPARE];
        let schedule = threads.schedule(planes.count() * bands.count(), cycles(op), room(buffers));
        Some(Self { arch, op: *op, planes, bands, across: stretches(&columns), buffers, schedule })
    }

    fn task(&self, index: usize) -> BandBounds {
        let Pool { rows, columns, grad, .. } = self.op;
        let [planes, band] = coordinates(index, [self.planes.count(), self.bands.count()]);
        let (planes, band) = (self.planes.part(planes), self.bands.part(band));
        let windows = if grad { rows.touching(&band) } else { band.clone() };
        let runs = |lines: &Range<usize>, height: usize, width: usize| PlaneRuns {
            at: (planes.start * height + lines.start) * width,
            len: lines.len() * width,
            planes: planes.len(),
            area: height * width,
        };
        let mut lines = spanned(&rows, &windows);
        if grad {
            lines = if lines.is_empty() {
                band.clone()
            } else {
                lines.start.min(band.start)..lines.end.max(band.end)
            };
        }
        let (x, y) = (runs(&lines, rows.input, columns.input), runs(&windows, rows.output, columns.output));
        BandBounds {
            top: lines.start,
            windows,
            x,
            y,
            out: if grad { runs(&band, rows.input, columns.input) } else { y },
        }
    }

    pub(super) fn run<T: Real>(&self, operands: &mut Operands<'_, T>, tasks: Tasks<'_>, scratch: &mut [T]) {
        let (arch, op, lanes) = (self.arch, &self.op, self.arch.lanes::<T>());

        let reads_x = !op.grad || op.kind == PoolKind::Max;

        let [x, y, dx, spare] = carve(scratch, self.buffers);
        for index in tasks {
            let (task, next) =
                (self.task(index), self.task((index + 1).min(self.planes.count() * self.bands.count() - 1)));
            let wanted = [
                next.out.within(operands.out.memory()),
                next.x.within(operands.last.memory()),
                next.y.within(operands.first.memory()),
            ];
            let (wanted, moved) = match (op.grad, reads_x) {
                (false, _) => (&wanted[..2], task.x.len + task.y.len),
                (true, true) => (&wanted[..], 2 * task.out.len + task.y.len),
                (true, false) => (&[wanted[0], wanted[2]][..], task.out.len + task.y.len),
            };
            let interleaver = &mut Interleaver {
                arch,
                spare,
                fetcher: Fetcher::new(wanted, moved / lanes + task.y.len / FETCH_EVERY),
            };
            if reads_x {
                task.x.interleave(interleaver, operands.last, x, [usize::MAX, 0]);
            }
            if op.grad {
                task.y.interleave(interleaver, operands.first, y, [usize::MAX, 0]);
                dx[..task.x.len * lanes].fill(T::ZERO);
            }
            let band =
                Band { op, task: &task, across: &self.across, x, y, dx, fetcher: &mut interleaver.fetcher };
            match (op.kind == PoolKind::Max, op.grad) {
                (true, false) => vectorize!(arch, |v| windows::<T, _, true, false>(v, band)),
                (true, true) => vectorize!(arch, |v| windows::<T, _, true, true>(v, band)),
                (false, false) => vectorize!(arch, |v| windows::<T, _, false, false>(v, band)),
                (false, true) => vectorize!(arch, |v| windows::<T, _, false, true>(v, band)),
            }
            let results = if op.grad { &dx[(task.out.at - task.x.at) * lanes..] } else { &*y };
            task.out.deinterleave(interleaver, results, &mut operands.out);
        }
    }
}

/// The windows between two rounds of fetching.
const FETCH_EVERY: usize = 4;

struct BandBounds {
    /// The first row of the image that it holds.
    top: usize,
    /// The rows of windows.
    windows: Range<usize>,
    x: PlaneRuns,
    y: PlaneRuns,
    out: PlaneRuns,
}

/// Neighbouring windows that have as many taps inside the image, a stride apart.
struct Stretch {
    /// The first one's first tap.
    left: usize,
    width: usize,
    count: usize,
}

fn stretches(columns: &Slide) -> Vec<Stretch> {
    let mut stretches: Vec<Stretch> = Vec::new();
    for (left, width) in (0..columns.output).map(|column| columns.inside(column)) {
        match stretches.last_mut() {
            Some(last) if last.width == width && last.left + last.count * columns.stride == left => {
                last.count += 1
            }
            _ => stretches.push(Stretch { left, width, count: 1 }),
        }
    }
    stretches
}

/// A task's interleaved arrays.
struct Band<'a, T> {
    op: &'a Pool,
    task: &'a BandBounds,
    /// A row of windows.
    across: &'a [Stretch],
    x: &'a [T],
    y: &'a mut [T],
    dx: &'a mut [T],
    fetcher: &'a mut Fetcher,
}

#[inline(always)]
fn windows<T: Real, V: Simd<T>, const MAX: bool, const GRAD: bool>(v: V, band: Band<'_, T>) {
    let Band { op: op @ Pool { rows, columns, kind, .. }, task, across, x, y, dx, fetcher } = band;
    let steps = [rows.dilation * columns.input * V::LANES, columns.dilation * V::LANES];
    let len = if MAX && GRAD { x.len().min(dx.len()) } else { x.len().max(dx.len()) };
    assert!((x.len() >= len || GRAD && !MAX) && (dx.len() >= len || !GRAD));
    let (x, dx, mut y) = (x.as_ptr(), dx.as_mut_ptr(), y);
    for row in task.windows.clone() {
        let (top, height) = rows.inside(row);
        let start = (top - task.top) * columns.input;
        for &Stretch { left, width, count } in across {
            let corner = (start + left) * V::LANES;
            let last = corner + (count - 1) * columns.stride * V::LANES;
            assert!(last + (height - 1) * steps[0] + (width - 1) * steps[1] + V::LANES <= len);
            let taps = if *kind == PoolKind::MeanInside { height * width } else { op.taps() };
            let results = y.split_off_mut(..count * V::LANES).expect("there is room for every window");
            let (x, dx, divisor) = (x.wrapping_add(corner), dx.wrapping_add(corner), v.of(taps as f64));
            let run = Run { x, dx, steps, stride: columns.stride * V::LANES, divisor };
            // SAFETY: the last window's last tap has just been checked against whichever of x and dx are used.
            unsafe {
                // Loops this short cost more than their bodies unless they are unrolled.
                match [height, width] {
                    [2, 2] => run.pool::<MAX, GRAD>([2, 2], results, fetcher),
                    [3, 3] => run.pool::<MAX, GRAD>([3, 3], results, fetcher),
                    counts => run.pool::<MAX, GRAD>(counts, results, fetcher),
                }
            }
        }
    }
}

/// Windows of one size, along a row.
#[derive(Clone, Copy)]
struct Run<T: Real, V: Simd<T>> {
    /// At the first window's first tap.
    x: *const T,
    dx: *mut T,
    /// The distances between a window's rows, between its columns, and between windows.
    steps: [usize; 2],
    stride: usize,
    divisor: Vector<T, V>,
}

impl<T: Real, V: Simd<T>> Run<T, V> {
    /// Pools a window of `height × width` taps for each vector of `y`.
    ///
    /// # Safety
    /// A vector can be read at each tap of x, unless this is a mean's gradient, and for a gradient be written in dx.
    #[inline(always)]
    unsafe fn pool<const MAX: bool, const GRAD: bool>(
        self,
        [height, width]: [usize; 2],
        y: &mut [T],
        fetcher: &mut Fetcher,
    ) {
        let Self { x, dx, steps, stride, divisor } = self;
        for (index, y) in y.chunks_exact_mut(V::LANES).enumerate() {
            if index.is_multiple_of(FETCH_EVERY) {
                fetcher.advance();
            }
            let v = divisor.simd();
            let tap = |row: usize, column: usize| index * stride + row * steps[0] + column * steps[1];
            macro_rules! each_tap {
                (|$tap:ident| $body:expr) => {
                    for row in 0..height {
                        for column in 0..width {
                            let $tap = tap(row, column);
                            $body;
                        }
                    }
                };
            }
            // SAFETY: passed on to the caller.
            unsafe {
                if MAX {
                    // A plain maximum is quick but drops NaNs. The sum shows when to look for them.
                    let (mut best, mut sum) = (v.splat(-T::INFINITY), v.zero());
                    for row in 0..height {
                        // Each row has a chain of its own, so that they overlap.
                        let mut largest = v.read(x.add(tap(row, 0)), V::LANES);
                        let mut total = largest;
                        for column in 1..width {
                            let value = v.read(x.add(tap(row, column)), V::LANES);
                            (largest, total) = (value.max(largest), total + value);
                        }
                        (best, sum) =
                            if row == 0 { (largest, total) } else { (largest.max(best), sum + total) };
                    }
                    let mut unspent = if GRAD { v.load(y, V::at(0)) } else { v.zero() };
                    if sum.has_nan() {
                        each_tap!(|tap| {
                            let value = v.read(x.add(tap), V::LANES);
                            let ordinary = value.equals(value);
                            best = ordinary.select(best, value);
                            if GRAD {
                                let (rest, share) = unspent.split(ordinary);
                                (v.read(dx.add(tap), V::LANES) + share).write(dx.add(tap), V::LANES);
                                unspent = rest;
                            }
                        });
                    }
                    if GRAD {
                        each_tap!(|tap| {
                            let (share, rest) = unspent.split(v.read(x.add(tap), V::LANES).equals(best));
                            // Adding zero is quicker than a masked store, which the next window would wait for.
                            (v.read(dx.add(tap), V::LANES) + share).write(dx.add(tap), V::LANES);
                            unspent = rest;
                        });
                    } else {
                        best.store(y, V::at(0));
                    }
                } else if GRAD {
                    let share = v.load(y, V::at(0)) / divisor;
                    each_tap!(|tap| (v.read(dx.add(tap), V::LANES) + share).write(dx.add(tap), V::LANES));
                } else {
                    let mut sum = v.zero();
                    each_tap!(|tap| sum = sum + v.read(x.add(tap), V::LANES));
                    (sum / divisor).store(y, V::at(0));
                }
            }
        }
    }
}
