//! y or dx for the usual square filters, with vectors along the rows where they lie.
//!
//! Nothing is copied or transposed: a lane whose pixel is padding is masked. On Emerald Rapids that is 1.4 to 1.7
//! times as quick as a group in each lane, for results from 14 × 14 to 112 × 112.

use std::ops::Range;

use wootz_backend::task::{ConvPass, Slide};

use super::{Context, Method, Operands};
use crate::kernel::{Patch, Source};

use crate::primitives::fetch::{Fetcher, Stripes};
use crate::simd::{MAX_LANES, Real, Simd, Span, vectorize};
use crate::threads::{Cut, Schedule, Tasks, carve, chunks, coordinates, room};

/// The results in a task, which its epilogue finds in the nearest cache.
const RESULTS: usize = 4096;
/// The rows between two rounds of fetching.
const ROUND: usize = 4;
/// The widest images, whose columns any float can number.
const WIDEST: usize = 1 << 14;

pub(super) struct Planar {
    context: Context,
    /// From the source to the target.
    rows: Slide,
    columns: Slide,
    is_reversed: bool,
    bands: Cut,
    channels: Cut,
    /// The lengths of a thread's copy of a band, and of its results before they are rounded.
    buffers: [usize; 2],
    schedule: Schedule,
}

/// Some rows of the results, in some planes.
struct Band {
    planes: Range<usize>,
    rows: Range<usize>,
    /// The rows of the source that they read.
    sources: Range<usize>,
}

impl Planar {
    /// `None` for other filters.
    pub(super) fn new<T: Real>(context: Context) -> Option<Self> {
        let (op, lanes) = (context.op, context.arch.lanes::<T>());
        let as_forward = |slide: Slide| match op.pass {
            ConvPass::Forward => Some(slide),
            ConvPass::DataGrad if slide.stride == 1 => {
                let before = (slide.kernel - 1).checked_sub(slide.before)?;
                Some(Slide { input: slide.output, output: slide.input, before, ..slide })
            }
            _ => None,
        };
        let (rows, columns) = (as_forward(op.rows)?, as_forward(op.columns)?);
        let form = |slide: Slide| (slide.kernel, slide.stride, slide.dilation);
        let is_usual = form(rows) == form(columns) && matches!(form(rows), (3 | 5, 1 | 2, 1));
        let fills_lanes = (lanes / 2 + 1..WIDEST).contains(&columns.output) && columns.input < WIDEST;
        if op.inputs * op.outputs > 1 || !is_usual || !fills_lanes {
            return None;
        }
        let bands = Cut::at_most(rows.output, RESULTS / columns.output, 1);
        let channels = Cut::at_most(op.groups, RESULTS / (bands.size * columns.output), 1);
        let lines = (bands.size - 1) * rows.stride + rows.kernel;
        let buffers = [columns.before + lines * columns.input + reach(columns), bands.size * columns.output];
        let tasks = op.batch * bands.count() * channels.count();
        let schedule = context.threads.schedule(tasks, context.cycles(lanes), room(buffers));
        let is_reversed = op.flip != (op.pass == ConvPass::DataGrad);
        Some(Self { context, rows, columns, is_reversed, bands, channels, buffers, schedule })
    }

    fn band(&self, task: usize) -> Band {
        let (op, Slide { input, kernel, stride, before, .. }) = (self.context.op, self.rows);
        // A thread's tasks then cover the pixels that it has in the layers before and after.
        let [image, band, channels] =
            coordinates(task, [op.batch, self.bands.count(), self.channels.count()]);
        let (rows, Range { start, end }) = (self.bands.part(band), self.channels.part(channels));
        let [first, last] = [rows.start * stride, (rows.end - 1) * stride + kernel]
            .map(|row| row.saturating_sub(before).min(input));
        Band { planes: image * op.groups + start..image * op.groups + end, rows, sources: first..last }
    }

