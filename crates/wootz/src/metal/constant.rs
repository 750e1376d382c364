//! The values of function constants.

use std::str::FromStr;

use wootz_core::raw;
use wootz_file::excerpt;

use super::element::components;
use crate::{DType, Error, ErrorKind, Result, Scalar, bf16, f16};

/// A value for a function constant: a `bool`, a number, or for a vector an array of those.
/// As text, it is `true`, `false` or a number, with commas between the components.
#[derive(Clone, Debug, PartialEq)]
pub struct ConstantValue(Vec<Scalar>);

impl ConstantValue {
    /// The bytes that the constant's variable holds for this value.
    pub(super) fn encode(&self, constant: &wootz_air::Constant) -> Result<Vec<u8>> {
        let type_name = &constant.type_name;
        let unknown = || format!("{constant} has the unknown type `{}`", excerpt(type_name));
        let (dtype, count) =
            components(type_name).ok_or_else(|| Error::new(ErrorKind::Unsupported, unknown()))?;
        let bits = |&value| match dtype {
            DType::Bool => raw::scalar_bits(value, &constant.name, DType::U8).ok().filter(|&bits| bits < 2),
            _ => raw::scalar_bits(value, &constant.name, dtype).ok(),
        };
        match self.0.iter().map(bits).collect::<Option<Vec<_>>>() {
            Some(all) if all.len() == count => Ok(all
                .into_iter()
                .flat_map(|bits| bits.to_le_bytes().into_iter().take(dtype.size()))
                .collect()),
            _ => {
                let given: Vec<_> = self.0.iter().map(Scalar::to_string).collect();
                let message =
                    format!("{constant} has the type {type_name}, which cannot hold {}", given.join(","));
                Err(Error::new(ErrorKind::InvalidArgument, message))
            }
        }
    }
}

macro_rules! from_numbers {
    ($($number:ty),*) => {$(
        impl From<$number> for ConstantValue {
            fn from(number: $number) -> Self {
                Self(vec![number.into()])
            }
        }
    )*};
}

from_numbers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize, f16, bf16, f32, f64, Scalar);

impl From<bool> for ConstantValue {
    fn from(flag: bool) -> Self {
        u8::from(flag).into()
    }
}

impl<T: Into<Self>, const N: usize> From<[T; N]> for ConstantValue {
    fn from(components: [T; N]) -> Self {
        Self(components.into_iter().flat_map(|component| component.into().0).collect())
    }
}

impl FromStr for ConstantValue {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let component = |text: &str| {
            text.trim().parse().map_or_else(|_| text.parse(), |flag: bool| Ok(u8::from(flag).into()))
        };
        text.split(',').map(component).collect::<Result<_>>().map(Self)
    }
}
