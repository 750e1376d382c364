//! The forward pass, with a running maximum and sum for each row.
//!
//! When the blocks of rows are too few for the threads, as in decoding, the keys that each sees are split into parts,
//! whose results are then merged in order.

use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::cast_slice_mut;
use wootz_backend::task::Attention;

use super::queries::{Inputs, Row, describe, hull, tiles};
use super::scores::{Strip, strips, weight};
use super::tile::Packed;
use super::{Geometry, Policy, cycles, offset};
use crate::kernel::{BadData, Buffers, Disjoint, Kernel, Sink};
use crate::simd::math::ln;
use crate::simd::{Arch, Real, Simd, sweep, vectorize};
use crate::threads::{Cut, Schedule, Threads, carve, coordinates, room};

/// On Zen 3, half or twice any of these is as quick, within the noise.
const POLICY: Policy = Policy { block: 768, strip: 48, tile: 192 };
/// The fewest keys that are worth a part of their own.
const PART_KEYS: usize = 512;

pub(super) struct Forward<T> {
    geometry: Geometry,
    parts: usize,
    /// The tasks that attend to a part for a block, and those that merge a block's parts.
    attend: Schedule,
    merge: Schedule,
    real: PhantomData<T>,
}

impl<T: Real> Forward<T> {
    pub(super) fn new(arch: Arch, threads: Threads, op: &Attention) -> Self {
        let geometry = Geometry::new::<T>(arch, threads, op, POLICY);
        let blocks = geometry.problems() * geometry.blocks.count();
        let parts = (2 * threads.nominal().useful(cycles(op)) / blocks).clamp(1, op.keys.div_ceil(PART_KEYS));
        let attend = threads.schedule(blocks * parts, cycles(op), room(buffers(&geometry)));
        let merge =
            threads.schedule(blocks, blocks * parts * State::<T>::len(&geometry), State::<T>::len(&geometry));
        Self { geometry, parts, attend, merge, real: PhantomData }
    }

    /// The elements in the states of all the parts.
    fn partials(&self) -> usize {
        let blocks = self.geometry.problems() * self.geometry.blocks.count();
        if self.parts == 1 { 0 } else { blocks * self.parts * State::<T>::len(&self.geometry) }
    }

    /// Attends to one part of the keys that a block sees, and leaves the state at the start of `scratch`.
    fn attend(&self, inputs: &Inputs<'_, T>, problem: usize, rows: &[Row], part: usize, scratch: &mut [T]) {
        let (geometry, op) = (&self.geometry, &self.geometry.op);
        let [state, q, k, panels, v, scores, spare] = carve(scratch, buffers(geometry));
        let mut state = State::empty(geometry, rows.len(), state);
        let Some(seen) = hull(rows, &(0..op.keys)) else { return };
        let own = Cut::into_parts(seen.len(), self.parts, 1).part(part);
        let q = Packed::queries(geometry, inputs.q, op.q, rows, q);
        for tile in tiles(rows, seen.start + own.start..seen.start + own.end, geometry.tile) {
            let k = Packed::keys(geometry, inputs.k, op.k, problem, &tile, k);
            let (k, v) =
                (k.columns(rows.len(), panels), Packed::keys(geometry, inputs.v, op.v, problem, &tile, v));
            for strip in strips::<T>(geometry, rows, &tile) {
                k.dot(&q, &strip, inputs.scale, scores);
                strip.mask(geometry, inputs, rows, tile.start, scores, spare);
                vectorize!(geometry.arch, |v| state.take_in(v, &strip, scores));
                v.add_over_keys(&strip, scores, T::ONE, state.sums);
            }
        }
    }

