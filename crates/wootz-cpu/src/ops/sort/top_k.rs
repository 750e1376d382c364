//! The first `k` elements of each line, by selection.
//!
//! A heap holds the best `k` so far. Vectors compare the rest of the line with the worst of those, which in
//! unordered data only about `k ln(len / k)` elements beat. When lines are few, each is cut into segments whose
//! winners are then merged.

use std::collections::BinaryHeap;

use bytemuck::{cast_slice, cast_slice_mut};
use wootz_backend::task::{Lines, TopK};

use super::key::{Bits, Codec};
use super::transpose;
use crate::kernel::{BadData, Buffers, Disjoint, Kernel};
use crate::primitives::copy::Copier;
use crate::simd::{Arch, vectorize};
use crate::threads::{Cut, Schedule, Threads, carve, coordinates, room};

/// The elements that are compared with the heap's worst at once.
const GROUP: usize = 32;
/// Roughly the cycles for an element that enters the heap.
const ENTRY_CYCLES: usize = 100;

/// A key and its position in the line. Their order is that of a stable sort.
type Entry = [i64; 2];

pub(crate) fn plan(arch: Arch, threads: Threads, op: &TopK) -> Box<dyn Kernel> {
    let (Lines { outer, len, inner }, k) = (op.lines, op.k);
    let lines = outer * inner;
    let cycles = |len: usize| len / 3 + ENTRY_CYCLES * k * (1 + (len / k).max(1).ilog2() as usize);
    // Every segment fills a heap of its own, so it must be long beside that.
    let parts = threads.useful(lines * cycles(len)).div_ceil(lines).min(len / (ENTRY_CYCLES * k));
    let segments = Cut::into_parts(len, parts, GROUP);
    let tasks = lines * segments.count();
    let schedule = threads.schedule(tasks, tasks * cycles(segments.size), 0);
    let gather = (inner > 1).then(|| transpose(threads, op.dtype.size(), [outer, len, inner]));
    Box::new(TopKKernel { arch, op: *op, segments, schedule, gather })
}

struct TopKKernel {
    arch: Arch,
    op: TopK,
    segments: Cut,
    schedule: Schedule,
    /// The copy that makes the lines contiguous, if they are not.
    gather: Option<Copier>,
}

impl TopKKernel {
    /// The bytes of the segments' winners, and of the contiguous lines.
    fn buffers(&self) -> [usize; 2] {
        let (TopK { dtype, lines, k, .. }, segments) = (self.op, self.segments.count());
        let winners = if segments > 1 { lines.outer * lines.inner * segments * k } else { 0 };
        [winners * size_of::<Entry>(), if self.gather.is_some() { lines.count() * dtype.size() } else { 0 }]
    }

    /// Writes a line's results.
    fn store(
        &self,
        src: &[u8],
        line: usize,
        best: &[Entry],
        values: &mut Disjoint<'_, u8>,
        indices: &mut Disjoint<'_, i64>,
    ) {
        let (TopK { lines: Lines { len, inner, .. }, k, .. }, size) = (self.op, self.op.dtype.size());
        let first = line / inner * k * inner + line % inner;
        for (rank, &[_, index]) in best[..k].iter().enumerate() {
            let (to, from) = (first + rank * inner, line * len + index as usize);
            values.slice(to * size..(to + 1) * size).copy_from_slice(&src[from * size..][..size]);
            indices.slice(to..to + 1)[0] = index;
        }
    }
}

impl Kernel for TopKKernel {
    fn scratch_bytes(&self) -> usize {
        room(self.buffers())
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        let (TopK { dtype, lines: Lines { outer, len, inner }, k, .. }, size) =
            (self.op, self.op.dtype.size());
        let ([values, indices], mut src) = (buffers.outputs.slices(), buffers.inputs[0].bytes());
        let [winners, contiguous] = carve(buffers.scratch, self.buffers());
        if let Some(gather) = &self.gather {
            gather.copy(src, contiguous);
            src = contiguous;
        }
        let select = match dtype.size() {
            1 => select::<i8>,
            2 => select::<i16>,
            4 => select::<i32>,
            _ => select::<i64>,
        };
        let (mut values, mut indices) = (Disjoint::new(values), Disjoint::new(indices).cast());
        let (winners, counts) = (cast_slice_mut::<_, Entry>(winners), [outer * inner, self.segments.count()]);
        let shared = Disjoint::new(winners);
        self.schedule.run::<u8>(&mut [], &|_, tasks| {
            // SAFETY: a task has its own place among the winners, or else its own line of results.
            let (mut values, mut indices, mut winners) =
                unsafe { (values.share(), indices.share(), shared.share()) };
            let mut best = Vec::with_capacity(k);
            for task in tasks {
                let [line, segment] = coordinates(task, counts);
                let part = self.segments.part(segment);
                let elements = &src[(line * len + part.start) * size..(line * len + part.end) * size];
                best = select(self, elements, part.start, best);
                if counts[1] == 1 {
                    self.store(src, line, &best, &mut values, &mut indices);
                } else {
                    best.resize(k, [i64::MAX; 2]);
                    winners.slice(task * k..(task + 1) * k).copy_from_slice(&best);
                }
            }
        });
        for (line, winners) in winners.chunks_mut(counts[1] * k).enumerate() {
            winners.select_nth_unstable(k).0.sort_unstable();
            self.store(src, line, winners, &mut values, &mut indices);
        }
        Ok(())
    }
}

/// The best `k` of some elements, in order, given the position of the first. It reuses the memory of `entries`.
fn select<T: Bits>(
    kernel: &TopKKernel,
    elements: &[u8],
    first: usize,
    mut entries: Vec<Entry>,
) -> Vec<Entry> {
    let (codec, elements) =
        (Codec::<T>::new(kernel.op.dtype, kernel.op.descending), cast_slice::<_, T>(elements));
    let entry = |at: usize| [elements[at].rank(codec).into(), (first + at) as i64];
    let mut at = kernel.op.k.min(elements.len());
    entries.clear();
    entries.extend((0..at).map(entry));
    let mut heap = BinaryHeap::from(entries);
    let worst = |heap: &BinaryHeap<Entry>| heap.peek().map_or(T::MIN, |&[key, _]| T::wrap(key));
    while at < elements.len() {
        let (rest, bound) = (&elements[at..], worst(&heap));
        let (skipped, mut hits) = vectorize!(kernel.arch, move |_| next_below(rest, codec, bound));
        while hits != 0 {
            let entry = entry(at + skipped + hits.trailing_zeros() as usize);
            if let Some(mut worst) = heap.peek_mut().filter(|worst| entry[0] < worst[0]) {
                *worst = entry;
            }
            hits &= hits - 1;
        }
        at += skipped + GROUP;
    }
    let mut entries = heap.into_vec();
    entries.sort_unstable();
    entries
}

/// Where the first group with a key below `bound` starts, or else the last short one, and a bit for each such key.
#[inline(always)]
fn next_below<T: Bits>(elements: &[T], codec: Codec<T>, bound: T) -> (usize, u32) {
    let (groups, mut skipped) = (elements.as_chunks::<GROUP>().0, 0);
    while let Some(group) = groups.get(skipped) {
        let mut least = T::MAX;
        for element in group {
            least = least.min(element.rank(codec));
        }
        if least < bound {
            break;
        }
        skipped += 1;
    }
    let mut hits = 0;
    for (bit, element) in elements[skipped * GROUP..].iter().take(GROUP).enumerate() {
        hits |= u32::from(element.rank(codec) < bound) << bit;
    }
    (skipped * GROUP, hits)
}
