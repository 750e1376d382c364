//! Sums of outer products, accumulated in a tile of registers.

use super::{Blend, ShortDots, Term, Terms};
use crate::kernel::{MatMut, MatRef};
use crate::primitives::fetch::{Fetcher, Stripes};
use crate::simd::{Arch, MAX_LANES, Real, Simd, Vector, prefetch_run, prefetch_to, vectorize};

/// The rows of a register tile. Six by four vectors fills 32 registers, and six by two fills 16.
pub(crate) const ROWS: usize = 6;

/// The strips of rows that are checked and dispatched together.
const STRIPS: usize = 8;

/// The terms between two rounds of fetching. A few lines at a time arrive behind the arithmetic, where a whole strip's
/// would stall it: on Emerald Rapids, that takes a fifth off the convolutions of 7 × 7 images.
const ROUND: usize = 32;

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

/// What fetches `wanted` during products that have so many rows in all, columns and terms.
pub(crate) fn fetcher<T: Real>(
    arch: Arch,
    wanted: &[Stripes],
    [rows, columns, terms]: [usize; 3],
) -> Fetcher {
    Fetcher::new(
        wanted,
        rows.div_ceil(ROWS) * columns.div_ceil(panel_width::<T>(arch)) * terms.div_ceil(ROUND),
    )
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
    pub(crate) fn run(self, arch: Arch, row: impl Fn(usize) -> usize, blend: Blend<T>, out: MatMut<'_, T>) {
        self.run_fetching(arch, row, blend, out, &mut Fetcher::default());
    }

    /// The same, while a [`fetcher`] makes progress.
    #[inline]
    pub(crate) fn run_fetching(
        self,
        arch: Arch,
        row: impl Fn(usize) -> usize,
        blend: Blend<T>,
        mut out: MatMut<'_, T>,
        fetcher: &mut Fetcher,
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
            self.strips(
                arch,
                &starts[..count],
                height,
                blend,
                out.part(first..first + count, 0..columns),
                fetcher,
            );
            first += count;
        }
    }

    /// As [`run`](Self::run), for a few columns, by dot products. The terms must take each of the first elements of
    /// rows of `left` that lie `stride` apart. `spare` has room for each term of each column.
    pub(crate) fn run_as_dots(
        self,
        arch: Arch,
        stride: usize,
        blend: Blend<T>,
        out: MatMut<'_, T>,
        spare: &mut [T],
    ) {
        let len = self.terms.list.len();
        let pitch = len.next_multiple_of(MAX_LANES);
        for (column, to) in spare.chunks_mut(pitch).take(out.columns()).enumerate() {
            self.terms.list.iter().for_each(|term| to[term.left] = self.right[term.right + column]);
        }
        let (many, few) = (MatRef { data: self.left, stride }, MatRef { data: spare, stride: pitch });
        ShortDots { many, few, len, height: 0 }.run(arch, blend, out, false);
    }

    /// The rows that begin at `starts`, in whole strips of `height`.
    fn strips(
        &self,
        arch: Arch,
        starts: &[usize],
        height: usize,
        blend: Blend<T>,
        mut out: MatMut<'_, T>,
        fetcher: &mut Fetcher,
    ) {
        let (lanes, width) = (arch.lanes::<T>(), panel_width::<T>(arch));
        let (panels, rest) = (out.columns() >> width.ilog2(), out.columns() & (width - 1));
        let vectors = (rest + lanes - 1) >> lanes.ilog2();
        let end = (panels * self.panel + vectors * lanes) * usize::from(rest > 0);
        let end = end.max(panels.checked_sub(1).map_or(0, |last| last * self.panel + width));
        assert!(end + self.terms.reach.right <= self.right.len());
        assert!(starts.iter().max().is_some_and(|start| start + self.terms.reach.left < self.left.len()));

        // Tiles of three vectors and of two keep the multipliers busier than those of four and of one.
        let lends = vectors == 1 && panels > 0 && width == 4 * lanes && self.panel == width;
        let lent = if lends { lanes } else { 0 };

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
                step: self.terms.stride,
                out,
                stride,
                height,
                count: panels - usize::from(lends),
                last: lanes,
                blend,
            };
            if whole.count > 0 {
                whole.run(arch, width >> lanes.ilog2(), fetcher);
            }
            if lends {
                let at = whole.count * width;
                Tiles { right: right.wrapping_add(at), out: out.wrapping_add(at), count: 1, ..whole }
                    .run(arch, 3, fetcher);
            }
            if rest > 0 {
                let (right, out) =
                    (right.wrapping_add(panels * panel - lent), out.wrapping_add(panels * width - lent));
                Tiles { right, out, count: 1, last: rest - (vectors - 1) * lanes, ..whole }.run(
                    arch,
                    vectors + usize::from(lends),
                    fetcher,
                );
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
    /// From each term to the next, if that is constant.
    step: Option<Term>,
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
    fn run(&self, arch: Arch, vectors: usize, fetcher: &mut Fetcher) {
        match self.height {
            1 => self.run_rows::<1>(arch, vectors, fetcher),
            2 => self.run_rows::<2>(arch, vectors, fetcher),
            3 => self.run_rows::<3>(arch, vectors, fetcher),
            4 => self.run_rows::<4>(arch, vectors, fetcher),
            5 => self.run_rows::<5>(arch, vectors, fetcher),
            _ => self.run_rows::<ROWS>(arch, vectors, fetcher),
        }
    }

    fn run_rows<const R: usize>(&self, arch: Arch, vectors: usize, fetcher: &mut Fetcher) {
        match vectors {
            1 => vectorize!(arch, |v| tiles::<T, _, R, 1>(v, self, fetcher)),
            2 => vectorize!(arch, |v| tiles::<T, _, R, 2>(v, self, fetcher)),
            3 => vectorize!(arch, |v| tiles::<T, _, R, 3>(v, self, fetcher)),
            _ => vectorize!(arch, |v| tiles::<T, _, R, 4>(v, self, fetcher)),
        }
    }
}

