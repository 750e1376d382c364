//! Lines that fit the shared memory of one block.

use super::Sorter;
use crate::runtime::{Builder, Card, Grid, Ptr, params};

/// The block sizes on offer, in warps: few, so that few kernels are compiled.
const WARPS: [usize; 10] = [1, 2, 3, 4, 6, 8, 12, 16, 24, 32];

/// The threads, the items for each and the shared memory of the smallest block that holds a line.
fn layout(sorter: &Sorter<'_>, card: &Card) -> Option<(usize, usize, usize)> {
    let items = [32, 16, 10][sorter.item_registers() - 1];
    let threads = WARPS.iter().map(|warps| 32 * warps).find(|threads| threads * items >= sorter.len())?;
    let shared = sorter.radix_shared_bytes(threads, items, size_of::<u16>());
    (shared + 1024 <= card.shared_bytes).then_some((threads, items, shared))
}

pub(super) fn fits(sorter: &Sorter<'_>, card: &Card) -> bool {
    layout(sorter, card).is_some() && sorter.len() <= 1 << 16
}

pub(super) fn plan(sorter: &Sorter<'_>, dst: Ptr, src: Ptr, b: &mut Builder<'_>) {
    let (threads, items, shared) = layout(sorter, b.card()).expect("the line fits");
    let kernel = sorter
        .kernel(include_str!("block.cu"), "sort_block", threads, items)
        .define("INDEX", "u16")
        .define("BLOCKS", (1024 / threads).min(16));
    b.launch(
        kernel,
        Grid::new(sorter.line_count(), threads).shared(shared),
        params![dst, src, sorter.lines()],
    );
}
