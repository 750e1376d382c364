//! The moves between lanes that `pulp` lacks, on vectors of 32-bit words. A 64-bit element is two words.

use bytemuck::{bytes_of, cast_slice, cast_slice_mut, pod_read_unaligned};
use pulp::{Simd, cast};

use crate::simd::Arch;

/// Words in the widest vector.
pub(crate) const MAX_WORDS: usize = 16;

/// For each lane of a result, the lane that it comes from. Narrower vectors use the start.
pub(crate) type Table = [u32; MAX_WORDS];

/// In a [`Table`] for [`Vectors::pick`], a lane that comes from the filler.
pub(crate) const FILL: u32 = u32::MAX;

/// An instruction set.
pub(crate) trait Vectors: Simd {
    /// Words in a vector.
    const WORDS: usize = Self::U32_LANES;

    /// Lane `i` of the result is lane `from[i]` of `v`.
    fn permute(self, v: Self::u32s, from: Self::u32s) -> Self::u32s;

    /// As [`permute`](Self::permute), but where `from` holds [`FILL`] the result has that lane of `fill`.
    fn pick(self, v: Self::u32s, from: Self::u32s, fill: Self::u32s) -> Self::u32s;

    /// As much of `src` as fits, followed by the remaining lanes of `fill`.
    fn load_part(self, src: &[u32], fill: Self::u32s) -> Self::u32s;

    /// Stores as many lanes as fit.
    fn store_part(self, dst: &mut [u32], v: Self::u32s);

    /// The start of `src`, which holds a vector or more.
    #[inline(always)]
    fn load(self, src: &[u32]) -> Self::u32s {
        pod_read_unaligned(cast_slice(&src[..Self::WORDS]))
    }

    /// Overwrites the start of `dst`, which holds a vector or more.
    #[inline(always)]
    fn store(self, dst: &mut [u32], v: Self::u32s) {
        cast_slice_mut(&mut dst[..Self::WORDS]).copy_from_slice(bytes_of(&v));
    }

    /// Two words, in every pair of lanes.
    #[inline(always)]
    fn splat_pair(self, pair: u64) -> Self::u32s {
        cast(self.splat_u64s(pair))
    }
}

/// Work that is compiled for each instruction set. `run`, and what it calls, must be `#[inline(always)]`.
pub(crate) trait Kernel {
    fn run<V: Vectors>(self, v: V);
}

/// Runs `kernel` with the instructions of `arch`.
#[inline(always)]
pub(crate) fn dispatch(arch: Arch, kernel: impl Kernel) {
    match arch {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(v) => v.vectorize(
            #[inline(always)]
            move || kernel.run(v),
        ),
        #[cfg(target_arch = "x86_64")]
        Arch::V3(v) => v.vectorize(
            #[inline(always)]
            move || kernel.run(v),
        ),
        #[cfg(target_arch = "aarch64")]
        Arch::Neon(v) => v.vectorize(
            #[inline(always)]
            move || kernel.run(v),
        ),
        _ => kernel.run(pulp::Scalar128b),
    }
}

/// Words in a vector of the instruction set that [`dispatch`] uses.
pub(crate) fn words(arch: Arch) -> usize {
    struct Words<'a>(&'a mut usize);
    impl Kernel for Words<'_> {
        #[inline(always)]
        fn run<V: Vectors>(self, _: V) {
            *self.0 = V::WORDS;
        }
    }
    let mut words = 0;
    dispatch(arch, Words(&mut words));
    words
}

/// Partial loads and stores for the 16-byte instruction sets, which have no masked ones.
macro_rules! unmasked_parts {
    () => {
        #[inline(always)]
        fn load_part(self, src: &[u32], fill: Self::u32s) -> Self::u32s {
            let [_, b, c, d]: [u32; 4] = cast(fill);
            match *src {
                [] => fill,
                [a] => cast([a, b, c, d]),
                [a, b] => cast([a, b, c, d]),
                [a, b, c] => cast([a, b, c, d]),
                _ => self.load(src),
            }
        }

        #[inline(always)]
        fn store_part(self, dst: &mut [u32], v: Self::u32s) {
            let lanes: [u32; 4] = cast(v);
            match dst {
                [] => {}
                [a] => *a = lanes[0],
                [a, b] => [*a, *b] = [lanes[0], lanes[1]],
                [a, b, c] => [*a, *b, *c] = [lanes[0], lanes[1], lanes[2]],
                _ => self.store(dst, v),
            }
        }
    };
}

impl Vectors for pulp::Scalar128b {
    #[inline(always)]
    fn permute(self, v: Self::u32s, from: Self::u32s) -> Self::u32s {
        let lanes: [u32; 4] = cast(v);
        cast(cast::<_, [u32; 4]>(from).map(|lane| lanes[lane as usize % 4]))
    }

