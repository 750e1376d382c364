//! Pools staged tiles, a vector of neighbouring windows at a time.

use std::ops::Range;

use wootz_backend::task::{Pool, PoolKind};

use super::{Operands, bands, cycles};
use crate::primitives::window::{Axis, Channels, Layout, Results, Stage, Tile, Tiling};
use crate::simd::{Arch, Half, MAX_LANES, Real, Simd, vectorize};
use crate::threads::{Cut, Schedule, Tasks, Threads, carve, chunks, coordinates, room};

/// The elements of an image that a tile aims to cover, so that its stage and its results stay in L1.
const TILE: usize = 4096;
/// The vectors that a kernel works on side by side, to hide the wait for each comparison or sum.
const ABREAST: usize = 4;
/// Stands for the place of a maximum in a window that holds nothing above −∞.
const NOWHERE: u64 = u32::MAX as u64;

pub(super) struct Staged {
    arch: Arch,
    op: Pool,
    layout: Layout,
    /// For the gradient of a maximum, how dx's rows are cut.
    bands: Option<Cut>,
    /// For each phase.
    taps: Vec<Vec<Tap>>,
    /// Each column's taps inside the image, if those are the divisor.
    counts: Option<Vec<f32>>,
    /// The lengths of a thread's stage, results, unrounded output and converted dy.
    buffers: [usize; 4],
    pub schedule: Schedule,
}

/// A tap's offset in the stage, and its distance in the image from the corner of its window.
type Tap = (usize, usize);

impl Staged {
    pub(super) fn new(arch: Arch, threads: Threads, op: &Pool) -> Self {
        let Pool { planes, rows, columns, .. } = *op;
        let bands = (op.grad && op.kind == PoolKind::Max).then(|| bands(threads, op));
        let axis = if op.grad && bands.is_none() { Axis::backward } else { Axis::forward };
        let positions = (TILE / (rows.stride * columns.stride)).max(256);
        let images = if bands.is_some_and(|bands| bands.count() > 1) { 1 } else { planes };
        let (lanes, taps) = (arch.lanes::<f32>(), op.taps());
        let layout = Layout::choose(
            axis(&rows),
            axis(&columns),
            Tiling { images, positions, lanes, cycles: taps, tail: 0, dense: false },
        );

        let [images, _, across] = layout.cuts.map(|cut| cut.size);
        let (tasks, unrounded) = match bands {
            Some(bands) => (planes.div_ceil(images) * bands.count(), images * bands.size * columns.input),
            None => (layout.tiles(), layout.scatter_len()),
        };
        let [unrounded, dy] = if Half::of(op.dtype).is_some() { [unrounded, across] } else { [0, 0] };
        let buffers = [layout.stage_len(1), layout.phases() * results_len(&layout), unrounded, dy];
        let tap = |([row, column], offset): ([usize; 2], usize)| {
            (offset, row * rows.dilation * columns.input + column * columns.dilation)
        };
        let taps = layout.taps().into_iter().map(|phase| phase.into_iter().map(tap).collect()).collect();
        let padded = [rows, columns].iter().any(|slide| slide.before + slide.after > 0);
        let counts = (op.kind == PoolKind::MeanInside && padded)
            .then(|| (0..columns.output).map(|column| columns.inside(column).1 as f32).collect());
        let schedule = threads.schedule(tasks, cycles(op), room(buffers));
        Self { arch, op: *op, layout, bands, taps, counts, buffers, schedule }
    }

    pub(super) fn run<T: Real>(&self, operands: &mut Operands<'_, T>, tasks: Tasks<'_>, scratch: &mut [T]) {
        let [stage, results, unrounded, dy] = carve(scratch, self.buffers);
        let padding = if self.op.kind == PoolKind::Max { -T::INFINITY } else { T::ZERO };
        let mut pooler =
            Pooler { plan: self, stage: Stage::new(self.arch, &self.layout, stage, padding), results };
        for task in tasks {
            match self.bands {
                Some(bands) => pooler.route(operands, bands, task, unrounded, dy),
                None => pooler.fold(operands, &self.layout.tile(task), unrounded),
            }
        }
    }
}

fn results_len(layout: &Layout) -> usize {
    layout.results_len().next_multiple_of(ABREAST * MAX_LANES)
}

struct Pooler<'a, T> {
    plan: &'a Staged,

    stage: Stage<'a, T>,
    results: &'a mut [T],
}

