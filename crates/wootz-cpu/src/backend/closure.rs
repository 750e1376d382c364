//! Users' kernels, as commands on a queue's worker.
//!
//! The functions here are called while a launch is encoded. That launch binds the buffer of each region, for
//! writing if the kernel writes it, which is what keeps the memory alive and other work away from it.

use std::sync::atomic::AtomicU8;

use wootz_backend::Region;
use wootz_queue::{Stream, concrete_mut};

use super::memory::RawBytes;
use super::stream::{Command, Worker};
use crate::threads::Threads;

/// A kernel's access to one region.
pub enum Bytes<'a> {
    /// For one that it only reads.
    Shared(&'a [u8]),
    /// For one that it writes.
    Exclusive(&'a mut [u8]),
}

/// Appends a kernel that gets each region as a slice, which is mutable where the flag is set.
///
/// # Panics
/// If a written region overlaps another.
pub fn with_slices(
    stream: &mut dyn Stream,
    regions: &[(Region<'_>, bool)],
    kernel: impl FnOnce(Vec<Bytes<'_>>) + Send + 'static,
) {
    let spans: Vec<_> = regions.iter().map(|(region, writes)| (RawBytes::of(region), *writes)).collect();
    for (index, &(span, writes)) in spans.iter().enumerate() {
        let clashes =
            |&(other, also_writes): &(RawBytes, bool)| (writes || also_writes) && span.overlaps(other);
        assert!(!spans[..index].iter().any(clashes), "a written region overlaps another");
    }
    concrete_mut::<Worker>(stream).push(Command::Closure(Box::new(move || {
        // SAFETY: the launch binds the buffers, written spans overlap no other, and the slices end with the call.
        let slice = |(span, writes): (RawBytes, bool)| unsafe {
            if writes { Bytes::Exclusive(span.as_mut_slice()) } else { Bytes::Shared(span.as_slice()) }
        };
        kernel(spans.into_iter().map(slice).collect());
        Ok(())
    })));
}

/// Appends a kernel whose regions may overlap in any way. An `Err` from it fails the batch.
///
/// The kernel must not store to a region whose buffer is bound only for reading.
pub fn with_atomics(
    stream: &mut dyn Stream,
    regions: &[Region<'_>],
    kernel: impl FnOnce(&[&[AtomicU8]]) -> Result<(), String> + Send + 'static,
) {
    let spans: Vec<_> = regions.iter().map(RawBytes::of).collect();
    concrete_mut::<Worker>(stream).push(Command::Closure(Box::new(move || {
        // SAFETY: the launch binds the buffers, so other work only reads those that this kernel only reads.
        kernel(&spans.into_iter().map(|span| unsafe { span.as_atomics() }).collect::<Vec<_>>())
    })));
}

/// Calls `work` up to `most` times, side by side on the back end's threads, and waits for them all.
pub fn side_by_side(most: usize, work: impl Fn() + Sync) {
    let threads = Threads::available();
    threads.for_each(0..most.min(threads.count), |_| work());
}
