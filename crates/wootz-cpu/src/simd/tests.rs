//! Each instruction set's own code, against plain loops.

use super::*;
use crate::testing::Rng;

#[inline(always)]
fn lanes<T: Real, V: Simd<T>>(vectors: &[Vector<T, V>]) -> Vec<u64> {
    let mut lanes = vec![T::ZERO; vectors.len() * V::LANES];
    for (index, vector) in vectors.iter().enumerate() {
        vector.store(&mut lanes, V::at(index * V::LANES));
    }
    bits(lanes)
}

fn bits<T: Real>(lanes: impl IntoIterator<Item = T>) -> Vec<u64> {
    lanes.into_iter().map(T::bits).collect()
}

#[inline(always)]
fn check<T: Real, V: Simd<T>>(v: V, x: &[T], len: usize) {
    let (n, span) = (V::LANES, Span { at: 0, len: len % V::LANES });
    let (a, b, pairs) =
        (v.load(x, V::at(0)), v.load(x, V::at(n)), || x[..n].iter().zip(&x[n..]).map(|(&a, &b)| (a, b)));
    assert_eq!(lanes(&[a.min(b)]), bits(pairs().map(|(a, b)| if a < b { a } else { b })));
    assert_eq!(lanes(&[a.max(b)]), bits(pairs().map(|(a, b)| if a > b { a } else { b })));
    let beats = pairs().rfold(0, |mask, (a, b)| mask << 1 | u32::from(!b.is_nan() && (a > b || a.is_nan())));
    assert_eq!(a.beats(b).bits(), beats);
    assert_eq!(a.has_nan(), x[..n].iter().any(|x| x.is_nan()));
    assert_eq!(lanes(&[a.split(a.less(b)).1]), bits(pairs().map(|(a, b)| if a < b { T::ZERO } else { a })));
    assert_eq!(lanes(&[a.shift(-3)]), Vec::from_iter(x[..n].iter().map(|x| x.bits() >> 3)));

    assert_eq!(lanes(&a.zip(b)), bits(pairs().flat_map(<[T; 2]>::from)));
    assert_eq!(lanes(&a.unzip(b)), bits((0..2 * n).map(|i| x[i % n * 2 + i / n])));
    let ((partitioned, count), below) =
        (a.partition(a.less(b)), bits(pairs().filter(|(a, b)| a < b).map(|pair| pair.0)));
    let (mut got, mut all) = (lanes(&[partitioned]), lanes(&[a]));
    assert_eq!(got[..count], below);
    got.sort_unstable();
    all.sort_unstable();
    assert_eq!(got, all);

    let start = |rest: &dyn Fn(usize) -> T| bits((0..n).map(|i| if i < span.len { x[i] } else { rest(i) }));
    assert_eq!(lanes(&[v.load(x, span)]), start(&|_| T::ZERO));
    assert_eq!(lanes(&[a.pad(span, b), v.load_or(&x[..span.len], b)]), start(&|i| x[n + i]).repeat(2));
    let mut stored = vec![T::ONE; n];
    a.store(&mut stored, span);
    assert_eq!(bits(stored), start(&|_| T::ONE));

    let (numbers, mut square) =
        (Vec::from_iter((0..n * n).map(|i| T::of((i * i % 97) as f64))), [a; MAX_LANES]);
    for (row, vector) in square[..n].iter_mut().enumerate() {
        *vector = v.load(&numbers, V::at(row * n));
    }
    assert_eq!(lanes(&Vector::transpose(square)[..n]), bits((0..n * n).map(|i| numbers[i % n * n + i / n])));
    let sums = numbers.chunks(n).map(|row| row.iter().fold(T::ZERO, |sum, &x| sum + x));
    assert_eq!(lanes(&[Vector::sum_each(square)]), bits(sums));
}

fn every_level<T: Real>() {
    let rng = &mut Rng(1);
    for arch in Arch::all() {
        for len in 0..200 {
            let mut element = || {
                T::of(if rng.below(8) == 0 {
                    rng.pick(&[f64::NAN, f64::INFINITY, -0.0])
                } else {
                    rng.below(9) as f64 - 4.0
                })
            };
            let x: Vec<T> = (0..2 * MAX_LANES).map(|_| element()).collect();
            vectorize!(arch, |v| check(v, &x, len));
        }
    }
}

#[test]
fn vectors_agree_with_plain_loops() {
    every_level::<f32>();
    every_level::<f64>();
}
