//! What reductions, scans and sequence bounds share: folding and scanning a block that fits the cache.
//!
//! Everything here counts 32-bit *words*. A 64-bit element is two columns of them, and narrower elements are
//! widened a block at a time, so only the [`kernels`] depend on the element type. A *line* is some rows, and
//! is folded or scanned down each column.
//!
//! Each block starts from the identity, and its totals then go into a *carry*. For floating-point sums the carry
//! also keeps its rounding error, so that the error of a sum does not grow with its length.

mod kernels;
mod ladder;
mod operator;

mod storage;

use std::cell::RefCell;

use wootz_backend::{Combine, DType};

use self::kernels::{Call, GROUPED_LINE, Scan};
pub(crate) use self::ladder::Ladder;
pub(crate) use self::storage::Storage;
use crate::kernel::{MatMut, MatRef};
use crate::primitives::transpose::transpose;
use crate::simd::{Arch, MAX_LANES, streams_unaided};

/// The most words in a block that is staged. Two such blocks fit the first-level cache.
pub(crate) const BLOCK: usize = 4096;
/// The most columns that a carry has. Wider rows are cut into strips. A guess: a page of each row.
pub(crate) const STRIP: usize = 1024;

/// One 64-bit element, or the word of a narrower one twice.
pub(crate) type Pair = u64;

fn pair(size: usize, bits: u64) -> Pair {
    if size == 8 { bits } else { (bits & 0xffff_ffff) * 0x1_0000_0001 }
}

/// Words in an element.
pub(crate) fn element_words(dtype: DType) -> usize {
    dtype.size().div_ceil(4)
}

/// The width of equal strips, each a multiple of `granule`, that cover `width` columns.
pub(crate) fn strip_width(width: usize, granule: usize) -> usize {
    let strips = width.div_ceil(STRIP / granule * granule);
    width.div_ceil(strips).next_multiple_of(granule).min(width)
}

/// One or more lines, back to back.
#[derive(Clone, Copy)]
pub(crate) struct Block<'a> {
    pub(crate) words: &'a [u32],
    /// Rows in each line.
    pub(crate) rows: usize,
    pub(crate) width: usize,
    /// Words from one row to the next. Only a fold with no ladder allows more than `width`.
    pub(crate) pitch: usize,
    /// From [`Folder::ladder`].
    pub(crate) ladder: Option<&'a Ladder>,
    pub(crate) ahead: Ahead,
}

impl Block<'_> {
    /// Lines of single words, transposed into `spare` as the columns of one line.
    pub(crate) fn side_by_side(self, arch: Arch, spare: &mut [u32]) -> Block<'_> {
        let (rows, width) = (self.rows, self.words.len() / self.rows);
        let words = &mut spare[..self.words.len()];
        transpose_words(arch, self.words, words, [rows, width]);
        Block { words, rows, width, pitch: width, ladder: None, ahead: self.ahead }
    }
}

/// Fills `to`, of `shape`, with the transpose of `from`.
pub(crate) fn transpose_words(arch: Arch, from: &[u32], to: &mut [u32], shape: [usize; 2]) {
    let from = MatRef { data: bytemuck::cast_slice(from), stride: shape[0] };
    transpose::<f32>(arch, from, MatMut::new(bytemuck::cast_slice_mut(to), shape, shape[1]));
}

/// Where the input and the output go on. The kernels prefetch from there, at the offsets that they are working at.
#[derive(Clone, Copy)]
pub(crate) struct Ahead {
    pub(crate) input: usize,
    pub(crate) output: usize,
}

impl Ahead {
    /// `bytes` on from the starts of the stored arrays.
    pub(crate) fn new(input: &[u8], output: &[u8], bytes: isize) -> Self {
        let [input, output] = [input, output].map(|array| array.as_ptr().addr().wrapping_add_signed(bytes));
        Self { input, output }
    }

    /// For a block that is in the cache, and is followed by nothing.
    pub(crate) fn none(words: &[u32]) -> Self {
        Self::new(bytemuck::cast_slice(words), bytemuck::cast_slice(words), 0)
    }

    /// How far to look ahead of rows of `width` words, when the next block is `next_block` bytes on. Wide rows are
    /// taken a column at a time, so only the next block is far enough.
    pub(crate) fn distance(width: usize, next_block: usize) -> isize {
        /// With this, one Zen 5 core scans as fast as it copies.
        const NEAR: usize = 2048;
        (if width <= MAX_LANES { NEAR } else { next_block.max(NEAR) }) as isize
    }
}

/// Which elements of its line each result of a scan covers.
#[derive(Clone, Copy)]
pub(crate) struct Direction {
    pub(crate) exclusive: bool,
    pub(crate) reverse: bool,
}

