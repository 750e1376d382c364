//! A number as the user typed it, before it has an element type.

use std::fmt;
use std::str::FromStr;

use wootz::Complex;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    /// Written without a point or an exponent. Kept apart because 64-bit integers do not survive `f64`.
    Integer(i128),
    Real(f64),
    Complex(f64, f64),
}

impl Number {
    pub fn parts(self) -> (f64, f64) {
        match self {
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
        if let Ok(value) = text.parse() {
            return Ok(Self::Integer(value));
        }
        if let Ok(value) = text.parse() {
            return Ok(Self::Real(value));
        }
        match text.parse::<Complex<f64>>() {
            Ok(value) => Ok(Self::Complex(value.re, value.im)),
            Err(_) if text.is_empty() => Err("a number is missing".into()),
            Err(_) => Err(format!("`{text}` is not a number")),
        }
    }
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer(value) => write!(f, "{value}"),
            Self::Real(value) => write!(f, "{value:?}"),
            Self::Complex(re, im) => write!(f, "{}", Complex::new(re, im)),
        }
    }
}
