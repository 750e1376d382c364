//! Transposes a matrix, one square of registers at a time, or without the empty lanes if it is very narrow.

use super::{MAX_LANES, Real, Span, Vector, vectorize};
use crate::operand::{Block, Rows};
use crate::share::cover;
use crate::simd::Arch;

/// Sets `to[r][c]` to `from[c][r]`.
pub(crate) fn transpose<T: Real>(arch: Arch, from: Rows<'_, T>, mut to: Block<'_, T>) {
    vectorize!(arch, by_shape::<T, _>(from, &mut to));
}

#[inline(always)]
fn by_shape<T: Real, V: Vector<T>>(from: Rows<'_, T>, to: &mut Block<'_, T>) {
    let (rows, columns) = (to.rows(), to.columns());
    macro_rules! try_widths {
        ($($width:literal)*) => {$(
            if const { 2 * $width <= V::LANES } {
                if rows == $width && from.stride == $width && columns >= 2 * V::LANES {
                    return deal::<T, V, $width>(from.data, to);
                }
                if columns == $width && rows >= 2 * V::LANES && let Some(to) = to.packed() {
                    return collect::<T, V, $width>(from, to);
                }
            }
        )*};
    }
    try_widths!(1 2 3 4 5 6 7 8);
    let spans = |len: usize| cover(len, V::LANES).map(move |at| Span { at, len: V::LANES.min(len) });
    for columns in spans(columns) {
        for rows in spans(rows) {
            if rows.len == V::LANES && columns.len == V::LANES {
                let (rows, columns) = (V::at(rows.at), V::at(columns.at));
                store_square(to, rows, columns, turned::<T, V>(from, columns, rows));
            } else {
                store_square(to, rows, columns, turned::<T, V>(from, columns, rows));
            }
        }
    }
}

/// Zips the first half of `count` vectors with the second, `rounds` times.
///
/// Taken as one list of `n` elements, each round doubles an element's index modulo `n - 1`. That transposes a matrix
/// of `2^rounds` rows, whatever its width.
#[inline(always)]
pub(super) fn shuffle<T: Real, V: Vector<T>>(
    mut vectors: [V; MAX_LANES],
    count: usize,
    rounds: u32,
) -> [V; MAX_LANES] {
    for _ in 0..rounds {
        let before = vectors;
        for i in 0..count / 2 {
            [vectors[2 * i], vectors[2 * i + 1]] = before[i].zip(before[i + count / 2]);
        }
    }
    vectors
}

/// Deals the elements of `from` to the `WIDTH` rows of `to` in turn. Two vectors' worth of each go at a time, so that
/// the halves of a [`shuffle`] are whole vectors at odd widths too.
#[inline(always)]
fn deal<T: Real, V: Vector<T>, const WIDTH: usize>(from: &[T], to: &mut Block<'_, T>) {
    for at in cover(to.columns(), 2 * V::LANES) {
        let from = &from[at * WIDTH..][..2 * V::LANES * WIDTH];
        let mut vectors = [V::zero(); MAX_LANES];
        for (i, vector) in vectors.iter_mut().enumerate().take(2 * WIDTH) {
            *vector = V::load(from, V::at(i * V::LANES));
        }
        let vectors = shuffle(vectors, 2 * WIDTH, V::LANES.ilog2() + 1);
        for row in 0..WIDTH {
            let to = &mut to.row(row)[at..][..2 * V::LANES];
            vectors[2 * row].store(to, V::at(0));
            vectors[2 * row + 1].store(to, V::at(V::LANES));
        }
    }
}

/// Undoes [`deal`].
#[inline(always)]
fn collect<T: Real, V: Vector<T>, const WIDTH: usize>(from: Rows<'_, T>, to: &mut [T]) {
    let len = to.len() / WIDTH;
    for at in cover(len, 2 * V::LANES) {
        let mut vectors = [V::zero(); MAX_LANES];
        for row in 0..WIDTH {
            let from = &from.row(row, len)[at..][..2 * V::LANES];
            (vectors[2 * row], vectors[2 * row + 1]) =
                (V::load(from, V::at(0)), V::load(from, V::at(V::LANES)));
        }
        for _ in 0..=V::LANES.ilog2() {
            let before = vectors;
            for i in 0..WIDTH {
                let (left, right) = (before[2 * i], before[2 * i + 1]);
                (vectors[i], vectors[i + WIDTH]) = (left.evens(right), left.odds(right));
            }
        }
        let to = &mut to[at * WIDTH..][..2 * V::LANES * WIDTH];
        for (i, vector) in vectors.iter().enumerate().take(2 * WIDTH) {
            vector.store(to, V::at(i * V::LANES));
        }
    }
}

/// The columns of a square of `from`, in the first vectors. Missing rows repeat the last.
#[inline(always)]
pub(crate) fn turned<T: Real, V: Vector<T>>(from: Rows<'_, T>, rows: Span, columns: Span) -> [V; MAX_LANES] {
    let (last, len) = (rows.len - 1, columns.len.min(V::LANES));
    let data = &from.data[rows.at * from.stride + columns.at..][..last * from.stride + len];
    let mut square = [V::zero(); MAX_LANES];
    for (i, vector) in square.iter_mut().enumerate().take(V::LANES) {
        // SAFETY: `data` reaches the end of the last row.
        *vector = unsafe { V::read(data.as_ptr().add(i.min(last) * from.stride), len) };
    }
    V::turn(square)
}

/// Stores the first vectors as rows.
#[inline(always)]
pub(crate) fn store_square<T: Real, V: Vector<T>>(
    to: &mut Block<'_, T>,
    rows: Span,
    columns: Span,
    square: [V; MAX_LANES],
) {
    let (start, stride) = to.part(rows.at..rows.at + rows.len, columns.at..columns.at + columns.len).raw();
    for (i, vector) in square.iter().enumerate().take(V::LANES) {
        if i < rows.len {
            // SAFETY: `part` checked these rows and columns against the block.
            unsafe { vector.write(start.add(i * stride), columns.len.min(V::LANES)) };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::simd;

    fn every_shape<T: Real>() {
        let sides = || (1..=10).chain([15, 16, 17, 31, 32, 33, 70]);
        for (rows, columns) in sides().flat_map(|rows| sides().map(move |columns| (rows, columns))) {
            for (from_stride, to_stride) in [(rows, columns), (rows + 1, columns), (rows, columns + 3)] {
                let from: Vec<T> = (0..(columns - 1) * from_stride + rows).map(|i| T::of(i as f64)).collect();
                let blank = vec![-T::ONE; rows * to_stride + MAX_LANES];
                let mut want = blank.clone();
                for (row, column) in (0..rows * columns).map(|i| (i / columns, i % columns)) {
                    want[row * to_stride + column] = from[column * from_stride + row];
                }
                for arch in simd::levels() {
                    let (from, mut got) = (Rows { data: &from, stride: from_stride }, blank.clone());
                    transpose(arch, from, Block::new(&mut got, [rows, columns], to_stride));
                    assert!(
                        got == want,
                        "{rows} x {columns}, strides {from_stride} and {to_stride}, on {arch:?}"
                    );
                }
            }
        }
    }

    #[test]
    fn every_shape_is_transposed_and_gaps_are_left_alone() {
        every_shape::<f32>();
        every_shape::<f64>();
    }
}
