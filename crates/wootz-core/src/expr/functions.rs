//! The functions of an expression.

use std::f64::consts::LN_2;

use super::{Expr, Form};
use crate::DType;
use crate::task::map::{Binary, Compare, Unary};

/// Past this, x² + 1 rounds to x² in every type.
const FAR: f64 = 1e9;

macro_rules! unary_functions {
    ($($(#[$doc:meta])* $name:ident $unary:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(self) -> Self {
            Self::new(Form::Unary(Unary::$unary), [self])
        }
    )*};
}

impl Expr {
    unary_functions! {
        /// The absolute value.
        abs Abs,
        /// The nearest whole number that is not greater.
        floor Floor,
        /// The nearest whole number that is not less.
        ceil Ceil,
        /// The nearest whole number, with ties going to the even one.
        round Round,
        /// The square root.
        sqrt Sqrt,
        /// eˣ.
        exp Exp,
        /// eˣ − 1, accurate near 0.
        exp_m1 Expm1,
        /// The natural logarithm.
        ln Log,
        /// ln(1 + x), accurate near 0.
        ln_1p Log1p,
        /// The logarithm to base 2.
        log2 Log2,
        /// The logarithm to base 10.
        log10 Log10,
        /// The sine, of radians.
        sin Sin,
        /// The cosine, of radians.
        cos Cos,
        /// The hyperbolic tangent.
        tanh Tanh,
        /// The error function.
        erf Erf,
        /// The logistic function, 1 / (1 + e⁻ˣ).
        sigmoid Sigmoid,
        /// GELU in its `tanh` form, as GPT-2 has it.
        gelu_tanh Gelu,
    }

    /// 1 / √x.
    pub fn rsqrt(self) -> Self {
        1.0 / self.sqrt()
    }

    /// 2ˣ.
    pub fn exp2(self) -> Self {
        Self::from(2.0).pow(self)
    }

    /// The nearest whole number that is no further from 0.
    pub fn trunc(self) -> Self {
        self.clone().lt(0).select(self.clone().ceil(), self.floor())
    }

    /// −1, 0 or 1, in its own type. NaN stays.
    pub fn sign(self) -> Self {
        let sign = self.clone().gt(0) - self.clone().lt(0);
        let dtype = self.ty().map_or(DType::I64, |ty| ty.class.dtype());
        // Rounding ends the gradient's path.
        self.clone().is_nan().select(self.round(), sign.cast(dtype))
    }

    /// The tangent, of radians.
    pub fn tan(self) -> Self {
        self.clone().sin() / self.cos()
    }

    /// The inverse sine.
    pub fn asin(self) -> Self {
        self.clone().atan2(self.other_side())
    }

    /// The inverse cosine.
    pub fn acos(self) -> Self {
        self.clone().other_side().atan2(self)
    }

    /// √(1 − x²), accurate near ±1.
    fn other_side(self) -> Self {
        ((1.0 - &self) * (self + 1.0)).sqrt()
    }

    /// The inverse tangent.
    pub fn atan(self) -> Self {
        self.atan2(1.0)
    }

    /// The angle of the point (`x`, this), from −π to π.
    pub fn atan2(self, x: impl Into<Self>) -> Self {
        self.binary(Binary::Atan2, x)
    }

    /// The hyperbolic sine.
    pub fn sinh(self) -> Self {
        // Halving the argument keeps eˣ from overflowing before the result does.
        let half = self * 0.5;
        ((half.clone().exp_m1() - (-&half).exp_m1()) * 0.5) * (half.clone().exp() + (-half).exp())
    }

    /// The hyperbolic cosine.
    pub fn cosh(self) -> Self {
        let (up, down) = ((&self * 0.5).exp(), (self * -0.5).exp());
        &up * 0.5 * &up + &down * 0.5 * &down
    }

    /// The inverse hyperbolic sine.
    pub fn asinh(self) -> Self {
        self.odd(|x| {
            let near = (&x + &x * &x / ((&x * &x + 1.0).sqrt() + 1.0)).ln_1p();
            x.clone().gt(FAR).select(x.ln() + LN_2, near)
        })
    }

    /// The inverse hyperbolic cosine.
    pub fn acosh(self) -> Self {
        let beyond = &self - 1.0;
        let near = (&beyond + beyond.clone().sqrt() * (&self + 1.0).sqrt()).ln_1p();
        self.clone().gt(FAR).select(self.ln() + LN_2, near)
    }

    /// The inverse hyperbolic tangent.
    pub fn atanh(self) -> Self {
        ((&self * 1.0).ln_1p() - (self * -1.0).ln_1p()) * 0.5
    }

