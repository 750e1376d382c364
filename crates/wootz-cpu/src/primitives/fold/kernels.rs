//! The vector loops that fold and scan a block. They are compiled for each operator and instruction set.

use std::marker::PhantomData;

use super::ladder::{BUTTERFLIES, Butterfly};
use super::operator::{Operator, Words};
use super::{Ahead, Block, Direction, Folder, Ladder, Pair};
use crate::simd::{Isa, MAX_LANES, Shuffle, Simd, Span, prefetch, sweep, vectorize};
use crate::threads::chunks;

/// Words in a cache line.
const LINE_WORDS: usize = 16;
/// The most words in a line that is folded in a group.
const GROUPED_LINE: usize = 256;
/// The vectors of a line that are folded before they join its total, which bounds the rounding error of a sum.
const CHAIN: usize = 256;
/// The words from which a line is read at four places at once. A core then draws more from memory: on Zen 3, 64 MiB
/// take 0.7 times as long. Places that are less than a few pages apart do no good.
const STREAMED_LINE: usize = 8 << 10;

/// One call of a kernel; the [`Folder`] method of the same name describes it.
pub(super) enum Call<'a> {
    Fold { block: &'a Block<'a>, seed: Pair, out: &'a mut [u32] },
    Scan { block: Block<'a>, scan: Scan<'a> },
    Advance { carry: &'a mut [u32], totals: &'a [u32] },
}

pub(super) struct Scan<'a> {
    pub(super) direction: Direction,
    pub(super) resumes: bool,
    pub(super) base: &'a [u32],
    pub(super) out: &'a mut [u32],
    pub(super) totals: &'a mut [u32],
}

pub(super) fn run<O: Operator>(folder: &Folder, call: Call<'_>) {
    let identity = folder.identity;
    vectorize!(folder.arch, move |v| Loops::<_, O> {
        v,
        identity: splat(v, identity),
        operator: PhantomData
    }
    .run(call));
}

#[inline(always)]
fn splat<V: Isa>(v: V, pair: Pair) -> Words<V> {
    v.splat(pair).cast()
}

/// Bytes from `words` to `address`.
#[inline(always)]
fn lead(words: &[u32], address: usize) -> usize {
    address.wrapping_sub(words.as_ptr().addr())
}

#[inline(always)]
fn prefetch_from(words: &[u32], lead: usize) {
    prefetch(words.as_ptr().wrapping_byte_add(lead));
}

/// The [`lead`] from a block to what follows its input, and its output.
#[derive(Clone, Copy)]
struct Leads([usize; 2]);

impl Leads {
    #[inline(always)]
    fn new(Block { words, ahead: Ahead { input, output }, .. }: Block<'_>) -> Self {
        Self([lead(words, input), lead(words, output)])
    }

    #[inline(always)]
    fn prefetch(self, words: &[u32]) {
        prefetch_from(words, self.0[0]);
        prefetch_from(words, self.0[1]);
    }
}

#[derive(Clone, Copy)]
struct Loops<V: Isa, O> {
    v: V,
    identity: Words<V>,
    operator: PhantomData<O>,
}

type Rungs<V> = [Shuffle<V>; MAX_LANES.ilog2() as usize];

impl<V: Simd<u32>, O: Operator> Loops<V, O> {
    #[inline(always)]
    fn run(self, call: Call<'_>) {
        match call {
            Call::Fold { block: &block, seed, out } => match block.ladder {
                Some(ladder) => {
                    let (block, out) = self.fold_in_groups(block, splat(self.v, seed), out);
                    self.fold_along(block, ladder, splat(self.v, seed), out)
                }
                None => self.fold_across(block, splat(self.v, seed), out),
            },
            Call::Scan { block, scan } => match block.ladder {
                Some(ladder) => self.scan_along(block, ladder, scan),
                None => self.scan_across(block, scan),
            },
            Call::Advance { carry, totals } => self.advance(carry, totals),
        }
    }

