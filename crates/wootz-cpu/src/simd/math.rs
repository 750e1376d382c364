//! The exponential and the logarithm of a vector, to within two units in the last place.
//!
//! Both reduce the argument by a power of two and sum a series. They handle the whole range: subnormals, zeros,
//! infinities and NaN give what `f32::exp` and `f32::ln` do.

use std::f64::consts::{LN_2, LOG2_E, SQRT_2};

use super::vector::Mask;
use super::{Real, Simd, Vector};

/// ln 2 in two parts. The first is short enough for its product with any exponent to be exact.
const LN_2_HEAD: f64 = 355.0 / 512.0;
const LN_2_TAIL: f64 = -2.121_944_400_546_905_8e-4;

/// 1 / n!
pub(crate) const INVERSE_FACTORIALS: [f64; 20] = {
    let (mut terms, mut n) = ([1.0; 20], 1);
    while n < terms.len() {
        terms[n] = terms[n - 1] / n as f64;
        n += 1;
    }
    terms
};

/// `e^x`.
#[inline(always)]
pub(crate) fn exp<T: Real, V: Simd<T>>(x: Vector<T, V>) -> Vector<T, V> {
    let (v, vanishes) = (x.simd(), vanishes(x));
    let x = v.of(f64::from(T::BIAS + 2) * LN_2).min(x.split(vanishes).1);
    let power = x.mul_add(v.of(LOG2_E), rounder(v)) - rounder(v);
    exp_near(x, power, 1.0).scale(power).split(vanishes).1
}

/// `e^x` where `x` is at most zero, or NaN.
#[inline(always)]
pub(crate) fn exp_negative<T: Real, V: Simd<T>>(x: Vector<T, V>) -> Vector<T, V> {
    let vanishes = vanishes(x);
    exp_in_range(x.split(vanishes).1, T::MANTISSA + 3).split(vanishes).1
}

/// `e^x` where that is a normal number, or NaN.
#[inline(always)]
pub(crate) fn exp_normal<T: Real, V: Simd<T>>(x: Vector<T, V>) -> Vector<T, V> {
    exp_in_range(x, 0)
}

/// Where `e^x` is zero. Masked logits are common, and some processors are very slow to underflow, so those lanes
/// compute e^0.
#[inline(always)]
fn vanishes<T: Real, V: Simd<T>>(x: Vector<T, V>) -> Mask<T, V> {
    x.less(x.simd().of(-f64::from(T::BIAS + T::MANTISSA + 1) * LN_2))
}

/// `e^x` where its product with `2^lift` is a normal number, or NaN. The power of two then takes one shift to make.
#[inline(always)]
fn exp_in_range<T: Real, V: Simd<T>>(x: Vector<T, V>, lift: u32) -> Vector<T, V> {
    let v = x.simd();
    let bias = rounder(v) + v.of(f64::from(T::BIAS + lift));
    let exponent = x.mul_add(v.of(LOG2_E), bias);
    exp_near(x, exponent - bias, 1.0 / (1u64 << lift) as f64) * exponent.shift(T::MANTISSA as i32)
}

/// `unit * e^x / 2^power`, for the whole `power` that makes this nearest to `unit`, a power of two.
#[inline(always)]
fn exp_near<T: Real, V: Simd<T>>(x: Vector<T, V>, power: Vector<T, V>, unit: f64) -> Vector<T, V> {
    let v = x.simd();
    let rest = power.mul_add(v.of(-LN_2_TAIL), power.mul_add(v.of(-LN_2_HEAD), x));
    let (square, pairs) = (rest * rest, if size_of::<T>() == 4 { 4 } else { 7 });
    // Terms are taken in pairs, which shortens the chain of steps that wait for each other.
    let mut sum = v.zero();
    for pair in (1..pairs).rev() {
        let (even, odd) = (unit * INVERSE_FACTORIALS[2 * pair], unit * INVERSE_FACTORIALS[2 * pair + 1]);
        let terms = rest.mul_add(v.of(odd), v.of(even));
        sum = if pair == pairs - 1 { terms } else { sum.mul_add(square, terms) };
    }
    sum.mul_add(rest, v.of(unit)).mul_add(rest, v.of(unit))
}

/// The polynomial with these coefficients, constant term first.
#[inline(always)]
pub(crate) fn polynomial<T: Real, V: Simd<T>>(x: Vector<T, V>, coefficients: &[f64]) -> Vector<T, V> {
    let v = x.simd();
    let mut sum = v.of(coefficients[coefficients.len() - 1]);
    for &coefficient in coefficients.iter().rev().skip(1) {
        sum = sum.mul_add(x, v.of(coefficient));
    }
    sum
}

/// A mantissa in [1, 2) and its exponent, for a positive finite `x`.
#[inline(always)]
pub(crate) fn frexp<T: Real, V: Simd<T>>(x: Vector<T, V>) -> [Vector<T, V>; 2] {
    let v = x.simd();
    let (unit, subnormal) =
        (v.of((1u64 << T::MANTISSA) as f64), x.less(v.splat(T::with_bits(1 << T::MANTISSA))));
    let normal = subnormal.select(x * unit, x);
    let bias = subnormal.select(v.of(f64::from(T::BIAS + T::MANTISSA)), v.of(f64::from(T::BIAS)));
    let mantissa = (normal & v.splat(T::with_bits((1 << T::MANTISSA) - 1))) | v.of(1.0);
    [mantissa, (normal.shift(-(T::MANTISSA as i32)) | unit) - unit - bias]
}

