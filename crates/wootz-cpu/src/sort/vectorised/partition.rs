//! Partitions keys in place around a pivot, a vector at a time (after Bramas, and Blacher and others).
//!
//! Some vectors from each end are held in registers, which opens a gap at both. Every vector is then shuffled so
//! that its lesser keys come first, and stored whole into both gaps; each end keeps only its own part.

use bytemuck::cast_slice_mut;

use super::network::unrolled;
use super::split::Split;
use crate::lanes::Vectors;
use crate::simd::prefetch;
use crate::sort::key::Key;

/// Vectors that are read from one end before choosing an end again.
const BATCH: usize = 8;
/// Bytes by which prefetches lead the reading at each end. A guess.
const AHEAD: isize = 2048;
/// The fewest vectors that [`partition`] takes.
pub(super) const MIN_VECTORS: usize = 2 * BATCH;

/// Moves the keys below `pivot`, which is not the least possible key, to the front and counts them.
#[inline(always)]
pub(super) fn partition<V: Split, K: Key>(v: V, keys: &mut [K], pivot: K) -> usize {
    let words: &mut [u32] = cast_slice_mut(keys);
    let (len, batch, pivot) = (words.len(), BATCH * V::WORDS, pivot.splat(v));
    assert!(len >= MIN_VECTORS * V::WORDS);
    let (first, last) = (load_batch(v, words), load_batch(v, &words[len - batch..]));
    let (mut unread, mut gaps) = (batch..len - batch, Gaps { words, left: 0, right: len });

    // Make the unread words a whole number of batches.
    let odd = len % V::WORDS;
    let part = v.load_part(&gaps.words[unread.start..][..odd], K::MIN.splat(v));
    // SAFETY: each gap holds a batch.
    unsafe { gaps.put::<V, K>(v, part, pivot) };
    gaps.left -= V::WORDS - odd; // The padding went last among the lesser keys.
    unread.start += odd;
    while !unread.len().is_multiple_of(batch) {
        // SAFETY: reading keeps the left gap at a batch or more, and the right has lost less than a batch but one.
        unsafe { gaps.put::<V, K>(v, v.load(&gaps.words[unread.start..]), pivot) };
        unread.start += V::WORDS;
    }

    while !unread.is_empty() {
        let (at, ahead) = if unread.start - gaps.left <= batch {
            unread.start += batch;
            (unread.start - batch, AHEAD)
        } else {
            unread.end -= batch;
            (unread.end, -AHEAD)
        };
        let next = gaps.words[at..].as_ptr().addr().wrapping_add_signed(ahead);
        for line in 0..4 * batch / 64 {
            prefetch(next.wrapping_add(64 * line));
        }
        // SAFETY: the gaps totalled two batches, and reading beside the smaller has left a batch in each.
        unsafe { gaps.put_batch::<V, K>(v, load_batch(v, &gaps.words[at..]), pivot) };
    }

    // SAFETY: the gaps have met, and hold these two batches exactly. So the last vector's stores are the same.
    unsafe {
        gaps.put_batch::<V, K>(v, first, pivot);
        gaps.put_batch::<V, K>(v, last, pivot);
    }
    gaps.left / K::WORDS
}

#[inline(always)]
fn load_batch<V: Vectors>(v: V, words: &[u32]) -> [V::u32s; BATCH] {
    let words = &words[..BATCH * V::WORDS];
    let mut vectors = [v.splat_u32s(0); BATCH];
    unrolled!(i < BATCH, { vectors[i % BATCH] = v.load(&words[i * V::WORDS..]) });
    vectors
}

/// The words before `left` and from `right` on are partitioned.
struct Gaps<'a> {
    words: &'a mut [u32],
    left: usize,
    right: usize,
}

impl Gaps<'_> {
    /// # Safety
    /// There is room for a vector between `left` and `right`.
    #[inline(always)]
    unsafe fn put<V: Split, K: Key>(&mut self, v: V, vector: V::u32s, pivot: V::u32s) {
        #[cfg(test)]
        assert!(self.left + V::WORDS <= self.right);
        let (split, below) = v.split::<K>(vector, pivot);
        for at in [self.left, self.right - V::WORDS] {
            // SAFETY: `right` only falls from the length, so both vectors are in bounds.
            unsafe { self.words.as_mut_ptr().add(at).cast::<V::u32s>().write_unaligned(split) };
        }
        self.left += below;
        self.right -= V::WORDS - below;
    }

    /// # Safety
    /// There is room for a batch between `left` and `right`.
    #[inline(always)]
    unsafe fn put_batch<V: Split, K: Key>(&mut self, v: V, vectors: [V::u32s; BATCH], pivot: V::u32s) {
        // SAFETY: each vector takes one vector's room.
        unsafe {
            unrolled!(i < BATCH, { self.put::<V, K>(v, vectors[i % BATCH], pivot) });
        }
    }
}
