//! Running folds. Each strategy reads and writes memory once.
//!
//! - **Short lines** are scanned many to a call, and several to a vector if they fit. The shortest are transposed first.
//! - **Long lines** are cut into strips of columns, and a thread takes a strip from end to end with a carry.
//! - With **too few strips** for many threads, each is cut into tiles that fit the second-level cache. A thread folds
//!   its tile, swaps the totals for the carry from the tile before, and scans the tile while it is still cached.
//!   The carry passes through the tiles in order, so timing cannot change the result.

mod relay;
#[cfg(test)]
mod tests;

use std::ops::Range;

use bytemuck::cast_slice_mut;
use wootz_backend::Combine;
use wootz_backend::task::Scan;

use self::relay::Relay;
use super::float_product;
use crate::kernel::{BadData, Buffers, Disjoint, Kernel};
use crate::primitives::fold::{self, Ahead, BLOCK, Block, Direction, Folder, Ladder, Pair, STRIP, Workspace};
use crate::simd::{Arch, MAX_LANES};
use crate::threads::{Threads, chunks, streaming};

/// Words in a tile. A guess: well within any second-level cache.
const TILE: usize = 32 << 10;
/// The longest lines of single words that are transposed. On Zen 3 that halves the time at 10, and saves a quarter at 50.
const TINY: usize = 48;
/// With fewer tiles than this in a strip, sharing it is not worth the second reading. A guess.
const MIN_TILES: usize = 4;
/// The fewest words to which a strip is narrowed, to give each thread one. A guess.
const NARROWEST: usize = 128;
/// Rows of a strip that are scanned, one at a time, before their totals go into the carry.
const SINGLE_ROWS: usize = 16;

pub(crate) fn plan(arch: Arch, threads: Threads, op: &Scan) -> Box<dyn Kernel> {
    if op.combine == Combine::Product && op.dtype.is_float() {
        return float_product::scan(arch, threads, op);
    }
    let (folder, shape) = (Folder::new(arch, op.dtype, op.combine), Shape::new(op, threads));
    let ladder =
        folder.ladder(shape.width, (shape.strategy == Strategy::ShortLines).then_some(shape.len), op.reverse);
    let direction = Direction { exclusive: op.exclusive, reverse: op.reverse };
    Box::new(ScanKernel { threads, folder, has_init: op.has_init, ladder, direction, shape })
}

struct ScanKernel {
    threads: Threads,
    folder: Folder,
    has_init: bool,
    ladder: Option<Ladder>,
    direction: Direction,
    shape: Shape,
}

impl Kernel for ScanKernel {
    fn scratch_bytes(&self) -> usize {
        let Shape { strategy, strip, strips, .. } = self.shape;
        if strategy == Strategy::Tiles { strips * 2 * strip * 4 } else { 0 }
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        let ([out], seed) = (buffers.outputs.slices(), self.folder.seed(self.has_init, buffers.scalars));
        let scanner = Scanner { kernel: self, seed, src: buffers.inputs[0].apart(), out: Disjoint::new(out) };
        match self.shape.strategy {
            Strategy::ShortLines => scanner.short_lines(),
            Strategy::Strips => scanner.strips(),
            Strategy::Tiles => scanner.tiles(cast_slice_mut(&mut buffers.scratch[..self.scratch_bytes()])),
        }
        Ok(())
    }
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
    fn new(op: &Scan, threads: Threads) -> Self {
        let (len, width) = (op.lines.len, op.lines.inner * fold::element_words(op.dtype));
        let (mut strip, strips) =
            (fold::strip_width(width, MAX_LANES), |strip| op.lines.outer * width.div_ceil(strip));
        // Tiles change the order of floating-point sums, and which zero or NaN is the greatest.
        let deciding = if op.dtype.is_float() { threads.nominal() } else { threads };
        let strategy = if len * width <= BLOCK && width <= STRIP {
            Strategy::ShortLines
        } else if len * strip < MIN_TILES * TILE || deciding.is_balanced(strips(strip), usize::MAX) {
            Strategy::Strips
        } else if strip < width && strips(NARROWEST) >= deciding.useful(usize::MAX) {
            // Part of a row is scanned a row at a time, so narrower strips give the same bits.
            while strip >= 2 * NARROWEST && !threads.is_balanced(strips(strip), usize::MAX) {
                strip = (strip / 2).next_multiple_of(MAX_LANES);
            }
            Strategy::Strips
        } else {
            Strategy::Tiles
        };
        Self { strategy, len, width, strip, strips: strips(strip) }
    }

