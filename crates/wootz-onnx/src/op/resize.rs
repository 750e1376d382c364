//! `Resize`. One axis at a time, each output is a weighted sum of a few inputs, which the host works out.

use wootz_core::{Array, DType, Expr, Operation, Result};

use super::call::{MAX_TABLE, along, around, axes, cast, extent, extents, wide, with_extent};
use super::{Call, Definition, define, one};
use crate::attributes::Attributes;
use crate::error::{declined, invalid};

pub const OPERATORS: &[Definition] = &[define("Resize", 11, 1..=4, |attributes| {
    let resize = Resize::read(attributes)?;
    one(move |call| resize.apply(call))
})
.deciding(&[1, 2, 3])];

#[derive(Clone, Copy, PartialEq)]
enum Mode {
    Nearest,
    Linear,
    Cubic,
}

#[derive(Clone, Copy, PartialEq)]
enum Coordinates {
    HalfPixel,
    HalfPixelSymmetric,
    PytorchHalfPixel,
    HalfPixelForNearest,
    AlignCorners,
    Asymmetric,
    Crop,
}

type Rounding = fn(f64) -> f64;
type Choice = fn(f64, f64) -> f64;

struct Resize {
    mode: Mode,
    coordinates: Coordinates,
    round: Rounding,
    /// Chooses between two axes' scales, if all are to have the same.
    common_scale: Option<Choice>,
    axes: Option<Vec<i64>>,
    antialiases: bool,
    excludes_outside: bool,
    cubic: f64,
    /// The value outside the image, when cropping.
    outside: f64,
}

/// What becomes of one axis.
struct Stretch {
    axis: usize,
    input: usize,
    output: usize,
    /// As a numerator and a denominator, so that positions which are whole come out so.
    scale: [f64; 2],
    region: [f64; 2],
}

impl Resize {
    fn read(attributes: &mut Attributes) -> Result<Self> {
        use Coordinates::*;
        let coordinates = [
            ("half_pixel", HalfPixel),
            ("half_pixel_symmetric", HalfPixelSymmetric),
            ("pytorch_half_pixel", PytorchHalfPixel),
            ("tf_half_pixel_for_nn", HalfPixelForNearest),
            ("align_corners", AlignCorners),
            ("asymmetric", Asymmetric),
            ("tf_crop_and_resize", Crop),
        ];
        let roundings: [(_, Rounding); 4] = [
            ("round_prefer_floor", |at| (at - 0.5).ceil()),
            ("round_prefer_ceil", |at| (at + 0.5).floor()),
            ("floor", f64::floor),
            ("ceil", f64::ceil),
        ];
        let policies: [(_, Option<Choice>); 3] =
            [("stretch", None), ("not_larger", Some(f64::min)), ("not_smaller", Some(f64::max))];
        let modes = [("nearest", Mode::Nearest), ("linear", Mode::Linear), ("cubic", Mode::Cubic)];
        Ok(Self {
            mode: attributes.choice("mode", &modes)?,
            coordinates: attributes.choice("coordinate_transformation_mode", &coordinates)?,
            round: attributes.choice("nearest_mode", &roundings)?,
            common_scale: attributes.choice("keep_aspect_ratio_policy", &policies)?,
            axes: attributes.ints("axes")?,
            antialiases: attributes.flag("antialias", false)?,
            excludes_outside: attributes.flag("exclude_outside", false)?,
            cubic: attributes.float_or("cubic_coeff_a", -0.75)?,
            outside: attributes.float_or("extrapolation_value", 0.0)?,
        })
    }

    fn stretches(&self, call: &Call<'_>) -> Result<Vec<Stretch>> {
        let shape = call.shape(0)?;
        let axes = axes(self.axes.as_deref(), shape.len())?;
        let [region, scales] =
            [1, 2].map(|slot| call.optional(slot, Call::floats).map(Option::unwrap_or_default));
        let (region, scales, sizes) =
            (region?, scales?, extents(&call.optional(3, Call::ints)?.unwrap_or_default())?);
        let crops = self.coordinates == Coordinates::Crop && !region.is_empty();
        if !matches!((scales.len(), sizes.len()), (0, len) | (len, 0) if len == axes.len())
            || crops && region.len() != 2 * axes.len()
            || !scales.iter().all(|&scale| scale > 0.0 && scale.is_finite())
        {
            return Err(invalid!(
                "it needs either positive `scales` or `sizes`, for each of {} axes",
                axes.len()
            ));
        }
        let ratios = sizes.iter().zip(&axes).map(|(&size, &axis)| size as f64 / shape[axis] as f64);
        let common = self.common_scale.and_then(|choose| ratios.reduce(choose));
        let stretch = |(entry, &axis): (usize, &usize)| {
            let input = shape[axis];
            let (output, scale) = match (scales.get(entry), common) {
                // In `f32`, where 10 times 0.7 is 7.
                (Some(&scale), _) => (extent((input as f32 * scale as f32) as i128)?, [scale, 1.0]),
                (None, Some(scale)) => (extent((input as f64 * scale + 0.5) as i128)?, [scale, 1.0]),
                (None, None) => (sizes[entry], [sizes[entry] as f64, input as f64]),
            };
            let region = if crops { [region[entry], region[axes.len() + entry]] } else { [0.0, 1.0] };
            Ok(Stretch { axis, input, output, scale, region })
        };
        axes.iter().enumerate().map(stretch).collect()
    }

