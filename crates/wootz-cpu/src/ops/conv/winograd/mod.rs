//! Unstrided 3 × 3 filters by Winograd's F(2 × 2, 3 × 3), with 16 multiplications for every 36.
//!
//! A position is a 2 × 2 square of results, made from a 4 × 4 square of the source. Both the squares and the
//! filters are transformed to 16 numbers, and each of the 16 is then a matrix product over the channels. Larger
//! squares would save more, but only this size needs no constant but ½ and makes each result from its own window
//! alone. See Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks", 2016.
//!
//! Vectors run across the channels, so that no lane is idle however small the images are.
//!
//! Within a window, every pixel still meets every weight, so each result passes a [`guard`].

mod filter;
mod guard;
mod images;
mod squares;
mod transform;

use wootz_backend::task::{ConvPass, Slide};

use self::filter::WinogradFilter;
use self::images::WinogradImages;
use super::{Context, Method};
use crate::simd::Real;

/// Whether the saving repays the transforms. Measured on Emerald Rapids.
pub(super) fn suits(context: &Context) -> bool {
    let op = context.op;
    let fits = |slide: Slide| (slide.kernel, slide.stride, slide.dilation) == (3, 1, 1) && slide.output >= 4;
    let windows = op.batch * op.rows.output * op.columns.output;
    let [fewest_windows, fewest_channels] = match op.pass {
        ConvPass::FilterGrad => [256, 32],
        // The plain method stages short rows slowly.
        _ => [96, if op.columns.output <= 16 && op.inputs.max(op.outputs) >= 32 { 16 } else { 32 }],
    };
    fits(op.rows)
        && fits(op.columns)
        && windows >= fewest_windows
        && op.inputs.min(op.outputs) >= fewest_channels
}

pub(super) fn plan<T: Real>(context: Context) -> Box<dyn Method<T>> {
    match context.op.pass {
        ConvPass::FilterGrad => Box::new(WinogradFilter::new::<T>(context)),
        _ => Box::new(WinogradImages::new::<T>(context)),
    }
}
