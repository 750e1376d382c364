//! Finds the stable sorting permutation of contiguous lines.
//!
//! Each element becomes one 64-bit *entry*: its key above its index. Entries are all different, so any sort of
//! them is stable. Where both do not fit, the entry has the leading bits of the key's distance from the least key,
//! and each run of entries that tie in those is then sorted again in the same way.

use std::sync::atomic::{AtomicI64, Ordering};

use bytemuck::cast_slice_mut;

use super::key::{Bits, Codec};
use super::parallel::{CHUNK, Sorter};
use crate::simd::vectorize;

/// Lines shorter than this are numbered without vector instructions, which take longer to set up. A guess.
const SHORT: usize = 32;

/// How the results are numbered: element `i` of line `l` gets `i * stride`, plus the line's offset if `flat`.
#[derive(Clone, Copy)]
pub(super) struct Numbering {
    /// Bytes in an index.
    pub(super) size: usize,
    /// Whether an index counts through the whole array, whose lines have a stride of `stride`.
    pub(super) flat: bool,
    pub(super) stride: usize,
    /// The number of the first line here.
    pub(super) first_line: usize,
}

/// Narrow indices need `work` to hold the entries.
pub(super) fn permutation<T: Bits>(
    sorter: Sorter,
    codec: Codec<T>,
    len: usize,
    numbering: Numbering,
    src: &[T],
    out: &mut [u8],
    work: &mut [u8],
) {
    let entries = Entries { src, codec, index_bits: src.len().next_power_of_two().ilog2().max(1) };
    let lines = Numbered { numbering, len, mask: entries.index(-1) as i64 };
    if numbering.size == 8 {
        entries.sort(sorter, cast_slice_mut(out), len);
        lines.in_place(sorter, cast_slice_mut(out));
    } else {
        let work = cast_slice_mut(&mut work[..8 * src.len()]);
        entries.sort(sorter, work, len);
        lines.narrow(sorter, work, cast_slice_mut(out));
    }
}

/// Entries whose indices count through all of `src`.
#[derive(Clone, Copy)]
struct Entries<'a, T> {
    src: &'a [T],
    codec: Codec<T>,
    index_bits: u32,
}

/// Which bits of a key an entry holds.
#[derive(Clone, Copy)]
struct Window {
    least: i64,
    /// Low bits of the distance from `least` that are left out.
    dropped: u32,
}

impl<T: Bits> Entries<'_, T> {
    #[inline(always)]
    fn index(self, entry: i64) -> usize {
        (entry & !(-1 << self.index_bits)) as usize
    }

    #[inline(always)]
    fn key(self, element: T) -> i64 {
        element.rank(self.codec).into()
    }

    #[inline(always)]
    fn entry(self, window: Window, key: i64, index: usize) -> i64 {
        let leading = key.wrapping_sub(window.least) as u64 >> window.dropped;
        (leading << self.index_bits | index as u64) as i64 ^ i64::MIN
    }

    fn window(self, (least, greatest): (i64, i64)) -> Window {
        Window { least, dropped: self.index_bits.saturating_sub(greatest.abs_diff(least).leading_zeros()) }
    }

    fn ties(self, a: i64, b: i64) -> bool {
        (a ^ b) >> self.index_bits == 0
    }

    fn sort(self, sorter: Sorter, entries: &mut [i64], len: usize) {
        let mut window = self.window((T::MIN.into(), T::MAX.into()));
        if window.dropped > 0 {
            window = self.window(key_range(sorter, self.src, move |element| self.key(element)));
        }
        sorter.threads.for_each(
            self.src.chunks(CHUNK).zip(entries.chunks_mut(CHUNK)).enumerate(),
            |(item, (src, entries))| {
                vectorize!(sorter.arch, move |_| {
                    for (i, (entry, &element)) in entries.iter_mut().zip(src).enumerate() {
                        *entry = self.entry(window, self.key(element), item * CHUNK + i);
                    }
                });
            },
        );
        sorter.sort_lines(entries, len);
        if window.dropped > 0 {
            entries.chunks_mut(len).for_each(|line| self.break_ties(sorter, line));
        }
    }

    /// Finishes sorting entries that are in order by the bits that they hold.
    fn break_ties(self, sorter: Sorter, mut entries: &mut [i64]) {
        if sorter.threads.count == 1 {
            for run in entries.chunk_by_mut(|&a, &b| self.ties(a, b)).filter(|run| run.len() > 1) {
                self.sort_again(sorter, run);
            }
            return;
        }
        // A long run takes all the threads; the rest is cut between runs, and shared out.
        let mut pieces = Vec::new();
        while let Some(&last) = entries[..entries.len().min(CHUNK)].last() {
            let start = entries.partition_point(|&entry| entry < last && !self.ties(entry, last));
            let end = entries.partition_point(|&entry| entry < last || self.ties(entry, last));
            let (mut piece, rest) = entries.split_at_mut(end);
            if end - start > 4 * CHUNK {
                self.sort_again(sorter, piece.split_off_mut(start..).expect("a run starts before it ends"));
            }
            pieces.push(piece);
            entries = rest;
        }
        sorter.threads.for_each(pieces.into_iter(), |piece| self.break_ties(sorter.alone(), piece));
    }

    /// Sorts entries that tie, and so are in the order of their indices.
    fn sort_again(self, sorter: Sorter, run: &mut [i64]) {
        let key = move |entry: i64| self.key(self.src[self.index(entry)]);
        let (least, greatest) = key_range(sorter, run, key);
        if least < greatest {
            let window = self.window((least, greatest));
            sorter.update(run, move |entry| self.entry(window, key(entry), self.index(entry)));
            sorter.sort_lines(run, run.len());
            if window.dropped > 0 {
                self.break_ties(sorter, run);
            }
        }
    }
}

