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

use std::ops::RangeInclusive;

use wootz_backend::DType;
use wootz_backend::SCRATCH_ALIGN;
use wootz_backend::task::Operand;

pub(crate) use kernel::{Kernel, Shader};
pub(crate) use param::{Param, is_signed, widen};
pub(crate) use view::{bits_type, chunk_width, value_type};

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
    /// The largest binding: a multiple of 16, below 2 GiB.
    pub binding_bytes: usize,
    /// Bindings start at multiples of this; at least 16.
    pub binding_align: usize,
    pub buffer_bytes: usize,
    /// The most storage bindings of one shader.
    pub bindings: usize,
}

impl Card {
    /// The most bytes that one binding covers wherever they start.
    pub fn window_bytes(&self) -> usize {
        self.binding_bytes - self.binding_align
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
    /// The words of `p`, short of where each view starts in its binding.
    pub params: Vec<Param>,
    pub groups: [u32; 3],
}

/// Everything that one task does.
#[derive(Debug, Default)]
pub(crate) struct Recipe {
    pub dispatches: Vec<Dispatch>,
    pub scratch_bytes: usize,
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

    /// An input; it equals the output if it is the very same view.
    pub fn input(&self, index: usize) -> Ptr {
        self.operand(if self.operands[index + 1].aliases.is_some() { 0 } else { index + 1 })
    }

    fn operand(&self, index: usize) -> Ptr {
        let Operand { bytes, align, .. } = self.operands[index];
        Ptr { base: Base::Operand(index), offset: 0, bytes, base_align: align.into() }
    }

    /// Room for `count` elements, with arbitrary contents.
    pub fn scratch(&mut self, dtype: DType, count: usize) -> Ptr {
        let (offset, bytes) = (self.recipe.scratch_bytes, count * dtype.size());
        self.recipe.scratch_bytes += bytes.next_multiple_of(SCRATCH_ALIGN);
        Ptr { base: Base::Scratch, offset, bytes, base_align: SCRATCH_ALIGN }
    }

    /// One `U32`, in which a kernel stores anything but zero to report a data error.
    pub fn status(&self) -> Ptr {
        Ptr { base: Base::Status, offset: 0, bytes: 4, base_align: 4 }
    }

    /// Runs `kernel` on workgroups numbered from 0 to `groups`, which may be more than one dimension holds.
    pub fn dispatch(&mut self, kernel: Kernel, groups: usize) {
        let rows = groups.div_ceil(MAX_GROUPS);
        let across = groups.div_ceil(rows);
        let kernel = kernel.param("groups", groups).param("groups_across", across);
        self.recipe.dispatches.push(kernel.into_dispatch([across as u32, rows as u32, 1]));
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

/// The threads that share a job of `items` steps: a power of two, up to a whole workgroup.
pub(crate) fn team_for(items: usize) -> usize {
    items.next_power_of_two().min(MAX_THREADS)
}
