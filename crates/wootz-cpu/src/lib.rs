//! Internal to wootz: the CPU back end.
//!
//! Each queue has a worker thread, which runs its batches in order and spreads large jobs over a shared pool.
//! Each family of operations is one module. Vector instructions are chosen at run time.

mod backend;
mod bounds;
mod copy;
mod disjoint;
mod element;
mod fill;
mod fold;
mod lanes;
mod memory;
mod reduce;
mod scan;
mod simd;
mod sort;
mod stream;
#[cfg(test)]
mod testing;
mod threads;

pub use backend::Cpu;
pub(crate) use backend::{BadData, Buffers};
