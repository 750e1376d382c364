//! One axis of a window: what each tap reads, and where each result goes.

use std::ops::Range;

use smallvec::{SmallVec, smallvec};
use wootz_backend::task::Slide;

/// At position `q`, a tap reads source element `q * step + first`, for target element `q * spread + phases[phase]`.
#[derive(Clone, Debug)]
pub(crate) struct Axis {
    /// The length of the source.
    pub source: usize,
    pub step: usize,
    /// The length of the target.
    pub target: usize,
    pub spread: usize,
    pub positions: usize,
    /// In the window's order.
    pub taps: SmallVec<[Tap; 4]>,
    /// The remainders modulo `spread` that any tap reaches, in order. The other targets are zero.
    pub phases: SmallVec<[usize; 4]>,
    /// Element `j` of a staged copy is source element `j * step` plus the copy's entry here.
    pub copies: SmallVec<[isize; 4]>,
    /// The largest shift of any tap.
    pub reach: usize,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Tap {
    /// Its place in the window.
    pub index: usize,
    pub first: isize,
    pub phase: usize,
    /// At position `q` it reads element `q + shift` of this copy.
    pub copy: usize,
    pub shift: usize,
}

/// The part of a staged copy that is not padding.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub copy: usize,
    /// Its first element in the copy.
    pub staged: usize,
    /// Its first element in the source.
    pub source: usize,
    pub count: usize,
}

fn tap(index: usize, first: isize, phase: usize) -> Tap {
    Tap { index, first, phase, copy: 0, shift: 0 }
}

impl Axis {
    /// From the image to the windows.
    pub(crate) fn forward(slide: &Slide) -> Self {
        let taps =
            (0..slide.kernel).map(|t| tap(t, (t * slide.dilation) as isize - slide.before as isize, 0));
        Self {
            source: slide.input,
            // A lone window has no stride, and without one its taps can share a copy.
            step: if slide.output == 1 { 1 } else { slide.stride },
            target: slide.output,
            spread: 1,
            positions: slide.output,
            taps: taps.collect(),
            phases: smallvec![0],
            copies: SmallVec::new(),
            reach: 0,
        }
    }

    /// From the windows back to the image.
    pub(crate) fn backward(slide: &Slide) -> Self {
        let (mut axis, stride) = (Self::forward(slide), slide.stride as isize);
        axis.taps.retain(|tap| tap.first.rem_euclid(stride) < slide.input as isize);
        axis.phases = axis.taps.iter().map(|tap| tap.first.rem_euclid(stride) as usize).collect();
        axis.phases.sort_unstable();
        axis.phases.dedup();
        for tap in &mut axis.taps {
            tap.phase = axis.phases.partition_point(|&phase| phase < tap.first.rem_euclid(stride) as usize);
            tap.first = -tap.first.div_euclid(stride);
        }
        let positions = slide.input.div_ceil(slide.stride);
        Self { source: slide.output, step: 1, target: slide.input, spread: slide.stride, positions, ..axis }
    }

    /// The axis that reads this one's target, with a tap and a copy for each phase.
    pub(super) fn of_target(&self) -> Self {
        let taps = self.phases.iter().enumerate().map(|(index, &phase)| tap(index, phase as isize, 0));
        Self { source: self.target, step: self.spread, taps: taps.collect(), ..self.clone() }.sharing(0)
    }

    /// Assigns the taps to copies. Those that read the same elements, at most `limit` positions apart, share one.
    pub(super) fn sharing(mut self, limit: usize) -> Self {
        let step = self.step as isize;
        let mut order: SmallVec<[&mut Tap; 8]> = self.taps.iter_mut().collect();
        order.sort_unstable_by_key(|tap| (tap.first.rem_euclid(step), tap.first));
        self.copies.clear();
        for tap in order {
            let fits = |&start: &isize| {
                (tap.first - start) % step == 0 && (tap.first - start) / step <= limit as isize
            };
            if !self.copies.last().is_some_and(fits) {
                self.copies.push(tap.first);
            }
            tap.copy = self.copies.len() - 1;
            tap.shift = ((tap.first - self.copies[tap.copy]) / step) as usize;
        }
        self.reach = self.taps.iter().map(|tap| tap.shift).max().unwrap_or(0);
        self
    }

    /// What has to be copied to stage `positions`.
    pub(super) fn pieces(&self, positions: &Range<usize>) -> impl Iterator<Item = Piece> {
        let (origin, len) = ((positions.start * self.step) as isize, positions.len() + self.reach);
        self.copies.iter().enumerate().filter_map(move |(copy, start)| {
            let start = origin + start;
            let below = |bound: isize| ((bound - start).max(0) as usize).div_ceil(self.step).min(len);
            let inside = below(0)..below(self.source as isize);
            let source = (start + (inside.start * self.step) as isize) as usize;
            (!inside.is_empty()).then(|| Piece { copy, staged: inside.start, source, count: inside.len() })
        })
    }

    /// The target elements that `positions` make.
    #[inline]
    pub(crate) fn targets(&self, positions: &Range<usize>) -> Range<usize> {
        positions.start * self.spread..self.target.min(positions.end * self.spread)
    }

    /// Whether some targets belong to no phase.
    #[inline]
    pub(crate) fn has_gaps(&self) -> bool {
        self.phases.len() < self.spread.min(self.target)
    }
}
