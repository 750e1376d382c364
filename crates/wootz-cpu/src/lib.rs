//! Internal to wootz: the CPU back end.
//!
//! Each queue has a worker thread, which runs its batches in order and spreads large jobs over a shared pool.
//! Each family of operations is one module. Vector instructions are chosen at run time.

mod backend;
mod memory;
mod stream;
mod threads;

pub use backend::Cpu;
pub(crate) use backend::{BadData, Buffers};
