//! What becomes of pending work when the process forks or exits.

use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use crate::memory::Pool;
use crate::scheduler::Guard;
use crate::sync::{MutexGuard, lock};
use crate::{Callback, Fault, Fence, Scheduler};

/// How long a fork or an exit waits for callbacks. One may well be waiting for the thread that forks or exits.
const PATIENCE: Duration = Duration::from_secs(1);
const POLL: Duration = Duration::from_micros(100);

impl Scheduler {
    /// Finishes pending work and prints the failures that nobody saw. Unless `is_patient`, it gives up on
    /// callbacks after a second.
    pub fn before_exit(&self, is_patient: bool) {
        if self.usable().is_err() {
            return;
        }
        let settled = (is_patient && Callback::current().is_none()).then(|| self.settle_all().ok()).flatten();
        settled.unwrap_or_else(|| self.drain()).unraised.print_all();
    }

    /// Finishes the work that a child would inherit, giving up on callbacks after a second.
    pub fn before_fork(&self) {
        if self.driver.survives_fork() {
            drop(self.drain());
        }
    }

    /// Takes the locks, so that no thread which the child will lack holds one. Call it after [`Self::before_fork`].
    pub fn freeze(&self) -> Frozen<'_> {
        let mut pending = self.pending();
        if self.driver.survives_fork() {
            // This is what other threads have launched since. The lock keeps them from launching more.
            pending = poll_until_ended(pending, Instant::now(), |pending| {
                std::thread::sleep(POLL);
                pending
            });
        }
        Frozen { scheduler: self, pending, _pool: lock(&self.pool) }
    }

    fn drain(&self) -> Guard<'_> {
        poll_until_ended(self.pending(), Instant::now() + PATIENCE, |pending| {
            drop(pending);
            std::thread::sleep(POLL);
            self.pending()
        })
    }
}

/// Waits for all work launched so far, but for what is behind a callback that is this thread's, or is running
/// after `deadline`.
fn poll_until_ended<'a>(
    mut pending: Guard<'a>,
    deadline: Instant,
    pause: impl Fn(Guard<'a>) -> Guard<'a>,
) -> Guard<'a> {
    let may_never_end = |fence: &dyn Fence| {
        let running = fence.callback().filter(|callback| callback.is_running());
        running
            .is_some_and(|callback| Some(callback.id()) == Callback::current() || Instant::now() >= deadline)
    };
    pending.flush_all();
    let goals = pending.newest_of_each();
    loop {
        pending.prune_all();
        if goals
            .iter()
            .filter_map(|&goal| pending.next_towards(goal))
            .all(|(_, fence)| may_never_end(&**fence))
        {
            return pending;
        }
        pending = pause(pending);
    }
}

/// A device whose locks are held across a fork. The parent drops it.
pub struct Frozen<'a> {
    scheduler: &'a Scheduler,
    pending: Guard<'a>,
    _pool: MutexGuard<'a, Pool>,
}

impl Frozen<'_> {
    /// Lets go of everything that belongs to the parent's other threads, and then of the locks.
    pub fn thaw_in_child(self) {
        let Self { scheduler, mut pending, _pool: pool } = self;
        // Retiring a batch returns its dropped buffers to the pool.
        drop(pool);
        scheduler.forks.fetch_add(1, Ordering::Relaxed);
        if scheduler.driver.survives_fork() {
            pending.abandon(&Fault::unfinished())
        } else {
            pending.forget()
        }
    }
}
