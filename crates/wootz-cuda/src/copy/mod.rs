//! Strided copies.
//!
//! - When both views are densest along the same axis, `copy_rows` moves 16-byte vectors that are aligned in
//!   the output, and reads each from wherever it lies in the input.
//! - Otherwise `copy_tiles` transposes through shared memory, so that reads and writes are both coalesced.
//!   A tile narrows to fit a short axis.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::{Copy as CopyOp, CopyAxis};
use wootz_queue::Fault;

use crate::headers::{WideDivisor, c_unsigned, vector_width};
use crate::runtime::{Builder, Grid, Kernel, Ptr, Span, params};

const THREADS: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Axis {
    extent: WideDivisor,
    dst: u64,
    src: u64,
}

impl From<CopyAxis> for Axis {
    fn from(axis: CopyAxis) -> Self {
        Self { extent: WideDivisor::new(axis.extent), dst: axis.dst as u64, src: axis.src as u64 }
    }
}

/// A copy whose innermost axis, where the output is densest, is set apart from the others.
struct Transfer {
    size: usize,
    dst: Ptr,
    src: Ptr,
    row: CopyAxis,
    /// Outermost first.
    outer: Vec<CopyAxis>,
}

pub(crate) fn plan(op: &CopyOp, b: &mut Builder<'_>) {
    plan_between(op.size, &op.axes, b.output(0), b.input(0), b);
}

/// Plans a copy as a step of another operation. `axes` are as [`CopyOp`] describes them.
pub(crate) fn plan_between(size: usize, axes: &[CopyAxis], dst: Ptr, src: Ptr, b: &mut Builder<'_>) {
    let (&row, outer) = axes.split_last().expect("a copy has an axis");
    let mut transfer = Transfer { size, dst, src, row, outer: outer.to_vec() };
    let denser = |&i: &usize| outer[i].extent > 1 && (1..row.src).contains(&outer[i].src);
    match (0..outer.len()).filter(denser).min_by_key(|&i| outer[i].src) {
        // Small matrices would leave a tile mostly empty, and the cache serves them well as they are.
        Some(i) if outer[i].extent * row.extent >= 512 => {
            let read = transfer.outer.remove(i);
            transfer.by_tiles(read, b);
        }
        _ => transfer.by_rows(b),
    }
}

/// Lets `write` plan with each of the `operands` starting on 16 bytes, by giving it a copy of any that does not.
/// This is for kernels whose order of adding, and so whose rounding, would follow the addresses. An output is
/// copied back whole, and in as well if it is `updated`.
pub(crate) fn realigned(
    b: &mut Builder<'_>,
    operands: Range<usize>,
    updated: bool,
    write: impl FnOnce(&mut Builder<'_>) -> Result<(), Fault>,
) -> Result<(), Fault> {
    let (own, outputs) = (b.operands().to_vec(), b.outputs());
    let (moved, mut spans) = (operands.filter(|&index| own[index].start.align() < 16), own.clone());
    let copy = |to: Span, from: Span, b: &mut Builder<'_>| {
        plan_between(1, &[CopyAxis { extent: from.bytes, dst: 1, src: 1 }], to.start, from.start, b);
    };
    for index in moved.clone() {
        spans[index].start = b.scratch(own[index].bytes);
        if index >= outputs || updated {
            copy(spans[index], own[index], b);
        }
    }
    b.with_operands(spans.clone(), outputs, write)?;
    moved.filter(|&index| index < outputs).for_each(|index| copy(own[index], spans[index], b));
    Ok(())
}

impl Transfer {
    fn kernel(&self, entry: &'static str) -> Kernel {
        Kernel::new(include_str!("copy.cu"), entry)
            .define("T", c_unsigned(self.size))
            .define("THREADS", THREADS)
            .define("OUTER", self.outer.len())
    }

    fn outer_count(&self) -> usize {
        self.outer.iter().map(|axis| axis.extent).product()
    }

    fn outer_axes(&self) -> [Axis; 7] {
        let mut axes = [Axis::zeroed(); 7];
        for (to, &axis) in axes.iter_mut().zip(self.outer.iter().rev()) {
            *to = axis.into();
        }
        axes
    }

    /// The widest vector at which every row starts, in the view at `base` with these strides.
    fn start_width(&self, base: Ptr, stride: impl Fn(&CopyAxis) -> usize) -> usize {
        vector_width(self.size, base.align(), self.outer.iter().fold(0, |bits, axis| bits | stride(axis)))
    }

    fn by_rows(&self, b: &mut Builder<'_>) {
        let (len, full) = (self.row.extent, 16 / self.size);
        let dst_width = self.start_width(self.dst, |axis| axis.dst);
        let exact = dst_width.min(vector_width(self.size, 16, len));
        let width = match self.row.dst {
            1 if len >= 4 * full => full,
            1 => exact,
            _ => 1,
        };
        let ragged = width > exact;
        let aligned = dst_width.min(self.start_width(self.src, |axis| axis.src)) >= width;
        let source = match self.row.src {
            1 if aligned => "Aligned",
            1 if width == full => "Unaligned",
            _ => "Strided",
        };
        let vectors = (len + if dst_width < width { width - 1 } else { 0 }).div_ceil(width);
        let total = self.outer_count() * vectors;
        let items = if width == full { 1 } else { 4 };
        let kernel = self
            .kernel("copy_rows")
            .define("WIDTH", width)
            .define("ITEMS", items)
            .define("SOURCE", source)
            .define("RAGGED", ragged);
        let (row, vectors) = (Axis::from(self.row), WideDivisor::new(vectors));
        let grid = Grid::new(total.div_ceil(THREADS * items), THREADS);
        b.launch(kernel, grid, params![self.dst, self.src, self.outer_axes(), row, vectors, total as u64]);
    }

    fn by_tiles(&self, read: CopyAxis, b: &mut Builder<'_>) {
        let written = self.row;
        let area = [8192, 4096, 4096, 2048][self.size.ilog2() as usize];
        let fit = |axis: CopyAxis, most: usize| axis.extent.next_power_of_two().clamp(2, most);
        let tile_read = fit(read, area / fit(written, 64));
        let tile_written = fit(written, area / tile_read);
        let (read_tiles, written_tiles) =
            (read.extent.div_ceil(tile_read), written.extent.div_ceil(tile_written));
        let kernel = self.kernel("copy_tiles").define("READ", tile_read).define("WRITTEN", tile_written);
        let grid = Grid::new(self.outer_count() * read_tiles * written_tiles, THREADS);
        let (read, written) = (Axis::from(read), Axis::from(written));
        let (read_tiles, written_tiles) = (WideDivisor::new(read_tiles), WideDivisor::new(written_tiles));
        b.launch(
            kernel,
            grid,
            params![self.dst, self.src, self.outer_axes(), read, written, read_tiles, written_tiles],
        );
    }
}
