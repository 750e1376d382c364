//! Ordering our streams with those of the other libraries in the process.

use cudarc::driver::sys;
use wootz_queue::{Fault, ForeignStreams, Stream, concrete_mut};

use super::gpu::Handle;
use super::stream::Event;
use super::{CudaStream, Gpu};

/// `CU_STREAM_LEGACY`, on which PyTorch and CuPy work unless they are told otherwise.
const DEFAULT: sys::CUstream = std::ptr::without_provenance_mut(1);

impl Gpu {
    /// Makes `later` wait for what `earlier` holds now. An early start does not pass such a wait.
    ///
    /// # Safety
    /// Both are live streams of this card's context.
    pub(crate) unsafe fn order(
        &'static self,
        earlier: sys::CUstream,
        later: sys::CUstream,
    ) -> Result<(), Fault> {
        let _current = self.enter()?;
        let event = Event::take(self, false)?;
        // SAFETY: the context is current and the event is alive; the caller promises the rest.
        unsafe {
            self.check(sys::cuEventRecord(event.raw.0, earlier))?;
            self.check(sys::cuStreamWaitEvent(later, event.raw.0, 0))
        }
    }
}

impl CudaStream {
    /// Makes the stream with the handle `foreign` wait for what has been encoded here.
    ///
    /// # Safety
    /// That is a live stream of this card's primary context.
    pub(crate) unsafe fn before(&self, foreign: usize) -> Result<(), Fault> {
        // SAFETY: the caller's promise.
        unsafe { self.gpu.order(self.raw(), std::ptr::with_exposed_provenance_mut(foreign)) }
    }
}

impl ForeignStreams for Gpu {
    /// A queue stays where its last launch ran, so a run of launches on shared memory waits for no other stream.
    fn redirect(&self, stream: &mut dyn Stream, to_default: bool) -> Result<(), Fault> {
        let stream = concrete_mut::<CudaStream>(stream);
        let next = if to_default { DEFAULT } else { stream.own.0 };
        if next != stream.raw() {
            // SAFETY: one is the queue's own, and the default stream always exists.
            unsafe { stream.gpu.order(stream.raw(), next) }?;
            stream.current = Handle(next);
        }
        Ok(())
    }

    fn after_all(&self, stream: &mut dyn Stream) -> Result<(), Fault> {
        let (stream, _current) = (concrete_mut::<CudaStream>(stream), self.enter()?);
        // Either call would spoil a capture.
        let _capturing = self.graphs.capturing();
        if self.driver_version < 12050 {
            // SAFETY: the context is current.
            return self.check(unsafe { sys::cuCtxSynchronize() });
        }
        let event = Event::take(stream.gpu, false)?;
        // SAFETY: the driver has this call, the context is current, and the event and the stream are alive.
        unsafe {
            self.check(sys::cuCtxRecordEvent(super::driver::current_context()?, event.raw.0))?;
            self.check(sys::cuStreamWaitEvent(stream.raw(), event.raw.0, 0))
        }
    }

    fn wait_default(&self) -> Result<(), Fault> {
        let _current = self.enter()?;
        // SAFETY: the context is current.
        self.check(unsafe { sys::cuStreamSynchronize(DEFAULT) })
    }
}
