//! Spreading a launch over the cores.
//!
//! A plan says how much work there is, in rough processor cycles, and [`Threads`] decides how many threads that is
//! worth. Where the output splits into slices, no `unsafe` is needed:
//!
//! ```ignore
//! let size = threads.cut(out.len(), cycles, 16).size;
//! threads.for_each(x.chunks(size).zip(out.chunks_mut(size)), |(x, out)| scale(arch, x, by, out));
//! ```
//!
//! Where each thread needs buffers, the plan numbers its tasks and keeps a [`Schedule`]:
//!
//! ```ignore
//! let schedule = threads.schedule(rows, cycles, room([len, len]));   // `schedule.scratch()` elements in all
//! schedule.run(scratch, &|scratch, rows| {
//!     let [first, second] = carve(scratch, [len, len]);
//!     // SAFETY: a row of the output belongs to one task.
//!     let mut out = unsafe { out.share() };
//!     rows.for_each(|row| compute(row, first, second, out.slice(row * len..(row + 1) * len)));
//! });
//! ```
//!
//! **Results must not depend on the number of threads**, nor on who took what. Independent results may be shared
//! out in any way. A cut that changes the order of a sum, or which code computes it, is made for
//! [`Threads::nominal`].

mod cut;
mod pool;

use std::ops::Range;
use std::sync::Mutex;

pub(crate) use self::cut::{Cut, carve, chunks, coordinates, cover, room};
pub(crate) use self::pool::spin_for;
use self::pool::{Claiming, Claims, lock, share_out};

/// The least work, in processor cycles, that is worth handing to another thread.
const GRAIN: usize = 16_000;
/// The number of threads that sums are cut for, whatever the machine has.
const NOMINAL: usize = 16;

/// Roughly the cycles that a core takes to read or write so many bytes of memory in order.
pub(crate) fn streaming(bytes: usize) -> usize {
    bytes / 8
}

/// What a plan is made for: how many threads there are, and how much work is worth one.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Threads {
    pub count: usize,
    pub grain: usize,
}

impl Threads {
    /// `WOOTZ_THREADS`, or one for each core.
    pub(crate) fn available() -> Self {
        Self { count: pool::count(), grain: GRAIN }
    }

    /// The same on every machine, for the cuts that results depend on.
    pub(crate) fn nominal(self) -> Self {
        Self { count: NOMINAL, ..self }
    }

    /// The calling thread alone.
    pub(crate) fn alone(self) -> Self {
        Self { count: 1, ..self }
    }

    /// How many threads `cycles` of work can keep busy.
    pub(crate) fn useful(self, cycles: usize) -> usize {
        (cycles / self.grain).clamp(1, self.count)
    }

    /// Whether `tasks` equal tasks, of `cycles` in all, leave the useful threads idle for under an eighth of the time.
    pub(crate) fn is_balanced(self, tasks: usize, cycles: usize) -> bool {
        8 * tasks > 7 * tasks.next_multiple_of(self.useful(cycles))
    }

    /// Cuts `len` things that take `cycles` in all into parts, of a multiple of `unit`, for threads to claim.
    pub(crate) fn cut(self, len: usize, cycles: usize, unit: usize) -> Cut {
        let useful = self.useful(cycles);
        // Long parts keep each thread's reads sequential; several for each thread even out their speeds.
        let parts = if useful == 1 { 1 } else { (cycles / self.grain / useful).clamp(1, 16) * useful };
        Cut::into_parts(len, parts, unit)
    }

    /// Calls `work` on each item, with affinity: a thread starts on a stretch of the items that is its own, and so
    /// finds in its cache what it read in the last launch. On 16 cores that took 30% off the row sums of 16 MiB.
    pub(crate) fn for_each<T: Send>(self, items: impl ExactSizeIterator<Item = T>, work: impl Fn(T) + Sync) {
        self.each(Claiming::Affinity, items, &work);
    }

    /// As [`for_each`](Self::for_each), but an item starts only after those before it have.
    pub(crate) fn for_each_in_order<T: Send>(
        self,
        items: impl ExactSizeIterator<Item = T>,
        work: impl Fn(T) + Sync,
    ) {
        self.each(Claiming::InOrder, items, &work);
    }