    #[inline(always)]
    fn apply(self, a: Words<V>, b: Words<V>) -> Words<V> {
        O::apply(a, b, self.identity)
    }

    #[inline(always)]
    fn combine(self, [a, b, c, d]: [Words<V>; 4]) -> Words<V> {
        self.apply(self.apply(a, b), self.apply(c, d))
    }

    /// `len` words from `at`, padded with the identity.
    #[inline(always)]
    fn load(self, words: &[u32], at: usize, len: usize) -> Words<V> {
        self.v.load_or(&words[at..][..len], self.identity)
    }

    #[inline(always)]
    fn rungs(self, ladder: &Ladder) -> Rungs<V> {
        let [a, b, c, d] = &ladder.rungs;
        [Shuffle::new(self.v, a), Shuffle::new(self.v, b), Shuffle::new(self.v, c), Shuffle::new(self.v, d)]
    }

    #[inline(always)]
    fn climb(self, mut x: Words<V>, rungs: &Rungs<V>) -> Words<V> {
        for &rung in &rungs[..V::LANES.ilog2() as usize] {
            x = self.apply(x.permute_or(rung, self.identity), x);
        }
        x
    }

    /// Folds the runs of `len` words that start `pitch` apart and lie wholly in `words`.
    /// Also gives the offset of the next run. The result's lanes from `len` on are arbitrary.
    #[inline(always)]
    fn fold_runs(self, words: &[u32], len: usize, pitch: usize, lead: usize) -> (Words<V>, usize) {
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
            total = self.combine(totals);
        }
        while let Some(run) = words.get(at..at + len) {
            prefetch_from(run, lead);
            total = self.apply(total, self.v.load_or(run, self.identity));
            at += pitch;
        }
        (total, at)
    }

    /// Folds most of a long line, in runs of `span` words, and gives back the rest.
    #[inline(always)]
    fn fold_quarters(self, line: &[u32], span: usize, lead: usize) -> (Words<V>, &[u32]) {
        if line.len() < STREAMED_LINE {
            return (self.identity, line);
        }
        let (mut total, quarter) = (self.identity, (line.len() - V::LANES) / (4 * span) * span);
        for chain in chunks(0..quarter, CHAIN / 4 * span) {
            let (mut totals, mut at) = ([self.identity; 4], chain.start);
            while at < chain.end {
                let runs = &line[at..][..3 * quarter + V::LANES];
                for (i, total) in totals.iter_mut().enumerate() {
                    prefetch_from(&runs[i * quarter..], lead);
                    *total = self.apply(*total, self.v.load(runs, V::at(i * quarter)));
                }
                at += span;
            }
            total = self.apply(total, self.combine(totals));
        }
        (total, &line[4 * quarter..])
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
                let (total, _) = self.fold_runs(&line[column..], len, pitch, lead);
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
        let len = block.rows * block.width;
        for (index, out) in out.chunks_mut(block.width).enumerate() {
            let (mut total, rest) = self.fold_quarters(&block.words[index * len..][..len], span, lead);
            for piece in rest.chunks(CHAIN * span) {
                let (mut runs, rest) = self.fold_runs(piece, span, span, lead);
                if rest < piece.len() {
                    prefetch_from(&piece[rest..], lead);
                    runs = self.apply(runs, v.load_or(&piece[rest..], self.identity));
                }
                total = self.apply(total, runs);
            }
            self.apply(seed, self.climb(total, &rungs).permute(gather)).store_part(out);
        }
    }

    /// Each lane has a column. A row's last vector ends with the row, and may overlap the one before. Its totals stay
    /// in a register.
    #[inline(always)]
    fn scan_across(self, block: Block<'_>, Scan { direction, resumes, base, out, totals }: Scan<'_>) {
        let (v, Block { words, rows, width, .. }) = (self.v, block);
        let (line, leads) = (rows * width, Leads::new(block));
        let (first, step) = if direction.reverse { (line - width, width.wrapping_neg()) } else { (0, width) };
        let (whole, last) = ((width - 1) / V::LANES, width.saturating_sub(V::LANES));
        let (base, totals) = (&base[..width], &mut totals[..width]);
        let last_base = v.load_or(&base[last..], self.identity);
        for (index, out) in out.chunks_mut(line).enumerate() {
            let (words, mut at) = (&words[index * line..][..out.len()], first);
            let mut last_total =
                if resumes { v.load_or(&totals[last..], self.identity) } else { self.identity };
            for totals in totals.chunks_exact_mut(V::LANES).take(if resumes { 0 } else { whole }) {
                self.identity.store(totals, V::at(0));
            }
            for _ in 0..rows {
                let (row, out) = (&words[at..][..width], &mut out[at..][..width]);
                for index in 0..whole {
                    // SAFETY: all four slices have `width` words, which is more than `whole` vectors.
                    unsafe {
                        let (column, len) = (index * V::LANES, V::LANES);
                        leads.prefetch(row.get_unchecked(column..));
                        let before = v.read(totals.as_ptr().add(column), len);
                        let total = self.apply(before, v.read(row.as_ptr().add(column), len));
                        let shown = if direction.exclusive { before } else { total };
                        total.write(totals.as_mut_ptr().add(column), len);
                        self.apply(v.read(base.as_ptr().add(column), len), shown)
                            .write(out.as_mut_ptr().add(column), len);
                    }
                }
                leads.prefetch(&row[last..]);
                let before = last_total;
                last_total = self.apply(before, v.load_or(&row[last..], self.identity));
                let shown = if direction.exclusive { before } else { last_total };
                self.apply(last_base, shown).store_part(&mut out[last..]);
                at = at.wrapping_add(step);
            }
            last_total.store_part(&mut totals[last..]);
        }
    }

    /// A vector has several rows. Only one operation waits for the vector before.
    #[inline(always)]
    fn scan_along(
        self,
        block: Block<'_>,
        ladder: &Ladder,
        Scan { direction, base, out, totals, .. }: Scan<'_>,
    ) {
        let (v, span, rungs) = (self.v, ladder.span, self.rungs(ladder));
        let gather = Shuffle::new(v, &ladder.totals);
        let base = v.load_or(base, self.identity).permute(Shuffle::new(v, &ladder.repeat));
        let line = if ladder.packed { block.words.len() } else { block.rows * block.width };
        let (mut total, leads) = (self.identity, Leads::new(block));
        for (index, out) in out.chunks_mut(line).enumerate() {
            let words = &block.words[index * line..][..out.len()];
            total = self.identity;
            let mut left = words.len();
            while left > 0 {
                let len = span.min(left);
                let at = if direction.reverse { left - len } else { words.len() - left };
                leads.prefetch(&words[at..]);
                let scanned = self.climb(self.load(words, at, len), &rungs);
                let shown =
                    if direction.exclusive { scanned.permute_or(rungs[0], self.identity) } else { scanned };
                self.apply(base, self.apply(total, shown)).store_part(&mut out[at..][..len]);
                if !ladder.packed {
                    total = self.apply(total, scanned.permute(gather));
                }
                left -= len;
            }
        }
        total.store_part(totals);
    }

    #[inline(always)]
    fn advance(self, carry: &mut [u32], totals: &[u32]) {
        let (sums, errors) = carry.split_at_mut(totals.len());
        let errors = &mut errors[..totals.len()];
        sweep!(V, totals.len(), |span| {
            let Span { at: column, len } = span;
            let (mut sum, x) = (self.load(sums, column, len), self.load(totals, column, len));
            if O::COMPENSATED {
                let error;
                [sum, error] = O::accumulate(sum, self.load(errors, column, len), x);
                error.store_part(&mut errors[column..][..len]);
            } else {
                // Seeing that a maximum may keep what was loaded, the compiler would use a masked store, which is slow.
                sum = self.apply(std::hint::black_box(sum), x);
            }
            sum.store_part(&mut sums[column..][..len]);
        });
    }
}
