//! What may stand on either side of an operator.

use pyo3::exceptions::{PyOverflowError, PyTypeError};
use pyo3::prelude::*;
use pyo3::types::{PyBool, PyComplex, PyFloat, PyInt};
use wootz::{Array, Complex, DType, Device, Expr, Scalar};

use crate::array::PyArray;
use crate::call::helper;
use crate::device::PyDevice;

/// An array or a number.
#[derive(Clone)]
pub enum Operand {
    Array(Array),
    Truth(bool),
    Number(Scalar),
    Symbol(Symbol),
}

/// A number that a compiled function takes afresh at each call, or a function of such numbers.
#[pyclass(module = "wootz._native", frozen)]
#[derive(Clone)]
pub struct Symbol {
    pub expr: Expr,
    pub is_float: bool,
}

impl Operand {
    /// The operand that `object` is, if any. Another library's array is brought to `device`.
    pub fn of(object: &Bound<'_, PyAny>, device: Option<&Device>) -> PyResult<Option<Self>> {
        if let Some(operand) = Self::plain(object)? {
            return Ok(Some(operand));
        }
        let device = device.cloned().map(PyDevice);
        Self::plain(&helper(object.py(), "wootz._creation", "as_operand")?.call1((object, device))?)
    }

    /// As [`Self::of`], with an error for anything else.
    pub fn expect(object: &Bound<'_, PyAny>, device: Option<&Device>) -> PyResult<Self> {
        Self::of(object, device)?.ok_or_else(|| {
            PyTypeError::new_err(format!("expected an array or a number, but got {}", object.get_type()))
        })
    }

    fn plain(object: &Bound<'_, PyAny>) -> PyResult<Option<Self>> {
        Ok(Some(if let Ok(array) = object.cast::<PyArray>() {
            Self::Array(array.get().0.clone())
        } else if let Ok(float) = object.cast::<PyFloat>() {
            Self::Number(float.value().into())
        } else if let Ok(truth) = object.cast::<PyBool>() {
            Self::Truth(truth.is_true())
        } else if object.is_instance_of::<PyInt>() {
            let whole = object
                .extract::<i64>()
                .map(Scalar::from)
                .or_else(|_| object.extract::<u64>().map(Scalar::from));
            Self::Number(whole.map_err(|_| PyOverflowError::new_err("the integer does not fit in 64 bits"))?)
        } else if let Ok(complex) = object.cast::<PyComplex>() {
            Self::Number(Complex::new(complex.real(), complex.imag()).into())
        } else if let Ok(symbol) = object.cast::<Symbol>() {
            Self::Symbol(symbol.get().clone())
        } else {
            return Ok(None);
        }))
    }

    pub fn expr(&self) -> Expr {
        match self {
            Self::Array(array) => array.expr(),
            Self::Truth(truth) => Expr::from(*truth).cast(DType::Bool),
            Self::Number(number) => Expr::from(*number),
            Self::Symbol(symbol) => symbol.expr.clone(),
        }
    }

    pub fn is_float(&self) -> bool {
        match self {
            Self::Array(array) => array.dtype().is_float(),
            Self::Truth(_) => false,
            Self::Number(number) => wootz_core::raw::is_float(*number),
            Self::Symbol(symbol) => symbol.is_float,
        }
    }

    pub fn array(&self) -> Option<&Array> {
        if let Self::Array(array) = self { Some(array) } else { None }
    }
}

impl FromPyObject<'_, '_> for Operand {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        Self::expect(&object, None)
    }
}

/// The operands of one function. Other libraries' arrays go to the device of the first of ours.
pub fn operands<const N: usize>(objects: [&Bound<'_, PyAny>; N]) -> PyResult<[Operand; N]> {
    let device = objects.iter().find_map(|object| Some(object.cast::<PyArray>().ok()?.get().0.device()));
    let mut all = std::array::from_fn(|_| Operand::Truth(false));
    for (operand, object) in all.iter_mut().zip(objects) {
        *operand = Operand::expect(object, device)?;
    }
    Ok(all)
}
