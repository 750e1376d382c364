//! What planners write: launches with symbolic addresses, as plain data.

use std::borrow::Cow;
use std::fmt::Display;

use bytemuck::Pod;
use wootz_backend::SCRATCH_ALIGN;
use wootz_backend::task::Operand;
use wootz_queue::Fault;

use super::{Card, Gpu, Invocation, TensorMap};

/// An `extern "C"` kernel with the macros that specialise it. It is compiled with `ENTRY_<entry>` defined, so
/// that a file can leave out its other kernels.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Kernel {
    pub(super) source: Cow<'static, str>,
    pub(super) entry: &'static str,
    pub(super) defines: Vec<(&'static str, String)>,
}

impl Kernel {
    pub fn new(source: impl Into<Cow<'static, str>>, entry: &'static str) -> Self {
        Self { source: source.into(), entry, defines: Vec::new() }
    }

    pub fn define(mut self, name: &'static str, value: impl Display) -> Self {
        self.defines.push((name, value.to_string()));
        self
    }
}

/// A count along one axis, or along three.
pub(crate) trait Extents {
    fn xyz(self) -> [usize; 3];
}

impl Extents for usize {
    fn xyz(self) -> [usize; 3] {
        [self, 1, 1]
    }
}

impl Extents for [usize; 3] {
    fn xyz(self) -> [usize; 3] {
        self
    }
}

/// The shape of a launch.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub(super) blocks: [usize; 3],
    pub(super) threads: [usize; 3],
    pub(super) shared: usize,
    pub(super) cluster: usize,
    /// Whether the blocks may start while the previous kernel is still ending, on cards that can.
    pub(super) early: bool,
}

impl Grid {
    pub fn new(blocks: impl Extents, threads: impl Extents) -> Self {
        Self { blocks: blocks.xyz(), threads: threads.xyz(), shared: 0, cluster: 1, early: false }
    }

    /// Bytes of dynamic shared memory for each block.
    pub fn shared(self, shared: usize) -> Self {
        Self { shared, ..self }
    }

    /// Blocks in a cluster, along x. Hopper and later only.
    pub fn cluster(self, cluster: usize) -> Self {
        Self { cluster, ..self }
    }
}

/// A device address that is known only at launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ptr {
    pub(super) base: Base,
    pub(super) offset: usize,
    base_align: u8,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Base {
    Operand(usize),
    Scratch,
    Status,
}

impl Ptr {
    /// The largest power of two, at most 16, that is known to divide it.
    pub fn align(self) -> usize {
        1 << (self.offset | usize::from(self.base_align)).trailing_zeros()
    }

    /// The address `bytes` further on.
    pub fn add(self, bytes: usize) -> Self {
        Self { offset: self.offset + bytes, ..self }
    }
}

/// The memory of an operand.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: Ptr,
    /// From its first element to the end of its last.
    pub bytes: usize,
}

impl Span {
    /// An operand that is as large and as aligned.
    pub(super) fn stand_in(&self) -> Operand {
        Operand { bytes: self.bytes, align: self.start.align() as u8, aliases: None }
    }
}

/// A kernel's argument.
#[derive(Clone, Debug)]
pub(crate) enum Param {
    Pointer(Ptr),
    Bytes(Box<[u8]>),
    /// The launch's own scalars, of which there are this many, as an array of `u64`.
    Scalars(usize),
    /// One of the launch's scalars as a value of any type of `size` bytes, which are its low ones.
    Scalar {
        index: usize,
        size: usize,
    },
    /// The launch's scalar of this index, which holds an `f64`, as an `f32`.
    NarrowedScalar(usize),
    /// A `u32` that is 1 if no earlier kernel which may still be running writes to this operand, so that it can be
    /// read before `await_earlier_kernels`. That is known only inside a graph.
    IsConstant(Ptr),
    TensorMap(Box<TensorMap>),
    /// A struct of these, which must need no padding between them, and is a multiple of 8 bytes long.
    Struct(Vec<Param>),
}

impl Param {
    pub(super) fn size(&self) -> usize {
        match self {
            Self::Pointer(_) => size_of::<u64>(),
            Self::Bytes(bytes) => bytes.len(),
            Self::Scalars(count) => count * size_of::<u64>(),
            Self::Scalar { size, .. } => *size,
            Self::NarrowedScalar(_) => size_of::<f32>(),
            Self::IsConstant(_) => size_of::<u32>(),
            Self::TensorMap(_) => 128,
            Self::Struct(fields) => fields.iter().map(Self::size).sum::<usize>().next_multiple_of(8),
        }
    }
}

impl From<Ptr> for Param {
    fn from(ptr: Ptr) -> Self {
        Self::Pointer(ptr)
    }
}

impl<T: Pod> From<T> for Param {
    fn from(value: T) -> Self {
        Self::Bytes(bytemuck::bytes_of(&value).into())
    }
}

/// A kernel's arguments: [`Ptr`]s, and plain values of exactly the parameters' sizes.
macro_rules! params {
    ($($argument:expr),* $(,)?) => { vec![$($crate::runtime::Param::from($argument)),*] };
}

