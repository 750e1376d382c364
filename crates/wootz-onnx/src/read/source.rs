//! A model's file and its folder, and finding each tensor's elements in them.

use std::fs::File;
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use prost::bytes::Bytes;
use wootz_core::{DType, MAX_RANK, Result};
use wootz_file::excerpt;

use crate::error::{damaged, declined, unreadable};
use crate::proto;
use crate::tensor::{self, Data, Tensor};

/// Protocol Buffers allow no more.
const MAX_BYTES: u64 = i32::MAX as u64;

/// A larger tensor stays in the file until it is loaded, by when `bytes` has been freed.
const KEPT_IN_MEMORY: usize = 4096;

pub struct Source {
    pub bytes: Bytes,
    /// Where the bytes can be read again, unless they came from memory or a pipe.
    file: Option<Arc<File>>,
    /// The folder as it was named, then that of the file itself: in a hub's cache, links lead from one to the other.
    folders: Option<[PathBuf; 2]>,
}

impl Source {
    pub fn from_bytes(bytes: &[u8]) -> Self {
        Self { bytes: Bytes::copy_from_slice(bytes), file: None, folders: None }
    }

    pub fn open(path: &Path) -> Result<Self> {
        let too_long = || damaged!("it has more than {MAX_BYTES} bytes, which no ONNX file can");
        let file = File::open(path).map_err(unreadable)?;
        let metadata = file.metadata().map_err(unreadable)?;
        if metadata.len() > MAX_BYTES {
            return Err(too_long());
        }
        let mut bytes = Vec::new();
        bytes.try_reserve_exact(metadata.len() as usize).map_err(|cause| unreadable(cause.into()))?;
        if (&file).take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(unreadable)? as u64 > MAX_BYTES {
            return Err(too_long());
        }
        if !metadata.is_file() {
            return Ok(Self { bytes: bytes.into(), file: None, folders: None });
        }
        let folder = |path: PathBuf| path.parent().unwrap_or(&path).canonicalize();
        let [named, own] = [std::path::absolute(path), path.canonicalize()].map(|path| path.and_then(folder));
        Ok(Self {
            bytes: bytes.into(),
            file: Some(file.into()),
            folders: named.ok().zip(own.ok()).map(Into::into),
        })
    }

    pub fn tensor(&self, proto: &proto::Tensor) -> Result<Tensor> {
        let dtype = tensor::dtype(proto.data_type.into())?;
        if proto.dims.len() > MAX_RANK {
            return Err(declined!("more than {MAX_RANK} axes"));
        }
        let locate = || {
            let impossible = || damaged!("its shape is {:?}", proto.dims);
            let shape = proto.dims.iter().map(|&extent| usize::try_from(extent).map_err(|_| impossible()));
            let shape = shape.collect::<Result<Vec<_>>>()?;
            let bytes = shape.iter().try_fold(dtype.size(), |bytes, &extent| bytes.checked_mul(extent));
            let bytes = bytes.ok_or_else(impossible)?;
            let data = match proto.data_location {
                0 => self.inside(proto, dtype, bytes)?,
                _ => self.external(&proto.external_data, bytes as u64)?,
            };
            Ok(Tensor { dtype, shape, data })
        };
        locate()
            .map_err(|error: wootz_core::Error| error.within(&format!("tensor `{}`", excerpt(&proto.name))))
    }

    fn inside(&self, proto: &proto::Tensor, dtype: DType, expected: usize) -> Result<Data> {
        let narrowed = |wide: [u8; 8]| wide.into_iter().take(dtype.size());
        let joined = |parts: &[Bytes]| if let [only] = parts { only.clone() } else { parts.concat().into() };
        let bytes: Bytes = match dtype {
            _ if !proto.raw_data.is_empty() => proto.raw_data.clone(),
            DType::F32 => joined(&proto.float_data),
            DType::F64 => joined(&proto.double_data),
            DType::I64 => proto.int64_data.iter().flat_map(|x| x.to_le_bytes()).collect(),
            DType::U32 | DType::U64 => {
                proto.uint64_data.iter().flat_map(|x| narrowed(x.to_le_bytes())).collect()
            }
            _ => proto.int32_data.iter().flat_map(|&x| narrowed(i64::from(x).to_le_bytes())).collect(),
        };
        if bytes.len() != expected {
            return Err(damaged!(
                "its shape {:?} needs {expected} bytes, but it has {}",
                proto.dims,
                bytes.len()
            ));
        }
        let whole = self.bytes.as_ptr_range();
        Ok(match &self.file {
            Some(file) if expected > KEPT_IN_MEMORY && whole.contains(&bytes.as_ptr()) => {
                Data::Inside(Arc::clone(file), (bytes.as_ptr().addr() - whole.start.addr()) as u64)
            }
            _ => Data::Memory(Arc::from(&*bytes)),
        })
    }

    fn external(&self, entries: &[proto::Entry], expected: u64) -> Result<Data> {
        let entry =
            |key: &str| entries.iter().find(|entry| entry.key == key).map(|entry| entry.value.as_str());
        let number = |key: &str| {
            let parse =
                |text: &str| text.parse::<u64>().map_err(|_| damaged!("its {key} is `{}`", excerpt(text)));
            entry(key).map(parse).transpose()
        };
        let location = entry("location").ok_or_else(|| damaged!("its external data has no location"))?;
        let (offset, length) = (number("offset")?.unwrap_or(0), number("length")?.unwrap_or(expected));
        if length != expected {
            return Err(damaged!("its shape needs {expected} bytes, but its length is {length}"));
        }
        let find = || {
            let path = self.resolve(Path::new(location))?;
            let metadata = path.metadata().map_err(unreadable)?;
            if !metadata.is_file() {
                return Err(damaged!("it is not a regular file"));
            }
            if offset.saturating_add(length) > metadata.len() {
                return Err(damaged!("it has {} bytes, too few for {length} at {offset}", metadata.len()));
            }
            Ok(Data::External(path, offset))
        };
        find().map_err(|error| error.within(&excerpt(location)))
    }

    fn resolve(&self, location: &Path) -> Result<PathBuf> {
        let outside = || damaged!("it lies outside the model's folder");
        let folders = self.folders.as_ref();
        let folders =
            folders.ok_or_else(|| damaged!("external data needs a model that is read from a file"))?;
        if !location.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir)) {
            return Err(outside());
        }
        let path = folders[0].join(location).canonicalize().map_err(unreadable)?;
        if folders.iter().any(|folder| path.starts_with(folder)) { Ok(path) } else { Err(outside()) }
    }
}
