//! The loops that fold a block.

use super::{GROUPED_LINE, Loops, lead, prefetch_from};
use crate::primitives::fold::ladder::{BUTTERFLIES, Butterfly};
use crate::primitives::fold::operator::{Operator, Words};
use crate::primitives::fold::{Ahead, Block, Ladder};
use crate::simd::{Shuffle, Simd, Span, sweep};
use crate::threads::chunks;

/// Words in a cache line.
const LINE_WORDS: usize = 16;
/// The vectors of a line that are folded before they join its total, which bounds the rounding error of a sum.
const CHAIN: usize = 64;

impl<V: Simd<u32>, O: Operator> Loops<V, O> {
    #[inline(always)]
    pub(super) fn fold(self, block: Block<'_>, seed: Words<V>, out: &mut [u32]) {
        let Some(ladder) = block.ladder else { return self.fold_across(block, seed, out) };
        let (block, out) = self.fold_in_groups(block, seed, out);
        self.fold_along(block, ladder, seed, out)
    }

    /// Folds the runs of `len` words that start `pitch` apart and lie wholly in `words`.
    /// The result's lanes from `len` on are arbitrary.
    #[inline(always)]
    fn fold_runs(self, words: &[u32], len: usize, pitch: usize, lead: usize) -> Words<V> {
        let (mut total, mut at) = (self.identity, 0);
        // These loads are whole, since on Zen 4 masked ones draw a twentieth less from memory.
        let four = 3 * pitch + V::LANES;
        if four <= words.len() {
            // Independent totals hide the operator's latency.
            let mut totals = [self.identity; 4];
            while let Some(group) = words.get(at..at + four) {
                for (i, total) in totals.iter_mut().enumerate() {
                    prefetch_from(&group[i * pitch..], lead);
                    *total = self.apply(*total, self.v.load(group, V::at(i * pitch)));
                }
                at += 4 * pitch;
            }
            total = self.apply(self.apply(totals[0], totals[1]), self.apply(totals[2], totals[3]));
        }
        while let Some(run) = words.get(at..at + len) {
            prefetch_from(run, lead);
            total = self.apply(total, self.v.load_or(run, self.identity));
            at += pitch;
        }
        total
    }

    /// Folds four streams of `len` words that start `apart`, in whole runs of `span`. A whole vector is read for each run.
    #[inline(always)]
    fn fold_streams(
        self,
        words: &[u32],
        [len, apart]: [usize; 2],
        span: usize,
        lead: usize,
    ) -> [Words<V>; 4] {
        let mut totals = [self.identity; 4];
        assert!(len == 0 || 3 * apart + len - span + V::LANES <= words.len());
        for piece in chunks(0..len, CHAIN * span) {
            let (mut chains, mut at) = ([self.identity; 4], piece.start);
            while at < piece.end {
                for (i, chain) in chains.iter_mut().enumerate() {
                    // SAFETY: the assertion covers the last run, since `len` is a multiple of `span`.
                    let run = unsafe { words.get_unchecked(i * apart + at..).get_unchecked(..V::LANES) };
                    prefetch_from(run, lead);
                    *chain = self.apply(*chain, self.v.load(run, V::at(0)));
                }
                at += span;
            }
            for i in 0..4 {
                totals[i] = self.apply(totals[i], chains[i]);
            }
        }
        totals
    }

    /// Each lane has a column.
    #[inline(always)]
    fn fold_across(self, block: Block<'_>, seed: Words<V>, out: &mut [u32]) {
        let Block { words, rows, width, pitch, .. } = block;
        let (v, lead, abreast) = (self.v, lead(words, block.ahead.input), 4 * V::LANES);
        for (index, out) in out.chunks_mut(width).enumerate() {
            let line = &words[index * rows * pitch..][..(rows - 1) * pitch + width];
            for (group, out) in out.chunks_exact_mut(abreast).enumerate() {
                let mut totals = [self.identity; 4];
                for row in 0..rows {
                    let run = &line[row * pitch + group * abreast..][..abreast];
                    run.chunks(LINE_WORDS).for_each(|line| prefetch_from(line, lead));
                    for (i, total) in totals.iter_mut().enumerate() {
                        *total = self.apply(*total, v.load(run, V::at(i * V::LANES)));
                    }
                }
                for (i, &total) in totals.iter().enumerate() {
                    self.apply(seed, total).store(out, V::at(i * V::LANES));
                }
            }
            let (line, out) = (&line[width - width % abreast..], &mut out[width - width % abreast..]);
            sweep!(V, out.len(), |span| {
                let Span { at: column, len } = span;
                let total = self.fold_runs(&line[column..], len, pitch, lead);
                self.apply(seed, total).store_part(&mut out[column..][..len]);
            });
        }
    }

