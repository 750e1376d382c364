//! Bytes to read from: a file, a pipe or a member of an archive. Nothing is allocated for what is not there.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::Path;

use super::{error, label};
use crate::{Array, DType, Device, Error, ErrorKind, MAX_RANK, Result};

pub(super) struct Source<R = File> {
    pub label: String,
    /// What was read to recognise the format, and comes before the rest of `reader`.
    peeked: VecDeque<u8>,
    reader: R,
    position: u64,
    /// A pipe has none, and cannot seek.
    len: Option<u64>,
}

pub(super) trait ReadSeek: Read + Seek {}
impl<T: Read + Seek> ReadSeek for T {}

impl Source {
    pub fn open(path: &Path) -> Result<Self> {
        let open = || {
            let (file, mut signature) = (File::open(path)?, Vec::new());
            let len = Some(file.metadata()?).filter(|metadata| metadata.is_file()).map(|file| file.len());
            (&file).take(9).read_to_end(&mut signature)?;
            Ok(Self { label: label(path), peeked: signature.into(), reader: file, position: 0, len })
        };
        open().map_err(|cause| unreadable(&label(path), cause))
    }

    /// The first nine bytes, until something is read.
    pub fn signature(&self) -> &[u8] {
        self.peeked.as_slices().0
    }

    /// Moves to `offset`, which in a pipe must lie ahead.
    pub fn seek(&mut self, offset: u64) -> Result<()> {
        let moved = match self.len {
            Some(_) => self.reader.seek(SeekFrom::Start(offset)).inspect(|_| self.peeked.clear()),
            None => io::copy(&mut self.next(offset - self.position), &mut io::sink()),
        };
        self.position = offset;
        moved.map(drop).map_err(|cause| unreadable(&self.label, cause))
    }

    /// Copies the next `bytes`, which the kernel can do by itself between files.
    pub fn copy(&mut self, bytes: u64, mut into: &File) -> io::Result<()> {
        debug_assert!(self.peeked.is_empty());
        self.position += bytes;
        let copied = io::copy(&mut (&self.reader).take(bytes), &mut into)?;
        if copied == bytes { Ok(()) } else { Err(io::ErrorKind::UnexpectedEof.into()) }
    }

    /// All of it, to be read in any order. A pipe is taken into memory.
    pub fn into_seekable(mut self) -> Result<Box<dyn ReadSeek>> {
        match self.len {
            Some(_) => Ok(Box::new(BufReader::new(self.reader))),
            None => Ok(Box::new(Cursor::new(self.read_up_to(u64::MAX)?))),
        }
    }
}

impl<R: Read> Source<R> {
    /// A member of an archive, which says that it has `len` bytes.
    pub fn member(label: String, reader: R, len: u64) -> Self {
        Self { label, peeked: VecDeque::new(), reader, position: 0, len: Some(len) }
    }

    pub fn invalid(&self, message: impl Display) -> Error {
        error(ErrorKind::BadFile, &self.label, message)
    }

    /// The bytes that are left, where that is known.
    pub fn left(&self) -> Option<u64> {
        self.len.map(|len| len.saturating_sub(self.position))
    }

    /// Refuses the next `bytes` if they are known not to be there.
    pub fn require(&self, bytes: u64, what: &str) -> Result<()> {
        self.left().filter(|&left| left < bytes).map_or(Ok(()), |left| Err(self.truncated(what, bytes, left)))
    }

    /// The next `bytes`.
    pub fn read(&mut self, bytes: u64, what: &str) -> Result<Vec<u8>> {
        self.require(bytes, what)?;
        let buffer = self.read_up_to(bytes)?;
        match buffer.len() as u64 {
            found if found < bytes => Err(self.truncated(what, bytes, found)),
            _ => Ok(buffer),
        }
    }

    /// The next `bytes`, or as many as there are.
    pub fn read_up_to(&mut self, bytes: u64) -> Result<Vec<u8>> {
        let mut buffer = Vec::new();
        let expected = self.left().unwrap_or(0).min(bytes);
        (buffer.try_reserve_exact(expected.try_into().unwrap_or(usize::MAX)).map_err(io::Error::from))
            .and_then(|()| self.next(bytes).read_to_end(&mut buffer))
            .map_err(|cause| unreadable(&self.label, cause))?;
        self.position += buffer.len() as u64;
        Ok(buffer)
    }

    /// An unsigned, little-endian number of `width` bytes.
    pub fn read_number(&mut self, width: u64, what: &str) -> Result<u64> {
        Ok(self.read(width, what)?.iter().rev().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }

    /// The next elements, as an array. `name` is what errors call it.
    pub fn read_array(&mut self, name: &str, encoding: &Encoding, device: &Device) -> Result<Array> {
        let &Encoding { dtype, ref shape, big_endian, column_major } = encoding;
        if shape.len() > MAX_RANK {
            return Err(self.invalid(format!("{name} has {} axes; the most is {MAX_RANK}", shape.len())));
        }
        // The axes of an empty array must not overflow either, since its strides are made of them.
        let mut extents = shape.iter().map(|&extent| extent.max(1) as u64);
        let size = (extents.try_fold(dtype.size() as u64, u64::checked_mul))
            .ok_or_else(|| self.invalid(format!("the size of the shape {shape:?} overflows")))?;
        let size = if shape.contains(&0) { 0 } else { size };
        let mut bytes = self.read(size, &format!("{dtype} array of shape {shape:?}"))?;
        if dtype == DType::Bool {
            bytes.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0));
        }
        if big_endian {
            let part = if dtype.is_complex() { dtype.size() / 2 } else { dtype.size() };
            bytes.chunks_exact_mut(part).for_each(<[u8]>::reverse);
        }
        if !column_major || shape.len() < 2 {
            return Array::from_bytes(device, dtype, shape, &bytes);
        }
        let stored: Vec<_> = shape.iter().rev().copied().collect();
        let axes: Vec<_> = (0..shape.len() as isize).rev().collect();
        Array::from_bytes(device, dtype, &stored, &bytes)?.permute(&axes)?.copy()
    }

    fn next(&mut self, bytes: u64) -> impl Read {
        (&mut self.peeked).chain(&mut self.reader).take(bytes)
    }

    fn truncated(&self, what: &str, bytes: u64, left: u64) -> Error {
        self.invalid(format!("truncated: its {what} should take {bytes} bytes, but only {left} are there"))
    }
}

/// How a file stores an array's elements.
pub(super) struct Encoding {
    pub dtype: DType,
    pub shape: Vec<usize>,
    pub big_endian: bool,
    pub column_major: bool,
}

pub(super) fn unreadable(label: &str, cause: io::Error) -> Error {
    use io::ErrorKind::{InvalidData, InvalidInput, OutOfMemory, UnexpectedEof};
    let kind = match cause.kind() {
        OutOfMemory => ErrorKind::OutOfMemory,
        // What decompressing and checksums report.
        InvalidData | InvalidInput | UnexpectedEof if cause.raw_os_error().is_none() => ErrorKind::BadFile,
        _ => ErrorKind::Io,
    };
    error(kind, label, format_args!("cannot read it: {cause}"))
}
