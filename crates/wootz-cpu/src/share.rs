//! Cuts work into tasks, and shares the tasks and the scratch memory among the threads.

use std::ops::Range;

use crate::threads;

/// The least work, in processor cycles, that is worth handing to another thread.
const GRAIN: usize = 40_000;

/// Buffers start a multiple of this many elements apart, so that vectors do not straddle cache lines.
const ALIGN: usize = 16;

/// `0..len` cut into parts of one size, but for a shorter last one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub len: usize,
    pub size: usize,
}

impl Cut {
    /// About `parts` parts, as even as they can be with a size that is a multiple of `unit`.
    pub(crate) fn into_parts(len: usize, parts: usize, unit: usize) -> Self {
        Self { len, size: len.div_ceil(parts.max(1)).next_multiple_of(unit).min(len).max(1) }
    }

    /// Even parts of at most `most`, rounded up to a multiple of `unit`.
    pub(crate) fn at_most(len: usize, most: usize, unit: usize) -> Self {
        if len <= most {
            Self { len, size: len.max(1) }
        } else {
            Self::into_parts(len, len.div_ceil(most.max(1)), unit)
        }
    }

    /// The next cut with smaller parts, unless they are down to one `unit`.
    pub(crate) fn finer(self, unit: usize) -> Option<Self> {
        (self.size > unit).then(|| Self::at_most(self.len, (self.size - 1) / unit * unit, unit))
    }

    #[inline]
    pub(crate) fn count(self) -> usize {
        self.len.div_ceil(self.size)
    }

    #[inline]
    pub(crate) fn part(self, index: usize) -> Range<usize> {
        index * self.size..self.len.min((index + 1) * self.size)
    }

    #[inline]
    pub(crate) fn parts(self) -> impl Iterator<Item = Range<usize>> {
        chunks(0..self.len, self.size)
    }
}

/// `range` in pieces of `size`.
#[inline]
pub(crate) fn chunks(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let mut start = range.start;
    std::iter::from_fn(move || {
        let piece = start..range.end.min(start.saturating_add(size));
        start = piece.end;
        (!piece.is_empty()).then_some(piece)
    })
}

/// The starts of pieces of `size` that cover `0..len`. The last overlaps its neighbour, so none is short unless `len` is.
#[inline(always)]
pub(crate) fn cover(len: usize, size: usize) -> impl Iterator<Item = usize> {
    (0..len.div_ceil(size)).map(move |index| (index * size).min(len.saturating_sub(size)))
}

/// The row-major coordinates of `index` in a grid of the given extents.
#[inline]
pub(crate) fn coordinates<const N: usize>(mut index: usize, extents: [usize; N]) -> [usize; N] {
    let mut at = [0; N];
    for axis in (1..N).rev().filter(|&axis| extents[axis] > 1) {
        (index, at[axis]) = (index / extents[axis], index % extents[axis]);
    }
    at[0] = index;
    at
}

/// What a plan is made for: how many threads there are, and how much work is worth one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Crew {
    pub threads: usize,
    pub grain: usize,
}

impl Crew {
    pub(crate) fn available() -> Self {
        Self { threads: threads::count(), grain: GRAIN }
    }

    /// How many threads `cycles` of work can keep busy.
    pub(crate) fn useful(self, cycles: usize) -> usize {
        (cycles / self.grain).clamp(1, self.threads)
    }

    /// Whether `tasks` equal tasks, of `cycles` in all, leave the useful threads idle for under an eighth of the time.
    pub(crate) fn is_balanced(self, tasks: usize, cycles: usize) -> bool {
        8 * tasks > 7 * tasks.next_multiple_of(self.useful(cycles))
    }

    /// Calls `work`, which is light, on chunks of `data`, with the index at which each starts.
    pub(crate) fn each_chunk<T: Send>(self, data: &mut [T], work: &(dyn Fn(usize, &mut [T]) + Sync)) {
        let size = Cut::into_parts(data.len(), self.useful(data.len() / 2), ALIGN).size;
        threads::for_each(data.chunks_mut(size).enumerate(), |(index, chunk)| work(index * size, chunk));
    }

    /// Calls `work` on runs of `tasks` that take `cycles` in all and need no scratch.
    pub(crate) fn each(self, tasks: usize, cycles: usize, work: &(dyn Fn(Range<usize>) + Sync)) {
        let runs = self.share(tasks, cycles, 0).runs;
        threads::for_each(0..runs.count(), |run| work(runs.part(run)));
    }

    /// Shares `tasks` that take `cycles` in all, and need `elements` of scratch while they run.
    pub(crate) fn share(self, tasks: usize, cycles: usize, elements: usize) -> Share {
        let useful = self.useful(cycles);
        // Long runs keep each thread's reads sequential; several for each thread even out their speeds.
        let runs = if useful == 1 { 1 } else { (cycles / self.grain / useful).clamp(1, 16) * useful };
        let runs = Cut::into_parts(tasks, runs, 1);
        Share { runs, threads: useful.min(runs.count()), elements: aligned(elements.max(1)) }
    }
}

/// How a list of tasks is run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Share {
    runs: Cut,
    threads: usize,
    elements: usize,
}

impl Share {
    /// The elements of scratch that all of the threads need.
    pub(crate) fn scratch(self) -> usize {
        self.threads * self.elements
    }

    /// Calls `work` on runs of consecutive tasks, with scratch of its own, until each task has been in one run.
    pub(crate) fn run<T: Send>(self, scratch: &mut [T], work: &(dyn Fn(&mut [T], Range<usize>) + Sync)) {
        if self.threads == 1 {
            return work(&mut scratch[..self.elements], 0..self.runs.len);
        }
        let states = scratch[..self.scratch()].chunks_mut(self.elements);
        threads::for_each_at_home_with(states, 0..self.runs.count(), |own, run| {
            work(own, self.runs.part(run))
        });
    }
}

fn aligned(elements: usize) -> usize {
    elements.next_multiple_of(ALIGN)
}

/// The scratch that [`carve`] needs for buffers of these lengths.
pub(crate) fn room<const N: usize>(lengths: [usize; N]) -> usize {
    lengths.into_iter().map(aligned).sum()
}

/// Cuts buffers of these lengths out of `scratch`.
pub(crate) fn carve<T, const N: usize>(mut scratch: &mut [T], lengths: [usize; N]) -> [&mut [T]; N] {
    lengths.map(|len| {
        let (buffer, rest) = std::mem::take(&mut scratch).split_at_mut(aligned(len));
        scratch = rest;
        &mut buffer[..len]
    })
}
