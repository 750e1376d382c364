//! The passes over one tile.
//!
//! Each pass covers every line of the tile before the next starts, so that short lines do not wait on their own
//! reductions.

use wootz_backend::task::Softmax;

use crate::kernel::{MatMut, MatRef};
use crate::simd::math::{exp, exp_negative, ln};
use crate::simd::{Arch, Real, Simd, Vector, prefetch, prefetch_to, sweep, vectorize};
use crate::threads::chunks;

/// The terms that each lane adds up before they join the total, which bounds the rounding error of a long line.
const CHAIN: usize = 128;

/// How far ahead, in elements, a pass that works in cache fetches what later tiles will want.
const AHEAD: usize = 2048;

/// Which passes a tile gets.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Goal {
    /// All three.
    Whole,
    /// Only its peaks and totals are found.
    Measure,
    /// Only its results are written, from given peaks and totals.
    Finish,
}

/// Lines, or segments of them, as the rows of a matrix if they are contiguous and otherwise as its columns.
pub(super) struct Tile<'a, T> {
    /// The input, or for a gradient dy.
    pub x: MatRef<'a, T>,
    /// For a gradient, y.
    pub y: MatRef<'a, T>,
    pub out: MatMut<'a, T>,
    /// How many rows are taken as one, to fill the vectors across a few columns. Above 1, the rows have no gaps.
    pub joined: usize,
    /// One for each line, with room for `joined` times as many, in whole vectors. It is never −∞, so a line of only
    /// −∞ has a total of zero.
    pub peaks: &'a mut [T],
    /// Both are as long as `peaks`.
    pub totals: &'a mut [T],
    pub partial: &'a mut [T],
}

impl<T: Real> Tile<'_, T> {
    /// `along` says that the lines are the rows.
    pub(super) fn run(&mut self, arch: Arch, op: &Softmax, along: bool, goal: Goal) {
        match (op.log, op.grad) {
            (false, false) => vectorize!(arch, |v| passes::<T, _, false, false>(v, self, along, goal)),
            (true, false) => vectorize!(arch, |v| passes::<T, _, true, false>(v, self, along, goal)),
            (false, true) => vectorize!(arch, |v| passes::<T, _, false, true>(v, self, along, goal)),
            (true, true) => vectorize!(arch, |v| passes::<T, _, true, true>(v, self, along, goal)),
        }
    }
}

/// The formulae of one of the four operations.
struct Formula<const LOG: bool, const GRAD: bool>;

impl<const LOG: bool, const GRAD: bool> Formula<LOG, GRAD> {
    /// Whether a result is its term times the factor, so that terms are worth keeping in the output.
    const KEEPS: bool = !LOG && !GRAD;

    /// What an element adds to its line's total.
    #[inline(always)]
    fn term<T: Real, V: Simd<T>>(x: Vector<T, V>, y: Vector<T, V>, peak: Vector<T, V>) -> Vector<T, V> {
        match (LOG, GRAD) {
            (_, false) => exp_negative(x - peak),
            (false, true) => x * y,
            (true, true) => x,
        }
    }

    #[inline(always)]
    fn factor<T: Real, V: Simd<T>>(v: V, total: Vector<T, V>) -> Vector<T, V> {
        match (LOG, GRAD) {
            (false, false) => v.splat(T::ONE) / total,
            (true, false) => ln(total),
            (_, true) => total,
        }
    }

    #[inline(always)]
    fn result<T: Real, V: Simd<T>>(
        x: Vector<T, V>,
        y: Vector<T, V>,
        peak: Vector<T, V>,
        factor: Vector<T, V>,
    ) -> Vector<T, V> {
        match (LOG, GRAD) {
            (false, false) => exp_negative(x - peak) * factor,
            (true, false) => x - peak - factor,
            (false, true) => y * (x - factor),
            (true, true) => x - exp(y) * factor,
        }
    }
}

