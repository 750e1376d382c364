//! Matrix products of every pair of types.
//!
//! C is cut into blocks, which threads compute without waiting for each other; when there are too few blocks the
//! sums are cut too, and their parts added in order afterwards. A block is computed by one of the
//! [`Method`]s, always in `f32` or `f64`. Other types are converted a cache-sized piece at a time,
//! so scratch memory does not grow with the operands. A complex product is four real ones.

mod block;
mod factor;
mod finish;
mod plan;
#[cfg(test)]
mod tests;

use bytemuck::cast_slice_mut;
use wootz_backend::DType;
use wootz_backend::task::Matmul;

use self::block::Worker;
use self::factor::Factor;
use self::finish::Finish;
use self::plan::{Method, Plan};
use crate::Buffers;
use crate::floats::Real;
use crate::operand::{Block, Sink};
use crate::product::Blend;
use crate::share::{Crew, carve};
use crate::simd::{self, Arch};

pub(crate) fn scratch_bytes(op: &Matmul) -> usize {
    scratch_on(simd::best(), Crew::available(), op)
}

pub(crate) fn run(op: &Matmul, buffers: Buffers<'_>) {
    run_on(simd::best(), Crew::available(), op, buffers);
}

fn scratch_on(arch: Arch, crew: Crew, op: &Matmul) -> usize {
    match op.input {
        DType::F64 => 8 * Plan::new::<f64>(arch, crew, op).scratch(),
        _ => 4 * Plan::new::<f32>(arch, crew, op).scratch(),
    }
}

fn run_on(arch: Arch, crew: Crew, op: &Matmul, buffers: Buffers<'_>) {
    match op.input {
        DType::F64 => multiply::<f64>(arch, &Plan::new::<f64>(arch, crew, op), buffers),
        _ => multiply::<f32>(arch, &Plan::new::<f32>(arch, crew, op), buffers),
    }
}

/// One real product of a complex one: which parts it multiplies, and its sign.
struct Term {
    parts: [usize; 2],
    negative: bool,
}

/// The terms of the real (0) or imaginary (1) part of the product.
fn terms(op: &Matmul, part: usize) -> impl Iterator<Item = Term> {
    let (a, b) = (op.a.conjugate, op.b.conjugate);
    let terms = match part {
        0 => [Term { parts: [0, 0], negative: false }, Term { parts: [1, 1], negative: a == b }],
        _ => [Term { parts: [0, 1], negative: b }, Term { parts: [1, 0], negative: a }],
    };
    terms.into_iter().take(plan::parts(op.input))
}

fn multiply<T: Real>(arch: Arch, plan: &Plan, buffers: Buffers<'_>) {
    let op = &plan.op;
    let input =
        |index: usize| buffers.inputs[index ^ usize::from(plan.swapped)].expect("C overlaps no factor");
    let (a, b) = (Factor::<T>::new(op.input, input(0), op.a), Factor::<T>::new(op.input, input(1), op.b));
    let c = Sink::<T>::new(op.output, buffers.out);
    let finish = Finish::new(arch, op, &c);
    let [partials, scratch] = carve(cast_slice_mut(buffers.scratch), [plan.partials(), plan.share.scratch()]);
    let (count, parts) = (op.batch * op.m * op.n, plan::parts(op.input));

    let split = Sink::native(partials);
    plan.share.run(scratch, &|scratch, tasks| {
        let [sums, packed, left, right] = carve(scratch, plan.buffers);
        let mut worker = Worker::new(arch, plan, [packed, left, right]);
        for task in tasks.map(|index| plan.task(index)) {
            let (a, b, stride) = match plan.method {
                Method::Tiny => (a.item(task.rows.start), b.item(task.rows.start), op.m * op.n),
                _ => (
                    a.item(task.item).from(task.rows.start, task.depth.start),
                    b.item(task.item).from(task.depth.start, task.columns.start),
                    op.n,
                ),
            };
            let (shape, depth) = ([task.rows.len(), task.columns.len()], task.depth.len());
            let (at, area) =
                ((task.item * op.m + task.rows.start) * stride + task.columns.start, shape[0] * shape[1]);
            if plan.is_direct() {
                let blend = Blend { alpha: T::of(op.alpha.re()), beta: T::of(op.beta.re()) };
                // SAFETY: with the sums uncut, each block of C belongs to one task.
                worker.multiply(a, b, depth, blend, unsafe { c.block(at, shape, stride) });
                continue;
            }
            for part in 0..parts {
                for (index, term) in terms(op, part).enumerate() {
                    let out = match plan.depth.count() {
                        1 => Block::new(&mut sums[part * area..], shape, shape[1]),
                        // SAFETY: each piece of the sums has a copy of C, in which a block belongs to one task.
                        _ => unsafe { split.block((task.piece * parts + part) * count + at, shape, stride) },
                    };
                    let blend = Blend { alpha: if term.negative { -T::ONE } else { T::ONE }, beta: T::ZERO };
                    worker.multiply(
                        a.part(term.parts[0]),
                        b.part(term.parts[1]),
                        depth,
                        blend.part(index == 0),
                        out,
                    );
                }
            }
            if plan.depth.count() == 1 {
                let run = if shape[1] == stride { area } else { shape[1] };
                for row in 0..area / run {
                    // SAFETY: with the sums uncut, each block of C belongs to one task.
                    unsafe { finish.store(at + row * stride, run, &sums[row * run..], area) };
                }
            }
        }
    });

    if let Some((first, rest)) = partials.split_at_mut_checked(parts * count) {
        for piece in rest.chunks(first.len()) {
            first.iter_mut().zip(piece).for_each(|(sum, &part)| *sum += part);
        }
        // SAFETY: the other threads have finished.
        unsafe { finish.store(0, count, first, count) };
    }
}
