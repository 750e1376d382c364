//! Short lines: a bitonic network in registers.

use super::Job;
use crate::runtime::{Builder, Grid, Ptr, params};

const THREADS: usize = 128;

/// The most words that a lane holds.
fn most_items(job: &Job<'_>) -> usize {
    // A key of one or two bytes shares a register with its position.
    let registers = if job.key_size() <= 2 { 1 } else { job.item_registers() };
    32 >> (registers - 1)
}

/// How many lanes share a line, and how many words each holds.
fn layout(job: &Job<'_>) -> (usize, usize) {
    let capacity = job.len().next_power_of_two().max(2);
    let items = (capacity / 8).clamp(8.min(most_items(job)), most_items(job)).min(capacity);
    (capacity / items, items)
}

pub(super) fn fits(job: &Job<'_>) -> bool {
    job.len() <= (32 * most_items(job)).min(1024)
}

/// Whether a warp holds enough neighbouring lines to read whole sectors when the lines are columns.
pub(super) fn coalesces_columns(job: &Job<'_>) -> bool {
    fits(job) && layout(job).0 <= job.key_size().min(job.result_size()).max(4)
}

pub(super) fn plan(job: &Job<'_>, dst: Ptr, src: Ptr, b: &mut Builder<'_>) {
    let (lanes, items) = layout(job);
    let kernel = job
        .kernel(include_str!("network.cu"), "sort_network", THREADS, items)
        .define("LANES", lanes)
        .define("STRIDED", job.stride > 1);
    b.launch(
        kernel,
        Grid::new(job.line_count().div_ceil(THREADS / lanes), THREADS),
        params![dst, src, job.lines()],
    );
}
