//! Fetches the next task's operands a little at a time, so that memory is busy while this task computes.

use super::PlaneRuns;
use crate::simd::prefetch_run;

const LINE: usize = 64;

/// Runs of cache lines that lie a fixed distance apart. They need not exist.
#[derive(Clone, Copy, Default)]
struct Runs {
    start: usize,
    lines: usize,
    count: usize,
    apart: usize,
}

#[derive(Default)]
pub(crate) struct Fetcher {
    wanted: [Runs; 3],
    /// The address of the next line, and the lines that are left in its run.
    address: usize,
    left: usize,
    /// The lines for each call.
    rate: usize,
}

impl Fetcher {
    /// Covers some runs of planes, each given with its array's start and element size, in `calls` calls.
    #[inline]
    pub(crate) fn new(wanted: &[((*const u8, usize), PlaneRuns)], calls: usize) -> Self {
        let mut fetcher = Self::default();
        for (runs, &((array, size), PlaneRuns { at, len, planes, area })) in
            fetcher.wanted.iter_mut().zip(wanted)
        {
            let (len, count) = if len == area { (len * planes, 1) } else { (len, planes) };
            *runs = Runs {
                start: array.addr() + at * size,
                lines: (len * size).div_ceil(LINE),
                count,
                apart: area * size,
            };
        }
        fetcher.rate =
            fetcher.wanted.iter().map(|runs| runs.lines * runs.count).sum::<usize>().div_ceil(calls.max(1));
        fetcher
    }

    #[inline(always)]
    pub(crate) fn advance(&mut self) {
        let mut count = self.rate;
        loop {
            let (address, lines) = (self.address, count.min(self.left));
            prefetch_run(std::ptr::without_provenance::<u8>(address), lines * LINE);
            (self.address, self.left, count) = (address + lines * LINE, self.left - lines, count - lines);
            if count == 0 {
                return;
            }
            let Some(runs) = self.wanted.iter_mut().find(|runs| runs.count > 0) else { return };
            (self.address, self.left) = (runs.start, runs.lines);
            (runs.start, runs.count) = (runs.start + runs.apart, runs.count - 1);
        }
    }
}
