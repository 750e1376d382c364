//! An array named on the command line: `FILE`, `FILE:NAME` or a JSON array.

use std::path::{Path, PathBuf};

use wootz::{Array, DType, Device, io};

use crate::failure::Result;
use crate::literal::Literal;
use crate::number::Number;

pub enum Input {
    File { path: PathBuf, tensor: Option<String> },
    Typed(Literal),
}

impl Input {
    /// A file that exists wins over any other reading of `argument`.
    pub fn parse(argument: impl AsRef<Path>) -> Result<Self> {
        let path = argument.as_ref();
        let whole = || Self::File { path: path.to_owned(), tensor: None };
        let Some(text) = path.to_str().filter(|_| !path.exists()) else { return Ok(whole()) };
        // Both paths and tensor names may have colons of their own.
        let splits = || text.match_indices(':').map(|(at, _)| (&text[..at], &text[at + 1..]));
        let named = (splits().rfind(|(file, _)| Path::new(file).is_file()))
            .or_else(|| splits().find(|(file, _)| file.to_ascii_lowercase().ends_with(".safetensors")));
        match named {
            Some((file, tensor)) => Ok(Self::File { path: file.into(), tensor: Some(tensor.into()) }),
            None if text.trim_start().starts_with('[') || text.parse::<Number>().is_ok() => {
                Literal::parse(text).map(Self::Typed)
            }
            None => Ok(whole()),
        }
    }

    pub fn literal(&self) -> Option<&Literal> {
        match self {
            Self::Typed(literal) => Some(literal),
            Self::File { .. } => None,
        }
    }

    /// Makes a packed array on `device`. `dtype` concerns only an array typed in place.
    pub fn load(&self, device: &Device, dtype: Option<DType>) -> Result<Array> {
        match self {
            Self::File { path, tensor: None } => Ok(io::load(device, path)?),
            Self::File { path, tensor: Some(name) } => Ok(io::load_named(device, path, name)?),
            Self::Typed(literal) => {
                literal.to_array(device, dtype.unwrap_or_else(|| Literal::natural_type([literal])))
            }
        }
    }
}
