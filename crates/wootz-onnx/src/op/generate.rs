//! The operators that make a tensor from a few numbers.

use wootz_core::trace::paused;
use wootz_core::{Array, DType, Expr, Result};

use super::call::{axis, extent, extents, ranked, reshaped, wide};
use super::{Call, Definition, Function, define, one};
use crate::attributes::Attributes;
use crate::error::{damaged, declined, invalid};
use crate::tensor::{Data, Tensor};

pub const OPERATORS: &[Definition] = &[
    define("ConstantOfShape", 9, 1..=1, constant_of_shape).deciding(&[0]),
    define("Range", 11, 3..=3, |attributes| attributes.stash_type().and_then(|()| one(range)))
        .deciding(&[0, 1, 2]),
    define("EyeLike", 9, 1..=1, eye_like).sources(0),
    define("OneHot", 11, 3..=3, one_hot).deciding(&[1]),
];

fn constant_of_shape(attributes: &mut Attributes) -> Result<Function> {
    let value = attributes.tensor("value")?.unwrap_or_else(|| Tensor::from_bytes(DType::F32, &[], [0; 4]));
    if value.count() != 1 {
        return Err(damaged!("`value` has shape {:?}, expected one element", value.shape));
    }
    if !matches!(value.data, Data::Memory(_)) {
        return Err(declined!("its value in another file"));
    }
    one(move |call| paused(|| value.load(call.device))?.reshape(&[])?.broadcast(&extents(&call.ints(0)?)?))
}

fn range(call: &Call<'_>) -> Result<Array> {
    let dtype = call.common_dtype(0..3)?;
    if !dtype.is_float() {
        let (start, limit, delta) = (call.int(0)?, call.int(1)?, call.int(2)?);
        let distance = (i128::from(limit) - i128::from(start)) * i128::from(delta.signum());
        let step =
            Some(i128::from(delta).abs()).filter(|&step| step > 0).ok_or_else(|| invalid!("`delta` is 0"))?;
        return call.map(
            dtype,
            &[extent((distance.max(0) + step - 1) / step)?],
            Expr::index(0) * delta + start,
        );
    }
    let (start, limit, delta) = (call.float(0)?, call.float(1)?, call.float(2)?);
    // As in the other runtimes, the distance is rounded to the type, and its quotient is not.
    let distance = if wide(dtype) == DType::F32 { f64::from((limit - start) as f32) } else { limit - start };
    let steps = Some((distance / delta).ceil()).filter(|steps| steps.is_finite());
    let steps = steps.ok_or_else(|| invalid!("there is no range from {start} to {limit} by {delta}"))?;
    call.map(dtype, &[extent(steps.max(0.0) as i128)?], Expr::index(0).cast(wide(dtype)) * delta + start)
}

fn eye_like(attributes: &mut Attributes) -> Result<Function> {
    let (dtype, k) = (attributes.dtype("dtype")?, attributes.int_or("k", 0)?);
    one(move |call| match call.shape(0)? {
        shape @ [_, _] => {
            call.map(dtype.unwrap_or(call.dtype(0)?), shape, (Expr::index(1) - Expr::index(0)).eq(k))
        }
        shape => Err(invalid!("the input has shape {shape:?}, expected 2 axes")),
    })
}

fn one_hot(attributes: &mut Attributes) -> Result<Function> {
    let along = attributes.int_or("axis", -1)?;
    one(move |call| {
        let (indices, depth, values) = (call.array(0)?, extent(call.int(1)?)?, call.array(2)?);
        let (axis, mut shape) = (axis(along, indices.rank() + 1)?, indices.shape().to_vec());
        shape.insert(axis, 1);
        let (indices, class) =
            (reshaped(indices, &shape)?.expr().cast(DType::I64), Expr::index(axis as isize));
        shape[axis] = depth;
        let ([2], [off, on]) = (ranked(values, "values")?, values.split(0)?) else {
            return Err(invalid!("`values` has shape {:?}, expected [2]", values.shape()));
        };
        call.map(
            values.dtype(),
            &shape,
            (class.clone().eq(&indices) | (class - depth).eq(indices)).select(on, off),
        )
    })
}
