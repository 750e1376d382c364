//! The checked reader through which every byte of a container passes.

use std::fmt::Display;

use crate::{Bytes, Error, ErrorKind, Result};

/// A window on a library. Positions count from the start of the library, and errors from the start of the file.
#[derive(Clone)]
pub(crate) struct Cursor<'a> {
    library: &'a Bytes,
    rest: &'a [u8],
    /// The position at which `rest` ends.
    end: usize,
    /// Where the library starts in the file.
    origin: usize,
}

impl<'a> Cursor<'a> {
    pub fn new(library: &'a Bytes, origin: usize) -> Self {
        Self { library, rest: library, end: library.len(), origin }
    }

    #[inline]
    pub fn position(&self) -> usize {
        self.end - self.rest.len()
    }

    #[inline]
    pub fn rest(&self) -> &'a [u8] {
        self.rest
    }

    pub fn malformed(&self, message: impl Display) -> Error {
        self.error(ErrorKind::MalformedLibrary, message)
    }

    pub fn error(&self, kind: ErrorKind, message: impl Display) -> Error {
        Error::new(kind, message).at(self.origin + self.position())
    }

    /// The same window, moved to an earlier position for the sake of an error's offset.
    pub fn at(&self, position: usize) -> Self {
        Self { rest: &[], end: position, ..*self }
    }

    #[cold]
    fn short(&self, needed: u64, what: &str) -> Error {
        self.malformed(format!("{what} needs {needed} bytes, but only {} remain", self.rest.len()))
    }

    /// Splits off the next `length` bytes.
    #[inline]
    pub fn take(&mut self, length: u64, what: &str) -> Result<Self> {
        let parts = usize::try_from(length).ok().and_then(|length| self.rest.split_at_checked(length));
        let Some((taken, rest)) = parts else { return Err(self.short(length, what)) };
        self.rest = rest;
        Ok(Self { rest: taken, end: self.position(), ..*self })
    }

    /// Takes everything that is left, without copying it.
    pub fn take_rest(&mut self) -> Bytes {
        let bytes = self.library.slice(self.position()..self.end);
        self.rest = &[];
        bytes
    }

    #[inline]
    pub fn array<const N: usize>(&mut self, what: &str) -> Result<[u8; N]> {
        let Some((array, rest)) = self.rest.split_first_chunk() else {
            return Err(self.short(N as u64, what));
        };
        self.rest = rest;
        Ok(*array)
    }

    #[inline]
    pub fn u8(&mut self, what: &str) -> Result<u8> {
        self.array(what).map(u8::from_le_bytes)
    }

    #[inline]
    pub fn u16(&mut self, what: &str) -> Result<u16> {
        self.array(what).map(u16::from_le_bytes)
    }

    #[inline]
    pub fn u32(&mut self, what: &str) -> Result<u32> {
        self.array(what).map(u32::from_le_bytes)
    }

    #[inline]
    pub fn u64(&mut self, what: &str) -> Result<u64> {
        self.array(what).map(u64::from_le_bytes)
    }

    /// Text closed by a NUL.
    pub fn string(&mut self, what: &str) -> Result<String> {
        let text = std::ffi::CStr::from_bytes_until_nul(self.rest);
        let text = text.map_err(|_| self.malformed(format!("{what} does not end in NUL")))?;
        let text = text.to_str().map_err(|_| self.malformed(format!("{what} is not UTF-8")))?;
        self.rest = &self.rest[text.len() + 1..];
        Ok(text.to_owned())
    }

    /// Reads `count` items. The vector grows only as they are found, so a false count allocates nothing.
    pub fn repeat<T>(&mut self, count: u32, mut item: impl FnMut(&mut Self) -> Result<T>) -> Result<Vec<T>> {
        (0..count).map(|_| item(self)).collect()
    }

    /// Fails unless everything has been read.
    #[inline]
    pub fn finish(&self, what: impl Display) -> Result<()> {
        match self.rest.len() {
            0 => Ok(()),
            extra => Err(self.malformed(format!("{what} has {extra} bytes too many"))),
        }
    }
}
