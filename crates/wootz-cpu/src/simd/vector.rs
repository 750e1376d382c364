//! Vectors, their masks, and the tokens that make them. Everything works lane by lane unless it says otherwise.

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Not, Sub};

use bytemuck::{cast_slice, cast_slice_mut};
use pulp::{Simd as _, cast};

use super::isa::Words;
use super::{Isa, Lane, MAX_LANES, Real};

/// A register of `T`s. Integer arithmetic wraps.
///
/// `pulp`'s types are aligned only as their lanes are. An array of those on the stack straddles cache lines, where a
/// load cannot take its value from a recent store.
#[derive(Clone, Copy)]
pub(crate) struct Vector<T: Lane, V: Isa>(T::Register<V::Pulp>, V, [V::Alignment; 0]);

/// One truth value for each lane of a [`Vector`].
#[derive(Clone, Copy)]
pub(crate) struct Mask<T: Lane, V: Isa>(T::Mask<V::Pulp>, V);

/// As many vectors as one has lanes, and then some that are ignored.
pub(crate) type Square<T, V> = [Vector<T, V>; MAX_LANES];

/// The elements of a slice that one vector covers.
#[derive(Clone, Copy)]
pub(crate) struct Span {
    pub at: usize,
    pub len: usize,
}

/// A token, as the maker of vectors of `T`. A kernel that needs other types as well can [`cast`](Vector::cast), or
/// take any [`Isa`] and let its arguments decide.
pub(crate) trait Simd<T: Lane>: Isa {
    const LANES: usize = Self::BYTES / size_of::<T>();

    /// A whole vector's span.
    #[inline(always)]
    fn at(at: usize) -> Span {
        Span { at, len: Self::LANES }
    }

    #[inline(always)]
    fn splat(self, value: T) -> Vector<T, Self> {
        Vector(T::splat(self.pulp(), value), self, [])
    }

    #[inline(always)]
    fn zero(self) -> Vector<T, Self> {
        self.splat(T::zeroed())
    }

    /// The nearest to `value`, in every lane.
    #[inline(always)]
    fn of(self, value: f64) -> Vector<T, Self>
    where
        T: Real,
    {
        self.splat(T::of(value))
    }

    /// Reads the lanes that `span` covers, and zeroes the others.
    #[inline(always)]
    fn load(self, from: &[T], span: Span) -> Vector<T, Self> {
        let from = &from[span.at..span.at + span.len];
        // SAFETY: the length is the slice's.
        unsafe { self.read(from.as_ptr(), from.len()) }
    }

    /// As much of `from` as fits, followed by the remaining lanes of `fill`.
    #[inline(always)]
    fn load_or(self, from: &[T], fill: Vector<T, Self>) -> Vector<T, Self> {
        if !Self::IS_NATIVE && from.len() >= Self::LANES {
            return self.load(from, Self::at(0));
        }
        fill.with(self.load_words(cast_slice(from), fill.words()))
    }

    /// As [`load`](Self::load), for inner loops whose bounds have been checked beforehand.
    ///
    /// # Safety
    /// `len` elements can be read.
    #[inline(always)]
    unsafe fn read(self, from: *const T, len: usize) -> Vector<T, Self> {
        // SAFETY: passed on to the caller.
        unsafe {
            if len >= Self::LANES {
                return Vector(from.cast::<T::Register<Self::Pulp>>().read_unaligned(), self, []);
            }
            let (words, zero) =
                (std::slice::from_raw_parts(from.cast(), len * size_of::<T>() / 4), self.zero());
            zero.with(self.load_words(words, zero.words()))
        }
    }
}

impl<T: Lane, V: Isa> Simd<T> for V {}

/// For each 32-bit word of a result, the word that it comes from. Narrower vectors use the start.
pub(crate) type Table = [u32; MAX_LANES];

/// In a [`Table`] for [`Vector::permute_or`], a word that comes from the filler.
pub(crate) const FILL: u32 = u32::MAX;

