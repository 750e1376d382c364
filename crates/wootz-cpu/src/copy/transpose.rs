//! Transposes a plane, a square of 16-byte vectors at a time. Every 64-bit x86 and Arm processor has those.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use wootz_backend::task::CopyAxis;

use super::SIDE;
use crate::disjoint::Disjoint;
use crate::share::cover;
use crate::simd::prefetch;

type Vector = [u8; 16];

/// A packed copy of a tile of the input. Rows that lie a power of two apart would evict each other from the
/// cache if they were read in place, a vector at a time.
pub(super) type Stage<T> = [[T; SIDE]; SIDE];

/// Copies a plane whose input is contiguous along `rows` and whose output is contiguous along `columns`.
///
/// # Safety
/// No other thread uses the output elements that the two axes reach from `to`.
pub(super) unsafe fn plane<T: Pod>(
    [rows, columns]: [CopyAxis; 2],
    src: &[T],
    dst: &Disjoint<'_, T>,
    to: usize,
    stage: &mut Option<Stage<T>>,
) {
    let stage = stage.get_or_insert_with(|| [[T::zeroed(); SIDE]; SIDE]);
    let lanes = size_of::<Vector>() / size_of::<T>();
    for top in (0..rows.extent).step_by(SIDE) {
        for left in (0..columns.extent).step_by(SIDE) {
            let (height, width) = (SIDE.min(rows.extent - top), SIDE.min(columns.extent - left));
            // Stores this small and scattered would otherwise wait for memory a few at a time.
            for row in top..top + height {
                let first = dst.address(to + row * rows.dst + left);
                (0..width * size_of::<T>()).step_by(64).for_each(|line| prefetch(first + line));
            }
            for (column, staged) in stage[..width].iter_mut().enumerate() {
                let from = &src[top + (left + column) * columns.src..][..height];
                match from.first_chunk() {
                    Some(whole) => *staged = *whole,
                    None => staged[..height].copy_from_slice(from),
                }
            }
            let out = |row: usize, column: usize, len: usize| {
                let at = to + (top + row) * rows.dst + left + column;
                // SAFETY: each use below stays within `height` and `width`, and so within the caller's plane.
                unsafe { dst.slice(at..at + len) }
            };
            if height.min(width) < lanes {
                for row in 0..height {
                    out(row, 0, width).iter_mut().zip(&*stage).for_each(|(slot, staged)| *slot = staged[row]);
                }
                continue;
            }
            for row in cover(height, lanes) {
                for column in cover(width, lanes) {
                    let mut square = [Vector::default(); 16];
                    for (vector, staged) in square.iter_mut().zip(&stage[column..][..lanes]) {
                        vector.copy_from_slice(cast_slice(&staged[row..][..lanes]));
                    }
                    for (i, vector) in transposed::<T>(square)[..lanes].iter().enumerate() {
                        cast_slice_mut(out(row + i, column, lanes)).copy_from_slice(vector);
                    }
                }
            }
        }
    }
}

/// Transposes the leading vectors, as many as one has lanes: a perfect shuffle for each bit of a lane's number.
#[inline(always)]
fn transposed<T>(mut square: [Vector; 16]) -> [Vector; 16] {
    let lanes = size_of::<Vector>() / size_of::<T>();
    for _ in 0..lanes.ilog2() {
        let before = square;
        for i in 0..lanes / 2 {
            [square[2 * i], square[2 * i + 1]] = interleave::<T>(before[i], before[i + lanes / 2]);
        }
    }
    square
}

/// The elements of `a` and `b` in turn.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn interleave<T>(a: Vector, b: Vector) -> [Vector; 2] {
    use std::arch::x86_64::*;
    let (a, b) = (bytemuck::cast(a), bytemuck::cast(b));
    // SAFETY: SSE2 is part of x86-64.
    bytemuck::cast(unsafe {
        match size_of::<T>() {
            1 => [_mm_unpacklo_epi8(a, b), _mm_unpackhi_epi8(a, b)],
            2 => [_mm_unpacklo_epi16(a, b), _mm_unpackhi_epi16(a, b)],
            4 => [_mm_unpacklo_epi32(a, b), _mm_unpackhi_epi32(a, b)],
            _ => [_mm_unpacklo_epi64(a, b), _mm_unpackhi_epi64(a, b)],
        }
    })
}

/// The elements of `a` and `b` in turn.
#[cfg(not(target_arch = "x86_64"))]
#[inline(always)]
fn interleave<T>(a: Vector, b: Vector) -> [Vector; 2] {
    let size = size_of::<T>();
    bytemuck::cast(std::array::from_fn::<u8, 32, _>(|i| {
        [a, b][i / size % 2][i / (2 * size) * size + i % size]
    }))
}
