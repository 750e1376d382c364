//! Products and running products of floats.
//!
//! These cannot be regrouped as sums are: the product of 500 to 999 overflows, and would turn that of 0 to 999
//! into NaN. So each column is multiplied in order, in `f64`. Only a long contiguous product is spread over the
//! lanes, with its exponents carried apart.

use std::ops::Range;

use bytemuck::cast_slice_mut;
use wootz_backend::DType;
use wootz_backend::task::{Lines, Reduce, Scan};

use crate::kernel::{BadData, Buffers, Disjoint, Kernel, Sink, Source};
use crate::simd::math::frexp;
use crate::simd::{Arch, MAX_LANES, Real, Simd, sweep, vectorize};
use crate::threads::{Cut, Schedule, Threads, carve, chunks, coordinates, room};

/// The most elements that are converted at a time, and so the most columns in a task.
const BLOCK: usize = 1024;
/// The vectors whose mantissas are multiplied at a time. That leaves each lane's product below 2³², and all below 2⁵¹².
const MANTISSAS: usize = 32;
/// The shortest contiguous run that is spread over the lanes. A guess.
const LONG: usize = 128;

pub(super) fn reduce(arch: Arch, threads: Threads, op: &Reduce) -> Box<dyn Kernel> {
    let lines = Lines { outer: op.kept.count(), len: op.folded.count() * op.len, inner: op.inner };
    plan(arch, threads, op.dtype, op.has_init, lines, Form::Reduce(op.clone()))
}

pub(super) fn scan(arch: Arch, threads: Threads, op: &Scan) -> Box<dyn Kernel> {
    plan(arch, threads, op.dtype, op.has_init, op.lines, Form::Scan(*op))
}

fn plan(
    arch: Arch,
    threads: Threads,
    dtype: DType,
    has_init: bool,
    lines: Lines,
    form: Form,
) -> Box<dyn Kernel> {
    let strips = Cut::at_most(lines.inner, BLOCK, MAX_LANES);
    let schedule = threads.schedule(lines.outer * strips.count(), lines.count(), room([BLOCK]));
    Box::new(ProductKernel { arch, dtype, has_init, form, outer: lines.outer, strips, schedule })
}

enum Form {
    Reduce(Reduce),
    Scan(Scan),
}

struct ProductKernel {
    arch: Arch,
    dtype: DType,
    has_init: bool,
    form: Form,
    /// A task is one strip of columns at one outer position.
    outer: usize,
    strips: Cut,
    schedule: Schedule,
}

impl Kernel for ProductKernel {
    fn scratch_bytes(&self) -> usize {
        self.schedule.scratch() * self.dtype.size().max(4)
    }

    fn run(&self, buffers: Buffers<'_>) -> Result<(), BadData> {
        match self.dtype {
            DType::F64 => self.multiply::<f64>(buffers),
            _ => self.multiply::<f32>(buffers),
        }
        Ok(())
    }
}

impl ProductKernel {
    fn multiply<T: Real>(&self, buffers: Buffers<'_>) {
        let (&Self { arch, dtype, strips, .. }, [out]) = (self, buffers.outputs.slices());
        let (src, mut init) = (buffers.inputs[0].apart().map(|src| Source::<T>::new(dtype, src)), [T::ONE]);
        if self.has_init {
            Source::new(dtype, bytemuck::cast_slice(&[buffers.scalars[0].to_le()])).read(arch, 0, &mut init);
        }
        let out = Sink::new(dtype, Disjoint::new(out));
        self.schedule.run(cast_slice_mut(buffers.scratch), &|scratch, tasks| {
            // SAFETY: a strip of the output belongs to one task.
            let (mut out, [stage]) = (unsafe { out.share() }, carve(scratch, [BLOCK]));
            let mut products = vec![0.0; strips.size];
            for [outer, strip] in tasks.map(|task| coordinates(task, [self.outer, strips.count()])) {
                let columns = strips.part(strip);
                let products = &mut products[..columns.len()];
                products.fill(init[0].to_f64());
                match &self.form {
                    Form::Reduce(op) => {
                        let src = src.expect("a reduction is not in place");
                        for run in 0..op.folded.count() {
                            let at = op.kept.offset(outer) + op.folded.offset(run) + columns.start;
                            multiply_rows(arch, src, at, [op.len, op.inner], products, stage);
                        }
                        stage
                            .iter_mut()
                            .zip(&*products)
                            .for_each(|(result, &product)| *result = T::of(product));
                        out.write(arch, outer * op.inner + columns.start, &stage[..columns.len()]);
                    }
                    Form::Scan(op) => {
                        let at = outer * op.lines.len * op.lines.inner + columns.start;
                        scan_rows(arch, op, src, at, products, stage, &mut out);
                    }
                }
            }
        });
    }
}

