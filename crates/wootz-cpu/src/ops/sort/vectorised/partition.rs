//! Partitions keys in place around a pivot, a vector at a time (after Bramas, and Blacher and others).
//!
//! Some vectors from each end are held in registers, which opens a gap at both. Every vector is then shuffled so
//! that its lesser keys come first, and stored whole into both gaps; each end keeps only its own part.

use super::network::unrolled;
use crate::ops::sort::key::Key;
use crate::simd::{Simd, Vector, prefetch_run};

/// Vectors that are read from one end before choosing an end again.
const BATCH: usize = 8;
/// Bytes by which prefetches lead the reading at each end. A guess.
const AHEAD: isize = 2048;
/// The fewest vectors that [`partition`] takes.
pub(super) const MIN_VECTORS: usize = 2 * BATCH;

/// Moves the keys below `pivot`, which is not the least possible key, to the front and counts them.
#[inline(always)]
pub(super) fn partition<K: Key, V: Simd<K>>(v: V, keys: &mut [K], pivot: K) -> usize {
    let (len, batch, pivot) = (keys.len(), BATCH * V::LANES, v.splat(pivot));
    assert!(len >= MIN_VECTORS * V::LANES);
    let (first, last) = (load_batch(v, keys), load_batch(v, &keys[len - batch..]));
    let (mut unread, mut gaps) = (batch..len - batch, Gaps { keys, left: 0, right: len });

    // Make the unread keys a whole number of batches.
    let odd = len % V::LANES;
    let part = v.load_or(&gaps.keys[unread.start..][..odd], v.splat(K::MIN));
    // SAFETY: each gap holds a batch.
    unsafe { gaps.put(part, pivot) };
    gaps.left -= V::LANES - odd; // The padding went last among the lesser keys.
    unread.start += odd;
    while !unread.len().is_multiple_of(batch) {
        // SAFETY: reading keeps the left gap at a batch or more, and the right has lost less than a batch but one.
        unsafe { gaps.put(v.load(gaps.keys, V::at(unread.start)), pivot) };
        unread.start += V::LANES;
    }

    while !unread.is_empty() {
        let (at, ahead) = if unread.start - gaps.left <= batch {
            unread.start += batch;
            (unread.start - batch, AHEAD)
        } else {
            unread.end -= batch;
            (unread.end, -AHEAD)
        };
        prefetch_run(gaps.keys[at..].as_ptr().wrapping_byte_offset(ahead), BATCH * V::BYTES);
        // SAFETY: the gaps totalled two batches, and reading beside the smaller has left a batch in each.
        unsafe { gaps.put_batch(load_batch(v, &gaps.keys[at..]), pivot) };
    }

    // SAFETY: the gaps have met, and hold these two batches exactly. So the last vector's stores are the same.
    unsafe {
        gaps.put_batch(first, pivot);
        gaps.put_batch(last, pivot);
    }
    gaps.left
}

#[inline(always)]
fn load_batch<K: Key, V: Simd<K>>(v: V, keys: &[K]) -> [Vector<K, V>; BATCH] {
    let keys = &keys[..BATCH * V::LANES];
    let mut vectors = [v.zero(); BATCH];
    unrolled!(i < BATCH, { vectors[i % BATCH] = v.load(keys, V::at(i * V::LANES)) });
    vectors
}

/// The keys before `left` and from `right` on are partitioned.
struct Gaps<'a, K> {
    keys: &'a mut [K],
    left: usize,
    right: usize,
}

impl<K: Key> Gaps<'_, K> {
    /// # Safety
    /// There is room for a vector between `left` and `right`.
    #[inline(always)]
    unsafe fn put<V: Simd<K>>(&mut self, vector: Vector<K, V>, pivot: Vector<K, V>) {
        #[cfg(test)]
        assert!(self.left + V::LANES <= self.right);
        let (split, below) = vector.partition(vector.less(pivot));
        for at in [self.left, self.right - V::LANES] {
            // SAFETY: `right` only falls from the length, so both vectors are in bounds.
            unsafe { split.write(self.keys.as_mut_ptr().add(at), V::LANES) };
        }
        self.left += below;
        self.right -= V::LANES - below;
    }

    /// # Safety
    /// There is room for a batch between `left` and `right`.
    #[inline(always)]
    unsafe fn put_batch<V: Simd<K>>(&mut self, vectors: [Vector<K, V>; BATCH], pivot: Vector<K, V>) {
        // SAFETY: each vector takes one vector's room.
        unsafe {
            unrolled!(i < BATCH, { self.put(vectors[i % BATCH], pivot) });
        }
    }
}
