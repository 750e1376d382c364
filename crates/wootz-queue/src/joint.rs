//! Launches that are joint work with other processes, and whose outcome is decided on the host.

use std::sync::Arc;

use crate::batch::Tickets;
use crate::memory::Tracked;
use crate::verdict::{Joint, Verdict};
use crate::{Access, Buffer, Fault, FaultKind, Fence, Launch, Memory, Queue, Scheduler, Stream};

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
        pending.timeline(self.id).open.joint = Some(Arc::new(Joint::new(Arc::clone(&turn.verdict))));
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
