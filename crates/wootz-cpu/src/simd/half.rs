//! The 16-bit floats, which kernels handle as blocks of `f32`.
//!
//! Their format is a run-time value, so that one compiled kernel serves both, and often `f32` as well.

use half::slice::{HalfBitsSliceExt, HalfFloatSliceExt};
use wootz_backend::DType;

use crate::simd::{self, Arch};

/// The format of a 16-bit float whose bits are held in a `u16`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Half {
    F16,
    Bf16,
}

impl Half {
    /// The format of the 16-bit floats that `dtype` is made of, if it is.
    pub(crate) fn of(dtype: DType) -> Option<Self> {
        match dtype {
            DType::F16 | DType::C32 => Some(Self::F16),
            DType::BF16 => Some(Self::Bf16),
            _ => None,
        }
    }

    /// Converts `src` exactly into `dst`, which is as long.
    pub(crate) fn widen(self, arch: Arch, src: &[u16], dst: &mut [f32]) {
        assert_eq!(src.len(), dst.len());
        match self {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `has_f16c` has detected the features that the function enables.
            Self::F16 if x86::has_f16c(arch) => unsafe { x86::widen(src, dst) },
            Self::F16 => src.reinterpret_cast::<half::f16>().convert_to_f32_slice(dst),
            Self::Bf16 => simd::map(arch, src, dst, widen_bf16),
        }
    }

    /// Rounds `src` to nearest, ties to even, into `dst`, which is as long.
    pub(crate) fn narrow(self, arch: Arch, src: &[f32], dst: &mut [u16]) {
        assert_eq!(src.len(), dst.len());
        match self {
            #[cfg(target_arch = "x86_64")]
            // SAFETY: `has_f16c` has detected the features that the function enables.
            Self::F16 if x86::has_f16c(arch) => unsafe { x86::narrow(src, dst) },
            Self::F16 => dst.reinterpret_cast_mut::<half::f16>().convert_from_f32_slice(src),
            Self::Bf16 => simd::map(arch, src, dst, narrow_bf16),
        }
    }

    /// [`widen`](Self::widen) for one element.
    #[inline]
    pub(crate) fn widen_one(self, bits: u16) -> f32 {
        match self {
            Self::F16 => half::f16::from_bits(bits).to_f32(),
            Self::Bf16 => widen_bf16(bits),
        }
    }
}

#[inline(always)]
fn widen_bf16(bits: u16) -> f32 {
    f32::from_bits(u32::from(bits) << 16)
}

/// Written without branches, unlike `bf16::from_f32`, so that loops over it vectorise.
#[inline(always)]
fn narrow_bf16(wide: f32) -> u16 {
    let bits = wide.to_bits();
    let rounded = bits.wrapping_add(0x7fff + (bits >> 16 & 1));
    let quiet_nan = bits | 0x0040_0000;
    ((if wide.is_nan() { quiet_nan } else { rounded }) >> 16) as u16
}

/// Whole loops with F16C enabled, where `half` would make a call for every eight elements.
#[cfg(target_arch = "x86_64")]
mod x86 {
    use std::arch::x86_64::{_MM_FROUND_TO_NEAREST_INT, _mm256_cvtph_ps, _mm256_cvtps_ph};

    use bytemuck::cast;

    use crate::simd::Arch;

    pub(super) fn has_f16c(arch: Arch) -> bool {
        !matches!(arch, Arch::Baseline) && is_x86_feature_detected!("avx") && is_x86_feature_detected!("f16c")
    }

    #[target_feature(enable = "avx,f16c")]
    pub(super) fn widen(src: &[u16], dst: &mut [f32]) {
        by_eights(src, dst, |eight| cast(_mm256_cvtph_ps(cast(eight))));
    }

    #[target_feature(enable = "avx,f16c")]
    pub(super) fn narrow(src: &[f32], dst: &mut [u16]) {
        by_eights(src, dst, |eight| cast(_mm256_cvtps_ph::<_MM_FROUND_TO_NEAREST_INT>(cast(eight))));
    }

    #[inline(always)]
    fn by_eights<S: Copy + Default, D: Copy>(src: &[S], dst: &mut [D], convert: impl Fn([S; 8]) -> [D; 8]) {
        for (to, from) in dst.as_chunks_mut().0.iter_mut().zip(src.as_chunks().0) {
            *to = convert(*from);
        }
        if let (Some(to), Some(from)) = (dst.last_chunk_mut(), src.last_chunk()) {
            *to = convert(*from);
        } else {
            let padded = std::array::from_fn(|i| src.get(i).copied().unwrap_or_default());
            dst.copy_from_slice(&convert(padded)[..src.len()]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn blocks_agree_with_the_half_crate() {
        let every: Vec<u16> = (0..=u16::MAX).collect();
        // Exact values, ties and both neighbours of a tie, for each format.
        let lows = [0, 0x0fff, 0x1000, 0x1001, 0x3000, 0x7fff, 0x8000, 0x8001];
        let wide: Vec<f32> =
            (0..=0xffff).flat_map(|high| lows.map(|low| f32::from_bits(high << 16 | low))).collect();
        for arch in Arch::all() {
            for format in [Half::F16, Half::Bf16] {
                for len in [0, 1, 7, 8, 9, usize::MAX] {
                    let (every, wide) = (&every[..len.min(every.len())], &wide[..len.min(wide.len())]);
                    let (mut widened, mut narrowed) = (vec![1.0; every.len()], vec![1; wide.len()]);
                    format.widen(arch, every, &mut widened);
                    format.narrow(arch, wide, &mut narrowed);
                    for (&bits, got) in every.iter().zip(widened) {
                        let want = match format {
                            Half::F16 => half::f16::from_bits(bits).to_f32_const(),
                            Half::Bf16 => half::bf16::from_bits(bits).to_f32(),
                        };
                        assert!(got.to_bits() == want.to_bits() || got.is_nan() && want.is_nan());
                    }
                    for (&x, got) in wide.iter().zip(narrowed) {
                        let want = match format {
                            Half::F16 => half::f16::from_f32_const(x).to_bits(),
                            Half::Bf16 => half::bf16::from_f32(x).to_bits(),
                        };
                        assert_eq!(got, want, "{format:?} of {x:e} on {arch:?}");
                    }
                }
            }
        }
    }
}
