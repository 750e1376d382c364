//! A tensor of a model's file, before it is loaded.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::PathBuf;
use std::sync::Arc;

use wootz_core::{Array, DType, Device, Result};

use crate::error::{declined, unreadable};

/// A larger tensor is loaded in parts of this many bytes, so that the host never holds it twice.
const PART: usize = 1 << 20;

#[derive(Clone)]
pub struct Tensor {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub data: Data,
}

/// Where the elements are, row-major and little-endian. There are exactly as many as the shape needs.
#[derive(Clone)]
pub enum Data {
    Memory(Arc<[u8]>),
    /// At an offset in the model's own file.
    Inside(Arc<File>, u64),
    /// At an offset in another, which is not kept open since each tensor may have its own.
    External(PathBuf, u64),
}

impl Tensor {
    pub fn from_bytes(dtype: DType, shape: &[usize], bytes: impl IntoIterator<Item = u8>) -> Self {
        Self { dtype, shape: shape.into(), data: Data::Memory(bytes.into_iter().collect()) }
    }

    pub fn count(&self) -> usize {
        self.shape.iter().product()
    }

    pub fn load(&self, device: &Device) -> Result<Array> {
        match &self.data {
            Data::Memory(bytes) => Array::from_bytes(device, self.dtype, &self.shape, bytes),
            Data::Inside(file, offset) => self.read(device, file, *offset),
            Data::External(path, offset) => {
                self.read(device, &File::open(path).map_err(unreadable)?, *offset)
            }
        }
    }

    fn read(&self, device: &Device, mut file: &File, offset: u64) -> Result<Array> {
        file.seek(SeekFrom::Start(offset)).map_err(unreadable)?;
        let (dtype, count, most) = (self.dtype, self.count(), PART / self.dtype.size());
        let mut buffer = Vec::with_capacity(count.min(most) * dtype.size());
        let mut next = |shape: &[usize]| {
            let bytes = shape.iter().product::<usize>() * dtype.size();
            buffer.clear();
            if file.take(bytes as u64).read_to_end(&mut buffer).map_err(unreadable)? < bytes {
                return Err(unreadable(io::ErrorKind::UnexpectedEof.into()));
            }
            Array::from_bytes(device, dtype, shape, &buffer)
        };
        if count <= most {
            return next(&self.shape);
        }
        let whole = Array::zeros(device, dtype, &[count])?;
        for start in (0..count).step_by(most) {
            let end = count.min(start + most);
            whole.slice(0, start..end)?.assign(next(&[end - start])?)?;
            device.wait_for(&[&whole])?;
        }
        whole.reshape(&self.shape)
    }
}

/// The element type with this number in `TensorProto.DataType`.
pub fn dtype(code: i64) -> Result<DType> {
    let name = match code {
        1 => return Ok(DType::F32),
        2 => return Ok(DType::U8),
        3 => return Ok(DType::I8),
        4 => return Ok(DType::U16),
        5 => return Ok(DType::I16),
        6 => return Ok(DType::I32),
        7 => return Ok(DType::I64),
        9 => return Ok(DType::Bool),
        10 => return Ok(DType::F16),
        11 => return Ok(DType::F64),
        12 => return Ok(DType::U32),
        13 => return Ok(DType::U64),
        16 => return Ok(DType::BF16),
        8 => "string",
        14 => "complex64",
        15 => "complex128",
        17..=20 | 24 => "float8",
        21 => "uint4",
        22 => "int4",
        23 => "float4",
        25 => "uint2",
        26 => "int2",
        27 | 28 => "float6",
        _ => return Err(declined!("element type {code}")),
    };
    Err(declined!("element type {name}"))
}
