//! The sliding windows of convolution and pooling.

use crate::Result;
use crate::error::{invalid, mismatch};
use crate::task::Slide;

/// Back ends index within an image with 32 bits.
const LIMIT: usize = i32::MAX as usize;

/// How a window moves. Pairs are (height, width), and padding is (top, bottom, left, right).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Window {
    pub stride: [usize; 2],
    pub padding: [usize; 4],
    pub dilation: [usize; 2],
}

impl Window {
    pub const fn with_stride(stride: [usize; 2]) -> Self {
        Self { stride, padding: [0; 4], dilation: [1; 2] }
    }

    /// Its vertical and horizontal movement over an image, where `kernel_name` is the argument that sized it.
    pub fn slides(&self, image: [usize; 2], kernel: [usize; 2], kernel_name: &str) -> Result<[Slide; 2]> {
        for (name, pair) in [(kernel_name, kernel), ("stride", self.stride), ("dilation", self.dilation)] {
            if pair.iter().any(|value| !(1..=LIMIT).contains(value)) {
                return Err(invalid!(
                    "`{name}` is {} by {}, expected 1 to {LIMIT} each way",
                    pair[0],
                    pair[1]
                ));
            }
        }
        let slide = |axis: usize, extent: &str| {
            let (input, kernel, stride) = (image[axis], kernel[axis], self.stride[axis]);
            let (dilation, before, after) =
                (self.dilation[axis], self.padding[2 * axis], self.padding[2 * axis + 1]);
            let padded = input.saturating_add(before).saturating_add(after);
            if padded > LIMIT {
                return Err(invalid!(
                    "with `padding`, the image's {extent} is {padded}, and the most is {LIMIT}"
                ));
            }
            let span = (kernel - 1).saturating_mul(dilation).saturating_add(1);
            let room = padded.checked_sub(span).ok_or_else(|| {
                mismatch!(
                    "`{kernel_name}` spans {span} in {extent}, but `x` with its padding has only {padded}"
                )
            })?;
            Ok(Slide { input, output: room / stride + 1, kernel, stride, dilation, before, after })
        };
        Ok([slide(0, "height")?, slide(1, "width")?])
    }
}

/// The four extents of images or filters, whose axes `meaning` names.
pub fn four_axes(name: &str, shape: &[usize], meaning: &str) -> Result<[usize; 4]> {
    shape.try_into().map_err(|_| mismatch!("`{name}` has shape {shape:?}, expected [{meaning}]"))
}

/// The axes of a batch of images.
pub const IMAGES: &str = "batch, channels, height, width";

/// The setters that the options of convolution and pooling share.
macro_rules! window_options {
    () => {
        /// The distance between windows, as (height, width).
        #[must_use]
        pub const fn stride(mut self, stride: [usize; 2]) -> Self {
            self.window.stride = stride;
            self
        }

        /// The border around each image, as (top, bottom, left, right). None by default.
        #[must_use]
        pub const fn padding(mut self, padding: [usize; 4]) -> Self {
            self.window.padding = padding;
            self
        }

        /// The distance between a window's taps, as (height, width). 1 by default.
        #[must_use]
        pub const fn dilation(mut self, dilation: [usize; 2]) -> Self {
            self.window.dilation = dilation;
            self
        }
    };
}

pub(super) use window_options;
