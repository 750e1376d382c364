//! Arrays as text.

use std::fmt;

use crate::{Array, DType, bf16, f16};

/// An array with more elements than this is abridged.
const MOST_ELEMENTS: usize = 1000;
/// How many positions an abridged axis keeps at each end.
const EDGE: usize = 3;

/// Waits for the elements, and gives them in nested brackets. Past 1,000, only the ends of each axis are shown.
/// If they cannot be read, it gives the reason.
impl fmt::Display for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (dtype, shape) = (self.dtype(), self.shape());
        let bytes = match self.to_bytes() {
            Ok(bytes) => bytes,
            Err(error) => return write!(f, "<{dtype}{shape:?}: {error}>"),
        };
        // An empty array still has brackets for each position before its first empty axis.
        let positions: usize = shape.iter().take_while(|&&extent| extent > 0).product();
        let mut pieces = Vec::new();
        lay_out(shape, 0, 0, positions > MOST_ELEMENTS, &mut pieces);

        let cell = |index: usize| element(dtype, &bytes[index * dtype.size()..][..dtype.size()]);
        let widths =
            pieces.iter().map(|piece| if let Piece::Element(index) = piece { cell(*index).len() } else { 0 });
        let width = if shape.len() > 1 { widths.max().unwrap_or(0) } else { 0 };
        pieces.into_iter().try_for_each(|piece| match piece {
            Piece::Text(text) => f.write_str(&text),
            Piece::Element(index) => write!(f, "{:>width$}", cell(index)),
        })
    }
}

enum Piece {
    Text(String),
    Element(usize),
}

/// Lays out the part of the array that has the row-major number `index` among those at `depth`.
fn lay_out(shape: &[usize], depth: usize, index: usize, abridged: bool, pieces: &mut Vec<Piece>) {
    let Some(&extent) = shape.get(depth) else { return pieces.push(Piece::Element(index)) };
    let separator = match shape.len() - depth - 1 {
        0 => ", ".into(),
        below => format!(",{}{}", "\n".repeat(below.min(2)), " ".repeat(depth + 1)),
    };
    let shown: Vec<_> = if abridged && extent > 2 * EDGE {
        (0..EDGE).map(Some).chain([None]).chain((extent - EDGE..extent).map(Some)).collect()
    } else {
        (0..extent).map(Some).collect()
    };
    pieces.push(Piece::Text("[".into()));
    for position in shown {
        if position != Some(0) {
            pieces.push(Piece::Text(separator.clone()));
        }
        match position {
            Some(position) => lay_out(shape, depth + 1, index * extent + position, abridged, pieces),
            None => pieces.push(Piece::Text("...".into())),
        }
    }
    pieces.push(Piece::Text("]".into()));
}

/// The shortest text that reads back as this element.
fn element(dtype: DType, bytes: &[u8]) -> String {
    macro_rules! read {
        ($type:ty) => {
            <$type>::from_le_bytes(bytes.try_into().expect("one element"))
        };
    }
    match dtype {
        DType::Bool => (read!(u8) != 0).to_string(),
        DType::I8 => read!(i8).to_string(),
        DType::I16 => read!(i16).to_string(),
        DType::I32 => read!(i32).to_string(),
        DType::I64 => read!(i64).to_string(),
        DType::U8 => read!(u8).to_string(),
        DType::U16 => read!(u16).to_string(),
        DType::U32 => read!(u32).to_string(),
        DType::U64 => read!(u64).to_string(),
        DType::F16 => shortest(read!(f16).to_f64(), |value| f16::from_f64(value).to_f64()),
        DType::BF16 => shortest(read!(bf16).to_f64(), |value| bf16::from_f64(value).to_f64()),
        DType::F32 => format!("{:?}", read!(f32)),
        DType::F64 => format!("{:?}", read!(f64)),
        DType::C32 | DType::C64 => {
            let part = if dtype == DType::C32 { DType::F16 } else { DType::F32 };
            let (re, im) = bytes.split_at(part.size());
            let (re, im) = (element(part, re), element(part, im));
            format!("{re}{}{im}i", if im.starts_with('-') { "" } else { "+" })
        }
        _ => format!("{bytes:02x?}"),
    }
}

/// The fewest digits that `round` takes back to `value`. Whole numbers are given in full.
fn shortest(value: f64, round: impl Fn(f64) -> f64) -> String {
    let candidates = (0..5).filter_map(|digits| format!("{value:.digits$e}").parse().ok());
    let short = candidates
        .filter(|_| value.fract() != 0.0 || value.abs() >= 1e7)
        .find(|&short| round(short) == value);
    format!("{:?}", short.unwrap_or(value))
}
