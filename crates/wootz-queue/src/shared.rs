//! Memory that other libraries can reach: theirs that we have adopted, and ours that we have lent.
//!
//! They know nothing of our queues. So a launch on such memory runs on the device's default stream or,
//! where the device has no streams, ends before it returns.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::buffer::Adopted;
use crate::memory::{Block, Tracked};
use crate::sync::lock;
use crate::{Access, Binding, Buffer, Fault, Launch, Memory, Name, Queue, Scheduler, Stream};

impl Scheduler {
    /// Makes a buffer of `bytes` of another library's memory, which has an [address](Memory::address). That is dropped
    /// after the buffer and the last batch that uses it, with no lock held.
    pub fn adopt(self: &Arc<Self>, memory: Box<dyn Memory>, bytes: usize, is_read_only: bool) -> Buffer {
        self.limit_backlog();
        let mut buffer = Buffer::new(self, Block { is_adopted: true, ..Block::new(memory, bytes) }, bytes);
        buffer.adopted = Some(Adopted { peers: buffer.list(), is_read_only, scheduler: Arc::clone(self) });
        buffer
    }

    /// Waits while pending work keeps too much dropped memory from its owners.
    fn limit_backlog(&self) {
        let is_over = || lock(&self.pool).backlog_bytes > self.limits.backlog_bytes;
        drop(self.settle_while(self.pending(), |pending| {
            is_over().then(|| pending.holding_a_dropped_buffer()).flatten()
        }));
    }
}

impl Buffer {
    /// Enters it in the table of shared addresses, and gives its peers there.
    fn list(&self) -> Vec<Arc<Tracked>> {
        self.tracked.is_listed.store(true, Ordering::Relaxed);
        let mut peers = lock(&self.scheduler.pool).ranges.enter(self.tracked.addresses(), &self.tracked);
        peers.sort_unstable_by_key(Arc::as_ptr);
        peers.dedup_by_key(|peer| Arc::as_ptr(peer));
        peers
    }
}

impl Queue {
    /// Lends a buffer that has an address to another library, until [`Self::take_back`]. On a device with streams the
    /// default one waits for the work on the buffer, and `order` can have others do so. The host then waits only if
    /// that work may have met a data error.
    ///
    /// # Errors
    /// The buffer is spoiled, or the device is lost.
    pub fn lend(
        &self,
        buffer: &Buffer,
        order: impl FnOnce(&mut dyn Stream) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        self.scheduler.usable()?;
        buffer.tracked.loans.fetch_add(1, Ordering::Relaxed);
        drop(buffer.list());
        let has_streams = self.scheduler.driver.foreign_streams().is_some();
        let is_in_doubt = {
            let pending = self.scheduler.pending();
            buffer.parts().any(|part| part.hazards().is_in_doubt(|batch| pending.is_pending(batch)))
        };
        let hand_over = || {
            if is_in_doubt || !has_streams {
                self.scheduler.wait_buffers(&[buffer])?;
                buffer.read(0, &mut [])?;
            }
            if has_streams { self.mark("export", buffer, order) } else { Ok(()) }
        };
        hand_over().inspect_err(|_| _ = buffer.tracked.loans.fetch_sub(1, Ordering::Relaxed))
    }

    /// Ends a loan. The borrower may still have work on the buffer queued, so this queue waits for all such work.
    ///
    /// # Errors
    /// That wait could not be queued, so the memory must not be used again.
    pub fn take_back(&self, buffer: &Buffer) -> Result<(), Fault> {
        buffer.tracked.loans.fetch_sub(1, Ordering::Relaxed);
        let Some(foreign) = self.scheduler.driver.foreign_streams() else { return Ok(()) };
        self.mark("import", buffer, |stream| foreign.after_all(stream)).map(|()| self.flush())
    }

    /// Stands in the queue for what another library may do to `buffer`.
    fn mark(
        &self,
        name: &'static str,
        buffer: &Buffer,
        order: impl FnOnce(&mut dyn Stream) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let bindings = &[Binding { buffer, access: Access::Write }];
        self.launch(Launch { name: Name::Static(name), bindings, data_error: "" }, |stream, _| order(stream))
    }
}
