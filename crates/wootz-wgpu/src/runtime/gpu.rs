//! An open device: submits command buffers, waits for them, and turns each way that wgpu fails into a fault.
//!
//! wgpu reports errors on the side. Those of creating a resource are caught by error scopes. Scopes are kept by thread,
//! which rules them out for submissions, as those also happen while the process exits. So submissions take turns, and
//! whatever error no scope caught belongs to the one in progress.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::time::Duration;

use wgpu::wgc;
use wootz_queue::{Fault, FaultKind};

use super::buffer::WORD;
use super::marks::{Marks, PASS_MARKS};
use super::{Adapter, lock};
use crate::recipe::Card;

pub(crate) struct Gpu {
    pub card: Card,
    pub(super) is_software: bool,
    pub(super) is_vulkan: bool,
    pub(super) device: wgpu::Device,
    pub(super) queue: wgpu::Queue,
    /// The layer below `device`, whose `poll` returns an error for a lost device where the public one panics.
    core_device: Arc<wgc::device::Device>,
    core_queue: Arc<wgc::device::queue::Queue>,
    /// Bytes that host writes have staged since one last waited.
    pub(super) staged: AtomicUsize,
    pub(super) marks: Option<Marks>,
    /// Held while submitting. It counts the marks that have been submitted.
    submitting: Mutex<u32>,
    uncaught: Arc<Mutex<Option<Fault>>>,
    loss: Arc<OnceLock<String>>,
}

#[derive(Clone, Copy)]
pub(super) struct Submission {
    /// Its place in the hardware queue; `None` if it had finished by the time that it was numbered.
    index: Option<u64>,
    /// The count of marks at its end.
    pub marks: u32,
}

impl Gpu {
    pub fn open(adapter: &Adapter) -> Result<Self, Fault> {
        let unsupported = |why| Fault::new(FaultKind::Unsupported, why);
        if let Some(why) = adapter.shortcoming() {
            return Err(unsupported(why));
        }
        let descriptor = wgpu::DeviceDescriptor {
            label: Some("wootz"),
            required_features: adapter.features(),
            required_limits: adapter.raw.limits(),
            // SAFETY: the one experimental feature is cooperative matrices. Our kernels load and store them only within
            // their own workgroup memory, in shapes that the adapter lists, and users' kernels are refused them.
            experimental_features: unsafe { wgpu::ExperimentalFeatures::enabled() },
            ..Default::default()
        };
        let (device, queue) = pollster::block_on(adapter.raw.request_device(&descriptor))
            .map_err(|error| unsupported(format!("{} did not open: {error}", adapter.description())))?;
        let (core_device, core_queue) = device
            .as_core()
            .zip(queue.as_core())
            .ok_or_else(|| unsupported("the adapter is not a native one".into()))?;

        let (uncaught, loss) = (Arc::new(Mutex::new(None)), Arc::new(OnceLock::new()));
        let slot = Arc::clone(&uncaught);
        device.on_uncaptured_error(Arc::new(move |error| {
            lock(&slot).get_or_insert_with(|| fault(&error, FaultKind::Launch));
        }));
        let slot = Arc::clone(&loss);
        device.set_device_lost_callback(move |_, message| drop(slot.set(message)));
        let mut gpu = Self {
            card: adapter.card(),
            is_software: adapter.is_software(),
            is_vulkan: adapter.is_vulkan(),
            device,
            queue,
            core_device,
            core_queue,
            staged: AtomicUsize::new(0),
            marks: None,
            submitting: Mutex::new(0),
            uncaught,
            loss,
        };
        if adapter.needs_marks() {
            gpu.start_marking()?;
        }
        Ok(gpu)
    }

    /// Must come before any other submission.
    pub(super) fn start_marking(&mut self) -> Result<(), Fault> {
        let marks = self.create(FaultKind::Compile, Marks::new)?;
        // The first mark is awaited, for the reason that `finish_compiling` gives.
        let mark = |encoder: &mut wgpu::CommandEncoder| {
            marks.end_pass(&mut encoder.begin_compute_pass(&Default::default()))
        };
        self.wait(self.submit(PASS_MARKS, mark)?.0)?;
        self.marks = Some(marks);
        Ok(())
    }

    /// Fails once the device is lost. wgpu then ignores calls in silence, so this follows everything that relies on one.
    pub(super) fn check_alive(&self) -> Result<(), Fault> {
        if self.core_device.is_valid() && self.loss.get().is_none() {
            return Ok(());
        }
        let reason = self.loss.get().filter(|reason| !reason.is_empty());
        let reason = reason.map(|reason| format!(": {reason}")).unwrap_or_default();
        Err(Fault::new(FaultKind::Lost, format!("the wgpu device was lost{reason}")))
    }

