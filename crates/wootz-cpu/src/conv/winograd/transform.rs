//! The transforms, each of which is a small matrix applied along both axes of a square of vectors.

use std::marker::PhantomData;

use crate::floats::{Real, Span, Vector, sweep, turned};
use crate::operand::Rows;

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
    fn load<V: Vector<T>, const N: usize>(&self, span: Span) -> [[V; N]; N] {
        let mut square = [[V::zero(); N]; N];
        for (index, vector) in square.as_flattened_mut().iter_mut().enumerate() {
            *vector = V::load(self.data, Span { at: index * self.len + span.at, ..span });
        }
        square
    }

    #[inline(always)]
    fn store<V: Vector<T>>(&mut self, vectors: &[V], span: Span) {
        for (index, vector) in vectors.iter().enumerate() {
            vector.store(self.data, Span { at: index * self.len + span.at, ..span });
        }
    }
}

/// The transforms along one axis. The last two are the transposes of the two before.
struct Line<T, V>(PhantomData<(T, V)>);

impl<T: Real, V: Vector<T>> Line<T, V> {
    #[inline(always)]
    fn of_source([a, b, c, d]: [V; 4]) -> [V; 4] {
        [a - c, b + c, c - b, d - b]
    }

    #[inline(always)]
    fn of_filter([a, b, c]: [V; 3]) -> [V; 4] {
        [a, (a + c + b) * V::of(0.5), (a + c - b) * V::of(0.5), c]
    }

    #[inline(always)]
    fn to_target([a, b, c, d]: [V; 4]) -> [V; 2] {
        [a + b + c, b - c + d]
    }

    #[inline(always)]
    fn to_filter([a, b, c, d]: [V; 4]) -> [V; 3] {
        let middle = (b + c) * V::of(0.5);
        [a + middle, (b - c) * V::of(0.5), middle + d]
    }

    #[inline(always)]
    fn of_target([a, b]: [V; 2]) -> [V; 4] {
        [a, a + b, a - b, b]
    }
}

/// Applies a [`Line`] transform to the rows of a square and then to its columns. Each half also transposes.
macro_rules! both_axes {
    ($line:ident, $square:expr, $from:literal => $to:literal) => {{
        let (square, mut half, mut whole): ([[V; $from]; $from], _, _) =
            ($square, [[V::zero(); $from]; $to], [[V::zero(); $to]; $to]);
        for (i, row) in square.into_iter().enumerate() {
            Line::<T, V>::$line(row).into_iter().enumerate().for_each(|(j, vector)| half[j][i] = vector);
        }
        for (j, column) in half.into_iter().enumerate() {
            Line::<T, V>::$line(column).into_iter().enumerate().for_each(|(i, vector)| whole[i][j] = vector);
        }
        whole
    }};
}

/// Transforms the squares at `len` flat positions of a staged channel, into `to` from `at` on.
#[inline(always)]
pub(super) fn squares<T: Real, V: Vector<T>>(
    staged: &[T],
    taps: &[usize; POINTS],
    len: usize,
    to: &mut Planes<'_, T>,
    at: usize,
) {
    for position in (0..len).step_by(V::LANES) {
        let mut square = [[V::zero(); 4]; 4];
        for (vector, tap) in square.as_flattened_mut().iter_mut().zip(taps) {
            *vector = V::load(staged, V::at(tap + position));
        }
        to.store(both_axes!(of_source, square, 4 => 4).as_flattened(), V::at(at + position));
    }
}

/// Transforms `rows` of `len` filters into rows that lie `stride` apart in each plane of `to`.
#[inline(always)]
pub(super) fn filters<T: Real, V: Vector<T>>(
    from: Rows<'_, T>,
    [rows, len]: [usize; 2],
    reversed: bool,
    to: &mut Planes<'_, T>,
    stride: usize,
) {
    for row in 0..rows {
        let from = Rows { data: from.row(row, 9 * len), stride: 9 };
        sweep!(V, len, |span| {
            let mut taps = [V::zero(); 9];
            for first in (0..9).step_by(V::LANES) {
                let count = V::LANES.min(9 - first);
                taps[first..first + count]
                    .copy_from_slice(&turned(from, span, Span { at: first, len: count })[..count]);
            }
            let [a, b, c, d, e, f, g, h, i] = taps;
            let filter =
                if reversed { [[i, h, g], [f, e, d], [c, b, a]] } else { [[a, b, c], [d, e, f], [g, h, i]] };
            to.store(
                both_axes!(of_filter, filter, 3 => 4).as_flattened(),
                Span { at: row * stride + span.at, ..span },
            );
        });
    }
}

/// Turns the sums at `len` positions from `at[0]` on into results from `at[1]` on, and says whether they are finite.
#[inline(always)]
pub(super) fn results<T: Real, V: Vector<T>>(
    sums: &Planes<'_, T>,
    at: [usize; 2],
    len: usize,
    add: bool,
    to: &mut Planes<'_, T>,
) -> bool {
    let mut zeros = V::zero();
    for position in (0..len).step_by(V::LANES) {
        let ([[mut a, mut b], [mut c, mut d]], place) =
            (both_axes!(to_target, sums.load(V::at(at[0] + position)), 4 => 2), V::at(at[1] + position));
        if add {
            let [[e, f], [g, h]] = to.load::<V, 2>(place);
            (a, b, c, d) = (a + e, b + f, c + g, d + h);
        }
        to.store(&[a, b, c, d], place);
        zeros = (a + b + (c + d))
            .pad(Span { at: position, len: len - position }, V::zero())
            .mul_add(V::zero(), zeros);
    }
    !zeros.has_nan()
}

/// One row of the transform of `len` squares of dy.
#[inline(always)]
pub(super) fn gradients<T: Real, V: Vector<T>>(
    dy: &Planes<'_, T>,
    row: usize,
    len: usize,
    to: &mut Planes<'_, T>,
) {
    for at in (0..len).step_by(V::LANES) {
        let [[a, b], [c, d]] = dy.load::<V, 2>(V::at(at));
        let pair = match row {
            0 => [a, b],
            1 => [a + c, b + d],
            2 => [a - c, b - d],
            _ => [c, d],
        };
        to.store(&Line::<T, V>::of_target(pair), V::at(at));
    }
}

/// Turns `len` sums from `at` on into filters, with a row of `to` for each tap.
#[inline(always)]
pub(super) fn weights<T: Real, V: Vector<T>>(
    sums: &Planes<'_, T>,
    at: usize,
    len: usize,
    reversed: bool,
    to: &mut [T],
) {
    sweep!(V, len, |span| {
        let filter = both_axes!(to_filter, sums.load(Span { at: at + span.at, ..span }), 4 => 3);
        for (tap, vector) in filter.as_flattened().iter().enumerate() {
            vector.store(to, Span { at: if reversed { 8 - tap } else { tap } * len + span.at, ..span });
        }
    });
}
