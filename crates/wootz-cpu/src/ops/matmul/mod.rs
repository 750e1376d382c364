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

use std::ops::Range;

use bytemuck::cast_slice_mut;
use wootz_backend::DType;
use wootz_backend::task::Matmul;

use self::block::Multiplier;
use self::factor::Factor;
use self::finish::Coefficients;
use self::plan::{MatmulKernel, Method, Portion};
use crate::kernel::{BadData, Buffers, Disjoint, Finished, Kernel, MatMut, Patch, Sink, Tiled};
use crate::primitives::long_sum::add_chains;
use crate::primitives::product::Blend;
use crate::simd::{Arch, Real};
use crate::threads::{Threads, carve, chunks, room, streaming};

pub(crate) fn plan(arch: Arch, threads: Threads, op: &Matmul) -> Box<dyn Tiled> {
    Box::new(MatmulKernel::new(arch, threads, op))
}

impl Kernel for MatmulKernel {
    fn scratch_bytes(&self) -> usize {
        room([self.partials(), self.schedule.scratch()]) * plan::sum_size(&self.op)
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        self.run_tiled(buffers, &|_| {});
        Ok(())
    }
}

impl Tiled for MatmulKernel {
    fn patch_width(&self) -> usize {
        if self.keeps_columns() { self.columns.size } else { self.given_columns() }
    }

    fn run_tiled(&self, buffers: Buffers<'_>, finished: &Finished<'_>) {
        match self.op.input {
            DType::F64 => multiply::<f64>(self, buffers, finished),
            _ => multiply::<f32>(self, buffers, finished),
        }
    }
}

/// One real product of a complex one: which parts it multiplies, and its sign.
struct RealProduct {
    parts: [usize; 2],
    negative: bool,
}

/// Those of the real (0) or imaginary (1) part of the product.
fn real_products(op: &Matmul, part: usize) -> impl Iterator<Item = RealProduct> {
    let (a, b) = (op.a.conjugate, op.b.conjugate);
    let real_products = match part {
        0 => {
            [RealProduct { parts: [0, 0], negative: false }, RealProduct { parts: [1, 1], negative: a == b }]
        }
        _ => [RealProduct { parts: [0, 1], negative: b }, RealProduct { parts: [1, 0], negative: a }],
    };
    real_products.into_iter().take(plan::parts(op.input))
}

