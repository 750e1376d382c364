//! Saving.

use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::path::Path;

use wootz_file::excerpt;

use super::contents::{Contents, Format, listed};
use super::source::Source;
use super::{MAX_TENSORS, UNNAMED, error, label, misuse, npy, npz, safetensors};
use crate::{Array, Error, ErrorKind, Result};

/// Waits for `array` and saves it as the only one in a file, for [`load`](super::load).
///
/// In a new `.npz` or safetensors file it gets the name `array`. In one that holds a tensor already, it takes that
/// tensor's place and name.
///
/// # Errors
/// [`ErrorKind::InvalidArgument`] if the extension is not `.npy`, `.npz` or `.safetensors`, that format lacks the
/// element type, or the file holds several tensors. [`ErrorKind::BadFile`] if it is too damaged to tell,
/// [`ErrorKind::Io`] if it cannot be written, and any failure of the work that made the array.
pub fn save(path: impl AsRef<Path>, array: &Array) -> Result<()> {
    let path = path.as_ref();
    let format = by_extension(path)?;
    let old = old_contents(path)?;
    let name = match &old.as_ref().map_or(Vec::new(), Contents::names)[..] {
        [] => UNNAMED.to_owned(),
        [only] => only.to_string(),
        all => {
            let advice = "name the one to replace, or save to another file";
            return Err(misuse(path, format!("it holds {} tensors ({}); {advice}", all.len(), listed(all))));
        }
    };
    write(path, format, &[(&name, array)], old)
}

/// Waits for `array` and saves it under `name` in a `.npz` or safetensors file, which is made if it is not there.
/// A tensor of that name is replaced. The other tensors and the metadata stay as they are.
///
/// # Errors
/// As [`save`], with [`ErrorKind::InvalidArgument`] for a `.npy` path, or if the file is not in the format that its
/// extension says.
pub fn save_named(path: impl AsRef<Path>, name: &str, array: &Array) -> Result<()> {
    let path = path.as_ref();
    let format = with_names(path)?;
    // Other updates should not wait for this one's kernels.
    array.device().wait_for(&[array])?;
    wootz_file::exclusively(path, || {
        let is_there = path.metadata().is_ok_and(|old| old.is_file() && old.len() > 0);
        let old = is_there.then(|| Contents::open(path)).transpose()?;
        match (format, &old) {
            (_, None) | (Format::Npz, Some(Contents::Npz(_))) => {}
            (Format::Safetensors, Some(Contents::Safetensors(_))) => {}
            _ => return Err(misuse(path, "it is not in the format that its extension says")),
        }
        if let Some(names) = old.as_ref().map(Contents::names).filter(|names| !names.contains(&name)) {
            check_count(path, names.len() + 1)?;
        }
        write(path, format, &[(name, array)], old)
    })
}

/// Waits for several arrays and saves them under their names, as the whole of a `.npz` or safetensors file.
///
/// # Errors
/// [`ErrorKind::InvalidArgument`] for another extension, an element type that the format lacks, or a name that comes
/// twice. [`ErrorKind::Io`] if the file cannot be written, and any failure of the work that made the arrays.
pub fn save_all<'a>(
    path: impl AsRef<Path>,
    arrays: impl IntoIterator<Item = (impl AsRef<str>, &'a Array)>,
) -> Result<()> {
    let path = path.as_ref();
    let format = with_names(path)?;
    let arrays: Vec<_> = arrays.into_iter().collect();
    let arrays: Vec<_> = arrays.iter().map(|(name, array)| (name.as_ref(), *array)).collect();
    check_count(path, arrays.len())?;
    let mut seen = HashSet::new();
    match arrays.iter().find(|(name, _)| !seen.insert(name)) {
        Some((name, _)) => Err(misuse(path, format!("two arrays have the name `{}`", excerpt(name)))),
        None => write(path, format, &arrays, None),
    }
}

fn by_extension(path: &Path) -> Result<Format> {
    match path.extension().map(|extension| extension.to_string_lossy().to_ascii_lowercase()).as_deref() {
        Some("npy") => Ok(Format::Npy),
        Some("npz") => Ok(Format::Npz),
        Some("safetensors") => Ok(Format::Safetensors),
        _ => Err(misuse(path, "the extension picks the format, and must be .npy, .npz or .safetensors")),
    }
}

/// As [`by_extension`], for a format that has names.
fn with_names(path: &Path) -> Result<Format> {
    match by_extension(path)? {
        Format::Npy => Err(misuse(path, "a .npy file holds one unnamed array; use .npz or .safetensors")),
        format => Ok(format),
    }
}

fn check_count(path: &Path, count: usize) -> Result<()> {
    match count {
        0..=MAX_TENSORS => Ok(()),
        _ => Err(misuse(path, format!("it would hold {count} tensors; the most is {MAX_TENSORS}"))),
    }
}

/// What is at `path`, if that is a file in one of our formats.
fn old_contents(path: &Path) -> Result<Option<Contents>> {
    if !path.is_file() || Format::of(&Source::open(path)?).is_err() {
        return Ok(None);
    }
    let unknown = |cause: Error| {
        Error::new(cause.kind(), format!("{cause}; it may hold other tensors, so remove it to save there"))
    };
    Contents::open(path).map(Some).map_err(unknown)
}

/// Writes `arrays`, with what else `old` holds if it is in that format.
fn write(path: &Path, format: Format, arrays: &[(&str, &Array)], old: Option<Contents>) -> Result<()> {
    let (old_npz, old_safetensors) = match old {
        Some(Contents::Npz(old)) => (Some(old), None),
        Some(Contents::Safetensors(old)) => (None, Some(old)),
        _ => (None, None),
    };
    match format {
        Format::Npy => replace(path, npy::Draft::new(arrays[0].1), |draft, file| draft.write(file)),
        Format::Npz => replace(path, npz::Draft::new(arrays, old_npz), npz::Draft::write),
        _ => replace(path, safetensors::Draft::new(arrays, old_safetensors), safetensors::Draft::write),
    }
}

fn replace<D>(path: &Path, draft: Result<D, String>, write: fn(D, &File) -> io::Result<()>) -> Result<()> {
    let draft = draft.map_err(|reason| misuse(path, reason))?;
    wootz_file::replace(path, |file| write(draft, file)).map_err(|cause| {
        // A failure of the work that made an array passes through as it is.
        let unwritable = |cause| error(ErrorKind::Io, &label(path), format_args!("cannot write it: {cause}"));
        cause.downcast().unwrap_or_else(unwritable)
    })
}
