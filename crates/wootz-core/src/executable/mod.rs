//! Planned work with its memory left open: what an eager call, a recording and a compiled function all launch.

mod build;
mod cached;
mod joins;

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use smallvec::SmallVec;
use wootz_queue::{Access, Binding, Buffer, Fault, Launch, Name, Stream};

pub use self::build::Launchable;
pub(crate) use self::build::list;
pub use self::cached::{CallKey, run_cached};
use self::joins::Joins;
use crate::backend::{Args, Plan, Region};
use crate::expr::Arguments;
use crate::program::LateNumber;
use crate::storage::Storage;
use crate::task::MAX_OPERANDS;
use crate::{Array, Error, Queue, Result, recording};

/// Steps that are one launch to the queue. They work on numbered slots of memory, and on the queue's scratch.
pub struct Executable {
    pub(crate) name: Name,
    pub(crate) data_error: &'static str,
    pub(crate) steps: SmallVec<[Step; 1]>,
    /// What it does to each slot.
    pub(crate) effects: SmallVec<[Effect; 4]>,
    pub(crate) scratch_bytes: usize,
    /// The numbers that are worked out from each launch's arguments.
    late: Vec<Arc<LateNumber>>,
    /// Present if it is launched more than once.
    pub(crate) joins: Option<Box<Joins>>,
}

/// What an executable does to a slot.
#[derive(Clone, Copy, Debug, Default)]
pub struct Effect {
    /// Whether its contents from before the launch are read.
    pub reads: bool,
    /// Whether it is written.
    pub writes: bool,
    /// How many bytes of it are surely all written.
    pub overwritten_bytes: usize,
}

/// The memory of a slot for one launch.
#[derive(Clone, Copy)]
pub struct Slot<'a> {
    pub(crate) storage: &'a Arc<Storage>,
    pub(crate) offset: usize,
}

impl<'a> Slot<'a> {
    /// The memory from the first element of `array` on.
    pub fn starting_at(array: &'a Array) -> Self {
        Self { storage: &array.storage, offset: array.byte_offset() }
    }

    /// All the memory that `array` is a view of.
    fn whole(array: &'a Array) -> Self {
        Self { storage: &array.storage, offset: 0 }
    }
}

#[derive(Clone)]
pub(crate) struct Step {
    pub plan: Arc<dyn Plan>,
    pub operands: SmallVec<[Extent; 4]>,
    /// Where the plan's own part of the scratch memory starts.
    pub scratch_offset: usize,
    pub scalars: SmallVec<[u64; 4]>,
    /// The scalars that are late numbers: the position of each here and in the executable.
    pub late: Vec<(usize, usize)>,
}

/// A range of bytes in a slot or, with none, in the scratch memory.
#[derive(Clone, Copy)]
pub(crate) struct Extent {
    pub slot: Option<usize>,
    pub offset: usize,
    pub bytes: usize,
}

