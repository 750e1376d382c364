//! The helper threads, and how they claim work. The calling thread always takes part.

use std::any::Any;
use std::cell::Cell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, RwLock};
use std::time::{Duration, Instant};

use rayon_core::{ThreadPool, ThreadPoolBuilder, Yield};

/// About how long waking a thread takes.
const SPIN: Duration = Duration::from_micros(40);
/// How long the threads of a launch poll for each other, and helpers for the next launch, before they sleep.
const PATIENCE: Duration = Duration::from_micros(200);

/// How many threads a launch can use. Fixed for the process.
pub(super) fn count() -> usize {
    static COUNT: LazyLock<usize> = LazyLock::new(|| {
        let asked = std::env::var("WOOTZ_THREADS").ok().and_then(|text| text.trim().parse().ok());
        asked.or_else(|| std::thread::available_parallelism().ok()).map_or(1, usize::from)
    });
    *COUNT
}

/// The threads that help a queue's worker. They are our own: the user's global pool may be busy waiting for us.
///
/// A forked child inherits the pool but none of its threads, so it starts another. No lock is involved, since a
/// thread that the child lacks might hold it.
fn helpers() -> Option<&'static ThreadPool> {
    static CURRENT: AtomicPtr<(u32, Option<ThreadPool>)> = AtomicPtr::new(std::ptr::null_mut());
    loop {
        let current = CURRENT.load(Ordering::Acquire);
        // SAFETY: it is null, or a box that is never freed.
        if let Some((_, pool)) = unsafe { current.as_ref() }.filter(|(owner, _)| *owner == std::process::id())
        {
            return pool.as_ref();
        }
        let builder = ThreadPoolBuilder::new().num_threads(count() - 1).stack_size(8 << 20);
        let pool = builder.thread_name(|index| format!("wootz-{index}")).build().ok();
        let made = Box::into_raw(Box::new((std::process::id(), pool)));
        if CURRENT.compare_exchange(current, made, Ordering::AcqRel, Ordering::Acquire).is_err() {
            // SAFETY: another thread's pool came first, so this box was never shared.
            drop(unsafe { Box::from_raw(made) });
        }
    }
}

/// From 1 up for the helpers, and 0 for a queue's worker.
pub(super) fn thread_number() -> usize {
    rayon_core::current_thread_index().map_or(0, |helper| helper + 1)
}

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The order in which threads claim items.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Claiming {
    /// Each from the start of its own stretch, and then from the ends of the others.
    Affinity,
    InOrder,
}

/// The indices that one thread claims, each as it asks for it.
pub(super) type Claims<'a> = &'a mut dyn Iterator<Item = usize>;

/// Shares out the indices below `items`. Each thread that gets any calls `work` once, with its seat, which is below `threads`.
pub(super) fn share_out(
    threads: usize,
    items: usize,
    order: Claiming,
    work: &(dyn Fn(usize, Claims<'_>) + Sync),
) {
    let threads = threads.min(items).min(count());
    let Some(pool) = (threads > 1).then(helpers).flatten() else {
        return work(0, &mut (0..items));
    };
    let stretches = Stretches::new(items, if order == Claiming::Affinity { threads } else { 1 });
    let seats = AtomicUsize::new(0);
    with_helpers(pool, threads - 1, &|| {
        let own = thread_number();
        let mut claims = std::iter::from_fn(|| stretches.claim(own)).peekable();
        if claims.peek().is_some() {
            work(seats.fetch_add(1, Ordering::Relaxed), &mut claims);
        }
    });
}

/// The indices that are left in each thread's stretch.
struct Stretches(Vec<Stretch>);

/// Aligned so that two share no cache line.
#[repr(align(128))]
struct Stretch(Mutex<Range<usize>>);

impl Stretches {
    fn new(items: usize, count: usize) -> Self {
        let start = |stretch| stretch * items / count;
        Self((0..count).map(|stretch| Stretch(Mutex::new(start(stretch)..start(stretch + 1)))).collect())
    }

    /// The first index of stretch `own`, or else the last of another.
    fn claim(&self, own: usize) -> Option<usize> {
        (0..self.0.len()).find_map(|distance| {
            let mut left = lock(&self.0[(own + distance) % self.0.len()].0);
            if distance == 0 { left.next() } else { left.next_back() }
        })
    }
}

/// Runs `work` on this thread and on those of `helpers` more that arrive before it returns here. A helper can take
/// longer to wake than a launch takes, so none is waited for, as it would be in one of rayon's scopes.
fn with_helpers(pool: &ThreadPool, helpers: usize, work: &(dyn Fn() + Sync)) {
    // SAFETY: `work` is only called under the lock, and `Closing` takes it away before this function ends.
    let lent = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), Work>(work) };
    let loan = Arc::new(Loan { work: RwLock::new(Some(lent)), panic: Mutex::new(None) });
    let closing = Closing(&loan);
    for _ in 0..helpers {
        let loan = Arc::clone(&loan);
        pool.spawn(move || {
            loan.help();
            drop(loan);
            linger();
        });
    }
    work();
    drop(closing);
    if let Some(panic) = lock(&loan.panic).take() {
        resume_unwind(panic);
    }
}

/// Keeps a helper awake for the next launch, which usually follows at once. Waking it takes as long as a small one runs.
fn linger() {
    thread_local!(static IS_LINGERING: Cell<bool> = const { Cell::new(false) });
    if !IS_LINGERING.replace(true) {
        let help = || rayon_core::yield_now().filter(|&found| found == Yield::Executed);
        while poll_for(PATIENCE, help).is_some() {}
        IS_LINGERING.set(false);
    }
}

type Work = &'static (dyn Fn() + Sync);

/// A borrowed closure, lent to the helpers.
struct Loan {
    /// Helpers hold this for reading while they work.
    work: RwLock<Option<Work>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

impl Loan {
    fn help(&self) {
        if let Ok(open) = self.work.try_read()
            && let Some(work) = *open
            && let Err(panic) = catch_unwind(AssertUnwindSafe(work))
        {
            *lock(&self.panic) = Some(panic);
        }
    }
}

/// When dropped, waits for the helpers that are at work and turns the rest away.
struct Closing<'a>(&'a Loan);

impl Drop for Closing<'_> {
    fn drop(&mut self) {
        let work = &self.0.work;
        let open = poll_for(PATIENCE, || work.try_write().ok());
        *open.unwrap_or_else(|| work.write().unwrap_or_else(PoisonError::into_inner)) = None;
    }
}

/// Polls for a moment, before the caller gives up and sleeps.
pub(crate) fn spin_for<T>(poll: impl FnMut() -> Option<T>) -> Option<T> {
    poll_for(SPIN, poll)
}

fn poll_for<T>(limit: Duration, mut poll: impl FnMut() -> Option<T>) -> Option<T> {
    let start = Instant::now();
    loop {
        if let Some(value) = poll() {
            return Some(value);
        }
        match start.elapsed() {
            waited if waited > limit => return None,
            // On a busy machine, the thread that is waited for may want this very core.
            waited if waited > SPIN => std::thread::yield_now(),
            _ => std::hint::spin_loop(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_thread_does_its_own_stretch_and_then_the_ends_of_the_others() {
        let stretches = Stretches::new(10, 3);
        assert_eq!(stretches.claim(5), Some(6));
        let order = Vec::from_iter(std::iter::from_fn(|| stretches.claim(1)));
        assert_eq!(order, [3, 4, 5, 9, 8, 7, 2, 1, 0]);
    }
}
