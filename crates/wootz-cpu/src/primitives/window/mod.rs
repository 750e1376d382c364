//! Sliding windows, turned into flat loops. Convolution and pooling share this.
//!
//! A tile of some images is *staged*: copied, padded, and dealt out by stride, so that each tap of the window is
//! one fixed offset from a flat position. A kernel then runs over positions in whole vectors, and knows nothing of
//! edges, strides, dilation or how narrow the images are. Its results are *scattered* to their rows.
//!
//! A gradient with respect to the images is the same thing seen from the other side. Elements whose coordinates
//! agree modulo the stride form a *phase*, and each phase is an unstrided window over some of the taps.
//!
//! Where there are many planes that do not mix, [`interleave`] is the better way.

mod axis;
mod interleave;
mod layout;
mod scatter;
mod stage;

use std::ops::Range;

pub(crate) use axis::Axis;
pub(crate) use interleave::{INTERLEAVE_SPARE, Interleaver, PlaneRuns};
pub(crate) use layout::{Layout, Tile, Tiling, padded};
pub(crate) use scatter::Results;
pub(crate) use stage::Stage;

/// Some channels of a batch of images: channel `c` of image `i` is plane `i * per_image + first + c`.
#[derive(Clone, Copy)]
pub(crate) struct Channels {
    pub per_image: usize,
    pub first: usize,
    pub count: usize,
}

impl Channels {
    /// Makes every plane an image of its own.
    pub(crate) const SINGLE: Self = Self { per_image: 1, first: 0, count: 1 };

    /// Some of one group's channels, of `[groups, each]`.
    #[inline]
    pub(crate) fn of_group([groups, each]: [usize; 2], group: usize, channels: Range<usize>) -> Self {
        Self { per_image: groups * each, first: group * each, count: each }.part(channels)
    }

    #[inline]
    pub(crate) fn part(self, channels: Range<usize>) -> Self {
        Self { first: self.first + channels.start, count: channels.len(), ..self }
    }

    #[inline]
    pub(crate) fn plane(self, image: usize, channel: usize) -> usize {
        image * self.per_image + self.first + channel
    }
}
