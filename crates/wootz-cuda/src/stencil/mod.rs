//! Tiles for small sliding windows, shared by pooling and depthwise convolution; the host's side of
//! `stencil.cuh`.
//!
//! A block copies its sources to shared memory and its results back in 16-byte vectors, whatever the width
//! and alignment of the image, because whole rows and planes are contiguous. The window is compiled in and
//! the image's size is not, so one kernel serves a layer at many resolutions.

#[cfg(test)]
pub(crate) mod samples;
mod window;

use bytemuck::{Pod, Zeroable};
use wootz_backend::task::Slide;

pub(crate) use self::window::{Planes, Window};
use crate::headers::Divisor;
use crate::runtime::{Card, Kernel};

/// Bytes of sources and results in a tile.
const TILE_BYTES: usize = 26_000;
/// The most threads in a block.
const TILE_THREADS: usize = 128;
/// Rows of pixels that a patch advances by.
const PATCH_ROWS: usize = 8;
/// Columns of pixels that it advances by.
const PATCH_COLUMNS: usize = 2;
/// Sources that a patch may grow to. They are held in registers.
const PATCH_SOURCES: usize = 110;
/// Beyond these, unrolling a window costs too much compile time or too many registers.
const MOST_TAPS: usize = 169;
const MOST_STRIDE: usize = 7;
const MOST_REACH: usize = 48;

/// Whether results are windows and sources are pixels, or the other way round.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Direction {
    Forward,
    Backward,
}

impl Direction {
    /// The lengths of the results' and the sources' axis.
    fn lengths(self, slide: Slide) -> (usize, usize) {
        match self {
            Self::Forward => (slide.output, slide.input),
            Self::Backward => (slide.input, slide.output),
        }
    }

    /// How many results a patch has along an axis.
    fn results(self, slide: Slide, cells: usize) -> usize {
        if self == Self::Forward { cells } else { cells * slide.stride }
    }

    /// The most sources that a run of results depends on.
    fn sources(self, slide: Slide, results: usize) -> usize {
        match self {
            Self::Forward => (results - 1) * slide.stride + slide.span(),
            Self::Backward => (results - 1 + slide.reach()) / slide.stride + 1,
        }
    }
}

/// The size of an array's planes, and the most of one that a tile takes. Rows come first.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Extent {
    whole: [usize; 2],
    tile: [usize; 2],
}

/// An array's planes, and where its tile lies in shared memory.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Image {
    height: u32,
    width: u32,
    /// Elements between the tile's rows.
    pitch: u32,
    /// The tile's offset in bytes.
    area: u32,
}

/// How many patches a tile has down and across each plane.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Patches([Divisor; 2]);

/// How the results are cut into tiles.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Tiling {
    planes: u64,
    /// Planes, rows and columns in a tile.
    tile: [u32; 3],
    /// Tiles down and across a plane.
    tiles: [Divisor; 2],
    patches: Patches,
    /// How many tiles ahead a block prefetches. On an H200 that takes 8% off a depthwise convolution.
    ahead: u32,
}

/// A window, and the tiles and patches that suit it.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Stencil {
    way: Direction,
    slides: [Slide; 2],
    /// Windows, or strides of pixels, in a patch.
    cells: [usize; 2],
    planes: usize,
    /// Planes in a tile. With more than one, the tile has all of each.
    pub(crate) tile_planes: usize,
    pub(crate) results: Extent,
}

impl Stencil {
    /// The stencil for `planes` of `size`-byte elements, if the window is small enough.
    pub(crate) fn new(
        way: Direction,
        slides: [Slide; 2],
        planes: usize,
        size: usize,
        card: &Card,
    ) -> Option<Self> {
        let small = |slide: &Slide| {
            slide.stride <= MOST_STRIDE
                && slide.reach().max(slide.before).max(slide.after) <= MOST_REACH
                && slide.input < 1 << 30
        };
        if !slides.iter().all(small) || slides[0].kernel * slides[1].kernel > MOST_TAPS {
            return None;
        }
        let whole = slides.map(|slide| way.lengths(slide).0);
        let cells = patch_cells(way, slides, size);
        let mut stencil =
            Self { way, slides, cells, planes, tile_planes: 1, results: Extent { whole, tile: whole } };

        // Small arrays get small tiles, to keep the whole card busy.
        let plane_bytes = stencil.tile_bytes(whole, size);
        let budget = (planes * plane_bytes / (2 * card.multiprocessors)).clamp(4096, TILE_BYTES);
        if plane_bytes <= budget {
            stencil.tile_planes = (budget / plane_bytes).min(planes);
        } else {
            stencil.results.tile = stencil.cut_plane(budget, size);
        }
        Some(stencil)
    }