/// A [`Table`] in a register.
#[derive(Clone, Copy)]
pub(crate) struct Shuffle<V: Isa>(Words<V>);

impl<V: Isa> Shuffle<V> {
    #[inline(always)]
    pub(crate) fn new(v: V, table: &Table) -> Self {
        Self(v.load(table, <V as Simd<u32>>::at(0)).0)
    }
}

macro_rules! operators {
    ($($bound:ident: $trait:ident $method:ident |$a:ident, $b:ident| $body:expr;)*) => {$(
        impl<T: $bound, V: Isa> $trait for Vector<T, V> {
            type Output = Self;

            #[inline(always)]
            fn $method(self, $b: Self) -> Self {
                let $a = self;
                $body
            }
        }
    )*};
}

operators! {
    Lane: Add add |a, b| Self(T::add_lanes(a.1.pulp(), a.0, b.0), a.1, []);
    Lane: Sub sub |a, b| Self(T::sub_lanes(a.1.pulp(), a.0, b.0), a.1, []);
    Lane: Mul mul |a, b| Self(T::mul_lanes(a.1.pulp(), a.0, b.0), a.1, []);
    Real: Div div |a, b| Self(T::div_lanes(a.1.pulp(), a.0, b.0), a.1, []);
    Lane: BitAnd bitand |a, b| a.with(a.1.pulp().and_u32s(a.words(), b.words()));
    Lane: BitOr bitor |a, b| a.with(a.1.pulp().or_u32s(a.words(), b.words()));
    Lane: BitXor bitxor |a, b| a.with(a.1.pulp().xor_u32s(a.words(), b.words()));
}

impl<T: Lane, V: Isa> Vector<T, V> {
    const LANES: usize = V::BYTES / size_of::<T>();

    /// The token that it was made with.
    #[inline(always)]
    pub(crate) fn simd(self) -> V {
        self.1
    }

    #[inline(always)]
    pub(super) fn words(self) -> Words<V> {
        cast(self.0)
    }

    #[inline(always)]
    pub(super) fn with(self, words: Words<V>) -> Self {
        Self(cast(words), self.1, [])
    }

    /// The same bits.
    #[inline(always)]
    pub(crate) fn cast<U: Lane>(self) -> Vector<U, V> {
        Vector(cast(self.0), self.1, [])
    }

    /// The first lane.
    #[inline(always)]
    pub(crate) fn first(self) -> T {
        pulp::cast_lossy(self.0)
    }

    /// Writes the lanes that `span` covers.
    #[inline(always)]
    pub(crate) fn store(self, to: &mut [T], span: Span) {
        let to = &mut to[span.at..span.at + span.len];
        // SAFETY: the length is the slice's.
        unsafe { self.write(to.as_mut_ptr(), to.len()) }
    }

    /// Writes as many lanes as fit.
    #[inline(always)]
    pub(crate) fn store_part(self, to: &mut [T]) {
        if !V::IS_NATIVE && to.len() >= Self::LANES {
            return self.store(to, Span { at: 0, len: Self::LANES });
        }
        self.1.store_words(cast_slice_mut(to), self.words());
    }

    /// As [`store`](Self::store), for inner loops whose bounds have been checked beforehand.
    ///
    /// # Safety
    /// `len` elements can be written.
    #[inline(always)]
    pub(crate) unsafe fn write(self, to: *mut T, len: usize) {
        // SAFETY: passed on to the caller.
        unsafe {
            if len >= Self::LANES {
                return to.cast::<T::Register<V::Pulp>>().write_unaligned(self.0);
            }
            self.1.store_words(
                std::slice::from_raw_parts_mut(to.cast(), len * size_of::<T>() / 4),
                self.words(),
            );
        }
    }

    /// Puts `fill` in the lanes that `span` does not cover.
    #[inline(always)]
    pub(crate) fn pad(self, span: Span, fill: Self) -> Self {
        if span.len >= Self::LANES {
            return self;
        }
        Mask(T::first_lanes(self.1.pulp(), span.len), self.1).select(self, fill)
    }

