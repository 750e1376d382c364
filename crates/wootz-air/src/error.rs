//! Why a kernel cannot be run.

use std::fmt::Display;

use wootz_bitcode::air::Malformed;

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
    pub(crate) fn malformed(what: impl Display) -> Self {
        Self { kind: ErrorKind::Malformed, message: format!("malformed module: {what}") }
    }

    pub(crate) fn unsupported(what: impl Display) -> Self {
        Self { kind: ErrorKind::Unsupported, message: format!("{what} is not supported") }
    }

    pub(crate) fn invalid(message: impl Display) -> Self {
        Self { kind: ErrorKind::Invalid, message: message.to_string() }
    }
}

impl From<Malformed> for Error {
    fn from(error: Malformed) -> Self {
        Self::malformed(error.0)
    }
}

impl From<wootz_bitcode::Error> for Error {
    fn from(error: wootz_bitcode::Error) -> Self {
        let unsupported = error.kind() == wootz_bitcode::ErrorKind::Unsupported;
        Self {
            kind: if unsupported { ErrorKind::Unsupported } else { ErrorKind::Malformed },
            message: error.to_string(),
        }
    }
}
