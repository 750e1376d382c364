//! Reads pieces of A or B as real matrices.

use wootz_backend::DType;
use wootz_backend::task::Matrix;

use crate::kernel::{MatMut, MatRef, Source};
use crate::primitives::fetch::Stripes;
use crate::primitives::transpose::transpose;
use crate::simd::{Arch, MAX_LANES, Real, vectorize};

/// The complex numbers that are split at a time.
const RUN: usize = 128;

/// A real matrix, or one part of a complex one, from some element on.
#[derive(Clone, Copy)]
pub(super) struct Factor<'a, T> {
    source: Source<'a, T>,
    layout: Matrix,
    start: usize,
    /// For complex numbers, whether this is the real (0) or the imaginary (1) part.
    part: Option<usize>,
}

impl<'a, T: Real> Factor<'a, T> {
    pub(super) fn new(dtype: DType, bytes: &'a [u8], layout: Matrix) -> Self {
        Self { source: Source::new(dtype, bytes), layout, start: 0, part: dtype.is_complex().then_some(0) }
    }

    /// One matrix of the batch that starts at `origin`.
    pub(super) fn item(self, origin: usize, index: usize) -> Self {
        Self { start: self.start + origin + index * self.layout.batch_stride, ..self }
    }

    /// The whole batch as one matrix, with a row for each of its own.
    pub(super) fn batch(self) -> Self {
        Self {
            layout: Matrix { transposed: false, leading: self.layout.batch_stride, ..self.layout },
            ..self
        }
    }

    /// The matrix from this row and column on.
    pub(super) fn from(self, row: usize, column: usize) -> Self {
        let [major, minor] = self.stored([row, column]);
        Self { start: self.start + major * self.layout.leading + minor, ..self }
    }

    pub(super) fn part(self, part: usize) -> Self {
        Self { part: self.part.map(|_| part), ..self }
    }

    pub(super) fn transpose(self) -> Self {
        Self { layout: Matrix { transposed: !self.layout.transposed, ..self.layout }, ..self }
    }

    pub(super) fn is_transposed(self) -> bool {
        self.layout.transposed
    }

    fn stored(self, [row, column]: [usize; 2]) -> [usize; 2] {
        if self.layout.transposed { [column, row] } else { [row, column] }
    }

    /// The memory of the first `shape` elements.
    pub(super) fn stripes(self, shape: [usize; 2]) -> Stripes {
        let (array, size) = self.source.memory();
        let size = if self.part.is_some() { 2 * size } else { size };
        Stripes::new((array, size), self.start, self.stored(shape), self.layout.leading)
    }

    /// The stored rows where they lie, if they need no conversion.
    pub(super) fn in_place(self) -> Option<MatRef<'a, T>> {
        match (self.source, self.part) {
            (Source::Native(data), None) => {
                Some(MatRef { data: &data[self.start..], stride: self.layout.leading })
            }
            _ => None,
        }
    }

    /// The stored rows of the first `shape` elements: where they lie, or else converted into `spare`.
    pub(super) fn view<'b>(self, arch: Arch, shape: [usize; 2], spare: &'b mut [T]) -> MatRef<'b, T>
    where
        'a: 'b,
    {
        self.in_place().unwrap_or_else(|| self.copy(arch, shape, spare))
    }

    /// As [`view`](Self::view), but in rows whichever way it is stored. `other` is overwritten.
    pub(super) fn rows<'b>(
        self,
        arch: Arch,
        shape: [usize; 2],
        spare: &'b mut [T],
        other: &mut [T],
    ) -> MatRef<'b, T>
    where
        'a: 'b,
    {
        if !self.layout.transposed {
            return self.view(arch, shape, spare);
        }
        if shape[0] == 1 && self.layout.leading == 1 {
            return self.transpose().view(arch, shape, spare);
        }
        transpose(arch, self.view(arch, shape, other), MatMut::new(spare, shape, shape[1]));
        MatRef { data: spare, stride: shape[1] }
    }

    /// The stored rows of the first `shape` elements, converted into `to`, which has [`copy_len`] elements.
    pub(super) fn copy(self, arch: Arch, shape: [usize; 2], to: &mut [T]) -> MatRef<'_, T> {
        let shape = self.stored(shape);
        let mut block = MatMut::new(to, shape, shape[1]);
        match self.part {
            None => self.source.read_rows(arch, self.start, self.layout.leading, block),
            Some(part) => (0..shape[0]).for_each(|row| self.split(arch, part, row, block.row(row))),
        }
        MatRef { data: to, stride: shape[1] }
    }

    fn split(self, arch: Arch, part: usize, row: usize, to: &mut [T]) {
        let mut spare = [T::ZERO; 2 * RUN];
        for (index, to) in to.chunks_mut(RUN).enumerate() {
            let at = 2 * (self.start + row * self.layout.leading + index * RUN);
            let pairs = self.source.view(arch, at..at + 2 * to.len(), &mut spare).as_chunks::<2>().0;
            vectorize!(arch, |_| {
                to.iter_mut()
                    .zip(pairs)
                    .for_each(|(to, pair)| *to = if part == 0 { pair[0] } else { pair[1] })
            });
        }
    }
}

/// The room that a copy of `elements` needs, so that its last row can be read in whole vectors.
pub(super) fn copy_len(elements: usize) -> usize {
    elements + MAX_LANES
}
