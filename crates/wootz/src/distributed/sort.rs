//! Sorting a vector in shards, each of which keeps its length.
//!
//! Each rank sorts its shard. The ranks then find, exactly, where each must cut its own for the others, exchange the
//! pieces, and sort again. Equal keys count in the order of their ranks and positions, so they are cut like any others.
//!
//! Rank `r` finds the cuts before the `r`-th shard. It knows a window of each shard that holds the cut, and narrows all
//! of them from evenly spaced samples, to about a fiftieth in each round.

use std::ops::Range;

use wootz_backend::link::Transfer;

use super::Group;
use super::message::{Step, expect_eager};
use crate::{Array, DType, Operation, Result, op};

/// From each window, in each round.
const SAMPLES: usize = 256;

/// Some positions of one rank's sorted shard.
type Window = Range<usize>;

impl Group {
    /// This rank's part of [`op::sort`] of the whole vector of which `shard` is its part. The result has the length of
    /// `shard`, however often keys repeat, and a rank needs about three times that for it.
    ///
    /// It waits for the device and for the other ranks, and cannot be traced or recorded.
    ///
    /// # Errors
    /// As [`reduce`](Self::reduce); or, at once and on every rank, the ranks disagree or a shard is spoiled.
    #[track_caller]
    pub fn sort(&self, shard: &Array) -> Result<Array> {
        self.sharded("sort", format_args!("(ascending)"), shard, expect_eager())?.sort(shard, false)
    }

    /// As [`sort`](Self::sort), with the greatest first.
    ///
    /// # Errors
    /// As `sort`.
    #[track_caller]
    pub fn sort_reverse(&self, shard: &Array) -> Result<Array> {
        self.sharded("sort", format_args!("(descending)"), shard, expect_eager())?.sort(shard, true)
    }
}

impl Step {
    fn sort(&self, shard: &Array, reverse: bool) -> Result<Array> {
        let (rank, size, device) = (self.group.rank(), self.group.size(), shard.device());
        let sorted = op::sort(shard).reverse(reverse).run()?;
        if size == 1 {
            return Ok(sorted);
        }
        let share = |own: &[usize]| {
            let own =
                Array::from_slice(device, &[own.len()], &Vec::from_iter(own.iter().map(|&n| n as i64)))?;
            Ok::<Vec<_>, crate::Error>(
                self.stack(&own)?.to_vec::<i64>()?.into_iter().map(|n| n as usize).collect(),
            )
        };
        let lengths = share(&[shard.len()])?;
        let (before, total) =
            (|shard: usize| lengths[..shard].iter().sum::<usize>(), lengths.iter().sum::<usize>());
        // By the shard that the cut comes before, and then by the rank that makes it.
        let mut windows = Vec::from_iter((0..size).flat_map(|next| {
            let before = before(next);
            lengths.iter().map(move |&len| before.saturating_sub(total - len)..len.min(before))
        }));
        while windows.iter().any(|window| !window.is_empty()) {
            let places = windows[rank..].iter().step_by(size).flat_map(|window| {
                positions(window).chain(std::iter::repeat(0)).take(SAMPLES).map(|position| position as i64)
            });
            let samples = match shard.is_empty() {
                true => Array::zeros(device, shard.dtype(), &[size * SAMPLES])?,
                false => sorted
                    .gather(0, &Array::from_slice(device, &[size * SAMPLES], &Vec::from_iter(places))?)?,
            };
            let order =
                op::sortperm(&self.transpose(&samples)?).reverse(reverse).out_type(DType::I32).run()?;
            let order = order.to_vec::<i32>()?.into_iter().map(|sample| sample as usize);
            let own = narrow(&windows[rank * size..][..size], order, before(rank));
            let ends = share(&Vec::from_iter(own.into_iter().flat_map(|window| [window.start, window.end])))?;
            windows = ends.chunks(2).map(|ends| ends[0]..ends[1]).collect();
        }
        let cut = |next: usize, from: usize| {
            if next == size { lengths[from] } else { windows[next * size + from].start }
        };
        let bytes = |from: usize, to: usize| (cut(to + 1, from) - cut(to, from)) * shard.dtype().size();
        let (sent, received) = (0..size).map(|other| (bytes(rank, other), bytes(other, rank))).unzip();
        let pieces = self.send(Transfer::AllToAll { sent, received }, &sorted, shard.shape())?;
        sorted.assign(op::sort(&pieces).reverse(reverse))?;
        // An empty shard's result would not show that the exchange failed.
        wootz_core::raw::read_bytes(&pieces.slice(0, ..0)?, &mut []).map(|()| sorted)
    }
}

/// Where a window is sampled.
fn positions(window: &Window) -> impl Iterator<Item = usize> + use<> {
    window.clone().step_by(spacing(window))
}

fn spacing(window: &Window) -> usize {
    window.len().div_ceil(SAMPLES).max(1)
}

/// Smaller windows for the cuts that have `before` elements before them in all. `order` lists the samples by their
/// keys, stably, with each as its rank times [`SAMPLES`] plus its number.
fn narrow(windows: &[Window], order: impl Iterator<Item = usize>, before: usize) -> Vec<Window> {
    let mut narrowed = windows.to_vec();
    // Bounds on how many elements come before the next sample.
    let mut least: usize = windows.iter().map(|window| window.start).sum();
    let mut most = least;
    for (rank, number) in order.map(|sample| (sample / SAMPLES, sample % SAMPLES)) {
        let (window, spacing) = (&windows[rank], spacing(&windows[rank]));
        let position = window.start + number * spacing;
        if position >= window.end {
            continue;
        }
        least += if number == 0 { 0 } else { spacing - 1 };
        if most < before {
            narrowed[rank].start = position + 1;
        } else if least >= before {
            narrowed[rank].end = narrowed[rank].end.min(position);
        }
        (least, most) = (least + 1, most + spacing.min(window.end - position));
    }
    narrowed
}

#[test]
fn a_few_rounds_find_the_cuts_of_a_stable_sort() {
    let keys: [fn(usize, usize) -> usize; 4] =
        [|_, _| 7, |rank, at| at * (rank + 1) / 3, |rank, at| at + (9 - rank) * 70_000, |_, at| at / 20_000];
    let lengths = [50_000, 0, 1, 300, 70_001, 257];
    for key in keys {
        let mut all =
            Vec::from_iter((0..6).flat_map(|rank| (0..lengths[rank]).map(move |at| (key(rank, at), rank))));
        all.sort();
        for before in [0, 1, 50_001, 99_999, all.len() - 1, all.len()] {
            let (mut windows, mut rounds) = (lengths.map(|len| 0..len).to_vec(), 0);
            while windows.iter().any(|window| !window.is_empty()) {
                let sample = |&sample: &usize| {
                    positions(&windows[sample / SAMPLES])
                        .nth(sample % SAMPLES)
                        .map(|at| key(sample / SAMPLES, at))
                };
                let mut order = Vec::from_iter(0..6 * SAMPLES);
                order.sort_by_cached_key(sample);
                (windows, rounds) = (narrow(&windows, order.into_iter(), before), rounds + 1);
                assert!(rounds <= 4, "{windows:?}");
            }
            let cut = |rank| all[..before].iter().filter(|element| element.1 == rank).count();
            assert!(windows.iter().map(|window| window.start).eq((0..6).map(cut)), "{before}: {windows:?}");
        }
    }
}
