//! Planning lowered calls into an executable.

use std::sync::Arc;

use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;
use wootz_queue::Name;

use super::{Address, Effect, Executable, Extent, Slot, Step};
use crate::backend::Plan;
use crate::call::{Lowered, Place, TaskStep};
use crate::program::{LateNumber, Literal};
use crate::storage::StorageId;
use crate::{Array, Device, Queue, Result};

/// A lowered node of a graph.
pub struct Launchable {
    pub(crate) name: &'static str,
    pub(crate) lowered: Lowered,
    pub(crate) addresses: FxHashMap<StorageId, Address>,
}

impl Launchable {
    /// The sort of each of its steps.
    pub fn step_names(&self) -> impl Iterator<Item = &'static str> {
        self.lowered.steps.iter().map(|step| step.task().map_or(self.name, |task| task.op.name()))
    }
}

impl Executable {
    /// Plans one call, and queues it.
    pub(crate) fn run_once(
        queue: &Queue,
        name: &'static str,
        lowered: &Lowered,
        inputs: &[&Array],
        outputs: &[&Array],
    ) -> Result<()> {
        let slots: SmallVec<[_; 4]> = outputs.iter().chain(inputs).copied().map(Slot::whole).collect();
        Self::of_call(queue.device(), name, lowered, inputs, outputs)?.launch(queue, &slots, None)
    }

    /// Plans one call. Its slots are the whole buffers of its outputs, and then of its inputs.
    #[inline]
    pub(crate) fn of_call(
        device: &Device,
        name: &'static str,
        lowered: &Lowered,
        inputs: &[&Array],
        outputs: &[&Array],
    ) -> Result<Self> {
        let mut executable = Self::empty(Name::Static(name));
        let arrays = || outputs.iter().chain(inputs);
        executable.effects.extend(outputs.iter().map(|output| Effect {
            reads: lowered.reads_dst,
            writes: true,
            overwritten_bytes: output.len() * output.dtype().size(),
        }));
        executable.effects.extend(inputs.iter().map(|_| Effect { reads: true, ..Effect::default() }));
        let slot = |storage| (arrays().position(|array| array.storage_id() == storage), 0);
        for step in &lowered.steps {
            let plan = step.plan(|task| device.plan(task)).map_err(|error| error.within(name))?;
            executable.push(lowered, step, plan, 0, slot, &mut FxHashMap::default());
        }
        Ok(executable)
    }

    /// Queues a plan that needs no scratch memory, with what it does to each of its operands.
    pub(crate) fn run_plan<'a>(
        queue: &Queue,
        name: Name,
        plan: Arc<dyn Plan>,
        arrays: impl Iterator<Item = (&'a Array, Effect)>,
    ) -> Result<()> {
        let (mut executable, mut slots, mut operands) =
            (Self::empty(name), SmallVec::<[_; 8]>::new(), SmallVec::new());
        for (slot, (array, effect)) in arrays.enumerate() {
            slots.push(Slot::starting_at(array));
            operands.push(Extent { slot: Some(slot), offset: 0, bytes: array.byte_span() });
            executable.effects.push(effect);
        }
        executable.steps.push(Step {
            plan,
            operands,
            scratch_offset: 0,
            scalars: SmallVec::new(),
            late: Vec::new(),
        });
        executable.launch(queue, &slots, None)
    }

    /// Plans `nodes`, whose arena takes the first `arena_bytes` of the scratch memory. Kernels compile in parallel.
    ///
    /// # Errors
    /// The device declines a task, or cannot compile it.
    pub fn new(
        device: &Device,
        nodes: &[Launchable],
        effects: &[Effect],
        arena_bytes: usize,
    ) -> Result<Self> {
        let mut executable = Self::empty(Name::Shared(list("graph", nodes.iter().map(|node| node.name))));
        (executable.effects, executable.joins) = (effects.into(), Some(Box::default()));
        let mut seen = FxHashSet::default();
        let tasks: Vec<_> = nodes
            .iter()
            .flat_map(|node| &node.lowered.steps)
            .filter_map(TaskStep::task)
            .filter(|&task| seen.insert(task))
            .collect();
        let plans: FxHashMap<_, _> = tasks.iter().copied().zip(device.plan_all(&tasks)).collect();
        let mut late = FxHashMap::default();
        for Launchable { name, lowered, addresses } in nodes {
            let slot = |storage| (addresses[&storage].slot, addresses[&storage].offset);
            for step in &lowered.steps {
                let plan = step.plan(|task| plans[task].clone()).map_err(|error| error.within(name))?;
                executable.push(lowered, step, plan, arena_bytes, slot, &mut late);
            }
        }
        Ok(executable)
    }

    /// Adds a step of a call whose temporaries start at `base` in the scratch memory.
    fn push(
        &mut self,
        call: &Lowered,
        step: &TaskStep,
        plan: Arc<dyn Plan>,
        base: usize,
        slot: impl Fn(StorageId) -> (Option<usize>, usize),
        known_late: &mut FxHashMap<Arc<LateNumber>, usize>,
    ) {
        let extent = |place: &Place| {
            let (slot, start) = place.storage.map_or((None, base), &slot);
            Extent { slot, offset: start + place.offset, bytes: place.bytes }
        };
        let (mut scalars, mut late) = (SmallVec::new(), Vec::new());
        for literal in &step.scalars {
            match literal {
                Literal::Bits(bits) => scalars.push(*bits),
                Literal::Late(number) => {
                    let index = *known_late.entry(Arc::clone(number)).or_insert_with(|| {
                        self.late.push(Arc::clone(number));
                        self.late.len() - 1
                    });
                    late.push((scalars.len(), index));
                    scalars.push(0);
                }
            }
        }
        let scratch_offset = base.saturating_add(call.temporary_bytes);
        self.scratch_bytes = self.scratch_bytes.max(scratch_offset.saturating_add(plan.scratch_bytes()));
        self.add_data_error(call.data_error);
        self.steps.push(Step {
            plan,
            operands: step.places.iter().map(extent).collect(),
            scratch_offset,
            scalars,
            late,
        });
        self.has_collectives |= self.steps.last().and_then(Step::collective).is_some();
    }

    pub(crate) fn add_data_error(&mut self, meaning: &'static str) {
        if self.data_error.is_empty() {
            self.data_error = meaning;
        } else if !meaning.is_empty() && meaning != self.data_error {
            self.data_error = crate::program::SOME_DATA_ERROR;
        }
    }
}

/// A name for a launch of many operations: `whole`, and each of `parts` once.
pub(super) fn list<'a>(whole: &str, parts: impl Iterator<Item = &'a str>) -> Arc<str> {
    let mut seen = FxHashSet::default();
    let parts: Vec<_> = parts.filter(|&part| seen.insert(part)).collect();
    format!("{whole} of {}", parts.join(", ")).into()
}
