//! Queues: launching, the commit policy, and the waits that concern one queue.

use std::sync::Arc;

use crate::batch::{Ticket, Tickets};
use crate::failure::Failure;
use crate::pending::{LaunchRecord, Pending};
use crate::scheduler::Guard;
use crate::sync::sleep;
use crate::{Binding, Buffer, Event, Fault, Launch, Scheduler, Stream};

/// A sequence of launches that run in order. Threads may share one. Dropping it loses no work and no error.
pub struct Queue {
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) id: u64,
}

/// What became of a launch that was added to the open batch.
pub(crate) struct Appended {
    ticket: Ticket,
    is_shared: bool,
    is_in_doubt: bool,
    is_full: bool,
    pub outcome: Result<(), Fault>,
}

impl Scheduler {
    /// Makes a queue.
    pub fn queue(self: &Arc<Self>) -> Result<Queue, Fault> {
        let stream = self.stream()?;
        let mut pending = self.pending();
        // Nothing else looks at the timelines of dropped queues, so short-lived threads would pile them up.
        pending.prune_all();
        Ok(Queue { scheduler: Arc::clone(self), id: pending.add_timeline(stream) })
    }

    /// Starts the batch of a launch on shared memory. It waits if nothing else would order the launch, or if that may
    /// leave an error in the memory, since the other library could not see that.
    fn finish_shared<'a>(
        &'a self,
        mut pending: Guard<'a>,
        batch: Ticket,
        bindings: &[Binding<'_>],
        is_in_doubt: bool,
    ) -> Result<(), Fault> {
        pending.start(batch);
        let mut written = bindings.iter().filter(|bound| bound.access.writes() && bound.buffer.is_shared());
        let outcome = if self.driver.foreign_streams().is_none() || is_in_doubt && written.clone().count() > 0
        {
            self.settle(pending, &[batch]).and_then(|mut pending| {
                written.try_for_each(|bound| {
                    bound.buffer.raise(&mut pending, &[batch])?;
                    if is_in_doubt { bound.buffer.expect_unspoiled() } else { Ok(()) }
                })
            })
        } else {
            drop(pending);
            Ok(())
        };
        self.release_adopted();
        outcome
    }
}

impl Queue {
    /// Orders a launch after other queues' conflicting work, and has `encode` append it to the open batch.
    /// `encode` gets the stream and the launch's slot in the batch.
    ///
    /// The batch is committed at once if the previous one has ended, as the device would otherwise idle, or
    /// when it is full. Otherwise it stays open until a later launch, wait, event or flush.
    ///
    /// # Errors
    /// What `encode` returned. It may have done part of the work, so the written buffers are spoiled.
    pub fn launch(
        &self,
        launch: Launch<'_>,
        encode: impl FnOnce(&mut dyn Stream, usize) -> Result<(), Fault>,
    ) -> Result<(), Fault> {
        let (mut pending, earlier, reads_doubt) = self.admit(&launch);
        let Appended { ticket, is_shared, is_in_doubt, is_full, outcome } =
            self.append(&mut pending, &launch, &earlier, reads_doubt, encode)?;
        pending.prune(self.id);
        if is_full || pending.timeline(self.id).is_idle() {
            pending.commit(self.id, false);
        }
        if is_shared && outcome.is_ok() {
            return self.scheduler.finish_shared(pending, ticket, launch.bindings, is_in_doubt);
        }
        outcome
    }

    /// Adds an admitted launch to the open batch, after `earlier`.
    #[inline]
    pub(crate) fn append(
        &self,
        pending: &mut Pending,
        launch: &Launch<'_>,
        earlier: &[Ticket],
        reads_doubt: bool,
        encode: impl FnOnce(&mut dyn Stream, usize) -> Result<(), Fault>,
    ) -> Result<Appended, Fault> {
        self.ensure_stream(pending)?;
        let is_shared = launch.bindings.iter().any(|binding| binding.buffer.is_shared());
        if let Some(foreign) = self.scheduler.driver.foreign_streams() {
            foreign.redirect(pending.timeline(self.id).stream(), is_shared)?;
        }
        for &batch in earlier {
            pending.order_after(self.id, batch);
        }
        let timeline = pending.timeline(self.id);
        let ticket = Ticket { queue: self.id, number: timeline.open_number() };
        let slot = timeline.open.launches.len();
        let outcome = encode(timeline.stream(), slot).map_err(|fault| {
            let message = format!("{}: {fault}", launch.name);
            Fault { message, ..fault }
        });

        let failure = outcome.clone().err().map(|fault| Arc::new(Failure { batch: ticket, fault }));
        let before = timeline.open.bound.len();
        launch.for_each_use(|tracked, access| timeline.open.bound.push((Arc::clone(tracked), access)));
        let (bound, name, data_error) =
            (timeline.open.bound.len() - before, launch.name.clone(), launch.data_error);
        timeline.open.launches.push(LaunchRecord { name, data_error, bindings: bound, failure });
        let is_full = timeline.open.launches.len() >= self.scheduler.batch_limit;
        let is_in_doubt = reads_doubt || !data_error.is_empty() || outcome.is_err();
        launch.for_each_use(|tracked, access| {
            tracked.hazards().note(ticket, access, is_in_doubt, |batch| pending.is_pending(batch))
        });
        pending.anything_failed |= outcome.is_err();
        pending.launches += 1;
        Ok(Appended { ticket, is_shared, is_in_doubt, is_full, outcome })
    }

