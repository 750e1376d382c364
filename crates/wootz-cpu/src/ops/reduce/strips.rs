//! Long lines, and lines between reduced axes: strips of columns, each folded down its rows into a carry.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use wootz_backend::task::{Reduce, Walk};

use super::ReduceKernel;
use crate::primitives::fold::{self, Ahead, BLOCK, Block, Folder, Ladder, Pair, STRIP, Storage, Workspace};
use crate::simd::MAX_LANES;
use crate::threads::streaming;

/// The fewest words in a part. A guess: several microseconds of work.
pub(super) const PART_WORDS: usize = 64 << 10;
/// Rows are cut into parts until there are this many pieces of work, which is enough for any machine.
const PIECES: usize = 512;
/// The fewest rows in a part, which keeps the parts' totals a small fraction of the input.
pub(super) const PART_ROWS: usize = 64;
/// Rows of a strip that are read side by side. On Zen 3, 4 is slower, and 16 is no better overall.
const STRIP_ROWS: usize = 8;

/// The input as groups of rows, each group cut into strips. Strips are numbered in the output's order.
pub(super) struct Strips {
    /// Where each group starts, and where each run of `len` rows starts within one; in elements.
    kept: Walk,
    folded: Walk,
    element_words: usize,
    len: usize,
    /// Words in a row, and in each strip but the last.
    pub(super) width: usize,
    strip: usize,
    /// The rows and width of the lines that lie within a row, if they are left to the end.
    pub(super) lines: Option<(usize, usize)>,
    /// Rows in each part but the last.
    part_rows: usize,
    pub(super) parts: usize,
}

impl Strips {
    pub(super) fn new(op: &Reduce) -> Self {
        let element_words = fold::element_words(op.dtype);
        let (mut kept, mut folded) = (op.kept.clone(), op.folded.clone());
        let (mut len, mut width, mut lines) = (op.len, op.inner * element_words, None);
        let mut granule = MAX_LANES;
        if let (Some(&beside), Some(&above)) = (kept.0.last(), folded.0.last())
            && len * width <= STRIP / 2
            && beside.stride == op.len * op.inner
            && above.stride == beside.extent * beside.stride
        {
            kept.0.pop();
            folded.0.pop();
            (lines, granule) = (Some((len, width)), len * width);
            (len, width) = (above.extent, above.stride * element_words);
        }
        let strip = fold::strip_width(width, granule);
        let (strips, rows) = (kept.count() * width.div_ceil(strip), folded.count() * len);
        let parts = (PIECES / strips).min(rows / PART_ROWS).min(rows * strip / PART_WORDS).max(1);
        let part_rows = if parts == 1 { rows } else { rows.div_ceil(parts).next_multiple_of(MAX_LANES) };
        Self {
            kept,
            folded,
            element_words,
            len,
            width,
            strip,
            lines,
            part_rows,
            parts: rows.div_ceil(part_rows),
        }
    }

    pub(super) fn per_group(&self) -> usize {
        self.width.div_ceil(self.strip)
    }

    fn count(&self) -> usize {
        self.kept.count() * self.per_group()
    }

    pub(super) fn partial_words(&self) -> usize {
        if self.parts == 1 { 0 } else { self.count() * self.parts * self.strip }
    }

    /// A strip's group and its columns there.
    fn locate(&self, strip: usize) -> (usize, Range<usize>) {
        let first = strip % self.per_group() * self.strip;
        (strip / self.per_group(), first..self.width.min(first + self.strip))
    }

    /// Words of output before a strip's.
    fn output_before(&self, strip: usize) -> usize {
        let (group, columns) = self.locate(strip);
        (group * self.width + columns.start) / self.lines.map_or(1, |(rows, _)| rows)
    }

    pub(super) fn run(
        &self,
        kernel: &ReduceKernel,
        seed: Pair,
        src: &[u8],
        mut out: &mut [u8],
        scratch: &mut [u8],
    ) {
        let ReduceKernel { threads, folder, ladders: [lines_ladder, ladder], .. } = kernel;
        let size = folder.storage.size();

        let input =
            StoredRows { bytes: src, storage: folder.storage, pitch: self.width, ladder: ladder.as_ref() };
        let partials: &mut [u32] = cast_slice_mut(scratch);
        if self.parts > 1 {
            threads.for_each(partials.chunks_mut(self.strip).enumerate(), |(index, totals)| {
                Workspace::with(|space| {
                    let width = self.fold_part(folder, input, index / self.parts, index % self.parts, space);
                    totals[..width].copy_from_slice(&space.carry[..width]);
                });
            });
        }
        let partials =
            StoredRows { bytes: cast_slice(partials), storage: Storage::Word, pitch: self.strip, ..input };

        let rows_read = if self.parts == 1 { self.part_rows } else { self.parts };
        let count = self.count();
        let per_item = threads.cut(count, streaming(count * rows_read * self.strip * size), 1).size;
        let items = (0..count).step_by(per_item).map(move |first| {
            let end = count.min(first + per_item);
            let bytes = (self.output_before(end) - self.output_before(first)) * size;
            (first..end, out.split_off_mut(..bytes).expect("the output has every strip"))
        });
        threads.for_each(items, |(strips, mut out)| {
            Workspace::with(|space| {
                for strip in strips {
                    let columns = self.locate(strip).1.len();
                    if self.parts == 1 {
                        self.fold_part(folder, input, strip, 0, space);
                    } else {
                        let at = strip * self.parts * self.strip;
                        Total { folder, input: partials, width: columns, blocks: 0, space }
                            .add(at, self.parts, at);
                    }
                    let (rows, width) = self.lines.unwrap_or((1, columns));
                    let words = &space.carry[..columns];
                    let (ladder, ahead) = (lines_ladder.as_ref(), Ahead::none(words));
                    let block = Block { words, rows, width, pitch: width, ladder, ahead };
                    let out =
                        out.split_off_mut(..columns / rows * size).expect("an item has its strips' output");
                    folder
                        .storage
                        .write(folder.arch, out, &mut space.output, |out| folder.fold(block, seed, out));
                }
            });
        });
    }

