//! The vector loops that fold and scan a block. They are compiled for each operator and instruction set.

use std::marker::PhantomData;

use super::ladder::BUTTERFLIES;
use super::operator::Operator;
use super::{Ahead, Block, Direction, Folder, Ladder, Pair};
use crate::lanes::{Kernel, MAX_WORDS, Vectors, dispatch};
use crate::simd::prefetch;

/// Words in a cache line.
const LINE_WORDS: usize = 16;
/// The most words in a line that is folded in a group.
const GROUPED_LINE: usize = 256;

/// One call of a kernel; the [`Folder`] method of the same name describes it.
pub(super) enum Call<'a> {
    Fold { block: Block<'a>, seed: Pair, out: &'a mut [u32] },
    Scan { block: Block<'a>, scan: Scan<'a> },
    Advance { carry: &'a mut [u32], totals: &'a [u32] },
}

pub(super) struct Scan<'a> {
    pub(super) direction: Direction,
    pub(super) base: &'a [u32],
    pub(super) out: &'a mut [u32],
    pub(super) totals: &'a mut [u32],
}

pub(super) fn run<O: Operator>(folder: &Folder, call: Call<'_>) {
    struct Bound<'a, O>(Call<'a>, Pair, PhantomData<O>);
    impl<O: Operator> Kernel for Bound<'_, O> {
        #[inline(always)]
        fn run<V: Vectors>(self, v: V) {
            let loops = Loops::<V, O> { v, identity: v.splat_pair(self.1), operator: PhantomData };
            match self.0 {
                Call::Fold { block, seed, out } => match block.ladder {
                    Some(ladder) => {
                        let (block, out) = loops.fold_in_groups(block, v.splat_pair(seed), out);
                        loops.fold_along(block, ladder, v.splat_pair(seed), out)
                    }
                    None => loops.fold_across(block, v.splat_pair(seed), out),
                },
                Call::Scan { block, scan } => match block.ladder {
                    Some(ladder) => loops.scan_along(block, ladder, scan),
                    None => loops.scan_across(block, scan),
                },
                Call::Advance { carry, totals } => loops.advance(carry, totals),
            }
        }
    }
    dispatch(folder.arch, Bound::<O>(call, folder.identity, PhantomData));
}

/// Runs `$body` for each vector's worth of `$width` columns. Whole vectors get a copy of it with no masks.
macro_rules! by_columns {
    ($width:expr, |$column:ident, $len:ident| $body:block) => {
        let (whole, rest) = ($width / V::WORDS, $width % V::WORDS);
        for vector in 0..whole {
            let ($column, $len) = (vector * V::WORDS, V::WORDS);
            $body
        }
        if rest > 0 {
            let ($column, $len) = (whole * V::WORDS, rest);
            $body
        }
    };
}

/// Bytes from `words` to `address`.
#[inline(always)]
fn lead(words: &[u32], address: usize) -> usize {
    address.wrapping_sub(words.as_ptr().addr())
}

