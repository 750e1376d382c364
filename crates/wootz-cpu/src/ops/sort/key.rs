//! Turns elements into signed integers that have the order asked for, and back.

use std::fmt::Debug;

use bytemuck::Pod;

use wootz_backend::DType;

use crate::simd::Lane;

/// The bits of an element, or its key.
pub(super) trait Bits: Pod + Ord + Debug + Into<i64> + Send + Sync {
    const MIN: Self;
    const MAX: Self;

    /// The keys that the vector kernels sort for this type: itself, or `i32` if it is narrower.
    type Key: Key;

    /// The low bits of `x`.
    fn wrap(x: i64) -> Self;

    /// A one-to-one map under which NaNs come last, or first if descending.
    fn encode(self, codec: Codec<Self>) -> Self;

    /// As [`encode`](Self::encode), but all NaNs are equal.
    fn rank(self, codec: Codec<Self>) -> Self;

    /// The inverse of [`encode`](Self::encode).
    fn decode(self, codec: Codec<Self>) -> Self;

    fn is_nan(self, codec: Codec<Self>) -> bool;
}

/// An element type and a direction, as constants for the steps of [`Bits::encode`].
#[derive(Clone, Copy)]
pub(super) struct Codec<T> {
    /// Inverted in negative elements: a float's exponent and fraction.
    magnitude: T,
    /// Then subtracted, which wraps the negative NaNs from the bottom to the top.
    nans: T,
    /// The least value that a NaN can now have; for integers, the greatest value.
    ceiling: T,
    /// Then inverted: the top bit if unsigned, and every bit if descending.
    flip: T,
}

impl<T: Bits> Codec<T> {
    pub(super) fn new(dtype: DType, descending: bool) -> Self {
        let fraction_bits = match dtype {
            DType::BF16 => 7,
            DType::F16 => 10,
            DType::F32 => 23,
            DType::F64 => 52,
            _ => 0,
        };
        let (nans, max): (i64, i64) = ((1 << fraction_bits) - 1, T::MAX.into());
        let unsigned = matches!(dtype, DType::U8 | DType::U16 | DType::U32 | DType::U64);
        Self {
            magnitude: T::wrap(if nans > 0 { max } else { 0 }),
            nans: T::wrap(nans),
            ceiling: T::wrap(if nans > 0 { max - 2 * nans + 1 } else { max }),
            flip: T::wrap(if unsigned { !max } else { 0 } ^ -i64::from(descending)),
        }
    }

    /// Whether every element is its own key.
    pub(super) fn is_identity(self) -> bool {
        self.magnitude.into() == 0 && self.flip.into() == 0
    }
}

macro_rules! bits {
    ($($type:ty => $key:ty),*) => {$(
        impl Bits for $type {
            const MIN: Self = <$type>::MIN;
            const MAX: Self = <$type>::MAX;
            type Key = $key;

            #[inline(always)]
            fn wrap(x: i64) -> Self {
                x as Self
            }

            #[inline(always)]
            fn encode(self, codec: Codec<Self>) -> Self {
                (self ^ (self >> (Self::BITS - 1) & codec.magnitude)).wrapping_sub(codec.nans) ^ codec.flip
            }

            #[inline(always)]
            fn rank(self, codec: Codec<Self>) -> Self {
                (self.encode(codec) ^ codec.flip).min(codec.ceiling) ^ codec.flip
            }

            #[inline(always)]
            fn decode(self, codec: Codec<Self>) -> Self {
                let ordered = (self ^ codec.flip).wrapping_add(codec.nans);
                ordered ^ (ordered >> (Self::BITS - 1) & codec.magnitude)
            }

            #[inline(always)]
            fn is_nan(self, codec: Codec<Self>) -> bool {
                self & codec.magnitude > Self::MAX - codec.nans
            }
        }
    )*};
}

bits!(i8 => i32, i16 => i32, i32 => i32, i64 => i64);

/// A key that vectors hold.
pub(super) trait Key: Bits + Lane {
    /// Its 32-bit words.
    const WORDS: usize = size_of::<Self>() / 4;
}

impl Key for i32 {}
impl Key for i64 {}
