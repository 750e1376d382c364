//! The table of pending work: each queue's open batch, and its committed ones until they are seen to end.

use std::collections::VecDeque;
use std::mem::take;
use std::sync::Arc;

use rustc_hash::FxHashMap;

use crate::batch::{Ticket, Tickets};
use crate::callback::WaitGraph;
use crate::failure::{Failure, Unraised};
use crate::memory::Tracked;
use crate::verdict::Joint;
use crate::{Access, Fault, Fence, Name, Stream};

/// What is remembered of a launch, so that a failure can be traced through it.
pub(crate) struct LaunchRecord {
    pub name: Name,
    pub data_error: &'static str,
    /// How many of the batch's `bound` are this launch's.
    pub bindings: usize,
    /// Set if encoding failed, which the caller has been told.
    pub failure: Option<Arc<Failure>>,
}

#[derive(Default)]
pub(crate) struct Batch {
    pub launches: Vec<LaunchRecord>,
    /// A Rust borrow ends when a launch returns, long before its kernel does, so the batch owns its buffers.
    pub bound: Vec<(Arc<Tracked>, Access)>,
    /// The batches of other queues that it waits for. Each was committed before this one, so there is no cycle.
    pub after: Tickets,
    /// Present if its only launch is a joint one. It then ends later than the device's own fence.
    pub joint: Option<Arc<Joint>>,
}

impl Batch {
    fn is_empty(&self) -> bool {
        self.launches.is_empty() && self.after.is_empty()
    }

    /// What it counts for against the limit on work in flight. An event's empty batch is not free.
    fn weight(&self) -> usize {
        self.launches.len().max(1)
    }
}

/// One queue's entry in the table.
pub(crate) struct Timeline {
    /// `None` in a forked child, until the queue is used there.
    pub stream: Option<Box<dyn Stream>>,
    pub open: Batch,
    /// Oldest first. The first has number `retired`, and the open batch follows the last.
    committed: VecDeque<(Batch, Arc<dyn Fence>)>,
    retired: u64,
    /// The weight of the committed batches.
    pub in_flight: usize,
    /// Whether its queue was dropped; the timeline then goes with its last batch.
    closed: bool,
    /// An emptied batch, kept for its allocations.
    spare: Batch,
}

impl Timeline {
    pub fn stream(&mut self) -> &mut dyn Stream {
        self.stream.as_deref_mut().expect("a queue has made its stream before it adds to a batch")
    }

    pub fn open_number(&self) -> u64 {
        self.retired + self.committed.len() as u64
    }

    /// Whether everything committed has been seen to end.
    pub fn is_idle(&self) -> bool {
        self.committed.is_empty()
    }

    fn has_work(&self) -> bool {
        !self.is_idle() || !self.open.is_empty()
    }
}

/// Everything that the device's lock guards.
#[derive(Default)]
pub(crate) struct Pending {
    timelines: FxHashMap<u64, Timeline>,
    queues_made: u64,
    /// Until something fails, no buffer can be spoiled, and retiring a batch skips tracing that.
    pub anything_failed: bool,
    pub unraised: Unraised,
    /// The buffers that the host is copying from or to, once for each copy.
    pub claimed: Vec<Arc<Tracked>>,
    pub waits: WaitGraph,
    pub launches: u64,
    pub commits: u64,
}

impl Pending {
    pub fn add_timeline(&mut self, stream: Box<dyn Stream>) -> u64 {
        self.queues_made += 1;
        let timeline = Timeline {
            stream: Some(stream),
            open: Batch::default(),
            committed: VecDeque::new(),
            retired: 0,
            in_flight: 0,
            closed: false,
            spare: Batch::default(),
        };
        self.timelines.insert(self.queues_made, timeline);
        self.queues_made
    }

    /// Starts what a dropped queue still holds, and forgets the queue once that has ended.
    pub fn close_timeline(&mut self, queue: u64) {
        self.flush(queue);
        self.timeline(queue).closed = true;
        self.remove_if_finished(queue);
    }

    fn remove_if_finished(&mut self, queue: u64) {
        if self.timelines.get(&queue).is_some_and(|timeline| timeline.closed && timeline.is_idle()) {
            self.timelines.remove(&queue);
        }
    }

    /// The timeline of a queue that is alive or has pending work.
    #[inline]
    pub fn timeline(&mut self, queue: u64) -> &mut Timeline {
        self.timelines.get_mut(&queue).expect("a timeline outlives its queue and its batches")
    }