    /// A band's rows of one plane of the source, from the padding on their left to the [`reach`] of the last.
    fn source<'a, T: Real>(
        &self,
        source: Source<'a, T>,
        at: usize,
        len: usize,
        spare: &'a mut [T],
    ) -> &'a [T] {
        let before = self.columns.before;
        if let Source::Native(data) = source
            && let Some(data) =
                at.checked_sub(before).and_then(|start| data.get(start..start + len + reach(self.columns)))
        {
            return data;
        }
        source.read(self.context.arch, at, &mut spare[before..][..len]);
        spare
    }

    fn run_tasks<T: Real, const SIDE: usize, const STRIDE: usize>(
        &self,
        operands: &Operands<'_, T>,
        tasks: Tasks<'_>,
        scratch: &mut [T],
    ) {
        let (Context { arch, op, .. }, [copy, unrounded]) = (self.context, carve(scratch, self.buffers));
        let ([width, across], x) = ([self.columns.input, self.columns.output], operands.inputs[0]);
        let area = self.rows.output * across;
        // SAFETY: a band of some channels belongs to one task.
        let mut out = unsafe { operands.out.share() };
        for task in tasks {
            let (band, next) = (self.band(task), self.band(task + 1));
            let stripes = |memory, rows: &Range<usize>, height: usize, width: usize| {
                let at = (next.planes.start * height + rows.start) * width;
                Stripes::new(memory, at, [next.planes.len(), rows.len() * width], height * width)
            };
            let wanted = [
                stripes(x.memory(), &next.sources, self.rows.input, width),
                stripes(out.memory(), &next.rows, self.rows.output, across),
            ];
            let calls =
                band.planes.len() * band.rows.len().div_ceil(ROUND) * across.div_ceil(arch.lanes::<T>());
            let mut fetcher = Fetcher::new(&wanted, calls);
            let pixels = band.rows.start * across..band.rows.end * across;
            for plane in band.planes.clone() {
                let at = (plane * self.rows.input + band.sources.start) * width;
                let source = self.source(x, at, band.sources.len() * width, copy);
                let mut filter = [[T::ZERO; SIDE]; SIDE];
                let taps = filter.as_flattened_mut();
                taps.copy_from_slice(&operands.weights()[plane % op.groups * SIDE * SIDE..][..SIDE * SIDE]);
                if self.is_reversed {
                    taps.reverse();
                }
                let mut run =
                    out.run(arch, plane * area + pixels.start..plane * area + pixels.end, unrounded);
                let to = run.elements();
                vectorize!(arch, |v| self.convolve::<T, _, SIDE, STRIDE>(
                    v,
                    &band,
                    source,
                    filter,
                    to,
                    &mut fetcher
                ));
            }
            (operands.finished)(Patch { rows: band.planes, columns: pixels });
        }
    }

    #[inline(always)]
    #[allow(clippy::needless_range_loop)]
    fn convolve<T: Real, V: Simd<T>, const SIDE: usize, const STRIDE: usize>(
        &self,
        v: V,
        band: &Band,
        source: &[T],
        filter: [[T; SIDE]; SIDE],
        to: &mut [T],
        fetcher: &mut Fetcher,
    ) {
        let (Slide { input: width, output: across, before, .. }, height) = (self.columns, band.sources.len());
        let numbers: [T; MAX_LANES] = std::array::from_fn(|lane| T::of((lane * STRIDE) as f64));
        // A column is inside if it is this close to the middle.
        let half = (width as i32 - 1) as f64 / 2.0;
        let mut from_middle = v.load(&numbers, V::at(0)) - v.of(before as i32 as f64 + half);
        let (top, waiting) = (
            (band.rows.start * STRIDE).wrapping_sub(self.rows.before + band.sources.start),
            (SIDE - 1) / STRIDE,
        );
        for columns in chunks(0..across, V::LANES) {
            let mut inside = [from_middle.less(from_middle); SIDE];
            for j in 0..SIDE {
                inside[j] = (from_middle + v.of(j as f64)).abs().at_most(v.of(half));
            }
            from_middle = from_middle + v.of((V::LANES * STRIDE) as f64);
            // Sum `n` is that of the result `n` rows up. The loop goes down the source, and finishes one at each step.
            let (source, mut sums) = (&source[columns.start * STRIDE..], [v.zero(); SIDE]);
            for step in 0..band.rows.len() + waiting {
                if step % ROUND == 0 {
                    fetcher.advance();
                }
                let earlier = std::mem::replace(&mut sums, [v.zero(); SIDE]);
                sums[1..].copy_from_slice(&earlier[..SIDE - 1]);
                for phase in 0..STRIDE {
                    let (row, mut pixels) = (top.wrapping_add(step * STRIDE + phase), [v.zero(); SIDE]);
                    if row < height {
                        let line = &source[row * width..][..STRIDE * V::LANES + SIDE - 1];
                        for j in 0..SIDE {
                            let near = v.load(line, V::at(j - j % STRIDE));
                            let all = match STRIDE {
                                1 => near,
                                _ => near.unzip(v.load(line, V::at(j - j % 2 + V::LANES)))[j % 2],
                            };
                            pixels[j] = inside[j].select(all, v.zero());
                        }
                    }
                    for j in 0..SIDE {
                        for n in 0..(SIDE - phase).div_ceil(STRIDE) {
                            sums[n] = v.splat(filter[n * STRIDE + phase][j]).mul_add(pixels[j], sums[n]);
                        }
                    }
                }
                if let Some(row) = step.checked_sub(waiting) {
                    sums[waiting].store(to, Span { at: row * across + columns.start, len: columns.len() });
                }
            }
        }
    }
}

/// How far the loads of a row go, from the start of its padding.
fn reach(columns: Slide) -> usize {
    columns.output.next_multiple_of(MAX_LANES) * columns.stride + columns.kernel
}

impl<T: Real> Method<T> for Planar {
    fn scratch(&self) -> usize {
        self.schedule.scratch()
    }

    fn patch_width(&self) -> usize {
        self.bands.size * self.columns.output
    }

    fn run(&self, operands: &Operands<'_, T>, scratch: &mut [T]) {
        let run_tasks = match (self.rows.kernel, self.rows.stride) {
            (3, 1) => Self::run_tasks::<T, 3, 1>,
            (3, _) => Self::run_tasks::<T, 3, 2>,
            (_, 1) => Self::run_tasks::<T, 5, 1>,
            _ => Self::run_tasks::<T, 5, 2>,
        };
        self.schedule.run(scratch, &|scratch, tasks| run_tasks(self, operands, tasks, scratch));
    }
}
