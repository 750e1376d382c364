//! Arrays in `.npy`, `.npz` and safetensors files.
//!
//! Loading recognises a file by its contents, whatever its name, and always gives packed, row-major arrays. It takes
//! `.npy` versions 1 to 3 in either byte order and either memory order, `.npz` plain or compressed, safetensors, and
//! the index of a model in shards (`model.safetensors.index.json`), which stands for the tensors that it lists.
//!
//! Saving picks the format by the extension, in either case. The file is replaced atomically: after an error it is
//! as it was. A link is followed, and a read-only file is refused. Only safetensors has `bf16`, and none has `c32`.
//!
//! ```
//! use wootz::{Array, io};
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("layer.safetensors");
//! let device = wootz::cpu();
//! let weight = Array::from_slice(&device, &[2, 2], &[1f32, 2., 3., 4.])?;
//! let bias = Array::from_slice(&device, &[2], &[5f32, 6.])?;
//! io::save_all(&path, [("weight", &weight), ("bias", &bias)])?;
//! assert_eq!(io::load_named(&device, &path, "bias")?.to_vec::<f32>()?, [5., 6.]);
//!
//! io::save_named(&path, "bias", &bias.slice(0, ..1)?)?; // the weight stays
//! let layer = io::load_all(&device, &path)?;
//! assert_eq!((layer["weight"].len(), layer["bias"].len()), (4, 1));
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
//!
//! # Limits
//! A file may hold 500,000 tensors. A safetensors header or an index may take 100 MB, of which one tensor's
//! description may take 4 KiB and give 32 axes, and a `.npy` header may take 64 KiB.

mod contents;
mod json;
mod load;
mod npy;
mod npz;
mod safetensors;
mod save;
mod shards;
mod source;
mod structure;

use std::fmt::Display;
use std::path::Path;

pub use self::load::{load, load_all, load_named};
pub use self::save::{save, save_all, save_named};
pub use self::structure::{load_into, load_part_into, save_from};
use crate::{Error, ErrorKind};

/// The name of an array that was not given one.
const UNNAMED: &str = "array";

/// The most in one file, which keeps its table to a few hundred megabytes of memory.
const MAX_TENSORS: usize = 500_000;

/// What errors call a file.
fn label(path: &Path) -> String {
    wootz_file::excerpt(&path.to_string_lossy()).into_owned()
}

fn error(kind: ErrorKind, label: &str, message: impl Display) -> Error {
    Error::new(kind, format!("{label}: {message}"))
}

fn misuse(path: &Path, message: impl Display) -> Error {
    error(ErrorKind::InvalidArgument, &label(path), message)
}
