//! Applies α and β to finished sums, and stores them in C's own type.

use wootz_backend::task::{Coefficient, Matmul};

use super::plan::parts;
use crate::floats::Real;
use crate::operand::Sink;
use crate::share::chunks;
use crate::simd::Arch;

/// The numbers that are converted at a time.
const RUN: usize = 128;

pub(super) struct Finish<'a, T> {
    arch: Arch,
    op: &'a Matmul,
    c: &'a Sink<'a, T>,
}

impl<'a, T: Real> Finish<'a, T> {
    pub(super) fn new(arch: Arch, op: &'a Matmul, c: &'a Sink<'a, T>) -> Self {
        Self { arch, op, c }
    }

    /// Updates `len` numbers of C from `at` on. Imaginary sums, if there are any, lie `apart` after the real ones.
    ///
    /// # Safety
    /// Nothing else is using those numbers.
    pub(super) unsafe fn store(&self, at: usize, len: usize, sums: &[T], apart: usize) {
        let (op, width) = (self.op, parts(self.op.output));
        if width == 1 && op.beta.is_zero() && op.alpha.re() == 1.0 {
            // SAFETY: passed on to the caller.
            return unsafe { self.c.write(self.arch, at, &sums[..len]) };
        }
        let mut values = [T::ZERO; 2 * RUN];
        for run in chunks(0..len, RUN) {
            let (at, values) = ((at + run.start) * width, &mut values[..run.len() * width]);
            if op.beta.is_zero() {
                values.fill(T::ZERO);
            } else {
                // SAFETY: passed on to the caller.
                unsafe { self.c.read(self.arch, at, values) };
            }
            let re = &sums[run.clone()];
            if width == 1 {
                let (alpha, beta) = (T::of(op.alpha.re()), T::of(op.beta.re()));
                values.iter_mut().zip(re).for_each(|(value, &sum)| *value = alpha * sum + beta * *value);
            } else {
                let im = if op.input.is_complex() { &sums[apart..][run] } else { &[T::ZERO; RUN][..] };
                for ((value, &re), &im) in values.as_chunks_mut().0.iter_mut().zip(re).zip(im) {
                    let (new, old) = (times(op.alpha, [re, im]), times(op.beta, *value));
                    *value = [new[0] + old[0], new[1] + old[1]];
                }
            }
            // SAFETY: passed on to the caller.
            unsafe { self.c.write(self.arch, at, values) };
        }
    }
}

/// A real coefficient scales each part alone, so that an infinity in one does not make the other NaN.
#[inline(always)]
fn times<T: Real>(by: Coefficient, [re, im]: [T; 2]) -> [T; 2] {
    let (x, y) = (T::of(by.re()), T::of(by.im()));
    if y == T::ZERO { [x * re, x * im] } else { [x * re - y * im, x * im + y * re] }
}
