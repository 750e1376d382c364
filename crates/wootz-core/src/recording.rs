//! Recording a run of operations, and replaying it as one launch.

use std::cell::RefCell;
use std::fmt;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use wootz_queue::Name;

use crate::error::invalid;
use crate::executable::{Effect, Executable, Extent, Frame, Slot, Step, list};
use crate::storage::{Storage, StorageId};
use crate::watch::{self, Watch};
use crate::{Array, Device, Queue, Result};

thread_local! {
    /// What this thread is recording.
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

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

struct Recorded {
    device: Device,
    executable: Executable,
    /// The memory of each slot.
    buffers: Vec<Arc<Storage>>,
}

struct Recorder {
    recorded: Recorded,
    slots: FxHashMap<StorageId, usize>,
    /// The buffers that were allocated in the run, which fills them before it reads them.
    /// Each is held weakly, so that no other storage takes its identity.
    new: FxHashMap<StorageId, Weak<Storage>>,
    names: Vec<Name>,
}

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
        /// Ends the recording even if `work` fails or panics.
        struct Stop;
        impl Drop for Stop {
            fn drop(&mut self) {
                RECORDER.take();
            }
        }

        if crate::raw::is_capturing() {
            return Err(invalid!("record: this thread is recording or tracing already"));
        }
        let executable = Executable::empty(Name::Static("replay"));
        let recorded = Recorded { device: self.clone(), executable, buffers: Vec::new() };
        let (slots, new, names) = Default::default();
        RECORDER.set(Some(Recorder { recorded, slots, new, names }));
        let (_stop, watch) = (Stop, Watch::begin());
        let output = work()?;
        let Recorder { mut recorded, names, .. } =
            RECORDER.take().expect("only this call ends the recording");
        let Recorded { executable, buffers, .. } = &mut recorded;
        let uses = buffers
            .iter()
            .zip(&executable.effects)
            .map(|(buffer, effect)| (StorageId::of(buffer), effect.writes));
        let whole = if buffers.is_empty() { watch.expect_idle() } else { watch.expect_unshared(uses) };
        whole.map_err(|error| error.within("record"))?;
        executable.name = Name::Shared(list("replay", names.iter().map(Name::as_str)));
        executable.joins = Some(Box::default());
        Ok((Recording(Arc::new(recorded)), output))
    }
}

pub(crate) fn is_recording() -> bool {
    with_recorder(|_| ()).is_some()
}

fn with_recorder<T>(work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
    RECORDER.try_with(|recorder| recorder.borrow_mut().as_mut().map(work)).ok().flatten()
}

/// Tells any recording of this thread that `array` has just been allocated.
pub(crate) fn note_new(array: &Array) {
    with_recorder(|recorder| recorder.new.insert(array.storage_id(), Arc::downgrade(&array.storage)));
}

/// Adds a launch to what this thread is recording, or shows it to the other threads' recordings.
pub(crate) fn note(
    device: &Device,
    launched: &Executable,
    slots: &[Slot<'_>],
    frame: &Frame<'_>,
) -> Result<()> {
    let uses = slots.iter().zip(&launched.effects).map(|(slot, effect)| (slot.storage, effect.writes));
    watch::note(uses, launched.joins.is_none());
    with_recorder(|recorder| recorder.add(device, launched, slots, frame)).unwrap_or(Ok(()))
}

impl Recorder {
    fn add(
        &mut self,
        device: &Device,
        launched: &Executable,
        slots: &[Slot<'_>],
        frame: &Frame<'_>,
    ) -> Result<()> {
        if *device != self.recorded.device {
            return Err(invalid!(
                "it is on {device}, but this thread is recording on {}",
                self.recorded.device
            ));
        }
        let own: Vec<_> = slots.iter().map(|slot| self.slot(slot.storage)).collect();
        let Recorded { executable, buffers, .. } = &mut self.recorded;
        for (&slot, _) in own.iter().zip(&launched.effects).filter(|(_, effect)| effect.reads) {
            // Once the run has overwritten a buffer, what it reads there is its own.
            let so_far = &mut executable.effects[slot];
            so_far.reads |= so_far.overwritten_bytes < buffers[slot].bytes();
        }
        for (&slot, effect) in own.iter().zip(&launched.effects) {
            let so_far = &mut executable.effects[slot];
            so_far.writes |= effect.writes;
            so_far.overwritten_bytes = so_far.overwritten_bytes.max(effect.overwritten_bytes);
        }
        let moved = |&extent: &Extent| match extent.slot {
            Some(slot) => {
                Extent { slot: Some(own[slot]), offset: slots[slot].offset + extent.offset, ..extent }
            }
            None => extent,
        };
        executable.steps.extend(launched.steps.iter().map(|step| Step {
            operands: step.operands.iter().map(moved).collect(),
            scalars: frame.scalars(step),
            late: Vec::new(),
            ..step.clone()
        }));
        executable.scratch_bytes = executable.scratch_bytes.max(launched.scratch_bytes);
        executable.has_collectives |= launched.has_collectives;
        executable.add_data_error(launched.data_error);
        self.names.push(launched.name.clone());
        Ok(())
    }

    fn slot(&mut self, storage: &Arc<Storage>) -> usize {
        let Recorded { executable, buffers, .. } = &mut self.recorded;
        *self.slots.entry(StorageId::of(storage)).or_insert_with(|| {
            let overwritten_bytes =
                if self.new.contains_key(&StorageId::of(storage)) { storage.bytes() } else { 0 };
            executable.effects.push(Effect { overwritten_bytes, ..Effect::default() });
            buffers.push(Arc::clone(storage));
            buffers.len() - 1
        })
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
        if crate::raw::is_capturing() {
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
