//! Pooling and its gradients.

use super::rules::{expect_float, expect_same_dtype, expect_shape};
use super::window::{IMAGES, Window, four_axes, window_options};
use crate::call::Call;
use crate::error::invalid;
use crate::layout::Dims;
use crate::operation::Describe;
use crate::task::{self, Op, PoolKind, Slide};
use crate::{Array, DType, Device, Result};

/// The options of a pooling operation. Give the same to its gradient.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PoolOptions {
    kernel: [usize; 2],
    window: Window,
    exclude_padding: bool,
}

impl PoolOptions {
    /// Windows of `kernel` (height, width) taps, with a stride of the same.
    pub const fn new(kernel: [usize; 2]) -> Self {
        Self { kernel, window: Window::with_stride(kernel), exclude_padding: false }
    }

    window_options!();

    /// Whether a mean divides by the taps inside the image, rather than by all of them as it does by default.
    /// A maximum always skips the padding.
    #[must_use]
    pub const fn exclude_padding(self, exclude_padding: bool) -> Self {
        Self { exclude_padding, ..self }
    }

    /// The shape that pooling gives for images of shape `x`.
    ///
    /// # Errors
    /// The shape and options do not fit together, or some window lies wholly in the padding.
    pub fn output_shape(&self, x: &[usize]) -> Result<[usize; 4]> {
        Ok(self.slides(x).map_err(|error| error.within("pool"))?.1)
    }

    fn slides(&self, x: &[usize]) -> Result<([Slide; 2], [usize; 4])> {
        let [batch, channels, image @ ..] = four_axes("x", x, IMAGES)?;
        let slides = self.window.slides(image, self.kernel, "kernel")?;
        if !slides.iter().all(always_touches_the_image) {
            let Window { padding, dilation, .. } = self.window;
            return Err(invalid!(
                "`padding` {padding:?} with `dilation` {dilation:?} leaves a window with no tap in the image"
            ));
        }
        Ok((slides, [batch, channels, slides[0].output, slides[1].output]))
    }
}

fn always_touches_the_image(slide: &Slide) -> bool {
    let touches = |window: usize| {
        let start = window * slide.stride;
        let tap = slide.before.saturating_sub(start).div_ceil(slide.dilation);
        tap < slide.kernel && start + tap * slide.dilation < slide.before + slide.input
    };
    // Between the first and last window, taps can only step over an image that is narrower than the dilation.
    // Whether they do depends on the start modulo the dilation, and only `input` of those remainders are good,
    // so `input + 1` windows either find a bad one or come round to the first.
    let leading = if slide.dilation > slide.input { slide.output.min(slide.input + 1) } else { 1 };
    (0..leading).chain([slide.output - 1]).all(touches)
}

/// The maximum of each window of images `x`, which are `[batch, channels, height, width]`.
///
/// `f16`, `bf16`, `f32` and `f64` work. Padding is skipped, and NaN propagates.
///
/// ```
/// # use wootz::{Array, Operation, PoolOptions, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::from_slice(&device, &[1, 1, 1, 4], &[1f32, 5.0, 2.0, 0.0])?;
/// assert_eq!(op::maxpool(&x, PoolOptions::new([1, 2])).run()?.to_vec::<f32>()?, [5.0, 2.0]);
/// # Ok(()) }
/// ```
pub fn maxpool(x: &Array, options: PoolOptions) -> Pool<'_> {
    Pool { kind: PoolKind::Max, x, dy: None, options }
}

/// The gradient of [`maxpool`] for `x`, from the gradient `dy` for its output.
///
/// Each window's gradient goes to its first maximum in row order, or its first NaN. Overlapping windows add up.
///
/// ```
/// # use wootz::{Array, Operation, PoolOptions, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::from_slice(&device, &[1, 1, 1, 4], &[1f32, 5.0, 2.0, 0.0])?;
/// let dy = Array::from_slice(&device, &[1, 1, 1, 3], &[1f32, 10.0, 100.0])?;
/// let dx = op::maxpool_grad(&dy, &x, PoolOptions::new([1, 2]).stride([1, 1])).run()?;
/// assert_eq!(dx.to_vec::<f32>()?, [0.0, 11.0, 100.0, 0.0]);
/// # Ok(()) }
/// ```
pub fn maxpool_grad<'a>(dy: &'a Array, x: &'a Array, options: PoolOptions) -> Pool<'a> {
    Pool { dy: Some(dy), ..maxpool(x, options) }
}

