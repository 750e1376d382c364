//! Sorts and sorting permutations.
//!
//! Elements become signed integer [keys](key), so every type and both directions share two sorts, of 32 and of 64
//! bits. Each is a [quicksort](quick) in place, with vectorised partitions and a sorting network for short parts.
//! - Long lines of 8- and 16-bit elements are counted instead.
//! - A [permutation] sorts 64-bit entries that hold a key and an index.
//! - Many lines are shared out whole. A few long ones are sorted by [all the threads together](crew).
//! - Lines that are not contiguous are transposed first, and the result is transposed back.

mod crew;
mod key;

mod permutation;
mod quick;
#[cfg(test)]
mod tests;
mod values;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod vectorised;

use bytemuck::{cast_slice, cast_slice_mut};
use wootz_backend::task::{CopyAxis, Lines, Sort};

use self::crew::{Crew, ITEM};
use self::key::{Bits, Codec};
use self::permutation::Numbering;
use crate::copy::copy;
use crate::{Buffers, simd, threads};

/// Elements in the short lines that a thread claims at a time: more if there are plenty, so that many threads
/// do not queue to claim them. A guess.
const BATCH: [usize; 2] = [4 << 10, 32 << 10];
/// The shortest line that the threads sort together. A guess.
const MIN_TOGETHER: usize = 4 * ITEM;
/// The fewest elements, for each bin, that make a histogram worth clearing and reading. A guess.
const MIN_PER_BIN: usize = 4;
/// Parts of the scratch start on cache lines of their own.
const ALIGN: usize = 64;

pub(crate) fn scratch_bytes(op: &Sort) -> usize {
    Plan::new(op, threads::count()).scratch_bytes()
}

pub(crate) fn run(op: &Sort, buffers: Buffers<'_>) {
    let src = buffers.inputs[0].expect("a sort is not in place");
    Plan::new(op, threads::count()).run(simd::best(), src, buffers.out, buffers.scratch);
}

/// Possible elements of `size` bytes, if they are few enough to count.
const fn bins(size: usize) -> usize {
    if size <= 2 { 1 << (8 * size) } else { usize::MAX }
}

struct Plan<'a> {
    op: &'a Sort,
    /// Bytes in an element of the output.
    out_size: usize,
    counts: bool,
    /// Threads that work on one batch, batches that are worked on at once, and the lines in each.
    crew: usize,
    crews: usize,
    batch_lines: usize,
    /// Scratch for each crew.
    work_bytes: usize,
}

impl<'a> Plan<'a> {
    fn new(op: &'a Sort, threads: usize) -> Self {
        let (size, len, lines) = (op.dtype.size(), op.lines.len, op.lines.outer * op.lines.inner);
        let out_size = op.indices.map_or(size, |indices| indices.dtype.size());
        let histograms = if op.indices.is_none() { len / MIN_PER_BIN / bins(size) } else { 0 };
        let counts = histograms > 0;
        // Counting goes a line at a time, with a thread for each histogram.
        let parts = histograms.min(len / ITEM).min(threads);
        let together =
            len >= MIN_TOGETHER && !threads::shares_evenly(lines, threads) && (!counts || parts > lines);
        let apart = (lines * len / (32 * threads)).clamp(BATCH[0], BATCH[1]);
        let (crew, batch) = if together { (threads, threads * MIN_TOGETHER) } else { (1, apart) };
        let batch_lines = (batch / len).clamp(1, lines);
        let work_bytes = match op.indices {
            None if counts => bins(size) * size_of::<usize>() * if together { parts } else { 1 },
            None if size < 4 => 4 * batch_lines * len,
            Some(_) if out_size < 8 => 8 * batch_lines * len,
            _ => 0,
        };
        let crews = (threads / crew).min(lines.div_ceil(batch_lines));
        Self {
            op,
            out_size,
            counts,
            crew,
            crews,
            batch_lines,
            work_bytes: work_bytes.next_multiple_of(ALIGN),
        }
    }

    /// Scratch for the transposed result, and for the transposed input if the output cannot hold it meanwhile.
    fn transposed_bytes(&self) -> [usize; 2] {
        let (size, count) =
            (self.op.dtype.size(), if self.op.lines.inner == 1 { 0 } else { self.op.lines.count() });
        [self.out_size, if size > self.out_size { size } else { 0 }]
            .map(|size| (size * count).next_multiple_of(ALIGN))
    }

    fn scratch_bytes(&self) -> usize {
        self.transposed_bytes().iter().sum::<usize>() + self.crews * self.work_bytes
    }

    fn run(&self, arch: simd::Arch, src: &[u8], out: &mut [u8], scratch: &mut [u8]) {
        let crew = Crew { arch, threads: self.crew };
        let Lines { outer, len, inner } = self.op.lines;
        if inner == 1 {
            return self.contiguous(crew, src, out, scratch);
        }
        let [result_bytes, input_bytes] = self.transposed_bytes();
        let (result, scratch) = scratch.split_at_mut(result_bytes);
        let (input, scratch) = scratch.split_at_mut(input_bytes);
        let result = &mut result[..out.len()];
        let input = if input_bytes == 0 { &mut out[..src.len()] } else { &mut input[..src.len()] };
        transpose(self.op.dtype.size(), [outer, len, inner], src, input);
        self.contiguous(crew, input, result, scratch);
        transpose(self.out_size, [outer, inner, len], result, out);
    }

    fn contiguous(&self, crew: Crew, src: &[u8], out: &mut [u8], mut scratch: &mut [u8]) {
        let (size, batch) = (self.op.dtype.size(), self.batch_lines * self.op.lines.len);
        let sort = match size {
            1 => Self::batch::<i8>,
            2 => Self::batch::<i16>,
            4 => Self::batch::<i32>,
            _ => Self::batch::<i64>,
        };
        let works = (0..self.crews)
            .map(move |_| scratch.split_off_mut(..self.work_bytes).expect("each crew has scratch"));
        let batches = src.chunks(batch * size).zip(out.chunks_mut(batch * self.out_size)).enumerate();
        threads::for_each_with(works, batches, |work, (index, (src, out))| {
            sort(self, crew, index * self.batch_lines, src, out, work);
        });
    }

    fn batch<T: Bits>(&self, crew: Crew, first_line: usize, src: &[u8], out: &mut [u8], work: &mut [u8]) {
        let Sort { dtype, lines: Lines { len, inner, .. }, descending, indices } = *self.op;
        let (codec, src) = (Codec::<T>::new(dtype, descending), cast_slice(src));
        if let Some(indices) = indices {
            let numbering = Numbering { size: self.out_size, flat: indices.flat, stride: inner, first_line };
            return permutation::permutation(crew, codec, len, numbering, src, out, work);
        }
        let out = cast_slice_mut(out);
        if const { size_of::<T>() <= 2 } && self.counts {
            values::count(crew, codec, len, src, out, cast_slice_mut(work));
        } else {
            values::compare(crew, codec, len, src, out, work);
        }
        if dtype.is_float() {
            values::restore_nans(crew, codec, len, src, out);
        }
    }
}

/// Swaps the last two axes of a packed array.
fn transpose(size: usize, [outer, rows, columns]: [usize; 3], src: &[u8], dst: &mut [u8]) {
    let axes = [
        CopyAxis { extent: outer, dst: rows * columns, src: rows * columns },
        CopyAxis { extent: columns, dst: rows, src: 1 },
        CopyAxis { extent: rows, dst: 1, src: columns },
    ];
    copy(size, &axes, src, dst);
}
