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
        let (path, tensor) = file_and_tensor(argument.as_ref());
        let is_typed = |text: &str| text.trim_start().starts_with('[') || text.parse::<Number>().is_ok();
        match path.to_str() {
            Some(text) if tensor.is_none() && !path.exists() && is_typed(text) => {
                Literal::parse(text).map(Self::Typed)
            }
            _ => Ok(Self::File { path, tensor }),
        }
    }

    pub fn literal(&self) -> Option<&Literal> {
        match self {
            Self::Typed(literal) => Some(literal),
            Self::File { .. } => None,
        }
    }

    /// Makes a packed array on `device`. `dtype` concerns only an array typed in place. Without one, whole numbers
    /// are `i32`, which is a kernel's `int`.
    pub fn load(&self, device: &Device, dtype: Option<DType>) -> Result<Array> {
        match self {
            Self::File { path, tensor: None } => Ok(io::load(device, path)?),
            Self::File { path, tensor: Some(name) } => Ok(io::load_named(device, path, name)?),
            Self::Typed(literal) => {
                let natural = Literal::natural_type([literal]);
                literal.to_array(
                    device,
                    dtype.unwrap_or(if natural == DType::I64 { DType::I32 } else { natural }),
                )
            }
        }
    }
}

/// Splits `FILE:NAME`, where both may have colons of their own. `FILE` is known by existing, or else by its extension.
pub fn file_and_tensor(argument: &Path) -> (PathBuf, Option<String>) {
    const EXTENSIONS: [&str; 4] = [".safetensors", ".npz", ".npy", ".json"];
    let text = argument.to_str().filter(|_| !argument.exists()).unwrap_or_default();
    let splits = || text.match_indices(':').map(|(at, _)| (&text[..at], &text[at + 1..]));
    let has_extension =
        |file: &str| EXTENSIONS.iter().any(|known| file.to_ascii_lowercase().ends_with(known));
    (splits().rfind(|(file, _)| Path::new(file).metadata().is_ok_and(|file| !file.is_dir())))
        .or_else(|| splits().find(|(file, _)| has_extension(file)))
        .map_or((argument.into(), None), |(file, tensor)| (file.into(), Some(tensor.into())))
}
