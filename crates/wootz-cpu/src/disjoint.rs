//! An output that several threads write in parts that interleave, which `chunks_mut` cannot express.

use std::marker::PhantomData;
use std::ops::Range;

/// A mutable slice shared between threads. Bounds are checked; keeping the parts apart is up to the caller.
pub(crate) struct Disjoint<'a, T> {
    start: *mut T,
    len: usize,
    borrow: PhantomData<&'a mut [T]>,
}

// SAFETY: it only hands out elements, and its callers promise that each goes to one thread at a time.
unsafe impl<T: Send> Sync for Disjoint<'_, T> {}

impl<'a, T: Copy> Disjoint<'a, T> {
    pub(crate) fn new(slice: &'a mut [T]) -> Self {
        Self { start: slice.as_mut_ptr(), len: slice.len(), borrow: PhantomData }
    }

    /// Where an element is, for a prefetch.
    pub(crate) fn address(&self, index: usize) -> usize {
        self.start.wrapping_add(index).addr()
    }

    /// A part of the slice.
    ///
    /// # Safety
    /// While the result lives, nothing else may use an element in `range`.
    #[inline(always)]
    pub(crate) unsafe fn slice(&self, range: Range<usize>) -> &'a mut [T] {
        assert!(range.start <= range.end && range.end <= self.len);
        // SAFETY: the range is in bounds, and the caller has it alone.
        unsafe { std::slice::from_raw_parts_mut(self.start.add(range.start), range.len()) }
    }
}
