//! Buffers: who last used each, and the host's reads and writes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use smallvec::SmallVec;

use crate::failure::Failure;
use crate::pending::{Pending, Ticket, Tickets};
use crate::pool::{Block, Pool};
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
}

impl Hazards {
    /// The batches that must end before an access. Readers do not wait for each other.
    pub fn conflicts(&self, writes: bool) -> impl Iterator<Item = Ticket> {
        self.writer.into_iter().chain(self.readers.iter().copied().filter(move |_| writes))
    }

    /// Whether a host copy that is under way rules out an access.
    pub fn is_claimed_against(&self, writes: bool) -> bool {
        self.host_writer || (writes && self.host_readers > 0)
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
    pub fn note(&mut self, batch: Ticket, access: Access, pending: &Pending) {
        if access.writes() {
            self.writer = Some(batch);
            self.readers.clear();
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
    pool: Arc<Mutex<Pool>>,
}

impl Tracked {
    pub fn hazards(&self) -> MutexGuard<'_, Hazards> {
        lock(&self.hazards)
    }

    pub fn spoiler(&self) -> Option<Arc<Failure>> {
        self.hazards().spoiler.clone()
    }

    pub fn is_dropped(&self) -> bool {
        self.is_dropped.load(Ordering::Relaxed)
    }

    fn block(&self) -> &Block {
        self.block.as_ref().expect("the block stays until the drop")
    }
}

impl Drop for Tracked {
    fn drop(&mut self) {
        if let Some(block) = self.block.take() {
            let mut pool = lock(&self.pool);
            pool.backlog_bytes -= block.capacity;
            pool.put(block);
        }
    }
}

/// Device memory whose uses are tracked. Dropping it never waits.
pub struct Buffer {
    pub(crate) tracked: Arc<Tracked>,
    scheduler: Arc<Scheduler>,
    len: usize,
}

impl Buffer {
    pub(crate) fn new(scheduler: &Arc<Scheduler>, block: Block, len: usize) -> Self {
        let pool = Arc::clone(&scheduler.pool);
        let tracked = Arc::new(Tracked {
            block: Some(block),
            hazards: Mutex::default(),
            is_dropped: false.into(),
            pool,
        });
        Self { tracked, scheduler: Arc::clone(scheduler), len }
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
        &*self.tracked.block().memory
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
            self.tracked.hazards().spoiler = outcome.clone().err().map(Failure::of_copy);
        }
        outcome
    }

    /// Raises a failure that a wait for `batches`, on this buffer's behalf, has seen.
    /// A data error belongs to its launch, so it shows only through the buffers that it spoiled.
    pub(crate) fn raise(&self, pending: &mut Pending, batches: &[Ticket]) -> Result<(), Fault> {
        let spoiler = self.tracked.spoiler();
        pending.unraised.raise(|failure| {
            spoiler.as_ref().is_some_and(|spoiler| Arc::ptr_eq(spoiler, failure))
                || (failure.fault.kind != FaultKind::Data && batches.contains(&failure.batch))
        })
    }

    pub(crate) fn conflicts(&self, writes: bool) -> Tickets {
        self.tracked.hazards().conflicts(writes).collect()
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
        // The long wait comes before the claim, so that other threads can go on launching meanwhile.
        let pending = scheduler.pending();
        let mut waited = buffer.conflicts(writes);
        let mut pending = scheduler.settle(pending, &waited)?;
        while buffer.tracked.hazards().is_claimed_against(writes) {
            pending = sleep(&scheduler.claim_released, pending);
        }
        {
            let mut hazards = buffer.tracked.hazards();
            hazards.host_writer = writes;
            hazards.host_readers += usize::from(!writes);
        }
        pending.claimed.push(Arc::clone(&buffer.tracked));
        let claim = Self { buffer, writes };
        let launched_meanwhile = buffer.conflicts(writes);
        let mut pending = scheduler.settle(pending, &launched_meanwhile)?;
        waited.extend(launched_meanwhile);
        let raised = buffer.raise(&mut pending, &waited);
        let spoiler = buffer.tracked.spoiler().filter(|_| !writes);
        drop(pending);
        raised.and(spoiler.map_or(Ok(claim), |spoiler| Err(spoiler.as_stale_read())))
    }
}

impl Drop for Claim<'_> {
    fn drop(&mut self) {
        let scheduler = &*self.buffer.scheduler;
        let mut pending = scheduler.pending();
        {
            let mut hazards = self.buffer.tracked.hazards();
            hazards.host_writer = false;
            hazards.host_readers -= usize::from(!self.writes);
        }
        if let Some(index) = pending.claimed.iter().position(|other| Arc::ptr_eq(other, &self.buffer.tracked))
        {
            pending.claimed.swap_remove(index);
        }
        pending.flush_all();
        scheduler.claim_released.notify_all();
    }
}
