//! The types that vectors hold, and `pulp`'s arithmetic for each.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use bytemuck::{NoUninit, Pod};
use pulp::Simd as Pulp;

/// Declares or defines functions whose first parameter is `pulp`'s token.
macro_rules! forward {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {$(
        fn $name<S: Pulp>(pulp: S, $($argument: $type),*) -> $result;
    )*};
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty = $method:ident;)*) => {$(
        #[inline(always)]
        fn $name<S: Pulp>(pulp: S, $($argument: $type),*) -> $result {
            pulp.$method($($argument),*)
        }
    )*};
}

type Register<T, S> = <T as Lane>::Register<S>;
type Mask<T, S> = <T as Lane>::Mask<S>;

/// An element of 32 or 64 bits. Kernels use its functions through [`Vector`](super::Vector).
pub(crate) trait Lane: Pod + Debug + PartialOrd + Send + Sync {
    type Register<S: Pulp>: Pod;
    type Mask<S: Pulp>: NoUninit;

    const IS_FLOAT: bool;

    /// True in the first `len` lanes.
    fn first_lanes<S: Pulp>(pulp: S, len: usize) -> Mask<Self, S>;

    forward! {
        fn splat(value: Self) -> Register<Self, S>;
        fn add_lanes(a: Register<Self, S>, b: Register<Self, S>) -> Register<Self, S>;
        fn sub_lanes(a: Register<Self, S>, b: Register<Self, S>) -> Register<Self, S>;
        fn mul_lanes(a: Register<Self, S>, b: Register<Self, S>) -> Register<Self, S>;
        fn min_lanes(a: Register<Self, S>, b: Register<Self, S>) -> Register<Self, S>;
        fn max_lanes(a: Register<Self, S>, b: Register<Self, S>) -> Register<Self, S>;
        fn less(a: Register<Self, S>, b: Register<Self, S>) -> Mask<Self, S>;
        fn at_most(a: Register<Self, S>, b: Register<Self, S>) -> Mask<Self, S>;
        fn select(mask: Mask<Self, S>, yes: Register<Self, S>, no: Register<Self, S>) -> Register<Self, S>;
        fn and_masks(a: Mask<Self, S>, b: Mask<Self, S>) -> Mask<Self, S>;
        fn not_mask(a: Mask<Self, S>) -> Mask<Self, S>;
    }
}

macro_rules! lanes {
    ($(
        [$mask:ident $index:ident $and:ident $not:ident]
        $($lane:ident: $register:ident $splat:ident $add:ident $sub:ident $mul:ident $min:ident $max:ident
            $less:ident $at_most:ident $select:ident;)*
    )*) => {$($(
        impl Lane for $lane {
            type Register<S: Pulp> = S::$register;
            type Mask<S: Pulp> = S::$mask;

            const IS_FLOAT: bool = 0.5 as $lane != 0 as $lane;

            #[inline(always)]
            fn first_lanes<S: Pulp>(pulp: S, len: usize) -> S::$mask {
                let numbers: [$index; 16] = [0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15];
                $index::less(pulp, pulp::cast_lossy(numbers), $index::splat(pulp, len as $index))
            }

            forward! {
                fn splat(value: Self) -> S::$register = $splat;
                fn add_lanes(a: S::$register, b: S::$register) -> S::$register = $add;
                fn sub_lanes(a: S::$register, b: S::$register) -> S::$register = $sub;
                fn mul_lanes(a: S::$register, b: S::$register) -> S::$register = $mul;
                fn min_lanes(a: S::$register, b: S::$register) -> S::$register = $min;
                fn max_lanes(a: S::$register, b: S::$register) -> S::$register = $max;
                fn less(a: S::$register, b: S::$register) -> S::$mask = $less;
                fn at_most(a: S::$register, b: S::$register) -> S::$mask = $at_most;
                fn select(mask: S::$mask, yes: S::$register, no: S::$register) -> S::$register = $select;
                fn and_masks(a: S::$mask, b: S::$mask) -> S::$mask = $and;
                fn not_mask(a: S::$mask) -> S::$mask = $not;
            }
        }
    )*)*};
}

