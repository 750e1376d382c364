//! Fetches what is wanted next a little at a time, so that memory is busy while the present work computes.

use crate::simd::prefetch_to;

const LINE: usize = 64;

/// Runs of cache lines that lie a fixed distance apart. They need not exist.
#[derive(Clone, Copy, Default)]
pub(crate) struct Stripes {
    start: usize,
    lines: usize,
    count: usize,
    apart: usize,
}

impl Stripes {
    /// Rows of an array, given as its start and element size, that lie `stride` apart from element `at` on.
    #[inline]
    pub(crate) fn new(
        (array, size): (*const u8, usize),
        at: usize,
        [rows, len]: [usize; 2],
        stride: usize,
    ) -> Self {
        let (len, count) = if len == stride || len == 0 { (len * rows, 1) } else { (len, rows) };
        let (start, apart) = (array.addr() + at * size, stride * size);
        let straddles = !(start | apart).is_multiple_of(LINE);
        Self { start, lines: (len * size).div_ceil(LINE) + usize::from(straddles), count, apart }
    }
}

#[derive(Default)]
pub(crate) struct Fetcher {
    wanted: [Stripes; 3],
    /// The address of the next line, and the lines that are left in its run.
    address: usize,
    left: usize,
    /// The lines for each call, or none once all have been asked for.
    rate: usize,
}

impl Fetcher {
    /// Covers up to three arrays' stripes in `calls` calls.
    #[inline]
    pub(crate) fn new(wanted: &[Stripes], calls: usize) -> Self {
        let lines: usize = wanted.iter().map(|stripes| stripes.lines * stripes.count).sum();
        let mut fetcher = Self { rate: lines.div_ceil(calls.max(1)), ..Self::default() };
        fetcher.wanted[..wanted.len()].copy_from_slice(wanted);
        fetcher
    }

    #[inline(always)]
    pub(crate) fn is_busy(&self) -> bool {
        self.rate > 0
    }

    #[inline(always)]
    pub(crate) fn advance(&mut self) {
        let (mut address, mut left) = (self.address, self.left);
        for _ in 0..self.rate {
            if left == 0 {
                let Some(stripes) = self.wanted.iter_mut().find(|stripes| stripes.count > 0) else {
                    self.rate = 0;
                    break;
                };
                (address, left) = (stripes.start, stripes.lines.max(1));
                (stripes.start, stripes.count) = (stripes.start + stripes.apart, stripes.count - 1);
            }
            prefetch_to::<2, u8>(std::ptr::without_provenance(address));
            (address, left) = (address + LINE, left - 1);
        }
        (self.address, self.left) = (address, left);
    }
}
