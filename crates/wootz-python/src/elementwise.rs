//! The elementwise functions, with the Array API's names and meanings.

use std::f64::consts::LN_2;

use arrayvec::ArrayVec;
use pyo3::prelude::*;
use wootz::{Array, DType, Error, ErrorKind, Expr, Operation, Result, nn};
use wootz_core::raw;

use crate::add_functions;
use crate::array::{PyArray, array};
use crate::call::exception;
use crate::operand::{Operand, Symbol, operands};

pub fn register(module: &Bound<'_, PyModule>) -> PyResult<()> {
    add_functions!(module: unary, binary, select, clip, astype);
    Ok(())
}

#[pyfunction]
pub fn unary(py: Python<'_>, name: &str, x: &PyArray) -> PyResult<PyArray> {
    array(py, || raw::run_cached(name, None, &[&x.0], || unary_function(name, x.0.expr())))
}

#[pyfunction]
fn binary(py: Python<'_>, name: &str, x1: &Bound<'_, PyAny>, x2: &Bound<'_, PyAny>) -> PyResult<PyArray> {
    let [a, b] = operands([x1, x2])?;
    array(py, || run_binary(name, None, &a, &b))
}

#[pyfunction]
fn select(condition: &Bound<'_, PyAny>, x1: &Bound<'_, PyAny>, x2: &Bound<'_, PyAny>) -> PyResult<PyArray> {
    let [test, a, b] = operands([condition, x1, x2])?;
    array(condition.py(), || {
        run("where", None, [&test, &a, &b], || Ok(test.expr().select(a.expr(), b.expr())))
    })
}

#[pyfunction]
fn clip(py: Python<'_>, x: &PyArray, low: Option<Operand>, high: Option<Operand>) -> PyResult<PyArray> {
    let raised = low.iter().fold(x.0.expr(), |x, low| x.max(low.expr()));
    array(py, || high.iter().fold(raised, |x, high| x.min(high.expr())).cast(x.0.dtype()).run())
}

#[pyfunction]
fn astype(py: Python<'_>, x: &PyArray, dtype: crate::dtype::Type) -> PyResult<PyArray> {
    array(py, || if x.0.dtype() == dtype.0 { x.0.copy() } else { x.0.cast(dtype.0) })
}

/// Runs the function `name`, into `dst` or else a new array.
fn run<const N: usize>(
    name: &str,
    dst: Option<&Array>,
    operands: [&Operand; N],
    describe: impl FnOnce() -> Result<Expr>,
) -> Result<Array> {
    match (operands.iter().map(|operand| operand.array()).collect::<Option<ArrayVec<_, N>>>(), dst) {
        (Some(arrays), _) => raw::run_cached(name, dst, &arrays, describe),
        (None, Some(dst)) => dst.assign(describe()?).map(|()| dst.clone()),
        (None, None) => describe()?.run(),
    }
}

pub fn run_binary(name: &str, dst: Option<&Array>, left: &Operand, right: &Operand) -> Result<Array> {
    run(name, dst, [left, right], || binary_function(name, left, right))
}

fn unknown(name: &str) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("there is no elementwise function `{name}`"))
}

fn unary_function(name: &str, x: Expr) -> Result<Expr> {
    Ok(match name {
        "abs" => x.abs(),
        "acos" => x.acos(),
        "acosh" => x.acosh(),
        "asin" => x.asin(),
        "asinh" => x.asinh(),
        "atan" => x.atan(),
        "atanh" => x.atanh(),
        "bitwise_invert" => !x,
        "ceil" => x.ceil(),
        "cos" => x.cos(),
        "cosh" => x.cosh(),
        "erf" => x.erf(),
        "exp" => x.exp(),
        "exp2" => x.exp2(),
        "expm1" => x.exp_m1(),
        "floor" => x.floor(),
        "gelu" => nn::gelu(x),
        "gelu_tanh" => x.gelu_tanh(),
        "isfinite" => x.is_finite(),
        "isinf" => x.is_infinite(),
        "isnan" => x.is_nan(),
        "log" => x.ln(),
        "log10" => x.log10(),
        "log1p" => x.ln_1p(),
        "log2" => x.log2(),
        "logical_not" => !x.cast(DType::Bool),
        "negative" => -x,
        "positive" => x,
        "reciprocal" => 1.0 / x,
        "relu" => nn::relu(x),
        "round" => x.round(),
        "rsqrt" => x.rsqrt(),
        "sigmoid" => x.sigmoid(),
        "sign" => x.sign(),
        "silu" => nn::silu(x),
        "sin" => x.sin(),
        "sinh" => x.sinh(),
        "sqrt" => x.sqrt(),
        "square" => &x * &x,
        "tan" => x.tan(),
        "tanh" => x.tanh(),
        "trunc" => x.trunc(),
        _ => return Err(unknown(name)),
    })
}

