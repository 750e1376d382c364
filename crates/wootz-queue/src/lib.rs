//! Internal to wootz: batching, hazards, events and failures over a small [`Driver`] trait.
//!
//! A [`Scheduler`] stands for one device. It remembers every open or committed batch that has not been seen
//! to finish, per [`Queue`], and each [`Buffer`] remembers the batches that last wrote and read it. So every
//! point where memory is observed or changed waits for the work that touches it, and for nothing else.
//!
//! One lock per device guards all of that. It is held while a launch is encoded, which makes the hazard check
//! and the launch one step, and it is never held while blocking on the device. A host copy instead leaves a
//! claim on its buffer, which conflicting launches and copies wait out.
#![forbid(unsafe_code)]

mod batch;
mod buffer;
mod callback;
mod driver;
mod event;
mod failure;
mod fault;
mod interrupt;
mod joint;
mod launch;
mod memory;
#[cfg(test)]
mod model_check;
mod pending;
mod process;
mod queue;
mod scheduler;
mod shared;
mod sync;
mod verdict;

pub use batch::{Access, Name};
pub use buffer::Buffer;
pub use callback::Callback;
pub use driver::{Driver, Fence, ForeignStreams, Limits, Memory, Stream, concrete, concrete_mut};
pub use event::Event;
pub use fault::{Fault, FaultKind};
pub use interrupt::interruptible;
pub use joint::{Held, Turn};
pub use launch::{Binding, Launch};
pub use process::Frozen;
pub use queue::Queue;
pub use scheduler::{Counters, Scheduler};

// The fake driver is shared with the integration tests, which know this crate by its name.
#[cfg(test)]
extern crate self as wootz_queue;
