//! Who uses an allocation, and whether its contents are valid.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::batch::Ticket;
use crate::failure::Failure;
use crate::{Access, Fault};

/// The pending and present uses of a buffer. Locked only under the device's lock, which a fork relies on.
#[derive(Default)]
pub(crate) struct Hazards {
    writer: Option<Ticket>,
    /// Each queue's last batch to read it since `writer`.
    readers: SmallVec<[Ticket; 2]>,
    pub host_readers: usize,
    pub host_writer: bool,
    /// The failure that makes its contents invalid, as of the last retired batch.
    pub spoiler: Option<Arc<Failure>>,
    /// The last batch that may spoil it with the device working well: by a data error, or by reading what one spoiled.
    doubt: Option<Ticket>,
}

impl Hazards {
    /// The batches that must end before an access. Readers do not wait for each other.
    pub fn conflicts(&self, writes: bool) -> impl Iterator<Item = Ticket> {
        self.writer.into_iter().chain(if writes { &self.readers[..] } else { &[] }.iter().copied())
    }

    /// Whether a host copy that is under way rules out an access.
    pub fn is_claimed_against(&self, writes: bool) -> bool {
        self.host_writer || (writes && self.host_readers > 0)
    }

    /// Whether it takes a wait to know that the contents are valid.
    pub fn is_in_doubt(&self, is_pending: impl Fn(Ticket) -> bool) -> bool {
        self.spoiler.is_some() || self.doubt.is_some_and(is_pending)
    }

    /// Ends the host's copies without their help, and says whether that spoiled the contents.
    pub fn abandon_claims(&mut self, cause: &Fault) -> bool {
        self.host_readers = 0;
        let was_written = std::mem::take(&mut self.host_writer);
        if was_written {
            self.spoiler =
                Some(Failure::of_copy(Fault::new(cause.kind, format!("a copy to it failed: {cause}"))));
        }
        was_written
    }

    /// Notes an access by `batch`, which has been ordered after all that conflicts with it.
    #[inline]
    pub fn note(
        &mut self,
        batch: Ticket,
        access: Access,
        is_in_doubt: bool,
        is_pending: impl Fn(Ticket) -> bool,
    ) {
        if access.writes() {
            self.writer = Some(batch);
            self.readers.clear();
            self.doubt = if is_in_doubt { Some(batch) } else { self.doubt };
        } else if let Some(known) = self.readers.iter_mut().find(|known| known.queue == batch.queue) {
            *known = batch;
        } else {
            self.readers.retain(|known| is_pending(*known));
            self.readers.push(batch);
        }
    }
}
