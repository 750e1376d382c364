//! Internal to wootz: collectives between the processes that a launcher has started. It knows nothing of arrays.
//!
//! MPI introduces the ranks, and carries their heartbeats, their statements of what each is about to do, and the data
//! of devices with no [link](wootz_backend::link::Link) of their own. Only its non-blocking messages are used. Its
//! collectives cannot be broken off when a rank dies, have no 16-bit floats, and add in an order of their choosing.
#![deny(unsafe_code)]

mod communicator;
mod heartbeat;
mod host;
mod launcher;
mod mpi;
mod peers;
mod sum;
mod transfer;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use communicator::{Call, Communicator, Route};
pub use launcher::{Launcher, local_rank};

/// None of the locks here guards anything that a panic could leave half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
