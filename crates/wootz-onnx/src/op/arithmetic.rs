//! Arithmetic, comparisons, logic and casts.

use wootz_core::{Array, DType, Expr, Result};

use super::call::cast;
use super::{Call, Definition, Function, MANY, define, one};
use crate::attributes::{Attributes, missing};
use crate::error::invalid;

pub const OPERATORS: &[Definition] = &[
    define("Abs", 6, 1..=1, |_| unary(Expr::abs)),
    define("Acos", 7, 1..=1, |_| unary(Expr::acos)),
    define("Acosh", 9, 1..=1, |_| unary(Expr::acosh)),
    define("Asin", 7, 1..=1, |_| unary(Expr::asin)),
    define("Asinh", 9, 1..=1, |_| unary(Expr::asinh)),
    define("Atan", 7, 1..=1, |_| unary(Expr::atan)),
    define("Atanh", 9, 1..=1, |_| unary(Expr::atanh)),
    define("Ceil", 6, 1..=1, |_| unary(Expr::ceil)),
    define("Cos", 7, 1..=1, |_| unary(Expr::cos)),
    define("Cosh", 9, 1..=1, |_| unary(Expr::cosh)),
    define("Erf", 9, 1..=1, |_| unary(Expr::erf)),
    define("Exp", 6, 1..=1, |_| unary(Expr::exp)),
    define("Expm1", 29, 1..=1, |_| unary(Expr::exp_m1)),
    define("Floor", 6, 1..=1, |_| unary(Expr::floor)),
    define("Log", 6, 1..=1, |_| unary(Expr::ln)),
    define("Log1p", 29, 1..=1, |_| unary(Expr::ln_1p)),
    define("Neg", 6, 1..=1, |_| unary(|x| -x)),
    define("Reciprocal", 6, 1..=1, |_| unary(|x| 1.0 / x)),
    define("Round", 11, 1..=1, |_| unary(Expr::round)),
    define("Sign", 9, 1..=1, |_| unary(Expr::sign)),
    define("Sin", 7, 1..=1, |_| unary(Expr::sin)),
    define("Sinh", 9, 1..=1, |_| unary(Expr::sinh)),
    define("Sqrt", 6, 1..=1, |_| unary(Expr::sqrt)),
    define("Tan", 7, 1..=1, |_| unary(Expr::tan)),
    define("Add", 7, 2..=2, |_| combining(|a, b| a + b)),
    define("Sub", 7, 2..=2, |_| combining(|a, b| a - b)),
    define("Mul", 7, 2..=2, |_| combining(|a, b| a * b)),
    define("Div", 7, 2..=2, |_| combining(|a, b| a / b)),
    define("Mod", 10, 2..=2, modulo),
    define("Pow", 7, 2..=2, |_| one(power)),
    define("Sum", 8, 1..=MANY, |_| combining(|a, b| a + b)),
    define("Max", 8, 1..=MANY, |_| combining(Expr::max)),
    define("Min", 8, 1..=MANY, |_| combining(Expr::min)),
    define("Mean", 8, 1..=MANY, |_| one(mean)),
    define("Clip", 11, 1..=3, |_| one(clip)),
    define("Equal", 7, 2..=2, |_| comparing(Expr::eq)),
    define("Greater", 7, 2..=2, |_| comparing(Expr::gt)),
    define("GreaterOrEqual", 12, 2..=2, |_| comparing(Expr::ge)),
    define("Less", 7, 2..=2, |_| comparing(Expr::lt)),
    define("LessOrEqual", 12, 2..=2, |_| comparing(Expr::le)),
    define("IsNaN", 9, 1..=1, |_| testing(Expr::is_nan)),
    define("IsInf", 10, 1..=1, is_infinite),
    define("Not", 1, 1..=1, |_| unary(|x| !x)),
    define("And", 7, 2..=2, |_| combining(|a, b| a & b)),
    define("Or", 7, 2..=2, |_| combining(|a, b| a | b)),
    define("Xor", 7, 2..=2, |_| combining(|a, b| a ^ b)),
    define("BitwiseNot", 18, 1..=1, |_| unary(|x| !x)),
    define("BitwiseAnd", 18, 2..=2, |_| combining(|a, b| a & b)),
    define("BitwiseOr", 18, 2..=2, |_| combining(|a, b| a | b)),
    define("BitwiseXor", 18, 2..=2, |_| combining(|a, b| a ^ b)),
    define("BitShift", 11, 2..=2, shift),
    define("Where", 9, 3..=3, |_| one(choose)),
    define("Cast", 6, 1..=1, cast_to),
    define("CastLike", 15, 2..=2, cast_like).sources(1),
];

pub fn unary(function: impl Fn(Expr) -> Expr + Send + Sync + 'static) -> Result<Function> {
    one(move |call| call.map(call.dtype(0)?, call.shape(0)?, function(call.expr(0)?)))
}

