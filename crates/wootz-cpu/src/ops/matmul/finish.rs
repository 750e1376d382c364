//! Applies α and β to finished sums, and stores them in C's own type.

use std::ops::Range;

use wootz_backend::task::Matmul;

use super::plan::parts;
use crate::kernel::Sink;
use crate::simd::{Arch, Real};
use crate::threads::chunks;

/// The numbers that are converted at a time.
const RUN: usize = 128;

/// A launch's α and β, each as its real and imaginary parts.
#[derive(Clone, Copy)]
pub(super) struct Coefficients<T> {
    arch: Arch,
    pub alpha: [T; 2],
    pub beta: [T; 2],
    /// The real numbers in an element of C.
    width: usize,
}

impl<T: Real> Coefficients<T> {
    pub(super) fn new(arch: Arch, op: &Matmul, scalars: &[u64]) -> Self {
        let [alpha, beta] =
            [[0, 1], [2, 3]].map(|parts| parts.map(|part| T::of(f64::from_bits(scalars[part]))));
        Self { arch, alpha, beta, width: parts(op.output) }
    }

    /// Updates some numbers of C from their real and imaginary sums. Those that are absent are zero.
    pub(super) fn store(self, c: &mut Sink<'_, T>, numbers: Range<usize>, sums: [Option<&[T]>; 2]) {
        let (Self { arch, alpha, beta, width }, reads) = (self, self.beta != [T::ZERO; 2]);
        if let Some(sums) = sums[0].filter(|_| width == 1 && !reads && alpha[0] == T::ONE) {
            return c.write(arch, numbers.start, sums);
        }
        let (mut values, zeros) = ([T::ZERO; 2 * RUN], [T::ZERO; RUN]);
        for run in chunks(0..numbers.len(), RUN) {
            let (at, values) = ((numbers.start + run.start) * width, &mut values[..run.len() * width]);
            if reads {
                c.read(arch, at, values)
            } else {
                values.fill(T::ZERO)
            }
            let [re, im] = sums.map(|sums| sums.map_or(&zeros[..], |sums| &sums[run.clone()]));
            if width == 1 {
                values
                    .iter_mut()
                    .zip(re)
                    .for_each(|(value, &sum)| *value = alpha[0] * sum + beta[0] * *value);
            } else {
                for ((value, &re), &im) in values.as_chunks_mut().0.iter_mut().zip(re).zip(im) {
                    let (new, old) = (times(alpha, [re, im]), times(beta, *value));
                    *value = [new[0] + old[0], new[1] + old[1]];
                }
            }
            c.write(arch, at, values);
        }
    }
}

/// A real coefficient scales each part alone, so that an infinity in one does not make the other NaN.
#[inline(always)]
fn times<T: Real>([x, y]: [T; 2], [re, im]: [T; 2]) -> [T; 2] {
    if y == T::ZERO { [x * re, x * im] } else { [x * re - y * im, x * im + y * re] }
}
