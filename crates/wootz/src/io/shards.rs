//! A model in several safetensors files, with a JSON index whose `weight_map` says which has each tensor.

use std::collections::HashMap;
use std::path::{Component, Path, PathBuf};

use wootz_file::excerpt;

use super::contents::Format;
use super::safetensors::Safetensors;
use super::source::Source;
use super::{error, json, label};
use crate::{Array, Device, ErrorKind, Result};

pub(super) struct Shards {
    /// As the index was named. In a hub's cache it is a link, beside links to the shards.
    folder: PathBuf,
    /// Each tensor's shard and name, in order.
    tensors: Vec<(PathBuf, String)>,
    /// The last shard that was read from.
    open: Option<Shard>,
}

struct Shard {
    path: PathBuf,
    file: Safetensors,
    indices: HashMap<String, usize>,
}

impl Shards {
    pub fn open(mut source: Source, path: &Path) -> Result<Self> {
        let is_too_long = |bytes: u64| bytes > json::MAX_BYTES;
        let text = match source.left() {
            Some(bytes) if is_too_long(bytes) => None,
            _ => Some(source.read_up_to(json::MAX_BYTES + 1)?).filter(|text| !is_too_long(text.len() as u64)),
        };
        let text = text.ok_or_else(|| format!("it takes more than {} bytes", json::MAX_BYTES));
        let tensors = (text.and_then(|text| weight_map(&text)))
            .map_err(|reason| source.invalid(format!("it is not a valid index of shards: {reason}")))?;
        Ok(Self { folder: path.parent().unwrap_or(path).into(), tensors, open: None })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.iter().map(|(_, name)| &name[..])
    }

    pub fn load(&mut self, index: usize, device: &Device) -> Result<Array> {
        let (file_name, name) = &self.tensors[index];
        let path = self.folder.join(file_name);
        let shard = self.open.take().filter(|shard| shard.path == path);
        let shard = self.open.insert(shard.map_or_else(|| Shard::open(path), Ok)?);
        let Some(&index) = shard.indices.get(name) else {
            let message = format!("it lacks `{}`, which the index says is there", excerpt(name));
            return Err(error(ErrorKind::BadFile, &label(&shard.path), message));
        };
        shard.file.load(index, device)
    }
}

impl Shard {
    fn open(path: PathBuf) -> Result<Self> {
        let source = Source::open(&path)?;
        let format = Format::of(&source).map_err(|reason| source.invalid(reason))?;
        if format != Format::Safetensors || source.left().is_none() {
            return Err(source.invalid("a shard must be a safetensors file"));
        }
        let file = Safetensors::open(source)?;
        let indices = file.names().map(String::from).zip(0..).collect();
        Ok(Self { path, file, indices })
    }
}

fn weight_map(text: &[u8]) -> Result<Vec<(PathBuf, String)>, String> {
    let index = json::members(json::without_byte_order_mark(text))?;
    let (_, map) = index.iter().find(|(key, _)| key == "weight_map").ok_or("it has no `weight_map`")?;
    let mut tensors = Vec::new();
    for (name, value) in json::members(map.get().as_bytes()).map_err(|why| format!("`weight_map`: {why}"))? {
        let shard: PathBuf = json::parse(&name, value)?;
        // An index that was downloaded must not choose among the user's other files.
        if !shard.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(format!("the shard `{}` is outside the index's folder", label(&shard)));
        }
        tensors.push((shard, name));
    }
    tensors.sort_unstable();
    Ok(tensors)
}
