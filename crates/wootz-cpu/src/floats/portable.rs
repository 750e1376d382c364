//! Short arrays, which the compiler keeps in the target's own 128-bit registers: NEON, SSE2, or none.

use std::ops::{Add, Div, Mul, Sub};

use super::{Real, Vector};

/// `N` lanes of `T`.
#[derive(Clone, Copy)]
pub(crate) struct Portable<T, const N: usize>([T; N]);

impl<T: Real, const N: usize> Portable<T, N> {
    #[inline(always)]
    fn each(lane: impl Fn(usize) -> T) -> Self {
        let mut lanes = [T::ZERO; N];
        for (index, value) in lanes.iter_mut().enumerate() {
            *value = lane(index);
        }
        Self(lanes)
    }

    #[inline(always)]
    fn test(holds: impl Fn(usize) -> bool) -> Self {
        Self::each(|i| T::with_bits(if holds(i) { u64::MAX } else { 0 }))
    }
}

macro_rules! operators {
    ($($trait:ident $method:ident),*) => {$(
        impl<T: Real, const N: usize> $trait for Portable<T, N> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self::each(|i| self.0[i].$method(other.0[i]))
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl<T: Real, const N: usize> Vector<T> for Portable<T, N> {
    const LANES: usize = N;
    type Mask = Self;

    #[inline(always)]
    fn splat(value: T) -> Self {
        Self([value; N])
    }

    #[inline(always)]
    unsafe fn read(from: *const T, len: usize) -> Self {
        // SAFETY: the caller vouches for the first `len` elements.
        Self::each(|i| if i < len { unsafe { *from.add(i) } } else { T::ZERO })
    }

    #[inline(always)]
    unsafe fn write(self, to: *mut T, len: usize) {
        for i in 0..N {
            if i < len {
                // SAFETY: the caller vouches for the first `len` elements.
                unsafe { *to.add(i) = self.0[i] };
            }
        }
    }

    #[inline(always)]
    fn mul_add(self, factor: Self, term: Self) -> Self {
        Self::each(|i| self.0[i].multiply_add(factor.0[i], term.0[i]))
    }

    #[inline(always)]
    fn max(self, other: Self) -> Self {
        Self::each(|i| if self.0[i] > other.0[i] { self.0[i] } else { other.0[i] })
    }

    #[inline(always)]
    fn min(self, other: Self) -> Self {
        Self::each(|i| if self.0[i] < other.0[i] { self.0[i] } else { other.0[i] })
    }

    #[inline(always)]
    fn less(self, other: Self) -> Self {
        Self::test(|i| self.0[i] < other.0[i])
    }

    #[inline(always)]
    fn equals(self, other: Self) -> Self {
        Self::test(|i| self.0[i] == other.0[i])
    }

    #[inline(always)]
    fn beats(self, best: Self) -> Self {
        Self::test(|i| ((self.0[i] > best.0[i]) | self.0[i].is_nan()) & !best.0[i].is_nan())
    }

    #[inline(always)]
    fn first(len: usize) -> Self {
        Self::test(|i| i < len)
    }

    #[inline(always)]
    fn select(mask: Self, yes: Self, no: Self) -> Self {
        Self::each(|i| if mask.0[i].bits() != 0 { yes.0[i] } else { no.0[i] })
    }

    #[inline(always)]
    fn and(self, other: Self) -> Self {
        Self::each(|i| T::with_bits(self.0[i].bits() & other.0[i].bits()))
    }

    #[inline(always)]
    fn or(self, other: Self) -> Self {
        Self::each(|i| T::with_bits(self.0[i].bits() | other.0[i].bits()))
    }

    #[inline(always)]
    fn into_exponent(self) -> Self {
        Self::each(|i| T::with_bits(self.0[i].bits() << T::MANTISSA))
    }

    #[inline(always)]
    fn out_of_exponent(self) -> Self {
        Self::each(|i| T::with_bits(self.0[i].bits() >> T::MANTISSA))
    }

    #[inline(always)]
    fn zip(self, other: Self) -> [Self; 2] {
        let lane = |i: usize| if i.is_multiple_of(2) { self.0[i / 2] } else { other.0[i / 2] };
        [Self::each(lane), Self::each(|i| lane(N + i))]
    }

    #[inline(always)]
    fn evens(self, next: Self) -> Self {
        Self::each(|i| if 2 * i < N { self.0[2 * i] } else { next.0[2 * i - N] })
    }

    #[inline(always)]
    fn odds(self, next: Self) -> Self {
        Self::each(|i| if 2 * i < N { self.0[2 * i + 1] } else { next.0[2 * i + 1 - N] })
    }

    #[inline(always)]
    fn has_nan(self) -> bool {
        self.0.iter().fold(false, |found, lane| found | lane.is_nan())
    }

    #[inline(always)]
    fn sum(self) -> T {
        self.0[1..].iter().fold(self.0[0], |sum, &lane| sum + lane)
    }

    #[inline(always)]
    fn largest(self) -> T {
        self.0[1..].iter().fold(self.0[0], |best, &lane| if lane > best { lane } else { best })
    }
}
