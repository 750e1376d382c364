//! How images are cut into tiles, and how a staged tile is laid out.

use std::ops::Range;

use super::Axis;
use crate::simd::MAX_LANES;
use crate::threads::{Cut, coordinates};

/// The most elements of one staged channel, unless even the most compact layout has more.
const MOST_STAGED: usize = 64 << 10;

/// What a layout is chosen for.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Tiling {
    pub images: usize,
    /// The most positions in a tile.
    pub positions: usize,
    pub lanes: usize,
    /// The cycles that the kernel spends on one vector of positions, for each staged channel.
    pub cycles: usize,
    /// So many positions beyond a whole number of vectors cost next to nothing.
    pub tail: usize,
    /// Whether every flat position must be a real one.
    pub dense: bool,
}

/// Whole images, or whole rows of one image, or a part of one row. Rows and columns count positions.
#[derive(Clone, Debug)]
pub(crate) struct Tile {
    pub images: Range<usize>,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// A staged channel is one copy of the tile for each pair of the axes' copies. Within a copy, and within a kernel's
/// results, a position lies at `image * image_pitch + row * pitch + column`.
///
/// Taps that share a copy make it longer than the tile, which leaves flat positions between the real ones. Kernels
/// compute those too, and they are thrown away. So a cheap kernel wants taps to share, and a dear one does not.
#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub rows: Axis,
    pub columns: Axis,
    /// Of the images, the rows and the columns.
    pub cuts: [Cut; 3],
    pub pitch: usize,
    pub image_pitch: usize,
    /// The distance between copies.
    pub copy_len: usize,
}

impl Layout {
    /// The layout that makes staging and computing a tile cheapest.
    pub(crate) fn choose(rows: Axis, columns: Axis, tiling: Tiling) -> Self {
        let extents = [tiling.images, rows.positions, columns.positions];
        let [images, down, across] = Tile::cuts(extents, tiling.positions, MAX_LANES);
        let options =
            |axis: Axis, size: usize| [axis.clone().sharing(2 * size.max(axis.taps.len())), axis.sharing(0)];
        let (rows, columns) = (options(rows, down.size), options(columns, across.size));
        let cost = |&(r, c): &(usize, usize)| {
            let (lines, pitch) = (down.size + rows[r].reach, across.size + columns[c].reach);
            let runs = rows[r].copies.len() * columns[c].copies.len() * images.size * lines;
            let run = 3 + if columns[c].step > 2 { pitch } else { 2 * pitch.div_ceil(tiling.lanes) };
            let flat = ((images.size - 1) * lines + down.size - 1) * pitch + across.size;
            let unfit = tiling.dense && flat > images.size * down.size * across.size;
            (
                unfit,
                (runs * pitch).max(MOST_STAGED),
                runs * run + flat.saturating_sub(tiling.tail).div_ceil(tiling.lanes).max(1) * tiling.cycles,
            )
        };
        let (r, c) = [(0, 0), (0, 1), (1, 0), (1, 1)].into_iter().min_by_key(cost).unwrap_or_default();
        Self::new(rows[r].clone(), columns[c].clone(), [images, down, across])
    }

    fn new(rows: Axis, columns: Axis, cuts: [Cut; 3]) -> Self {
        let pitch = cuts[2].size + columns.reach;
        let image_pitch = (cuts[1].size + rows.reach) * pitch;
        Self { rows, columns, cuts, pitch, image_pitch, copy_len: padded(cuts[0].size * image_pitch) }
    }

    /// The layout that stages this one's target, with a copy for each phase and the real positions side by side.
    pub(crate) fn of_target(&self) -> Self {
        Self::new(self.rows.of_target(), self.columns.of_target(), self.cuts)
    }

    pub(crate) fn tiles(&self) -> usize {
        self.cuts.map(Cut::count).iter().product()
    }

    #[inline]
    pub(crate) fn tile(&self, index: usize) -> Tile {
        Tile::of(self.cuts, index)
    }

    /// The flat positions from a tile's first real one to its last.
    #[inline]
    pub(crate) fn flat(&self, tile: &Tile) -> usize {
        (tile.images.len() - 1) * self.image_pitch + (tile.rows.len() - 1) * self.pitch + tile.columns.len()
    }

    /// Where the real positions of the largest tile lie. Those of any other tile are the first of these.
    pub(crate) fn real_positions(&self) -> impl Iterator<Item = usize> {
        let [images, rows, columns] = self.cuts.map(|cut| cut.size);
        let starts =
            (0..images * rows).map(move |line| line / rows * self.image_pitch + line % rows * self.pitch);
        starts.flat_map(move |start| start..start + columns)
    }

    /// The room for one result at each flat position of any tile, in whole vectors.
    pub(crate) fn results_len(&self) -> usize {
        padded(self.flat(&self.tile(0)))
    }

    /// The distance between staged channels.
    #[inline]
    pub(crate) fn channel_len(&self) -> usize {
        self.rows.copies.len() * self.columns.copies.len() * self.copy_len
    }

    #[inline]
    pub(crate) fn phases(&self) -> usize {
        self.rows.phases.len() * self.columns.phases.len()
    }

    /// For each phase, its taps in row order: each one's row and column in the window, and its offset in a channel.
    pub(crate) fn taps(&self) -> Vec<Vec<([usize; 2], usize)>> {
        let mut phases = vec![Vec::new(); self.phases()];
        for row in &self.rows.taps {
            for column in &self.columns.taps {
                let copy = row.copy * self.columns.copies.len() + column.copy;
                let offset = copy * self.copy_len + row.shift * self.pitch + column.shift;
                phases[row.phase * self.columns.phases.len() + column.phase]
                    .push(([row.index, column.index], offset));
            }
        }
        phases
    }
}

impl Tile {
    /// Cuts so many images, rows and columns into tiles of about `most` positions, and rows into multiples of `unit`.
    pub(crate) fn cuts([images, rows, columns]: [usize; 3], most: usize, unit: usize) -> [Cut; 3] {
        let across = Cut::at_most(columns, most, unit);
        let down = Cut::at_most(rows, if across.count() > 1 { 1 } else { most / across.size }, 1);
        let whole = across.count() == 1 && down.count() == 1;
        [Cut::at_most(images, if whole { most / (down.size * across.size) } else { 1 }, 1), down, across]
    }

    #[inline]
    pub(crate) fn of(cuts: [Cut; 3], index: usize) -> Self {
        let [images, rows, columns] = coordinates(index, cuts.map(Cut::count));
        Self { images: cuts[0].part(images), rows: cuts[1].part(rows), columns: cuts[2].part(columns) }
    }

    /// How many real positions it has.
    pub(crate) fn positions(&self) -> usize {
        self.images.len() * self.rows.len() * self.columns.len()
    }
}

/// An odd number of cache lines, so that the same place in many such buffers is spread over the cache's sets.
pub(crate) fn padded(len: usize) -> usize {
    (len.div_ceil(MAX_LANES) | 1) * MAX_LANES
}
