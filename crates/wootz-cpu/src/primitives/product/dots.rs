//! Dot products of many rows with a few.

use super::Blend;
use crate::kernel::{MatMut, MatRef};
use crate::simd::{Arch, Real, Simd, prefetch_to, streams_unaided, sweep, vectorize};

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
    /// Whether `many` has evenly spaced rows that come from beyond the caches.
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
        let groups = many.div_ceil(ABREAST);
        // Distant rows are read as a few long streams, which the processor follows from one row into the next.
        let (next, apart) = if self.distant { (1, groups) } else { (ABREAST, 1) };
        let stride = (self.distant && !streams_unaided()).then(|| row(1) - row(0));
        for first in (0..groups).map(|group| group * next) {
            let starts = std::array::from_fn(|i| row((first + i * apart).min(many - 1)));
            for other in (0..few).step_by(2) {
                let sums = self.sums(arch, starts, other, few - other > 1, stride);
                for (j, sums) in (other..few).zip(sums) {
                    for (i, sum) in (first..many).step_by(apart).zip(sums) {
                        blend.apply(sum, if transposed { &mut out.row(j)[i] } else { &mut out.row(i)[j] });
                    }
                }
            }
        }
    }

    fn sums(
        &self,
        arch: Arch,
        starts: [usize; ABREAST],
        other: usize,
        pair: bool,
        stride: Option<usize>,
    ) -> [[T; ABREAST]; 2] {
        let many = starts.map(|start| &self.many[start..][..self.len]);
        let first = self.few.row(other, self.len);
        if pair {
            vectorize!(arch, |v| dots::<T, _, 2>(v, many, [first, self.few.row(other + 1, self.len)], stride))
        } else {
            [vectorize!(arch, |v| dots::<T, _, 1>(v, many, [first], stride))[0]; 2]
        }
    }
}

/// With the `stride` from each row of `many` to the one that will take its place, it fetches them ahead.
#[inline(always)]
#[allow(clippy::needless_range_loop)]
fn dots<T: Real, V: Simd<T>, const N: usize>(
    v: V,
    many: [&[T]; ABREAST],
    few: [&[T]; N],
    stride: Option<usize>,
) -> [[T; ABREAST]; N] {
    let len = few[0].len();
    assert!(many.iter().chain(&few).all(|row| row.len() == len));
    let mut sums = [[v.zero(); ABREAST]; N];
    let (ahead, jump) = ((AHEAD / size_of::<T>()).min(len), stride.map(|stride| stride.wrapping_sub(len)));
    sweep!(V, len, |span| for i in 0..ABREAST {
        if let Some(jump) = jump {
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
