//! The transforms, each of which is a small matrix applied along both axes of a square of vectors.

use super::guard::{Doubts, SAMPLE};
use super::squares::Band;
use crate::kernel::MatRef;
use crate::primitives::window::{Tile, padded};
use crate::simd::{Real, Simd, Span, Vector, sweep};

/// The numbers in a transformed square.
pub(super) const POINTS: usize = 16;

/// The room for [`Planes`] of so many elements.
pub(super) fn planes_len(elements: usize) -> usize {
    POINTS * padded(elements)
}

/// Equal planes, one for each element of a square.
pub(super) struct Planes<'a, T> {
    data: &'a mut [T],
    len: usize,
}

impl<'a, T: Real> Planes<'a, T> {
    pub(super) fn new(data: &'a mut [T]) -> Self {
        Self { len: data.len() / POINTS, data }
    }

    #[inline(always)]
    pub(super) fn plane(&mut self, index: usize) -> &mut [T] {
        &mut self.data[index * self.len..][..self.len]
    }

    #[inline(always)]
    fn load<V: Simd<T>>(&self, v: V, span: Span) -> [[Vector<T, V>; 4]; 4] {
        load_square(v, &self.data[span.at..], [4 * self.len, self.len], span.len)
    }

    /// Stores whole vectors.
    #[inline(always)]
    fn store<V: Simd<T>>(&mut self, square: [[Vector<T, V>; 4]; 4], at: usize) {
        let data = &mut self.data[at..][..(POINTS - 1) * self.len + V::LANES];
        for (index, vector) in square.as_flattened().iter().enumerate() {
            // SAFETY: `data` reaches the end of the vector in the last plane.
            unsafe { vector.write(data.as_mut_ptr().add(index * self.len), V::LANES) };
        }
    }
}

