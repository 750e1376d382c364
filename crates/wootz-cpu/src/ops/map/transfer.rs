//! Moves a block between an operand and a register.

use bytemuck::{Pod, cast_slice, cast_slice_mut};
use wootz_backend::DType;
use wootz_backend::task::map::Kind;

use super::walk::Part;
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

impl Part<'_> {
    fn count(self) -> usize {
        self.rows.len() * self.len
    }

    /// Its bytes, if it is packed.
    fn bytes(self, size: usize) -> std::ops::Range<usize> {
        self.offset * size..(self.offset + self.count()) * size
    }

    /// Where each element is.
    fn offsets(self) -> impl Iterator<Item = usize> {
        self.rows.iter().flat_map(move |row| (0..self.len).map(move |i| self.offset + row + i * self.step))
    }
}

/// Fills a register with the low `size` bytes of `bits`.
pub(super) fn splat(arch: Arch, bits: u64, size: usize, to: &mut [u8]) -> &[u8] {
    vectorize!(arch, |_| if size == 4 {
        cast_slice_mut(to).fill(bits as u32)
    } else {
        cast_slice_mut(to).fill(bits)
    });
    to
}

pub(super) fn ramp(arch: Arch, part: Part<'_>, to: &mut [u64]) {
    vectorize!(arch, move |_| {
        for (row, to) in part.rows.iter().zip(to.chunks_exact_mut(part.len)) {
            to.iter_mut().enumerate().for_each(|(i, to)| *to = (part.offset + row + i * part.step) as u64);
        }
    });
}

fn is_narrow(dtype: DType) -> bool {
    Kind::of(dtype).dtype() != dtype
}

/// Reads a part of `input` into a register.
pub(super) fn load(arch: Arch, dtype: DType, input: &[u8], part: Part<'_>, spare: &mut [u8], to: &mut [u8]) {
    let size = dtype.size();
    if !is_narrow(dtype) {
        by_size!(size, gather(arch, input, part, to));
    } else if part.is_packed {
        widen(arch, dtype, &input[part.bytes(size)], to);
    } else {
        let spare = &mut spare[..part.count() * size];
        by_size!(size, gather(arch, input, part, spare));
        widen(arch, dtype, spare, to);
    }
}

/// As [`load`], for an input that is the output, between whose elements other threads may be writing.
///
/// # Safety
/// Nothing else is using this part of the output.
pub(super) unsafe fn load_output(
    arch: Arch,
    dtype: DType,
    out: &Disjoint<'_, u8>,
    part: Part<'_>,
    spare: &mut [u8],
    to: &mut [u8],
) {
    let size = dtype.size();
    if part.is_packed {
        // SAFETY: passed on to the caller.
        return widen(arch, dtype, unsafe { out.share().into_slice(part.bytes(size)) }, to);
    }
    let spare = &mut spare[..part.count() * size];
    // SAFETY: passed on to the caller.
    unsafe { by_size!(size, pair_up(out, part, spare, false)) };
    widen(arch, dtype, spare, to);
}

/// Writes a register to a part of the output.
///
/// # Safety
/// Nothing else is using this part of the output.
pub(super) unsafe fn store(
    arch: Arch,
    dtype: DType,
    from: &[u8],
    part: Part<'_>,
    spare: &mut [u8],
    out: &Disjoint<'_, u8>,
) {
    let (size, from) = (dtype.size(), &from[..part.count() * dtype.size().max(4)]);
    if part.is_packed {
        // SAFETY: passed on to the caller.
        return narrow(arch, dtype, from, unsafe { out.share().into_slice(part.bytes(size)) });
    }
    let spare = &mut spare[..part.count() * size];
    narrow(arch, dtype, from, spare);
    // SAFETY: passed on to the caller.
    unsafe { by_size!(size, pair_up(out, part, spare, true)) };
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

fn gather<T: Pod>(arch: Arch, input: &[u8], part: Part<'_>, to: &mut [u8]) {
    let (input, to) = (&cast_slice::<u8, T>(input)[part.offset..], cast_slice_mut::<u8, T>(to));
    if part.len == 1 {
        return to.iter_mut().zip(part.rows).for_each(|(to, &row)| *to = input[row]);
    }
    let rows = to.chunks_exact_mut(part.len).zip(part.rows);
    match part.step {
        0 => vectorize!(arch, move |_| {
            for (to, &row) in rows {
                fill(to, input[row]);
            }
        }),
        1 => rows.for_each(|(to, &row)| to.copy_from_slice(&input[row..row + to.len()])),
        step => rows
            .for_each(|(to, &row)| to.iter_mut().enumerate().for_each(|(i, to)| *to = input[row + i * step])),
    }
}

/// Fills in pieces of a fixed size, the last overlapping, so that a short row needs no loop of single elements.
#[inline(always)]
fn fill<T: Copy>(to: &mut [T], value: T) {
    to.as_chunks_mut::<8>().0.iter_mut().for_each(|piece| *piece = [value; 8]);
    match to.last_chunk_mut::<8>() {
        Some(piece) => *piece = [value; 8],
        None => to.fill(value),
    }
}

/// Copies `packed` to a part of the output if `store`, and otherwise from it.
///
/// # Safety
/// Nothing else is using this part of the output.
unsafe fn pair_up<T: Pod>(out: &Disjoint<'_, u8>, part: Part<'_>, packed: &mut [u8], store: bool) {
    let size = size_of::<T>();
    let copy = |at: usize, packed: &mut [u8]| {
        // SAFETY: these are elements of the part.
        let stored = unsafe { out.share().into_slice(at * size..at * size + packed.len()) };
        if store { stored.copy_from_slice(packed) } else { packed.copy_from_slice(stored) }
    };
    if part.step == 1 && part.len > 1 {
        packed
            .chunks_exact_mut(part.len * size)
            .zip(part.rows)
            .for_each(|(run, row)| copy(part.offset + row, run));
    } else {
        part.offsets().enumerate().for_each(|(index, at)| copy(at, &mut packed[index * size..][..size]));
    }
}
