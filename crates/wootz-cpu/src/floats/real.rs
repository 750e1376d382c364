//! The two types that kernels compute in.

use std::fmt::Debug;
use std::ops::{Add, AddAssign, Div, Mul, Neg, Sub};

use super::Vector;
use super::portable::Portable;

/// `f32` or `f64`.
pub(crate) trait Real:
    bytemuck::Pod
    + Debug
    + Send
    + Sync
    + PartialOrd
    + AddAssign
    + Add<Output = Self>
    + Sub<Output = Self>
    + Mul<Output = Self>
    + Div<Output = Self>
    + Neg<Output = Self>
{
    /// For [`vectorize!`](super::vectorize) alone.
    #[cfg(target_arch = "x86_64")]
    type Avx512: Vector<Self>;
    /// For [`vectorize!`](super::vectorize) alone.
    #[cfg(target_arch = "x86_64")]
    type Avx2: Vector<Self>;
    /// 128 bits, which every processor of the target has.
    type Baseline: Vector<Self>;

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
    /// `self * factor + term`, fused if every processor of the target can.
    fn multiply_add(self, factor: Self, term: Self) -> Self;
}

macro_rules! real {
    ($float:ident, $bits:ty, $avx512:ident, $avx2:ident) => {
        impl Real for $float {
            #[cfg(target_arch = "x86_64")]
            type Avx512 = super::x86::$avx512;
            #[cfg(target_arch = "x86_64")]
            type Avx2 = super::x86::$avx2;
            type Baseline = Portable<Self, { 16 / size_of::<$float>() }>;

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

            #[inline(always)]
            fn multiply_add(self, factor: Self, term: Self) -> Self {
                if cfg!(any(target_arch = "aarch64", target_feature = "fma")) {
                    self.mul_add(factor, term)
                } else {
                    self * factor + term
                }
            }
        }
    };
}

real!(f32, u32, F32x16, F32x8);
real!(f64, u64, F64x8, F64x4);
