//! A queue's CUDA stream. Launches start at once, and a batch is a run of them closed by one event.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use cudarc::driver::sys::{self, CUevent_flags, CUresult};
use wootz_queue::{Fault, Fence, Stream, concrete};

use super::gpu::Handle;
use super::status::StatusWord;
use super::{Gpu, Graph};

/// A younger batch is taken to be running, without asking the driver. An open batch never leaves this device
/// idle, so the only effect is that a run of tiny launches does not pay for an event and a query each.
const TOO_YOUNG_TO_ASK: Duration = Duration::from_micros(100);

/// The device's side of a queue.
pub(crate) struct CudaStream {
    pub(super) gpu: &'static Gpu,
    pub(super) own: Handle<sys::CUstream>,
    /// Where its work goes: to its own, or to the default stream for memory that other libraries can reach.
    pub(super) current: Handle<sys::CUstream>,
    /// The open batch's launches that can report a data error, by slot.
    watched: Vec<(usize, StatusWord)>,
    /// What went wrong in the open batch outside any launch.
    fault: Option<Fault>,
    /// The graphs that the open batch launches.
    pub(super) graphs: Vec<Arc<Graph>>,
}

impl CudaStream {
    pub fn new(gpu: &'static Gpu) -> Result<Self, Fault> {
        Self::with_priority(gpu, 0)
    }

    /// One whose blocks go before those of other streams that are waiting for a multiprocessor.
    pub fn urgent(gpu: &'static Gpu) -> Result<Self, Fault> {
        Self::with_priority(gpu, -1)
    }

    fn with_priority(gpu: &'static Gpu, priority: i32) -> Result<Self, Fault> {
        let _current = gpu.enter()?;
        let (mut stream, flags) = (std::ptr::null_mut(), sys::CUstream_flags::CU_STREAM_NON_BLOCKING as u32);
        // SAFETY: the context is current and `stream` outlives the call.
        gpu.check(unsafe { sys::cuStreamCreateWithPriority(&mut stream, flags, priority) })?;
        let (own, current) = (Handle(stream), Handle(stream));
        Ok(Self { gpu, own, current, watched: Vec::new(), fault: None, graphs: Vec::new() })
    }

    pub fn raw(&self) -> sys::CUstream {
        self.current.0
    }

    /// The address of the status word of the launch in `slot`, which is the newest.
    pub(super) fn status_address(&mut self, slot: usize) -> Result<u64, Fault> {
        if self.watched.last().is_none_or(|(last, _)| *last != slot) {
            self.watched.push((slot, StatusWord::take(self.gpu)?));
        }
        Ok(self.watched[self.watched.len() - 1].1.address())
    }

    fn record(&self, timed: bool) -> Result<Event, Fault> {
        let _current = self.gpu.enter()?;
        let event = Event::take(self.gpu, timed)?;
        // SAFETY: the context is current, and the event and the stream are alive.
        self.gpu.check(unsafe { sys::cuEventRecord(event.raw.0, self.raw()) })?;
        Ok(event)
    }
}

impl Stream for CudaStream {
    fn after(&mut self, fence: &Arc<dyn Fence>) {
        let ordered =
            concrete::<CudaFence>(&**fence).event.as_ref().map_err(Fault::clone).and_then(|event| {
                let _current = self.gpu.enter()?;
                // SAFETY: the context is current, and the event and the stream are alive.
                self.gpu.check(unsafe { sys::cuStreamWaitEvent(self.raw(), event.raw.0, 0) })
            });
        self.fault = self.fault.take().or(ordered.err());
    }

    fn commit(&mut self, timed: bool) -> Arc<dyn Fence> {
        Arc::new(CudaFence {
            event: self.record(timed),
            committed: Instant::now(),
            watched: std::mem::take(&mut self.watched),
            _graphs: std::mem::take(&mut self.graphs),
            fault: self.fault.take(),
            outcome: OnceLock::new(),
        })
    }
}

impl Drop for CudaStream {
    fn drop(&mut self) {
        if let Ok(_current) = self.gpu.enter() {
            // SAFETY: we own the stream. The driver frees it once its work has ended, without blocking.
            unsafe { sys::cuStreamDestroy_v2(self.own.0) };
        }
    }
}

struct CudaFence {
    event: Result<Event, Fault>,
    committed: Instant,
    watched: Vec<(usize, StatusWord)>,
    _graphs: Vec<Arc<Graph>>,
    fault: Option<Fault>,
    outcome: OnceLock<Result<Vec<usize>, Fault>>,
}

