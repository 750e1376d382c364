//! Sorts up to sixteen vectors of keys in registers, with a bitonic network.
//!
//! While it runs, key `i` of `R` vectors is in vector `i % R`, lane `i / R`. Most steps compare keys whose numbers
//! are close, and so need no shuffle at all; one transposition at the end pays for that.

use crate::ops::sort::key::Key;
use crate::simd::{FILL, MAX_LANES, Shuffle, Simd, Table, Vector, perfect_shuffle};

/// The most vectors that [`sort`] takes.
pub(super) const MAX_VECTORS: usize = 16;

#[inline(always)]
pub(super) fn sort<K: Key, V: Simd<K>>(v: V, keys: &mut [K]) {
    match keys.len().div_ceil(V::LANES) {
        0..=1 => sort_in::<K, V, 1>(v, keys),
        2 => sort_in::<K, V, 2>(v, keys),
        3..=4 => sort_in::<K, V, 4>(v, keys),
        5..=8 => sort_in::<K, V, 8>(v, keys),
        _ => sort_in::<K, V, MAX_VECTORS>(v, keys),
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
fn sort_in<K: Key, V: Simd<K>, const R: usize>(v: V, keys: &mut [K]) {
    let (len, greatest) = (keys.len(), v.splat(K::MAX));
    let mut vectors = [greatest; R];
    unrolled!(r < R, {
        let from = &keys[len.min(r * V::LANES)..];
        vectors[r % R] = if r < R / 2 { v.load(from, V::at(0)) } else { v.load_or(from, greatest) };
    });
    sort_vectors::<K, V, R>(v, &mut vectors);
    unrolled!(r < R, {
        let to = &mut keys[len.min(r * V::LANES)..];
        if r < R / 2 { vectors[r % R].store(to, V::at(0)) } else { vectors[r % R].store_part(to) }
    });
}

#[inline(always)]
pub(super) fn sort_vectors<K: Key, V: Simd<K>, const R: usize>(v: V, vectors: &mut [Vector<K, V>; R]) {
    // Each merge of sorted runs compares mirrored keys, and then keys at halving distances.
    macro_rules! merges {
        ($([$mirror:literal $($distance:literal)*])*) => {$(
            if const { $mirror < R * V::LANES } {
                compare::<K, V, R, $mirror>(v, vectors);
                $(compare::<K, V, R, $distance>(v, vectors);)*
            }
        )*};
    }
    merges!([1] [3 1] [7 2 1] [15 4 2 1] [31 8 4 2 1] [63 16 8 4 2 1] [127 32 16 8 4 2 1] [255 64 32 16 8 4 2 1]);
    // A perfect shuffle for each bit of a vector's number transposes them.
    unrolled!(_bit < R.ilog2(), { *vectors = perfect_shuffle(*vectors, R, 1) });
}

/// Orders every pair of keys whose numbers differ in just the bits of `MASK`.
#[inline(always)]
fn compare<K: Key, V: Simd<K>, const R: usize, const MASK: usize>(v: V, vectors: &mut [Vector<K, V>; R]) {
    let partner = Shuffle::new(v, &const { partners(MASK / R * K::WORDS) });
    let upper = Shuffle::new(v, &const { uppers(MASK / R * K::WORDS) });
    if const { MASK.is_multiple_of(R) } {
        for vector in vectors {
            let (min, max) = min_max(*vector, vector.permute(partner));
            *vector = max.permute_or(upper, min);
        }
        return;
    }
    let top_bit = const { (MASK % R + 1).next_power_of_two() / 2 };
    for pair in 0..R / 2 {
        let first = pair + pair / top_bit * top_bit;
        let second = first ^ (MASK % R);
        if const { MASK < R } {
            (vectors[first], vectors[second]) = min_max(vectors[first], vectors[second]);
        } else {
            let (min, max) = min_max(vectors[first], vectors[second].permute(partner));
            vectors[first] = max.permute_or(upper, min);
            vectors[second] = min.permute_or(upper, max).permute(partner);
        }
    }
}

#[inline(always)]
fn min_max<K: Key, V: Simd<K>>(a: Vector<K, V>, b: Vector<K, V>) -> (Vector<K, V>, Vector<K, V>) {
    // Written so that where there are no such instructions, both share one comparison.
    (a.min(b), b.max(a))
}

macro_rules! table {
    (|$lane:ident| $from:expr) => {{
        let (mut table, mut $lane) = ([0; MAX_LANES], 0);
        while $lane < MAX_LANES {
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
