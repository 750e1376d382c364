//! An open file of any of the formats.

use std::path::Path;

use wootz_file::excerpt;

use super::npz::Npz;
use super::safetensors::Safetensors;
use super::shards::Shards;
use super::source::Source;
use super::{UNNAMED, json, npy};
use crate::{Array, Device, Result};

pub(super) enum Contents {
    Npy(Source),
    Npz(Npz),
    Safetensors(Safetensors),
    Shards(Shards),
}

/// The formats, as a file's first bytes tell them apart.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Npy,
    Npz,
    Safetensors,
    Shards,
}

impl Format {
    /// The format that `source` starts as, or why there is none.
    pub fn of(source: &Source) -> Result<Self, String> {
        let start = source.signature();
        match start {
            [0x93, b'N', b'U', b'M', b'P', b'Y', ..] => Ok(Self::Npy),
            _ if json::starts_an_object(start) => Ok(Self::Shards),
            // The length of a safetensors header may start as a zip file does.
            [b'P', b'K', 3, 4, 0, 0, 0, 0, b'{'] => Ok(Self::Safetensors),
            [b'P', b'K', 3, 4, ..] | [b'P', b'K', 5, 6, ..] => Ok(Self::Npz),
            [_, _, _, _, _, _, _, 0, b'{'] => Ok(Self::Safetensors),
            [] => Err("the file is empty".into()),
            _ if start.len() < 9 => Err(format!("truncated: it has only {} bytes", start.len())),
            b"version h" => Err("it looks like a Git LFS pointer, not the file itself".into()),
            _ => Err("it is not a .npy, .npz or safetensors file, nor an index of shards in UTF-8".into()),
        }
    }
}

impl Contents {
    pub fn open(path: &Path) -> Result<Self> {
        let source = Source::open(path)?;
        match Format::of(&source).map_err(|reason| source.invalid(reason))? {
            Format::Npy => Ok(Self::Npy(source)),
            Format::Npz => Npz::open(source).map(Self::Npz),
            Format::Safetensors => Safetensors::open(source).map(Self::Safetensors),
            Format::Shards => Shards::open(source, path).map(Self::Shards),
        }
    }

    /// Its tensors, in the order in which a pipe can give them.
    pub fn names(&self) -> Vec<&str> {
        match self {
            Self::Npy(_) => vec![UNNAMED],
            Self::Npz(npz) => npz.names().collect(),
            Self::Safetensors(file) => file.names().collect(),
            Self::Shards(shards) => shards.names().collect(),
        }
    }

    /// Loads the tensor at `index` among [`Self::names`]. Each may be loaded once.
    pub fn load(&mut self, index: usize, device: &Device) -> Result<Array> {
        match self {
            Self::Npy(source) => npy::load(source, device),
            Self::Npz(npz) => npz.load(index, device),
            Self::Safetensors(file) => file.load(index, device),
            Self::Shards(shards) => shards.load(index, device),
        }
    }
}

/// The first few names, for a message.
pub(super) fn listed(names: &[&str]) -> String {
    const SHOWN: usize = 12;
    let mut names = names.to_vec();
    names.sort_unstable();
    let shown: Vec<_> = names.iter().take(SHOWN).map(|name| format!("`{}`", excerpt(name))).collect();
    match names.len() {
        0 => "none".into(),
        1..=SHOWN => shown.join(", "),
        count => format!("{} and {} more", shown.join(", "), count - SHOWN),
    }
}