    /// The word at which a strip starts, and its width.
    fn locate(&self, strip: usize) -> (usize, usize) {
        let per_line = self.width.div_ceil(self.strip);
        let column = strip % per_line * self.strip;
        (strip / per_line * self.len * self.width + column, self.strip.min(self.width - column))
    }
}

/// One launch, or one thread's part in it.
struct Scanner<'a> {
    kernel: &'a ScanKernel,
    seed: Pair,
    /// `None` if the scan is in place.
    src: Option<&'a [u8]>,
    out: Disjoint<'a, u8>,
}

/// Contiguous lines, or rows of one line.
struct Run {
    words: Range<usize>,
    rows: usize,
    width: usize,
    /// Bytes from here to what is worth prefetching.
    ahead: isize,
}

impl Scanner<'_> {
    /// Lends `work` a scanner and buffers, for runs that no other thread has.
    fn on_own_runs(&self, work: impl FnOnce(&mut Scanner<'_>, &mut Workspace)) {
        // SAFETY: each piece of work cuts its runs from its own lines, strips or tile.
        let mut own = Scanner { out: unsafe { self.out.share() }, ..*self };
        Workspace::with(|space| work(&mut own, space));
    }

    /// Shares out `0..len` in multiples of `unit`.
    fn share_out(
        &self,
        len: usize,
        unit: usize,
        work: &(dyn Fn(&mut Scanner<'_>, &mut Workspace, Range<usize>) + Sync),
    ) {
        let threads = self.kernel.threads;
        let cut = threads.cut(len, streaming(2 * self.out.len()), unit);
        threads
            .for_each(0..cut.count(), |part| self.on_own_runs(|own, space| work(own, space, cut.part(part))));
    }

    fn short_lines(&self) {
        let &ScanKernel { shape: Shape { len: rows, width, strips: lines, .. }, folder, .. } = self.kernel;
        let lanes = folder.arch.lanes::<u32>();
        // Lines that divide a vector leave no lanes idle as they are.
        if width == 1 && rows <= TINY && lines >= 4 * lanes && !lanes.is_multiple_of(rows) {
            return self.tiny_lines();
        }
        let block = BLOCK / (rows * width) * rows * width;
        let ahead = Ahead::distance(width, rows * width * folder.storage.size());
        self.share_out(lines * rows * width, block, &|own, space, words| {
            fold::start(&mut space.carry[..2 * width], self.seed);
            chunks(words, block)
                .for_each(|words| own.scan_run(&Run { words, rows, width, ahead }, false, space));
        });
    }

    /// Half of each buffer stages a block, and the other half holds its transpose.
    fn tiny_lines(&self) {
        const HALF: usize = BLOCK / 2;
        let &ScanKernel { shape: Shape { len: rows, strips: lines, .. }, folder, direction, .. } =
            self.kernel;
        let (Folder { arch, storage, .. }, abreast) =
            (folder, lines.min(HALF / rows / MAX_LANES * MAX_LANES));
        let (block, ahead) = (abreast * rows, (abreast * rows * storage.size()) as isize);
        self.share_out(lines * rows, block, &|own, Workspace { input, carry, totals, output }, words| {
            fold::start(&mut carry[..2 * abreast], self.seed);
            let ((input, transposed), (output, scanned)) =
                (input.split_at_mut(HALF), output.split_at_mut(HALF));
            for words in chunks(words, block) {
                let scanned = &mut scanned[..words.len()];
                let (block, out) = own.read(&Run { words, rows, width: 1, ahead }, input);
                let block = block.side_by_side(arch, transposed);
                folder.scan(
                    block,
                    direction,
                    false,
                    &carry[..block.width],
                    scanned,
                    &mut totals[..block.width],
                );
                storage.write(arch, out, output, |out| {
                    fold::transpose_words(arch, scanned, out, [block.width, rows])
                });
            }
        });
    }

    fn strips(&self) {
        let shape = self.kernel.shape;
        self.share_out(shape.strips, 1, &|own, space, strips| {
            for strip in strips {
                fold::start(&mut space.carry[..2 * shape.locate(strip).1], self.seed);
                own.scan_rows(strip, 0..shape.len, space);
            }
        });
    }

    fn tiles(&self, carries: &mut [u32]) {
        let &ScanKernel { shape: shape @ Shape { len, strip, strips, .. }, folder, threads, .. } =
            self.kernel;
        let relays = carries.chunks_mut(2 * strip).enumerate().map(|(strip, carry)| {
            let carry = &mut carry[..2 * shape.locate(strip).1];
            fold::start(carry, self.seed);
            Relay::new(carry)
        });
        let (relays, tile_rows): (Vec<_>, _) = (relays.collect(), TILE / strip);
        // The tile that a thread waits for has been started.
        threads.for_each_in_order(0..strips * len.div_ceil(tile_rows), |index| {
            let (tile, strip) = (index / strips, index % strips);
            let (rows, width) = (tile * tile_rows..len.min((tile + 1) * tile_rows), shape.locate(strip).1);
            let leg = relays[strip].leg(tile);
            self.on_own_runs(|own, space| {
                let (mine, totals) = (&mut space.carry[..2 * width], &mut space.totals[..width]);
                fold::start(mine, folder.identity);
                for run in self.kernel.runs(strip, rows.clone()) {
                    folder.fold(own.read(&run, &mut space.input).0, folder.identity, totals);
                    folder.advance(mine, totals);
                }
                totals.copy_from_slice(&mine[..width]);
                leg.run(|carry| {
                    mine.copy_from_slice(carry);
                    folder.advance(carry, totals);
                });
                own.scan_rows(strip, rows, space);
            });
        });
    }

    /// Scans rows of a strip, going on from the carry.
    fn scan_rows(&mut self, strip: usize, rows: Range<usize>, space: &mut Workspace) {
        for (i, run) in self.kernel.runs(strip, rows).enumerate() {
            let resumes = run.width < self.kernel.shape.width && i % SINGLE_ROWS > 0;
            if i > 0 && !resumes {
                self.kernel.folder.advance(&mut space.carry[..2 * run.width], &space.totals[..run.width]);
            }
            self.scan_run(&run, resumes, space);
        }
    }

    /// A run's input, which is copied to `stage` if it needs converting or is to be overwritten, and its output.
    fn read<'a>(&'a mut self, run: &Run, stage: &'a mut [u32]) -> (Block<'a>, &'a mut [u8]) {
        let ScanKernel { folder: Folder { arch, storage, .. }, ref ladder, .. } = *self.kernel;
        let bytes = run.words.start * storage.size()..run.words.end * storage.size();
        let (src, out) = (self.src.map(|src| &src[bytes.clone()]), self.out.slice(bytes));
        let words = match src {
            Some(src) => storage.read(arch, src, stage),
            None => storage.widen(arch, out, stage),
        };
        let (ladder, ahead) = (ladder.as_ref(), Ahead::new(src.unwrap_or(out), out, run.ahead));
        (Block { words, rows: run.rows, width: run.width, pitch: run.width, ladder, ahead }, out)
    }

    fn scan_run(&mut self, run: &Run, resumes: bool, space: &mut Workspace) {
        let ScanKernel { folder, direction, .. } = self.kernel;
        let (block, out) = self.read(run, &mut space.input);
        let (base, totals) = (&space.carry[..run.width], &mut space.totals[..run.width]);
        folder.storage.write(folder.arch, out, &mut space.output, |out| {
            folder.scan(block, *direction, resumes, base, out, totals)
        });
    }
}

impl ScanKernel {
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
}
