//! One device's pending work and memory, and the waits that span its queues.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::batch::Ticket;
use crate::memory::{Block, Pool, capacity_for};
use crate::pending::Pending;
use crate::sync::{Condvar, Mutex, MutexGuard, lock};
use crate::{Driver, Fault, FaultKind, Limits, Stream, interrupt};

/// Owns a device's queues and buffers.
///
/// Locks are taken in this order: `pending`, a buffer's hazards, `pool`.
pub struct Scheduler {
    pub(crate) driver: Arc<dyn Driver>,
    pub(crate) limits: Limits,
    pub(crate) batch_limit: usize,
    pending: Mutex<Pending>,
    pub(crate) claim_released: Condvar,
    pub(crate) pool: Arc<Mutex<Pool>>,
    pub(crate) forks: AtomicUsize,
}

/// What a device has done and holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Launches so far, on all queues.
    pub launches: u64,
    /// Batches committed so far. While the device is the bottleneck, this stays well below `launches`.
    pub commits: u64,
    /// Queues with an open batch, or a committed one that has not been seen to end.
    pub queues_with_pending: usize,
    /// Bytes of device memory held, in arrays, scratch and the pool.
    pub allocated_bytes: usize,
    /// The part of `allocated_bytes` that is free for reuse.
    pub pooled_bytes: usize,
}

pub(crate) type Guard<'a> = MutexGuard<'a, Pending>;

impl Scheduler {
    /// A scheduler whose batches hold at most `batch_limit` launches.
    pub fn new(driver: Arc<dyn Driver>, batch_limit: NonZeroUsize) -> Arc<Self> {
        Arc::new(Self {
            limits: driver.limits(),
            driver,
            batch_limit: batch_limit.get(),
            pending: Mutex::default(),
            claim_released: Condvar::new(),
            pool: Arc::default(),
            forks: AtomicUsize::new(0),
        })
    }

    /// An allocation of at least `bytes`, from the pool if it can be.
    pub(crate) fn block(&self, bytes: usize) -> Result<Block, Fault> {
        self.usable()?;
        let capacity = capacity_for(bytes)
            .filter(|&capacity| isize::try_from(capacity).is_ok())
            .ok_or_else(|| Fault::new(FaultKind::OutOfMemory, format!("cannot allocate {bytes} bytes")))?;
        let pooled = lock(&self.pool).take(capacity);
        pooled.or_else(|| self.reclaim(capacity)).map_or_else(|| self.alloc_fresh(capacity), Ok)
    }

    /// Looks for a block among those that pending work holds, and waits for that work while it holds too much.
    fn reclaim(&self, capacity: usize) -> Option<Block> {
        let mut pending = self.pending();
        pending.prune_all();
        loop {
            let mut pool = lock(&self.pool);
            let block = pool.take(capacity);
            if block.is_some() || pool.backlog_bytes <= self.limits.backlog_bytes {
                return block;
            }
            drop(pool);
            let batch = pending.holding_a_dropped_buffer()?;
            pending = self.settle(pending, &[batch]).ok()?;
        }
    }

    fn alloc_fresh(&self, capacity: usize) -> Result<Block, Fault> {
        self.shrink_pool(self.limits.pool_bytes);
        let memory = match self.driver.alloc(capacity) {
            Err(fault) if fault.kind == FaultKind::OutOfMemory => {
                drop(self.settle_while(self.pending(), |pending| pending.holding_a_dropped_buffer()));
                self.shrink_pool(0);
                self.driver.alloc(capacity)
            }
            outcome => outcome,
        }?;
        lock(&self.pool).total_bytes += capacity;
        Ok(Block::new(memory, capacity))
    }

    /// Gives free memory back to the driver until at most `keep` bytes are left.
    pub fn shrink_pool(&self, keep: usize) {
        if self.usable().is_ok() {
            let evicted = lock(&self.pool).evict(keep);
            drop(evicted);
            self.release_adopted();
        }
    }

    /// Hands back the adopted memory that no work uses any more. That runs its owners' code, so no lock may be held.
    pub(crate) fn release_adopted(&self) {
        let released = std::mem::take(&mut lock(&self.pool).released);
        drop(released);
    }

    /// Commits every queue's open batch, without waiting.
    pub fn flush_all(&self) {
        self.pending().flush_all();
    }

    /// Waits for all work launched so far, on every queue.
    ///
    /// # Errors
    /// The oldest failure that has not been raised.
    pub fn wait_all(&self) -> Result<(), Fault> {
        let raised = self.settle_all()?.unraised.raise(|_| true);
        self.shrink_pool(self.limits.pool_bytes);
        raised
    }

    /// A snapshot of the counters.
    pub fn counters(&self) -> Counters {
        let pending = self.pending();
        let pool = lock(&self.pool);
        Counters {
            launches: pending.launches,
            commits: pending.commits,
            queues_with_pending: pending.queues_with_work(),
            allocated_bytes: pool.total_bytes,
            pooled_bytes: pool.free_bytes,
        }
    }

    /// Refuses a device that was left behind in the parent process.
    pub fn usable(&self) -> Result<(), Fault> {
        if self.forks() == 0 || self.driver.survives_fork() {
            return Ok(());
        }
        let message = "a GPU that was opened before a fork cannot be used in the child; use the CPU there, \
                       or start the child afresh (in Python, with multiprocessing's `spawn`)";
        Err(Fault::new(FaultKind::Lost, message))
    }

    /// How many forks lie between the process that opened the device and this one.
    pub(crate) fn forks(&self) -> usize {
        self.forks.load(Ordering::Relaxed)
    }

    pub(crate) fn pending(&self) -> Guard<'_> {
        lock(&self.pending)
    }

    pub(crate) fn stream(&self) -> Result<Box<dyn Stream>, Fault> {
        self.usable()?;
        self.driver.stream()
    }

    pub(crate) fn settle_all(&self) -> Result<Guard<'_>, Fault> {
        let pending = self.pending();
        let batches = pending.newest_of_each();
        self.settle(pending, &batches)
    }

    /// Settles the batches that `next` names, to keep within a bound. A callback that cannot wait goes past the bound.
    pub(crate) fn settle_while<'a>(
        &'a self,
        mut pending: Guard<'a>,
        next: impl Fn(&mut Pending) -> Option<Ticket>,
    ) -> Guard<'a> {
        while let Some(batch) = next(&mut pending) {
            let Ok(settled) = self.settle(pending, &[batch]) else { return self.pending() };
            pending = settled;
        }
        pending
    }

    /// Commits, waits for and retires `batches`, letting go of the lock while it blocks. Raises none of their failures.
    ///
    /// # Errors
    /// The wait would never end: this thread is in a callback that they follow, or the device is a parent process's.
    /// Or it was interrupted.
    pub(crate) fn settle<'a>(
        &'a self,
        mut pending: Guard<'a>,
        batches: &[Ticket],
    ) -> Result<Guard<'a>, Fault> {
        self.usable()?;
        batches.iter().for_each(|&batch| pending.start(batch));
        for &goal in batches {
            while let Some((batch, fence)) = pending.next_towards(goal) {
                let fence = Arc::clone(fence);
                pending.waits.enter(fence.callback())?;
                drop(pending);
                let outcome = interrupt::wait(&*fence).map(|()| fence.wait());
                pending = self.pending();
                pending.waits.leave();
                pending.retire(batch, outcome?);
            }
        }
        Ok(pending)
    }
}
