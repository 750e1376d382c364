//! Plans as plain data: which shaders run, on what ranges of memory, over how many workgroups.
//!
//! A family's `plan` takes a [`Builder`], asks it for its operands and for scratch, and hands it [`Kernel`]s:
//!
//! ```text
//! let kernel = Kernel::new("double", include_str!("double.wgsl"))
//!     .output("y", b.output(), dtype, 1)     // y_set(i, value)
//!     .input("x", b.input(0), dtype, 1)      // x_get(i)
//!     .param("count", count);                // p.count
//! b.dispatch(kernel, count.div_ceil(THREADS));
//! ```
//!
//! The WGSL defines `fn run(group: u32)`, and knows its thread within the workgroup as `tid`. Each dispatch sees all
//! that the ones before it wrote.

mod kernel;
mod param;
mod template;
mod view;

use std::borrow::Cow;
use std::ops::RangeInclusive;

use wootz_backend::DType;
use wootz_backend::SCRATCH_ALIGN;
use wootz_backend::task::Operand;

pub(crate) use kernel::{Kernel, Shader};
pub(crate) use param::{Param, is_signed, widen};
pub(crate) use view::{Access, bits_type, chunk_width, value_type};

type Text = Cow<'static, str>;

/// The threads in a workgroup, unless a kernel asks for fewer.
pub(crate) const MAX_THREADS: usize = 256;
/// The most workgroup memory that a kernel uses, which is what Apple's GPUs have.
pub(crate) const WORKGROUP_BYTES: usize = 32 << 10;
/// The most buffers that a kernel binds, unless it is an expression of many arrays.
pub(crate) const MAX_BINDINGS: usize = 8;
/// The most bytes of parameters that are passed as immediate data.
pub(crate) const IMMEDIATE_BYTES: usize = 128;
/// The most steps of one thread's loops. Drivers cut off kernels that run for long, and lavapipe does so in silence.
pub(crate) const MAX_STEPS: usize = 1 << 15;
/// The most workgroups along one dimension of a dispatch.
const MAX_GROUPS: usize = 65_535;
/// Enough workgroups to occupy the largest GPUs, as wgpu does not tell their size. An H100 runs 1,056 at once.
pub(crate) const BUSY_GROUPS: usize = 1024;
/// The most multiply-adds in one submission. The system kills one that holds the GPU for a second or two, and this takes
/// about a tenth of that at half the peak rate of Apple's smallest GPU.
pub(crate) const SUBMISSION_WORK: usize = 1 << 36;
/// The multiply-adds that such a GPU does in the time that it moves a byte.
const WORK_PER_BYTE: usize = 8;
/// The most multiply-adds in one dispatch, which are hours of work.
const MAX_WORK: usize = SUBMISSION_WORK << 16;
/// The status of a kernel that found its loops [cut short](Card::cuts_loops).
pub(crate) const CUT_SHORT: u32 = 2;

/// What a plan may know about the adapter.
#[derive(Clone, Debug)]
pub(crate) struct Card {
    /// The widths that a subgroup may have, if subgroup operations may be used.
    pub subgroups: Option<RangeInclusive<usize>>,
    /// Whether a shader can store 16 bits by themselves.
    pub short_integers: bool,
    /// Whether a shader has `i64` and `u64`, which only expressions need.
    pub long_integers: bool,
    /// Whether `pack2x16float` is known to round to nearest and to overflow to infinity. WGSL promises neither.
    pub packs_to_nearest: bool,
    pub matrices: Option<MatrixUnits>,
    /// The largest binding: a multiple of 16, below 2 GiB.
    pub binding_bytes: usize,
    /// Bindings start at multiples of this; at least 16.
    pub binding_align: usize,
    pub buffer_bytes: usize,
    /// The most bindings of one shader.
    pub bindings: usize,
    /// Whether the driver ends a thread's loops in silence after so many steps, as lavapipe does after 65,535.
    pub cuts_loops: bool,
}

