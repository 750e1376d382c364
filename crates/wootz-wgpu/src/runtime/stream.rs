//! A queue's open batch, which becomes a command buffer with one compute pass, or several if it would run for long.

use std::sync::Arc;

use wgpu::BufferUsages;
use wootz_queue::{Fault, Fence, Stream};

use super::Gpu;
use super::buffer::{WORD, descriptor};
use super::fence::{BatchFence, STAMP_BYTES};
use super::gpu::Submission;
use super::marks::PASS_MARKS;
use super::pipeline::Pipeline;
use crate::recipe::SUBMISSION_WORK;

/// Every adapter can bind uniforms at multiples of this.
const UNIFORM_ALIGN: usize = 256;

/// One dispatch of an open batch.
pub(super) struct Command {
    pub pipeline: Arc<Pipeline>,
    /// Each with its number in the bind group.
    pub bindings: Vec<(u32, Binding)>,
    pub immediates: Vec<u32>,
    pub groups: [u32; 3],
    /// An estimate, in multiply-adds.
    pub work: usize,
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

    /// Starts the open batch. Returns its last submission, and the buffer that its report goes to, if it has one.
    fn submit(&self, stamped: bool) -> Result<(Submission, Option<wgpu::Buffer>), Fault> {
        let (mut rest, mut buffers) = (&self.commands[..], None);
        loop {
            let (commands, later) = rest.split_at(within_one_submission(rest));
            let submitted = self.gpu.submit(PASS_MARKS, |encoder| {
                let buffers = buffers.get_or_insert_with(|| self.buffers());
                let clock =
                    wgpu::QuerySetDescriptor { label: None, ty: wgpu::QueryType::Timestamp, count: 1 };
                let clock = (stamped && later.is_empty()).then(|| self.gpu.device.create_query_set(&clock));
                self.record_pass(encoder, commands, buffers, clock.as_ref());
                later.is_empty().then(|| self.record_report(encoder, buffers, clock.as_ref())).flatten()
            })?;
            if later.is_empty() {
                return Ok(submitted);
            }
            rest = later;
        }
    }

    fn buffers(&self) -> BatchBuffers {
        let create =
            |bytes, usage| (bytes > 0).then(|| self.gpu.device.create_buffer(&descriptor(bytes, usage)));
        let uniforms = create(self.uniforms.len(), BufferUsages::UNIFORM | BufferUsages::COPY_DST);
        if let Some(buffer) = &uniforms {
            self.gpu.queue.write_buffer(buffer, 0, &self.uniforms);
        }
        BatchBuffers {
            status: create(self.reporters.len() * WORD, BufferUsages::STORAGE | BufferUsages::COPY_SRC),
            uniforms,
        }
    }

    fn record_pass(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        commands: &[Command],
        buffers: &BatchBuffers,
        clock: Option<&wgpu::QuerySet>,
    ) {
        let timestamp_writes = clock.map(|query_set| wgpu::ComputePassTimestampWrites {
            query_set,
            beginning_of_pass_write_index: None,
            end_of_pass_write_index: Some(0),
        });
        let mut pass = encoder.begin_compute_pass(&wgpu::ComputePassDescriptor {
            label: Some("wootz batch"),
            timestamp_writes,
        });
        for command in commands {
            command.record(&self.gpu.device, &mut pass, buffers);
        }
        // This also keeps the pass from being empty, which Apple's GPUs would skip along with its timestamp.
        if let Some(marks) = &self.gpu.marks {
            marks.end_pass(&mut pass);
        }
    }

    fn record_report(
        &self,
        encoder: &mut wgpu::CommandEncoder,
        buffers: &BatchBuffers,
        clock: Option<&wgpu::QuerySet>,
    ) -> Option<wgpu::Buffer> {
        if buffers.status.is_none() && clock.is_none() && self.gpu.marks.is_none() {
            return None;
        }
        let create = |bytes, usage| self.gpu.device.create_buffer(&descriptor(bytes, usage));
        let report = create(
            STAMP_BYTES + (self.reporters.len() + 1) * WORD,
            BufferUsages::MAP_READ | BufferUsages::COPY_DST,
        );
        if let Some(clock) = clock {
            let stamp = create(STAMP_BYTES, BufferUsages::QUERY_RESOLVE | BufferUsages::COPY_SRC);
            encoder.resolve_query_set(clock, 0..1, &stamp, 0);
            encoder.copy_buffer_to_buffer(&stamp, 0, &report, 0, stamp.size());
        }
        if let Some(status) = &buffers.status {
            encoder.copy_buffer_to_buffer(status, 0, &report, STAMP_BYTES as u64, status.size());
        }
        if let Some(marks) = &self.gpu.marks {
            marks.report(encoder, &report);
        }
        Some(report)
    }
}

/// How many of `commands` go into the next submission: at least one, if there are any.
fn within_one_submission(commands: &[Command]) -> usize {
    let mut work = 0;
    let overflowing = commands.iter().position(|command| {
        work += command.work;
        work > SUBMISSION_WORK
    });
    overflowing.map_or(commands.len(), |count| count.max(1))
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
        let submitted = self.submit(stamped);
        self.commands.clear();
        self.uniforms.clear();
        Arc::new(BatchFence::new(&self.gpu, submitted, std::mem::take(&mut self.reporters)))
    }
}
