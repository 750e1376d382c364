//! Internal to wootz: the seam between the checked operations and the devices that run them.
//!
//! A back end sees [`task`]s and memory, and never an array.
#![forbid(unsafe_code)]

mod combine;
mod dtype;
mod error;
pub mod link;
pub mod task;

use std::any::Any;
use std::sync::Arc;

use wootz_queue::{Driver, Fault, Memory, Scheduler, Stream};

pub use crate::combine::Combine;
pub use crate::dtype::{DType, MATMUL_TYPES, infinity_bits};
pub use crate::error::{Error, ErrorKind, Result};
use crate::link::{Introduce, Link};
use crate::task::Task;

/// The most axes that an array can have.
pub const MAX_RANK: usize = 8;

/// One device's implementation of every [`Op`](crate::task::Op).
pub trait Backend: Driver + Any {
    /// Introduces the scheduler that owns its memory, before anything is planned. Planning may borrow from that pool.
    fn attach(&self, _scheduler: &Arc<Scheduler>) {}

    /// Why this device declines `task`, if it does. Cheap: it compiles, allocates and runs nothing.
    fn declines(&self, task: &Task) -> Option<String>;

    /// The most operands, outputs among them, of a [`Map`](task::map::Map) that it takes. At least 8.
    fn max_operands(&self) -> usize {
        8
    }

    /// Chooses a strategy for an accepted task and compiles its kernels. No lock is held, so it may be slow.
    /// Plans are cached and may be evicted: the same task must always get the same algorithm.
    fn plan(&self, task: &Task) -> Result<Arc<dyn Plan>, Fault>;

    /// Joins launches of this back end's plans into one plan that takes no operands, where that is quicker
    /// than encoding them in turn. Their memory outlives it. No lock is held.
    fn join(&self, _steps: &[(Arc<dyn Plan>, Args<'_>)]) -> Result<Option<Arc<dyn Plan>>, Fault> {
        Ok(None)
    }

    /// A plan with no operands that keeps its stream busy for as many nanoseconds as its scalar says, if the device's
    /// clock would otherwise count the time that it waits for the host.
    fn delay(&self) -> Result<Option<Arc<dyn Plan>>, Fault> {
        Ok(None)
    }

    /// Connects it to one device of its kind in each of the other `size - 1` processes, which all make this call. With
    /// no link of its own, its data goes by way of the host.
    fn link(&self, _rank: usize, _size: usize, _: Introduce<'_>) -> Result<Option<Box<dyn Link>>, Fault> {
        Ok(None)
    }
}

/// A task, ready to be launched any number of times.
pub trait Plan: Any + Send + Sync {
    /// The scratch memory that a launch needs.
    fn scratch_bytes(&self) -> usize;

    /// Whether [`Backend::join`] takes it.
    fn joins(&self) -> bool {
        true
    }

    /// Appends the work to the stream's open batch. It runs under the queue's lock, so it must not block.
    fn encode(self: Arc<Self>, stream: &mut dyn Stream, args: &Args<'_>) -> Result<(), Fault>;
}

/// Scratch memory starts at a multiple of this many bytes in its buffer.
pub const SCRATCH_ALIGN: usize = 256;

/// What one launch of a plan works on.
pub struct Args<'a> {
    /// One for each of the task's operands. Several, and the scratch, may be ranges of the same memory.
    pub operands: &'a [Region<'a>],
    /// Present when the plan asked for scratch. Its contents are arbitrary.
    pub scratch: Option<Region<'a>>,
    /// The bits of the numbers that the task's description names. They change without a new plan.
    pub scalars: &'a [u64],
    /// The launch's position in its batch: the number under which it reports a data error.
    pub slot: usize,
}

/// A range of a device allocation.
#[derive(Clone, Copy)]
pub struct Region<'a> {
    /// The allocation, of the back end's own type.
    pub memory: &'a dyn Memory,
    /// Where the range starts, in bytes.
    pub offset: usize,
    /// Its length in bytes.
    pub bytes: usize,
}
