//! Transposes a matrix, one square of registers at a time, or without the empty lanes if it is very narrow.

use crate::kernel::{MatMut, MatRef};
use crate::simd::{Arch, MAX_LANES, Real, Simd, Span, Square, Vector, perfect_shuffle, vectorize};
use crate::threads::cover;

/// Sets `to[r][c]` to `from[c][r]`.
pub(crate) fn transpose<T: Real>(arch: Arch, from: MatRef<'_, T>, mut to: MatMut<'_, T>) {
    vectorize!(arch, |v| by_shape(v, from, &mut to));
}

#[inline(always)]
fn by_shape<T: Real, V: Simd<T>>(v: V, from: MatRef<'_, T>, to: &mut MatMut<'_, T>) {
    let (rows, columns) = (to.rows(), to.columns());
    macro_rules! try_widths {
        ($($width:literal)*) => {$(
            if const { 2 * $width <= V::LANES } {
                if rows == $width && from.stride == $width && columns >= 2 * V::LANES {
                    return deal::<T, V, $width>(v, from.data, to);
                }
                if columns == $width && rows >= 2 * V::LANES && let Some(to) = to.packed() {
                    return collect::<T, V, $width>(v, from, to);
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
                store_square(to, rows, columns, load_transposed(v, from, columns, rows));
            } else {
                store_square(to, rows, columns, load_transposed(v, from, columns, rows));
            }
        }
    }
}

/// Deals the elements of `from` to the `WIDTH` rows of `to` in turn. Two vectors' worth of each go at a time, so that
/// the halves of a [`perfect_shuffle`] are whole vectors at odd widths too.
#[inline(always)]
fn deal<T: Real, V: Simd<T>, const WIDTH: usize>(v: V, from: &[T], to: &mut MatMut<'_, T>) {
    for at in cover(to.columns(), 2 * V::LANES) {
        let from = &from[at * WIDTH..][..2 * V::LANES * WIDTH];
        let mut vectors = [v.zero(); MAX_LANES];
        for (i, vector) in vectors.iter_mut().enumerate().take(2 * WIDTH) {
            *vector = v.load(from, V::at(i * V::LANES));
        }
        let vectors = perfect_shuffle(vectors, 2 * WIDTH, V::LANES.ilog2() + 1);
        for row in 0..WIDTH {
            let to = &mut to.row(row)[at..][..2 * V::LANES];
            vectors[2 * row].store(to, V::at(0));
            vectors[2 * row + 1].store(to, V::at(V::LANES));
        }
    }
}

/// Undoes [`deal`].
#[inline(always)]
fn collect<T: Real, V: Simd<T>, const WIDTH: usize>(v: V, from: MatRef<'_, T>, to: &mut [T]) {
    let len = to.len() / WIDTH;
    for at in cover(len, 2 * V::LANES) {
        let mut vectors = [v.zero(); MAX_LANES];
        for row in 0..WIDTH {
            let from = &from.row(row, len)[at..][..2 * V::LANES];
            (vectors[2 * row], vectors[2 * row + 1]) =
                (v.load(from, V::at(0)), v.load(from, V::at(V::LANES)));
        }
        for _ in 0..=V::LANES.ilog2() {
            let before = vectors;
            for i in 0..WIDTH {
                [vectors[i], vectors[i + WIDTH]] = before[2 * i].unzip(before[2 * i + 1]);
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
pub(crate) fn load_transposed<T: Real, V: Simd<T>>(
    v: V,
    from: MatRef<'_, T>,
    rows: Span,
    columns: Span,
) -> Square<T, V> {
    let (last, len) = (rows.len - 1, columns.len.min(V::LANES));
    let data = &from.data[rows.at * from.stride + columns.at..][..last * from.stride + len];
    let mut square = [v.zero(); MAX_LANES];
    for (i, vector) in square.iter_mut().enumerate().take(V::LANES) {
        // SAFETY: `data` reaches the end of the last row.
        *vector = unsafe { v.read(data.as_ptr().add(i.min(last) * from.stride), len) };
    }
    Vector::transpose(square)
}

/// Stores the first vectors as rows.
#[inline(always)]
pub(crate) fn store_square<T: Real, V: Simd<T>>(
    to: &mut MatMut<'_, T>,
    rows: Span,
    columns: Span,
    square: Square<T, V>,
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
                for arch in Arch::all() {
                    let (from, mut got) = (MatRef { data: &from, stride: from_stride }, blank.clone());
                    transpose(arch, from, MatMut::new(&mut got, [rows, columns], to_stride));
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
