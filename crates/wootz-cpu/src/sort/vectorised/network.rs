//! Sorts up to sixteen vectors of keys in registers, with a bitonic network.
//!
//! While it runs, key `i` of `R` vectors is in vector `i % R`, lane `i / R`. Most steps compare keys whose numbers
//! are close, and so need no shuffle at all; one transposition at the end pays for that.

use bytemuck::cast_slice_mut;

use crate::lanes::{FILL, MAX_WORDS, Table, Vectors};
use crate::sort::key::Key;

/// The most vectors that [`sort`] takes.
pub(super) const MAX_VECTORS: usize = 16;

#[inline(always)]
pub(super) fn sort<V: Vectors, K: Key>(v: V, keys: &mut [K]) {
    let words: &mut [u32] = cast_slice_mut(keys);
    match words.len().div_ceil(V::WORDS) {
        0..=1 => sort_in::<V, K, 1>(v, words),
        2 => sort_in::<V, K, 2>(v, words),
        3..=4 => sort_in::<V, K, 4>(v, words),
        5..=8 => sort_in::<V, K, 8>(v, words),
        _ => sort_in::<V, K, MAX_VECTORS>(v, words),
    }
}

/// Repeats `$body` for each `$i` below `$count`, which is at most 16. A loop that the compiler chose not to
/// unroll would force the vectors out of their registers.
macro_rules! unrolled {
    ($i:ident < $count:expr, $body:block) => {
        unrolled!(@each $i, $count, $body, 0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15)
    };
    (@each $i:ident, $count:expr, $body:block, $($value:literal)*) => {
        $(if const { $value < $count } {
            let $i: usize = $value;
            $body
        })*
    };
}

pub(super) use unrolled;

/// The keys fill more than half of the `R` vectors.
#[inline(always)]
fn sort_in<V: Vectors, K: Key, const R: usize>(v: V, words: &mut [u32]) {
    let (len, greatest) = (words.len(), K::MAX.splat(v));
    let mut vectors = [greatest; R];
    unrolled!(r < R, {
        let from = &words[len.min(r * V::WORDS)..];
        vectors[r % R] = if r < R / 2 { v.load(from) } else { v.load_part(from, greatest) };
    });
    sort_vectors::<V, K, R>(v, &mut vectors);
    unrolled!(r < R, {
        let to = &mut words[len.min(r * V::WORDS)..];
        if r < R / 2 { v.store(to, vectors[r % R]) } else { v.store_part(to, vectors[r % R]) }
    });
}

#[inline(always)]
pub(super) fn sort_vectors<V: Vectors, K: Key, const R: usize>(v: V, vectors: &mut [V::u32s; R]) {
    // Each merge of sorted runs compares mirrored keys, and then keys at halving distances.
    macro_rules! merges {
        ($([$mirror:literal $($distance:literal)*])*) => {$(
            if const { $mirror < R * V::WORDS / K::WORDS } {
                compare::<V, K, R, $mirror>(v, vectors);
                $(compare::<V, K, R, $distance>(v, vectors);)*
            }
        )*};
    }
    merges!([1] [3 1] [7 2 1] [15 4 2 1] [31 8 4 2 1] [63 16 8 4 2 1] [127 32 16 8 4 2 1] [255 64 32 16 8 4 2 1]);
    // A perfect shuffle for each bit of a vector's number transposes them.
    unrolled!(_bit < R.ilog2(), { shuffle::<V, K, R>(v, vectors) });
}

/// Orders every pair of keys whose numbers differ in just the bits of `MASK`.
#[inline(always)]
fn compare<V: Vectors, K: Key, const R: usize, const MASK: usize>(v: V, vectors: &mut [V::u32s; R]) {
    let partner = v.load(&const { partners(MASK / R * K::WORDS) });
    let upper = v.load(&const { uppers(MASK / R * K::WORDS) });
    if const { MASK.is_multiple_of(R) } {
        for vector in vectors {
            let (min, max) = K::min_max(v, *vector, v.permute(*vector, partner));
            *vector = v.pick(max, upper, min);
        }
        return;
    }
    let top_bit = const { (MASK % R + 1).next_power_of_two() / 2 };
    for pair in 0..R / 2 {
        let first = pair + pair / top_bit * top_bit;
        let second = first ^ (MASK % R);
        if const { MASK < R } {
            (vectors[first], vectors[second]) = K::min_max(v, vectors[first], vectors[second]);
        } else {
            let (min, max) = K::min_max(v, vectors[first], v.permute(vectors[second], partner));
            vectors[first] = v.pick(max, upper, min);
            vectors[second] = v.permute(v.pick(min, upper, max), partner);
        }
    }
}

/// Takes the keys of the first and second halves of the vectors in turn.
#[inline(always)]
fn shuffle<V: Vectors, K: Key, const R: usize>(v: V, vectors: &mut [V::u32s; R]) {
    let before = *vectors;
    for r in 0..R / 2 {
        vectors[2 * r] = interleave::<V, K, 0>(v, before[r], before[r + R / 2]);
        vectors[2 * r + 1] = interleave::<V, K, 1>(v, before[r], before[r + R / 2]);
    }
}

/// The keys of one half of `a` and of `b`, in turn.
#[inline(always)]
fn interleave<V: Vectors, K: Key, const HALF: usize>(v: V, a: V::u32s, b: V::u32s) -> V::u32s {
    let evens = v.permute(a, v.load(&const { doubles(K::WORDS, HALF * V::WORDS / 2, false) }));
    v.pick(b, v.load(&const { doubles(K::WORDS, HALF * V::WORDS / 2, true) }), evens)
}

macro_rules! table {
    (|$lane:ident| $from:expr) => {{
        let (mut table, mut $lane) = ([0; MAX_WORDS], 0);
        while $lane < MAX_WORDS {
            table[$lane] = $from;
            $lane += 1;
        }
        table
    }};
}

const fn partners(mask: usize) -> Table {
    table!(|lane| (lane ^ mask) as u32)
}

/// Keeps the lanes that come after their partners.
const fn uppers(mask: usize) -> Table {
    table!(|lane| if lane > lane ^ mask { lane as u32 } else { FILL })
}

/// Each key from word `first` on, twice; or with `odd`, only in the second of its places.
const fn doubles(words: usize, first: usize, odd: bool) -> Table {
    table!(|lane| match odd && lane & words == 0 {
        true => FILL,
        false => (first + lane / (2 * words) * words + lane % words) as u32,
    })
}