/// The least and the greatest key.
fn key_range<S: Copy + Sync>(
    sorter: Sorter,
    items: &[S],
    key: impl Fn(S) -> i64 + Copy + Sync,
) -> (i64, i64) {
    let range = |items: &[S]| {
        vectorize!(sorter.arch, move |_| {
            let (mut least, mut greatest) = (i64::MAX, i64::MIN);
            for &item in items {
                (least, greatest) = (least.min(key(item)), greatest.max(key(item)));
            }
            (least, greatest)
        })
    };
    if sorter.threads.count == 1 {
        return range(items);
    }
    let (least, greatest) = (AtomicI64::new(i64::MAX), AtomicI64::new(i64::MIN));
    sorter.threads.for_each(items.chunks(CHUNK), |items| {
        let range = range(items);
        least.fetch_min(range.0, Ordering::Relaxed);
        greatest.fetch_max(range.1, Ordering::Relaxed);
    });
    (least.into_inner(), greatest.into_inner())
}

/// Turns sorted entries into indices.
#[derive(Clone, Copy)]
struct Numbered {
    numbering: Numbering,
    len: usize,
    mask: i64,
}

impl Numbered {
    /// The map from entry to index for one line.
    fn of_line(self, line: usize) -> impl Fn(i64) -> i64 + Copy + Sync {
        let Numbering { flat, stride, first_line, .. } = self.numbering;
        let number = first_line + line;
        let (stride, offset) =
            if flat { (stride, number / stride * self.len * stride + number % stride) } else { (1, 0) };
        let start = (line * self.len) as i64;
        move |entry| ((entry & self.mask) - start) * stride as i64 + offset as i64
    }

    fn in_place(self, sorter: Sorter, entries: &mut [i64]) {
        for (line, entries) in entries.chunks_mut(self.len).enumerate() {
            let index = self.of_line(line);
            if self.len < SHORT {
                entries.iter_mut().for_each(|entry| *entry = index(*entry));
            } else {
                sorter.update(entries, index);
            }
        }
    }

    fn narrow(self, sorter: Sorter, entries: &[i64], out: &mut [i32]) {
        for (line, (entries, out)) in entries.chunks(self.len).zip(out.chunks_mut(self.len)).enumerate() {
            let index = self.of_line(line);
            if self.len < SHORT {
                out.iter_mut().zip(entries).for_each(|(slot, &entry)| *slot = index(entry) as i32);
            } else {
                sorter.map(entries, out, move |entry| index(entry) as i32);
            }
        }
    }
}