    #[inline(always)]
    pub(crate) fn less(self, other: Self) -> Mask<T, V> {
        Mask(T::less(self.1.pulp(), self.0, other.0), self.1)
    }

    #[inline(always)]
    pub(crate) fn at_most(self, other: Self) -> Mask<T, V> {
        Mask(T::at_most(self.1.pulp(), self.0, other.0), self.1)
    }

    /// Whether there are instructions that do just what [`min`](Self::min) and [`max`](Self::max) promise.
    const HAS_MIN_MAX: bool = match (T::IS_FLOAT, size_of::<T>()) {
        (true, _) => V::BYTES > 16,
        (false, 4) => true,
        (false, _) => V::BYTES == 64,
    };

    /// The smaller, or `other` if either is NaN.
    #[inline(always)]
    pub(crate) fn min(self, other: Self) -> Self {
        if Self::HAS_MIN_MAX {
            return Self(T::min_lanes(self.1.pulp(), self.0, other.0), self.1, []);
        }
        self.less(other).select(self, other)
    }

    /// The larger, or `other` if either is NaN.
    #[inline(always)]
    pub(crate) fn max(self, other: Self) -> Self {
        if Self::HAS_MIN_MAX {
            return Self(T::max_lanes(self.1.pulp(), self.0, other.0), self.1, []);
        }
        other.less(self).select(self, other)
    }

    /// `self` where `mask` is true and zero elsewhere, and then the other way round.
    #[inline(always)]
    pub(crate) fn split(self, mask: Mask<T, V>) -> (Self, Self) {
        if const { size_of::<T::Mask<V::Pulp>>() == V::BYTES } {
            let mask = self.with(bytemuck::cast(mask.0));
            return (self & mask, self & mask.with(self.1.pulp().not_u32s(mask.words())));
        }
        (mask.select(self, self.1.zero()), mask.select(self.1.zero(), self))
    }

    /// Shifts each lane's bits left, or right if `by` is negative, bringing in zeros.
    #[inline(always)]
    pub(crate) fn shift(self, by: i32) -> Self {
        self.with(self.1.shift::<T>(self.words(), by))
    }

    #[inline(always)]
    pub(crate) fn permute(self, from: Shuffle<V>) -> Self {
        self.with(self.1.permute(self.words(), from.0))
    }

    /// As [`permute`](Self::permute), but where `from` holds [`FILL`] the result has that word of `fill`.
    #[inline(always)]
    pub(crate) fn permute_or(self, from: Shuffle<V>, fill: Self) -> Self {
        self.with(self.1.permute_or(self.words(), from.0, fill.words()))
    }

    /// The lanes of both in turn: the first vector's worth, then the second.
    #[inline(always)]
    pub(crate) fn zip(self, other: Self) -> [Self; 2] {
        let [low, high] = self.1.zip::<T>(self.words(), other.words());
        [self.with(low), self.with(high)]
    }

    /// The even-numbered lanes of `self` and then `next`, and their odd-numbered ones.
    #[inline(always)]
    pub(crate) fn unzip(self, next: Self) -> [Self; 2] {
        let [evens, odds] = self.1.unzip::<T>(self.words(), next.words());
        [self.with(evens), self.with(odds)]
    }

    /// Moves the lanes in `mask` to the front, in order, and counts them.
    #[inline(always)]
    pub(crate) fn partition(self, mask: Mask<T, V>) -> (Self, usize) {
        let first = mask.bits();
        (self.with(self.1.partition::<T>(self.words(), first)), first.count_ones() as usize)
    }

    /// Lane `j` of vector `i` changes places with lane `i` of vector `j`.
    #[inline(always)]
    pub(crate) fn transpose(square: Square<T, V>) -> Square<T, V> {
        square[0].1.transpose_square(square)
    }
}

