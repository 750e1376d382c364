//! Device memory, and copies to and from the host.

use std::any::Any;

use cudarc::driver::sys;
use wootz_backend::Region;
use wootz_queue::{Fault, FaultKind, Memory, concrete};

use super::Gpu;

/// `CU_STREAM_PER_THREAD`. Host copies go there, so they wait for no queue and for no other thread.
const THIS_THREAD: sys::CUstream = std::ptr::without_provenance_mut(2);

/// Device memory. Our own is aligned to at least 256 bytes.
pub(crate) struct Allocation {
    gpu: &'static Gpu,
    pub address: u64,
    bytes: usize,
    /// What keeps it alive, if it is another library's.
    owner: Option<Box<dyn Any + Send + Sync>>,
}

impl Allocation {
    pub fn new(gpu: &'static Gpu, bytes: usize) -> Result<Self, Fault> {
        let _current = gpu.enter()?;
        let mut address = 0;
        // SAFETY: the context is current and `address` outlives the call.
        gpu.check(unsafe { sys::cuMemAlloc_v2(&mut address, bytes.max(1)) }).map_err(
            |fault| match fault.kind {
                FaultKind::OutOfMemory => {
                    Fault::new(fault.kind, format!("cannot allocate {bytes} bytes on {}", gpu.name))
                }
                _ => fault,
            },
        )?;
        Ok(Self { gpu, address, bytes, owner: None })
    }

    /// # Safety
    /// As for [`Cuda::borrow`](crate::Cuda::borrow).
    pub unsafe fn borrowed(
        gpu: &'static Gpu,
        address: u64,
        bytes: usize,
        owner: Box<dyn Any + Send + Sync>,
    ) -> Self {
        Self { gpu, address, bytes, owner: Some(owner) }
    }

    fn address_of(&self, offset: usize, len: usize) -> u64 {
        assert!(offset <= self.bytes && len <= self.bytes - offset, "a range lies inside its allocation");
        self.address + offset as u64
    }

    fn copy(&self, start: impl FnOnce() -> sys::CUresult) -> Result<(), Fault> {
        let _current = self.gpu.enter()?;
        self.gpu.check(start())?;
        // SAFETY: the context is current.
        self.gpu.check(unsafe { sys::cuStreamSynchronize(THIS_THREAD) })
    }
}

/// Where a region starts on the device.
pub(crate) fn address(region: &Region<'_>) -> u64 {
    concrete::<Allocation>(region.memory).address_of(region.offset, region.bytes)
}

impl Memory for Allocation {
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Fault> {
        let from = self.address_of(offset, into.len());
        // SAFETY: both ranges are in bounds, and `copy` waits for the transfer while `into` is still borrowed.
        self.copy(|| unsafe {
            sys::cuMemcpyDtoHAsync_v2(into.as_mut_ptr().cast(), from, into.len(), THIS_THREAD)
        })
    }

    fn write(&self, offset: usize, from: &[u8]) -> Result<(), Fault> {
        let into = self.address_of(offset, from.len());
        // SAFETY: both ranges are in bounds, and `copy` waits for the transfer while `from` is still borrowed.
        self.copy(|| unsafe {
            sys::cuMemcpyHtoDAsync_v2(into, from.as_ptr().cast(), from.len(), THIS_THREAD)
        })
    }

    fn address(&self) -> Option<usize> {
        Some(self.address as usize)
    }
}

impl Drop for Allocation {
    fn drop(&mut self) {
        if self.owner.is_none()
            && let Ok(_current) = self.gpu.enter()
        {
            // SAFETY: we own the allocation, and no pending work uses it.
            unsafe { sys::cuMemFree_v2(self.address) };
        }
    }
}
