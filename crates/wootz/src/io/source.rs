//! An open file, read only in ranges that it is known to hold.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::error;
use crate::{Array, DType, Device, Error, ErrorKind, MAX_RANK, Result};

/// Where and how a file stores one array.
pub(super) struct Entry {
    pub name: String,
    /// The element type, or the file's word for one that arrays cannot have.
    pub dtype: Result<DType, String>,
    pub shape: Vec<usize>,
    pub offset: u64,
    pub big_endian: bool,
    pub column_major: bool,
}

trait ReadSeek: Read + Seek {}
impl<T: Read + Seek> ReadSeek for T {}

pub(super) struct Source {
    path: PathBuf,
    reader: Box<dyn ReadSeek>,
    len: u64,
}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || -> io::Result<(Box<dyn ReadSeek>, u64)> {
            let mut file = File::open(path)?;
            let metadata = file.metadata()?;
            if metadata.is_file() {
                return Ok((Box::new(file), metadata.len()));
            }
            // A pipe has no length and cannot seek. One that starts like neither format may never end.
            let mut bytes = Vec::new();
            (&mut file).take(9).read_to_end(&mut bytes)?;
            if bytes.starts_with(b"\x93NUMPY") || bytes.get(8) == Some(&b'{') {
                file.read_to_end(&mut bytes)?;
            }
            let len = bytes.len() as u64;
            Ok((Box::new(Cursor::new(bytes)), len))
        };
        let (reader, len) = open().map_err(|cause| unreadable(path, cause))?;
        Ok(Self { path: path.to_owned(), reader, len })
    }

    pub fn len(&self) -> u64 {
        self.len
    }

    pub fn invalid(&self, message: impl Display) -> Error {
        error(ErrorKind::BadFile, &self.path, message)
    }

    /// Refuses a range that runs past the end of the file.
    pub fn require(&self, offset: u64, bytes: u64, what: &str) -> Result<()> {
        let left = self.len.saturating_sub(offset);
        if bytes > left {
            let message =
                format!("truncated: its {what} should take {bytes} bytes, but only {left} are there");
            return Err(self.invalid(message));
        }
        Ok(())
    }

    /// Reads a range. Nothing is allocated for one that the file does not hold.
    pub fn read(&mut self, offset: u64, bytes: u64, what: &str) -> Result<Vec<u8>> {
        self.require(offset, bytes, what)?;
        let mut buffer = Vec::new();
        if !usize::try_from(bytes).is_ok_and(|bytes| buffer.try_reserve_exact(bytes).is_ok()) {
            let message = format!("no memory for the {bytes} bytes of its {what}");
            return Err(error(ErrorKind::OutOfMemory, &self.path, message));
        }
        let read = self
            .reader
            .seek(SeekFrom::Start(offset))
            .and_then(|_| (&mut self.reader).take(bytes).read_to_end(&mut buffer))
            .map_err(|cause| unreadable(&self.path, cause))?;
        if read as u64 != bytes {
            return Err(self.invalid("it was truncated while being read"));
        }
        Ok(buffer)
    }

    pub fn load(&mut self, entry: &Entry, device: &Device) -> Result<Array> {
        let Entry { name, shape, .. } = entry;
        let dtype = *entry.dtype.as_ref().map_err(|found| {
            self.invalid(format!("`{name}` has elements of type {found}, which arrays cannot hold"))
        })?;
        if shape.len() > MAX_RANK {
            return Err(self.invalid(format!("`{name}` has {} axes; the most is {MAX_RANK}", shape.len())));
        }
        // The axes of an empty array must not overflow either, since its strides are made of them.
        let size = (shape
            .iter()
            .try_fold(dtype.size() as u64, |size, &extent| size.checked_mul(extent.max(1) as u64)))
        .ok_or_else(|| self.invalid(format!("the size of the shape {shape:?} overflows")))?;
        let size = if shape.contains(&0) { 0 } else { size };
        let mut bytes = self.read(entry.offset, size, &format!("{dtype} array of shape {shape:?}"))?;
        if entry.big_endian {
            let part = if dtype.is_complex() { dtype.size() / 2 } else { dtype.size() };
            bytes.chunks_exact_mut(part).for_each(<[u8]>::reverse);
        }
        if !entry.column_major || shape.len() < 2 {
            return Array::from_bytes(device, dtype, shape, &bytes);
        }
        let stored: Vec<_> = shape.iter().rev().copied().collect();
        let axes: Vec<_> = (0..shape.len() as isize).rev().collect();
        Array::from_bytes(device, dtype, &stored, &bytes)?.permute(&axes)?.copy()
    }
}

fn unreadable(path: &Path, cause: io::Error) -> Error {
    error(ErrorKind::Io, path, format_args!("cannot read it: {cause}"))
}
