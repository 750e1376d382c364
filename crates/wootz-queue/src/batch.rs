//! The words for what a batch holds.

use std::fmt;
use std::sync::Arc;

use smallvec::SmallVec;

/// Names a batch. Numbers count up along a queue, and a queue's id is never reused.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket {
    pub queue: u64,
    pub number: u64,
}

pub(crate) type Tickets = SmallVec<[Ticket; 4]>;

/// What a launch does to a buffer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Its contents feed the results.
    Read,
    /// Some of it is written.
    Write,
    /// All of it is written, so whatever spoiled it before no longer matters.
    Overwrite,
}

impl Access {
    pub(crate) fn writes(self) -> bool {
        self != Self::Read
    }
}

/// A kernel's name, cheap to clone.
#[derive(Clone, Debug)]
pub enum Name {
    /// A built-in operation's.
    Static(&'static str),
    /// One that is known only at run time.
    Shared(Arc<str>),
}

impl Name {
    /// The text.
    pub fn as_str(&self) -> &str {
        match self {
            Self::Static(name) => name,
            Self::Shared(name) => name,
        }
    }
}

impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
