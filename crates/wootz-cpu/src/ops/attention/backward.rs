//! The three gradients, from weights that are computed again out of the log-sum-exps.
//!
//! With enough problems, one thread takes each, and makes all three gradients from five products. Otherwise some
//! tasks make dq for a block of rows, and others dk and dv for a stretch of keys, which takes seven. Both ways add the
//! same terms in the same order, so the choice can follow the number of threads.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};

use bytemuck::{cast_slice, cast_slice_mut};
use wootz_backend::task::{Attention, AttentionGrad};

use super::queries::{Inputs, Row, describe, hull, tiles};
use super::scores::{Strip, strips, weight};
use super::tile::Packed;
use super::{Geometry, Policy, cycles, offset};
use crate::kernel::{BadData, Buffers, Kernel, Sink, Source};
use crate::simd::{Arch, Real, Simd, sweep, vectorize};
use crate::threads::{Cut, Schedule, Threads, carve, room};

/// The strips are taller than the forward pass's, since dk and dv are sums over their rows.
const POLICY: Policy = Policy { block: 576, strip: 96, tile: 128 };

pub(super) struct Backward<T> {
    geometry: Geometry,
    grad: AttentionGrad,
    /// Whether dq has tasks of its own.
    is_apart: bool,
    stretches: Cut,
    schedule: Schedule,
    real: PhantomData<T>,
}

/// What a task makes of a problem: dq for some blocks, or from them dk and dv for some keys, or all three.
struct Portion {
    problem: usize,
    blocks: Range<usize>,
    keys: Range<usize>,
    makes_dq: bool,
    makes_dk: bool,
}

/// What the forward pass gave, and its gradient.
struct Results<'a, T> {
    y: Source<'a, T>,
    lse: &'a [T],
    dy: Source<'a, T>,
}

impl<T: Real> Backward<T> {
    pub(super) fn new(arch: Arch, threads: Threads, op: &Attention, grad: AttentionGrad) -> Self {
        let (geometry, cycles) =
            (Geometry::new::<T>(arch, threads, op, POLICY), cycles(op).saturating_mul(3));
        let (problems, useful) = (geometry.problems(), threads.useful(cycles));
        let is_apart = 5 * problems.next_multiple_of(useful) > 8 * problems;
        let stretches =
            Cut::into_parts(op.keys, if is_apart { 8 * useful / problems } else { 1 }, geometry.tile);
        let tasks = problems * (stretches.count() + usize::from(is_apart) * geometry.blocks.count());
        let schedule = threads.schedule(tasks, cycles, room(buffers(&geometry, stretches)));
        Self { geometry, grad, is_apart, stretches, schedule, real: PhantomData }
    }

    fn task(&self, index: usize) -> Portion {
        let (blocks, stretches) = (self.geometry.blocks.count(), self.stretches.count());
        let each = stretches + usize::from(self.is_apart) * blocks;
        let (problem, index) = (index / each, index % each);
        match index.checked_sub(stretches) {
            None => Portion {
                problem,
                blocks: 0..blocks,
                keys: self.stretches.part(index),
                makes_dq: !self.is_apart,
                makes_dk: true,
            },
            Some(block) => Portion {
                problem,
                blocks: block..block + 1,
                keys: 0..self.geometry.op.keys,
                makes_dq: true,
                makes_dk: false,
            },
        }
    }