#[inline(always)]
fn passes<T: Real, V: Simd<T>, const LOG: bool, const GRAD: bool>(
    v: V,
    tile: &mut Tile<'_, T>,
    along: bool,
    goal: Goal,
) {
    let keep = Formula::<LOG, GRAD>::KEEPS && goal == Goal::Whole;
    if goal != Goal::Finish {
        if along {
            measure_rows::<T, V, LOG, GRAD>(v, tile, keep);
        } else {
            measure_columns::<T, V, LOG, GRAD>(v, tile, keep);
        }
    }
    if goal == Goal::Measure {
        return;
    }
    let factors = &mut tile.totals[..if along { tile.out.rows() } else { tile.out.columns() }];
    sweep!(V, factors.len(), |span| Formula::<LOG, GRAD>::factor(v, v.load(factors, span))
        .store(factors, span));
    if along {
        finish_rows::<T, V, LOG, GRAD>(v, tile, keep);
    } else {
        finish_columns::<T, V, LOG, GRAD>(v, tile, keep);
    }
}

#[inline(always)]
fn measure_rows<T: Real, V: Simd<T>, const LOG: bool, const GRAD: bool>(
    v: V,
    tile: &mut Tile<'_, T>,
    keep: bool,
) {
    let len = tile.out.columns();
    if !GRAD {
        for (row, peak) in tile.peaks[..tile.out.rows()].iter_mut().enumerate() {
            *peak = largest(v, tile.x.row(row, len));
        }
    }
    for (row, total) in tile.totals[..tile.out.rows()].iter_mut().enumerate() {
        let (peak, mut totals) = (v.splat(tile.peaks[row]), v.zero());
        for chain in chunks(0..len, CHAIN * V::LANES) {
            let (x, y) = (&tile.x.row(row, len)[chain.clone()], &tile.y.row(row, len)[chain.clone()]);
            let (out, mut sums) = (&mut tile.out.row(row)[chain], v.zero());
            sweep!(V, x.len(), |span| {
                let term = Formula::<LOG, GRAD>::term(v.load(x, span), v.load(y, span), peak);
                sums = sums + term.pad(span, v.zero());
                let later = x.as_ptr().wrapping_add(span.at + AHEAD);
                if GRAD {
                    prefetch_to::<2, T>(later)
                } else {
                    prefetch(later)
                }
                if keep {
                    prefetch(out.as_ptr().wrapping_add(span.at + AHEAD));
                    term.store(out, span);
                }
            });
            totals = totals + sums;
        }
        *total = totals.sum();
    }
}

/// Leaves out NaNs, and is never −∞.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn largest<T: Real, V: Simd<T>>(v: V, mut x: &[T]) -> T {
    let (lowest, mut peaks) = (v.splat(T::LOWEST), [v.splat(T::LOWEST); 4]);
    while let Some(four) = x.split_off(..4 * V::LANES) {
        for i in 0..4 {
            peaks[i] = v.load(four, V::at(i * V::LANES)).max(peaks[i]);
        }
    }
    let mut peaks = peaks[0].max(peaks[1]).max(peaks[2].max(peaks[3]));
    sweep!(V, x.len(), |span| peaks = v.load(x, span).pad(span, lowest).max(peaks));
    peaks.largest()
}

/// The totals have become factors.
#[inline(always)]
fn finish_rows<T: Real, V: Simd<T>, const LOG: bool, const GRAD: bool>(
    v: V,
    tile: &mut Tile<'_, T>,
    keep: bool,
) {
    let len = tile.out.columns();
    for row in 0..tile.out.rows() {
        let (x, y, out) = (tile.x.row(row, len), tile.y.row(row, len), tile.out.row(row));
        let (peak, factor) = (v.splat(tile.peaks[row]), v.splat(tile.totals[row]));
        if keep {
            sweep!(V, len, |span| (v.load(out, span) * factor).store(out, span));
        } else {
            sweep!(V, len, |span| {
                for line in [y.as_ptr(), out.as_ptr()] {
                    prefetch(line.wrapping_add(span.at + AHEAD));
                }
                Formula::<LOG, GRAD>::result(v.load(x, span), v.load(y, span), peak, factor).store(out, span);
            });
        }
    }
}

/// The parts of x, y and the output in the `joined` rows from `row`, or in those of them that there are.
#[inline(always)]
fn band<'a, T>(
    [x, y]: [MatRef<'a, T>; 2],
    out: &'a mut MatMut<'_, T>,
    row: usize,
    joined: usize,
) -> Band<'a, T> {
    let len = out.columns() * joined.min(out.rows() - row);
    let start = row * out.columns();
    let out = if joined == 1 { out.row(row) } else { &mut out.packed().expect("no gaps")[start..][..len] };
    (x.row(row, len), y.row(row, len), out)
}

