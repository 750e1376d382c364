//! Noticing work that a recorded or compiled function hands to other threads, which would be left out of it.

use std::cell::Cell;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use rustc_hash::FxHashMap;

use crate::Result;
use crate::error::invalid;
use crate::storage::{Storage, StorageId};

/// Counts the watches that have begun, and the threads that have used an array during one.
static CLOCK: AtomicU64 = AtomicU64::new(1);
/// The length of [`WATCHES`], which every launch asks for.
static WATCHING: AtomicUsize = AtomicUsize::new(0);
/// By when each watch began, what other threads have done since.
static WATCHES: Mutex<Vec<(u64, FxHashMap<StorageId, Sighting>)>> = Mutex::new(Vec::new());

thread_local! {
    /// When this thread first used an array, and how many watches it has.
    static THREAD: Cell<(Option<u64>, usize)> = const { Cell::new((None, 0)) };
}

struct Sighting {
    /// Keeps its identity from going to other storage.
    _storage: Weak<Storage>,
    is_written: bool,
    /// Whether one of the threads is younger than the watch, as those that the function spawns are.
    by_new_thread: bool,
    /// Whether such a thread wrote it with a plain call.
    is_made: bool,
}

fn watches() -> MutexGuard<'static, Vec<(u64, FxHashMap<StorageId, Sighting>)>> {
    WATCHES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Notes that this thread uses these buffers, each with whether it is written: in a plain call, or a repeated launch.
pub fn note<'a>(uses: impl Iterator<Item = (&'a Arc<Storage>, bool)>, is_plain: bool) {
    let (first_use, own_watches) = THREAD.get();
    let first_use = first_use.unwrap_or_else(|| CLOCK.fetch_add(1, Ordering::Relaxed));
    THREAD.set((Some(first_use), own_watches));
    if own_watches > 0 || WATCHING.load(Ordering::Relaxed) == 0 {
        return;
    }
    let mut watches = watches();
    for (storage, writes) in uses {
        for (began, seen) in watches.iter_mut() {
            let unseen = || Sighting {
                _storage: Arc::downgrade(storage),
                is_written: false,
                by_new_thread: false,
                is_made: false,
            };
            let sighting = seen.entry(StorageId::of(storage)).or_insert_with(unseen);
            sighting.is_written |= writes;
            sighting.by_new_thread |= first_use > *began;
            sighting.is_made |= writes && is_plain && first_use > *began;
        }
    }
}

/// Collects what other threads do, until it is dropped by the thread that began it.
pub struct Watch(u64);

impl Watch {
    pub fn begin() -> Self {
        let began = CLOCK.fetch_add(1, Ordering::Relaxed);
        watches().push((began, FxHashMap::default()));
        WATCHING.fetch_add(1, Ordering::Relaxed);
        THREAD.set((THREAD.get().0, THREAD.get().1 + 1));
        Self(began)
    }

    /// For a recording's buffers, each with whether it writes them. Only older threads may share them, to read.
    pub fn expect_unshared(&self, mut uses: impl Iterator<Item = (StorageId, bool)>) -> Result<()> {
        let clashes = |seen: &Sighting, writes| writes || seen.is_written || seen.by_new_thread;
        self.expect_none(|seen| {
            uses.any(|(storage, writes)| seen.get(&storage).is_some_and(|seen| clashes(seen, writes)))
        })
    }

    /// For a recording with nothing in it, which is a mistake if a new thread did the work.
    pub fn expect_idle(&self) -> Result<()> {
        self.expect_none(|seen| seen.values().any(|seen| seen.is_made))
    }

    /// For a trace's captured buffers. Threads may use them meanwhile, but a new one that writes is part of the function.
    pub fn expect_unwritten(&self, mut captured: impl Iterator<Item = StorageId>) -> Result<()> {
        self.expect_none(|seen| captured.any(|storage| seen.get(&storage).is_some_and(|seen| seen.is_made)))
    }

    fn expect_none(&self, has_left_out: impl FnOnce(&FxHashMap<StorageId, Sighting>) -> bool) -> Result<()> {
        let watches = watches();
        let (_, seen) = watches.iter().find(|(began, _)| *began == self.0).expect("it stays until the drop");
        if has_left_out(seen) {
            return Err(invalid!(
                "another thread worked on its arrays meanwhile, and that would not be repeated; do all its work on this thread"
            ));
        }
        Ok(())
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        watches().retain(|(began, _)| *began != self.0);
        WATCHING.fetch_sub(1, Ordering::Relaxed);
        THREAD.set((THREAD.get().0, THREAD.get().1 - 1));
    }
}
