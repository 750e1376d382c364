//! Buffers, and the host's reads, writes and waits.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use crate::batch::{Ticket, Tickets};
use crate::failure::Failure;
use crate::interrupt::uninterruptible;
use crate::memory::{Block, Tracked};
use crate::pending::Pending;
use crate::sync::sleep;
use crate::{Fault, FaultKind, Memory, Scheduler};

/// Device memory whose uses are tracked. Dropping it never waits.
pub struct Buffer {
    pub(crate) tracked: Arc<Tracked>,
    /// It comes after `tracked`, whose drop it follows up.
    pub(crate) adopted: Option<Adopted>,
    pub(crate) scheduler: Arc<Scheduler>,
    len: usize,
}

/// What a buffer of another library's memory has besides.
pub(crate) struct Adopted {
    /// Those that tracked some of its addresses first. Each of its uses is one of theirs too.
    pub peers: Vec<Arc<Tracked>>,
    pub is_read_only: bool,
    pub scheduler: Arc<Scheduler>,
}

impl Drop for Adopted {
    fn drop(&mut self) {
        self.peers.clear();
        self.scheduler.release_adopted();
    }
}

impl Scheduler {
    /// Makes a buffer with arbitrary contents, from the pool if it can.
    pub fn alloc(self: &Arc<Self>, bytes: usize) -> Result<Buffer, Fault> {
        Ok(Buffer::new(self, self.block(bytes)?, bytes))
    }

    /// Waits for the work that reads or writes any of `buffers`.
    ///
    /// # Errors
    /// A failure of one of those batches, or one that spoiled a buffer, unless it has been raised.
    pub fn wait_buffers(&self, buffers: &[&Buffer]) -> Result<(), Fault> {
        self.wait_buffers_where(buffers, |_| true)
    }

    pub(crate) fn wait_buffers_where(
        &self,
        buffers: &[&Buffer],
        on_queue: impl Fn(u64) -> bool,
    ) -> Result<(), Fault> {
        let pending = self.pending();
        let batches: Tickets =
            buffers.iter().flat_map(|buffer| buffer.conflicts(true)).filter(|b| on_queue(b.queue)).collect();
        let mut pending = self.settle(pending, &batches)?;
        pending.flush_all();
        buffers.iter().try_for_each(|buffer| buffer.raise(&mut pending, &batches))
    }
}

impl Buffer {
    pub(crate) fn new(scheduler: &Arc<Scheduler>, block: Block, len: usize) -> Self {
        let tracked = Arc::new(Tracked::new(block, &scheduler.pool));
        Self { tracked, adopted: None, scheduler: Arc::clone(scheduler), len }
    }

    /// The size that was asked for, in bytes.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether that size is zero. There is an allocation all the same.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The allocation, for a launch that binds this buffer.
    pub fn memory(&self) -> &dyn Memory {
        self.tracked.memory()
    }

    /// Where it starts, on a device whose memory other libraries can share.
    pub fn address(&self) -> Option<usize> {
        self.tracked.address
    }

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

    /// Tells its allocation from every other, past or present. A buffer that reuses it from the pool has the same.
    pub fn allocation_id(&self) -> u64 {
        self.tracked.block().id
    }

    /// Waits for the work that writes this buffer, then copies from `offset` to the host.
    ///
    /// # Errors
    /// The wait saw a failure, or an earlier one spoiled the contents.
    ///
    /// # Panics
    /// If the range is out of bounds.
    pub fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Fault> {
        assert!(offset <= self.len && into.len() <= self.len - offset, "read out of bounds");
        let _claim = Claim::take(self, false)?;
        if into.is_empty() { Ok(()) } else { self.memory().read(offset, into) }
    }

    /// Waits for the work that reads or writes this buffer, then copies from the host to `offset`.
    ///
    /// # Errors
    /// The wait saw a failure; nothing is written then.
    ///
    /// # Panics
    /// If the range is out of bounds.
    pub fn write(&self, offset: usize, from: &[u8]) -> Result<(), Fault> {
        assert!(offset <= self.len && from.len() <= self.len - offset, "write out of bounds");
        let _claim = Claim::take(self, true)?;
        let outcome = if from.is_empty() { Ok(()) } else { self.memory().write(offset, from) };
        if outcome.is_err() || from.len() == self.len {
            let mut pending = self.scheduler.pending();
            pending.anything_failed |= outcome.is_err();
            for part in self.parts().filter(|part| outcome.is_err() || self.covers(part)) {
                part.hazards().spoiler = outcome.clone().err().map(Failure::of_copy);
            }
        }
        outcome
    }

