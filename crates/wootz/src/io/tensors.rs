//! The header of a safetensors file: a length and a JSON table of tensors.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use super::source::{Entry, Source};
use crate::{Array, DType, Result};

const TYPES: [(Dtype, DType); 14] = [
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
    // After `U8`, so that it is only ever read.
    (Dtype::BOOL, DType::U8),
];

/// The format's own limit.
const MAX_HEADER_BYTES: u64 = 100_000_000;

/// The tensors, in the order of their data.
pub(super) fn entries(source: &mut Source) -> Result<Vec<Entry>> {
    let length = source.read(0, 8, "header length")?;
    let length = u64::from_le_bytes(length.try_into().expect("eight bytes were read"));
    source.require(8, length, "header")?;
    if length > MAX_HEADER_BYTES {
        return Err(source.invalid(format!("its header of {length} bytes is longer than the format allows")));
    }
    let table: Metadata = serde_json::from_slice(&source.read(8, length, "header")?)
        .map_err(|cause| source.invalid(format!("its header is malformed: {cause}")))?;
    let start = 8 + length;
    source.require(start, table.data_len() as u64, "tensors")?;

    let entry = |(name, info): (String, &TensorInfo)| Entry {
        name,
        dtype: TYPES
            .iter()
            .find(|pair| pair.0 == info.dtype)
            .map(|pair| pair.1)
            .ok_or(info.dtype.to_string()),
        shape: info.shape.clone(),
        offset: start + info.data_offsets.0 as u64,
        big_endian: false,
        column_major: false,
    };
    let mut entries: Vec<_> = table.tensors().into_iter().map(entry).collect();
    entries.sort_by_key(|entry| entry.offset);
    Ok(entries)
}

/// Puts `arrays` in the order that their data must follow in, and describes them.
pub(super) fn header(arrays: &mut [(String, &Array)]) -> Result<Vec<u8>, String> {
    // Wider elements first, which aligns every tensor for readers that map the file.
    arrays.sort_by_key(|(_, array)| Reverse(array.dtype().size()));
    let (mut names, mut table, mut offset) = (BTreeSet::new(), Vec::new(), 0usize);
    for (name, array) in &*arrays {
        if name == "__metadata__" {
            return Err(format!("the name `{name}` is reserved"));
        }
        if !names.insert(name) {
            return Err(format!("two arrays have the name `{name}`"));
        }
        let Some(&(dtype, _)) = TYPES.iter().find(|pair| pair.1 == array.dtype()) else {
            return Err(format!("a safetensors file cannot hold {}; use c64", array.dtype()));
        };
        let end = array.len().checked_mul(array.dtype().size()).and_then(|bytes| offset.checked_add(bytes));
        let end = end.ok_or("the size of the arrays overflows")?;
        table.push((
            name.clone(),
            TensorInfo { dtype, shape: array.shape().to_vec(), data_offsets: (offset, end) },
        ));
        offset = end;
    }
    let table = Metadata::new(None, table).map_err(|cause| cause.to_string())?;
    let mut text = serde_json::to_vec(&table).map_err(|cause| cause.to_string())?;
    text.resize(text.len().next_multiple_of(8), b' ');
    Ok([&(text.len() as u64).to_le_bytes()[..], &text].concat())
}
