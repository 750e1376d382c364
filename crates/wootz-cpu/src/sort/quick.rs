//! Sorts keys on one thread: a vectorised quicksort with AVX2 or AVX-512, and the standard library's elsewhere.

use super::key::Key;
use crate::simd::Arch;

/// Sorts each line of `len` keys.
pub(super) fn sort_lines<K: Key>(arch: Arch, keys: &mut [K], len: usize) {
    match arch {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(v) => vectorised::sort_lines(v, keys, len),
        #[cfg(target_arch = "x86_64")]
        Arch::V3(v) => vectorised::sort_lines(v, keys, len),
        _ => keys.chunks_mut(len).for_each(<[K]>::sort_unstable),
    }
}

/// Moves the keys below `pivot`, which is not the least possible key, to the front and counts them.
pub(super) fn partition<K: Key>(arch: Arch, keys: &mut [K], pivot: K) -> usize {
    match arch {
        #[cfg(target_arch = "x86_64")]
        Arch::V4(v) if vectorised::is_long(v, keys) => vectorised::partition_long(v, keys, pivot),
        #[cfg(target_arch = "x86_64")]
        Arch::V3(v) if vectorised::is_long(v, keys) => vectorised::partition_long(v, keys, pivot),
        _ => partition_plainly(keys, pivot),
    }
}

/// Lomuto's scheme, swapping every key so that no branch depends on one.
fn partition_plainly<K: Key>(keys: &mut [K], pivot: K) -> usize {
    let mut below = 0;
    for i in 0..keys.len() {
        let is_below = keys[i] < pivot;
        keys.swap(below, i);
        below += usize::from(is_below);
    }
    below
}

/// How to partition keys that are all at least some floor.
#[derive(Clone, Copy)]
pub(super) struct Cut<K> {
    /// The keys below this go left. It is the floor of the others.
    pub(super) pivot: K,
    /// Whether those on the left are all equal, and so sorted.
    pub(super) left_is_sorted: bool,
}

impl<K: Key> Cut<K> {
    /// From a sample's median. One that equals the floor is a repeated key, and all its copies are cut off.
    /// `None` if every key is the greatest possible.
    #[inline(always)]
    pub(super) fn new(median: K, floor: K) -> Option<Self> {
        let left_is_sorted = median == floor;
        let pivot =
            median.into().checked_add(left_is_sorted.into()).filter(|&pivot| pivot <= K::MAX.into())?;
        Some(Self { pivot: K::wrap(pivot), left_is_sorted })
    }
}

/// Scattered places to sample, so that no common pattern in the keys gives bad pivots.
#[derive(Default)]
pub(super) struct Sampler(u64);

impl Sampler {
    /// A number below `bound`.
    #[inline(always)]
    pub(super) fn below(&mut self, bound: usize) -> usize {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((u128::from(self.0) * bound as u128) >> 64) as usize
    }
}

#[cfg(target_arch = "x86_64")]
mod vectorised {
    use std::slice::ChunksMut;

    use bytemuck::{bytes_of, cast_slice, pod_read_unaligned};
    use smallvec::SmallVec;

    use super::super::network::{self, MAX_VECTORS};
    use super::super::partition::{MIN_VECTORS, Split, partition};
    use super::{Cut, Key, Sampler};

    const _: () = assert!(MIN_VECTORS <= MAX_VECTORS);

    /// Lines of fewer keys than this are not sorted in order.
    const SHORT: usize = 32;

    /// Keys that are still to be sorted.
    struct Part<'a, K> {
        keys: &'a mut [K],
        floor: K,
        /// Partitions left before the pivots count as bad, and a sort with no quadratic case takes over.
        patience: u32,
    }

    /// As [`simd::run`](crate::simd::run), for one instruction set.
    #[inline(always)]
    fn run<V: Split, R>(v: V, work: impl FnOnce() -> R) -> R {
        v.vectorize(work)
    }

    /// Whether there are too many keys for the network, and so enough to partition.
    #[inline(always)]
    pub(super) fn is_long<V: Split, K: Key>(_: V, keys: &[K]) -> bool {
        keys.len() * K::WORDS > MAX_VECTORS * V::WORDS
    }

    pub(super) fn partition_long<V: Split, K: Key>(v: V, keys: &mut [K], pivot: K) -> usize {
        run(
            v,
            #[inline(always)]
            move || partition(v, keys, pivot),
        )
    }

    pub(super) fn sort_lines<V: Split, K: Key>(v: V, keys: &mut [K], len: usize) {
        run(
            v,
            #[inline(always)]
            move || {
                // A masked load waits for any recent store within a vector of it, so short neighbours take turns.
                let turns = if len < SHORT { SHORT / 2 } else { 1 };
                for turn in 0..turns.min(keys.len() / len) {
                    quicksort(v, keys[turn * len..].chunks_mut(turns * len), len);
                }
            },
        );
    }

    /// Sorts the first `len` keys of each chunk.
    #[inline(always)]
    fn quicksort<V: Split, K: Key>(v: V, lines: ChunksMut<'_, K>, len: usize) {
        let (mut waiting, mut sampler) = (SmallVec::<[Part<'_, K>; 32]>::new(), Sampler::default());
        let mut lines =
            lines.map(|keys| Part { keys: &mut keys[..len], floor: K::MIN, patience: 3 * len.ilog2() });
        'parts: while let Some(Part { mut keys, mut floor, mut patience }) =
            waiting.pop().or_else(|| lines.next())
        {
            while is_long(v, keys) {
                if patience == 0 {
                    keys.sort_unstable();
                    continue 'parts;
                }
                patience -= 1;
                let Some(cut) = Cut::new(median(v, keys, &mut sampler), floor) else { continue 'parts };
                let below = partition(v, keys, cut.pivot);
                let (left, right) = keys.split_at_mut(below);
                if cut.left_is_sorted {
                    (keys, floor) = (right, cut.pivot);
                } else {
                    waiting.push(Part { keys: right, floor: cut.pivot, patience });
                    keys = left;
                }
            }
            network::sort(v, keys);
        }
    }

    /// The median over the lanes of the median of three vectors.
    #[inline(always)]
    fn median<V: Split, K: Key>(v: V, keys: &[K], sampler: &mut Sampler) -> K {
        let third = keys.len() / 3;
        let mut sample = [v.splat_u32s(0); 3];
        for (i, vector) in sample.iter_mut().enumerate() {
            *vector = v.load(cast_slice(&keys[i * third + sampler.below(third - V::WORDS / K::WORDS)..]));
        }
        let (low, high) = K::min_max(v, sample[0], sample[1]);
        let mut medians = [K::min_max(v, low, K::min_max(v, high, sample[2]).0).1];
        network::sort_vectors::<V, K, 1>(v, &mut medians);
        pod_read_unaligned(&bytes_of(&medians[0])[2 * V::WORDS..][..size_of::<K>()])
    }
}
