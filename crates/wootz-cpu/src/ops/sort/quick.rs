//! Sorts keys on one thread: with vectors where one holds four keys or more, and else as the standard library does.

use super::key::Key;
use super::vectorised;
use crate::simd::{Arch, vectorize};

/// Sorts each line of `len` keys.
pub(super) fn sort_lines<K: Key>(arch: Arch, keys: &mut [K], len: usize) {
    sort_lines_within(arch, keys, len, 3 * len.ilog2());
}

/// After `depth` nested partitions the pivots count as bad, and a sort with no quadratic case takes over.
pub(super) fn sort_lines_within<K: Key>(arch: Arch, keys: &mut [K], len: usize, depth: u32) {
    vectorize!(arch, move |v| vectorised::sort_lines(v, keys, len, depth));
}

/// Moves the keys below `pivot`, which is not the least possible key, to the front and counts them.
pub(super) fn partition<K: Key>(arch: Arch, keys: &mut [K], pivot: K) -> usize {
    vectorize!(arch, |v| vectorised::partition_long(v, keys, pivot))
        .unwrap_or_else(|| partition_plainly(keys, pivot))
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
pub(super) struct Pivot<K> {
    /// The keys below this go left. It is the floor of the others.
    pub(super) key: K,
    /// Whether those on the left are all equal, and so sorted.
    pub(super) left_is_sorted: bool,
}

impl<K: Key> Pivot<K> {
    /// From a sample's median. One that equals the floor is a repeated key, and all its copies are cut off.
    /// `None` if every key is the greatest possible.
    #[inline(always)]
    pub(super) fn new(median: K, floor: K) -> Option<Self> {
        let left_is_sorted = median == floor;
        let pivot =
            median.into().checked_add(left_is_sorted.into()).filter(|&pivot| pivot <= K::MAX.into())?;
        Some(Self { key: K::wrap(pivot), left_is_sorted })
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
