//! Small windows, a block of them to a thread: the host's side of `patch.wgsl`.
//!
//! A thread loads the patch of the image that its block covers, once and in wide chunks, and every index into it is a
//! constant. The order of each sum follows from the window alone, so a block's shape changes no bit of the result.

use crate::recipe::Kernel;

/// About how many rows of the image a block has.
pub(crate) const ROWS: usize = 4;

/// One axis of windows: the first starts at `origin`, and each covers `span` elements.
#[derive(Clone, Copy)]
pub(crate) struct Windows {
    pub origin: isize,
    pub stride: usize,
    pub span: usize,
}

impl Windows {
    /// Whether a patch of them fits in a thread's registers.
    pub fn are_small(self) -> bool {
        self.span <= 5 && self.stride <= 4
    }
}

/// The patch that a block of `rows` × `columns` windows covers.
#[derive(Clone, Copy)]
pub(crate) struct Patch {
    pub rows: usize,
    pub columns: usize,
    pub windows: [Windows; 2],
    /// The elements in a chunk, which divides the distance between blocks.
    pub width: usize,
}

impl Patch {
    /// For blocks that are a few rows apart, and one chunk of `width` if the stride allows.
    pub fn new(windows: [Windows; 2], width: usize) -> Self {
        // A block of single elements is taller, or finding its place would take longer than its work.
        let rows = (if width == 1 { 2 * ROWS } else { ROWS }).div_ceil(windows[0].stride);
        Self { rows, columns: width / gcd(width, windows[1].stride), windows, width }
    }

    /// Declares `ROWS` and `COLUMNS`, and the patch's size. A block's first window starts `LEAD` columns into its patch.
    pub fn declare(self, kernel: Kernel) -> Kernel {
        let Self { rows, columns, windows: [y, x], width } = self;
        let lead = x.origin.rem_euclid(width as isize) as usize;
        let len = lead + (columns - 1) * x.stride + x.span;
        kernel
            .number("ROWS", rows)
            .number("COLUMNS", columns)
            .number("CHUNK", width)
            .number("LEAD", lead)
            .number("PATCH_HEIGHT", (rows - 1) * y.stride + y.span)
            .number("PATCH_WIDTH", len)
            .number("PATCH_CHUNKS", len.div_ceil(width))
    }
}

pub(crate) fn gcd(a: usize, b: usize) -> usize {
    if b == 0 { a } else { gcd(b, a % b) }
}
