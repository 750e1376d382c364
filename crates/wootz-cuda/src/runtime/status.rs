//! Status words: where a kernel reports a data error.
//!
//! They are host memory that the device can write, so a launch that meets no error pays for no copy.

use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use cudarc::driver::sys;
use wootz_queue::Fault;

use super::Gpu;

/// The words that are free, each zero.
#[derive(Default)]
pub(super) struct StatusWords(Mutex<Vec<&'static AtomicU32>>);

impl StatusWords {
    fn free(&self) -> MutexGuard<'_, Vec<&'static AtomicU32>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds a page of words, which is never freed. The first serves several full queues.
    pub fn grow(&self, gpu: &Gpu) -> Result<(), Fault> {
        const WORDS: usize = 1024;
        let _current = gpu.enter()?;
        let mut page = std::ptr::null_mut();
        // SAFETY: the context is current. On success the page is ours for good, aligned, and zeroed before use.
        let words = unsafe {
            gpu.check(sys::cuMemHostAlloc(&mut page, 4 * WORDS, sys::CU_MEMHOSTALLOC_DEVICEMAP))?;
            page.write_bytes(0, 4 * WORDS);
            std::slice::from_raw_parts(page.cast::<AtomicU32>(), WORDS)
        };
        self.free().extend(words);
        Ok(())
    }
}

/// A word that one launch has to itself. It is dropped only once that launch has ended.
pub(super) struct StatusWord {
    gpu: &'static Gpu,
    word: &'static AtomicU32,
}

impl StatusWord {
    pub fn take(gpu: &'static Gpu) -> Result<Self, Fault> {
        loop {
            if let Some(word) = gpu.status_words.free().pop() {
                return Ok(Self { gpu, word });
            }
            gpu.status_words.grow(gpu)?;
        }
    }

    /// With unified addressing, which every 64-bit platform has, the device uses the host's address.
    pub fn address(&self) -> u64 {
        self.word.as_ptr().expose_provenance() as u64
    }

    pub fn is_set(&self) -> bool {
        self.word.load(Ordering::Acquire) != 0
    }
}

impl Drop for StatusWord {
    fn drop(&mut self) {
        self.word.store(0, Ordering::Release);
        self.gpu.status_words.free().push(self.word);
    }
}
