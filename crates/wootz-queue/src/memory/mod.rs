//! Allocations: the pool that they come from, and the tracking of their uses.

mod hazards;
mod pool;
mod ranges;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use self::hazards::Hazards;
pub(crate) use self::pool::{Block, Pool, capacity_for};
use crate::Memory;
use crate::failure::Failure;
use crate::sync::{Mutex, MutexGuard, lock};

/// The part of a buffer that batches share. Its memory returns to the pool with the last of them.
pub(crate) struct Tracked {
    /// `None` only during the drop.
    block: Option<Block>,
    hazards: Mutex<Hazards>,
    is_dropped: AtomicBool,
    pub address: Option<usize>,
    /// How many times it is lent to other libraries.
    pub loans: AtomicUsize,
    /// Whether it is in the table of shared addresses.
    pub is_listed: AtomicBool,
    pool: Arc<Mutex<Pool>>,
}

impl Tracked {
    pub fn new(block: Block, pool: &Arc<Mutex<Pool>>) -> Self {
        Self {
            address: block.memory.address(),
            block: Some(block),
            hazards: Mutex::default(),
            is_dropped: false.into(),
            loans: 0.into(),
            is_listed: false.into(),
            pool: Arc::clone(pool),
        }
    }

    #[inline]
    pub fn hazards(&self) -> MutexGuard<'_, Hazards> {
        lock(&self.hazards)
    }

    pub fn spoiler(&self) -> Option<Arc<Failure>> {
        self.hazards().spoiler.clone()
    }

    /// Notes that its buffer is gone, so that only batches keep it from the pool.
    pub fn mark_dropped(&self) {
        self.is_dropped.store(true, Ordering::Relaxed);
        lock(&self.pool).backlog_bytes += self.block().capacity;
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

    pub fn block(&self) -> &Block {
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
