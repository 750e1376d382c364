//! Vectors of floats, so that a kernel is written once for `f32` and `f64` at every width.
//!
//! A kernel is an `#[inline(always)]` function that is generic over an element `T` and a [`Vector`] `V`, and is
//! entered through [`vectorize!`]. That macro is the only code that may name [`Real::Avx512`] or [`Real::Avx2`],
//! and does so only when it holds the proof that the processor has them. This is why arithmetic is safe.

pub(crate) mod math;
mod portable;
mod real;
#[cfg(test)]
pub(crate) mod samples;
mod transpose;
#[cfg(target_arch = "x86_64")]
pub(crate) mod x86;

use std::ops::{Add, Div, Mul, Sub};

pub(crate) use real::Real;
pub(crate) use transpose::{store_square, transpose, turned};

use crate::simd::Arch;

/// The most elements that any vector has.
pub(crate) const MAX_LANES: usize = 16;

/// A register of `T`s. Everything works lane by lane unless it says otherwise.
pub(crate) trait Vector<T: Real>:
    Copy + Add<Output = Self> + Sub<Output = Self> + Mul<Output = Self> + Div<Output = Self>
{
    const LANES: usize;
    /// One truth value for each lane.
    type Mask: Copy;

    fn splat(value: T) -> Self;

    /// Reads the first `len` lanes, and zeroes the others.
    ///
    /// # Safety
    /// `len` is at most [`LANES`](Self::LANES), and that many elements can be read.
    unsafe fn read(from: *const T, len: usize) -> Self;

    /// Writes the first `len` lanes.
    ///
    /// # Safety
    /// `len` is at most [`LANES`](Self::LANES), and that many elements can be written.
    unsafe fn write(self, to: *mut T, len: usize);

    /// `self * factor + term`, fused where the processor can.
    fn mul_add(self, factor: Self, term: Self) -> Self;
    /// The larger, or `other` if either is NaN.
    fn max(self, other: Self) -> Self;
    /// The smaller, or `other` if either is NaN.
    fn min(self, other: Self) -> Self;

    fn less(self, other: Self) -> Self::Mask;
    fn equals(self, other: Self) -> Self::Mask;
    /// Whether `self` displaces `best` as a running maximum in which the first NaN wins.
    fn beats(self, best: Self) -> Self::Mask;
    /// True in the first `len` lanes.
    fn first(len: usize) -> Self::Mask;
    /// Keeps the bits of the lanes that it picks.
    fn select(mask: Self::Mask, yes: Self, no: Self) -> Self;

    /// `self` where `mask` is true and zero elsewhere, and then the other way round.
    #[inline(always)]
    fn split(self, mask: Self::Mask) -> (Self, Self) {
        (Self::select(mask, self, Self::zero()), Self::select(mask, Self::zero(), self))
    }

    fn and(self, other: Self) -> Self;
    fn or(self, other: Self) -> Self;
    /// Shifts the bits left by the width of the mantissa.
    fn into_exponent(self) -> Self;
    /// Shifts the bits right by the width of the mantissa.
    fn out_of_exponent(self) -> Self;

    /// `self * 2^power`, for a whole `power` within twice the range of normal exponents.
    #[inline(always)]
    fn scale(self, power: Self) -> Self {
        math::scale_in_halves(self, power)
    }

    /// The lanes of both in turn: the first vector's worth, then the second.
    fn zip(self, other: Self) -> [Self; 2];
    /// The even-numbered lanes of `self`, then those of `next`.
    fn evens(self, next: Self) -> Self;
    /// The odd-numbered lanes of `self`, then those of `next`.
    fn odds(self, next: Self) -> Self;

    /// Transposes the first [`LANES`](Self::LANES) vectors.
    #[inline(always)]
    fn turn(square: [Self; MAX_LANES]) -> [Self; MAX_LANES] {
        transpose::shuffle(square, Self::LANES, Self::LANES.ilog2())
    }

    /// In lane `i`, the sum of the lanes of vector `i`, in a fixed order.
    #[inline(always)]
    fn sum_each(mut square: [Self; MAX_LANES]) -> Self {
        // Loops of known lengths unroll, and leave the vectors in registers.
        macro_rules! rounds {
            ($($count:literal)*) => {$(
                for i in 0..if $count < Self::LANES { $count } else { 0 } {
                    let (left, right) = (square[2 * i], square[2 * i + 1]);
                    square[i] = left.evens(right) + left.odds(right);
                }
            )*};
        }
        rounds!(8 4 2 1);
        square[0]
    }

    /// Whether any lane is NaN.
    fn has_nan(self) -> bool;
    /// The sum of the lanes, in a fixed order.
    fn sum(self) -> T;
    /// The largest lane, when none is NaN.
    fn largest(self) -> T;

    #[inline(always)]
    fn zero() -> Self {
        Self::splat(T::ZERO)
    }

    /// `value` in every lane.
    #[inline(always)]
    fn of(value: f64) -> Self {
        Self::splat(T::of(value))
    }

    /// Reads the lanes that `span` covers, and zeroes the others.
    #[inline(always)]
    fn load(from: &[T], span: Span) -> Self {
        let from = &from[span.at..span.at + span.len];
        // SAFETY: the length is within both the slice and the vector.
        unsafe { Self::read(from.as_ptr(), from.len().min(Self::LANES)) }
    }

    /// Writes the lanes that `span` covers.
    #[inline(always)]
    fn store(self, to: &mut [T], span: Span) {
        let to = &mut to[span.at..span.at + span.len];
        // SAFETY: the length is within both the slice and the vector.
        unsafe { self.write(to.as_mut_ptr(), to.len().min(Self::LANES)) }
    }

    /// Puts `fill` in the lanes that `span` does not cover.
    #[inline(always)]
    fn pad(self, span: Span, fill: Self) -> Self {
        if span.len >= Self::LANES { self } else { Self::select(Self::first(span.len), self, fill) }
    }

    /// A whole vector's span.
    #[inline(always)]
    fn at(at: usize) -> Span {
        Span { at, len: Self::LANES }
    }
}

