//! Computes one block of a real product, by each of the methods.

use std::cell::Cell;
use std::ops::Range;

use wootz_backend::task::Matmul;

use super::factor::Factor;
use super::plan::{BAND, MatmulKernel, Method, STREAMS, TINY, dot_band, extent};
use crate::kernel::{MatMut, MatRef};
use crate::primitives::fetch::{Fetcher, Stripes};
use crate::primitives::product::{
    Blend, Dots, Product, SHORT_ROW, ShortDots, Term, TermTable, fetcher, panel_width,
};
use crate::primitives::transpose::transpose;
use crate::simd::{Arch, Real, Simd, Span, sweep, vectorize};
use crate::threads::{carve, chunks};

thread_local! {
    /// What the last [`Multiplier`] left. The next usually needs the same.
    static TABLES: Cell<[TermTable; 2]> = Cell::default();
}

/// One thread's buffers.
pub(super) struct Multiplier<'a, T> {
    arch: Arch,
    plan: &'a MatmulKernel,
    packed: &'a mut [T],
    left: &'a mut [T],
    right: &'a mut [T],
    /// For B where it lies, and for B in a buffer.
    tables: [TermTable; 2],
    /// The first stretch of B in the block that is likely to come after this one.
    pub following: Stripes,
}

impl<T> Drop for Multiplier<'_, T> {
    fn drop(&mut self) {
        TABLES.set(std::mem::take(&mut self.tables));
    }
}

impl<'a, T: Real> Multiplier<'a, T> {
    pub(super) fn new(plan: &'a MatmulKernel, [packed, left, right]: [&'a mut [T]; 3]) -> Self {
        Self {
            arch: plan.arch,
            plan,
            packed,
            left,
            right,
            tables: TABLES.take(),
            following: Stripes::default(),
        }
    }

    /// Blends into `out` the product of `depth` columns of `a` with as many rows of `b`, and calls `finished` on
    /// each band of its rows that is done.
    pub(super) fn multiply(
        &mut self,
        a: Factor<'_, T>,
        b: Factor<'_, T>,
        depth: usize,
        blend: Blend<T>,
        mut out: MatMut<'_, T>,
        finished: &dyn Fn(Range<usize>),
    ) {
        for stretch in chunks(0..depth, self.plan.stretch) {
            let finished = if stretch.end == depth { finished } else { &|_| {} };
            let next = match self.plan.stretch.min(depth - stretch.end) {
                0 => self.following,
                len => b.from(stretch.end, 0).stripes([len, out.columns()]),
            };
            let (a, b, depth) = (a.from(0, stretch.start), b.from(stretch.start, 0), stretch.len());
            let (blend, out) = (blend.part(stretch.start == 0), &mut out);
            match self.plan.method {
                Method::Tiny => self.tiny(a, b, blend, out),
                Method::FewColumns => self.dots(a, b.transpose(), depth, blend, out),
                Method::FewRows => self.dots(b.transpose(), a, depth, blend, out),
                Method::Streamed | Method::Blocked => {
                    self.outer([a, b], depth, blend, out, next, finished);
                    continue;
                }
            }
            finished(0..out.rows());
        }
    }

    fn tiny(&mut self, a: Factor<'_, T>, b: Factor<'_, T>, blend: Blend<T>, out: &mut MatMut<'_, T>) {
        let (arch, op, lanes) = (self.arch, &self.plan.op, self.arch.lanes::<T>());
        let [left, right, sums] = carve(self.packed, [TINY * lanes; 3]);
        let extents = [extent(op.a, [op.m, op.k]), extent(op.b, [op.k, op.n]), op.m * op.n];
        for items in chunks(0..out.rows(), lanes) {
            // A factor that the whole batch shares fills the lanes once.
            let stale = if items.start > 0 && op.b.batch_stride == 0 { 1 } else { 2 };
            let factors = [(a, extents[0], &mut *left), (b, extents[1], &mut *right)];
            for (factor, extent, to) in factors.into_iter().take(stale) {
                let from = factor.batch().from(items.start, 0).view(arch, [items.len(), extent], self.left);
                transpose(arch, from, MatMut::new(to, [extent, items.len()], lanes));
            }
            vectorize!(arch, |v| in_lanes(v, op, [left, right], blend.alpha, sums));
            let (sums, mut out) = (MatRef { data: sums, stride: lanes }, out.part(items, 0..extents[2]));
            if blend.beta == T::ZERO {
                transpose(arch, sums, out);
                continue;
            }
            for item in 0..out.rows() {
                let sums = sums.data[item..].iter().step_by(lanes);
                out.row(item)
                    .iter_mut()
                    .zip(sums)
                    .for_each(|(result, &sum)| *result = sum + blend.beta * *result);
            }
        }
    }

    fn dots(
        &mut self,
        many: Factor<'_, T>,
        few: Factor<'_, T>,
        len: usize,
        blend: Blend<T>,
        out: &mut MatMut<'_, T>,
    ) {
        let transposed = self.plan.method == Method::FewRows;
        let [count, others] =
            if transposed { [out.columns(), out.rows()] } else { [out.rows(), out.columns()] };
        let height = if transposed { self.plan.op.n } else { self.plan.op.m };
        let distant = many.in_place().is_some() && self.plan.outgrows_caches();
        let few = few.rows(self.arch, [others, len], self.packed, self.right);
        for band in
            chunks(0..count, if many.in_place().is_some() { count } else { dot_band(self.plan.stretch) })
        {
            let rows = many.from(band.start, 0).view(self.arch, [band.len(), len], self.left);
            let out = if transposed { out.part(0..others, band) } else { out.part(band, 0..others) };
            if len <= SHORT_ROW && height >= self.arch.lanes::<T>() {
                ShortDots { many: rows, few, len, height }.run(self.arch, blend, out, transposed);
            } else {
                let dots = Dots { many: rows.data, few, len, distant };
                dots.run(self.arch, |row| row * rows.stride, blend, out, transposed);
            }
        }
    }

    /// The last bands fetch the `next` stretch of B. With few rows, waiting for it would take as long as they do.
    fn outer(
        &mut self,
        [a, b]: [Factor<'_, T>; 2],
        depth: usize,
        blend: Blend<T>,
        out: &mut MatMut<'_, T>,
        next: Stripes,
        finished: &dyn Fn(Range<usize>),
    ) {
        let (arch, columns, width) = (self.arch, out.columns(), panel_width::<T>(self.arch));
        let whole_vectors = |rows: &MatRef<'_, T>| {
            (depth - 1) * rows.stride + columns.next_multiple_of(arch.lanes::<T>()) <= rows.data.len()
        };
        let mut spare: &mut [T] = &mut [];
        let (right, panel, table) = if self.plan.packs {
            spare = self.right;
            pack(arch, b, [depth, columns], self.packed, spare);
            (MatRef { data: self.packed, stride: width }, depth * width, &mut self.tables[1])
        } else if let Some(rows) = b.in_place().filter(whole_vectors) {
            (rows, width, &mut self.tables[0])
        } else {
            (b.copy(arch, [depth, columns], self.right), width, &mut self.tables[1])
        };
        let (mut fetching, fetches_from) = (Fetcher::default(), (out.rows() / BAND).saturating_sub(1) * BAND);
        for band in chunks(0..out.rows(), BAND) {
            if band.start == fetches_from {
                fetching = fetcher::<T>(arch, &[next], [out.rows() - band.start, columns, depth]);
            }
            let a = a.from(band.start, 0);
            // The stored rows of a large transposed A are far apart, and would crowd into a few cache sets.
            let in_place = a.in_place().filter(|rows| !a.is_transposed() || rows.stride <= BAND);
            let left = match self.plan.turns_a {
                true => a.rows(arch, [band.len(), depth], self.left, spare),
                false => in_place.unwrap_or_else(|| a.copy(arch, [band.len(), depth], self.left)),
            };
            let [down, along] = strides(a.is_transposed() && !self.plan.turns_a, left.stride);
            let terms = table.strided(depth, Term { left: along, right: right.stride });
            let product = Product { left: left.data, right: right.data, panel, terms };
            product.run_fetching(
                arch,
                |row| row * down,
                blend,
                out.part(band.clone(), 0..columns),
                &mut fetching,
            );
            finished(band);
        }
    }
}

