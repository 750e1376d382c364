//! A number as the user typed it, before it has an element type.

use std::fmt;
use std::str::FromStr;

use wootz::Complex;
use wootz_file::excerpt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Bool(bool),
    /// Written without a point or an exponent. Kept apart because 64-bit integers do not survive `f64`.
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
}

impl Number {
    pub fn parts(self) -> (f64, f64) {
        match self {
            Self::Bool(value) => (value.into(), 0.0),
            Self::Integer(value) => (value as f64, 0.0),
            Self::Real(value) => (value, 0.0),
            Self::Complex(re, im) => (re, im),
        }
    }

    pub fn real(self) -> Option<f64> {
        let (re, im) = self.parts();
        (im == 0.0).then_some(re)
    }

    pub fn whole(self) -> Option<i128> {
        match self {
            Self::Integer(value) => Some(value),
            _ => self.real().filter(|value| value.fract() == 0.0).map(|value| value as i128),
        }
    }
}

impl FromStr for Number {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let lower = text.to_ascii_lowercase();
        let number = (lower.parse().map(Self::Bool).ok())
            .or_else(|| text.parse().map(Self::Integer).ok())
            .or_else(|| text.parse().map(Self::Real).ok())
            .or_else(|| text.parse().map(|Complex { re, im }| Self::Complex(re, im)).ok());
        let is_infinite = |(re, im): (f64, f64)| re.is_infinite() || im.is_infinite();
        match number {
            Some(number) if is_infinite(number.parts()) && !lower.contains("inf") => {
                Err(format!("`{}` is too large for any type", excerpt(text)))
            }
            Some(number) => Ok(number),
            None if text.is_empty() => Err("a number is missing".into()),
            None => Err(format!("`{}` is not a number", excerpt(text))),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Bool(value) => write!(f, "{value}"),
            Self::Integer(value) => write!(f, "{value}"),
            Self::Real(value) => write!(f, "{value:?}"),
            Self::Complex(re, im) => write!(f, "{}", Complex::new(re, im)),
        }
    }
}
