//! Transposes a plane, a square of 16-byte vectors at a time. Every 64-bit x86 and Arm processor has those.

use bytemuck::{Pod, cast, cast_slice, cast_slice_mut};
use wootz_backend::task::CopyAxis;

use super::SIDE;
use crate::kernel::Disjoint;
use crate::simd::{Baseline, Isa, prefetch_run};
use crate::threads::cover;

type Bytes = [u8; 16];

/// A packed copy of a tile of the input. Rows that lie a power of two apart would evict each other from the
/// cache if they were read in place, a vector at a time.
pub(super) type Stage<T> = [[T; SIDE]; SIDE];

/// Copies a plane whose input is contiguous along `rows` and whose output is contiguous along `columns`.
pub(super) fn plane<T: Pod>(
    [rows, columns]: [CopyAxis; 2],
    src: &[T],
    dst: &mut Disjoint<'_, T>,
    to: usize,
    stage: &mut Option<Stage<T>>,
) {
    let stage = stage.get_or_insert_with(|| [[T::zeroed(); SIDE]; SIDE]);
    let lanes = size_of::<Bytes>() / size_of::<T>();
    for top in (0..rows.extent).step_by(SIDE) {
        for left in (0..columns.extent).step_by(SIDE) {
            let (height, width) = (SIDE.min(rows.extent - top), SIDE.min(columns.extent - left));
            // Stores this small and scattered would otherwise wait for memory a few at a time.
            for row in top..top + height {
                prefetch_run(dst.address(to + row * rows.dst + left), width * size_of::<T>());
            }
            for (column, staged) in stage[..width].iter_mut().enumerate() {
                let from = &src[top + (left + column) * columns.src..][..height];
                match from.first_chunk() {
                    Some(whole) => *staged = *whole,
                    None => staged[..height].copy_from_slice(from),
                }
            }
            let run = |row: usize, column: usize, len: usize| {
                let at = to + (top + row) * rows.dst + left + column;
                at..at + len
            };
            if height.min(width) < lanes {
                for row in 0..height {
                    dst.slice(run(row, 0, width))
                        .iter_mut()
                        .zip(&*stage)
                        .for_each(|(slot, staged)| *slot = staged[row]);
                }
                continue;
            }
            for row in cover(height, lanes) {
                for column in cover(width, lanes) {
                    let mut square = [Bytes::default(); 16];
                    for (vector, staged) in square.iter_mut().zip(&stage[column..][..lanes]) {
                        vector.copy_from_slice(cast_slice(&staged[row..][..lanes]));
                    }
                    for (i, vector) in transposed::<T>(square)[..lanes].iter().enumerate() {
                        cast_slice_mut(dst.slice(run(row + i, column, lanes))).copy_from_slice(vector);
                    }
                }
            }
        }
    }
}

/// Transposes the leading vectors, as many as one has lanes: a perfect shuffle for each bit of a lane's number.
#[inline(always)]
fn transposed<T>(mut square: [Bytes; 16]) -> [Bytes; 16] {
    let lanes = size_of::<Bytes>() / size_of::<T>();
    for _ in 0..lanes.ilog2() {
        let before = square;
        for i in 0..lanes / 2 {
            [square[2 * i], square[2 * i + 1]] =
                cast(Baseline.zip::<T>(cast(before[i]), cast(before[i + lanes / 2])));
        }
    }
    square
}
