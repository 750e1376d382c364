//! Floating-point operands as kernels see them: in the type that they compute in, whatever is stored.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::{cast_slice, cast_slice_mut};
use wootz_backend::DType;

use crate::element::Half;
use crate::floats::{Real, prefetch};
use crate::simd::{self, Arch};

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
        match (half_of(dtype), dtype) {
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
    pub(crate) fn read_block(self, arch: Arch, at: usize, stride: usize, mut to: Block<'_, T>) {
        let ((memory, size), rows, columns) = (self.memory(), to.rows, to.columns);
        // Converting is too quick for the hardware to fetch ahead of, so each run asks for a later one.
        let run = |at: usize, to: &mut [T], ahead: usize| {
            (0..to.len() * size)
                .step_by(64)
                .for_each(|line| prefetch(memory.wrapping_add((at + ahead) * size + line)));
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

/// The format of the 16-bit floats that `dtype` is made of, if it is.
pub(crate) fn half_of(dtype: DType) -> Option<Half> {
    match dtype {
        DType::F16 | DType::C32 => Some(Half::F16),
        DType::BF16 => Some(Half::Bf16),
        _ => None,
    }
}

/// An output that threads write at once, each its own elements. A complex number counts as two elements.
///
/// Every `unsafe` method asks the same: while the call, or what it returns, lasts, nothing else uses the
/// elements that it names. Ranges are checked.
pub(crate) struct Sink<'a, T> {
    start: *mut u8,
    len: usize,
    half: Option<Half>,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a shared `Sink` gives access only through methods whose callers promise not to overlap.
unsafe impl<T: Send> Sync for Sink<'_, T> {}

impl<'a, T: Real> Sink<'a, T> {
    /// `T` is `f64` for that type, and `f32` for any other.
    pub(crate) fn new(dtype: DType, bytes: &'a mut [u8]) -> Self {
        let Some(half) = half_of(dtype) else { return Self::native(cast_slice_mut(bytes)) };
        let bits: &mut [u16] = cast_slice_mut(bytes);
        Self { start: bits.as_mut_ptr().cast(), len: bits.len(), half: Some(half), borrow: PhantomData }
    }

    pub(crate) fn native(data: &'a mut [T]) -> Self {
        Self { start: data.as_mut_ptr().cast(), len: data.len(), half: None, borrow: PhantomData }
    }

    /// As [`Source::memory`].
    pub(crate) fn memory(&self) -> (*const u8, usize) {
        (self.start, if self.is_native() { size_of::<T>() } else { 2 })
    }

    pub(crate) fn is_native(&self) -> bool {
        self.half.is_none()
    }

    /// # Safety
    /// See the type. `S` is what is stored.
    #[inline]
    #[allow(clippy::mut_from_ref)]
    unsafe fn stored<S>(&self, at: usize, len: usize) -> &mut [S] {
        assert!(at <= self.len && len <= self.len - at);
        // SAFETY: the range is inside the borrowed slice, and the caller has it to itself.
        unsafe { std::slice::from_raw_parts_mut(self.start.cast::<S>().add(at), len) }
    }

    /// Fills `to` with what the output now holds from `at` on.
    ///
    /// # Safety
    /// See the type.
    pub(crate) unsafe fn read(&self, arch: Arch, at: usize, to: &mut [T]) {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.half {
                Some(half) => half.widen(arch, self.stored(at, to.len()), cast_slice_mut(to)),
                None => to.copy_from_slice(self.stored(at, to.len())),
            }
        }
    }

    /// Stores `from` at `at`.
    ///
    /// # Safety
    /// See the type.
    pub(crate) unsafe fn write(&self, arch: Arch, at: usize, from: &[T]) {
        // SAFETY: passed on to the caller.
        unsafe {
            match self.half {
                Some(half) => half.narrow(arch, cast_slice(from), self.stored(at, from.len())),
                None => self.stored(at, from.len()).copy_from_slice(from),
            }
        }
    }

    /// Stores the rows of `from`, which have `columns` elements, `stride` apart from `at` on.
    ///
    /// # Safety
    /// See the type.
    pub(crate) unsafe fn write_block(
        &self,
        arch: Arch,
        at: usize,
        stride: usize,
        from: &[T],
        columns: usize,
    ) {
        for (row, from) in from.chunks(if stride == columns { from.len() } else { columns }).enumerate() {
            // SAFETY: passed on to the caller.
            unsafe { self.write(arch, at + row * stride, from) };
        }
    }

    /// The elements in `range`, to be overwritten: where they lie, or else in `spare`, to be rounded afterwards.
    ///
    /// # Safety
    /// See the type.
    #[inline(always)]
    pub(crate) unsafe fn run<'b>(
        &'b self,
        arch: Arch,
        range: Range<usize>,
        spare: &'b mut [T],
    ) -> Run<'b, T> {
        let (at, len) = (range.start, range.len());
        // SAFETY: passed on to the caller.
        unsafe {
            match self.half {
                Some(half) => {
                    Run { elements: &mut spare[..len], rounded: Some((arch, half, self.stored(at, len))) }
                }
                None => Run { elements: self.stored(at, len), rounded: None },
            }
        }
    }

    /// The `[rows, columns]` elements from `at` on, in rows `stride` apart, of an output that is stored as `T`.
    ///
    /// # Safety
    /// See the type.
    #[inline]
    pub(crate) unsafe fn block(&self, at: usize, [rows, columns]: [usize; 2], stride: usize) -> Block<'_, T> {
        assert!(self.is_native() && at <= self.len && extent(rows, columns, stride) <= self.len - at);
        Block { start: self.start.cast::<T>().wrapping_add(at), rows, columns, stride, borrow: PhantomData }
    }
}

