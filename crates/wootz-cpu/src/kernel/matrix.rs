//! Views of matrices whose rows are contiguous.

use std::ops::Range;

use super::Disjoint;

/// The rows of a matrix that is being read.
#[derive(Clone, Copy)]
pub(crate) struct MatRef<'a, T> {
    pub data: &'a [T],
    pub stride: usize,
}

impl<'a, T> MatRef<'a, T> {
    #[inline(always)]
    pub(crate) fn row(self, row: usize, len: usize) -> &'a [T] {
        &self.data[row * self.stride..][..len]
    }
}

/// A matrix that is being written. It has no claim on the gaps between its rows.
pub(crate) struct MatMut<'a, T> {
    data: Disjoint<'a, T>,
    rows: usize,
    columns: usize,
    stride: usize,
}

impl<'a, T> Disjoint<'a, T> {
    /// The first `[rows, columns]` elements, in rows `stride` apart.
    #[inline]
    pub(crate) fn matrix(self, [rows, columns]: [usize; 2], stride: usize) -> MatMut<'a, T> {
        assert!(rows == 0 || (rows - 1).saturating_mul(stride).saturating_add(columns) <= self.len());
        MatMut { data: self, rows, columns, stride }
    }
}

impl<'a, T> MatMut<'a, T> {
    #[inline]
    pub(crate) fn new(data: &'a mut [T], shape: [usize; 2], stride: usize) -> Self {
        Disjoint::new(data).matrix(shape, stride)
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
        self.data.slice(row * self.stride..row * self.stride + self.columns)
    }

    /// All of the rows as one slice, if there are no gaps.
    #[inline]
    pub(crate) fn packed(&mut self) -> Option<&mut [T]> {
        (self.stride == self.columns).then(|| self.data.slice(0..self.rows * self.columns))
    }

    /// Some of the rows and columns.
    #[inline(always)]
    pub(crate) fn part(&mut self, rows: Range<usize>, columns: Range<usize>) -> MatMut<'_, T> {
        assert!(rows.end <= self.rows && columns.end <= self.columns);
        let data = self.data.from(rows.start * self.stride + columns.start);
        MatMut { data, rows: rows.len(), columns: columns.len(), stride: self.stride }
    }

    /// The first element and the distance between rows. Every row and column may be written through it.
    #[inline(always)]
    pub(crate) fn raw(&mut self) -> (*mut T, usize) {
        (self.data.address(0), self.stride)
    }
}