    #[inline(always)]
    fn pick(self, v: Self::u32s, from: Self::u32s, fill: Self::u32s) -> Self::u32s {
        self.select_u32s(self.equal_u32s(from, self.splat_u32s(FILL)), fill, self.permute(v, from))
    }

    unmasked_parts!();
}

#[cfg(target_arch = "aarch64")]
impl Vectors for pulp::aarch64::Neon {
    #[inline(always)]
    fn permute(self, v: Self::u32s, from: Self::u32s) -> Self::u32s {
        self.pick(v, from, self.splat_u32s(0))
    }

    #[inline(always)]
    fn pick(self, v: Self::u32s, from: Self::u32s, fill: Self::u32s) -> Self::u32s {
        // The numbers of each lane's four bytes. Those of `FILL` are out of range, which keeps `fill`.
        let bytes =
            self.add_u32s(self.mul_u32s(from, self.splat_u32s(0x0404_0404)), self.splat_u32s(0x0302_0100));
        // SAFETY: `self` shows that the processor has NEON.
        cast(unsafe { std::arch::aarch64::vqtbx1q_u8(cast(fill), cast(v), cast(bytes)) })
    }

    unmasked_parts!();
}

#[cfg(target_arch = "x86_64")]
mod x86 {
    use pulp::cast;
    use pulp::x86::{V3, V4};

    use super::Vectors;

    #[inline(always)]
    fn first_of_16(len: usize) -> u16 {
        ((1u32 << len.min(16)) - 1) as u16
    }

    impl Vectors for V4 {
        #[inline(always)]
        fn permute(self, v: Self::u32s, from: Self::u32s) -> Self::u32s {
            cast(self.avx512f._mm512_permutexvar_epi32(cast(from), cast(v)))
        }

        #[inline(always)]
        fn pick(self, v: Self::u32s, from: Self::u32s, fill: Self::u32s) -> Self::u32s {
            let picked = !self.avx512dq._mm512_movepi32_mask(cast(from));
            cast(self.avx512f._mm512_mask_permutexvar_epi32(cast(fill), picked, cast(from), cast(v)))
        }

        #[inline(always)]
        fn load_part(self, src: &[u32], fill: Self::u32s) -> Self::u32s {
            let mask = first_of_16(src.len());
            // SAFETY: only the lanes in the mask are read, and they lie in `src`.
            cast(unsafe { self.avx512f._mm512_mask_loadu_epi32(cast(fill), mask, src.as_ptr().cast()) })
        }

        #[inline(always)]
        fn store_part(self, dst: &mut [u32], v: Self::u32s) {
            let mask = first_of_16(dst.len());
            // SAFETY: only the lanes in the mask are written, and they lie in `dst`.
            unsafe { self.avx512f._mm512_mask_storeu_epi32(dst.as_mut_ptr().cast(), mask, cast(v)) }
        }
    }

    #[inline(always)]
    fn first_of_8(v: V3, len: usize) -> std::arch::x86_64::__m256i {
        v.avx2._mm256_cmpgt_epi32(v.avx._mm256_set1_epi32(len.min(8) as i32), cast([0, 1, 2, 3, 4, 5, 6, 7]))
    }

    impl Vectors for V3 {
        #[inline(always)]
        fn permute(self, v: Self::u32s, from: Self::u32s) -> Self::u32s {
            cast(self.avx2._mm256_permutevar8x32_epi32(cast(v), cast(from)))
        }

        #[inline(always)]
        fn pick(self, v: Self::u32s, from: Self::u32s, fill: Self::u32s) -> Self::u32s {
            cast(self.avx._mm256_blendv_ps(cast(self.permute(v, from)), cast(fill), cast(from)))
        }

        #[inline(always)]
        fn load_part(self, src: &[u32], fill: Self::u32s) -> Self::u32s {
            if src.len() >= Self::WORDS {
                return self.load(src);
            }
            let mask = first_of_8(self, src.len());
            // SAFETY: only the lanes in the mask are read, and they lie in `src`.
            let part = unsafe { self.avx2._mm256_maskload_epi32(src.as_ptr().cast(), mask) };
            cast(self.avx._mm256_blendv_ps(cast(fill), cast(part), cast(mask)))
        }

        #[inline(always)]
        fn store_part(self, dst: &mut [u32], v: Self::u32s) {
            if dst.len() >= Self::WORDS {
                return self.store(dst, v);
            }
            // SAFETY: `self` shows that the processor has AVX2, and the words lie in `dst`.
            unsafe { crate::floats::x86::store_words(dst.as_mut_ptr().cast(), dst.len(), cast(v)) }
        }
    }
}
