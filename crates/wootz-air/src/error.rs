//! Why a kernel cannot be run.

use std::fmt::Display;

use wootz_bitcode::air::Malformed;
use wootz_file::excerpt;

/// A reason, for a person, and its sort. It does not name the kernel.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// The sort of reason.
    pub kind: ErrorKind,
    /// The reason.
    pub message: String,
}

/// The sorts of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// The module is damaged.
    Malformed,
    /// The kernel needs something that is not implemented.
    Unsupported,
    /// The request does not suit the kernel.
    Invalid,
}

pub(crate) type Result<T> = std::result::Result<T, Error>;

impl Error {
    fn new(kind: ErrorKind, message: impl Display) -> Self {
        Self { kind, message: message.to_string() }
    }

    pub(crate) fn malformed(what: impl Display) -> Self {
        Self::new(ErrorKind::Malformed, format_args!("malformed module: {what}"))
    }

    pub(crate) fn unsupported(what: impl Display) -> Self {
        Self::new(ErrorKind::Unsupported, format_args!("{what} is not supported"))
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self::new(ErrorKind::Invalid, message)
    }
}

impl From<Malformed> for Error {
    fn from(error: Malformed) -> Self {
        Self::malformed(excerpt(&error.0))
    }
}

impl From<wootz_bitcode::Error> for Error {
    fn from(error: wootz_bitcode::Error) -> Self {
        let unsupported = error.kind() == wootz_bitcode::ErrorKind::Unsupported;
        Self::new(if unsupported { ErrorKind::Unsupported } else { ErrorKind::Malformed }, error)
    }
}
