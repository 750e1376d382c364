//! Copies between strided views.
//!
//! The views are cut into boxes that fit the first-level cache and that span whole cache lines on both sides,
//! whatever the order of the axes. Within a box the order of the loops is then free:
//! - where each side is contiguous along a different axis, those two are [transposed](transpose) in registers;
//! - otherwise the output's innermost axis runs innermost, or the box's longest if that one is short.

mod transpose;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use smallvec::SmallVec;
use wootz_backend::MAX_RANK;
use wootz_backend::task::CopyAxis;

use crate::kernel::Disjoint;
use crate::threads::{Schedule, Threads, streaming};

/// Elements that a box spans along the fastest axes of each view.
const SIDE: usize = 64;
/// Loops shorter than this are not worth running innermost, or transposing. A guess.
const SHORT: usize = 8;
/// Bytes in a box whose runs are read and written in order. A guess.
const STREAMED_BYTES: usize = 256 << 10;

type Axes = SmallVec<[CopyAxis; MAX_RANK]>;

/// A planned copy.
pub(crate) struct Copier {
    size: usize,
    tiling: Tiling,
    schedule: Schedule,
}

impl Copier {
    /// For elements of `size` bytes. The axes come by falling `dst` stride, and reach no output element twice.
    pub(crate) fn new(threads: Threads, size: usize, axes: &[CopyAxis]) -> Self {
        let (tiling, count) =
            (Tiling::new(axes, size), axes.iter().map(|axis| axis.extent).product::<usize>());
        Self { size, schedule: threads.schedule(tiling.count(), streaming(2 * count * size), 0), tiling }
    }

    pub(crate) fn copy(&self, src: &[u8], dst: &mut [u8]) {
        match self.size {
            1 => self.copy_as(src, dst),
            2 => self.copy_as::<u16>(cast_slice(src), cast_slice_mut(dst)),
            4 => self.copy_as::<u32>(cast_slice(src), cast_slice_mut(dst)),
            _ => self.copy_as::<u64>(cast_slice(src), cast_slice_mut(dst)),
        }
    }

    fn copy_as<T: Pod + Send + Sync>(&self, src: &[T], dst: &mut [T]) {
        let dst = Disjoint::new(dst);
        self.schedule.run::<u8>(&mut [], &|_, tiles| {
            // SAFETY: tiles cover different elements of the output.
            let (mut dst, mut stage) = (unsafe { dst.share() }, None);
            for (from, to, tile) in tiles.map(|index| self.tiling.tile(index)) {
                let (outer, plane) = tile.split_last_chunk().expect("a tiling has two axes or more");
                for_each_offset(outer, from, to, &mut |from, to| match self.tiling.transposes {
                    true => transpose::plane(*plane, &src[from..], &mut dst, to, &mut stage),
                    false => copy_plane(*plane, &src[from..], &mut dst, to),
                });
            }
        });
    }
}

/// How the views are cut into boxes.
struct Tiling {
    /// At least two, in the order of the loops within a box.
    axes: Axes,
    /// A box's extent along each.
    sides: SmallVec<[usize; MAX_RANK]>,
    /// Whether the input is contiguous along the second last axis, and the output along the last.
    transposes: bool,
}

impl Tiling {
    fn new(axes: &[CopyAxis], size: usize) -> Self {
        let mut axes: Axes = axes.iter().copied().filter(|axis| axis.extent > 1).collect();
        while axes.len() < 2 {
            axes.insert(0, CopyAxis { extent: 1, dst: 0, src: 0 });
        }
        let last = axes.len() - 1;
        let by_dst = (0..axes.len()).rev();
        let mut by_src: SmallVec<[usize; MAX_RANK]> = by_dst.clone().collect();
        by_src.sort_by_key(|&i| axes[i].src.wrapping_sub(1)); // Broadcast axes last: they add no lines to read.

        let mut sides: SmallVec<[usize; MAX_RANK]> = axes.iter().map(|_| 1).collect();
        for order in [&by_dst.clone().collect(), &by_src] {
            let mut spanned = 1;
            for &i in order {
                sides[i] = sides[i].max(SIDE.div_ceil(spanned).min(axes[i].extent));
                spanned *= sides[i];
            }
        }
        // Long runs that are read and written in order need no help from the cache.
        let streams = axes[last].src <= 1 && axes[last].extent >= SIDE;
        let volume = if streams { STREAMED_BYTES / size } else { SIDE * SIDE };
        for i in by_dst {
            let room = (volume / sides.iter().product::<usize>()).max(1);
            sides[i] = (sides[i] * room).min(axes[i].extent);
        }

        let mut tiling = Self { axes, sides, transposes: false };
        let across = by_src[0];
        tiling.transposes = tiling.axes[last].dst == 1
            && tiling.axes[last].src > 1
            && tiling.axes[across].src == 1
            && tiling.sides[last].min(tiling.sides[across]) >= SHORT;
        if tiling.transposes {
            tiling.swap(across, last - 1);
        } else if tiling.sides[last] < SHORT {
            let longest = (0..=last).max_by_key(|&i| tiling.sides[i]).unwrap_or(last);
            tiling.swap(longest, last);
        }
        tiling
    }

