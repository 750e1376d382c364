//! Loading.

use std::collections::BTreeMap;
use std::path::Path;

use wootz_file::excerpt;

use super::contents::{Contents, listed};
use super::misuse;
use crate::{Array, Device, Result};

/// Loads the array in a `.npy` file, or the only one in a file of another kind.
///
/// # Errors
/// [`Io`](crate::ErrorKind::Io) if the file cannot be read, [`BadFile`](crate::ErrorKind::BadFile) if it is damaged
/// or its elements are not numbers of a known type, and [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if it
/// does not hold exactly one array.
pub fn load(device: &Device, path: impl AsRef<Path>) -> Result<Array> {
    let path = path.as_ref();
    let mut contents = Contents::open(path)?;
    match &contents.names()[..] {
        [_] => contents.load(0, device),
        [] => Err(misuse(path, "it holds no tensors")),
        all => Err(misuse(path, format!("it holds {} tensors, so name one of {}", all.len(), listed(all)))),
    }
}

/// Loads one tensor of a file, without reading the others. Of a model in shards, only its shard must be there.
///
/// # Errors
/// As [`load`], with [`InvalidArgument`](crate::ErrorKind::InvalidArgument) if no tensor has that name.
pub fn load_named(device: &Device, path: impl AsRef<Path>, name: &str) -> Result<Array> {
    let path = path.as_ref();
    let mut contents = Contents::open(path)?;
    let names = contents.names();
    match names.iter().position(|known| *known == name) {
        Some(index) => contents.load(index, device),
        None => {
            Err(misuse(path, format!("it has no tensor `{}`; it holds {}", excerpt(name), listed(&names))))
        }
    }
}

/// Loads every tensor of a file. The array of a `.npy` file gets the name `array`.
///
/// # Errors
/// [`Io`](crate::ErrorKind::Io) and [`BadFile`](crate::ErrorKind::BadFile), as for [`load`].
pub fn load_all(device: &Device, path: impl AsRef<Path>) -> Result<BTreeMap<String, Array>> {
    let mut contents = Contents::open(path.as_ref())?;
    let names: Vec<_> = contents.names().into_iter().map(String::from).collect();
    names.into_iter().enumerate().map(|(index, name)| Ok((name, contents.load(index, device)?))).collect()
}
