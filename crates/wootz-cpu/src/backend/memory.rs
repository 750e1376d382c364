//! Host memory as a device's memory.

use std::alloc::{Layout, alloc_zeroed, dealloc};
use std::any::Any;
use std::ptr::NonNull;
use std::sync::atomic::AtomicU8;

use wootz_backend::Region;
use wootz_queue::{Fault, FaultKind, Memory, concrete};

use crate::kernel::Disjoint;

/// Where an allocation starts. This also aligns scratch, which lies at multiples of it.
const ALIGN: usize = wootz_backend::SCRATCH_ALIGN;

/// An allocation. It is zeroed at first, so its bytes are always initialised.
pub(super) struct HostMemory {
    owner: Owner,
    bytes: RawBytes,
}

enum Owner {
    Ours { base: NonNull<u8>, layout: Layout },
    Foreign { _keeps_alive: Box<dyn Any + Send + Sync> },
}

// SAFETY: it owns its allocation, and the queue lets only non-conflicting accesses reach it at one time.
unsafe impl Send for HostMemory {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostMemory {}

impl HostMemory {
    pub fn new(len: usize) -> Result<Self, Fault> {
        let exhausted =
            || Fault::new(FaultKind::OutOfMemory, format!("cannot allocate {len} bytes on the CPU"));
        // Aligning by hand keeps this a `calloc`, which leaves fresh pages untouched.
        let layout = Layout::array::<u8>(len.saturating_add(ALIGN)).map_err(|_| exhausted())?;
        // SAFETY: the layout's size is not zero.
        let base = NonNull::new(unsafe { alloc_zeroed(layout) }).ok_or_else(exhausted)?;
        let start = base.as_ptr().map_addr(|address| address.next_multiple_of(ALIGN));
        prefer_huge_pages(start, len);
        Ok(Self { owner: Owner::Ours { base, layout }, bytes: RawBytes { start, len } })
    }

    /// # Safety
    /// As for [`Cpu::borrow`](super::Cpu::borrow).
    pub unsafe fn borrowed(start: *mut u8, len: usize, owner: Box<dyn Any + Send + Sync>) -> Self {
        Self { owner: Owner::Foreign { _keeps_alive: owner }, bytes: RawBytes { start, len } }
    }
}

/// Large arrays are walked whole, so huge pages save most page faults and TLB misses.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(start: *mut u8, len: usize) {
    const HUGE_PAGE: usize = 2 << 20;
    let skipped = start.addr().next_multiple_of(HUGE_PAGE) - start.addr();
    let whole_pages = len.saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if whole_pages > 0 {
        // SAFETY: the range lies inside our allocation, and this advice changes no contents. It may fail.
        unsafe { libc::madvise(start.add(skipped).cast(), whole_pages, libc::MADV_HUGEPAGE) };
    }
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages(_: *mut u8, _: usize) {}

impl Drop for HostMemory {
    fn drop(&mut self) {
        if let Owner::Ours { base, layout } = self.owner {
            // SAFETY: `base` came from `alloc_zeroed` with this layout, and batches keep their memory alive.
            unsafe { dealloc(base.as_ptr(), layout) };
        }
    }
}

impl Memory for HostMemory {
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Fault> {
        // SAFETY: the queue calls this only while nothing writes the buffer.
        into.copy_from_slice(unsafe { self.bytes.part(offset, into.len()).as_slice() });
        Ok(())
    }

    fn write(&self, offset: usize, from: &[u8]) -> Result<(), Fault> {
        // SAFETY: the queue calls this only while nothing else touches the buffer.
        unsafe { self.bytes.part(offset, from.len()).as_mut_slice() }.copy_from_slice(from);
        Ok(())
    }

    fn address(&self) -> Option<usize> {
        Some(self.bytes.start.expose_provenance())
    }
}

/// Bytes of a [`HostMemory`], for a command to use after the launch's borrows have ended.
#[derive(Clone, Copy)]
pub(super) struct RawBytes {
    start: *mut u8,
    len: usize,
}

// SAFETY: it is only an address; the methods that use it are unsafe.
unsafe impl Send for RawBytes {}

impl RawBytes {
    pub const EMPTY: Self = Self { start: std::ptr::without_provenance_mut(ALIGN), len: 0 };

    pub fn of(region: &Region<'_>) -> Self {
        concrete::<HostMemory>(region.memory).bytes.part(region.offset, region.bytes)
    }

    fn part(self, offset: usize, len: usize) -> Self {
        assert!(offset <= self.len && len <= self.len - offset, "a range lies inside its allocation");
        Self { start: self.start.wrapping_add(offset), len }
    }

    pub fn len(self) -> usize {
        self.len
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.start.max(other.start)
            < self.start.wrapping_add(self.len).min(other.start.wrapping_add(other.len))
    }

    /// # Safety
    /// For `'a`, the allocation lives, and no plain access to these bytes conflicts with one through the result.
    pub unsafe fn as_atomics<'a>(self) -> &'a [AtomicU8] {
        // SAFETY: the bytes are in bounds and initialised, an `AtomicU8` is a byte; the caller promises the rest.
        unsafe { std::slice::from_raw_parts(self.start.cast(), self.len) }
    }

    /// # Safety
    /// For `'a`, the allocation lives and nothing writes these bytes.
    pub unsafe fn as_slice<'a>(self) -> &'a [u8] {
        // SAFETY: the bytes are in bounds and initialised; the caller promises the rest.
        unsafe { std::slice::from_raw_parts(self.start, self.len) }
    }

    /// # Safety
    /// For `'a`, the allocation lives and nothing else touches these bytes.
    pub unsafe fn as_mut_slice<'a>(self) -> &'a mut [u8] {
        // SAFETY: the bytes are in bounds and initialised; the caller promises the rest.
        unsafe { std::slice::from_raw_parts_mut(self.start, self.len) }
    }

    /// # Safety
    /// As for [`Disjoint::from_raw`].
    pub unsafe fn as_disjoint<'a>(self) -> Disjoint<'a, u8> {
        // SAFETY: the bytes are in bounds and initialised; the caller promises the rest.
        unsafe { Disjoint::from_raw(self.start, self.len) }
    }
}
