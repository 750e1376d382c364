//! Cuts images into tiles of squares, and moves a tile's pixels into and out of the lanes.

use std::ops::Range;

use wootz_backend::task::{ConvPass, Slide};

use crate::kernel::Source;
use crate::ops::conv::Context;
use crate::primitives::fetch::Stripes;
use crate::primitives::window::{Channels, Interleaver, PlaneRuns, Tile};
use crate::simd::Real;
use crate::threads::{Cut, chunks};

/// The images of a source or a target, and which of their pixels each square has.
#[derive(Clone, Copy)]
pub(super) struct Frame {
    pub shape: [usize; 2],
    /// The rows and columns of padding that the first square starts with.
    before: [isize; 2],
    /// The rows and columns that a square shares with the next.
    overlap: usize,
}

impl Frame {
    pub(super) fn area(self) -> usize {
        self.shape[0] * self.shape[1]
    }

    /// The rows and columns of each image that a tile has.
    pub(super) fn pixels(self, tile: &Tile) -> [Range<usize>; 2] {
        [(0, &tile.rows), (1, &tile.columns)].map(|(axis, squares)| {
            let clamp = |at: usize| at.saturating_add_signed(-self.before[axis]).min(self.shape[axis]);
            clamp(2 * squares.start)..clamp(2 * squares.end + self.overlap)
        })
    }

    /// Those pixels in some planes, as contiguous runs, each with its first row among them.
    pub(super) fn runs(
        self,
        tile: &Tile,
        planes: Range<usize>,
    ) -> impl Iterator<Item = (usize, PlaneRuns)> + use<> {
        let ([down, across], [height, width]) = (self.pixels(tile), self.shape);
        let (area, top) = (height * width, down.start);
        let rows = if across.is_empty() { 0..0 } else { down };
        chunks(rows, if across.len() == width { height } else { 1 }).map(move |rows| {
            let at = planes.start * area + rows.start * width + across.start;
            (rows.start - top, PlaneRuns { at, len: rows.len() * across.len(), planes: planes.len(), area })
        })
    }

    /// The memory of some channels of a tile, or of its first run in each.
    pub(super) fn stripes(self, array: (*const u8, usize), tile: &Tile, channels: Channels) -> Stripes {
        let (first, area) = (channels.plane(tile.images.start, 0), self.area());
        match self.runs(tile, first..first + channels.count).next() {
            first if tile.images.len() == 1 => first.map(|(_, runs)| runs.within(array)).unwrap_or_default(),
            _ => Stripes::new(
                array,
                first * area,
                [tile.images.len(), channels.count * area],
                channels.per_image * area,
            ),
        }
    }

    /// Those of `columns` whose windows have a pixel under a tap.
    pub(super) fn inside(self, columns: Range<usize>, tap: usize) -> Range<usize> {
        let [start, end] =
            [0, self.shape[1]].map(|edge| edge.saturating_add_signed(self.before[1] - (tap % 3) as isize));
        columns.start.max(start)..columns.end.min(end)
    }

    /// The source pixel under a tap of the window of the result in this row and column, unless that is padding.
    #[inline]
    pub(super) fn under(self, [row, column]: [usize; 2], tap: usize) -> Option<usize> {
        let along = |axis: usize, at: usize| {
            at.checked_add_signed(-self.before[axis]).filter(|&at| at < self.shape[axis])
        };
        Some(along(0, row + tap / 3)? * self.shape[1] + along(1, column + tap % 3)?)
    }
}

pub(super) struct Geometry {
    pub source: Frame,
    pub target: Frame,
    /// Of the images, and of the rows and the columns of squares.
    cuts: [Cut; 3],
}

impl Geometry {
    /// For tiles of up to `most` squares.
    pub(super) fn new(Context { op, .. }: Context, most: usize) -> Self {
        let both = |of: fn(Slide) -> usize| [op.rows, op.columns].map(of);
        let (x, y, before) =
            (both(|slide| slide.input), both(|slide| slide.output), both(|slide| slide.before));
        let (source, target, before) = match op.pass {
            ConvPass::DataGrad => (y, x, before.map(|before| 2 - before as isize)),
            _ => (x, y, before.map(|before| before as isize)),
        };
        Self {
            source: Frame { shape: source, before, overlap: 2 },
            target: Frame { shape: target, before: [0; 2], overlap: 0 },
            cuts: Tile::cuts([op.batch, target[0].div_ceil(2), target[1].div_ceil(2)], most, 1),
        }
    }

    pub(super) fn tiles(&self) -> usize {
        self.cuts.map(Cut::count).iter().product()
    }

    pub(super) fn tile(&self, index: usize) -> Tile {
        Tile::of(self.cuts, index)
    }

    /// The squares in the largest tile.
    pub(super) fn squares(&self) -> usize {
        self.tile(0).positions()
    }

    /// The pixels in a row of a [`Band`], and in all of one.
    pub(super) fn band(&self) -> [usize; 2] {
        let [_, rows, columns] = self.cuts.map(|cut| 2 * cut.size + 2);
        [columns, rows * columns]
    }
}

/// One image's part of a tile with its padding, for a vector of channels.
pub(super) struct Band<'a, T> {
    pub data: &'a mut [T],
    /// The pixels in a row.
    pub pitch: usize,
    frame: Frame,
    /// The rows and columns that are not padding. That is written only when they change.
    filled: Option<[Range<usize>; 2]>,
}

impl<'a, T: Real> Band<'a, T> {
    pub(super) fn new(geometry: &Geometry, frame: Frame, data: &'a mut [T]) -> Self {
        Self { data, pitch: geometry.band()[0], frame, filled: None }
    }

    pub(super) fn load(
        &mut self,
        interleaver: &mut Interleaver<'_, T>,
        from: Source<'_, T>,
        tile: &Tile,
        planes: Range<usize>,
    ) {
        let ([down, across], before) = (self.frame.pixels(tile), self.frame.before);
        let corner =
            |axis: usize, squares: &Range<usize>| (before[axis] - 2 * squares.start as isize).max(0) as usize;
        let (top, left) = (corner(0, &tile.rows), corner(1, &tile.columns));
        let filled = Some([top..top + down.len(), left..left + across.len()]);
        if std::mem::replace(&mut self.filled, filled.clone()) != filled {
            self.data.fill(T::ZERO);
        }
        for (row, runs) in self.frame.runs(tile, planes) {
            let to = &mut self.data[((top + row) * self.pitch + left) * interleaver.arch.lanes::<T>()..];
            runs.interleave(interleaver, from, to, [across.len(), self.pitch - across.len()]);
        }
    }
}
