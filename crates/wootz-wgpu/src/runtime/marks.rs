//! Notices work that the system dropped without a word.
//!
//! On Metal, wgpu reports a command buffer as finished even if the watchdog killed it (wgpu's issue 9545). So every
//! submission that changes device memory ends by adding marks to a counter on the device, and whatever the host reads
//! comes with that counter. If any submission up to then did not reach its end, the count falls short.

use wgpu::BufferUsages;

use super::buffer::{WORD, descriptor};
use super::pipeline::checked_pipeline;

/// The marks that a compute pass adds, and that a write from the host does.
pub(super) const PASS_MARKS: u32 = 1;
pub(super) const WRITE_MARKS: u32 = PASS_MARKS + TOKEN;
/// The word that a write carries after its data. Metal runs a copy and a pass in different command buffers, and may kill
/// only one, so the copy delivers this token and the pass counts it.
pub(super) const TOKEN: u32 = 1;

const SOURCE: &str = "
    struct Marks { count: u32, token: u32 }
    @group(0) @binding(0) var<storage, read_write> marks: Marks;
    @compute @workgroup_size(1) fn mark() { marks = Marks(marks.count + 1u + marks.token, 0u); }";

pub(super) struct Marks {
    buffer: wgpu::Buffer,
    pipeline: wgpu::ComputePipeline,
    group: wgpu::BindGroup,
}

impl Marks {
    pub fn new(device: &wgpu::Device) -> Self {
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let buffer = device.create_buffer(&descriptor(2 * WORD, usage));
        let pipeline = checked_pipeline(device, SOURCE, "mark");
        let group = device.create_bind_group(&wgpu::BindGroupDescriptor {
            label: None,
            layout: &pipeline.get_bind_group_layout(0),
            entries: &[wgpu::BindGroupEntry { binding: 0, resource: buffer.as_entire_binding() }],
        });
        Self { buffer, pipeline, group }
    }

    /// Ends a pass. Metal runs its dispatches one after another.
    pub fn end_pass(&self, pass: &mut wgpu::ComputePass<'_>) {
        pass.set_pipeline(&self.pipeline);
        pass.set_bind_group(0, &self.group, &[]);
        pass.dispatch_workgroups(1, 1, 1);
    }

    /// Ends a copy from `staging`, whose last word is the [`TOKEN`].
    pub fn end_write(&self, encoder: &mut wgpu::CommandEncoder, staging: &wgpu::Buffer) {
        let word = WORD as u64;
        encoder.copy_buffer_to_buffer(staging, staging.size() - word, &self.buffer, word, word);
        self.end_pass(&mut encoder.begin_compute_pass(&Default::default()));
    }

    /// Copies the count to the last word of a buffer that the host will read.
    pub fn report(&self, encoder: &mut wgpu::CommandEncoder, to: &wgpu::Buffer) {
        encoder.copy_buffer_to_buffer(&self.buffer, 0, to, to.size() - WORD as u64, WORD as u64);
    }
}
