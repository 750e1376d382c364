//! The end of a joint launch, which the host decides.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use crate::{Callback, Fault, Fence};

/// The end of a joint launch's batch: of the device's part, and of the turn.
pub(crate) struct Joint {
    on_device: OnceLock<Arc<dyn Fence>>,
    verdict: Arc<Verdict>,
    /// Like a user's closure, another process may be waiting for this one, so a fork does not wait long for it.
    callback: Callback,
}

impl Joint {
    pub fn new(verdict: Arc<Verdict>) -> Self {
        Self { on_device: OnceLock::new(), verdict, callback: Callback::running() }
    }

    /// Takes the device's fence for the batch, and gives the whole.
    pub fn with(self: &Arc<Self>, on_device: Arc<dyn Fence>) -> Arc<dyn Fence> {
        self.on_device.get_or_init(|| on_device);
        Arc::clone(self) as _
    }

    /// What other streams wait for.
    pub fn on_device(&self) -> &Arc<dyn Fence> {
        self.on_device.get().expect("the batch has been committed")
    }

    pub fn fault(&self) -> Option<Fault> {
        self.verdict.outcome().clone()?.err()
    }
}

impl Fence for Joint {
    fn is_done(&self) -> bool {
        self.verdict.is_done() && self.on_device().is_done()
    }

    fn wait(&self) -> Result<Vec<usize>, Fault> {
        self.verdict.wait().and_then(|_| self.on_device().wait())
    }

    fn ends_within(&self, limit: Duration) -> bool {
        self.verdict.ends_within(limit) && self.on_device().ends_within(limit)
    }

    fn since(&self, earlier: &dyn Fence) -> Result<Duration, Fault> {
        self.on_device().since(earlier)
    }

    fn callback(&self) -> Option<&Callback> {
        Some(&self.callback)
    }
}

/// How a turn ended, once it has.
#[derive(Default)]
pub(crate) struct Verdict {
    outcome: Mutex<Option<Result<(), Fault>>>,
    given: Condvar,
}

impl Verdict {
    fn outcome(&self) -> MutexGuard<'_, Option<Result<(), Fault>>> {
        self.outcome.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only the first counts.
    pub fn give(&self, outcome: Result<(), Fault>) {
        self.outcome().get_or_insert(outcome);
        self.given.notify_all();
    }
}

impl Fence for Verdict {
    fn is_done(&self) -> bool {
        self.outcome().is_some()
    }

    fn wait(&self) -> Result<Vec<usize>, Fault> {
        drop(self.given.wait_while(self.outcome(), |outcome| outcome.is_none()));
        Ok(Vec::new())
    }

    fn ends_within(&self, limit: Duration) -> bool {
        drop(self.given.wait_timeout_while(self.outcome(), limit, |outcome| outcome.is_none()));
        self.is_done()
    }

    fn since(&self, _: &dyn Fence) -> Result<Duration, Fault> {
        unreachable!("a turn is never timed")
    }
}
