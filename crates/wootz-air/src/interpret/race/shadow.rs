//! The accesses that are remembered for each address. Memory is taken only for the spans that are touched.

use std::sync::{Mutex, MutexGuard, PoisonError};

use rustc_hash::FxHashMap;

use super::order::Order;
use super::stamp::{Effect, Stamp};
use crate::ir::Line;

/// Bytes in a [`Span`].
const SPAN: usize = 64;
/// The most bytes that share their stamps.
const WORD: usize = 4;

/// What an instruction sets out to do to memory.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Intent {
    Load,
    Store,
    AtomicLoad,
    AtomicStore,
    AtomicUpdate,
}

impl Intent {
    #[inline(always)]
    pub fn writes(self) -> bool {
        !matches!(self, Self::Load | Self::AtomicLoad)
    }

    fn is_atomic(self) -> bool {
        !matches!(self, Self::Load | Self::Store)
    }

    #[inline(always)]
    fn effect(self, changes: bool) -> Effect {
        match (self, changes) {
            (Self::Load, _) => Effect::READ,
            (Self::Store, true) => Effect::WRITE,
            (Self::Store, false) => Effect::REWRITE,
            (Self::AtomicLoad, _) | (_, false) => Effect::ATOMIC_READ,
            (_, true) => Effect::ATOMIC_WRITE,
        }
    }
}

/// An access that has just been made.
pub(crate) struct Event {
    pub address: usize,
    pub bytes: usize,
    /// The bits that it changed.
    pub changed: u64,
    pub intent: Intent,
    pub thread: usize,
    pub line: Line,
    /// Threadgroup memory has no value until it is written.
    pub is_threadgroup: bool,
}

#[derive(Clone, Copy)]
pub(crate) enum Finding {
    /// With this earlier access.
    Race(Stamp),
    /// It reads threadgroup memory, none of which has been written.
    Unwritten,
}

#[derive(Default)]
pub(crate) struct Shadow {
    spans: FxHashMap<usize, Span>,
    /// When each atomic variable was last released.
    releases: FxHashMap<usize, u64>,
}

/// The shadow of some consecutive bytes, in cells as large as the narrowest access to them, or a word.
struct Span {
    cell_shift: u32,
    /// A bit for each byte that has been written.
    written: u64,
    /// For each cell, the last plain write that changed it, and other accesses since. Each is empty until needed.
    writers: Vec<Writer>,
    others: Vec<[Stamp; 2]>,
}

#[derive(Clone, Copy, Default)]
struct Writer {
    stamp: Stamp,
    /// The simdgroups in which a thread has written the same value since, and so is sure to read it back.
    seconded_by: u32,
}

impl Shadow {
    pub fn clear(&mut self) {
        self.spans.clear();
        self.releases.clear();
    }

    /// An access is usually one cell, and this is inlined so that its size is known.
    #[inline(always)]
    pub fn record(&mut self, event: &Event, order: &mut Order) -> Option<Finding> {
        let &Event { address, bytes, intent, thread, is_threadgroup, .. } = event;
        let mut reads_nothing = !matches!(intent, Intent::Store | Intent::AtomicStore);
        let (widest, mut done) = ((address | bytes | WORD).trailing_zeros(), 0);
        while done < bytes {
            let span = self.spans.entry((address + done) / SPAN).or_insert_with(Span::new);
            let at = (address + done) % SPAN;
            span.refine(widest);
            let width = 1 << span.cell_shift;
            let cell_bytes = ((1 << width) - 1) << at;
            let is_unwritten = is_threadgroup && span.written & cell_bytes == 0;
            reads_nothing &= is_unwritten;
            span.written |= if intent.writes() { cell_bytes } else { 0 };
            let changes = is_unwritten || event.changed >> (8 * done) & ((1 << (8 * width)) - 1) != 0;
            let stamp = order.stamp(thread, event.line, intent.effect(changes));
            if let Err(earlier) = span.record(at >> span.cell_shift, stamp, order) {
                return Some(Finding::Race(earlier));
            }
            done += width;
        }
        if intent.is_atomic() {
            self.synchronise(event, order);
        }
        reads_nothing.then_some(Finding::Unwritten)
    }

