//! Runs a program on the host, one simdgroup of 32 lanes at a time, and checks what a GPU would not.

mod group;
mod lanes;
mod launch;
mod memory;
mod race;
mod simd;
mod simdgroup;
mod taint;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, PoisonError};

use self::group::Interpreter;
use self::launch::Context;
pub use self::launch::{Binding, Checks};
use crate::dispatch::Dispatch;
use crate::ir::Program;

/// One launch. Any number of threads can share it by each calling [`work`](Self::work).
pub struct Execution<'a> {
    context: Context<'a>,
    workers: AtomicU64,
    next_group: AtomicU64,
    /// The lowest threadgroup that failed, and why. Groups start in order, so it does not depend on timing, except
    /// that either side of a race between groups may come second.
    failure: Mutex<Option<(u64, String)>>,
}

impl<'a> Execution<'a> {
    /// Prepares a launch with a [checked](Dispatch::check) dispatch and one entry of `bindings` for each of the
    /// kernel's arguments. `indirect` is what argument buffers [point to](Program::indirect_pointer), each with
    /// what an error calls it.
    pub fn new(
        program: &'a Program,
        dispatch: &'a Dispatch,
        bindings: &'a [Option<Binding<'a>>],
        indirect: &'a [(&'a str, Binding<'a>)],
        checks: Checks,
    ) -> Self {
        let (workers, next_group, failure) = Default::default();
        Self {
            context: Context::new(program, dispatch, bindings, indirect, checks),
            workers,
            next_group,
            failure,
        }
    }

    /// Runs threadgroups until none is left to start, or one has failed.
    pub fn work(&self) {
        if self.workers.fetch_add(1, Ordering::Relaxed) > 0 && self.context.is_serial {
            return;
        }
        let (count, mut interpreter) = (self.context.dispatch.group_count(), None);
        let claim = || Some(self.next_group.fetch_add(1, Ordering::Relaxed)).filter(|&group| group < count);
        while let Some(group) = claim() {
            if let Err(why) = interpreter.get_or_insert_with(|| Interpreter::new(&self.context)).run(group) {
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
