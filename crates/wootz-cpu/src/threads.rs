//! Spreading one job over the cores.
//!
//! The calling thread takes part, and items are claimed in order. Results must not depend on who took what.

use std::sync::{LazyLock, Mutex, PoisonError};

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

/// Calls `work` on each item. A single item runs inline.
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

fn claim<I: Iterator>(items: &Mutex<I>) -> Option<I::Item> {
    items.lock().unwrap_or_else(PoisonError::into_inner).next()
}

/// Runs `work` on this thread and `threads - 1` helpers. Not generic, so that it is compiled once.
fn on_threads(threads: usize, work: &(dyn Fn() + Sync)) {
    match HELPERS.as_ref().filter(|_| threads > 1) {
        None => work(),
        Some(pool) => pool.in_place_scope(|scope| {
            (1..threads).for_each(|_| scope.spawn(|_| work()));
            work();
        }),
    }
}
