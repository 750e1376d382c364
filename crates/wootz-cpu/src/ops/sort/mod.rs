//! Sorts and sorting permutations.
//!
//! Elements become signed integer [keys](key), so every type and both directions share two sorts, of 32 and of 64
//! bits. Each is a [quicksort](quick) in place, with vectorised partitions and a sorting network for short parts.
//! - Long lines of 8- and 16-bit elements are counted instead.
//! - A [permutation] sorts 64-bit entries that hold a key and an index.
//! - Many lines are shared out whole. A few long ones are sorted by [all the threads together](parallel).
//! - Lines that are not contiguous are transposed first, and the result is transposed back.
//!
//! [`top_k`] selects by the same keys.

mod key;
mod parallel;
mod permutation;
mod quick;
#[cfg(test)]
mod tests;
pub(crate) mod top_k;
mod values;

mod vectorised;

use bytemuck::{cast_slice, cast_slice_mut};
use wootz_backend::task::{CopyAxis, Lines, Sort};

use self::key::{Bits, Codec};
use self::parallel::{CHUNK, Sorter};
use self::permutation::Numbering;
use crate::kernel::{BadData, Buffers, Disjoint, Kernel};
use crate::primitives::copy::Copier;
use crate::simd::Arch;
use crate::threads::{Schedule, Threads};

/// Elements in the short lines that are sorted as one batch. A guess.
const BATCH: usize = 4 << 10;
/// Roughly the cycles that an element takes.
const CYCLES: usize = 10;
/// The shortest line that the threads sort together. A guess.
const MIN_TOGETHER: usize = 4 * CHUNK;
/// The fewest elements, for each bin, that make a histogram worth clearing and reading. A guess.
const MIN_PER_BIN: usize = 4;
/// Parts of the scratch start on cache lines of their own.
const ALIGN: usize = 64;

pub(crate) fn plan(arch: Arch, threads: Threads, op: &Sort) -> Box<dyn Kernel> {
    Box::new(SortKernel::new(arch, threads, op))
}

/// Possible elements of `size` bytes, if they are few enough to count.
const fn bins(size: usize) -> usize {
    if size <= 2 { 1 << (8 * size) } else { usize::MAX }
}

struct SortKernel {
    op: Sort,
    /// Bytes in an element of the output.
    out_size: usize,
    counts: bool,
    /// What sorts one batch of lines, and how the batches are shared out.
    sorter: Sorter,
    batch_lines: usize,
    schedule: Schedule,
    /// Bytes of scratch for each batch.
    work_bytes: usize,
    /// For lines that are not contiguous, the copies there and back.
    transposes: Option<[Copier; 2]>,
}

impl SortKernel {
    fn new(arch: Arch, threads: Threads, op: &Sort) -> Self {
        let (size, len, lines) = (op.dtype.size(), op.lines.len, op.lines.outer * op.lines.inner);
        let out_size = op.indices.map_or(size, |indices| indices.dtype.size());
        let histograms = if op.indices.is_none() { len / MIN_PER_BIN / bins(size) } else { 0 };
        let counts = histograms > 0;
        // Counting goes a line at a time, with a thread for each histogram.
        let parts = histograms.min(len / CHUNK).min(threads.count);
        let cycles = CYCLES * lines * len;
        let together =
            len >= MIN_TOGETHER && !threads.is_balanced(lines, cycles) && (!counts || parts > lines);
        let (within, across, batch) = match together {
            true => (threads, threads.alone(), threads.count * MIN_TOGETHER),
            false => (threads.alone(), threads, BATCH),
        };
        let batch_lines = (batch / len).clamp(1, lines);
        let work_bytes = match op.indices {
            None if counts => bins(size) * size_of::<usize>() * if together { parts } else { 1 },
            None if size < 4 => 4 * batch_lines * len,
            Some(_) if out_size < 8 => 8 * batch_lines * len,
            _ => 0,
        };
        let schedule =
            across.schedule(lines.div_ceil(batch_lines), cycles, work_bytes.next_multiple_of(ALIGN));
        let Lines { outer, inner, .. } = op.lines;
        let transposes = (inner > 1).then(|| {
            [transpose(threads, size, [outer, len, inner]), transpose(threads, out_size, [outer, inner, len])]
        });
        let sorter = Sorter { arch, threads: within };
        Self { op: *op, out_size, counts, sorter, batch_lines, schedule, work_bytes, transposes }
    }