/// The entry to one operator's kernels.
type Kernels = fn(&Folder, Call<'_>);

/// The kernels for one element type and way of combining.
#[derive(Clone, Copy)]
pub(crate) struct Folder {
    pub(crate) arch: Arch,
    pub(crate) storage: Storage,
    pub(crate) identity: Pair,
    size: usize,

    kernel: Kernels,
}

impl Folder {
    pub(crate) fn new(arch: Arch, dtype: DType, combine: Combine) -> Self {
        use self::kernels::run;
        use self::operator::*;

        let (storage, size, wide) = (Storage::of(dtype), dtype.size(), dtype.size() == 8);
        let float = |x: f64| if wide { x.to_bits() } else { (x as f32).to_bits().into() };
        let ones = u64::MAX >> (64 - 8 * dtype.size());
        let signed = matches!(dtype, DType::I8 | DType::I16 | DType::I32 | DType::I64);
        let least = if signed { ones ^ ones >> 1 } else { 0 };
        let (identity, kernels): (u64, [Kernels; 2]) = match (combine, dtype.is_float()) {
            (Combine::Sum, false) => (0, [run::<Sum32>, run::<Sum64>]),
            (Combine::Product, false) => (1, [run::<Product32>, run::<Product64>]),
            (Combine::Max, false) => (least, [run::<Extreme32>, run::<Extreme64>]),
            (Combine::Min, false) => (least ^ ones, [run::<Extreme32>, run::<Extreme64>]),
            (Combine::Sum, true) => (0, [run::<SumF32>, run::<SumF64>]),

            (Combine::Max, true) => (float(f64::NEG_INFINITY), [run::<MaxF32>, run::<MaxF64>]),
            (Combine::Min, true) => (float(f64::INFINITY), [run::<MinF32>, run::<MinF64>]),
            _ => unreachable!("floating-point products are not folded in blocks"),
        };
        Self { arch, storage, identity: pair(size, identity), size, kernel: kernels[usize::from(wide)] }
    }

    /// What a fold starts from: the operation's `init`, which is its only scalar, or else the identity.
    pub(crate) fn seed(&self, has_init: bool, scalars: &[u64]) -> Pair {
        match self.storage {
            _ if !has_init => self.identity,
            Storage::Half(half) => pair(self.size, half.widen_one(scalars[0] as u16).to_bits().into()),
            _ => pair(self.size, scalars[0] & u64::MAX >> (64 - 8 * self.size)),
        }
    }

    /// The shuffles for blocks of whole lines of `rows`, if their rows are narrow enough to need any.
    /// Without `rows`, they suit one line of any length. A fold takes either direction.
    pub(crate) fn ladder(&self, width: usize, rows: Option<usize>, reverse: bool) -> Option<Ladder> {
        Ladder::new(self.arch.lanes::<u32>(), width, rows.map_or(usize::MAX, |rows| rows * width), reverse)
    }

    /// Whether a fold of lines of this shape is best left to the hardware's fetching. Lines that are folded in groups
    /// are read in too little order for that.
    pub(crate) fn needs_no_prefetch(&self, rows: usize, width: usize) -> bool {
        width <= MAX_LANES
            && rows * width > GROUPED_LINE
            && self.storage == Storage::Word
            && streams_unaided()
    }

    /// Folds each line, and `seed`, into a row of `out`.
    #[inline(always)]
    pub(crate) fn fold(&self, block: Block<'_>, seed: Pair, out: &mut [u32]) {
        (self.kernel)(self, Call::Fold { block: &block, seed, out });
    }

    /// Scans each line into `out`, combining every result with its column of the row `base`.
    /// Unless the ladder is for whole lines, the row `totals` gets the last line's, without `base`.
    /// One line with no ladder `resumes` from the `totals` that are there, if asked.
    pub(crate) fn scan(
        &self,
        block: Block<'_>,
        direction: Direction,
        resumes: bool,
        base: &[u32],
        out: &mut [u32],
        totals: &mut [u32],
    ) {
        (self.kernel)(self, Call::Scan { block, scan: Scan { direction, resumes, base, out, totals } });
    }

    /// Combines a row into a carry, which is a row of running totals and then a row of their errors.
    pub(crate) fn advance(&self, carry: &mut [u32], totals: &[u32]) {
        (self.kernel)(self, Call::Advance { carry, totals });
    }
}

/// Sets every total in a carry to `seed`, with no error.
pub(crate) fn start(carry: &mut [u32], seed: Pair) {
    let (totals, errors) = carry.split_at_mut(carry.len() / 2);
    let (pairs, odd) = totals.as_chunks_mut();
    pairs.fill(bytemuck::cast::<_, [u32; 2]>(seed));
    odd.fill(seed as u32);
    errors.fill(0);
}

/// A thread's buffers.
#[repr(C, align(64))]
pub(crate) struct Workspace {
    pub(crate) input: [u32; BLOCK],
    pub(crate) carry: [u32; 2 * STRIP],
    pub(crate) totals: [u32; STRIP],
    pub(crate) output: [u32; BLOCK],
}

impl Workspace {
    /// Lends this thread's buffers, with arbitrary contents. Clearing new ones would take longer than a small task.
    pub(crate) fn with<R>(work: impl FnOnce(&mut Self) -> R) -> R {
        thread_local! {
            static MINE: RefCell<Box<Workspace>> =
                RefCell::new(Box::new(Workspace { input: [0; _], carry: [0; _], totals: [0; _], output: [0; _] }));
        }
        MINE.with_borrow_mut(|mine| work(mine))
    }
}
