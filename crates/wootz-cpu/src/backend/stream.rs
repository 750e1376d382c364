//! A queue's worker thread. A batch is a list of commands for it.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::Thread;
use std::time::{Duration, Instant};

use wootz_queue::{Callback, Fault, FaultKind, Fence, Stream, concrete};

use super::launch::Launch;
use crate::kernel::BadData;
use crate::threads::spin_for;

/// A younger batch is taken to be running. Handing a batch to the worker and hearing back moves several cache
/// lines between cores, which takes longer than a tiny operation does, so a run of those should share batches.
const SHORTEST_BATCH: Duration = Duration::from_micros(10);

pub(super) enum Command {
    /// A built-in operation, and its launch's slot.
    Launch(Launch, usize),
    /// A user's kernel. An `Err` says why it failed.
    Closure(Box<dyn FnOnce() -> Result<(), String> + Send>),
    After(Arc<dyn Fence>),
}

/// The slots of the launches that met bad data, or why the batch failed.
type Outcome = Result<Vec<usize>, Fault>;

struct Batch {
    commands: Vec<Command>,
    fence: Arc<BatchFence>,
    timed: bool,
}

/// The worker ends once this is dropped and it has run what it was sent.
pub(super) struct Worker {
    open: Vec<Command>,
    batches: Sender<Batch>,
}

impl Worker {
    pub fn spawn() -> Result<Self, Fault> {
        let (batches, inbox) = channel();
        (std::thread::Builder::new().name("wootz-queue".into()).stack_size(8 << 20))
            .spawn(move || work(&inbox))
            .map_err(|error| {
                Fault::new(FaultKind::OutOfMemory, format!("cannot start a queue's thread: {error}"))
            })?;
        Ok(Self { open: Vec::new(), batches })
    }

    pub fn push(&mut self, command: Command) {
        self.open.push(command);
    }
}

impl Stream for Worker {
    fn after(&mut self, fence: &Arc<dyn Fence>) {
        self.push(Command::After(Arc::clone(fence)));
    }

    fn commit(&mut self, timed: bool) -> Arc<dyn Fence> {
        let fence = Arc::new(BatchFence::new());
        let next = Vec::with_capacity(self.open.len());
        let batch =
            Batch { commands: std::mem::replace(&mut self.open, next), fence: Arc::clone(&fence), timed };
        if self.batches.send(batch).is_err() {
            fence.finish(Err(Fault::new(FaultKind::Lost, "the queue's thread has ended")), timed);
        }
        fence
    }
}

fn work(inbox: &Receiver<Batch>) {
    while let Some(batch) = spin_for(|| inbox.try_recv().ok()).or_else(|| inbox.recv().ok()) {
        batch.fence.finish(run(batch.commands, &batch.fence.callback), batch.timed);
    }
}

/// Runs every command even after a failure, since later batches rely on the waits among them.
fn run(commands: Vec<Command>, callback: &Callback) -> Outcome {
    let (mut bad_slots, mut failure) = (Vec::new(), None);
    for command in commands {
        let outcome = catch_unwind(AssertUnwindSafe(|| {
            match command {
                Command::Launch(launch, slot) => bad_slots.extend(launch.run().err().map(|BadData| slot)),
                Command::Closure(kernel) => callback.run(kernel)?,
                // How the other batch ended is its own queue's business.
                Command::After(fence) => drop(fence.wait()),
            }
            Ok(())
        }));
        failure = failure.or(outcome.unwrap_or_else(|panic| Err(describe_panic(&*panic))).err());
    }
    failure.map_or(Ok(bad_slots), |message| Err(Fault::new(FaultKind::Launch, message)))
}

fn describe_panic(payload: &(dyn Any + Send)) -> String {
    let text =
        payload.downcast_ref::<&str>().copied().or(payload.downcast_ref::<String>().map(String::as_str));
    format!("a kernel panicked: {}", text.unwrap_or("no message"))
}

/// A batch's end.
struct BatchFence {
    /// How and when it ended, once it has. Only a timed batch has the time.
    end: OnceLock<(Outcome, Option<Instant>)>,
    committed: Instant,
    was_waited_for: AtomicBool,
    callback: Callback,
    /// The threads whose waits have a limit.
    sleepers: Mutex<Vec<Thread>>,
}

impl BatchFence {
    fn new() -> Self {
        Self {
            end: OnceLock::new(),
            committed: Instant::now(),
            was_waited_for: AtomicBool::new(false),
            callback: Callback::default(),
            sleepers: Mutex::default(),
        }
    }

    fn finish(&self, outcome: Outcome, timed: bool) {
        self.end.get_or_init(|| (outcome, timed.then(Instant::now)));
        self.sleepers().drain(..).for_each(|thread| thread.unpark());
    }

    fn sleepers(&self) -> MutexGuard<'_, Vec<Thread>> {
        self.sleepers.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Fence for BatchFence {
    fn is_done(&self) -> bool {
        (self.committed.elapsed() > SHORTEST_BATCH || self.was_waited_for.load(Ordering::Relaxed))
            && self.end.get().is_some()
    }

    fn wait(&self) -> Outcome {
        let (outcome, _) =
            self.end.get().or_else(|| spin_for(|| self.end.get())).unwrap_or_else(|| self.end.wait());
        self.was_waited_for.store(true, Ordering::Relaxed);
        outcome.clone()
    }

    fn ends_within(&self, limit: Duration) -> bool {
        if self.end.get().or_else(|| spin_for(|| self.end.get())).is_none() {
            let this = std::thread::current();
            self.sleepers().push(this.clone());
            if self.end.get().is_none() {
                std::thread::park_timeout(limit);
            }
            self.sleepers().retain(|thread| thread.id() != this.id());
        }
        self.end.get().is_some()
    }

    fn since(&self, earlier: &dyn Fence) -> Result<Duration, Fault> {
        let times = self.end.wait().1.zip(concrete::<Self>(earlier).end.wait().1);
        Ok(times.map_or(Duration::ZERO, |(end, start)| end.saturating_duration_since(start)))
    }

    fn callback(&self) -> Option<&Callback> {
        Some(&self.callback)
    }
}