    /// Halves the rows that two vectors have of each line, and interleaves what is left in runs of the butterfly's distance.
    #[inline(always)]
    fn merge(self, a: Words<V>, b: Words<V>, [from_b, across]: &Butterfly) -> Words<V> {
        let change = (a ^ b) & self.v.load(from_b, V::at(0));
        self.apply(a ^ change, (b ^ change).permute(Shuffle::new(self.v, across)))
    }

    /// Folds short lines in groups whose results fill a vector, which takes one shuffle for each line rather than a
    /// ladder. Gives back the lines that are left, and their output.
    #[inline(always)]
    fn fold_in_groups<'a, 'b>(
        self,
        block: Block<'a>,
        seed: Words<V>,
        out: &'b mut [u32],
    ) -> (Block<'a>, &'b mut [u32]) {
        let (v, width, line) = (self.v, block.width, block.rows * block.width);
        if out.len() < V::LANES
            || !width.is_power_of_two()
            || !(V::LANES / 4 + 1..=GROUPED_LINE).contains(&line)
        {
            return (block, out);
        }
        let (lead, first) = (lead(block.words, block.ahead.input), (line - 1) % V::LANES + 1);
        let butterflies = &BUTTERFLIES[width.ilog2() as usize..V::LANES.ilog2() as usize];
        let (mut words, mut out, mut pairs) = (block.words, out, 0usize);
        // As in counting, a result waits at each level for the next one there. So all of them stay in registers.
        let mut waiting = [self.identity; BUTTERFLIES.len() - 1];
        'pairs: while out.len() >= V::LANES {
            let (left, right) = (&words[..line], &words[line..][..line]);
            let (mut a, mut b, mut at) = (self.load(left, 0, first), self.load(right, 0, first), first);
            prefetch_from(left, lead);
            prefetch_from(right, lead);
            while at < line {
                prefetch_from(&left[at..], lead);
                prefetch_from(&right[at..], lead);
                (a, b) = (self.apply(a, v.load(left, V::at(at))), self.apply(b, v.load(right, V::at(at))));
                at += V::LANES;
            }
            let mut total = self.merge(a, b, &butterflies[0]);
            (words, pairs) = (&words[2 * line..], pairs + 1);
            for (level, waiting) in waiting.iter_mut().enumerate() {
                let Some(butterfly) = butterflies.get(level + 1) else { break };
                if pairs >> level & 1 == 1 {
                    *waiting = total;
                    continue 'pairs;
                }
                total = self.merge(*waiting, total, butterfly);
            }
            self.apply(seed, total).store(out, V::at(0));
            out = &mut out[V::LANES..];
        }
        let ahead = Ahead { input: words.as_ptr().addr().wrapping_add(lead), ..block.ahead };
        (Block { words, ahead, ..block }, out)
    }

    /// A vector has several rows, which are folded together at the end.
    #[inline(always)]
    fn fold_along(self, block: Block<'_>, ladder: &Ladder, seed: Words<V>, out: &mut [u32]) {
        let (v, span, rungs) = (self.v, ladder.span, self.rungs(ladder));
        let (gather, lead) = (Shuffle::new(v, &ladder.totals), lead(block.words, block.ahead.input));
        if ladder.packed {
            for (index, out) in out.chunks_mut(span / block.rows).enumerate() {
                let lines = &block.words[index * span..][..out.len() * block.rows];
                prefetch_from(lines, lead);
                let scanned = self.climb(v.load_or(lines, self.identity), &rungs);
                self.apply(seed, scanned.permute(gather)).store_part(out);
            }
            return;
        }
        // A line's total is that of its quarters in turn, and then of its rest. A core draws more from memory at four
        // places far apart than at one (1.4 times on Zen 3), so it reads four lines side by side, or else the quarters.
        let (Block { words, width, .. }, len) = (block, block.rows * block.width);
        let (lines, quarter) = (out.len() / width, (len + span).saturating_sub(V::LANES) / (4 * span) * span);
        let apart = lines / 4;
        for first in (0..apart).chain(4 * apart..lines) {
            let (start, mut totals) = (first * len, [self.identity; 4]);
            if first < apart {
                for at in [0, quarter, 2 * quarter, 3 * quarter] {
                    let quarters =
                        self.fold_streams(&words[start + at..], [quarter, apart * len], span, lead);
                    for i in 0..4 {
                        totals[i] = self.apply(totals[i], quarters[i]);
                    }
                }
            } else {
                for total in self.fold_streams(&words[start..], [quarter, quarter], span, lead) {
                    totals[0] = self.apply(totals[0], total);
                }
            }
            for (i, &(mut total)) in totals[..if first < apart { 4 } else { 1 }].iter().enumerate() {
                let line = first + i * apart;
                for run in words[line * len..][4 * quarter..len].chunks(span) {
                    prefetch_from(run, lead);
                    total = self.apply(total, v.load_or(run, self.identity));
                }
                let total = self.apply(seed, self.climb(total, &rungs).permute(gather));
                total.store_part(&mut out[line * width..][..width]);
            }
        }
    }
}