    /// The same tiles over only the first `planes`, with at most `most` of them in a tile.
    pub(crate) fn over(self, planes: usize, most: usize) -> Self {
        Self { planes, tile_planes: self.tile_planes.min(planes).min(most), ..self }
    }

    fn patch(&self, way: Direction) -> [usize; 2] {
        [0, 1].map(|axis| way.results(self.slides[axis], self.cells[axis]))
    }

    fn tile_bytes(&self, tile: [usize; 2], size: usize) -> usize {
        let results = Extent { tile, ..self.results };
        let [height, width] = Self { results, ..*self }.sources(self.way, results).tile;
        (tile[0] * tile[1] + height * width) * size
    }

    /// Bands of whole rows if they can be tall enough that few rows are read twice; else parts of bands.
    fn cut_plane(&self, budget: usize, size: usize) -> [usize; 2] {
        let (whole, patch) = (self.results.whole, self.patch(self.way));
        let longest = |axis: usize, mut tile: [usize; 2]| {
            let step = patch[axis];
            let lengths = (1..=whole[axis].div_ceil(step)).map(|patches| patches * step);
            let fitting = lengths.take_while(|&length| {
                tile[axis] = length.min(whole[axis]);
                self.tile_bytes(tile, size) <= budget
            });
            let tiles = whole[axis].div_ceil(fitting.last().unwrap_or(step));
            whole[axis].div_ceil(tiles).next_multiple_of(step).min(whole[axis])
        };
        let overlap = self.slides[0].overlap();
        let tall = self.way.results(self.slides[0], (4 * overlap).div_ceil(self.slides[0].stride).max(1));
        let height = tall.next_multiple_of(patch[0]).min(whole[0]);
        if self.tile_bytes([height, whole[1]], size) <= budget {
            [longest(0, whole), whole[1]]
        } else {
            let height = (2 * tall).next_multiple_of(patch[0]).min(whole[0]);
            [height, longest(1, [height, 0])]
        }
    }

    /// What `results`, made in direction `way`, depend on. An axis that tiles do not divide is taken whole.
    pub(crate) fn sources(&self, way: Direction, results: Extent) -> Extent {
        let whole = self.slides.map(|slide| way.lengths(slide).1);
        let tile = [0, 1].map(|axis| match self.tiles()[axis] {
            1 => whole[axis],
            _ => way.sources(self.slides[axis], results.tile[axis]).min(whole[axis]),
        });
        Extent { whole, tile }
    }

    /// Places a tile of `size`-byte elements at `*end` in shared memory, and moves that on.
    pub(crate) fn place(&self, extent: Extent, size: usize, end: &mut usize) -> Image {
        let (width, per_vector) = (extent.whole[1], 16 / size);
        // Rows that are copied one by one keep their alignment, and their whole vectors must not meet.
        let pitch = match self.tiles()[1] {
            1 => width,
            _ => extent.tile[1].next_multiple_of(per_vector) + 2 * per_vector + width % per_vector,
        };
        let area = *end as u32;
        *end += (self.tile_planes * extent.tile[0] * pitch * size).next_multiple_of(16) + 32;
        Image { height: extent.whole[0] as u32, width: width as u32, pitch: pitch as u32, area }
    }

