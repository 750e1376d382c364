//! What all operations share as they are checked: devices, overlap, empty results, and packing strided views.

use arrayvec::ArrayVec;
use smallvec::SmallVec;
use wootz_queue::Access;

use crate::backend::SCRATCH_ALIGN;
use crate::error::{invalid, mismatch};
use crate::layout::{Layout, copy_axes};
use crate::operation::Describe;
use crate::task::{self, MAX_OPERANDS, Op, Operand, Task};
use crate::{Array, DType, Result};

/// An operation and its destination, on their way to becoming the steps of one launch.
pub struct Call<'a> {
    pub(crate) dst: &'a Array,
    /// Whether `dst` was allocated for this call, and so has no contents to read.
    pub(crate) dst_is_new: bool,
    inputs: SmallVec<[&'a Array; 4]>,
    pub(crate) steps: SmallVec<[Step<'a>; 1]>,
    /// A multiple of [`SCRATCH_ALIGN`].
    pub(crate) temporary_bytes: usize,
    /// The bits of a map's numbers.
    pub(crate) scalars: Vec<u64>,
    /// What it means if the launch reports a data error.
    pub(crate) data_error: &'static str,
}

pub struct Step<'a> {
    pub task: Task,
    /// One for each of the task's operands.
    pub places: ArrayVec<Place<'a>, MAX_OPERANDS>,
}

/// A range of bytes that a step reads or writes.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    pub home: Home<'a>,
    pub offset: usize,
    pub bytes: usize,
}

#[derive(Clone, Copy)]
pub enum Home<'a> {
    Array(&'a Array),
    Temporary,
}

impl<'a> Place<'a> {
    /// An array as it lies, for an operation that is told its strides.
    pub fn of(array: &'a Array) -> Self {
        Self { home: Home::Array(array), offset: array.byte_offset(), bytes: array.byte_span() }
    }
}

impl<'a> Call<'a> {
    pub(crate) fn new(dst: &'a Array, dst_is_new: bool) -> Self {
        Self {
            dst,
            dst_is_new,
            inputs: SmallVec::new(),
            steps: SmallVec::new(),
            temporary_bytes: 0,
            scalars: Vec::new(),
            data_error: "",
        }
    }

    /// Checks `operation` and fills in the steps. An empty result has none.
    pub(crate) fn lower(&mut self, operation: &'a dyn Describe) -> Result<()> {
        if self.dst.layout.is_broadcast() {
            return Err(invalid!("`dst` is a broadcast view, which cannot be written"));
        }
        operation.lower(self)
    }

    /// What the launch does to each array.
    pub(crate) fn accesses(&self) -> impl Iterator<Item = (&Array, Access)> {
        self.inputs.iter().map(|&array| (array, Access::Read)).chain([(self.dst, self.dst.write_access())])
    }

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

    /// Declares an input that must not overlap the destination.
    pub(crate) fn reads(&mut self, name: &str, array: &'a Array) -> Result<()> {
        if array.overlaps(self.dst) {
            return Err(invalid!("`dst` overlaps `{name}`; write to another array"));
        }
        self.reads_perhaps_in_place(name, array)
    }

    /// Declares an input that may be the very same view as the destination.
    pub(crate) fn reads_perhaps_in_place(&mut self, name: &str, array: &'a Array) -> Result<()> {
        self.dst.device().expect_holds(name, array)?;
        if array.overlaps(self.dst) && !array.layout.is_same_view(&self.dst.layout) {
            return Err(invalid!("`dst` overlaps `{name}` without being the very same view"));
        }
        self.inputs.push(array);
        Ok(())
    }

