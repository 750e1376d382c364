//! The vector loops that fold and scan a block. They are compiled for each operator and instruction set.

mod folding;
mod scanning;

use std::marker::PhantomData;

use super::operator::{Operator, Words};
use super::{Block, Direction, Folder, Ladder, Pair};
use crate::simd::{Isa, MAX_LANES, Shuffle, Simd, Span, prefetch, sweep, vectorize};

/// The most words in a line that is folded in a group.
pub(super) const GROUPED_LINE: usize = 256;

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
            Call::Fold { block: &block, seed, out } => self.fold(block, splat(self.v, seed), out),
            Call::Scan { block, scan } => self.scan(block, scan),
            Call::Advance { carry, totals } => self.advance(carry, totals),
        }
    }

    #[inline(always)]
    fn apply(self, a: Words<V>, b: Words<V>) -> Words<V> {
        O::apply(a, b, self.identity)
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
