//! Sums whose rounding error does not grow with their length.
//!
//! A kernel adds a few hundred terms, or blocks of terms, in a plain chain. The chains then go into a total that
//! keeps its error.

use crate::simd::{Arch, Real, Simd, Vector, sweep, vectorize};

/// Adds `x` to a total and the error that it has so far, as Kahan does.
#[inline(always)]
pub(crate) fn kahan<T: Real, V: Simd<T>>(
    total: Vector<T, V>,
    error: Vector<T, V>,
    x: Vector<T, V>,
) -> [Vector<T, V>; 2] {
    let x = x + error;
    let after = total + x;
    let lost = x - (after - total);
    // An infinite total has no error; keeping one would turn it into NaN.
    [after, lost.split(lost.abs().less(x.simd().splat(T::INFINITY))).0]
}

/// Sets `sums` to the total of `chains` results of `chain`, which overwrites the slice that it is given.
/// With more than one chain, `spare` is twice as long as `sums`.
pub(crate) fn add_chains<T: Real>(
    arch: Arch,
    chains: usize,
    sums: &mut [T],
    spare: &mut [T],
    chain: &mut dyn FnMut(usize, &mut [T]),
) {
    chain(0, sums);
    if chains > 1 {
        let (terms, errors) = spare[..2 * sums.len()].split_at_mut(sums.len());
        errors.fill(T::ZERO);
        for index in 1..chains {
            chain(index, terms);
            vectorize!(arch, |v| add(v, sums, errors, terms));
        }
    }
}

#[inline(always)]
fn add<T: Real, V: Simd<T>>(v: V, sums: &mut [T], errors: &mut [T], terms: &[T]) {
    sweep!(V, sums.len(), |span| {
        let [sum, error] = kahan(v.load(sums, span), v.load(errors, span), v.load(terms, span));
        sum.store(sums, span);
        error.store(errors, span);
    });
}