fn multiply<T: Real>(plan: &MatmulKernel, buffers: Buffers<'_>, finished: &Finished<'_>) {
    let &MatmulKernel { arch, threads, ref op, .. } = plan;
    let factors = [(0, op.a), (1, op.b)].map(|(index, layout)| {
        Factor::<T>::new(op.input, buffers.inputs[index ^ usize::from(plan.swapped)].bytes(), layout)
    });
    let (c, by) = (buffers.outputs.single(), Coefficients::new(arch, op, buffers.scalars));
    let (count, parts) = (plan.results(), plan::parts(op.input));
    let all = Patch { rows: 0..count / plan.given_columns(), columns: 0..plan.given_columns() };
    if by.alpha == [T::ZERO; 2] {
        // As in BLAS, the factors are not read, so nothing that they hold reaches C.
        let (part, bytes) = (threads.cut(count, streaming(c.len()), 1).size, c.len());
        threads.for_each(c.into_slice(0..bytes).chunks_mut(part * op.output.size()), |c| {
            let len = c.len() / op.output.size();
            by.store(&mut Sink::new(op.output, Disjoint::new(c)), 0..len, [None, None]);
        });
        return finished(all);
    }

    let [partials, scratch] =
        carve(cast_slice_mut(buffers.scratch), [plan.partials(), plan.schedule.scratch()]);
    let (mut c, pieces) = (Sink::<T>::new(op.output, c), Disjoint::new(partials));
    plan.schedule.run(scratch, &|scratch, tasks| {
        let [sums, spare, packed, left, right] = carve(scratch, plan.buffers);
        let mut multiplier = Multiplier::new(plan, [packed, left, right]);
        // SAFETY: a block belongs to one task: in C if the sums are uncut, or else in its piece's copy of C.
        let (mut c, mut pieces) = unsafe { (c.share(), pieces.share()) };
        for index in tasks {
            let task = plan.portion(index);
            if plan.method == Method::Blocked {
                let next = plan.portion(index + 1);
                multiplier.following =
                    plan.locate(factors, &next)[1].stripes([plan.stretch, next.columns.len()]);
            }
            let ([a, b], stride) = (plan.locate(factors, &task), plan.columns.len);
            let (shape, depth) = ([task.rows.len(), task.columns.len()], task.depth.len());
            let (at, area) = (
                (task.item * plan.rows.len + task.rows.start) * stride + task.columns.start,
                shape[0] * shape[1],
            );
            let finished =
                |rows: Range<usize>| finished(plan.patch(at + rows.start * stride, [rows.len(), shape[1]]));
            if plan.is_direct
                && let Some(out) = c.matrix(at, shape, stride)
            {
                multiplier.multiply(
                    a,
                    b,
                    depth,
                    Blend { alpha: by.alpha[0], beta: by.beta[0] },
                    out,
                    &finished,
                );
                continue;
            }
            let sums = &mut sums[..parts * area];
            add_chains(arch, depth.div_ceil(plan.chain), sums, spare, &mut |chain, sums| {
                let (start, len) = (chain * plan.chain, plan.chain.min(depth - chain * plan.chain));
                for (part, sums) in sums.chunks_mut(area).enumerate() {
                    for (index, RealProduct { parts, negative }) in real_products(op, part).enumerate() {
                        let (a, b) = (a.from(0, start).part(parts[0]), b.from(start, 0).part(parts[1]));
                        let blend = Blend { alpha: if negative { -T::ONE } else { T::ONE }, beta: T::ZERO };
                        multiplier.multiply(
                            a,
                            b,
                            len,
                            blend.part(index == 0),
                            MatMut::new(sums, shape, shape[1]),
                            &|_| {},
                        );
                    }
                }
            });
            for (row, run) in chunks(0..area, if shape[1] == stride { area } else { shape[1] }).enumerate() {
                let (at, sums) =
                    (at + row * stride, [0, area].map(|part| sums.get(part + run.start..part + run.end)));
                if plan.depth.count() == 1 {
                    by.store(&mut c, at..at + run.len(), sums);
                    continue;
                }
                for (part, sums) in sums.into_iter().flatten().enumerate() {
                    pieces
                        .from((task.piece * parts + part) * count)
                        .slice(at..at + run.len())
                        .copy_from_slice(sums);
                }
            }
            if plan.depth.count() == 1 {
                finished(0..shape[0]);
            }
        }
    });

    if let Some((first, rest)) = partials.split_at_mut_checked(parts * count) {
        for piece in rest.chunks(first.len()) {
            first.iter_mut().zip(piece).for_each(|(sum, &part)| *sum += part);
        }
        by.store(&mut c, 0..count, [0, count].map(|part| first.get(part..part + count)));
        finished(all);
    }
}

impl MatmulKernel {
    /// Whether the columns that are cut are those of C as it was given.
    fn keeps_columns(&self) -> bool {
        !self.swapped && self.method != Method::Tiny
    }

    fn given_columns(&self) -> usize {
        if self.swapped { 1 } else { self.op.n }
    }

    /// A block of C from element `at` on, as a part of C as it was given.
    fn patch(&self, at: usize, [rows, columns]: [usize; 2]) -> Patch {
        let n = self.given_columns();
        let [rows, columns] = if self.keeps_columns() { [rows, columns] } else { [rows * columns / n, n] };
        Patch { rows: at / n..at / n + rows, columns: at % n..at % n + columns }
    }

    /// The factors from where a task starts.
    fn locate<'a, T: Real>(&self, [a, b]: [Factor<'a, T>; 2], task: &Portion) -> [Factor<'a, T>; 2] {
        let (strides, batch) = (self.op.outer.map_or([0; 2], |outer| outer.strides), self.op.batch);
        if self.method == Method::Tiny {
            return [
                a.item(task.item * strides[0], task.rows.start),
                b.item(task.item * strides[1], task.rows.start),
            ];
        }
        let (outer, item) = (task.item / batch, task.item % batch);
        [
            a.item(outer * strides[0], item).from(task.rows.start, task.depth.start),
            b.item(outer * strides[1], item).from(task.depth.start, task.columns.start),
        ]
    }
}
