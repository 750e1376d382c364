//! What all operations share as they are checked: devices, overlap, empty results, and packing strided views.

use std::sync::Arc;

use smallvec::SmallVec;

use crate::backend::{Plan, SCRATCH_ALIGN};
use crate::error::{invalid, mismatch};
use crate::layout::{Dims, Layout, checked_shape, copy_axes};
use crate::program::{Literal, Unbound};
use crate::storage::{MAX_ALIGN, Scope, Storage, StorageId, Symbol};
use crate::task::{self, MAX_OPERANDS, Op, Operand, Task};
use crate::{Array, DType, Device, Result};

/// The tasks of one operation, with where their operands lie.
#[derive(Default)]
pub struct Lowered {
    pub steps: SmallVec<[TaskStep; 1]>,
    /// A multiple of [`SCRATCH_ALIGN`].
    pub temporary_bytes: usize,
    /// Whether the result depends on what the destination held.
    pub reads_dst: bool,
    /// What it means if the launch reports a data error.
    pub data_error: &'static str,
    /// The numbers that its steps must leave to each launch.
    pub unbound: Unbound,
}

pub struct TaskStep {
    pub work: Work,
    /// One for each operand.
    pub places: SmallVec<[Place; 4]>,
    pub scalars: SmallVec<[Literal; 2]>,
}

// A task is the common case, and boxing it would slow every launch.
#[allow(clippy::large_enum_variant)]
pub enum Work {
    Task(Task),
    /// A user's kernel.
    Planned(Arc<dyn Plan>),
}

impl TaskStep {
    pub fn task(&self) -> Option<&Task> {
        if let Work::Task(task) = &self.work { Some(task) } else { None }
    }

    /// Its plan, which for a task comes from `plan`.
    pub fn plan(&self, plan: impl FnOnce(&Task) -> Result<Arc<dyn Plan>>) -> Result<Arc<dyn Plan>> {
        match &self.work {
            Work::Task(task) => plan(task),
            Work::Planned(plan) => Ok(Arc::clone(plan)),
        }
    }
}

/// A range of bytes that a step reads or writes.
#[derive(Clone, Copy)]
pub struct Place {
    /// `None` for the call's temporaries.
    pub storage: Option<StorageId>,
    pub offset: usize,
    pub bytes: usize,
    align: u8,
    address: Option<usize>,
}

impl Place {
    /// An array as it lies, for an operation that is told its strides.
    pub fn of(array: &Array) -> Self {
        let (offset, bytes) = (array.byte_offset(), array.byte_span());
        let align = array.alignment() as u8;
        match *array.storage {
            Storage::Symbolic(Symbol { scope: Scope::Temporary, index, .. }) => {
                Self { storage: None, offset: index + offset, bytes, align, address: None }
            }
            _ => Self { storage: Some(array.storage_id()), offset, bytes, align, address: array.address() },
        }
    }
}

impl Device {
    pub(crate) fn accepts_all(&self, lowered: &Lowered) -> Result<()> {
        lowered.steps.iter().filter_map(TaskStep::task).try_for_each(|task| self.accepts(task))
    }
}

/// An operation's destination, and the steps so far.
pub struct Call<'a> {
    pub(crate) dst: &'a Array,
    /// The outputs after the first, as far as they are wanted.
    pub(crate) further: &'a [&'a Array],
    pub(crate) lowered: &'a mut Lowered,
}

