//! Fill: one kernel of 16-byte stores for every element size and alignment.

use wootz_core::task::Fill;

use crate::runtime::{Builder, Grid, Kernel, params};

const THREADS: usize = 256;
const ITEMS: usize = 4;

pub(crate) fn plan(op: &Fill, b: &mut Builder<'_>) {
    let element = op.bits.to_le_bytes();
    let pattern = u64::from_le_bytes(std::array::from_fn(|byte| element[byte % op.size]));
    let bytes = op.count * op.size;
    let kernel =
        Kernel::new(include_str!("fill.cu"), "fill").define("THREADS", THREADS).define("ITEMS", ITEMS);
    let grid = Grid::new(bytes.div_ceil(16 * THREADS * ITEMS), THREADS);
    b.launch(kernel, grid, params![b.output(), bytes as u64, pattern]);
}
