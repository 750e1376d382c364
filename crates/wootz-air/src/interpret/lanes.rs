//! The values and the sets of a simdgroup's lanes.

use crate::ir::LANES;

/// One register of a simdgroup.
pub(super) type Lanes = [u64; LANES];
/// A set of lanes, one bit each.
pub(super) type Mask = u32;

/// The lanes of a mask, lowest first.
#[inline]
pub(super) fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES)?;
        mask &= mask - 1;
        Some(lane)
    })
}