    fn finish(
        &self,
        [problem, block]: [usize; 2],
        state: &mut [T],
        y: &mut Sink<'_, T>,
        lse: &mut Disjoint<'_, T>,
    ) {
        let (geometry, rows) = (&self.geometry, self.geometry.blocks.part(block));
        let mut state = State::new(geometry, rows.len(), state);
        vectorize!(geometry.arch, |v| state.normalise(v));
        let results = state.sums.chunks_exact(geometry.pitch).zip(&*state.peaks);
        for (at, (result, &log_total)) in geometry.rows(problem, rows).zip(results) {
            y.write(geometry.arch, offset(geometry.op.y, at), &result[..geometry.op.width]);
            let at = offset(geometry.lse(), at);
            lse.slice(at..at + 1)[0] = log_total;
        }
    }
}

/// The lengths of a thread's buffers.
fn buffers(geometry: &Geometry) -> [usize; 7] {
    let Geometry { pitch, score_pitch, strip, tile, blocks, .. } = *geometry;
    let (state, keys) = (State::<f32>::len(geometry), tile * pitch);
    [state, blocks.size * pitch, keys, tile * geometry.op.width, keys, strip * score_pitch, tile]
}

impl<T: Real> Kernel for Forward<T> {
    fn scratch_bytes(&self) -> usize {
        size_of::<T>() * (self.partials() + self.attend.scratch().max(self.merge.scratch()))
    }

    fn run(&self, Buffers { outputs, inputs, scalars, scratch }: Buffers<'_>) -> Result<(), BadData> {
        let (geometry, len) = (&self.geometry, State::<T>::len(&self.geometry));
        let (inputs, outputs) = (Inputs::new(geometry, inputs, scalars), outputs.shared());
        let (partials, scratch) = cast_slice_mut::<u8, T>(scratch).split_at_mut(self.partials());
        let (partials, is_valid) = (Disjoint::new(partials), AtomicBool::new(true));
        // SAFETY: a block's results are written by one task, and so is each part's state, which is read in a later phase.
        let share = || unsafe {
            (Sink::new(geometry.op.dtype, outputs[0].share()), outputs[1].share().cast(), partials.share())
        };

        self.attend.run(scratch, &|scratch, tasks| {
            let ((mut y, mut lse, mut partials), mut rows) = (share(), Vec::new());
            for task in tasks {
                let [problem, block, part] =
                    coordinates(task, [geometry.problems(), geometry.blocks.count(), self.parts]);
                if !describe(geometry, &inputs, [problem, block], &mut rows) {
                    is_valid.store(false, Ordering::Relaxed);
                }
                self.attend(&inputs, problem, &rows, part, scratch);
                match self.parts {
                    1 => self.finish([problem, block], scratch, &mut y, &mut lse),
                    _ => partials.slice(task * len..(task + 1) * len).copy_from_slice(&scratch[..len]),
                }
            }
        });
        if self.parts > 1 {
            self.merge.run(scratch, &|scratch, tasks| {
                let (mut y, mut lse, mut partials) = share();
                for task in tasks {
                    let at @ [_, block] = coordinates(task, [geometry.problems(), geometry.blocks.count()]);
                    let rows = geometry.blocks.part(block).len();
                    let mut state = State::empty(geometry, rows, scratch);
                    for part in
                        partials.slice(task * self.parts * len..(task + 1) * self.parts * len).chunks_mut(len)
                    {
                        state.merge(&State::new(geometry, rows, part));
                    }
                    self.finish(at, scratch, &mut y, &mut lse);
                }
            });
        }
        if is_valid.into_inner() { Ok(()) } else { Err(BadData) }
    }
}

/// For each row of a block: its greatest score so far, and relative to that its total weight and weighted values.
struct State<'a, T> {
    geometry: &'a Geometry,
    peaks: &'a mut [T],
    totals: &'a mut [T],
    sums: &'a mut [T],
}

impl<'a, T: Real> State<'a, T> {
    fn len(geometry: &Geometry) -> usize {
        room([1, 1, geometry.pitch].map(|each| geometry.blocks.size * each))
    }

