//! Long lines: one launch counts every digit, then one launch for each digit moves the keys.

use bytemuck::{Pod, Zeroable};

use super::{DIGITS, Sorter};
use crate::fill;
use crate::headers::{Divisor, c_unsigned};
use crate::runtime::{Builder, Card, Grid, Kernel, Ptr, params};

const COUNT_THREADS: usize = 1024;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Cut {
    pieces: Divisor,
    span: u32,
}

/// Cuts a line into even pieces of at most `most` elements, a multiple of 32. Also gives their number.
fn cut(len: usize, most: usize) -> (Cut, usize) {
    let span = len.div_ceil(len.div_ceil(most)).next_multiple_of(32);
    let pieces = len.div_ceil(span);
    (Cut { pieces: Divisor::new(pieces), span: span as u32 }, pieces)
}

/// Where keys and their indices lie between two passes.
#[derive(Clone, Copy)]
struct Stage {
    keys: Ptr,
    indices: Ptr,
}

/// How the launch that counts digits divided the input, and where it left each block's number of NaNs.
struct Census {
    cut: Cut,
    blocks: usize,
    nan_counts: Ptr,
}

struct Sweep<'a> {
    sorter: &'a Sorter<'a>,
    /// Of a position in a line.
    index_size: usize,
    /// Of a count with its two-bit tag.
    count_size: usize,
}

/// Sorts the input into `dst`: the output, or scratch memory of its size when the lines are transposed.
pub(super) fn plan(sorter: &Sorter<'_>, dst: Ptr, b: &mut Builder<'_>) {
    let size_for = |bits: u32| if sorter.len() >> bits == 0 { 4 } else { 8 };
    let sweep = Sweep { sorter, index_size: size_for(32), count_size: size_for(30) };
    let (passes, transposed) = (sorter.key_size(), sorter.op.lines.inner > 1);

    // Passes write to each stage in turn. The last reads `even`, so `odd` can lie in its destination.
    let even = (passes > 1 || transposed).then(|| sweep.stage(transposed.then(|| b.output(0)), b));
    let odd = (passes > 2 || (passes == 2 && transposed)).then(|| sweep.stage(Some(dst), b));
    let keys = match odd.or(even) {
        Some(stage) if transposed => {
            sorter.gather_lines(stage.keys, b);
            stage.keys
        }
        _ => b.input(0),
    };

    let (threads, items, blocks) = sweep.block_layout(b.card());
    let (cut, pieces) = cut(sorter.len(), threads * items);
    let tiles = sorter.line_count() * pieces;
    let histogram_bytes = sorter.line_count() * passes * DIGITS * sweep.count_size;
    let progress_bytes = tiles * DIGITS * sweep.count_size;
    let histograms = fill::zeroed_scratch(histogram_bytes + progress_bytes + size_of::<u32>(), b);
    let progress = histograms.add(histogram_bytes);
    let needed = progress.add(progress_bytes);
    let census = sweep.count(histograms, needed, keys, b);

    let [even, odd] = [even, odd].map(|stage| stage.unwrap_or(Stage { keys: dst, indices: dst }));
    let kernel = sweep.kernel("sort_pass", threads, items).define("BLOCKS", blocks);
    let grid = Grid::new(tiles, threads).shared(sorter.radix_shared_bytes(threads, items, sweep.index_size));
    let ahead = b.card().multiprocessors as u32;
    for digit in 0..passes as u32 {
        let mut params = params![dst, keys, even.keys, even.indices, odd.keys, odd.indices];
        params.extend(params![histograms, needed, progress, sorter.lines(), cut, digit, ahead]);
        b.launch(kernel.clone(), grid, params);
    }
    if sorter.op.dtype.is_float() && !sorter.is_indexed() {
        let Census { cut, blocks, nan_counts } = census;
        let kernel = sweep.kernel("sort_restore_nans", COUNT_THREADS, 2);
        b.launch(
            kernel,
            Grid::new(blocks, COUNT_THREADS),
            params![dst, nan_counts, b.input(0), sorter.lines(), cut],
        );
    }
}

impl Sweep<'_> {
    fn kernel(&self, entry: &'static str, threads: usize, items: usize) -> Kernel {
        self.sorter
            .kernel(include_str!("sweep.cu"), entry, threads, items)
            .define("INDEX", c_unsigned(self.index_size))
            .define("COUNT", c_unsigned(self.count_size))
    }

    /// Finds memory for a stage: in `room`, which is as large as the output, as far as it goes.
    fn stage(&self, room: Option<Ptr>, b: &mut Builder<'_>) -> Stage {
        let (sorter, mut used) = (self.sorter, 0);
        let count = sorter.op.lines.count();
        let mut take = |size: usize| match room {
            Some(room) if used + size <= sorter.result_size() => {
                used += size;
                room.add((used - size) * count)
            }
            _ => b.scratch(size * count),
        };
        // The wider goes first, which keeps both aligned.
        if !sorter.is_indexed() {
            let keys = take(sorter.key_size());
            Stage { keys, indices: keys }
        } else if sorter.key_size() > self.index_size {
            Stage { keys: take(sorter.key_size()), indices: take(self.index_size) }
        } else {
            Stage { indices: take(self.index_size), keys: take(sorter.key_size()) }
        }
    }

    /// The threads of a block, the items for each, and the blocks that a multiprocessor should hold.
    fn block_layout(&self, card: &Card) -> (usize, usize, usize) {
        let sorter = self.sorter;
        let registers = sorter.item_registers() + usize::from(sorter.is_indexed() && self.index_size == 8);
        // Large tiles write longer runs and look back less. On an H200, against 512 threads with fewer items
        // each: 898 µs to 916 for 2²⁶ f32, and 1717 to 1833 for their permutation.
        let (threads, items) = [(384, 48), (256, 44), (256, 28), (256, 20)][registers - 1];
        let two_fit =
            2 * (sorter.radix_shared_bytes(threads, items, self.index_size) + 4096) <= card.shared_bytes;
        let fills_card = sorter.op.lines.count() >= 2 * threads * items * card.multiprocessors;
        if two_fit && fills_card { (threads, items, 2) } else { (256, [24, 16, 10, 8][registers - 1], 4) }
    }

    /// Adds every digit of every key to its line's histograms, and finds which digits vary.
    fn count(&self, histograms: Ptr, needed_passes: Ptr, keys: Ptr, b: &mut Builder<'_>) -> Census {
        let sorter = self.sorter;
        let kibibytes = if b.card().shared_bytes > 65 << 10 { 64 } else { 32 };
        let copies = (kibibytes / sorter.key_size()).min(32);
        let even_share = sorter.op.lines.count().div_ceil(2 * b.card().multiprocessors);
        let (cut, pieces) = cut(sorter.len(), even_share.clamp(1 << 14, 1 << 30).next_multiple_of(32));
        let kernel = self.kernel("sort_count", COUNT_THREADS, 8).define("COPIES", copies);
        let blocks = sorter.line_count() * pieces;
        let grid = Grid::new(blocks, COUNT_THREADS).shared(sorter.key_size() * DIGITS * copies * 4);
        let nan_counts = b.scratch(blocks * size_of::<u32>());
        b.launch(kernel, grid, params![histograms, needed_passes, nan_counts, keys, sorter.lines(), cut]);
        Census { cut, blocks, nan_counts }
    }
}
