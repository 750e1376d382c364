//! The public face of queues and events, and the step that turns a checked call into a launch.

use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use smallvec::SmallVec;
use wootz_queue::{Access, Binding, Buffer, Launch, Name};

use crate::call::Call;
use crate::error::invalid;
use crate::operation::Describe;
use crate::program::Program;
use crate::{Array, Device, Error, Operation, Result, recording};

/// A sequence of work that runs on a device in order, while the host goes on.
///
/// Each thread has a [default queue](Device::default_queue) for each device. Make more for work that may
/// overlap. Queues never race: a launch waits, on the device, for other queues' work that conflicts with its
/// arrays. Clones share the queue, across threads too, and dropping the last loses no work and no error.
///
/// Launches gather in a batch, which is committed at once if the previous batch has ended, and otherwise
/// when it holds `WOOTZ_BATCH` launches (32), or at the next wait, event or [`flush`](Self::flush).
///
/// ```
/// # use wootz::{Array, Combine, Queue, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let a = Array::from_slice(&device, &[4], &[1, 2, 3, 4])?;
/// let (first, second) = (Queue::new(&device)?, Queue::new(&device)?);
/// first.assign(&a, op::accumulate(Combine::Sum, &a))?;
/// let total = second.run(op::reduce(Combine::Sum, &a))?; // ordered after the scan
/// assert_eq!(total.to_vec::<i32>()?, [20]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Queue(pub(crate) Arc<Inner>);

pub(crate) struct Inner {
    device: Device,
    pub queue: wootz_queue::Queue,
    /// Launches on a queue run one after another, so they can all use the same scratch memory.
    scratch: Mutex<Option<Arc<Buffer>>>,
}

impl Queue {
    /// A new, empty queue.
    ///
    /// # Errors
    /// The device is lost.
    pub fn new(device: &Device) -> Result<Self> {
        let queue = device.0.scheduler.queue().map_err(Error::from_fault)?;
        Ok(Self(Arc::new(Inner { device: device.clone(), queue, scratch: Mutex::new(None) })))
    }

    /// The device that it runs on.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// Queues `operation` with `dst` as its destination.
    ///
    /// # Errors
    /// As [`Array::assign`], or `dst` is on another device.
    pub fn assign(&self, dst: &Array, operation: impl Operation) -> Result<()> {
        self.submit(dst, &operation, false)
    }

    /// Queues `operation` into a new array.
    ///
    /// # Errors
    /// As [`Operation::run`].
    pub fn run(&self, operation: impl Operation) -> Result<Array> {
        let allocate = |(dtype, shape): (_, crate::layout::Dims)| Array::alloc(self.device(), dtype, &shape);
        let dst = operation.result().and_then(allocate).map_err(|error| error.within(operation.name()))?;
        self.submit(&dst, &operation, true)?;
        Ok(dst)
    }

    /// Commits the open batch without waiting for it.
    pub fn flush(&self) {
        self.0.queue.flush();
    }

    /// Waits for all work launched on this queue so far.
    ///
    /// # Errors
    /// This queue's oldest failure that has not been raised yet. Call it again for the next.
    pub fn synchronize(&self) -> Result<()> {
        self.release_scratch();
        self.0.queue.wait().map_err(Error::from_fault)
    }

    /// Waits, on the host, for the work on *other* queues that reads or writes any of `arrays`.
    /// Launches need no such wait; it is for knowing that only this queue still has work on them.
    ///
    /// # Errors
    /// As [`Device::wait_for`].
    pub fn wait_for_other_queues(&self, arrays: &[&Array]) -> Result<()> {
        let buffers = self.device().buffers_of(arrays)?;
        self.0.queue.wait_buffers_on_other_queues(&buffers).map_err(Error::from_fault)
    }

    /// Commits the open batch, and gives an event for the end of everything launched here so far.
    pub fn record_event(&self) -> Event {
        Event { device: self.device().clone(), event: self.0.queue.record() }
    }

    /// Makes later work on this queue wait for `event`. The host goes on, unless the event is another device's.
    ///
    /// # Errors
    /// Only for another device's event, as [`Event::wait`].
    pub fn run_after(&self, event: &Event) -> Result<()> {
        self.0.queue.after(&event.event).map_err(Error::from_fault)
    }

    fn submit(&self, dst: &Array, operation: &dyn Describe, dst_is_new: bool) -> Result<()> {
        let name = operation.name();
        let mut call = Call::new(dst, dst_is_new);
        let mut prepare = || {
            self.device().expect_holds("dst", dst)?;
            call.lower(operation)?;
            let program = Program::plan(&call)?;
            let scratch = self.scratch(program.scratch_bytes)?;
            if !self.device().is_transfer_queue(self) {
                recording::note(name, &call, &program)?;
            }
            Ok((program, scratch))
        };
        let (program, scratch) = prepare().map_err(|error: Error| error.within(name))?;
        if call.steps.is_empty() {
            return Ok(());
        }
        let scratch = scratch.as_deref();
        let overwritten = scratch.map(|buffer| Binding { buffer, access: Access::Overwrite });
        let arrays = call.accesses().map(|(array, access)| Binding { buffer: &array.buffer, access });
        let bindings: SmallVec<[Binding<'_>; 6]> = arrays.chain(overwritten).collect();
        let launch = Launch { name: Name::Static(name), bindings: &bindings, data_error: call.data_error };
        let outcome =
            self.0.queue.launch(launch, |stream, slot| program.encode(&call, scratch, stream, slot));
        outcome.map_err(Error::from_fault)
    }

    fn scratch(&self, bytes: usize) -> Result<Option<Arc<Buffer>>> {
        if bytes == 0 {
            return Ok(None);
        }
        let kept = || self.0.scratch.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(buffer) = kept().as_ref().filter(|buffer| buffer.len() >= bytes) {
            return Ok(Some(Arc::clone(buffer)));
        }
        self.release_scratch();
        // Allocating may wait for the device, so the lock is not held.
        let buffer = Arc::new(self.device().0.scheduler.alloc(bytes).map_err(Error::from_fault)?);
        *kept() = Some(Arc::clone(&buffer));
        Ok(Some(buffer))
    }

    /// Lets the scratch memory go back to the pool, once the work that uses it has ended.
    pub(crate) fn release_scratch(&self) {
        self.0.scratch.lock().unwrap_or_else(PoisonError::into_inner).take();
    }
}

impl fmt::Debug for Queue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Queue(on {})", self.device())
    }
}

/// A point on a queue, from [`Queue::record_event`].
#[derive(Clone)]
pub struct Event {
    device: Device,
    event: wootz_queue::Event,
}

impl Event {
    /// Whether the work before it has ended, well or not. Never blocks.
    pub fn is_done(&self) -> bool {
        self.event.is_done()
    }

    /// Waits for the work before it.
    ///
    /// # Errors
    /// The oldest failure in that work that has not been raised yet.
    pub fn wait(&self) -> Result<()> {
        self.event.wait().map_err(Error::from_fault)
    }

    /// Waits for both events, and gives the device's time from `earlier` to this one, or zero if this came first.
    ///
    /// # Errors
    /// The events are on different devices, the device cannot tell the time, or as [`Self::wait`].
    pub fn elapsed_since(&self, earlier: &Self) -> Result<Duration> {
        if self.device != earlier.device {
            return Err(invalid!("elapsed_since: the events are on {} and {}", earlier.device, self.device));
        }
        self.event.since(&earlier.event).map_err(Error::from_fault)
    }
}

impl fmt::Debug for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Event(on {})", self.device)
    }
}
