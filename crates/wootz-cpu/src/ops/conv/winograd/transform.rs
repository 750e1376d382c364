//! The transforms, each of which is a small matrix applied along both axes of a square of vectors.

use super::guard::{Doubts, SAMPLE};
use crate::kernel::MatRef;
use crate::primitives::transpose::load_transposed;
use crate::simd::{Real, Simd, Span, Vector, sweep};
use crate::threads::cover;

/// The numbers in a transformed square.
pub(super) const POINTS: usize = 16;

/// Equal planes, one for each element of a square.
pub(super) struct Planes<'a, T> {
    pub data: &'a mut [T],
    pub len: usize,
}

impl<'a, T: Real> Planes<'a, T> {
    pub(super) fn new(data: &'a mut [T], count: usize) -> Self {
        Self { len: data.len() / count, data }
    }

    #[inline(always)]
    pub(super) fn plane(&mut self, index: usize) -> &mut [T] {
        &mut self.data[index * self.len..][..self.len]
    }

    #[inline(always)]
    fn load<V: Simd<T>, const N: usize>(&self, v: V, span: Span) -> [[Vector<T, V>; N]; N] {
        let data = &self.data[span.at..][..(N * N - 1) * self.len + span.len];
        let mut square = [[v.zero(); N]; N];
        for (index, vector) in square.as_flattened_mut().iter_mut().enumerate() {
            // SAFETY: `data` reaches the end of the span in the last plane.
            *vector = unsafe { v.read(data.as_ptr().add(index * self.len), span.len) };
        }
        square
    }

    /// Stores whole vectors.
    #[inline(always)]
    fn store<V: Simd<T>>(&mut self, vectors: &[Vector<T, V>], at: usize) {
        let data = &mut self.data[at..][..(vectors.len() - 1) * self.len + V::LANES];
        for (index, vector) in vectors.iter().enumerate() {
            // SAFETY: `data` reaches the end of the vector in the last plane.
            unsafe { vector.write(data.as_mut_ptr().add(index * self.len), V::LANES) };
        }
    }
}