    /// Where in the input each output lies.
    fn positions(&self, stretch: &Stretch) -> Vec<f64> {
        let &Stretch { scale: [up, down], region: [start, end], .. } = stretch;
        let (input, output, is_single) = (stretch.input as f64, stretch.output as f64, stretch.output == 1);
        let position = |at: f64| match self.coordinates {
            Coordinates::PytorchHalfPixel | Coordinates::AlignCorners if is_single => 0.0,
            Coordinates::HalfPixel | Coordinates::PytorchHalfPixel => (at + 0.5) * down / up - 0.5,
            Coordinates::HalfPixelSymmetric => {
                (input - output * down / up) / 2.0 + (at + 0.5) * down / up - 0.5
            }
            Coordinates::HalfPixelForNearest => (at + 0.5) * down / up,
            Coordinates::AlignCorners => at * (input - 1.0) / (output - 1.0),
            Coordinates::Asymmetric => at * down / up,
            Coordinates::Crop if is_single => (start + end) * (input - 1.0) / 2.0,
            Coordinates::Crop => start * (input - 1.0) + at * (end - start) * (input - 1.0) / (output - 1.0),
        };
        (0..stretch.output).map(|at| position(at as f64)).collect()
    }

    fn weight(&self, distance: f64) -> f64 {
        let (x, a) = (distance.abs(), self.cubic);
        match self.mode {
            Mode::Cubic if x <= 1.0 => ((a + 2.0) * x - (a + 3.0)) * x * x + 1.0,
            Mode::Cubic if x < 2.0 => ((x - 5.0) * x + 8.0) * x * a - 4.0 * a,
            _ => (1.0 - x).max(0.0),
        }
    }

    fn along_axis(&self, call: &Call<'_>, x: &Array, stretch: &Stretch) -> Result<Array> {
        let &Stretch { axis, input, output, scale: [up, down], .. } = stretch;
        let sharpness = if self.antialiases { (up / down).min(1.0) } else { 1.0 };
        let radius = (if self.mode == Mode::Cubic { 2.0 } else { 1.0 } / sharpness).ceil();
        let (taps, last) = ((2.0 * radius) as usize, input as f64 - 1.0);
        if output == 0 {
            return x.slice(axis as isize, ..0);
        }
        if input == 0 || taps.saturating_mul(output) > MAX_TABLE {
            return Err(declined!("resizing an axis from {input} to {output} is not supported"));
        }
        let (positions, inside) = (self.positions(stretch), |at: f64| at.clamp(0.0, last) as i64);
        if positions.iter().copied().eq((0..input).map(|at| at as f64)) && sharpness == 1.0 {
            return Ok(x.clone());
        }
        let y = if self.mode == Mode::Nearest {
            let sources: Vec<_> = positions.iter().map(|&at| inside((self.round)(at))).collect();
            x.gather(axis as isize, &call.table(&[output], &sources)?)?
        } else {
            let (mut sources, mut weights) = (vec![0; taps * output], vec![0.0; taps * output]);
            for (column, &position) in positions.iter().enumerate() {
                let source = |tap: usize| position.floor() + 1.0 - radius + tap as f64;
                let weight = |tap: usize| match self.excludes_outside && !(0.0..=last).contains(&source(tap))
                {
                    true => 0.0,
                    false => self.weight((source(tap) - position) * sharpness),
                };
                let total = Some((0..taps).map(weight).sum()).filter(|&total| total != 0.0).unwrap_or(1.0);
                for tap in 0..taps {
                    (sources[tap * output + column], weights[tap * output + column]) =
                        (inside(source(tap)), weight(tap) / total);
                }
            }
            let weights = match wide(x.dtype()) {
                DType::F64 => call.table(&[taps, output, 1], &weights),
                _ => call.table(
                    &[taps, output, 1],
                    &weights.iter().map(|&weight| weight as f32).collect::<Vec<_>>(),
                ),
            }?;
            let lines = around(x, axis)?;
            let picked = lines.gather(1, &call.table(&[taps * output], &sources)?)?;
            let picked = picked.reshape(&[lines.shape()[0], taps, output, lines.shape()[2]])?;
            (picked * weights).sum(1)?.reshape(&with_extent(x.shape(), axis, output))?
        };
        if self.coordinates != Coordinates::Crop {
            return Ok(y);
        }
        let is_inside: Vec<_> = positions.iter().map(|at| (0.0..=last).contains(at)).collect();
        let is_inside = along(&call.table(&[output], &is_inside)?, axis, y.rank())?;
        is_inside.expr().select(&y, Expr::from(self.outside).cast(y.dtype())).run()
    }

    fn apply(&self, call: &Call<'_>) -> Result<Array> {
        let x = call.array(0)?;
        let y = self
            .stretches(call)?
            .iter()
            .try_fold(x.clone(), |y, stretch| self.along_axis(call, &y, stretch))?;
        match x.dtype().is_float() || y.dtype() == x.dtype() {
            true => cast(&y, x.dtype()),
            false => call.map(x.dtype(), y.shape(), y.expr().round()),
        }
    }
}