type Band<'a, T> = (&'a [T], &'a [T], &'a mut [T]);

/// Folds the stretches of `len` in `values` into the first.
#[inline(always)]
fn gather<T: Real>(values: &mut [T], len: usize, fold: impl Fn(T, T) -> T) {
    let (first, rest) = values.split_at_mut(len);
    for other in rest.chunks(len) {
        first.iter_mut().zip(other).for_each(|(value, &other)| *value = fold(*value, other));
    }
}

/// Copies the first stretch of `len` in `values` to the others.
#[inline(always)]
fn repeat<T: Real>(values: &mut [T], len: usize) {
    let (first, rest) = values.split_at_mut(len);
    rest.chunks_mut(len).for_each(|other| other.copy_from_slice(first));
}

#[inline(always)]
fn measure_columns<T: Real, V: Simd<T>, const LOG: bool, const GRAD: bool>(
    v: V,
    tile: &mut Tile<'_, T>,
    keep: bool,
) {
    let (rows, len, joined) = (tile.out.rows(), tile.out.columns(), tile.joined);
    let (peaks, totals, sums) = (&mut *tile.peaks, &mut *tile.totals, &mut *tile.partial);
    let (inputs, width, lowest) = ([tile.x, tile.y], joined * len, v.splat(T::LOWEST));
    if !GRAD {
        peaks.fill(T::LOWEST);
        for row in (0..rows).step_by(joined) {
            let (x, ..) = band(inputs, &mut tile.out, row, joined);
            sweep!(V, x.len(), |span| {
                let whole = V::at(span.at);
                v.load(x, span).pad(span, lowest).max(v.load(peaks, whole)).store(peaks, whole);
            });
        }
        gather(&mut peaks[..width], len, |a, b| if b > a { b } else { a });
        repeat(&mut peaks[..width], len);
    }
    // The next tile lies beside this one, unless this one has whole rows.
    let ahead = if tile.x.stride == len { AHEAD } else { len };
    totals.fill(T::ZERO);
    for chain in chunks(0..rows, CHAIN * joined) {
        sums.fill(T::ZERO);
        for row in chain.step_by(joined) {
            let (x, y, out) = band(inputs, &mut tile.out, row, joined);
            sweep!(V, x.len(), |span| {
                let whole = V::at(span.at);
                let term = Formula::<LOG, GRAD>::term(v.load(x, span), v.load(y, span), v.load(peaks, whole));
                prefetch(x.as_ptr().wrapping_add(span.at + ahead));
                prefetch(out.as_ptr().wrapping_add(span.at + if keep { ahead } else { 0 }));
                (v.load(sums, whole) + term.pad(span, v.zero())).store(sums, whole);
                if keep {
                    term.store(out, span);
                }
            });
        }
        sweep!(V, width, |span| (v.load(totals, span) + v.load(sums, V::at(span.at))).store(totals, span));
    }
    gather(&mut totals[..width], len, |a, b| a + b);
}

/// The totals have become factors.
#[inline(always)]
fn finish_columns<T: Real, V: Simd<T>, const LOG: bool, const GRAD: bool>(
    v: V,
    tile: &mut Tile<'_, T>,
    keep: bool,
) {
    let (len, joined, peaks, factors) =
        (tile.out.columns(), tile.joined, &mut *tile.peaks, &mut *tile.totals);
    repeat(&mut peaks[..joined * len], len);
    repeat(&mut factors[..joined * len], len);
    for row in (0..tile.out.rows()).step_by(joined) {
        let (x, y, out) = band([tile.x, tile.y], &mut tile.out, row, joined);
        if keep {
            sweep!(V, x.len(), |span| (v.load(out, span) * v.load(factors, span)).store(out, span));
        } else {
            sweep!(V, x.len(), |span| {
                let (peak, factor) = (v.load(peaks, V::at(span.at)), v.load(factors, span));
                Formula::<LOG, GRAD>::result(v.load(x, span), v.load(y, span), peak, factor).store(out, span);
            });
        }
    }
}
