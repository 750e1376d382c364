//! For tests: windows.

use wootz_backend::task::Slide;

/// A window along an axis of `input` pixels, with its padding before and after.
pub(crate) fn slide(
    input: usize,
    kernel: usize,
    stride: usize,
    dilation: usize,
    [before, after]: [usize; 2],
) -> Slide {
    let output = (input + before + after - (kernel - 1) * dilation - 1) / stride + 1;
    Slide { input, output, kernel, stride, dilation, before, after }
}
