//! Single numbers that operations take as options.

use std::cmp::Ordering;
use std::fmt;
use std::hash::{Hash, Hasher};
use std::str::FromStr;

use half::{bf16, f16};
use num_complex::Complex;

use crate::dtype::integer_range;
use crate::error::invalid;
use crate::{DType, Error, Result};

/// A number for an option such as `init` or `alpha`, made from any Rust number or parsed from text.
///
/// The operation converts it to an element type. Floating-point types round it. A value that the type cannot
/// hold is refused: a fraction or 300 for `i8`, 1e6 for `f16`, a complex number for a real type.
///
/// Two are equal if they are of the same sort and have the same bits.
#[derive(Clone, Copy, Debug)]
pub struct Scalar(Value);

#[derive(Clone, Copy, Debug)]
enum Value {
    Integer(i128),
    Float(Complex<f64>),
}

impl Scalar {
    /// Whether it was given as a float, even a whole one.
    pub(crate) fn is_float(self) -> bool {
        matches!(self.0, Value::Float(_))
    }

    pub(crate) fn whole(value: i128) -> Self {
        Self(Value::Integer(value))
    }

    /// Its value, if it was given as an integer.
    pub(crate) fn as_whole(self) -> Option<i128> {
        if let Value::Integer(value) = self.0 { Some(value) } else { None }
    }

    /// Its real part, rounded.
    pub(crate) fn real(self) -> f64 {
        self.complex().re
    }

    pub(crate) fn expect_real(self) -> Result<f64> {
        self.convert_argument("a number", DType::F64).map(|(_, value)| value.re)
    }

    /// The whole numbers on either side, as far as `i128` reaches. NaN has none.
    pub(crate) fn floor_and_ceil(self) -> Result<Option<(i128, i128)>> {
        let real = self.expect_real()?;
        let rounded = (!real.is_nan()).then(|| (real.floor() as i128, real.ceil() as i128));
        Ok(self.as_whole().map(|whole| (whole, whole)).or(rounded))
    }

    /// The exact order of two real numbers.
    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        let rounded = self.real().partial_cmp(&other.real())?;
        let exact = |number: Self| number.as_whole().unwrap_or(number.real() as i128);
        Some(rounded.then_with(|| exact(self).cmp(&exact(other))))
    }

    /// Converted as Rust's `as` does, to a real type or `Bool`.
    pub(crate) fn cast(self, dtype: DType) -> Result<Self> {
        let (real, (least, greatest)) = (self.expect_real()?, integer_range(dtype));
        Ok(match self.as_whole() {
            _ if dtype.is_float() => round(real, dtype).1.into(),
            _ if dtype == DType::Bool => Self::whole((real != 0.0).into()),
            Some(whole) => Self::whole(whole.wrapping_sub(least).rem_euclid(greatest - least + 1) + least),
            None => Self::whole((real as i128).clamp(least, greatest)),
        })
    }

    /// For a comparison with floats: the element that prints as this fraction, if there is one, or else this.
    pub(crate) fn as_element_of(self, dtype: DType) -> Result<Self> {
        let (real, rounded) = (self.expect_real()?, |value: f64| round(value, dtype).1);
        let element = rounded(real);
        if real.fract() == 0.0 || element == real || !element.is_normal() {
            return Ok(self);
        }
        let spelling = if dtype == DType::F32 {
            format!("{:e}", element as f32).parse().ok()
        } else {
            // The 16-bit types print as `f32` does, which is longer than they need.
            let mut spellings = (0..5).filter_map(|places| format!("{element:.places$e}").parse().ok());
            spellings.find(|&spelling| rounded(spelling) == element)
        };
        Ok(if spelling == Some(real) { element.into() } else { self })
    }

    /// Whether no plan depends on its value. Some treat 0, 1 and 2 apart, and what `f32` cannot hold may become 0.
    pub(crate) fn is_ordinary(self) -> bool {
        let Complex { re, im } = self.complex();
        im.to_bits() == 0 && (re as f32).is_normal() && re != 1.0 && re != 2.0
    }

    fn key(self) -> (bool, u64, u64) {
        match self.0 {
            Value::Integer(value) => (false, (value >> 64) as u64, value as u64),
            Value::Float(value) => (true, value.re.to_bits(), value.im.to_bits()),
        }
    }

    fn complex(self) -> Complex<f64> {
        match self.0 {
            Value::Integer(value) => (value as f64).into(),
            Value::Float(value) => value,
        }
    }

    fn integer_in(self, dtype: DType) -> Option<i128> {
        let value = match self.0 {
            Value::Integer(value) => value,
            Value::Float(value) if value.im == 0.0 && value.re.fract() == 0.0 => value.re as i128,
            Value::Float(_) => return None,
        };
        let (least, greatest) = integer_range(dtype);
        (least..=greatest).contains(&value).then_some(value)
    }

    /// The bits of the nearest `dtype`, and the value that they stand for.
    fn convert(self, dtype: DType) -> Option<(u64, Complex<f64>)> {
        if dtype.is_integer() || dtype == DType::Bool {
            let value = self.integer_in(dtype)?;
            return Some((value as u64 & (u64::MAX >> (64 - 8 * dtype.size())), (value as f64).into()));
        }
        let Complex { re, im } = self.complex();
        let round = |part: f64| {
            Some(round(part, dtype)).filter(|(_, rounded)| rounded.is_finite() == part.is_finite())
        };
        let (re_bits, re) = round(re)?;
        if !dtype.is_complex() {
            return (im == 0.0).then_some((re_bits, re.into()));
        }
        let (im_bits, im) = round(im)?;
        Some((re_bits | im_bits << (4 * dtype.size()), Complex::new(re, im)))
    }

    fn convert_argument(self, name: &str, dtype: DType) -> Result<(u64, Complex<f64>)> {
        self.convert(dtype).ok_or_else(|| invalid!("`{name}` is {self}, which {dtype} cannot hold"))
    }

    /// The bits of this value as a `dtype`, for the argument `name`.
    pub(crate) fn to_bits(self, name: &str, dtype: DType) -> Result<u64> {
        Ok(self.convert_argument(name, dtype)?.0)
    }

    /// This value rounded to `dtype`, for the argument `name`.
    pub(crate) fn to_coefficient(self, name: &str, dtype: DType) -> Result<Complex<f64>> {
        Ok(self.convert_argument(name, dtype)?.1)
    }
}