    /// An odd function, from its values for x ≥ 0.
    fn odd(self, positive: impl FnOnce(Self) -> Self) -> Self {
        let sign = self.clone().lt(0).select(-1.0, 1.0);
        positive(self * &sign) * sign
    }

    pub(super) fn binary(self, binary: Binary, other: impl Into<Self>) -> Self {
        Self::new(Form::Binary(binary), [self, other.into()])
    }

    /// The product, but 0 where this is 0, even if `other` is infinite or NaN.
    pub(crate) fn mul_no_nan(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::MulNoNan, other)
    }

    /// This to the power `exponent`. Integers give an integer, unless the exponent is a negative plain number.
    pub fn pow(self, exponent: impl Into<Self>) -> Self {
        self.binary(Binary::Pow, exponent)
    }

    /// The lesser. NaN propagates.
    pub fn min(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Min, other)
    }

    /// The greater. NaN propagates.
    pub fn max(self, other: impl Into<Self>) -> Self {
        self.binary(Binary::Max, other)
    }

    /// This, brought within `low..=high`.
    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.max(low).min(high)
    }

    /// Whether `self == other`.
    pub fn eq(self, other: impl Into<Self>) -> Self {
        Self::new(Form::Compare(Compare::Equal), [self, other.into()])
    }

    /// Whether `self != other`.
    pub fn ne(self, other: impl Into<Self>) -> Self {
        Self::new(Form::Compare(Compare::NotEqual), [self, other.into()])
    }

    /// Whether `self < other`.
    pub fn lt(self, other: impl Into<Self>) -> Self {
        Self::new(Form::Compare(Compare::Less), [self, other.into()])
    }

    /// Whether `self <= other`.
    pub fn le(self, other: impl Into<Self>) -> Self {
        Self::new(Form::Compare(Compare::LessOrEqual), [self, other.into()])
    }

    /// Whether `self > other`.
    pub fn gt(self, other: impl Into<Self>) -> Self {
        other.into().lt(self)
    }

    /// Whether `self >= other`.
    pub fn ge(self, other: impl Into<Self>) -> Self {
        other.into().le(self)
    }

    /// Whether this is NaN.
    pub fn is_nan(self) -> Self {
        self.clone().ne(self)
    }

    /// Whether this is +∞ or −∞.
    pub fn is_infinite(self) -> Self {
        self.abs().eq(f64::INFINITY)
    }

    /// Whether this is neither infinite nor NaN.
    pub fn is_finite(self) -> Self {
        self.abs().lt(f64::INFINITY)
    }

    /// `then` where this is true or not zero, and `otherwise` elsewhere.
    ///
    /// ```
    /// # use wootz::{Array, Operation, Result};
    /// # fn main() -> Result<()> {
    /// # let device = wootz::cpu();
    /// let x = Array::from_slice(&device, &[3], &[-8f32, 0.0, 2.0])?;
    /// let leaky = x.expr().gt(0).select(&x, &x / 8).run()?;
    /// assert_eq!(leaky.to_vec::<f32>()?, [-1.0, 0.0, 2.0]);
    /// # Ok(()) }
    /// ```
    pub fn select(self, then: impl Into<Self>, otherwise: impl Into<Self>) -> Self {
        Self::new(Form::Select, [self, then.into(), otherwise.into()])
    }

    /// Converts as Rust's `as` does: floats round, integers wrap, and a float saturates into an integer,
    /// with NaN giving 0.
    pub fn cast(self, dtype: DType) -> Self {
        Self::new(Form::Cast(dtype), [self])
    }

    /// Each position's index along an axis of the result, as an `i64`.
    ///
    /// ```
    /// # use wootz::{Array, DType, Expr, Result};
    /// # fn main() -> Result<()> {
    /// # let device = wootz::cpu();
    /// let labels = Array::from_slice(&device, &[2, 1], &[2, 0])?;
    /// let one_hot = Array::zeros(&device, DType::F32, &[2, 3])?;
    /// one_hot.assign(Expr::index(1).eq(&labels))?;
    /// assert_eq!(one_hot.to_vec::<f32>()?, [0.0, 0.0, 1.0, 1.0, 0.0, 0.0]);
    /// # Ok(()) }
    /// ```
    pub fn index(axis: isize) -> Self {
        Self::new(Form::Index(Some(axis)), [])
    }

    /// Each position's row-major index in the result, as an `i64`.
    pub fn flat_index() -> Self {
        Self::new(Form::Index(None), [])
    }
}
