//! The loops that make a band's sums.

use wootz_backend::task::{ConvPass, Slide};

use crate::ops::conv::Context;
use crate::primitives::fetch::Fetcher;
use crate::simd::{Real, Simd, vectorize};
use crate::threads::cover;

/// The sums that are made side by side: enough to keep the multipliers busy, and all of a 3 × 3 filter's taps.
pub(super) const ABREAST: usize = 9;
/// The same for neighbours in a row. It divides the usual widths.
const NEIGHBOURS: usize = 7;

/// The terms of some sums: sum `s` adds factor `f` times the vector at `s.0 + f.0`. The `.1`s say where each is kept.
pub(super) struct Sums {
    pub sums: Vec<(usize, usize)>,
    pub factors: Vec<(usize, usize)>,
    /// The largest offset of any term.
    pub farthest: usize,
}

impl Sums {
    /// Makes the first `count`, for y or dx.
    pub(super) fn make<T: Real>(
        &self,
        Context { arch, op, .. }: Context,
        count: usize,
        [band, filters]: [&[T]; 2],
        out: &mut [T],
        fetcher: &mut Fetcher,
    ) {
        let (Slide { kernel, stride, dilation, output, .. }, sums) = (op.columns, &self.sums[..count]);
        let (has_rows, factors) = (
            op.pass == ConvPass::Forward && dilation == 1 && output >= NEIGHBOURS,
            (&self.factors[..], filters),
        );
        macro_rules! try_windows {
            ($($width:literal $stride:literal),*) => {$(
                if has_rows && (kernel, stride) == ($width, $stride) {
                    let rows = sums.chunks(output);
                    return vectorize!(arch, |v| along_rows::<T, _, $width, $stride>(v, band, rows, factors, out, fetcher));
                }
            )*};
        }
        try_windows!(3 1, 3 2, 5 1, 5 2);
        vectorize!(arch, |v| add_up(v, (band, self.farthest), sums, factors, out, false, fetcher));
    }
}

/// Makes [`Sums`], and stores them in `out` or adds them to it. No term's offset is beyond `farthest`.
#[inline(always)]
pub(super) fn add_up<T: Real, V: Simd<T>>(
    v: V,
    (band, farthest): (&[T], usize),
    sums: &[(usize, usize)],
    (factors, values): (&[(usize, usize)], &[T]),
    out: &mut [T],
    add: bool,
    fetcher: &mut Fetcher,
) {
    assert!(farthest + V::LANES <= band.len());
    for sums in sums.chunks(ABREAST) {
        fetcher.advance();
        let starts: [*const T; ABREAST] =
            std::array::from_fn(|i| band.as_ptr().wrapping_add(sums[i.min(sums.len() - 1)].0));
        let mut totals = [v.zero(); ABREAST];
        for &(offset, place) in factors {
            let factor = v.load(values, V::at(place));
            for (total, start) in totals.iter_mut().zip(starts) {
                // SAFETY: the farthest sum's farthest term is in the band.
                *total = factor.mul_add(unsafe { v.read(start.add(offset), V::LANES) }, *total);
            }
        }
        for (i, total) in totals.into_iter().enumerate() {
            if let Some(&(_, place)) = sums.get(i) {
                (if add { total + v.load(out, V::at(place)) } else { total }).store(out, V::at(place));
            }
        }
    }
}

/// The same for rows of windows of a known width and stride, in which neighbours share what they load.
#[inline(always)]
fn along_rows<'a, T: Real, V: Simd<T>, const WIDTH: usize, const STRIDE: usize>(
    v: V,
    band: &[T],
    rows: impl Iterator<Item = &'a [(usize, usize)]>,
    (factors, values): (&[(usize, usize)], &[T]),
    out: &mut [T],
    fetcher: &mut Fetcher,
) {
    for row in rows {
        for first in cover(row.len(), NEIGHBOURS) {
            fetcher.advance();
            let ((corner, place), mut totals) = (row[first], [v.zero(); NEIGHBOURS]);
            for taps in factors.as_chunks::<WIDTH>().0 {
                let pixels = &band[corner + taps[0].0..][..((NEIGHBOURS - 1) * STRIDE + WIDTH) * V::LANES];
                for (tap, &(_, at)) in taps.iter().enumerate() {
                    let factor = v.load(values, V::at(at));
                    for (index, total) in totals.iter_mut().enumerate() {
                        *total =
                            factor.mul_add(v.load(pixels, V::at((index * STRIDE + tap) * V::LANES)), *total);
                    }
                }
            }
            let out = &mut out[place..][..NEIGHBOURS * V::LANES];
            for (index, total) in totals.into_iter().enumerate() {
                total.store(out, V::at(index * V::LANES));
            }
        }
    }
}
