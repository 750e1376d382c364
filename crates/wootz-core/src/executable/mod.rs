//! Planned work with its memory left open: what an eager call, a recording and a compiled function all launch.

mod build;
mod exchange;
mod joins;
mod lower;
mod parts;
pub(crate) mod recorder;

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;
use wootz_queue::{Access, Binding, Buffer, Fault, Launch, Name, Stream};

pub use self::build::Launchable;
pub use self::exchange::{Collective, Exchange, Phase, Span};
use self::joins::{Joins, Runs};
pub use self::lower::{Address, lower, single_task};
use crate::backend::{Args, Plan, Region};
use crate::number::Arguments;
use crate::program::LateNumber;
use crate::storage::Storage;
use crate::task::MAX_OPERANDS;
use crate::{Array, Error, Queue, Result};

/// Steps that are one launch to the queue, unless some are collectives. They work on numbered slots of memory, and on
/// the queue's scratch.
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
    pub(crate) has_collectives: bool,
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
    pub(crate) fn whole(array: &'a Array) -> Self {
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
    late: &'a [u64],
}

impl Executable {
    pub(crate) fn empty(name: Name) -> Self {
        let (steps, effects, late) = Default::default();
        Self {
            name,
            data_error: "",
            steps,
            effects,
            scratch_bytes: 0,
            late,
            joins: None,
            has_collectives: false,
        }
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
        self.launch_with(queue, slots, &self.late_scalars(arguments)?)
    }

    /// The scalars that a launch with `arguments` passes for the late numbers.
    pub(crate) fn late_scalars(&self, arguments: Option<&Arguments>) -> Result<SmallVec<[u64; 4]>> {
        let mut scalars = SmallVec::new();
        for number in &self.late {
            scalars.push(number.bits(arguments).map_err(|error| error.within(self.name.as_str()))?);
        }
        Ok(scalars)
    }

    /// As [`Self::launch`], with those scalars.
    pub(crate) fn launch_with(&self, queue: &Queue, slots: &[Slot<'_>], late: &[u64]) -> Result<()> {
        self.bound(queue, slots, late, self.has_collectives, |frame, bindings| {
            let joined = self.joins.as_ref().map(|joins| joins.find(queue.device(), &self.steps, frame));
            let joined = joined
                .transpose()
                .map_err(|fault| Error::from_fault(fault).within(self.name.as_str()))?
                .flatten();
            let joined = joined.as_deref().unwrap_or_default();
            if self.has_collectives {
                return self.launch_parts(
                    queue,
                    frame,
                    bindings,
                    joined,
                    |step| step.collective().is_some(),
                    || (),
                );
            }
            self.submit(queue, frame, bindings, joined, 0..self.steps.len())
        })
    }

    /// Calls `launch` with the memory and the numbers of one run, unless there are no steps.
    fn bound(
        &self,
        queue: &Queue,
        slots: &[Slot<'_>],
        late: &[u64],
        is_in_parts: bool,
        launch: impl FnOnce(&Frame<'_>, &[Binding<'_>]) -> Result<()>,
    ) -> Result<()> {
        let refuse = |error: Error| error.within(self.name.as_str());
        // Between the parts, other threads may launch on the queue.
        let scratch = if is_in_parts {
            queue.take_scratch(self.scratch_bytes)
        } else {
            queue.scratch(self.scratch_bytes)
        };
        let scratch = scratch.map_err(refuse)?;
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
        recorder::note(queue.device(), self, slots, &frame).map_err(refuse)?;
        frame
            .scratch
            .into_iter()
            .for_each(|buffer| bindings.push(Binding { buffer, access: Access::Overwrite }));
        launch(&frame, &bindings)?;
        scratch.iter().filter(|_| is_in_parts).for_each(|buffer| queue.keep_scratch(buffer));
        Ok(())
    }

    /// Queues `steps` as one launch, with the `joined` plans that stand for runs of them.
    #[inline]
    fn submit(
        &self,
        queue: &Queue,
        frame: &Frame<'_>,
        bindings: &[Binding<'_>],
        joined: &Runs,
        steps: Range<usize>,
    ) -> Result<()> {
        let launch = Launch { name: self.name.clone(), bindings, data_error: self.data_error };
        let encode = |stream: &mut dyn Stream, slot| {
            let mut next = steps.start;
            for (run, plan) in joined.iter().filter(|(run, _)| steps.contains(&run.start)) {
                self.encode(next..run.start, frame, stream, slot)?;
                Arc::clone(plan)
                    .encode(stream, &Args { operands: &[], scratch: None, scalars: &[], slot })?;
                next = run.end;
            }
            self.encode(next..steps.end, frame, stream, slot)
        };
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
    #[inline]
    fn span(&self, Extent { slot, offset, bytes }: Extent) -> Span<'a> {
        let scratch = || (self.scratch.expect("the scratch that a step asks for is provided"), 0);
        let (buffer, start) = slot.map_or_else(scratch, |slot| self.slots[slot]);
        (buffer, start + offset..start + offset + bytes)
    }

    fn region(&self, extent: Extent) -> Region<'a> {
        let (buffer, range) = self.span(extent);
        Region { memory: buffer.memory(), offset: range.start, bytes: extent.bytes }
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