impl CudaFence {
    /// Asks the driver about the event, and keeps the answer unless it is "not yet".
    fn ask(&self, question: unsafe fn(sys::CUevent) -> CUresult) -> Option<&Result<Vec<usize>, Fault>> {
        let ended = match self.event.as_ref().map_err(Fault::clone).and_then(|e| Ok((e.gpu.enter()?, e))) {
            // SAFETY: the context is current, and the event is alive and recorded.
            Ok((_current, event)) => match unsafe { question(event.raw.0) } {
                CUresult::CUDA_ERROR_NOT_READY => return None,
                result => event.gpu.check(result),
            },
            Err(fault) => Err(fault),
        };
        Some(self.outcome.get_or_init(|| {
            self.fault.clone().map_or(ended, Err)?;
            Ok(self.watched.iter().filter(|(_, word)| word.is_set()).map(|(slot, _)| *slot).collect())
        }))
    }
}

impl Fence for CudaFence {
    fn is_done(&self) -> bool {
        self.outcome.get().is_some()
            || (self.committed.elapsed() > TOO_YOUNG_TO_ASK && self.ask(sys::cuEventQuery).is_some())
    }

    fn wait(&self) -> Result<Vec<usize>, Fault> {
        loop {
            if let Some(outcome) = self.outcome.get().or_else(|| self.ask(sys::cuEventSynchronize)) {
                return outcome.clone();
            }
        }
    }

    fn ends_within(&self, limit: Duration) -> bool {
        // The driver's own wait spins too.
        let start = Instant::now();
        while self.outcome.get().or_else(|| self.ask(sys::cuEventQuery)).is_none() {
            if start.elapsed() > limit {
                return false;
            }
        }
        true
    }

    fn since(&self, earlier: &dyn Fence) -> Result<Duration, Fault> {
        let start = concrete::<Self>(earlier).event.as_ref().map_err(Fault::clone)?;
        let end = self.event.as_ref().map_err(Fault::clone)?;
        let gpu = end.gpu;
        let _current = gpu.enter()?;
        let mut milliseconds = 0.0;
        // SAFETY: the context is current, and both events are alive. The second version came with CUDA 12.8;
        // the first, which older drivers have under the plain name, has the same signature.
        gpu.check(unsafe {
            let name =
                if gpu.driver_version >= 12080 { "cuEventElapsedTime_v2" } else { "cuEventElapsedTime" };
            let elapsed = sys::culib()
                .get::<unsafe extern "C" fn(*mut f32, sys::CUevent, sys::CUevent) -> CUresult>(name);
            elapsed.map_or(CUresult::CUDA_ERROR_NOT_SUPPORTED, |call| {
                call(&mut milliseconds, start.raw.0, end.raw.0)
            })
        })?;
        Ok(Duration::try_from_secs_f32(milliseconds / 1e3).unwrap_or_default())
    }
}

/// Events that are free for reuse: those without timing, which are cheaper to record, and those with.
#[derive(Default)]
pub(super) struct Events([Mutex<Vec<Handle<sys::CUevent>>>; 2]);

impl Events {
    fn free(&self, timed: bool) -> MutexGuard<'_, Vec<Handle<sys::CUevent>>> {
        self.0[usize::from(timed)].lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(super) struct Event {
    gpu: &'static Gpu,
    pub raw: Handle<sys::CUevent>,
    timed: bool,
}

impl Event {
    pub fn take(gpu: &'static Gpu, timed: bool) -> Result<Self, Fault> {
        if let Some(raw) = gpu.events.free(timed).pop() {
            return Ok(Self { gpu, raw, timed });
        }
        let flags =
            if timed { CUevent_flags::CU_EVENT_DEFAULT } else { CUevent_flags::CU_EVENT_DISABLE_TIMING };
        let mut raw = std::ptr::null_mut();
        // SAFETY: the caller made the context current, and `raw` outlives the call.
        gpu.check(unsafe { sys::cuEventCreate(&mut raw, flags as u32) })?;
        Ok(Self { gpu, raw: Handle(raw), timed })
    }
}

impl Drop for Event {
    fn drop(&mut self) {
        // A stream that waits for it took its state at the time, so it may be recorded again.
        self.gpu.events.free(self.timed).push(self.raw);
    }
}
