//! A queue's open batch, which becomes one command buffer with one compute pass, and the fence at its end.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use wgpu::BufferUsages;
use wootz_queue::{Fault, FaultKind, Fence, Stream, concrete};

use super::Gpu;
use super::buffer::descriptor;
use super::gpu::Submission;
use super::pipeline::{Pipeline, idle_pipeline};

/// A batch's report to the host starts with a timestamp, and goes on with its status words.
const STAMP_BYTES: usize = wgpu::QUERY_SIZE as usize;

/// Every adapter can bind uniforms at multiples of this.
const UNIFORM_ALIGN: usize = 256;

/// One dispatch of an open batch.
pub(super) struct Command {
    pub pipeline: Arc<Pipeline>,
    /// Each with its number in the bind group.
    pub bindings: Vec<(u32, Binding)>,
    pub immediates: Vec<u32>,
    pub groups: [u32; 3],
}

pub(super) enum Binding {
    Range {
        buffer: wgpu::Buffer,
        offset: usize,
        bytes: usize,
    },
    /// The batch's status words, which start as zeros.
    Status,
    /// A range of the batch's uniform values.
    Uniform {
        offset: usize,
        bytes: usize,
    },
}

pub(crate) struct CommandStream {
    gpu: Arc<Gpu>,
    commands: Vec<Command>,
    /// For each status word of the open batch, the slot of its launch.
    reporters: Vec<usize>,
    uniforms: Vec<u8>,
}

/// The buffers that are made for one batch, if it needs them.
struct BatchBuffers {
    status: Option<wgpu::Buffer>,
    uniforms: Option<wgpu::Buffer>,
}

impl CommandStream {
    pub fn new(gpu: &Arc<Gpu>) -> Self {
        Self { gpu: Arc::clone(gpu), commands: Vec::new(), reporters: Vec::new(), uniforms: Vec::new() }
    }

    pub(super) fn push(&mut self, command: Command) {
        self.commands.push(command);
    }

    /// The index of the status word of the launch that is being encoded.
    pub(super) fn status_word(&mut self, slot: usize) -> usize {
        if self.reporters.last() != Some(&slot) {
            self.reporters.push(slot);
        }
        self.reporters.len() - 1
    }

    /// Adds a value to those that are uploaded with the open batch.
    pub(super) fn uniform(&mut self, value: &[u8]) -> Binding {
        let offset = self.uniforms.len();
        self.uniforms.extend(value);
        self.uniforms.resize(self.uniforms.len().next_multiple_of(UNIFORM_ALIGN), 0);
        Binding::Uniform { offset, bytes: value.len().next_multiple_of(16) }
    }

    /// Records the open batch, and returns the buffer that its report goes to, if it has one.
    fn record(&self, encoder: &mut wgpu::CommandEncoder, stamped: bool) -> Option<wgpu::Buffer> {
        let device = &self.gpu.device;
        let status_bytes = self.reporters.len() * size_of::<u32>();
        let status = (status_bytes > 0).then(|| {
            device.create_buffer(&descriptor(status_bytes, BufferUsages::STORAGE | BufferUsages::COPY_SRC))
        });
        let uniforms = (!self.uniforms.is_empty()).then(|| {
            let buffer = device.create_buffer(&descriptor(
                self.uniforms.len(),
                BufferUsages::UNIFORM | BufferUsages::COPY_DST,
            ));
            self.gpu.queue.write_buffer(&buffer, 0, &self.uniforms);
            buffer
        });
        let buffers = BatchBuffers { status, uniforms };
        let clock = wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 1 };
        let clock = stamped.then(|| device.create_query_set(&clock));
        let timestamp_writes = clock.as_ref().map(|query_set| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: None,
            end_of_pass_write_index: Some(0),
        });

        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
            label: Some("wootz batch"),
            timestamp_writes,
        });
        for command in &self.commands {
            command.record(device, &mut pass, &buffers);
        }
        if stamped && self.commands.is_empty() {
            // Apple's GPUs skip an empty pass, and its timestamp with it.
            pass.set_pipeline(self.gpu.idle.get_or_init(|| idle_pipeline(device)));
            pass.dispatch_workgroups(1, 1, 1);
        }
        drop(pass);

        if buffers.status.is_none() && clock.is_none() {
            return None;
        }
        let report = device.create_buffer(&descriptor(
            STAMP_BYTES + status_bytes,
            BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        ));
        if let Some(clock) = &clock {
            let stamp = device.create_buffer(&descriptor(
                STAMP_BYTES,
                BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC,
            ));
            encoder.resolve_query_set(clock, 0..1, &stamp, 0);
            encoder.copy_buffer_to_buffer(&stamp, 0, &report, 0, stamp.size());
        }
        if let Some(status) = &buffers.status {
            encoder.copy_buffer_to_buffer(status, 0, &report, STAMP_BYTES as u64, status.size());
        }
        Some(report)
    }
}