    /// Leaves the totals of one part of a strip in the carry, and gives their number.
    fn fold_part(
        &self,
        folder: &Folder,
        input: StoredRows<'_>,
        strip: usize,
        part: usize,
        space: &mut Workspace,
    ) -> usize {
        let (group, columns) = self.locate(strip);
        let origin = self.kept.offset(group) * self.element_words + columns.start;
        let first = part * self.part_rows;
        let mut left = self.part_rows.min(self.folded.count() * self.len - first);
        let (mut run, mut within) = (first / self.len, first % self.len);
        let mut at = origin + self.folded.offset(run) * self.element_words + within * self.width;
        let after = at + if self.strip < self.width { columns.len() } else { self.len * self.width };
        let mut total = Total { folder, input, width: columns.len(), blocks: 0, space };
        while left > 0 {
            let rows = (self.len - within).min(left);
            (run, within, left) = (run + 1, 0, left - rows);
            let next = if left == 0 { after } else { origin + self.folded.offset(run) * self.element_words };
            total.add(at, rows, next);
            at = next;
        }
        columns.len()
    }
}

/// Stored rows, `pitch` words apart.
#[derive(Clone, Copy)]
struct StoredRows<'a> {
    bytes: &'a [u8],
    storage: Storage,
    pitch: usize,
    ladder: Option<&'a Ladder>,
}

/// Folds `width` columns of rows into the workspace's carry.
struct Total<'a> {
    folder: &'a Folder,
    input: StoredRows<'a>,
    width: usize,
    /// How many have been folded.
    blocks: usize,
    space: &'a mut Workspace,
}

impl Total<'_> {
    /// Takes `rows` rows from word `start`. Reading will probably go on at word `next`.
    fn add(&mut self, start: usize, rows: usize, next: usize) {
        let Self { folder, input: StoredRows { bytes, storage, pitch, ladder }, width, .. } = *self;
        let Workspace { input: stage, carry, totals, .. } = &mut *self.space;
        let stored = |at: usize, words: usize| &bytes[at * storage.size()..][..words * storage.size()];
        let block = if storage == Storage::Word { STRIP_ROWS.max(BLOCK / width) } else { BLOCK / width };
        // Narrow rows that are not staged need no blocks, and a call for each would add a third to a sum in the cache.
        let step = if storage == Storage::Word && ladder.is_some() { PART_WORDS / width } else { block };
        let (is_short, is_fetched) =
            (rows <= block, rows * width >= STRIP && folder.needs_no_prefetch(rows, width));
        for first in (0..rows).step_by(step) {
            let (at, is_last, rows) = (start + first * pitch, first + step >= rows, step.min(rows - first));
            let distance = if is_fetched {
                0
            } else if is_last && (is_short || width < pitch) {
                next.wrapping_sub(at) as isize * storage.size() as isize
            } else {
                Ahead::distance(width, rows * pitch * storage.size())
            };
            let ahead = Ahead::new(stored(at, 0), &[], distance);
            let (words, pitch) = if storage == Storage::Word || pitch == width {
                (storage.read(folder.arch, stored(at, (rows - 1) * pitch + width), stage), pitch)
            } else {
                for (row, stage) in stage.chunks_mut(width).take(rows).enumerate() {
                    storage.widen(folder.arch, stored(at + row * pitch, width), stage);
                }
                (&stage[..rows * width], width)
            };
            let block = Block { words, rows, width, pitch, ladder, ahead };
            // Often the first block is the only one, so it goes straight to the carry.
            if self.blocks == 0 {
                folder.fold(block, folder.identity, &mut carry[..width]);
            } else {
                if self.blocks == 1 {
                    carry[width..2 * width].fill(0);
                }
                folder.fold(block, folder.identity, &mut totals[..width]);
                folder.advance(&mut carry[..2 * width], &totals[..width]);
            }
            self.blocks += 1;
        }
    }
}
