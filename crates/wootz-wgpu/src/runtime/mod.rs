//! Adapters, buffers, pipelines and command buffers: everything that touches wgpu.

mod adapter;
mod buffer;
mod fence;
mod gpu;
mod marks;
mod memory_model;
mod pipeline;
mod plan;
mod stream;
#[cfg(test)]
mod tests;
mod user;

pub use adapter::{Adapter, adapters};
pub(crate) use buffer::Buffer;
pub(crate) use gpu::Gpu;
pub(crate) use pipeline::Pipelines;
pub(crate) use plan::CompiledRecipe;
pub(crate) use stream::CommandStream;
pub use user::{UserArgument, UserKernel};

use std::sync::{Mutex, MutexGuard, PoisonError};

/// Locks a mutex whose contents stay consistent even if a holder panics.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