/// How `len` rows, `inner` apart, are cut into contiguous blocks of `width` columns.
fn blocks([len, inner]: [usize; 2], width: usize) -> Cut {
    Cut { len, size: if width == inner { BLOCK / width } else { 1 } }
}

/// Multiplies into `products` the `len` rows that lie `inner` apart from `at` on.
fn multiply_rows<T: Real>(
    arch: Arch,
    src: Source<'_, T>,
    at: usize,
    [len, inner]: [usize; 2],
    products: &mut [f64],
    stage: &mut [T],
) {
    let width = products.len();
    let elements = |rows: Range<usize>| at + rows.start * inner..at + (rows.end - 1) * inner + width;
    for rows in blocks([len, inner], width).parts() {
        match (&mut *products, src.view(arch, elements(rows), stage)) {
            ([product], x) if x.len() >= LONG => *product = vectorize!(arch, |v| times_run(v, *product, x)),
            ([product], x) => *product = x.iter().fold(*product, |product, x| product * x.to_f64()),
            (products, x) => {
                for row in x.chunks(width) {
                    products.iter_mut().zip(row).for_each(|(product, x)| *product *= x.to_f64());
                }
            }
        }
    }
}

/// `product` times each of `x`, with no overflow or underflow before the end.
#[inline(always)]
fn times_run<T: Real, V: Simd<T>>(v: V, product: f64, x: &[T]) -> f64 {
    let (mut product, mut exponent) = libm::frexp(product);
    for run in chunks(0..x.len(), MANTISSAS * V::LANES) {
        let (x, mut mantissas, mut exponents) = (&x[run], v.of(1.0), v.zero());
        sweep!(V, x.len(), |span| {
            let x = v.load(x, span).pad(span, v.of(1.0));
            let (size, [mantissa, exponent]) = (x.abs(), frexp(x.abs()));
            let is_ordinary = v.zero().less(size) & size.less(v.splat(T::INFINITY));
            mantissas = mantissas * is_ordinary.select(mantissa | (x ^ size), x);
            exponents = exponents + exponent.split(is_ordinary).0;
        });
        let mut lanes = [T::ONE; MAX_LANES];
        mantissas.store(&mut lanes, V::at(0));
        let (mantissa, more) =
            libm::frexp(lanes.iter().fold(product, |product, lane| product * lane.to_f64()));
        (product, exponent) = (mantissa, exponent + more + exponents.sum().to_f64() as i32);
    }
    libm::scalbn(product, exponent)
}

/// Scans a strip that starts at `at`, going on from `products`. Without `src`, it is in place.
fn scan_rows<T: Real>(
    arch: Arch,
    op: &Scan,
    src: Option<Source<'_, T>>,
    at: usize,
    products: &mut [f64],
    stage: &mut [T],
    out: &mut Sink<'_, T>,
) {
    let (Lines { len, inner, .. }, width) = (op.lines, products.len());
    let step = |product: &mut f64, x: &mut T| {
        let before = std::mem::replace(product, *product * x.to_f64());
        *x = T::of(if op.exclusive { before } else { *product });
    };
    for rows in blocks([len, inner], width).parts() {
        let at = at + inner * if op.reverse { len - rows.end } else { rows.start };
        let block = &mut stage[..rows.len() * width];
        match src {
            Some(src) => src.read(arch, at, block),
            None => out.read(arch, at, block),
        }
        let rows = (0..rows.len()).map(|row| if op.reverse { rows.len() - 1 - row } else { row });
        match &mut *products {
            [product] => rows.for_each(|row| step(product, &mut block[row])),
            products => rows.for_each(|row| {
                products.iter_mut().zip(&mut block[row * width..]).for_each(|(product, x)| step(product, x))
            }),
        }
        out.write(arch, at, block);
    }
}