/// The natural logarithm.
#[inline(always)]
pub(crate) fn ln<T: Real, V: Simd<T>>(x: Vector<T, V>) -> Vector<T, V> {
    logarithm(x, 1.0, [LN_2_HEAD, LN_2_TAIL])
}

/// The logarithm to some base, from those of e and of 2. The second is in two parts, as [`LN_2_HEAD`] is.
#[inline(always)]
pub(crate) fn logarithm<T: Real, V: Simd<T>>(
    x: Vector<T, V>,
    of_e: f64,
    [head, tail]: [f64; 2],
) -> Vector<T, V> {
    let v = x.simd();
    let (one, [mantissa, exponent]) = (v.of(1.0), frexp(x));

    let large = v.of(SQRT_2).less(mantissa);
    let exponent = large.select(exponent + one, exponent);
    let f = large.select(mantissa * v.of(0.5), mantissa) - one;

    // ln(1 + f) = 2 atanh s = 2s + 2s³/3 + ..., and 2s = f - sf, which keeps the leading term exact.
    let s = f / (f + v.of(2.0));
    let square = s * s;
    let mut series = v.zero();
    for n in (1..if size_of::<T>() == 4 { 5 } else { 11 }).rev() {
        series = series.mul_add(square, v.of(2.0 / f64::from(2 * n + 1)));
    }
    let small = f.mul_add(v.of(of_e), exponent.mul_add(v.of(tail), s * (series * square - f) * v.of(of_e)));
    let result = exponent.mul_add(v.of(head), small);

    let infinity = v.splat(T::INFINITY);
    let result = v.zero().less(x).select(result, v.splat(-T::INFINITY));
    let result = x.less(v.zero()).select(v.of(f64::NAN), result);
    x.less(infinity).select(result, x)
}

/// Adding this rounds a small value to a whole number, and leaves that number in the low bits.
#[inline(always)]
fn rounder<T: Real, V: Simd<T>>(v: V) -> Vector<T, V> {
    v.of((3u64 << (T::MANTISSA - 1)) as f64)
}

/// [`Vector::scale`] by two factors, each of which is a normal number.
#[inline(always)]
pub(super) fn scale_in_halves<T: Real, V: Simd<T>>(value: Vector<T, V>, power: Vector<T, V>) -> Vector<T, V> {
    let (v, mantissa) = (value.simd(), T::MANTISSA as i32);
    let half = power.mul_add(v.of(0.5), rounder(v)) - rounder(v);
    let bias = rounder(v) + v.of(f64::from(T::BIAS));
    value * (half + bias).shift(mantissa) * (power - half + bias).shift(mantissa)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd::{Arch, sweep, vectorize};

    #[inline(always)]
    fn all<T: Real, V: Simd<T>>(v: V, x: &[T], [exps, negatives, logs]: &mut [Vec<T>; 3]) {
        sweep!(V, x.len(), |span| {
            exp(v.load(x, span)).store(exps, span);
            exp_negative(v.zero() - v.load(x, span).abs()).store(negatives, span);
            ln(v.load(x, span)).store(logs, span);
        });
    }

    fn agree_with_std<T: Real>() {
        let step = (u64::MAX >> (64 - 8 * size_of::<T>())) / 20_011;
        let mut x: Vec<T> = (0..20_011).map(|i| T::with_bits(i * step)).collect();
        let range = f64::from(T::BIAS + T::MANTISSA + 4) * LN_2;
        x.extend((-5000..5000).map(|i| T::of(f64::from(i) / 5000.0 * range)));
        x.extend((0..2000).map(|i| T::of(0.5 + f64::from(i) / 1300.0)));
        x.extend([T::ZERO, -T::ZERO, T::ONE, T::INFINITY, -T::INFINITY, T::LOWEST, T::with_bits(1)]);
        for arch in Arch::all() {
            let mut results = [x.clone(), x.clone(), x.clone()];
            vectorize!(arch, |v| all(v, &x, &mut results));
            for (i, x) in x.iter().map(|x| x.to_f64()).enumerate() {
                let wanted = [("exp", x.exp()), ("exp_negative", (-x.abs()).exp()), ("ln", x.ln())];
                for ((name, want), results) in wanted.into_iter().zip(&results) {
                    let (got, want) = (results[i], T::of(want));
                    let close = got.bits().abs_diff(want.bits()) <= 2 || got.is_nan() && want.is_nan();
                    assert!(close, "{name}({x:e}) is {got:?}, not {want:?}, on {arch:?}");
                }
            }
        }
    }

    #[test]
    fn exp_and_ln_are_within_two_ulps() {
        agree_with_std::<f32>();
        agree_with_std::<f64>();
    }
}