    fn new(geometry: &'a Geometry, rows: usize, memory: &'a mut [T]) -> Self {
        let [peaks, totals, sums] = carve(memory, [rows, rows, rows * geometry.pitch]);
        Self { geometry, peaks, totals, sums }
    }

    /// A finite peak keeps a row whose scores are all −∞ free of NaN.
    fn empty(geometry: &'a Geometry, rows: usize, memory: &'a mut [T]) -> Self {
        let state = Self::new(geometry, rows, memory);
        state.peaks.fill(T::LOWEST);
        state.totals.fill(T::ZERO);
        state.sums.fill(T::ZERO);
        state
    }

    /// Turns scores into weights, and scales the rest to the new peaks. Each loop's rows are independent, so the
    /// processor overlaps them.
    #[inline(always)]
    fn take_in<V: Simd<T>>(&mut self, v: V, strip: &Strip, scores: &mut [T]) {
        let (peaks, totals) = (&mut self.peaks[strip.rows.clone()], &mut self.totals[strip.rows.clone()]);
        let factors = &mut [T::ZERO; POLICY.strip][..peaks.len()];
        factors.copy_from_slice(peaks);
        for (line, peak) in strip.lines(self.geometry, scores).zip(&mut *peaks) {
            let mut greatest = v.splat(*peak);
            for scores in line.chunks_exact(V::LANES) {
                greatest = v.load(scores, V::at(0)).max(greatest);
            }
            *peak = greatest.largest();
        }
        sweep!(V, peaks.len(), |span| weight(v.load(factors, span), v.load(peaks, span))
            .store(factors, span));

        let sums = self.sums[strip.rows.start * self.geometry.pitch..].chunks_exact_mut(self.geometry.pitch);
        for (row, (line, sums)) in strip.lines(self.geometry, scores).zip(sums).enumerate() {
            if factors[row] != T::ONE && totals[row] != T::ZERO {
                scale(v, factors[row], sums);
            }
            let (peak, mut total) = (v.splat(peaks[row]), v.zero());
            for scores in line.chunks_exact_mut(V::LANES) {
                let weights = weight(v.load(scores, V::at(0)), peak);
                weights.store(scores, V::at(0));
                total = total + weights;
            }
            totals[row] = totals[row] * factors[row] + total.sum();
        }
    }

    /// Takes in the state for other keys.
    fn merge(&mut self, other: &State<'_, T>) {
        let pitch = self.geometry.pitch;
        for (row, (sums, others)) in
            self.sums.chunks_exact_mut(pitch).zip(other.sums.chunks_exact(pitch)).enumerate()
        {
            let peaks = [self.peaks[row], other.peaks[row]];
            self.peaks[row] = if peaks[0] < peaks[1] { peaks[1] } else { peaks[0] };
            let [own, its] = peaks.map(|peak| T::of((peak - self.peaks[row]).to_f64().exp()));
            self.totals[row] = self.totals[row] * own + other.totals[row] * its;
            sums.iter_mut().zip(others).for_each(|(sum, &other)| *sum = *sum * own + other * its);
        }
    }

    /// Divides the sums by the totals, and makes each peak the log-sum-exp.
    #[inline(always)]
    fn normalise<V: Simd<T>>(&mut self, v: V) {
        for (sums, &total) in self.sums.chunks_exact_mut(self.geometry.pitch).zip(&*self.totals) {
            if total == T::ZERO { sums.fill(T::ZERO) } else { scale(v, T::ONE / total, sums) }
        }
        sweep!(V, self.peaks.len(), |span| (v.load(self.peaks, span) + ln(v.load(self.totals, span)))
            .store(self.peaks, span));
    }
}

/// `row` is whole vectors.
#[inline(always)]
fn scale<T: Real, V: Simd<T>>(v: V, factor: T, row: &mut [T]) {
    for vector in row.chunks_exact_mut(V::LANES) {
        (v.load(vector, V::at(0)) * v.splat(factor)).store(vector, V::at(0));
    }
}
