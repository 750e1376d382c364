//! Pooling and its gradients.

use super::rules::{expect_float, expect_one_of, expect_shape};
use super::window::{IMAGES, Window, four_axes, window_options};
use crate::call::Call;
use crate::error::invalid;
use crate::layout::Dims;
use crate::operation::operation;
use crate::primitive::{Backward, Gradients, Primitive};
use crate::task::{self, Op, PoolKind, Slide};
use crate::{Array, DType, Operation, Result};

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

    fn mean(&self) -> PoolKind {
        if self.exclude_padding { PoolKind::MeanInside } else { PoolKind::Mean }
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
    Pool::new(Options::new(PoolKind::Max, x, false, options), &[x])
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
    Pool::new(Options::new(PoolKind::Max, x, true, options), &[dy, x])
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
    Pool::new(Options::new(options.mean(), x, false, options), &[x])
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
    Pool::new(Options::new(options.mean(), x, true, options), &[dy])
}

operation! {
    /// The operation that [`maxpool`], [`meanpool`] and their gradients describe.
    Pool(Options)
}

/// The input is x; or for a gradient dy and, if that is a maximum's, x.
#[derive(Clone, Debug, Hash)]
struct Options {
    kind: PoolKind,
    grad: bool,
    /// The type and shape of x.
    images: (DType, Dims),
    pool: PoolOptions,
}

impl Options {
    fn new(kind: PoolKind, x: &Array, grad: bool, pool: PoolOptions) -> Self {
        Self { kind, grad, images: (x.dtype(), x.layout.shape.clone()), pool }
    }

    fn result(&self, inputs: &[&Array]) -> Result<(DType, Dims)> {
        self.normalise(inputs).map(|(op, shape)| (op.dtype, shape))
    }

    fn normalise(&self, inputs: &[&Array]) -> Result<(task::Pool, Dims)> {
        let (&Self { kind, grad, images: (dtype, ref x_shape), .. }, first) = (self, inputs[0]);
        expect_float(if grad { "dy" } else { "x" }, first)?;
        let ([rows, columns], y_shape) = self.pool.slides(x_shape)?;
        let op = task::Pool { dtype, kind, grad, planes: y_shape[0] * y_shape[1], rows, columns };
        if !grad {
            return Ok((op, y_shape.into_iter().collect()));
        }
        expect_shape("dy", first, &y_shape)?;
        expect_one_of("dy", first.dtype(), &[dtype])?;
        Ok((op, x_shape.clone()))
    }
}

impl Primitive for Options {
    fn name(&self) -> &'static str {
        match (self.kind, self.grad) {
            (PoolKind::Max, false) => "maxpool",
            (PoolKind::Max, true) => "maxpool_grad",
            (_, false) => "meanpool",
            (_, true) => "meanpool_grad",
        }
    }

    fn lower(&self, inputs: &[&Array], call: &mut Call<'_>) -> Result<()> {
        let (op, shape) = self.normalise(inputs)?;
        call.expect_dst(op.dtype, &shape)?;
        let names = &["dy", "x"][usize::from(!self.grad)..];
        names.iter().zip(inputs).try_for_each(|(name, array)| call.reads(name, array))?;
        call.finish(Op::Pool(op), inputs, &[])
    }

    fn vjp(&self, node: &Backward<'_>) -> Result<Gradients> {
        if (self.kind, self.grad) == (PoolKind::Max, true) {
            // Its result is flat in x.
            return Ok(vec![
                node.wanted[0].then(|| at_maxima(node.dy(), &node.inputs[1], self.pool)).transpose()?,
            ]);
        }
        node.each(|_| match (self.kind, self.grad) {
            (PoolKind::Max, _) => maxpool_grad(node.dy(), &node.inputs[0], self.pool).run(),
            (_, false) => meanpool_grad(node.dy(), &node.inputs[0], self.pool).run(),
            (_, true) => meanpool(node.dy(), self.pool).run(),
        })
    }
}

/// For each window, the element of `values` in the place where [`maxpool_grad`] finds the maximum of `x`.
fn at_maxima(values: &Array, x: &Array, options: PoolOptions) -> Result<Array> {
    let (maxima, ([rows, columns], shape)) = (maxpool(x, options).run()?, options.slides(x.shape())?);
    let picked = Array::zeros(x.device(), x.dtype(), &shape)?;
    // From the last tap, so that the first maximum is written last.
    for tap in (0..rows.kernel * columns.kernel).rev() {
        let (mut pixels, mut windows) = ([values, x].map(Array::clone), [&picked, &maxima].map(Array::clone));
        for (axis, slide, tap) in [(2, rows, tap / columns.kernel), (3, columns, tap % columns.kernel)] {
            let first_past = |bound: usize| {
                bound.saturating_sub(tap * slide.dilation).div_ceil(slide.stride).min(slide.output)
            };
            let (first, end) = (first_past(slide.before), first_past(slide.before + slide.input));
            let start = (first * slide.stride + tap * slide.dilation).saturating_sub(slide.before);
            pixels = pixels.map(|a| a.with_layout(a.layout.narrow(axis, start, end - first, slide.stride)));
            windows = windows.map(|a| a.with_layout(a.layout.narrow(axis, first, end - first, 1)));
        }
        let ([value, x], [picked, maximum]) = (pixels, windows);
        picked.assign((x.expr().eq(maximum) | x.expr().is_nan()).select(value, &picked))?;
    }
    Ok(picked)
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
