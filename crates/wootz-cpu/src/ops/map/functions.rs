//! The vectorised functions, which are good to four units in the last place and have C's special cases.

use std::f64::consts::{FRAC_1_PI, FRAC_PI_2, FRAC_PI_4, LOG2_E, LOG10_E, PI, SQRT_2};

use bytemuck::cast_slice_mut;

use super::blocks::BLOCK;
use super::kernels::Io;
use crate::simd::math::{INVERSE_FACTORIALS, exp, exp_negative, ln, logarithm, polynomial};
use crate::simd::{self, Arch, Real, Simd, Vector, sweep, vectorize};

/// A function of one vector.
pub(super) trait Function {
    fn of<T: Real, V: Simd<T>>(x: Vector<T, V>) -> Vector<T, V>;
}

pub(super) fn apply<T: Real, F: Function>(arch: Arch, io: Io<'_>) {
    vectorize!(arch, |v| each::<T, _, F>(v, io.argument(0), cast_slice_mut(io.to)));
}

#[inline(always)]
fn each<T: Real, V: Simd<T>, F: Function>(v: V, from: &[T], to: &mut [T]) {
    sweep!(V, to.len(), |span| F::of(v.load(from, span)).store(to, span));
}

macro_rules! functions {
    ($($(#[$doc:meta])* $name:ident($v:pat_param, $x:ident) $body:block)*) => {$(
        $(#[$doc])*
        pub(super) struct $name;

        impl Function for $name {
            #[inline(always)]
            fn of<T: Real, V: Simd<T>>($x: Vector<T, V>) -> Vector<T, V> { let $v = $x.simd(); $body }
        }
    )*};
}

functions! {
    Exp(_, x) { exp(x) }

    Log(_, x) { ln(x) }

    Log2(_, x) { logarithm(x, LOG2_E, [1.0, 0.0]) }

    Log10(_, x) { logarithm(x, LOG10_E, [1233.0 / 4096.0, 4.605_038_981_195_214e-6]) }

    /// The exponential is never above 1, so neither tail overflows.
    Sigmoid(v, x) {
        let small = exp_negative(x | v.splat(-T::ZERO));
        x.less(v.zero()).select(small, v.of(1.0)) / (small + v.of(1.0))
    }

    /// Where it is tiny, it is as good as the rounding of the sigmoid's argument allows.
    Gelu(v, x) {
        const SLOPE: f64 = 1.595_769_121_605_730_8;
        v.splat(T::LOWEST).max(x) * Sigmoid::of(x * (x * x).mul_add(v.of(SLOPE * 0.044715), v.of(SLOPE)))
    }

    /// Near zero, where subtracting would cancel, it is the series without its first term.
    Expm1(v, x) {
        let terms = &INVERSE_FACTORIALS[2..if size_of::<T>() == 4 { 12 } else { 20 }];
        let small = (x * x).mul_add(polynomial(x, terms), x) | sign(x);
        x.abs().less(v.of(1.0)).select(small, exp(x) - v.of(1.0))
    }

    /// The logarithm of the rounded sum, and a correction for what the rounding lost.
    Log1p(v, x) {
        let (one, sum) = (v.of(1.0), x + v.of(1.0));
        let corrects = (sum * v.zero()).equals(v.zero());
        let lost = corrects.select((x - (sum - one)) / sum.max(v.splat(T::with_bits(1 << T::MANTISSA))), v.zero());
        sum.equals(one).select(x, ln(sum) + lost)
    }

    Tanh(v, x) {
        let grown = Expm1::of(v.of(40.0).min(x.abs() * v.of(2.0)));
        (grown / (grown + v.of(2.0))) | sign(x)
    }

    /// For `f32` alone. Beyond 4 it is 1.
    Erf(v, x) {
        let (one, size) = (v.of(1.0), v.of(4.0).min(x.abs()));
        let large = one - exp(polynomial(size - one, &LN_ERFC));
        size.less(one).select(size * polynomial(size * size, &ERF_OVER_X), large) | sign(x)
    }
}

/// erf(x) / x as a polynomial in x² on [0, 1]: the Chebyshev interpolant.
#[expect(clippy::approx_constant, reason = "the first coefficient is fitted with the others")]
const ERF_OVER_X: [f64; 7] =
    [1.128_379_17, -0.376_126_26, 0.112_835_944, -0.026_854_211, 5.189_087e-3, -8.016_864e-4, 7.875_875e-5];

/// ln erfc(1 + t) on [0, 3]: a least-squares fit, weighted towards where erfc is large.
const LN_ERFC: [f64; 8] = [
    -1.849_605_53,
    -2.638_967_51,
    -0.843_107_88,
    -0.041_559_823,
    0.010_038_799,
    -2.004_031e-3,
    2.856_045e-4,
    -2.095_408e-5,
];

#[inline(always)]
fn sign<T: Real, V: Simd<T>>(x: Vector<T, V>) -> Vector<T, V> {
    x & x.simd().splat(-T::ZERO)
}

/// The angle of each point, from `y` and `x`.
pub(super) fn angle<T: Real>(arch: Arch, io: Io<'_>) {
    vectorize!(arch, |v| angles::<T, _>(v, io.argument(0), io.argument(1), cast_slice_mut(io.to)));
}

/// Reflects the point into the first octant, and turns it to within a sixteenth of a turn of the axis.
#[inline(always)]
fn angles<T: Real, V: Simd<T>>(v: V, y: &[T], x: &[T], to: &mut [T]) {
    sweep!(V, to.len(), |span| {
        let (y, x, one) = (v.load(y, span), v.load(x, span), v.of(1.0));
        let is_steep = x.abs().less(y.abs());
        let (rise, run) = (is_steep.select(x, y).abs(), is_steep.select(y, x).abs());
        let slope = rise.equals(run).select(one.split(run.equals(v.zero())).1, rise / run);
        let turns = v.of(SQRT_2 - 1.0).less(slope);
        let rest = turns.select((slope - one) / (slope + one), slope);
        let mut series = v.zero();
        for n in (1..if size_of::<T>() == 4 { 9 } else { 20 }).rev() {
            series = (v.of(1.0 / f64::from(2 * n + 1)) - series) * (rest * rest);
        }
        let angle = v.of(FRAC_PI_4).split(turns).0 + (rest - rest * series);
        let angle = is_steep.select(v.of(FRAC_PI_2) - angle, angle);
        ((one | sign(x)).less(one).select(v.of(PI) - angle, angle) | sign(y)).store(to, span);
    });
}

/// Up to here, two parts of π reduce an `f32` accurately in `f64`.
const NEAR: f32 = 1e6;

/// The sine or cosine of `f32`s, computed in `f64`.
pub(super) fn sine(arch: Arch, io: Io<'_>, cosine: bool) {
    let (from, to) = (io.argument::<f32>(0), cast_slice_mut::<u8, f32>(io.to));
    let far = vectorize!(arch, |_| {
        let mut far = false;
        for (to, &x) in to.iter_mut().zip(from) {
            (*to, far) = (near_sine(x.into(), cosine) as f32, far | (x.abs() > NEAR));
        }
        far
    });
    if far {
        for (to, x) in to.iter_mut().zip(from).filter(|(_, x)| x.abs() > NEAR) {
            *to = if cosine { x.cos() } else { x.sin() };
        }
    }
}

/// Takes away the nearest zero of the function, which leaves a sine's series on [−π/2, π/2] and a sign.
#[inline(always)]
fn near_sine(x: f64, cosine: bool) -> f64 {
    // The head has 30 bits, so its multiples are exact. The second term of the tail is what `PI` lacks.
    const HEAD: f64 = f64::from_bits(PI.to_bits() >> 23 << 23);
    const TAIL: f64 = PI - HEAD + 1.224_646_799_147_353_2e-16;
    const ROUNDER: f64 = (3u64 << 51) as f64;
    let shift = if cosine { 0.5 } else { 0.0 };
    let rounded = x * FRAC_1_PI + shift + ROUNDER;
    let turns = rounded - ROUNDER - shift;
    let rest = x - turns * HEAD - turns * TAIL;
    let mut series = 0.0;
    for n in [13, 11, 9, 7, 5, 3, 1] {
        series = INVERSE_FACTORIALS[n] - rest * rest * series;
    }
    f64::from_bits((rest * series).to_bits() ^ rounded.to_bits() << 63)
}

/// `x` to the power `y` for `f32`s, as e^(y ln |x|) in `f64`.
pub(super) fn power(arch: Arch, io: Io<'_>) {
    let (x, y, to) = (io.argument::<f32>(0), io.argument::<f32>(1), cast_slice_mut::<u8, f32>(io.to));
    if y.iter().fold(true, |squares, &y| squares & (y == 2.0)) {
        return simd::map(arch, x, to, |x| x * x);
    }
    let (sizes, exponents) = (&mut [0.0; BLOCK][..io.len], &mut [0.0; BLOCK][..io.len]);
    simd::map(arch, x, sizes, |x| f64::from(x.abs()));
    simd::map(arch, y, exponents, f64::from);
    vectorize!(arch, |v| raise(v, sizes, exponents));
    vectorize!(arch, move |_| {
        for (to, (&size, (&x, &y))) in to.iter_mut().zip(sizes.iter().zip(x.iter().zip(y))) {
            let (whole, even) = (y.trunc() == y, (0.5 * y).trunc() == 0.5 * y);
            let signed = if whole & !even { (size as f32).copysign(x) } else { size as f32 };
            let real = if (x < 0.0) & x.is_finite() & !whole { f32::NAN } else { signed };
            *to = if (y == 0.0) | (x == 1.0) | (x == -1.0) & y.is_infinite() { 1.0 } else { real };
        }
    });
}

#[inline(always)]
fn raise<T: Real, V: Simd<T>>(v: V, sizes: &mut [T], exponents: &[T]) {
    sweep!(V, sizes.len(), |span| exp(ln(v.load(sizes, span)) * v.load(exponents, span)).store(sizes, span));
}