    /// Creates resources. An error is a fault of the given kind, unless memory ran out or the device is lost.
    pub(super) fn create<T>(
        &self,
        kind: FaultKind,
        make: impl FnOnce(&wgpu::Device) -> T,
    ) -> Result<T, Fault> {
        use wgpu::ErrorFilter::{Internal, OutOfMemory, Validation};
        let scopes = [Validation, Internal, OutOfMemory].map(|filter| self.device.push_error_scope(filter));
        let made = make(&self.device);
        let errors: Vec<_> =
            scopes.into_iter().rev().filter_map(|scope| pollster::block_on(scope.pop())).collect();
        self.check_alive()?;
        errors.first().map_or(Ok(made), |error| Err(fault(error, kind)))
    }

    /// Records a command buffer, which adds so many `marks` if the device has them, and starts it.
    pub(super) fn submit<T>(
        &self,
        marks: u32,
        record: impl FnOnce(&mut wgpu::CommandEncoder) -> T,
    ) -> Result<(Submission, T), Fault> {
        let mut marked = lock(&self.submitting);
        self.check_alive()?;
        let mut encoder = self.device.create_command_encoder(&Default::default());
        let recorded = record(&mut encoder);
        self.queue.submit([encoder.finish()]);
        let index = self.core_queue.on_submitted_work_done(Box::new(|| ()));
        let error = lock(&self.uncaught).take();
        self.check_alive()?;
        error.map_or(Ok(()), Err)?;
        *marked = marked.wrapping_add(marks);
        Ok((Submission { index, marks: *marked }, recorded))
    }

    /// Whether `submission` has ended, in success or not.
    pub(super) fn is_done(&self, submission: Submission) -> bool {
        !matches!(self.poll(submission.index, Some(Duration::ZERO)), Ok(false))
    }

    pub(super) fn wait(&self, submission: Submission) -> Result<(), Fault> {
        while !self.poll(submission.index, None)? {}
        Ok(())
    }

    fn poll(&self, index: Option<u64>, timeout: Option<Duration>) -> Result<bool, Fault> {
        let outcome = self.core_device.poll(match index {
            Some(index) => wgpu::wgt::PollType::Wait { submission_index: Some(index), timeout },
            None => wgpu::wgt::PollType::Poll,
        });
        self.check_alive()?;
        match outcome {
            Ok(_) => Ok(true),
            Err(error) if matches!(error.to_poll_error(), Some(wgpu::PollError::Timeout)) => Ok(false),
            Err(error) => {
                Err(Fault::new(FaultKind::Launch, format!("waiting for the device failed: {error}")))
            }
        }
    }

    /// Waits for `submission`, and lends the contents of the host-readable buffer that it wrote. The last word is left
    /// out: it is for the count of marks.
    pub(super) fn inspect<T>(
        &self,
        submission: Submission,
        buffer: &wgpu::Buffer,
        look: impl FnOnce(&[u8]) -> T,
    ) -> Result<T, Fault> {
        let failed = |error: &dyn std::fmt::Display| {
            Fault::new(FaultKind::Launch, format!("reading from the device failed: {error}"))
        };
        self.wait(submission)?;
        let (sender, receiver) = mpsc::channel();
        {
            let _submitting = lock(&self.submitting);
            buffer.map_async(wgpu::MapMode::Read, .., move |mapped| drop(sender.send(mapped)));
            // The callback is told of the same error.
            lock(&self.uncaught).take();
        }
        // Another thread's poll may be the one that runs the callback. A blocking receive would need thread-locals.
        loop {
            self.poll(None, None)?;
            match receiver.try_recv() {
                Ok(mapped) => break mapped.map_err(|error| failed(&error))?,
                Err(mpsc::TryRecvError::Empty) => std::thread::yield_now(),
                Err(error) => return Err(failed(&error)),
            }
        }
        let bytes = buffer.get_mapped_range(..).map_err(|error| failed(&error))?;
        let (contents, marks) = bytes.split_at(bytes.len() - WORD);
        if self.marks.is_some() && marks != submission.marks.to_le_bytes() {
            self.loss.get_or_init(|| {
                "the system ended some of its work early, perhaps for taking too long".into()
            });
            self.check_alive()?;
        }
        Ok(look(contents))
    }
}

fn fault(error: &wgpu::Error, kind: FaultKind) -> Fault {
    match error {
        wgpu::Error::OutOfMemory { .. } => {
            Fault::new(FaultKind::OutOfMemory, "the wgpu device is out of memory")
        }
        wgpu::Error::Validation { description, .. } | wgpu::Error::Internal { description, .. } => {
            Fault::new(kind, description.trim_start_matches("Validation Error\n\nCaused by:\n").trim())
        }
    }
}