impl<T: Real> Pooler<'_, T> {
    /// A tile of y, or of a mean's gradient.
    fn fold(&mut self, operands: &mut Operands<'_, T>, tile: &Tile, unrounded: &mut [T]) {
        let Staged { arch, op, layout, .. } = self.plan;
        let counts = self.plan.counts.as_deref();
        let divide_run = |run: &mut [T], counts: &[f32], row: usize| {
            let height = op.rows.inside(row).1 as f32;
            run.iter_mut().zip(counts).for_each(|(sum, width)| *sum = *sum / T::of((width * height).into()));
        };
        self.stage.prepare(tile);
        self.stage.load(operands.first, tile, Channels::SINGLE);
        if let Some(counts) = counts.filter(|_| op.grad) {
            self.stage.edit(|run, row, column| divide_run(run, &counts[column..], row));
        }
        let divisor = T::of(if counts.is_some() { 1.0 } else { (op.taps()) as f64 });
        let each = results_len(layout);
        for (taps, results) in self.plan.taps.iter().zip(self.results.chunks_mut(each)) {
            let (staged, len) = (self.stage.data(), layout.flat(tile));
            match op.kind {
                PoolKind::Max => vectorize!(*arch, |v| maxima::<T, _, false>(v, staged, taps, len, results)),
                _ => vectorize!(*arch, |v| means(v, staged, taps, divisor, len, results)),
            }
        }
        if let Some(counts) = counts.filter(|_| !op.grad) {
            for (_, row, at) in lines(layout, tile) {
                divide_run(
                    &mut self.results[at..at + tile.columns.len()],
                    &counts[tile.columns.start..],
                    row,
                );
            }
        }
        let results = Results { data: self.results, channel: 0, phase: each };
        layout.scatter(*arch, results, (&mut operands.out, unrounded), tile, Channels::SINGLE);
    }

    /// A band of a maximum's gradient: finds each window's maximum again, and adds its dy there.
    fn route(
        &mut self,
        operands: &mut Operands<'_, T>,
        bands: Cut,
        task: usize,
        unrounded: &mut [T],
        spare: &mut [T],
    ) {
        let Staged { arch, op: Pool { planes, rows, columns, .. }, layout, .. } = self.plan;
        let (stacks, width) = (Cut { len: *planes, size: layout.cuts[0].size }, columns.input);
        let [stack, band] = coordinates(task, [stacks.count(), bands.count()]);
        let (images, band, area) = (stacks.part(stack), bands.part(band), rows.input * width);
        let owned = images.start * area + band.start * width..(images.end - 1) * area + band.end * width;
        let mut run = operands.out.run(*arch, owned.clone(), unrounded);
        let dx = run.elements();
        dx.fill(T::ZERO);
        for down in chunks(rows.touching(&band), layout.cuts[1].size) {
            for across in layout.cuts[2].parts() {
                let tile = Tile { images: images.clone(), rows: down.clone(), columns: across.clone() };
                self.stage.prepare(&tile);
                self.stage.load(operands.last, &tile, Channels::SINGLE);
                vectorize!(*arch, |v| maxima::<T, _, true>(
                    v,
                    self.stage.data(),
                    &self.plan.taps[0],
                    layout.flat(&tile),
                    self.results
                ));
                for (image, row, at) in lines(layout, &tile) {
                    let first = (image * rows.output + row) * columns.output;
                    let dy = operands.first.view(*arch, first + across.start..first + across.end, spare);
                    let origin = (image * area).wrapping_sub(owned.start);
                    add_at_maxima(&self.plan.op, (origin, row, &across), &self.results[at..], dy, dx);
                }
            }
        }
    }
}

/// A tile's rows: each one's image, its row in the image, and where it starts among the flat positions.
fn lines(layout: &Layout, tile: &Tile) -> impl Iterator<Item = (usize, usize, usize)> {
    tile.images.clone().enumerate().flat_map(move |(slot, image)| {
        tile.rows
            .clone()
            .enumerate()
            .map(move |(line, row)| (image, row, slot * layout.image_pitch + line * layout.pitch))
    })
}

/// Adds a row of windows' `dy` at their `places`. Their plane starts at `origin` in `dx`, which may be a band of it;
/// so indices wrap around, and those outside `dx` are another task's.
#[inline]
fn add_at_maxima<T: Real>(
    op: &Pool,
    (origin, row, across): (usize, usize, &Range<usize>),
    places: &[T],
    dy: &[T],
    dx: &mut [T],
) {
    let Pool { rows, columns, .. } = *op;
    let corner = origin.wrapping_add(row * rows.stride * columns.input);
    let corner = corner.wrapping_sub(rows.before * columns.input + columns.before);
    for ((column, place), &dy) in across.clone().zip(places).zip(dy) {
        let at = match place.bits() {
            NOWHERE => first_tap(op, row, column).wrapping_add(origin),
            place => corner.wrapping_add(column * columns.stride + place as usize),
        };
        if let Some(dx) = dx.get_mut(at) {
            *dx += dy;
        }
    }
}

#[cold]
fn first_tap(op: &Pool, row: usize, column: usize) -> usize {
    op.rows.inside(row).0 * op.columns.input + op.columns.inside(column).0
}

/// The windows' maxima or, with `PLACES`, the distance of each from its corner, as bits.
#[inline(always)]
fn maxima<T: Real, V: Simd<T>, const PLACES: bool>(
    v: V,
    staged: &[T],
    taps: &[Tap],
    len: usize,
    results: &mut [T],
) {
    for at in (0..len).step_by(ABREAST * V::LANES) {
        let (mut best, mut places) =
            ([v.splat(-T::INFINITY); ABREAST], [v.splat(T::with_bits(NOWHERE)); ABREAST]);
        for &(offset, place) in taps {
            let (staged, place) =
                (&staged[at + offset..][..ABREAST * V::LANES], v.splat(T::with_bits(place as u64)));
            for i in 0..ABREAST {
                let x = v.load(staged, V::at(i * V::LANES));
                let beats = x.beats(best[i]);
                (best[i], places[i]) = (beats.select(x, best[i]), beats.select(place, places[i]));
            }
        }
        for (i, result) in if PLACES { places } else { best }.into_iter().enumerate() {
            result.store(results, V::at(at + i * V::LANES));
        }
    }
}

#[inline(always)]
fn means<T: Real, V: Simd<T>>(v: V, staged: &[T], taps: &[Tap], divisor: T, len: usize, results: &mut [T]) {
    for at in (0..len).step_by(ABREAST * V::LANES) {
        let mut sums = [v.zero(); ABREAST];
        for &(offset, _) in taps {
            let staged = &staged[at + offset..][..ABREAST * V::LANES];
            for (i, sum) in sums.iter_mut().enumerate() {
                *sum = *sum + v.load(staged, V::at(i * V::LANES));
            }
        }
        for (i, sum) in sums.into_iter().enumerate() {
            (sum / v.splat(divisor)).store(results, V::at(at + i * V::LANES));
        }
    }
}