impl Card {
    /// The most bytes that one binding covers wherever they start.
    pub fn window_bytes(&self) -> usize {
        self.binding_bytes - self.binding_align
    }
}

/// Cooperative matrices that multiply f16 and sum in f32.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MatrixUnits {
    /// Their rows and their columns: 8 or 16.
    pub side: usize,
    /// The least and the greatest width of a subgroup that holds them. The greatest is at most 64.
    pub lanes: [usize; 2],
    /// Whether they can be loaded from an array of vectors. naga's Metal code takes only scalars.
    pub loads_quads: bool,
    /// The fewest multiply-adds that repay turning bf16 into f16.
    pub least_scaled_work: usize,
}

impl MatrixUnits {
    /// How many of their multiply-adds take the time of a plain one. Apple's run on the same arithmetic units.
    pub fn speed(self) -> usize {
        if self.side == 8 { 1 } else { 4 }
    }
}

/// The memory that a [`Ptr`] points into.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Base {
    Operand(usize),
    Scratch,
    Status,
}

/// A range of bytes, whose address is known only at launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ptr {
    pub base: Base,
    pub offset: usize,
    pub bytes: usize,
    /// A power of two that divides the address of the base.
    base_align: usize,
}

impl Ptr {
    /// A power of two that divides the address.
    pub fn align(self) -> usize {
        1 << (self.base_align | self.offset).trailing_zeros()
    }

    /// A part of this range.
    pub fn window(self, offset: usize, bytes: usize) -> Self {
        debug_assert!(offset + bytes <= self.bytes);
        Self { offset: self.offset + offset, bytes, ..self }
    }
}

/// One run of a shader.
#[derive(Debug)]
pub(crate) struct Dispatch {
    pub shader: Shader,
    /// One for each of the shader's views.
    pub ptrs: Vec<Ptr>,
    /// The words of `p`, short of those of a slice and of where each view starts in its binding.
    pub params: Vec<Param>,
    pub groups: usize,
    /// An estimate, in multiply-adds.
    pub work: usize,
}

/// Neighbouring workgroups of a dispatch, few enough for one submission.
pub(crate) struct Slice {
    /// Its words of `p`.
    pub params: [u32; 3],
    /// A grid with room for its workgroups, which may be more than one dimension holds.
    pub grid: [u32; 3],
    pub work: usize,
}

impl Dispatch {
    pub fn slices(&self) -> impl Iterator<Item = Slice> {
        let count = self.work.div_ceil(SUBMISSION_WORK).clamp(1, self.groups);
        let each = self.groups.div_ceil(count);
        (0..self.groups).step_by(each).map(move |first| {
            let groups = each.min(self.groups - first);
            let rows = groups.div_ceil(MAX_GROUPS);
            let across = groups.div_ceil(rows);
            Slice {
                params: [first, first + groups, across].map(|word| word as u32),
                grid: [across as u32, rows as u32, 1],
                work: self.work / count,
            }
        })
    }
}

/// Everything that one task does.
#[derive(Debug, Default)]
pub(crate) struct Recipe {
    pub dispatches: Vec<Dispatch>,
    pub scratch_bytes: usize,
}

impl Recipe {
    pub fn uses_matrices(&self) -> bool {
        self.dispatches.iter().any(|dispatch| dispatch.shader.uses_matrices())
    }
}

/// Collects a [`Recipe`].
pub(crate) struct Builder<'a> {
    card: &'a Card,
    operands: &'a [Operand],
    recipe: Recipe,
}

impl<'a> Builder<'a> {
    pub fn new(card: &'a Card, operands: &'a [Operand]) -> Self {
        Self { card, operands, recipe: Recipe::default() }
    }

