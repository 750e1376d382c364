//! Device memory that is free for reuse.

use std::collections::{BTreeMap, VecDeque};
use std::sync::atomic::{AtomicU64, Ordering};

use super::ranges::Ranges;
use crate::Memory;

/// An allocation with its size.
pub(crate) struct Block {
    pub memory: Box<dyn Memory>,
    pub capacity: usize,
    /// No other allocation of the process has the same.
    pub id: u64,
    /// Whether it is another library's, and so is never pooled.
    pub is_adopted: bool,
}

impl Block {
    pub fn new(memory: Box<dyn Memory>, capacity: usize) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        Self { memory, capacity, id: NEXT.fetch_add(1, Ordering::Relaxed), is_adopted: false }
    }
}

/// The size to allocate for `bytes`: one of eight classes per doubling, and never 2 MiB more than needed.
pub(crate) fn capacity_for(bytes: usize) -> Option<usize> {
    let step = (bytes.checked_next_power_of_two()? / 16).clamp(256, 2 << 20);
    bytes.max(1).checked_next_multiple_of(step)
}

/// Free blocks, and an account of those on their way back.
///
/// Putting a block never frees one, since freeing may wait for the device; [`Pool::evict`] does that.
#[derive(Default)]
pub(crate) struct Pool {
    /// By size, each with when it was put, the oldest first. An emptied list stays, as it will soon be filled again.
    free: BTreeMap<usize, VecDeque<(u64, Block)>>,
    clock: u64,
    pub free_bytes: usize,
    /// Bytes in all blocks, free or not.
    pub total_bytes: usize,
    /// Bytes in buffers that were dropped while pending work still used them.
    pub backlog_bytes: usize,
    /// Adopted blocks that are ready to go back to their owners.
    pub released: Vec<Block>,
    pub ranges: Ranges,
}

impl Pool {
    /// The smallest free block that holds `capacity` and wastes at most a quarter more. Among equals it is the most
    /// recently used, which is likeliest to be in a cache.
    pub fn take(&mut self, capacity: usize) -> Option<Block> {
        let mut fitting = self.free.range_mut(capacity..=capacity.saturating_add(capacity / 4));
        let (_, block) = fitting.find_map(|(_, blocks)| blocks.pop_back())?;
        self.free_bytes -= block.capacity;
        Some(block)
    }

    pub fn put(&mut self, block: Block) {
        if block.is_adopted {
            return self.released.push(block);
        }
        self.clock += 1;
        self.free_bytes += block.capacity;
        self.free.entry(block.capacity).or_default().push_back((self.clock, block));
    }

    /// Gives up the least recently used blocks until at most `keep` bytes are free.
    /// The caller drops them once it holds no lock.
    pub fn evict(&mut self, keep: usize) -> Vec<Block> {
        let mut evicted = Vec::new();
        while self.free_bytes > keep {
            self.free.retain(|_, blocks| !blocks.is_empty());
            let oldest = self.free.values_mut().min_by_key(|blocks| blocks[0].0);
            let (_, block) = oldest.and_then(VecDeque::pop_front).expect("free bytes are in blocks");
            self.free_bytes -= block.capacity;
            self.total_bytes -= block.capacity;
            evicted.push(block);
        }
        evicted
    }
}
