//! The public face of queues and events, and the step that turns a checked call into a launch.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use wootz_queue::Buffer;

use crate::call::Lowered;
use crate::error::invalid;
use crate::executable::{CallKey, Executable};
use crate::ir::trace::{self, located};
use crate::operation::{Application, Describe, Held};
use crate::{Array, Device, Error, Operation, Result};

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
    #[track_caller]
    pub fn assign(&self, dst: &Array, operation: impl Operation) -> Result<()> {
        let mut call = CallKey::default();
        if operation.identify(&mut call).and_then(|()| call.finish(self, Some(dst))).is_some() {
            return call.assign(self, dst, || Ok(&operation));
        }
        located(|| self.submit(&operation, &[dst], false))
    }

    /// Queues `operation` into a new array.
    ///
    /// # Errors
    /// As [`Operation::run`].
    #[track_caller]
    pub fn run(&self, operation: impl Operation) -> Result<Array> {
        let mut call = CallKey::default();
        if operation.identify(&mut call).and_then(|()| call.finish(self, None)).is_some() {
            return call.run(self, || Ok(&operation));
        }
        located(|| {
            let dst = self.alloc_result(&operation)?;
            self.submit(&operation, &[&dst], true)?;
            Ok(dst)
        })
    }

    /// Queues an operation that has `N` outputs, into new arrays.
    #[track_caller]
    pub(crate) fn run_all<const N: usize>(&self, operation: &dyn Describe) -> Result<[Array; N]> {
        located(|| {
            let mut outputs = vec![self.alloc_result(operation)?];
            let Application { primitive, inputs } = operation.apply(&outputs[0])?;
            for (dtype, shape) in primitive.further_results(&inputs) {
                outputs.push(Array::alloc(self.device(), dtype, &shape)?);
            }
            self.submit(operation, &outputs.iter().collect::<Vec<_>>(), true)?;
            Ok(outputs.try_into().expect("the caller knows its outputs"))
        })
    }

    pub(crate) fn alloc_result(&self, operation: &dyn Describe) -> Result<Array> {
        (operation.result().and_then(|(dtype, shape)| Array::alloc(self.device(), dtype, &shape)))
            .map_err(|error| error.within(operation.name()))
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

    /// Checks `operation`, and launches it or adds it to this thread's trace.
    pub(crate) fn submit(&self, operation: &dyn Describe, outputs: &[&Array], are_new: bool) -> Result<()> {
        let (name, mut lowered) = (operation.name(), Lowered::default());
        let application = self.check(operation, outputs, are_new, &mut lowered)?;
        if trace::is_tracing() {
            return self.trace(application, &lowered, outputs).map_err(|error| error.within(name));
        }
        Executable::run_once(self, name, &lowered, &application.inputs, outputs)
    }

    /// Checks `operation`, and adds its tasks to `lowered`.
    #[inline]
    pub(crate) fn check<'a>(
        &self,
        operation: &'a dyn Describe,
        outputs: &[&Array],
        are_new: bool,
        lowered: &mut Lowered,
    ) -> Result<Application<'a>> {
        let mut check = || {
            self.device().expect_holds("dst", outputs[0])?;
            let application = operation.apply(outputs[0])?;
            lowered.add(&*application.primitive, &application.inputs, outputs)?;
            if are_new && lowered.reads_dst {
                return Err(invalid!(
                    "it uses the destination's contents, as with `beta`, so it needs `assign`, not `run`"
                ));
            }
            Ok(application)
        };
        check().map_err(|error| error.within(operation.name()))
    }

    /// Starts a copy for the host's sake, which is no part of any trace.
    pub(crate) fn copy_now(&self, dst: &Array, src: &Array) -> Result<()> {
        let mut lowered = Lowered::default();
        lowered.add(&crate::ir::Copy, &[src], &[dst]).map_err(|error| error.within("copy"))?;
        Executable::run_once(self, "copy", &lowered, &[src], &[dst]).map(|()| self.flush())
    }

    fn trace(&self, application: Application<'_>, lowered: &Lowered, outputs: &[&Array]) -> Result<()> {
        self.device().accepts_all(lowered)?;
        if lowered.steps.is_empty() {
            return Ok(());
        }
        let Application { primitive, inputs } = application;
        let further = (primitive.further_results(&inputs).into_iter().skip(outputs.len() - 1))
            .map(|(dtype, shape)| Array::alloc(self.device(), dtype, &shape))
            .collect::<Result<Vec<_>>>()?;
        let primitive = match primitive {
            Held::Borrowed(primitive) => primitive.share(),
            Held::Owned(primitive) => primitive,
        };
        trace::add(
            primitive,
            &inputs,
            &outputs.iter().copied().chain(&further).collect::<Vec<_>>(),
            lowered.reads_dst,
        )
    }

    fn kept_scratch(&self) -> MutexGuard<'_, Option<Arc<Buffer>>> {
        self.0.scratch.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn scratch(&self, bytes: usize) -> Result<Option<Arc<Buffer>>> {
        if bytes == 0 {
            return Ok(None);
        }
        if let Some(buffer) = self.kept_scratch().as_ref().filter(|buffer| buffer.len() >= bytes) {
            return Ok(Some(Arc::clone(buffer)));
        }
        Ok(self.take_scratch(bytes)?.inspect(|buffer| self.keep_scratch(buffer)))
    }

    /// Scratch memory that no other launch gets, until it is [kept](Self::keep_scratch).
    pub(crate) fn take_scratch(&self, bytes: usize) -> Result<Option<Arc<Buffer>>> {
        if bytes == 0 {
            return Ok(None);
        }
        let kept = self.kept_scratch().take();
        // Allocating may wait for the device, so the lock is not held.
        let fresh = || self.device().0.scheduler.alloc(bytes).map(Arc::new).map_err(Error::from_fault);
        kept.filter(|buffer| buffer.len() >= bytes && Arc::strong_count(buffer) == 1)
            .map_or_else(fresh, Ok)
            .map(Some)
    }

    pub(crate) fn keep_scratch(&self, buffer: &Arc<Buffer>) {
        *self.kept_scratch() = Some(Arc::clone(buffer));
    }

    /// Lets the scratch memory go back to the pool, once the work that uses it has ended.
    pub(crate) fn release_scratch(&self) {
        self.kept_scratch().take();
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
