//! Running folds. Each strategy reads and writes memory once.
//!
//! - **Short lines** are scanned many to a call, and several to a vector if they fit. The shortest are transposed first.
//! - **Long lines** are cut into strips of columns, and a thread takes a strip from end to end with a carry.
//! - With **too few strips** for the threads, each is cut into tiles that fit the second-level cache. A thread folds
//!   its tile, swaps the totals for the carry from the tile before, and scans the tile while it is still cached.
//!   The carry passes through the tiles in order, so timing cannot change the result.

mod relay;
#[cfg(test)]
mod tests;

use std::ops::Range;

use bytemuck::cast_slice_mut;
use wootz_backend::task::Scan;

use self::relay::Relay;
use crate::disjoint::Disjoint;
use crate::fold::{self, Ahead, BLOCK, Block, Direction, Folder, Ladder, STRIP, Workspace};
use crate::lanes::{self, MAX_WORDS};
use crate::simd::{self, Arch};
use crate::{Buffers, threads};

/// Words that a thread claims at a time, and so in a tile. A guess: well within any second-level cache.
const ITEM: usize = 32 << 10;
/// The longest lines of single words that are transposed. On Zen 3 that halves the time at 10, and saves a quarter at 50.
const TINY: usize = 48;
/// With fewer tiles than this in a strip, sharing it is not worth the second reading. A guess.
const MIN_TILES: usize = 4;

pub(crate) fn scratch_bytes(op: &Scan) -> usize {
    Shape::new(op, threads::count()).scratch_bytes()
}

pub(crate) fn run(op: &Scan, buffers: Buffers<'_>) {
    scan(simd::best(), op, Shape::new(op, threads::count()), buffers.inputs[0], buffers.out, buffers.scratch);
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Strategy {
    ShortLines,
    Strips,
    Tiles,
}

/// How the work is cut.
#[derive(Clone, Copy)]
struct Shape {
    strategy: Strategy,
    /// Rows in a line.
    len: usize,
    /// Words in a row, and in each strip of a line but the last.
    width: usize,
    strip: usize,
    /// Strips in all lines together.
    strips: usize,
}

impl Shape {
    fn new(op: &Scan, threads: usize) -> Self {
        let (len, width) = (op.lines.len, op.lines.inner * fold::element_words(op.dtype));
        let strip = fold::strip_width(width, MAX_WORDS);
        let strips = op.lines.outer * width.div_ceil(strip);
        let strategy = if len * width <= BLOCK && width <= STRIP {
            Strategy::ShortLines
        } else if threads::shares_evenly(strips, threads) || len * strip < MIN_TILES * ITEM {
            Strategy::Strips
        } else {
            Strategy::Tiles
        };
        Self { strategy, len, width, strip, strips }
    }

    fn scratch_bytes(&self) -> usize {
        if self.strategy == Strategy::Tiles { self.strips * 2 * self.strip * 4 } else { 0 }
    }

    /// The word at which a strip starts, and its width.
    fn locate(&self, strip: usize) -> (usize, usize) {
        let per_line = self.width.div_ceil(self.strip);
        let column = strip % per_line * self.strip;
        (strip / per_line * self.len * self.width + column, self.strip.min(self.width - column))
    }
}

/// Without `src`, the scan is in place.
fn scan(arch: Arch, op: &Scan, shape: Shape, src: Option<&[u8]>, out: &mut [u8], scratch: &mut [u8]) {
    let folder = Folder::new(arch, op.dtype, op.combine, op.init);
    let rows = (shape.strategy == Strategy::ShortLines).then_some(shape.len);
    let ladder = folder.ladder(shape.width, rows, op.reverse);
    let direction = Direction { exclusive: op.exclusive, reverse: op.reverse };
    let job = Job { folder, ladder, direction, shape, src, out: Disjoint::new(out) };
    match shape.strategy {
        Strategy::ShortLines => job.short_lines(),
        Strategy::Strips => job.strips(),
        Strategy::Tiles => job.tiles(cast_slice_mut(&mut scratch[..shape.scratch_bytes()])),
    }
}

struct Job<'a> {
    folder: Folder,
    ladder: Option<Ladder>,
    direction: Direction,
    shape: Shape,
    src: Option<&'a [u8]>,
    out: Disjoint<'a, u8>,
}

