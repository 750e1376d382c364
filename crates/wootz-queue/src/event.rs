//! Events: points on a queue that can be queried, waited for and timed.

use std::sync::Arc;
use std::time::Duration;

use crate::batch::Ticket;
use crate::{Fault, Fence, Scheduler};

/// The end of everything that was launched on a queue before [`Queue::record`](crate::Queue::record).
#[derive(Clone)]
pub struct Event {
    pub(crate) scheduler: Arc<Scheduler>,
    /// Its batch, or why none could be committed.
    end: Result<(Ticket, Arc<dyn Fence>), Fault>,
    /// Tells whether it was recorded by this process or by a parent.
    forks: usize,
}

impl Event {
    pub(crate) fn new(scheduler: &Arc<Scheduler>, end: Result<(Ticket, Arc<dyn Fence>), Fault>) -> Self {
        Self { scheduler: Arc::clone(scheduler), end, forks: scheduler.forks() }
    }

    /// Its batch, unless that will never end in this process.
    pub(crate) fn end(&self) -> Result<(Ticket, &dyn Fence), Fault> {
        self.scheduler.usable()?;
        let (batch, fence) = self.end.as_ref().map_err(Fault::clone)?;
        let is_abandoned = self.forks != self.scheduler.forks() && !fence.is_done();
        if is_abandoned { Err(Fault::unfinished()) } else { Ok((*batch, &**fence)) }
    }

    /// Whether that work has ended, well or not. Never blocks.
    pub fn is_done(&self) -> bool {
        self.end().ok().is_none_or(|(_, fence)| fence.is_done())
    }

    /// Blocks until that work has ended.
    ///
    /// # Errors
    /// The oldest failure in that work that has not been raised.
    pub fn wait(&self) -> Result<(), Fault> {
        let (batch, _) = self.end()?;
        let mut pending = self.scheduler.settle(self.scheduler.pending(), &[batch])?;
        pending.flush_all();
        let Ticket { queue, number } = batch;
        pending.unraised.raise(|failure| failure.batch.queue == queue && failure.batch.number <= number)
    }

    /// Waits for both events, which are one device's, and gives the device time from `earlier` to this one.
    ///
    /// # Errors
    /// As [`Self::wait`].
    pub fn since(&self, earlier: &Self) -> Result<Duration, Fault> {
        earlier.wait()?;
        self.wait()?;
        self.end()?.1.since(earlier.end()?.1)
    }
}
