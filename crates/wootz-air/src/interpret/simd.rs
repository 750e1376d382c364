//! The operations across lanes. They add and multiply in the same order as `cuda/prelude.cuh`.

use std::array::from_fn;

use super::lanes::{Lanes, Mask, lanes};
use crate::ir::{Extent, Fold, LANES};

/// The values with zero in the lanes that are not active.
pub(super) fn active_only(values: &Lanes, mask: Mask) -> Lanes {
    from_fn(|lane| if mask >> lane & 1 == 1 { values[lane] } else { 0 })
}

/// The active lanes whose value is not zero.
#[inline]
pub(super) fn ballot(values: &Lanes, mask: Mask) -> Mask {
    values.iter().enumerate().fold(0, |votes, (lane, &value)| votes | Mask::from(value != 0) << lane) & mask
}

pub(super) fn fold(fold: Fold, values: &Lanes, mask: Mask) -> Lanes {
    let Fold { op, identity, width, extent } = fold;
    let combine = |a: u64, b: u64| op.evaluate([a, b, a]);
    if mask != Mask::MAX {
        let mut results = [identity; LANES];
        for first in (0..LANES).step_by(width) {
            let mut so_far = identity;
            for lane in lanes(mask >> first & Mask::MAX >> (LANES - width)).map(|position| first + position) {
                let before = so_far;
                so_far = combine(before, values[lane]);
                results[lane] = if extent == Extent::Exclusive { before } else { so_far };
            }
            if extent == Extent::All {
                results[first..first + width].fill(so_far);
            }
        }
        return results;
    }
    let mut values = *values;
    let distances = (0..width.ilog2()).map(|power| 1usize << power);
    if extent == Extent::All {
        for distance in distances.rev() {
            values = from_fn(|lane| combine(values[lane], values[lane ^ distance]));
        }
        return values;
    }
    for distance in distances {
        values = from_fn(|lane| match lane % width >= distance {
            true => combine(values[lane - distance], values[lane]),
            false => values[lane],
        });
    }
    match extent {
        Extent::Exclusive => from_fn(|lane| if lane % width == 0 { identity } else { values[lane - 1] }),
        _ => values,
    }
}

/// See [`Inst::MatrixProduct`](crate::ir::Inst::MatrixProduct).
pub(super) fn matrix_product(args: [&Lanes; 6], mask: Mask) -> [Lanes; 2] {
    let place = |lane: usize| ((lane >> 2 & 4) | (lane >> 1 & 3), (lane >> 1 & 4) | (lane << 1 & 2));
    let [a, b, mut c] = [0, 2, 4].map(|first| {
        let mut matrix = [[0f32; 8]; 8];
        for lane in lanes(mask) {
            let (row, column) = place(lane);
            matrix[row][column] = f32::from_bits(args[first][lane] as u32);
            matrix[row][column + 1] = f32::from_bits(args[first + 1][lane] as u32);
        }
        matrix
    });
    for (sums, factors) in c.iter_mut().zip(&a) {
        for (factor, row) in factors.iter().zip(&b) {
            *sums = from_fn(|column| factor.mul_add(row[column], sums[column]));
        }
    }
    [0, 1].map(|element| from_fn(|lane| c[place(lane).0][place(lane).1 + element].to_bits().into()))
}
