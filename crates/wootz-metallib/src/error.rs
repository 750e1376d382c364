//! The crate's one error type.

use std::fmt::{self, Display};
use std::io;

use wootz_file::excerpt;

/// The result of any call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// What sort of thing went wrong.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// Reading or writing failed. [`std::error::Error::source`] gives the [`io::Error`].
    Io,
    /// The container, or a source archive in it, is damaged.
    MalformedLibrary,
    /// A reflection FlatBuffer is damaged.
    MalformedReflection,
    /// A module's bitcode or metadata is damaged.
    MalformedModule,
    /// The input may be valid, but it uses something that this crate does not handle.
    Unsupported,
    /// The input would expand beyond one of the [limits](crate#limits).
    LimitExceeded,
    /// The request cannot be met: no such function, a value of the wrong type, a name that is too long.
    InvalidArgument,
}

/// A failure, with its [kind](Self::kind) and, for bad input, the [offset](Self::offset) where it showed.
#[derive(Debug)]
pub struct Error(Box<Details>);

#[derive(Debug)]
struct Details {
    kind: ErrorKind,
    message: String,
    offset: Option<u64>,
    source: Option<io::Error>,
}

impl Error {
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl Display) -> Self {
        let message = bounded(message);
        Self(Box::new(Details { kind, message, offset: None, source: None }))
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    pub(crate) fn at(mut self, offset: usize) -> Self {
        self.0.offset = Some(offset as u64);
        self
    }

    /// Says what the failure concerns, in front of the message.
    pub(crate) fn about(mut self, subject: impl Display) -> Self {
        self.0.message = format!("{}: {}", bounded(subject), self.0.message);
        self
    }

    /// What sort of thing went wrong.
    pub fn kind(&self) -> ErrorKind {
        self.0.kind
    }

    /// The byte at which the problem was found, counted from the start of what the call was reading: the file,
    /// the reflection buffer or the module.
    pub fn offset(&self) -> Option<u64> {
        self.0.offset
    }
}

/// Messages quote names from files, which may be of any length and hold anything. No word of ours is long.
fn bounded(message: impl Display) -> String {
    const MAX_WORDS: usize = 64;
    message.to_string().splitn(MAX_WORDS, ' ').map(excerpt).collect::<Vec<_>>().join(" ")
}

impl Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.message)?;
        self.0.offset.map_or(Ok(()), |offset| write!(f, " (at offset {offset})"))
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        self.0.source.as_ref().map(|source| source as _)
    }
}

impl From<io::Error> for Error {
    fn from(source: io::Error) -> Self {
        let mut error = Self::new(ErrorKind::Io, &source);
        error.0.source = Some(source);
        error
    }
}
