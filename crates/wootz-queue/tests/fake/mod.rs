//! A device whose batches run on command, or when something waits for them. Its memory notices races.
//!
//! It takes its locks from the module that includes it, so that the model checker can supply its own.
#![allow(dead_code)]

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use wootz_queue::{
    Access, Binding, Buffer, Driver, Fault, FaultKind, Fence, Launch, Limits, Memory, Name, Queue, Scheduler,
    Stream, concrete, concrete_mut,
};

use super::{Condvar, Mutex};

pub const ROOMY: Limits = Limits { launches_in_flight: 1 << 20, backlog_bytes: 1 << 30, pool_bytes: 1 << 30 };

/// How a kernel ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Ends {
    Well,
    InFailure,
    WithBadData,
}

struct Kernel {
    inputs: Vec<Cell>,
    output: Cell,
    ends: Ends,
    slot: usize,
}

struct Batch {
    /// `None` once some thread has begun to run it.
    kernels: Option<Vec<Kernel>>,
    /// The previous batch of its stream, and those of others that it was ordered after.
    after: Vec<usize>,
    outcome: Option<Result<Vec<usize>, Fault>>,
}

#[derive(Default)]
struct State {
    /// In the order of their commits, which is how tests name them.
    batches: Vec<Batch>,
    held: Vec<usize>,
    blocked_on: Vec<usize>,
    live_bytes: usize,
    capacity: Option<usize>,
    allocations: usize,
    streams: usize,
}

#[derive(Clone)]
pub struct Fake {
    shared: Arc<(Mutex<State>, Condvar)>,
    limits: Limits,
}

impl Fake {
    pub fn new(batch_limit: usize, limits: Limits) -> (Self, Arc<Scheduler>) {
        let fake = Self { shared: Arc::new((Mutex::new(State::default()), Condvar::new())), limits };
        (fake.clone(), Scheduler::new(Arc::new(fake), NonZeroUsize::new(batch_limit).unwrap()))
    }

    fn with<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let result = change(&mut self.shared.0.lock().unwrap());
        self.shared.1.notify_all();
        result
    }

    fn when<T>(&self, mut ready: impl FnMut(&mut State) -> Option<T>) -> T {
        let mut state = self.shared.0.lock().unwrap();
        loop {
            match ready(&mut state) {
                Some(result) => return result,
                None => state = self.shared.1.wait(state).unwrap(),
            }
        }
    }

    /// Runs a batch, after those that it follows.
    pub fn finish(&self, batch: usize) -> Result<Vec<usize>, Fault> {
        let claimed = self.when(|state| {
            let is_held = state.held.contains(&batch);
            let batch = &mut state.batches[batch];
            (!is_held).then(|| batch.kernels.take().map(|kernels| (kernels, batch.after.clone())))
        });
        if let Some((kernels, after)) = claimed {
            after.into_iter().for_each(|earlier| drop(self.finish(earlier)));
            kernels.iter().for_each(Kernel::run);
            let outcome = if kernels.iter().any(|kernel| kernel.ends == Ends::InFailure) {
                Err(Fault::new(FaultKind::Launch, "the fake device gave up"))
            } else {
                Ok(kernels
                    .iter()
                    .filter(|kernel| kernel.ends == Ends::WithBadData)
                    .map(|kernel| kernel.slot)
                    .collect())
            };
            self.with(|state| state.batches[batch].outcome = Some(outcome));
        }
        self.when(|state| state.batches[batch].outcome.clone())
    }

    /// Keeps a batch from running, even if it is waited for.
    pub fn hold(&self, batch: usize) {
        self.with(|state| state.held.push(batch));
    }

    pub fn release_all(&self) {
        self.with(|state| state.held.clear());
    }

    /// Returns once some thread has begun to wait for `batch`.
    pub fn until_blocked_on(&self, batch: usize) {
        self.when(|state| state.blocked_on.contains(&batch).then_some(()));
    }

    /// The unfinished batches that the host has waited for, in order.
    pub fn blocked_on(&self) -> Vec<usize> {
        self.with(|state| state.blocked_on.clone())
    }

    pub fn commits(&self) -> usize {
        self.with(|state| state.batches.len())
    }

    pub fn follows(&self, batch: usize) -> Vec<usize> {
        self.with(|state| state.batches[batch].after.clone())
    }

    pub fn allocations(&self) -> usize {
        self.with(|state| state.allocations)
    }

    pub fn streams(&self) -> usize {
        self.with(|state| state.streams)
    }

    pub fn set_capacity(&self, bytes: usize) {
        self.with(|state| state.capacity = Some(bytes));
    }
}

impl Driver for Fake {
    fn limits(&self) -> Limits {
        self.limits
    }

    fn alloc(&self, bytes: usize) -> Result<Box<dyn Memory>, Fault> {
        self.with(|state| {
            if state.capacity.is_some_and(|capacity| state.live_bytes + bytes > capacity) {
                return Err(Fault::new(FaultKind::OutOfMemory, "the fake device is full"));
            }
            state.live_bytes += bytes;
            state.allocations += 1;
            Ok(())
        })?;
        Ok(Box::new(Allocation {
            cell: Cell(Arc::new(Mutex::new(Contents::default()))),
            bytes,
            fake: self.clone(),
        }))
    }

