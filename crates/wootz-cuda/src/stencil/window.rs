//! The host's side of `window.cuh`.

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::Slide;

use crate::headers::{Divisor, WideDivisor};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Axis {
    sizes: [Divisor; 5],
    before: u32,
}

/// A sliding window, for kernels that take its sizes at run time.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Window([Axis; 2]);

impl Window {
    pub(crate) fn new(rows: Slide, columns: Slide) -> Self {
        Self([rows, columns].map(|Slide { input, output, kernel, stride, dilation, before, .. }| Axis {
            sizes: [input, output, kernel, stride, dilation].map(Divisor::new),
            before: before as u32,
        }))
    }
}

/// Splits an index into a stack of planes into plane, row and column.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Planes([WideDivisor; 2]);

impl Planes {
    pub(crate) fn new(height: usize, width: usize) -> Self {
        Self([height, width].map(WideDivisor::new))
    }
}