    /// Says whether the bounds were valid.
    fn differentiate(
        &self,
        inputs: &Inputs<'_, T>,
        results: &Results<'_, T>,
        task: &Portion,
        sinks: &mut [Sink<'_, T>; 3],
        scratch: &mut [T],
    ) -> bool {
        let (geometry, op) = (&self.geometry, &self.geometry.op);
        let (&Geometry { arch, pitch, .. }, &Portion { problem, makes_dq, makes_dk, .. }) = (geometry, task);
        let [q, dy, dq, lse, means, k, v, k_panels, v_panels, weights, slopes, spare, dk, dv] =
            carve(scratch, buffers(geometry, self.stretches));
        let own = if makes_dk { task.keys.len() * pitch } else { 0 };
        let (dk, dv, mut rows, mut is_valid) = (&mut dk[..own], &mut dv[..own], Vec::new(), true);
        dk.fill(T::ZERO);
        dv.fill(T::ZERO);
        for block in task.blocks.clone() {
            is_valid &= describe(geometry, inputs, [problem, block], &mut rows);
            if !makes_dq && hull(&rows, &task.keys).is_none() {
                continue;
            }
            read_lse(geometry, results.lse, &mut rows, lse);
            let q = Packed::queries(geometry, inputs.q, op.q, &rows, q);
            let dy = Packed::queries(geometry, results.dy, self.grad.dy, &rows, dy);
            let y = Packed::queries(geometry, results.y, op.y, &rows, dq);
            vectorize!(arch, |v| dot_rows(v, op.width, [&y, &dy], &mut means[..rows.len()]));
            dq.fill(T::ZERO);

            for tile in tiles(&rows, task.keys.clone(), geometry.tile) {
                let k = Packed::keys(geometry, inputs.k, op.k, problem, &tile, k);
                let v = Packed::keys(geometry, inputs.v, op.v, problem, &tile, v);
                let (k_columns, v_columns) =
                    (k.columns(rows.len(), k_panels), v.columns(rows.len(), v_panels));
                for strip in strips::<T>(geometry, &rows, &tile) {
                    k_columns.dot(&q, &strip, inputs.scale, weights);
                    strip.mask(geometry, inputs, &rows, tile.start, weights, spare);
                    v_columns.dot(&dy, &strip, T::ONE, slopes);
                    vectorize!(arch, |v| through_softmax(v, geometry, &strip, [lse, means], weights, slopes));
                    if makes_dq {
                        k.add_over_keys(&strip, slopes, inputs.scale, dq);
                    }
                    if makes_dk {
                        let at = (tile.start - task.keys.start) * pitch;
                        q.add_over_rows(&strip, slopes, inputs.scale, &mut dk[at..]);
                        dy.add_over_rows(&strip, weights, T::ONE, &mut dv[at..]);
                    }
                }
            }
            for (row, dq) in rows.iter().zip(dq.chunks_exact(pitch)).filter(|_| makes_dq) {
                sinks[0].write(arch, offset(self.grad.dq, row.at), &dq[..op.width]);
            }
        }
        for (sink, (lies, sums)) in sinks[1..].iter_mut().zip([(self.grad.dk, dk), (self.grad.dv, dv)]) {
            for (key, sums) in task.keys.clone().zip(sums.chunks_exact(pitch)) {
                sink.write(arch, geometry.key(lies, problem, key), &sums[..op.width]);
            }
        }
        is_valid
    }
}

/// The lengths of a thread's buffers.
fn buffers(geometry: &Geometry, stretches: Cut) -> [usize; 14] {
    let Geometry { pitch, tile, blocks: Cut { size: rows, .. }, .. } = *geometry;
    let [block, keys, sums] = [rows, tile, stretches.size].map(|rows| rows * pitch);
    let (panels, scores) = (tile * geometry.op.width, geometry.strip * geometry.score_pitch);
    [block, block, block, rows, rows, keys, keys, panels, panels, scores, scores, tile, sums, sums]
}

impl<T: Real> Kernel for Backward<T> {
    fn scratch_bytes(&self) -> usize {
        size_of::<T>() * self.schedule.scratch()
    }

    fn run(&self, Buffers { outputs, inputs, scalars, scratch }: Buffers<'_>) -> Result<(), BadData> {
        let (dtype, outputs, is_valid) = (self.geometry.op.dtype, outputs.shared(), AtomicBool::new(true));
        let [y, dy] = [3, 5].map(|index| Source::new(dtype, inputs[index].bytes()));
        let results = Results { y, lse: cast_slice(inputs[4].bytes()), dy };
        let inputs = Inputs::new(&self.geometry, inputs, scalars);
        self.schedule.run(cast_slice_mut(scratch), &|scratch, tasks| {
            // SAFETY: each row of dq, and each key of dk and dv, belongs to one task.
            let mut sinks = [0, 1, 2].map(|index| Sink::new(dtype, unsafe { outputs[index].share() }));
            for task in tasks {
                if !self.differentiate(&inputs, &results, &self.task(task), &mut sinks, scratch) {
                    is_valid.store(false, Ordering::Relaxed);
                }
            }
        });
        if is_valid.into_inner() { Ok(()) } else { Err(BadData) }
    }
}

/// A row that had only scores of −∞ is taken to see nothing.
fn read_lse<T: Real>(geometry: &Geometry, all: &[T], rows: &mut [Row], to: &mut [T]) {
    for (row, to) in rows.iter_mut().zip(to) {
        *to = all[offset(geometry.lse(), row.at)];
        if *to == -T::INFINITY {
            row.keys = 0..0;
        }
    }
}

#[inline(always)]
fn dot_rows<T: Real, V: Simd<T>>(v: V, width: usize, [a, b]: [&Packed<'_, T>; 2], dots: &mut [T]) {
    for (row, dot) in dots.iter_mut().enumerate() {
        let (a, b, mut sum) = (a.from(0).row(row, width), b.from(0).row(row, width), v.zero());
        sweep!(V, width, |span| sum = v.load(a, span).mul_add(v.load(b, span), sum));
        *dot = sum.sum();
    }
}

/// Turns the scores into weights, and the weights' gradients into the scores'. `means` has each row's weighted mean of
/// the weights' gradients, which is the dot product of its y and dy.
#[inline(always)]
fn through_softmax<T: Real, V: Simd<T>>(
    v: V,
    geometry: &Geometry,
    strip: &Strip,
    [lse, means]: [&[T]; 2],
    scores: &mut [T],
    slopes: &mut [T],
) {
    let lines = strip.lines(geometry, scores).zip(strip.lines(geometry, slopes));
    for (row, (scores, slopes)) in strip.rows.clone().zip(lines) {
        let (lse, mean) = (v.splat(lse[row]), v.splat(means[row]));
        for (scores, slopes) in scores.chunks_exact_mut(V::LANES).zip(slopes.chunks_exact_mut(V::LANES)) {
            let score = v.load(scores, V::at(0));
            let weights = weight(score, lse);
            // Adding zero leaves −0 to the hidden pairs.
            let slope = weights * (v.load(slopes, V::at(0)) - mean) + v.zero();
            weights.store(scores, V::at(0));
            score.equals(v.splat(-T::INFINITY)).select(weights, slope).store(slopes, V::at(0));
        }
    }
}
