//! Reductions.
//!
//! - **Short lines** are folded many to a call, and several to a vector if they fit. The shortest are transposed first.
//! - **Long lines** are cut into strips of columns, and each strip is folded down its rows into a carry. When
//!   there are few strips, their rows are cut into parts, whose totals are folded in order by a second pass.
//! - With **short lines between reduced axes** (small images summed per channel), neighbouring lines are taken as
//!   one wide row and folded across the outer axes first; the lines themselves are folded last. Lines that are too long
//!   for that are folded first instead, in the order of memory, and a second pass folds their totals.
//!
//! The cuts depend on the shape alone, so the result does not depend on the number of threads.

mod strips;
#[cfg(test)]
mod tests;

use wootz_backend::Combine;
use wootz_backend::task::{Axis, Reduce, Walk};

use self::strips::{PART_ROWS, Strips};
use super::float_product;
use crate::kernel::{BadData, Buffers, Kernel};
use crate::primitives::fold::{self, Ahead, BLOCK, Block, Folder, Ladder, Pair, STRIP, Storage, Workspace};
use crate::simd::{Arch, MAX_LANES};
use crate::threads::{Threads, streaming};

pub(crate) fn plan(arch: Arch, threads: Threads, op: &Reduce) -> Box<dyn Kernel> {
    if op.combine == Combine::Product && op.dtype.is_float() {
        return float_product::reduce(arch, threads, op);
    }
    if has_two_passes(op) {
        return Box::new(TwoPasses::new(arch, threads, op));
    }
    Box::new(ReduceKernel::new(arch, threads, op))
}

struct ReduceKernel {
    threads: Threads,
    folder: Folder,
    has_init: bool,
    /// The rows in a line, and the words in a row.
    line: [usize; 2],
    /// For whole lines, and for the rows of a strip.
    ladders: [Option<Ladder>; 2],
    /// `None` for short lines.
    strips: Option<Strips>,
}

impl ReduceKernel {
    fn new(arch: Arch, threads: Threads, op: &Reduce) -> Self {
        let strips = (!has_short_lines(op)).then(|| Strips::new(op));
        let (folder, width) =
            (Folder::new(arch, op.dtype, op.combine), op.inner * fold::element_words(op.dtype));
        let ladders = match &strips {
            Some(strips) => [
                strips.lines.and_then(|(rows, width)| folder.ladder(width, Some(rows), false)),
                folder.ladder(strips.width, None, false),
            ],
            None => [folder.ladder(width, Some(op.len), false), None],
        };
        Self { threads, folder, has_init: op.has_init, line: [op.len, width], ladders, strips }
    }

    fn reduce(&self, scalars: &[u64], src: &[u8], out: &mut [u8], scratch: &mut [u8]) {
        let seed = self.folder.seed(self.has_init, scalars);
        match &self.strips {
            Some(strips) => strips.run(self, seed, src, out, &mut scratch[..self.scratch_bytes()]),
            None => short_lines(self, seed, src, out),
        }
    }
}

impl Kernel for ReduceKernel {
    fn scratch_bytes(&self) -> usize {
        4 * self.strips.as_ref().map_or(0, Strips::partial_words)
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        let [out] = buffers.outputs.slices();
        self.reduce(buffers.scalars, buffers.inputs[0].bytes(), out, buffers.scratch);
        Ok(())
    }
}

/// Narrower elements would have their totals rounded.
fn has_two_passes(op: &Reduce) -> bool {
    let words = op.len * op.inner * fold::element_words(op.dtype);
    op.folded.count() > 1
        && op.dtype.size() >= 4
        && op.len >= PART_ROWS
        && (STRIP / 2 + 1..=BLOCK).contains(&words)
}

/// Folds every line, and then their totals.
struct TwoPasses {
    passes: [ReduceKernel; 2],
    total_bytes: usize,
}

impl TwoPasses {
    fn new(arch: Arch, threads: Threads, op: &Reduce) -> Self {
        let (count, mut totals) = (op.kept.count() * op.folded.count(), Reduce { len: 1, ..op.clone() });
        for axis in totals.kept.0.iter_mut().chain(&mut totals.folded.0) {
            axis.stride /= op.len;
        }
        let kept = Walk([Axis { extent: count, stride: op.len * op.inner }].into_iter().collect());
        let lines = Reduce { has_init: false, kept, folded: Walk::default(), ..*op };
        let passes = [lines, totals].map(|op| ReduceKernel::new(arch, threads, &op));
        Self { passes, total_bytes: count * op.inner * op.dtype.size() }
    }
}

impl Kernel for TwoPasses {
    fn scratch_bytes(&self) -> usize {
        self.total_bytes + self.passes[1].scratch_bytes()
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        let ([out], (totals, scratch)) =
            (buffers.outputs.slices(), buffers.scratch.split_at_mut(self.total_bytes));
        self.passes[0].reduce(&[], buffers.inputs[0].bytes(), totals, &mut []);
        self.passes[1].reduce(buffers.scalars, totals, out, scratch);
        Ok(())
    }
}

fn has_short_lines(op: &Reduce) -> bool {
    op.folded.count() == 1 && op.len * op.inner * fold::element_words(op.dtype) <= BLOCK
}

fn short_lines(kernel: &ReduceKernel, seed: Pair, src: &[u8], out: &mut [u8]) {
    let &ReduceKernel { threads, ref folder, line: [rows, width], ladders: [ref ladder, _], .. } = kernel;
    let storage = folder.storage;
    let transposed = width == 1 && rows > 1 && 2 * rows <= folder.arch.lanes::<u32>() && src.len() >= BLOCK;
    // A transposed block is kept beside its results.
    let lines = BLOCK / if transposed { rows + 1 } else { rows * width };
    // Lines are folded in groups, and those left over in another order. So only the last block may have any.
    let block_out =
        if lines < MAX_LANES { lines } else { lines - lines % MAX_LANES } * width * storage.size();
    let part = threads.cut(out.len(), streaming(src.len()), block_out).size;
    // What is not staged need not fit the buffers.
    let block_out = if storage == Storage::Word && !transposed { part } else { block_out };
    let line = rows * width * storage.size();
    let distance = match transposed {
        true => (block_out * rows) as isize,
        false if folder.needs_no_prefetch(rows, width) => 0,
        false => Ahead::distance(width, line),
    };
    threads.for_each(src.chunks(part * rows).zip(out.chunks_mut(part)), |(src, out)| {
        Workspace::with(|space| {
            for (src, out) in src.chunks(block_out * rows).zip(out.chunks_mut(block_out)) {
                let words = storage.read(folder.arch, src, &mut space.input);
                let (spare, results) = space.output.split_at_mut(if transposed { words.len() } else { 0 });
                let ahead = Ahead::new(src, out, distance);
                let block = Block { words, rows, width, pitch: width, ladder: ladder.as_ref(), ahead };
                let block = if transposed { block.side_by_side(folder.arch, spare) } else { block };
                storage.write(folder.arch, out, results, |out| folder.fold(block, seed, out));
            }
        });
    });
}