impl<T: Real, V: Isa> Vector<T, V> {
    /// `self * factor + term`, fused where the processor can.
    #[inline(always)]
    pub(crate) fn mul_add(self, factor: Self, term: Self) -> Self {
        if V::IS_NATIVE {
            return Self(T::mul_add_lanes(self.1.pulp(), self.0, factor.0, term.0), self.1, []);
        }
        self * factor + term
    }

    #[inline(always)]
    pub(crate) fn sqrt(self) -> Self {
        Self(T::sqrt_lanes(self.1.pulp(), self.0), self.1, [])
    }

    #[inline(always)]
    pub(crate) fn abs(self) -> Self {
        self & self.1.splat(T::with_bits((-T::ZERO).bits() - 1))
    }

    /// `self * 2^power`, for a whole `power` within twice the range of normal exponents.
    #[inline(always)]
    pub(crate) fn scale(self, power: Self) -> Self {
        self.1.scale(self, power)
    }

    #[inline(always)]
    pub(crate) fn equals(self, other: Self) -> Mask<T, V> {
        Mask(T::equals(self.1.pulp(), self.0, other.0), self.1)
    }

    /// Whether `self` displaces `best` as a running maximum in which the first NaN wins.
    #[inline(always)]
    pub(crate) fn beats(self, best: Self) -> Mask<T, V> {
        best.equals(best) & !self.at_most(best)
    }

    /// Whether any lane is NaN.
    #[inline(always)]
    pub(crate) fn has_nan(self) -> bool {
        self.equals(self).bits() != (1 << Self::LANES) - 1
    }

    /// The sum of the lanes, in a fixed order.
    #[inline(always)]
    pub(crate) fn sum(self) -> T {
        T::sum_lanes(self.1.pulp(), self.0)
    }

    /// In lane `i`, the sum of the lanes of vector `i`, in a fixed order.
    #[inline(always)]
    pub(crate) fn sum_each(square: Square<T, V>) -> Self {
        square[0].1.sum_each(square)
    }

    /// The largest lane, when none is NaN.
    #[inline(always)]
    pub(crate) fn largest(self) -> T {
        T::largest_lane(self.1.pulp(), self.0)
    }
}

impl<T: Lane, V: Isa> Mask<T, V> {
    /// Keeps the bits of the lanes that it picks.
    #[inline(always)]
    pub(crate) fn select(self, yes: Vector<T, V>, no: Vector<T, V>) -> Vector<T, V> {
        Vector(T::select(self.1.pulp(), self.0, yes.0, no.0), self.1, [])
    }

    /// Bit `i` is lane `i`.
    #[inline(always)]
    pub(crate) fn bits(self) -> u32 {
        self.1.mask_bits::<T>(self.0)
    }
}

impl<T: Lane, V: Isa> BitAnd for Mask<T, V> {
    type Output = Self;

    #[inline(always)]
    fn bitand(self, other: Self) -> Self {
        Self(T::and_masks(self.1.pulp(), self.0, other.0), self.1)
    }
}

impl<T: Lane, V: Isa> Not for Mask<T, V> {
    type Output = Self;

    #[inline(always)]
    fn not(self) -> Self {
        Self(T::not_mask(self.1.pulp(), self.0), self.1)
    }
}

/// Zips the first half of `count` vectors with the second, `rounds` times.
///
/// Taken as one list of `n` elements, each round doubles an element's index modulo `n - 1`. That transposes a matrix
/// of `2^rounds` rows, whatever its width.
#[inline(always)]
pub(crate) fn perfect_shuffle<T: Lane, V: Isa, const N: usize>(
    mut vectors: [Vector<T, V>; N],
    count: usize,
    rounds: u32,
) -> [Vector<T, V>; N] {
    for _ in 0..rounds {
        let before = vectors;
        for i in 0..count / 2 {
            [vectors[2 * i], vectors[2 * i + 1]] = before[i].zip(before[i + count / 2]);
        }
    }
    vectors
}