    /// Raises a failure that a wait for `batches`, on this buffer's behalf, has seen.
    /// A data error belongs to its launch, so it shows only through the buffers that it spoiled.
    pub(crate) fn raise(&self, pending: &mut Pending, batches: &[Ticket]) -> Result<(), Fault> {
        let spoiler = self.spoiler();
        pending.unraised.raise(|failure| {
            spoiler.as_ref().is_some_and(|spoiler| Arc::ptr_eq(spoiler, failure))
                || (failure.fault.kind != FaultKind::Data && batches.contains(&failure.batch))
        })
    }

    pub(crate) fn conflicts(&self, writes: bool) -> Tickets {
        self.parts().flat_map(|part| part.hazards().conflicts(writes).collect::<Tickets>()).collect()
    }

    /// Refuses contents that a failure has spoiled. The device's lock is held.
    pub(crate) fn expect_unspoiled(&self) -> Result<(), Fault> {
        self.spoiler().map_or(Ok(()), |spoiler| Err(spoiler.as_stale_read()))
    }

    fn spoiler(&self) -> Option<Arc<Failure>> {
        self.parts().find_map(|part| part.spoiler())
    }

    /// Those who track its uses: itself, and its peers if it is adopted.
    pub(crate) fn parts(&self) -> impl Iterator<Item = &Arc<Tracked>> {
        std::iter::once(&self.tracked).chain(self.peers())
    }

    #[inline]
    pub(crate) fn peers(&self) -> &[Arc<Tracked>] {
        self.adopted.as_ref().map_or(&[], |adopted| &adopted.peers)
    }

    /// Whether it spans all of one of its parts.
    pub(crate) fn covers(&self, part: &Arc<Tracked>) -> bool {
        Arc::ptr_eq(&self.tracked, part) || {
            let (own, other) = (self.tracked.addresses(), part.addresses());
            own.start <= other.start && other.end <= own.end
        }
    }
}

impl Drop for Buffer {
    fn drop(&mut self) {
        self.tracked.mark_dropped();
    }
}

/// The host's right to copy from or to a buffer. Whatever conflicts with it waits until it is dropped.
struct Claim<'a> {
    buffer: &'a Buffer,
    writes: bool,
}

impl<'a> Claim<'a> {
    fn take(buffer: &'a Buffer, writes: bool) -> Result<Self, Fault> {
        let scheduler = &*buffer.scheduler;
        if let Some(foreign) = scheduler.driver.foreign_streams().filter(|_| buffer.is_shared()) {
            scheduler.usable().and_then(|()| foreign.wait_default())?;
        }
        // The long wait comes before the claim, so that other threads can go on launching meanwhile.
        let pending = scheduler.pending();
        let mut waited = buffer.conflicts(writes);
        let mut pending = scheduler.settle(pending, &waited)?;
        while buffer.parts().any(|part| part.hazards().is_claimed_against(writes)) {
            pending = sleep(&scheduler.claim_released, pending);
        }
        for part in buffer.parts() {
            let mut hazards = part.hazards();
            hazards.host_writer = writes;
            hazards.host_readers += usize::from(!writes);
            pending.claimed.push(Arc::clone(part));
        }
        let claim = Self { buffer, writes };
        let launched_meanwhile = buffer.conflicts(writes);
        // Whoever would interrupt this wait may need a lock that is held by a thread which waits for the claim.
        let mut pending = uninterruptible(|| scheduler.settle(pending, &launched_meanwhile))?;
        waited.extend(launched_meanwhile);
        let raised = buffer.raise(&mut pending, &waited);
        let valid = if writes { Ok(()) } else { buffer.expect_unspoiled() };
        drop(pending);
        raised.and(valid).map(|()| claim)
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let scheduler = &*self.buffer.scheduler;
        let mut pending = scheduler.pending();
        for part in self.buffer.parts() {
            let mut hazards = part.hazards();
            hazards.host_writer = false;
            hazards.host_readers -= usize::from(!self.writes);
            if let Some(index) = pending.claimed.iter().position(|other| Arc::ptr_eq(other, part)) {
                pending.claimed.swap_remove(index);
            }
        }
        pending.flush_all();
        scheduler.claim_released.notify_all();
    }
}