    /// Tiles down and across a plane.
    pub(crate) fn tiles(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.results.whole[axis].div_ceil(self.results.tile[axis]))
    }

    /// Tiles in all.
    pub(crate) fn blocks(&self) -> usize {
        self.planes.div_ceil(self.tile_planes) * self.tiles()[0] * self.tiles()[1]
    }

    fn patch_counts(&self, way: Direction, results: Extent) -> [usize; 2] {
        [0, 1].map(|axis| results.tile[axis].div_ceil(self.patch(way)[axis]))
    }

    /// The patches of a tile of `results` that is made in direction `way`.
    pub(crate) fn patches(&self, way: Direction, results: Extent) -> Patches {
        Patches(self.patch_counts(way, results).map(Divisor::new))
    }

    /// Patches in each plane of a tile.
    pub(crate) fn patches_per_plane(&self) -> usize {
        self.patch_counts(self.way, self.results).iter().product()
    }

    /// The most threads that a block may have.
    pub(crate) fn most_threads(&self) -> usize {
        TILE_THREADS
    }

    /// The block size that shares a tile's patches evenly.
    pub(crate) fn threads(&self) -> usize {
        let patches = self.tile_planes * self.patches_per_plane();
        patches.div_ceil(patches.div_ceil(TILE_THREADS)).next_multiple_of(32).max(64)
    }

    pub(crate) fn tiling(&self, card: &Card) -> Tiling {
        let [height, width] = self.results.tile;
        Tiling {
            planes: self.planes as u64,
            tile: [self.tile_planes, height, width].map(|extent| extent as u32),
            tiles: self.tiles().map(Divisor::new),
            patches: self.patches(self.way, self.results),
            ahead: card.multiprocessors as u32,
        }
    }

    /// The images of the results and the sources, side by side, and the shared memory that they take.
    pub(crate) fn images(&self, size: usize) -> (Image, Image, usize) {
        let mut end = 0;
        let results = self.place(self.results, size, &mut end);
        let sources = self.place(self.sources(self.way, self.results), size, &mut end);
        (results, sources, end)
    }

    /// Compiles the window into a kernel.
    pub(crate) fn specialise(&self, kernel: Kernel) -> Kernel {
        let [rows, columns] = [0, 1].map(|axis| {
            let slide @ Slide { kernel, stride, dilation, before, input, output, .. } = self.slides[axis];
            let after = ((output - 1) * stride + slide.span()) as isize - (before + input) as isize;
            format!("{kernel},{stride},{dilation},{before},{after},{}", self.cells[axis])
        });
        let even =
            |axis: usize| u8::from(self.results.whole[axis].is_multiple_of(self.patch(self.way)[axis]));
        kernel
            .define("ROWS", rows)
            .define("COLUMNS", columns)
            .define("DIRECTION", format!("{:?}", self.way))
            .define("EVEN_ROWS", even(0))
            .define("EVEN_COLUMNS", even(1))
            .define("WHOLE_ROWS", u8::from(self.tiles()[1] == 1))
            .define("MOST_THREADS", TILE_THREADS)
    }
}

/// Patches are tall, so that neighbouring threads read neighbouring columns. They widen where that is too
/// little work to pay for a patch's index arithmetic.
fn patch_cells(way: Direction, [rows, columns]: [Slide; 2], size: usize) -> [usize; 2] {
    let cells_of = |slide: Slide| way.lengths(slide).0.div_ceil(way.results(slide, 1));
    let even = |slide: Slide, most: usize| cells_of(slide).div_ceil(cells_of(slide).div_ceil(most.max(1)));
    let taps_read =
        |slide: Slide, cells| way.sources(slide, way.results(slide, cells)).min(cells * slide.kernel);
    let across = match cells_of(rows) * rows.stride {
        // An odd number of words between neighbouring threads avoids bank conflicts.
        ..4 => even(columns, [5, 3].get(columns.stride - 1).copied().unwrap_or(1)),
        _ => even(columns, PATCH_COLUMNS / columns.stride),
    };
    let fits =
        |&down: &usize| taps_read(rows, down) * taps_read(columns, across) * size.max(4) <= 4 * PATCH_SOURCES;
    [even(rows, (1..=PATCH_ROWS / rows.stride).rev().find(fits).unwrap_or(1)), across]
}