    /// Takes the lock once the queue has room and no host copy conflicts with `launch`.
    /// Also gives the batches of other queues that conflict with it, and whether it reads something that is in doubt.
    pub(crate) fn admit(&self, launch: &Launch<'_>) -> (Guard<'_>, Tickets, bool) {
        let mut pending = self.scheduler.pending();
        loop {
            pending = self.make_room(pending);
            let (mut earlier, mut reads_doubt, mut is_claimed) = (Tickets::new(), false, false);
            launch.for_each_use(|tracked, access| {
                let (hazards, writes) = (tracked.hazards(), access.writes());
                reads_doubt |= !writes && hazards.is_in_doubt(|batch| pending.is_pending(batch));
                hazards
                    .conflicts(writes)
                    .filter(|batch| batch.queue != self.id)
                    .for_each(|batch| earlier.push(batch));
                is_claimed |= hazards.is_claimed_against(writes);
            });
            if !is_claimed {
                return (pending, earlier, reads_doubt);
            }
            pending = sleep(&self.scheduler.claim_released, pending);
        }
    }

    fn make_room<'a>(&'a self, pending: Guard<'a>) -> Guard<'a> {
        self.scheduler.settle_while(pending, |pending| {
            let is_full = pending.timeline(self.id).in_flight >= self.scheduler.limits.launches_in_flight;
            is_full.then(|| pending.oldest(self.id)).flatten()
        })
    }

    /// A queue that a forked child has inherited needs a new stream.
    fn ensure_stream(&self, pending: &mut Pending) -> Result<(), Fault> {
        if let stream @ None = &mut pending.timeline(self.id).stream {
            *stream = Some(self.scheduler.stream()?);
        }
        Ok(())
    }

    /// Commits the open batch, if there is one, without waiting.
    pub fn flush(&self) {
        self.scheduler.pending().flush(self.id);
    }

    /// Waits for everything launched on this queue so far.
    ///
    /// # Errors
    /// The queue's oldest failure that has not been raised.
    pub fn wait(&self) -> Result<(), Fault> {
        let pending = self.scheduler.pending();
        let newest = pending.newest(self.id);
        let mut pending = self.scheduler.settle(pending, newest.as_slice())?;
        pending.flush_all();
        let raised = pending.unraised.raise(|failure| failure.batch.queue == self.id);
        drop(pending);
        self.scheduler.release_adopted();
        raised
    }

    /// Waits, on the host, for the work on other queues that reads or writes any of `buffers`.
    ///
    /// # Errors
    /// As [`Scheduler::wait_buffers`].
    pub fn wait_buffers_on_other_queues(&self, buffers: &[&Buffer]) -> Result<(), Fault> {
        self.scheduler.wait_buffers_where(buffers, |queue| queue != self.id)
    }

    /// Commits the open batch, and gives an event for its end.
    pub fn record(&self) -> Event {
        let mut pending = self.make_room(self.scheduler.pending());
        pending.prune(self.id);
        let end = self.ensure_stream(&mut pending).map(|()| {
            let (batch, fence) = pending.commit(self.id, true);
            (batch, Arc::clone(fence))
        });
        Event::new(&self.scheduler, end)
    }

    /// Makes later launches on this queue wait for `event`. The host goes on, unless the event is
    /// another device's.
    ///
    /// # Errors
    /// Only for another device's event or in a forked child, as [`Event::wait`].
    pub fn after(&self, event: &Event) -> Result<(), Fault> {
        if !Arc::ptr_eq(&self.scheduler, &event.scheduler) {
            return event.wait();
        }
        let (batch, _) = event.end()?;
        let mut pending = self.scheduler.pending();
        self.ensure_stream(&mut pending)?;
        pending.order_after(self.id, batch);
        Ok(())
    }
}

impl Drop for Queue {
    fn drop(&mut self) {
        self.scheduler.pending().close_timeline(self.id);
    }
}
