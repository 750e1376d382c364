//! Safetensors files: a length, a JSON table of tensors, and their data.

use std::cmp::Reverse;
use std::fs::File;
use std::io::{self, Write};

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};
use wootz_file::excerpt;

use super::json;
use super::source::{Encoding, Source};
use crate::{Array, DType, Device, Result};

const TYPES: [(Dtype, DType); 14] = [
    (Dtype::BOOL, DType::Bool),
    (Dtype::I8, DType::I8),
    (Dtype::I16, DType::I16),
    (Dtype::I32, DType::I32),
    (Dtype::I64, DType::I64),
    (Dtype::U8, DType::U8),
    (Dtype::U16, DType::U16),
    (Dtype::U32, DType::U32),
    (Dtype::U64, DType::U64),
    (Dtype::F16, DType::F16),
    (Dtype::BF16, DType::BF16),
    (Dtype::F32, DType::F32),
    (Dtype::F64, DType::F64),
    (Dtype::C64, DType::C64),
];

const METADATA: &str = "__metadata__";
/// More than an array may have, so that one such tensor does not keep the others from loading.
const MAX_AXES: usize = 32;

pub(super) struct Safetensors {
    source: Source,
    /// Where the data starts.
    start: u64,
    /// In the order of their data.
    tensors: Vec<(String, TensorInfo)>,
    /// JSON, as it was written.
    metadata: Option<String>,
}

impl Safetensors {
    pub fn open(mut source: Source) -> Result<Self> {
        let length = source.read_number(8, "header length")?;
        if length > json::MAX_BYTES {
            return Err(source.invalid(too_long(length)));
        }
        let header = source.read(length, "header")?;
        let mut file = Self { source, start: 8 + length, tensors: Vec::new(), metadata: None };
        file.parse(&header)
            .map_err(|reason| file.source.invalid(format!("its header is malformed: {reason}")))?;
        let data_len = file.tensors.last().map_or(0, |(_, info)| info.data_offsets.1);
        file.source.require(data_len as u64, "tensors")?;
        Ok(file)
    }

    fn parse(&mut self, header: &[u8]) -> Result<(), String> {
        for (name, value) in json::members(header)? {
            if name == METADATA {
                self.metadata = Some(value.get().into());
                continue;
            }
            let info: TensorInfo = json::parse(&name, value)?;
            if info.shape.len() > MAX_AXES {
                return Err(format!(
                    "`{}` has {} axes; the most is {MAX_AXES}",
                    excerpt(&name),
                    info.shape.len()
                ));
            }
            self.tensors.push((name, info));
        }
        self.tensors.sort_by_key(|(_, info)| info.data_offsets);
        // This checks that the data has no gap or overlap, and fits the shapes.
        let checked = Metadata::new(None, self.tensors.clone());
        checked.map(drop).map_err(|cause| excerpt(&cause.to_string()).into())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.iter().map(|(name, _)| &name[..])
    }

    pub fn load(&mut self, index: usize, device: &Device) -> Result<Array> {
        let (name, TensorInfo { dtype, shape, data_offsets }) = &self.tensors[index];
        let name = format!("`{}`", excerpt(name));
        let Some(&(_, dtype)) = TYPES.iter().find(|pair| pair.0 == *dtype) else {
            let message = format!("{name} has elements of type {dtype}, which arrays cannot hold");
            return Err(self.source.invalid(message));
        };
        self.source.seek(self.start.saturating_add(data_offsets.0 as u64))?;
        let encoding = Encoding { dtype, shape: shape.clone(), big_endian: false, column_major: false };
        self.source.read_array(&name, &encoding, device)
    }
}

fn too_long(length: u64) -> String {
    format!("its header takes {length} bytes; the format allows {}", json::MAX_BYTES)
}

/// A file that is ready to be written.
pub(super) struct Draft<'a> {
    header: Vec<u8>,
    data: Vec<Data<'a>>,
    old: Option<Source>,
}

enum Data<'a> {
    New(&'a Array),
    /// A range of the old file.
    Kept {
        offset: u64,
        bytes: u64,
    },
}

impl<'a> Draft<'a> {
    /// A file with `arrays`, and with the metadata and the other tensors of `old`, whatever their types.
    pub fn new(arrays: &[(&str, &'a Array)], old: Option<Safetensors>) -> Result<Self, String> {
        let mut tensors = Vec::new();
        let is_replaced = |name: &str| arrays.iter().any(|(new, _)| *new == name);
        if let Some(old) = &old {
            for (name, info) in old.tensors.iter().filter(|(name, _)| !is_replaced(name)) {
                let (start, end) = info.data_offsets;
                let data = Data::Kept { offset: old.start + start as u64, bytes: (end - start) as u64 };
                tensors.push((&name[..], info.dtype, &info.shape[..], end - start, data));
            }
        }
        for &(name, array) in arrays {
            if name == METADATA {
                return Err(format!("the name `{name}` is reserved"));
            }
            let Some(&(dtype, _)) = TYPES.iter().find(|pair| pair.1 == array.dtype()) else {
                return Err(format!("a safetensors file cannot hold {}; use c64", array.dtype()));
            };
            let bytes = array.len().saturating_mul(array.dtype().size());
            tensors.push((name, dtype, array.shape(), bytes, Data::New(array)));
        }
        // Wider elements first, which aligns every tensor for readers that map the file.
        tensors.sort_by_key(|(_, dtype, ..)| Reverse(dtype.bitsize()));

        let metadata = old.as_ref().and_then(|old| old.metadata.as_ref());
        let mut members = Vec::from_iter(metadata.map(|text| format!("\"{METADATA}\":{text}")));
        let (mut data, mut offset) = (Vec::new(), 0usize);
        for (name, dtype, shape, bytes, tensor) in tensors {
            let end = offset.checked_add(bytes).ok_or("the size of the arrays overflows")?;
            let info = TensorInfo { dtype, shape: shape.into(), data_offsets: (offset, end) };
            members.push(format!("{}:{}", to_json(&name), to_json(&info)));
            data.push(tensor);
            offset = end;
        }
        let mut text = format!("{{{}}}", members.join(",")).into_bytes();
        text.resize(text.len().next_multiple_of(8), b' ');
        let length = text.len() as u64;
        if length > json::MAX_BYTES {
            return Err(too_long(length));
        }
        Ok(Self { header: [&length.to_le_bytes()[..], &text].concat(), data, old: old.map(|old| old.source) })
    }

    pub fn write(mut self, mut file: &File) -> io::Result<()> {
        file.write_all(&self.header)?;
        self.data.into_iter().try_for_each(|data| match data {
            Data::New(array) => file.write_all(&array.to_bytes().map_err(io::Error::other)?),
            Data::Kept { offset, bytes } => {
                let old = self.old.as_mut().expect("what is kept comes from the old file");
                old.seek(offset).map_err(io::Error::other)?;
                old.copy(bytes, file)
            }
        })
    }
}

fn to_json(value: &impl serde::Serialize) -> String {
    serde_json::to_string(value).expect("names and shapes are plain data")
}
