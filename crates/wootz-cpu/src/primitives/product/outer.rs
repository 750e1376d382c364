//! Sums of outer products, accumulated in a tile of registers.

use super::{Blend, Term, Terms};
use crate::kernel::MatMut;
use crate::simd::{Arch, Real, Simd, prefetch, prefetch_run, vectorize};

/// The rows of a register tile. Six by four vectors fills 32 registers, and six by two fills 16.
pub(crate) const ROWS: usize = 6;

/// The strips of rows that are checked and dispatched together.
const STRIPS: usize = 8;

/// The terms between two rounds of fetching. A few lines at a time arrive behind the arithmetic, where a whole strip's
/// would stall it: on Emerald Rapids, that takes a fifth off the convolutions of 7 × 7 images.
const ROUND: usize = 16;

/// Rows of results that are this many bytes apart are fetched before they are written, as the hardware will not.
const FAR_BYTES: usize = 1024;

/// The most bytes of a panel that are kept in the nearest cache. On Zen 3 that takes up to a tenth off a convolution.
/// With AVX-512, on Emerald Rapids, it adds as much.
const PANEL_BYTES: usize = 18 << 10;

/// The most terms that are added in one chain, which bounds the rounding error of a long sum.
const CHAIN: usize = 1024;

/// The columns of a register tile.
pub(crate) fn panel_width<T: Real>(arch: Arch) -> usize {
    arch.lanes::<T>() * widest(arch.lanes::<T>() * size_of::<T>())
}

/// The vectors across a register tile, for vectors of this many bytes.
const fn widest(bytes: usize) -> usize {
    if bytes == 64 || cfg!(target_arch = "aarch64") { 4 } else { 2 }
}

/// The sums, for each row `r` and column `c`, of `left[row(r) + term.left] * right[column(c) + term.right]`.
///
/// Columns come in panels of [`panel_width`] neighbours. `right` is read in whole vectors, so it must go on
/// past the last column to the end of one; what it holds there has no effect.
#[derive(Clone, Copy)]
pub(crate) struct Product<'a, T> {
    pub left: &'a [T],
    pub right: &'a [T],
    /// The distance from one panel of `right` to the next.
    pub panel: usize,
    pub terms: Terms<'a>,
}

impl<T: Real> Product<'_, T> {
    /// Blends the sums into `out`.
    #[inline]
    pub(crate) fn run(
        self,
        arch: Arch,
        row: impl Fn(usize) -> usize,
        blend: Blend<T>,
        mut out: MatMut<'_, T>,
    ) {
        let (rows, columns) = (out.rows(), out.columns());
        let mut first = 0;
        while first < rows {
            // Two strips of four keep the multipliers busier than one of six and one of two.
            let left = rows - first;
            let spare = if matches!(left % ROWS, 1 | 2) { ROWS } else { 0 };
            let (height, count) = match left {
                ..=ROWS => (left, left),
                7 | 8 => (4, left / 4 * 4),
                _ => (ROWS, ((left - spare) / ROWS).min(STRIPS) * ROWS),
            };
            let mut starts = [0; STRIPS * ROWS];
            (first..).zip(&mut starts[..count]).for_each(|(index, start)| *start = row(index));
            self.strips(arch, &starts[..count], height, blend, out.part(first..first + count, 0..columns));
            first += count;
        }
    }

    /// The rows that begin at `starts`, in whole strips of `height`.
    fn strips(&self, arch: Arch, starts: &[usize], height: usize, blend: Blend<T>, mut out: MatMut<'_, T>) {
        let (lanes, width) = (arch.lanes::<T>(), panel_width::<T>(arch));
        let (panels, rest) = (out.columns() >> width.ilog2(), out.columns() & (width - 1));
        let vectors = (rest + lanes - 1) >> lanes.ilog2();
        let end = (panels * self.panel + vectors * lanes) * usize::from(rest > 0);
        let end = end.max(panels.checked_sub(1).map_or(0, |last| last * self.panel + width));
        assert!(end + self.terms.reach.right <= self.right.len());
        assert!(starts.iter().max().is_some_and(|start| start + self.terms.reach.left < self.left.len()));

        let (left, (out, stride)) = (self.left.as_ptr(), out.raw());
        for index in 0..self.terms.list.len().div_ceil(CHAIN).max(1) {
            let terms = &self.terms.list[index * CHAIN..self.terms.list.len().min((index + 1) * CHAIN)];
            let (right, panel, blend) = (self.right.as_ptr(), self.panel, blend.part(index == 0));
            let whole = Tiles {
                left,
                starts,
                right,
                panel,
                terms,
                out,
                stride,
                height,
                count: panels,
                last: lanes,
                blend,
            };
            if panels > 0 {
                whole.run(arch, width >> lanes.ilog2());
            }
            if rest > 0 {
                let (right, out) = (right.wrapping_add(panels * panel), out.wrapping_add(panels * width));
                Tiles { right, out, count: 1, last: rest - (vectors - 1) * lanes, ..whole }
                    .run(arch, vectors);
            }
        }
    }
}