/// A square of vectors of `len` elements, whose rows and columns lie so far apart.
#[inline(always)]
fn load_square<T: Real, V: Simd<T>, const N: usize>(
    v: V,
    data: &[T],
    [down, across]: [usize; 2],
    len: usize,
) -> [[Vector<T, V>; N]; N] {
    let (data, mut square) = (&data[..(N - 1) * (down + across) + len], [[v.zero(); N]; N]);
    for (index, vector) in square.as_flattened_mut().iter_mut().enumerate() {
        // SAFETY: `data` reaches the end of the last vector.
        *vector = unsafe { v.read(data.as_ptr().add(index / N * down + index % N * across), len) };
    }
    square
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
fn greatest_of<T: Real, V: Simd<T>>([a, b, c]: [Vector<T, V>; 3]) -> Vector<T, V> {
    a.abs().max(b.abs()).max(c.abs())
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

/// Runs `body` for each of a band's squares, with its number and its first element.
macro_rules! each_square {
    ($tile:expr, $pitch:expr, |$index:ident, $corner:ident| $body:expr) => {
        for row in 0..$tile.rows.len() {
            for column in 0..$tile.columns.len() {
                let ($index, $corner) =
                    (row * $tile.columns.len() + column, 2 * (row * $pitch + column) * V::LANES);
                $body;
            }
        }
    };
}

/// Transforms the squares of a source, or with `DY` those of a gradient, into `to` from `at` on and `apart`.
#[inline(always)]
pub(super) fn squares<T: Real, V: Simd<T>, const DY: bool>(
    v: V,
    band: &Band<'_, T>,
    tile: &Tile,
    to: &mut Planes<'_, T>,
    [at, apart]: [usize; 2],
) {
    let strides = [band.pitch * V::LANES, V::LANES];
    each_square!(tile, band.pitch, |index, corner| {
        let pixels = &band.data[corner..];
        let square = match DY {
            true => both_axes!(of_target, load_square(v, pixels, strides, V::LANES), 2 => 4),
            false => both_axes!(of_source, load_square(v, pixels, strides, V::LANES), 4 => 4),
        };
        to.store(square, at + index * apart);
    });
}

/// What the guard needs of a square's four windows: the magnitudes of the middle pixels in each of the [`SAMPLE`]'s
/// channels, and then of the greatest pixels of all.
pub(super) type Survey<T> = [[T; 4]; SAMPLE + 1];

/// Notes the middle pixels in one lane of a band, as those of a channel of the sample.
#[inline(always)]
pub(super) fn survey_sample<T: Real, V: Simd<T>>(
    _: V,
    band: &Band<'_, T>,
    tile: &Tile,
    channel: usize,
    to: &mut [Survey<T>],
) {
    let middles = [1, 2, band.pitch + 1, band.pitch + 2]
        .map(|pixel| (band.pitch + pixel) * V::LANES + channel % V::LANES);
    each_square!(tile, band.pitch, |index, corner| for (to, middle) in
        to[index][channel].iter_mut().zip(middles)
    {
        *to = T::of(band.data[corner + middle].to_f64().abs());
    });
}

/// Notes the greatest pixels, given those of each lane.
#[inline(always)]
pub(super) fn survey_peaks<T: Real, V: Simd<T>>(
    v: V,
    (peaks, pitch): (&[T], usize),
    tile: &Tile,
    to: &mut [Survey<T>],
) {
    each_square!(tile, pitch, |index, corner| {
        let square = load_square(v, &peaks[corner..], [pitch * V::LANES, V::LANES], V::LANES);
        for (to, peak) in
            to[index][SAMPLE].iter_mut().zip(both_axes!(window_peaks, square, 4 => 2).as_flattened())
        {
            *to = peak.largest();
        }
    });
}

/// Transforms filters into `to` from `at` on. Each has nine rows of `taps`, as wide as `peaks`, which are raised to the
/// greatest weight in each column.
#[inline(always)]
pub(super) fn filters<T: Real, V: Simd<T>>(
    v: V,
    taps: &[T],
    reversed: bool,
    (to, at): (&mut Planes<'_, T>, usize),
    peaks: &mut [T],
) {
    let width = peaks.len();
    for (row, taps) in taps.chunks_exact(9 * width).enumerate() {
        for column in (0..width).step_by(V::LANES) {
            let filter = load_square::<T, V, 3>(v, &taps[column..], [3 * width, width], V::LANES);
            let [[a, b, c], [d, e, f], [g, h, i]] = filter;
            let greatest =
                greatest_of([greatest_of([a, b, c]), greatest_of([d, e, f]), greatest_of([g, h, i])]);
            greatest.max(v.load(peaks, V::at(column))).store(peaks, V::at(column));
            let filter = if reversed { [[i, h, g], [f, e, d], [c, b, a]] } else { filter };
            to.store(both_axes!(of_filter, filter, 3 => 4), at + row * width + column);
        }
    }
}

/// Turns the sums of an image's squares, which lie `apart` from `lanes` on, into a vector of `to` for each of its
/// `[height, width]` pixels. `weights` has the magnitudes that go with a [`Survey`], in rows of that stride.
#[inline(always)]
pub(super) fn results<T: Real, V: Simd<T>>(
    v: V,
    (sums, lanes, apart): (&Planes<'_, T>, Span, usize),
    (surveys, weights): (&[Survey<T>], MatRef<'_, T>),
    ([height, width], to): ([usize; 2], &mut [T]),
    doubts: &mut Doubts<T>,
) {
    let mut factors = [v.zero(); SAMPLE + 1];
    for (index, factor) in factors.iter_mut().enumerate() {
        *factor = v.load(weights.data, V::at(index * weights.stride)).abs();
    }
    let mut index = 0;
    for row in (0..height).step_by(2) {
        for column in (0..width).step_by(2) {
            let (square, survey) = (sums.load(v, V::at(lanes.at + index * apart)), &surveys[index]);
            let (results, within) = (
                both_axes!(to_target, square, 4 => 2),
                both_axes!(within_target, magnitudes(square), 4 => 2),
            );
            for (i, j) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
                let mut sample = v.zero();
                for (pixels, factor) in survey.iter().zip(factors).take(SAMPLE) {
                    sample = v.splat(pixels[2 * i + j]).mul_add(factor, sample);
                }
                let magnitude = v.splat(survey[SAMPLE][2 * i + j]).mul_add(factors[SAMPLE], within[i][j]);
                if row + i < height && column + j < width {
                    let at = ((row + i) * width + column + j) * V::LANES;
                    doubts.store([results[i][j], sample, magnitude], to, Span { at, ..lanes });
                }
            }
            index += 1;
        }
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
