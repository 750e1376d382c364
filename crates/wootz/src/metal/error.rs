//! Errors that name their kernel.

use std::fmt::Display;

use wootz_file::excerpt;

use crate::{Error, ErrorKind};

pub(super) fn invalid(kernel: &str, reason: impl Display) -> Error {
    Error::new(ErrorKind::InvalidArgument, format!("{}: {reason}", excerpt(kernel)))
}

pub(super) fn within(kernel: &str, error: &Error) -> Error {
    Error::new(error.kind(), format!("{}: {error}", excerpt(kernel)))
}

pub(super) fn air_error(kernel: &str, error: &wootz_air::Error) -> Error {
    let kind = match error.kind {
        wootz_air::ErrorKind::Malformed => ErrorKind::BadFile,
        wootz_air::ErrorKind::Unsupported => ErrorKind::Unsupported,
        wootz_air::ErrorKind::Invalid => ErrorKind::InvalidArgument,
    };
    Error::new(kind, format!("{}: {error}", excerpt(kernel)))
}

pub(super) fn library_error(subject: impl Display, error: &wootz_metallib::Error) -> Error {
    let kind = if error.kind() == wootz_metallib::ErrorKind::Io { ErrorKind::Io } else { ErrorKind::BadFile };
    Error::new(kind, format!("{subject}: {error}"))
}