/// Defines transforms along one axis.
macro_rules! lines {
    ($($(#[$doc:meta])* $name:ident[$($from:ident),*; $length:literal] -> $to:literal $body:block)*) => {$(
        $(#[$doc])*
        #[inline(always)]
        fn $name<T: Real, V: Simd<T>>([$($from),*]: [Vector<T, V>; $length]) -> [Vector<T, V>; $to] $body
    )*};
}

lines! {
    of_source[a, b, c, d; 4] -> 4 { [a - c, b + c, c - b, d - b] }
    of_filter[a, b, c; 3] -> 4 { [a, halve(a + c + b), halve(a + c - b), c] }
    of_target[a, b; 2] -> 4 { [a, a + b, a - b, b] }
    to_target[a, b, c, d; 4] -> 2 { [a + b + c, b - c + d] }
    to_filter[a, b, c, d; 4] -> 3 { [a + halve(b + c), halve(b - c), halve(b + c) + d] }
    /// The magnitudes that go into [`to_target`].
    within_target[a, b, c, d; 4] -> 2 { [a + (b + c), (b + c) + d] }
    /// The magnitudes that go into [`to_filter`].
    within_filter[a, b, c, d; 4] -> 3 { [a + halve(b + c), halve(b + c), halve(b + c) + d] }
    /// The greatest in each of the two windows.
    window_peaks[a, b, c, d; 4] -> 2 { [a.max(b.max(c)), b.max(c).max(d)] }
}

#[inline(always)]
fn halve<T: Real, V: Simd<T>>(x: Vector<T, V>) -> Vector<T, V> {
    x * x.simd().of(0.5)
}

/// Applies a transform to the rows of a square and then to its columns. Each half also transposes.
macro_rules! both_axes {
    ($line:ident, $square:expr, $from:literal => $to:literal) => {{
        let square: [[Vector<T, V>; $from]; $from] = $square;
        let (mut half, mut whole) = ([[square[0][0]; $from]; $to], [[square[0][0]; $to]; $to]);
        for i in 0..$from {
            let row = $line(square[i]);
            for j in 0..$to {
                half[j][i] = row[j];
            }
        }
        for j in 0..$to {
            let column = $line(half[j]);
            for i in 0..$to {
                whole[i][j] = column[i];
            }
        }
        whole
    }};
}

#[inline(always)]
fn magnitudes<T: Real, V: Simd<T>>(mut square: [[Vector<T, V>; 4]; 4]) -> [[Vector<T, V>; 4]; 4] {
    for vector in square.as_flattened_mut() {
        *vector = vector.abs();
    }
    square
}

/// A staged channel, and where the pixels of its first square are.
type Staged<'a, T> = (&'a [T], &'a [usize; POINTS]);

#[inline(always)]
fn load_square<T: Real, V: Simd<T>>(
    v: V,
    (staged, taps): Staged<'_, T>,
    at: usize,
) -> [[Vector<T, V>; 4]; 4] {
    let mut square = [[v.zero(); 4]; 4];
    for (vector, tap) in square.as_flattened_mut().iter_mut().zip(taps) {
        *vector = v.load(staged, V::at(tap + at));
    }
    square
}

/// Transforms the squares at `len` flat positions, into rows of `width` that start at `at` and lie `apart`.
#[inline(always)]
pub(super) fn squares<T: Real, V: Simd<T>>(
    v: V,
    staged: Staged<'_, T>,
    len: usize,
    to: &mut Planes<'_, T>,
    [at, width, apart]: [usize; 3],
) {
    for position in (0..len).step_by(V::LANES) {
        let place = at + (position >> width.ilog2()) * apart + (position & (width - 1));
        to.store(both_axes!(of_source, load_square(v, staged, position), 4 => 4).as_flattened(), place);
    }
}

/// Notes what the guard needs of the four windows of the squares at `len` flat positions, in a plane of `to` for each.
/// A vector of positions has a vector for each of the [`SAMPLE`]'s channels, with its middle pixels, and then one with the
/// greatest pixels of all. This makes the one at `index`.
#[inline(always)]
pub(super) fn survey<T: Real, V: Simd<T>>(
    v: V,
    staged: Staged<'_, T>,
    len: usize,
    to: &mut Planes<'_, T>,
    index: usize,
) {
    for position in (0..len).step_by(V::LANES) {
        let square @ [_, [_, a, b, _], [_, c, d, _], _] = load_square(v, staged, position);
        let pixels = if index < SAMPLE {
            [[a.abs(), b.abs()], [c.abs(), d.abs()]]
        } else {
            both_axes!(window_peaks, square, 4 => 2)
        };
        to.store(pixels.as_flattened(), (SAMPLE + 1) * position + index * V::LANES);
    }
}

/// Transforms a row of filters into `to` from `at` on, and raises `peaks` to the greatest weight of each. Both are
/// written in whole vectors.
#[inline(always)]
pub(super) fn filters<T: Real, V: Simd<T>>(
    v: V,
    row: &[T],
    reversed: bool,
    (to, at): (&mut Planes<'_, T>, usize),
    peaks: &mut [T],
) {
    sweep!(V, row.len() / 9, |span| {
        let (mut taps, count) = ([v.zero(); 9], V::LANES.min(9));
        for first in cover(9, V::LANES) {
            let square =
                load_transposed(v, MatRef { data: row, stride: 9 }, span, Span { at: first, len: count });
            taps[first..first + count].copy_from_slice(&square[..count]);
        }
        let mut peak = v.load(peaks, V::at(span.at));
        for tap in taps {
            peak = tap.abs().max(peak);
        }
        peak.store(peaks, V::at(span.at));
        let [a, b, c, d, e, f, g, h, i] = taps;
        let filter =
            if reversed { [[i, h, g], [f, e, d], [c, b, a]] } else { [[a, b, c], [d, e, f], [g, h, i]] };
        to.store(both_axes!(of_filter, filter, 3 => 4).as_flattened(), at + span.at);
    });
}

/// Turns the sums at `len` positions from `at` on into results, in the same place of each of four planes. `pixels` is
/// their [`survey`], and `weights` are the magnitudes that go with it.
#[inline(always)]
pub(super) fn results<T: Real, V: Simd<T>>(
    v: V,
    sums: &Planes<'_, T>,
    [at, len]: [usize; 2],
    (pixels, weights): (&Planes<'_, T>, [T; SAMPLE + 1]),
    to: &mut Planes<'_, T>,
    doubts: &mut Doubts<T>,
) {
    for position in (0..len).step_by(V::LANES) {
        let square = sums.load(v, V::at(at + position));
        let (results, within) =
            (both_axes!(to_target, square, 4 => 2), both_axes!(within_target, magnitudes(square), 4 => 2));
        for phase in 0..4 {
            let pixels =
                &pixels.data[phase * pixels.len + (SAMPLE + 1) * position..][..(SAMPLE + 1) * V::LANES];
            let (i, j, mut sample) = (phase / 2, phase % 2, v.zero());
            for (index, &weight) in weights[..SAMPLE].iter().enumerate() {
                sample = v.load(pixels, V::at(index * V::LANES)).mul_add(v.splat(weight), sample);
            }
            let magnitude =
                v.load(pixels, V::at(SAMPLE * V::LANES)).mul_add(v.splat(weights[SAMPLE]), within[i][j]);
            doubts.store([results[i][j], sample, magnitude], to.data, V::at(phase * to.len + at + position));
        }
    }
}

/// One row of the transform of `len` squares of dy.
#[inline(always)]
pub(super) fn gradients<T: Real, V: Simd<T>>(
    v: V,
    dy: &Planes<'_, T>,
    row: usize,
    len: usize,
    to: &mut Planes<'_, T>,
) {
    for at in (0..len).step_by(V::LANES) {
        let [[a, b], [c, d]] = dy.load::<V, 2>(v, V::at(at));
        let pair = match row {
            0 => [a, b],
            1 => [a + c, b + d],
            2 => [a - c, b - d],
            _ => [c, d],
        };
        to.store(&of_target(pair), at);
    }
}

/// Turns the sums of one input channel into filters, with a row of `to` for each of its taps. `peaks` has the greatest
/// gradient of each output channel, and the greatest pixel.
#[inline(always)]
pub(super) fn weights<T: Real, V: Simd<T>>(
    v: V,
    sums: &Planes<'_, T>,
    (input, reversed): (usize, bool),
    peaks: (&[T], T),
    to: &mut [T],
    doubts: &mut Doubts<T>,
) {
    let len = peaks.0.len();
    sweep!(V, len, |span| {
        let square = sums.load(v, Span { at: input * len + span.at, ..span });
        let (filter, within) =
            (both_axes!(to_filter, square, 4 => 3), both_axes!(within_filter, magnitudes(square), 4 => 3));
        let product = v.load(peaks.0, span) * v.splat(peaks.1);
        for tap in 0..9 {
            let (i, j, row) = (tap / 3, tap % 3, 9 * input + if reversed { 8 - tap } else { tap });
            doubts.store(
                [filter[i][j], v.zero(), product + within[i][j]],
                to,
                Span { at: row * len + span.at, ..span },
            );
        }
    });
}