    pub fn card(&self) -> &'a Card {
        self.card
    }

    pub fn output(&self) -> Ptr {
        self.operand(0)
    }

    /// An input of an operation that has one output.
    pub fn input(&self, index: usize) -> Ptr {
        self.operand(index + 1)
    }

    /// An output, or counting on from those an input, which equals an output that is the very same view.
    pub fn operand(&self, index: usize) -> Ptr {
        let index = self.operands[index].aliases.map_or(index, usize::from);
        let Operand { bytes, align, .. } = self.operands[index];
        Ptr { base: Base::Operand(index), offset: 0, bytes, base_align: align.into() }
    }

    /// Room for `count` elements, with arbitrary contents.
    pub fn scratch(&mut self, dtype: DType, count: usize) -> Ptr {
        let (offset, bytes) = (self.recipe.scratch_bytes, count * dtype.size());
        self.recipe.scratch_bytes += bytes.next_multiple_of(SCRATCH_ALIGN);
        Ptr { base: Base::Scratch, offset, bytes, base_align: SCRATCH_ALIGN }
    }

    /// One `U32`, in which a kernel stores 1 to report a data error, or [`CUT_SHORT`].
    pub fn status(&self) -> Ptr {
        Ptr { base: Base::Status, offset: 0, bytes: 4, base_align: 4 }
    }

    /// Runs `kernel` on workgroups numbered from 0 to `groups`.
    pub fn dispatch(&mut self, kernel: Kernel, groups: usize) {
        self.recipe.dispatches.push(kernel.into_dispatch(groups));
    }

    /// Fails unless each operand fits a buffer. The packed copy of a broadcast may not.
    pub fn check_buffers(&self) -> Result<(), String> {
        let limit = self.card.buffer_bytes;
        match self.operands.iter().map(|operand| operand.bytes).find(|bytes| *bytes > limit) {
            Some(bytes) => {
                Err(format!("an operand spans {bytes} bytes, and this adapter's largest buffer has {limit}"))
            }
            None => Ok(()),
        }
    }

    /// Fails unless each operand fits one binding.
    pub fn check_operands(&self) -> Result<(), String> {
        (0..self.operands.len()).try_for_each(|index| self.check_binding(self.operand(index)))
    }

    fn check_binding(&self, ptr: Ptr) -> Result<(), String> {
        let lead = self.card.binding_align.saturating_sub(ptr.align());
        if lead + ptr.bytes <= self.card.binding_bytes {
            return Ok(());
        }
        let what = if ptr.base == Base::Scratch { "its working memory" } else { "an operand" };
        Err(format!(
            "{what} spans {} bytes, and this adapter binds at most {}",
            ptr.bytes,
            self.card.binding_bytes - lead
        ))
    }

    /// The recipe, or the limit of the adapter that it exceeds.
    pub fn finish(self) -> Result<Recipe, String> {
        self.recipe
            .dispatches
            .iter()
            .flat_map(|dispatch| &dispatch.ptrs)
            .try_for_each(|ptr| self.check_binding(*ptr))?;
        if self.recipe.dispatches.iter().any(|dispatch| dispatch.work > MAX_WORK) {
            return Err(format!(
                "wgpu devices take at most 2^{} multiply-adds in one call",
                MAX_WORK.ilog2()
            ));
        }
        let bindings = self.recipe.dispatches.iter().map(|dispatch| dispatch.shader.bindings().count()).max();
        if let Some(needed) = bindings.filter(|needed| *needed > self.card.bindings) {
            return Err(format!("it needs {needed} bindings, and this adapter has {}", self.card.bindings));
        }
        let (needed, limit) = (self.recipe.scratch_bytes, self.card.buffer_bytes);
        if needed > limit {
            return Err(format!(
                "it needs {needed} bytes of working memory, and this adapter's largest buffer has {limit}"
            ));
        }
        Ok(self.recipe)
    }
}

/// The product of `factors`, as an amount of [work](Kernel::work).
pub(crate) fn work_of(factors: &[usize]) -> usize {
    factors.iter().fold(1, |work: usize, factor| work.saturating_mul(*factor))
}

/// The threads that share a job of `items` steps: a power of two, up to a whole workgroup.
pub(crate) fn team_for(items: usize) -> usize {
    items.next_power_of_two().min(MAX_THREADS)
}
