//! Structures of arrays, such as models and optimisers, under the paths of their arrays.

use std::collections::BTreeMap;
use std::path::Path;

use wootz_file::excerpt;

use super::contents::{Contents, listed};
use super::{error, label, misuse, save_all};
use crate::{Array, Arrays, ErrorKind, Result};

/// Waits for a structure's arrays and saves them under their paths, as the whole of a `.npz` or safetensors file.
///
/// ```
/// use wootz::{io, nn};
///
/// # let folder = tempfile::tempdir()?;
/// # let (device, path) = (wootz::cpu(), folder.path().join("layer.safetensors"));
/// let [trained, fresh] = [1, 2].map(|seed| nn::Init::new(&device, seed).linear(4, 2));
/// let (trained, fresh) = (trained?, fresh?);
/// io::save_from(&path, &trained)?;
/// io::load_into(&path, &fresh)?;
/// assert_eq!(fresh.weight.to_vec::<f32>()?, trained.weight.to_vec::<f32>()?);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
///
/// # Errors
/// As [`save_all`].
pub fn save_from(path: impl AsRef<Path>, structure: &impl Arrays) -> Result<()> {
    save_all(path, structure.named_arrays()?.iter().map(|(name, array)| (name, array)))
}

/// Overwrites each array of a structure with the file's tensor of that path, converting between floating-point types.
/// Functions that were compiled over those arrays see the new values.
///
/// # Errors
/// As [`load_all`](super::load_all); or a tensor is missing, has another shape or sort of type, or has no place in
/// the structure. The error names it, and nothing is written.
pub fn load_into(path: impl AsRef<Path>, structure: &impl Arrays) -> Result<()> {
    load(path.as_ref(), structure, false)
}

/// As [`load_into`], for a file that holds more than the structure does. The rest is not read.
///
/// # Errors
/// As [`load_into`].
pub fn load_part_into(path: impl AsRef<Path>, structure: &impl Arrays) -> Result<()> {
    load(path.as_ref(), structure, true)
}

fn load(path: &Path, structure: &impl Arrays, is_part: bool) -> Result<()> {
    let (mut contents, arrays) = (Contents::open(path)?, structure.named_arrays()?);
    let mut left: BTreeMap<_, _> = contents.names().into_iter().zip(0..).collect();
    let (mut found, mut missing) = (BTreeMap::new(), Vec::new());
    for (name, array) in &arrays {
        match left.remove(&name[..]) {
            Some(index) => _ = found.insert(index, (name, array)),
            None => missing.push(&name[..]),
        }
    }
    let left: Vec<_> = left.into_keys().collect();
    if !missing.is_empty() {
        let others =
            if left.is_empty() { String::new() } else { format!("; its others are {}", listed(&left)) };
        return Err(misuse(path, format!("it lacks {}{others}", listed(&missing))));
    }
    if !left.is_empty() && !is_part {
        return Err(misuse(
            path,
            format!("nothing takes its {}; `load_part_into` leaves them", listed(&left)),
        ));
    }
    // All are read and checked before any is written. They wait on the host, which has more room than a GPU.
    let read = |(index, (name, array)): (usize, (&String, _))| {
        let tensor = contents.load(index, &crate::cpu())?;
        expect_fit(path, name, &tensor, array).map(|()| (array, tensor))
    };
    let tensors = found.into_iter().map(read).collect::<Result<Vec<_>>>()?;
    tensors.into_iter().try_for_each(|(array, tensor)| {
        let tensor = if tensor.dtype() == array.dtype() { tensor } else { tensor.cast(array.dtype())? };
        array.assign(if tensor.device() == array.device() {
            tensor
        } else {
            tensor.to_device(array.device())?
        })
    })
}

fn expect_fit(path: &Path, name: &str, tensor: &Array, array: &Array) -> Result<()> {
    let (name, found, expected) = (excerpt(name), tensor.dtype(), array.dtype());
    if tensor.shape() != array.shape() {
        let message = format!("`{name}` has shape {:?}, expected {:?}", tensor.shape(), array.shape());
        return Err(error(ErrorKind::ShapeMismatch, &label(path), message));
    }
    if found != expected && !(found.is_float() && expected.is_float()) {
        return Err(misuse(path, format!("`{name}` holds {found}, expected {expected}")));
    }
    crate::check(array, array).map_err(|error| error.within(&format!("`{name}`")))
}
