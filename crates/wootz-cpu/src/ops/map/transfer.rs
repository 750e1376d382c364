//! Moves a block between an operand and a register.

use std::ops::Range;

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use wootz_backend::DType;
use wootz_backend::task::map::Kind;

use super::blocks::Part;
use crate::kernel::Disjoint;
use crate::simd::{self, Arch, Half, vectorize};

/// Calls a function that is generic over an unsigned integer of `size` bytes.
macro_rules! by_size {
    ($size:expr, $function:ident($($argument:expr),*)) => {
        match $size {
            1 => $function::<u8>($($argument),*),
            2 => $function::<u16>($($argument),*),
            4 => $function::<u32>($($argument),*),
            _ => $function::<u64>($($argument),*),
        }
    };
}

/// The memory of an operand that is read.
#[derive(Clone, Copy)]
pub(super) enum From<'a> {
    Input(&'a [u8]),
    /// Other threads may be writing between its elements.
    Output(&'a Disjoint<'a, u8>),
}

impl<'a> From<'a> {
    /// Where some bytes start, which must be in bounds.
    #[inline(always)]
    pub(super) fn start_of(self, range: Range<usize>) -> *const u8 {
        match self {
            Self::Input(input) => input[range].as_ptr(),
            Self::Output(output) => output.start_of(range),
        }
    }

    #[inline(always)]
    pub(super) fn bytes(self, range: Range<usize>) -> &'a [u8] {
        match self {
            Self::Input(input) => &input[range],
            Self::Output(output) => output.view(range),
        }
    }
}

impl Part<'_> {
    fn count(self) -> usize {
        self.starts.len() * self.len
    }

    /// Where each element is.
    pub(super) fn offsets(self) -> impl Iterator<Item = usize> {
        self.starts
            .iter()
            .flat_map(move |start| (0..self.len).map(move |i| self.offset + start + i * self.step))
    }

    /// Its bytes, if it is packed.
    fn bytes(self, size: usize) -> Range<usize> {
        self.offset * size..(self.offset + self.count()) * size
    }

    /// Calls `copy` on each contiguous stretch of elements of `T`, with its bytes in the operand and in a register.
    #[inline(always)]
    fn pair_up<T>(self, mut copy: impl FnMut(Range<usize>, Range<usize>)) {
        let bytes = |at: usize, len: usize| at * size_of::<T>()..(at + len) * size_of::<T>();
        for (run, start) in self.starts.iter().enumerate() {
            let (stored, packed) = (self.offset + start, run * self.len);
            if self.step == 1 && self.len > 1 {
                copy(bytes(stored, self.len), bytes(packed, self.len));
            } else {
                (0..self.len).for_each(|i| copy(bytes(stored + i * self.step, 1), bytes(packed + i, 1)));
            }
        }
    }
}

/// Fills a register with the low `size` bytes of `bits`.
pub(super) fn splat(arch: Arch, bits: u64, size: usize, to: &mut [u8]) {
    broadcast(arch, &bytemuck::bytes_of(&bits)[..size], size, false, to);
}

/// Fills a block from the value of each of its rows.
pub(super) fn broadcast(arch: Arch, from: &[u8], size: usize, is_interleaved: bool, to: &mut [u8]) {
    fn repeat_each<T: Pod>(arch: Arch, from: &[T], to: &mut [T]) {
        let runs = to.chunks_exact_mut(to.len() / from.len()).zip(from);
        vectorize!(arch, move |_| for (to, &value) in runs {
            fill(to, value);
        });
    }
    match size {
        _ if is_interleaved => to.chunks_exact_mut(from.len()).for_each(|to| to.copy_from_slice(from)),
        4 => repeat_each::<u32>(arch, cast_slice(from), cast_slice_mut(to)),
        _ => repeat_each::<u64>(arch, cast_slice(from), cast_slice_mut(to)),
    }
}

pub(super) fn ramp(arch: Arch, part: Part<'_>, to: &mut [u64]) {
    vectorize!(arch, move |_| for (start, to) in part.starts.iter().zip(to.chunks_exact_mut(part.len)) {
        let mut next = (part.offset + start) as u64;
        for to in to {
            (*to, next) = (next, next.wrapping_add(part.step as u64));
        }
    });
}

