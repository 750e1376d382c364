//! Sorts keys on one thread or on all of them, in place.
//!
//! Together, the threads partition in rounds until there are several parts for each, and then sort the parts.
//! A part that is more than one thread's share is partitioned in chunks, after which the keys that lie on the
//! wrong side of the whole part's boundary change places.

use std::cmp::Reverse;

use super::key::Key;
use super::quick::{self, Pivot, Sampler};
use crate::simd::{self, Arch, vectorize};
use crate::threads::Threads;

/// The fewest keys that are worth partitioning in a round, and so the unit of all work on a shared line. A guess.
pub(super) const CHUNK: usize = 16 << 10;
/// Parts for each thread, so that all finish at about the same time. A guess.
const PARTS_PER_THREAD: usize = 4;
/// Keys that a round samples for each pivot.
const SAMPLES: usize = 255;
/// Only bad pivots can need more rounds than this; what they leave is sorted as it is.
const MAX_ROUNDS: usize = 32;

/// Who does a piece of work.
#[derive(Clone, Copy)]
pub(super) struct Sorter {
    pub(super) arch: Arch,
    /// With one, the calling thread works alone.
    pub(super) threads: Threads,
}

/// Keys that are still to be sorted, and a bound below them.
type Part<'a, K> = (&'a mut [K], K);

impl Sorter {
    pub(super) fn alone(self) -> Self {
        Self { threads: self.threads.alone(), ..self }
    }

    /// Sets each element of `dst` to `f` of its element of `src`.
    pub(super) fn map<S: Copy + Sync, D: Send>(
        self,
        src: &[S],
        dst: &mut [D],
        f: impl Fn(S) -> D + Copy + Sync,
    ) {
        self.threads.for_each(src.chunks(CHUNK).zip(dst.chunks_mut(CHUNK)), |(src, dst)| {
            simd::map(self.arch, src, dst, f)
        });
    }

    /// Replaces each element by `f` of it.
    pub(super) fn update<T: Copy + Send>(self, values: &mut [T], f: impl Fn(T) -> T + Copy + Sync) {
        self.threads.for_each(values.chunks_mut(CHUNK), |values| {
            vectorize!(self.arch, move |_| {
                for value in values {
                    *value = f(*value);
                }
            });
        });
    }

    /// Sorts each line of `len` keys.
    pub(super) fn sort_lines<K: Key>(self, keys: &mut [K], len: usize) {
        if self.threads.count == 1 {
            return quick::sort_lines(self.arch, keys, len);
        }
        let share = keys.len() / self.threads.count;
        let small = CHUNK.max(share / PARTS_PER_THREAD * 5 / 4);
        let mut parts: Vec<Part<'_, K>> = keys.chunks_mut(len).map(|line| (line, K::MIN)).collect();
        let mut sampler = Sampler::default();
        for _ in 0..MAX_ROUNDS {
            let large: Vec<_> = parts.extract_if(.., |(keys, _)| keys.len() > small).collect();
            if large.is_empty() {
                break;
            }
            self.round(large, share, &mut sampler, &mut parts);
        }
        parts.retain(|(keys, _)| keys.len() > 1);
        parts.sort_by_key(|(keys, _)| Reverse(keys.len()));
        self.threads
            .for_each_in_order(parts.into_iter(), |(keys, _)| quick::sort_lines(self.arch, keys, keys.len()));
    }

    /// Partitions each of `large`, and adds the halves to `parts`.
    fn round<'a, K: Key>(
        self,
        large: Vec<Part<'a, K>>,
        share: usize,
        sampler: &mut Sampler,
        parts: &mut Vec<Part<'a, K>>,
    ) {
        let chunked = |(keys, floor): Part<'a, K>| {
            let mut sample = [floor; SAMPLES].map(|_| keys[sampler.below(keys.len())]);
            quick::sort_lines(self.arch, &mut sample, SAMPLES);
            let whole = keys.len() <= CHUNK.max(share * 5 / 4);
            let chunk = if whole { keys.len() } else { CHUNK.max(share / PARTS_PER_THREAD) };
            let pivot = Pivot::new(sample[SAMPLES / 2], floor)?;
            Some(Chunked { below: vec![0; keys.len().div_ceil(chunk)], keys, floor, pivot, chunk })
        };
        let mut large: Vec<_> = large.into_iter().filter_map(chunked).collect();

        let mut chunks = Vec::new();
        for part in &mut large {
            chunks.extend(
                part.keys.chunks_mut(part.chunk).zip(&mut part.below).zip(std::iter::repeat(part.pivot.key)),
            );
        }
        self.threads.for_each(chunks.into_iter(), |((keys, below), pivot)| {
            *below = quick::partition(self.arch, keys, pivot)
        });

        let mut swaps = Vec::new();
        large.iter_mut().for_each(|part| part.misplaced(&mut swaps));
        self.threads.for_each(swaps.into_iter(), |(a, b)| a.swap_with_slice(b));

        for part in large {
            let (left, right) = part.keys.split_at_mut(part.below.iter().sum());
            parts.push((right, part.pivot.key));
            if !part.pivot.left_is_sorted {
                parts.push((left, part.floor));
            }
        }
    }
}

/// A part whose chunks are partitioned separately.
struct Chunked<'a, K> {
    keys: &'a mut [K],
    floor: K,
    pivot: Pivot<K>,
    chunk: usize,
    /// How many keys of each chunk are below the pivot.
    below: Vec<usize>,
}

impl<K> Chunked<'_, K> {
    /// Adds pairs of equally long runs which, once swapped, leave the whole part partitioned.
    fn misplaced<'a>(&'a mut self, swaps: &mut Vec<(&'a mut [K], &'a mut [K])>) {
        let boundary: usize = self.below.iter().sum();
        let (mut too_early, mut too_late) = (Vec::new(), Vec::new());
        for (i, (chunk, &below)) in self.keys.chunks_mut(self.chunk).zip(&self.below).enumerate() {
            let boundary = boundary.saturating_sub(i * self.chunk).min(chunk.len());
            let runs = if below < boundary { &mut too_early } else { &mut too_late };
            runs.extend(chunk[below.min(boundary)..below.max(boundary)].chunks_mut(CHUNK));
        }
        while let (Some(a), Some(b)) = (too_early.pop(), too_late.pop()) {
            let len = a.len().min(b.len());
            let ((a, more_a), (b, more_b)) = (a.split_at_mut(len), b.split_at_mut(len));
            swaps.push((a, b));
            too_early.extend((!more_a.is_empty()).then_some(more_a));
            too_late.extend((!more_b.is_empty()).then_some(more_b));
        }
    }
}