/// Contiguous lines, or rows of one line. A piece of work cuts its own part of the arrays into these, so no
/// two threads have runs that overlap.
struct Run {
    words: Range<usize>,
    rows: usize,
    width: usize,
    /// Bytes from here to what is worth prefetching.
    ahead: isize,
}

impl Job<'_> {
    fn short_lines(&self) {
        let Shape { len: rows, width, strips: lines, .. } = self.shape;
        let lanes = lanes::words(self.folder.arch);
        // Lines that divide a vector leave no lanes idle as they are.
        if width == 1 && rows <= TINY && lines >= 4 * lanes && !lanes.is_multiple_of(rows) {
            return self.tiny_lines();
        }
        let (block, end) = (BLOCK / (rows * width) * rows * width, lines * rows * width);
        let item = ITEM / BLOCK * block;
        let ahead = Ahead::distance(width, rows * width * self.folder.storage.size());
        threads::for_each_at_home((0..end).step_by(item), |first| {
            Workspace::with(|space| {
                fold::start(&mut space.carry[..2 * width], self.folder.seed);
                for at in (first..end.min(first + item)).step_by(block) {
                    self.scan_run(&Run { words: at..end.min(at + block), rows, width, ahead }, space);
                }
            });
        });
    }

    /// Half of each buffer stages a block, and the other half holds its transpose.
    fn tiny_lines(&self) {
        const HALF: usize = BLOCK / 2;
        let (Shape { len: rows, strips: lines, .. }, &Folder { arch, storage, seed, .. }) =
            (self.shape, &self.folder);
        let abreast = lines.min(HALF / rows / MAX_WORDS * MAX_WORDS);
        let (block, end) = (abreast * rows, lines * rows);
        let (item, ahead) = (ITEM / HALF * block, (block * storage.size()) as isize);
        threads::for_each_at_home((0..end).step_by(item), |first| {
            Workspace::with(|Workspace { input, carry, totals, output }| {
                fold::start(&mut carry[..2 * abreast], seed);
                let ((input, turned), (output, scanned)) =
                    (input.split_at_mut(HALF), output.split_at_mut(HALF));
                for at in (first..end.min(first + item)).step_by(block) {
                    let run = Run { words: at..end.min(at + block), rows, width: 1, ahead };
                    let block = self.read(&run, input).side_by_side(arch, turned);
                    let (count, scanned) = (block.width, &mut scanned[..run.words.len()]);
                    self.folder.scan(block, self.direction, &carry[..count], scanned, &mut totals[..count]);
                    // SAFETY: the run is this thread's, and has been read.
                    let out = unsafe { self.out.slice(self.bytes(&run)) };
                    storage.write(arch, out, output, |out| {
                        fold::transpose_words(arch, scanned, out, [count, rows])
                    });
                }
            });
        });
    }

    fn strips(&self) {
        let Shape { len, strip, strips, .. } = self.shape;
        let per_item = ITEM.div_ceil(len * strip);
        threads::for_each((0..strips).step_by(per_item), |first| {
            Workspace::with(|space| {
                for strip in first..strips.min(first + per_item) {
                    fold::start(&mut space.carry[..2 * self.shape.locate(strip).1], self.folder.seed);
                    self.scan_rows(strip, 0..len, space);
                }
            });
        });
    }

    fn tiles(&self, carries: &mut [u32]) {
        let Shape { len, strip, strips, .. } = self.shape;
        let relays = carries.chunks_mut(2 * strip).enumerate().map(|(strip, carry)| {
            let carry = &mut carry[..2 * self.shape.locate(strip).1];
            fold::start(carry, self.folder.seed);
            Relay::new(carry)
        });
        let relays: Vec<_> = relays.collect();
        let tile_rows = ITEM / strip;
        // Items are claimed in order, so the tile that a thread waits for has been started.
        threads::for_each(0..strips * len.div_ceil(tile_rows), |index| {
            let (tile, strip) = (index / strips, index % strips);
            let (rows, width) =
                (tile * tile_rows..len.min((tile + 1) * tile_rows), self.shape.locate(strip).1);
            let leg = relays[strip].leg(tile);
            Workspace::with(|space| {
                fold::start(&mut space.carry[..2 * width], self.folder.identity);
                for run in self.runs(strip, rows.clone()) {
                    self.fold_run(&run, space);
                }
                let (mine, totals) = (&mut space.carry[..2 * width], &mut space.totals[..width]);
                totals.copy_from_slice(&mine[..width]);
                leg.run(|carry| {
                    mine.copy_from_slice(carry);
                    self.folder.advance(carry, totals);
                });
                self.scan_rows(strip, rows, space);
            });
        });
    }

    /// Cuts rows of a strip into runs. Both the rows' numbers and the runs follow the scan's direction.
    fn runs(&self, strip: usize, rows: Range<usize>) -> impl Iterator<Item = Run> {
        let (Shape { len, width: pitch, .. }, reverse) = (self.shape, self.direction.reverse);
        let (origin, width) = self.shape.locate(strip);
        let (step, end) = (if width == pitch { BLOCK / width } else { 1 }, rows.end);
        let size = self.folder.storage.size();
        let down = Ahead::distance(width, step * pitch * size) * if reverse { -1 } else { 1 };
        // From the last row of a strip to the first of the next.
        let across = ((width * size) as isize).wrapping_sub(down.wrapping_mul(len as isize - 1));
        rows.step_by(step).map(move |first| {
            let rows = step.min(end - first);
            let at = origin + pitch * if reverse { len - first - rows } else { first };
            let ahead = if width < pitch && first + 1 == len { across } else { down };
            Run { words: at..at + rows * width, rows, width, ahead }
        })
    }

    /// Scans rows of a strip, going on from the carry.
    fn scan_rows(&self, strip: usize, rows: Range<usize>, space: &mut Workspace) {
        for (i, run) in self.runs(strip, rows).enumerate() {
            if i > 0 {
                self.folder.advance(&mut space.carry[..2 * run.width], &space.totals[..run.width]);
            }
            self.scan_run(&run, space);
        }
    }

    fn bytes(&self, run: &Run) -> Range<usize> {
        let size = self.folder.storage.size();
        run.words.start * size..run.words.end * size
    }

    /// A run's input, which is copied to `stage` if it needs converting or is to be overwritten.
    fn read<'a>(&'a self, run: &Run, stage: &'a mut [u32]) -> Block<'a> {
        let Folder { arch, storage, .. } = self.folder;
        // SAFETY: the run is this thread's, and the borrow ends with this function.
        let out = &*unsafe { self.out.slice(self.bytes(run)) };
        let src = self.src.map(|src| &src[self.bytes(run)]);
        let words = match src {
            Some(src) => storage.read(arch, src, stage),
            None => storage.widen(arch, out, stage),
        };

        let ahead = Ahead::new(src.unwrap_or(out), out, run.ahead);
        Block {
            words,
            rows: run.rows,
            width: run.width,
            pitch: run.width,
            ladder: self.ladder.as_ref(),
            ahead,
        }
    }

    fn fold_run(&self, run: &Run, space: &mut Workspace) {
        let totals = &mut space.totals[..run.width];
        self.folder.fold(self.read(run, &mut space.input), self.folder.identity, totals);
        self.folder.advance(&mut space.carry[..2 * run.width], totals);
    }

    fn scan_run(&self, run: &Run, space: &mut Workspace) {
        let block = self.read(run, &mut space.input);
        let (base, totals) = (&space.carry[..run.width], &mut space.totals[..run.width]);
        // SAFETY: the run is this thread's, and `block` does not borrow from the output.
        let out = unsafe { self.out.slice(self.bytes(run)) };
        self.folder.storage.write(self.folder.arch, out, &mut space.output, |out| {
            self.folder.scan(block, self.direction, base, out, totals);
        });
    }
}
