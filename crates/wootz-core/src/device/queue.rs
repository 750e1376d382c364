//! The public face of queues and events, and each queue's scratch memory.

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use wootz_queue::Buffer;

use crate::error::invalid;
use crate::{Device, Error, Result};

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
