//! How threads share lines of elements: the host's side of `line.wgsl` and `column_fold.wgsl`.
//!
//! Where a result is rounded on the way, which thread takes which elements must follow from the shape alone. An operand's
//! alignment then only decides how its chunks are moved, and cannot change a bit of the result.

use wootz_backend::DType;

use crate::fold::Fold;
use crate::recipe::{Access, BUSY_GROUPS, Kernel, MAX_THREADS, Ptr, chunk_width, team_for};

/// The most rounds of loads that one thread of a reduction folds, which keeps rounding errors small.
const MAX_ROUNDS: usize = 64;

/// How packed lines, which start at multiples of their length, are cut into chunks.
#[derive(Clone, Copy)]
pub(crate) struct Chunking {
    pub width: usize,
    /// The most chunks that one line touches.
    pub chunks: usize,
    len: usize,
    /// The distance between lines; 0 if there is only one.
    pitch: usize,
    /// Whether chunks follow the addresses, so that the first may start before the line.
    skewed: bool,
}

impl Chunking {
    /// For a reduction or a scan of so many `lines`, through these views.
    pub fn for_fold(fold: Fold, ptrs: &[Ptr], lines: usize, len: usize) -> Self {
        let [dtype, _] = fold.types();
        if !fold.rounds() {
            return Self::by_address(dtype, ptrs, len);
        }
        // Each chunk costs a division, or a scan by the team, which is too much for a single element.
        let line = Self::by_shape(dtype, lines, len);
        if line.width == 1 { line.at_least(16 / dtype.size().max(4)) } else { line }
    }

    /// The widest aligned chunks that `ptrs` allow, for work whose order does not matter.
    pub fn by_address(dtype: DType, ptrs: &[Ptr], len: usize) -> Self {
        let exact = chunk_width(dtype, ptrs, &[len]);
        // Skewed lines need their views to be aligned alike, which one view always is.
        let alike = ptrs.iter().all(|ptr| *ptr == ptrs[0]);
        let widest = chunk_width(dtype, if alike { &[] } else { ptrs }, &[]);
        // In a short line, too many elements would be in the chunks that stick out.
        if widest > exact && len >= 8 * widest {
            Self { width: widest, chunks: (len + widest - 1).div_ceil(widest), len, pitch: len, skewed: true }
        } else {
            Self { width: exact, chunks: len / exact, len, pitch: len, skewed: false }
        }
    }

    /// Chunks that start with each of `lines`, and that are aligned if the first line is.
    pub fn by_shape(dtype: DType, lines: usize, len: usize) -> Self {
        let (width, pitch) = (chunk_width(dtype, &[], &[len]), if lines == 1 { 0 } else { len });
        Self { width, chunks: len / width, len, pitch, skewed: false }.at_least(chunk_width(
            dtype,
            &[],
            &[pitch],
        ))
    }

    /// The same with wider chunks, aligned or not, unless the lines are short.
    fn at_least(self, width: usize) -> Self {
        if self.width >= width || self.len < 8 * width {
            return self;
        }
        Self { width, chunks: self.len.div_ceil(width), ..self }
    }

    pub fn access(self, dtype: DType, ptr: Ptr) -> Access {
        if self.skewed { self.width.into() } else { Access::best(self.width, dtype, ptr, &[self.pitch]) }
    }

    pub fn declare(self, kernel: Kernel) -> Kernel {
        kernel
            .number("W", self.width)
            .flag("SKEWED", self.skewed)
            .flag("RAGGED", self.chunks * self.width > self.len)
            .param("len", self.len)
    }
}

/// The threads across a workgroup that walks down columns, when each thread should get about `depth` of the `rows`.
/// A workgroup is wide enough for whole memory transactions if the `columns` (in chunks) allow it.
pub(crate) fn threads_across(columns: usize, rows: usize, depth: usize) -> usize {
    let down = team_for(rows.div_ceil(depth));
    columns.next_power_of_two().min(32).max(MAX_THREADS / down)
}

/// Cuts the `steps` of a reduction, which go `round` at a time, into parts, given that one part of every result makes
/// `groups` workgroups. Returns how many parts there are, and the steps in each.
pub(crate) fn split(steps: usize, round: usize, groups: usize) -> (usize, usize) {
    let rounds = steps.div_ceil(round);
    // A second dispatch costs about as much as a few rounds.
    let wanted = if rounds <= 4 { 1 } else { (4 * BUSY_GROUPS).div_ceil(groups) };
    let span = rounds.div_ceil(wanted).clamp(2, MAX_ROUNDS) * round;
    (steps.div_ceil(span), span)
}
