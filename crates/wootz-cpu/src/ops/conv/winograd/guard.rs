//! Keeps what a result gives no weight out of it.
//!
//! A transform's terms cancel only to within rounding, so a huge pixel would show through a weight of zero. Each result
//! therefore comes with the magnitude of what went into it: the sums that it was transformed from, and the greatest
//! product of a pixel and a weight. It is kept if its own terms are not much smaller than that, and is otherwise their
//! plain sum. Usually the result's own magnitude settles it, or that of a [`SAMPLE`] of its terms. The rest are looked
//! at one by one.

use std::sync::atomic::{AtomicUsize, Ordering};

use super::Context;
use crate::simd::{MAX_LANES, Real, Simd, Span, Vector};

/// How many times greater than a result's own terms the magnitudes that went into it may be. The error is then within
/// about 1e-4 of those terms in `f32`; with ordinary data it is a few times 1e-7.
const LEEWAY: f64 = 256.0;
/// The source channels whose middle taps are added up for every result of y or dx.
pub(super) const SAMPLE: usize = 6;
/// One in so many of all the terms may be looked at. That takes about as long as making them all with vectors.
const RATION: usize = 128;

/// The results of one thread that their own magnitudes did not settle: where each is, and what its terms must come to.
pub(super) struct Doubts<T>(Vec<(usize, T)>);

/// Some terms of a result.
#[derive(Default)]
pub(super) struct Tally {
    count: usize,
    sum: f64,
    magnitude: f64,
}

impl Tally {
    #[inline]
    pub(super) fn of<T: Real>(factors: impl Iterator<Item = (T, T)>) -> Self {
        let terms = factors.map(|(a, b)| a.to_f64() * b.to_f64());
        terms.fold(Self::default(), |Self { count, sum, magnitude }, term| Self {
            count: count + 1,
            sum: sum + term,
            magnitude: magnitude + term.abs(),
        })
    }
}

/// The terms that a launch may look at. Whether it runs out depends on the data alone, not on the threads.
pub(super) struct Budget {
    spent: AtomicUsize,
    most: usize,
}

impl Budget {
    pub(super) fn new(context: &Context) -> Self {
        let windows = context.op.batch * context.op.rows.output * context.op.columns.output;
        Self { spent: AtomicUsize::new(0), most: windows.saturating_mul(context.weights()) / RATION }
    }

    /// If so, the results are unfinished, and a plain method must make them all.
    pub(super) fn is_spent(&self) -> bool {
        self.spent.load(Ordering::Relaxed) > self.most
    }
}

impl<T: Real> Doubts<T> {
    pub(super) fn new() -> Self {
        Self(Vec::new())
    }

    /// Stores some results, and notes those that are not finite, or small beside their `magnitude`. `sample` is the
    /// magnitude of some of their own terms.
    #[inline(always)]
    pub(super) fn store<V: Simd<T>>(
        &mut self,
        [result, sample, magnitude]: [Vector<T, V>; 3],
        to: &mut [T],
        span: Span,
    ) {
        let (v, wanted) = (result.simd(), magnitude * result.simd().of(1.0 / LEEWAY));
        result.store(to, span);
        let is_settled = wanted.at_most(result.abs().max(sample)) & wanted.less(v.splat(T::INFINITY));
        let doubtful = !is_settled.bits() & ((1 << span.len) - 1);
        if doubtful != 0 {
            let mut lanes = [T::ZERO; MAX_LANES];
            wanted.store(&mut lanes, V::at(0));
            self.note(span.at, doubtful, &lanes);
        }
    }

    #[cold]
    fn note(&mut self, at: usize, mut lanes: u32, wanted: &[T]) {
        while lanes != 0 {
            let lane = lanes.trailing_zeros() as usize;
            self.0.push((at + lane, wanted[lane]));
            lanes &= lanes - 1;
        }
    }

    /// Settles them all, given the terms of the result at each place, a few at a time.
    pub(super) fn settle<I: Iterator<Item = Tally>>(
        &mut self,
        budget: &Budget,
        results: &mut [T],
        terms: impl Fn(usize) -> I,
    ) {
        let mut spent = 0;
        for (at, wanted) in self.0.drain(..) {
            if spent > budget.most {
                break;
            }
            let (mut sum, mut magnitude) = (0.0, 0.0);
            let is_kept = terms(at).any(|some| {
                (sum, magnitude, spent) = (sum + some.sum, magnitude + some.magnitude, spent + some.count);
                magnitude > wanted.to_f64()
            });
            if !is_kept {
                results[at] = T::of(sum);
            }
        }
        if spent > 0 {
            budget.spent.fetch_add(spent, Ordering::Relaxed);
        }
    }
}

/// Raises each of `peaks` to the magnitude of its element of `values`.
#[inline(always)]
pub(super) fn raise<T: Real, V: Simd<T>>(v: V, values: &[T], peaks: &mut [T]) {
    for (values, peaks) in values.chunks_exact(V::LANES).zip(peaks.chunks_exact_mut(V::LANES)) {
        v.load(values, V::at(0)).abs().max(v.load(peaks, V::at(0))).store(peaks, V::at(0));
    }
}

/// Raises the first vector of `peaks` to the magnitude of each vector of `values`.
#[inline(always)]
pub(super) fn raise_lanes<T: Real, V: Simd<T>>(v: V, values: &[T], peaks: &mut [T]) {
    // A band has an even number of pixels.
    let [mut even, mut odd] = [v.load(peaks, V::at(0)); 2];
    for pair in values.chunks_exact(2 * V::LANES) {
        (even, odd) = (v.load(pair, V::at(0)).abs().max(even), v.load(pair, V::at(V::LANES)).abs().max(odd));
    }
    even.max(odd).store(peaks, V::at(0));
}
