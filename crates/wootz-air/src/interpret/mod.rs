//! Runs a program on the host, one simdgroup of 32 lanes at a time, and checks what a GPU would not.

mod compact;
mod group;
mod memory;
mod simd;
mod simdgroup;

use std::sync::atomic::{AtomicU8, AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

pub(crate) use self::compact::Compact;
use self::group::Worker;
use crate::Dispatch;
use crate::ir::{Inst, LANES, Program, Space, Ty};

/// How many instructions the simdgroups of one threadgroup may run between them, unless told otherwise.
/// An endless loop reaches it in a few seconds.
pub const DEFAULT_STEP_LIMIT: u64 = 200_000_000;

/// One register of a simdgroup.
type Lanes = [u64; LANES];
/// A set of lanes, one bit each.
type Mask = u32;

/// The lanes of a mask, lowest first.
#[inline]
fn lanes(mut mask: Mask) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let lane = (mask != 0).then(|| mask.trailing_zeros() as usize % LANES)?;
        mask &= mask - 1;
        Some(lane)
    })
}

/// The memory bound to a buffer argument. Bindings may overlap: a kernel's data races give wrong numbers,
/// but nothing worse.
#[derive(Clone, Copy, Debug)]
pub struct Binding<'a> {
    /// All that the kernel may reach through the argument.
    pub bytes: &'a [AtomicU8],
    /// Where those start in their allocation, which decides what is aligned.
    pub offset: usize,
    /// Whether it may write there.
    pub writable: bool,
}

/// One launch. Any number of threads can share it by each calling [`work`](Self::work).
pub struct Execution<'a> {
    program: &'a Program,
    dispatch: &'a Dispatch,
    bindings: &'a [Option<Binding<'a>>],
    step_limit: u64,
    /// Whether threadgroups must run one after another. That is what makes atomics atomic, and their results
    /// repeatable.
    serial: bool,
    workers: AtomicU64,
    next_group: AtomicU64,
    /// The lowest threadgroup that failed, and why. Groups start in order, so it does not depend on timing.
    failure: Mutex<Option<(u64, String)>>,
}

impl<'a> Execution<'a> {
    /// Prepares a launch with a [checked](Dispatch::check) dispatch and one entry of `bindings` for each of the
    /// kernel's arguments.
    pub fn new(
        program: &'a Program,
        dispatch: &'a Dispatch,
        bindings: &'a [Option<Binding<'a>>],
        step_limit: u64,
    ) -> Self {
        let is_shared_atomic = |inst: &Inst| matches!(*inst, Inst::Atomic { pointer, .. } if program.register(pointer).ty != Ty::Pointer(Space::Threadgroup));
        let serial = program.instructions().any(is_shared_atomic);
        let (workers, next_group, failure) = Default::default();
        Self { program, dispatch, bindings, step_limit, serial, workers, next_group, failure }
    }

    /// Runs threadgroups until none is left to start, or one has failed.
    pub fn work(&self) {
        if self.workers.fetch_add(1, Ordering::Relaxed) > 0 && self.serial {
            return;
        }
        let (count, mut worker) = (self.dispatch.group_count(), None);
        let claim = || Some(self.next_group.fetch_add(1, Ordering::Relaxed)).filter(|&group| group < count);
        while let Some(group) = claim() {
            if let Err(why) = worker.get_or_insert_with(|| Worker::new(self)).run(group) {
                self.next_group.fetch_max(count, Ordering::Relaxed);
                let mut failure = self.failure.lock().unwrap_or_else(PoisonError::into_inner);
                *failure = failure.take().into_iter().chain([(group, why)]).min();
            }
        }
    }

    /// Says what went wrong, if anything, once every call of [`work`](Self::work) has returned.
    pub fn finish(self) -> Result<(), String> {
        self.failure.into_inner().unwrap_or_else(PoisonError::into_inner).map_or(Ok(()), |(_, why)| Err(why))
    }
}
