//! Cutting ranges into tasks, and scratch memory into buffers.

use std::ops::Range;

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
