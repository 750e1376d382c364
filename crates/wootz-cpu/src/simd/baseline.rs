//! The 16-byte vectors that every processor of the target has: NEON on Arm, and elsewhere short arrays, which the
//! compiler keeps in whatever registers there are.

#[cfg(target_arch = "aarch64")]
use std::arch::aarch64::*;

use pulp::cast;

use super::isa::{Words, partition_orders};
use super::{Isa, Lane};

#[derive(Clone, Copy)]
pub(crate) struct Baseline;

impl Isa for Baseline {
    #[cfg(target_arch = "aarch64")]
    type Pulp = pulp::aarch64::Neon;
    #[cfg(not(target_arch = "aarch64"))]
    type Pulp = pulp::Scalar128b;
    type Alignment = u128;

    const IS_NATIVE: bool = cfg!(target_arch = "aarch64");

    #[inline(always)]
    fn pulp(self) -> Self::Pulp {
        #[cfg(target_arch = "aarch64")]
        // SAFETY: NEON is part of 64-bit Arm.
        return unsafe { Self::Pulp::new_unchecked() };
        #[cfg(not(target_arch = "aarch64"))]
        pulp::Scalar128b
    }

    #[inline(never)]
    fn enter<R>(self, work: impl FnOnce(Self) -> R) -> R {
        work(self)
    }

    // Copies of these two, at each use in each kernel, would be much of the time that this crate takes to build.
    #[cfg_attr(target_arch = "aarch64", inline(always))]
    #[cfg_attr(not(target_arch = "aarch64"), inline(never))]
    fn load_words(self, from: &[u32], fill: Words<Self>) -> Words<Self> {
        let [_, b, c, d]: [u32; 4] = cast(fill);
        match *from {
            [] => fill,
            [a] => cast([a, b, c, d]),
            [a, b] => cast([a, b, c, d]),
            [a, b, c] => cast([a, b, c, d]),
            [a, b, c, d, ..] => cast([a, b, c, d]),
        }
    }

    #[cfg_attr(target_arch = "aarch64", inline(always))]
    #[cfg_attr(not(target_arch = "aarch64"), inline(never))]
    fn store_words(self, to: &mut [u32], words: Words<Self>) {
        let words: [u32; 4] = cast(words);
        match to {
            [] => {}
            [a] => *a = words[0],
            [a, b] => [*a, *b] = [words[0], words[1]],
            [a, b, c] => [*a, *b, *c] = [words[0], words[1], words[2]],
            _ => to[..4].copy_from_slice(&words),
        }
    }

    #[inline(always)]
    fn permute(self, words: Words<Self>, from: Words<Self>) -> Words<Self> {
        self.permute_or(words, from, words)
    }

    #[inline(always)]
    fn permute_or(self, words: Words<Self>, from: Words<Self>, fill: Words<Self>) -> Words<Self> {
        #[cfg(target_arch = "aarch64")]
        // SAFETY: NEON is part of 64-bit Arm.
        return cast(unsafe {
            // The numbers of each word's four bytes. Those of `FILL` are out of range, which keeps `fill`.
            let bytes = vmlaq_n_u32(vdupq_n_u32(0x0302_0100), cast(from), 0x0404_0404);
            vqtbx1q_u8(cast(fill), cast(words), cast(bytes))
        });
        #[cfg(not(target_arch = "aarch64"))]
        {
            let [words, from, fill]: [[u32; 4]; 3] = cast([words, from, fill]);
            let pick = |i: usize| if from[i] == super::FILL { fill[i] } else { words[from[i] as usize % 4] };
            cast([pick(0), pick(1), pick(2), pick(3)])
        }
    }

    /// It also takes elements of one and two bytes.
    #[inline(always)]
    fn zip<T>(self, a: Words<Self>, b: Words<Self>) -> [Words<Self>; 2] {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: SSE2 is part of x86-64.
        return cast(unsafe {
            use std::arch::x86_64::*;
            let (a, b) = (cast(a), cast(b));
            match size_of::<T>() {
                1 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
                2 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
                4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
                _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
            }
        });
        #[cfg(target_arch = "aarch64")]
        // SAFETY: NEON is part of 64-bit Arm.
        return unsafe {
            match size_of::<T>() {
                1 => cast([vzip1q_u8(cast(a), cast(b)), vzip2q_u8(cast(a), cast(b))]),
                2 => cast([vzip1q_u16(cast(a), cast(b)), vzip2q_u16(cast(a), cast(b))]),
                4 => cast([vzip1q_u32(cast(a), cast(b)), vzip2q_u32(cast(a), cast(b))]),
                _ => cast([vzip1q_u64(cast(a), cast(b)), vzip2q_u64(cast(a), cast(b))]),
            }
        };
        #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
        {
            let (both, size): ([[u8; 16]; 2], _) = (cast([a, b]), size_of::<T>());
            cast(std::array::from_fn::<u8, 32, _>(|i| both[i / size % 2][i / (2 * size) * size + i % size]))
        }
    }

    /// With four elements, three zips change nothing, and with two elements, two zips.
    #[inline(always)]
    fn unzip<T>(self, a: Words<Self>, b: Words<Self>) -> [Words<Self>; 2] {
        let [a, b] = self.zip::<T>(a, b);
        if size_of::<T>() == 4 { self.zip::<T>(a, b) } else { [a, b] }
    }

    #[inline(always)]
    fn partition<T>(self, words: Words<Self>, first: u32) -> Words<Self> {
        static FOUR_LANES: [[u8; 4]; 16] = partition_orders();
        static TWO_LANES: [[u8; 4]; 4] = partition_orders();
        let order =
            if size_of::<T>() == 4 { FOUR_LANES[first as usize % 16] } else { TWO_LANES[first as usize % 4] };
        self.permute(words, cast(order.map(u32::from)))
    }

    #[inline(always)]
    fn shift<T>(self, words: Words<Self>, by: i32) -> Words<Self> {
        let (left, right) = (by.max(0), (-by).max(0));
        match size_of::<T>() {
            4 => cast(cast::<_, [u32; 4]>(words).map(|lane| lane << left >> right)),
            _ => cast(cast::<_, [u64; 2]>(words).map(|lane| lane << left >> right)),
        }
    }

    #[inline(always)]
    fn mask_bits<T: Lane>(self, mask: T::Mask<Self::Pulp>) -> u32 {
        let [a, b, c, d]: [u32; 4] = bytemuck::cast(mask);
        if size_of::<T>() == 4 { (a & 1) + (b & 2) + (c & 4) + (d & 8) } else { (a & 1) + (c & 2) }
    }
}