/// Neighbouring elements of a [`Sink`], which are in place once this is dropped.
pub(crate) struct Run<'a, T: Real> {
    elements: &'a mut [T],
    rounded: Option<(Arch, Half, &'a mut [u16])>,
}

impl<T: Real> Run<'_, T> {
    #[inline(always)]
    pub(crate) fn elements(&mut self) -> &mut [T] {
        self.elements
    }
}

impl<T: Real> Drop for Run<'_, T> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some((arch, half, bits)) = &mut self.rounded {
            half.narrow(*arch, cast_slice(self.elements), bits);
        }
    }
}

/// The elements from the start of a matrix to its end.
#[inline]
fn extent(rows: usize, columns: usize, stride: usize) -> usize {
    if rows == 0 { 0 } else { (rows - 1).saturating_mul(stride).saturating_add(columns) }
}

/// The rows of a matrix that is being read.
#[derive(Clone, Copy)]
pub(crate) struct Rows<'a, T> {
    pub data: &'a [T],
    pub stride: usize,
}

impl<'a, T> Rows<'a, T> {
    #[inline(always)]
    pub(crate) fn row(self, row: usize, len: usize) -> &'a [T] {
        &self.data[row * self.stride..][..len]
    }
}

/// A matrix that is being written. It has no claim on the gaps between its rows.
pub(crate) struct Block<'a, T> {
    start: *mut T,
    rows: usize,
    columns: usize,
    stride: usize,
    borrow: PhantomData<&'a mut [T]>,
}

impl<'a, T> Block<'a, T> {
    #[inline]
    pub(crate) fn new(data: &'a mut [T], [rows, columns]: [usize; 2], stride: usize) -> Self {
        assert!(extent(rows, columns, stride) <= data.len());
        Self { start: data.as_mut_ptr(), rows, columns, stride, borrow: PhantomData }
    }

    #[inline(always)]
    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    #[inline(always)]
    pub(crate) fn columns(&self) -> usize {
        self.columns
    }

    #[inline(always)]
    pub(crate) fn row(&mut self, row: usize) -> &mut [T] {
        assert!(row < self.rows);
        // SAFETY: the row is one of those that this block borrows.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(row * self.stride), self.columns) }
    }

    /// All of the rows as one slice, if there are no gaps.
    #[inline]
    pub(crate) fn packed(&mut self) -> Option<&mut [T]> {
        // SAFETY: without gaps, these are exactly the elements that this block borrows.
        (self.stride == self.columns)
            .then(|| unsafe { std::slice::from_raw_parts_mut(self.start, self.rows * self.columns) })
    }

    /// Some of the rows and columns.
    #[inline]
    pub(crate) fn part(&mut self, rows: Range<usize>, columns: Range<usize>) -> Block<'_, T> {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let start = self.start.wrapping_add(rows.start * self.stride + columns.start);
        Block { start, rows: rows.len(), columns: columns.len(), stride: self.stride, borrow: PhantomData }
    }

    /// The first element and the distance between rows.
    #[inline(always)]
    pub(crate) fn raw(&mut self) -> (*mut T, usize) {
        (self.start, self.stride)
    }
}
