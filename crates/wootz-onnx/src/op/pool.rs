//! Pools.

use wootz_core::{Array, Combine, Expr, Operation, PoolOptions, Result, op};

use super::call::{cast, signed, wide};
use super::reduce::{extreme, norm};
use super::window::{AutoPad, Slide, Window, as_images, like, padding, pair};
use super::{Definition, Function, define, one};
use crate::attributes::{Attributes, missing};
use crate::error::{declined, invalid};

pub const OPERATORS: &[Definition] = &[
    define("MaxPool", 1, 1..=1, max_pool),
    define("AveragePool", 7, 1..=1, average_pool),
    define("LpPool", 2, 1..=1, lp_pool),
    define("GlobalAveragePool", 1, 1..=1, |_| global(|x, axes| x.mean(axes))),
    define("GlobalMaxPool", 1, 1..=1, |_| global(|x, axes| extreme(x, axes, Combine::Max))),
    define("GlobalLpPool", 2, 1..=1, |attributes| {
        let p = attributes.count("p")?.unwrap_or(2);
        global(move |x, axes| norm(x, axes, p))
    }),
];

fn global(reduce: impl Fn(&Array, &[isize]) -> Result<Array> + Send + Sync + 'static) -> Result<Function> {
    one(move |call| {
        let x = call.array(0)?;
        cast(&reduce(x, &signed(2..x.rank()))?, call.float_dtype([0])?)
    })
}

struct Pool {
    window: Window,
    rounds_up: bool,
}

impl Pool {
    fn read(attributes: &mut Attributes) -> Result<Self> {
        let (window, ceil_mode) = (Window::read(attributes)?, attributes.flag("ceil_mode", false)?);
        match window.kernel.is_empty() {
            true => Err(missing("kernel_shape")),
            false => Ok(Self { rounds_up: ceil_mode && window.auto_pad == AutoPad::Explicit, window }),
        }
    }

    /// The slides with the model's own padding, and those with as much after the image as the last window reaches.
    fn slides(&self, x: &Array) -> Result<[[Slide; 2]; 2]> {
        let own = self.window.slides(x, None)?;
        let mut reaching = own;
        for slide in &mut reaching {
            let (end, stride) = (slide.before + slide.input, slide.stride);
            let room = end + slide.after - slide.span() + if self.rounds_up { stride - 1 } else { 0 };
            let mut last = room.div_euclid(stride) * stride;
            if self.rounds_up && last >= end {
                last -= stride;
            }
            if last < 0 {
                return Err(invalid!(
                    "the kernel {:?} does not fit in `X`, {:?}",
                    self.window.kernel,
                    x.shape()
                ));
            }
            slide.after = (last + slide.span() - end).max(0);
        }
        Ok([own, reaching])
    }
}

fn options(images: &Array, slides: &[Slide; 2]) -> Result<PoolOptions> {
    let (stride, dilation) = (pair(slides, |slide| slide.stride), pair(slides, |slide| slide.dilation));
    let options = PoolOptions::new(pair(slides, |slide| slide.kernel));
    let options = options.stride(stride).dilation(dilation).padding(padding(slides));
    options.output_shape(images.shape()).map(|_| options).map_err(|error| declined!("{error}"))
}

fn max_pool(attributes: &mut Attributes) -> Result<Function> {
    let pool = Pool::read(attributes)?;
    // It concerns only the second output, which is declined.
    attributes.flag("storage_order", false)?;
    one(move |call| {
        let x = call.array(0)?;
        let [_, slides] = pool.slides(x)?;
        let images = cast(&as_images(x)?, if x.dtype().is_float() { x.dtype() } else { wide(x.dtype()) })?;
        like(x, cast(&op::maxpool(&images, options(&images, &slides)?).run()?, x.dtype())?)
    })
}

fn average_pool(attributes: &mut Attributes) -> Result<Function> {
    let (pool, counts_padding) = (Pool::read(attributes)?, attributes.flag("count_include_pad", false)?);
    one(move |call| {
        let x = call.array(0)?;
        let ([own, mut slides], mut images) = (pool.slides(x)?, as_images(x)?);
        let overhangs = slides.iter().zip(&own).any(|(slide, own)| slide.after > own.after);
        if counts_padding && let (false, Ok(options)) = (overhangs, options(&images, &slides)) {
            return like(x, op::meanpool(&images, options).run()?);
        }
        // What rounding up adds never counts, so the padding that does becomes a part of the image.
        for (axis, (slide, own)) in (2..).zip(slides.iter_mut().zip(own)).filter(|_| counts_padding) {
            let after = own.after.min(slide.after);
            images = images.pad(axis, own.before as usize, after as usize, 0)?;
            (slide.before, slide.after) = (0, slide.after - after);
        }
        like(x, op::meanpool(&images, options(&images, &slides)?.exclude_padding(true)).run()?)
    })
}

fn lp_pool(attributes: &mut Attributes) -> Result<Function> {
    let (pool, p) = (Pool::read(attributes)?, attributes.count("p")?.unwrap_or(2) as f64);
    one(move |call| {
        let (x, dtype) = (call.array(0)?, call.float_dtype([0])?);
        let [_, slides] = pool.slides(x)?;
        let powers = as_images(x)?.expr().cast(wide(dtype)).abs().pow(p).run()?;
        let means = op::meanpool(&powers, options(&powers, &slides)?).run()?;
        let sums: Expr = &means * (slides[0].kernel * slides[1].kernel) as f64;
        like(x, call.map(dtype, means.shape(), sums.pow(1.0 / p))?)
    })
}
