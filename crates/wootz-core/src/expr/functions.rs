//! The functions of an expression.

use super::{Expr, Node};
use crate::DType;
use crate::task::map::{Binary, Compare, Unary};

macro_rules! unary_functions {
    ($($(#[$doc:meta])* $name:ident $unary:ident,)*) => {$(
        $(#[$doc])*
        pub fn $name(self) -> Self {
            Self::new(Node::Unary(Unary::$unary, self))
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
        /// The sine, of radians.
        sin Sin,
        /// The cosine, of radians.
        cos Cos,
        /// The hyperbolic tangent.
        tanh Tanh,
        /// The error function.
        erf Erf,
    }

    /// The logistic function, 1 / (1 + e⁻ˣ).
    pub fn sigmoid(self) -> Self {
        1.0 / ((self * -1.0).exp() + 1.0)
    }

    pub(super) fn binary(self, binary: Binary, other: impl Into<Self>) -> Self {
        Self::new(Node::Binary(binary, [self, other.into()]))
    }

    /// This to the power `exponent`, in floating point.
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
        Self::new(Node::Compare(Compare::Equal, [self, other.into()]))
    }

    /// Whether `self != other`.
    pub fn ne(self, other: impl Into<Self>) -> Self {
        Self::new(Node::Compare(Compare::NotEqual, [self, other.into()]))
    }

    /// Whether `self < other`.
    pub fn lt(self, other: impl Into<Self>) -> Self {
        Self::new(Node::Compare(Compare::Less, [self, other.into()]))
    }

    /// Whether `self <= other`.
    pub fn le(self, other: impl Into<Self>) -> Self {
        Self::new(Node::Compare(Compare::LessOrEqual, [self, other.into()]))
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
        Self::new(Node::Select([self, then.into(), otherwise.into()]))
    }

    /// Converts as Rust's `as` does: floats round, integers wrap, and a float saturates into an integer,
    /// with NaN giving 0.
    pub fn cast(self, dtype: DType) -> Self {
        Self::new(Node::Cast(dtype, self))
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
        Self::new(Node::Index(Some(axis)))
    }

    /// Each position's row-major index in the result, as an `i64`.
    pub fn flat_index() -> Self {
        Self::new(Node::Index(None))
    }

    /// A random `u64` for each position, with the same bits on every back end.
    ///
    /// It is Threefry-2x32-20 of the [flat index](Self::flat_index), keyed by `seed`. So a seed always gives the
    /// same numbers, and each use needs its own. The seed is any integer: a number, or an array, which a
    /// [recording](crate::Recording) can advance between replays.
    pub fn random_bits(seed: impl Into<Self>) -> Self {
        Self::new(Node::Random(seed.into()))
    }

    /// A random `f32` in `0.0..1.0`, from the top 24 of [`random_bits`](Self::random_bits). It too is the same
    /// on every back end.
    ///
    /// ```
    /// # use wootz::{Array, DType, Expr, Result};
    /// # fn main() -> Result<()> {
    /// # let device = wootz::cpu();
    /// let x = Array::full(&device, DType::F32, &[1000], 1)?;
    /// x.assign(&x * Expr::uniform(7).ge(0.5) * 2)?; // dropout
    /// assert!((900.0..1100.0).contains(&x.to_vec::<f32>()?.iter().sum::<f32>()));
    /// # Ok(()) }
    /// ```
    pub fn uniform(seed: impl Into<Self>) -> Self {
        Self::random_bits(seed).fraction(40)
    }

    /// A standard normal `f32`, by Box and Muller's method. Back ends agree on it within rounding.
    pub fn normal(seed: impl Into<Self>) -> Self {
        let bits = Self::random_bits(seed);
        let radius = ((1.0f32 - bits.clone().fraction(40)).ln() * -2.0).sqrt();
        radius * (bits.fraction(8) * std::f32::consts::TAU).cos()
    }

    /// The 24 bits of a `u64` from bit `lowest` up, as a fraction. Every step is exact.
    fn fraction(self, lowest: u32) -> Self {
        ((self >> lowest).cast(DType::U32) & 0xff_ffff).cast(DType::F32) * 0.5f32.powi(24)
    }
}
