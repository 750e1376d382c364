//! Spreading one job over the cores.
//!
//! The calling thread takes part. Results must not depend on who took what.

use std::any::Any;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, LazyLock, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon::{ThreadPool, ThreadPoolBuilder};

/// The threads that help a queue's worker. They are our own: the user's global pool may be busy waiting for us.
static HELPERS: LazyLock<Option<ThreadPool>> = LazyLock::new(|| {
    let asked = std::env::var("WOOTZ_THREADS").ok().and_then(|text| text.trim().parse().ok());
    let threads = asked.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from);
    let builder = ThreadPoolBuilder::new().num_threads(threads - 1).stack_size(8 << 20);
    (threads > 1).then(|| builder.thread_name(|index| format!("wootz-{index}")).build().ok()).flatten()
});

/// How many threads a job can use: `WOOTZ_THREADS`, or one for each core. Fixed for the process.
pub(crate) fn count() -> usize {
    HELPERS.as_ref().map_or(1, |pool| pool.current_num_threads() + 1)
}

/// Calls `work` on each item. Items are claimed in order, and a single one runs inline.
pub(crate) fn for_each<T: Send>(items: impl ExactSizeIterator<Item = T> + Send, work: impl Fn(T) + Sync) {
    for_each_with(std::iter::repeat(()), items, |(), item| work(item));
}

/// As [`for_each`], where each thread has one of `states`. With fewer states, fewer threads work.
pub(crate) fn for_each_with<S: Send, T: Send>(
    states: impl Iterator<Item = S>,
    items: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(&mut S, T) + Sync,
) {
    let states: smallvec::SmallVec<[S; 2]> = states.take(items.len().clamp(1, count())).collect();
    assert!(!states.is_empty(), "there is a state for at least one thread");
    let threads = states.len();
    let (states, items) = (Mutex::new(states.into_iter()), Mutex::new(items));
    on_threads(threads, &|| {
        let Some(mut state) = claim(&states) else { return };
        while let Some(item) = claim(&items) {
            work(&mut state, item);
        }
    });
}

/// As [`for_each`], in the order that suits the caches: see [`for_each_at_home_with`].
pub(crate) fn for_each_at_home<T: Send>(
    items: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(T) + Sync,
) {
    for_each_at_home_with(std::iter::repeat(()), items, |(), item| work(item));
}

/// As [`for_each_with`], but each thread starts on a stretch of the items that is its own, and so finds in its cache
/// what it read in the last job over the same memory. On 16 cores that took 30% off the row sums of 16 MiB.
pub(crate) fn for_each_at_home_with<S: Send, T: Send>(
    states: impl Iterator<Item = S>,
    items: impl ExactSizeIterator<Item = T> + Send,
    work: impl Fn(&mut S, T) + Sync,
) {
    let mut states: smallvec::SmallVec<[S; 2]> = states.take(items.len().clamp(1, count())).collect();
    if let [state] = &mut states[..] {
        return items.for_each(|item| work(state, item));
    }
    assert!(!states.is_empty(), "there is a state for at least one thread");
    let (threads, states) = (states.len(), Mutex::new(states.into_iter()));
    let items: Vec<_> = items.map(|item| Mutex::new(Some(item).into_iter())).collect();
    let stretches = Stretches::new(items.len(), threads);
    on_threads(threads, &|| {
        let Some(mut state) = claim(&states) else { return };
        let home = HELPERS.as_ref().and_then(ThreadPool::current_thread_index).map_or(0, |helper| helper + 1);
        while let Some(item) = stretches.claim(home).and_then(|index| claim(&items[index])) {
            work(&mut state, item);
        }
    });
}

/// The indices that are left in each thread's stretch.
struct Stretches(Vec<Stretch>);

/// Aligned so that two share no cache line.
#[repr(align(128))]
struct Stretch(Mutex<Range<usize>>);

impl Stretches {
    fn new(count: usize, threads: usize) -> Self {
        let start = |thread| thread * count / threads;
        Self((0..threads).map(|thread| Stretch(Mutex::new(start(thread)..start(thread + 1)))).collect())
    }