/// The distances between the rows and between the columns of a matrix, given that between its stored rows.
fn strides(transposed: bool, stored: usize) -> [usize; 2] {
    if transposed { [1, stored] } else { [stored, 1] }
}

/// A product of matrices whose elements are vectors.
#[inline(always)]
fn in_lanes<T: Real, V: Simd<T>>(v: V, op: &Matmul, [a, b]: [&[T]; 2], alpha: T, sums: &mut [T]) {
    let [[down, along], [below, across]] =
        [op.a, op.b].map(|matrix| strides(matrix.transposed, matrix.leading));
    for row in 0..op.m {
        for column in 0..op.n {
            let mut sum = v.zero();
            for i in 0..op.k {
                let left = v.load(a, V::at((row * down + i * along) * V::LANES));
                sum = left.mul_add(v.load(b, V::at((i * below + column * across) * V::LANES)), sum);
            }
            (sum * v.splat(alpha)).store(sums, V::at((row * op.n + column) * V::LANES));
        }
    }
}

/// Lays out the first `depth × columns` elements of `b` as panels, each with its rows one after another.
fn pack<T: Real>(
    arch: Arch,
    b: Factor<'_, T>,
    [depth, columns]: [usize; 2],
    packed: &mut [T],
    spare: &mut [T],
) {
    let width = panel_width::<T>(arch);
    if b.is_transposed() {
        for panel in chunks(0..columns, width) {
            let from = b.from(0, panel.start).view(arch, [depth, panel.len()], spare);
            transpose(
                arch,
                from,
                MatMut::new(&mut packed[panel.start * depth..], [depth, panel.len()], width),
            );
        }
    } else {
        for rows in chunks(0..depth, STREAMS) {
            let from = b.from(rows.start, 0).view(arch, [rows.len(), columns], spare);
            vectorize!(arch, |v| deal(
                v,
                from,
                [rows.len(), columns],
                &mut packed[rows.start * width..],
                [depth, width]
            ));
        }
    }
}

/// Deals rows out to panels of `depth × width`.
#[inline(always)]
fn deal<T: Real, V: Simd<T>>(
    v: V,
    from: MatRef<'_, T>,
    [rows, columns]: [usize; 2],
    to: &mut [T],
    [depth, width]: [usize; 2],
) {
    for panel in chunks(0..columns, width) {
        for row in 0..rows {
            let (from, to) =
                (&from.row(row, columns)[panel.clone()], &mut to[panel.start * depth + row * width..]);
            sweep!(V, from.len(), |span| v.load(from, span).store(to, Span { len: V::LANES, ..span }));
        }
    }
}
