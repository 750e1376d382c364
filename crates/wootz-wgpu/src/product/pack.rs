//! Copies a factor into aligned chunks of f16, which is all that the kernel with matrices reads.
//!
//! WGSL has no bf16, but f16 has more digits, and only its range is smaller. So each *panel* of neighbouring rows of `a`,
//! or columns of `b`, is scaled by a power of two. A panel whose numbers are within 2³² of each other loses nothing by
//! that. The tiles that any other panel reaches are left to the plain kernel.

use wootz_backend::task::{Axis, Lines, Reduce, Walk};
use wootz_backend::{Combine, DType};

use super::{Factors, chunk_type};
use crate::recipe::{Access, Builder, Kernel, MAX_THREADS, Ptr, work_of};
use crate::reduce::reduce;

/// The lines in a panel, which is a multiple of every tile's sides.
pub(crate) const PANEL: usize = 128;

/// Lines of 16-bit elements, in matrices along two axes. Each row has `inner` lines, whose elements are interleaved.
#[derive(Clone, Copy)]
pub(crate) struct Source {
    pub ptr: Ptr,
    pub matrices: [Axis; 2],
    pub rows: Axis,
    pub len: usize,
    pub inner: usize,
}

/// What a factor of bf16 is scaled by.
#[derive(Clone, Copy)]
struct Scaling {
    /// Two words for each panel.
    ranges: Ptr,
    /// Whether the source's lines lie along the depth.
    deep: bool,
}

impl Source {
    /// A packed array, such as images × channels × pixels.
    pub fn of_lines(ptr: Ptr, Lines { outer, len, inner }: Lines) -> Self {
        let (matrices, rows) =
            ([Axis { extent: 1, stride: 0 }; 2], Axis { extent: outer, stride: len * inner });
        Self { ptr, matrices, rows, len, inner }
    }

    fn matrix_count(&self) -> usize {
        self.matrices[0].extent * self.matrices[1].extent
    }

    /// The elements in its copy.
    pub fn packed_len(&self, width: usize) -> usize {
        work_of(&[self.matrix_count(), self.rows.extent, self.len.next_multiple_of(width), self.inner])
    }

    /// Copies f16 into a packed array of the same axes, in which `width` neighbours of a line make up one element.
    pub fn pack(&self, width: usize, b: &mut Builder) -> Ptr {
        self.pack_with(width, None, b)
    }

    fn pack_with(&self, width: usize, scaling: Option<Scaling>, b: &mut Builder) -> Ptr {
        let (packed, jobs) = (b.scratch(DType::F16, self.packed_len(width)), self.packed_len(width) / width);
        let mut kernel = self
            .kernel("product_pack", include_str!("pack.wgsl"))
            .alias("Element", chunk_type(width))
            .number("W", width)
            .flag("SCALED", scaling.is_some())
            .param("jobs", jobs)
            .output("y", packed, DType::F16, Access::Bits(width));
        if let Some(Scaling { ranges, deep }) = scaling {
            kernel = with_ranges(kernel).flag("DEEP", deep).param("panels", self.panels(deep)).input(
                "ranges",
                ranges,
                DType::U32,
                1,
            );
        }
        b.dispatch(kernel, jobs.div_ceil(MAX_THREADS));
        packed
    }

    /// The panels in each matrix.
    fn panels(&self, deep: bool) -> usize {
        if deep { self.rows.extent } else { self.len }.div_ceil(PANEL)
    }

    /// Finds the range of each panel, from those of its square blocks.
    fn survey(&self, Scaling { ranges, deep }: Scaling, b: &mut Builder) {
        let (count, [down, across]) = (self.matrix_count(), [true, false].map(|deep| self.panels(deep)));
        let blocks = b.scratch(DType::U32, 2 * count * down * across);
        let kernel =
            with_ranges(self.kernel("product_survey", include_str!("survey.wgsl"))).team(MAX_THREADS);
        b.dispatch(kernel.output("ranges", blocks, DType::U32, 1), count * down * across);

        let (extent, len, inner) = if deep { (count * down, across, 2) } else { (count, down, 2 * across) };
        let kept = Walk([Axis { extent, stride: len * inner }].into_iter().collect());
        let (dtype, combine, folded) = (DType::U32, Combine::Max, Walk::default());
        reduce(&Reduce { dtype, combine, has_init: false, kept, folded, len, inner }, ranges, blocks, b);
    }

    fn kernel(&self, name: &'static str, source: &'static str) -> Kernel {
        Kernel::new(name, source)
            .with(include_str!("source.wgsl"))
            .param("outer_stride", self.matrices[0].stride)
            .param("matrices", self.matrices[1].extent)
            .param("matrix_stride", self.matrices[1].stride)
            .param("rows", self.rows.extent)
            .param("row_stride", self.rows.stride)
            .param("len", self.len)
            .param("inner", self.inner)
            .input("x", self.ptr, DType::U16, 1)
    }
}

fn with_ranges(kernel: Kernel) -> Kernel {
    kernel.with(include_str!("range.wgsl")).number("PANEL", PANEL)
}

/// The ranges of the panels of both factors.
#[derive(Clone, Copy)]
pub(crate) struct Scales {
    ranges: Ptr,
    /// For each factor, the panels between one product's and the next one's.
    strides: [usize; 2],
    b_first: usize,
}

impl Scales {
    /// Packs two factors of bf16. Each has one matrix for each product, or one for all.
    pub fn pack(sources: [Source; 2], deep: [bool; 2], width: usize, b: &mut Builder) -> (Factors, Self) {
        let panels = [0, 1].map(|side| sources[side].panels(deep[side]));
        let counts = [0, 1].map(|side| sources[side].matrix_count() * panels[side]);
        let ranges = b.scratch(DType::U32, 2 * (counts[0] + counts[1]));
        let ptrs = [0, 1].map(|side| {
            let panel_bytes = 2 * size_of::<u32>();
            let own = ranges.window(side * counts[0] * panel_bytes, counts[side] * panel_bytes);
            let scaling = Scaling { ranges: own, deep: deep[side] };
            sources[side].survey(scaling, b);
            sources[side].pack_with(width, Some(scaling), b)
        });
        let strides = [0, 1].map(|side| if sources[side].matrix_count() == 1 { 0 } else { panels[side] });
        (Factors::chunks(ptrs, width), Self { ranges, strides, b_first: counts[0] })
    }

    /// Gives a tiled kernel what is in `scales.wgsl`.
    pub(super) fn declare(self, kernel: Kernel) -> Kernel {
        with_ranges(kernel)
            .with(include_str!("scales.wgsl"))
            .param("a_panels", self.strides[0])
            .param("b_panels", self.strides[1])
            .param("b_first_panel", self.b_first)
            .input("ranges", self.ranges, DType::U32, 1)
    }
}
