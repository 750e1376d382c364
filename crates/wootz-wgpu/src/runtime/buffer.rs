//! Device memory, and copies between it and the host.

use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};

use wgpu::BufferUsages;
use wootz_queue::{Fault, FaultKind, Memory};

use super::gpu::Submission;
use super::marks::{TOKEN, WRITE_MARKS};
use super::{Gpu, lock};

/// wgpu copies whole words only.
pub(super) const WORD: usize = wgpu::COPY_BUFFER_ALIGNMENT as usize;

/// Host copies go through staging buffers of at most this size. A guess.
const STAGING_BYTES: usize = 16 << 20;
/// The most that is staged for the device before a write waits for it.
const UNAWAITED_BYTES: usize = 4 * STAGING_BYTES;

pub(crate) struct Buffer {
    gpu: Arc<Gpu>,
    pub(super) raw: wgpu::Buffer,
    /// Held while a word is read, changed in part and written back.
    patching: Mutex<()>,
}

pub(super) fn descriptor(bytes: usize, usage: BufferUsages) -> wgpu::BufferDescriptor<'static> {
    wgpu::BufferDescriptor { label: None, size: bytes as u64, usage, mapped_at_creation: false }
}

impl Buffer {
    pub fn new(gpu: &Arc<Gpu>, bytes: usize) -> Result<Self, Fault> {
        if bytes > gpu.card.buffer_bytes {
            let message = format!(
                "{bytes} bytes are more than this adapter's largest buffer, of {}",
                gpu.card.buffer_bytes
            );
            return Err(Fault::new(FaultKind::OutOfMemory, message));
        }
        let usage = BufferUsages::STORAGE | BufferUsages::COPY_SRC | BufferUsages::COPY_DST;
        let raw =
            gpu.create(FaultKind::OutOfMemory, |device| device.create_buffer(&descriptor(bytes, usage)))?;
        Ok(Self { gpu: Arc::clone(gpu), raw, patching: Mutex::new(()) })
    }

    /// Starts to copy the words around a range into a new staging buffer.
    fn start_read(&self, offset: usize, bytes: usize) -> Result<(Submission, wgpu::Buffer), Fault> {
        let (start, end) = (offset / WORD * WORD, (offset + bytes).next_multiple_of(WORD));
        let staging = descriptor(end - start + WORD, BufferUsages::MAP_READ | BufferUsages::COPY_DST);
        let staging = self.gpu.create(FaultKind::Launch, |device| device.create_buffer(&staging))?;
        self.gpu.submit(0, |encoder| {
            encoder.copy_buffer_to_buffer(&self.raw, start as u64, &staging, 0, (end - start) as u64);
            if let Some(marks) = &self.gpu.marks {
                marks.report(encoder, &staging);
            }
            staging
        })
    }

    /// Writes whole words. Whatever is submitted later runs later, so this waits only to bound the staging memory.
    fn write_words(&self, offset: usize, from: &[u8]) -> Result<(), Fault> {
        for (piece, offset) in from.chunks(STAGING_BYTES).zip((offset..).step_by(STAGING_BYTES)) {
            let mut staging =
                descriptor(piece.len() + WORD, BufferUsages::MAP_WRITE | BufferUsages::COPY_SRC);
            staging.mapped_at_creation = true;
            let staging = self.gpu.create(FaultKind::Launch, |device| {
                let staging = device.create_buffer(&staging);
                let filled = staging.get_mapped_range_mut(..).map(|mut view| {
                    view.slice(..piece.len()).copy_from_slice(piece);
                    view.slice(piece.len()..).copy_from_slice(&TOKEN.to_le_bytes());
                });
                staging.unmap();
                filled.map(|()| staging)
            })?;
            let staging = staging.map_err(|error| {
                Fault::new(FaultKind::Launch, format!("writing to the device failed: {error}"))
            })?;
            let (submission, ()) = self.gpu.submit(WRITE_MARKS, |encoder| {
                encoder.copy_buffer_to_buffer(&staging, 0, &self.raw, offset as u64, piece.len() as u64);
                if let Some(marks) = &self.gpu.marks {
                    marks.end_write(encoder, &staging);
                }
            })?;
            if self.gpu.staged.fetch_add(piece.len(), Ordering::Relaxed) > UNAWAITED_BYTES {
                self.gpu.staged.store(0, Ordering::Relaxed);
                self.gpu.wait(submission)?;
            }
        }
        Ok(())
    }

    /// Writes bytes that lie within one word.
    fn patch(&self, offset: usize, from: &[u8]) -> Result<(), Fault> {
        if from.is_empty() {
            return Ok(());
        }
        let _patching = lock(&self.patching);
        let (start, mut word) = (offset / WORD * WORD, [0; WORD]);
        self.read(start, &mut word)?;
        word[offset - start..][..from.len()].copy_from_slice(from);
        self.write_words(start, &word)
    }
}

impl Memory for Buffer {
    fn read(&self, offset: usize, into: &mut [u8]) -> Result<(), Fault> {
        let finish = |((submission, staging), piece): ((Submission, wgpu::Buffer), &mut [u8])| {
            self.gpu.inspect(submission, &staging, |bytes| {
                piece.copy_from_slice(&bytes[offset % WORD..][..piece.len()])
            })
        };
        let mut previous = None;
        for (piece, offset) in into.chunks_mut(STAGING_BYTES).zip((offset..).step_by(STAGING_BYTES)) {
            let started = self.start_read(offset, piece.len())?;
            previous.replace((started, piece)).map_or(Ok(()), finish)?;
        }
        previous.map_or(Ok(()), finish)
    }

    fn write(&self, offset: usize, from: &[u8]) -> Result<(), Fault> {
        let (head, rest) = from.split_at((offset.next_multiple_of(WORD) - offset).min(from.len()));
        let (words, tail) = rest.split_at(rest.len() / WORD * WORD);
        self.patch(offset, head)?;
        self.patch(offset + head.len() + words.len(), tail)?;
        self.write_words(offset + head.len(), words)
    }
}
