//! The geometry of sliding windows, which every back end needs.

use std::ops::Range;

use super::{Conv, ConvPass, Matmul, Matrix, Pool, Slide};

impl Slide {
    /// The distance from a window's first tap to its last.
    pub fn reach(&self) -> usize {
        (self.kernel - 1) * self.dilation
    }

    /// The elements from a window's first tap to its last, both included.
    pub fn span(&self) -> usize {
        self.reach() + 1
    }

    /// How far a window's span runs into that of the next.
    pub fn overlap(&self) -> usize {
        self.span().saturating_sub(self.stride)
    }

    /// Whether each window is the one element at its own position.
    pub fn is_pointwise(&self) -> bool {
        self.kernel == 1 && self.stride == 1 && self.input == self.output
    }

    /// The element under the first tap of `window` that is inside the image, and how many of its taps are.
    /// The window must have one.
    #[inline]
    pub fn inside(&self, window: usize) -> (usize, usize) {
        let start = window * self.stride;
        if start >= self.before && start + self.span() <= self.before + self.input {
            return (start - self.before, self.kernel);
        }
        let below = |bound: usize| bound.saturating_sub(start).div_ceil(self.dilation).min(self.kernel);
        let (first, end) = (below(self.before), below(self.before + self.input));
        (start + first * self.dilation - self.before, end - first)
    }

    /// The windows whose spans meet these elements of the image.
    pub fn touching(&self, elements: &Range<usize>) -> Range<usize> {
        let first = (elements.start + self.before).saturating_sub(self.reach()).div_ceil(self.stride);
        first..(elements.end + self.before).div_ceil(self.stride).min(self.output)
    }
}

impl Conv {
    /// The taps in a window.
    pub fn taps(&self) -> usize {
        self.rows.kernel * self.columns.kernel
    }

    /// For y or dx of a 1 × 1 filter that visits every pixel: its product with each image, as a matrix of channels by pixels.
    pub fn as_matmul(&self) -> Option<Matmul> {
        let is_pointwise = self.rows.is_pointwise() && self.columns.is_pointwise() && self.groups == 1;
        let transposed = self.pass == ConvPass::DataGrad;
        let (m, k) = if transposed { (self.inputs, self.outputs) } else { (self.outputs, self.inputs) };
        let (n, Self { dtype, batch, tf32, .. }) = (self.rows.input * self.columns.input, *self);
        let a = Matrix { transposed, leading: self.inputs, batch_stride: 0, conjugate: false };
        let b = Matrix { transposed: false, leading: n, batch_stride: k * n, conjugate: false };
        let product = Matmul {
            input: dtype,
            output: dtype,
            batch,
            m,
            n,
            k,
            a,
            b,
            outer: None,
            accumulates: false,
            tf32,
        };
        (is_pointwise && self.pass != ConvPass::FilterGrad).then_some(product)
    }
}

impl Pool {
    /// The taps in a window.
    pub fn taps(&self) -> usize {
        self.rows.kernel * self.columns.kernel
    }
}