    fn synchronise(&mut self, atomic: &Event, order: &mut Order) {
        let released = self.releases.entry(atomic.address).or_default();
        order.acquire(atomic.thread, *released, atomic.is_threadgroup);
        if atomic.intent.writes() {
            *released = order.release(atomic.thread);
        }
    }
}

impl Span {
    fn new() -> Self {
        Self { cell_shift: WORD.ilog2(), written: 0, writers: Vec::new(), others: Vec::new() }
    }

    /// Splits the cells, if they are larger than `1 << shift` bytes.
    #[inline]
    fn refine(&mut self, shift: u32) {
        fn split<T: Copy>(cells: &mut Vec<T>, parts: usize) {
            *cells = cells.iter().flat_map(|&cell| std::iter::repeat_n(cell, parts)).collect();
        }
        if shift < self.cell_shift {
            split(&mut self.writers, 1 << (self.cell_shift - shift));
            split(&mut self.others, 1 << (self.cell_shift - shift));
            self.cell_shift = shift;
        }
    }

    /// Remembers an access to a cell, or gives the earlier one that it races with.
    #[inline(always)]
    fn record(&mut self, cell: usize, new: Stamp, order: &Order) -> Result<(), Stamp> {
        let (effect, cells) = (new.effect(), SPAN >> self.cell_shift);
        if let Some(Writer { stamp, seconded_by }) = self.writers.get_mut(cell)
            && !order.precedes(stamp, &new)
        {
            let own = 1 << new.simdgroup();
            match effect {
                // A barrier can pass that certainty on, and does not order the first writer if that is elsewhere.
                Effect::REWRITE => *seconded_by |= if stamp.group == new.group { own } else { u32::MAX },
                _ if !effect.changes() && *seconded_by & own != 0 => {}
                _ => return Err(*stamp),
            }
        }
        let races = |old: &&Stamp| old.effect().conflicts_with(effect) && !order.precedes(old, &new);
        if let Some(earlier) = self.others.get(cell).and_then(|pair| pair.iter().find(races)) {
            return Err(*earlier);
        }

        if effect == Effect::WRITE {
            if self.writers.is_empty() {
                self.writers = vec![Writer::default(); cells];
            }
            self.writers[cell] = Writer { stamp: new, seconded_by: 0 };
            if let Some(pair) = self.others.get_mut(cell) {
                *pair = Default::default();
            }
            return Ok(());
        }
        // What races with an access that happens before this one races with this too. Of three that are unordered,
        // whatever is ordered after the two farthest apart is after the third as well.
        if self.others.is_empty() {
            self.others = vec![Default::default(); cells];
        }
        let [first, second] = &mut self.others[cell];
        if order.precedes(first, &new) {
            *first = new;
        } else if order.precedes(second, &new)
            || first.distance_to(&new) > first.distance_to(second)
            || effect.changes() && !second.effect().changes()
        {
            *second = new;
        }
        Ok(())
    }
}

/// The shadow of device memory, in parts that threadgroups on different host threads seldom want at once.
pub(crate) struct SharedShadow(Vec<Shard>);

/// On cache lines of its own.
#[derive(Default)]
#[repr(align(128))]
struct Shard(Mutex<Shadow>);

impl Default for SharedShadow {
    fn default() -> Self {
        Self((0..Self::SHARDS).map(|_| Shard::default()).collect())
    }
}

impl SharedShadow {
    /// A prime, so that rows of any usual length spread over them.
    const SHARDS: usize = 61;
    const STRIPE_BYTES: usize = 1024;

    #[inline]
    pub fn lock(&self, address: usize) -> MutexGuard<'_, Shadow> {
        self.0[address / Self::STRIPE_BYTES % Self::SHARDS].0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
