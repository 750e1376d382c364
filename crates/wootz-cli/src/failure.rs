//! Why a command stopped, and the exit status that says so.

use std::fmt::Display;

use wootz::ErrorKind;

/// The exit statuses other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Status {
    /// The device failed.
    DeviceFailed = 1,
    /// Bad arguments or a bad file.
    BadInput = 2,
    /// The request is valid, but this device declines it or is absent.
    Declined = 3,
}

/// A message for standard error, with its exit status.
#[derive(Debug)]
pub struct Failure {
    pub status: Status,
    pub message: String,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub fn new(status: Status, message: impl Display) -> Self {
        Self { status, message: message.to_string() }
    }

    pub fn bad_input(message: impl Display) -> Self {
        Self::new(Status::BadInput, message)
    }
}

impl From<wootz::Error> for Failure {
    fn from(error: wootz::Error) -> Self {
        use ErrorKind::*;
        let status = match error.kind() {
            InvalidArgument | ShapeMismatch | InvalidData | Io | BadFile => Status::BadInput,
            Unsupported | DeviceAbsent => Status::Declined,
            _ => Status::DeviceFailed,
        };
        Self::new(status, error)
    }
}
