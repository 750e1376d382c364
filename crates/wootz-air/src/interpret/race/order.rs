//! The happens-before relation, by one clock that ticks at each barrier, simd operation and atomic.
//!
//! Any atomic write releases what its simdgroup has done and seen, and any atomic acquires the last release at its
//! address. Exact vector clocks for that would grow with the square of the grid. Instead an access counts as
//! ordered if its simdgroup released after it, and the other one has acquired a release, by anyone, from after it.

use rustc_hash::FxHashMap;

use super::super::lanes::{Mask, lanes};
use super::stamp::{Effect, Stamp};
use crate::ir::{LANES, Line};

/// What has been ordered in the threadgroups that one host thread runs. A time here covers the accesses before it.
pub(crate) struct Order {
    group: u32,
    now: u64,
    barrier: u64,
    simdgroups: Vec<SimdgroupOrder>,
    /// For each earlier threadgroup that released anything, when each of its simdgroups last did. Only atomics on
    /// device memory can order threadgroups, and with those one host thread runs them all, by one clock.
    finished: Option<FxHashMap<u32, Box<[u64]>>>,
}

#[derive(Clone, Default)]
struct SimdgroupOrder {
    /// When all lanes last met.
    met: u64,
    /// The last meeting of only some lanes. It reaches `seen` when different lanes meet.
    last_partial: (Mask, u64),
    /// For each lane, how much of each lane's past it has seen through such meetings. Empty until the first.
    seen: Vec<[u64; LANES]>,
    released: u64,
    acquired: u64,
    /// What it has acquired through device memory.
    acquired_widely: u64,
}

impl Order {
    pub fn new(simdgroups: usize, runs_all_groups: bool) -> Self {
        let simdgroups = vec![SimdgroupOrder::default(); simdgroups];
        Self { group: 0, now: 0, barrier: 0, simdgroups, finished: runs_all_groups.then(FxHashMap::default) }
    }

    fn tick(&mut self) -> u64 {
        self.now += 1;
        self.now
    }

    pub fn start_group(&mut self, group: u64) {
        if let Some(finished) = &mut self.finished
            && self.simdgroups.iter().any(|simdgroup| simdgroup.released > 0)
        {
            finished.insert(self.group, self.simdgroups.iter().map(|simdgroup| simdgroup.released).collect());
        }
        for simdgroup in &mut self.simdgroups {
            (simdgroup.released, simdgroup.acquired, simdgroup.acquired_widely) = (0, 0, 0);
        }
        (self.group, self.barrier) = (group as u32, self.tick());
    }

    pub fn barrier(&mut self) {
        self.barrier = self.tick();
        let acquired = self.simdgroups.iter().map(|simdgroup| simdgroup.acquired_widely).max().unwrap_or(0);
        self.simdgroups.iter_mut().for_each(|simdgroup| simdgroup.acquired_widely = acquired);
    }

    #[inline]
    pub fn simd_barrier(&mut self, simdgroup: usize, lanes: Mask) {
        let now = self.tick();
        let simdgroup = &mut self.simdgroups[simdgroup];
        if lanes == Mask::MAX {
            simdgroup.met = now;
            return;
        }
        let (earlier, then) = std::mem::replace(&mut simdgroup.last_partial, (lanes, now));
        if earlier != lanes {
            simdgroup.meet(earlier, then);
            simdgroup.meet(lanes, now);
        }
    }

    /// `thread` sees the release at `time`, through memory of its threadgroup or of the device.
    pub(super) fn acquire(&mut self, thread: usize, time: u64, is_threadgroup: bool) {
        let wide = if is_threadgroup { self.released_widely(time) } else { time };
        let simdgroup = &mut self.simdgroups[thread / LANES];
        simdgroup.acquired = simdgroup.acquired.max(time);
        simdgroup.acquired_widely = simdgroup.acquired_widely.max(wide);
    }

    /// What a release within the threadgroup at `time` may pass on from other threadgroups.
    fn released_widely(&self, time: u64) -> u64 {
        self.simdgroups.iter().map(|simdgroup| simdgroup.acquired_widely).max().unwrap_or(0).min(time)
    }

    /// Releases what `thread` has done and seen, and gives the time.
    pub(super) fn release(&mut self, thread: usize) -> u64 {
        let (now, barrier) = (self.tick(), self.barrier);
        self.simdgroups.iter_mut().for_each(|simdgroup| simdgroup.released = simdgroup.released.max(barrier));
        self.simdgroups[thread / LANES].released = now;
        now
    }

    #[inline]
    pub(super) fn stamp(&self, thread: usize, line: Line, effect: Effect) -> Stamp {
        Stamp::new(self.now, self.group, thread, line, effect)
    }

    /// Whether `earlier` happens before `present`, which is being made now. A blank stamp does.
    #[inline(always)]
    pub(super) fn precedes(&self, earlier: &Stamp, present: &Stamp) -> bool {
        let (time, theirs, ours) = (earlier.time, earlier.simdgroup(), &self.simdgroups[present.simdgroup()]);
        if earlier.is_blank() {
            return true;
        }
        if earlier.group != present.group {
            let released = || Some(self.finished.as_ref()?.get(&earlier.group)?[theirs]);
            return time < ours.acquired_widely && released().is_some_and(|released| time < released);
        }
        time < self.barrier
            || theirs == present.simdgroup()
                && ours.has_seen(present.thread() % LANES, earlier.thread() % LANES, time)
            || time < ours.acquired && time < self.simdgroups[theirs].released
    }
}

impl SimdgroupOrder {
    fn meet(&mut self, mask: Mask, time: u64) {
        self.seen.resize(LANES, [0; LANES]);
        let mut shared = [0; LANES];
        for lane in lanes(mask) {
            shared = std::array::from_fn(|other| shared[other].max(self.seen[lane][other]));
            shared[lane] = time;
        }
        lanes(mask).for_each(|lane| self.seen[lane] = shared);
    }

    /// Whether `lane` has seen what `other` did at `time`.
    #[inline]
    fn has_seen(&self, lane: usize, other: usize, time: u64) -> bool {
        let ((mask, then), both) = (self.last_partial, 1 << lane | 1 << other);
        lane == other
            || time < self.met
            || mask & both == both && time < then
            || self.seen.get(lane).is_some_and(|seen| time < seen[other])
    }
}
