//! How a launch describes itself to the queue.

use std::sync::Arc;

use crate::memory::Tracked;
use crate::{Access, Buffer, Name};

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
