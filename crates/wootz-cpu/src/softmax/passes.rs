//! The passes over one tile.
//!
//! Each pass covers every line of the tile before the next starts, so that short lines do not wait on their own
//! reductions.

use wootz_core::task::Softmax;

use crate::floats::math::{exp, ln};
use crate::floats::{Real, Vector, prefetch, sweep, vectorize};
use crate::operand::{Block, Rows};
use crate::share::chunks;
use crate::simd::Arch;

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
    pub x: Rows<'a, T>,
    /// For a gradient, y.
    pub y: Rows<'a, T>,
    pub out: Block<'a, T>,
    /// One for each line, padded to whole vectors. It is never −∞, so a line of only −∞ has a total of zero.
    pub peaks: &'a mut [T],
    /// One for each line.
    pub totals: &'a mut [T],
    /// As long as `peaks`.
    pub partial: &'a mut [T],
}

impl<T: Real> Tile<'_, T> {
    /// `along` says that the lines are the rows.
    pub(super) fn run(&mut self, arch: Arch, op: &Softmax, along: bool, goal: Goal) {
        match (op.log, op.grad) {
            (false, false) => vectorize!(arch, passes::<T, _, false, false>(self, along, goal)),
            (true, false) => vectorize!(arch, passes::<T, _, true, false>(self, along, goal)),
            (false, true) => vectorize!(arch, passes::<T, _, false, true>(self, along, goal)),
            (true, true) => vectorize!(arch, passes::<T, _, true, true>(self, along, goal)),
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
    fn term<T: Real, V: Vector<T>>(x: V, y: V, peak: V) -> V {
        match (LOG, GRAD) {
            (_, false) => exp(x - peak),
            (false, true) => x * y,
            (true, true) => x,
        }
    }

    #[inline(always)]
    fn factor<T: Real, V: Vector<T>>(total: V) -> V {
        match (LOG, GRAD) {
            (false, false) => V::splat(T::ONE) / total,
            (true, false) => ln(total),
            (_, true) => total,
        }
    }

    #[inline(always)]
    fn result<T: Real, V: Vector<T>>(x: V, y: V, peak: V, factor: V) -> V {
        match (LOG, GRAD) {
            (false, false) => exp(x - peak) * factor,
            (true, false) => x - peak - factor,
            (false, true) => y * (x - factor),
            (true, true) => x - exp(y) * factor,
        }
    }
}

#[inline(always)]
fn passes<T: Real, V: Vector<T>, const LOG: bool, const GRAD: bool>(
    tile: &mut Tile<'_, T>,
    along: bool,
    goal: Goal,
) {
    let keep = Formula::<LOG, GRAD>::KEEPS && goal == Goal::Whole;
    if goal != Goal::Finish {
        if along {
            measure_rows::<T, V, LOG, GRAD>(tile, keep);
        } else {
            measure_columns::<T, V, LOG, GRAD>(tile, keep);
        }
    }
    if goal == Goal::Measure {
        return;
    }
    let Tile { x, y, out, peaks, totals, .. } = tile;
    let (peaks, factors, len) = (&**peaks, &mut **totals, out.columns());
    sweep!(V, factors.len(), |span| Formula::<LOG, GRAD>::factor(V::load(factors, span))
        .store(factors, span));
    for row in 0..out.rows() {
        let (x, y, out) = (x.row(row, len), y.row(row, len), out.row(row));
        if along {
            let (peak, factor) = (V::splat(peaks[row]), V::splat(factors[row]));
            if keep {
                sweep!(V, len, |span| (V::load(out, span) * factor).store(out, span));
            } else {
                sweep!(V, len, |span| {
                    for line in [x.as_ptr(), y.as_ptr(), out.as_ptr()] {
                        prefetch(line.wrapping_add(span.at + AHEAD));
                    }
                    Formula::<LOG, GRAD>::result(V::load(x, span), V::load(y, span), peak, factor)
                        .store(out, span);
                });
            }
        } else if keep {
            sweep!(V, len, |span| (V::load(out, span) * V::load(factors, span)).store(out, span));
        } else {
            sweep!(V, len, |span| {
                let (peak, factor) = (V::load(peaks, V::at(span.at)), V::load(factors, span));
                Formula::<LOG, GRAD>::result(V::load(x, span), V::load(y, span), peak, factor)
                    .store(out, span);
            });
        }
    }
}

#[inline(always)]
fn measure_rows<T: Real, V: Vector<T>, const LOG: bool, const GRAD: bool>(
    tile: &mut Tile<'_, T>,
    keep: bool,
) {
    let (len, lowest) = (tile.out.columns(), V::splat(T::LOWEST));
    if !GRAD {
        for (row, peak) in tile.peaks[..tile.out.rows()].iter_mut().enumerate() {
            let (x, mut peaks) = (tile.x.row(row, len), lowest);
            sweep!(V, len, |span| peaks = V::load(x, span).pad(span, lowest).max(peaks));
            *peak = peaks.largest();
        }
    }
    for (row, total) in tile.totals.iter_mut().enumerate() {
        let (peak, mut totals) = (V::splat(tile.peaks[row]), V::zero());
        for chain in chunks(0..len, CHAIN * V::LANES) {
            let (x, y) = (&tile.x.row(row, len)[chain.clone()], &tile.y.row(row, len)[chain.clone()]);
            let (out, mut sums) = (&mut tile.out.row(row)[chain], V::zero());
            sweep!(V, x.len(), |span| {
                let term = Formula::<LOG, GRAD>::term(V::load(x, span), V::load(y, span), peak);
                sums = sums + term.pad(span, V::zero());
                if !GRAD {
                    prefetch(x.as_ptr().wrapping_add(span.at + AHEAD));
                }
                if keep {
                    prefetch(out.as_ptr().wrapping_add(span.at + AHEAD));
                }
                if keep {
                    term.store(out, span);
                }
            });
            totals = totals + sums;
        }
        *total = totals.sum();
    }
}

#[inline(always)]
fn measure_columns<T: Real, V: Vector<T>, const LOG: bool, const GRAD: bool>(
    tile: &mut Tile<'_, T>,
    keep: bool,
) {
    let (rows, len) = (tile.out.rows(), tile.out.columns());
    let (peaks, totals, sums) = (&mut *tile.peaks, &mut *tile.totals, &mut *tile.partial);
    if !GRAD {
        peaks.fill(T::LOWEST);
        for row in 0..rows {
            let x = tile.x.row(row, len);
            sweep!(V, len, |span| V::load(x, span)
                .max(V::load(peaks, V::at(span.at)))
                .store(peaks, V::at(span.at)));
        }
    }
    totals.fill(T::ZERO);
    for chain in chunks(0..rows, CHAIN) {
        sums.fill(T::ZERO);
        for row in chain {
            let (x, y, out) = (tile.x.row(row, len), tile.y.row(row, len), tile.out.row(row));
            sweep!(V, len, |span| {
                let term = Formula::<LOG, GRAD>::term(
                    V::load(x, span),
                    V::load(y, span),
                    V::load(peaks, V::at(span.at)),
                );
                // The next tile lies beside this one.
                prefetch(x.as_ptr().wrapping_add(span.at + len));
                prefetch(out.as_ptr().wrapping_add(span.at + if keep { len } else { 0 }));
                (V::load(sums, V::at(span.at)) + term).store(sums, V::at(span.at));
                if keep {
                    term.store(out, span);
                }
            });
        }
        sweep!(V, len, |span| (V::load(totals, span) + V::load(sums, V::at(span.at))).store(totals, span));
    }
}