    /// The elements of a declared, non-empty input in packed form: as they lie, or copied to a temporary.
    pub(crate) fn packed(&mut self, array: &'a Array) -> Result<Place<'a>> {
        if array.is_packed() { Ok(Place::of(array)) } else { self.pack(array, &array.layout) }
    }

    /// Copies an input to a temporary, walking it by `layout`: its own, perhaps permuted or broadcast.
    pub(crate) fn pack(&mut self, array: &'a Array, layout: &Layout) -> Result<Place<'a>> {
        let temporary = self.temporary(layout.count * array.dtype().size())?;
        let axes = copy_axes(&Layout::packed(layout.shape.clone()), layout);
        self.step(Op::Copy(task::Copy { size: array.dtype().size(), axes }), temporary, &[Place::of(array)]);
        Ok(temporary)
    }

    pub(crate) fn temporary(&mut self, bytes: usize) -> Result<Place<'a>> {
        let offset = self.temporary_bytes;
        self.temporary_bytes = (offset.checked_add(bytes))
            .and_then(|end| end.checked_next_multiple_of(SCRATCH_ALIGN))
            .ok_or_else(|| invalid!("the packed copies of its views are too large: their size overflows"))?;
        Ok(Place { home: Home::Temporary, offset, bytes })
    }

    /// Ends the call with `op`, which takes packed `inputs` and writes the whole packed result.
    /// The inputs may be empty only if the result is, and then there is nothing to do.
    pub(crate) fn finish(&mut self, op: Op, inputs: &[&'a Array]) -> Result<()> {
        if self.dst.is_empty() {
            return Ok(());
        }
        let mut places = ArrayVec::<_, MAX_OPERANDS>::new();
        for input in inputs {
            places.push(self.packed(input)?);
        }
        self.finish_from(op, &places, false)
    }

    /// As [`Self::finish`], for a non-empty result and inputs that are ready. With `reads_dst`, `op` also reads its output.
    pub(crate) fn finish_from(&mut self, op: Op, inputs: &[Place<'a>], reads_dst: bool) -> Result<()> {
        let dst = self.dst;
        let output = if reads_dst {
            self.inputs.push(dst);
            self.packed(dst)?
        } else if dst.is_packed() {
            Place::of(dst)
        } else {
            self.temporary(dst.len() * dst.dtype().size())?
        };
        self.step(op, output, inputs);
        if !dst.is_packed() {
            self.copy_to_dst(output, &Layout::packed(dst.layout.shape.clone()));
        }
        Ok(())
    }

    /// Ends the call by setting every element of the destination, which may be empty, to `bits`.
    pub(crate) fn finish_with_constant(&mut self, bits: u64) -> Result<()> {
        let (dst, size) = (self.dst, self.dst.dtype().size());
        self.scalars = vec![bits];
        if dst.is_packed() {
            return self.finish(Op::Fill(task::Fill { size, bits, count: dst.len() }), &[]);
        }
        let one = self.temporary(size)?;
        self.step(Op::Fill(task::Fill { size, bits, count: 1 }), one, &[]);
        self.copy_to_dst(one, &Layout::packed(ArrayVec::new()).broadcast(dst.layout.shape.clone())?);
        Ok(())
    }

    /// Copies `source`, which lies as `layout` says, into the non-empty destination.
    pub(crate) fn copy_to_dst(&mut self, source: Place<'a>, layout: &Layout) {
        let copy = task::Copy { size: self.dst.dtype().size(), axes: copy_axes(&self.dst.layout, layout) };
        self.step(Op::Copy(copy), Place::of(self.dst), &[source]);
    }

    pub(crate) fn step(&mut self, op: Op, output: Place<'a>, inputs: &[Place<'a>]) {
        // Each input was checked when it was declared, so one that overlaps the output is the same view.
        let is_output = |input: &Place<'_>| match (input.home, output.home) {
            (Home::Array(input), Home::Array(output)) => input.overlaps(output),
            _ => false,
        };
        let operand = |place: &Place<'_>, is_output: bool| Operand {
            bytes: place.bytes,
            align: 1 << (place.offset | 32).trailing_zeros(),
            aliases: is_output.then_some(0),
        };
        // The lists are filled where they will stay, as moving one copies all of its capacity.
        self.steps.push(Step { task: Task { op, operands: SmallVec::new() }, places: ArrayVec::new() });
        let step = self.steps.last_mut().expect("it has just been added");
        for (index, place) in [&output].into_iter().chain(inputs).enumerate() {
            step.task.operands.push(operand(place, index > 0 && is_output(place)));
            step.places.push(*place);
        }
    }
}