impl Call<'_> {
    /// Checks the destination against what the operation gives.
    pub(crate) fn expect_dst(&self, dtype: DType, shape: &[usize]) -> Result<()> {
        if self.dst.shape() != shape {
            return Err(mismatch!("`dst` has shape {:?}, expected {shape:?}", self.dst.shape()));
        }
        if self.dst.dtype() != dtype {
            return Err(invalid!("`dst` holds {}, expected {dtype}", self.dst.dtype()));
        }
        Ok(())
    }

    /// Checks an input that must not overlap the destination.
    pub(crate) fn reads(&self, name: &str, array: &Array) -> Result<()> {
        if array.overlaps(self.dst) {
            return Err(invalid!("`dst` overlaps `{name}`; write to another array"));
        }
        self.dst.device().expect_holds(name, array)
    }

    /// Checks an input that may be the very same view as the destination.
    pub(crate) fn reads_perhaps_in_place(&self, name: &str, array: &Array) -> Result<()> {
        if array.overlaps(self.dst) && !array.is_same_view(self.dst) {
            return Err(invalid!("`dst` overlaps `{name}` without being the very same view"));
        }
        self.dst.device().expect_holds(name, array)
    }

    /// The elements of a non-empty input in packed form: as they lie, or copied to a temporary.
    pub(crate) fn packed(&mut self, array: &Array) -> Result<Place> {
        if array.is_packed() { Ok(Place::of(array)) } else { Ok(Place::of(&self.pack(array)?)) }
    }

    /// Copies a non-empty array to a temporary.
    pub(crate) fn pack(&mut self, array: &Array) -> Result<Array> {
        let temporary = self.temporary(array.dtype(), array.shape())?;
        self.copy(&temporary, array);
        Ok(temporary)
    }

    /// A packed array in the call's scratch memory.
    pub(crate) fn temporary(&mut self, dtype: DType, shape: &[usize]) -> Result<Array> {
        let layout = Layout::packed(checked_shape(shape, dtype)?);
        let (index, bytes) = (self.lowered.temporary_bytes, layout.count * dtype.size());
        self.lowered.temporary_bytes = (index.checked_add(bytes))
            .and_then(|end| end.checked_next_multiple_of(SCRATCH_ALIGN))
            .ok_or_else(|| invalid!("the packed copies of its views are too large: their size overflows"))?;
        let symbol = Symbol { scope: Scope::Temporary, index, bytes, align: MAX_ALIGN };
        Ok(Array::symbolic(self.dst.device(), dtype, layout, symbol))
    }

    /// The output after the first with this number, or a temporary if the caller does not want it.
    pub(crate) fn further(&mut self, index: usize, (dtype, shape): (DType, Dims)) -> Result<Array> {
        self.further.get(index).map_or_else(|| self.temporary(dtype, &shape), |&array| Ok(array.clone()))
    }

    /// Has `write` fill `outputs`, or packed stand-ins for those that it cannot take as they lie.
    pub(crate) fn write_through(
        &mut self,
        outputs: &[&Array],
        takes: impl Fn(&Array) -> bool,
        write: impl FnOnce(&mut Self, &[Array]) -> Result<()>,
    ) -> Result<()> {
        let stand_in = |&output: &&Array| {
            if takes(output) { Ok(output.clone()) } else { self.temporary(output.dtype(), output.shape()) }
        };
        let written = outputs.iter().map(stand_in).collect::<Result<Vec<_>>>()?;
        write(self, &written)?;
        for (output, written) in outputs.iter().zip(&written).filter(|(output, _)| !takes(output)) {
            self.copy(output, written);
        }
        Ok(())
    }

    /// Ends the call with `op`, which takes packed `inputs` and writes the whole packed result.
    /// The inputs may be empty only if the result is, and then there is nothing to do.
    pub(crate) fn finish(&mut self, op: Op, inputs: &[&Array], scalars: &[u64]) -> Result<()> {
        if self.dst.is_empty() {
            return Ok(());
        }
        let mut places = SmallVec::<[Place; MAX_OPERANDS]>::new();
        for input in inputs {
            places.push(self.packed(input)?);
        }
        self.finish_from(op, &places, scalars.iter().map(|&bits| Literal::Bits(bits)))
    }

    /// As [`Self::finish`], for a non-empty result and inputs that are ready.
    pub(crate) fn finish_from(
        &mut self,
        op: Op,
        inputs: &[Place],
        scalars: impl IntoIterator<Item = Literal>,
    ) -> Result<()> {
        let dst = self.dst;
        if dst.is_packed() {
            self.step(op, &[Place::of(dst)], inputs, scalars);
            return Ok(());
        }
        let output =
            if self.lowered.reads_dst { self.pack(dst)? } else { self.temporary(dst.dtype(), dst.shape())? };
        self.step(op, &[Place::of(&output)], inputs, scalars);
        self.copy(dst, &output);
        Ok(())
    }

    /// Sets every element of `array`, which may be empty, to `element`.
    pub(crate) fn fill(&mut self, array: &Array, element: Literal) -> Result<()> {
        if !array.is_packed() {
            let one = self.temporary(array.dtype(), &[])?;
            self.fill(&one, element)?;
            self.copy(array, &one.broadcast(array.shape())?);
        } else if !array.is_empty() {
            let fill = task::Fill { size: array.dtype().size(), count: array.len() };
            self.step(Op::Fill(fill), &[Place::of(array)], &[], [element]);
        }
        Ok(())
    }

    /// Copies between two views of one shape.
    pub(crate) fn copy(&mut self, to: &Array, from: &Array) {
        if !to.is_empty() {
            let copy = task::Copy { size: to.dtype().size(), axes: copy_axes(&to.layout, &from.layout) };
            self.step(Op::Copy(copy), &[Place::of(to)], &[Place::of(from)], []);
        }
    }

    pub(crate) fn step(
        &mut self,
        op: Op,
        outputs: &[Place],
        inputs: &[Place],
        scalars: impl IntoIterator<Item = Literal>,
    ) {
        // The lists are filled where they will stay, as moving one copies all of its capacity.
        let work = Work::Task(Task { op, operands: SmallVec::new() });
        self.lowered.steps.push(TaskStep { work, places: SmallVec::new(), scalars: SmallVec::new() });
        let Some(TaskStep { work: Work::Task(task), places, scalars: literals }) =
            self.lowered.steps.last_mut()
        else {
            unreachable!("it has just been added")
        };
        literals.extend(scalars);
        for (index, place) in outputs.iter().chain(inputs).enumerate() {
            // The checks have made sure that an input which starts where an output does is the same view.
            let is_same = |output: &Place| {
                (output.storage, output.offset) == (place.storage, place.offset)
                    || output.address.is_some() && output.address == place.address
            };
            let aliases = outputs.iter().position(is_same).filter(|_| index >= outputs.len());
            let aliases = aliases.map(|output| output as u16);
            task.operands.push(Operand { bytes: place.bytes, align: place.align, aliases });
            places.push(*place);
        }
    }

    pub(crate) fn planned_step(&mut self, plan: Arc<dyn Plan>, places: &[Place]) {
        self.lowered.steps.push(TaskStep {
            work: Work::Planned(plan),
            places: places.into(),
            scalars: SmallVec::new(),
        });
    }
}