    pub fn queues_with_work(&self) -> usize {
        self.timelines.values().filter(|timeline| timeline.has_work()).count()
    }

    pub fn is_pending(&self, batch: Ticket) -> bool {
        self.timelines.get(&batch.queue).is_some_and(|timeline| batch.number >= timeline.retired)
    }

    /// The newest batch with any work on `queue`.
    pub fn newest(&self, queue: u64) -> Option<Ticket> {
        let timeline = self.timelines.get(&queue).filter(|timeline| timeline.has_work())?;
        Some(Ticket { queue, number: timeline.open_number() - u64::from(timeline.open.is_empty()) })
    }

    pub fn newest_of_each(&self) -> Tickets {
        self.timelines.keys().filter_map(|&queue| self.newest(queue)).collect()
    }

    /// The oldest committed batch on `queue`.
    pub fn oldest(&self, queue: u64) -> Option<Ticket> {
        let timeline = self.timelines.get(&queue).filter(|timeline| !timeline.is_idle())?;
        Some(Ticket { queue, number: timeline.retired })
    }

    /// Some queue's oldest batch that keeps a dropped buffer from the pool.
    pub fn holding_a_dropped_buffer(&self) -> Option<Ticket> {
        self.timelines.iter().find_map(|(&queue, timeline)| {
            let mut batches = timeline.committed.iter().map(|(batch, _)| batch).chain([&timeline.open]);
            let index =
                batches.position(|batch| batch.bound.iter().any(|(buffer, _)| buffer.is_dropped()))?;
            Some(Ticket { queue, number: timeline.retired + index as u64 })
        })
    }

    /// Commits the open batch of `queue`, even an empty one.
    pub fn commit(&mut self, queue: u64, timed: bool) -> (Ticket, &Arc<dyn Fence>) {
        self.commits += 1;
        let timeline = self.timeline(queue);
        let ticket = Ticket { queue, number: timeline.open_number() };
        let fence = timeline.stream().commit(timed);
        let fence = match &timeline.open.joint {
            Some(joint) => joint.with(fence),
            None => fence,
        };
        let batch = std::mem::replace(&mut timeline.open, take(&mut timeline.spare));
        timeline.in_flight += batch.weight();
        timeline.committed.push_back((batch, fence));
        (ticket, &timeline.committed[timeline.committed.len() - 1].1)
    }

    /// Commits the open batch of `queue` if it holds anything.
    pub fn flush(&mut self, queue: u64) {
        if !self.timeline(queue).open.is_empty() {
            self.commit(queue, false);
        }
    }

    pub fn flush_all(&mut self) {
        for batch in self.newest_of_each() {
            self.flush(batch.queue);
        }
    }

    /// Commits `batch` if it is still open.
    pub fn start(&mut self, batch: Ticket) {
        if self.timelines.get(&batch.queue).is_some_and(|timeline| timeline.open_number() == batch.number) {
            self.commit(batch.queue, false);
        }
    }

    /// Makes what is launched on `queue` from now on wait, on the device, for `batch`.
    pub fn order_after(&mut self, queue: u64, batch: Ticket) {
        if batch.queue == queue || !self.is_pending(batch) {
            return;
        }
        let covers = |known: &Ticket| known.queue == batch.queue && known.number >= batch.number;
        if self.timeline(queue).open.after.iter().any(covers) {
            return;
        }
        self.start(batch);
        let other = self.timeline(batch.queue);
        let (awaited, fence) = &other.committed[(batch.number - other.retired) as usize];
        let fence = Arc::clone(awaited.joint.as_ref().map_or(fence, |joint| joint.on_device()));
        let timeline = self.timeline(queue);
        timeline.stream().after(&fence);
        timeline.open.after.retain(|known| known.queue != batch.queue);
        timeline.open.after.push(batch);
    }

    /// The batch to retire next on the way to the committed batch `goal`, or `None` once that is retired.
    ///
    /// Batches retire after everything that they were ordered behind, so that each buffer sees its
    /// launches in the order that they ran.
    pub fn next_towards(&self, goal: Ticket) -> Option<(Ticket, &Arc<dyn Fence>)> {
        let mut queue = Some(goal).filter(|&goal| self.is_pending(goal))?.queue;
        loop {
            let timeline = &self.timelines[&queue];
            let (batch, fence) = timeline.committed.front()?;
            match batch.after.iter().find(|&&earlier| self.is_pending(earlier)) {
                Some(earlier) => queue = earlier.queue,
                None => return Some((Ticket { queue, number: timeline.retired }, fence)),
            }
        }
    }

