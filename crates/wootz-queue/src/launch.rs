//! How a launch describes itself to the queue.

use std::fmt;
use std::sync::Arc;

use crate::Buffer;
use crate::buffer::Tracked;

/// One unit of work, as far as ordering and failures are concerned.
pub struct Launch<'a> {
    /// What failures call it.
    pub name: Name,
    /// The buffers that it touches. A buffer that is both read and written appears twice.
    pub bindings: &'a [Binding<'a>],
    /// What it means when the launch reports a data error.
    pub data_error: &'static str,
}

/// A buffer, and what a launch does to it.
#[derive(Clone, Copy)]
pub struct Binding<'a> {
    /// The buffer.
    pub buffer: &'a Buffer,
    /// What happens to it.
    pub access: Access,
}

impl Binding<'_> {
    /// What it does to each part of the buffer. Overwriting that may leave some of a peer as it was.
    pub(crate) fn uses(&self) -> impl Iterator<Item = (&Arc<Tracked>, Access)> + Clone {
        self.buffer.parts().map(|part| match self.access {
            Access::Overwrite if !self.buffer.covers(part) => (part, Access::Write),
            access => (part, access),
        })
    }
}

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
