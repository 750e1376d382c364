//! Sorts and sorting permutations.
//!
//! Elements become unsigned keys, and the length of a line picks the method:
//!
//! - [`network`]: a bitonic network in the registers of a warp, or of part of one.
//! - [`block`]: a radix sort in the shared memory of one block.
//! - [`sweep`]: a radix sort across blocks, which reads and writes the data once for each byte of the key.
//!
//! Both radix sorts rank keys with atomic additions in shared memory, which is much quicker than having a
//! warp vote on each bit. That is stable only if lanes that meet at a counter are served in order, which
//! CUDA does not promise. So each tile checks the order of its result as it writes it, and does its work again
//! by voting if the check fails.
//!
//! Lines that are not contiguous are transposed before and after, unless they are short or few.

mod block;
mod network;
mod sweep;
#[cfg(test)]
mod tests;

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::{CopyAxis, Sort};

use crate::copy;
use crate::headers::{WideDivisor, c_type, c_unsigned};
use crate::runtime::{Builder, Kernel, Ptr};

/// The values that one digit of a radix sort takes.
const DIGITS: usize = 256;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Lines {
    count: u64,
    len: u64,
    inner: WideDivisor,
    stride: u64,
    flat: u64,
}

/// A sort, with the facts that all methods need.
struct Sorter<'a> {
    op: &'a Sort,
    /// Between the elements of a line, as the kernels see them.
    stride: usize,
}

pub(crate) fn plan(op: &Sort, b: &mut Builder<'_>) {
    let (out, input) = (b.output(0), b.input(0));
    let direct = Sorter { op, stride: op.lines.inner };
    let within_blocks = network::fits(&direct) || block::fits(&direct, b.card());
    let few = within_blocks && op.lines.count() <= 1 << 18;
    if op.lines.inner == 1 || few || network::coalesces_columns(&direct) {
        return match within_blocks {
            true => direct.sort_within_blocks(out, input, b),
            false => sweep::plan(&direct, out, b),
        };
    }

    let sorter = Sorter { op, stride: 1 };
    let sorted = b.scratch(op.lines.count() * sorter.result_size());
    if within_blocks {
        let fits_output = sorter.key_size() <= sorter.result_size();
        let lines = if fits_output { out } else { b.scratch(op.lines.count() * sorter.key_size()) };
        sorter.gather_lines(lines, b);
        sorter.sort_within_blocks(sorted, lines, b);
    } else {
        sweep::plan(&sorter, sorted, b);
    }
    sorter.transpose(sorter.result_size(), [op.lines.inner, op.lines.len], out, sorted, b);
}

impl Sorter<'_> {
    fn len(&self) -> usize {
        self.op.lines.len
    }

    fn line_count(&self) -> usize {
        self.op.lines.outer * self.op.lines.inner
    }

    fn key_size(&self) -> usize {
        self.op.dtype.size()
    }

    fn result_size(&self) -> usize {
        self.op.indices.map_or(self.key_size(), |indices| indices.dtype.size())
    }

    fn is_indexed(&self) -> bool {
        self.op.indices.is_some()
    }

    /// The registers that hold a key with its index.
    fn item_registers(&self) -> usize {
        self.key_size().div_ceil(4) + usize::from(self.is_indexed())
    }

    fn lines(&self) -> Lines {
        Lines {
            count: self.line_count() as u64,
            len: self.len() as u64,
            inner: WideDivisor::new(self.op.lines.inner),
            stride: self.stride as u64,
            flat: self
                .op
                .indices
                .is_some_and(|indices| indices.flat && self.op.lines.count() > self.len())
                .into(),
        }
    }

    fn kernel(&self, source: &'static str, entry: &'static str, threads: usize, items: usize) -> Kernel {
        Kernel::new(source, entry)
            .define("T", c_type(self.op.dtype))
            .define("DESCENDING", self.op.descending)
            .define("INDEXED", self.is_indexed())
            .define("OUT", c_unsigned(self.result_size()))
            .define("THREADS", threads)
            .define("ITEMS", items)
            .define("SHUFFLED", cfg!(test))
    }

    /// The size of `Shared` in `radix.cuh`.
    fn radix_shared_bytes(&self, threads: usize, items: usize, index_size: usize) -> usize {
        let item = self.key_size() + if self.is_indexed() { index_size } else { 0 };
        (32 + threads / 32 * DIGITS) * 4 + threads * items * item
    }

    fn sort_within_blocks(&self, dst: Ptr, src: Ptr, b: &mut Builder<'_>) {
        if network::fits(self) { network::plan(self, dst, src, b) } else { block::plan(self, dst, src, b) }
    }

    /// Copies the input to `dst`, with each line contiguous.
    fn gather_lines(&self, dst: Ptr, b: &mut Builder<'_>) {
        self.transpose(self.key_size(), [self.len(), self.op.lines.inner], dst, b.input(0), b);
    }

    /// Transposes each of the `outer` matrices in `src`.
    fn transpose(&self, size: usize, [rows, columns]: [usize; 2], dst: Ptr, src: Ptr, b: &mut Builder<'_>) {
        let axes = [
            CopyAxis { extent: self.op.lines.outer, dst: rows * columns, src: rows * columns },
            CopyAxis { extent: columns, dst: rows, src: 1 },
            CopyAxis { extent: rows, dst: 1, src: columns },
        ];
        copy::plan_between(size, &axes, dst, src, b);
    }
}
