//! Partitions keys in place around a pivot, a vector at a time (after Bramas, and Blacher and others).
//!
//! Some vectors from each end are held in registers, which opens a gap at both. Every vector is then shuffled so
//! that its lesser keys come first, and stored whole into both gaps; each end keeps only its own part.

use bytemuck::cast_slice_mut;
use pulp::cast;
use pulp::x86::{V3, V4};

use super::key::Key;
use crate::lanes::Vectors;

/// Vectors that are read from one end before choosing an end again.
const BATCH: usize = 8;
/// The fewest vectors that [`partition`] takes.
pub(super) const MIN_VECTORS: usize = 2 * BATCH;

/// An instruction set that can partition a vector.
pub(super) trait Split: Vectors {
    /// Moves the keys below `pivot` to the front, in order, and counts their words.
    fn split<K: Key>(self, keys: Self::u32s, pivot: Self::u32s) -> (Self::u32s, usize);
}

/// For each mask of `8 / words` lanes, the lanes in the mask and then the rest, as `words` bytes each.
const fn split_orders<const MASKS: usize>(words: usize) -> [[u8; 8]; MASKS] {
    let (mut orders, mut mask) = ([[0; 8]; MASKS], 0);
    while mask < MASKS {
        let (mut front, mut back, mut lane) = (0, mask.count_ones() as usize * words, 0);
        while lane < 8 {
            let place = if mask >> (lane / words) & 1 == 1 { &mut front } else { &mut back };
            orders[mask][*place] = lane as u8;
            *place += 1;
            lane += 1;
        }
        mask += 1;
    }
    orders
}

static EIGHT_KEYS: [[u8; 8]; 256] = split_orders(1);
static FOUR_KEYS: [[u8; 8]; 16] = split_orders(2);

impl Split for V4 {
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

impl Split for V3 {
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

/// Moves the keys below `pivot`, which is not the least possible key, to the front and counts them.
#[inline(always)]
pub(super) fn partition<V: Split, K: Key>(v: V, keys: &mut [K], pivot: K) -> usize {
    let words: &mut [u32] = cast_slice_mut(keys);
    let (len, batch, pivot) = (words.len(), BATCH * V::WORDS, pivot.splat(v));
    let held = [load_batch(v, words), load_batch(v, &words[len - batch..])];
    let (mut unread, mut gaps) = (batch..len - batch, Gaps { left: 0, right: len });

    // Make the unread words a whole number of batches. These are less than one, so they fit either gap.
    let odd = len % V::WORDS;
    let part = v.load_part(&words[unread.start..][..odd], K::MIN.splat(v));
    gaps.put::<V, K>(v, words, part, pivot);
    gaps.left -= V::WORDS - odd; // The padding went last among the lesser keys.
    unread.start += odd;
    while !unread.len().is_multiple_of(batch) {
        let vector = v.load(&words[unread.start..]);
        gaps.put::<V, K>(v, words, vector, pivot);
        unread.start += V::WORDS;
    }

    // The gaps total two batches. Reading beside the smaller leaves room for a whole batch in each.
    while !unread.is_empty() {
        let at = if unread.start - gaps.left <= batch {
            unread.start += batch;
            unread.start - batch
        } else {
            unread.end -= batch;
            unread.end
        };
        for vector in load_batch(v, &words[at..]) {
            gaps.put::<V, K>(v, words, vector, pivot);
        }
    }

    // The gaps have met. The last vector fills what remains exactly, so its two stores are the same.
    for batch in held {
        for vector in batch {
            gaps.put::<V, K>(v, words, vector, pivot);
        }
    }
    gaps.left / K::WORDS
}

#[inline(always)]
fn load_batch<V: Vectors>(v: V, words: &[u32]) -> [V::u32s; BATCH] {
    let words = &words[..BATCH * V::WORDS];
    let mut vectors = [v.splat_u32s(0); BATCH];
    for (i, vector) in vectors.iter_mut().enumerate() {
        *vector = v.load(&words[i * V::WORDS..]);
    }
    vectors
}

/// The words before `left` and from `right` on are partitioned.
struct Gaps {
    left: usize,
    right: usize,
}

impl Gaps {
    /// Both gaps have room for a vector.
    #[inline(always)]
    fn put<V: Split, K: Key>(&mut self, v: V, words: &mut [u32], vector: V::u32s, pivot: V::u32s) {
        let (split, below) = v.split::<K>(vector, pivot);
        v.store(&mut words[self.left..], split);
        v.store(&mut words[self.right - V::WORDS..], split);
        self.left += below;
        self.right -= V::WORDS - below;
    }
}
