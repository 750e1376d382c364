//! Arrays in `.npy` and safetensors files.
//!
//! Loading recognises a file by its contents, whatever its name. It takes `.npy` versions 1 to 3 in either
//! byte order and either memory order, and always gives a packed, row-major array. Booleans load as `u8`.
//!
//! Saving picks the format by the extension, in either case. The file is replaced atomically: after an error
//! it is as it was. `.npy` has no `bf16`, and neither format has `c32`.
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
//!
//! assert_eq!(io::load_named(&device, &path, "bias")?.to_vec::<f32>()?, [5., 6.]);
//! assert_eq!(io::load_all(&device, &path)?["weight"].shape(), [2, 2]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod npy;
mod replace;
mod source;
mod tensors;

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use self::source::{Entry, Source};
use crate::{Array, Device, Error, ErrorKind, Result};

/// Loads the array in a `.npy` file, or the only tensor in a safetensors file.
///
/// # Errors
/// [`ErrorKind::Io`] if the file cannot be read, [`ErrorKind::BadFile`] if it is damaged or its elements are
/// not numbers of a known type, and [`ErrorKind::InvalidArgument`] if it does not hold exactly one array.
pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Array> {
    let mut source = Source::open(path.as_ref())?;
    match &entries(&mut source)?[..] {
        [entry] => source.load(entry, device),
        [] => Err(misuse(path.as_ref(), "it holds no tensors")),
        several => {
            let message = format!("it holds {} tensors, so name one of {}", several.len(), names(several));
            Err(misuse(path.as_ref(), message))
        }
    }
}

/// Loads one tensor of a safetensors file, without reading the others.
///
/// # Errors
/// As [`load`], with [`ErrorKind::InvalidArgument`] if no tensor has that name.
pub fn load_named(device: &Device, path: impl AsRef<Path>, name: &str) -> Result<Array> {
    let mut source = Source::open(path.as_ref())?;
    let entries = entries(&mut source)?;
    match entries.iter().find(|entry| entry.name == name) {
        Some(entry) => source.load(entry, device),
        None => {
            Err(misuse(path.as_ref(), format!("it has no tensor `{name}`; it holds {}", names(&entries))))
        }
    }
}

/// Loads every tensor of a safetensors file. The array of a `.npy` file gets the name `array`.
///
/// # Errors
/// [`ErrorKind::Io`] and [`ErrorKind::BadFile`], as for [`load`].
pub fn load_all(device: &Device, path: impl AsRef<Path>) -> Result<BTreeMap<String, Array>> {
    let mut source = Source::open(path.as_ref())?;
    let entries = entries(&mut source)?;
    entries.iter().map(|entry| Ok((entry.name.clone(), source.load(entry, device)?))).collect()
}

/// Waits for `array` and saves it. In a safetensors file it gets the name `array`.
///
/// # Errors
/// [`ErrorKind::InvalidArgument`] if the extension is not `.npy` or `.safetensors` or that format lacks the
/// element type, [`ErrorKind::Io`] if the file cannot be written, and any failure of the work that made the array.
pub fn save(path: impl AsRef<Path>, array: &Array) -> Result<()> {
    let path = path.as_ref();
    match Format::of(path)? {
        Format::Npy => write(path, npy::header(array), [array]),
        Format::Safetensors => save_all(path, [(UNNAMED, array)]),
    }
}

/// Waits for several arrays and saves them under their names in one safetensors file.
///
/// # Errors
/// As [`save`], with [`ErrorKind::InvalidArgument`] for a `.npy` path or a name that comes twice.
pub fn save_all<'a>(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, &'a Array)>,
) -> Result<()> {
    let path = path.as_ref();
    if let Format::Npy = Format::of(path)? {
        return Err(misuse(path, "a .npy file holds one unnamed array; use .safetensors"));
    }
    let mut arrays: Vec<_> =
        arrays.into_iter().map(|(name, array)| (name.as_ref().to_owned(), array)).collect();
    let header = tensors::header(&mut arrays);
    write(path, header, arrays.iter().map(|(_, array)| *array))
}

/// The name of an array that was not given one.
const UNNAMED: &str = "array";

enum Format {
    Npy,
    Safetensors,
}

impl Format {
    fn of(path: &Path) -> Result<Self> {
        match path.extension() {
            Some(extension) if extension.eq_ignore_ascii_case("npy") => Ok(Self::Npy),
            Some(extension) if extension.eq_ignore_ascii_case("safetensors") => Ok(Self::Safetensors),
            _ => Err(misuse(path, "the extension picks the format, and must be .npy or .safetensors")),
        }
    }
}

fn entries(source: &mut Source) -> Result<Vec<Entry>> {
    let start = source.read(0, source.len().min(9), "signature")?;
    match &start[..] {
        [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Ok(vec![npy::entry(source)?]),
        [b'P', b'K', 3, 4, .., last] if *last != b'{' => {
            Err(source
                .invalid("it is a zip archive, such as .npz or a PyTorch checkpoint; unzip or convert it"))
        }
        [_, _, _, _, _, _, _, _, b'{'] => tensors::entries(source),
        [] => Err(source.invalid("the file is empty")),
        _ if start.len() < 9 => Err(source.invalid(format!("truncated: it has only {} bytes", start.len()))),
        _ if start == b"version h" => {
            Err(source.invalid("it looks like a Git LFS pointer, not the file itself"))
        }
        _ => Err(source.invalid("it is neither a .npy nor a safetensors file")),
    }
}

/// The first few names, for a message.
fn names(entries: &[Entry]) -> String {
    const SHOWN: usize = 12;
    let mut names: Vec<_> = entries.iter().map(|entry| format!("`{}`", entry.name)).collect();
    names.sort();
    match names.len() {
        0 => "none".into(),
        1..=SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..SHOWN].join(", "), count - SHOWN),
    }
}

fn write<'a>(
    path: &Path,
    header: Result<Vec<u8>, String>,
    arrays: impl IntoIterator<Item = &'a Array>,
) -> Result<()> {
    let header = header.map_err(|reason| misuse(path, reason))?;
    let failed = |cause| error(ErrorKind::Io, path, format_args!("cannot write it: {cause}"));
    let mut file = replace::Replacement::begin(path).map_err(failed)?;
    file.as_file_mut().write_all(&header).map_err(failed)?;
    for array in arrays {
        file.as_file_mut().write_all(&array.to_bytes()?).map_err(failed)?;
    }
    file.finish().map_err(failed)
}

fn misuse(path: &Path, message: impl std::fmt::Display) -> Error {
    error(ErrorKind::InvalidArgument, path, message)
}

fn error(kind: ErrorKind, path: &Path, message: impl std::fmt::Display) -> Error {
    Error::new(kind, format!("{}: {message}", path.display()))
}