    fn each<T: Send>(
        self,
        order: Claiming,
        items: impl ExactSizeIterator<Item = T>,
        work: &(dyn Fn(T) + Sync),
    ) {
        if self.count.min(items.len()) <= 1 {
            return items.for_each(work);
        }
        let items: Vec<_> = items.map(|item| Mutex::new(Some(item))).collect();
        share_out(self.count, items.len(), order, &|_, claims| {
            claims.filter_map(|index| lock(&items[index]).take()).for_each(work)
        });
    }

    /// Shares `tasks` that take `cycles` in all, and need `elements` of scratch while they run.
    pub(crate) fn schedule(self, tasks: usize, cycles: usize, elements: usize) -> Schedule {
        let runs = self.cut(tasks, cycles, 1);
        Schedule { runs, threads: self.useful(cycles).min(runs.count()), elements: room([elements]) }
    }
}

/// How a list of tasks is run.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Schedule {
    runs: Cut,
    threads: usize,
    elements: usize,
}

impl Schedule {
    /// The elements of scratch that all of the threads need.
    pub(crate) fn scratch(self) -> usize {
        self.threads * self.elements
    }

    /// Calls `work` once on each thread, with scratch of its own and the tasks that it claims, until each has been done.
    pub(crate) fn run<T: Send>(self, mut scratch: &mut [T], work: &(dyn Fn(&mut [T], Tasks<'_>) + Sync)) {
        let mut next = || scratch.split_off_mut(..self.elements).expect("each thread has scratch");
        if self.threads == 1 {
            return work(next(), Tasks { run: 0..self.runs.len, runs: self.runs, claims: &mut (0..0) });
        }
        let own: Vec<_> = (0..self.threads).map(|_| Mutex::new(next())).collect();
        share_out(self.threads, self.runs.count(), Claiming::Affinity, &|seat, claims| {
            work(&mut lock(&own[seat]), Tasks { run: 0..0, runs: self.runs, claims })
        });
    }
}

/// One thread's tasks. It claims a run of consecutive ones whenever it needs more.
pub(crate) struct Tasks<'a> {
    run: Range<usize>,
    runs: Cut,
    claims: Claims<'a>,
}

impl Tasks<'_> {
    /// The same, a run at a time.
    pub(crate) fn runs(self) -> impl Iterator<Item = Range<usize>> {
        let Self { run, runs, claims } = self;
        (!run.is_empty()).then_some(run).into_iter().chain(claims.map(move |index| runs.part(index)))
    }
}

impl Iterator for Tasks<'_> {
    type Item = usize;

    #[inline]
    fn next(&mut self) -> Option<usize> {
        if self.run.is_empty() {
            self.run = self.runs.part(self.claims.next()?);
        }
        self.run.next()
    }
}

/// Scratch memory for a callback, which does not know what thread it is on.
pub(crate) struct PerThread<'a, T>(Vec<Mutex<&'a mut [T]>>);

impl<'a, T> PerThread<'a, T> {
    /// `scratch` has `each` elements for each thread.
    pub(crate) fn new(scratch: &'a mut [T], each: usize) -> Self {
        Self(scratch.chunks_exact_mut(each).map(Mutex::new).collect())
    }

    pub(crate) fn with(&self, work: impl FnOnce(&mut [T])) {
        work(&mut lock(&self.0[pool::thread_number() % self.0.len()]));
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{catch_unwind, resume_unwind};
    use std::time::Duration;

    use super::*;

    #[test]
    fn every_item_is_done_by_the_time_that_the_call_returns() {
        // Several queues may use the helpers at once, and an item may share out work of its own.
        let threads = Threads::available();
        std::thread::scope(|scope| {
            for _ in 0..3 {
                scope.spawn(|| {
                    for round in 1..200 {
                        let mut slots = [0; 24];
                        threads.for_each_in_order(slots.chunks_mut(4), |part| {
                            threads.for_each(part.iter_mut(), |slot| *slot += round)
                        });
                        assert_eq!(slots, [round; 24]);
                    }
                });
            }
        });
    }

    #[test]
    fn a_panic_on_any_thread_reaches_the_caller() {
        for failing in 0..8 {
            let outcome = catch_unwind(|| {
                Threads::available().for_each(0..8, |item| {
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
