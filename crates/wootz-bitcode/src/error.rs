//! Why a module could not be read.

/// A problem in a bitcode module, and where it was found.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message} at offset {offset} of the bitcode module")]
pub struct Error {
    kind: ErrorKind,
    offset: usize,
    message: String,
}

/// The sorts of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The bytes start with neither the bitcode magic nor its wrapper.
    NotBitcode,
    /// The data ends inside something.
    Truncated,
    /// The data contradicts the format.
    Malformed,
    /// Valid bitcode with a feature that this reader leaves out.
    Unsupported,
    /// The module exceeds one of the limits in the crate's documentation.
    Limit,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, offset: usize, message: impl Into<String>) -> Self {
        Self { kind, offset, message: message.into() }
    }

    /// The sort of problem.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The byte at which it was found, counted from the start of the input, wrapper included.
    pub fn offset(&self) -> usize {
        self.offset
    }

    /// What is wrong, without the offset.
    pub fn message(&self) -> &str {
        &self.message
    }
}
