//! Short lines: a bitonic network in registers.

use super::Sorter;
use crate::runtime::{Builder, Grid, Ptr, params};

const THREADS: usize = 128;

/// The words that a lane may hold: few choices, so that few kernels are compiled.
const ITEMS: [usize; 10] = [2, 4, 6, 8, 10, 12, 16, 20, 24, 32];

/// The registers in a word. A key of one or two bytes shares one with its position.
fn word_registers(sorter: &Sorter<'_>) -> usize {
    if sorter.key_size() <= 2 { 1 } else { sorter.item_registers() }
}

/// How many lanes share a line that [`fits`], and how many words each holds.
fn layout(sorter: &Sorter<'_>) -> (usize, usize) {
    // More words in a lane save shuffles, but scatter the loads of very short lines. On an H200, 2²⁵ f32 in
    // lines of 16 took 98 µs with 8 and 100 with 16; in lines of 64, 121 and 109.
    let preferred = match sorter.len() {
        ..=32 => 8,
        33..=128 => 16,
        _ => 32,
    };
    let lanes = sorter.len().div_ceil(preferred.min(32 >> (word_registers(sorter) - 1))).next_power_of_two();
    (lanes, ITEMS.into_iter().find(|items| items * lanes >= sorter.len()).expect("the line fits"))
}

/// Whether the lines are short enough that a network beats a radix sort, as measured on an H200.
pub(super) fn fits(sorter: &Sorter<'_>) -> bool {
    let longest = match (sorter.key_size(), sorter.is_indexed()) {
        (4, false) => 1024,
        (8, false) => 512,
        (2, _) | (4, true) => 384,
        (8, true) => 256,
        _ => 192,
    };
    sorter.len() <= longest
}

/// Whether a warp holds enough neighbouring lines to read whole sectors when the lines are columns.
pub(super) fn coalesces_columns(sorter: &Sorter<'_>) -> bool {
    fits(sorter) && layout(sorter).0 <= sorter.key_size().min(sorter.result_size()).max(4)
}

pub(super) fn plan(sorter: &Sorter<'_>, dst: Ptr, src: Ptr, b: &mut Builder<'_>) {
    let (lanes, items) = layout(sorter);
    let shortest = ITEMS.into_iter().rfind(|fewer| *fewer < items).map_or(0, |fewer| fewer * lanes);
    let kernel = sorter
        .kernel(include_str!("network.cu"), "sort_network", THREADS, items)
        .define("LANES", lanes)
        .define("SHORTEST", shortest)
        .define("STRIDED", sorter.stride > 1);
    let comparator = [1i32, -1];
    b.launch(
        kernel,
        Grid::new(sorter.line_count().div_ceil(THREADS / lanes), THREADS),
        params![dst, src, sorter.lines(), comparator],
    );
}