fn testing(test: impl Fn(Expr) -> Expr + Send + Sync + 'static) -> Result<Function> {
    one(move |call| call.map(DType::Bool, call.shape(0)?, test(call.expr(0)?)))
}

/// The inputs, which have one type, combined from the left.
fn combined(call: &Call<'_>, combine: impl Fn(Expr, Expr) -> Expr) -> Result<(DType, Expr)> {
    let dtype = call.common_dtype(0..call.inputs.len())?;
    let step = |so_far, slot| call.expr(slot).map(|next| combine(so_far, next));
    Ok((dtype, (1..call.inputs.len()).try_fold(call.expr(0)?, step)?))
}

pub fn combining(combine: impl Fn(Expr, Expr) -> Expr + Send + Sync + 'static) -> Result<Function> {
    one(move |call| {
        let (dtype, expr) = combined(call, &combine)?;
        call.map(dtype, &call.common_shape()?, expr)
    })
}

fn comparing(compare: fn(Expr, Expr) -> Expr) -> Result<Function> {
    one(move |call| call.map(DType::Bool, &call.common_shape()?, combined(call, compare)?.1))
}

fn mean(call: &Call<'_>) -> Result<Array> {
    let (dtype, sum) = combined(call, |a, b| a + b)?;
    call.map(dtype, &call.common_shape()?, sum / call.inputs.len())
}

fn modulo(attributes: &mut Attributes) -> Result<Function> {
    if attributes.flag("fmod", false)? {
        return combining(|a, b| a % b);
    }
    one(|call| {
        let (dtype, rest) = combined(call, |a, b| a % b)?;
        let (divisor, is_zero) = (call.expr(1)?, rest.clone().eq(0));
        let is_negative = divisor.clone().lt(0);
        let zero = if dtype.is_float() { is_negative.clone().select(-0.0, 0.0) } else { rest.clone() };
        let floored = (rest.clone().lt(0) ^ is_negative).select(&rest + divisor, &rest);
        call.map(dtype, &call.common_shape()?, is_zero.select(zero, floored))
    })
}

fn power(call: &Call<'_>) -> Result<Array> {
    let (base, dtype) = (call.expr(0)?, call.dtype(0)?);
    let power = match (dtype.is_float(), call.single(1)?) {
        (true, Some(3.0)) => &base * &base * &base,
        (true, Some(exponent)) => base.pow(exponent),
        (true, None) => base.pow(call.expr(1)?),
        (false, _) if call.dtype(1)?.is_float() => base.cast(DType::F64).pow(call.expr(1)?),
        (false, _) => base.pow(call.expr(1)?.cast(dtype)),
    };
    call.map(dtype, &call.common_shape()?, power)
}

fn clip(call: &Call<'_>) -> Result<Array> {
    let dtype = call.common_dtype(0..3)?;
    let raised = call.optional(1, Call::expr)?.into_iter().fold(call.expr(0)?, Expr::max);
    call.map(dtype, &call.common_shape()?, call.optional(2, Call::expr)?.into_iter().fold(raised, Expr::min))
}

fn is_infinite(attributes: &mut Attributes) -> Result<Function> {
    let (negative, positive) =
        (attributes.flag("detect_negative", true)?, attributes.flag("detect_positive", true)?);
    testing(move |x| x.clone().eq(f64::NEG_INFINITY) & negative | x.eq(f64::INFINITY) & positive)
}

fn shift(attributes: &mut Attributes) -> Result<Function> {
    attributes.values.get("direction").ok_or_else(|| missing("direction"))?;
    match attributes.choice("direction", &[("LEFT", true), ("RIGHT", false)])? {
        true => combining(|a, b| a << b),
        false => combining(|a, b| a >> b),
    }
}

fn choose(call: &Call<'_>) -> Result<Array> {
    if call.dtype(0)? != DType::Bool {
        return Err(invalid!("the condition holds {}, expected bool", call.dtype(0)?));
    }
    let chosen = call.expr(0)?.select(call.expr(1)?, call.expr(2)?);
    call.map(call.common_dtype(1..3)?, &call.common_shape()?, chosen)
}

/// Reads the attributes that concern only types of 8 bits or fewer, which are declined by their own names.
pub fn skip_float8_options(attributes: &mut Attributes) -> Result<()> {
    attributes.flag("saturate", true)?;
    attributes.choice("round_mode", &[("up", ()), ("down", ()), ("nearest", ())])
}

fn cast_to(attributes: &mut Attributes) -> Result<Function> {
    let dtype = attributes.dtype("to")?.ok_or_else(|| missing("to"))?;
    skip_float8_options(attributes)?;
    one(move |call| cast(call.array(0)?, dtype))
}

fn cast_like(attributes: &mut Attributes) -> Result<Function> {
    skip_float8_options(attributes)?;
    one(|call| cast(call.array(0)?, call.dtype(1)?))
}