    fn stream(&self) -> Result<Box<dyn Stream>, Fault> {
        self.with(|state| state.streams += 1);
        Ok(Box::new(FakeStream { fake: self.clone(), kernels: Vec::new(), after: Vec::new() }))
    }
}

/// The first two bytes of an allocation, and who is using them.
#[derive(Default)]
struct Contents {
    bytes: [u8; 2],
    readers: usize,
    is_written: bool,
}

#[derive(Clone)]
struct Cell(Arc<Mutex<Contents>>);

impl Cell {
    /// An access takes the lock twice, so that a conflicting one can come between and be caught.
    fn access<T>(&self, writes: bool, touch: impl FnOnce(&mut [u8; 2]) -> T) -> T {
        {
            let mut contents = self.0.lock().unwrap();
            assert!(!(contents.is_written || writes && contents.readers > 0), "a data race");
            contents.is_written = writes;
            contents.readers += usize::from(!writes);
        }
        let mut contents = self.0.lock().unwrap();
        contents.is_written = false;
        contents.readers -= usize::from(!writes);
        touch(&mut contents.bytes)
    }
}

impl Kernel {
    fn run(&self) {
        let sum = self
            .inputs
            .iter()
            .fold(1u8, |sum, input| sum.wrapping_add(input.access(false, |bytes| bytes[0])));
        self.output.access(true, |bytes| bytes[0] = sum);
    }
}

struct Allocation {
    cell: Cell,
    bytes: usize,
    fake: Fake,
}

impl Memory for Allocation {
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Fault> {
        self.cell.access(false, |bytes| into.copy_from_slice(&bytes[offset..][..into.len()]));
        Ok(())
    }

    fn write(&self, offset: usize, from: &[u8]) -> Result<(), Fault> {
        self.cell.access(true, |bytes| bytes[offset..][..from.len()].copy_from_slice(from));
        Ok(())
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        self.fake.with(|state| state.live_bytes -= self.bytes);
    }
}

struct FakeStream {
    fake: Fake,
    kernels: Vec<Kernel>,
    after: Vec<usize>,
}

impl Stream for FakeStream {
    fn after(&mut self, fence: &Arc<dyn Fence>) {
        self.after.push(concrete::<FakeFence>(&**fence).batch);
    }

    fn commit(&mut self, _timed: bool) -> Arc<dyn Fence> {
        let (kernels, after) = (Some(std::mem::take(&mut self.kernels)), std::mem::take(&mut self.after));
        let batch = self.fake.with(|state| {
            state.batches.push(Batch { kernels, after, outcome: None });
            state.batches.len() - 1
        });
        self.after.push(batch);
        Arc::new(FakeFence { fake: self.fake.clone(), batch })
    }
}

impl Drop for FakeStream {
    fn drop(&mut self) {
        self.fake.with(|state| state.streams -= 1);
    }
}

struct FakeFence {
    fake: Fake,
    batch: usize,
}

impl Fence for FakeFence {
    fn is_done(&self) -> bool {
        self.fake.with(|state| state.batches[self.batch].outcome.is_some())
    }

    fn wait(&self) -> Result<Vec<usize>, Fault> {
        if !self.is_done() {
            self.fake.with(|state| state.blocked_on.push(self.batch));
        }
        self.fake.finish(self.batch)
    }

    /// Each batch takes a second.
    fn since(&self, earlier: &dyn Fence) -> Result<Duration, Fault> {
        Ok(Duration::from_secs(self.batch.saturating_sub(concrete::<Self>(earlier).batch) as u64))
    }
}

/// Launches a kernel that sets the first byte of `output` to one more than the sum of the inputs' first bytes.
pub fn launch_as(
    queue: &Queue,
    name: &'static str,
    output: (&Buffer, Access),
    inputs: &[&Buffer],
    ends: Ends,
) {
    let cell = |buffer: &Buffer| concrete::<Allocation>(buffer.memory()).cell.clone();
    let reads = inputs.iter().map(|&buffer| Binding { buffer, access: Access::Read });
    let bindings: Vec<_> = reads.chain([Binding { buffer: output.0, access: output.1 }]).collect();
    let launch = Launch { name: Name::Static(name), bindings: &bindings, data_error: "bad data" };
    let launched = queue.launch(launch, |stream, slot| {
        let kernel = Kernel {
            inputs: inputs.iter().map(|input| cell(input)).collect(),
            output: cell(output.0),
            ends,
            slot,
        };
        concrete_mut::<FakeStream>(stream).kernels.push(kernel);
        Ok(())
    });
    launched.unwrap();
}

pub fn launch(queue: &Queue, output: &Buffer, inputs: &[&Buffer]) {
    launch_as(queue, "add", (output, Access::Overwrite), inputs, Ends::Well);
}

/// New buffers of two zero bytes.
pub fn buffers<const N: usize>(scheduler: &Arc<Scheduler>) -> [Buffer; N] {
    [(); N].map(|()| {
        let buffer = scheduler.alloc(2).unwrap();
        buffer.write(0, &[0, 0]).unwrap();
        buffer
    })
}

pub fn read(buffer: &Buffer) -> Result<u8, Fault> {
    let mut first = [0];
    buffer.read(0, &mut first).map(|()| first[0])
}