/// Reads a part of an operand into a register.
pub(super) fn load(
    arch: Arch,
    dtype: DType,
    from: From<'_>,
    part: Part<'_>,
    spare: &mut [u8],
    to: &mut [u8],
) {
    let size = dtype.size();
    if part.is_packed {
        widen(arch, dtype, from.bytes(part.bytes(size)), to);
    } else if Kind::of(dtype).dtype() == dtype {
        by_size!(size, gather(arch, from, part, to));
    } else {
        let spare = &mut spare[..part.count() * size];
        by_size!(size, gather(arch, from, part, spare));
        widen(arch, dtype, spare, to);
    }
}

/// Writes the start of a register to a part of an output.
pub(super) fn store(
    arch: Arch,
    dtype: DType,
    from: &[u8],
    part: Part<'_>,
    spare: &mut [u8],
    out: &mut Disjoint<'_, u8>,
) {
    let (size, mut from) = (dtype.size(), &from[..part.count() * dtype.size().max(4)]);
    if part.is_packed {
        return narrow(arch, dtype, from, out.slice(part.bytes(size)));
    }
    if size < 4 {
        narrow(arch, dtype, from, &mut spare[..part.count() * size]);
        from = spare;
    }
    by_size!(size, scatter(from, part, out));
}

fn widen(arch: Arch, dtype: DType, from: &[u8], to: &mut [u8]) {
    match (dtype, Half::of(dtype)) {
        (_, Some(half)) => half.widen(arch, cast_slice(from), cast_slice_mut(to)),
        (DType::I8, _) => simd::map(arch, cast_slice::<u8, i8>(from), cast_slice_mut(to), i32::from),
        (DType::I16, _) => simd::map(arch, cast_slice::<u8, i16>(from), cast_slice_mut(to), i32::from),
        (DType::U8, _) => simd::map(arch, from, cast_slice_mut(to), u32::from),
        (DType::U16, _) => simd::map(arch, cast_slice::<u8, u16>(from), cast_slice_mut(to), u32::from),
        _ => to.copy_from_slice(from),
    }
}

fn narrow(arch: Arch, dtype: DType, from: &[u8], to: &mut [u8]) {
    match (dtype.size(), Half::of(dtype)) {
        (_, Some(half)) => half.narrow(arch, cast_slice(from), cast_slice_mut(to)),
        (1, _) => simd::map(arch, cast_slice(from), to, |wide: u32| wide as u8),
        (2, _) => simd::map(arch, cast_slice(from), cast_slice_mut(to), |wide: u32| wide as u16),
        _ => to.copy_from_slice(from),
    }
}

fn gather<T: Pod>(arch: Arch, from: From<'_>, part: Part<'_>, to: &mut [u8]) {
    let From::Input(input) = from else {
        return part.pair_up::<T>(|stored, packed| to[packed].copy_from_slice(from.bytes(stored)));
    };
    let (input, to) = (&cast_slice::<u8, T>(input)[part.offset..], cast_slice_mut::<u8, T>(to));
    if part.len == 1 {
        return to.iter_mut().zip(part.starts).for_each(|(to, &start)| *to = input[start]);
    }
    let runs = to.chunks_exact_mut(part.len).zip(part.starts);
    match part.step {
        0 => vectorize!(arch, move |_| for (to, &start) in runs {
            fill(to, input[start]);
        }),
        1 => runs.for_each(|(to, &start)| to.copy_from_slice(&input[start..start + to.len()])),
        step => runs.for_each(|(to, &start)| {
            to.iter_mut().enumerate().for_each(|(i, to)| *to = input[start + i * step])
        }),
    }
}

fn scatter<T>(from: &[u8], part: Part<'_>, out: &mut Disjoint<'_, u8>) {
    part.pair_up::<T>(|stored, packed| out.slice(stored).copy_from_slice(&from[packed]));
}

/// Fills in pieces of a fixed size, the last overlapping, so that a short run needs no loop of single elements.
#[inline(always)]
fn fill<T: Copy>(to: &mut [T], value: T) {
    to.as_chunks_mut::<8>().0.iter_mut().for_each(|piece| *piece = [value; 8]);
    match to.last_chunk_mut::<8>() {
        Some(piece) => *piece = [value; 8],
        None => to.fill(value),
    }
}
