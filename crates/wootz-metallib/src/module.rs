//! AIR modules as a library stores them.

use std::io;

use sha2::{Digest, Sha256};

use crate::{Bytes, Error, ErrorKind, Result};

const WRAPPER_MAGIC: u32 = 0x0B17_C0DE;
const WRAPPER_SIZE: u32 = 20;
const BITCODE_MAGIC: &[u8] = b"BC\xC0\xDE";
const ALIGNMENT: usize = 16;

/// An AIR module: LLVM bitcode, normally inside LLVM's wrapper and padded to a multiple of 16 bytes.
///
/// Functions that hold clones of one `Module` share it: the library stores it once. Modules are equal when their
/// bytes are.
#[derive(Clone, Debug)]
pub struct Module {
    pub(crate) bytes: Bytes,
    /// What the library that this was read from gave as the hash. Some of Apple's are wrong, and they are kept.
    pub(crate) stored_hash: Option<[u8; 32]>,
    /// Whether that library left the size to be worked out from the wrapper.
    pub(crate) size_is_implied: bool,
    /// Bytes that followed the module there, and belong to no other.
    pub(crate) trailer: Bytes,
}

impl Module {
    /// A module of exactly these bytes, which are not looked at.
    pub fn new(bytes: impl Into<Bytes>) -> Self {
        Self { bytes: bytes.into(), stored_hash: None, size_is_implied: false, trailer: Bytes::default() }
    }

    /// A module from the content of an `.air` or `.bc` file, with the wrapper and the padding added if it lacks them.
    ///
    /// # Errors
    /// The bytes do not start as bitcode does, or are fewer than their wrapper says.
    pub fn from_bitcode(bitcode: &[u8]) -> Result<Self> {
        let malformed = |message| Error::new(ErrorKind::MalformedModule, message);
        let mut bytes = Vec::new();
        bytes
            .try_reserve_exact(bitcode.len() + WRAPPER_SIZE as usize + ALIGNMENT)
            .map_err(io::Error::from)?;
        if bitcode.starts_with(BITCODE_MAGIC) {
            let length =
                u32::try_from(bitcode.len()).map_err(|_| Error::invalid("a module cannot exceed 4 GiB"))?;
            bytes.extend(
                [WRAPPER_MAGIC, 0, WRAPPER_SIZE, length, u32::MAX].map(u32::to_le_bytes).as_flattened(),
            );
            bytes.extend(bitcode);
        } else {
            let end = wrapped_end(bitcode).ok_or_else(|| malformed("not LLVM bitcode").at(0))?;
            let truncated = || malformed("the module is shorter than its wrapper says").at(bitcode.len());
            bytes.extend(bitcode.get(..end).ok_or_else(truncated)?);
        }
        bytes.resize(bytes.len().next_multiple_of(ALIGNMENT), 0);
        Ok(Self::new(bytes))
    }

    /// The module as it is stored, which LLVM's tools accept as a file.
    pub fn bytes(&self) -> &[u8] {
        &self.bytes
    }

    /// Computes the SHA-256 of [`bytes`](Self::bytes).
    pub fn sha256(&self) -> [u8; 32] {
        Sha256::digest(self.bytes()).into()
    }

    /// The hash that the library gave, if the module was read from one. It is written back with the module, even
    /// if it differs from [`sha256`](Self::sha256), as it does in some Core Image libraries.
    pub fn stored_hash(&self) -> Option<[u8; 32]> {
        self.stored_hash
    }
}

impl PartialEq for Module {
    fn eq(&self, other: &Self) -> bool {
        self.bytes == other.bytes
    }
}

impl Eq for Module {}

/// Where the bitcode ends, if the bytes start with a wrapper.
fn wrapped_end(bytes: &[u8]) -> Option<usize> {
    let [magic, _, offset, length, _] = bytes.as_chunks().0.first_chunk()?.map(u32::from_le_bytes);
    (magic == WRAPPER_MAGIC)
        .then(|| (offset as usize).saturating_add(length as usize).max(WRAPPER_SIZE as usize))
}

/// The size of a module whose library does not give one. `space` runs up to the next module.
pub(crate) fn implied_size(space: &[u8]) -> usize {
    let padded = wrapped_end(space).and_then(|end| end.checked_next_multiple_of(ALIGNMENT));
    padded.map_or(space.len(), |size| size.min(space.len()))
}
