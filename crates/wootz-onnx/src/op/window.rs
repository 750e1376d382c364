//! The attributes of the sliding windows of convolutions and pools, and what they come to on an image.

use wootz_core::{Array, Result};

use crate::attributes::Attributes;
use crate::error::{damaged, declined, invalid};

#[derive(Clone, Copy, PartialEq)]
pub enum AutoPad {
    Explicit,
    Valid,
    /// The odd one goes at the end.
    SameUpper,
    SameLower,
}

/// Each list is empty, or has an entry for each spatial axis. `pads` has those before, and then those after.
pub struct Window {
    pub auto_pad: AutoPad,
    pub kernel: Vec<i64>,
    strides: Vec<i64>,
    dilations: Vec<i64>,
    pads: Vec<i64>,
}

/// A window's movement along one axis.
#[derive(Clone, Copy)]
pub struct Slide {
    pub input: i64,
    pub kernel: i64,
    pub stride: i64,
    pub dilation: i64,
    pub before: i64,
    pub after: i64,
}

/// Below this, no arithmetic on a slide overflows.
const LIMIT: i64 = 1 << 30;

/// A list of at least `least` for each of one or two spatial axes, `each` times over.
pub fn spatial(attributes: &mut Attributes, name: &str, least: i64, each: usize) -> Result<Vec<i64>> {
    let list = attributes.ints(name)?.unwrap_or_default();
    if list.len() > 2 * each {
        return Err(declined!("{} spatial axes", list.len().div_ceil(each)));
    }
    match list.iter().all(|value| (least..LIMIT).contains(value)) {
        true => Ok(list),
        false => Err(damaged!("the attribute `{name}` is {list:?}, expected from {least} to {LIMIT}")),
    }
}

impl Window {
    pub fn read(attributes: &mut Attributes) -> Result<Self> {
        use AutoPad::*;
        let choices = [
            ("NOTSET", Explicit),
            ("", Explicit),
            ("VALID", Valid),
            ("SAME_UPPER", SameUpper),
            ("SAME_LOWER", SameLower),
        ];
        let window = Self {
            auto_pad: attributes.choice("auto_pad", &choices)?,
            kernel: spatial(attributes, "kernel_shape", 1, 1)?,
            strides: spatial(attributes, "strides", 1, 1)?,
            dilations: spatial(attributes, "dilations", 1, 1)?,
            pads: spatial(attributes, "pads", 0, 2)?,
        };
        match window.auto_pad == Explicit || window.pads.iter().all(|&pad| pad == 0) {
            true => Ok(window),
            false => Err(damaged!("it has both `auto_pad` and `pads`")),
        }
    }

    /// The slides down and across `x`, with the padding that is written out. A line is an image of one row.
    pub fn written(&self, x: &Array, filters: Option<&Array>) -> Result<[Slide; 2]> {
        let rank = match x.rank() {
            rank @ (3 | 4) => rank - 2,
            rank @ 5.. => return Err(declined!("{} spatial axes are not supported", rank - 2)),
            _ => return Err(invalid!("`X` has shape {:?}, expected [batch, channels, ..]", x.shape())),
        };
        let extents =
            |array: &Array| array.shape().iter().skip(2).map(|&extent| extent as i64).collect::<Vec<_>>();
        let (image, kernel) = (extents(x), filters.map_or_else(|| self.kernel.clone(), extents));
        let fits = |list: &[i64], each: usize| list.is_empty() || list.len() == each * rank;
        if kernel.len() != rank || !self.kernel.is_empty() && self.kernel != kernel {
            return Err(invalid!(
                "the kernel {kernel:?} does not suit `X`, {:?}, or `kernel_shape`",
                x.shape()
            ));
        }
        if !(fits(&self.strides, 1) && fits(&self.dilations, 1) && fits(&self.pads, 2)) {
            return Err(invalid!("`strides`, `dilations` or `pads` does not suit `X`, {:?}", x.shape()));
        }
        if !image.iter().chain(&kernel).all(|extent| (1..LIMIT).contains(extent)) {
            return Err(declined!("images of {image:?} with a kernel of {kernel:?} are not supported"));
        }
        Ok([2, 1].map(|from_end| {
            let at = |list: &[i64], start: usize, default| {
                rank.checked_sub(from_end).and_then(|axis| list.get(start + axis).copied()).unwrap_or(default)
            };
            Slide {
                input: at(&image, 0, 1),
                kernel: at(&kernel, 0, 1),
                stride: at(&self.strides, 0, 1),
                dilation: at(&self.dilations, 0, 1),
                before: at(&self.pads, 0, 0),
                after: at(&self.pads, rank, 0),
            }
        }))
    }

    /// As [`Self::written`], with `auto_pad` worked out.
    pub fn slides(&self, x: &Array, filters: Option<&Array>) -> Result<[Slide; 2]> {
        Ok(self.written(x, filters)?.map(|slide| {
            if !self.is_same() {
                return slide;
            }
            let total = ((slide.input - 1) / slide.stride * slide.stride + slide.span() - slide.input).max(0);
            let before = self.share_before(total);
            Slide { before, after: total - before, ..slide }
        }))
    }

    pub fn is_same(&self) -> bool {
        matches!(self.auto_pad, AutoPad::SameUpper | AutoPad::SameLower)
    }

    pub fn share_before(&self, total: i64) -> i64 {
        if self.auto_pad == AutoPad::SameUpper { total / 2 } else { total - total / 2 }
    }
}

impl Slide {
    pub fn span(&self) -> i64 {
        (self.kernel - 1) * self.dilation + 1
    }
}

pub fn pair(slides: &[Slide; 2], part: fn(&Slide) -> i64) -> [usize; 2] {
    slides.each_ref().map(|slide| part(slide) as usize)
}

pub fn padding([rows, columns]: &[Slide; 2]) -> [usize; 4] {
    [rows.before, rows.after, columns.before, columns.after].map(|pad| pad as usize)
}

/// `array` with two spatial axes.
pub fn as_images(array: &Array) -> Result<Array> {
    if array.rank() == 3 { array.unsqueeze(2) } else { Ok(array.clone()) }
}

/// `images` with as many spatial axes as `x`.
pub fn like(x: &Array, images: Array) -> Result<Array> {
    if x.rank() == 3 { images.squeeze(2) } else { Ok(images) }
}
