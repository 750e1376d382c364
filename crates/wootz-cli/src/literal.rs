//! Arrays typed on the command line: JSON, with `nan` and `inf` in any usual spelling and complex numbers as `1+2i`.

use wootz::{Array, DType, Device, MAX_RANK, bf16, f16};
use wootz_file::excerpt;

use crate::failure::{Failure, Result};
use crate::number::Number;

pub struct Literal {
    shape: Vec<usize>,
    values: Vec<Number>,
}

impl Literal {
    pub fn parse(text: &str) -> Result<Self> {
        let mut rest = text;
        let mut values = Vec::new();
        let shape = value(&mut rest, 0, &mut values).and_then(|shape| match rest.trim() {
            "" => Ok(shape),
            extra => Err(format!("`{}` follows its end", excerpt(extra))),
        });
        let shape =
            shape.map_err(|reason| Failure::bad_input(format!("the array `{}`: {reason}", excerpt(text))))?;
        Ok(Self { shape, values })
    }

    /// The one type for all of `literals` when the user names none.
    pub fn natural_type<'a>(literals: impl IntoIterator<Item = &'a Self>) -> DType {
        let values = literals.into_iter().flat_map(|literal| &literal.values);
        let types = values.map(|value| match value {
            Number::Bool(_) => (0, DType::Bool),
            Number::Integer(_) => (1, DType::I64),
            Number::Real(_) => (2, DType::F32),
            Number::Complex(..) => (3, DType::C64),
        });
        types.max_by_key(|(generality, _)| *generality).map_or(DType::I64, |(_, dtype)| dtype)
    }

    /// The type for whole numbers where floats are needed: `f32`, unless that could round a sum of their products.
    pub fn exact_float_type<'a>(literals: impl IntoIterator<Item = &'a Self>) -> DType {
        let magnitude =
            |literal: &Self| literal.values.iter().map(|value| value.parts().0.abs()).sum::<f64>();
        let bound: f64 = literals.into_iter().map(|literal| magnitude(literal) + 1.0).product();
        if bound <= f64::from(1 << f32::MANTISSA_DIGITS) { DType::F32 } else { DType::F64 }
    }

    pub fn to_array(&self, device: &Device, dtype: DType) -> Result<Array> {
        let mut bytes = Vec::with_capacity(self.values.len() * dtype.size());
        for &value in &self.values {
            encode(value, dtype, &mut bytes).ok_or_else(|| {
                Failure::bad_input(format!("{dtype} cannot hold {value}; choose another type with --dtype"))
            })?;
        }
        Ok(Array::from_bytes(device, dtype, &self.shape, &bytes)?)
    }
}

/// Parses a number or a list from the start of `text`, and gives its shape.
fn value(text: &mut &str, depth: usize, values: &mut Vec<Number>) -> std::result::Result<Vec<usize>, String> {
    if !eat(text, '[') {
        let (word, rest) = text.split_at(text.find([',', ']', '[']).unwrap_or(text.len()));
        values.push(word.trim().parse()?);
        *text = rest;
        return Ok(Vec::new());
    }
    if depth == MAX_RANK {
        return Err(format!("it has more than {MAX_RANK} axes"));
    }
    if eat(text, ']') {
        return Ok(vec![0]);
    }
    let inner = value(text, depth + 1, values)?;
    let mut count = 1;
    while eat(text, ',') {
        let next = value(text, depth + 1, values)?;
        if next != inner {
            return Err(format!("it is ragged: an item of shape {next:?} follows one of shape {inner:?}"));
        }
        count += 1;
    }
    if !eat(text, ']') {
        return Err("a `,` or `]` is missing".into());
    }
    Ok([vec![count], inner].concat())
}

fn eat(text: &mut &str, token: char) -> bool {
    text.trim_start().strip_prefix(token).map(|rest| *text = rest).is_some()
}

/// Appends `value` as one element. Floats are rounded; `None` if the type cannot hold the value at all.
pub fn encode(value: Number, dtype: DType, bytes: &mut Vec<u8>) -> Option<()> {
    macro_rules! integer {
        ($type:ty) => {
            bytes.extend(<$type>::try_from(value.whole()?).ok()?.to_le_bytes())
        };
    }
    macro_rules! float {
        ($round:expr) => {{
            let exact = value.real()?;
            let rounded = $round(exact);
            (rounded.is_finite() == exact.is_finite()).then(|| bytes.extend(rounded.to_le_bytes()))?
        }};
    }
    match dtype {
        DType::Bool => bytes.push(value.whole().filter(|value| matches!(value, 0 | 1))? as u8),
        DType::I8 => integer!(i8),
        DType::I16 => integer!(i16),
        DType::I32 => integer!(i32),
        DType::I64 => integer!(i64),
        DType::U8 => integer!(u8),
        DType::U16 => integer!(u16),
        DType::U32 => integer!(u32),
        DType::U64 => integer!(u64),
        DType::F16 => float!(f16::from_f64),
        DType::BF16 => float!(bf16::from_f64),
        DType::F32 => float!(|exact| exact as f32),
        DType::F64 => float!(std::convert::identity::<f64>),
        DType::C32 | DType::C64 => {
            let part = if dtype == DType::C32 { DType::F16 } else { DType::F32 };
            let (re, im) = value.parts();
            encode(Number::Real(re), part, bytes)?;
            encode(Number::Real(im), part, bytes)?;
        }
        _ => return None,
    }
    Some(())
}
