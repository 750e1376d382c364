//! A quicksort whose [partitions](mod@partition) and [short parts](network) both use vectors.

mod network;
mod partition;

use std::slice::ChunksMut;

use smallvec::SmallVec;

use self::network::MAX_VECTORS;
use self::partition::{MIN_VECTORS, partition};
use super::key::Key;
use super::quick::{Pivot, Sampler};
use crate::simd::{MAX_LANES, Simd};

const _: () = assert!(MIN_VECTORS <= MAX_VECTORS);

/// Lines of fewer keys than this are not sorted in order.
const SHORT: usize = 32;

/// Keys that are still to be sorted.
struct Part<'a, K> {
    keys: &'a mut [K],
    floor: K,
    /// Partitions left before the standard library's sort takes over.
    patience: u32,
}

/// Whether vectors gain anything: they hold four keys or more, and there are instructions to shuffle them.
const fn gains<K: Key, V: Simd<K>>() -> bool {
    V::IS_NATIVE && V::LANES >= 4
}

/// Whether there are too many keys for the network, and so enough to partition.
#[inline(always)]
fn is_long<K: Key, V: Simd<K>>(_: V, keys: &[K]) -> bool {
    keys.len() > MAX_VECTORS * V::LANES
}

/// `None` if the keys are too few for vectors.
#[inline(always)]
pub(super) fn partition_long<K: Key, V: Simd<K>>(v: V, keys: &mut [K], pivot: K) -> Option<usize> {
    if const { !gains::<K, V>() } {
        return None;
    }
    if is_long(v, keys) { Some(partition(v, keys, pivot)) } else { None }
}

#[inline(always)]
pub(super) fn sort_lines<K: Key, V: Simd<K>>(v: V, keys: &mut [K], len: usize, patience: u32) {
    if const { !gains::<K, V>() } {
        return keys.chunks_mut(len).for_each(<[K]>::sort_unstable);
    }
    // A masked load waits for any recent store within a vector of it, so short neighbours take turns.
    let turns = if len < SHORT { SHORT / 2 } else { 1 };
    for turn in 0..turns.min(keys.len() / len) {
        quicksort(v, keys[turn * len..].chunks_mut(turns * len), len, patience);
    }
}

/// Sorts the first `len` keys of each chunk.
#[inline(always)]
fn quicksort<K: Key, V: Simd<K>>(v: V, lines: ChunksMut<'_, K>, len: usize, patience: u32) {
    let (mut waiting, mut sampler) = (SmallVec::<[Part<'_, K>; 32]>::new(), Sampler::default());
    let mut lines = lines.map(|keys| Part { keys: &mut keys[..len], floor: K::MIN, patience });
    'parts: while let Some(Part { mut keys, mut floor, mut patience }) =
        waiting.pop().or_else(|| lines.next())
    {
        while is_long(v, keys) {
            if patience == 0 {
                keys.sort_unstable();
                continue 'parts;
            }
            patience -= 1;
            let Some(pivot) = Pivot::new(median(v, keys, &mut sampler), floor) else { continue 'parts };
            let below = partition(v, keys, pivot.key);
            let (left, right) = keys.split_at_mut(below);
            if pivot.left_is_sorted {
                (keys, floor) = (right, pivot.key);
            } else {
                waiting.push(Part { keys: right, floor: pivot.key, patience });
                keys = left;
            }
        }
        network::sort(v, keys);
    }
}

/// The median over the lanes of the median of three vectors.
#[inline(always)]
fn median<K: Key, V: Simd<K>>(v: V, keys: &[K], sampler: &mut Sampler) -> K {
    let third = keys.len() / 3;
    let mut sample = [v.zero(); 3];
    for (i, vector) in sample.iter_mut().enumerate() {
        *vector = v.load(keys, V::at(i * third + sampler.below(third - V::LANES)));
    }
    let [a, b, c] = sample;
    let (mut medians, mut lanes) = ([a.min(b).max(a.max(b).min(c))], [K::MIN; MAX_LANES]);
    network::sort_vectors::<K, V, 1>(v, &mut medians);
    medians[0].store(&mut lanes, V::at(0));
    lanes[V::LANES / 2]
}