fn binary_function(name: &str, left: &Operand, right: &Operand) -> Result<Expr> {
    let (a, b) = (left.expr(), right.expr());
    let is_float = left.is_float() || right.is_float();
    let is_truth = |side: &Operand| {
        matches!(side, Operand::Truth(_)) || side.array().is_some_and(|array| array.dtype() == DType::Bool)
    };
    let are_truths = || is_truth(left) && is_truth(right);
    Ok(match name {
        // As in NumPy and PyTorch, two masks give a mask.
        "add" | "maximum" if are_truths() => a | b,
        "multiply" | "minimum" if are_truths() => a & b,
        "add" => a + b,
        "subtract" => a - b,
        "multiply" => a * b,
        "divide" if is_float => a / b,
        "divide" => a * 1.0 / b,
        "floor_divide" if is_float => {
            let whole = ((&a - &a % &b) / &b).round() - rounds_up(&a, &b);
            b.clone().eq(0).select((a / b).floor(), whole)
        }
        "floor_divide" => (&a / &b).cast((&a + &b).output()?.0) - rounds_up(&a, &b),
        "remainder" => rounds_up(&a, &b).select(&a % &b + &b, a % b),
        "pow" => a.pow(b),
        "maximum" => a.max(b),
        "minimum" => a.min(b),
        "atan2" => a.atan2(b),
        "hypot" => hypot(a * 1.0, b * 1.0),
        "logaddexp" => logaddexp(a * 1.0, b * 1.0),
        "equal" => a.eq(b),
        "not_equal" => a.ne(b),
        "less" => a.lt(b),
        "less_equal" => a.le(b),
        "greater" => a.gt(b),
        "greater_equal" => a.ge(b),
        "bitwise_and" => a & b,
        "bitwise_or" => a | b,
        "bitwise_xor" => a ^ b,
        "bitwise_left_shift" => a << b,
        "bitwise_right_shift" => a >> b,
        "logical_and" => a.cast(DType::Bool) & b.cast(DType::Bool),
        "logical_or" => a.cast(DType::Bool) | b.cast(DType::Bool),
        "logical_xor" => a.cast(DType::Bool) ^ b.cast(DType::Bool),
        _ => return Err(unknown(name)),
    })
}

/// Whether a quotient that is cut towards zero lies above the true one. Python's rounds down.
fn rounds_up(a: &Expr, b: &Expr) -> Expr {
    let rest = a % b;
    rest.clone().ne(0) & (rest.lt(0) ^ b.clone().lt(0))
}

/// Dividing by the larger side keeps the squares in range.
fn hypot(a: Expr, b: Expr) -> Expr {
    let is_infinite = a.clone().is_infinite() | b.clone().is_infinite();
    let (large, small) = (a.clone().abs().max(b.clone().abs()), a.abs().min(b.abs()));
    let length = &large * ((small / &large).pow(2) + 1.0).sqrt();
    is_infinite.select(f64::INFINITY, large.eq(0).select(0.0, length))
}

/// Equal sides, which may be infinite, are not subtracted.
fn logaddexp(a: Expr, b: Expr) -> Expr {
    let apart = a.clone().max(&b) + (-(&a - &b).abs()).exp().ln_1p();
    a.clone().eq(&b).select(a * 0.5 + b * 0.5 + LN_2, apart)
}

/// `value`, or a copy of it if writing `dst` could change it half-way.
pub fn apart_from(dst: &Array, value: Operand) -> Result<Operand> {
    match &value {
        Operand::Array(array) if raw::overlap(dst, array) && !wootz::supports(dst, array) => {
            array.copy().map(Operand::Array)
        }
        _ => Ok(value),
    }
}

#[pymethods]
impl Symbol {
    /// The elementwise function `name` of two numbers.
    #[staticmethod]
    fn combine(name: &str, left: Operand, right: Operand, is_float: bool) -> PyResult<Self> {
        Ok(Self { expr: binary_function(name, &left, &right).map_err(exception)?, is_float })
    }
}