    /// Retires the batches of `queue` that have ended, without blocking.
    pub fn prune(&mut self, queue: u64) {
        while let Some((batch, fence)) = self.oldest(queue).and_then(|oldest| self.next_towards(oldest))
            && fence.is_done()
        {
            let outcome = fence.wait();
            self.retire(batch, outcome);
        }
    }

    pub fn prune_all(&mut self) {
        for batch in self.newest_of_each() {
            self.prune(batch.queue);
        }
    }

    /// Takes note of how a batch from [`Self::next_towards`] ended, unless another thread already has.
    pub fn retire(&mut self, ticket: Ticket, outcome: Result<Vec<usize>, Fault>) {
        if self.oldest(ticket.queue) != Some(ticket) {
            return;
        }
        let timeline = self.timeline(ticket.queue);
        let Some((mut batch, _)) = timeline.committed.pop_front() else { return };
        timeline.retired += 1;
        timeline.in_flight -= batch.weight();
        let verdict = batch.joint.take().and_then(|joint| joint.fault());
        self.anything_failed |= verdict.is_some() || !outcome.as_ref().is_ok_and(Vec::is_empty);
        if self.anything_failed {
            self.trace_failures(ticket, &batch, outcome, verdict);
        }
        batch.launches.clear();
        batch.bound.clear();
        batch.after.clear();
        self.timeline(ticket.queue).spare = batch;
        self.remove_if_finished(ticket.queue);
    }

    /// For a forked child, which has none of the threads that were running batches or copying. What they were
    /// writing is spoiled by `cause`. The failures that nobody has seen are left for the parent to raise.
    pub fn abandon(&mut self, cause: &Fault) {
        // A stream's thread may have been half-way through anything, so even dropping it is not safe.
        self.timelines.values_mut().for_each(|timeline| std::mem::forget(timeline.stream.take()));
        for goal in self.newest_of_each() {
            while let Some((batch, fence)) = self.next_towards(goal) {
                let outcome = if fence.is_done() { fence.wait() } else { Err(cause.clone()) };
                self.retire(batch, outcome);
            }
        }
        for buffer in self.claimed.drain(..) {
            self.anything_failed |= buffer.hazards().abandon_claims(cause);
        }
        (self.unraised, self.waits) = Default::default();
    }

    /// For a forked child in which the driver must not be called, not even to free something.
    pub fn forget(&mut self) {
        for timeline in self.timelines.values_mut() {
            (timeline.retired, timeline.in_flight) = (timeline.open_number() + 1, 0);
            std::mem::forget((
                timeline.stream.take(),
                take(&mut timeline.open),
                take(&mut timeline.committed),
            ));
        }
    }

    /// Follows the batch's launches in order, spoiling what failed ones wrote and what was computed from that.
    fn trace_failures(
        &mut self,
        ticket: Ticket,
        batch: &Batch,
        outcome: Result<Vec<usize>, Fault>,
        mut verdict: Option<Fault>,
    ) {
        let (bad_slots, whole) = match outcome {
            Ok(slots) => (slots, None),
            Err(cause) => {
                let failure =
                    Failure::of_batch(ticket, cause, batch.launches.iter().map(|launch| &launch.name));
                self.unraised.push(Arc::clone(&failure));
                (Vec::new(), Some(failure))
            }
        };
        let mut rest = batch.bound.as_slice();
        for (slot, launch) in batch.launches.iter().enumerate() {
            let bound;
            (bound, rest) = rest.split_at(launch.bindings);
            let inherited =
                || bound.iter().filter(|(_, access)| !access.writes()).find_map(|(b, _)| b.spoiler());
            // A launch that read spoiled data may well trip over it; that is not a second error.
            let mut spoiler = whole.clone().or_else(|| launch.failure.clone()).or_else(inherited);
            if spoiler.is_none() {
                spoiler = match verdict.take() {
                    Some(fault) => Some(Arc::new(Failure { batch: ticket, fault })),
                    None => bad_slots
                        .contains(&slot)
                        .then(|| Failure::of_data(ticket, &launch.name, launch.data_error)),
                };
                spoiler.iter().for_each(|failure| self.unraised.push(Arc::clone(failure)));
            }
            for (buffer, access) in bound {
                if *access == Access::Overwrite || (access.writes() && spoiler.is_some()) {
                    buffer.hazards().spoiler.clone_from(&spoiler);
                }
            }
        }
    }
}
