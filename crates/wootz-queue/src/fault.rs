//! What can go wrong on a device, or with pending work.

/// Something that went wrong on a device or with pending work.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fault {
    /// The sort of fault.
    pub kind: FaultKind,
    /// What happened, for a person.
    pub message: String,
}

/// The sorts of [`Fault`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FaultKind {
    /// An allocation failed; the device still works.
    OutOfMemory,
    /// A kernel did not compile. The message has the compiler's log.
    Compile,
    /// The device or its libraries cannot do this.
    Unsupported,
    /// A launch or copy failed.
    Launch,
    /// The device can no longer be used.
    Lost,
    /// A launch met a value that its operation does not allow.
    Data,
}

impl Fault {
    /// A fault of the given kind.
    pub fn new(kind: FaultKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into() }
    }

    /// What a forked child makes of work that had not ended.
    pub(crate) fn unfinished() -> Self {
        Self::new(FaultKind::Launch, "this process was forked before it ended; synchronize before forking")
    }
}

impl std::fmt::Display for Fault {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Fault {}