/// Strips of register tiles. Only [`Product::strips`] makes one, having checked that all it reaches is in bounds.
struct Tiles<'a, T> {
    left: *const T,
    starts: &'a [usize],
    right: *const T,
    panel: usize,
    terms: &'a [Term],
    out: *mut T,
    stride: usize,
    /// The rows in a strip.
    height: usize,
    /// The tiles in a strip.
    count: usize,
    /// The lanes of each row's last vector that are part of the result.
    last: usize,
    blend: Blend<T>,
}

impl<T: Real> Tiles<'_, T> {
    #[inline]
    fn run(&self, arch: Arch, vectors: usize) {
        match self.height {
            1 => self.run_rows::<1>(arch, vectors),
            2 => self.run_rows::<2>(arch, vectors),
            3 => self.run_rows::<3>(arch, vectors),
            4 => self.run_rows::<4>(arch, vectors),
            5 => self.run_rows::<5>(arch, vectors),
            _ => self.run_rows::<ROWS>(arch, vectors),
        }
    }

    fn run_rows<const R: usize>(&self, arch: Arch, vectors: usize) {
        match vectors {
            1 => vectorize!(arch, |v| tiles::<T, _, R, 1>(v, self)),
            2 => vectorize!(arch, |v| tiles::<T, _, R, 2>(v, self)),
            3 => vectorize!(arch, |v| tiles::<T, _, R, 3>(v, self)),
            _ => vectorize!(arch, |v| tiles::<T, _, R, 4>(v, self)),
        }
    }
}

#[inline(always)]
fn tiles<T: Real, V: Simd<T>, const R: usize, const C: usize>(v: V, tiles: &Tiles<'_, T>) {
    if const { C > widest(V::BYTES) } {
        unreachable!("a tile is no wider than a panel");
    }
    let strips = tiles.starts.as_chunks::<R>().0;
    // A panel that fits in the nearest cache stays there while the strips go by. Otherwise a strip does.
    let keeps_panel = V::BYTES < 64 && tiles.terms.len() * C * V::BYTES <= PANEL_BYTES;
    // When the terms run along the rows of `left`, a strip's first tile fetches the rows that far below its own.
    let along_rows =
        tiles.terms.len() >= ROUND && tiles.terms[tiles.terms.len() - 1].left < tiles.terms.len();
    let below = tiles
        .starts
        .get(1)
        .filter(|_| along_rows)
        .map(|row| row.wrapping_sub(tiles.starts[0]).wrapping_mul(R));
    let (mut strip, mut index) = (0, 0);
    while strip < strips.len() && index < tiles.count {
        let next = match keeps_panel {
            true if strip + 1 == strips.len() => (0, index + 1),
            true => (strip + 1, index),
            false if index + 1 == tiles.count => (strip + 1, 0),
            false => (strip, index + 1),
        };
        let left = strips[strip].map(|start| tiles.left.wrapping_add(start));
        let out = tiles.out.wrapping_add(strip * R * tiles.stride + index * C * V::LANES);
        let right = tiles.right.wrapping_add(index * tiles.panel);
        tile::<T, V, R, C>(v, tiles, left, below.filter(|_| index == 0), right, out);
        (strip, index) = next;
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn tile<T: Real, V: Simd<T>, const R: usize, const C: usize>(
    v: V,
    tiles: &Tiles<'_, T>,
    left: [*const T; R],
    below: Option<usize>,
    right: *const T,
    out: *mut T,
) {
    let &Tiles { terms, stride, last, blend, .. } = tiles;
    let reads = blend.beta != T::ZERO;
    if reads || stride * size_of::<T>() >= FAR_BYTES {
        for r in 0..R {
            (0..C).for_each(|c| prefetch(out.wrapping_add(r * stride + c * V::LANES)));
        }
    }
    let mut sums = [[v.zero(); C]; R];
    for (round, terms) in terms.chunks(if below.is_some() { ROUND } else { CHAIN }).enumerate() {
        if let Some(below) = below {
            for row in left {
                prefetch_run(row.wrapping_add(below).wrapping_add(round * ROUND), ROUND * size_of::<T>());
            }
        }
        for term in terms {
            let mut columns = [v.zero(); C];
            for c in 0..C {
                // SAFETY: `strips` checked the farthest vector of the farthest panel against `right`.
                columns[c] = unsafe { v.read(right.add(term.right + c * V::LANES), V::LANES) };
            }
            for r in 0..R {
                // SAFETY: `strips` checked the farthest term of each row against `left`.
                let factor = v.splat(unsafe { *left[r].add(term.left) });
                for c in 0..C {
                    sums[r][c] = factor.mul_add(columns[c], sums[r][c]);
                }
            }
        }
    }
    let (alpha, beta) = (v.splat(blend.alpha), v.splat(blend.beta));
    for r in 0..R {
        for c in 0..C {
            let len = if c == C - 1 { last } else { V::LANES };
            // SAFETY: these are rows and columns of the block that `strips` borrows.
            unsafe {
                let to = out.add(r * stride + c * V::LANES);
                let sum = sums[r][c] * alpha;
                (if reads { v.read(to, len).mul_add(beta, sum) } else { sum }).write(to, len);
            }
        }
    }
}