    /// The first index of stretch `home`, or else the last of another.
    fn claim(&self, home: usize) -> Option<usize> {
        (0..self.0.len()).find_map(|distance| {
            let Stretch(left) = &self.0[(home + distance) % self.0.len()];
            let mut left = left.lock().unwrap_or_else(PoisonError::into_inner);
            if distance == 0 { left.next() } else { left.next_back() }
        })
    }
}

fn claim<I: Iterator>(items: &Mutex<I>) -> Option<I::Item> {
    items.lock().unwrap_or_else(PoisonError::into_inner).next()
}

/// Runs `work` on this thread and on those of `threads - 1` helpers that arrive before it returns here. A helper
/// can take longer to wake than a job takes, so none is waited for. Not generic, so that it is compiled once.
fn on_threads(threads: usize, work: &(dyn Fn() + Sync)) {
    let Some(pool) = HELPERS.as_ref().filter(|_| threads > 1) else { return work() };
    // SAFETY: `work` is only called under the lock, and `Closing` takes it away before this function ends.
    let lent = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Work>(work) };
    let job = Arc::new(Job { work: RwLock::new(Some(lent)), panic: Mutex::new(None) });
    let closing = Closing(&job);
    for _ in 1..threads {
        let job = Arc::clone(&job);
        pool.spawn(move || job.help());
    }
    work();
    drop(closing);
    if let Some(panic) = job.panic.lock().unwrap_or_else(PoisonError::into_inner).take() {
        resume_unwind(panic);
    }
}

type Work = &'static (dyn Fn() + Sync);

struct Job {
    /// Helpers hold this for reading while they work.
    work: RwLock<Option<Work>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Job {
    fn help(&self) {
        if let Ok(open) = self.work.try_read()
            && let Some(work) = *open
            && let Err(panic) = catch_unwind(AssertUnwindSafe(work))
        {
            *self.panic.lock().unwrap_or_else(PoisonError::into_inner) = Some(panic);
        }
    }
}

/// When dropped, waits for the helpers that are at work and turns the rest away.
struct Closing<'a>(&'a Job);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        let work = &self.0.work;
        let open = spin_for(|| work.try_write().ok());
        *open.unwrap_or_else(|| work.write().unwrap_or_else(PoisonError::into_inner)) = None;
    }
}

/// Polls for about as long as waking a thread takes, before the caller gives up and sleeps.
pub(crate) fn spin_for<T>(mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    const SPIN: Duration = Duration::from_micros(40);
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return Some(value);
        }
        if start.elapsed() > SPIN {
            return None;
        }
        std::hint::spin_loop();
    }
}

/// Whether so many equal pieces of work keep every thread busy to nearly the end.
pub(crate) fn shares_evenly(pieces: usize, threads: usize) -> bool {
    5 * pieces >= 4 * pieces.next_multiple_of(threads)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_item_is_done_by_the_time_that_the_call_returns() {
        // Several queues may use the helpers at once, and an item may share out work of its own.
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for round in 1..200 {
                        let mut slots = [0; 24];
                        for_each(slots.chunks_mut(4), |part| {
                            for_each_at_home(part.iter_mut(), |slot| *slot += round)
                        });
                        assert_eq!(slots, [round; 24]);
                    }
                });
            }
        });
    }

    #[test]
    fn a_thread_does_its_own_stretch_and_then_the_ends_of_the_others() {
        let stretches = Stretches::new(10, 3);
        assert_eq!(stretches.claim(5), Some(6));
        let order = Vec::from_iter(std::iter::from_fn(|| stretches.claim(1)));
        assert_eq!(order, [3, 4, 5, 9, 8, 7, 2, 1, 0]);
    }

    #[test]
    fn a_panic_on_any_thread_reaches_the_caller() {
        for failing in 0..8 {
            let outcome = catch_unwind(|| {
                for_each(0..8, |item| {
                    std::thread::sleep(Duration::from_millis(1));
                    if item == failing {
                        resume_unwind(Box::new(item));
                    }
                });
            });
            assert_eq!(outcome.unwrap_err().downcast_ref(), Some(&failing));
        }
    }
}
