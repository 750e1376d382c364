//! Partitions the keys within one vector, for each instruction set.

use pulp::cast;

use crate::lanes::Vectors;
use crate::sort::key::Key;

/// An instruction set that can partition a vector.
pub(in crate::sort) trait Split: Vectors {
    /// Moves the keys below `pivot` to the front, in order, and counts their words.
    fn split<K: Key>(self, keys: Self::u32s, pivot: Self::u32s) -> (Self::u32s, usize);
}

/// For each mask of keys, the lanes of the keys in the mask and then those of the rest.
const fn split_orders<const LANES: usize, const MASKS: usize>() -> [[u8; LANES]; MASKS] {
    let (mut orders, mut mask, per_key) = ([[0; LANES]; MASKS], 0, LANES / MASKS.ilog2() as usize);
    while mask < MASKS {
        let (mut front, mut back, mut lane) = (0, mask.count_ones() as usize * per_key, 0);
        while lane < LANES {
            let place = if mask >> (lane / per_key) & 1 == 1 { &mut front } else { &mut back };
            orders[mask][*place] = lane as u8;
            *place += 1;
            lane += 1;
        }
        mask += 1;
    }
    orders
}

#[cfg(target_arch = "x86_64")]
static EIGHT_KEYS: [[u8; 8]; 256] = split_orders();
#[cfg(target_arch = "x86_64")]
static FOUR_KEYS: [[u8; 8]; 16] = split_orders();

#[cfg(target_arch = "x86_64")]
impl Split for pulp::x86::V4 {
    #[inline(always)]
    fn split<K: Key>(self, keys: Self::u32s, pivot: Self::u32s) -> (Self::u32s, usize) {
        let (f, keys, pivot) = (self.avx512f, cast(keys), cast(pivot));
        if K::WORDS == 1 {
            let below = f._mm512_cmplt_epi32_mask(keys, pivot);
            let reversed = cast([15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0]);
            let rest = f._mm512_permutexvar_epi32(reversed, f._mm512_mask_compress_epi32(keys, !below, keys));
            (cast(f._mm512_mask_compress_epi32(rest, below, keys)), u32::from(below).count_ones() as usize)
        } else {
            let below = usize::from(f._mm512_cmplt_epi64_mask(keys, pivot));
            let order = f._mm512_cvtepu8_epi64(cast([EIGHT_KEYS[below], [0; 8]]));
            (cast(f._mm512_permutexvar_epi64(order, keys)), 2 * below.count_ones() as usize)
        }
    }
}

#[cfg(target_arch = "x86_64")]
impl Split for pulp::x86::V3 {
    #[inline(always)]
    fn split<K: Key>(self, keys: Self::u32s, pivot: Self::u32s) -> (Self::u32s, usize) {
        let (order, below) = if K::WORDS == 1 {
            let below =
                self.avx._mm256_movemask_ps(cast(self.avx2._mm256_cmpgt_epi32(cast(pivot), cast(keys))));
            (EIGHT_KEYS[below as usize % 256], below)
        } else {
            let below =
                self.avx._mm256_movemask_pd(cast(self.avx2._mm256_cmpgt_epi64(cast(pivot), cast(keys))));
            (FOUR_KEYS[below as usize % 16], below)
        };
        let order = self.avx2._mm256_cvtepu8_epi32(cast([order, [0; 8]]));
        (self.permute(keys, cast(order)), K::WORDS * below.count_ones() as usize)
    }
}

#[cfg(target_arch = "aarch64")]
impl Split for pulp::aarch64::Neon {
    #[inline(always)]
    fn split<K: Key>(self, keys: Self::u32s, pivot: Self::u32s) -> (Self::u32s, usize) {
        use std::arch::aarch64::{vaddvq_u32, vandq_u32, vcltq_s32, vqtbl1q_u8};
        static FOUR_KEYS: [[u8; 16]; 16] = split_orders();
        assert!(K::WORDS == 1, "two keys to a vector gain nothing");
        // One sum gives the mask in its low four bits and the count above them.
        let weights = cast([17u32, 18, 20, 24]);
        // SAFETY: `self` shows that the processor has NEON.
        unsafe {
            let sum = vaddvq_u32(vandq_u32(vcltq_s32(cast(keys), cast(pivot)), weights)) as usize;
            (cast(vqtbl1q_u8(cast(keys), cast(FOUR_KEYS[sum % 16]))), sum / 16)
        }
    }
}