pub(crate) use params;

pub(super) type LibraryCall = Box<dyn Fn(&mut Invocation<'_>) -> Result<(), Fault> + Send + Sync>;

/// One step of a recipe, or with loaded kernels for `K`, of a plan.
pub(super) enum RecipeStep<K> {
    Launch { kernel: K, grid: Grid, params: Vec<Param> },
    Library(LibraryCall),
}

/// Collects the steps of one task.
pub(crate) struct Builder<'a> {
    card: &'a Card,
    gpu: Option<&'static Gpu>,
    operands: Vec<Span>,
    /// How many of the operands, at their start, are outputs.
    pub(super) outputs: usize,
    pub(super) steps: Vec<RecipeStep<Kernel>>,
    /// Where the next piece of scratch memory starts, and the end of all of them.
    scratch_next: usize,
    pub(super) scratch_bytes: usize,
    pub(super) uses_status: bool,
}

impl<'a> Builder<'a> {
    pub fn new(card: &'a Card, gpu: Option<&'static Gpu>, operands: &[Operand], outputs: usize) -> Self {
        let span = |(index, operand): (usize, &Operand)| Span {
            start: Ptr { base: Base::Operand(index), offset: 0, base_align: operand.align.min(16) },
            bytes: operand.bytes,
        };
        let (operands, steps) = (operands.iter().enumerate().map(span).collect(), Vec::new());
        Self { card, gpu, operands, outputs, steps, scratch_next: 0, scratch_bytes: 0, uses_status: false }
    }

    pub fn card(&self) -> &'a Card {
        self.card
    }

    /// The card itself, with its context current; `None` when planning without one.
    pub fn gpu(&self) -> Option<&'static Gpu> {
        self.gpu
    }

    /// By its position among the outputs and then the inputs.
    pub fn operand(&self, index: usize) -> Ptr {
        self.operands[index].start
    }

    /// How many of the operands are outputs.
    pub fn outputs(&self) -> usize {
        self.outputs
    }

    /// The outputs, then the inputs.
    pub fn operands(&self) -> &[Span] {
        &self.operands
    }

    pub fn output(&self, index: usize) -> Ptr {
        debug_assert!(index < self.outputs);
        self.operand(index)
    }

    pub fn input(&self, index: usize) -> Ptr {
        self.operand(self.outputs + index)
    }

    /// Memory for this launch alone, aligned to 256 bytes, with arbitrary contents.
    pub fn scratch(&mut self, bytes: usize) -> Ptr {
        let offset = self.scratch_next;
        self.scratch_next += bytes.next_multiple_of(SCRATCH_ALIGN);
        self.scratch_bytes = self.scratch_bytes.max(self.scratch_next);
        Ptr { base: Base::Scratch, offset, base_align: 16 }
    }

    /// Lets `write` plan as if the task had these operands, of which the first `outputs` are outputs.
    pub fn with_operands<T>(
        &mut self,
        operands: Vec<Span>,
        outputs: usize,
        write: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let own =
            (std::mem::replace(&mut self.operands, operands), std::mem::replace(&mut self.outputs, outputs));
        let outcome = write(self);
        (self.operands, self.outputs) = own;
        outcome
    }

    /// Adds the steps of `write`, or none of them if it fails. Later steps reuse the scratch memory that it takes.
    pub fn attempt(&mut self, write: impl FnOnce(&mut Self) -> Result<(), Fault>) -> Result<(), Fault> {
        let (steps, next, bytes) = (self.steps.len(), self.scratch_next, self.scratch_bytes);
        let outcome = write(self);
        self.scratch_next = next;
        if outcome.is_err() {
            self.steps.truncate(steps);
            self.scratch_bytes = bytes;
        }
        outcome
    }

    /// A `u32` in host memory. A plain store of anything but zero reports a data error.
    pub fn status(&mut self) -> Ptr {
        self.uses_status = true;
        Ptr { base: Base::Status, offset: 0, base_align: 4 }
    }

    /// The kernel starts early, and so must call `await_earlier_kernels`. That hides the gap between kernels,
    /// and on an H200 the driver took 0.8 µs less over such a launch.
    pub fn launch(&mut self, kernel: Kernel, grid: Grid, params: Vec<Param>) {
        self.steps.push(RecipeStep::Launch { kernel, grid: Grid { early: true, ..grid }, params });
    }

    /// For a kernel of about one wave of busy blocks. Started early, they crowd onto the multiprocessors that are
    /// free first: a training step of the digits example took 92 µs so on an H200, and 72 this way.
    pub fn launch_evenly(&mut self, kernel: Kernel, grid: Grid, params: Vec<Param>) {
        self.steps.push(RecipeStep::Launch { kernel, grid, params });
    }

    /// A call into a library. It runs under the queue's lock, so it must only enqueue work on its stream.
    pub fn call(&mut self, call: impl Fn(&mut Invocation<'_>) -> Result<(), Fault> + Send + Sync + 'static) {
        self.steps.push(RecipeStep::Library(Box::new(call)));
    }
}
