//! Dot products of many rows with a few.

use super::Blend;
use crate::kernel::{MatMut, MatRef};
use crate::simd::{Arch, Real, Simd, prefetch_to, sweep, vectorize};

/// The rows of `many` that are read side by side.
const ABREAST: usize = 4;
/// How many bytes ahead each is fetched. That saves an eighth on Emerald Rapids.
const AHEAD: usize = 3072;
/// The same for its last step, into the nearest cache. That saves another tenth on Emerald Rapids.
const NEAR: usize = 512;

/// The dot products of `many[row(r)..][..len]` with the rows of `few`.
#[derive(Clone, Copy)]
pub(crate) struct Dots<'a, T> {
    pub many: &'a [T],
    pub few: MatRef<'a, T>,
    pub len: usize,
    /// Whether to fetch `many` ahead, which costs a tenth if it is in a cache already.
    pub distant: bool,
}

impl<T: Real> Dots<'_, T> {
    /// Blends the products into `out`, which has a row for each of `many`, or if `transposed` for each of `few`.
    #[inline]
    pub(crate) fn run(
        self,
        arch: Arch,
        row: impl Fn(usize) -> usize,
        blend: Blend<T>,
        mut out: MatMut<'_, T>,
        transposed: bool,
    ) {
        let (many, few) = if transposed { (out.columns(), out.rows()) } else { (out.rows(), out.columns()) };
        for first in (0..many).step_by(ABREAST) {
            let starts = std::array::from_fn(|i| row((first + i).min(many - 1)));
            for other in (0..few).step_by(2) {
                let sums = self.sums(arch, starts, other, few - other > 1);
                for (j, sums) in (other..few).zip(sums) {
                    for (i, sum) in (first..many).zip(sums) {
                        blend.apply(sum, if transposed { &mut out.row(j)[i] } else { &mut out.row(i)[j] });
                    }
                }
            }
        }
    }

    fn sums(&self, arch: Arch, starts: [usize; ABREAST], other: usize, pair: bool) -> [[T; ABREAST]; 2] {
        let many = starts.map(|start| &self.many[start..][..self.len]);
        let first = self.few.row(other, self.len);
        if pair {
            vectorize!(arch, |v| dots::<T, _, 2>(
                v,
                many,
                [first, self.few.row(other + 1, self.len)],
                self.distant
            ))
        } else {
            [vectorize!(arch, |v| dots::<T, _, 1>(v, many, [first], self.distant))[0]; 2]
        }
    }
}

#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn dots<T: Real, V: Simd<T>, const N: usize>(
    v: V,
    many: [&[T]; ABREAST],
    few: [&[T]; N],
    distant: bool,
) -> [[T; ABREAST]; N] {
    let len = few[0].len();
    assert!(many.iter().chain(&few).all(|row| row.len() == len));
    let mut sums = [[v.zero(); ABREAST]; N];
    // From the end of a row to the start of the one that takes its place, if rows are evenly spaced.
    let stride = many[1].as_ptr().addr().wrapping_sub(many[0].as_ptr().addr()) / size_of::<T>();
    let (ahead, jump) = ((AHEAD / size_of::<T>()).min(len), stride.wrapping_mul(ABREAST).wrapping_sub(len));
    sweep!(V, len, |span| for i in 0..ABREAST {
        if distant {
            let (row, far) = (many[i].as_ptr(), span.at + ahead);
            prefetch_to::<2, T>(row.wrapping_add(if far < len { far } else { far.wrapping_add(jump) }));
            prefetch_to::<1, T>(row.wrapping_add(span.at + NEAR / size_of::<T>()));
        }
        // SAFETY: every row has `len` elements, and the span lies within them.
        unsafe {
            let left = v.read(many[i].as_ptr().add(span.at), span.len);
            for j in 0..N {
                sums[j][i] = left.mul_add(v.read(few[j].as_ptr().add(span.at), span.len), sums[j][i]);
            }
        }
    });
    let mut totals = [[T::ZERO; ABREAST]; N];
    for j in 0..N {
        for i in 0..ABREAST {
            totals[j][i] = sums[j][i].sum();
        }
    }
    totals
}
