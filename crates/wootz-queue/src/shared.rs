//! Memory that other libraries can reach: theirs that we have adopted, and ours that we have lent.
//!
//! They know nothing of our queues. So a launch on such memory runs on the device's default stream or,
//! where the device has no streams, ends before it returns.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Weak};

use crate::buffer::Tracked;
use crate::pending::Ticket;
use crate::pool::Block;
use crate::scheduler::Guard;
use crate::sync::lock;
use crate::{Access, Binding, Buffer, Fault, Launch, Memory, Name, Queue, Scheduler, Stream};

/// The streams that other libraries have on a device. Only the last method may block.
pub trait ForeignStreams {
    /// Sends what is encoded on `stream` from now on to the default stream, or back to its own, keeping its order.
    fn redirect(&self, stream: &mut dyn Stream, to_default: bool) -> Result<(), Fault>;

    /// Makes what is encoded on `stream` from now on wait for the work so far of every stream of the process, for when
    /// there is no telling which of them matter or still exist.
    fn after_all(&self, stream: &mut dyn Stream) -> Result<(), Fault>;

    /// Blocks until the default stream's work so far has ended.
    fn wait_default(&self) -> Result<(), Fault>;
}

/// Who tracks each shared address. Buffers that overlap find the same one here, so their uses are ordered.
#[derive(Default)]
pub(crate) struct Ranges(BTreeMap<usize, (usize, Weak<Tracked>)>);

impl Ranges {
    /// Gives `own` the parts of `range` that nobody tracks, and returns those who track the rest.
    fn enter(&mut self, range: Range<usize>, own: &Arc<Tracked>) -> Vec<Arc<Tracked>> {
        let (mut peers, mut start) = (Vec::new(), range.start);
        for (taken, tracked) in self.overlapping(&range) {
            let Some(peer) = tracked.upgrade() else {
                self.0.remove(&taken.start);
                continue;
            };
            if start < taken.start {
                self.0.insert(start, (taken.start, Arc::downgrade(own)));
            }
            start = taken.end;
            peers.push(peer);
        }
        if start < range.end {
            self.0.insert(start, (range.end, Arc::downgrade(own)));
        }
        peers
    }

    /// Forgets those in `range` that have been dropped.
    pub fn sweep(&mut self, range: &Range<usize>) {
        for (taken, _) in self.overlapping(range).iter().filter(|(_, tracked)| tracked.strong_count() == 0) {
            self.0.remove(&taken.start);
        }
    }

    fn overlapping(&self, range: &Range<usize>) -> Vec<(Range<usize>, Weak<Tracked>)> {
        let below = self.0.range(..range.end).rev().take_while(|(_, (end, _))| *end > range.start);
        let mut found: Vec<_> =
            below.map(|(&start, (end, tracked))| (start..*end, tracked.clone())).collect();
        found.reverse();
        found
    }
}

/// What a buffer of another library's memory has besides.
pub(crate) struct Adopted {
    /// Those that tracked some of its addresses first. Each of its uses is one of theirs too.
    pub peers: Vec<Arc<Tracked>>,
    pub is_read_only: bool,
    scheduler: Arc<Scheduler>,
}

impl Drop for Adopted {
    fn drop(&mut self) {
        self.peers.clear();
        self.scheduler.release_adopted();
    }
}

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

    /// Hands back the adopted memory that no work uses any more. That runs its owners' code, so no lock may be held.
    pub(crate) fn release_adopted(&self) {
        let released = std::mem::take(&mut lock(&self.pool).released);
        drop(released);
    }

    /// Starts the batch of a launch on shared memory. It waits if nothing else would order the launch, or if that may
    /// leave an error in the memory, since the other library could not see that.
    pub(crate) fn finish_shared<'a>(
        &'a self,
        mut pending: Guard<'a>,
        batch: Ticket,
        bindings: &[Binding<'_>],
        is_in_doubt: bool,
    ) -> Result<(), Fault> {
        pending.start(batch);
        let mut written = bindings.iter().filter(|bound| bound.access.writes() && bound.buffer.is_shared());
        let outcome = if self.driver.foreign_streams().is_none() || is_in_doubt && written.clone().count() > 0
        {
            self.settle(pending, &[batch]).and_then(|mut pending| {
                written.try_for_each(|bound| {
                    bound.buffer.raise(&mut pending, &[batch])?;
                    if is_in_doubt { bound.buffer.expect_unspoiled() } else { Ok(()) }
                })
            })
        } else {
            drop(pending);
            Ok(())
        };
        self.release_adopted();
        outcome
    }
}

impl Buffer {
    /// Whether it is another library's memory.
    pub fn is_adopted(&self) -> bool {
        self.adopted.is_some()
    }

    /// Whether its owner forbids writing it. The queue does not check this.
    pub fn is_read_only(&self) -> bool {
        self.adopted.as_ref().is_some_and(|adopted| adopted.is_read_only)
    }

    pub(crate) fn is_shared(&self) -> bool {
        self.is_adopted() || self.tracked.loans.load(Ordering::Relaxed) > 0
    }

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
            buffer.parts().any(|part| part.hazards().is_in_doubt(&pending))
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
