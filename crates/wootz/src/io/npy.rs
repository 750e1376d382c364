//! The header of a `.npy` file: a signature, a length and a Python dictionary with three keys.
//!
//! The dictionary is read without recursion, and with checked arithmetic, so no header can exhaust the stack.

use super::UNNAMED;
use super::source::{Entry, Source};
use crate::{Array, DType, Result};

const TYPES: [(&str, DType); 12] = [
    ("i1", DType::I8),
    ("i2", DType::I16),
    ("i4", DType::I32),
    ("i8", DType::I64),
    ("u1", DType::U8),
    ("u2", DType::U16),
    ("u4", DType::U32),
    ("u8", DType::U64),
    ("f2", DType::F16),
    ("f4", DType::F32),
    ("f8", DType::F64),
    ("c8", DType::C64),
];

pub(super) fn entry(source: &mut Source) -> Result<Entry> {
    let width = match source.read(6, 2, "version")?[..] {
        [1, 0] => 2,
        [2 | 3, 0] => 4,
        ref version => {
            return Err(source.invalid(format!(".npy version {}.{} is not known", version[0], version[1])));
        }
    };
    let length = source.read(8, width, "header length")?;
    let length = length.iter().rev().fold(0, |length, &byte| length << 8 | u64::from(byte));
    let text = source.read(8 + width, length, "header")?;
    parse(&String::from_utf8_lossy(&text), 8 + width + length).map_err(|reason| source.invalid(reason))
}

fn parse(text: &str, offset: u64) -> Result<Entry, String> {
    let mut text = Text(text);
    let (mut descr, mut column_major, mut shape) = (None, None, None);
    text.expect("{")?;
    while !text.eat("}") {
        let key = text.string()?;
        text.expect(":")?;
        match key {
            "descr" if text.eat("[") => {
                return Err("it holds a structured array; save each field alone".into());
            }
            "descr" => descr = Some(text.string()?),
            "fortran_order" => column_major = Some(text.boolean()?),
            "shape" => shape = Some(text.shape()?),
            _ => return Err(format!("its header has the unknown key `{key}`")),
        }
        text.eat(",");
    }
    let missing = |key| format!("its header lacks `{key}`");
    let descr = descr.ok_or_else(|| missing("descr"))?;
    Ok(Entry {
        name: UNNAMED.into(),
        dtype: Ok(dtype(descr)?),
        shape: shape.ok_or_else(|| missing("shape"))?,
        offset,
        big_endian: descr.starts_with('>'),
        column_major: column_major.ok_or_else(|| missing("fortran_order"))?,
    })
}

fn dtype(descr: &str) -> Result<DType, String> {
    let code = descr.strip_prefix(['<', '>', '|', '=']).unwrap_or(descr);
    if let Some(&(_, dtype)) = TYPES.iter().find(|(known, _)| *known == code) {
        return Ok(dtype);
    }
    let what = match code.as_bytes() {
        b"b1" | b"?" => return Ok(DType::U8),
        [b'O', ..] => "an object array (pickled Python objects); convert it to a numeric type",
        b"c16" => "complex128 numbers; convert them to complex64",
        b"V2" => "raw 2-byte elements, which is how NumPy saves bfloat16; use safetensors for that",
        [b'S' | b'U', ..] => "strings, not numbers",
        [b'M' | b'm', ..] => "dates or durations, not numbers",
        _ => "elements of a type that arrays cannot hold",
    };
    Err(format!("it holds {what} (dtype '{descr}')"))
}

/// What is left of the header.
struct Text<'a>(&'a str);

impl<'a> Text<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.0 = self.0.trim_start();
        self.0.strip_prefix(token).map(|rest| self.0 = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<(), String> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    fn expected(&self, what: &str) -> String {
        let found: String = self.0.trim_end().chars().take(24).collect();
        format!("its header is malformed: expected {what}, found {found:?}")
    }

    fn string(&mut self) -> Result<&'a str, String> {
        let quote = ["'", "\""].into_iter().find(|quote| self.eat(quote));
        let (string, rest) =
            quote.and_then(|quote| self.0.split_once(quote)).ok_or_else(|| self.expected("a string"))?;
        self.0 = rest;
        Ok(string)
    }

    fn boolean(&mut self) -> Result<bool, String> {
        if self.eat("True") { Ok(true) } else { self.expect("False").map(|()| false) }
    }

    fn shape(&mut self) -> Result<Vec<usize>, String> {
        let mut shape = Vec::new();
        self.expect("(")?;
        while !self.eat(")") {
            let rest = self.0.trim_start_matches(|c: char| c.is_ascii_digit());
            let digits = &self.0[..self.0.len() - rest.len()];
            shape.push(digits.parse().map_err(|_| self.expected("the length of an axis"))?);
            self.0 = rest;
            self.eat("L"); // Python 2's long integers
            if !self.eat(",") {
                self.expect(")")?;
                break;
            }
        }
        Ok(shape)
    }
}

/// A version 1 header, which has room for any shape of ours.
pub(super) fn header(array: &Array) -> Result<Vec<u8>, String> {
    let dtype = array.dtype();
    let Some((code, _)) = TYPES.iter().find(|(_, known)| *known == dtype) else {
        let advice = if dtype == DType::BF16 { "use .safetensors" } else { "use c64" };
        return Err(format!("a .npy file cannot hold {dtype}; {advice}"));
    };
    let order = if dtype.size() == 1 { '|' } else { '<' };
    let extents: Vec<_> = array.shape().iter().map(usize::to_string).collect();
    let shape = extents.join(", ") + if extents.len() == 1 { "," } else { "" };
    let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The data starts at a multiple of 64 bytes, after a newline.
    let length = (10 + text.len() + 1).next_multiple_of(64) - 10;
    let text = format!("{text:<0$}\n", length - 1);
    Ok([b"\x93NUMPY\x01\x00", &(length as u16).to_le_bytes()[..], text.as_bytes()].concat())
}
