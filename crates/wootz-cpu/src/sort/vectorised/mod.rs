//! A quicksort whose [partitions](mod@partition) and [short parts](network) both use vectors.

mod network;
mod partition;
mod split;

use std::slice::ChunksMut;

use bytemuck::{bytes_of, cast_slice, pod_read_unaligned};
use smallvec::SmallVec;

use self::network::MAX_VECTORS;
use self::partition::{MIN_VECTORS, partition};
use self::split::Split;
use super::key::Key;
use super::quick::{Cut, Sampler};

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

pub(super) fn sort_lines<V: Split, K: Key>(v: V, keys: &mut [K], len: usize, patience: u32) {
    run(
        v,
        #[inline(always)]
        move || {
            // A masked load waits for any recent store within a vector of it, so short neighbours take turns.
            let turns = if len < SHORT { SHORT / 2 } else { 1 };
            for turn in 0..turns.min(keys.len() / len) {
                quicksort(v, keys[turn * len..].chunks_mut(turns * len), len, patience);
            }
        },
    );
}

/// Sorts the first `len` keys of each chunk.
#[inline(always)]
fn quicksort<V: Split, K: Key>(v: V, lines: ChunksMut<'_, K>, len: usize, patience: u32) {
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
