//! Users' code that runs on the host as a part of a batch. Unlike a kernel, it can wait, fork and exit.

use std::cell::Cell;
use std::sync::atomic::{AtomicBool, Ordering};

use crate::{Fault, FaultKind};

thread_local! {
    /// It has no destructor, so an exit handler can still read it.
    static CURRENT: Cell<Option<CallbackId>> = const { Cell::new(None) };
}

/// Marks the times when a batch is running a user's code. Its [`Fence`](crate::Fence) holds one.
#[derive(Default)]
pub struct Callback {
    is_running: AtomicBool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct CallbackId(usize);

impl Callback {
    /// One that counts as running for good.
    pub(crate) fn running() -> Self {
        Self { is_running: true.into() }
    }

    /// Runs `code` on this thread. Any wait in it that could end only after this batch is then refused.
    pub fn run<T>(&self, code: impl FnOnce() -> T) -> T {
        struct Running<'a>(&'a Callback, Option<CallbackId>);
        impl Drop for Running<'_> {
            fn drop(&mut self) {
                self.0.is_running.store(false, Ordering::Relaxed);
                CURRENT.set(self.1);
            }
        }
        self.is_running.store(true, Ordering::Relaxed);
        let _running = Running(self, CURRENT.replace(Some(self.id())));
        code()
    }

    pub(crate) fn is_running(&self) -> bool {
        self.is_running.load(Ordering::Relaxed)
    }

    pub(crate) fn id(&self) -> CallbackId {
        CallbackId(std::ptr::from_ref(self).addr())
    }

    /// The one that this thread is in.
    pub(crate) fn current() -> Option<CallbackId> {
        CURRENT.get()
    }
}

/// Which callbacks are blocked, each with that of the batch that it waits for. There is never a cycle.
#[derive(Default)]
pub(crate) struct WaitGraph(Vec<(CallbackId, CallbackId)>);

impl WaitGraph {
    /// Notes that this thread is about to wait for the batch of `awaited`, unless that would never end.
    pub fn enter(&mut self, awaited: Option<&Callback>) -> Result<(), Fault> {
        let Some((waiter, awaited)) = Callback::current().zip(awaited.map(Callback::id)) else {
            return Ok(());
        };
        let next = |from: &CallbackId| self.0.iter().find(|edge| edge.0 == *from).map(|edge| edge.1);
        if std::iter::successors(Some(awaited), next).any(|blocked| blocked == waiter) {
            let message = "a closure cannot wait for its own launch, or for work that is ordered after it; \
                           pass the array as one of its arguments";
            return Err(Fault::new(FaultKind::Unsupported, message));
        }
        self.0.push((waiter, awaited));
        Ok(())
    }

    /// Notes that this thread's wait is over.
    pub fn leave(&mut self) {
        self.0.retain(|edge| Some(edge.0) != Callback::current());
    }
}
