//! The one error type, and the kinds that callers match on.

use std::fmt;

use wootz_queue::{Fault, FaultKind};

/// A result with wootz's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong: a [kind](Self::kind) for programs, and a message that names the operation, the
/// argument, what was found and what would work.
#[derive(Clone, PartialEq, Eq)]
pub struct Error(Box<(ErrorKind, String)>);

/// The sorts of [`Error`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option, element type, overlap or device that no back end accepts. Nothing was written.
    InvalidArgument,
    /// Shapes that do not fit together. Nothing was written.
    ShapeMismatch,
    /// A valid call that this device declines. Nothing was written.
    Unsupported,
    /// The device that was asked for is not there.
    DeviceAbsent,
    /// An allocation failed. The device still works.
    OutOfMemory,
    /// A kernel did not compile. The message has the compiler's log.
    Compile,
    /// Queued work failed. The message names the kernels of its batch.
    LaunchFailed,
    /// The device can no longer be used by this process.
    DeviceLost,
    /// A launch met a value that its operation does not allow, such as a negative segment id.
    InvalidData,
    /// A file could not be read or written.
    Io,
    /// A file is malformed, or holds something that wootz cannot load.
    BadFile,
}

impl Error {
    /// An error of the given kind.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self(Box::new((kind, message.into())))
    }

    /// The sort of error.
    pub fn kind(&self) -> ErrorKind {
        self.0.0
    }

    /// Puts the name of what was being done before the message.
    #[doc(hidden)]
    pub fn within(self, name: &str) -> Self {
        Self::new(self.kind(), format!("{name}: {self}"))
    }

    // Not a `From`, which would put the queue's type in the public API.
    #[doc(hidden)]
    pub fn from_fault(fault: Fault) -> Self {
        let kind = match fault.kind {
            FaultKind::OutOfMemory => ErrorKind::OutOfMemory,
            FaultKind::Compile => ErrorKind::Compile,
            FaultKind::Unsupported => ErrorKind::Unsupported,
            FaultKind::Launch => ErrorKind::LaunchFailed,
            FaultKind::Lost => ErrorKind::DeviceLost,
            FaultKind::Data => ErrorKind::InvalidData,
        };
        Self::new(kind, fault.message)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.1)
    }
}

impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?}: {self}", self.kind())
    }
}

impl std::error::Error for Error {}
