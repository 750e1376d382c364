//! `.npy` files: a signature, a length, a Python dictionary with three keys, and the elements.
//!
//! The dictionary is read in one pass, without recursion, so no header can take long or exhaust the stack.

use std::io::{self, Read, Write};

use wootz_file::excerpt;

use super::source::{Encoding, Source};
use crate::{Array, DType, Device, Result};

const SIGNATURE: &[u8] = b"\x93NUMPY";
/// Only structured arrays need more than a few hundred.
const MAX_HEADER_BYTES: u64 = 64 << 10;

const TYPES: [(&str, DType); 13] = [
    ("b1", DType::Bool),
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

pub(super) fn load(source: &mut Source<impl Read>, device: &Device) -> Result<Array> {
    let width = match source.read(8, "signature")?.strip_prefix(SIGNATURE) {
        Some([1, 0]) => 2,
        Some([2 | 3, 0]) => 4,
        Some([major, minor]) => {
            return Err(source.invalid(format!(".npy version {major}.{minor} is not known")));
        }
        _ => return Err(source.invalid("it is not a .npy file")),
    };
    let length = source.read_number(width, "header length")?;
    if length > MAX_HEADER_BYTES {
        return Err(
            source.invalid(format!("its header takes {length} bytes; the most is {MAX_HEADER_BYTES}"))
        );
    }
    let text = source.read(length, "header")?;
    let encoding = parse(&String::from_utf8_lossy(&text)).map_err(|reason| source.invalid(reason))?;
    source.read_array("it", &encoding, device)
}

fn parse(text: &str) -> Result<Encoding, String> {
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
            _ => return Err(format!("its header has the unknown key `{}`", excerpt(key))),
        }
        text.eat(",");
    }
    let missing = |key| format!("its header lacks `{key}`");
    let descr = descr.ok_or_else(|| missing("descr"))?;
    Ok(Encoding {
        dtype: dtype(descr)?,
        shape: shape.ok_or_else(|| missing("shape"))?,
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
        b"?" => return Ok(DType::Bool),
        [b'O', ..] => "an object array (pickled Python objects); convert it to a numeric type",
        b"c16" => "complex128 numbers; convert them to complex64",
        b"V2" => "raw 2-byte elements, which is how NumPy saves bfloat16; use safetensors for that",
        [b'S' | b'U', ..] => "strings, not numbers",
        [b'M' | b'm', ..] => "dates or durations, not numbers",
        _ => "elements of a type that arrays cannot hold",
    };
    Err(format!("it holds {what} (dtype '{}')", excerpt(descr)))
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

/// A file that is ready to be written, with a version 1 header, which has room for any shape of ours.
pub(super) struct Draft<'a> {
    header: Vec<u8>,
    array: &'a Array,
}

impl<'a> Draft<'a> {
    pub fn new(array: &'a Array) -> Result<Self, String> {
        let dtype = array.dtype();
        let Some((code, _)) = TYPES.iter().find(|(_, known)| *known == dtype) else {
            let advice = if dtype == DType::BF16 { "use .safetensors" } else { "use c64" };
            return Err(format!("NumPy's files cannot hold {dtype}; {advice}"));
        };
        let order = if dtype.size() == 1 { '|' } else { '<' };
        let extents: Vec<_> = array.shape().iter().map(usize::to_string).collect();
        let shape = extents.join(", ") + if extents.len() == 1 { "," } else { "" };
        let text = format!("{{'descr': '{order}{code}', 'fortran_order': False, 'shape': ({shape}), }}");
        // The data starts at a multiple of 64 bytes, after a newline.
        let length = (10 + text.len() + 1).next_multiple_of(64) - 10;
        let text = format!("{text:<0$}\n", length - 1);
        Ok(Self {
            header: [SIGNATURE, &[1, 0], &(length as u16).to_le_bytes(), text.as_bytes()].concat(),
            array,
        })
    }

    pub fn write(self, mut file: impl Write) -> io::Result<()> {
        let elements = self.array.to_bytes().map_err(io::Error::other)?;
        file.write_all(&self.header)?;
        file.write_all(&elements)
    }
}