/// The memory and the late numbers of one launch.
pub(crate) struct Frame<'a> {
    slots: SmallVec<[(&'a Buffer, usize); 4]>,
    scratch: Option<&'a Buffer>,
    late: Vec<u64>,
}

impl Executable {
    pub(crate) fn empty(name: Name) -> Self {
        let (steps, effects, late) = Default::default();
        Self { name, data_error: "", steps, effects, scratch_bytes: 0, late, joins: None }
    }

    /// The bytes of scratch memory that a launch takes: the arena, and what the kernels need beside it.
    pub fn scratch_bytes(&self) -> usize {
        self.scratch_bytes
    }

    /// Queues it, with memory for each slot that is as large and as aligned as it was built for.
    ///
    /// # Errors
    /// A number does not suit its use, a slot is traced, memory ran out, or the device is lost.
    pub fn launch(&self, queue: &Queue, slots: &[Slot<'_>], arguments: Option<&Arguments>) -> Result<()> {
        self.bound(queue, slots, arguments, |frame, bindings| {
            let joined = self.joins.as_ref().map(|joins| joins.find(queue.device(), &self.steps, frame));
            let joined = joined
                .transpose()
                .map_err(|fault| Error::from_fault(fault).within(self.name.as_str()))?
                .flatten();
            self.submit(queue, bindings, |stream, slot| {
                let mut next = 0;
                for (range, plan) in joined.iter().flat_map(|joined| joined.iter()) {
                    self.encode(next..range.start, frame, stream, slot)?;
                    Arc::clone(plan)
                        .encode(stream, &Args { operands: &[], scratch: None, scalars: &[], slot })?;
                    next = range.end;
                }
                self.encode(next..self.steps.len(), frame, stream, slot)
            })
        })
    }

    /// As [`launch`](Self::launch), a step at a time. It waits, and gives the device's time for each.
    ///
    /// # Errors
    /// As that, or as [`Event::elapsed_since`](crate::Event::elapsed_since).
    pub fn time(
        &self,
        queue: &Queue,
        slots: &[Slot<'_>],
        arguments: Option<&Arguments>,
    ) -> Result<Vec<Duration>> {
        let mut events = Vec::new();
        self.bound(queue, slots, arguments, |frame, bindings| {
            // What spoils one step must stay for the rest.
            let later: Vec<_> = (bindings.iter())
                .map(|binding| match binding.access {
                    Access::Overwrite => Binding { buffer: binding.buffer, access: Access::Write },
                    access => Binding { buffer: binding.buffer, access },
                })
                .collect();
            events.push(queue.record_event());
            (0..self.steps.len()).try_for_each(|step| {
                let encode = |stream: &mut dyn Stream, slot| self.encode(step..step + 1, frame, stream, slot);
                self.submit(queue, if step == 0 { bindings } else { &later }, encode)?;
                events.push(queue.record_event());
                Ok(())
            })
        })?;
        events.windows(2).map(|pair| pair[1].elapsed_since(&pair[0])).collect()
    }

    /// Calls `launch` with the memory and the numbers of one run, unless there are no steps.
    fn bound(
        &self,
        queue: &Queue,
        slots: &[Slot<'_>],
        arguments: Option<&Arguments>,
        launch: impl FnOnce(&Frame<'_>, &[Binding<'_>]) -> Result<()>,
    ) -> Result<()> {
        let refuse = |error: Error| error.within(self.name.as_str());
        let mut late = Vec::new();
        self.late
            .iter()
            .try_for_each(|number| number.bits(arguments).map(|bits| late.push(bits)))
            .map_err(refuse)?;
        let scratch = queue.scratch(self.scratch_bytes).map_err(refuse)?;
        let mut frame = Frame { slots: SmallVec::new(), scratch: scratch.as_deref(), late };
        let mut bindings = SmallVec::<[Binding<'_>; 6]>::new();
        for (slot, effect) in slots.iter().zip(&self.effects) {
            let buffer = slot.storage.buffer().map_err(refuse)?;
            frame.slots.push((buffer, slot.offset));
            if effect.reads {
                bindings.push(Binding { buffer, access: Access::Read });
            }
            if effect.writes {
                slot.storage.expect_writable().map_err(refuse)?;
                let is_whole = effect.overwritten_bytes == buffer.len();
                bindings.push(Binding {
                    buffer,
                    access: if is_whole { Access::Overwrite } else { Access::Write },
                });
            }
        }
        if self.steps.is_empty() {
            return Ok(());
        }
        recording::note(queue.device(), self, slots, &frame).map_err(refuse)?;
        frame
            .scratch
            .into_iter()
            .for_each(|buffer| bindings.push(Binding { buffer, access: Access::Overwrite }));
        launch(&frame, &bindings)
    }

    fn submit(
        &self,
        queue: &Queue,
        bindings: &[Binding<'_>],
        encode: impl FnOnce(&mut dyn Stream, usize) -> Result<(), Fault>,
    ) -> Result<()> {
        let launch = Launch { name: self.name.clone(), bindings, data_error: self.data_error };
        queue.0.queue.launch(launch, encode).map_err(Error::from_fault)
    }

    fn encode(
        &self,
        steps: Range<usize>,
        frame: &Frame<'_>,
        stream: &mut dyn Stream,
        slot: usize,
    ) -> Result<(), Fault> {
        self.steps[steps].iter().try_for_each(|step| {
            let (operands, scalars) = (frame.operands(step), frame.scalars(step));
            let args = Args { operands: &operands, scratch: frame.scratch_of(step), scalars: &scalars, slot };
            Arc::clone(&step.plan).encode(stream, &args)
        })
    }
}

impl<'a> Frame<'a> {
    fn region(&self, Extent { slot, offset, bytes }: Extent) -> Region<'a> {
        let scratch = || (self.scratch.expect("the scratch that a step asks for is provided"), 0);
        let (buffer, start) = slot.map_or_else(scratch, |slot| self.slots[slot]);
        Region { memory: buffer.memory(), offset: start + offset, bytes }
    }

    #[inline]
    fn operands(&self, step: &Step) -> SmallVec<[Region<'a>; MAX_OPERANDS]> {
        let mut regions = SmallVec::new();
        step.operands.iter().for_each(|&extent| regions.push(self.region(extent)));
        regions
    }

    fn scratch_of(&self, step: &Step) -> Option<Region<'a>> {
        let bytes = step.plan.scratch_bytes();
        (bytes > 0).then(|| self.region(Extent { slot: None, offset: step.scratch_offset, bytes }))
    }

    #[inline]
    pub(crate) fn scalars(&self, step: &Step) -> SmallVec<[u64; 4]> {
        let mut scalars = SmallVec::from_slice(&step.scalars);
        step.late.iter().for_each(|&(position, number)| scalars[position] = self.late[number]);
        scalars
    }
}