/// Rounds to a floating-point type, or to one part of a complex type. Gives the bits and their value.
fn round(value: f64, dtype: DType) -> (u64, f64) {
    match dtype {
        DType::F16 | DType::C32 => (f16::from_f64(value).to_bits().into(), f16::from_f64(value).to_f64()),
        DType::BF16 => (bf16::from_f64(value).to_bits().into(), bf16::from_f64(value).to_f64()),
        DType::F32 | DType::C64 => ((value as f32).to_bits().into(), f64::from(value as f32)),
        _ => (value.to_bits(), value),
    }
}

impl PartialEq for Scalar {
    fn eq(&self, other: &Self) -> bool {
        self.key() == other.key()
    }
}

impl Eq for Scalar {}

impl Hash for Scalar {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.key().hash(state);
    }
}

macro_rules! scalars_from {
    ($($rust:ty),* => |$x:ident| $value:expr) => {$(
        impl From<$rust> for Scalar {
            fn from($x: $rust) -> Self {
                Self($value)
            }
        }
    )*};
}

scalars_from!(bool, i8, i16, i32, i64, u8, u16, u32, u64 => |x| Value::Integer(x.into()));
scalars_from!(isize, usize => |x| Value::Integer(x as i128));
scalars_from!(f16, bf16, f32 => |x| Value::Float(Complex::new(f64::from(x), 0.0)));
scalars_from!(f64 => |x| Value::Float(Complex::new(x, 0.0)));
scalars_from!(Complex<f16>, Complex<f32> => |x| Value::Float(Complex::new(x.re.into(), x.im.into())));
scalars_from!(Complex<f64> => |x| Value::Float(x));

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            Value::Integer(value) => value.fmt(f),
            Value::Float(value) if value.im == 0.0 => value.re.fmt(f),
            Value::Float(value) => value.fmt(f),
        }
    }
}

impl FromStr for Scalar {
    type Err = Error;

    /// Takes whole numbers exactly, and also `2.5`, `1e-3`, `-inf`, `nan` and `1+2i`.
    fn from_str(text: &str) -> Result<Self> {
        let text = text.trim();
        (text.parse().map(Value::Integer).ok())
            .or_else(|| text.parse().map(|re: f64| Value::Float(re.into())).ok())
            .or_else(|| text.parse().map(Value::Float).ok())
            .map(Self)
            .ok_or_else(|| invalid!("`{text}` is not a number"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn bits(value: impl Into<Scalar>, dtype: DType) -> Option<u64> {
        value.into().to_bits("x", dtype).ok()
    }

    #[test]
    fn integers_are_exact_or_refused() {
        assert_eq!(bits(-1, DType::I8), Some(0xff));
        assert_eq!(bits(3.0, DType::U16), Some(3));
        assert_eq!(bits(u64::MAX, DType::U64), Some(u64::MAX));
        assert_eq!(bits("9007199254740993".parse::<Scalar>().unwrap(), DType::I64), Some((1 << 53) + 1));
        for refused in [0.5, 300.0, f64::NAN, f64::INFINITY] {
            assert_eq!(bits(refused, DType::I8), None, "{refused}");
        }
        assert_eq!(bits(-1, DType::U64), None);
    }

    #[test]
    fn floats_round_but_do_not_overflow() {
        assert_eq!(bits(0.1, DType::F32), Some(0.1f32.to_bits().into()));
        assert_eq!(bits(f64::NEG_INFINITY, DType::F16), Some(0xfc00));
        assert_eq!(bits(1e6, DType::F16), None);
    }

    #[test]
    fn complex_values_need_a_complex_type() {
        let value: Scalar = "1+2i".parse().unwrap();
        assert_eq!(bits(value, DType::C32), Some(0x4000_3c00));
        assert_eq!(bits(value, DType::F32), None);
    }
}