#[inline(always)]
fn tiles<T: Real, V: Simd<T>, const R: usize, const C: usize>(
    v: V,
    tiles: &Tiles<'_, T>,
    fetcher: &mut Fetcher,
) {
    if const { C > widest(V::BYTES) } {
        unreachable!("a tile is no wider than a panel");
    }
    let strips = tiles.starts.as_chunks::<R>().0;
    // A panel that fits in the nearest cache stays there while the strips go by. Otherwise a strip does.
    let keeps_panel = V::BYTES < 64 && tiles.terms.len() * C * V::BYTES <= PANEL_BYTES;
    // When the terms run along the rows of `left`, a strip's first tile fetches the rows that far below its own.
    let along_rows =
        tiles.terms.len() >= ROUND && tiles.terms[tiles.terms.len() - 1].left < tiles.terms.len();
    let below = match *tiles.starts {
        [first, second, ..] if along_rows => Some(second.wrapping_sub(first).wrapping_mul(R)),
        _ => None,
    };
    let (mut strip, mut index) = (0, 0);
    while strip < strips.len() && index < tiles.count {
        let next = match keeps_panel {
            true if strip + 1 == strips.len() => (0, index + 1),
            true => (strip + 1, index),
            false if index + 1 == tiles.count => (strip + 1, 0),
            false => (strip, index + 1),
        };
        let mut left = [tiles.left; R];
        for (r, row) in left.iter_mut().enumerate() {
            *row = row.wrapping_add(strips[strip][r]);
        }
        let out = tiles.out.wrapping_add(strip * R * tiles.stride + index * C * V::LANES);
        let right = tiles.right.wrapping_add(index * tiles.panel);
        tile::<T, V, R, C>(v, tiles, left, if index == 0 { below } else { None }, right, out, fetcher);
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
    fetcher: &mut Fetcher,
) {
    let &Tiles { terms, stride, last, blend, .. } = tiles;
    let reads = blend.beta != T::ZERO;
    if reads || stride * size_of::<T>() >= FAR_BYTES {
        for r in 0..R {
            prefetch_run(out.wrapping_add(r * stride), C * V::BYTES);
        }
    }
    let mut sums = [[v.zero(); C]; R];
    for (round, terms) in
        terms.chunks(if below.is_some() || fetcher.is_busy() { ROUND } else { CHAIN }).enumerate()
    {
        fetcher.advance();
        if let Some(below) = below {
            for row in left {
                for at in (0..ROUND).step_by(64 / size_of::<T>()) {
                    prefetch_to::<2, T>(row.wrapping_add(below).wrapping_add(round * ROUND + at));
                }
            }
        }
        // Without the table, a core that another thread shares is a tenth quicker.
        let mut rest = terms;
        if R > 3
            && let Some(Term { left: 1, right: step }) = tiles.step
        {
            let (mut rows, mut columns) = (left, right.wrapping_add(terms[0].right));
            for row in &mut rows {
                *row = row.wrapping_add(terms[0].left);
            }
            for pair in 0..terms.len() / 2 {
                for along in [2 * pair, 2 * pair + 1] {
                    // SAFETY: these are the terms of the table.
                    unsafe { add_term(v, &mut sums, rows, along, columns) };
                    columns = columns.wrapping_add(step);
                }
            }
            rest = &terms[terms.len() / 2 * 2..];
        }
        for term in rest {
            // SAFETY: `strips` checked the farthest term of each row and of the farthest panel.
            unsafe { add_term(v, &mut sums, left, term.left, right.add(term.right)) };
        }
    }
    // The last loop is too long to be unrolled early. If it indexed `sums`, the loops above could each keep two copies
    // of them, which with AVX2 do not fit in the registers.
    let (alpha, beta, mut scaled) = (v.splat(blend.alpha), v.splat(blend.beta), [[v.zero(); C]; R]);
    for r in 0..R {
        for c in 0..C {
            scaled[r][c] = sums[r][c] * alpha;
        }
    }
    for r in 0..R {
        for c in 0..C {
            let len = if c == C - 1 { last } else { V::LANES };
            // SAFETY: these are rows and columns of the block that `strips` borrows.
            unsafe {
                let (to, sum) = (out.add(r * stride + c * V::LANES), scaled[r][c]);
                (if reads { v.read(to, len).mul_add(beta, sum) } else { sum }).write(to, len);
            }
        }
    }
}

/// # Safety
/// Each of `rows` has an element at `along`, and `columns` has `C` vectors.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
unsafe fn add_term<T: Real, V: Simd<T>, const R: usize, const C: usize>(
    v: V,
    sums: &mut [[Vector<T, V>; C]; R],
    rows: [*const T; R],
    along: usize,
    columns: *const T,
) {
    let mut vectors = [v.zero(); C];
    // SAFETY: passed on to the caller.
    unsafe {
        for c in 0..C {
            vectors[c] = v.read(columns.add(c * V::LANES), V::LANES);
        }
        for r in 0..R {
            let factor = v.splat(*rows[r].add(along));
            for c in 0..C {
                sums[r][c] = factor.mul_add(vectors[c], sums[r][c]);
            }
        }
    }
}
