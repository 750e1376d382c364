//! The best `k` elements of each line, by selection.
//!
//! A block reads a tile of a line into registers, and finds from its threads' best elements a bound that few others
//! pass. It sorts only those. A longer line leaves `k` candidates for each tile, from which the same kernel selects
//! again. For a few elements of a short line, part of a warp just takes the best that is left, `k` times.

#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::{CopyAxis, Lines, TopK};

use crate::copy;
use crate::headers::{Divisor, WideDivisor, c_type};
use crate::runtime::{Builder, Grid, Kernel, Param, Ptr, params};

/// The longest lines and the greatest `k` for which elements are taken one at a time. A guess.
const SHORT_LINE: usize = 512;
const FEW: usize = 16;
/// The most elements that a thread holds of a short line, and the threads in a block of such lines.
const SHORT_LINE_ITEMS: usize = 16;
const SHORT_LINE_THREADS: usize = 128;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Tiles {
    /// Of the lines that are written. Those that are read are contiguous.
    inner: WideDivisor,
    per_line: Divisor,
    len: u32,
    written_len: u32,
    k: u32,
}

pub(crate) fn plan(op: &TopK, b: &mut Builder<'_>) {
    let Lines { outer, len, inner } = op.lines;
    if len <= SHORT_LINE && op.k <= FEW {
        return one_at_a_time(op, b);
    }
    let (size, mut source) = (op.dtype.size(), b.input(0));
    if inner > 1 {
        let axes = [
            CopyAxis { extent: outer, dst: len * inner, src: len * inner },
            CopyAxis { extent: inner, dst: len, src: 1 },
            CopyAxis { extent: len, dst: 1, src: inner },
        ];
        source = b.scratch(op.lines.count() * size);
        copy::plan_between(size, &axes, source, b.input(0), b);
    }
    by_tiles(op, len, source, None, b);
}

fn kernel(op: &TopK, entry: &'static str, threads: usize, items: usize) -> Kernel {
    Kernel::new(include_str!("top_k.cu"), entry)
        .define("T", c_type(op.dtype))
        .define("DESCENDING", op.descending)
        .define("OUT", "i64")
        .define("THREADS", threads)
        .define("ITEMS", items)
}

fn one_at_a_time(op: &TopK, b: &mut Builder<'_>) {
    let Lines { outer, len, inner } = op.lines;
    let group = len.div_ceil(SHORT_LINE_ITEMS).next_power_of_two();
    let kernel = kernel(op, "top_k_short", SHORT_LINE_THREADS, len.div_ceil(group)).define("GROUP", group);
    let (lines, inner_divisor) = (outer * inner, WideDivisor::new(inner));
    let params =
        params![b.output(0), b.output(1), b.input(0), lines as u64, inner_divisor, len as u32, op.k as u32];
    b.launch(kernel, Grid::new((lines * group).div_ceil(SHORT_LINE_THREADS), SHORT_LINE_THREADS), params);
}

/// Selects from contiguous lines of `len` candidates, whose `positions` are given unless they are the whole lines.
fn by_tiles(op: &TopK, len: usize, source: Ptr, positions: Option<Ptr>, b: &mut Builder<'_>) {
    let (lines, k) = (op.lines.outer * op.lines.inner, op.k);
    // The more threads there are for each element that is wanted, the closer their bound is. With few lines,
    // short tiles keep more of the card busy.
    let thinnest = (lines * len / (1024 * b.card().multiprocessors)).clamp(8, 32);
    let threads = (4 * k).clamp(256, 1024).min((len / thinnest).max(2 * k).max(32)).next_power_of_two();
    let most_items = (if threads > 512 { 64 } else { 128 }) / op.dtype.size().max(4);
    let items = len.div_ceil(threads).min(thinnest.next_power_of_two()).min(most_items).next_power_of_two();
    let (tile, capacity) = (threads * items, (8 * k).next_power_of_two().clamp(256, 2048));
    let per_line = len.div_ceil(tile);
    let written_len = (per_line - 1) * k + (len - (per_line - 1) * tile).min(k);

    let (values, indices, inner) = match per_line {
        1 => (b.output(0), b.output(1), op.lines.inner),
        _ => (
            b.scratch(lines * written_len * op.dtype.size()),
            b.scratch(lines * written_len * size_of::<i64>()),
            1,
        ),
    };
    let tiles = Tiles {
        inner: WideDivisor::new(inner),
        per_line: Divisor::new(per_line),
        len: len as u32,
        written_len: written_len as u32,
        k: k as u32,
    };
    let kernel = kernel(op, "top_k_tiles", threads, items).define("CAPACITY", capacity.min(tile));
    let given = positions.map_or(0u64.into(), Param::from);
    b.launch(kernel, Grid::new(lines * per_line, threads), params![values, indices, source, given, tiles]);
    if per_line > 1 {
        by_tiles(op, written_len, values, Some(indices), b);
    }
}
