//! Convolutions.

use wootz_core::{Array, ConvOptions, Operation, Result, op};
use wootz_nn::nn;

use super::call::{along, expect_shape, extent};
use super::window::{Slide, Window, as_images, like, padding, pair, spatial};
use super::{Call, Definition, Function, define, one};
use crate::attributes::Attributes;
use crate::error::invalid;

pub const OPERATORS: &[Definition] = &[
    define("Conv", 1, 2..=3, |attributes| {
        let conv = Conv::read(attributes)?;
        one(move |call| {
            call.float_dtype(0..3)?;
            conv.apply(call.array(0)?, call.array(1)?, call.optional(2, Call::array)?)
        })
    }),
    define("ConvTranspose", 11, 2..=3, transposed),
];

pub struct Conv {
    window: Window,
    groups: usize,
}

impl Conv {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self { window: Window::read(attributes)?, groups: attributes.count("group")?.unwrap_or(1) })
    }

    fn options(&self, slides: &[Slide; 2]) -> ConvOptions {
        let (stride, dilation) = (pair(slides, |slide| slide.stride), pair(slides, |slide| slide.dilation));
        ConvOptions::cross_correlation()
            .groups(self.groups)
            .stride(stride)
            .dilation(dilation)
            .padding(padding(slides))
    }

    pub fn apply(&self, x: &Array, w: &Array, bias: Option<&Array>) -> Result<Array> {
        let options = self.options(&self.window.slides(x, Some(w))?);
        like(x, nn::Conv2d { weight: as_images(w)?, bias: bias.cloned(), options }.forward(&as_images(x)?)?)
    }
}

/// The gradient of a convolution for its images, with zeros after it wherever the result is to reach further.
fn transposed(attributes: &mut Attributes) -> Result<Function> {
    let conv = Conv::read(attributes)?;
    let lists = [spatial(attributes, "output_padding", 0, 1)?, spatial(attributes, "output_shape", 1, 1)?];
    one(move |call| {
        call.float_dtype(0..3)?;
        let (x, w) = (call.array(0)?, call.array(1)?);
        let mut slides = conv.window.written(x, Some(w))?;
        if lists.iter().any(|list| !list.is_empty() && list.len() + 2 != x.rank()) {
            return Err(invalid!("`output_padding` or `output_shape` does not suit `X`, {:?}", x.shape()));
        }
        let (mut shape, mut zeros) = ([x.shape()[0], w.shape()[1].saturating_mul(conv.groups), 0, 0], [0; 2]);
        for (axis, slide) in slides.iter_mut().enumerate() {
            let [extra, wanted] = lists.each_ref().map(|list| list.iter().rev().nth(1 - axis).copied());
            let (full, extra) = ((slide.input - 1) * slide.stride + slide.span(), extra.unwrap_or(0));
            let wanted = wanted.or(conv.window.is_same().then_some(slide.input * slide.stride));
            if let Some(wanted) = wanted {
                slide.before = conv.window.share_before((full + extra - wanted).max(0));
            }
            let len = wanted.unwrap_or(full + extra - slide.before - slide.after);
            slide.after = (full - slide.before - len).max(0);
            shape[2 + axis] = extent(full - slide.before - slide.after)?;
            zeros[axis] = extent(len)? - shape[2 + axis];
        }
        let mut y =
            op::conv_data_grad(&as_images(x)?, &as_images(w)?, &shape, conv.options(&slides)).run()?;
        for (axis, zeros) in (2..).zip(zeros).filter(|&(_, zeros)| zeros > 0) {
            y = y.pad(axis, 0, zeros, 0)?;
        }
        if let Some(bias) = call.optional(2, Call::array)? {
            expect_shape(bias, "B", &shape[1..2])?;
            y = (&y + along(bias, 1, 4)?).run()?;
        }
        like(x, y)
    })
}