#[inline(always)]
fn prefetch_from(words: &[u32], lead: usize) {
    prefetch(words.as_ptr().addr().wrapping_add(lead));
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
struct Loops<V: Vectors, O> {
    v: V,
    identity: V::u32s,
    operator: PhantomData<O>,
}

type Rungs<V> = [<V as pulp::Simd>::u32s; MAX_WORDS.ilog2() as usize];

impl<V: Vectors, O: Operator> Loops<V, O> {
    #[inline(always)]
    fn apply(self, a: V::u32s, b: V::u32s) -> V::u32s {
        O::apply(self.v, a, b, self.identity)
    }

    /// `len` words from `at`, padded with the identity.
    #[inline(always)]
    fn load(self, words: &[u32], at: usize, len: usize) -> V::u32s {
        self.v.load_part(&words[at..][..len], self.identity)
    }

    #[inline(always)]
    fn rungs(self, ladder: &Ladder) -> Rungs<V> {
        let [a, b, c, d] = &ladder.rungs;
        [self.v.load(a), self.v.load(b), self.v.load(c), self.v.load(d)]
    }

    #[inline(always)]
    fn climb(self, mut x: V::u32s, rungs: &Rungs<V>) -> V::u32s {
        for &rung in &rungs[..V::WORDS.ilog2() as usize] {
            x = self.apply(self.v.pick(x, rung, self.identity), x);
        }
        x
    }

    /// Folds the runs of `len` words that start `pitch` apart and lie wholly in `words`.
    /// Also gives the offset of the next run.
    #[inline(always)]
    fn fold_runs(self, words: &[u32], len: usize, pitch: usize, lead: usize) -> (V::u32s, usize) {
        let (mut total, mut at) = (self.identity, 0);
        let four = 3 * pitch + len;
        if four <= words.len() {
            // Independent totals hide the operator's latency.
            let mut totals = [self.identity; 4];
            while let Some(group) = words.get(at..at + four) {
                for (i, total) in totals.iter_mut().enumerate() {
                    prefetch_from(&group[i * pitch..], lead);
                    *total = self.apply(*total, self.load(group, i * pitch, len));
                }
                at += 4 * pitch;
            }
            total = self.apply(self.apply(totals[0], totals[1]), self.apply(totals[2], totals[3]));
        }
        while let Some(run) = words.get(at..at + len) {
            prefetch_from(run, lead);
            total = self.apply(total, self.v.load_part(run, self.identity));
            at += pitch;
        }
        (total, at)
    }

    /// Each lane has a column.
    #[inline(always)]
    fn fold_across(self, block: Block<'_>, seed: V::u32s, out: &mut [u32]) {
        let Block { words, rows, width, pitch, .. } = block;
        let (v, lead, abreast) = (self.v, lead(words, block.ahead.input), 4 * V::WORDS);
        for (index, out) in out.chunks_mut(width).enumerate() {
            let line = &words[index * rows * pitch..][..(rows - 1) * pitch + width];
            for (group, out) in out.chunks_exact_mut(abreast).enumerate() {
                let mut totals = [self.identity; 4];
                for row in 0..rows {
                    let run = &line[row * pitch + group * abreast..][..abreast];
                    run.chunks(LINE_WORDS).for_each(|line| prefetch_from(line, lead));
                    for (total, vector) in totals.iter_mut().zip(run.chunks_exact(V::WORDS)) {
                        *total = self.apply(*total, v.load(vector));
                    }
                }
                for (total, out) in totals.into_iter().zip(out.chunks_exact_mut(V::WORDS)) {
                    v.store(out, self.apply(seed, total));
                }
            }
            let (line, out) = (&line[width - width % abreast..], &mut out[width - width % abreast..]);
            by_columns!(out.len(), |column, len| {
                let (total, _) = self.fold_runs(&line[column..], len, pitch, lead);
                self.v.store_part(&mut out[column..][..len], self.apply(seed, total));
            });
        }
    }

    /// Halves the rows that two vectors have of each line, and interleaves what is left in runs of `distance` words.
    #[inline(always)]
    fn merge(self, a: V::u32s, b: V::u32s, distance: usize) -> V::u32s {
        let (v, [from_b, across]) = (self.v, &BUTTERFLIES[distance.ilog2() as usize]);
        let change = v.and_u32s(v.xor_u32s(a, b), v.load(from_b));
        self.apply(v.xor_u32s(a, change), v.permute(v.xor_u32s(b, change), v.load(across)))
    }

    /// Folds short lines in groups whose results fill a vector, which takes one shuffle for each line rather than a
    /// ladder. Gives back the lines that are left, and their output.
    #[inline(always)]
    fn fold_in_groups<'a, 'b>(
        self,
        block: Block<'a>,
        seed: V::u32s,
        out: &'b mut [u32],
    ) -> (Block<'a>, &'b mut [u32]) {
        let (v, width, line) = (self.v, block.width, block.rows * block.width);
        if out.len() < V::WORDS
            || !width.is_power_of_two()
            || !(V::WORDS / 4 + 1..=GROUPED_LINE).contains(&line)
        {
            return (block, out);
        }
        let (lead, pairs) = (lead(block.words, block.ahead.input), V::WORDS / 2 / width);
        let (mut words, (whole, rest)) = (block.words, out.split_at_mut(out.len() / V::WORDS * V::WORDS));
        let mut totals = [self.identity; MAX_WORDS / 2];
        let first = (line - 1) % V::WORDS + 1;
        for out in whole.chunks_exact_mut(V::WORDS) {
            for total in &mut totals[..pairs] {
                let (pair, later) = words.split_at(2 * line);
                let (left, right) = pair.split_at(line);
                prefetch_from(left, lead);
                let (mut a, mut b) = (self.load(left, 0, first), self.load(right, 0, first));
                for (left, right) in
                    left[first..].chunks_exact(V::WORDS).zip(right[first..].chunks_exact(V::WORDS))
                {
                    prefetch_from(left, lead);
                    prefetch_from(right, lead);
                    (a, b) = (self.apply(a, v.load(left)), self.apply(b, v.load(right)));
                }
                (*total, words) = (self.merge(a, b, width), later);
            }
            for round in 1..=pairs.ilog2() {
                for i in 0..pairs >> round {
                    totals[i] = self.merge(totals[2 * i], totals[2 * i + 1], width << round);
                }
            }
            v.store(out, self.apply(seed, totals[0]));
        }
        let ahead = Ahead { input: words.as_ptr().addr().wrapping_add(lead), ..block.ahead };
        (Block { words, ahead, ..block }, rest)
    }

    /// A vector has several rows, which are folded together at the end.
    #[inline(always)]
    fn fold_along(self, block: Block<'_>, ladder: &Ladder, seed: V::u32s, out: &mut [u32]) {
        let (v, span, rungs) = (self.v, ladder.span, self.rungs(ladder));
        let (gather, lead) = (v.load(&ladder.totals), lead(block.words, block.ahead.input));
        if ladder.packed {
            for (lines, out) in block.words.chunks(span).zip(out.chunks_mut(span / block.rows)) {
                prefetch_from(lines, lead);
                let scanned = self.climb(v.load_part(lines, self.identity), &rungs);
                v.store_part(out, self.apply(seed, v.permute(scanned, gather)));
            }
            return;
        }
        for (line, out) in block.words.chunks(block.rows * block.width).zip(out.chunks_mut(block.width)) {
            let (mut total, rest) = self.fold_runs(line, span, span, lead);
            if rest < line.len() {
                prefetch_from(&line[rest..], lead);
                total = self.apply(total, v.load_part(&line[rest..], self.identity));
            }
            v.store_part(out, self.apply(seed, v.permute(self.climb(total, &rungs), gather)));
        }
    }

    /// Each lane has a column.
    #[inline(always)]
    fn scan_across(self, block: Block<'_>, Scan { direction, base, out, totals }: Scan<'_>) {
        let Block { words, rows, width, .. } = block;
        let (line, leads) = (rows * width, Leads::new(block));
        let (first, step) = if direction.reverse { (line - width, width.wrapping_neg()) } else { (0, width) };
        for (words, out) in words.chunks(line).zip(out.chunks_mut(line)) {
            by_columns!(width, |column, len| {
                let (base, mut at, mut total) = (self.load(base, column, len), first + column, self.identity);
                for _ in 0..rows {
                    leads.prefetch(&words[at..]);
                    let before = total;
                    total = self.apply(total, self.load(words, at, len));
                    let shown = if direction.exclusive { before } else { total };
                    self.v.store_part(&mut out[at..][..len], self.apply(base, shown));
                    at = at.wrapping_add(step);
                }
                self.v.store_part(&mut totals[column..][..len], total);
            });
        }
    }

    /// A vector has several rows. Only one operation waits for the vector before.
    #[inline(always)]
    fn scan_along(self, block: Block<'_>, ladder: &Ladder, Scan { direction, base, out, totals }: Scan<'_>) {
        let (v, span, rungs) = (self.v, ladder.span, self.rungs(ladder));
        let gather = v.load(&ladder.totals);
        let base = v.permute(v.load_part(base, self.identity), v.load(&ladder.repeat));
        let line = if ladder.packed { block.words.len() } else { block.rows * block.width };
        let (mut total, leads) = (self.identity, Leads::new(block));
        for (words, out) in block.words.chunks(line).zip(out.chunks_mut(line)) {
            total = self.identity;
            let mut left = words.len();
            while left > 0 {
                let len = span.min(left);
                let at = if direction.reverse { left - len } else { words.len() - left };
                leads.prefetch(&words[at..]);
                let scanned = self.climb(self.load(words, at, len), &rungs);
                let shown =
                    if direction.exclusive { v.pick(scanned, rungs[0], self.identity) } else { scanned };
                v.store_part(&mut out[at..][..len], self.apply(base, self.apply(total, shown)));
                if !ladder.packed {
                    total = self.apply(total, v.permute(scanned, gather));
                }
                left -= len;
            }
        }
        v.store_part(totals, total);
    }

    #[inline(always)]
    fn advance(self, carry: &mut [u32], totals: &[u32]) {
        let v = self.v;
        let (sums, errors) = carry.split_at_mut(totals.len());
        let errors = &mut errors[..totals.len()];
        by_columns!(totals.len(), |column, len| {
            let (mut sum, x) = (self.load(sums, column, len), self.load(totals, column, len));
            if O::COMPENSATED {
                let mut error = self.load(errors, column, len);
                O::accumulate(v, &mut sum, &mut error, x);
                v.store_part(&mut errors[column..][..len], error);
            } else {
                // Seeing that a maximum may keep what was loaded, the compiler would use a masked store, which is slow.
                sum = self.apply(std::hint::black_box(sum), x);
            }
            v.store_part(&mut sums[column..][..len], sum);
        });
    }
}