/// The elements of a slice that one vector covers.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub at: usize,
    pub len: usize,
}

/// Calls `kernel::<T, V, CONSTANTS..>(arguments)` with the vectors and the instructions of `arch`.
macro_rules! vectorize {
    ($arch:expr, $kernel:ident::<$t:ty, _ $(, $constant:tt)*>($($argument:expr),* $(,)?)) => {
        match $arch {
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Arch::V4(proof) => proof.vectorize($crate::floats::once(
                #[inline(always)]
                || $kernel::<$t, <$t as $crate::floats::Real>::Avx512 $(, $constant)*>($($argument),*),
            )),
            #[cfg(target_arch = "x86_64")]
            $crate::simd::Arch::V3(proof) => proof.vectorize($crate::floats::once(
                #[inline(always)]
                || $kernel::<$t, <$t as $crate::floats::Real>::Avx2 $(, $constant)*>($($argument),*),
            )),
            _ => $crate::floats::apart(
                #[inline(always)]
                || $kernel::<$t, <$t as $crate::floats::Real>::Baseline $(, $constant)*>($($argument),*),
            ),
        }
    };
}
pub(crate) use vectorize;

/// Makes a closure `FnOnce`, for the reason that [`simd::run`](crate::simd::run) gives.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
pub(crate) fn once<R, F: FnOnce() -> R>(kernel: F) -> F {
    kernel
}

/// Keeps the baseline kernel out of its caller, as the other levels are.
#[inline(never)]
pub(crate) fn apart<R>(kernel: impl FnOnce() -> R) -> R {
    kernel()
}

/// Runs `body` on each [`Span`] of `0..len`. The whole vectors get a loop of their own, free of masks.
macro_rules! sweep {
    ($vector:ty, $len:expr, |$span:ident| $body:expr) => {{
        let (len, lanes): (usize, usize) = ($len, <$vector>::LANES);
        for index in 0..len / lanes {
            let $span = $crate::floats::Span { at: index * lanes, len: lanes };
            $body;
        }
        if !len.is_multiple_of(lanes) {
            let $span = $crate::floats::Span { at: len / lanes * lanes, len: len % lanes };
            $body;
        }
    }};
}
pub(crate) use sweep;

/// The elements in one of `arch`'s vectors.
pub(crate) fn lanes<T: Real>(arch: Arch) -> usize {
    let bytes = match arch {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(_) => 64,
        #[cfg(target_arch = "x86_64")]
        Arch::V3(_) => 32,
        _ => 16,
    };
    bytes / size_of::<T>()
}

/// Hints that the cache line at `address`, which need not be valid, will be wanted soon.
#[inline(always)]
pub(crate) fn prefetch<T>(address: *const T) {
    crate::simd::prefetch(address.addr());
}
