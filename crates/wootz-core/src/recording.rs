//! Recording a run of operations, and replaying it as one launch.

use std::fmt;
use std::sync::Arc;

use crate::error::invalid;
use crate::executable::Slot;
use crate::executable::recorder::{Recorded, is_capturing, record};
use crate::{Device, Queue, Result};

/// A run of operations that can be launched again, on new contents of the same arrays, for the price of one.
///
/// On CUDA it is a graph; elsewhere it holds the prepared plans. It keeps every array that the run used alive.
/// To the queue a replay is one launch that reads and writes those arrays, so it is ordered, and fails, like
/// any other. Clones share it.
///
/// ```
/// # use wootz::{Array, Combine, Operation, Result, op};
/// # fn main() -> Result<()> {
/// # let device = wootz::cpu();
/// let x = Array::from_slice(&device, &[2], &[3f32, 4.0])?;
/// let (recording, norm) = device.record(|| {
///     let squares = (&x * &x).run()?;
///     op::reduce(Combine::Sum, &squares).run()?.expr().sqrt().run()
/// })?;
/// assert_eq!(norm.to_vec::<f32>()?, [5.0]);
/// x.write(&[5f32, 12.0])?;
/// recording.replay()?;
/// assert_eq!(norm.to_vec::<f32>()?, [13.0]);
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Recording(Arc<Recorded>);

impl Device {
    /// Runs `work`, and records what it does on this device, so that a replay gives what running it again would.
    ///
    /// The operations run now as well, and whatever `work` returns is passed on: usually the arrays that replays
    /// will write again. Numbers and data from the host are replayed as they were given. Put a value that must
    /// change, such as a learning rate or a seed, in an array from outside. Nothing is fused, and every temporary
    /// keeps its own memory: `compile` does better on both.
    ///
    /// # Errors
    /// What `work` returned, or this thread is recording or tracing already. What a replay could not repeat is
    /// refused: reading an array on the host, using another device, and handing work to another thread.
    pub fn record<T>(&self, work: impl FnOnce() -> Result<T>) -> Result<(Recording, T)> {
        record(self, work).map(|(recorded, output)| (Recording(Arc::new(recorded)), output))
    }
}

impl Recording {
    /// Queues the run again, on this thread's default queue.
    ///
    /// # Errors
    /// As [`Queue::replay`].
    pub fn replay(&self) -> Result<()> {
        self.0.device.default_queue()?.replay(self)
    }
}

impl Queue {
    /// Queues a recorded run again.
    ///
    /// # Errors
    /// It was recorded on another device, this thread is recording or tracing, memory ran out, or the device is lost.
    pub fn replay(&self, recording: &Recording) -> Result<()> {
        let Recorded { device, executable, buffers } = &*recording.0;
        if self.device() != device {
            return Err(invalid!(
                "replay: it was recorded on {device}, but the queue is on {}",
                self.device()
            ));
        }
        if is_capturing() {
            return Err(invalid!(
                "replay: a replay cannot be recorded or traced; call its operations instead"
            ));
        }
        let slots: Vec<_> = buffers.iter().map(|storage| Slot { storage, offset: 0 }).collect();
        executable.launch(self, &slots, None)
    }
}

impl fmt::Debug for Recording {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Recording({} steps on {})", self.0.executable.steps.len(), self.0.device)
    }
}
