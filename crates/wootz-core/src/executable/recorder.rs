//! Gathering the launches of one thread into an executable.

use std::cell::RefCell;
use std::sync::{Arc, Weak};

use rustc_hash::FxHashMap;
use wootz_queue::Name;

use super::build::list;
use super::{Effect, Executable, Extent, Frame, Slot, Step};
use crate::error::invalid;
use crate::line::is_tracing;
use crate::storage::{Storage, StorageId};
use crate::watch::{self, Watch};
use crate::{Array, Device, Result};

thread_local! {
    /// What this thread is recording.
    static RECORDER: RefCell<Option<Recorder>> = const { RefCell::new(None) };
}

pub(crate) struct Recorded {
    pub device: Device,
    pub executable: Executable,
    /// The memory of each slot.
    pub buffers: Vec<Arc<Storage>>,
}

struct Recorder {
    recorded: Recorded,
    slots: FxHashMap<StorageId, usize>,
    /// The buffers that were allocated in the run, which fills them before it reads them.
    /// Each is held weakly, so that no other storage takes its identity.
    new: FxHashMap<StorageId, Weak<Storage>>,
    names: Vec<Name>,
}

/// Runs `work`, and gathers what it launches on `device`.
pub(crate) fn record<T>(device: &Device, work: impl FnOnce() -> Result<T>) -> Result<(Recorded, T)> {
    /// Ends the recording even if `work` fails or panics.
    struct Stop;
    impl Drop for Stop {
        fn drop(&mut self) {
            RECORDER.take();
        }
    }

    if is_capturing() {
        return Err(invalid!("record: this thread is recording or tracing already"));
    }
    let executable = Executable::empty(Name::Static("replay"));
    let recorded = Recorded { device: device.clone(), executable, buffers: Vec::new() };
    let (slots, new, names) = Default::default();
    RECORDER.set(Some(Recorder { recorded, slots, new, names }));
    let (_stop, watch) = (Stop, Watch::begin());
    let output = work()?;
    let Recorder { mut recorded, names, .. } = RECORDER.take().expect("only this call ends the recording");
    let Recorded { executable, buffers, .. } = &mut recorded;
    let uses = buffers
        .iter()
        .zip(&executable.effects)
        .map(|(buffer, effect)| (StorageId::of(buffer), effect.writes));
    let whole = if buffers.is_empty() { watch.expect_idle() } else { watch.expect_unshared(uses) };
    whole.map_err(|error| error.within("record"))?;
    executable.name = Name::Shared(list("replay", names.iter().map(Name::as_str)));
    executable.joins = Some(Box::default());
    Ok((recorded, output))
}

/// Whether what this thread launches is kept to be run later or again, in a trace or a recording.
pub fn is_capturing() -> bool {
    is_recording() || is_tracing()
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
pub(super) fn note(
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
