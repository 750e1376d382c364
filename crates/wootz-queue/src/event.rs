//! Events: points on a queue that can be queried, waited for and timed.

use std::sync::Arc;
use std::time::Duration;

use crate::pending::Ticket;
use crate::{Fault, Fence, Scheduler};

/// The end of everything that was launched on a queue before [`Queue::record`](crate::Queue::record).
#[derive(Clone)]
pub struct Event {
    pub(crate) scheduler: Arc<Scheduler>,
    pub(crate) batch: Ticket,
    pub(crate) fence: Arc<dyn Fence>,
}

impl Event {
    /// Whether that work has ended, well or not. Never blocks.
    pub fn is_done(&self) -> bool {
        self.fence.is_done()
    }

    /// Blocks until that work has ended.
    ///
    /// # Errors
    /// The oldest failure in that work that has not been raised.
    pub fn wait(&self) -> Result<(), Fault> {
        let mut pending = self.scheduler.settle(self.scheduler.pending(), &[self.batch]);
        pending.flush_all();
        let Ticket { queue, number } = self.batch;
        pending.unraised.raise(|failure| failure.batch.queue == queue && failure.batch.number <= number)
    }

    /// Waits for both events, which are one device's, and gives the device time from `earlier` to this one.
    ///
    /// # Errors
    /// As [`Self::wait`].
    pub fn since(&self, earlier: &Self) -> Result<Duration, Fault> {
        earlier.wait()?;
        self.wait()?;
        self.fence.since(&*earlier.fence)
    }
}
