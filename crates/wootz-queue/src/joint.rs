//! Launches that are joint work with other processes, and whose outcome is decided on the host.

use std::sync::{Arc, Condvar, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use crate::buffer::Tracked;
use crate::pending::Tickets;
use crate::{Access, Buffer, Callback, Fault, FaultKind, Fence, Launch, Memory, Queue, Scheduler, Stream};

impl Queue {
    /// As [`launch`](Self::launch), in a batch of its own that ends only once the [`Turn`] has. `encode` gets the stream
    /// and a fence for the turn's end.
    ///
    /// # Errors
    /// As `launch`.
    pub fn launch_joint(
        &self,
        launch: Launch<'_>,
        encode: impl FnOnce(&mut dyn Stream, &Arc<dyn Fence>) -> Result<(), Fault>,
    ) -> Result<Turn, Fault> {
        let (mut pending, mut earlier, _) = self.admit(&launch);
        pending.flush(self.id);
        earlier.extend(pending.newest(self.id));
        let mut reads = Vec::new();
        launch.for_each_use(|tracked, access| {
            reads.extend((access == Access::Read).then(|| Arc::clone(tracked)))
        });
        let turn = Turn { scheduler: Arc::clone(&self.scheduler), earlier, reads, verdict: Arc::default() };
        let encode = |stream: &mut dyn Stream, _| encode(stream, &turn.fence());
        let appended = self.append(&mut pending, &launch, &turn.earlier, true, encode)?;
        let (verdict, callback) = (Arc::clone(&turn.verdict), Callback::running());
        pending.timeline(self.id).open.joint =
            Some(Arc::new(Joint { on_device: OnceLock::new(), verdict, callback }));
        pending.commit(self.id, false);
        appended.outcome.map(|()| turn)
    }
}

/// The host's part of a joint launch. Any thread may play it.
pub struct Turn {
    scheduler: Arc<Scheduler>,
    /// What the launch is ordered after.
    earlier: Tickets,
    reads: Vec<Arc<Tracked>>,
    verdict: Arc<Verdict>,
}

impl Turn {
    /// Blocks until the work before the launch has ended, and raises none of its failures.
    ///
    /// # Errors
    /// The failure that spoiled something which the launch reads. The launch inherits that, however the turn ends.
    pub fn begin(&self) -> Result<(), Fault> {
        // What overwrites these buffers retires after this launch, so their spoilers are those that it will see.
        let _pending = self.scheduler.settle(self.scheduler.pending(), &self.earlier)?;
        self.reads.iter().find_map(|read| read.spoiler()).map_or(Ok(()), |spoiler| Err(spoiler.fault.clone()))
    }

    /// A fence for its end. It never fails.
    pub fn fence(&self) -> Arc<dyn Fence> {
        Arc::clone(&self.verdict) as _
    }

    /// Lets the batch end. An error spoils what the launch writes.
    pub fn end(mut self, outcome: Result<(), Fault>) {
        self.reads.clear();
        self.verdict.give(outcome);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        self.verdict.give(Err(Fault::new(FaultKind::Launch, "a joint launch was abandoned")));
    }
}

/// A buffer's memory, which stays out of the pool for as long as this lives.
pub struct Held(Arc<Tracked>);

impl Held {
    /// The allocation, for the turn of a launch that binds it.
    pub fn memory(&self) -> &dyn Memory {
        self.0.memory()
    }
}

impl Buffer {
    /// Keeps its memory.
    pub fn hold(&self) -> Held {
        Held(Arc::clone(&self.tracked))
    }
}

/// The end of a joint launch's batch: of the device's part, and of the turn.
pub(crate) struct Joint {
    on_device: OnceLock<Arc<dyn Fence>>,
    verdict: Arc<Verdict>,
    /// Like a user's closure, another process may be waiting for this one, so a fork does not wait long for it.
    callback: Callback,
}

impl Joint {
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
struct Verdict {
    outcome: Mutex<Option<Result<(), Fault>>>,
    given: Condvar,
}

impl Verdict {
    fn outcome(&self) -> MutexGuard<'_, Option<Result<(), Fault>>> {
        self.outcome.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Only the first counts.
    fn give(&self, outcome: Result<(), Fault>) {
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
