//! Floating-point operands as kernels see them: in the type that they compute in, whatever is stored.

use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use wootz_backend::DType;

use super::{Disjoint, MatMut};
use crate::simd::{self, Arch, Half, Real, prefetch_run};

/// The elements that are converted between two rounds of fetching.
const RUN: usize = 512;

/// An input, whose elements are read as `T`. A complex number counts as two elements.
#[derive(Clone, Copy)]
pub(crate) enum Source<'a, T> {
    Native(&'a [T]),
    Half(Half, &'a [u16]),
    I8(&'a [i8]),
    I16(&'a [i16]),
}

impl<'a, T: Real> Source<'a, T> {
    /// `T` is `f64` for that type, and `f32` for any other.
    pub(crate) fn new(dtype: DType, bytes: &'a [u8]) -> Self {
        match (Half::of(dtype), dtype) {
            (Some(half), _) => Self::Half(half, cast_slice(bytes)),
            (_, DType::I8) => Self::I8(cast_slice(bytes)),
            (_, DType::I16) => Self::I16(cast_slice(bytes)),
            _ => Self::Native(cast_slice(bytes)),
        }
    }

    /// Its address and the size of a stored element, for prefetching.
    pub(crate) fn memory(self) -> (*const u8, usize) {
        match self {
            Self::Native(data) => (data.as_ptr().cast(), size_of::<T>()),
            Self::Half(_, data) => (data.as_ptr().cast(), 2),
            Self::I8(data) => (data.as_ptr().cast(), 1),
            Self::I16(data) => (data.as_ptr().cast(), 2),
        }
    }

    /// Fills `to` with the elements from `at` on.
    pub(crate) fn read(self, arch: Arch, at: usize, to: &mut [T]) {
        let range = at..at + to.len();
        match self {
            Self::Native(from) => to.copy_from_slice(&from[range]),
            Self::Half(half, from) => half.widen(arch, &from[range], cast_slice_mut(to)),
            Self::I8(from) => simd::map(arch, &from[range], cast_slice_mut(to), f32::from),
            Self::I16(from) => simd::map(arch, &from[range], cast_slice_mut(to), f32::from),
        }
    }

    /// One element.
    #[inline]
    pub(crate) fn get(self, arch: Arch, at: usize) -> T {
        self.view(arch, at..at + 1, &mut [T::ZERO])[0]
    }

    /// The elements in `range`: where they lie, or else converted into `spare`.
    #[inline]
    pub(crate) fn view<'b>(self, arch: Arch, range: Range<usize>, spare: &'b mut [T]) -> &'b [T]
    where
        'a: 'b,
    {
        if let Self::Native(from) = self {
            return &from[range];
        }
        self.read(arch, range.start, &mut spare[..range.len()]);
        &spare[..range.len()]
    }

    /// Fills `to` with the rows that start at `at` and lie `stride` apart.
    pub(crate) fn read_rows(self, arch: Arch, at: usize, stride: usize, mut to: MatMut<'_, T>) {
        let ((memory, size), rows, columns) = (self.memory(), to.rows(), to.columns());
        // Converting is too quick for the hardware to fetch ahead of, so each run asks for a later one.
        let run = |at: usize, to: &mut [T], ahead: usize| {
            prefetch_run(memory.wrapping_add((at + ahead) * size), to.len() * size);
            self.read(arch, at, to);
        };
        let along = |at: usize, to: &mut [T]| {
            to.chunks_mut(RUN).enumerate().for_each(|(index, to)| run(at + index * RUN, to, 4 * RUN))
        };
        match to.packed().filter(|_| stride == columns) {
            Some(all) => along(at, all),
            None if columns > 2 * RUN => (0..rows).for_each(|row| along(at + row * stride, to.row(row))),
            None => (0..rows).for_each(|row| run(at + row * stride, to.row(row), 4 * stride)),
        }
    }
}

/// An output, whose elements are written as `T`. A complex number counts as two elements.
pub(crate) enum Sink<'a, T> {
    Native(Disjoint<'a, T>),
    Half(Half, Disjoint<'a, u16>),
}

impl<'a, T: Real> Sink<'a, T> {
    /// `T` is `f64` for that type, and `f32` for any other.
    pub(crate) fn new(dtype: DType, bytes: Disjoint<'a, u8>) -> Self {
        match Half::of(dtype) {
            Some(half) => Self::Half(half, bytes.cast()),
            None => Self::Native(bytes.cast()),
        }
    }

    /// Another handle to the same elements.
    ///
    /// # Safety
    /// As for [`Disjoint::share`].
    #[inline]
    pub(crate) unsafe fn share(&self) -> Sink<'_, T> {
        // SAFETY: passed on to the caller.
        unsafe {
            match self {
                Self::Native(data) => Sink::Native(data.share()),
                Self::Half(half, data) => Sink::Half(*half, data.share()),
            }
        }
    }

    /// As [`Source::memory`].
    pub(crate) fn memory(&self) -> (*const u8, usize) {
        match self {
            Self::Native(data) => (data.address(0).cast(), size_of::<T>()),
            Self::Half(_, data) => (data.address(0).cast(), 2),
        }
    }

    /// Fills `to` with what the output now holds from `at` on.
    pub(crate) fn read(&mut self, arch: Arch, at: usize, to: &mut [T]) {
        match self {
            Self::Native(data) => to.copy_from_slice(data.slice(at..at + to.len())),
            Self::Half(half, data) => half.widen(arch, data.slice(at..at + to.len()), cast_slice_mut(to)),
        }
    }

    /// Stores `from` at `at`.
    pub(crate) fn write(&mut self, arch: Arch, at: usize, from: &[T]) {
        match self {
            Self::Native(data) => data.slice(at..at + from.len()).copy_from_slice(from),
            Self::Half(half, data) => half.narrow(arch, cast_slice(from), data.slice(at..at + from.len())),
        }
    }

    /// Stores the rows of `from`, which have `columns` elements, `stride` apart from `at` on.
    pub(crate) fn write_rows(&mut self, arch: Arch, at: usize, stride: usize, from: &[T], columns: usize) {
        for (row, from) in from.chunks(if stride == columns { from.len() } else { columns }).enumerate() {
            self.write(arch, at + row * stride, from);
        }
    }

    /// The elements in `range`, to be overwritten: where they lie, or else in `spare`, to be rounded afterwards.
    #[inline(always)]
    pub(crate) fn run<'b>(
        &'b mut self,
        arch: Arch,
        range: Range<usize>,
        spare: &'b mut [T],
    ) -> Pending<'b, T> {
        match self {
            Self::Native(data) => Pending { elements: data.slice(range), rounded: None },
            Self::Half(half, data) => Pending {
                elements: &mut spare[..range.len()],
                rounded: Some((arch, *half, data.slice(range))),
            },
        }
    }

    /// The `[rows, columns]` elements from `at` on, in rows `stride` apart, if the output is stored as `T`.
    #[inline]
    pub(crate) fn matrix(&mut self, at: usize, shape: [usize; 2], stride: usize) -> Option<MatMut<'_, T>> {
        match self {
            Self::Native(data) => Some(data.from(at).matrix(shape, stride)),
            Self::Half(..) => None,
        }
    }
}

/// Neighbouring elements of a [`Sink`], which are in place once this is dropped.
pub(crate) struct Pending<'a, T: Real> {
    elements: &'a mut [T],
    rounded: Option<(Arch, Half, &'a mut [u16])>,
}

impl<T: Real> Pending<'_, T> {
    #[inline(always)]
    pub(crate) fn elements(&mut self) -> &mut [T] {
        self.elements
    }
}

impl<T: Real> Drop for Pending<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((arch, half, bits)) = &mut self.rounded {
            half.narrow(*arch, cast_slice(self.elements), bits);
        }
    }
}
