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

impl Launch<'_> {
    /// Shows `visit` what it does to each part of each buffer. Overwriting one may leave some of a peer as it was.
    #[inline]
    pub(crate) fn for_each_use(&self, mut visit: impl FnMut(&Arc<Tracked>, Access)) {
        for &Binding { buffer, access } in self.bindings {
            visit(&buffer.tracked, access);
            for peer in buffer.peers() {
                visit(
                    peer,
                    if access == Access::Overwrite && !buffer.covers(peer) { Access::Write } else { access },
                );
            }
        }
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
