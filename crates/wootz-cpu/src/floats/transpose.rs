//! Transposes a matrix, one square of registers at a time.

use super::{MAX_LANES, Real, Span, Vector, vectorize};
use crate::operand::{Block, Rows};
use crate::simd::Arch;

/// Sets `to[r][c]` to `from[c][r]`.
pub(crate) fn transpose<T: Real>(arch: Arch, from: Rows<'_, T>, mut to: Block<'_, T>) {
    vectorize!(arch, squares::<T, _>(from, &mut to));
}

#[inline(always)]
fn squares<T: Real, V: Vector<T>>(from: Rows<'_, T>, to: &mut Block<'_, T>) {
    for column in (0..to.columns()).step_by(V::LANES) {
        for row in (0..to.rows()).step_by(V::LANES) {
            if row + V::LANES <= to.rows() && column + V::LANES <= to.columns() {
                square::<T, V>(from, to, V::at(row), V::at(column));
            } else {
                let rows = Span { at: row, len: V::LANES.min(to.rows() - row) };
                let columns = Span { at: column, len: V::LANES.min(to.columns() - column) };
                square::<T, V>(from, to, rows, columns);
            }
        }
    }
}

/// Zipping the first half of the rows with the second rotates the bits of an element's index by one place.
#[inline(always)]
fn square<T: Real, V: Vector<T>>(from: Rows<'_, T>, to: &mut Block<'_, T>, rows: Span, columns: Span) {
    let mut square = [V::zero(); MAX_LANES];
    for (i, vector) in square.iter_mut().enumerate().take(V::LANES) {
        *vector = V::load(
            from.data,
            Span { at: (columns.at + i.min(columns.len - 1)) * from.stride + rows.at, ..rows },
        );
    }
    for _ in 0..V::LANES.ilog2() {
        let before = square;
        for i in 0..V::LANES / 2 {
            [square[2 * i], square[2 * i + 1]] = before[i].zip(before[i + V::LANES / 2]);
        }
    }
    for (i, vector) in square.iter().enumerate().take(V::LANES) {
        if i < rows.len {
            vector.store(to.row(rows.at + i), columns);
        }
    }
}