impl Command {
    fn record(&self, device: &wgpu::Device, pass: &mut wgpu::ComputePass<'_>, buffers: &BatchBuffers) {
        let entries = self.bindings.iter().map(|(binding, source)| {
            let (buffer, offset, bytes) = match *source {
                Binding::Range { ref buffer, offset, bytes } => (Some(buffer), offset, Some(bytes)),
                Binding::Status => (buffers.status.as_ref(), 0, None),
                Binding::Uniform { offset, bytes } => (buffers.uniforms.as_ref(), offset, Some(bytes)),
            };
            let range = wgpu::BufferBinding {
                buffer: buffer.expect("a batch has the buffers that its commands took a part of"),
                offset: offset as u64,
                size: bytes.and_then(|bytes| wgpu::BufferSize::new(bytes as u64)),
            };
            wgpu::BindGroupEntry { binding: *binding, resource: wgpu::BindingResource::Buffer(range) }
        });
        let entries: Vec<_> = entries.collect();
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &self.pipeline.layout,
            entries: &entries,
        });
        pass.set_pipeline(&self.pipeline.raw);
        pass.set_bind_group(0, &group, &[]);
        if !self.immediates.is_empty() {
            pass.set_immediates(0, bytemuck::cast_slice(&self.immediates));
        }
        let [x, y, z] = self.groups;
        pass.dispatch_workgroups(x, y, z);
    }
}

impl Stream for CommandStream {
    /// All streams share one hardware queue, which the fence's batch is already in, and wgpu orders the uses of a buffer.
    fn after(&mut self, _fence: &Arc<dyn Fence>) {}

    fn commit(&mut self, timed: bool) -> Arc<dyn Fence> {
        let stamped = timed && self.gpu.device.features().contains(wgpu::Features::TIMESTAMP_QUERY);
        let submitted = self.gpu.submit(|encoder| self.record(encoder, stamped));
        self.commands.clear();
        self.uniforms.clear();
        let reporters = std::mem::take(&mut self.reporters);
        Arc::new(BatchEnd { gpu: Arc::clone(&self.gpu), submitted, reporters, report: OnceLock::new() })
    }
}

struct BatchEnd {
    gpu: Arc<Gpu>,
    /// With the buffer that the report arrives in.
    submitted: Result<(Submission, Option<wgpu::Buffer>), Fault>,
    reporters: Vec<usize>,
    report: OnceLock<Result<Report, Fault>>,
}

#[derive(Default)]
struct Report {
    /// The device's clock at the end of the batch; zero if it was not read.
    ticks: u64,
    spoilt_slots: Vec<usize>,
}

impl BatchEnd {
    fn report(&self) -> Result<&Report, Fault> {
        let fetch = || {
            let (submission, buffer) = self.submitted.as_ref().map_err(Fault::clone)?;
            self.gpu.wait(*submission)?;
            let Some(buffer) = buffer else { return Ok(Report::default()) };
            self.gpu.inspect(buffer, |bytes| {
                let (stamp, words) = bytes.split_at(STAMP_BYTES);
                let spoilt =
                    words.chunks(size_of::<u32>()).zip(&self.reporters).filter(|(word, _)| *word != [0; 4]);
                Report {
                    ticks: bytemuck::pod_read_unaligned(stamp),
                    spoilt_slots: spoilt.map(|(_, slot)| *slot).collect(),
                }
            })
        };
        self.report.get_or_init(fetch).as_ref().map_err(Fault::clone)
    }
}

impl Fence for BatchEnd {
    fn is_done(&self) -> bool {
        self.report.get().is_some()
            || self.submitted.as_ref().map_or(true, |(submission, _)| self.gpu.is_done(*submission))
    }

    fn wait(&self) -> Result<Vec<usize>, Fault> {
        Ok(self.report()?.spoilt_slots.clone())
    }

    fn since(&self, earlier: &dyn Fence) -> Result<Duration, Fault> {
        let (start, end) = (concrete::<Self>(earlier).report()?.ticks, self.report()?.ticks);
        if start == 0 || end == 0 {
            return Err(Fault::new(FaultKind::Unsupported, "this adapter gives no timestamps"));
        }
        let nanoseconds = end.saturating_sub(start) as f64 * f64::from(self.gpu.queue.get_timestamp_period());
        Ok(Duration::from_nanos(nanoseconds as u64))
    }
}
