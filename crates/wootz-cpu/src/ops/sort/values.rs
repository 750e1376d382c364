//! Sorts the elements of contiguous lines.
//!
//! Elements with equal keys have the same bits, so stability shows only in the order of the NaNs.

use bytemuck::cast_slice_mut;

use super::key::{Bits, Codec};
use super::parallel::{CHUNK, Sorter};

/// By comparisons. Elements narrower than their keys need `work` to hold those.
pub(super) fn compare<T: Bits>(
    sorter: Sorter,
    codec: Codec<T>,
    len: usize,
    src: &[T],
    out: &mut [T],
    work: &mut [u8],
) {
    let encode = move |element: T| T::Key::wrap(element.encode(codec).into());
    if const { size_of::<T>() == size_of::<T::Key>() } {
        sorter.map(src, cast_slice_mut(out), encode);
        sorter.sort_lines::<T::Key>(cast_slice_mut(out), len);
        if !codec.is_identity() {
            sorter.update(out, move |key| key.decode(codec));
        }
    } else {
        let keys = cast_slice_mut(&mut work[..src.len() * size_of::<T::Key>()]);
        sorter.map(src, keys, encode);
        sorter.sort_lines(keys, len);
        sorter.map(keys, out, move |key: T::Key| T::wrap(key.into()).decode(codec));
    }
}

/// By counting each possible key of a narrow type. `work` holds one or more histograms, each for a part of a line.
pub(super) fn count<T: Bits>(
    sorter: Sorter,
    codec: Codec<T>,
    len: usize,
    src: &[T],
    out: &mut [T],
    work: &mut [usize],
) {
    let (bins, least): (usize, i64) = (super::bins(size_of::<T>()), T::MIN.into());
    let part = len.div_ceil(work.len() / bins);
    let work = &mut work[..len.div_ceil(part) * bins];
    for (src, out) in src.chunks(len).zip(out.chunks_mut(len)) {
        sorter.threads.for_each(src.chunks(part).zip(work.chunks_mut(bins)), |(src, counts)| {
            let counts = &mut counts[..super::bins(size_of::<T>())];
            counts.fill(0);
            src.iter().for_each(|&element| counts[(element.into() - T::MIN.into()) as usize] += 1);
        });
        // The bins go by the elements' bits. They become the end of each element's run in the output.
        let (ends, others) = work.split_at_mut(bins);
        for counts in others.chunks(bins) {
            ends.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        }
        let element = |rank: usize| T::wrap(least + rank as i64).decode(codec);
        let bin = |rank: usize| (element(rank).into() - least) as usize;
        (0..bins).fold(0, |end, rank| {
            ends[bin(rank)] += end;
            ends[bin(rank)]
        });
        let piece = if sorter.threads.count == 1 { len } else { 16 * CHUNK };
        sorter.threads.for_each(out.chunks_mut(piece).enumerate(), |(index, out)| {
            let origin = index * piece;
            // Skips, by bisection, the runs that end before this piece.
            let mut rank = (0..bins.ilog2()).rfold(0, |rank, bit| match rank + (1 << bit) {
                next if ends[bin(next - 1)] <= origin => next,
                _ => rank,
            });
            let mut at = 0;
            while at < out.len() {
                let end = (ends[bin(rank)] - origin).min(out.len());
                out[at..end].fill(element(rank));
                (at, rank) = (end, rank + 1);
            }
        });
    }
}

/// Puts the NaNs, which sorting has gathered at one end of each line, back in the input's order.
pub(super) fn restore_nans<T: Bits>(sorter: Sorter, codec: Codec<T>, len: usize, src: &[T], out: &mut [T]) {
    sorter.threads.for_each(src.chunks(len).zip(out.chunks_mut(len)), |(src, out)| {
        let nans = if out[len - 1].is_nan(codec) {
            let first = out.partition_point(|element| !element.is_nan(codec));
            &mut out[first..]
        } else if out[0].is_nan(codec) {
            let end = out.partition_point(|element| element.is_nan(codec));
            &mut out[..end]
        } else {
            return;
        };
        if nans.first() != nans.last() {
            nans.iter_mut()
                .zip(src.iter().filter(|element| element.is_nan(codec)))
                .for_each(|(slot, &nan)| *slot = nan);
        }
    });
}
