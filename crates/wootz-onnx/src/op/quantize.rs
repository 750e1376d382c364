//! Linear quantisation to integers of 8 bits or more, and products of such integers.

use wootz_core::{Array, DType, Expr, Operation, Result};

use super::arithmetic::skip_float8_options;
use super::call::{along, axis, cast, expect_shape, extent, wide, with_extent};
use super::conv::Conv;
use super::product::matmul;
use super::{Call, Definition, Function, define, one, several};
use crate::attributes::Attributes;
use crate::error::invalid;

pub const OPERATORS: &[Definition] = &[
    define("QuantizeLinear", 10, 2..=3, quantize),
    define("DequantizeLinear", 10, 2..=3, dequantize),
    define("DynamicQuantizeLinear", 11, 1..=1, |_| several(quantize_dynamically)).outputs(3),
    define("MatMulInteger", 10, 2..=4, |_| one(matmul_integer)),
    define("ConvInteger", 10, 2..=4, |attributes| {
        let conv = Conv::read(attributes)?;
        one(move |call| {
            let filters = centred(call, 1, |zero| along(zero, 0, call.shape(1)?.len().max(1)))?;
            let sums = conv.apply(&centred(call, 0, |zero| zero.reshape(&[]))?, &filters, None)?;
            call.map(DType::I32, sums.shape(), sums.expr().round())
        })
    }),
];

/// Which elements share a scale and a zero point.
#[derive(Clone, Copy)]
struct Granularity {
    axis: i64,
    block: i64,
}

impl Granularity {
    fn read(attributes: &mut Attributes) -> Result<Self> {
        Ok(Self { axis: attributes.int_or("axis", 1)?, block: attributes.int_or("block_size", 0)? })
    }

    /// The scales or zero points in `slot`, for each element of the first input.
    fn spread(self, call: &Call<'_>, slot: usize) -> Result<Expr> {
        let (shape, own) = (call.shape(0)?, call.array(slot)?);
        if own.len() == 1 {
            return Ok(own.reshape(&[])?.expr());
        }
        let (axis, block) = (axis(self.axis, shape.len())?, extent(self.block)?);
        if block == 0 {
            expect_shape(own, "a scale or zero point", &shape[axis..=axis])?;
            return Ok(along(own, axis, shape.len())?.expr());
        }
        expect_shape(own, "a scale or zero point", &with_extent(shape, axis, shape[axis].div_ceil(block)))?;
        Ok(own.gather(axis as isize, &call.map(DType::I64, &[shape[axis]], Expr::index(0) / block)?)?.expr())
    }

    fn zero_point(self, call: &Call<'_>) -> Result<Expr> {
        if call.has(2) { self.spread(call, 2) } else { Ok(0.into()) }
    }
}

fn quantize(attributes: &mut Attributes) -> Result<Function> {
    let (granularity, declared) = (Granularity::read(attributes)?, attributes.dtype("output_dtype")?);
    let precision = attributes.dtype("precision")?;
    skip_float8_options(attributes)?;
    one(move |call| {
        let dtype = call.optional(2, Call::dtype)?.or(declared).unwrap_or(DType::U8);
        let precision = precision.unwrap_or(call.dtype(1)?);
        if !dtype.is_integer() || !precision.is_float() || declared.is_some_and(|declared| declared != dtype)
        {
            return Err(invalid!("it cannot quantise to {dtype} by a scale of {precision}"));
        }
        let steps =
            (call.expr(0)?.cast(precision) / granularity.spread(call, 1)?.cast(precision)).cast(precision);
        // A cast from a float saturates.
        call.map(dtype, call.shape(0)?, steps.cast(wide(precision)).round() + granularity.zero_point(call)?)
    })
}

fn dequantize(attributes: &mut Attributes) -> Result<Function> {
    let (granularity, declared) = (Granularity::read(attributes)?, attributes.dtype("output_dtype")?);
    one(move |call| {
        let dtype = declared.unwrap_or(call.float_dtype([1])?);
        call.common_dtype([0, 2])?;
        let steps = call.expr(0)?.cast(wide(dtype)) - granularity.zero_point(call)?;
        call.map(dtype, call.shape(0)?, steps * granularity.spread(call, 1)?)
    })
}

fn quantize_dynamically(call: &Call<'_>) -> Result<Vec<Array>> {
    let (x, dtype) = (call.array(0)?, call.float_dtype([0])?);
    let (least, greatest) =
        (x.amin(..)?.reshape(&[])?.expr().min(0), x.amax(..)?.reshape(&[])?.expr().max(0));
    let width = greatest - &least;
    let scale = call.map(dtype, &[], width.clone().eq(0).select(1, width / 255))?;
    let zero = call.map(DType::U8, &[], (-least / &scale).round())?;
    Ok(vec![call.map(DType::U8, x.shape(), (x / &scale).round() + &zero)?, scale, zero])
}

/// A factor less its zero point, as `f64`, in which the sums of their products are exact.
fn centred(call: &Call<'_>, slot: usize, shaped: impl FnOnce(&Array) -> Result<Array>) -> Result<Array> {
    let (factor, zero) = (call.array(slot)?, call.optional(slot + 2, Call::array)?.map(shaped).transpose()?);
    match call.common_dtype([slot, slot + 2])? {
        DType::I8 | DType::U8 => {
            zero.into_iter().fold(factor.expr().cast(DType::F64), |x, zero| x - zero).run()
        }
        dtype => Err(invalid!("input {slot} holds {dtype}, expected i8 or u8")),
    }
}

fn matmul_integer(call: &Call<'_>) -> Result<Array> {
    let by_rows =
        |zero: &Array| if zero.rank() == 1 && zero.len() > 1 { zero.unsqueeze(1) } else { Ok(zero.clone()) };
    cast(&matmul(&centred(call, 0, by_rows)?, &centred(call, 1, |zero| Ok(zero.clone()))?)?, DType::I32)
}
