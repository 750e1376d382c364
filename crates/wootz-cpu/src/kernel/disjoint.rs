//! An output that several threads write in parts that interleave, which `chunks_mut` cannot express.

use std::marker::PhantomData;
use std::ops::Range;

use bytemuck::Pod;

/// A mutable slice that claims only the elements that are asked for. Bounds are checked.
///
/// Each thread makes one promise, to [`share`](Self::share), and the handle that it gets is then safe to use.
pub(crate) struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: a shared reference writes elements only through `share`, whose callers keep the threads apart.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T> Disjoint<'a, T> {
    #[inline(always)]
    pub(crate) fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    /// # Safety
    /// For `'a`, these elements are valid, and those that are reached through the result are reached in no other way.
    pub(crate) unsafe fn from_raw(start: *mut T, len: usize) -> Self {
        Self { start, len, borrow: PhantomData }
    }

    /// Another handle to the same elements.
    ///
    /// # Safety
    /// While an element is borrowed from the result, nothing else uses it.
    #[inline(always)]
    pub(crate) unsafe fn share(&self) -> Disjoint<'_, T> {
        Disjoint { ..*self }
    }

    #[inline(always)]
    pub(crate) fn len(&self) -> usize {
        self.len
    }

    /// Where an element is, or would be: for a prefetch, or for a loop that checks its own bounds.
    #[inline(always)]
    pub(crate) fn address(&self, index: usize) -> *mut T {
        self.start.wrapping_add(index)
    }

    /// Where some elements start, which must be in bounds.
    #[inline(always)]
    pub(crate) fn start_of(&self, range: Range<usize>) -> *mut T {
        assert!(range.start <= range.end && range.end <= self.len);
        self.address(range.start)
    }

    pub(crate) fn overlaps(&self, other: &Self) -> bool {
        self.start.max(other.start) < self.address(self.len).min(other.address(other.len))
    }

    /// The elements from `start` on.
    #[inline(always)]
    pub(crate) fn from(&mut self, start: usize) -> Disjoint<'_, T> {
        assert!(start <= self.len);
        Disjoint { start: self.address(start), len: self.len - start, borrow: PhantomData }
    }

    /// Elements that no other handle is writing, as the promise to [`share`](Self::share) implies.
    #[inline(always)]
    pub(crate) fn view(&self, range: Range<usize>) -> &[T]
    where
        T: Sync,
    {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is in bounds, this handle is borrowed, and whoever shared it keeps writers away.
        unsafe { std::slice::from_raw_parts(self.start.add(range.start), range.len()) }
    }

    #[inline(always)]
    pub(crate) fn slice(&mut self, range: Range<usize>) -> &mut [T] {
        self.from(0).into_slice(range)
    }

    #[inline(always)]
    pub(crate) fn into_slice(self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is in bounds, this handle is used up, and whoever made it keeps others away.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }
}

impl<'a> Disjoint<'a, u8> {
    #[inline(always)]
    pub(crate) fn cast<T: Pod>(self) -> Disjoint<'a, T> {
        assert!(self.start.cast::<T>().is_aligned());
        Disjoint { start: self.start.cast(), len: self.len / size_of::<T>(), borrow: PhantomData }
    }
}
