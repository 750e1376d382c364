//! Fill: one kernel of 16-byte stores for every element size and alignment.

use wootz_backend::task::Fill;

use crate::runtime::{Builder, Grid, Kernel, Param, Ptr, params};

const THREADS: usize = 256;
const ITEMS: usize = 4;

pub(crate) fn plan(op: &Fill, b: &mut Builder<'_>) {
    repeat(Param::Scalar { index: 0, size: 8 }, op.size, b.output(0), op.count * op.size, b);
}

/// Scratch memory that starts as zeros. Unlike the driver's fill, ours lets the next kernel start early.
pub(crate) fn zeroed_scratch(bytes: usize, b: &mut Builder<'_>) -> Ptr {
    let scratch = b.scratch(bytes);
    repeat(0u64.into(), 8, scratch, bytes, b);
    scratch
}

/// Repeats the low `size` bytes of `element`, a `u64`.
fn repeat(element: Param, size: usize, dst: Ptr, bytes: usize, b: &mut Builder<'_>) {
    let kernel =
        Kernel::new(include_str!("fill.cu"), "fill").define("THREADS", THREADS).define("ITEMS", ITEMS);
    let grid = Grid::new(bytes.div_ceil(16 * THREADS * ITEMS), THREADS);
    b.launch(kernel, grid, params![dst, bytes as u64, element, size as u32]);
}