    fn swap(&mut self, a: usize, b: usize) {
        self.axes.swap(a, b);
        self.sides.swap(a, b);
    }

    fn count(&self) -> usize {
        self.axes.iter().zip(&self.sides).map(|(axis, &side)| axis.extent.div_ceil(side)).product()
    }

    /// Where a box starts in the input and in the output, and its axes.
    fn tile(&self, mut index: usize) -> (usize, usize, Axes) {
        let (mut from, mut to, mut tile) = (0, 0, self.axes.clone());
        for (axis, &side) in tile.iter_mut().zip(&self.sides).rev() {
            let count = axis.extent.div_ceil(side);
            let start = index % count * side;
            index /= count;
            from += start * axis.src;
            to += start * axis.dst;
            axis.extent = side.min(axis.extent - start);
        }
        (from, to, tile)
    }
}

fn for_each_offset(axes: &[CopyAxis], from: usize, to: usize, visit: &mut dyn FnMut(usize, usize)) {
    let Some((axis, inner)) = axes.split_first() else { return visit(from, to) };
    for i in 0..axis.extent {
        for_each_offset(inner, from + i * axis.src, to + i * axis.dst, visit);
    }
}

fn copy_plane<T: Copy>([rows, run]: [CopyAxis; 2], src: &[T], dst: &mut Disjoint<'_, T>, to: usize) {
    for row in 0..rows.extent {
        let src = &src[row * rows.src..][..(run.extent - 1) * run.src + 1];
        let to = to + row * rows.dst;
        if run.dst == 1 {
            let dst = dst.slice(to..to + run.extent);
            match run.src {
                0 => dst.fill(src[0]),
                1 => dst.copy_from_slice(src),
                step => dst.iter_mut().enumerate().for_each(|(i, slot)| *slot = src[i * step]),
            }
        } else {
            for i in 0..run.extent {
                let at = to + i * run.dst;
                dst.slice(at..at + 1)[0] = src[i * run.src];
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::{Bytes, Rng, assert_same};

    fn check(size: usize, axes: &[CopyAxis], rng: &mut Rng) {
        let span = |stride: fn(&CopyAxis) -> usize| {
            1 + axes.iter().map(|a| (a.extent - 1) * stride(a)).sum::<usize>()
        };
        let src = Bytes::pack(size, &(0..span(|a| a.src)).map(|_| rng.bits()).collect::<Vec<_>>());
        let mut dst = Bytes::junk(size * span(|a| a.dst));
        let (elements, mut want) = (src.unpack(size), dst.unpack(size));
        for_each_offset(axes, 0, 0, &mut |from, to| want[to] = elements[from]);
        Copier::new(Threads::available(), size, axes).copy(&src, &mut dst);
        assert_same(&dst.unpack(size), &want, &(size, axes));
    }

    #[test]
    fn transposes_of_every_size_and_remainder() {
        let rng = &mut Rng(1);
        for size in [1, 2, 4, 8] {
            for (rows, columns) in
                [(7, 200), (8, 8), (16, 16), (9, 700), (700, 17), (64, 64), (65, 127), (400, 700)]
            {
                let axes = [
                    CopyAxis { extent: rows, dst: columns, src: 1 },
                    CopyAxis { extent: columns, dst: 1, src: rows },
                ];
                assert_eq!(Tiling::new(&axes, size).transposes, rows >= SHORT);
                check(size, &axes, rng);
            }
        }
    }

    #[test]
    fn long_runs_are_shared_out() {
        for (dst, src) in [(1, 1), (1, 0), (1, 2), (2, 1)] {
            check(8, &[CopyAxis { extent: STREAMED_BYTES / 4 + 5, dst, src }], &mut Rng(2));
        }
    }

    #[test]
    fn permuted_stepped_and_broadcast_views() {
        let rng = &mut Rng(3);
        for _ in 0..300 {
            let mut axes = Vec::new();
            let mut dst = rng.pick(&[1, 1, 1, 2]);
            for _ in 0..1 + rng.below(MAX_RANK) {
                let extent = rng.pick(&[1, 2, 3, 8, 19, 70]);
                if dst * extent < 30_000 {
                    axes.insert(0, CopyAxis { extent, dst, src: 0 });
                    dst = dst * extent + rng.pick(&[0, 0, 1]);
                }
            }
            let mut unplaced: Vec<usize> = (0..axes.len()).collect();
            let mut src = rng.pick(&[1, 1, 1, 3]);
            while !unplaced.is_empty() {
                let axis = &mut axes[unplaced.swap_remove(rng.below(unplaced.len()))];
                if rng.below(8) > 0 {
                    axis.src = src;
                    src *= axis.extent;
                }
            }
            check(rng.pick(&[1, 2, 4, 8]), &axes, rng);
        }
    }
}