lanes! {
    [m32s i32 and_m32s not_m32s]
    f32: f32s splat_f32s add_f32s sub_f32s mul_f32s min_f32s max_f32s
        less_than_f32s less_than_or_equal_f32s select_f32s;
    i32: i32s splat_i32s add_i32s sub_i32s mul_i32s min_i32s max_i32s
        less_than_i32s less_than_or_equal_i32s select_i32s;
    u32: u32s splat_u32s add_u32s sub_u32s mul_u32s min_u32s max_u32s
        less_than_u32s less_than_or_equal_u32s select_u32s;

    [m64s i64 and_m64s not_m64s]
    f64: f64s splat_f64s add_f64s sub_f64s mul_f64s min_f64s max_f64s
        less_than_f64s less_than_or_equal_f64s select_f64s;
    i64: i64s splat_i64s add_i64s sub_i64s mul_i64s min_i64s max_i64s
        less_than_i64s less_than_or_equal_i64s select_i64s;
    u64: u64s splat_u64s add_u64s sub_u64s mul_u64s min_u64s max_u64s
        less_than_u64s less_than_or_equal_u64s select_u64s;
}

/// `f32` or `f64`: the two types that floating-point kernels compute in.
pub(crate) trait Real:
    Lane
    + AddAssign
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    const ZERO: Self;
    const ONE: Self;
    const INFINITY: Self;
    /// The most negative finite value.
    const LOWEST: Self;
    /// The stored bits of the mantissa.
    const MANTISSA: u32;
    /// What is added to an exponent to store it.
    const BIAS: u32;

    /// The nearest value.
    fn of(value: f64) -> Self;
    fn to_f64(self) -> f64;
    fn bits(self) -> u64;
    /// From the low bits.
    fn with_bits(bits: u64) -> Self;
    fn is_nan(self) -> bool;

    forward! {
        fn equals(a: Register<Self, S>, b: Register<Self, S>) -> Mask<Self, S>;
        fn div_lanes(a: Register<Self, S>, b: Register<Self, S>) -> Register<Self, S>;
        fn mul_add_lanes(a: Register<Self, S>, b: Register<Self, S>, c: Register<Self, S>) -> Register<Self, S>;
        fn sqrt_lanes(a: Register<Self, S>) -> Register<Self, S>;
        fn sum_lanes(a: Register<Self, S>) -> Self;
        fn largest_lane(a: Register<Self, S>) -> Self;
    }
}

macro_rules! reals {
    ($($float:ident: $bits:ident $register:ident $equals:ident $div:ident $mul_add:ident $sqrt:ident $sum:ident $largest:ident;)*) => {$(
        impl Real for $float {
            const ZERO: Self = 0.0;
            const ONE: Self = 1.0;
            const INFINITY: Self = $float::INFINITY;
            const LOWEST: Self = $float::MIN;
            const MANTISSA: u32 = $float::MANTISSA_DIGITS - 1;
            const BIAS: u32 = $float::MAX_EXP as u32 - 1;

            #[inline(always)]
            fn of(value: f64) -> Self {
                value as Self
            }

            #[inline(always)]
            fn to_f64(self) -> f64 {
                self.into()
            }

            #[inline(always)]
            fn bits(self) -> u64 {
                self.to_bits().into()
            }

            #[inline(always)]
            fn with_bits(bits: u64) -> Self {
                Self::from_bits(bits as $bits)
            }

            #[inline(always)]
            fn is_nan(self) -> bool {
                $float::is_nan(self)
            }

            forward! {
                fn equals(a: S::$register, b: S::$register) -> Mask<Self, S> = $equals;
                fn div_lanes(a: S::$register, b: S::$register) -> S::$register = $div;
                fn mul_add_lanes(a: S::$register, b: S::$register, c: S::$register) -> S::$register = $mul_add;
                fn sqrt_lanes(a: S::$register) -> S::$register = $sqrt;
                fn sum_lanes(a: S::$register) -> Self = $sum;
                fn largest_lane(a: S::$register) -> Self = $largest;
            }
        }
    )*};
}

reals! {
    f32: u32 f32s equal_f32s div_f32s mul_add_f32s sqrt_f32s reduce_sum_f32s reduce_max_f32s;
    f64: u64 f64s equal_f64s div_f64s mul_add_f64s sqrt_f64s reduce_sum_f64s reduce_max_f64s;
}