    /// Scratch for the transposed result, and for the transposed input if the output cannot hold it meanwhile.
    fn transposed_bytes(&self) -> [usize; 2] {
        let (size, count) =
            (self.op.dtype.size(), if self.op.lines.inner == 1 { 0 } else { self.op.lines.count() });
        [self.out_size, if size > self.out_size { size } else { 0 }]
            .map(|size| (size * count).next_multiple_of(ALIGN))
    }

    fn contiguous(&self, src: &[u8], out: &mut [u8], scratch: &mut [u8]) {
        let (size, batch) = (self.op.dtype.size(), self.batch_lines * self.op.lines.len);
        let sort = match size {
            1 => Self::batch::<i8>,
            2 => Self::batch::<i16>,
            4 => Self::batch::<i32>,
            _ => Self::batch::<i64>,
        };
        let out = Disjoint::new(out);
        self.schedule.run(scratch, &|work, batches| {
            // SAFETY: a batch of lines belongs to one task.
            let mut out = unsafe { out.share() };
            for index in batches {
                let (start, end) = (index * batch, self.op.lines.count().min((index + 1) * batch));
                let out = out.slice(start * self.out_size..end * self.out_size);
                sort(
                    self,
                    index * self.batch_lines,
                    &src[start * size..end * size],
                    out,
                    &mut work[..self.work_bytes],
                );
            }
        });
    }

    fn batch<T: Bits>(&self, first_line: usize, src: &[u8], out: &mut [u8], work: &mut [u8]) {
        let Sort { dtype, lines: Lines { len, inner, .. }, descending, indices } = self.op;
        let sorter = self.sorter;
        let (codec, src) = (Codec::<T>::new(dtype, descending), cast_slice(src));
        if let Some(indices) = indices {
            let numbering = Numbering { size: self.out_size, flat: indices.flat, stride: inner, first_line };
            return permutation::permutation(sorter, codec, len, numbering, src, out, work);
        }
        let out = cast_slice_mut(out);
        if const { size_of::<T>() <= 2 } && self.counts {
            values::count(sorter, codec, len, src, out, cast_slice_mut(work));
        } else {
            values::compare(sorter, codec, len, src, out, work);
        }
        if dtype.is_float() {
            values::restore_nans(sorter, codec, len, src, out);
        }
    }
}

impl Kernel for SortKernel {
    fn scratch_bytes(&self) -> usize {
        self.transposed_bytes().iter().sum::<usize>() + self.schedule.scratch()
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        let ([out], src) = (buffers.outputs.slices(), buffers.inputs[0].bytes());
        let Some([there, back]) = &self.transposes else {
            self.contiguous(src, out, buffers.scratch);
            return Ok(());
        };
        let [result_bytes, input_bytes] = self.transposed_bytes();
        let (result, scratch) = buffers.scratch.split_at_mut(result_bytes);
        let (input, scratch) = scratch.split_at_mut(input_bytes);
        let result = &mut result[..out.len()];
        let input = if input_bytes == 0 { &mut out[..src.len()] } else { &mut input[..src.len()] };
        there.copy(src, input);
        self.contiguous(input, result, scratch);
        back.copy(result, out);
        Ok(())
    }
}

/// The copy that swaps the last two axes of a packed array.
fn transpose(threads: Threads, size: usize, [outer, rows, columns]: [usize; 3]) -> Copier {
    let axes = [
        CopyAxis { extent: outer, dst: rows * columns, src: rows * columns },
        CopyAxis { extent: columns, dst: rows, src: 1 },
        CopyAxis { extent: rows, dst: 1, src: columns },
    ];
    Copier::new(threads, size, &axes)
}
