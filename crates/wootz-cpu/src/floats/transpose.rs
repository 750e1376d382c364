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
            let rows = Span { at: row, len: V::LANES.min(to.rows() - row) };
            let columns = Span { at: column, len: V::LANES.min(to.columns() - column) };
            if rows.len == V::LANES && columns.len == V::LANES {
                store_square(to, V::at(row), V::at(column), turned::<T, V>(from, V::at(column), V::at(row)));
            } else {
                store_square(to, rows, columns, turned::<T, V>(from, columns, rows));
            }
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
    // Zipping the first half of the rows with the second rotates the bits of an element's index by one place.
    for _ in 0..V::LANES.ilog2() {
        let before = square;
        for i in 0..V::LANES / 2 {
            [square[2 * i], square[2 * i + 1]] = before[i].zip(before[i + V::LANES / 2]);
        }
    }
    square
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
