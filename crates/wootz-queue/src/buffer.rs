//! Buffers: who last used each, and the host's reads and writes.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use smallvec::SmallVec;

use crate::failure::Failure;
use crate::interrupt::uninterruptible;
use crate::pending::{Pending, Ticket, Tickets};
use crate::pool::{Block, Pool};
use crate::shared::Adopted;
use crate::sync::{Mutex, MutexGuard, lock, sleep};
use crate::{Access, Fault, FaultKind, Memory, Scheduler};

/// The pending and present uses of a buffer. Locked only under the device's lock, which a fork relies on.
#[derive(Default)]
pub(crate) struct Hazards {
    writer: Option<Ticket>,
    /// Each queue's last batch to read it since `writer`.
    readers: SmallVec<[Ticket; 2]>,
    host_readers: usize,
    host_writer: bool,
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
    pub fn is_in_doubt(&self, pending: &Pending) -> bool {
        self.spoiler.is_some() || self.doubt.is_some_and(|batch| pending.is_pending(batch))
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
    pub fn note(&mut self, batch: Ticket, access: Access, is_in_doubt: bool, pending: &Pending) {
        if access.writes() {
            self.writer = Some(batch);
            self.readers.clear();
            self.doubt = if is_in_doubt { Some(batch) } else { self.doubt };
        } else if let Some(known) = self.readers.iter_mut().find(|known| known.queue == batch.queue) {
            *known = batch;
        } else {
            self.readers.retain(|known| pending.is_pending(*known));
            self.readers.push(batch);
        }
    }
}

/// The part of a buffer that batches share. Its memory returns to the pool with the last of them.
pub(crate) struct Tracked {
    /// `None` only during the drop.
    block: Option<Block>,
    hazards: Mutex<Hazards>,
    is_dropped: AtomicBool,
    address: Option<usize>,
    /// How many times it is lent to other libraries.
    pub loans: AtomicUsize,
    /// Whether it is in the table of shared addresses.
    pub is_listed: AtomicBool,
    pool: Arc<Mutex<Pool>>,
}

impl Tracked {
    #[inline]
    pub fn hazards(&self) -> MutexGuard<'_, Hazards> {
        lock(&self.hazards)
    }

    pub fn spoiler(&self) -> Option<Arc<Failure>> {
        self.hazards().spoiler.clone()
    }

    pub fn is_dropped(&self) -> bool {
        self.is_dropped.load(Ordering::Relaxed)
    }

    /// The addresses of memory that can be shared.
    pub fn addresses(&self) -> Range<usize> {
        let start = self.address.expect("shared memory has an address");
        start..start + self.block().capacity
    }

    pub fn memory(&self) -> &dyn Memory {
        &*self.block().memory
    }

    fn block(&self) -> &Block {
        self.block.as_ref().expect("the block stays until the drop")
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        let listed = self.is_listed.load(Ordering::Relaxed).then(|| self.addresses());
        if let Some(block) = self.block.take() {
            let mut pool = lock(&self.pool);
            listed.inspect(|addresses| pool.ranges.sweep(addresses));
            pool.backlog_bytes -= block.capacity;
            pool.put(block);
        }
    }
}

/// Device memory whose uses are tracked. Dropping it never waits.
pub struct Buffer {
    pub(crate) tracked: Arc<Tracked>,
    /// It comes after `tracked`, whose drop it follows up.
    pub(crate) adopted: Option<Adopted>,
    pub(crate) scheduler: Arc<Scheduler>,
    len: usize,
}

impl Buffer {
    pub(crate) fn new(scheduler: &Arc<Scheduler>, block: Block, len: usize) -> Self {
        let pool = Arc::clone(&scheduler.pool);
        let tracked = Arc::new(Tracked {
            address: block.memory.address(),
            block: Some(block),
            hazards: Mutex::default(),
            is_dropped: false.into(),
            loans: 0.into(),
            is_listed: false.into(),
            pool,
        });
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
        self.tracked.is_dropped.store(true, Ordering::Relaxed);
        lock(&self.tracked.pool).backlog_bytes += self.tracked.block().capacity;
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
