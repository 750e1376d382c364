//! Internal to wootz: the CPU back end.
//!
//! Each queue has a worker thread, which runs its batches in order and spreads large jobs over a shared pool.
//! Each family of operations is one module. Vector instructions are chosen at run time.

mod backend;
mod bounds;
pub mod closure;
mod conv;
mod copy;
mod disjoint;
mod element;
mod fill;
mod floats;
mod fold;
mod index;
mod lanes;
mod map;
mod matmul;
mod memory;
mod operand;
mod pool;
mod product;
mod reduce;
mod scan;
mod share;
mod simd;
mod softmax;
mod sort;
mod stream;
#[cfg(test)]
mod testing;
mod threads;
mod window;

pub use backend::Cpu;
pub(crate) use backend::{BadData, Buffers};