/// The mean of each window of images `x`, with the shapes and types of [`maxpool`]. Padding is zeros, which
/// count unless [excluded](PoolOptions::exclude_padding).
///
/// ```
/// # use wootz::{Array, Operation, PoolOptions, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::from_slice(&device, &[1, 1, 1, 3], &[2f32, 4.0, 6.0])?;
/// let options = PoolOptions::new([1, 2]).padding([0, 0, 0, 1]);
/// assert_eq!(op::meanpool(&x, options).run()?.to_vec::<f32>()?, [3.0, 3.0]);
/// assert_eq!(op::meanpool(&x, options.exclude_padding(true)).run()?.to_vec::<f32>()?, [3.0, 6.0]);
/// # Ok(()) }
/// ```
pub fn meanpool(x: &Array, options: PoolOptions) -> Pool<'_> {
    let kind = if options.exclude_padding { PoolKind::MeanInside } else { PoolKind::Mean };
    Pool { kind, x, dy: None, options }
}

/// The gradient of [`meanpool`] for `x`, from the gradient `dy` for its output. `x` gives only its shape and
/// type: it is not read, so it may be the destination.
///
/// ```
/// # use wootz::{Array, DType, Operation, PoolOptions, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::zeros(&device, DType::F32, &[1, 1, 1, 4])?;
/// let dy = Array::from_slice(&device, &[1, 1, 1, 2], &[2f32, 6.0])?;
/// let dx = op::meanpool_grad(&dy, &x, PoolOptions::new([1, 2])).run()?;
/// assert_eq!(dx.to_vec::<f32>()?, [1.0, 1.0, 3.0, 3.0]);
/// # Ok(()) }
/// ```
pub fn meanpool_grad<'a>(dy: &'a Array, x: &'a Array, options: PoolOptions) -> Pool<'a> {
    Pool { dy: Some(dy), ..meanpool(x, options) }
}

/// The operation that [`maxpool`], [`meanpool`] and their gradients describe.
#[derive(Clone, Debug)]
#[must_use = "an operation does nothing until it is run or assigned"]
pub struct Pool<'a> {
    kind: PoolKind,
    x: &'a Array,
    /// Present for a gradient.
    dy: Option<&'a Array>,
    options: PoolOptions,
}

impl Pool<'_> {
    fn normalise(&self) -> Result<(task::Pool, Dims)> {
        let x = self.x;
        expect_float("x", x)?;
        let ([rows, columns], y_shape) = self.options.slides(x.shape())?;
        let (planes, grad) = (y_shape[0] * y_shape[1], self.dy.is_some());
        let op = task::Pool { dtype: x.dtype(), kind: self.kind, grad, planes, rows, columns };
        let Some(dy) = self.dy else { return Ok((op, y_shape.into_iter().collect())) };
        expect_shape("dy", dy, &y_shape)?;
        expect_same_dtype(("dy", dy), ("x", x))?;
        Ok((op, x.layout.shape.clone()))
    }
}

impl Describe for Pool<'_> {
    fn name(&self) -> &'static str {
        match (self.kind, self.dy) {
            (PoolKind::Max, None) => "maxpool",
            (PoolKind::Max, Some(_)) => "maxpool_grad",
            (_, None) => "meanpool",
            (_, Some(_)) => "meanpool_grad",
        }
    }

    fn home(&self) -> Option<&Device> {
        Some(self.x.device())
    }

    fn result(&self) -> Result<(DType, Dims)> {
        self.normalise().map(|(op, shape)| (op.dtype, shape))
    }

    fn lower<'a>(&'a self, call: &mut Call<'a>) -> Result<()> {
        let (op, shape) = self.normalise()?;
        call.expect_dst(op.dtype, &shape)?;
        let x = (!op.grad || op.kind == PoolKind::Max).then_some(("x", self.x));
        let mut inputs = arrayvec::ArrayVec::<_, 2>::new();
        for (name, array) in self.dy.map(|dy| ("dy", dy)).into_iter().chain(x) {
            call.reads(name, array)?;
            inputs.push(array);
        }
        call.finish(Op::Pool(op), &inputs)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_shortcut_finds_every_window_that_misses_the_image() {
        for case in 0..5 * 4 * 4 * 7 * 9 * 9 {
            let mut rest = case;
            let [input, kernel, stride, dilation, before, after] = [5, 4, 4, 7, 9, 9].map(|range| {
                let digit = rest % range;
                rest /= range;
                digit
            });
            let window = Window {
                stride: [stride + 1, 1],
                padding: [before, after, 0, 0],
                dilation: [dilation + 1, 1],
            };
            let Ok([slide, _]) = window.slides([input, 1], [kernel + 1, 1], "kernel") else { continue };
            let inside = |at: usize| (before..before + input).contains(&at);
            let expected = (0..slide.output).all(|window| {
                (0..slide.kernel).any(|tap| inside(window * slide.stride + tap * slide.dilation))
            });
            assert_eq!(always_touches_the_image(&slide), expected, "{slide:?}");
        }
    }
}
