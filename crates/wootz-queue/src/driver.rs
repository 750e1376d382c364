//! What the queue needs from a device.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::{Callback, Fault};

/// A device, as far as the queue is concerned.
pub trait Driver: Send + Sync {
    /// The bounds that the queue keeps on this device.
    fn limits(&self) -> Limits;

    /// Allocates `bytes`, a positive multiple of 256, with arbitrary contents.
    fn alloc(&self, bytes: usize) -> Result<Box<dyn Memory>, Fault>;

    /// Makes the device's side of a new queue.
    fn stream(&self) -> Result<Box<dyn Stream>, Fault>;

    /// Whether its memory still works in a forked child, with streams that are made there.
    fn survives_fork(&self) -> bool {
        false
    }

    /// The streams that other libraries have on it. Without any, what they do to its memory is done at once.
    fn foreign_streams(&self) -> Option<&dyn ForeignStreams> {
        None
    }
}

/// The streams that other libraries have on a device. Only the last method may block.
pub trait ForeignStreams {
    /// Sends what is encoded on `stream` from now on to the default stream, or back to its own, keeping its order.
    fn redirect(&self, stream: &mut dyn Stream, to_default: bool) -> Result<(), Fault>;

    /// Makes what is encoded on `stream` from now on wait for the work so far of every stream of the process, for when
    /// there is no telling which of them matter or still exist.
    fn after_all(&self, stream: &mut dyn Stream) -> Result<(), Fault>;

    /// Blocks until the default stream's work so far has ended.
    fn wait_default(&self) -> Result<(), Fault>;
}

/// The bounds on work and memory that is held on the user's behalf.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// A launch first waits while its queue has this many launches in committed, unfinished batches.
    pub launches_in_flight: usize,
    /// A fresh allocation first waits while dropped buffers that pending work still uses exceed this many bytes.
    pub backlog_bytes: usize,
    /// Free buffers beyond this many bytes go back to the driver.
    pub pool_bytes: usize,
}

/// One allocation.
///
/// The queue calls these with no lock held, and only when no pending work conflicts with them. Both are
/// complete, as seen by the host and by every stream, when they return. Ranges are in bounds, never empty,
/// and at any byte offset.
pub trait Memory: Any + Send + Sync {
    /// Copies from `offset` to the host.
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Fault>;

    /// Copies from the host to `offset`.
    fn write(&self, offset: usize, from: &[u8]) -> Result<(), Fault>;

    /// Where it starts, on a device whose memory other libraries can share.
    fn address(&self) -> Option<usize> {
        None
    }
}

/// The device's side of a queue, with its open batch. Its work runs in the order that it was encoded.
///
/// The queue calls these under its lock, so they must not block on the device. A stream is dropped only
/// when its batches have finished.
pub trait Stream: Any + Send {
    /// Makes whatever is encoded from now on wait, on the device, for a batch of another stream.
    fn after(&mut self, fence: &Arc<dyn Fence>);

    /// Closes the open batch, which may be empty, and starts it if it has not started. Errors come
    /// out of the fence. Only a `timed` fence is asked for [`Fence::since`].
    fn commit(&mut self, timed: bool) -> Arc<dyn Fence>;
}

/// The end of a committed batch.
pub trait Fence: Any + Send + Sync {
    /// Whether [`wait`](Self::wait) would return at once. It may lag behind the device for a moment.
    fn is_done(&self) -> bool;

    /// Blocks until the batch has ended, and gives the slots of its launches that met a data error.
    /// Several threads may call it, at once and repeatedly; the answer stays the same.
    fn wait(&self) -> Result<Vec<usize>, Fault>;

    /// Blocks until the batch has ended or about `limit` has passed, and says whether it has ended.
    fn ends_within(&self, limit: Duration) -> bool {
        let start = Instant::now();
        while !self.is_done() {
            if start.elapsed() > limit {
                return false;
            }
            std::thread::sleep(start.elapsed() / 16);
        }
        true
    }

    /// The device time from the end of `earlier` to the end of this batch, or zero if that is negative.
    /// Both are timed, and have ended.
    fn since(&self, earlier: &dyn Fence) -> Result<Duration, Fault>;

    /// What the batch runs users' code in, on a device that does so on the host.
    fn callback(&self) -> Option<&Callback> {
        None
    }
}

/// Gets a back end's own type back from one of the traits here.
///
/// # Panics
/// If the value belongs to another back end, which the checks on each call rule out.
pub fn concrete<T: Any>(value: &dyn Any) -> &T {
    value.downcast_ref().expect("a device only meets its own objects")
}

/// As [`concrete`], for a stream.
pub fn concrete_mut<T: Any>(value: &mut dyn Any) -> &mut T {
    value.downcast_mut().expect("a device only meets its own objects")
}
